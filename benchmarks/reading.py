"""Training and scoring from shards and from token ids, beside the same work on one file.

With arguments, only the tables that they name are printed: formats, small, memory.
"""

import csv
import filecmp
import json
import random
import shutil
import sys
from collections.abc import Iterator, Sequence
from functools import partial
from itertools import pairwise
from pathlib import Path
from typing import Any

from .measurement import (
    NGRAMKIT,
    Run,
    describe_machine,
    fresh,
    in_turn,
    info,
    median_seconds,
    peak,
    row,
    run,
    spread,
    table,
    verdict,
)
from .texts import FOLDER, gcide

DATA = FOLDER / "reading"
_REPEATS = 9
_SHARDS, _SMALL_SHARDS = 20, 10_000
_FIELD = ("--field", "text")
_NAMES = {"parquet": "Parquet", "jsonl": "JSON Lines", "csv": "CSV"}


def write_data() -> None:
    """Write the training text as documents of 1 to 30 lines, and as the ids of its words, in each form."""
    import numpy as np

    lines, rng = gcide()[0].read_text("utf-8").split("\n")[:-1], random.Random(0)
    documents, start = list[dict[str, Any]](), 0
    while document := lines[start : (start := start + rng.randint(1, 30))]:
        documents.append({"id": f"{rng.getrandbits(64):016x}", "source": "gcide", "text": "\n".join(document)})
    for ending in _NAMES:
        for count in (_SHARDS,) if ending == "csv" else (1, _SHARDS, _SMALL_SHARDS):
            _write_shards(documents, DATA / f"{ending}-{count}", ending, count)
    numbers: dict[str, int] = {"": 0}
    ids = [[numbers.setdefault(word, len(numbers)) for word in line.split()] for line in lines]
    np.fromiter((each for line in ids for each in (*line, 0)), np.uint32).tofile(DATA / "ids.bin")
    _write_shards([{"input_ids": each} for each in ids], DATA / "ids", "parquet", _SHARDS)
    (DATA / "written").touch()


def _write_shards(rows: list[dict[str, Any]], folder: Path, ending: str, count: int) -> None:
    import pyarrow.parquet

    folder.mkdir(parents=True, exist_ok=True)
    for i, (start, end) in enumerate(pairwise(len(rows) * i // count for i in range(count + 1))):
        path = folder / f"{i:05}.{ending}"
        if ending == "parquet":
            pyarrow.parquet.write_table(pyarrow.Table.from_pylist(rows[start:end]), path)
            continue
        with open(path, "w", encoding="utf-8", newline="") as file:
            if ending == "csv":
                csv.writer(file).writerows([list(rows[0]), *(each.values() for each in rows[start:end])])
            else:
                file.writelines(json.dumps(each) + "\n" for each in rows[start:end])


def _train(*arguments: object) -> Run:
    """Train a 5-gram, and check that it is the plain text's. From ids, only the words' spellings differ."""
    model, expected = DATA / "found.ngk", DATA / "expected.ngk"
    result = run(NGRAMKIT, "train", *arguments, "-n", 5, "-o", fresh(model))
    are_ids = "ids" in Path(str(arguments[0])).name
    if not (info(model)["ngrams"] == info(expected)["ngrams"] if are_ids else filecmp.cmp(model, expected, False)):
        raise SystemExit(f"the model of {arguments[0]} is not that of the plain text")
    return result


def _score(*folders: Path) -> Run:
    return run(NGRAMKIT, "score", DATA / "expected.ngk", *folders, *_FIELD, "--id-field", "id", stdout=DATA / "rows")


def _compare(work: str, against: str, ours: Sequence[Run], theirs: Sequence[Run], most: float = 0) -> None:
    """Judge by the quickest runs. On a virtual machine, the same run takes up to twice as long at random."""
    ratio = min(each.seconds for each in ours) / min(each.seconds for each in theirs)
    target = verdict(f"at most {most:g}×", ratio <= most) if most else ""
    medians = median_seconds(ours) / median_seconds(theirs)
    row(work, against, spread(ours), spread(theirs), f"{medians:.2f}×", f"{ratio:.2f}×", target)


def formats() -> None:
    jobs: dict[str, tuple[float, Sequence[object]]] = {
        f"{_SHARDS} shards of {name}": (1.3 * (ending != "csv"), (DATA / f"{ending}-{_SHARDS}", *_FIELD))
        for ending, name in _NAMES.items()
    }
    jobs["token ids in a flat file"] = (1, (DATA / "ids.bin", "--dtype", "uint32", "--eod-id", 0))
    jobs[f"token ids in {_SHARDS} shards of Parquet"] = (1, (DATA / "ids", "--field", "input_ids"))
    plain, *others = in_turn(
        _REPEATS, partial(_train, gcide()[0]), *(partial(_train, *arguments) for _, arguments in jobs.values())
    )
    for (name, (most, _)), runs in zip(jobs.items(), others, strict=True):
        _compare(f"`train` from {name}", "the plain text", runs, plain, most)


def small() -> None:
    for ending in ("parquet", "jsonl"):
        folders = [DATA / f"{ending}-{count}" for count in (_SMALL_SHARDS, 1)]
        work = f"{_SMALL_SHARDS:,} shards of {_NAMES[ending]}"
        many, one = in_turn(_REPEATS, *(partial(_train, each, *_FIELD) for each in folders))
        _compare(f"`train` from {work}", "one shard", many, one, 2)
        many, one = in_turn(_REPEATS, *(partial(_score, each) for each in folders))
        _compare(f"`score` of {work}", "one shard", many, one, 2)


def memory() -> None:
    folder = DATA / f"parquet-{_SHARDS}"
    many, few = in_turn(1, partial(_score, *[folder] * 10), partial(_score, folder))
    ratio = peak(many) / peak(few)
    cells = (spread(many), spread(few), f"{ratio:.2f}× the memory", "", verdict("the same, within 5%", ratio <= 1.05))
    row(f"`score` of {10 * _SHARDS} shards of Parquet", f"{_SHARDS} of them", *cells)


def _warm_up() -> Iterator[Run]:
    """Compile the kernels, on a shard of each kind."""
    yield run(NGRAMKIT, "train", gcide()[0], "-n", 5, "-o", fresh(DATA / "expected.ngk"))
    yield from (_score(DATA / f"{ending}-{_SHARDS}" / f"00000.{ending}") for ending in _NAMES)
    yield run(NGRAMKIT, "count", DATA / "ids" / "00000.parquet", "--field", "input_ids", "-o", fresh(DATA / "counts"))


def main(names: list[str]) -> None:
    if not (DATA / "written").exists():
        run(sys.executable, "-c", "from benchmarks.reading import write_data; write_data()")
        list(_warm_up())
    describe_machine()
    table("Work", "Against", "Ours", "Theirs", "Of the medians", "Of the quickest", "Target")
    for part in (formats, small, memory):
        if part.__name__ in names or not names:
            part()
    if not names:
        shutil.rmtree(DATA)


if __name__ == "__main__":
    main(sys.argv[1:])
