import gzip
import json
import math
import os
import pickle
import random
import threading
from fractions import Fraction
from pathlib import Path

import kenlm
import numpy as np
import pytest
from samples import PROBE_NLLS, PROBES

import ngramkit
import ngramkit.corpora.lines
from ngramkit import NgramkitError, NgramkitWarning
from ngramkit.cli.filter import command
from ngramkit.corpora.blocks import Block
from ngramkit.corpora.readers.base import BROKEN, GOOD, TextOptions
from ngramkit.corpora.readers.json_lines import JsonBatch
from ngramkit.runtime import inputs
from ngramkit.tasks.filter.decisions import Limits, RecordJudge
from ngramkit.tasks.filter.ranking import Ranking
from ngramkit.tasks.filter.scores import RecordScorer
from ngramkit.tasks.filter.verdicts import KEPT, MAX_PERPLEXITY, VERDICT

# In hand.arpa, in the order of PROBES: 1.51, 2.94, 17.8 and 4.42.
PERPLEXITIES = [10 ** (nll / (len(line.split()) + 1)) for nll, line in zip(PROBE_NLLS, PROBES, strict=True)]
EMPTY_NLL = 0.5 + 0.75


@pytest.fixture
def model(files):
    return ngramkit.load("hand.arpa")


def kept(model, content, **settings):
    Path("in").write_bytes(content if isinstance(content, bytes) else content.encode())
    ngramkit.filter(model, "in", "out", **settings)
    return Path("out").read_bytes()


def lines(texts):
    return "".join(f"{text}\n" for text in texts).encode()


def records(texts):
    return lines(json.dumps({"id": i, "text": text}) for i, text in enumerate(texts))


def scores(model, texts, **settings):
    out = kept(model, records(texts), field="text", add_score=True, **settings)
    return [list(json.loads(line).values())[-1] for line in out.splitlines()]


@pytest.mark.parametrize(
    ("settings", "expected"),
    [
        ({"max_perplexity": 3}, [0, 1]),
        ({"min_perplexity": 3}, [2, 3]),
        ({"min_perplexity": 2, "max_perplexity": 5}, [1, 3]),
        ({"max_perplexity": 1}, []),
        ({"keep_best": 0.75}, [0, 1, 3]),
        ({"keep_best": 0.01}, [0]),
        ({"keep_best": 1}, [0, 1, 2, 3]),
        ({"keep_best": 0.5, "min_perplexity": 2}, [1, 3]),
        ({"keep_best": 0.5, "max_perplexity": 1}, []),
    ],
)
def test_limits_worked_by_hand(settings, expected, model):
    assert kept(model, lines(PROBES), **settings) == lines(PROBES[i] for i in expected)
    as_json = records(PROBES).splitlines(True)
    assert kept(model, records(PROBES), field="text", **settings) == b"".join(as_json[i] for i in expected)


def test_a_document_pools_its_lines(model):
    document = f"{PROBES[0]}\r\n \n{PROBES[2]}\n"
    both = PROBE_NLLS[0] + PROBE_NLLS[2]
    assert scores(model, [document, "", "\n \n"]) == pytest.approx([10 ** (both / 8), *[10**EMPTY_NLL] * 2])
    assert scores(model, [document], keep_blank_lines=True) == pytest.approx([10 ** ((both + 2 * EMPTY_NLL) / 10)])
    assert scores(model, ["line\n9\n\ngöta"], join_lines=True) == pytest.approx(PERPLEXITIES[:1])


@pytest.mark.parametrize("threads", [1, 3])
def test_the_records_of_a_json_and_kenlm_script_are_kept(threads, real_text, monkeypatch):
    monkeypatch.setattr(ngramkit.corpora.lines, "BLOCK_BYTES", 500)
    monkeypatch.setattr(inputs, "HEAD_BYTES", 500)
    ngramkit.train("train.txt").save("m.arpa")
    peer, rng = kenlm.Model("m.arpa"), random.Random(0)
    texts = ["\n".join(rng.choices(real_text[1], k=rng.randint(1, 4))) for _ in range(60)]
    theirs = [
        10 ** (-sum(map(peer.score, text.split("\n"))) / (len(text.split()) + text.count("\n") + 1)) for text in texts
    ]
    model, limit, content = ngramkit.load("m.arpa"), sum(sorted(theirs)[17:19]) / 2, records(texts)
    expected = b"".join(line for line, score in zip(content.splitlines(True), theirs, strict=True) if score < limit)
    assert kept(model, content, field="text", max_perplexity=limit, threads=threads) == expected
    assert kept(model, content, field="text", keep_best=0.3, threads=threads) == expected
    assert scores(model, texts, threads=threads) == pytest.approx(theirs, rel=1e-5)


