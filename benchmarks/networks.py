"""`make bench-neural PTB=FOLDER`: every architecture on Penn Treebank, alone and mixed with a Kneser-Ney 5-gram.

Finished models are kept, and an interrupted one resumes, so the command can be stopped and run again.
"""

import argparse
import hashlib
import json
import logging
import time
from bisect import bisect
from itertools import accumulate
from pathlib import Path
from typing import Any

import ngramkit
from ngramkit.neural.settings import ARCHITECTURES, PRESETS, settings_for
from ngramkit.runtime.threads import thread_count

from .measurement import NGRAMKIT, describe_machine, row, run, table, verdict
from .texts import FOLDER

_TARGETS = {"feedforward": 120, "cbow": 400, "conv": 110, "lstm": 112, "gru": 112, "rmn": 112, "transformer": 116}
# Across lines: the best network of each preset, and the best mixed with a count model and a cache.
_ACROSS_TARGETS, _ACROSS_MIXED_TARGET = {"small": 82, "large": 57}, 70
_MIXED_TARGET, _LARGE_TARGET, _MINUTES = 98, 90, 30


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("corpus", type=Path, help="a folder with train.txt, valid.txt and test.txt")
    parser.add_argument("--preset", choices=PRESETS, default=PRESETS[0])
    parser.add_argument("--arch", choices=ARCHITECTURES, nargs="+", default=ARCHITECTURES)
    parser.add_argument("--across-lines", action="store_true")
    parser.add_argument("--mix-with", type=Path, help="a count model, such as that of train --best, for --across-lines")
    parser.add_argument("--threads", type=int)
    parser.add_argument("--small-corpus", action="store_true", help="three epochs on 100,000 tokens instead")
    options = parser.parse_args()
    if options.small_corpus:
        return _small_corpus(options)
    logging.basicConfig(level=logging.INFO, format="%(message)s")
    counted = ngramkit.train(options.corpus / "train.txt", 5)
    results = {arch: _result(arch, counted, options) for arch in options.arch}

    describe_machine()
    is_small = options.preset == "small"
    table(
        "Model",
        "Parameters",
        "Epochs",
        "Minutes (processor)",
        "Validation",
        "Test",
        "Target",
        "Test, mixed with the 5-gram",
    )
    alone = [ngramkit.perplexity(counted, options.corpus / f"{name}.txt").perplexity for name in ("valid", "test")]
    row("Kneser-Ney 5-gram", "", "", "", *(f"{each:.1f}" for each in alone), "", "")
    for arch, each in results.items():
        minutes = each["seconds"] / 60
        timing = f"{minutes:.0f} ({each['processor_seconds'] / 60:.0f})"
        timing = "resumed, so not timed" if each["resumed"] else verdict(timing, minutes <= _MINUTES or not is_small)
        target = (
            verdict(str(_TARGETS[arch]), each["test"] <= _TARGETS[arch])
            if is_small and not options.across_lines
            else ""
        )
        figures = (f"{each['valid']:.1f}", f"{each['test']:.1f}", target, f"{each['mixed']:.1f}")
        row(f"`{arch}`", f"{each['parameters'] / 1e6:.1f} M", each["epochs"], timing, *figures)
    arch, best = min(results.items(), key=lambda pair: pair[1]["valid"])
    if options.across_lines:
        return _mixed_with_cache(arch, best, counted, options)
    figure, goal = (best["mixed"], _MIXED_TARGET) if is_small else (best["test"], _LARGE_TARGET)
    outcome = verdict(f"target {goal}", figure <= goal)
    print(f"\nThreads: {', '.join(sorted({str(each['threads']) for each in results.values()}))}.")
    print(f"The best on validation is `{arch}`: {figure:.1f} {'mixed' if is_small else 'alone'} ({outcome}).")


