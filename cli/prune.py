from typing import Any

import click

from ..runtime.outputs import check_output, is_standard_output
from . import options
from .printing import print_fields


@click.command("prune")
@click.argument("model")
@options.model_output
@click.option(
    "--threshold",
    type=click.FloatRange(0),
    help="Drop n-grams that raise perplexity by a smaller fraction, such as 1e-7.",
)
@click.option("--size", type=click.IntRange(1), help="Keep this many n-grams in all.")
@click.option("--dev", metavar="FILE", help="Held-out text on which to report the cost.")
@options.report_format("text", "json")
@options.compact
@options.tokenizer
@options.keep_blank_lines
@options.reading
def command(
    model: str,
    output: str,
    threshold: float | None,
    size: int | None,
    dev: str | None,
    form: str,
    compact: bool,
    **settings: Any,
) -> None:
    """Shrink a back-off model by entropy pruning."""
    if (threshold is None) == (size is None):
        raise click.UsageError("give either --threshold or --size")
    from ..corpora.corpus import Framing
    from ..ngram.modelfile import wants_arpa
    from ..runtime.threads import using_threads
    from ..smoothing.pruning import prune
    from ..tasks.evaluation import perplexities

    wants_arpa(output, compact)
    check_output(output, [model, dev])
    whole = options.load_for_scoring(model, [dev], settings)
    with using_threads(settings["threads"]):
        pruned = prune(whole, threshold=threshold, size=size)
        fields: dict[str, Any] = {"ngrams_before": whole.ngram_counts, "ngrams_after": pruned.ngram_counts}
        if dev is not None:
            framing = Framing(settings["keep_blank_lines"], settings["skip_symbols"])
            before, after = perplexities([whole, pruned], dev, framing, settings["encoding"])
            fields |= {
                "perplexity_before": before,
                "perplexity_after": after,
                "change_percent": 100 * (after / before - 1),
            }
        pruned.save(output, compact=compact)
    print_fields(fields, form, err=is_standard_output(output))
