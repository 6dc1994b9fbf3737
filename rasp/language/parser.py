"""Parse source text into a syntax tree, and explain a syntax error with its line, column and cause."""

import re
from functools import cache
from importlib.resources import files
from typing import TYPE_CHECKING, Any

from ...runtime.errors import import_extra, quoted
from ..graph import limits
from ..graph.nodes import LocatedError

if TYPE_CHECKING:
    from lark import Lark, Tree

# Of the tokens that could come next, the first here is the one that most likely mends the program.
_EXPECTED = {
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
# What to say when a keyword starts a statement where it cannot.
_NOT_STATEMENTS = {
    "return": "'return' comes once in a function, as its last statement",
    "if": "RASP has no if statement: write x = a if condition else b;",
    "while": "RASP has no while loop: 'for' runs over a list",
}
# What to say of a character that the language does not have.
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
    """A syntax error that more text could mend: the source stops inside a statement."""


def parse(source: str, name: str) -> "Tree[Any]":
    """Return the syntax tree of `source`. Errors call the source `name`."""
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
        token, wanted = error.token, _expected(error.accepts)
        if token.type == "$END":
            where = place(name, token.end_line, token.end_column)
            raise UnfinishedError(f"{where}: expected {wanted}, but the text ends") from None
        where = place(name, token.line, token.column)
        advice = _misplaced_keyword(source[: token.start_pos], error.accepts)
        raise LocatedError(f"{where}: {advice or f'expected {wanted}, not {quoted(token)}'}") from None


def place(name: str, line: int, column: int) -> str:
    """Write a position in a file as error messages show it."""
    return f"{name}, line {line}, column {column}"


@cache
def _parser() -> "Lark":
    """Build the parser from grammar.lark, once."""
    grammar = files(__package__).joinpath("grammar.lark").read_text("utf-8")
    parser: Lark = import_extra("lark", "rasp").Lark(grammar, parser="lalr", propagate_positions=True)
    return parser


def _expected(accepted: set[str]) -> str:
    """Name the most likely of the tokens that the parser would have accepted."""
    if accepted == {"COMMA", "IN"}:
        return "'in'"
    return next((word for kind, word in _EXPECTED.items() if kind in accepted), "something else")


def _misplaced_keyword(before: str, accepted: set[str]) -> str | None:
    """Return advice if the text before a syntax error ends in a misplaced `return`, `if` or `while`.

    The parser reads such a keyword as a name, and so blames the token after it.
    """
    if accepted == {"RBRACE"}:
        return _NOT_STATEMENTS["return"]
    return _NOT_STATEMENTS.get(re.split(r"\W", before.rstrip()[-7:])[-1]) if "EQUAL" in accepted else None
