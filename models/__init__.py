"""The kinds of language model, the protocol that they share, and what makes one model from others."""
