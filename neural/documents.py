"""Read documents as running text, for a network that carries its state from line to line.

A document is one run of ids, with no `<s>` between its sentences. The network predicts `</s>`, and then reads it as
`<s>`, so the end of one sentence and the start of the next take one position.
"""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from ..corpora.corpus import Corpus
from ..corpora.document_starts import DocumentStarts, have_words
from ..corpora.wordtable import BOS, EOS
from ..runtime.arrays import Bools, Float64s, offsets_of
from .body import Carry
from .network import Network


class _Tail(NamedTuple):
    """Where a block's last document stopped: its last id, and the carry before that id."""

    word: int
    carry: Carry


def running_text(corpus: Corpus) -> tuple[Corpus, Bools]:
    """Return a corpus with each document as one sentence, and which of the ids are in it."""
    if corpus.documents is None:
        return corpus, np.ones(len(corpus.ids), np.bool_)
    bounds = np.union1d(corpus.offsets[corpus.documents.sentences], [0, len(corpus.ids)])
    is_dropped = np.append(False, (corpus.ids[1:] == BOS) & (corpus.ids[:-1] == EOS))[: len(corpus.ids)]
    is_dropped[bounds[:-1]] = False
    offsets = bounds - np.searchsorted(np.flatnonzero(is_dropped), bounds)
    return Corpus(corpus.ids[~is_dropped], offsets.astype(np.int32), corpus.vocabulary), ~is_dropped


def score_documents(network: Network, corpus: Corpus, reads_blank_lines: bool) -> Float64s:
    """Return the natural log probability of each id, given all that stands before it in its document.

    Unless the network `reads_blank_lines`, an empty sentence is scored on its own, and leaves the state as it was.
    """
    if corpus.documents is None:
        return network.score(corpus)
    is_read, lengths = have_words(corpus.ids, corpus.offsets) | reads_blank_lines, np.diff(corpus.offsets)

    def only(chosen: Bools, documents: DocumentStarts | None) -> Corpus:
        offsets = offsets_of(lengths[chosen]).astype(np.int32)
        return Corpus(corpus.ids[np.repeat(chosen, lengths)], offsets, corpus.vocabulary, documents)

    documents = replace(corpus.documents, sentences=offsets_of(is_read)[corpus.documents.sentences])
    scores, places = np.empty(len(corpus.ids)), np.repeat(is_read, lengths)
    scores[places] = _read_on(network, only(is_read, documents), documents)
    scores[~places] = network.score(only(~is_read, None))
    return scores


def _read_on(network: Network, corpus: Corpus, documents: DocumentStarts) -> Float64s:
    """Score a block's documents, the first of which may have begun in the block before, and remember the last."""
    starts = corpus.offsets[documents.sentences]
    tail: _Tail | None = None if len(starts) and starts[0] == 0 else documents.before.get(id(network))
    if tail:  # Its word goes first, as a sentence of its own.
        ids, offsets = np.insert(corpus.ids, 0, tail.word), np.insert(corpus.offsets + 1, 0, 0)
        corpus = Corpus(ids, offsets, corpus.vocabulary, DocumentStarts(documents.sentences + 1))
    text, is_kept = running_text(corpus)
    scores = np.zeros(len(corpus.ids))
    scores[is_kept], carry = network.score_on(text, tail.carry if tail else None)
    if len(text) and not (len(starts) and starts[-1] + bool(tail) == len(corpus.ids)):
        documents.after[id(network)] = _Tail(int(text.ids[-1]), carry)
    return scores[bool(tail) :]


def in_stretches(corpus: Corpus, tokens: int) -> Corpus:
    """Return the corpus with long documents cut between sentences, about every `tokens` tokens."""
    if corpus.documents is None:
        return corpus
    starts, sentences = corpus.documents.sentences, np.arange(len(corpus))
    first = np.append(0, starts)[np.searchsorted(starts, sentences, "right")]
    stretch = (corpus.offsets[:-1] - corpus.offsets[first]) // tokens
    cuts = np.union1d(starts, np.flatnonzero(np.diff(stretch, prepend=0)))
    return Corpus(corpus.ids, corpus.offsets, corpus.vocabulary, DocumentStarts(cuts))
