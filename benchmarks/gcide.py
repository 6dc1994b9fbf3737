"""`make bench`: ngramkit beside KenLM on GCIDE, at order 5 with Kneser-Ney. Prints Markdown."""

import argparse
import sys
import tempfile
from itertools import islice
from pathlib import Path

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
    spread,
    table,
    train,
    verdict,
)
from .texts import FOLDER, gcide

ARPA, MODEL, CONVERTED, COMPACT = (FOLDER / name for name in ("ours.arpa", "ours.ngk", "converted.ngk", "compact.ngk"))
THEIR_ARPA, PROBING, TRIE = (FOLDER / name for name in ("kenlm.arpa", "probing.bin", "trie.bin"))
OUR_PERPLEXITY, THEIR_PERPLEXITY = r"\nperplexity ", "Perplexity including OOVs:"


def compare(
    work: str, peer: str, ours: list[Run], theirs: list[Run], target: float | None, scale: float = 1, unit: str = "s"
) -> None:
    ratio = median_seconds(theirs) / median_seconds(ours)
    goal = verdict(f"{target:g}×", ratio >= target) if target else ""
    row(
        work,
        peer,
        spread(ours, scale, unit),
        spread(theirs, scale, unit),
        f"{ratio:.{1 if ratio < 100 else 0}f}×",
        goal,
    )


def inside(*arguments: object) -> Run:
    whole = run(sys.executable, "-m", "benchmarks.library", *arguments)
    return whole._replace(seconds=whole.number("seconds:"))


def perplexity(model: Path, text: Path) -> Run:
    return run(NGRAMKIT, "perplexity", model, text)


def query(model: Path, text: Path) -> Run:
    return run(KENLM / "query", "-v", "summary", model, stdin=text)


def building(repeats: int, text: Path, test: Path, memory: str) -> tuple[list[Run], list[Run]]:
    """Returns our training runs, and lmplz's."""
    to_arpa, estimated, to_model, built, converted = in_turn(
        repeats,
        lambda: train(text, ARPA),
        lambda: lmplz(text, THEIR_ARPA, memory),
        lambda: train(text, MODEL),
        lambda: run(KENLM / "build_binary", "probing", THEIR_ARPA, fresh(PROBING)),
        lambda: run(NGRAMKIT, "convert", THEIR_ARPA, fresh(CONVERTED)),
    )
    expected = query(PROBING, test).number(THEIR_PERPLEXITY)
    for model in (ARPA, MODEL, CONVERTED):
        require_same(f"the perplexity of {model.name}", perplexity(model, test).number(OUR_PERPLEXITY), expected)
    both = [Run(a.seconds + b.seconds, peak([a, b]), "") for a, b in zip(estimated, built, strict=True)]
    compare("text to ARPA", "`lmplz`", to_arpa, estimated, 3)
    compare("text to a queryable model", "`lmplz`, then `build_binary`", to_model, both, 6)
    compare("ARPA to `.ngk`", "`build_binary`", converted, built, 2)
    return to_arpa + to_model, estimated


def look_ups(repeats: int, work: str, peer: str, ours: Path, theirs: Path, test: Path, target: float) -> None:
    def kenlm() -> Run:
        whole = run(KENLM / "kenlm_benchmark", "-q", "-t", 1, "-m", theirs, stdin=FOLDER / "ids")
        return whole._replace(seconds=whole.number(r"Excluding load, CPU: \S+ Wall:"))

    run(KENLM / "kenlm_benchmark", "-v", "-m", theirs, stdin=test, stdout=FOLDER / "ids")
    our_runs, their_runs = in_turn(repeats, lambda: inside("ids", ours, test), kenlm)
    sums = (our_runs[0].number("result:"), their_runs[0].number("Probability sum:"))
    require_same("the sum of log probabilities", *sums, tolerance=1e-2 if ours == COMPACT else 1e-4)
    compare(work, peer, our_runs, their_runs, target, 1e9 / their_runs[0].number("Queries:"), "ns per token")


