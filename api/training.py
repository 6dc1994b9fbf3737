"""From text, or from saved counts, to counts and models."""

import os
from collections.abc import Iterable, Sequence
from dataclasses import replace
from typing import Any

from .building import Counted, Facts, Reading, site_for
from .corpora.corpus import Framing, read_sentences
from .corpora.readers import Text, paths_of
from .corpora.selection import Selection, WordList, read_word_list
from .corpora.tokenizers import Form, Kind, Tokenizer
from .loading import load
from .neural.settings import NETWORK_SETTINGS
from .ngram.counts import NgramCounts, check_order
from .ngram.modelfile import refuse_arpa, wants_arpa
from .runtime.errors import NgramkitError, warn
from .runtime.outputs import PathName, check_output
from .runtime.threads import using_threads
from .shards.budget import Size
from .shards.recipe import Recipe
from .smoothing.methods import NAMES_WITH_K, smoother_named
from .smoothing.thresholds import thresholds_for

DEFAULT_ORDER = 3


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
) -> Any:
    """Count the n-grams of `text`, a path or an iterable of sentences, for every n up to `order`.

    Returns `NgramCounts`; or with `output`, writes them there and returns nothing, so they need not fit in memory.
    """
    check_order(order)
    splitter, (text, paths) = Tokenizer().overridden(tokenizer, lowercase, normalize), paths_of(text)
    if output is not None:
        check_output(output, paths)
    reading = Reading(Framing(keep_blank_lines, skip_symbols), encoding)
    with using_threads(threads):
        selection = Selection(None if vocab is None else read_word_list(vocab, splitter, encoding))
        with site_for(memory, temp_dir, scheduler, [text]) as site:
            counted = site.count(text, [], reading, lambda _: Recipe(order, splitter, selection))[1]
            if not isinstance(counted, NgramCounts):
                return site.write(counted, output, False, load_counts)
            return counted if output is None else counted.save(output)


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
    _check_tokenizer(os.fspath(path), counts.tokenizer, counts.tokenizer.overridden(tokenizer, lowercase, normalize))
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
    memory: Size | None = None,
    temp_dir: PathName | None = None,
    scheduler: Any = None,
    output: PathName | None = None,
    compact: bool = False,
    arch: str | None = None,
    **network: Any,
) -> Any:
    """Estimate a `BackoffModel` from `text`, from `counts`, or from the sum of both.

    `order` defaults to 3, or to the order of `counts`. `dev` is held-out text on which to choose `k`.
    `prune` has, for each order, the count up to which n-grams are dropped.
    With `output`, the model is written there and nothing is returned, so that it need not fit in memory.

    With `arch`, train a `NeuralModel` instead, and keep its best epoch on `dev`. Its settings are `preset`,
    `epochs`, `width`, `layers`, `heads`, `context`, `batch_size`, `learning_rate`, `dropout`, `weight_decay`,
    `samples`, `seed`, `device` and `checkpoint`.
    """
    framing = Framing(keep_blank_lines, skip_symbols)
    if unknown := network.keys() - NETWORK_SETTINGS:
        raise TypeError(f"train() got an unexpected keyword argument {min(unknown)!r}")
    text, paths = (None, []) if text is None else paths_of(text)
    if output is not None:
        refuse_arpa(output) if arch else wants_arpa(output, compact)
        check_output(output, paths)
    elif compact:
        raise NgramkitError("compact is a form of file: give an output")
    if arch is not None:
        from .networks import train_network

        if text is None or counts or prune or k is not None or smoothing != "kneser-ney":
            raise NgramkitError("a network learns from text, and takes no counts, smoothing, k or pruning")
        if memory is not None or temp_dir is not None or scheduler is not None:
            raise NgramkitError("a network trains in this process's memory, and takes no memory, temp_dir or scheduler")
        splitter = Tokenizer().overridden(tokenizer, lowercase, normalize)
        with using_threads(threads):
            listed = None if vocab is None else read_word_list(vocab, splitter, encoding)
            selection = Selection(listed, min_count, max_vocab)
            trained = train_network(
                text, dev, splitter, framing, encoding, selection, arch=arch, order=order, **network
            )
            return trained if output is None else trained.save(output, compact=compact)
    if given := [name for name, value in network.items() if value is not None]:
        raise NgramkitError(f"{given[0]} is a setting of neural networks: choose an arch")
    smoother = smoother_named(smoothing, k)
    if dev is not None and k is not None:
        raise NgramkitError("give k, or held-out text on which to choose it, but not both")
    if dev is not None and smoothing not in NAMES_WITH_K:
        warn(f"{smoothing} has nothing to tune, so the held-out text is not used")
        dev = None
    saved = list([counts] if isinstance(counts, NgramCounts | str | os.PathLike) else counts)
    if text is None and not saved:
        raise NgramkitError("there is nothing to train on: give a text or counts")
    asked = Tokenizer().overridden(tokenizer, lowercase, normalize)

    def recipe_for(facts: list[Facts]) -> Recipe:
        splitter = ((facts[0][2] if facts else None) or asked).overridden(tokenizer, lowercase, normalize)
        longest = min((own for _, own, _ in facts), default=DEFAULT_ORDER) if order is None else order
        check_order(longest)
        for name, own, counted_with in facts:
            _check_tokenizer(name, counted_with or asked, splitter)
            if own < longest:
                raise NgramkitError(f"{name} holds n-grams up to order {own}, too few for order {longest}")
        selection = Selection(
            None if vocab is None else read_word_list(vocab, splitter, encoding), min_count, max_vocab
        )
        held_out = None if dev is None else read_sentences(dev, splitter, framing, encoding)
        return Recipe(longest, splitter, selection, smoother, thresholds_for(prune, longest), dev=held_out)

    inputs = saved if text is None else [text, *saved]
    with using_threads(threads), site_for(memory, temp_dir, scheduler, inputs) as site:
        recipe, counted = site.count(text, saved, Reading(framing, encoding, asked), recipe_for)
        if not isinstance(counted, NgramCounts):
            return site.write(counted, output, compact, load)
        if recipe.dev:
            from .smoothing.tuning import best_k

            smoother = smoother_named(smoothing, best_k(smoothing, counted, recipe.dev, recipe.thresholds))
        model = smoother.fit(counted, recipe.thresholds)
        del counted
        model = replace(model, training={**model.training, **recipe.selection.settings()})
        return model if output is None else model.save(output, compact=compact)


def _check_tokenizer(name: str, counted_with: Tokenizer, wanted: Tokenizer) -> None:
    if counted_with != wanted:
        raise NgramkitError(
            f"{name} was counted with the tokenizer {counted_with}, not {wanted}: "
            "counts from different tokenizers cannot be combined"
        )
