from typing import Any

import click

from ..neural.settings import NETWORK_SETTINGS
from ..runtime.outputs import check_output
from ..smoothing.methods import NAMES, NAMES_WITH_K
from . import networks, options

_COUNT_SETTINGS = {"smoothing", "k", "counts", "prune", "memory", "temp_dir", "scheduler"}


@click.command("train")
@click.argument("corpora", metavar="CORPUS...", nargs=-1)
@options.model_output
@options.order("3, or that of --counts; 5 for feedforward")
@click.option("--smoothing", type=click.Choice(NAMES), default="kneser-ney", show_default=True)
@click.option("-k", type=float, help="What the add-k methods add. [default: 1]")
@click.option("--dev", metavar="FILE", help="Held-out text on which to choose k, or a network's best epoch.")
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
@options.large
@networks.flags
def command(corpora: tuple[str, ...], output: str, compact: bool, **settings: Any) -> None:
    """Estimate a model from text or from counts, or with --arch train a neural network.

    A CORPUS of - is standard input.
    """
    if not (corpora or settings["counts"]):
        raise click.UsageError("give a CORPUS (- for standard input) or --counts")
    _refuse_flags_of_the_other_kind(settings["arch"] is not None)
    if settings["k"] is not None and settings["smoothing"] not in NAMES_WITH_K:
        raise click.UsageError(f"-k needs --smoothing {' or '.join(NAMES_WITH_K)}")
    if settings["k"] is not None and settings["dev"] is not None:
        raise click.UsageError("give -k, or --dev to choose it, but not both")
    from ..ngram.modelfile import refuse_arpa, wants_arpa
    from ..runtime.threads import using_threads
    from ..training import train

    inputs = [*corpora, *settings["counts"], settings["dev"], settings["vocab"]]
    if settings["arch"]:
        refuse_arpa(output)
    wants_arpa(output, compact)
    check_output(output, inputs)
    options.require_files(inputs, settings["scheduler"])
    with using_threads(settings.pop("threads")):
        if settings["arch"]:
            networks.train_and_save(options.files(corpora), output, compact, settings)
        else:
            train(options.files(corpora) or None, output=output, compact=compact, **settings)


def _refuse_flags_of_the_other_kind(is_network: bool) -> None:
    context = click.get_current_context()
    for flag in context.command.params:
        is_given = context.get_parameter_source(flag.name) is not click.core.ParameterSource.DEFAULT
        if is_given and flag.name in (_COUNT_SETTINGS if is_network else NETWORK_SETTINGS):
            cause = "belongs to count models, and cannot go with --arch" if is_network else "needs --arch"
            raise click.UsageError(f"{flag.opts[-1]} {cause}")
