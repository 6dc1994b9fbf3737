"""The part of `make bench` that scores in bulk with `--fast`. The release reads the same model in its default form."""

from pathlib import Path

from .comparison import (
    MODEL,
    PROBING,
    Environment,
    Runs,
    Setup,
    compare,
    inside,
    kenlm_look_ups,
    measure,
    ngramkit,
    start_table,
)
from .measurement import fresh, info, require_same, row, table, verdict
from .pipelines import filter_runs
from .release import release_environment
from .texts import FOLDER

FAST = FOLDER / "fast.ngk"


def compare_fast_form(setup: Setup) -> None:
    repeats, text, test, _ = setup
    ngramkit({}, "convert", MODEL, fresh(FAST), "--fast")

    def model(env: Environment) -> Path:
        return MODEL if env else FAST

    start_table()
    runs = measure(
        repeats, lambda env: inside("library", "totals", model(env), test, env=env), kenlm_look_ups(PROBING, test)
    )
    require_same(
        "the sum of log probabilities", runs.ours[0].number("result:"), runs.release[0].number("result:"), 1e-6
    )
    scale = 1e9 / runs.peer[0].number("Queries:")
    compare("look-ups on ids, one thread, `--fast`", "`kenlm_benchmark`, probing", runs, 3.5, 2, scale, "ns per token")
    runs = measure(
        repeats,
        lambda env: inside("library", "strings", model(env), test, env=env),
        lambda: inside("library", "kenlm_strings", PROBING, test),
    )
    require_same("the sum of scores", runs.ours[0].number("result:"), runs.release[0].number("result:"), 1e-6)
    compare(
        "`ngramkit.score` on strings, `--fast`", "a loop over `kenlm.Model.score`", runs, 5, 1.5, scale, "ns per token"
    )
    old = release_environment()
    script, (ours, release) = filter_runs(
        repeats, PROBING, test, lambda run: run({}, FAST), lambda run: run(old, MODEL)
    )
    compare("`filter` of JSON Lines, `--fast`", "a script of `json` and `kenlm`", Runs(ours, script, release), 6, 1.5)

    table("Bytes per n-gram, `--fast`", "ngramkit", "The probing binary", "Target")
    ngrams = sum(info(FAST)["ngrams"])
    touched = inside("library", "touched", FAST, text).number("result:") / ngrams
    theirs = PROBING.stat().st_size / ngrams
    row(
        "of the file, in memory after scoring the training text",
        f"{touched:.1f}",
        f"{theirs:.1f}",
        verdict("below it", touched < theirs),
    )
    row("of the file, on disk", f"{FAST.stat().st_size / ngrams:.1f}", f"{theirs:.1f}", "")
    FAST.unlink()
