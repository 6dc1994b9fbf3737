"""The one way in which text is read, whether from files, a pipe or Python, and whether here or on a worker."""

import os
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import chain, islice
from typing import Any, NamedTuple

from ..runtime.compression import has_stray_bzip2_end
from ..runtime.errors import NgramkitError, UsageError, warn
from ..runtime.inputs import require_file
from ..runtime.outputs import PathName
from .blocks import Block, count_lines
from .framing import Framing
from .mistakes import START_BYTES, warn_of_text, warn_of_word_list
from .readers.base import WORD_LIST, FilePart, RecordBatch, TextOptions
from .readers.json_lines import JsonBatch
from .readers.sentences import iterate_text, sentence_blocks
from .readers.table import reader_for

#: A path; or an iterable of sentences, each a string or a list of tokens; or an iterable of `Path`s.
Text = PathName | Iterable[str] | Iterable[Sequence[str]] | Iterable[os.PathLike[str]]


class File(os.PathLike[str]):
    """A name that is marked as a file's, rather than a sentence. `pathlib` would turn `./-` into `-`."""

    def __init__(self, name: PathName) -> None:
        self._name = os.fspath(name)

    def __fspath__(self) -> str:
        return self._name


class TextStart(NamedTuple):
    """What `warn_of_mistakes` needs to know of a file, in a form that a worker can send."""

    block: Block
    #: Whether bytes follow the last bzip2 stream. A reader warns of that by itself, but not audibly on a worker.
    has_stray_end: bool = False


@dataclass(frozen=True)
class TextSource:
    """A text, and the options with which to read it. Unless it wraps an iterator, it pickles."""

    options: TextOptions
    files: tuple[FilePart, ...] = ()
    #: What a Python caller gave in place of files.
    sentences: Iterable[Any] = ()
    #: All the records, once `held` has read them.
    records_read: tuple[RecordBatch, ...] | None = None
    #: Whether to warn of a file that looks like something other than was asked for.
    warns: bool = True

    @classmethod
    def of(cls, text: Text, options: TextOptions) -> "TextSource":
        """Wrap what a public function was given as text. Nothing is opened yet."""
        items = iterate_text([File(text)] if isinstance(text, str | os.PathLike) else text)
        head = list(islice(items, 1))
        if head and isinstance(head[0], os.PathLike):
            return cls(options, tuple(FilePart(name, _shown(name)) for name in map(_file_name, [*head, *items])))
        if not isinstance(text, list | tuple):
            return cls(options, sentences=chain(head, items))
        if text and all(isinstance(each, str) and os.path.isfile(each) for each in text):
            warn(
                "a list of strings is read as sentences, though these name files: for files, pass pathlib.Path objects"
            )
        return cls(options, sentences=text)

    @property
    def name(self) -> str:
        """What a message calls the text."""
        return self.files[0].name if len(self.files) == 1 else "the text"

    @property
    def paths(self) -> list[str]:
        return [part.path for part in self.files]

    @property
    def framing(self) -> Framing:
        return self.options.framing

    @property
    def can_be_read_twice(self) -> bool:
        return bool(self.files) and all(path != "-" and os.path.isfile(path) for path in self.paths)

    def with_options(self, **changes: Any) -> "TextSource":
        """Return the same text with some options changed."""
        return replace(self, options=replace(self.options, **changes))

    def empty(self) -> NgramkitError:
        """Return the error for a text that turned out to have nothing in it."""
        return NgramkitError(f"{self.name} is empty: it has no sentences")

    def blocks(self, action: str | None) -> Iterator[Block | None]:
        """Yield the sentences in blocks, and a None before each wait for input, as `ordered_map` expects.

        `action` labels the progress bar.
        """
        return (records.sentences() if records else None for records in self.records(action))

    def records(self, action: str | None) -> Iterator[RecordBatch | None]:
        """Yield the records as they are stored, for a caller that copies them or skips the bad ones."""
        if self.records_read is not None:
            yield from self.records_read
        elif not self.files:
            kind = RecordBatch if self.options.field is None else JsonBatch
            for block in sentence_blocks(iter(self.sentences), action):
                if self.warns and block.first_line == 1:
                    self.warn_of_mistakes(TextStart(block._replace(source="the text")))
                yield kind(block, self.options)
        else:
            require_files(self.paths)
            for part in self.files:
                for records in reader_for(part.name, self.options).read(part, action):
                    if records and self.warns and records.block.first_line == 1:
                        self.warn_of_mistakes(TextStart(records.block))
                    yield records

    def held(self) -> "TextSource":
        """Read the text now, and return a source that gives it any number of times."""
        return replace(self, sentences=(), records_read=tuple(filter(None, self.records("reading"))))

    def split(self, size: int) -> tuple[TextStart | None, list["TextSource"]]:
        """Cut the files into sources of about `size` bytes each, for workers to read.

        Also returns the start of the text, for `warn_of_mistakes`: a worker's own warnings would reach nobody.
        """
        quiet = replace(self, warns=False)
        first = next(filter(None, quiet.records(None)), None)
        parts = [each for part in self.files for each in reader_for(part.name, self.options).split(part, size)]
        start = None
        if first:
            block = first.block._replace(text=first.block.text[:START_BYTES])
            start = TextStart(block, any(map(has_stray_bzip2_end, self.paths)))
        return start, [replace(quiet, files=(part,)) for part in parts]

    def count_records(self) -> int:
        """Read the text, and return the number of its records, good or bad."""
        return sum(count_lines(records.block.text) for records in self.records(None) if records)

    def warn_of_mistakes(self, start: TextStart) -> None:
        """Warn if a file starts as another kind of file does, or ends in bytes that are not read."""
        if start.has_stray_end:
            warn(f"{start.block.source} does not end with a bzip2 stream: any other bytes at its end are ignored")
        if self.options.content == WORD_LIST:
            warn_of_word_list(start.block)
        elif self.options.content == "text" and self.options.field is None:
            warn_of_text(start.block)


def require_files(names: Iterable[PathName | None], are_here: bool = True) -> None:
    """Raise if an input does not exist, before the inputs ahead of it are read. Workers look for their own."""
    given = [os.fspath(name) for name in names if name is not None]
    if given.count("-") > 1:
        raise UsageError("two inputs cannot both come from standard input")
    for name in given:
        if are_here:
            require_file(name)


def _file_name(item: object) -> str:
    if not isinstance(item, str | os.PathLike):
        raise NgramkitError(f"a list of files must hold only paths, not {item!r:.40}")
    return str(os.fspath(item))


def _shown(name: str) -> str:
    return "standard input" if name == "-" else name
