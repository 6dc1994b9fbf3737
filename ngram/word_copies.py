"""Give a model a new vocabulary, in which each word takes over the n-grams of one old word."""

import numpy as np

from ..runtime.arrays import MAX_INDEX, Array, Float32s, Int32s, gather, offsets_of
from ..runtime.errors import NgramkitError
from .tables import Table, unigram_table
from .trie_builder import arrange

#: The source of a word that takes over no n-grams.
NO_SOURCE = -1


def with_copied_words(tables: list[Table], sources: Int32s, log10_shares: Float32s) -> list[Table]:
    """Return tables in which word i stands wherever the old word `sources[i]` stood, in every combination.

    It gets `log10_shares[i]` of that word's probability. An old word that is no word's source is dropped, with all
    its n-grams. A word with `NO_SOURCE` becomes a unigram with its share as its log10 probability.
    """
    has_source = sources != NO_SOURCE
    by_source = np.flatnonzero(has_source)[np.argsort(sources[has_source], kind="stable")].astype(np.int32)
    copies = np.bincount(sources[has_source], minlength=len(tables[0].words)).astype(np.int32)
    first_copies = offsets_of(copies).astype(np.int32)
    backoffs = np.append(tables[0].backoffs, np.float32(0))[sources if len(tables) > 1 else sources[:0]]
    result = [unigram_table(np.append(tables[0].log_probs, np.float32(0))[sources] + log10_shares, backoffs)]
    origins = sources  # For each n-gram of the newest order, the old one that it is a copy of.
    for table in tables[1:]:
        row_sizes = gather(np.append(np.diff(table.offsets), np.int32(0)), origins % len(table.offsets))
        entries = _ranges(gather(table.offsets, origins), row_sizes)
        old_words = gather(table.words, entries)
        repeats = gather(copies, old_words)
        words = gather(by_source, _ranges(gather(first_copies, old_words), repeats))
        parents = np.repeat(np.repeat(np.arange(len(origins), dtype=np.int32), row_sizes), repeats)
        offsets, words, places = arrange(parents, words, len(origins))
        origins = gather(np.repeat(entries, repeats), places)
        backoffs = gather(table.backoffs, origins) if len(table.backoffs) else table.backoffs
        result.append(Table(offsets, words, gather(table.log_probs, origins) + gather(log10_shares, words), backoffs))
    return result


def copied_sizes(tables: list[Table], sources: Int32s) -> list[int]:
    """Return how many n-grams each order of `with_copied_words` would have, without making them."""
    copies = np.bincount(sources[sources != NO_SOURCE], minlength=len(tables[0].words)).astype(np.float64)
    sizes, ngram_copies = [len(sources)], copies
    for table in tables[1:]:
        ngram_copies = np.repeat(ngram_copies, np.diff(table.offsets)) * gather(copies, table.words)
        sizes.append(int(ngram_copies.sum()))
    return sizes


def _ranges(starts: Int32s, sizes: Int32s) -> Array:
    """Return the numbers from each start up to, but without, start + size, one range after another."""
    offsets = offsets_of(sizes)
    if offsets[-1] > MAX_INDEX:
        raise NgramkitError(f"one order is over the limit of {MAX_INDEX:,} n-grams")
    return np.repeat((starts - offsets[:-1]).astype(np.int32), sizes) + np.arange(offsets[-1], dtype=np.int32)
