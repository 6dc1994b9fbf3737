"""The part of `make bench` that times single calls from Python. As a program, it runs one job: `JOB ARGUMENTS...`.

A job times one loop over short sentences from the held-out text, in a new process.
"""

import math
import shutil
import sys
import tempfile
import time
from collections.abc import Callable
from functools import partial
from importlib import import_module
from pathlib import Path
from typing import Any

from .comparison import MODEL, PROBING, Runs, Setup, compare, inside, ngramkit, start_table
from .measurement import fresh, in_turn, require_same
from .texts import FOLDER

_LONGEST_SENTENCE = 15
_SENTENCES = 12_000
#: This many of the sentences go first, untimed. They load the kernels, and leave the processor's caches as they are in
#: a program that has been running for a while.
_WARM_UP = 2000


def compare_calls(setup: Setup) -> None:
    def both(work: str, peer: str, ours: tuple[object, ...], theirs: tuple[object, ...], target: float) -> None:
        # A job lasts a twentieth of a second, so it takes many to outweigh the machine's drift.
        jobs = (partial(inside, "calls", name, setup.test, *rest) for name, *rest in (ours, theirs))
        own, peers = in_turn(3 * setup.repeats + 1, *jobs)
        runs = Runs(own[1:], peers[1:], [])  # The first round may compile.
        require_same(f"the result of {work}", runs.ours[0].number("result:"), runs.peer[0].number("result:"))
        compare(work, peer, runs, target, scale=1e9, unit="ns")

    start_table()
    score, stand_in = ("score", "kenlm", PROBING), "ngramkit.kenlm"
    both("`model.nll`, up to 15 words", "`kenlm.Model.score`", ("nll", MODEL), score, 1)
    both("the drop-in's `score`", "the `kenlm` module", ("score", stand_in, MODEL), score, 1.3)
    full_scores = ("full_scores", "kenlm", PROBING)
    both("the drop-in's `full_scores`", "the `kenlm` module", ("full_scores", stand_in, MODEL), full_scores, 1)
    both("`model.step`", "`kenlm.Model.BaseScore`", ("step", MODEL), ("base_score", "kenlm", PROBING), 0.5)
    both("`vocabulary.id`", "a dict", ("word_id", MODEL), ("dict_id", MODEL), 1 / 3)
    mixture = FOLDER / "mixture.ngk"
    ngramkit({}, "mix", MODEL, MODEL, "--weights", "0.5,0.5", "-o", fresh(mixture))
    work = "`BaseScore` of a mixture of two, in the drop-in"
    both(work, "the same of both members", ("mixture_step", mixture), ("member_steps", MODEL), 0.5)
    mixture.unlink()


def _sentences(text: str) -> list[str]:
    """Return the start of each line. Lines that are short as they stand are too few to time."""
    lines = Path(text).read_text("utf-8").split("\n")[:-1]
    return [" ".join(line.split(" ")[:_LONGEST_SENTENCE]) for line in lines[:_SENTENCES]]


def _report(loop: Callable[[list[Any]], float], items: list[Any], calls: int) -> None:
    """Print the processor time per call."""
    loop(items[:_WARM_UP])
    start = time.thread_time()
    result = loop(items[_WARM_UP:])
    print(f"seconds: {(time.thread_time() - start) / calls:.12f}\nresult: {result}")


def _mapped(path: str) -> Any:
    """Load a model, with all its pages mapped, as KenLM's are once it has loaded."""
    model = import_module("ngramkit").load(path)
    model.verify()
    return model


def _drop_in(module: str, path: str) -> Any:
    """Load a model and score other text with it, which maps the pages that are in common use."""
    model = import_module(module).Model(path)
    words = Path(FOLDER / "gcide.train.txt").read_bytes().split(b"\n")[::8]
    model.score(b" ".join(words))
    return model


def _per_sentence(text: str, loop: Callable[[list[str]], float]) -> None:
    lines = _sentences(text)
    _report(loop, lines, len(lines) - _WARM_UP)


def _per_word(text: str, loop: Callable[[list[Any]], float], encode: Callable[[str], Any] = str) -> None:
    lines = [[encode(word) for word in line.split(" ")] for line in _sentences(text)]
    _report(loop, lines, sum(map(len, lines[_WARM_UP:])))


def nll(text: str, path: str) -> None:
    call = _mapped(path).nll
    _per_sentence(text, lambda lines: -sum(map(call, lines)) / math.log(10))


def score(text: str, module: str, path: str) -> None:
    call = _drop_in(module, path).score
    _per_sentence(text, lambda lines: sum(map(call, lines)))


def full_scores(text: str, module: str, path: str) -> None:
    call = _drop_in(module, path).full_scores
    _per_sentence(text, lambda lines: sum([list(call(line))[-1][0] for line in lines]))


def step(text: str, path: str) -> None:
    model = _mapped(path)
    call, start = model.step, model.start()

    def loop(lines: list[list[int]]) -> float:
        total = 0.0
        for words in lines:
            state = start
            for word in words:
                log_prob, state = call(state, word)
                total += log_prob
        return total

    _per_word(text, loop, model.vocabulary.id)


def _stepping(module: str, *models: Any) -> Callable[[list[list[str]]], float]:
    """Return a decoder's loop over each of the models in turn, which gives their mean score."""
    state = import_module(module).State

    def loop(lines: list[list[str]]) -> float:
        total, before, after = 0.0, state(), state()
        for model in models:
            call = model.BaseScore
            for words in lines:
                model.BeginSentenceWrite(before)
                for word in words:
                    total += call(before, word, after)
                    before, after = after, before
        return total / len(models)

    return loop


def base_score(text: str, module: str, path: str) -> None:
    _per_word(text, _stepping(module, _drop_in(module, path)))


def mixture_step(text: str, path: str) -> None:
    _per_word(text, _stepping("ngramkit.kenlm", _drop_in("ngramkit.kenlm", path)))


def member_steps(text: str, path: str) -> None:
    """The second member is a copy of the file, so that it finds nothing in the cache, as in the mixture."""
    with tempfile.TemporaryDirectory(dir=FOLDER) as folder:
        models = [_drop_in("ngramkit.kenlm", each) for each in (path, shutil.copy(path, folder))]
        _per_word(text, _stepping("ngramkit.kenlm", *models))


def _look_ups(text: str, call: Callable[[str], int]) -> None:
    _per_word(text, lambda lines: sum([call(word) for words in lines for word in words]))


def word_id(text: str, path: str) -> None:
    _look_ups(text, _mapped(path).vocabulary.id)


def dict_id(text: str, path: str) -> None:
    ids = dict.fromkeys(" ".join(_sentences(text)).split(" "), 0)
    _look_ups(text, (ids | {word: i for i, word in enumerate(_mapped(path).vocabulary)}).__getitem__)


if __name__ == "__main__":
    globals()[sys.argv[1]](*sys.argv[2:])