def querying(repeats: int, text: Path, test: Path) -> None:
    ours, theirs = in_turn(
        repeats, lambda: inside("strings", MODEL, test), lambda: inside("kenlm_strings", PROBING, test)
    )
    require_same("the sum of scores", ours[0].number("result:"), theirs[0].number("result:"))
    tokens = int(perplexity(MODEL, test).number(r"\ntokens"))
    compare(
        "`ngramkit.score` on a list of strings",
        "a loop over `kenlm.Model.score`",
        ours,
        theirs,
        3,
        1e9 / tokens,
        "ns per token",
    )
    look_ups(repeats, "look-ups on ids, one thread", "`kenlm_benchmark`, probing", MODEL, PROBING, test, 2)
    look_ups(repeats, "the same, `--compact`", "`kenlm_benchmark`, quantised trie", COMPACT, TRIE, test, 1)
    ours, theirs, rows, their_rows = in_turn(
        repeats,
        lambda: perplexity(MODEL, text),
        lambda: query(PROBING, text),
        lambda: run(NGRAMKIT, "score", MODEL, text, stdout=FOLDER / "rows"),
        lambda: run(KENLM / "query", "-v", "sentence", PROBING, stdin=text, stdout=FOLDER / "rows"),
    )
    require_same("the perplexity", ours[0].number(OUR_PERPLEXITY), theirs[0].number(THEIR_PERPLEXITY))
    compare("`perplexity` of the training text", "`query -v summary`", ours, theirs, 1.5)
    compare("`score` of the training text", "`query -v sentence`", rows, their_rows, None)
    ours, theirs = in_turn(
        repeats, lambda: inside("top_ten", MODEL, test), lambda: inside("kenlm_top_ten", PROBING, test, MODEL)
    )
    require_same("the NLL of the suggestions", ours[0].number("result:"), theirs[0].number("result:"))
    scale = 1e3 / ours[0].number("prefixes:")
    compare("`ngramkit.complete`, top 10", "`kenlm.Model.BaseScore` of every word", ours, theirs, 100, scale, "ms")


def head(source: Path, lines: int) -> Path:
    path = FOLDER / f"{source.stem}.{lines}.txt"
    with open(source, "rb") as file:
        path.write_bytes(b"".join(islice(file, lines)))
    return path


def against_nltk(text: Path, test: Path) -> None:
    """NLTK has one fixed discount and pads differently, so only the number of tokens can be compared."""
    slices = (head(text, 2000), head(test, 20))
    ours, theirs = inside("small", *slices), inside("nltk_small", *slices)
    require_same("the number of tokens", ours.number("result:"), theirs.number("result:"), 0)
    compare("order 3: train on 2,000 lines, score 20", "NLTK's `KneserNeyInterpolated`", [ours], [theirs], None)


def costs(repeats: int, text: Path, test: Path, training: list[Run], estimated: list[Run]) -> None:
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
    exact, rounded = (perplexity(model, test).number(OUR_PERPLEXITY) for model in (MODEL, COMPACT))
    change, their_change = rounded / exact - 1, query(TRIE, test).number(THEIR_PERPLEXITY) / exact - 1
    target = verdict("within 0.1%", abs(change) <= 1e-3)
    row(f"`--compact`, change from a perplexity of {exact:.3f}", f"{change:+.3%}", f"{their_change:+.3%}", target)
    memory = (f"{peak(runs) / 1e9:.2f} GB" for runs in (training, estimated))
    row("peak memory in training", *memory, verdict("at most 0.8 GB", peak(training) <= 0.8e9))

    sentence = head(test, 1)
    one, numpy = in_turn(
        4 * repeats,
        lambda: run(NGRAMKIT, "score", MODEL, stdin=sentence),
        lambda: run(sys.executable, "-c", "import numpy"),
    )
    mine, peers = median_seconds(one), median_seconds(numpy)
    cells = (f"{mine:.2f} s, {mine / peers:.1f} times", f"{peers:.2f} s (`import numpy`)")
    row("one sentence from the shell", *cells, verdict("at most 3 times", mine <= 3 * peers))

    def first_run() -> Run:
        with tempfile.TemporaryDirectory() as cache:
            return train(text, MODEL, NGRAMKIT_CACHE_DIR=cache)

    cold, warm = map(median_seconds, in_turn(min(repeats, 3), first_run, lambda: train(text, MODEL)))
    peers = median_seconds(estimated)
    cells = (f"{cold - warm:.1f} s ({cold:.1f} s with the training)", f"{peers:.1f} s (`lmplz`)")
    row("compiling, on the first `train`", *cells, verdict("less than `lmplz`", cold - warm < peers))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--repeats", type=int, default=5)
    parser.add_argument("--lmplz-memory", default="200M,400M,800M,2G", help="The -S values to try.")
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

    table("Work", "Peer", "ngramkit", "The peer", "Faster by", "Target")
    training, estimated = building(options.repeats, text, test, memory)
    querying(options.repeats, text, test)
    against_nltk(text, test)
    costs(options.repeats, text, test, training, estimated)


if __name__ == "__main__":
    main()
