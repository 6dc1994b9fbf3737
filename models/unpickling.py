"""Unpickle a model that was pickled as the path of its file, which may since have gone or changed."""

from collections.abc import Callable
from typing import Any, NoReturn

from ..runtime.errors import NgramkitError


def opened_or_unusable(open_model: Callable[..., object], *arguments: Any) -> object:
    """Return `open_model(*arguments)`. In a child process, a failure is put off until the model is used."""
    import multiprocessing

    try:
        return open_model(*arguments)
    except NgramkitError as error:
        if multiprocessing.parent_process() is None:
            raise
        return _UnusableModel(error)


class _UnusableModel:
    """Raises an error at its first use. A pool whose worker fails to unpickle a task would wait for it for ever."""

    def __init__(self, error: NgramkitError) -> None:
        self._error = error

    def __getattr__(self, name: str) -> NoReturn:
        raise self._error
