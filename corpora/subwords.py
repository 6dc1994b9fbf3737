"""SentencePiece models and Hugging Face's tokenizer.json, through their own libraries."""

import codecs
import functools
import json
import os
import re
from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from itertools import groupby
from typing import Literal

from ..runtime.errors import NgramkitError, import_extra, printable
from ..runtime.inputs import reading
from ..runtime.outputs import PathName
from .wordtable import MARKERS

Library = Literal["sentencepiece", "huggingface"]

MAX_FILE_BYTES = 1 << 28
_SPACES = " \t\v\f\r"
_MARKER = re.compile(rf"(?<![^{_SPACES}\n])({'|'.join(MARKERS)})(?![^{_SPACES}\n])")
_WANTED = "a SentencePiece model or a Hugging Face tokenizer.json"


class Subwords(ABC):
    def split(self, text: str) -> str:
        """The same lines, with spaces between their pieces. Markers that white space surrounds stay whole."""
        lines = [line.rstrip("\r").replace("\r", " ") if line.strip(_SPACES) else "" for line in text.split("\n")]
        with _library_errors("the tokenizer fails on this text"):
            if not any(marker in text for marker in MARKERS):
                return "\n".join(self._spaced(lines))
            # Odd places hold markers, and even ones the stretches of text around them.
            parted = [_MARKER.split(line) for line in lines]
            stretches = [self._trimmed(parts, i) for parts in parted for i in range(0, len(parts), 2)]
            spaced = iter(self._spaced(stretches))
        return "\n".join(" ".join(part if i % 2 else next(spaced) for i, part in enumerate(parts)) for parts in parted)

    def continuation(self, pieces: Sequence[str]) -> str:
        """The text of pieces that follow others. It starts with a space if they start a word."""
        anchor = next(self._pieces(["a"]))
        skipped = len(self._text(anchor))
        runs = ((is_marker, list(run)) for is_marker, run in groupby(pieces, MARKERS.__contains__))
        text = "".join(" ".join(["", *run]) if marks else self._text(anchor + run)[skipped:] for marks, run in runs)
        return " ".join(text.split("\n"))

    def _spaced(self, texts: list[str]) -> list[str]:
        return [" ".join(pieces).replace("\n", " ") for pieces in self._pieces(texts)]

    def _trimmed(self, parts: list[str], i: int) -> str:
        """The white space that sets a marker apart is not text, but for that between `<unk>` and the next word."""
        stretch = parts[i].rstrip(_SPACES) if i + 1 < len(parts) else parts[i]
        if i and not (self._needs_space and parts[i - 1] == MARKERS[0] and stretch.strip(_SPACES)):
            return stretch.lstrip(_SPACES)
        return stretch

    #: Whether a word's first piece differs from a text's first piece unless the space before it is kept.
    _needs_space = False

    @abstractmethod
    def _pieces(self, texts: list[str]) -> Iterator[list[str]]: ...

    @abstractmethod
    def _text(self, pieces: list[str]) -> str: ...


class _SentencePiece(Subwords):
    def __init__(self, content: bytes) -> None:
        self._processor = import_extra("sentencepiece", "subword").SentencePieceProcessor()
        self._processor.load_from_serialized_proto(content)

    def _pieces(self, texts: list[str]) -> Iterator[list[str]]:
        yield from self._processor.encode(texts, out_type=str, num_threads=1)

    def _text(self, pieces: list[str]) -> str:
        return str(self._processor.decode_pieces(pieces))


class _HuggingFace(Subwords):
    _needs_space = True

    def __init__(self, content: bytes) -> None:
        # These settings serve a network's training. Here they would lose text, or give it random pieces.
        settings = json.loads(content) | {"truncation": None, "padding": None}
        if "dropout" in settings["model"]:
            settings["model"]["dropout"] = None
        tokenizer = import_extra("tokenizers", "subword").Tokenizer.from_str(json.dumps(settings))
        self._is_compiled = hasattr(tokenizer, "compile")  # From tokenizers 1.0.
        self._tokenizer = tokenizer.compile() if self._is_compiled else tokenizer

    def _pieces(self, texts: list[str]) -> Iterator[list[str]]:
        if self._is_compiled:
            return (self._tokenizer.tokenize(text, add_special_tokens=False) for text in texts)
        return (self._tokenizer.encode(text, add_special_tokens=False).tokens for text in texts)

    def _text(self, pieces: list[str]) -> str:
        ids = [number for number in map(self._tokenizer.token_to_id, pieces) if number is not None]
        return str(self._tokenizer.decode(ids, skip_special_tokens=False))


@functools.lru_cache(maxsize=8)
def subwords_of(library: str, content: bytes) -> Subwords:
    """Cached here rather than on a `Tokenizer`, which then pickles as plain data."""
    with _library_errors(f"the {library} tokenizer does not load"):
        return (_SentencePiece if library == "sentencepiece" else _HuggingFace)(content)


def read_tokenizer_file(path: PathName) -> tuple[Library, bytes]:
    """The content, not the name, tells which library a file is for."""
    if os.path.getsize(path) > MAX_FILE_BYTES:
        raise NgramkitError(f"{os.fspath(path)} is over the limit of {MAX_FILE_BYTES:,} bytes for a tokenizer")
    with reading(os.path.join(os.curdir, path) if path == "-" else path) as source:
        if source.kind:
            raise source.refuse(_WANTED)
        content = bytearray()
        while len(content) <= MAX_FILE_BYTES and (chunk := source.read(1 << 24)):
            content += chunk
    content = content.removeprefix(codecs.BOM_UTF8)
    library: Library = "huggingface" if re.match(rb'\s*\{\s*"', content) else "sentencepiece"
    try:
        subwords_of(library, bytes(content))
    except NgramkitError as error:
        if isinstance(error.__cause__, ImportError):
            raise
        cause = f": {error}" if library == "huggingface" else ""  # SentencePiece gives only a line of its C++.
        raise NgramkitError(f"{source.name} is not {_WANTED}{cause}") from None
    return library, bytes(content)


@contextmanager
def _library_errors(what: str) -> Iterator[None]:
    try:
        yield
    except (NgramkitError, MemoryError):
        raise
    except Exception as error:  # The libraries raise many kinds, a bare Exception among them.
        cause = f"it has no {error}" if isinstance(error, KeyError) else str(error)
        raise NgramkitError(f"{what} ({printable(cause.strip())[:160]})") from None
