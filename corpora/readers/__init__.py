"""Input formats, a file for each. `table.py` lists them, and `base.py` says what a reader does."""
