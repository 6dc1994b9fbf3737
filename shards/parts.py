"""Ranges of whole lines of a file, which a worker can read on its own."""

import codecs
from collections.abc import Iterator
from typing import NamedTuple

from ..corpora import readers
from ..corpora.readers import MAX_LINE_BYTES, Block, count_lines, read_lines, read_text, utf8_fault
from ..runtime.errors import error_at
from ..runtime.inputs import COUNTS, reading

PART_BYTES = 32 << 20


class Part(NamedTuple):
    #: As the workers open it, and as messages call it.
    path: str
    name: str
    #: What the file's first bytes say that it is. None for text.
    kind: str | None = None
    #: With no `stop`, the part is the whole file, which may be compressed or in any encoding.
    start: int = 0
    stop: int | None = None
    first_line: int = 1

    def blocks(self, encoding: str, validate: bool = True, as_text: bool = True) -> Iterator[Block]:
        """Unless `as_text`, lines that look like ARPA or counts are let through."""
        if self.stop is None:
            for block in _whole(self.path, encoding, validate, as_text):
                yield block._replace(source=self.name)
            return
        line = self.first_line
        for text in self.chunks():
            if validate and (fault := utf8_fault(text)):
                raise error_at(self.name, line + text.count(b"\n", 0, fault[0]), fault[1])
            yield Block(text, self.name, line)
            line += count_lines(text)

    def chunks(self) -> Iterator[bytes]:
        """The lines that start within the range."""
        assert self.stop is not None
        with open(self.path, "rb") as file:
            if self.start:
                file.seek(self.start - 1)
                file.readline(self.stop - self.start + 1)
            elif file.read(len(codecs.BOM_UTF8)) != codecs.BOM_UTF8:
                file.seek(0)
            while text := file.read(max(min(readers.BLOCK_BYTES, self.stop - file.tell()), 0)):
                rest = b"" if text.endswith(b"\n") else file.readline(MAX_LINE_BYTES + 1)
                if len(rest) > MAX_LINE_BYTES:
                    raise error_at(self.name, self.first_line, f"a line from here on is over {MAX_LINE_BYTES:,} bytes")
                text += rest
                yield text if text.endswith(b"\n") else text + b"\n"


def cut(part: Part, encoding: str, as_text: bool, part_bytes: int) -> Iterator[list[Part]]:
    """Check the start of a whole file as any reader does, and cut it if it is plain UTF-8 with LF in it."""
    with reading(part.path) as source:
        size, kind = source.size, source.kind
    if kind == COUNTS and not as_text:
        yield [part._replace(kind=kind)]
        return
    first = next(_whole(part.path, encoding, False, as_text), None)
    if first and size and codecs.lookup(encoding).name == "utf-8":
        with open(part.path, "rb") as file:
            if b"\n" in file.read(1 << 20):
                starts = range(0, size, part_bytes)
                yield [part._replace(start=start, stop=min(start + part_bytes, size)) for start in starts]
                return
    yield [part]


def lines_in(part: Part) -> Iterator[int]:
    yield 0 if part.stop is None else sum(map(count_lines, part.chunks()))


def _whole(path: str, encoding: str, validate: bool, as_text: bool) -> Iterator[Block]:
    if as_text:
        yield from filter(None, read_text(path, encoding, None, validate))
        return
    with reading(path) as source:
        if source.kind:
            raise source.refuse("counts")
        yield from filter(None, read_lines(source, encoding, None, validate=validate))