def test_the_best_fraction_is_exact_and_ties_go_to_the_earliest(model, tiny_pieces):
    texts = [f"{PROBES[i % 2]}{' ' * i}" for i in range(100)]
    result = ngramkit.filter(model, iter(texts), "out", keep_best=0.07)
    assert Path("out").read_bytes() == lines(texts[0:14:2])
    assert (result.records, result.kept, result.cutoff) == (100, 7, pytest.approx(PERPLEXITIES[0]))


@pytest.mark.parametrize("third", ["1/3", Fraction(1, 3), 1 / 3])
def test_a_fraction_may_be_a_ratio(third, model):
    assert ngramkit.filter(model, PROBES * 3, "out", keep_best=third).kept == 4


def test_the_oov_rate_drops_what_the_model_cannot_judge(model):
    texts = ["line 9 göta", "你好", "line 9\nQUJD göta", "", "<s> line x </s>"]  # The rates: 0, 1, 1/4, 0 and 1/2.
    stored = records(texts).splitlines(True)
    for limit, expected in [(0, [0, 3]), (0.25, [0, 2, 3]), (0.49, [0, 2, 3]), (0.5, [0, 2, 3, 4]), (1, range(5))]:
        assert kept(model, records(texts), field="text", max_oov_rate=limit) == b"".join(stored[i] for i in expected)
    assert kept(model, records(texts), field="text", max_oov_rate=0.3, keep_best="2/3") == stored[0] + stored[2]


def test_buckets_label_records_at_percentiles(model):
    texts, labels = [*PROBES, ""], ["head", "middle", "tail", "middle", "tail"]
    found = kept(model, records(texts), field="text", buckets=[20, 60]).splitlines()
    assert found == [json.dumps({"id": i, "text": texts[i], "bucket": labels[i]}).encode() for i in range(5)]
    assert kept(model, lines(texts), buckets=[20, 60]) == lines(map("{}\t{}".format, labels, texts))
    result = ngramkit.filter(model, texts, "out", buckets=[20, 60], keep_best=0.4, add_score=True)
    assert Path("out").read_bytes() == lines(f"{PERPLEXITIES[i]:.12g}\t{labels[i]}\t{texts[i]}" for i in (0, 1))
    assert result.bucket_cutoffs == pytest.approx([PERPLEXITIES[0], PERPLEXITIES[3]])
    with pytest.raises(NgramkitError, match=r"already has the field 'bucket'.*`bucket_field`"):
        kept(model, b"\n".join(found), field="text", buckets=[20, 60], add_score=True)
    assert b'"tail", "b": "tail"}' in kept(model, b"\n".join(found), field="text", buckets=[20, 60], bucket_field="b")


@pytest.mark.parametrize("action", [{"max_perplexity": 3}, {"keep_best": 0.5}])
def test_rejected_has_all_that_was_dropped(action, model, tiny_pieces):
    stored = records(PROBES).splitlines(True)
    content = b"".join([*stored[:3], b"\n{broken}\n", stored[3]])
    settings = {"field": "text", "skip_bad": True, "rejected": "dropped.gz", **action}
    assert kept(model, content, **settings) == stored[0] + stored[1]
    assert gzip.decompress(Path("dropped.gz").read_bytes()) == stored[2] + b"{broken}\n" + stored[3]
    kept(model, content, add_score=True, **settings)
    third, broken, _ = gzip.decompress(Path("dropped.gz").read_bytes()).splitlines()
    assert (json.loads(third)["perplexity"], broken) == (pytest.approx(PERPLEXITIES[2]), b"{broken}")


def test_a_full_disk_is_blamed_on_its_own_output(model):
    for output, rejected in [("out", "/dev/full"), ("/dev/full", "out")]:
        with pytest.raises(OSError, match=r"\] cannot write: No space left on device: '/dev/full'"):
            ngramkit.filter(model, PROBES * 2000, output, rejected=rejected, max_perplexity=3)
        assert not Path("out").exists()


