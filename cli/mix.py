from typing import Any

import click

from ..runtime.outputs import check_output
from . import options


@click.command("mix")
@click.argument("models", metavar="MODEL...", nargs=-1, required=True)
@options.output("A .ngk gets the exact mixture. *.arpa, *.arpa.gz or - gets a merged back-off model.")
@click.option("--weights", type=options.Commas(click.FLOAT), help="One for each model, summing to 1.")
@click.option("--dev", metavar="FILE", help="Held-out text on which to fit the weights.")
@options.compact
@options.tokenizer
@options.keep_blank_lines
@options.reading
def command(models: tuple[str, ...], output: str, compact: bool, **settings: Any) -> None:
    """Interpolate models that share a tokenizer."""
    if (settings["weights"] is None) == (settings["dev"] is None):
        raise click.UsageError("give either --weights, or --dev to fit them")
    from ..loading import load
    from ..ngram.modelfile import wants_arpa
    from ..runtime.threads import using_threads
    from ..smoothing.mixing import checked_weights, mix

    checked_weights(settings["weights"], len(models), settings["dev"] is not None)
    wants_arpa(output, compact)
    check_output(output, [*models, settings["dev"]])
    options.require_files([*models, settings["dev"]])
    tokenizer = options.take_tokenizer(settings)
    with using_threads(settings.pop("threads")):
        mix([load(path, **tokenizer) for path in models], **settings).save(output, compact=compact)
