"""Turn files, pipes and Python iterables into blocks of whole UTF-8 lines."""

import codecs
import os
import re
from collections.abc import Iterable, Iterator, Sequence
from itertools import chain, islice
from typing import Any, NamedTuple, cast

import numpy as np

from ..runtime.arrays import as_bytes
from ..runtime.errors import NgramkitError, error_at, warn
from ..runtime.inputs import Input, reading
from ..runtime.outputs import PathName
from ..runtime.progress import progress

#: A path; or an iterable of sentences, each a string or a list of tokens; or an iterable of `Path`s.
Text = PathName | Iterable[str] | Iterable[Sequence[str]] | Iterable[os.PathLike[str]]

ARPA = "an ARPA model"
SRILM_COUNTS = "a file of n-gram counts"

BLOCK_BYTES = 1 << 21
MAX_LINE_BYTES = 1 << 30
_MEGABYTE = 1 << 20
_ADVICE = "name the file's encoding with --encoding"


class Block(NamedTuple):
    """Whole lines of valid UTF-8, each ending in LF."""

    text: bytes
    source: str
    first_line: int

    def error(self, line: int, cause: str) -> NgramkitError:
        return error_at(self.source, self.first_line + line, cause)


class LongLineError(NgramkitError):
    """`size` is that of the file's longest line from `place` on."""

    def __init__(self, place: str, size: int) -> None:
        super().__init__(f"{place}: lines of up to {size:,} bytes are too long for the memory")
        self.place, self.size = place, size


class File(os.PathLike[str]):
    """A name, marked as a file's rather than a sentence. `pathlib` would turn `./-` into `-`."""

    def __init__(self, name: PathName) -> None:
        self._name = os.fspath(name)

    def __fspath__(self) -> str:
        return self._name


def name_of(text: Text) -> str:
    """What a message calls `text`."""
    only = text[0] if isinstance(text, list) and len(text) == 1 and isinstance(text[0], os.PathLike) else text
    if not isinstance(only, str | os.PathLike):
        return "the text"
    return "standard input" if os.fspath(only) == "-" else os.fspath(only)


def paths_of(text: Text) -> tuple[Text, list[PathName]]:
    """`text` again, in case this has used up an iterator, and the files that it names, if any."""
    items: Iterator[Any] = iter([File(text)] if isinstance(text, str | os.PathLike) else text)
    head = list(islice(items, 1))
    if head and isinstance(head[0], os.PathLike):
        paths = [*head, *items]
        return paths, paths
    return (text if isinstance(text, list | tuple) else chain(head, items)), []


def read_text(
    text: Text, encoding: str, action: str | None, validate: bool = True, longest: int | None = None
) -> Iterator[Block | None]:
    """The lines of `text`. A None comes before each wait for input, as `ordered_map` expects.

    Without `validate`, the caller must look for bytes that are not UTF-8. A file's line of more than `longest` bytes
    raises `LongLineError`, and is never held.
    """
    if isinstance(text, list | tuple) and text and all(isinstance(each, str) and os.path.isfile(each) for each in text):
        warn("a list of strings is read as sentences, though these name files: for files, pass pathlib.Path objects")
    sentences, paths = paths_of(text)
    if not paths:
        yield from _sentence_blocks(iter(cast(Iterable[Any], sentences)), action)
    for path in paths:
        if os.fspath(path) != "-":
            os.stat(path)  # A misspelt last name should not wait for all the files before it.
    for path in paths:
        with reading(path) as source:
            if source.kind:
                raise source.refuse("text")
            for block in read_lines(source, encoding, action, validate=validate, longest=longest):
                if block and (kind := text_format(block)):
                    raise source.refuse("text", kind)
                yield block


def text_format(block: Block) -> str | None:
    """What a file's first lines show it to be, if not plain text."""
    head = block.text[: 1 << 14] if block.first_line == 1 else b""
    if b"\\data\\" in head and re.search(rb"(?m)^[ \t]*\\data\\\s+ngram\s+1\s*=", head):
        return ARPA
    return SRILM_COUNTS if re.search(rb"(?m)^</?s>\t\d+\r?$", head) else None


def read_lines(
    source: Input,
    encoding: str,
    action: str | None,
    advice: str = _ADVICE,
    validate: bool = True,
    longest: int | None = None,
) -> Iterator[Block | None]:
    """Decode `source` and cut it at line ends."""

    def block_of(text: bytes) -> Block:
        if validate and (fault := utf8_fault(text, advice)):
            raise error_at(source.name, line + text.count(b"\n", 0, fault[0]), fault[1])
        return Block(text, source.name, line)

    line = 1
    partial: list[bytes] = []
    partial_size = 0
    try:
        chunks = _with_lf_endings(_as_utf8(_chunks(source, action), encoding))
        for chunk in chunks:
            if chunk is None:
                yield None
                continue
            end = chunk.rfind(b"\n") + 1
            size = partial_size + (chunk.find(b"\n") if end else len(chunk))
            if longest and size > longest:
                size = _longest_line(partial_size, filter(None, chain([chunk], chunks)))
                if size <= MAX_LINE_BYTES:
                    raise LongLineError(f"{source.name}, line {line}", size)
            if size > MAX_LINE_BYTES:
                raise error_at(source.name, line, f"the line is over the limit of {MAX_LINE_BYTES:,} bytes")
            if end:
                text = b"".join([*partial, memoryview(chunk)[:end]])
                partial, partial_size = [], 0
                yield block_of(text)
                line += count_lines(text)
            partial.append(chunk[end:])
            partial_size += len(chunk) - end
    except _Undecodable as error:
        raise error_at(source.name, line, f"{error}: {advice}") from None
    if partial_size:
        yield block_of(b"".join([*partial, b"\n"]))


