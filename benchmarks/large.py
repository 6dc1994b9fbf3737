"""`make bench-large`: how training scales from GCIDE to the Linux sources, ten times its size."""

import argparse
import sys

from .measurement import (
    describe_machine,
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
from .texts import FOLDER, gcide, linux


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--repeats", type=int, default=3)
    parser.add_argument("--lmplz-memory", default="4G")
    options = parser.parse_args()
    for corpus in ("gcide", "linux"):
        run(sys.executable, "-m", "benchmarks.texts", corpus)
    small_text, large_text = gcide()[0], linux()
    small_model, large_model, arpa = FOLDER / "ours.ngk", FOLDER / "linux.ngk", FOLDER / "linux.arpa"
    describe_machine()
    train(small_text, small_model)
    small, large = in_turn(
        options.repeats, lambda: train(small_text, small_model), lambda: train(large_text, large_model)
    )
    theirs = lmplz(large_text, arpa, options.lmplz_memory)

    sizes = info(large_model)["ngrams"]
    with open(arpa, "rb") as file:
        header = file.read(200).split(b"\n")[1:6]
    for n, (size, line) in enumerate(zip(sizes, header, strict=True), 1):
        require_same(f"the number of {n}-grams", size, int(line.partition(b"=")[2]), 0)
    arpa.unlink()

    table("Corpus", "n-grams", "Text to `.ngk`", "ns per n-gram", "Peak bytes per n-gram")
    costs = []
    for name, runs, ngrams in (("GCIDE", small, sum(info(small_model)["ngrams"])), ("Linux", large, sum(sizes))):
        costs.append((median_seconds(runs) * 1e9 / ngrams, peak(runs) / ngrams))
        row(name, f"{ngrams / 1e6:.1f} M", spread(runs), *(f"{cost:.0f}" for cost in costs[-1]))
    growths = [after / before for before, after in zip(*costs, strict=True)]
    goals = zip(growths, (1.4, 1.5), strict=True)
    row("Growth", "", "", *(f"{each:.2f}× ({verdict(f'at most {goal}×', each <= goal)})" for each, goal in goals))
    ratio = theirs.seconds / median_seconds(large)
    print(f"\nlmplz -S {options.lmplz_memory}, Linux text to ARPA: {spread([theirs])}, {ratio:.1f} times our time")


if __name__ == "__main__":
    main()
