"""The table of input formats. A reader's module is imported when a file first needs it."""

from importlib import import_module
from typing import NamedTuple

from ...runtime.errors import UsageError, setting
from ...runtime.outputs import suffixes
from .base import Reader, TextOptions


class InputFormat(NamedTuple):
    #: A module of this folder, and the `Reader` in it.
    module: str
    reader: str
    #: The endings of file names that select it, before any ending such as `.gz`.
    suffixes: tuple[str, ...] = ()


INPUT_FORMATS = {
    "text": InputFormat("plain_text", "PlainText"),
    "jsonl": InputFormat("json_lines", "JsonLines"),
}


def reader_for(name: str, options: TextOptions) -> Reader:
    """Return the reader that the file's name selects; or else that of JSON Lines with a field, and of text without."""
    fallback, suffix = INPUT_FORMATS["text" if options.field is None else "jsonl"], suffixes(name)[0]
    chosen = next((each for each in INPUT_FORMATS.values() if suffix in each.suffixes), fallback)
    reader: Reader = getattr(import_module("." + chosen.module, __package__), chosen.reader)(options)
    if options.field is not None and not reader.has_fields:
        raise UsageError(f"the records of {name} have no fields: drop {setting('field')}")
    return reader
