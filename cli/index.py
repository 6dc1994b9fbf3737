"""The `index` command."""

from typing import Any

import click

from . import options


@click.command("index")
@click.argument("corpora", metavar="CORPUS...", nargs=-1, required=True)
@options.output("The index.")
@options.documents
@click.option("--join-lines", is_flag=True, help="Let a phrase cross the line breaks within a document.")
@options.tokenizer
@options.encoding
@options.threads
@options.memory
def command(corpora: tuple[str, ...], **settings: Any) -> None:
    """Index a corpus, for 'search' and 'overlap'.

    The index holds the text and its tokenizer. What does not fit in memory is indexed in shards.
    """
    from ..tasks.search.run import index

    index(options.files(corpora), **settings)
