"""Compare orders and smoothing methods on held-out text, counting only once."""

from collections.abc import Iterable, Sequence

from ..corpora.corpus import read_corpus
from ..corpora.readers.base import Fields, TextOptions
from ..corpora.selection import Selection, WordList
from ..corpora.text_source import Text, TextSource
from ..corpora.tokenizers import Form, Kind, Tokenizer
from ..models.backoff import BackoffModel
from ..models.protocol import Base
from ..ngram.counter import count_ngrams, selected
from ..ngram.counts import sum_counts
from ..ngram.trie import check_order
from ..runtime.errors import NgramkitError
from ..runtime.threads import using_threads
from ..smoothing.methods import SWEPT, TUNABLE, smoother_named
from ..tasks.report.compare import check_report_settings
from ..tasks.report.document import Report, build_report
from ..tasks.report.measurement import Measurement, held_out, measure
from ..tasks.score.totals import require_distribution
from .arguments import accepts_numpy
from .tuning import tuned


@accepts_numpy
def sweep(
    text: Text,
    dev: Text,
    orders: Sequence[int] | int = (2, 3, 4, 5),
    smoothings: Sequence[str] = SWEPT,
    *,
    seed: int = 0,
    base: Base = "e",
    tokenizer: Kind | None = None,
    lowercase: bool = False,
    normalize: Form | None = None,
    vocab: WordList | None = None,
    min_count: int | None = None,
    max_vocab: int | None = None,
    field: Fields | None = None,
    dtype: str | None = None,
    eod_id: int | None = None,
    keep_blank_lines: bool = False,
    skip_symbols: bool = False,
    encoding: str = "utf-8",
    threads: int | None = None,
) -> Report:
    """Count a text once, and compare every order and smoothing method on held-out text.

    Args:
        text: A path, an iterable of sentences (strings or lists of tokens), or any other text of docs/data-sets.md.
        dev: The held-out text. The add-k methods' k and Jelinek-Mercer's weights are chosen on it too.
        orders: The orders to try.
        smoothings: The names of the methods to try.
        seed: The seed for the resampling that gives the intervals.
        base: The base of the NLL's logarithm: "e", 2 or 10.
        tokenizer: How to split lines: "whitespace", "words", "chars", or the file of a subword tokenizer.
        lowercase: Whether to put the text in lower case first.
        normalize: A Unicode form, such as "NFKC", to give the text first.
        vocab: The words to know, as a file or an iterable. All others become `<unk>`.
        min_count: Words that are rarer than this become `<unk>`.
        max_vocab: How many words to keep, the most frequent first.
        field: The field of each record that holds its document, or a list of fields to join as lines.
        dtype: The type of the token ids in a file that has no header, such as "uint16".
        eod_id: The token id that ends a document.
        keep_blank_lines: Whether a blank line is an empty sentence, rather than skipped.
        skip_symbols: Whether to drop `<s>` and `</s>` inside a line, rather than refuse them.
        encoding: The encoding of the input files.
        threads: How many threads to use. The default is one per available core.

    Returns:
        A `Report` with a row per model. Its `best` is the model with the lowest perplexity.

    Example:
        >>> report = ngramkit.sweep(["a b c", "a b d"], ["a b c"], orders=[1, 2], smoothings=["witten-bell"])
        >>> report.best.order
        2
    """
    check_report_settings(base, seed)
    smoothings = [smoothings] if isinstance(smoothings, str) else smoothings
    orders = list(orders) if isinstance(orders, Iterable) else [orders]
    if not (len(orders) and smoothings):
        raise NgramkitError("a sweep needs at least one order and one smoothing")
    for order in orders:
        check_order(order)
    orders = [int(order) for order in orders]
    for name in smoothings:
        require_distribution(smoother_named(name), name)
    splitter = Tokenizer().overridden(tokenizer, lowercase, normalize)
    options = TextOptions.of(encoding, keep_blank_lines, skip_symbols, field, dtype, eod_id)
    source, dev_source = TextSource.of(text, options), TextSource.of(dev, options.for_held_out())
    with using_threads(threads):
        test = held_out(dev_source.name, dev_source)
        corpus = read_corpus(test.source, splitter)
        selection = Selection.of(vocab, min_count, max_vocab, splitter, options)
        counts = count_ngrams(selected(read_corpus(source, splitter), selection), splitter, max(orders))
        measured: list[Measurement] = []
        for name in dict.fromkeys(smoothings):
            for order in dict.fromkeys(orders):
                lower = sum_counts([counts], order)
                smoother = tuned(name, lower, corpus) if name in TUNABLE else smoother_named(name)
                model = BackoffModel.from_stream(smoother.fit(lower, notes=selection.settings()))
                k = model.training.get("k")
                label = f"{order}-gram {name}" + (f", k = {k:g}" if k else "")
                measured.append(measure(label, model, None, test, base))
                if min(measured, key=lambda each: each.fields["nll"]) is measured[-1]:
                    best = model
    return build_report([measured], base, seed, best)
