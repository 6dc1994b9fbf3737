"""The `filter` command."""

from typing import Any

import click

from . import options


def _only_one(ctx: click.Context, _: click.Parameter, fields: tuple[str, ...]) -> str | None:
    """Return the one field that was given. Left to itself, click would keep the last of several."""
    if len(fields) > 1:
        raise click.UsageError(f"--field was given {len(fields)} times, but filter scores only one field")
    return fields[0] if fields else None


@click.command("filter")
@click.argument("model")
@click.argument("texts", metavar="[FILE]...", nargs=-1)
@options.output("Compressed if its name says so. [default: standard output]", required=False)
@click.option(
    "--field",
    type=options.TEXT,
    metavar="NAME",
    multiple=True,
    callback=_only_one,
    help="Read JSON Lines, and score this field.",
)
@click.option("--max-perplexity", type=click.FloatRange(0), help="Keep records with at most this perplexity.")
@click.option("--min-perplexity", type=click.FloatRange(0), help="Keep records with at least this perplexity.")
@click.option("--keep-best", type=click.FloatRange(0, 1, min_open=True), help="Keep this fraction, such as 0.3.")
@click.option("--against", metavar="MODEL", help="Score by the cross-entropy difference from this general model.")
@click.option("--max-difference", type=float, help="Keep records with at most this difference. [default: 0]")
@click.option("--add-score", is_flag=True, help="Write each record with its score added.")
@click.option("--score-field", type=options.TEXT, metavar="NAME", help="The field that --add-score adds.")
@click.option("--join-lines", is_flag=True, help="Score a document as one sentence, as CCNet does.")
@click.option("--skip-bad", is_flag=True, help="Count broken records and go on.")
@options.base
@options.tokenizer
@options.keep_blank_lines
@options.reading
@options.scheduler
def command(model: str, texts: tuple[str, ...], output: str | None, against: str | None, **settings: Any) -> None:
    """Keep the lines or JSON records that a model finds likely.

    With no FILE, read standard input. Records are written as they were read, and in order.
    """
    from ..models.files import load_beside_text
    from ..tasks.filter.run import check_settings, filter

    texts, output = texts or ("-",), "-" if output is None else output
    check_settings(against=against, output=output, **settings)
    options.check_files(settings, [model, against, *texts], output, guard_prose=False)
    loading = {
        **options.take_tokenizer(settings),
        "threads": settings["threads"],
        "text_encoding": settings["encoding"],
    }
    loaded, general = (
        load_beside_text(model, **loading),
        None if against is None else load_beside_text(against, **loading),
    )
    click.echo(filter(loaded, options.files(texts), output, against=general, **settings).for_command_line(), err=True)
