"""`ngramkit edit`: change a back-off model's words or order."""

from typing import Any

import click

from . import options


@click.command("edit")
@click.argument("model")
@options.model_output
@click.option("--keep-words", metavar="FILE", help="Drop the n-grams that hold any other word.")
@click.option(
    "--add-words", metavar="FILE", help="Lines of a new word, then its probability or a known word to behave like."
)
@options.order("the model's")
@click.option("--renormalize", is_flag=True, help="Make every context sum to 1. Adding words does so too.")
@options.to
@options.compact
@options.tokenizer
@options.encoding
@options.threads
def command(model: str, output: str, compact: bool, to: str | None, **settings: Any) -> None:
    """Drop words, add words or lower the order, without retraining."""
    from ..models.editor import check_edits, edit
    from ..models.files import load_beside_text
    from ..ngram.formats.table import model_destination
    from ..runtime.threads import using_threads

    check_edits(settings["keep_words"], settings["add_words"], settings["order"], settings["renormalize"])
    destination = model_destination(output, compact, to)
    options.check_files(settings, [model, settings["keep_words"], settings["add_words"]], output)
    with using_threads(settings.pop("threads")):
        edit(load_beside_text(model, settings["encoding"], **options.take_tokenizer(settings)), **settings).write(
            destination
        )
