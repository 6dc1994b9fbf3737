"""Approximate a mixture by one back-off model, which ARPA can hold."""

from collections.abc import Iterator

import numpy as np

from ..corpora.corpus import Corpus
from ..corpora.wordtable import BOS
from ..ngram.building import TrieBuilder
from ..ngram.levels import Table, as_records, as_tables
from ..ngram.model import LOG_ZERO, BackoffModel
from ..ngram.protocol import LanguageModel
from ..ngram.trie import ngram_words
from ..runtime.arrays import Float32s
from ..runtime.errors import NgramkitError
from ..runtime.progress import progress
from ..runtime.threads import pieces, run_all
from .editing import normalized
from .mixture import MixtureModel


def merged(mixture: MixtureModel) -> BackoffModel:
    """Every n-gram of any member gets its exact mixed probability, and new weights make each context sum to 1."""
    members = [(each.vocabulary.ids_in(mixture.vocabulary), as_tables(each.levels)) for each in _leaves(mixture)]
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
    return BackoffModel(mixture.vocabulary, mixture.tokenizer, as_records(normalized(result)))


def _leaves(model: LanguageModel) -> Iterator[BackoffModel]:
    if isinstance(model, MixtureModel):
        for member, weight in zip(model.members, model.weights, strict=True):
            if weight:
                yield from _leaves(member)
    elif isinstance(model, BackoffModel):
        yield model
    else:
        raise NgramkitError("a mixture with a neural network in it has no ARPA form: write a .ngk file")
