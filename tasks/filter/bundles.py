"""Take batches of records to the threads, in bundles if they are small: each step has a fixed cost per call."""

from collections.abc import Callable, Iterable, Iterator
from typing import TypeVar

from ...corpora.readers.base import RecordBatch
from ...corpora.readers.bundles import bundled
from ...runtime.errors import NgramkitError
from ...runtime.threads import ordered_map
from .verdicts import Verdicts

T = TypeVar("T")
R = TypeVar("R")


def map_bundles(
    work: Callable[[list[T]], Iterable[R]],
    items: Iterable[T | None],
    batch_of: Callable[[T], RecordBatch | None],
    joins: bool = True,
) -> Iterator[R]:
    """Yield all that `work` gives for each bundle of items, in order, using the threads.

    Without `joins`, each item is a bundle. A None says that the next item may be slow to come, as for `ordered_map`.
    """
    for results in ordered_map(lambda bundle: list(work(bundle)), bundled(items, batch_of, joins)):
        yield from results


def paired(
    batches: Iterable[RecordBatch | None], verdicts: Verdicts, name: str
) -> Iterator[tuple[RecordBatch, Verdicts]]:
    """Yield each batch of a text that is being read for the second time, with its share of the verdicts."""
    done = 0
    for batch in filter(None, batches):
        own = slice(done, done := done + batch.count)
        if done > len(verdicts):
            break
        yield batch, verdicts[own]
    if done != len(verdicts):
        raise changed(name)


def changed(name: str) -> NgramkitError:
    """Return the error for a file that was not the same in both passes."""
    return NgramkitError(f"{name} changed while it was being read")
