"""Save and load back-off models, as `.ngk` or as ARPA."""

from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import numpy as np

from ..runtime.arrays import MAX_INDEX, Array
from ..runtime.errors import NgramkitError
from ..runtime.inputs import MODEL, MODEL_MAGIC, Input
from ..runtime.outputs import PathName, is_standard_output, suffixes
from ..runtime.threads import run_all
from .archive import Archive, write_archive
from .model import BackoffModel, Level
from .packing import BLOCK, Packed, Quantized, decode, pack, quantize
from .trie import MAX_ORDER, Rows, indexed_rows, unigram_rows

_PROBABILITY_BITS = 8
_BACKOFF_BITS = 6


def wants_arpa(path: PathName, compact: bool) -> bool:
    """Whether the name asks for ARPA, which has no compact form."""
    is_arpa = is_standard_output(path) or suffixes(path)[0] == ".arpa"
    if is_arpa and compact:
        raise NgramkitError("ARPA has no compact form: write a .ngk file, or drop --compact")
    return is_arpa


def save_model(model: BackoffModel, path: PathName, compact: bool, quiet: bool = False) -> None:
    as_arpa = wants_arpa(path, compact)
    verify_model(model)  # Or damage would get new checksums.
    if model.is_compact != compact:
        model = _compacted(model) if compact else _expanded(model)
    if as_arpa:
        from .arpa_writer import write_arpa

        write_arpa(model, path, quiet)
        return
    arrays = {}
    for n, (rows, log_probs, backoffs) in enumerate(model.levels, 1):
        columns = {"log_probs": log_probs, "backoffs": backoffs}
        if n > 1:
            columns |= {"offsets": rows.offsets, "words": rows.words, "slots": rows.slots}
        for name, column in columns.items():
            arrays.update(_arrays_of(f"{n}.{name}", column))
    meta = {
        "kind": "backoff",
        "ngrams": model.ngram_counts,
        "is_distribution": model.is_distribution,
        "training": dict(model.training),
    }
    write_archive(path, MODEL_MAGIC, model.vocabulary, model.tokenizer, meta, arrays)


def read_model(source: Input, encoding: str) -> BackoffModel:
    """The file's content, not its name, tells which format it has."""
    if source.kind == MODEL:
        return _mapped_model(Archive(source))
    if source.kind:
        raise source.refuse("a .ngk or ARPA model")
    from .arpa_reader import read_arpa

    return read_arpa(source, encoding)


def verify_model(model: BackoffModel) -> None:
    """Check a mapped model's checksums, and all that kernels other than scoring take on trust."""
    if archive := model.archive:
        archive.verify()
        for n, (lower, level) in enumerate(zip(model.levels, model.levels[1:], strict=False), 2):
            rows = level.rows
            archive.require_offsets(decode(rows.offsets, 0, lower.rows.size + 1), rows.size, f"order {n}")
            archive.require_ids(decode(rows.words, 0, rows.size), len(model.vocabulary), f"order {n}")


def _arrays_of(name: str, column: Any) -> Iterator[tuple[str, Array]]:
    if isinstance(column, np.ndarray):
        yield name, column
    else:
        for field, part in column._asdict().items():
            yield from _arrays_of(f"{name}.{field}", part)


def _mapped_model(archive: Archive) -> BackoffModel:
    def column(name: str, dtype: Any, length: int) -> Any:
        if name in archive.header["arrays"]:
            return archive.array(name, dtype, length)
        if dtype is np.float32:
            return Quantized(
                column(f"{name}.codes", np.int32, length), archive.array(f"{name}.table", dtype, 256)
            )
        bits = archive.array(f"{name}.bits", np.uint8)
        archive.require(len(bits) >= 8, f"{name} is empty")
        return Packed(archive.array(f"{name}.blocks", np.int64, -(-length // BLOCK) + 1), bits)

    with archive.interpreting():
        header, vocabulary = archive.header, archive.vocabulary()
        if header["kind"] != "backoff":
            raise NgramkitError(f"{archive.name} holds a kind of model that needs a newer ngramkit")
        sizes = [range(MAX_INDEX + 1).index(size) for size in header["ngrams"]]
        archive.require(
            0 < len(sizes) <= MAX_ORDER and sizes[0] == len(vocabulary), "its orders make no sense"
        )
        levels = []
        for n, size in enumerate(sizes, 1):
            if n == 1:
                rows = unigram_rows(size)
            else:
                offsets = column(f"{n}.offsets", np.int32, sizes[n - 2] + 1)
                rows = Rows(
                    offsets, column(f"{n}.words", np.int32, size), size, archive.array(f"{n}.slots", np.int32)
                )
            backoffs = column(f"{n}.backoffs", np.float32, size if n < len(sizes) else 0)
            levels.append(Level(rows, column(f"{n}.log_probs", np.float32, size), backoffs))
        training, is_distribution = dict(header["training"]), bool(header["is_distribution"])
        return BackoffModel(vocabulary, archive.tokenizer(), levels, training, is_distribution, archive)


def _compacted(model: BackoffModel) -> BackoffModel:
    """Unigrams stay exact: they are few, and every token that backs off reads one."""

    def compacted(level: Level) -> Level:
        rows = Rows(pack(level.rows.offsets), pack(level.rows.words), level.rows.size, np.empty(0, np.int32))
        return Level(
            rows, quantize(level.log_probs, _PROBABILITY_BITS), quantize(level.backoffs, _BACKOFF_BITS)
        )

    return replace(model, levels=[model.levels[0], *run_all(compacted, model.levels[1:])], archive=None)


def _expanded(model: BackoffModel) -> BackoffModel:
    def expanded(n: int) -> Level:
        (rows, log_probs, backoffs), contexts = model.levels[n], model.levels[n - 1].rows.size
        return Level(
            indexed_rows(decode(rows.offsets, 0, contexts + 1), decode(rows.words, 0, rows.size)),
            decode(log_probs, 0, rows.size),
            decode(backoffs, 0, rows.size if n + 1 < model.order else 0),
        )

    return replace(model, levels=[model.levels[0], *run_all(expanded, range(1, model.order))], archive=None)