@pytest.mark.parametrize("seed", range(12))
def test_cutoffs_agree_with_sorting(seed, tiny_pieces):
    rng = np.random.default_rng(seed)
    verdicts = np.zeros(rng.integers(1, 90), VERDICT)
    values = [*rng.normal(0, 9, 12), 1.0, np.nextafter(1, 2), 0.0, -0.0, math.inf, -math.inf]
    verdicts["score"], verdicts["has_words"] = rng.choice(values, len(verdicts)), rng.random(len(verdicts)) < 0.8
    verdicts["reason"] = rng.choice([KEPT, KEPT, KEPT, MAX_PERPLEXITY], len(verdicts))
    parts, fraction = np.array_split(verdicts, 5), Fraction(int(rng.integers(1, 13)), 12)
    passed = [i for i, each in enumerate(verdicts) if each["reason"] == KEPT]
    ranked = sorted(passed, key=lambda i: (0, verdicts["score"][i]) if verdicts["has_words"][i] else (1, 0))
    cutoffs, reasons = Ranking(float(fraction)).cutoffs(lambda: parts), []
    for part in parts:
        final, cutoffs = cutoffs.apply(part)
        reasons += final["reason"].tolist()
    assert {i for i, reason in enumerate(reasons) if reason == KEPT} == {*ranked[: math.ceil(len(passed) * fraction)]}


def test_the_difference_from_a_general_model(model):
    general, texts = ngramkit.load("model.ngk"), [*PROBES, "the night train stops here"]
    ours, theirs = (ngramkit.score(each, texts, base=2) for each in (model, general))
    differences = (ours.nll - theirs.nll) / ours.tokens
    assert scores(model, texts, against=general, base=2) == pytest.approx(differences)
    assert b'"cross_entropy_difference": -' in Path("out").read_bytes()
    for limit, settings in [(0, {}), (-2, {"max_difference": -2}), (differences.min(), {"keep_best": 0.2})]:
        expected = [text for text, difference in zip(texts, differences, strict=True) if difference <= limit]
        assert 0 < len(expected) < len(texts)
        assert kept(model, lines(texts), against=general, base=2, **settings) == lines(expected)
    with pytest.raises(NgramkitError, match="cannot be compared"):
        kept(model, "a", against=ngramkit.train("train.txt", lowercase=True))


def test_mixtures_and_impossible_records(model):
    mixture = ngramkit.mix([model, ngramkit.load("model.ngk")], [0.5, 0.5])
    assert scores(mixture, PROBES) == pytest.approx(ngramkit.score(mixture, PROBES).perplexity)
    exact = ngramkit.train(["a b"], 2, "mle")
    assert scores(exact, ["a b", "b a"]) == [1, None]
    assert kept(exact, "b a\na b\n", add_score=True) == b"inf\tb a\n1\ta b\n"
    assert kept(exact, "b a\na b\n", against=exact, keep_best=0.5) == b"a b\n"
    assert kept(model, "b a\n", against=exact, add_score=True) == b"-inf\tb a\n"
    with pytest.raises(NgramkitError, match="no perplexity"):
        kept(ngramkit.train(["a b"], 2, "stupid-backoff"), "a", keep_best=1)


def test_records_come_out_byte_for_byte(model):
    odd = b' {"z":{"text":1,"}":[ ]} ,\t"te\\u0078t" : "line 9 g\\u00F6ta", "n":1.0E+2 } \r\n'
    assert kept(model, b"\xef\xbb\xbf" + odd + b" \r\n\n" + odd[:-1], field="text", max_perplexity=2) == odd * 2
    added = kept(model, odd, field="text", add_score=True, score_field='p"é')
    assert added == odd[:-4] + b', "p\\"\\u00e9": %.12g} \r\n' % PERPLEXITIES[0]
    for encoding in ("latin-1", "utf-16"):
        content = "line\t9 göta \r\ngöta line tram\r\n".encode(encoding)
        assert kept(model, content, max_perplexity=2, encoding=encoding) == "line\t9 göta \r\n".encode(encoding)


BAD = [
    (b'{"text": "line', r"not one JSON record \(unterminated string starting at column 10"),
    (b'{"text": "a"} {"text": "b"}', "extra data at column 15"),
    (b"{", "a whole object on each line"),
    (b'["line"]', "not a JSON object"),
    (b'{"body": "a", "meta": {"text": "a"}}', r"no field 'text' \(it has 'body', 'meta.text'\)"),
    (b'{"text": null}', "holds null, not a string"),
    (b'{"text": ' + b"[" * 5000 + b"]" * 5000 + b"}", "text"),
    (b'{"text": "g\xf6ta"}', "0xf6 is not valid UTF-8"),
    (bytes(40), "NUL bytes"),
]


