"""Train, save, load and score in the current folder, and write results.json. This runs on each platform."""

import hashlib
import json
import platform
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import ngramkit
from ngramkit import kenlm


def command(line, text=b""):
    done = subprocess.run([sys.executable, "-m", "ngramkit", *line.split()], input=text, capture_output=True)
    assert done.returncode == 0, done.stderr.decode()
    return done.stdout


def save_over_a_loaded_model():
    """Windows refuses, and must say why and keep the old file. Elsewhere the loaded model goes on working."""
    ngramkit.train("train.txt", 2).save("busy.ngk")
    loaded, other = ngramkit.load("busy.ngk"), ngramkit.train("train.txt", 1)
    before = loaded.nll("w1 w2")
    try:
        other.save("busy.ngk")
    except PermissionError as error:
        assert sys.platform == "win32" and "a loaded model" in str(error), error
        assert ngramkit.load("busy.ngk").order == 2
    assert loaded.nll("w1 w2") == before
    del loaded
    other.save("busy.ngk")
    assert ngramkit.load("busy.ngk").order == 1
    assert not list(Path().glob("*.partial"))


def main():
    assert Path(ngramkit.__file__).parents[1].samefile("../packages"), "this is not the wheel's ngramkit"
    lines = Path("test.txt").read_text("utf-8").splitlines()
    model = ngramkit.train("train.txt", 4, threads=2)
    model.save("model.ngk")
    model.save("model.arpa")
    model.save("compact.ngk", compact=True)
    ngramkit.count("train.txt").save("text.counts")
    command("train train.txt -n 3 --smoothing witten-bell -o command.ngk")
    names = ["model.ngk", "model.arpa", "compact.ngk", "command.ngk"]
    scores = {name: ngramkit.score(ngramkit.load(name), "test.txt").nll.tolist() for name in names}
    rows = command("score model.ngk --format jsonl", Path("test.txt").read_bytes()).splitlines()
    assert [json.loads(row)["text"] for row in rows] == lines
    scores["the score command"] = [json.loads(row)["nll"] for row in rows]
    scores["ngramkit.kenlm"] = list(map(kenlm.Model("model.ngk").score, lines))
    with ThreadPoolExecutor(4) as pool:
        scores["four threads"] = list(pool.map(model.nll, lines))
    save_over_a_loaded_model()
    gil = "" if getattr(sys, "_is_gil_enabled", lambda: True)() else " without the GIL"
    results = {
        "platform": f"{platform.system()} {platform.machine()}, Python {platform.python_version()}{gil}",
        "files": {name: hashlib.sha256(Path(name).read_bytes()).hexdigest() for name in [*names, "text.counts"]},
        "scores": scores,
    }
    Path("results.json").write_text(json.dumps(results))


if __name__ == "__main__":
    main()
