"""Counts, back-off models and their file formats."""