@pytest.mark.parametrize(("record", "message"), BAD, ids=range(len(BAD)))
def test_a_bad_record_names_its_line_or_is_counted(record, message, model, tiny_pieces):
    good = records(["line 9\nline 9"] * 3)
    Path("out").write_text("an earlier result")
    with pytest.raises(NgramkitError, match=f"^in, line 5: .*{message}"):
        kept(model, good + b"\n" + (record + b"\n") * 2 + good, field="text", max_perplexity=9)
    assert Path("out").read_text() == "an earlier result"
    for settings in ({"max_perplexity": 9}, {"keep_best": 1}):
        result = ngramkit.filter(model, "in", "out", field="text", skip_bad=True, **settings)
        assert Path("out").read_bytes() == good * 2
        assert (result.records, result.kept, result.bad, result.first_bad[:11]) == (6, 6, 2, "in, line 5:")


def test_markers_in_plain_text(model):
    content = "<s> line 9 göta </s>\nline <s> 9 göta\n"
    assert kept(model, content, max_perplexity=2, skip_symbols=True) == content.encode()
    assert kept(model, content, max_perplexity=2, skip_bad=True) == content.encode().splitlines(True)[0]


@pytest.mark.parametrize("empty", ["", " \t", "<s> </s>"])
@pytest.mark.parametrize("against", [False, True])
def test_records_without_words_rank_last(empty, against, model, tiny_pieces):
    settings = {"against": model} if against else {}
    texts = [empty, "x y z", empty, PROBES[0], empty]
    for fraction, expected in [(0.4, [1, 3]), (0.6, [0, 1, 3]), (1, range(5))]:
        assert kept(model, lines(texts), keep_best=fraction, **settings) == lines(texts[i] for i in expected)
        as_json = records([f"{text}\n" for text in texts]).splitlines(True)
        out = kept(model, b"".join(as_json), field="text", keep_best=fraction, **settings)
        assert out == b"".join(as_json[i] for i in expected)


def test_even_an_impossible_record_beats_an_empty_one():
    exact = ngramkit.train(["a b", ""], 2, "mle", keep_blank_lines=True)
    assert kept(exact, "\nb a\n", keep_best=0.5) == b"b a\n"
    result = ngramkit.filter(exact, ["", " "], "out", keep_best=0.5)
    assert (result.kept, result.cutoff) == (1, None)


@pytest.mark.parametrize("action", [{"keep_best": 1}, {"add_score": True}])
@pytest.mark.parametrize(
    ("content", "field"),
    [(records(PROBES), "body"), (b"g\xf6ta\n\na <s> b\n", None), (bytes(9000), "text")],
    ids=range(3),
)
def test_a_run_with_only_bad_records_keeps_the_old_output(content, field, action, model):
    Path("out").write_text("an earlier result")
    with pytest.raises(NgramkitError, match=r"every record is bad .* in, line 1: "):
        kept(model, content, field=field, skip_bad=True, **action)
    assert Path("out").read_text() == "an earlier result"


@pytest.mark.parametrize("size", [1, 40, 5000, 100_000])
@pytest.mark.parametrize("place", [0, 1, 4])
@pytest.mark.parametrize("field", [None, "text"])
def test_a_line_of_nuls_is_one_bad_record(size, place, field, model):
    good = (records if field else lines)(PROBES).splitlines(True)
    Path("in").write_bytes(b"".join([*good[:place], bytes(size) + b"\n", *good[place:]]))
    result = ngramkit.filter(model, "in", "out", field=field, keep_best=1, skip_bad=True)
    assert Path("out").read_bytes() == b"".join(good)
    assert (result.bad, result.first_bad) == (1, f"in, line {place + 1}: the line holds NUL bytes")


@pytest.mark.parametrize("encoding", ["utf-16", "utf-16-le", "utf-16-be"])
def test_utf16_is_not_skipped_as_bad_records(encoding, model):
    with pytest.raises(NgramkitError, match=r"UTF-16.*`encoding`"):
        kept(model, records(PROBES).decode().encode(encoding), field="text", keep_best=1, skip_bad=True)


@pytest.mark.parametrize("name", ["x.orc", "x.PARQUET.gz", "x.npy", "x.csv", "x.jsonl.lz4", "x.zip"])
def test_an_output_named_as_another_format_is_refused(name, model):
    with pytest.raises(NgramkitError, match=r"cannot write .*\.jsonl|not compressed as a whole"):
        ngramkit.filter(model, records(PROBES).decode().splitlines(), name, field="text", keep_best=1)
    assert not Path(name).exists()


