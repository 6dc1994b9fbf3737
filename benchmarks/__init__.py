"""Benchmarks against KenLM and NLTK. docs/benchmarks.md gives the method."""
