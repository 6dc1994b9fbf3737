"""File formats of models and counts, a file for each. `table.py` lists them."""
