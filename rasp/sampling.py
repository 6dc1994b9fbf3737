"""Random inputs, as rows of symbol numbers padded with -1, in three parts that share no input."""

import numpy as np

from ..runtime.errors import NgramkitError
from .arrays import Array
from .settings import Settings

VALIDATION_INPUTS = 2000
TEST_INPUTS = 5000
# The shares of all possible inputs that belong to each part are 8, 1 and 1 in 10.
_PART_OF_DIGIT = np.array([0] * 8 + [1, 2])
_DRAWN_AT_ONCE = 20_000


def sample_parts(settings: Settings) -> list[Array]:
    """Training, validation and test inputs. The last two hold no repeats, and do not depend on `examples`."""
    wanted = (settings.examples, VALIDATION_INPUTS, TEST_INPUTS)
    parts = [_sample_part(settings, part, amount) for part, amount in enumerate(wanted)]
    if not all(map(len, parts)):
        raise NgramkitError("there are too few possible inputs to keep some for testing: add symbols, or length")
    return parts


def _sample_part(settings: Settings, part: int, amount: int) -> Array:
    random = np.random.default_rng([settings.seed, part])
    found = np.empty((0, settings.max_length), np.int16)
    while len(found) < amount:
        rows = draw_inputs(settings, _DRAWN_AT_ONCE, random)
        before, found = len(found), np.concatenate([found, rows[_part_of(rows) == part]])
        if part:
            found = found[np.sort(np.unique(_hash(found), return_index=True)[1])]
        if len(found) - before < _DRAWN_AT_ONCE // 200:  # Few are left to find.
            break
    return found[:amount]


def draw_inputs(settings: Settings, amount: int, random: np.random.Generator) -> Array:
    """A length's chance is in proportion to it, since there are so few short inputs."""
    possible = np.arange(1, settings.max_length + 1)
    lengths = random.choice(possible, amount, p=possible / possible.sum())
    if settings.brackets:
        rows = _draw_brackets(len(settings.brackets) // 2, lengths, settings.max_length, random)
    else:
        rows = random.integers(len(settings.alphabet()), size=(amount, settings.max_length))
    return np.where(possible <= lengths[:, None], rows, -1).astype(np.int16)


def _draw_brackets(kinds: int, lengths: Array, longest: int, random: np.random.Generator) -> Array:
    """Walks that nest properly, but for one slip in most. Uniform brackets would nearly all fail at once.

    Opener k is symbol 2k, and its closer is 2k + 1. A slip is a closer that is not due: one of another kind, or
    one with nothing to close. It comes at the first chance from a random position on.
    """
    amount = len(lengths)
    every = np.arange(amount)
    rows, stack = np.zeros((2, amount, longest + 1), np.int16)
    depth = np.zeros(amount, np.int64)
    closing_chance = random.uniform(0.4, 0.9, amount)
    slip_from = np.where(random.random(amount) < 0.7, random.integers(lengths), longest)
    for position in range(longest):
        kind, top = random.integers(kinds, size=amount), stack[every, depth]
        slips = (slip_from <= position) & ((depth == 0) | (kind != top))
        slip_from[slips] = longest
        closes = (depth > 0) & (random.random(amount) < closing_chance)
        rows[:, position] = np.select([slips, closes], [2 * kind + 1, 2 * top + 1], 2 * kind)
        opens = ~(slips | closes)
        depth = np.maximum(depth + np.where(opens, 1, -1), 0)
        stack[every[opens], depth[opens]] = kind[opens]
    return rows[:, :longest]


def _part_of(rows: Array) -> Array:
    return np.asarray(_PART_OF_DIGIT[(_hash(rows) >> np.uint64(32)) % np.uint64(10)])


def _hash(rows: Array) -> Array:
    state = np.zeros(len(rows), np.uint64)
    for column in (rows.T + 2).astype(np.uint64):
        state = (state + column) * np.uint64(0x9E3779B97F4A7C15)
        state ^= state >> np.uint64(29)
    return state
