"""Write the strict form of ARPA, which every toolkit reads."""

from collections.abc import Iterable, Iterator, Sequence
from functools import partial

import numpy as np

from ..corpora.tokenizers import Tokenizer
from ..corpora.vocabulary import Vocabulary
from ..corpora.wordtable import WordTable
from ..runtime.arrays import Bytes, Float32s, Int32s, Int64s
from ..runtime.errors import warn
from ..runtime.kernels import kernel
from ..runtime.outputs import PathName, writing
from ..runtime.progress import progress
from .decimals import float32_digits, put_digits
from .levels import as_tables
from .listing import Section, in_lines, put_words, room_for_lines
from .model import LOG_ZERO, BackoffModel
from .trie import ngram_words


def write_arpa(model: BackoffModel, path: PathName, quiet: bool) -> None:
    write_sections(path, model.ngram_counts, sections_of(model, quiet))


def sections_of(model: BackoffModel, quiet: bool) -> Iterator[Section]:
    """Unless `quiet`, warn of all that ARPA cannot hold."""

    def lines(n: int, piece: slice) -> memoryview:
        _, _, log_probs, backoffs = tables[n - 1]
        return format_lines(model.vocabulary, ngram_words(tables[:n], piece), log_probs[piece], backoffs[piece])

    tables = as_tables(model.levels)
    if not quiet:
        has_zeros = any(holds_zeros(*table[2:]) for table in tables)
        warn_of_losses(model.vocabulary, model.tokenizer, model.is_distribution, has_zeros)
    return (in_lines(size, partial(lines, n)) for n, size in enumerate(model.ngram_counts, 1))


def write_sections(path: PathName, sizes: Sequence[int], sections: Iterable[Section], comments: bytes = b"") -> None:
    with writing(path) as file, progress("writing", sum(sizes), " n-grams") as advance:
        file.write(comments + b"\\data\\\n" + b"".join(b"ngram %d=%d\n" % pair for pair in enumerate(sizes, 1)))
        for n, section in enumerate(sections, 1):
            file.write(b"\n\\%d-grams:\n" % n)
            for lines, text in section:
                file.write(text)
                advance(lines)
        file.write(b"\n\\end\\\n")


def format_lines(vocabulary: Vocabulary, ngrams: Int32s, log_probs: Float32s, backoffs: Float32s) -> memoryview:
    values, out = np.concatenate([log_probs, backoffs]), room_for_lines(vocabulary, ngrams)
    values[~np.isfinite(values)] = LOG_ZERO
    return out[: _format(vocabulary.table, ngrams, values, float32_digits(values), out)].data


def holds_zeros(*logs: Float32s) -> bool:
    return any(values.min(initial=0) == -np.inf for values in logs)


def warn_of_losses(vocabulary: Vocabulary, tokenizer: Tokenizer, is_distribution: bool, has_zeros: bool) -> None:
    if tokenizer != Tokenizer():
        warn(f"ARPA cannot hold the tokenizer's settings: score this file with {tokenizer.flags()}")
    if not is_distribution:
        warn("ARPA cannot mark stupid-backoff scores as no distribution: a perplexity from this file means nothing")
    if has_zeros:
        warn("ARPA cannot hold exact zeros, such as mle's: they are written as -99, so the NLL will be finite")
    if "<UNK>" in vocabulary:
        warn("the model has both <unk> and a word <UNK>, which KenLM reads as one and the same")


@kernel
def _format(table: WordTable, ngrams: Int32s, values: Float32s, digits: Int64s, out: Bytes) -> int:
    """`values` has the log probability of each line, and then any back-off weights."""
    lines = ngrams.shape[1]
    cursor = 0
    for line in range(lines):
        cursor = put_digits(out, cursor, values[line] < 0, digits[0, line], digits[1, line], digits[2, line])
        out[cursor] = 9
        cursor = put_words(table, ngrams, line, out, cursor + 1)
        if len(values) > lines:
            i = lines + line
            cursor = put_digits(out, cursor, values[i] < 0, digits[0, i], digits[1, i], digits[2, i]) + 1
        out[cursor - 1] = 10
    return cursor
