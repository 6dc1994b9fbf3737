"""Write a `Listing` in any format, holding little of it at once."""

from collections.abc import Iterator
from functools import partial
from typing import Any

import numpy as np

from ..corpora.wordtable import BOS, EOS
from ..ngram import arpa_writer, srilm
from ..ngram.archive import contents_with, write_archive
from ..ngram.countsfile import counts_contents, wants_srilm
from ..ngram.listing import Section, in_lines
from ..ngram.modelfile import header_of, wants_arpa
from ..runtime.arrays import MAX_INDEX
from ..runtime.errors import NgramkitError
from ..runtime.inputs import COUNTS_MAGIC, MODEL_MAGIC
from ..runtime.outputs import PathName
from ..runtime.progress import progress
from ..smoothing.editing import kept_vocabulary
from .layouts import DiskTable, compact_arrays, record_arrays
from .listing import Listing, Run
from .spilling import Column


def is_text(path: PathName, as_counts: bool, compact: bool) -> bool:
    """Whether the name asks for a format that spells out every n-gram."""
    return wants_srilm(path) if as_counts else wants_arpa(path, compact)


def write_listing(listing: Listing, path: PathName, compact: bool, folder: PathName | None, room: int) -> None:
    if is_text(path, listing.training is None, compact):
        if listing.training is None:
            srilm.write_sections(path, listing.tokenizer, sum(listing.sizes), _srilm_lines(listing))
        else:
            arpa_writer.write_sections(path, listing.sizes, arpa_sections(listing))
        return
    if max(listing.sizes) > MAX_INDEX:
        raise NgramkitError(
            f"one order is over the limit of {MAX_INDEX:,} n-grams: prune, or write ARPA or text counts"
        )
    vocabulary, word_ids = listing.vocabulary, None
    if listing.kept_words is not None:
        vocabulary, word_ids = kept_vocabulary(vocabulary, listing.kept_words)
    tables = _tables(listing, word_ids, folder)
    if listing.training is None:
        columns = [(table.offsets, table.words, table.values) for table in tables]
        write_archive(path, COUNTS_MAGIC, counts_contents(vocabulary, listing.tokenizer, columns))
        return
    arrays = compact_arrays(tables, folder) if compact else record_arrays(tables, folder, room // 4)
    header = header_of(compact, listing.sizes, listing.is_distribution, listing.training)
    write_archive(path, MODEL_MAGIC, contents_with(vocabulary, listing.tokenizer, header, arrays))


def arpa_sections(listing: Listing) -> Iterator[Section]:
    has_zeros = False

    def lines(run: Run, piece: slice) -> memoryview:
        ngrams = np.ascontiguousarray(run.ngrams[:, piece])
        return arpa_writer.format_lines(listing.vocabulary, ngrams, run.values[piece], run.backoffs[piece])

    def section(n: int) -> Section:
        nonlocal has_zeros
        for run in listing.order(n):
            has_zeros = has_zeros or arpa_writer.holds_zeros(run.values, run.backoffs)
            yield from in_lines(len(run.values), partial(lines, run))

    yield from map(section, range(1, len(listing.sizes) + 1))
    arpa_writer.warn_of_losses(listing.vocabulary, listing.tokenizer, listing.is_distribution, has_zeros)


def _srilm_lines(listing: Listing) -> Section:
    def lines(run: Run, piece: slice) -> memoryview:
        return srilm.format_lines(listing.vocabulary, np.ascontiguousarray(run.ngrams[:, piece]), run.values[piece])

    sentences = next(run.values[run.ngrams[0] == EOS] for run in listing.order(1) if EOS in run.ngrams[0])
    for n in range(1, len(listing.sizes) + 1):
        for run in listing.order(n):
            if n == 1:
                run = run._replace(values=np.where(run.ngrams[0] == BOS, sentences, run.values))
            yield from in_lines(len(run.values), partial(lines, run))


def _tables(listing: Listing, word_ids: Any, folder: PathName | None) -> list[DiskTable]:
    """This uses up the listing's runs."""
    value_type = np.int64 if listing.training is None else np.float32
    types = (np.int32, np.int32, value_type, np.float32)
    tables = [DiskTable(*(Column(dtype, folder) for dtype in types)) for _ in listing.sizes]
    with progress("gathering", sum(listing.sizes), " n-grams") as advance:
        for n, (table, above) in enumerate(zip(tables, [*tables[1:], None], strict=True), 1):
            end = 0
            if above is not None:
                above.offsets.append([0])
            for run in listing.order(n):
                table.words.append(run.ngrams[-1] if word_ids is None else word_ids[run.ngrams[-1]])
                table.values.append(run.values)
                table.backoffs.append(run.backoffs)
                if above is not None:
                    above.offsets.append(end + run.row_sizes.cumsum())
                    end += int(run.row_sizes.sum())
                advance(len(run.values))
    listing.runs.clear()
    return tables
