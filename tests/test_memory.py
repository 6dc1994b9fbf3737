"""Caps, containers and temporary files. The benchmark measures the peaks."""

import os
import re
import resource
import signal
from pathlib import Path

import numpy as np
import psutil
import pytest
from samples import TEXT

import ngramkit
from ngramkit import NgramkitError, NgramkitWarning
from ngramkit.corpora.corpus import read_corpus
from ngramkit.corpora.readers.base import TextOptions
from ngramkit.corpora.text_source import TextSource
from ngramkit.corpora.tokenizers import Tokenizer
from ngramkit.ngram.formats.arpa import sections_of
from ngramkit.runtime import memory
from ngramkit.runtime.memory import Budget, parse_size
from ngramkit.training import memory_plan

MEGABYTE = 1 << 20


@pytest.fixture(scope="module")
def large(tmp_path_factory):
    """500,000 tokens, which make 1.9 M n-grams at order 5."""
    path = tmp_path_factory.mktemp("large") / "large.txt"
    np.savetxt(path, np.random.default_rng(0).integers(0, 3000, (25_000, 20)), "%d")
    return path


def workable_cap(cli):
    message = cli.error("train train.txt -o m.ngk --memory 1M")
    return re.fullmatch(r"Error: --memory is too small for any work: give it at least (\d+M)", message)[1]


@pytest.mark.parametrize(
    ("size", "expected"),
    [("2G", 2 << 30), ("500m", 500 << 20), ("1.5GiB", 3 << 29), ("4 GB", 4 << 30), (1234, 1234), ("7b", 7)],
)
def test_sizes(size, expected):
    assert parse_size(size) == expected


@pytest.mark.parametrize("size", ["", "G", "-1G", "2X", "1e9", "9" * 400, "nan"])
def test_what_is_no_size_is_refused(size):
    with pytest.raises(NgramkitError, match="cannot read the size"):
        parse_size(size)


@pytest.mark.parametrize(
    ("groups", "contents"),
    [
        (
            "0::/outer/inner",
            {"outer/memory.max": 900, "outer/memory.current": 500, "outer/memory.stat": "inactive_file 100"}
            | {"outer/inner/memory.max": "max", "outer/inner/memory.current": 1, "outer/inner/memory.stat": ""},
        ),
        ("0::/not/mounted", {"memory.max": 900, "memory.current": 400, "memory.stat": "file_mapped 7"}),
        (
            "5:cpu:/x\n4:memory:/docker/x",
            {"memory/memory.limit_in_bytes": 900, "memory/memory.usage_in_bytes": 450}
            | {"memory/memory.stat": "inactive_file 1\ntotal_inactive_file 50"},
        ),
    ],
)
def test_a_containers_limit_is_the_available_memory(groups, contents, monkeypatch):
    for name, content in {"groups": groups, **contents}.items():
        Path(name).parent.mkdir(parents=True, exist_ok=True)
        Path(name).write_text(f"{content}\n")
    monkeypatch.setattr(memory, "_PROC", Path("groups"))
    monkeypatch.setattr(memory, "_CGROUPS", Path())
    assert (memory.available_memory(), parse_size("50%")) == (500, 450)


def test_a_job_spills_by_itself_only_when_it_will_not_fit(large, monkeypatch):
    in_memory = ngramkit.train(large, 5)
    monkeypatch.setattr(memory, "available_memory", lambda: 300 * MEGABYTE)
    spilled = ngramkit.train(large, 5)
    assert spilled.archive and not in_memory.archive
    assert spilled.ngram_counts == in_memory.ngram_counts
    assert not ngramkit.train(large, 2).archive


@pytest.mark.parametrize("order", [2, 5])
def test_the_number_of_ngrams_is_foreseen(order, large):
    corpus = read_corpus(TextSource.of([large] * 2, TextOptions()), Tokenizer())
    expected = sum(ngramkit.train(large, order).ngram_counts[1:])
    assert 1 <= memory_plan._distinct(corpus.ids, order) / expected < 1.06


