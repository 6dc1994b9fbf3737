"""Make the files in this folder with KenLM's own programs. From `tests/`: python saved/kenlm/rebuild.py KENLM_BIN

The model is a 4-gram of our sample text that, like a pruned one, lacks some suffixes.
"""

import re
import subprocess
import sys
import tempfile
from pathlib import Path

HERE = Path(__file__).resolve().parent
sys.path.insert(0, str(HERE.parent.parent))

from samples import TEXT, random_sentences  # noqa: E402

BUILDS = {
    "probing": "probing",
    "trie": "trie",
    "quantised": "-q 5 -b 4 trie",
    "array": "-a 64 trie",
    "quantised-array": "-q 7 -b 6 -a 3 trie",
    "probing-no-words": "-v -p 1.3 probing",
    "trie-no-words": "-v trie",
}
#: The flags of `query`, by the name of the file that holds its output.
QUERIES = {"probing": "probing.bin", "quantised-array": "-n quantised-array.bin", "arpa": "model.arpa"}
QUERY_TEXT = b"the night bus stops at Malm\xc3\xb6\r\n\n w1\tw0 \xff w2 w0\n<s> w0 </s> <s> <unk> w1\nw3 tram w0"


def without_some_suffixes(arpa):
    """Drop every third n-gram of orders 2 and 3 that is no context."""
    sections = [body.splitlines() for body in re.findall(r"(?s)-grams:\n(.*?)\n\n", arpa)]
    for n in (2, 1):
        contexts = {line.split("\t")[1].rsplit(" ", 1)[0] for line in sections[n + 1]}
        sections[n] = [line for i, line in enumerate(sections[n]) if i % 3 or line.split("\t")[1] in contexts]
    header = "".join(f"ngram {n}={len(lines)}\n" for n, lines in enumerate(sections, 1))
    body = "".join(f"\n\\{n}-grams:\n" + "\n".join(lines) + "\n" for n, lines in enumerate(sections, 1))
    return f"\\data\\\n{header}{body}\n\\end\\\n"


def run(program, *arguments, stdin=b""):
    command = [Path(sys.argv[1]).resolve() / program, *arguments]
    return subprocess.run(command, input=stdin, cwd=HERE, check=True, capture_output=True).stdout


if __name__ == "__main__":
    text = "\n".join([*TEXT.splitlines(), *random_sentences(1, 40, 12), ""]).replace("<unk>", "w0").encode()
    models = [run("lmplz", "-o", str(n), "-S", "50M", "--discount_fallback", stdin=text) for n in (1, 2, 3, 4)]
    (HERE / "model.arpa").write_bytes(without_some_suffixes(models[3].decode()).encode())
    for name, flags in BUILDS.items():
        run("build_binary", *flags.split(), "model.arpa", f"{name}.bin")
    with tempfile.TemporaryDirectory() as folder:
        lower = [f"{folder}/{n}.arpa" for n in (1, 2, 3)]
        for path, model in zip(lower, models, strict=False):
            Path(path).write_bytes(model)
        run("build_binary", "-r", " ".join(lower), "probing", "model.arpa", "rest.bin")
    (HERE / "query-input.bytes").write_bytes(QUERY_TEXT)
    for name, flags in QUERIES.items():
        (HERE / f"query-{name}.bytes").write_bytes(run("query", *flags.split(), stdin=QUERY_TEXT))
