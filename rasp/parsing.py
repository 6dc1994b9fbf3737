"""Source text to a syntax tree, or to a message with the line, the column and the cause."""

import re
from functools import cache
from importlib.resources import files
from typing import TYPE_CHECKING, Any

from ..runtime.errors import import_extra, quoted
from . import limits
from .nodes import LocatedError

if TYPE_CHECKING:
    from lark import Lark, Tree

# Of the tokens that could come next, the first here is the one that most likely mends the program.
_WANTED = {
    "DEF": "a statement",
    "RETURN": "'return', with which a function ends",
    "NUMBER": "a value",
    "SEMICOLON": "';'",
    "RPAR": "')'",
    "RSQB": "']'",
    "RBRACE": "'}'",
    "ELSE": "'else'",
    "COLON": "':'",
    "LBRACE": "'{'",
    "EQUAL": "'='",
    "COMMA": "','",
    "COMPARISON": "one of == != < <= > >=",
    "LPAR": "'('",
    "NAME": "a name",
    "STRING": "a name in double quotes",
}
_NOT_STATEMENTS = {
    "return": "'return' comes once in a function, as its last statement",
    "if": "RASP has no if statement: write x = a if condition else b;",
    "while": "RASP has no while loop: 'for' runs over a list",
}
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


def parse(source: str, name: str) -> "Tree[Any]":
    limits.require(len(source), limits.SOURCE_BYTES, name, "bytes")
    parser = _parser()
    from lark import UnexpectedCharacters, UnexpectedToken

    try:
        return parser.parse(source)
    except UnexpectedCharacters as error:
        advice = _ADVICE.get(error.char)
        cause = f"unexpected {quoted(error.char)}" + (f": {advice}" if advice else "")
        raise LocatedError(f"{place(name, error.line, error.column)}: {cause}") from None
    except UnexpectedToken as error:
        token, wanted = error.token, _wanted(error.accepts)
        if token.type == "$END":
            where = place(name, token.end_line, token.end_column)
            raise UnfinishedError(f"{where}: expected {wanted}, but the text ends") from None
        where = place(name, token.line, token.column)
        advice = _misplaced_keyword(source[: token.start_pos], error.accepts)
        raise LocatedError(f"{where}: {advice or f'expected {wanted}, not {quoted(token)}'}") from None


def place(name: str, line: int, column: int) -> str:
    return f"{name}, line {line}, column {column}"


@cache
def _parser() -> "Lark":
    grammar = files(__package__).joinpath("grammar.lark").read_text("utf-8")
    parser: Lark = import_extra("lark", "rasp").Lark(grammar, parser="lalr", propagate_positions=True)
    return parser


def _wanted(accepted: set[str]) -> str:
    if accepted == {"COMMA", "IN"}:
        return "'in'"
    return next((word for kind, word in _WANTED.items() if kind in accepted), "something else")


def _misplaced_keyword(before: str, accepted: set[str]) -> str | None:
    """Out of its place, a keyword is read as a name, and what follows it gets the blame."""
    if accepted == {"RBRACE"}:
        return _NOT_STATEMENTS["return"]
    return _NOT_STATEMENTS.get(re.split(r"\W", before.rstrip()[-7:])[-1]) if "EQUAL" in accepted else None
