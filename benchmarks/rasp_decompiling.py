"""How many programs come back from their trained encoders. `make bench-rasp` runs it.

It trains a small encoder for each shipped task and for 20 random programs, decompiles each with the encoder alone, and
compares the result with the program that made the training data. Encoders are kept in build/bench/rasp.
"""

import argparse
import time
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from ngramkit import rasp
from ngramkit.rasp.decompiler.checks import GOOD_SHARE, outputs_of, same_atom
from ngramkit.rasp.decompiler.decompile import run_decompiler
from ngramkit.rasp.experiments.experiment import run_experiment
from ngramkit.rasp.experiments.experiment_settings import TASKS, Settings, choose_settings
from ngramkit.rasp.experiments.random_inputs import draw_inputs
from ngramkit.rasp.experiments.results import percent
from ngramkit.rasp.graph.array_operations import Array
from ngramkit.rasp.graph.atoms import Atom

from .random_programs import random_program

FOLDER = Path("build/bench/rasp")
SYMBOLS, MAX_LENGTH, MOST_LINES, TEST_INPUTS = "abcde", 10, 20, 2000
#: A random program's encoder is small, unless that gets less than `FAIR_SHARE` of the test inputs right.
SMALL: dict[str, Any] = {"examples": 6400, "epochs": 4, "width": 32}
USUAL: dict[str, Any] = {"examples": 12_800, "epochs": 6, "width": 64}
FAIR_SHARE = 0.9
#: To keep these a fair test, develop the search on programs with other seeds.
SEEDS = range(1000, 1020)
HEADINGS = ["Program", "Heads", "Encoder right", "Program right", "At length 20", "Lines", "Selectors computed"]

Outputs = list[list[Atom] | None]


class Task(NamedTuple):
    name: str
    program: rasp.SOp
    settings: Settings


class Outcome(NamedTuple):
    """Whether a program came back, and whether it also holds on inputs of twice the length."""

    is_recovered: bool
    holds_when_longer: bool


def shipped_tasks() -> Iterator[Task]:
    for name, needs in TASKS.items():
        symbols = {} if "brackets" in needs else {"symbols": SYMBOLS}
        yield Task(
            name, rasp.load(name)[name], choose_settings(name, "quick", {"max_length": MAX_LENGTH} | USUAL | symbols)
        )


def random_tasks() -> Iterator[Task]:
    settings = choose_settings(None, "quick", {"max_length": MAX_LENGTH, "symbols": SYMBOLS} | SMALL)
    for seed in SEEDS:
        yield Task(f"random{seed}", rasp.execute(random_program(seed, 1 + seed % 2, SYMBOLS))["out"], settings)


def trained_encoder(task: Task) -> rasp.Encoder:
    """Return the task's encoder, which is trained unless an earlier run saved it."""
    path = FOLDER / f"{task.name}.npz"
    if not path.exists():
        result = run_experiment(task.program, task.settings, False, 1)
        if result.compiled.sequence_accuracy < FAIR_SHARE and task.settings.width == SMALL["width"]:
            result = run_experiment(task.program, replace(task.settings, **USUAL), False, 1)
        assert result.encoder is not None
        result.encoder.save(path)
    return rasp.load_encoder(path)


def draw(settings: Settings, length: int | None = None) -> Array:
    """Draw new inputs as the training inputs were drawn, or only those of one `length`, with any start token."""
    settings = replace(settings, max_length=length or settings.max_length)
    rows = draw_inputs(settings, 20 * TEST_INPUTS, np.random.default_rng(12345))
    rows = (rows[rows[:, -1] >= 0] if length else rows)[:TEST_INPUTS]
    return np.pad(rows, [(0, 0), (int(settings.start is not None), 0)], constant_values=len(settings.alphabet()))


def share_right(given: Outputs, wanted: Outputs, first: int) -> float:
    """Return the share of inputs whose outputs are all right, from position `first` on."""
    pairs = zip(given, wanted, strict=True)
    return float(np.mean([bool(a and b and all(map(same_atom, a[first:], b[first:]))) for a, b in pairs]))


def measure(task: Task, seconds: float) -> Outcome:
    """Decompile a task's encoder, and print its row of the table."""
    encoder = trained_encoder(task)
    found = run_decompiler(encoder, seconds, 0, time.process_time)  # Other load then changes no result.
    found.save(FOLDER / f"{task.name}.rasp")
    network, first = encoder._network, int(task.settings.start is not None)
    usual, longer = draw(task.settings), draw(task.settings, 2 * MAX_LENGTH)
    wanted, wanted_longer = (outputs_of(task.program, network.tokens, rows) for rows in (usual, longer))
    predicted: Outputs = [[network.classes[n] for n in row if n >= 0] for row in network.classify(usual)]
    shares = [
        share_right(predicted, wanted, first),
        share_right(outputs_of(found.program, network.tokens, usual), wanted, first),
        share_right(outputs_of(found.program, network.tokens, longer), wanted_longer, first),
    ]
    computed = f"{sum(each.is_computed for each in found.selectors)} of {len(found.selectors)}"
    heads, time_taken = ", ".join(map(str, encoder.heads)), f"{found.seconds:.0f}{' (cut off)' * found.ran_out_of_time}"
    print_row([f"`{task.name}`", heads, *map(percent, shares), str(found.lines), computed, time_taken])
    is_recovered = shares[1] >= GOOD_SHARE and found.lines <= MOST_LINES
    return Outcome(is_recovered, is_recovered and shares[2] >= GOOD_SHARE)


def print_row(cells: list[str]) -> None:
    print(f"| {' | '.join(cells)} |", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", help="only these rows, such as reverse or random1003")
    parser.add_argument("--seconds", type=float, default=300, help="the processor time for each search")
    arguments = parser.parse_args()
    FOLDER.mkdir(parents=True, exist_ok=True)
    for title, tasks in (("shipped tasks", shipped_tasks()), ("random programs", random_tasks())):
        if chosen := [task for task in tasks if task.name in arguments.names or not arguments.names]:
            print_row([*HEADINGS, "Processor seconds"])
            print_row(["---"] * 2 + ["---:"] * (len(HEADINGS) - 1))
            recovered, holding = np.sum([measure(task, arguments.seconds) for task in chosen], 0)
            print(
                f"\n{recovered} of {len(chosen)} {title} came back, with 99% of inputs right in at most {MOST_LINES} "
                f"lines. {holding} of those also get 99% right at twice the length.\n"
            )


if __name__ == "__main__":
    main()
