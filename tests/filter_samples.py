"""Small inputs for `filter`, and a call that returns what it keeps."""

import json
from pathlib import Path

from samples import PROBE_NLLS, PROBES

import ngramkit
import ngramkit.corpora.lines

# In hand.arpa, in the order of PROBES: 1.51, 2.94, 17.8 and 4.42.
PERPLEXITIES = [10 ** (nll / (len(line.split()) + 1)) for nll, line in zip(PROBE_NLLS, PROBES, strict=True)]


def kept(model, content, **settings):
    Path("in").write_bytes(content if isinstance(content, bytes) else content.encode())
    ngramkit.filter(model, "in", "out", **settings)
    return Path("out").read_bytes()


def lines(texts):
    return "".join(f"{text}\n" for text in texts).encode()


def records(texts):
    return lines(json.dumps({"id": i, "text": text}) for i, text in enumerate(texts))
