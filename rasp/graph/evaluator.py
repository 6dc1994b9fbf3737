"""Read a program's input, and run the steps of its plan on it, computing each step once."""

import json
from collections.abc import Collection, Iterable, Mapping, Set
from functools import partial

import numpy as np

from ...runtime.errors import NgramkitError
from . import array_operations, limits
from .array_operations import Array
from .atoms import Atom, as_atom, kind_of, look_up
from .nodes import SELECTOR_OPS, TOKEN_OPS, Step, located

Input = str | Iterable[Atom]


def as_tokens(given: object) -> list[Atom]:
    """Return an input's tokens: a string's characters, or a list's atoms."""
    if not isinstance(given, Iterable) or isinstance(given, Mapping | Set | bytes):
        raise NgramkitError(f"an input must be a string or a list, not {kind_of(given)}")
    tokens: list[Atom] = []
    for token in given:
        tokens.append(as_atom(token, "a token"))
        limits.require(len(tokens), limits.INPUT_TOKENS, "the input", "tokens")
    return tokens


def read_tokens(text: str) -> list[Atom]:
    """Return the tokens of a command's argument, which is a JSON list or else has a token for each character.

    Text made only of brackets, such as `[]` or `[[]]`, is not read as JSON, since it is a Dyck program's input.
    """
    if text.lstrip().startswith("[") and text.strip("[]{}"):
        try:
            tokens = json.loads(text)
        except (ValueError, RecursionError):
            if text.rstrip().endswith("]") and "," in text:
                raise NgramkitError(
                    'the input looks like a list, but is not JSON: write it as ["a", "b"], [1, 2] or [true, false]'
                ) from None
        else:
            return as_tokens(tokens)
    return as_tokens(text)


def cost(steps: list[Step], length: int) -> tuple[int, int]:
    """Return how many values, and how many cells of selectors, the steps compute on an input of this length."""
    matrices = sum(step.op in SELECTOR_OPS or step.op == "aggregate" for step in steps)
    return len(steps) * length, matrices * length**2


def evaluate(steps: list[Step], inputs: Array, wanted: Collection[int]) -> dict[int, Array]:
    """Return the values of the `wanted` steps on `inputs`, an array of objects with a row for each input."""
    positions, pairs = cost(steps, inputs.shape[1])
    limits.require(positions, limits.POSITION_WORK, "this program on this input", "values")
    limits.require(pairs, limits.PAIR_WORK, "this program on this input", "cells of selectors")
    last_use = {operand: number for number, step in enumerate(steps) for operand in step.operands}
    kept = set(wanted)
    values: dict[int, Array] = {}
    for number, step in enumerate(steps):
        try:
            values[number] = _compute(step, [values[operand] for operand in step.operands], inputs)
        except NgramkitError as error:
            raise located(error, step.place) from None
        for operand in set(step.operands) - kept:
            if last_use[operand] == number:
                del values[operand]
    return {number: values[number] for number in wanted}


def evaluate_one(steps: list[Step], tokens: list[Atom], wanted: Collection[int]) -> dict[int, Array]:
    """Return the values of the `wanted` steps on a single input."""
    if not tokens:
        return {number: np.empty(0) for number in wanted}
    return {number: batch[0] for number, batch in evaluate(steps, np.array([tokens], object), wanted).items()}


def _compute(step: Step, operands: list[Array], inputs: Array) -> Array:
    """Return the value of one step, given the values of its operands."""
    match step.op:
        case "constant":
            return array_operations.constant(step.detail, inputs.shape)
        case "indices":
            return np.broadcast_to(np.arange(inputs.shape[1]), inputs.shape)
        case "if":
            return array_operations.choose(*operands)
        case "in":
            return array_operations.map_atoms(frozenset(step.detail).__contains__, *operands)
        case "look up":
            return array_operations.map_atoms(partial(look_up, step.detail), *operands)
        case "select":
            return array_operations.compare(step.detail, operands[0][:, None, :], operands[1][:, :, None])
        case "selector and":
            return np.asarray(operands[0] & operands[1])
        case "selector or":
            return np.asarray(operands[0] | operands[1])
        case "selector not":
            return ~operands[0]
        case "aggregate":
            return array_operations.aggregate(operands[0], operands[1], step.detail)
    return array_operations.elementwise(step.op, *([inputs] if step.op in TOKEN_OPS else operands))
