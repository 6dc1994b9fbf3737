"""Compare saved models, or the settings for training one."""

import os
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from typing import Any

from .corpora.corpus import Framing, collect_sentences, read_sentences
from .corpora.readers import Text, name_of, read_text
from .corpora.selection import Selection, WordList, read_word_list
from .corpora.tokenizers import Form, Kind, Tokenizer
from .loading import load
from .ngram.counting import count_ngrams, selected
from .ngram.counts import check_order, sum_counts
from .ngram.protocol import Base, Scorer, nll_factor
from .runtime.errors import NgramkitError
from .runtime.outputs import PathName
from .runtime.threads import using_threads
from .smoothing.methods import NAMES_WITH_K, SWEPT, smoother_named
from .smoothing.tuning import best_k
from .tasks.evaluation import require_distribution
from .tasks.generation import random_generator
from .tasks.measuring import HeldOut, Measurement, held_out, measure
from .tasks.reports import Report, build_report

Model = Scorer | PathName


def report(
    models: Model | Iterable[Model] | Mapping[str, Model],
    tests: PathName | Iterable[PathName] | Mapping[str, Text],
    *,
    seed: int = 0,
    base: Base = "e",
    tokenizer: Kind | None = None,
    lowercase: bool = False,
    normalize: Form | None = None,
    keep_blank_lines: bool = False,
    skip_symbols: bool = False,
    encoding: str = "utf-8",
    threads: int | None = None,
) -> Report:
    """Compare models, or model files, on test files. A mapping gives them names, and may hold sentences."""
    _check(base, seed)
    named, framing = _named(models, "model"), Framing(keep_blank_lines, skip_symbols)
    with using_threads(threads):
        texts = [_held_out(name, text, encoding) for name, text in _named(tests, "text").items()]
        by_model = []
        for name, model in named.items():
            size = None
            if isinstance(model, str | os.PathLike):
                size = os.path.getsize(model) if os.path.isfile(model) else None
                model = load(model, tokenizer=tokenizer, lowercase=lowercase, normalize=normalize)
            by_model.append([measure(name, model, size, text, framing, base) for text in texts])
    return build_report(map(list, zip(*by_model, strict=True)), base, seed)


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
    keep_blank_lines: bool = False,
    skip_symbols: bool = False,
    encoding: str = "utf-8",
    threads: int | None = None,
) -> Report:
    """Count `text` once, and compare every order and smoothing on `dev`, where k is tuned too."""
    _check(base, seed)
    smoothings = [smoothings] if isinstance(smoothings, str) else smoothings
    orders = [orders] if isinstance(orders, int) else orders
    if not (len(orders) and smoothings):
        raise NgramkitError("a sweep needs at least one order and one smoothing")
    for order in orders:
        check_order(order)
    for name in smoothings:
        require_distribution(smoother_named(name), name)
    splitter, framing = Tokenizer().overridden(tokenizer, lowercase, normalize), Framing(keep_blank_lines, skip_symbols)
    with using_threads(threads):
        test = _held_out(name_of(dev), dev, encoding)
        corpus = collect_sentences(test.blocks, test.name, splitter, framing)
        selection = Selection(
            None if vocab is None else read_word_list(vocab, splitter, encoding), min_count, max_vocab
        )
        counts = count_ngrams(
            selected(read_sentences(text, splitter, framing, encoding), selection), splitter, max(orders)
        )
        measured: list[Measurement] = []
        for name in dict.fromkeys(smoothings):
            for order in dict.fromkeys(orders):
                lower = sum_counts([counts], order)
                k = best_k(name, lower, corpus) if name in NAMES_WITH_K else None
                model = smoother_named(name, k).fit(lower)
                label = f"{order}-gram {name}" + (f", k = {k:g}" if k else "")
                measured.append(measure(label, model, None, test, framing, base))
                if min(measured, key=lambda each: each.fields["nll"]) is measured[-1]:
                    best = replace(model, training={**model.training, **selection.settings()})
    return build_report([measured], base, seed, best)


def _check(base: Base, seed: int) -> None:
    """Bad settings should not wait for the scoring."""
    nll_factor(base)
    random_generator(seed)


def _held_out(name: str, text: Text, encoding: str) -> HeldOut:
    return held_out(name, list(filter(None, read_text(text, encoding, "reading"))))


def _named(items: Any, kind: str) -> dict[str, Any]:
    if not isinstance(items, Mapping):
        listed = [items] if isinstance(items, str) or not isinstance(items, Iterable) else items
        items = {
            name_of(item) if isinstance(item, str | os.PathLike) else f"{kind} {i}": item
            for i, item in enumerate(listed, 1)
        }
    if not items:
        raise NgramkitError(f"a report needs at least one {kind}")
    return {str(name): item for name, item in items.items()}
