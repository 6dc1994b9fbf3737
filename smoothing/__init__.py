"""Counts to a model, a file for each method."""
