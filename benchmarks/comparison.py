"""What the parts of `make bench` share: the files, and a table's row that sets our runs beside a peer's."""

import sys
from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

from .measurement import KENLM, NGRAMKIT, Run, in_turn, median_seconds, row, run, spread, table, verdict
from .release import release_environment
from .texts import FOLDER

ARPA, MODEL, CONVERTED, COMPACT = (FOLDER / name for name in ("ours.arpa", "ours.ngk", "converted.ngk", "compact.ngk"))
THEIR_ARPA, PROBING, TRIE = (FOLDER / name for name in ("kenlm.arpa", "probing.bin", "trie.bin"))
OUR_PERPLEXITY, THEIR_PERPLEXITY = r"\nperplexity ", "Perplexity including OOVs:"

#: Variables to add to a run's environment.
Environment = dict[str, str]


class Setup(NamedTuple):
    repeats: int
    text: Path
    test: Path
    #: The fastest `-S` of `lmplz`.
    memory: str


class Runs(NamedTuple):
    ours: list[Run]
    peer: list[Run]
    #: Empty where the release cannot do the work.
    release: list[Run]


def measure(repeats: int, ours: Callable[[Environment], Run], peer: Callable[[], Run]) -> Runs:
    """Run the release, the present code and the peer in turn. A first run of each of ours compiles its kernels."""
    old = release_environment()
    jobs = (lambda: ours(old), lambda: ours({}))
    in_turn(1, *jobs)
    theirs, release, own = in_turn(repeats, peer, *jobs)
    return Runs(own, theirs, release)


def start_table() -> None:
    table("Work", "Peer", "ngramkit", "The peer", "Faster than the peer", "Than the release", "Target")


def compare(
    work: str, peer: str, runs: Runs, target: float = 0, over_release: float = 0, scale: float = 1, unit: str = "s"
) -> None:
    """Print a row. `target` and `over_release` are the least ratios wanted, against the peer and the release."""
    ratio = median_seconds(runs.peer) / median_seconds(runs.ours)
    gain = median_seconds(runs.release) / median_seconds(runs.ours) if runs.release else 0
    goals = [verdict(f"{round(target, 2):g}×", ratio >= target)] if target else []
    goals += [verdict(f"{over_release:g}× the release", gain >= over_release)] if over_release else []
    times = (spread(runs.ours, scale, unit), spread(runs.peer, scale, unit))
    row(work, peer, *times, _times(ratio), _times(gain) if gain else "", "; ".join(goals))


def inside(module: str, *arguments: object, env: Environment | None = None) -> Run:
    """Run a job that times itself, once its model is in memory."""
    whole = run(sys.executable, "-m", f"benchmarks.{module}", *arguments, stdin=None, stdout=None, **(env or {}))
    return whole._replace(seconds=whole.number("seconds:"))


def ngramkit(env: Environment, *arguments: object, stdin: Path | None = None, stdout: Path | None = None) -> Run:
    return run(NGRAMKIT, *arguments, stdin=stdin, stdout=stdout, **env)


def perplexity(model: Path, text: Path) -> float:
    return run(NGRAMKIT, "perplexity", model, text).number(OUR_PERPLEXITY)


def query(model: Path, text: Path) -> Run:
    return run(KENLM / "query", "-v", "summary", model, stdin=text)


def kenlm_look_ups(model: Path, text: Path) -> Callable[[], Run]:
    """Turn the text into KenLM's ids, and return a job that times `kenlm_benchmark` on them."""
    run(KENLM / "kenlm_benchmark", "-v", "-m", model, stdin=text, stdout=FOLDER / "ids")

    def job() -> Run:
        whole = run(KENLM / "kenlm_benchmark", "-q", "-t", 1, "-m", model, stdin=FOLDER / "ids")
        return whole._replace(seconds=whole.number(r"Excluding load, CPU: \S+ Wall:"))

    return job


def _times(ratio: float) -> str:
    return f"{ratio:.{2 if ratio < 2 else 1 if ratio < 100 else 0}f}×"
