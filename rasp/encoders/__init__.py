"""Transformer encoders as plain arrays, whether built or trained: the forward pass, the file, the page and export."""
