"""The RASP language, and the transformers that its programs describe."""
