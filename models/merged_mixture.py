"""Approximate a mixture by one back-off model, which ARPA can hold."""

import numpy as np

from ..corpora.corpus import Corpus
from ..corpora.wordtable import BOS
from ..ngram.stream import Description, NgramStream, TableStream
from ..ngram.table_edits import normalized
from ..ngram.tables import LOG_ZERO, Table
from ..ngram.trie import ngram_words
from ..ngram.trie_builder import TrieBuilder
from ..runtime.arrays import Float32s
from ..runtime.errors import NgramkitError
from ..runtime.progress import progress
from ..runtime.threads import pieces, run_all
from .backoff import BackoffModel
from .protocol import LanguageModel


def merged(mixture: LanguageModel) -> NgramStream:
    """Every n-gram of any member gets its exact mixed probability, and new weights make each context sum to 1."""
    members = []
    for each in mixture.leaves():
        if not isinstance(each, BackoffModel):
            raise NgramkitError("a mixture with a neural network in it has no ARPA form: write a .ngk file")
        members.append((each.vocabulary.ids_in(mixture.vocabulary), each.storage.tables()))
    order = max(len(tables) for _, tables in members)
    trie, result = TrieBuilder(len(mixture.vocabulary)), []

    def log_probs(piece: slice) -> Float32s:
        ngrams = ngram_words(trie.orders, piece)
        ids = ngrams.T.ravel()
        corpus = Corpus(ids, np.arange(0, len(ids) + 1, len(ngrams), dtype=np.int32), mixture.vocabulary)
        scores = mixture.token_scores(corpus).log10_probs[len(ngrams) - 1 :: len(ngrams)]
        return np.where(ngrams[-1] == BOS, LOG_ZERO, scores.clip(max=0)).astype(np.float32)

    with progress("merging", order, " orders") as advance:
        for n in range(1, order + 1):
            if n > 1:
                own = [(ids, tables[:n]) for ids, tables in members if len(tables) >= n]
                ngrams = np.hstack([ids[ngram_words(tables, slice(0, len(tables[-1].words)))] for ids, tables in own])
                contexts, suffixes = trie.place(ngrams)
                if min(contexts.min(initial=0), suffixes.min(initial=0)) < 0:
                    raise NgramkitError("the model is damaged: an n-gram's parts are missing")
                trie.add(contexts, ngrams[-1], suffixes, is_last=n == order)
            offsets, words, _ = trie.orders[-1]
            values = np.concatenate([np.empty(0, np.float32), *run_all(log_probs, pieces(len(words)))])
            result.append(Table(offsets, words, values, np.empty(0, np.float32)))
            advance(1)
    return TableStream(Description(mixture.vocabulary, mixture.tokenizer), normalized(result))
