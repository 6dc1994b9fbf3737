"""An experiment's report as one HTML file: the accuracies, and each learned attention map beside its selector."""

from collections.abc import Sequence

from ..analysis import svg
from ..graph.atoms import Atom

_AGREEMENT = (
    "Agreement is the overlap of a head's attention with its selector's marks, shared evenly along each row: "
    "1 where they are the same, and 0 where the head looks only elsewhere. It is a mean over the test inputs, "
    "without the start token's row and the rows that mark nothing. "
    "In the maps, a row is a query and a column is a key, and each row's greatest weight is fully shaded."
)


def render_report(
    *,
    title: str,
    accuracies: list[list[str]],
    method: str,
    example: Sequence[tuple[str, Sequence[Atom]]],
    agreements: list[list[str]],
    head_sections: list[str],
) -> str:
    """Return the whole page.

    `accuracies` and `agreements` are tables whose first row is the headings. `example` has the named rows of a test
    input and its answers, and `head_sections` come from `head_section`.
    """
    parts = [
        f"<h1>{svg.escaped(title)}</h1>",
        _table(accuracies),
        f'<p class="note">{svg.escaped(method)}</p>',
        "<h2>A test input</h2>",
        _figure(svg.value_rows(example), "A test input and its answers"),
        "<h2>Attention</h2>",
        _table(agreements),
        f'<p class="note">{_AGREEMENT}</p>',
        *head_sections,
    ]
    return svg.page(title, "\n".join(parts))


def head_section(
    title: str, selector: str, tokens: Sequence[Atom], marks: list[list[int]], weights: list[list[float]]
) -> str:
    """Return the HTML that shows a selector's `marks` beside the attention `weights` that a head learned."""
    scaled = [[weight / (max(row) or 1) for weight in row] for row in weights]
    maps = [
        svg.below([svg.paragraph("selector", bold=True), svg.matrix(tokens, marks, svg.BLUE)], 4),
        svg.below([svg.paragraph("learned attention", bold=True), svg.matrix(tokens, scaled, svg.ORANGE)], 4),
    ]
    return f"<h2>{title}</h2>\n<p><code>{svg.escaped(selector)}</code></p>\n{_figure(svg.beside(maps, 30), title)}"


def _figure(shape: svg.Shape, title: str) -> str:
    """Return a shape as inline SVG that scrolls sideways if it is too wide."""
    return f'<div class="scroll">{svg.boxed(shape, "#fff", padding=2).document(title)}</div>'


def _table(rows: list[list[str]]) -> str:
    """Return an HTML table whose first row is the headings."""
    lines = (
        "<tr>" + "".join(f"<{tag}>{svg.escaped(cell)}</{tag}>" for cell in row) + "</tr>"
        for row, tag in zip(rows, ["th"] + ["td"] * (len(rows) - 1), strict=True)
    )
    return f'<div class="scroll"><table>{"".join(lines)}</table></div>'
