"""Find the text that a benchmark's items share with a corpus."""
