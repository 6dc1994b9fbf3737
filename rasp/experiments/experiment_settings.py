"""The settings of an experiment, their presets, and the settings that each shipped program needs."""

import math
import numbers
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, fields
from typing import Any

from ...runtime.errors import NgramkitError, UsageError, require_positive, setting
from ..graph import limits
from ..graph.atoms import Atom, as_atom, python_scalar
from ..graph.evaluator import as_tokens


@dataclass(frozen=True)
class Settings:
    """What an experiment's inputs are made of, and how its encoder is trained. The values are checked here.

    Inputs have 1 to `max_length` tokens, after `start` if there is one. `brackets` replaces `symbols`.
    """

    symbols: str | Sequence[Atom] = "abcdefghij"
    brackets: str | None = None
    start: Atom | None = None
    max_length: int = 16
    examples: int = 50_000
    width: int = 64
    epochs: int = 5
    batch_size: int = 64
    learning_rate: float = 0.003
    attention_loss: float = 0.0
    seed: int = 0

    def __post_init__(self) -> None:
        for name, value, most in (
            ("max_length", self.max_length, 512),
            ("width", self.width, 4096),
            ("examples", self.examples, 5_000_000),
            ("epochs", self.epochs, 10_000),
            ("batch_size", self.batch_size, 65_536),
        ):
            require_positive(**{name: value})
            if value > most:
                raise NgramkitError(f"{setting(name)} must be at most {most:,}, not {value:,}")
        product = f"{setting('examples')} × {setting('max_length')}"
        limits.require(self.examples * self.max_length, 50_000_000, product, "tokens")
        if not (_is_number(self.learning_rate) and 0 < self.learning_rate <= 1):
            raise NgramkitError(f"{setting('learning_rate')} must be above 0 and at most 1, not {self.learning_rate!r}")
        if not (_is_number(self.attention_loss) and 0 <= self.attention_loss <= 1000):
            raise NgramkitError(f"{setting('attention_loss')} must be from 0 to 1,000, not {self.attention_loss!r}")
        require_seed(self.seed)
        if self.brackets is not None and (
            not isinstance(self.brackets, str) or not self.brackets or len(self.brackets) % 2
        ):
            raise NgramkitError(f"{setting('brackets')} must be pairs of an opener and its closer, such as (){{}}")
        alphabet = self.alphabet()
        if not alphabet or len(set(alphabet)) < len(alphabet):
            given = setting("brackets" if self.brackets else "symbols")
            raise NgramkitError(f"{given} must have at least one token, and its tokens must be all different")
        if self.start is not None and as_atom(self.start, "the start token") in alphabet:
            raise NgramkitError("the start token cannot also be one of the symbols")

    def alphabet(self) -> list[Atom]:
        """Return the tokens that inputs are made of, without the start token."""
        return as_tokens(self.brackets or self.symbols)


#: What each preset changes from the defaults of `Settings`.
PRESETS: dict[str, dict[str, Any]] = {
    "quick": {},
    "paper": {"width": 256, "examples": 50_000, "max_length": 100, "epochs": 100, "learning_rate": 0.0003},
}

#: The shipped programs that `table` trains, with the settings that each needs. Its file and s-op have its name.
TASKS: dict[str, dict[str, Any]] = {
    "reverse": {},
    "histogram_start": {"start": "§"},
    "histogram": {},
    "double_histogram": {"start": "§"},
    "sorted": {"start": "§"},
    "most_frequent": {"start": "§"},
    "dyck1": {"brackets": "()", "max_length": 32},
    "dyck2": {"brackets": "(){}", "max_length": 32},
}


def choose_settings(task: str | None, preset: str, given: dict[str, Any]) -> Settings:
    """Combine the settings of a shipped task, of a preset, and those `given`. Later ones override earlier ones.

    A value of None in `given` means that the setting was not given.
    """
    if preset not in PRESETS:
        raise UsageError(f"{setting('preset')} must be one of {', '.join(PRESETS)}, not {preset!r}")
    known = [field.name for field in fields(Settings)]
    for name in given.keys() - known:
        raise NgramkitError(f"there is no setting {name!r}: choose among {', '.join(known)}")
    given = {name: _json_value(value) for name, value in given.items() if value is not None}
    if "symbols" in given:
        if "brackets" in given:
            raise NgramkitError(f"give {setting('symbols')} or {setting('brackets')}, not both")
        given["brackets"] = None
    return Settings(**TASKS.get(task or "", {}) | PRESETS[preset] | given)


def require_seed(seed: object) -> None:
    """Raise unless `seed` can seed both NumPy and PyTorch."""
    if not (isinstance(seed, numbers.Integral) and 0 <= int(seed) < 1 << 32):
        raise NgramkitError(f"{setting('seed')} must be a whole number from 0 to 2^32 - 1, not {seed!r}")


def _json_value(value: Any) -> Any:
    """Convert a setting to the types that JSON keeps, so that it can be compared with a saved one."""
    if isinstance(value, Iterable) and not isinstance(value, str):
        return as_tokens(value)
    return python_scalar(value)


def _is_number(value: object) -> bool:
    return isinstance(value, numbers.Real) and math.isfinite(value)
