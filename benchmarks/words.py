"""Time look-ups by words beside NLTK's: a part of `make bench`, and as a program that part alone.

Both libraries learn trigrams from the same lines, and are then asked, in turn, about every trigram of other lines.
"""

import gc
import statistics
import time
from collections import Counter
from collections.abc import Callable
from itertools import islice
from pathlib import Path
from typing import Any

import ngramkit

from .measurement import describe_machine, require_same, row, table
from .texts import gcide

_TRAINING_LINES = 20_000
_QUERIES = 20_000
#: NLTK's Kneser-Ney reads a whole table for each query.
_SLOW_QUERIES = 5
_REPEATS = 5

Trigram = tuple[str, str, str]
#: Asks about each of a list of queries, and returns the sum of the answers.
Loop = Callable[[], float]


def compare_words(text: Path, test: Path) -> None:
    from nltk import lm
    from nltk.util import everygrams

    training = _sentences(text)
    counts = ngramkit.count(training, 3)
    # NLTK reads `<s>` as its unknown word here, which makes its V ours. So the queries have only known words.
    known = set(counts.vocabulary) - {"<s>"}
    trigrams = (each for words in _sentences(test) for each in zip(words, words[1:], words[2:], strict=False))
    queries = list(islice(filter(known.issuperset, trigrams), _QUERIES))
    pairs, strings = [(each[:2], each[2]) for each in queries], list(map(" ".join, queries))
    fitted = lm.MLE(3)
    fitted.fit((everygrams(words, max_len=3) for words in training), (w for words in training for w in words[1:]))
    theirs, shared = fitted.counts, {"vocabulary": fitted.vocab, "counter": fitted.counts}
    plain = Counter(each for words in training for each in zip(words, words[1:], words[2:], strict=False))

    def by_tuple() -> float:
        return sum([counts[each] for each in queries])

    def in_nltk() -> float:
        return float(sum([theirs[context][word] for context, word in pairs]))

    def scoring(call: Callable[[str, Any], float], size: int = len(pairs)) -> Loop:
        return lambda: sum([call(word, context) for context, word in pairs[:size]]) / size

    table("Look-up", "Peer", "ngramkit", "The peer", "Faster by")
    _compare('`counts["a", "b", "c"]`', "NLTK's `NgramCounter`", by_tuple, in_nltk, len(queries))
    _compare('`counts["a b c"]`', "the same", lambda: sum([counts[each] for each in strings]), in_nltk, len(queries))
    _compare('`counts["a", "b", "c"]`', "a `Counter`", by_tuple, lambda: sum([plain[q] for q in queries]), len(queries))
    for smoothing, peer, agrees, size in (
        ("mle", fitted, True, len(pairs)),
        ("add-k", lm.Laplace(3, **shared), True, len(pairs)),
        ("witten-bell", lm.WittenBellInterpolated(3, **shared), False, len(pairs) // 20),
        ("kneser-ney", lm.KneserNeyInterpolated(3, **shared), False, _SLOW_QUERIES),
    ):
        ours = scoring(ngramkit.train(counts=counts, smoothing=smoothing).prob)
        name = f"`{type(peer).__name__}.score`"
        _compare(f"`model.prob`, {smoothing}", name, ours, scoring(peer.score, size), len(pairs), size, agrees)


def _sentences(path: Path) -> list[list[str]]:
    with open(path, encoding="utf-8", newline="\n") as file:
        return [["<s>", *line[:-1].split(" "), "</s>"] for line in islice(file, _TRAINING_LINES)]


def _compare(
    work: str, peer: str, ours: Loop, theirs: Loop, calls: int, their_calls: int | None = None, agrees: bool = True
) -> None:
    """Print a row with the median processor time per call. A first, untimed pass gives the results."""
    results = (ours(), theirs())
    if agrees:
        require_same(f"the result of {work}", *results)
    rounds = [(_seconds(ours) / calls, _seconds(theirs) / (their_calls or calls)) for _ in range(_REPEATS)]
    own, other = (statistics.median(each) * 1e6 for each in zip(*rounds, strict=True))
    row(work, peer, f"{_rounded(own)} µs", f"{_rounded(other)} µs", f"{_rounded(other / own)}×")


def _seconds(loop: Loop) -> float:
    """Time a loop without the garbage collector, which NLTK's many objects would slow down for both."""
    gc.disable()
    start = time.thread_time()
    loop()
    seconds = time.thread_time() - start
    gc.enable()
    return seconds


def _rounded(value: float) -> str:
    return f"{float(f'{value:.2g}'):,g}"


if __name__ == "__main__":
    describe_machine()
    compare_words(*gcide())
