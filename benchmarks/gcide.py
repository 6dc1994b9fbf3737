"""`make bench`: ngramkit beside KenLM on GCIDE, at order 5 with Kneser-Ney. Prints Markdown."""

import argparse
import sys
import tempfile
from collections.abc import Callable
from itertools import islice
from pathlib import Path

from . import binaries, calls, fast_form, words
from .comparison import (
    ARPA,
    COMPACT,
    CONVERTED,
    MODEL,
    OUR_PERPLEXITY,
    PROBING,
    THEIR_ARPA,
    THEIR_PERPLEXITY,
    TRIE,
    Runs,
    Setup,
    compare,
    inside,
    kenlm_look_ups,
    measure,
    ngramkit,
    perplexity,
    query,
    start_table,
)
from .measurement import (
    KENLM,
    NGRAMKIT,
    Run,
    describe_machine,
    fresh,
    in_turn,
    info,
    lmplz,
    median_seconds,
    peak,
    require_same,
    row,
    run,
    table,
    train,
    verdict,
)
from .texts import FOLDER, gcide


def building(setup: Setup) -> tuple[Runs, Runs]:
    """Time training and converting. Returns the runs from text to ARPA, and those from ARPA to a binary."""
    repeats, text, test, memory = setup
    to_arpa = measure(repeats, lambda env: train(text, ARPA, **env), lambda: lmplz(text, THEIR_ARPA, memory))
    converted = measure(
        repeats,
        lambda env: ngramkit(env, "convert", THEIR_ARPA, fresh(CONVERTED)),
        lambda: run(KENLM / "build_binary", "probing", THEIR_ARPA, fresh(PROBING)),
    )
    both = (Run(a.seconds + b.seconds, peak([a, b]), "") for a, b in zip(to_arpa.peer, converted.peer, strict=True))
    to_model = measure(repeats, lambda env: train(text, MODEL, **env), lambda: next(both))
    expected = query(PROBING, test).number(THEIR_PERPLEXITY)
    for model in (ARPA, MODEL, CONVERTED):
        require_same(f"the perplexity of {model.name}", perplexity(model, test), expected)
    compare("text to ARPA", "`lmplz`", to_arpa, 6, 1.3)
    compare("text to a queryable model", "`lmplz`, then `build_binary`", to_model, 6)
    compare("ARPA to `.ngk`", "`build_binary`", converted, 3.5, 1.5)
    return to_arpa, converted


def look_ups(setup: Setup, work: str, peer: str, ours: Path, theirs: Path, target: float) -> None:
    kenlm = kenlm_look_ups(theirs, setup.test)
    runs = measure(setup.repeats, lambda env: inside("library", "ids", ours, setup.test, env=env), kenlm)
    sums = (runs.ours[0].number("result:"), runs.peer[0].number("Probability sum:"))
    require_same("the sum of log probabilities", *sums, tolerance=1e-2 if ours == COMPACT else 1e-4)
    compare(work, peer, runs, target, scale=1e9 / runs.peer[0].number("Queries:"), unit="ns per token")


def querying(setup: Setup) -> None:
    repeats, text, test, _ = setup
    runs = measure(
        repeats,
        lambda env: inside("library", "strings", MODEL, test, env=env),
        lambda: inside("library", "kenlm_strings", PROBING, test),
    )
    require_same("the sum of scores", runs.ours[0].number("result:"), runs.peer[0].number("result:"))
    scale = 1e9 / ngramkit({}, "perplexity", MODEL, test).number(r"\ntokens")
    work = "`ngramkit.score` on a list of strings"
    compare(work, "a loop over `kenlm.Model.score`", runs, 3, scale=scale, unit="ns per token")
    look_ups(setup, "look-ups on ids, one thread", "`kenlm_benchmark`, probing", MODEL, PROBING, 2)
    look_ups(setup, "the same, `--compact`", "`kenlm_benchmark`, quantised trie", COMPACT, TRIE, 1)

    runs = measure(repeats, lambda env: ngramkit(env, "perplexity", MODEL, text), lambda: query(PROBING, text))
    require_same("the perplexity", runs.ours[0].number(OUR_PERPLEXITY), runs.peer[0].number(THEIR_PERPLEXITY))
    compare("`perplexity` of the training text", "`query -v summary`", runs, 1.5)
    runs = measure(
        repeats,
        lambda env: ngramkit(env, "score", MODEL, text, stdout=FOLDER / "rows"),
        lambda: run(KENLM / "query", "-v", "sentence", PROBING, stdin=text, stdout=FOLDER / "rows"),
    )
    compare("`score` of the training text", "`query -v sentence`", runs)

    runs = measure(
        min(repeats, 3),
        lambda env: inside("library", "top_ten", MODEL, test, env=env),
        lambda: inside("library", "kenlm_top_ten", PROBING, test, MODEL),
    )
    require_same("the NLL of the suggestions", runs.ours[0].number("result:"), runs.peer[0].number("result:"))
    scale = 1e3 / runs.ours[0].number("prefixes:")
    compare("`ngramkit.complete`, top 10", "`kenlm.Model.BaseScore` of every word", runs, 100, scale=scale, unit="ms")


