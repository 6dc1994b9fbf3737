"""The `filter` command."""

from typing import Any

import click

from . import options


@click.command("filter")
@click.argument("model")
@click.argument("texts", metavar="[FILE]...", nargs=-1)
@options.output("Its name gives its format and compression. [default: standard output]", required=False)
@click.option("--output-dir", metavar="FOLDER", help="Write a file for each input here. A stopped run resumes.")
@click.option("--overwrite", is_flag=True, help="Replace what another run has left in --output-dir.")
@click.option("--rejected", metavar="PATH", help="Write the dropped records here: a folder, with --output-dir.")
@click.option("--summary", metavar="FILE", help="Write the figures as .json, or a page with samples as .html.")
@options.documents
@click.option("--max-perplexity", type=click.FloatRange(0), help="Keep records with at most this perplexity.")
@click.option("--min-perplexity", type=click.FloatRange(0), help="Keep records with at least this perplexity.")
@click.option("--max-oov-rate", type=click.FloatRange(0, 1), help="Keep records with at most this share of OOVs.")
@click.option("--keep-best", metavar="FRACTION", help="Keep this fraction of all the records, such as 0.3 or 1/3.")
@click.option("--against", metavar="MODEL", help="Score by the cross-entropy difference from this general model.")
@click.option("--max-difference", type=float, help="Keep records with at most this difference. [default: 0]")
@click.option("--add-score", is_flag=True, help="Write each record with its score added.")
@click.option("--score-field", type=options.TEXT, metavar="NAME", help="The field that --add-score adds.")
@click.option("--buckets", type=options.Commas(click.FLOAT), metavar="P,Q", help="Label head, middle and tail: 30,60.")
@click.option("--bucket-field", type=options.TEXT, metavar="NAME", help="The field that --buckets adds.")
@click.option("--join-lines", is_flag=True, help="Score a document as one sentence, as CCNet does.")
@click.option("--skip-bad", is_flag=True, help="Count broken records and go on.")
@options.base
@options.networks
@options.tokenizer
@options.keep_blank_lines
@options.reading
@options.scheduler
def command(model: str, texts: tuple[str, ...], output: str | None, against: str | None, **settings: Any) -> None:
    """Keep the lines or records that a model finds likely.

    A FILE may be a folder or a quoted pattern. With none, read standard input.
    Records are written as they were read, and in order.
    """
    from ..corpora.data_files import is_collection
    from ..models.files import load_beside_text
    from ..runtime.allocator import keep_free_memory
    from ..tasks.filter.run import filter
    from ..tasks.filter.settings import check_settings

    texts, output = texts or ("-",), "-" if output is None and settings["output_dir"] is None else output
    networks = options.take_networks(settings)
    check_settings(against=against, output=output, **settings)
    # The shards of a folder are listed once, by the library. With --output-dir, a missing one stops only itself.
    named = [name for name in texts if output is not None or not is_collection(name)]
    options.check_files(settings, [model, against, *named], output, guard_prose=False)
    loading = {
        **options.take_tokenizer(settings),
        **networks,
        "threads": settings["threads"],
        "text_encoding": settings["encoding"],
    }
    loaded, general = (
        load_beside_text(model, **loading),
        None if against is None else load_beside_text(against, **loading),
    )
    keep_free_memory()
    click.echo(filter(loaded, options.files(texts), output, against=general, **settings).for_command_line(), err=True)
