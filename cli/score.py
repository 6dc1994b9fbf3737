"""`ngramkit score`: print the NLL of each line."""

import sys
from typing import Any

import click

from . import options


@click.command("score")
@click.argument("model")
@click.argument("texts", metavar="[FILE]...", nargs=-1)
@options.report_format("tsv", "jsonl")
@click.option("--per-token", is_flag=True, help="Add each token's NLL, n-gram order and OOV mark.")
@click.option("--no-bos", is_flag=True, help="Do not start each line with <s>.")
@click.option("--no-eos", is_flag=True, help="Do not end each line with </s>.")
@click.option("--header/--no-header", default=None, help="Name the TSV columns. [default: on a terminal]")
@options.base
@options.tokenizer
@options.reading
def command(
    model: str, texts: tuple[str, ...], form: str, per_token: bool, header: bool | None, **settings: Any
) -> None:
    """Print the NLL of each line.

    With no FILE, read standard input and answer each line at once.
    """
    from ..corpora.framing import Framing
    from ..corpora.readers.base import TextOptions
    from ..corpora.text_source import TextSource
    from ..runtime.threads import using_threads
    from ..tasks.score.rows import FIELDS, score_rows

    texts = texts or ("-",)
    loaded = options.load_for_scoring(model, texts, settings)
    framing = Framing(True, settings["skip_symbols"], not settings["no_bos"], not settings["no_eos"])
    if form == "tsv" and (sys.stdout.isatty() if header is None else header):
        click.echo("\t".join([*FIELDS, "per_token"] if per_token else FIELDS))
    text = TextSource.of(options.files(texts), TextOptions(settings["encoding"], framing))
    with using_threads(settings["threads"]):
        for rows in score_rows(loaded, text, settings["base"], form == "jsonl", per_token):
            sys.stdout.buffer.write(rows)
            sys.stdout.buffer.flush()
