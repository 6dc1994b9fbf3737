"""From text, or from saved counts, to counts and models."""

import os
from collections.abc import Iterable, Sequence
from dataclasses import replace
from typing import Any

from .corpora.corpus import Framing, read_sentences
from .corpora.readers import Text
from .corpora.selection import Selection, WordList, read_word_list
from .corpora.tokenizers import Form, Kind, Tokenizer
from .neural.settings import NETWORK_SETTINGS
from .ngram.counting import count_ngrams, selected
from .ngram.counts import NgramCounts, check_order, sum_counts
from .runtime.errors import NgramkitError, warn
from .runtime.outputs import PathName
from .runtime.threads import using_threads
from .smoothing.editing import thresholds_for
from .smoothing.methods import NAMES_WITH_K, smoother_named

DEFAULT_ORDER = 3

Counted = NgramCounts | PathName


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
) -> NgramCounts:
    """Count the n-grams of `text`, a path or an iterable of sentences, for every n up to `order`."""
    check_order(order)
    splitter = Tokenizer().overridden(tokenizer, lowercase, normalize)
    with using_threads(threads):
        selection = Selection(None if vocab is None else read_word_list(vocab, splitter, encoding))
        return count_selected(text, order, splitter, Framing(keep_blank_lines, skip_symbols), encoding, selection)


def load_counts(
    path: PathName,
    *,
    tokenizer: Kind | None = None,
    lowercase: bool = False,
    normalize: Form | None = None,
    encoding: str = "utf-8",
) -> NgramCounts:
    """Open saved counts. The settings are for SRILM's text form, which cannot hold them."""
    from .ngram.countsfile import read_counts

    counts = read_counts(path, Tokenizer().overridden(tokenizer, lowercase, normalize), encoding)
    _check_tokenizer(os.fspath(path), counts, counts.tokenizer.overridden(tokenizer, lowercase, normalize))
    return counts


def train(
    text: Text | None = None,
    order: int | None = None,
    smoothing: str = "kneser-ney",
    *,
    k: float | None = None,
    dev: Text | None = None,
    prune: Sequence[int] = (),
    counts: Counted | Iterable[Counted] = (),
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
    arch: str | None = None,
    **network: Any,
) -> Any:
    """Estimate a `BackoffModel` from `text`, from `counts`, or from the sum of both.

    `order` defaults to 3, or to the order of `counts`. `dev` is held-out text on which to choose `k`.
    `prune` has, for each order, the count up to which n-grams are dropped.

    With `arch`, train a `NeuralModel` instead, and keep its best epoch on `dev`. Its settings are `preset`,
    `epochs`, `width`, `layers`, `heads`, `context`, `batch_size`, `learning_rate`, `dropout`, `weight_decay`,
    `samples`, `seed`, `device` and `checkpoint`.
    """
    framing = Framing(keep_blank_lines, skip_symbols)
    if unknown := network.keys() - NETWORK_SETTINGS:
        raise TypeError(f"train() got an unexpected keyword argument {min(unknown)!r}")
    if arch is not None:
        from .networks import train_network

        if text is None or counts or prune or k is not None or smoothing != "kneser-ney":
            raise NgramkitError("a network learns from text, and takes no counts, smoothing, k or pruning")
        splitter = Tokenizer().overridden(tokenizer, lowercase, normalize)
        with using_threads(threads):
            listed = None if vocab is None else read_word_list(vocab, splitter, encoding)
            selection = Selection(listed, min_count, max_vocab)
            return train_network(text, dev, splitter, framing, encoding, selection, arch=arch, order=order, **network)
    if given := [name for name, value in network.items() if value is not None]:
        raise NgramkitError(f"{given[0]} is a setting of neural networks: choose an arch")
    smoother = smoother_named(smoothing, k)
    if dev is not None and k is not None:
        raise NgramkitError("give k, or held-out text on which to choose it, but not both")
    if dev is not None and smoothing not in NAMES_WITH_K:
        warn(f"{smoothing} has nothing to tune, so the held-out text is not used")
        dev = None
    with using_threads(threads):
        parts = [
            (f"counts {i}", each)
            if isinstance(each, NgramCounts)
            else (
                os.fspath(each),
                load_counts(each, tokenizer=tokenizer, lowercase=lowercase, normalize=normalize, encoding=encoding),
            )
            for i, each in enumerate([counts] if isinstance(counts, NgramCounts | str | os.PathLike) else counts, 1)
        ]
        if text is None and not parts:
            raise NgramkitError("there is nothing to train on: give a text or counts")
        splitter = (parts[0][1].tokenizer if parts else Tokenizer()).overridden(tokenizer, lowercase, normalize)
        order = min((part.order for _, part in parts), default=DEFAULT_ORDER) if order is None else order
        check_order(order)
        thresholds = thresholds_for(prune, order)
        for name, part in parts:
            _check_tokenizer(name, part, splitter)
            if part.order < order:
                raise NgramkitError(f"{name} holds n-grams up to order {part.order}, too few for order {order}")
        listed = None if vocab is None else read_word_list(vocab, splitter, encoding)
        selection = Selection(listed, min_count, max_vocab)
        held_out = None if dev is None else read_sentences(dev, splitter, framing, encoding)

        summands = [part for _, part in parts]
        if text is not None:
            summands.append(
                count_selected(text, order, splitter, framing, encoding, Selection() if parts else selection)
            )
        total = _sum(summands, order, selection if parts else Selection())
        if held_out:
            from .smoothing.tuning import best_k

            smoother = smoother_named(smoothing, best_k(smoothing, total, held_out, thresholds))
        model = smoother.fit(total, thresholds)
    return replace(model, training={**model.training, **selection.settings()})


def count_selected(
    text: Text, order: int, tokenizer: Tokenizer, framing: Framing, encoding: str, selection: Selection
) -> NgramCounts:
    return count_ngrams(selected(read_sentences(text, tokenizer, framing, encoding), selection), tokenizer, order)


def _sum(parts: list[NgramCounts], order: int, selection: Selection) -> NgramCounts:
    if not selection:
        return sum_counts(parts, order)
    unigrams = sum_counts(parts, 1)
    return sum_counts(parts, order, selection.choose(unigrams.vocabulary, unigrams.orders[0].counts))


def _check_tokenizer(name: str, counts: NgramCounts, wanted: Tokenizer) -> None:
    if counts.tokenizer != wanted:
        raise NgramkitError(
            f"{name} was counted with the tokenizer {counts.tokenizer}, not {wanted}: "
            "counts from different tokenizers cannot be combined"
        )
