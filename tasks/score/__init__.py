"""The scores of sentences, and the perplexity of a text."""
