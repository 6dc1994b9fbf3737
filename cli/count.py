"""The `count` command."""

from typing import Any

import click

from . import options


@click.command("count")
@click.argument("corpora", metavar="CORPUS...", nargs=-1, required=True)
@options.output("The counts: SRILM's text for *.txt, *.txt.gz or -, and otherwise our own file.")
@options.order("3")
@options.tokenizer
@options.vocab
@options.documents
@options.keep_blank_lines
@options.reading
@options.large
def command(corpora: tuple[str, ...], output: str, order: int | None, **settings: Any) -> None:
    """Count n-grams, for 'train --counts'.

    --min-count and --max-vocab belong to 'train', where they apply to the summed counts.
    """
    from ..training.count import DEFAULT_ORDER, count

    count(options.files(corpora), order or DEFAULT_ORDER, output=output, **settings)
