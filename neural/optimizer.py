"""Update a network's weights: with AdamW alone, or with Muon for the body's matrices."""

import math
from collections.abc import Mapping

import torch
from torch import Tensor

from .muon import Muon
from .network import Network
from .settings import Schedule

_MOMENTS = ("exp_avg", "exp_avg_sq")
# The size of AdamW's typical change to one weight, as a share of the learning rate. Muon's is scaled to match it.
_TYPICAL_STEP = 0.2


class Optimizer:
    """The optimiser that a schedule names. Weight decay applies to matrices and embeddings."""

    def __init__(self, network: Network, schedule: Schedule) -> None:
        named = dict(network.named_parameters())
        self._matrices = {
            name: each
            for name, each in named.items()
            if schedule.optimizer == "muon" and each.ndim == 2 and "weight" in name
        }
        self._others = {name: each for name, each in named.items() if name not in self._matrices}
        scales = [_TYPICAL_STEP * math.sqrt(max(each.shape)) for each in self._matrices.values()]
        self._muon = Muon(list(self._matrices.values()), scales, schedule.weight_decay)
        groups = [
            {"params": [each for each in self._others.values() if (each.ndim > 1) == decays], "weight_decay": decay}
            for decays, decay in ((True, schedule.weight_decay), (False, 0.0))
        ]
        self._adam = torch.optim.AdamW(groups, betas=(0.9, 0.99), fused=True)
        for each in self._others.values():
            self._adam.state[each] = {moment: torch.zeros_like(each) for moment in _MOMENTS}
        self.set_steps(0)

    def step(self, rate: float) -> None:
        """Update the weights once from their gradients, at this learning rate."""
        for group in self._adam.param_groups:
            group["lr"] = rate
        self._adam.step()
        self._muon.step(rate)

    def tensors(self) -> dict[str, Mapping[str, Tensor]]:
        """Return what the optimiser remembers, by kind and by the weights' names. These are not copies."""
        state = self._adam.state
        moments = {kind: {name: state[each][kind] for name, each in self._others.items()} for kind in _MOMENTS}
        return {**moments, "velocity": dict(zip(self._matrices, self._muon.velocities, strict=True))}

    def set_steps(self, steps: int) -> None:
        """Say how many steps the `tensors` have been through."""
        for each in self._others.values():
            self._adam.state[each]["step"] = torch.tensor(steps, dtype=torch.float32, device=each.device)
