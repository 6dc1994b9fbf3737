"""Compare models on held-out text, with intervals and paired tests."""
