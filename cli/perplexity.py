from dataclasses import asdict
from typing import Any

import click

from . import options
from .printing import print_fields


@click.command("perplexity")
@click.argument("model")
@click.argument("texts", metavar="FILE...", nargs=-1, required=True)
@options.report_format("text", "json")
@options.base
@options.tokenizer
@options.keep_blank_lines
@options.reading
def command(model: str, texts: tuple[str, ...], form: str, **settings: Any) -> None:
    """Print the NLL and the perplexity of a whole text."""
    from ..tasks.evaluation import perplexity

    loaded = options.load_for_scoring(model, texts, settings)
    print_fields(asdict(perplexity(loaded, options.files(texts), **settings)), form)
