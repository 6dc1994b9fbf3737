from typing import Any

import click

from ..runtime.outputs import check_output
from ..smoothing.methods import NAMES, NAMES_WITH_K
from . import options


@click.command("train")
@click.argument("corpora", metavar="CORPUS...", nargs=-1)
@options.model_output
@options.order("3, or that of --counts")
@click.option("--smoothing", type=click.Choice(NAMES), default="kneser-ney", show_default=True)
@click.option("-k", type=float, help="What the add-k methods add. [default: 1]")
@click.option("--dev", metavar="FILE", help="Held-out text on which to choose k.")
@click.option("--counts", metavar="FILE", multiple=True, help="Saved counts to add in. Repeatable.")
@click.option(
    "--prune",
    type=options.Commas(click.IntRange(0)),
    default=(),
    help="Drop n-grams with at most this count, for each order: 0,0,1.",
)
@options.compact
@options.tokenizer
@options.selection
@options.keep_blank_lines
@options.reading
def command(corpora: tuple[str, ...], output: str, compact: bool, **settings: Any) -> None:
    """Estimate a model from text or from counts.

    A CORPUS of - is standard input.
    """
    if not (corpora or settings["counts"]):
        raise click.UsageError("give a CORPUS (- for standard input) or --counts")
    if settings["k"] is not None and settings["smoothing"] not in NAMES_WITH_K:
        raise click.UsageError(f"-k needs --smoothing {' or '.join(NAMES_WITH_K)}")
    if settings["k"] is not None and settings["dev"] is not None:
        raise click.UsageError("give -k, or --dev to choose it, but not both")
    from ..ngram.modelfile import wants_arpa
    from ..runtime.threads import using_threads
    from ..training import train

    inputs = [*corpora, *settings["counts"], settings["dev"], settings["vocab"]]
    wants_arpa(output, compact)
    check_output(output, inputs)
    options.require_files(inputs)
    with using_threads(settings.pop("threads")):
        train(options.files(corpora) or None, **settings).save(output, compact=compact)
