"""Save and load back-off models, as `.ngk` or as ARPA."""

import operator
from collections.abc import Iterator
from itertools import pairwise
from typing import Any, cast

import numpy as np

from ..runtime.arrays import MAX_INDEX, Array
from ..runtime.errors import NgramkitError
from ..runtime.inputs import MODEL_MAGIC
from ..runtime.outputs import PathName, is_standard_output, suffixes
from .archive import Archive, Contents, contents_with, write_archive
from .levels import Compact, Level, as_compact, as_records, as_tables
from .model import BackoffModel
from .packing import BLOCK, Packed, Quantized, decode
from .records import WIDTH, Records
from .trie import MAX_ORDER


def wants_arpa(path: PathName, compact: bool) -> bool:
    """Whether the name asks for ARPA, which has no compact form."""
    is_arpa = is_standard_output(path) or suffixes(path)[0] == ".arpa"
    if is_arpa and compact:
        raise NgramkitError("ARPA has no compact form: write a .ngk file, or drop --compact")
    return is_arpa


def refuse_arpa(path: PathName) -> None:
    if wants_arpa(path, False):
        raise NgramkitError("a neural network has no ARPA form, since it stores no n-grams: write a .ngk file")


def save_model(model: BackoffModel, path: PathName, compact: bool, quiet: bool = False) -> None:
    as_arpa = wants_arpa(path, compact)
    verify_model(model)  # Or damage would get new checksums.
    if as_arpa:
        from .arpa_writer import write_arpa

        write_arpa(model, path, quiet)
    else:
        write_archive(path, MODEL_MAGIC, contents_of(model, compact))


def contents_of(model: BackoffModel, compact: bool) -> Contents:
    levels = model.levels
    if model.is_compact != compact:
        levels = (as_compact if compact else as_records)(as_tables(levels))
    arrays = dict(pair for n, level in enumerate(levels, 1) for pair in _arrays_of(str(n), level))
    header = header_of(compact, model.ngram_counts, model.is_distribution, dict(model.training))
    return contents_with(model.vocabulary, model.tokenizer, header, arrays)


def header_of(compact: bool, sizes: list[int], is_distribution: bool, training: dict[str, Any]) -> dict[str, Any]:
    shape = {"kind": "backoff", "compact": compact, "ngrams": sizes}
    return shape | {"is_distribution": is_distribution, "training": training}


def verify_model(model: BackoffModel) -> None:
    """Check a mapped model's checksums, and all that kernels other than scoring take on trust."""
    if archive := model.archive:
        archive.verify()
        for n, (lower, level) in enumerate(pairwise(model.levels), 2):
            archive.require_offsets(_whole(lower.columns()[3], lower.size + 1), level.size, f"order {n}")
            archive.require_ids(_whole(level.columns()[0], level.size), len(model.vocabulary), f"order {n}")


def _whole(column: Any, size: int) -> Array:
    return column if isinstance(column, np.ndarray) else decode(column, 0, size)


def _arrays_of(name: str, column: Any) -> Iterator[tuple[str, Array]]:
    if isinstance(column, np.ndarray):
        yield name, column
    elif isinstance(column, tuple):
        for field, part in cast(Any, column)._asdict().items():
            yield from _arrays_of(f"{name}.{field}", part)


def mapped_model(archive: Archive) -> BackoffModel:
    with archive.interpreting():
        header, vocabulary = archive.header, archive.vocabulary()
        sizes = [operator.index(size) for size in header["ngrams"]]
        is_sane = 0 < len(sizes) <= MAX_ORDER and sizes[0] == len(vocabulary)
        archive.require(is_sane and 0 <= min(sizes) <= max(sizes) <= MAX_INDEX, "its orders make no sense")
        mapped = _mapped_compact if header["compact"] else _mapped_records
        levels = [mapped(archive, n, *sizes[n - 1 : n + 1]) for n in range(1, len(sizes) + 1)]
        archive.require(all(level.size or not level.next_size for level in levels), "an order is missing")
        training, is_distribution = dict(header["training"]), bool(header["is_distribution"])
        return BackoffModel(vocabulary, archive.tokenizer(), levels, training, is_distribution, archive)


def _mapped_records(archive: Archive, n: int, size: int, next_size: int | None = None) -> Level:
    shift = 1 if next_size is None else 2
    slots = archive.array(f"{n}.slots", np.int32)
    archive.require(n == 1 or (len(slots) and len(slots) % WIDTH == 0), f"{n}.slots has the wrong length")
    return Records(archive.array(f"{n}.ints", np.int32, (size + 1) << shift), shift, slots, size, next_size or 0)


def _mapped_compact(archive: Archive, n: int, size: int, next_size: int | None = None) -> Level:
    def packed(name: str, length: int) -> Packed:
        bits = archive.array(f"{n}.{name}.bits", np.uint8)
        archive.require(len(bits) >= 8, f"{n}.{name} is empty")
        return Packed(archive.array(f"{n}.{name}.blocks", np.int64, -(-length // BLOCK) + 1), bits)

    def values(name: str, length: int) -> Any:
        if n == 1:
            return archive.array(f"1.{name}", np.float32, length)
        return Quantized(packed(f"{name}.codes", length), archive.array(f"{n}.{name}.table", np.float32, 256))

    weights, offsets = (0, 0) if next_size is None else (size, size + 1)
    columns = (packed("words", size), values("log_probs", size), values("backoffs", weights))
    return Compact(*columns, packed("next_offsets", offsets), size, next_size or 0)
