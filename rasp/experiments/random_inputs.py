"""Random inputs for training, validation and testing. An input is a row of symbol numbers, padded with -1."""

import numpy as np

from ...runtime.errors import NgramkitError, setting
from ..graph.array_operations import Array
from .experiment_settings import Settings

VALIDATION_INPUTS = 2000
TEST_INPUTS = 5000
# The shares of all possible inputs that belong to each part are 8, 1 and 1 in 10.
_PART_OF_DIGIT = np.array([0] * 8 + [1, 2])
_DRAWS_PER_ROUND = 20_000


def sample_parts(settings: Settings) -> list[Array]:
    """Return the training, validation and test inputs. No input is in two of these parts.

    The last two hold no repeats, and do not depend on `settings.examples`.
    """
    wanted = (settings.examples, VALIDATION_INPUTS, TEST_INPUTS)
    parts = [_sample_part(settings, part, amount) for part, amount in enumerate(wanted)]
    if not all(map(len, parts)):
        raise NgramkitError(
            "there are too few possible inputs to keep some for testing: "
            f"give more {setting('symbols')}, or a greater {setting('max_length')}"
        )
    return parts


def _sample_part(settings: Settings, part: int, amount: int) -> Array:
    """Draw `amount` inputs that belong to `part`, or fewer if new ones become too rare to find."""
    random = np.random.default_rng([settings.seed, part])
    found = np.empty((0, settings.max_length), np.int16)
    while len(found) < amount:
        rows = draw_inputs(settings, _DRAWS_PER_ROUND, random)
        before, found = len(found), np.concatenate([found, rows[part_of(rows) == part]])
        if part:
            found = found[np.sort(np.unique(_hash(found), return_index=True)[1])]
        if len(found) - before < _DRAWS_PER_ROUND // 200:  # Few are left to find.
            break
    return found[:amount]


def draw_inputs(settings: Settings, amount: int, random: np.random.Generator) -> Array:
    """Draw `amount` random inputs. A length's chance is in proportion to it, since short inputs are so few."""
    possible = np.arange(1, settings.max_length + 1)
    lengths = random.choice(possible, amount, p=possible / possible.sum())
    if settings.brackets:
        rows = _draw_brackets(len(settings.brackets) // 2, lengths, settings.max_length, random)
    else:
        rows = random.integers(len(settings.alphabet()), size=(amount, settings.max_length))
    return np.where(possible <= lengths[:, None], rows, -1).astype(np.int16)


def _draw_brackets(kinds: int, lengths: Array, longest: int, random: np.random.Generator) -> Array:
    """Draw bracket sequences that nest properly, except for one wrong closer in most of them.

    Uniformly random brackets would nearly all fail at once. Opener k is symbol 2k, and its closer is 2k + 1. The wrong
    closer (the slip) is of another kind, or has nothing to close. It comes at the first chance from a random position
    on.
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


def part_of(rows: Array) -> Array:
    """Return the part that each input belongs to: 0 for training, 1 for validation and 2 for testing."""
    return np.asarray(_PART_OF_DIGIT[(_hash(rows) >> np.uint64(32)) % np.uint64(10)])


def _hash(rows: Array) -> Array:
    """Return a 64-bit hash of each row."""
    state = np.zeros(len(rows), np.uint64)
    for column in (rows.T + 2).astype(np.uint64):
        state = (state + column) * np.uint64(0x9E3779B97F4A7C15)
        state ^= state >> np.uint64(29)
    return state
