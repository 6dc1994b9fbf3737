"""Use every kind of model here and then in a pool's workers, and exit with an error if they disagree.

test_pools.py runs this with a start method as its argument, in a folder that holds the models' files.
"""

import multiprocessing
import sys
from pathlib import Path

import ngramkit
from ngramkit import kenlm

SENTENCES = [f"the {word} is here" for word in ("bus", "train", "w1", "zebra")]
#: These are set in the parent, and so are found only in forked workers.
INHERITED = {}


def use(model):
    if isinstance(model, kenlm.Model):
        before, after = kenlm.State(), kenlm.State()
        model.BeginSentenceWrite(before)
        return [model.BaseScore(before, "the", after), *map(model.score, SENTENCES)]
    state = model.start(True, [3])
    model.step_batch([state] * 2000, [4] * 2000)  # That many make PyTorch start its threads.
    scores = ngramkit.score(model, SENTENCES * 200, threads=2).nll[:4].tolist()
    return [*scores, model.step(state, 4)[0], model.distribution(state)[4], ngramkit.complete(model, "the")[0].nll]


def load(name):
    return kenlm.Model("model.ngk") if name == "drop-in" else ngramkit.load(name)


def use_by_name(name):
    return use(INHERITED[name] if name in INHERITED else load(name))


def train(arch):
    settings = {"arch": arch, "width": 64, "epochs": 1, "batch_size": 1024} if arch else {}
    return ngramkit.train(SENTENCES * 100, threads=2, **settings)


def require_close(found, expected):
    assert all(abs(a - b) < 1e-3 for a, b in zip(found, expected, strict=True)), (found, expected)


def main(method):
    INHERITED.update({name: load(name) for name in ["drop-in", *map(str, Path().glob("*.ngk"))]})
    expected = {name: use(model) for name, model in INHERITED.items()}
    trained = {arch: train(arch) for arch in (None, "gru")}
    embeddings = trained["gru"].embeddings
    values = embeddings.tolist()
    with multiprocessing.get_context(method).Pool(1) as pool:

        def in_worker(function, argument):
            return pool.apply_async(function, [argument]).get(120)

        for name, model in INHERITED.items():
            require_close(in_worker(use, model), expected[name])
            require_close(in_worker(use_by_name, name), expected[name])
        for arch, model in trained.items():
            require_close(in_worker(use, model), use(in_worker(train, arch)))
    assert embeddings.ctypes.data == trained["gru"].embeddings.ctypes.data, "sending the model moved its weights"
    assert embeddings.tolist() == values
    print(len(expected))


if __name__ == "__main__":
    main(sys.argv[1])