@pytest.mark.parametrize(
    ("tokenizer", "tokens"),
    [
        ("whitespace", "‹s› a ‹/s› b"),
        ("words", "< s > a < / s > b"),
        ("chars", "< s > ▁ a ▁ < / s > ▁ b"),
    ],
)
def test_strike_through_tags_in_a_document_are_text(tokenizer, tokens):
    text = ["a b", "b < s > / a"]
    model = ngramkit.train(text, tokenizer=tokenizer, lowercase=True)
    model.save("m.arpa")
    expected = ngramkit.score(ngramkit.load("m.arpa"), [tokens]).perplexity[0]
    plain = ngramkit.score(model, ["a b"]).perplexity[0]
    documents = ["<s> a </s> b", "<s> a b </s>", "\n<S> a </S> b\n"]
    assert scores(model, documents) == pytest.approx([expected, plain, expected])
    assert scores(model, documents, skip_symbols=True) == pytest.approx([plain] * 3)


def test_a_score_never_hides_a_field(model):
    with pytest.raises(NgramkitError, match=r"line 1: .*already has the field 'perplexity'"):
        kept(model, '{"text": "a", "perplexity": 3}', field="text", add_score=True, skip_bad=True)


def random_json(rng, depth=0):
    text = "".join(rng.choices(['"', "\\", "\n", "\0", "é", "語", "😀", "/", "\b\f\r\t", "x" * 70], k=rng.randrange(5)))
    if depth == 0 or (depth < 4 and rng.random() < 0.2):
        return {rng.choice(["text", "tex", "", text]): random_json(rng, depth + 1) for _ in range(rng.randrange(4))}
    nested = [random_json(rng, depth + 1) for _ in range(rng.randrange(3) * (depth < 3))]
    return rng.choice([text] * 8 + [nested, None, True, False, 0, -12, 1.5e-9, 1e22, math.nan, -math.inf])


def test_lines_of_json_are_read_as_python_reads_them():
    rng, texts = random.Random(0), []
    damage = ["", *'"\\,:{}[]-+.0e \t\r', "\\u", "\\ud800", "\\udc00", '"text":"b",', '"text":0,', "tru"]
    for _ in range(8000):
        line = json.dumps(random_json(rng), ensure_ascii=rng.random() < 0.5)
        i = rng.randrange(len(line) + 1)
        texts.append(line[:i] + rng.choice(damage) + line[i + rng.randrange(2) :] if rng.random() < 0.6 else line)
    content = lines(texts)
    batch = JsonBatch(Block(content, "in", 1), TextOptions(field="text"))
    found = batch.documents()
    found_lines = found.block.text.decode().split("\n")
    for i, line in enumerate(texts):
        try:
            record = json.loads(line)
        except ValueError:
            record = None
        text = record.get("text") if isinstance(record, dict) else None
        assert (found.statuses[i] == GOOD) == isinstance(text, str), line
        assert (found.statuses[i] == BROKEN) == (not isinstance(record, dict)), line
        if isinstance(text, str):
            expected = text.encode("utf-16-le", "surrogatepass").decode("utf-16-le", "replace")
            assert "\n".join(found_lines[found.offsets[i] : found.offsets[i + 1]]) == expected
        else:
            assert batch.fault(i, found.statuses[i])
    assert min(list(found.statuses).count(each) for each in (GOOD, BROKEN)) > 500


def test_a_record_judge_pickles(model):
    judge = pickle.loads(pickle.dumps(RecordJudge(RecordScorer(model, None, -1.0), Limits(max_perplexity=3))))
    (judged,) = judge([JsonBatch(Block(records(PROBES), "in", 1), TextOptions(field="text"))])
    assert judged.verdicts["score"] == pytest.approx(PERPLEXITIES)
    assert judged.verdicts["reason"].tolist() == [KEPT, KEPT, MAX_PERPLEXITY, MAX_PERPLEXITY]


def test_thresholds_read_only_a_little_ahead_of_what_they_write(model, monkeypatch):
    """The writer is held up by a full pipe, so an input far larger than that must still be unread."""
    monkeypatch.setattr(ngramkit.corpora.lines, "BLOCK_BYTES", 1 << 16)
    os.mkfifo("pipe")
    total, read, progress = 3000, [], []
    source = (read.append(i) or PROBES[0] + " " * 500 for i in range(total))

    def drain():
        with open("pipe", "rb") as pipe:
            progress.extend(len(read) - i for i, _ in enumerate(pipe))

    reader = threading.Thread(target=drain)
    reader.start()
    ngramkit.filter(model, source, "pipe", max_perplexity=2, threads=2)
    reader.join()
    assert len(progress) == total
    assert max(progress) < 500


