"""The error of a network whose training diverged. Importing this module needs no PyTorch."""

from typing import TYPE_CHECKING

from ..runtime.errors import NgramkitError

if TYPE_CHECKING:
    from ..models.neural import NeuralModel


class DivergedError(NgramkitError):
    """The loss stopped being a number."""

    #: The model of the best epoch, if any was finished.
    best: "NeuralModel | None" = None
