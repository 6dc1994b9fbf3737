"""Every `sh` and `python` block of the manual runs, and the references are complete."""

import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import click
import pytest

import ngramkit
from ngramkit.cli.lmplz import parser
from ngramkit.cli.main import COMMANDS, main

ROOT = Path(__file__).parent.parent
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]


def blocks(page, language):
    return "\n".join(re.findall(rf"(?ms)^```{language}\n(.*?)^```", page.read_text("utf-8")))


@pytest.mark.parametrize("page", [p for p in PAGES if blocks(p, "(?:sh|python)")], ids=lambda page: page.name)
def test_examples_run(page, real_text):
    shutil.copy("test.txt", "valid.txt")
    env = os.environ | {
        "OMP_NUM_THREADS": "1",
        "PATH": f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}",
    }
    for command in (
        ["bash", "-eo", "pipefail", "-c", blocks(page, "sh")],
        [sys.executable, "-c", blocks(page, "python")],
    ):
        done = subprocess.run(command, env=env, capture_output=True, text=True, stdin=subprocess.DEVNULL)
        assert done.returncode == 0, done.stderr


def test_the_demo_ranks_the_smoothers():
    out = subprocess.check_output([sys.executable, ROOT / "docs" / "demo.py"], text=True)
    perplexities = {name: float(value) for name, value in re.findall(r"(?m)^([a-z-]+) +([\d.]+)$", out)}
    assert perplexities["kneser-ney"] < perplexities["witten-bell"] < perplexities["add-k"]


def test_every_command_flag_and_public_name_is_documented():
    commands, functions = ((ROOT / "docs" / name).read_text("utf-8") for name in ("commands.md", "python.md"))
    assert [flag for flag in parser()._option_string_actions if flag not in commands + "-h --help"] == []
    for name in COMMANDS:
        assert f"## {name}\n" in commands
        for option in main.get_command(None, name).params:
            assert not isinstance(option, click.Option) or any(flag in commands for flag in option.opts), option
    for name in ngramkit._HOMES:
        assert getattr(ngramkit, name).__name__ == name
        assert f"`{name}" in functions


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    targets = re.findall(r"\]\((?!https?:)([^)#]+)", page.read_text("utf-8"))
    assert [target for target in targets if not (page.parent / target).exists()] == []
