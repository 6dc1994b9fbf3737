"""Muon (Jordan and others, 2024): an optimiser for matrices, which moves each equally far in all directions."""

from collections.abc import Sequence

import torch
from torch import Tensor

_MOMENTUM = 0.9
# Keller Jordan's quintic, which drives every singular value to about 1 in five rounds.
_QUINTIC = (3.4445, -4.775, 2.0315)


class Muon:
    """Updates matrices by their orthogonalised momentum. Each moves by the learning rate times its own scale."""

    def __init__(self, matrices: Sequence[Tensor], scales: Sequence[float], weight_decay: float = 0.0) -> None:
        self._matrices, self._scales, self._weight_decay = matrices, scales, weight_decay
        #: All that it remembers: a tensor for each matrix.
        self.velocities = [torch.zeros_like(weights) for weights in matrices]

    @torch.no_grad()
    def step(self, rate: float) -> None:
        """Update each matrix once, from its gradient."""
        for weights, scale, velocity in zip(self._matrices, self._scales, self.velocities, strict=True):
            assert weights.grad is not None
            velocity.mul_(_MOMENTUM).add_(weights.grad)
            if self._weight_decay:
                weights.mul_(1 - rate * self._weight_decay)
            weights.sub_(_orthogonalize(weights.grad + _MOMENTUM * velocity), alpha=rate * scale)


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
