"""Ask a model for words: completions, samples, fillers for a gap, and neighbours."""
