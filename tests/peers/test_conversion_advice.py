"""The command that a refusal recommends gives a file that we can read."""

import re
import subprocess
from pathlib import Path

import pytest

import ngramkit
from ngramkit import NgramkitError


def shell(command):
    subprocess.run(command, shell=True, check=True, capture_output=True)


@pytest.mark.parametrize(
    "command",
    [
        "irstlm compile-lm m.arpa m.bin",
        "sphinx_lm_convert -i m.arpa -o m.bin",
    ],
)
def test_another_toolkits_binary_model(command, real_text):
    Path("marked.txt").write_text("".join(f"<s> {line} </s>\n" for line in real_text[0]), "utf-8")
    shell(f"irstlm tlm -tr=marked.txt -n=3 -lm=wb -o=m.arpa && {command} && mv m.bin 'a model'")
    with pytest.raises(NgramkitError, match="binary model") as caught:
        ngramkit.load("a model")
    shell(re.search("convert it with (.*)", str(caught.value))[1].replace("IRSTLM's", "irstlm"))
    converted, original = (ngramkit.perplexity(ngramkit.load(name), "test.txt") for name in ("model.arpa", "m.arpa"))
    assert converted.perplexity == pytest.approx(original.perplexity, rel=1e-3)
