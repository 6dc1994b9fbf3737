"""Filter records by their perplexity, in this process or on a cluster."""

import math
from contextlib import ExitStack
from typing import Any

from .clusters import cluster_at
from .corpora.corpus import Framing
from .corpora.documents import RecordFormat
from .corpora.readers import Text, paths_of
from .loading import load
from .ngram.protocol import Base, Scorer, nll_factor
from .runtime.errors import NgramkitError
from .runtime.outputs import PathName, check_output
from .runtime.threads import using_threads
from .tasks.evaluation import require_distribution
from .tasks.filtering import Filtered, Filtering
from .tasks.judging import Judge, Limits
from .tasks.keeping import Writer


def filter(
    model: Scorer,
    text: Text,
    output: PathName,
    *,
    field: str | None = None,
    max_perplexity: float | None = None,
    min_perplexity: float | None = None,
    keep_best: float | None = None,
    against: Scorer | None = None,
    max_difference: float | None = None,
    add_score: bool = False,
    score_field: str | None = None,
    join_lines: bool = False,
    skip_bad: bool = False,
    base: Base = "e",
    keep_blank_lines: bool = False,
    skip_symbols: bool = False,
    encoding: str = "utf-8",
    threads: int | None = None,
    scheduler: Any = None,
) -> Filtered:
    """Write to `output` the records that pass: lines of text or, with `field`, of JSON.

    A record's score is its perplexity or, with `against`, its cross-entropy less that under the general model.
    """
    check_settings(**locals())
    require_distribution(model)
    if against is not None:
        require_distribution(against, "the general model")
        if against.tokenizer != model.tokenizer:
            raise NgramkitError(
                f"the model has the tokenizer {model.tokenizer} and the general model has {against.tokenizer}, "
                "so their cross-entropies cannot be compared"
            )
        if max_difference is None and keep_best is None and not add_score:
            max_difference = 0
    if add_score and field is not None:
        score_field = score_field or ("perplexity" if against is None else "cross_entropy_difference")
    form, framing = RecordFormat(field, score_field, join_lines), Framing(keep_blank_lines, skip_symbols)
    limits = Limits(min_perplexity, max_perplexity, max_difference)
    judge, writer = (
        Judge(model, against, form, framing, limits, nll_factor(base), skip_bad),
        Writer(add_score, score_field),
    )
    text, paths = paths_of(text)
    check_output(output, paths, guard_prose=False)  # An earlier run's output is prose.
    with using_threads(threads), ExitStack() as stack:
        run = Filtering(judge, writer)
        if scheduler is not None:
            cluster = stack.enter_context(cluster_at(scheduler, [text]))
            from .shards.scoring import FilteringOn

            run = FilteringOn(judge, writer, cluster, load)
        return run.write(text, output, encoding, keep_best)


def check_settings(**settings: Any) -> None:
    """Raise if the keyword arguments of `filter` do not go together."""
    given = {name for name, value in settings.items() if value is not None and value is not False}
    if not given & {"max_perplexity", "min_perplexity", "keep_best", "against", "add_score"}:
        raise NgramkitError("give --max-perplexity, --min-perplexity, --keep-best, --against or --add-score")
    for name, needed in _NEEDS:
        if name in given and needed not in given:
            raise NgramkitError(f"--{name} needs --{needed}".replace("_", "-"))
    for name in given & {"max_perplexity", "min_perplexity", "max_difference"}:
        if math.isnan(settings[name]):
            raise NgramkitError(f"--{name} must be a number".replace("_", "-"))
    if "keep_best" in given and not 0 < settings["keep_best"] <= 1:
        raise NgramkitError(f"--keep-best takes a fraction above 0 and up to 1, not {settings['keep_best']}")
    if {"min_perplexity", "max_perplexity"} <= given and settings["min_perplexity"] > settings["max_perplexity"]:
        raise NgramkitError("--min-perplexity is above --max-perplexity, so no record could pass")
    if settings["score_field"] == "":
        raise NgramkitError("--score-field needs a name")


_NEEDS = [
    ("max_difference", "against"),
    ("score_field", "add_score"),
    ("score_field", "field"),
    ("join_lines", "field"),
]
