"""Take batches of records to the threads, in bundles if they are small: each step has a fixed cost per call."""

import sys
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import replace
from typing import TypeVar

import numpy as np

from ...corpora import lines
from ...corpora.blocks import joined_blocks
from ...corpora.readers.base import Documents, LineBatch, RecordBatch
from ...runtime.errors import NgramkitError
from ...runtime.threads import ordered_map
from .verdicts import Verdicts

T = TypeVar("T")
R = TypeVar("R")

#: What a batch adds to a bundle's size beyond its records, so that a bundle of nearly empty files has an end.
_BATCH_BYTES = 1 << 11


def map_bundles(
    work: Callable[[list[T]], Iterable[R]],
    items: Iterable[T | None],
    batch_of: Callable[[T], RecordBatch | None],
    joins: bool = True,
) -> Iterator[R]:
    """Yield all that `work` gives for each bundle of items, in order, using the threads.

    Without `joins`, each item is a bundle. A None says that the next item may be slow to come, as for `ordered_map`.
    """

    def bundles() -> Iterator[list[T] | None]:
        bundle, size = list[T](), 0
        for item in items:
            if item is not None:
                bundle.append(item)
                own = batch.size if (batch := batch_of(item)) else 0
                size += lines.BLOCK_BYTES if own is None else own + _BATCH_BYTES
            if bundle and (item is None or not joins or 2 * size >= lines.BLOCK_BYTES):
                yield bundle
                bundle, size = [], 0
            if item is None:
                yield None
        if bundle:
            yield bundle

    for results in ordered_map(lambda bundle: list(work(bundle)), bundles()):
        yield from results


def joined_documents(batches: Sequence[RecordBatch]) -> Iterator[Documents]:
    """Yield the documents of some batches in order, and in as few blocks as their forms allow."""
    first = batches[0]
    if len(batches) == 1:
        yield first.documents()
        return
    alike = [each for each in batches if isinstance(each, LineBatch) and type(each) is type(first)]
    if len(alike) == len(batches):  # Lines can be joined before they are parsed.
        text = b"".join(each.block.text for each in alike)
        yield replace(alike[0], block=alike[0].block._replace(text=text)).documents()
        return
    parts = [each.documents() for each in batches]
    statuses, end = np.concatenate([part.statuses for part in parts]), 0
    for block in filter(None, joined_blocks((part.block for part in parts), sys.maxsize)):
        assert block.documents is not None
        yield Documents(block, statuses[end : (end := end + len(block.documents) - 1)])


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
