"""The kinds of training that need the whole text, or all its counts, in memory: `classes`, `size` and `best`."""

import numbers
from collections.abc import Mapping
from dataclasses import replace
from typing import Any

from ..corpora.corpus import Corpus, read_corpus
from ..corpora.selection import Selection
from ..corpora.text_source import TextSource
from ..models.backoff import BackoffModel
from ..models.class_lists import ClassLists, read_class_lists
from ..models.class_model import NO_ARPA_FORM
from ..models.protocol import LanguageModel
from ..ngram.counter import selected
from ..ngram.counts import NgramCounts
from ..ngram.formats.table import NGK, Destination
from ..ngram.stream import NgramStream
from ..ngram.word_clustering import check_class_count
from ..runtime.errors import NgramkitError, UsageError, require_positive, setting
from ..shards.recipe import Recipe
from ..smoothing.base import Smoother
from ..smoothing.evidence import Evidence, QuietEvidence
from ..smoothing.kneser_pruning import PrunedKneserNey
from .best import best_mixture
from .classes import Classing, class_model
from .job import Job
from .memory_plan import require_memory
from .tuning import tuned

_BYTES_PER_NGRAM = {"classes": 40, "size": 100}
_IN_MEMORY = dict.fromkeys(("memory", "scheduler"), "works in memory")
#: For each of the three settings, those that cannot go with it, and why.
_CONFLICTS = {
    "best": {
        **_IN_MEMORY,
        **dict.fromkeys(("classes", "size", "smoothing", "k", "weights", "prune"), "chooses its own models"),
        "counts": "needs the text itself, to skip words",
        "fast": "makes a mixture, which has no fast form",
    },
    "classes": {**_IN_MEMORY, "fast": "makes a model that has no fast form"},
    "size": {
        **_IN_MEMORY,
        "prune": "chooses the n-grams itself",
        "smoothing": "prunes Kneser-Ney (for other methods, use the prune command)",
    },
}


def check_settings(given: Mapping[str, Any], has_dev: bool, destination: Destination | None) -> None:
    """Raise if `classes`, `size` or `best` does not go with the other settings, of which None means not given."""
    for name, conflicts in _CONFLICTS.items():
        for other, reason in conflicts.items():
            if given[name] is not None and given.get(other) is not None:
                raise UsageError(f"{setting(name)} {reason}, so it cannot go with {setting(other)}")
    require_positive(size=given["size"])
    if isinstance(given["classes"], numbers.Number):
        check_class_count("classes", given["classes"])
    if given["best"] and not has_dev:
        raise UsageError(f"{setting('best', True)} chooses its members on held-out text: give {setting('dev')}")
    if destination and destination.format is not NGK:
        if given["classes"] is not None:
            raise NgramkitError(NO_ARPA_FORM)
        if given["best"]:
            raise NgramkitError(
                f"{setting('best', True)} mixes class models, which have no ARPA form: write a .ngk file"
            )


def best_model(text: TextSource, recipe: Recipe, dev: Corpus) -> LanguageModel:
    """Read the text, and return the mixture that suits `dev` best."""
    corpus = selected(read_corpus(text, recipe.tokenizer), recipe.selection)
    return best_mixture(corpus, dev, recipe.tokenizer, recipe.order, recipe.selection.settings())


def from_whole_counts(
    job: Job,
    text: TextSource | None,
    recipe: Recipe,
    classes: ClassLists | int | None,
    size: int | None,
    encoding: str,
    form: str | None,
) -> LanguageModel:
    """Return the recipe's model, of classes if there are any, and pruned to `size` n-grams if that is given."""
    counting = replace(recipe, smoother=None, thresholds=(), dev=None)
    if classes is None:
        job.count(text, counting)
        return BackoffModel.from_stream(_smoothed(_whole_counts(job, "size"), recipe, size, recipe.dev, Evidence), form)
    if recipe.thresholds and recipe.thresholds[0]:
        raise UsageError(
            f"a class model keeps its unigrams: start {setting('prune')} with 0, or use {setting('min_count')}"
        )
    if isinstance(classes, numbers.Integral):
        given: Any = int(classes)
        job.count(text, replace(counting, order=min([max(recipe.order, 2), *(each.order for each in job.saved)])))
    else:
        given = read_class_lists(classes, recipe.tokenizer, encoding)  # type: ignore[arg-type]
        job.count(text, replace(counting, selection=Selection()))

    def smooth(counts: NgramCounts, classing: Classing) -> NgramStream:
        return _smoothed(counts, recipe, size, recipe.dev and classing.in_classes(recipe.dev), QuietEvidence)

    return class_model(_whole_counts(job, "classes"), recipe.order, given, recipe.selection, smooth)


def _whole_counts(job: Job, name: str) -> NgramCounts:
    """Return the job's counts, or raise if there is too little memory for the setting of this name to work on them."""
    counts = job.counts()
    require_memory(name, _BYTES_PER_NGRAM[name] * sum(len(order.words) for order in counts.orders))
    return counts


def _smoothed(
    counts: NgramCounts, recipe: Recipe, size: int | None, dev: Corpus | None, kind: type[Evidence]
) -> NgramStream:
    """Estimate n-grams as the recipe says, with the smoother tuned on `dev` if there is any."""
    smoother: Smoother | None = recipe.smoother
    assert smoother
    if size is not None:
        smoother = PrunedKneserNey(int(size))
    elif dev:
        smoother = tuned(smoother.name, counts, dev, recipe.thresholds, recipe.trust_totals)
    evidence, notes = kind(counts.orders, recipe.trust_totals), recipe.selection.settings()
    return smoother.fit_evidence(evidence, counts.vocabulary, counts.tokenizer, recipe.thresholds, None, notes)
