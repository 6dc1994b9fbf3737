"""JSON Lines: an object on each line, some of whose fields hold a document."""

import json
from typing import Any

import numpy as np

from ...runtime.errors import error_at, quoted
from ..blocks import line_starts
from .base import BROKEN, GOOD, MISSING_FIELD, NOT_TEXT, TAKEN, UNDECODABLE, Documents, ParsedBatch, taken
from .fields import FieldValues, documents_of, find, lacks, mapping_members
from .json_syntax import id_lists, read_field
from .plain_text import PlainText

_KINDS = {bool: "true or false", float: "a number", int: "a number", list: "a list", dict: "an object"}


class JsonBatch(ParsedBatch):
    """Lines of JSON, each of which is parsed to find its document."""

    def documents(self) -> Documents:
        lines, statuses = super().documents()
        fields = [self._values(lines.text, name) for name in self.options.fields]
        for each in fields:
            each.statuses[statuses == UNDECODABLE] = UNDECODABLE
        return documents_of(self, fields, is_utf8=True)

    def identifiers(self) -> list[bytes]:
        text, name = self.block.text, self.options.id_field or ""
        found = read_field(text, self.starts, name)
        for record in np.flatnonzero(found.strings.statuses == MISSING_FIELD)[:1].tolist():
            raise error_at(self.source, self.first + record, fault_of(self.line(record), (name,)))
        return [text[start:end] or b"null" for start, end in found.bounds.tolist()]

    def fault(self, record: int, status: int) -> str:
        if status in (BROKEN, MISSING_FIELD, NOT_TEXT):
            return fault_of(self.line(record), self.options.fields)
        if status == TAKEN:
            line = self.line(record)
            found = {name: read_field(line, line_starts(line), name).bounds for name in self.options.new_fields}
            return taken(max(found, key=lambda name: found[name].any()))
        return super().fault(record, status)

    def _values(self, text: bytes, name: str) -> FieldValues:
        """Return a field's strings or, if no record has one there, its lists of token ids."""
        found = read_field(text, self.starts, name, self.options.new_fields)
        statuses = found.strings.statuses
        return found.strings if GOOD in statuses or NOT_TEXT not in statuses else id_lists(text, found)


class JsonLines(PlainText):
    """Reads JSON Lines, which are opened and cut into blocks as plain text is."""

    records = JsonBatch
    has_fields = True


def fault_of(line: bytes, fields: tuple[str, ...]) -> str:
    """Return the reason why a line is BROKEN, MISSING_FIELD or NOT_TEXT."""
    text = line.decode("utf-8-sig").rstrip("\r\n")
    try:
        # A file that is one JSON value, printed over many lines, starts with a bracket alone.
        record = None if text.strip() in ("[", "{") else json.loads(text, parse_int=_whole_number)
    except json.JSONDecodeError as error:
        cause = f"{error.msg[0].lower()}{error.msg[1:].removesuffix(' at')} at column {error.pos + 1}"
        return f"the line is not one JSON record ({cause})"
    except RecursionError:
        return f"the line is not a JSON record with text in {quoted(fields[0])}"
    if not isinstance(record, dict):
        return "the line is not a JSON object: JSON Lines has a whole object on each line"
    causes = []
    for name in fields:
        if (keys := find(record, name, mapping_members)) is None:
            return f"the record {lacks(name, record)}"
        value: Any = record
        for key in keys:
            value = value[key]
        if type(value) in _KINDS:
            are_ids = isinstance(value, list) and all(type(each) is int for each in value)
            advice = (
                f": name one of its fields, as in {quoted(name + '.' + next(iter(value)))}" if _is_record(value) else ""
            )
            causes.append((are_ids, f"the field {quoted(name)} holds {_KINDS[type(value)]}, not a string{advice}"))
    # A list of ids is at fault only if nothing else is: other records must then hold strings.
    return min(causes, key=lambda each: each[0])[1] if causes else f"the record has no text in {quoted(fields[0])}"


def _is_record(value: object) -> bool:
    return isinstance(value, dict) and bool(value)


def _whole_number(digits: str) -> int:
    """Stand in for `int`, which refuses very long numbers. Only the type matters here."""
    return 0
