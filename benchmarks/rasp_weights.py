"""`make bench-rasp`, first part: build exact weights for the shipped programs and for random ones, and check them."""

import argparse
import time
from collections.abc import Iterable
from dataclasses import replace

import numpy as np

from ngramkit import NgramkitError, rasp
from ngramkit.rasp.construction.bounds import Bounds
from ngramkit.rasp.construction.value_sets import are_close
from ngramkit.rasp.experiments.experiment_settings import TASKS, Settings
from ngramkit.rasp.experiments.random_inputs import draw_inputs
from ngramkit.rasp.graph.array_operations import Array
from ngramkit.rasp.graph.evaluator import evaluate
from ngramkit.rasp.graph.nodes import plan

from .measurement import describe_machine, row, table
from .random_programs import random_program

_LENGTH, _SHORT_INPUTS = 16, 25_000
# The tests use seeds below this.
_FIRST_SEED = 1000


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--inputs", type=int, default=10_000, help="random inputs for each shipped program")
    parser.add_argument("--programs", type=int, default=200, help="random programs at each length")
    options = parser.parse_args()
    describe_machine()
    headings = ("Heads by `compile`", "Heads built", "Width", "Weights", "Seconds", "Short inputs right")
    table("Program", *headings, "Random inputs right")
    for name, settings in TASKS.items():
        _shipped(name, name, replace(Settings(**settings), max_length=_LENGTH), options.inputs)
    for name in ("unigram", "bigram", "trigram"):
        _shipped("ngram", name, Settings(max_length=_LENGTH), options.inputs)
    table("Length", "Programs", "Refused", "Right on every input tried", "With the layers of `compile`", "Most seconds")
    for length in (6, _LENGTH):
        _random(range(_FIRST_SEED, _FIRST_SEED + options.programs), length)


def _shipped(file: str, name: str, settings: Settings, amount: int) -> None:
    program, bounds = rasp.load(file)[name], Bounds(settings.alphabet(), _LENGTH, settings.start)
    encoder, seconds = _build(program, bounds)
    short = [bounds.every_input(length) for length in bounds.lengths if bounds.count(length) <= _SHORT_INPUTS]
    drawn = draw_inputs(settings, 12 * amount, np.random.default_rng(1))
    longest = bounds.after_start(drawn[drawn[:, -1] >= 0][:amount])
    weights = sum(array.size for array in encoder._network.arrays().values())
    heads = (", ".join(map(str, each)) for each in (rasp.compile(program).heads, encoder.heads))
    scores = ("{:,} of {:,}".format(*_score(program, encoder, bounds, each)) for each in (short, [longest]))
    row(f"`{name}`", *heads, encoder.width, f"{weights:,}", f"{seconds:.1f}", *scores)


def _random(seeds: range, length: int) -> None:
    bounds, random = Bounds(list("abc"), length), np.random.default_rng(1)
    inputs = [
        bounds.every_input(n) if bounds.count(n) < 1000 else bounds.random_inputs(n, 10, random) for n in bounds.lengths
    ]
    refused, right, same_layers, slowest = 0, 0, 0, 0.0
    for seed in seeds:
        program, began = rasp.execute(random_program(seed, 1 + seed % 3, rich=True))["out"], time.process_time()
        try:
            encoder = _build(program, bounds)[0]
        except NgramkitError:
            encoder = None
        slowest = max(slowest, time.process_time() - began)
        if encoder is None:
            refused += 1
        else:
            passed, tried = _score(program, encoder, bounds, inputs)
            right += passed == tried
            same_layers += encoder.heads == rasp.compile(program).heads
    row(length, len(seeds), refused, right, same_layers, f"{slowest:.1f}")


def _build(program: rasp.SOp, bounds: Bounds) -> tuple[rasp.Encoder, float]:
    """Return the encoder, and the processor time that it took."""
    began = time.process_time()
    return rasp.build(program, bounds.symbols, bounds.max_length, start=bounds.start), time.process_time() - began


def _score(program: rasp.SOp, encoder: rasp.Encoder, bounds: Bounds, batches: Iterable[Array]) -> tuple[int, int]:
    """Return on how many of the inputs the encoder is right at every position, and how many there are."""
    steps, classes, right = plan(program._node), np.array(encoder._network.classes, object), []
    for inputs in batches:
        (expected,) = evaluate(steps, bounds.atoms(inputs), [len(steps) - 1]).values()
        for wanted, found in zip(expected.tolist(), classes[encoder._network.classify(inputs)].tolist(), strict=True):
            right.append(all(a == b or are_close(a, b) for a, b in zip(wanted, found, strict=True)))
    return sum(right), len(right)


if __name__ == "__main__":
    main()
