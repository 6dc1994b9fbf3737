"""Text to ids: readers, tokenizers, vocabularies and corpora."""
