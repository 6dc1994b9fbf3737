"""KenLM's binaries as MODEL, beside the ARPA file that they were built from."""

import gzip
import json
import pickle
import re
import subprocess
from dataclasses import asdict
from pathlib import Path

import pytest

import ngramkit
from ngramkit import NgramkitError, kenlm

BUILD_BINARY = Path(__file__).parent.parent.parent / "build" / "kenlm" / "bin" / "build_binary"
ODD = ["", "<s> the </s>", "<unk> the\0object a<unk>", "the"]


def built(*flags, **settings):
    """The binary, and the ARPA file as we load it. A last word ends as the binary's list of words starts."""
    ngramkit.train([*Path("train.txt").read_text("utf-8").splitlines(), "~<unk>"], 4, **settings).save("m.arpa")
    subprocess.run([BUILD_BINARY, *flags, "m.arpa", "m.bin"], check=True, capture_output=True)
    return ngramkit.load("m.bin", **settings), ngramkit.load("m.arpa", **settings)


@pytest.mark.parametrize("flags", ["probing", "trie", "-a 22 trie", "-v probing", "-v trie"])
def test_scores_equal_those_of_the_arpa_file(flags, real_text):
    binary, arpa = built(*flags.split())
    lines = [*real_text[1], *ODD]
    for bos, eos in [(True, True), (False, True), (False, False)]:
        ours, theirs = (ngramkit.score(each, lines, bos=bos, eos=eos, per_token=True) for each in (arpa, binary))
        assert theirs.nll == pytest.approx(ours.nll, abs=1e-4)
        tokens = [[(t["token"], t["order"], t["oov"]) for line in s.per_token for t in line] for s in (ours, theirs)]
        assert tokens[0] == tokens[1]
    ours, theirs = (asdict(ngramkit.perplexity(each, "test.txt")) for each in (arpa, binary))
    assert (ours.pop("signature") == theirs.pop("signature")) == ("-v" not in flags)
    assert theirs == pytest.approx(ours)
    for name, model in (("ours", arpa), ("theirs", pickle.loads(pickle.dumps(binary)))):
        ngramkit.filter(model, lines, name, keep_best=0.3)
    assert Path("ours").read_bytes() == Path("theirs").read_bytes()
    assert len(ngramkit.report([arpa, binary], "test.txt").comparisons) == ("-v" not in flags)
    assert ngramkit.info("m.bin")["ngrams"] == arpa.ngram_counts


def test_a_quantised_trie_with_a_tokenizer_and_a_cache(real_text):
    models = built("-q", "8", "-b", "8", "trie", tokenizer="words", normalize="ccnet")
    theirs, ours = (ngramkit.perplexity(each, "test.txt", cache=True, dev=real_text[1][:50]) for each in models)
    assert theirs.perplexity == pytest.approx(ours.perplexity, rel=0.01)
    assert ngramkit.info("m.bin")["structure"] == "quantised trie"


def test_the_commands(cli, real_text):
    expected = ngramkit.perplexity(built()[1], "test.txt").perplexity
    assert json.loads(cli("perplexity m.bin test.txt --format json")[0])["perplexity"] == pytest.approx(expected)
    assert len(cli("score m.bin test.txt --per-token")[0].splitlines()) == len(real_text[1])
    cli("report m.bin --test test.txt -o report.html")
    assert f"{expected:.2f}" in Path("report.html").read_text()
    assert cli("filter m.arpa test.txt --against m.bin --max-difference 0.001")[0] == Path("test.txt").read_text()
    for line in [
        *("complete m.bin a", "generate m.bin", "fill m.bin ___", "convert m.bin out.arpa", "neighbors m.bin the"),
        *("mix m.arpa m.bin --weights 0.5,0.5 -o out", "prune m.bin --size 9 -o out", "crosscheck m.bin test.txt"),
    ]:
        assert re.search("m.bin is a KenLM binary model.* cannot list its words", cli.error(line))
    assert "no checksums" in cli.error("info m.bin --verify")


def test_binaries_that_cannot_be_read(real_text):
    built()
    content = Path("m.bin").read_bytes()
    with pytest.raises(OSError, match="only KenLM reads"):
        kenlm.Model("m.bin")
    Path("m.gz").write_bytes(gzip.compress(content))
    with pytest.raises(NgramkitError, match="uncompressed file"):
        ngramkit.load("m.gz")
    for size in (60, 100, 200, len(content) // 2):
        Path("cut.bin").write_bytes(content[:size])
        with pytest.raises(NgramkitError, match=r"KenLM cannot load cut\.bin"):
            ngramkit.load("cut.bin")
