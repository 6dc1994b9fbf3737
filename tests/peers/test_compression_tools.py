"""We read what gzip, bzip2, xz and zstd read, and refuse what they refuse."""

import subprocess

import pytest
from compressed_samples import FORMATS, variants
from samples import TEXT

import ngramkit


@pytest.mark.parametrize("ending", FORMATS)
def test_the_tools_agree_with_our_samples(ending):
    good, bad = variants(TEXT.encode(), ending)
    for name, content in (good | bad).items():
        result = subprocess.run([FORMATS[ending], "-dc"], input=content, capture_output=True)
        assert (result.returncode == 0) == (name in good), name
        assert name in bad or result.stdout == TEXT.encode()


@pytest.mark.parametrize(
    "command", ["pzstd -q -c", "zstd --long=31", "xz -T2 --block-size=99", "xz -Flzma", "bzip2 -1"]
)
def test_the_tools_output_down_a_pipe(command, cli, files):
    content = subprocess.run(command.split(), input=TEXT.encode(), capture_output=True, check=True).stdout
    cli("train - -o piped.ngk", stdin=content)
    assert ngramkit.load("piped.ngk").nll("the bus") == ngramkit.load("model.ngk").nll("the bus")
