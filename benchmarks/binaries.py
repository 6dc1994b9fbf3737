"""The part of `make bench` that writes, reads and recovers KenLM's binaries."""

import filecmp
from collections.abc import Callable
from pathlib import Path

from .comparison import (
    OUR_PERPLEXITY,
    PROBING,
    THEIR_ARPA,
    THEIR_PERPLEXITY,
    TRIE,
    Runs,
    Setup,
    compare,
    ngramkit,
    perplexity,
    query,
    start_table,
)
from .measurement import KENLM, Run, fresh, in_turn, peak, require_same, run
from .pipelines import filter_runs
from .texts import FOLDER

WRITTEN, PLAIN_TRIE, RECOVERED = (FOLDER / name for name in ("ours.bin", "plain-trie.bin", "recovered.arpa"))


def compare_binaries(setup: Setup, estimated: list[Run], built: list[Run]) -> None:
    """`estimated` and `built` are the runs of `lmplz` and of `build_binary probing`."""
    repeats, text, test, _ = setup
    expected = query(PROBING, test).number(THEIR_PERPLEXITY)

    def alone(job: Callable[[], Run]) -> list[Run]:
        return in_turn(1 + repeats, job)[0][1:]  # The first run compiles.

    start_table()
    ours = alone(lambda: ngramkit({}, "train", text, "-n", 5, "--to", "kenlm", "-o", fresh(WRITTEN)))
    require_same("KenLM's perplexity with our binary", query(WRITTEN, test).number(THEIR_PERPLEXITY), expected)
    both = [Run(a.seconds + b.seconds, peak([a, b]), "") for a, b in zip(estimated, built, strict=True)]
    compare("text to a probing binary", "`lmplz`, then `build_binary`", Runs(ours, both, []), 6)

    ours = alone(lambda: ngramkit({}, "build_binary", "probing", THEIR_ARPA, fresh(WRITTEN)))
    _require_same_bytes(WRITTEN, PROBING)
    compare("ARPA to a probing binary", "`build_binary`", Runs(ours, built, []), 2.5)
    theirs = in_turn(min(repeats, 2), lambda: run(KENLM / "build_binary", "trie", THEIR_ARPA, fresh(PLAIN_TRIE)))[0]
    ours = alone(lambda: ngramkit({}, "build_binary", "trie", THEIR_ARPA, fresh(WRITTEN)))
    _require_same_bytes(WRITTEN, PLAIN_TRIE)
    compare("ARPA to a trie", "`build_binary`", Runs(ours, theirs, []), 3)

    _scoring(setup, "a probing binary", PROBING, 2)
    _scoring(setup, "a quantised trie", TRIE, 1.5)
    script, (ours,) = filter_runs(repeats, PROBING, test, lambda filter_with: filter_with({}, PROBING))
    compare("`filter` with a probing binary", "a script of `json` and `kenlm`", Runs(ours, script, []), 3)

    ours = alone(lambda: ngramkit({}, "convert", PLAIN_TRIE, fresh(RECOVERED)))
    require_same("the perplexity of the recovered trie", perplexity(RECOVERED, test), expected)
    compare("a trie back to ARPA", "`lmplz` on the text", Runs(ours, estimated, []), 1)
    ours = [ngramkit({}, "convert", PROBING, fresh(RECOVERED))]
    require_same("the perplexity of the recovered probing binary", perplexity(RECOVERED, test), expected)
    compare("a probing binary back to ARPA", "`lmplz` on the text", Runs(ours, estimated, []), 0.1)
    for path in (WRITTEN, PLAIN_TRIE, RECOVERED):
        path.unlink()


def _scoring(setup: Setup, name: str, model: Path, target: float) -> None:
    ngramkit({}, "perplexity", model, setup.test)
    ours, theirs = in_turn(
        setup.repeats, lambda: ngramkit({}, "perplexity", model, setup.text), lambda: query(model, setup.text)
    )
    require_same("the perplexity", ours[0].number(OUR_PERPLEXITY), theirs[0].number(THEIR_PERPLEXITY))
    compare(f"`perplexity` of the training text, with {name}", "`query`, same file", Runs(ours, theirs, []), target)


def _require_same_bytes(ours: Path, theirs: Path) -> None:
    if not filecmp.cmp(ours, theirs, shallow=False):
        raise SystemExit(f"{ours} and {theirs} differ")
