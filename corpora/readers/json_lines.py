"""JSON Lines: an object on each line, one of whose fields holds a document."""

from ...runtime.arrays import Int64s
from ...runtime.errors import quoted, setting
from .base import MARKED, TAKEN, UNDECODABLE, Documents, ParsedBatch
from .json_syntax import fault_of, field_texts
from .plain_text import PlainText


class JsonBatch(ParsedBatch):
    """Lines of JSON, each of which is parsed to find its document."""

    def documents(self, starts: Int64s) -> Documents:
        lines, options = super().documents(starts), self.options
        found = field_texts(lines.text, starts, options.field or "", options.new_field, options.join_lines)
        found.statuses[lines.statuses == UNDECODABLE] = UNDECODABLE
        return found

    def fault(self, record: bytes, status: int) -> str:
        if status == TAKEN:
            name = quoted(self.options.new_field or "")
            return f"the record already has the field {name}: name another with {setting('score_field')}"
        if status in (MARKED, UNDECODABLE):
            return super().fault(record, status)
        return fault_of(record, self.options.field or "")


class JsonLines(PlainText):
    """Reads JSON Lines, which are opened and cut into blocks as plain text is."""

    records = JsonBatch
    has_fields = True
