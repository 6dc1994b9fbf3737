"""Save and resume a training run. A checkpoint is the model file of the best epoch so far, with more arrays."""

import os
from dataclasses import dataclass
from typing import Any

import torch

from ..models.neural import NeuralModel, flat_arrays, mapped_network, tensors_in
from ..neural.network import Network
from ..ngram.archive import Archive, Contents, write_archive
from ..runtime.errors import NgramkitError
from ..runtime.inputs import MODEL, MODEL_MAGIC, reading
from ..runtime.outputs import PathName

_MOMENTS = ("exp_avg", "exp_avg_sq")


@dataclass
class TrainingRun:
    """All that changes while a network trains."""

    network: Network
    optimizer: torch.optim.Optimizer
    #: The settings and the texts' digests. A run resumes only from a checkpoint with the same.
    identity: dict[str, Any]
    step: int = 0
    #: The held-out perplexity after each epoch.
    curve: tuple[float, ...] = ()
    #: The model after the best finished epoch.
    best: NeuralModel | None = None

    def save(self, path: PathName, model: NeuralModel) -> None:
        """Write `model` to a file, with the state of the run beside its weights."""
        header, arrays = model.contents()
        arrays |= flat_arrays("run.weights", self.network.state_dict())
        for moment in _MOMENTS:
            tensors = {name: self.optimizer.state[each][moment] for name, each in self.network.named_parameters()}
            arrays |= flat_arrays(f"run.{moment}", tensors)
        run = {"identity": self.identity, "step": self.step, "curve": self.curve, "has_best": self.best is not None}
        write_archive(path, MODEL_MAGIC, Contents(header | {"run": run}, arrays))

    def resume(self, path: PathName) -> None:
        """Take the state in a checkpoint, or raise if it is damaged or comes from another run."""
        name = os.fspath(path)
        with reading(path) as source:
            archive = Archive(source) if source.kind == MODEL else None
        if archive is None or "run" not in archive.header:
            raise NgramkitError(f"{name} is not a checkpoint: move it out of the way")
        archive.verify()
        with archive.interpreting():
            run = archive.header["run"]
            if changed := [key for key, value in self.identity.items() if run["identity"].get(key) != value]:
                raise NgramkitError(
                    f"{name} is from a run that differs in its {', '.join(changed)}: "
                    "repeat that command to resume, or remove the file to start again"
                )
            self.step, self.curve = int(run["step"]), tuple(map(float, run["curve"]))
            self.best = mapped_network(archive) if run["has_best"] else None
            self.network.load_state_dict(tensors_in(archive, "run.weights", self.network.state_dict()))
            parameters = dict(self.network.named_parameters())
            moments = {moment: tensors_in(archive, f"run.{moment}", parameters) for moment in _MOMENTS}
        for key, each in parameters.items():
            self.optimizer.state[each] = {moment: moments[moment][key].to(each.device) for moment in _MOMENTS}
            self.optimizer.state[each]["step"] = torch.tensor(self.step, dtype=torch.float32, device=each.device)
