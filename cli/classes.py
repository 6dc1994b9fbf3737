"""`ngramkit classes`: cluster a text's words."""

from typing import Any

import click

from . import options


@click.command("classes")
@click.argument("corpora", metavar="CORPUS...", nargs=-1, required=True)
@options.output("A word, a tab and its class on each line. - is standard output.")
@click.option("--count", type=click.IntRange(1), default=200, show_default=True, help="How many classes to make.")
@options.tokenizer
@options.selection
@options.documents
@options.keep_blank_lines
@options.reading
def command(corpora: tuple[str, ...], **settings: Any) -> None:
    """Cluster words into classes, for 'train --classes'."""
    from ..training.classes import classes

    classes(options.files(corpora), **settings)
