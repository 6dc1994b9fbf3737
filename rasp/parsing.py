"""Source text to a syntax tree, or to a message with the line, the column and the cause."""

from functools import cache
from importlib.resources import files
from typing import TYPE_CHECKING, Any

from ..runtime.errors import import_extra, quoted
from . import limits
from .nodes import LocatedError

if TYPE_CHECKING:
    from lark import Lark, Tree

_CLOSERS = {"RPAR": "')'", "RSQB": "']'", "RBRACE": "'}'"}
_WORDS = {"SEMICOLON": "';'", "ELSE": "'else'", "COLON": "':'", "LBRACE": "'{'", "COMMA": "','", **_CLOSERS}
_OTHER_WORDS = {"EQUAL": "'='", "IN": "'in'", "LPAR": "'('", "NAME": "a name", "STRING": "a name in double quotes"}
_ADVICE = {
    **dict.fromkeys("'‘’“”", 'strings stand between plain double quotes, as in "a"'),
    '"': "this string has no closing quote on its line",
    "&": "write 'and'",
    "|": "write 'or'",
    "!": "write 'not'",
    "~": "write 'not'",
    ".": "a float has digits on both sides of its point, as in 0.5",
    "\0": "this is not UTF-8 text",
}


class UnfinishedError(LocatedError):
    """The source is right so far, but stops inside a statement."""


def parse(source: str, name: str, first_line: int = 1) -> "Tree[Any]":
    limits.require(len(source), limits.SOURCE_BYTES, name, "bytes")
    parser = _parser()
    from lark import UnexpectedCharacters, UnexpectedToken

    try:
        return parser.parse(source)
    except UnexpectedCharacters as error:
        advice = _ADVICE.get(error.char)
        cause = f"unexpected {quoted(error.char)}" + (f": {advice}" if advice else "")
        raise LocatedError(f"{place(name, first_line - 1 + error.line, error.column)}: {cause}") from None
    except UnexpectedToken as error:
        token, wanted = error.token, _wanted(error.accepts)
        if token.type == "$END":
            where = place(name, first_line - 1 + token.end_line, token.end_column)
            raise UnfinishedError(f"{where}: expected {wanted}, but the text ends") from None
        where = place(name, first_line - 1 + token.line, token.column)
        raise LocatedError(f"{where}: expected {wanted}, not {quoted(token)}") from None


def place(name: str, line: int, column: int) -> str:
    return f"{name}, line {line}, column {column}"


@cache
def _parser() -> "Lark":
    grammar = files(__package__).joinpath("grammar.lark").read_text("utf-8")
    parser: Lark = import_extra("lark", "rasp").Lark(grammar, parser="lalr", propagate_positions=True)
    return parser


def _wanted(accepted: set[str]) -> str:
    """The few tokens that would most likely mend the program. An operator could nearly always follow too."""
    if "DEF" in accepted:
        return "a statement" + (" or 'return'" if "RETURN" in accepted else " or '}'" if "RBRACE" in accepted else "")
    if "NUMBER" in accepted:
        return "a value"
    if accepted == {"COMPARISON"}:
        return "one of == != < <= > >="
    if accepted == {"RBRACE"}:
        return "'}', since 'return' comes last in a function"
    likely = [word for kind, word in _WORDS.items() if kind in accepted]
    return " or ".join(likely or [word for kind, word in _OTHER_WORDS.items() if kind in accepted])
