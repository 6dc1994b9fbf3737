"""`ngramkit query`, which has the flags and the output of KenLM's `query`."""

import sys

import click

#: What each value of -v prints: words, sentences and the summary. A number replaces the values before it.
_LEVELS = {
    "word": {"word"},
    "sentence": {"sentence"},
    "summary": {"summary"},
    "0": {"summary"},
    "1": {"sentence", "summary"},
    "2": {"word", "sentence", "summary"},
}


@click.command("query")
@click.argument("model")
@click.option("-n", "no_markers", is_flag=True, help="Do not put <s> and </s> around each line.")
@click.option(
    "-v",
    "levels",
    type=click.Choice(list(_LEVELS)),
    multiple=True,
    help="What to print. It can be repeated. [default: word, sentence and summary]",
)
@click.option("-b", is_flag=True, expose_value=False, help="Accepted: each line is always answered at once.")
@click.option(
    "-l",
    type=click.Choice(["lazy", "populate", "read", "parallel"]),
    expose_value=False,
    help="Accepted: a binary is always memory-mapped.",
)
def command(model: str, no_markers: bool, levels: tuple[str, ...]) -> None:
    """Score standard input with the flags and output of KenLM's query.

    Each word is printed as WORD=ID ORDER LOG10, where the id 0 is an unknown word.
    """
    from ..compat.query import Printed, query
    from ..corpora.text_source import require_files

    require_files([model, "-"])
    wanted: set[str] = set()
    for level in levels or ["2"]:
        wanted = _LEVELS[level] if level.isdigit() else wanted | _LEVELS[level]
    for output in query(
        model, "-", not no_markers, Printed("word" in wanted, "sentence" in wanted, "summary" in wanted)
    ):
        sys.stdout.buffer.write(output)
        sys.stdout.buffer.flush()
