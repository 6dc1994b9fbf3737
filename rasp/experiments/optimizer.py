"""The encoder's optimiser: Muon for the blocks' matrices, and Adam for the rest.

RASP's tasks need far fewer steps with it than with Adam alone.
"""

import torch
from torch import Tensor

from .encoder import Encoder

_MOMENTUM = 0.9
_MATRIX_RATE = 20 / 3
_WARM_UP_STEPS = 100
_DECAYING_SHARE = 0.6
# Keller Jordan's quintic, which drives every singular value to about 1 in five rounds.
_QUINTIC = (3.4445, -4.775, 2.0315)


class Optimizer:
    """Updates an encoder's weights. The learning rate warms up to `rate`, holds, and falls to 0 at `steps`."""

    def __init__(self, encoder: Encoder, rate: float, steps: int) -> None:
        self._encoder, self._rate, self._steps, self._done = encoder, rate, steps, 0
        self._matrices = [weights for weights in encoder.stack.parameters() if weights.ndim == 2]
        others = [weights for weights in encoder.parameters() if all(weights is not each for each in self._matrices)]
        self._adam = torch.optim.Adam(others, rate, betas=(0.9, 0.98), fused=True)
        self._velocities = [torch.zeros_like(weights) for weights in self._matrices]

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
        with torch.no_grad():
            for weights, velocity in zip(self._matrices, self._velocities, strict=True):
                assert weights.grad is not None
                velocity.mul_(_MOMENTUM).add_(weights.grad)
                weights.sub_(_orthogonalize(weights.grad + _MOMENTUM * velocity), alpha=rate * _MATRIX_RATE)


def _orthogonalize(matrix: Tensor) -> Tensor:
    """Return `matrix` with its singular values moved close to 1, by Newton-Schulz iteration."""
    if matrix.shape[0] > matrix.shape[1]:
        return _orthogonalize(matrix.T).T
    a, b, c = _QUINTIC
    x: Tensor = matrix / (matrix.norm() + 1e-7)
    for _ in range(5):
        gram = x @ x.T
        x = torch.addmm(x, torch.addmm(gram, gram, gram, beta=b, alpha=c), x, beta=a)
    return x
