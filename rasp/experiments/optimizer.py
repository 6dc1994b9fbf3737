"""The encoder's optimiser: Muon for the blocks' matrices, and Adam for the rest.

RASP's tasks need far fewer steps with it than with Adam alone.
"""

import torch
from torch import Tensor

from ...neural.muon import Muon
from .encoder import Encoder

_MATRIX_RATE = 20 / 3
_WARM_UP_STEPS = 100
_DECAYING_SHARE = 0.6


class Optimizer:
    """Updates an encoder's weights. The learning rate warms up to `rate`, holds, and falls to 0 at `steps`."""

    def __init__(self, encoder: Encoder, rate: float, steps: int) -> None:
        self._encoder, self._rate, self._steps, self._done = encoder, rate, steps, 0
        matrices = [weights for weights in encoder.stack.parameters() if weights.ndim == 2]
        others = [weights for weights in encoder.parameters() if all(weights is not each for each in matrices)]
        self._adam = torch.optim.Adam(others, rate, betas=(0.9, 0.98), fused=True)
        self._muon = Muon(matrices, [_MATRIX_RATE] * len(matrices))

    def step(self, loss: Tensor) -> None:
        """Compute the gradients of `loss`, clip them, and update the weights once."""
        self._encoder.zero_grad()
        torch.autograd.backward(loss)
        torch.nn.utils.clip_grad_norm_(self._encoder.parameters(), 1.0, foreach=True)
        rising = (self._done + 1) / min(_WARM_UP_STEPS, self._steps / 10)
        rate = self._rate * min(rising, 1, (1 - self._done / self._steps) / _DECAYING_SHARE)
        self._done += 1
        self._adam.param_groups[0]["lr"] = rate
        self._adam.step()
        self._muon.step(rate)
