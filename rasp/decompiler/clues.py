"""What an encoder's insides suggest: selectors that resemble its attention, and s-ops that its residual stream holds.

These only decide what is tried first, because an encoder often computes a task in a way that no short program does.
"""

from collections.abc import Sequence

import numpy as np

from ..encoders.network import Network
from ..graph.array_operations import Array
from .sample import Sample
from .screening import Pattern
from .terms import INDICES, LENGTH, TOKENS, Term

_INPUTS_FOR_ATTENTION = 30
_INPUTS_FOR_PROBES = 300
_SELECTORS_PER_HEAD = 3
_PROBED_WIDTH = 200


def as_matrix(marks: Array, width: int) -> Array:
    """Unpack rows of a selector into attention weights, each row shared evenly among its marks."""
    bits = ((marks[..., None] >> np.arange(width)) & 1).astype(np.float32)
    return np.asarray(bits / np.maximum(bits.sum(-1, keepdims=True), 1))


def attended_selectors(network: Network, sample: Sample, patterns: Sequence[Pattern]) -> list[Term]:
    """Return, for each head, the few patterns that overlap most with its attention."""
    inputs = sample.inputs[:_INPUTS_FOR_ATTENTION]
    count = int((inputs >= 0).sum())
    heads = [
        layer[:, head][inputs >= 0] for layer in network.forward(inputs).attention for head in range(layer.shape[1])
    ]
    overlaps = np.zeros((len(patterns), len(heads)))
    for first in range(0, len(patterns), 500):
        chunk = patterns[first : first + 500]
        left = np.array([sample[each.left][:count] for each in chunk])
        right = np.array([sample[each.right][:count] for each in chunk])
        is_or = np.array([[each.join] for each in chunk], bool)
        weights = as_matrix(np.where(is_or, left | right, left & right), inputs.shape[1])
        for number, learned in enumerate(heads):
            overlaps[first : first + 500, number] = np.minimum(weights, learned.astype(np.float32)).sum((1, 2)) / count
    overlaps -= np.array([[0.03 * (each.left != each.right)] for each in patterns])
    best = np.argsort(-overlaps, 0, kind="stable")[:_SELECTORS_PER_HEAD]
    return list(dict.fromkeys(patterns[number].term() for number in best.ravel().tolist()))


def probe_scores(network: Network, sample: Sample, s_ops: Sequence[Term]) -> Array:
    """Return, for each s-op, the share of its variance that a linear probe reads from the residual stream.

    The probe sees the stream after each layer but the last, or after the only one. What the token, the index
    and the length explain is first taken out of both sides, since nearly every stream holds those.
    """
    inputs = sample.inputs[:_INPUTS_FOR_PROBES]
    count, residuals = int((inputs >= 0).sum()), network.forward(inputs).residuals
    basics = sample[TOKENS] * 10_000 + sample[INDICES] * 100 + sample[LENGTH]
    _, groups = np.unique(basics[:count], return_inverse=True)
    members = (groups == np.arange(groups.max() + 1)[:, None]).astype(np.float32)

    def centred(columns: Array) -> Array:
        columns = columns.astype(np.float32)
        return np.asarray(columns - (members @ columns / members.sum(1, keepdims=True))[groups])

    stream = centred(np.concatenate(residuals[1:-1] or residuals[-1:], -1)[inputs >= 0])
    if stream.shape[1] > _PROBED_WIDTH:
        stream = stream @ np.random.default_rng(0).standard_normal((stream.shape[1], _PROBED_WIDTH), np.float32)
    basis, strengths, _ = np.linalg.svd(stream, full_matrices=False)
    targets = centred(np.array([sample[each][:count] for each in s_ops]).T)
    explained = ((basis[:, strengths > 1e-4 * strengths[0]].T @ targets) ** 2).sum(0)
    return np.asarray(explained / ((targets**2).sum(0) + 1e-3))
