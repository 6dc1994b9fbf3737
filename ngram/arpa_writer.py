"""Write the strict form of ARPA, which every toolkit reads."""

from functools import partial

import numpy as np

from ..corpora.tokenizers import Tokenizer
from ..corpora.wordtable import WordTable
from ..runtime.arrays import Bytes, Float32s, Int32s, Int64s
from ..runtime.errors import warn
from ..runtime.kernels import kernel
from ..runtime.outputs import PathName, writing
from ..runtime.progress import progress
from .decimals import float32_digits, put_digits
from .levels import Table, as_tables
from .listing import list_ngrams, put_words
from .model import LOG_ZERO, BackoffModel


def write_arpa(model: BackoffModel, path: PathName, quiet: bool) -> None:
    """Unless `quiet`, warn of all that ARPA cannot hold."""

    def format_lines(level: Table, ngrams: Int32s, piece: slice, out: Bytes) -> int:
        values = np.concatenate([level.log_probs[piece], level.backoffs[piece]])
        values[~np.isfinite(values)] = LOG_ZERO
        return _format(model.vocabulary.table, ngrams, values, float32_digits(values), out)

    tables = as_tables(model.levels)
    if not quiet:
        _warn_of_losses(model, tables)
    sizes = model.ngram_counts
    with writing(path) as file, progress("writing", sum(sizes), " n-grams") as advance:
        file.write(b"\\data\\\n" + b"".join(b"ngram %d=%d\n" % pair for pair in enumerate(sizes, 1)))
        for n, level in enumerate(tables, 1):
            file.write(b"\n\\%d-grams:\n" % n)
            for lines, text in list_ngrams(model.vocabulary, tables[:n], sizes[n - 1], partial(format_lines, level)):
                file.write(text)
                advance(lines)
        file.write(b"\n\\end\\\n")


def _warn_of_losses(model: BackoffModel, tables: list[Table]) -> None:
    if model.tokenizer != Tokenizer():
        warn(f"ARPA cannot hold the tokenizer's settings: score this file with {model.tokenizer.flags()}")
    if not model.is_distribution:
        warn("ARPA cannot mark stupid-backoff scores as no distribution: a perplexity from this file means nothing")
    if any(values.min(initial=0) == -np.inf for table in tables for values in table[2:]):
        warn("ARPA cannot hold exact zeros, such as mle's: they are written as -99, so the NLL will be finite")
    if "<UNK>" in model.vocabulary:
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
