"""Options that several commands share. Their names are those of the Python functions' arguments."""

import os
from collections.abc import Callable, Iterable
from typing import Any, TypeVar

import click

F = TypeVar("F", bound=Callable[..., Any])


def _together(*options: Callable[[Any], Any]) -> Callable[[F], F]:
    def apply(function: F) -> F:
        for option in reversed(options):
            function = option(function)
        return function

    return apply


def _not_an_order(ctx: click.Context, _: click.Parameter, name: str) -> str:
    if name.isascii() and name.isdigit():
        raise click.UsageError(
            f"-o names the output file here, unlike in lmplz. For order {name}, write -n {name} -o FILE "
            f"(or -o ./{name} for a file of that name)."
        )
    return name


def output(what: str) -> Callable[[F], F]:
    return click.option("-o", "--output", required=True, metavar="FILE", callback=_not_an_order, help=what)


def order(default: str) -> Callable[[F], F]:
    return click.option("-n", "--order", type=click.IntRange(1, 32), help=f"The longest n-gram. [default: {default}]")


def report_format(*choices: str) -> Callable[[F], F]:
    return click.option("--format", "form", type=click.Choice(choices), default=choices[0], show_default=True)


tokenizer = _together(
    click.option(
        "--tokenizer",
        type=click.Choice(["whitespace", "words", "chars"]),
        help="How to split lines. [default: as stored in the model or counts, else whitespace]",
    ),
    click.option("--lowercase", is_flag=True, help="Lower the case first."),
    click.option("--normalize", type=click.Choice(["nfc", "nfkc"]), help="Normalise Unicode first."),
)
encoding = click.option("--encoding", default="utf-8", show_default=True, help="The encoding of the input text.")
threads = click.option("--threads", type=click.IntRange(1, 1024), help="[default: all the cores we may use]")
reading = _together(
    click.option("--skip-symbols", is_flag=True, help="Drop <s> and </s> inside a line, instead of refusing them."),
    encoding,
    threads,
)
keep_blank_lines = click.option("--keep-blank-lines", is_flag=True, help="Read a blank line as an empty sentence.")
vocab = click.option("--vocab", metavar="FILE", help="The words to know. All others become <unk>.")
compact = click.option("--compact", is_flag=True, help="Quantise and pack the .ngk, to under a third of the size.")
base = click.option("--base", type=click.Choice(["e", "2", "10"]), default="e", show_default=True, help="Of the NLL.")


def files(names: Iterable[str]) -> list[os.PathLike[str]]:
    from ..corpora.readers import File

    return [File(name) for name in names]


def load_for_scoring(path: str, texts: Iterable[str], options: dict[str, Any]) -> Any:
    """Load a model, taking the tokenizer's flags out of `options`."""
    from ..loading import load

    if path == "-" and "-" in texts:
        raise click.UsageError("the model and the text cannot both come from standard input")
    for name in texts:
        if name != "-":
            os.stat(name)  # A large ARPA file takes a while to load.
    settings = {key: options.pop(key) for key in ("tokenizer", "lowercase", "normalize")}
    return load(path, **settings, threads=options["threads"])