def _longest_line(begun: int, chunks: Iterable[bytes]) -> int:
    """Of those that span chunks. The first has `begun` bytes already."""
    longest = 0
    for chunk in chunks:
        end = chunk.rfind(b"\n") + 1
        longest = max(longest, begun + (chunk.find(b"\n") if end else len(chunk)))
        begun = len(chunk) - end if end else begun + len(chunk)
        if longest > MAX_LINE_BYTES:
            break
    return longest


def count_lines(text: bytes) -> int:
    return int(np.count_nonzero(as_bytes(text) == 10))


class _Undecodable(Exception):
    pass


def _chunks(source: Input, action: str | None) -> Iterator[bytes | None]:
    with progress(None if os.isatty(source.fileno()) else action, source.size, "B") as advance:
        while chunk := source.read(BLOCK_BYTES):
            yield chunk
            advance(len(chunk))
            if source.may_wait():
                yield None


def _as_utf8(chunks: Iterator[bytes | None], encoding: str) -> Iterator[bytes | None]:
    try:
        "a".encode(encoding)
    except (LookupError, UnicodeError):
        raise NgramkitError(f"'{encoding}' is not a known text encoding") from None
    is_utf8 = codecs.lookup(encoding).name == "utf-8"
    decoder = codecs.getincrementaldecoder(encoding)()
    start = b""
    for chunk in chain(chunks, [b""]):
        if chunk is not None and not is_utf8:
            state = decoder.getstate()
            try:
                chunk = decoder.decode(chunk, final=not chunk).encode()
            except UnicodeError:
                decoder.setstate(state)
                yield _until_fault(decoder, chunk)
                raise _Undecodable(f"the text is not valid {encoding}") from None
        if chunk and len(start) < 4096:
            start += chunk[: 4096 - len(start)]
            # UTF-16 is often valid UTF-8 too, but its spaces and line ends hold NULs.
            if b"\0" in start:
                yield chunk.partition(b"\0")[0] if start.find(b"\0") > start.find(b"\n") + 1 else b""
                raise _Undecodable("the file holds NUL bytes, as UTF-16 text and binary files do")
        yield chunk


def _until_fault(decoder: codecs.IncrementalDecoder, chunk: bytes) -> bytes:
    """What decodes before the first bad byte, so that the error can name its line."""
    good = []
    try:
        for i in range(len(chunk)):
            good.append(decoder.decode(chunk[i : i + 1]).encode())
    except UnicodeError:
        pass
    return b"".join(good)


def _with_lf_endings(chunks: Iterator[bytes | None]) -> Iterator[bytes | None]:
    """Drop a byte-order mark, and turn CR into LF if the first megabyte has the one and not the other."""
    head = b""
    try:
        for chunk in chunks:
            head += chunk or b""
            if b"\n" in head or len(head) >= _MEGABYTE:
                break
    except _Undecodable:
        yield head.replace(b"\r", b"\n")
        raise
    cr_ends_lines = head.find(b"\n", 0, _MEGABYTE) < 0 <= head.find(b"\r", 0, _MEGABYTE)
    for chunk in chain([head.removeprefix(codecs.BOM_UTF8)], chunks):
        yield chunk.replace(b"\r", b"\n") if chunk and cr_ends_lines else chunk


def utf8_fault(text: bytes, advice: str = _ADVICE) -> tuple[int, str] | None:
    """The place of the first byte that is not UTF-8, and a message."""
    if not text.isascii():
        try:
            text.decode()
        except UnicodeDecodeError as error:
            return error.start, f"byte 0x{text[error.start]:02x} is not valid UTF-8: {advice}"
    return None


def _sentence_blocks(sentences: Iterator[Any], action: str | None) -> Iterator[Block]:
    line, wanted = 1, 64
    with progress(action, None, " sentences") as advance:
        while batch := list(islice(sentences, wanted)):
            block = sentence_block(batch, line)
            yield block
            advance(len(batch))
            line += len(batch)
            wanted = min(8 * wanted, 1 + BLOCK_BYTES // 8 * len(batch) // len(block.text))


def sentence_block(sentences: list[Any], first_line: int = 1) -> Block:
    """Exactly one line for each sentence: a line break inside one is white space."""
    try:
        joined = "\n".join(sentences)
    except TypeError:
        sentences = [_as_string(sentence, first_line + i) for i, sentence in enumerate(sentences)]
        joined = "\n".join(sentences)
    try:
        text = joined.encode() + b"\n"
        if count_lines(text) != len(sentences):
            text = "\n".join([sentence.replace("\n", " ") for sentence in sentences]).encode() + b"\n"
    except UnicodeEncodeError as error:
        index = next(i for i, sentence in enumerate(sentences) if joined[error.start] in sentence)
        raise error_at("the sentences", first_line + index, "a lone surrogate is not valid text") from None
    return Block(text, "the sentences", first_line)


def _as_string(sentence: Any, line: int) -> str:
    try:
        return sentence if isinstance(sentence, str) else " ".join(sentence)
    except TypeError:
        cause = f"a sentence must be a string or a list of strings, not {sentence!r:.40}"
        raise error_at("the sentences", line, cause) from None
