from typing import Any

import click

from ..runtime.outputs import check_output
from . import options
from .printing import deliver


@click.command("report")
@click.argument("models", metavar="MODEL...", nargs=-1, required=True)
@click.option("--test", "tests", metavar="FILE", multiple=True, required=True, help="A text to score. Repeatable.")
@options.reporting
@options.tokenizer
@options.keep_blank_lines
@options.reading
def command(models: tuple[str, ...], tests: tuple[str, ...], output: str | None, **settings: Any) -> None:
    """Compare models, with intervals and paired tests."""
    from ..reporting import report
    from ..tasks.reports import format_of

    if output is not None:
        format_of(output)
        check_output(output, [*models, *tests])
    options.require_files([*models, *tests])
    deliver(report(models, tests, **settings), output)
