"""The training loss: a softmax over a sample of the words (Bengio and Senécal, 2008).

A word joins a step's sample with a known chance, which is 1 for the frequent words. Subtracting the log of that
chance from its logit gives the exact posterior of the target among the sample, so that the logits learn the same
values as under the full softmax. With a sample as large as the vocabulary, this is the full softmax.
"""

import math

import numpy as np
import torch
from torch import Tensor, nn

from ..runtime.arrays import Array, Float64s, Int64s
from .body import Carry
from .devices import sent
from .network import Network

_FLATTENING = 0.75


class SampledSoftmax:
    """Draws about `samples` words per step, by their `counts` in the text, and computes the loss over them."""

    def __init__(self, counts: Int64s, samples: int) -> None:
        self._words = np.flatnonzero(counts)
        self._size = min(samples, len(self._words))
        self._chances = _chances(np.float_power(counts[self._words], _FLATTENING), self._size)
        self._corrections = np.zeros(len(counts), np.float32)
        self._corrections[self._words] = -np.log(self._chances)

    def sample(self, rng: np.random.Generator) -> Array:
        """Draw a step's words by systematic sampling, which keeps each word's chance and gives a fixed number."""
        if self._size == len(self._words):
            return self._words
        order = rng.permutation(len(self._words))
        marks = np.searchsorted(self._chances[order].cumsum(), rng.random() + np.arange(self._size))
        return self._words.take(order.take(marks, mode="clip"))

    def loss(
        self, network: Network, inputs: Array, targets: Array, is_real: Array, sample: Int64s, carry: Carry
    ) -> tuple[Tensor, Carry]:
        """Return the summed NLL of a batch that is read on from `carry`, and the carry after it."""
        device, targets = network.bias.device, targets.ravel()
        # Column 0 is for a target that is not in the sample.
        sample = np.append(0, sample)
        column_of = np.zeros(len(self._corrections), np.int64)
        column_of[sample] = np.arange(len(sample))
        columns = column_of[targets]
        absent = np.flatnonzero(columns == 0)
        outputs = np.concatenate([sample, targets[absent]])
        read = network.as_read(sent(inputs, device).long())
        ids = torch.cat([read.flatten(), sent(outputs, device)])
        # One look-up, because each makes a gradient as large as all the embeddings.
        embedded, sampled, missed = nn.functional.embedding(ids, network.embeddings).split_with_sizes(
            [inputs.size, len(sample), len(absent)]
        )
        bias = network.bias.index_select(0, ids[inputs.size :])
        bias = bias + sent(self._corrections[outputs], device)
        features, carry = network(network.embedding_dropout(embedded.view(*inputs.shape, -1), read), carry)
        features, rows = features.flatten(0, 1), sent(absent, device)
        own = (features[rows] * missed).sum(1) + bias[len(sample) :]
        first = torch.full((len(targets),), -math.inf, dtype=torch.float32, device=device).index_put((rows,), own)
        logits = nn.functional.linear(features, sampled, bias[: len(sample)])
        places = (sent(each, device) for each in (columns, np.flatnonzero(is_real), np.flatnonzero(~is_real)))
        return _CrossEntropy.apply(logits, first, *places), carry  # type: ignore[no-untyped-call]


class _CrossEntropy(torch.autograd.Function):
    """The cross-entropy of `logits`, with `first` as their column 0, over the rows that are `real` and not `padding`.

    It finds the gradient in the same pass, and overwrites `logits`.
    """

    @staticmethod
    def forward(ctx: torch.autograd.function.FunctionCtx, *arguments: Tensor) -> Tensor:
        logits, first, targets, real, padding = arguments
        logits[:, 0] = first
        gradient, rows = logits.softmax(1), torch.arange(len(targets), device=targets.device)
        probs = gradient[rows, targets].float()
        gradient[rows, targets] = (probs - 1).to(gradient.dtype)
        gradient.index_fill_(0, padding, 0)
        ctx.save_for_backward(gradient)
        return -probs[real].clamp(min=1e-30).log().sum()

    @staticmethod
    def backward(ctx: torch.autograd.function.BackwardCFunction, *outer: Tensor) -> tuple[Tensor | None, ...]:
        gradient = ctx.saved_tensors[0].mul_(outer[0])
        first = gradient[:, 0].to(torch.float32, copy=True)
        gradient[:, 0] = 0
        return gradient, first, None, None, None


def _chances(weights: Array, total: int) -> Float64s:
    """Return chances that sum to `total`, in proportion to `weights` but at most 1."""
    falling = np.sort(weights)[::-1]
    scales = (total - np.arange(total)) / falling[::-1].cumsum()[::-1][:total]
    chances: Float64s = np.minimum(weights * scales.max(), 1)
    return chances
