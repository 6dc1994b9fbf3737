"""The keyword arguments of `count` and `train`, as types for their overloads."""

from collections.abc import Iterable, Sequence
from typing import Any, TypedDict

from ..corpora.selection import WordList
from ..corpora.text_source import Text
from ..corpora.tokenizers import Form, Kind
from ..runtime.memory import Size
from ..runtime.outputs import PathName
from .job import SavedCounts


class CountSettings(TypedDict, total=False):
    tokenizer: Kind | None
    lowercase: bool
    normalize: Form | None
    vocab: WordList | None
    keep_blank_lines: bool
    skip_symbols: bool
    encoding: str
    threads: int | None
    memory: Size | None
    temp_dir: PathName | None
    scheduler: Any


class TrainSettings(CountSettings, total=False):
    k: float | None
    dev: Text | None
    prune: Sequence[int]
    counts: SavedCounts | Iterable[SavedCounts]
    min_count: int | None
    max_vocab: int | None
    compact: bool
    to: str | None


class NetworkSettings(TrainSettings, total=False):
    preset: str | None
    epochs: int | None
    width: int | None
    layers: int | None
    heads: int | None
    context: int | None
    batch_size: int | None
    learning_rate: float | None
    dropout: float | None
    weight_decay: float | None
    samples: int | None
    seed: int | None
    device: str | None
    checkpoint: PathName | None
