"""Filter records by their perplexity, in this process or on a cluster."""

import math
import os
from contextlib import ExitStack
from pathlib import Path
from typing import Any

import numpy as np

from ...corpora.framing import Framing
from ...corpora.readers.base import TextOptions
from ...corpora.text_source import Text, TextSource
from ...models.protocol import Base, LanguageModel, Scorer, nll_factor
from ...runtime.errors import NgramkitError, UsageError, setting
from ...runtime.outputs import PathName, check_output, open_files, suffixes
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
    """Write the records of `text` that the model finds likely to `output`, unchanged and in order.

    A record is a line of text or, with `field`, a line of JSON. Its score is its perplexity or, with `against`, its
    cross-entropy minus that under the general model. Lower is better.

    Args:
        model: The model that scores the records.
        text: A path, several `Path`s, or the records as strings.
        output: The file to write, compressed if its name says so. It is replaced only if the run succeeds.
        field: Read JSON Lines, and score the string in this top-level field.
        max_perplexity: Keep only records with at most this perplexity.
        min_perplexity: Keep only records with at least this perplexity.
        keep_best: Keep this fraction of the records that are within the limits. Records without words rank last.
        against: A general model with the same tokenizer, to score by the cross-entropy difference.
        max_difference: Keep only records with at most this difference. It defaults to 0 without `keep_best` and
            `add_score`.
        add_score: Write each record with its score added.
        score_field: The name of the field that `add_score` adds to a JSON record.
        join_lines: Score a document as one sentence, as CCNet does.
        skip_bad: Count bad records and go on. A run in which every record is bad still fails.
        base: The base of the logarithm in a difference: "e", 2 or 10.
        keep_blank_lines: Count a document's blank lines as empty sentences.
        skip_symbols: Ignore `<s>` and `</s>` inside a line.
        encoding: The encoding of the input, in which the output is written too.
        threads: How many threads to use. The default is one per available core.
        scheduler: A Dask scheduler's address, a `Client`, or "local", to do the work on a cluster.

    Returns:
        The numbers of records that were read, kept and skipped.

    Example:
        >>> model = ngramkit.train(["light rain", "light snow"], smoothing="witten-bell")
        >>> ngramkit.filter(model, ["rain light", "light rain"], "kept.txt", keep_best=0.5).kept
        1
        >>> with open("kept.txt") as file:
        ...     file.read()
        'light rain\\n'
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
    _spare_inputs(output, [*source.paths, *open_files(text)], [model] if against is None else [model, against])
    with using_threads(threads), ExitStack() as stack:
        run = FilterRun(scorer, writer)
        if scheduler is not None:
            cluster = stack.enter_context(cluster_at(scheduler, [source]))
            from .on_cluster import ClusterFilterRun

            run = ClusterFilterRun(scorer, writer, cluster)
        return run.write(source, output, None if keep_best is None else _as_written(keep_best))


def _as_written(fraction: float) -> float:
    """Return a fraction as it prints: a float32 of 0.1 is a little more than that, and would be rounded up."""
    return float(str(fraction)) if isinstance(fraction, np.floating) else fraction


def _spare_inputs(output: PathName, texts: list[PathName], models: list[Scorer]) -> None:
    """Raise if the output would replace a text, a model, a mixture's member, or the file of their tokenizer."""
    leaves = [leaf for model in models if isinstance(model, LanguageModel) for leaf in model.leaves()]
    # An earlier run's output is prose, and may be replaced.
    check_output(output, [*texts, *(each.path for each in (*models, *leaves))], guard_prose=False)
    pieces = models[0].tokenizer.model
    if (
        pieces
        and os.path.isfile(output)
        and os.path.getsize(output) == len(pieces)
        and Path(output).read_bytes() == pieces
    ):
        raise NgramkitError(f"the output {os.fspath(output)} holds the model's tokenizer: choose another name")


def check_settings(**settings: Any) -> None:
    """Raise if the keyword arguments of `filter` do not go together."""
    given = {name for name, value in settings.items() if not any(value is each for each in _NOT_GIVEN)}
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


_NOT_GIVEN = (None, False, np.False_)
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
