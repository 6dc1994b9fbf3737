"""Count the n-grams of a text, and open saved counts."""

import os
from typing import TYPE_CHECKING, Any, overload

from ..corpora.readers.base import TextOptions
from ..corpora.selection import Selection, WordList, word_list_file
from ..corpora.text_source import Text, TextSource, require_files
from ..corpora.tokenizers import Form, Kind, Tokenizer, tokenizer_file
from ..ngram.counts import NgramCounts, read_counts
from ..ngram.formats.table import counts_destination
from ..ngram.trie import check_order
from ..runtime.errors import NgramkitError
from ..runtime.memory import Size
from ..runtime.outputs import PathName, check_output
from ..runtime.threads import using_threads
from ..shards.recipe import Recipe
from .arguments import CountSettings
from .backend import backend_for
from .job import Job

if TYPE_CHECKING:
    from typing_extensions import Unpack

DEFAULT_ORDER = 3


@overload
def count(text: Text, order: int = ..., *, output: PathName, **settings: "Unpack[CountSettings]") -> None: ...
@overload
def count(text: Text, order: int = ..., *, output: None = ..., **settings: "Unpack[CountSettings]") -> NgramCounts: ...
def count(
    text: Text,
    order: int = DEFAULT_ORDER,
    *,
    tokenizer: Kind | None = None,
    lowercase: bool = False,
    normalize: Form | None = None,
    vocab: WordList | None = None,
    keep_blank_lines: bool = False,
    skip_symbols: bool = False,
    encoding: str = "utf-8",
    threads: int | None = None,
    memory: Size | None = None,
    temp_dir: PathName | None = None,
    scheduler: Any = None,
    output: PathName | None = None,
) -> NgramCounts | None:
    """Count the n-grams of `text`, a path or an iterable of sentences, for every n up to `order`.

    Returns `NgramCounts`; or with `output`, writes them there and returns nothing, so they need not fit in memory.
    """
    check_order(order)
    source = TextSource.of(text, TextOptions.of(encoding, keep_blank_lines, skip_symbols))
    inputs = [*source.paths, word_list_file(vocab), tokenizer_file(tokenizer)]
    if output is not None:
        check_output(output, inputs)
    splitter = Tokenizer().overridden(tokenizer, lowercase, normalize)
    require_files(inputs, are_here=scheduler is None)
    with using_threads(threads):
        recipe = Recipe(order, splitter, Selection.of(vocab, None, None, splitter, source.options))
        with backend_for(memory, temp_dir, scheduler, [source]) as backend:
            job = Job(backend)
            job.count(source, recipe)
            if output is None:
                return job.counts()
            job.write(counts_destination(output))
            return None


def load_counts(
    path: PathName,
    *,
    tokenizer: Kind | None = None,
    lowercase: bool = False,
    normalize: Form | None = None,
    encoding: str = "utf-8",
) -> NgramCounts:
    """Open saved counts. The settings are for SRILM's text form, which cannot hold them."""
    counts = read_counts(path, Tokenizer().overridden(tokenizer, lowercase, normalize), encoding)
    check_tokenizer(os.fspath(path), counts.tokenizer, counts.tokenizer.overridden(tokenizer, lowercase, normalize))
    return counts


def check_tokenizer(name: str, counted_with: Tokenizer, wanted: Tokenizer) -> None:
    if counted_with != wanted:
        raise NgramkitError(
            f"{name} was counted with the tokenizer {counted_with}, not {wanted}: "
            "counts from different tokenizers cannot be combined"
        )
