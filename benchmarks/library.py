"""Work that is timed inside a process, after its model is in memory: `library.py JOB ARGUMENTS...`."""

import heapq
import sys
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import psutil

import ngramkit


def _lines(path: str) -> list[str]:
    return Path(path).read_text("utf-8").split("\n")[:-1]


def _warm(path: str) -> Any:
    """A model with its pages mapped and its kernels loaded, as KenLM's is once it has loaded."""
    model = ngramkit.load(path)
    assert model.archive
    model.archive.verify()
    ngramkit.score(model, ["the"])
    return model


def _report(work: Callable[[], float]) -> None:
    start = time.perf_counter()
    result = work()
    print(f"seconds: {time.perf_counter() - start}\nresult: {result}")


def strings(model_path: str, text: str) -> None:
    model, lines = _warm(model_path), _lines(text)
    _report(lambda: -ngramkit.score(model, lines, base=10).nll.sum())


def kenlm_strings(model_path: str, text: str) -> None:
    import kenlm

    score, lines = kenlm.Model(model_path).score, _lines(text)
    _report(lambda: sum([score(line) for line in lines]))


def ids(model_path: str, text: str) -> None:
    from ngramkit.runtime.threads import using_threads

    model = _warm(model_path)
    corpus = ngramkit.encode(model, text)
    with using_threads(1):
        _report(lambda: model.token_scores(corpus).log10_probs.sum())


def totals(model_path: str, text: str) -> None:
    from ngramkit.runtime.threads import using_threads

    model = _warm(model_path)
    corpus = ngramkit.encode(model, text)
    with using_threads(1):
        _report(lambda: model.sentence_scores(corpus).sum())


def touched(model_path: str, text: str) -> None:
    """Report how many bytes of the model's file are in the process's memory after `perplexity`."""
    model = ngramkit.load(model_path)
    ngramkit.perplexity(model, text)
    _report(lambda: sum(each.rss for each in psutil.Process().memory_maps() if each.path == str(model_path)))


def _prefixes(text: str) -> list[list[str]]:
    return [line.split(" ")[: 4 + i % 5] for i, line in enumerate(_lines(text)[::500])]


def top_ten(model_path: str, text: str) -> None:
    model, prefixes = _warm(model_path), [" ".join(words) for words in _prefixes(text)]
    ngramkit.complete(model, "of the")
    _report(lambda: sum(each.nll for prefix in prefixes for each in ngramkit.complete(model, prefix, base=10)))
    print(f"prefixes: {len(prefixes)}")


def kenlm_top_ten(model_path: str, text: str, words_from: str) -> None:
    import kenlm

    model, words, scratch = kenlm.Model(model_path), list(ngramkit.load(words_from).vocabulary)[3:], kenlm.State()
    prefixes, score = _prefixes(text), model.BaseScore

    def best(prefix: list[str]) -> float:
        state = kenlm.State()
        model.BeginSentenceWrite(state)
        for word in prefix:
            score(state, word, state := kenlm.State())
        return float(-sum(heapq.nlargest(10, [score(state, word, scratch) for word in words])))

    _report(lambda: sum(map(best, prefixes)))


def small(train: str, test: str) -> None:
    training, held_out = _lines(train), _lines(test)
    ngramkit.perplexity(ngramkit.train(training[:1000]), training[:1])
    _report(lambda: ngramkit.perplexity(ngramkit.train(training, order=3), held_out).tokens)


def nltk_small(train: str, test: str) -> None:
    from nltk.lm import KneserNeyInterpolated
    from nltk.lm.preprocessing import padded_everygram_pipeline

    training, held_out = ([line.split(" ") for line in _lines(path)] for path in (train, test))

    def work() -> float:
        model = KneserNeyInterpolated(3)
        model.fit(*padded_everygram_pipeline(3, training))
        padded = (["<s>", "<s>", *words, "</s>"] for words in held_out)
        return len([model.score(words[i], words[i - 2 : i]) for words in padded for i in range(2, len(words))])

    _report(work)


if __name__ == "__main__":
    globals()[sys.argv[1]](*sys.argv[2:])
