"""The forms in which a back-off model is held for queries. `forms.py` lists them."""
