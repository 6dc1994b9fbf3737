"""`make bench-partitions`: training in fixed memory beside `lmplz`, and on one and two Dask workers."""

import argparse
import filecmp
import logging
import shutil
import sys
import threading
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

from ngramkit.runtime.memory import parse_size
from ngramkit.smoothing.methods import NAMES

from .measurement import (
    NGRAMKIT,
    Run,
    describe_machine,
    fresh,
    in_turn,
    lmplz,
    median_seconds,
    peak,
    row,
    run,
    spread,
    table,
    train,
    verdict,
)
from .texts import FOLDER, gcide, linux

_EXPECTED, _MODEL, _ARPA = FOLDER / "in-memory.ngk", FOLDER / "partitioned.ngk", FOLDER / "partitioned.arpa"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--repeats", type=int, nargs=2, default=[3, 1], metavar=("GCIDE", "LINUX"))
    options = parser.parse_args()
    for corpus in ("gcide", "linux"):
        run(sys.executable, "-m", "benchmarks.texts", corpus)
    describe_machine()
    for output in (_MODEL, _ARPA):  # To compile the kernels.
        _capped(gcide()[0], output, "500M")
    table("Corpus", "Cap", "Output", "ngramkit", "`lmplz`, to ARPA", "Faster by", "Peak disk", "Target")
    for name, text, cap, repeats in zip(
        ("GCIDE", "Linux"), (gcide()[0], linux()), ("500M", "2G"), options.repeats, strict=True
    ):
        _fixed_memory(name, text, cap, repeats)
    _every_smoother(gcide()[0], "500M")
    table(
        "Workers",
        "Linux to `.ngk`, and the client's peak",
        "Between workers",
        "To the client",
        "Partitions",
        "Largest, in tokens",
    )
    for workers in (1, 2):
        _on_dask(linux(), workers)
    for path in (_EXPECTED, _MODEL):
        path.unlink()


def _capped(text: Path, output: Path, cap: str, *flags: str) -> Run:
    return run(NGRAMKIT, "train", text, "-n", 5, "-o", fresh(output), "--memory", cap, "--temp-dir", FOLDER, *flags)


def _every_smoother(text: Path, cap: str) -> None:
    runs = [_capped(text, output, cap, "--smoothing", name) for name in NAMES for output in (_ARPA, _MODEL)]
    _ARPA.unlink()
    outcome = verdict("within the cap", peak(runs) <= parse_size(cap))
    print(f"\nEvery smoother, to both formats, on GCIDE under {cap}: at most {peak(runs) / 1e9:.2f} GB ({outcome})")


def _fixed_memory(name: str, text: Path, cap: str, repeats: int) -> None:
    disk: dict[Path, int] = {}

    def ours(output: Path) -> Run:
        fresh(output)
        result, disk[output] = _with_disk_peak(partial(_capped, text, output, cap))
        return result

    *found, theirs = in_turn(repeats, partial(ours, _ARPA), partial(ours, _MODEL), partial(lmplz, text, _ARPA, cap))
    _ARPA.unlink()
    train(text, _EXPECTED)
    _require_same_model()
    for output, label, runs in zip((_ARPA, _MODEL), ("ARPA", "`.ngk`"), found, strict=True):
        ratio = median_seconds(theirs) / median_seconds(runs)
        target = verdict("faster, and within the cap", ratio > 1 and peak(runs) <= parse_size(cap))
        row(name, cap, label, spread(runs), spread(theirs), f"{ratio:.1f}×", f"{disk[output] / 1e9:.1f} GB", target)


def _with_disk_peak(job: Callable[[], Run]) -> tuple[Run, int]:
    """The most that the job adds to the disk's use, with its output."""
    used, done = [shutil.disk_usage(FOLDER).used], threading.Event()

    def watch() -> None:
        while not done.wait(0.1):
            used.append(shutil.disk_usage(FOLDER).used)

    threading.Thread(target=watch, daemon=True).start()
    try:
        return job(), max(used) - used[0]
    finally:
        done.set()


def _on_dask(text: Path, workers: int) -> None:
    import dask
    from distributed import Client, LocalCluster

    def moved(dask_worker: Any) -> tuple[int, int]:
        return sum(
            each["total"] for each in dask_worker.transfer_incoming_log
        ), dask_worker.transfer_outgoing_bytes_total

    loopback = {"host": "127.0.0.1", "dashboard_address": "127.0.0.1:0", "scheduler_kwargs": {"dashboard": False}}
    sizes = {"n_workers": workers, "threads_per_worker": 1, "memory_limit": "10GB", "local_directory": str(FOLDER)}
    with (
        dask.config.set({"distributed.admin.low-level-log-length": None}),
        LocalCluster(silence_logs=logging.ERROR, **loopback, **sizes) as cluster,
        Client(cluster) as client,
    ):
        result = run(NGRAMKIT, "train", text, "-n", 5, "-o", fresh(_MODEL), "--scheduler", cluster.scheduler_address)
        received, sent = map(sum, zip(*client.run(moved).values(), strict=True))
    _require_same_model()
    result = result._replace(output=result.output.replace(",", ""))
    partitions = (f"{result.number('partitions:'):.0f}", f"{result.number('the largest:') / 1e6:.1f} M")
    row(workers, spread([result]), f"{received / 1e9:.1f} GB", f"{(sent - received) / 1e9:.1f} GB", *partitions)


def _require_same_model() -> None:
    if not filecmp.cmp(_MODEL, _EXPECTED, shallow=False):
        raise SystemExit(f"{_MODEL} differs from the model that was made in memory")


if __name__ == "__main__":
    main()
