"""The wheel writes the same bytes and gives the same scores on other systems and Pythons as it does here.

Run `make test-platforms` on x86-64 Debian, with micromamba on the PATH and these packages:

    apt-get install wine wine64 qemu-user-static libc6-arm64-cross

The Pythons come from conda-forge, and are kept in build/platforms.
"""

import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
from samples import TEXT, random_sentences

ROOT = Path(__file__).parents[2]
BUILD = ROOT / "build" / "platforms"
PIP = [sys.executable, "-m", "pip"]
EMULATED_PYTHON = "3.12"


def run(*command, **options):
    assert shutil.which(command[0]), f"{command[0]} is missing: see the top of {__file__}"
    done = subprocess.run(command, stdin=subprocess.DEVNULL, capture_output=True, errors="replace", **options)
    assert done.returncode == 0, done.stdout + done.stderr


def conda_python(folder, *arguments):
    """Install a Python in the folder, unless an earlier run did, and return its prefix."""
    if not (folder / "installed").exists():
        shutil.rmtree(folder / "python", ignore_errors=True)
        source = ["--root-prefix", BUILD / "micromamba", "--override-channels", "--channel", "conda-forge"]
        run("micromamba", "create", "--yes", "--prefix", folder / "python", *source, *arguments)
        (folder / "installed").touch()
    return folder / "python"


def install(folder, *arguments, pip=PIP):
    """Install wheels afresh in the folder's `packages`."""
    shutil.rmtree(folder / "packages", ignore_errors=True)
    run(*pip, "install", "--no-compile", "--only-binary", ":all:", "--target", folder / "packages", *arguments)


def results_of(folder, *python, **variables):
    """Run workload.py in a new folder, with the installed packages and no compiled kernels."""
    work = folder / "work"
    shutil.rmtree(work, ignore_errors=True)
    work.mkdir(parents=True)
    shutil.copy(Path(__file__).with_name("workload.py"), work)
    for name, lines in {"train.txt": random_sentences(0, 5000, 300), "test.txt": random_sentences(1, 200, 320)}.items():
        (work / name).write_text(TEXT + "\n".join(lines) + "\n", "utf-8")
    variables |= {"PYTHONPATH": "../packages", "PYTHONNOUSERSITE": "1", "NGRAMKIT_CACHE_DIR": "kernels"}
    run(*python, "workload.py", cwd=work, env=os.environ | variables)
    return json.loads((work / "results.json").read_text())


@pytest.fixture(scope="module")
def wheel(tmp_path_factory):
    # setuptools would pack whatever an earlier build left in build/lib, so it gets a clean copy.
    folder = tmp_path_factory.mktemp("wheel")
    shutil.copytree(ROOT, folder / "source", ignore=shutil.ignore_patterns(".*", "build", "*.egg-info", "__pycache__"))
    run(*PIP, "wheel", "--no-deps", "--wheel-dir", folder, folder / "source")
    return next(folder.glob("*.whl"))


@pytest.fixture(scope="module")
def native(wheel):
    install(BUILD / "native", wheel)
    return results_of(BUILD / "native", sys.executable)


def compare(results, native, platform):
    print(f"\n{results['platform']}, against {native['platform']}")
    assert platform in results["platform"]
    assert results["files"] == native["files"]
    for name, scores in native["scores"].items():
        assert results["scores"][name] == pytest.approx(scores, rel=1e-12), name


@pytest.mark.parametrize(
    ("package", "platform"),
    [("python=3.10", "Python 3.10"), ("python=3.15", "Python 3.15"), ("python-freethreading=3.14", "without the GIL")],
    ids=["oldest", "newest", "free-threaded"],
)
def test_another_python(package, platform, wheel, native):
    folder = BUILD / package.replace("=", "-")
    python = conda_python(folder, package, "pip") / "bin" / "python"
    install(folder, wheel, pip=[python, "-m", "pip"])
    compare(results_of(folder, python), native, platform)


def test_linux_on_arm(wheel, native):
    folder = BUILD / "arm"
    prefix = conda_python(folder, "--platform", "linux-aarch64", f"python={EMULATED_PYTHON}", "libstdcxx")
    tags = [f"--platform=manylinux{version}_aarch64" for version in ("_2_28", "_2_27", "2014")]
    install(folder, wheel, "--python-version", EMULATED_PYTHON, *tags)
    # This script becomes sys.executable, through -0, so that child processes run under qemu too.
    python = prefix / "bin" / "python-qemu"
    qemu = "qemu-aarch64-static -cpu neoverse-n1 -L /usr/aarch64-linux-gnu"
    python.write_text(f'#!/bin/sh\nexec {qemu} -0 "$0" "${{0%-qemu}}" "$@"\n')
    python.chmod(0o755)
    compare(results_of(folder, python), native, "Linux aarch64")


def test_windows(wheel, native):
    folder = BUILD / "windows"
    prefix = conda_python(folder, "--platform", "win-64", f"python={EMULATED_PYTHON}")
    # pip reads a dependency's conditions for its own system, so it would leave out colorama, which tqdm needs here.
    install(folder, wheel, "colorama", "--python-version", EMULATED_PYTHON, "--platform", "win_amd64")
    # Wine 8 lacks a function that _wmi calls, and its own ucrtbase lacks one that NumPy calls.
    (prefix / "DLLs" / "_wmi.pyd").unlink(missing_ok=True)
    variables = {"WINEPREFIX": str(folder / "wine"), "WINEDLLOVERRIDES": "ucrtbase=n,b", "WINEDEBUG": "-all"}
    run("winecfg", "-v", "win10", env=os.environ | variables)
    compare(results_of(folder, "wine", prefix / "python.exe", **variables), native, "Windows AMD64")