def _mixed_with_cache(arch: str, best: Any, counted: ngramkit.BackoffModel, options: argparse.Namespace) -> None:
    """Print the best network's figure alone, and then mixed with a count model and a cache."""
    valid, test, goal = options.corpus / "valid.txt", options.corpus / "test.txt", _ACROSS_TARGETS[options.preset]
    other = ngramkit.load(options.mix_with) if options.mix_with else counted
    mixture = ngramkit.mix([ngramkit.load(best["path"]), other], dev=valid)
    mixed, cached = (
        ngramkit.perplexity(mixture, test, **cache).perplexity for cache in ({}, {"cache": True, "dev": valid})
    )
    print(
        f"\nThe best on validation is `{arch}`: {best['test']:.1f} ({verdict(f'target {goal}', best['test'] <= goal)})."
    )
    outcome = verdict(f"target {_ACROSS_MIXED_TARGET}", cached <= _ACROSS_MIXED_TARGET)
    print(f"Mixed with {options.mix_with or 'the 5-gram'}: {mixed:.1f}, and with a cache {cached:.1f} ({outcome}).")


def _small_corpus(options: argparse.Namespace) -> None:
    """The whole command is timed, with no flag but --epochs."""
    train, valid, model = (FOLDER / "networks" / name for name in ("small.txt", "valid.txt", "small.ngk"))
    train.parent.mkdir(parents=True, exist_ok=True)
    for name, path, tokens in (("train", train, 100_000), ("valid", valid, 20_000)):
        lines = (options.corpus / f"{name}.txt").read_bytes().splitlines(True)
        path.write_bytes(b"".join(lines[: bisect(list(accumulate(len(line.split()) + 1 for line in lines)), tokens)]))
    test = options.corpus / "test.txt"
    unigram = ngramkit.perplexity(ngramkit.train(train, 1), test).perplexity
    describe_machine()
    table("Model", "Seconds", "Test", f"Below the unigram's {unigram:.1f}", "Target")
    for arch in options.arch:
        seconds = run(NGRAMKIT, "train", train, "--arch", arch, "--dev", valid, "--epochs", 3, "-o", model).seconds
        found = run(NGRAMKIT, "perplexity", model, test).number(r"\nperplexity ")
        target = verdict("120 s, 10%", seconds < 120 and found <= 0.9 * unigram)
        row(f"`{arch}`", f"{seconds:.0f}", f"{found:.1f}", f"{1 - found / unigram:.0%}", target)


def _result(arch: str, counted: ngramkit.BackoffModel, options: argparse.Namespace) -> Any:
    """Its files are named after the text and the settings, so a change to either trains anew."""
    train, valid, test = (options.corpus / f"{name}.txt" for name in ("train", "valid", "test"))
    given = {"across_lines": options.across_lines}
    recipe = repr(settings_for(arch, options.preset, given)).encode() + b"".join(
        map(Path.read_bytes, (train, valid, test))
    )
    stem = FOLDER / "networks" / f"{arch}-{hashlib.sha256(recipe).hexdigest()[:8]}"
    result, checkpoint = stem.with_suffix(".json"), stem.with_suffix(".checkpoint")
    if not result.exists():
        logging.info("training %s", arch)
        stem.parent.mkdir(parents=True, exist_ok=True)
        threads, resumed = options.threads or thread_count(), checkpoint.exists()
        start, used = time.perf_counter(), time.process_time()
        model = ngramkit.train(
            train, arch=arch, dev=valid, preset=options.preset, checkpoint=checkpoint, threads=threads, **given
        )
        figures = {"seconds": time.perf_counter() - start, "processor_seconds": time.process_time() - used}
        figures |= {"threads": threads, "resumed": resumed, **model.describe()}
        model.save(stem.with_suffix(".ngk"))
        mixture = ngramkit.mix([model, counted], dev=valid, threads=threads)
        for name, scorer in (("test", model), ("mixed", mixture)):
            figures[name] = ngramkit.perplexity(scorer, test, threads=threads).perplexity
        result.write_text(json.dumps(figures | {"valid": min(model.describe()["dev_perplexities"])}))
        checkpoint.unlink()
    return json.loads(result.read_text()) | {"path": stem.with_suffix(".ngk")}


if __name__ == "__main__":
    main()