def test_a_file_that_changes_between_the_passes(model, monkeypatch):
    cutoffs = Ranking.cutoffs
    monkeypatch.setattr(Ranking, "cutoffs", lambda *given: Path("in").write_text("a\n" * 9) and cutoffs(*given))
    with pytest.raises(NgramkitError, match="in changed while"):
        kept(model, lines(PROBES), keep_best=0.5)
    assert not Path("out").exists()


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({}, "give `max_perplexity`"),
        ({"keep_best": 30}, "a fraction"),
        ({"max_perplexity": math.nan}, "must be a number"),
        ({"max_perplexity": 1, "min_perplexity": 2}, "no record could pass"),
        ({"keep_best": 1, "max_difference": 0}, "needs `against`"),
        ({"add_score": True, "score_field": "p"}, "needs `field`"),
        ({"add_score": True, "field": "a", "score_field": ["p", "q"]}, "the name of one field"),
        ({"keep_best": "1/0"}, "a fraction"),
        ({"keep_best": "half"}, "a fraction"),
        ({"max_oov_rate": 20}, "a fraction"),
        ({"buckets": [60, 30]}, "two rising percentiles"),
        ({"buckets": "30,60"}, "two rising percentiles"),
        ({"buckets": [30, 60], "field": "a", "add_score": True, "score_field": "bucket"}, "different names"),
        ({"add_score": True, "output_dir": "folder"}, "either `output` or `output_dir`"),
        ({"add_score": True, "overwrite": True}, "needs `output_dir`"),
        ({"add_score": True, "rejected": "./out"}, "two outputs"),
        ({"add_score": True, "rejected": "in"}, "both an input and the output"),
        ({"summary": "figures.txt"}, ".json or .html"),
        ({"add_score": True, "encoding": "nonsense"}, "not a known text encoding"),
    ],
)
def test_settings_that_make_no_sense(settings, message, model):
    with pytest.raises(NgramkitError, match=message):
        kept(model, "a", **settings)


def test_json_without_a_field_gets_a_warning(model):
    with pytest.warns(NgramkitWarning, match="give field='text'"):
        kept(model, records(["line 9 line 9 line 9 line 9 line"]), keep_best=1)


def test_the_command(cli, files):
    content = records(PROBES)
    Path("a.jsonl.gz").write_bytes(gzip.compress(content))
    out, err = cli("filter hand.arpa a.jsonl.gz - --field text --keep-best 0.25 --skip-bad", stdin=content + b"{")
    assert out.encode() == content.splitlines(True)[0] * 2
    assert err.startswith("kept 2 of 8 records (25.0%), with scores up to 1.51247; skipped 1 bad, the first at stand")
    Path("kept.txt").write_text("An earlier run's text.\n")
    assert cli("filter hand.arpa --against model.ngk -o kept.txt", stdin=b"line 9\nthe bus stops here\n")[0] == ""
    assert Path("kept.txt").read_text() == "line 9\n"
    assert "both an input and the output" in cli.error("filter model.ngk train.txt --keep-best 1 -o ./train.txt")
    assert "give --max-perplexity" in cli("filter model.ngk train.txt", status=2)[1]


def test_a_line_down_a_pipe_is_answered_at_once(cli, files):
    with cli.start("filter hand.arpa --max-perplexity 3") as process:
        process.stdin.write(lines(PROBES[:1]))
        process.stdin.flush()
        assert process.stdout.readline() == lines(PROBES[:1])


def test_every_flag_is_on_the_filtering_page():
    page = (Path(__file__).parent.parent / "docs" / "filtering.md").read_text("utf-8")
    flags = [flag for option in command.params for flag in option.opts if flag.startswith("-")]
    assert len(flags) > 15
    assert [flag for flag in flags if f"`{flag}" not in page] == []


def test_the_summary_names_a_flag_or_a_keyword(cli, files):
    Path("in").write_text("a <s> b\nthe bus\n")
    assert "--skip-symbols" in cli("filter model.ngk in --add-score --skip-bad")[1]
    result = ngramkit.filter(ngramkit.load("model.ngk"), "in", "out", add_score=True, skip_bad=True)
    assert "skip_symbols=True" in str(result)
