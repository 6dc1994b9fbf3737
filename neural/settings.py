"""What a network looks like, how it is trained, and the presets for both. This needs no PyTorch."""

import math
import numbers
from dataclasses import dataclass, fields
from typing import Any

from ..runtime.errors import NgramkitError

ARCHITECTURES = ("feedforward", "cbow", "conv", "lstm", "gru", "rmn", "transformer")
PRESETS = ("small", "large")
NO_NGRAMS = "a neural network has no ARPA form, since it stores no n-grams: write a .ngk file"

_LIMITS = {"width": 8192, "layers": 48, "heads": 128, "order": 32, "context": 4096, "epochs": 100_000}
_LIMITS |= {"batch_size": 1 << 20, "samples": 1 << 31}
_MOST_CONVOLUTIONS = 12
# The settings that only some architectures have.
_OWNERS = {"order": ("feedforward",), "heads": ("transformer",), "context": ("rmn", "transformer")}


@dataclass(frozen=True)
class Shape:
    """All that is needed to rebuild a network. A setting that its architecture lacks is 0."""

    arch: str
    width: int
    layers: int
    order: int = 0
    heads: int = 0
    context: int = 0

    def __post_init__(self) -> None:
        _require_choice("architecture", self.arch, ARCHITECTURES)
        _require_whole(self, "width", "layers", *(name for name in _OWNERS if self.arch in _OWNERS[name]))
        if self.arch == "feedforward" and self.order < 2:
            raise NgramkitError("a feedforward network needs an order of at least 2")
        if self.arch == "conv" and self.layers > _MOST_CONVOLUTIONS:
            raise NgramkitError(f"conv has at most {_MOST_CONVOLUTIONS} layers, since each doubles its reach")
        if self.heads and self.width % self.heads:
            raise NgramkitError(f"the width ({self.width}) must be a multiple of the heads ({self.heads})")


@dataclass(frozen=True)
class Schedule:
    """How a network is trained."""

    epochs: int
    #: In tokens.
    batch_size: int
    learning_rate: float
    dropout: float
    weight_decay: float
    #: How many words the softmax is estimated from in training.
    samples: int
    seed: int

    def __post_init__(self) -> None:
        _require_whole(self, "epochs", "batch_size", "samples")
        if not (isinstance(self.seed, int) and 0 <= self.seed < 1 << 63):
            raise NgramkitError(f"the seed must be a whole number from 0 up, not {self.seed!r}")
        for name, bound in (("learning_rate", math.inf), ("dropout", 1), ("weight_decay", math.inf)):
            value = getattr(self, name)
            if not (isinstance(value, float | int) and 0 <= value < bound):
                upper = "up" if bound == math.inf else f"to below {bound}"
                raise NgramkitError(f"{name} must be a number from 0 {upper}, not {value!r}")


NETWORK_SETTINGS = {field.name for field in (*fields(Shape), *fields(Schedule))} - {"arch", "order"}
NETWORK_SETTINGS |= {"preset", "device", "checkpoint"}

_COMMON = {"order": 5, "seed": 0, "layers": 1}
_PRESETS: dict[str, dict[str, Any]] = {
    "small": {"width": 256, "heads": 4, "context": 32, "epochs": 5, "batch_size": 1024, "samples": 1536}
    | {"learning_rate": 4e-3, "dropout": 0.15, "weight_decay": 0.1},
    "large": {"width": 768, "heads": 12, "context": 128, "epochs": 40, "batch_size": 2048, "samples": 32768}
    | {"learning_rate": 2e-3, "dropout": 0.45, "weight_decay": 0.15},
}
_CHANGES: dict[tuple[str, str], dict[str, Any]] = {
    ("small", "cbow"): {"epochs": 3},
    ("small", "conv"): {"layers": 4},
    ("small", "transformer"): {"layers": 2},
    ("large", "feedforward"): {"layers": 2},
    ("large", "conv"): {"layers": 6, "dropout": 0.35},
    ("large", "lstm"): {"layers": 2},
    ("large", "gru"): {"layers": 2},
    ("large", "rmn"): {"layers": 2},
    ("large", "transformer"): {"layers": 6, "dropout": 0.3, "learning_rate": 1e-3},
}
# A small corpus gets smaller batches, so that an epoch still has this many steps.
_STEPS_PER_EPOCH = 400
_SMALLEST_BATCH = 64


def settings_for(arch: str, preset: str | None, given: dict[str, Any], tokens: int = 1 << 40) -> tuple[Shape, Schedule]:
    """Return the preset for a corpus of this many tokens, changed by the `given` settings that are not None."""
    _require_choice("architecture", arch, ARCHITECTURES)
    _require_choice("preset", preset := preset or PRESETS[0], PRESETS)
    values = _COMMON | _PRESETS[preset] | _CHANGES.get((preset, arch), {})
    values["batch_size"] = min(values["batch_size"], max(tokens // _STEPS_PER_EPOCH, _SMALLEST_BATCH))
    for name, owners in _OWNERS.items():
        if arch not in owners:
            if given.get(name) is not None:
                raise NgramkitError(f"{name} is a setting of {' and '.join(owners)}, not of {arch}")
            values[name] = 0
    for name, value in given.items():
        if value is not None:
            values[name] = _plain(value)
    shape = Shape(str(arch), **{field.name: values[field.name] for field in fields(Shape)[1:]})
    return shape, Schedule(**{field.name: values[field.name] for field in fields(Schedule)})


def _require_choice(kind: str, name: str, choices: tuple[str, ...]) -> None:
    if name not in choices:
        raise NgramkitError(f"unknown {kind} {name!r}: choose from {', '.join(choices)}")


def _require_whole(settings: object, *names: str) -> None:
    for name in names:
        value = getattr(settings, name)
        if not (isinstance(value, int) and 1 <= value <= _LIMITS[name]):
            raise NgramkitError(f"{name} must be a whole number from 1 to {_LIMITS[name]:,}, not {value!r}")


def _plain(value: object) -> object:
    """Return Python's number for one of another type, such as NumPy's, which a file's header could not hold."""
    if isinstance(value, numbers.Integral):
        return int(value)
    return float(value) if isinstance(value, numbers.Real) else value