def test_a_cap_too_small_names_one_that_works(cli, files, large):
    os.mkdir("temporary")
    _, err = cli(f"train {large} -n 5 -o m.ngk --temp-dir temporary --memory {workable_cap(cli)}")
    assert "partitions" in err
    ngramkit.train(large, 5, output="expected.ngk")
    assert Path("m.ngk").read_bytes() == Path("expected.ngk").read_bytes()
    assert not os.listdir("temporary")
    assert "missing is not a folder" in cli.error("count train.txt -o c --temp-dir missing")


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("\n".join(f"word{i}" for i in range(300_000)), "a vocabulary of"),
        ("a b " * MEGABYTE + "\nc\n" + "a b " * 2 * MEGABYTE, "8,388,608 bytes, from t, line 1"),
    ],
    ids=["words", "line"],
)
def test_what_must_be_held_whole_names_a_workable_cap_or_raises_that_of_lmplz(text, cause):
    Path("t").write_text(text)
    with pytest.raises(NgramkitError, match=cause) as refusal:
        ngramkit.train("t", memory=Budget(20 * MEGABYTE, 0, "--memory"))
    room = parse_size(str(refusal.value).split()[-1])
    assert ngramkit.train("t", memory=Budget(room, 0, "--memory")).order == 3
    with pytest.warns(NgramkitWarning, match="-S is too small for"):
        assert ngramkit.train("t", memory=Budget(20 * MEGABYTE, 0, "-S", is_soft=True)).order == 3


@pytest.mark.parametrize(
    ("settings", "cause"),
    [({"vocab": "words.txt"}, "the word list"), ({"smoothing": "add-k", "dev": "long.txt"}, "the held-out text")],
)
def test_a_word_list_and_held_out_text_count_against_the_cap(settings, cause, files):
    Path("words.txt").write_text("\n".join(f"word{i}" for i in range(200_000)))
    Path("long.txt").write_text("a b c d\n" * 40_000)
    assert ngramkit.train("train.txt", memory=Budget(10 * MEGABYTE, 0, "--memory")).order == 3
    with pytest.raises(NgramkitError, match=f"too small for .*{cause}") as caught:
        ngramkit.train("train.txt", memory=Budget(10 * MEGABYTE, 0, "--memory"), **settings)
    workable = Budget(parse_size(str(caught.value).split()[-1]), 0, "--memory")
    assert ngramkit.train("train.txt", memory=workable, **settings).order == 3


def test_long_words_are_written_a_few_lines_at_a_time():
    words = [f"{i:02000}" for i in range(300)]
    model = ngramkit.train([[words[i] for i in row] for row in np.random.default_rng(0).integers(0, 300, (300, 10))])
    parts = [(lines, len(text)) for section in sections_of(model.ngram_stream(), True) for lines, text in section]
    assert sum(lines for lines, _ in parts) == sum(model.ngram_counts)
    assert max(size for _, size in parts) < 9 * MEGABYTE < sum(size for _, size in parts) / 2


def test_a_full_disk_gets_a_clear_message_and_leaves_the_old_model(cli, files, large):
    os.mkdir("temporary")
    before = Path("model.ngk").read_bytes()
    line = f"train {large} -n 5 -o model.ngk --temp-dir temporary --memory {workable_cap(cli)}"
    message = cli.error(line, preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (4 * MEGABYTE,) * 2))
    assert "cannot keep temporary files in temporary: File too large" in message
    assert Path("model.ngk").read_bytes() == before
    assert not os.listdir("temporary")


@pytest.mark.parametrize("stop", [signal.SIGINT, signal.SIGKILL])
def test_no_temporary_file_outlives_the_process(stop, cli, files, large):
    os.mkdir("temporary")
    with cli.start(f"train {large} -n 5 -o - --temp-dir temporary --memory {workable_cap(cli)}") as process:
        process.stdout.read(1)  # It now waits for us to read on.
        opened = [os.readlink(each) for each in Path(f"/proc/{process.pid}/fd").iterdir()]
        assert any(name.startswith(os.path.abspath("temporary")) for name in opened)
        process.send_signal(stop)
        _, err = process.communicate()
    assert (process.returncode, b"Traceback" in err) == (-stop, False)
    assert not os.listdir("temporary")


def test_an_error_in_python_frees_the_temporary_files(partitioned):
    before = psutil.Process().num_fds()
    with partitioned(5), pytest.raises(NgramkitError, match="inside the line"):
        ngramkit.train([*TEXT.splitlines() * 200, "a <s> b"], temp_dir=".")
    assert psutil.Process().num_fds() == before
    assert not os.listdir()