def head(source: Path, lines: int) -> Path:
    path = FOLDER / f"{source.stem}.{lines}.txt"
    with open(source, "rb") as file:
        path.write_bytes(b"".join(islice(file, lines)))
    return path


def against_nltk(text: Path, test: Path) -> None:
    """NLTK has one fixed discount and pads differently, so only the number of tokens can be compared."""
    slices = (head(text, 2000), head(test, 20))
    ours, theirs = inside("library", "small", *slices), inside("library", "nltk_small", *slices)
    require_same("the number of tokens", ours.number("result:"), theirs.number("result:"), 0)
    compare("order 3: train on 2,000 lines, score 20", "NLTK's `KneserNeyInterpolated`", Runs([ours], [theirs], []))


def costs(setup: Setup, to_arpa: Runs) -> None:
    (repeats, text, test, _), (training, estimated, _) = setup, to_arpa
    table("Cost", "ngramkit", "Peer", "Target")
    ngrams = sum(info(MODEL)["ngrams"])
    for name, ours, theirs, peer, most in (
        ("`.ngk`", MODEL, PROBING, "probing", 17.5),
        ("`--compact`", COMPACT, TRIE, "quantised trie", 5),
    ):
        size, their_size = (path.stat().st_size / ngrams for path in (ours, theirs))
        row(
            f"{name}, bytes per n-gram",
            f"{size:.2f}",
            f"{their_size:.2f} ({peer})",
            verdict(f"at most {most:.1f}", size <= most),
        )
    exact, rounded = (perplexity(model, test) for model in (MODEL, COMPACT))
    change, their_change = rounded / exact - 1, query(TRIE, test).number(THEIR_PERPLEXITY) / exact - 1
    target = verdict("within 0.1%", abs(change) <= 1e-3)
    row(f"`--compact`, change from a perplexity of {exact:.3f}", f"{change:+.3%}", f"{their_change:+.3%}", target)
    memory = (f"{peak(runs) / 1e9:.2f} GB" for runs in (training, estimated))
    row("peak memory, text to ARPA", *memory, verdict("below `lmplz`'s", peak(training) < peak(estimated)))

    sentence = head(test, 1)
    one, numpy, before = measure(
        4 * repeats,
        lambda env: ngramkit(env, "score", MODEL, stdin=sentence),
        lambda: run(sys.executable, "-c", "import numpy"),
    )
    mine, peers = median_seconds(one), median_seconds(numpy)
    cells = (f"{mine:.2f} s (the release: {median_seconds(before):.2f} s)", f"{peers:.2f} s (`import numpy`)")
    row("one sentence from the shell", *cells, verdict("at most 3 times", mine <= 3 * peers))

    def first_run() -> Run:
        with tempfile.TemporaryDirectory() as cache:
            return train(text, MODEL, NGRAMKIT_CACHE_DIR=cache)

    cold, warm = map(median_seconds, in_turn(min(repeats, 2), first_run, lambda: train(text, MODEL)))
    peers = median_seconds(estimated)
    cells = (f"{cold - warm:.1f} s ({cold:.1f} s with the training)", f"{peers:.1f} s (`lmplz`)")
    row("compiling, on the first `train`", *cells, verdict("less than `lmplz`", cold - warm < peers))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--repeats", type=int, default=6, help="An even number is fairest.")
    parser.add_argument("--lmplz-memory", default="200M,400M,800M,2G", help="The -S values to try.")
    parts = ("queries", "nltk", "binaries", "fast", "calls", "words", "costs")
    parser.add_argument("--only", nargs="*", choices=parts, default=parts, help="What to time after building.")
    options = parser.parse_args()
    run(sys.executable, "-m", "benchmarks.texts", "gcide")
    text, test = gcide()
    describe_machine()
    trials = {memory: lmplz(text, THEIR_ARPA, memory).seconds for memory in options.lmplz_memory.split(",")}
    memory = min(trials, key=trials.__getitem__)
    print(
        f"lmplz uses -S {memory}, the fastest of", ", ".join(f"{key} ({value:.1f} s)" for key, value in trials.items())
    )

    # These also fill the cache of compiled kernels.
    train(text, ARPA)
    run(NGRAMKIT, "convert", ARPA, fresh(COMPACT), "--compact")
    run(NGRAMKIT, "score", COMPACT, test, stdout=FOLDER / "rows")
    run(KENLM / "build_binary", "-a", 22, "-q", 8, "-b", 8, "trie", THEIR_ARPA, fresh(TRIE))

    setup = Setup(options.repeats, text, test, memory)
    start_table()
    to_arpa, converted = building(setup)
    steps: list[Callable[[], None]] = [
        lambda: querying(setup),
        lambda: against_nltk(text, test),
        lambda: binaries.compare_binaries(setup, to_arpa.peer, converted.peer),
        lambda: fast_form.compare_fast_form(setup),
        lambda: calls.compare_calls(setup),
        lambda: words.compare_words(text, test),
        lambda: costs(setup, to_arpa),
    ]
    for part, step in zip(parts, steps, strict=True):
        if part in options.only:
            step()


if __name__ == "__main__":
    main()
