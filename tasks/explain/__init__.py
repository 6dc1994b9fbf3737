"""Explain a sentence's score, token by token."""
