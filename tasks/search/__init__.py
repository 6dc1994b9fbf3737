"""The index of a corpus: a suffix array of its tokens, in which phrases of any length are found."""
