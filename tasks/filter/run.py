"""Filter records by their perplexity, in this process or on a cluster."""

import math
from contextlib import ExitStack
from typing import Any

from ...corpora.framing import Framing
from ...corpora.readers.base import TextOptions
from ...corpora.text_source import Text, TextSource
from ...models.protocol import Base, Scorer, nll_factor
from ...runtime.errors import NgramkitError, UsageError, setting
from ...runtime.outputs import PathName, check_output, suffixes
from ...runtime.threads import using_threads
from ...shards.scheduler import cluster_at
from ..score.totals import require_distribution
from .output import RecordWriter
from .passes import Filtered, FilterRun
from .scores import Limits, RecordScorer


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
    framing = Framing(keep_blank_lines, skip_symbols)
    options = TextOptions(encoding, framing, field, score_field, join_lines, skip_bad=skip_bad)
    source, writer = TextSource.of(text, options), RecordWriter(add_score, score_field)
    scorer = RecordScorer(
        model, against, Limits(min_perplexity, max_perplexity, max_difference), nll_factor(base), skip_bad
    )
    # An earlier run's output is prose, and may be replaced.
    check_output(output, [*source.paths, model.path, None if against is None else against.path], guard_prose=False)
    with using_threads(threads), ExitStack() as stack:
        run = FilterRun(scorer, writer)
        if scheduler is not None:
            cluster = stack.enter_context(cluster_at(scheduler, [source]))
            from .on_cluster import ClusterFilterRun

            run = ClusterFilterRun(scorer, writer, cluster)
        return run.write(source, output, keep_best)


def check_settings(**settings: Any) -> None:
    """Raise if the keyword arguments of `filter` do not go together."""
    given = {name for name, value in settings.items() if value is not None and value is not False}
    if not given.intersection(_ACTIONS):
        raise UsageError(f"give {', '.join(map(setting, _ACTIONS[:-1]))} or {setting(_ACTIONS[-1])}")
    for name, needed in _NEEDS:
        if name in given and needed not in given:
            raise UsageError(f"{setting(name)} needs {setting(needed)}")
    for name in given & {"max_perplexity", "min_perplexity", "max_difference"}:
        if math.isnan(settings[name]):
            raise UsageError(f"{setting(name)} must be a number")
    if "keep_best" in given and not 0 < settings["keep_best"] <= 1:
        raise UsageError(f"{setting('keep_best')} takes a fraction above 0 and up to 1, not {settings['keep_best']}")
    if {"min_perplexity", "max_perplexity"} <= given and settings["min_perplexity"] > settings["max_perplexity"]:
        raise UsageError(f"{setting('min_perplexity')} is above {setting('max_perplexity')}, so no record could pass")
    if settings["score_field"] == "":
        raise UsageError(f"{setting('score_field')} needs a name")
    for name in given & {"field", "score_field"}:
        if not isinstance(settings[name], str):
            raise UsageError(f"{setting(name)} takes the name of one field, not {settings[name]!r}")
    suffix = suffixes(settings["output"])[0]
    if suffix in _OTHER_FORMATS or ("field" in given and suffix in (".csv", ".tsv")):
        written, ending = ("JSON Lines", ".jsonl") if "field" in given else ("lines of text", ".txt")
        raise UsageError(
            f"filter writes {written}, and cannot write a {suffix} file: "
            f"end the output's name in {ending}, and add .gz, .bz2, .xz or .zst to compress it"
        )


_ACTIONS = ("max_perplexity", "min_perplexity", "keep_best", "against", "add_score")
#: Endings that promise a format which `filter` does not write.
_OTHER_FORMATS = (
    *(".parquet", ".pq", ".arrow", ".feather", ".ipc", ".orc", ".avro", ".npy", ".npz", ".h5", ".hdf5", ".pkl"),
    *(".sqlite", ".xlsx", ".zip", ".tar", ".tgz", ".7z", ".lz4", ".lzma", ".zstd", ".br", ".ngk", ".arpa"),
)
_NEEDS = [
    ("max_difference", "against"),
    ("score_field", "add_score"),
    ("score_field", "field"),
    ("join_lines", "field"),
]
