"""Our estimates beside those of KenLM's own programs, which `make test-peers` builds."""

import subprocess
from contextlib import nullcontext
from pathlib import Path

import oracle
import pytest
from click.testing import CliRunner

import ngramkit
from ngramkit.cli.main import main

KENLM = Path(__file__).parent.parent.parent / "build" / "kenlm" / "bin"


def lmplz(order, *flags):
    command = [
        KENLM / "lmplz",
        "-o",
        str(order),
        "-S",
        "100M",
        "-T",
        ".",
        "--text",
        "train.txt",
        "--arpa",
        "theirs.arpa",
    ]
    subprocess.run([*command, *flags], check=True, capture_output=True)


def assert_same_entries(model):
    model.save("ours.arpa")
    ours, theirs = (Path(name).read_text("utf-8") for name in ("ours.arpa", "theirs.arpa"))
    assert_same_arpa(ours.replace("-99\t<s>", "0\t<s>"), theirs)


def assert_same_arpa(*texts):
    ours, theirs = map(oracle.arpa_entries, texts)
    assert ours.keys() == theirs.keys()
    assert max(abs(a - b) for ngram in ours for a, b in zip(ours[ngram], theirs[ngram], strict=True)) < 1e-4


@pytest.fixture
def text(real_text):
    """lmplz counts one n-gram an order differently: one that ends in its newest word. Here that occurs once."""
    with open("train.txt", "a") as file:
        file.write("\n\nthe zzz\n")


@pytest.mark.parametrize("order", [1, 2, 3, 4, 5])
def test_kneser_ney_equals_lmplz(order, text):
    lmplz(order)
    assert_same_entries(ngramkit.train("train.txt", order, keep_blank_lines=True))


def test_fallback_discounts_equal_lmplz():
    Path("train.txt").write_text("a b c\na d\n")
    lmplz(3, "--discount_fallback")
    assert_same_entries(ngramkit.train("train.txt", 3))


@pytest.mark.parametrize("structure", ["probing", "trie"])
def test_kenlm_binaries_of_our_arpa_and_of_theirs(structure, text):
    lmplz(4)
    model = ngramkit.train("train.txt", 4, keep_blank_lines=True)
    model.save("ours.arpa")
    for name in ("ours.arpa", "theirs.arpa"):
        subprocess.run([KENLM / "build_binary", structure, name, "m.bin"], check=True, capture_output=True)
        assert ngramkit.crosscheck(model, "test.txt", against="m.bin").passed
    with open("test.txt") as file:
        summary = subprocess.check_output([KENLM / "query", "-v", "summary", "m.bin"], stdin=file, text=True)
    ours = ngramkit.perplexity(ngramkit.load("theirs.arpa"), "test.txt")
    expected = [ours.perplexity, ours.perplexity_excluding_oovs, ours.oovs, ours.tokens]
    assert [float(line.split("\t")[1]) for line in summary.splitlines()[:4]] == pytest.approx(expected, rel=1e-5)


@pytest.mark.parametrize(("order", "thresholds"), [(3, "0 0 1"), (5, "0 0 1"), (4, "0 1 2 3"), (3, "1"), (3, "1 2")])
def test_pruning_by_count_equals_lmplz(order, thresholds, text):
    lmplz(order, "--prune", *thresholds.split())
    prune = [int(each) for each in thresholds.split()]
    assert_same_entries(ngramkit.train("train.txt", order, prune=prune, keep_blank_lines=True))


@pytest.mark.parametrize("spilled", [False, True])
@pytest.mark.parametrize(
    "flags",
    [
        "-o 5",
        "--order=3 --prune 0 0 1",
        "-o 3 --prune 1 --vocab_pad 100000",
        "-o 2 --vocab_pad 10",
        "-o 3 --interpolate_unigrams 0",
        "-o 3 --interpolate_unigrams 0 --prune 1",
        "-o 1 --interpolate_unigrams",
        "-o 3 --limit_vocab_file test.txt",
        "-o 4 --limit_vocab_file test.txt --prune 0 1",
        "-o 3 --skip_symbols --verbose_header",
        "-o 3 --renumber --minimum_block 8K --sort_block 1M --block_count 3 --vocab_estimate 5000",
        "-o 3 --discount_fallback",
        "-o 3 --discount_fallback 0.3 0.9",
    ],
)
def test_our_lmplz_command_equals_the_real_one(flags, spilled, text, partitioned):
    odd = b"the form\x0cfeed and\x0btab caf\xe9 and\0nul\r\n" + b"a <s> b <unk> c </s> d\n" * ("skip" in flags)
    usual = Path("train.txt").read_bytes()
    Path("train.txt").write_bytes(
        b"a b c\n\na d\n" if "fallback" in flags else usual.replace(b"the zzz", odd + b"the zzz")
    )
    line = [*flags.split(), "-S", "90%", "-T", ".", "--text", "train.txt", "--arpa"]
    subprocess.run(
        [KENLM / "lmplz", *(each.replace("90%", "100M") for each in line), "theirs"], check=True, capture_output=True
    )
    with partitioned(9000) if spilled else nullcontext():
        assert CliRunner().invoke(main, ["lmplz", *line, "ours"], catch_exceptions=False).exit_code == 0
    ours, theirs = (
        Path(name)
        .read_bytes()
        .decode("ascii", "backslashreplace")
        .translate({11: "VT", 12: "FF"})
        .partition("\\data\\")
        for name in ("ours", "theirs")
    )
    assert ours[0].splitlines()[1:] == theirs[0].splitlines()[1:]
    assert ("Token count" in ours[0]) == ("verbose" in flags)
    assert_same_arpa(ours[2], theirs[2])
