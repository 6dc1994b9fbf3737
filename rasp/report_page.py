"""An experiment's report as one HTML file: the accuracies, and each learned attention map beside its selector."""

from . import svg
from .results import HeadResult, Result

_AGREEMENT = (
    "Agreement is the overlap of a head's attention with its selector's marks, shared evenly along each row: "
    "1 where they are the same, and 0 where the head looks only elsewhere. It is a mean over the test inputs, "
    "without the start token's row and the rows that mark nothing. "
    "In the maps, a row is a query and a column is a key, and each row's greatest weight is fully shaded."
)


def render_report(result: Result) -> str:
    example = result.example
    gap = [""] * (len(example.tokens) - len(example.expected))
    rows = [("input", example.tokens), ("program", [*gap, *example.expected]), ("encoder", [*gap, *example.predicted])]
    title = f"{result.name}: a trained encoder beside its program"
    parts = [
        f"<h1>{svg.safe(title)}</h1>",
        _table(result.accuracy_rows()),
        f'<p class="note">{svg.safe(result.method())}</p>',
        "<h2>A test input</h2>",
        _figure(svg.value_rows(rows), "A test input and its answers"),
        "<h2>Attention</h2>",
        _table(result.agreement_rows()),
        f'<p class="note">{_AGREEMENT}</p>',
        *(_head(head, result) for head in result.attention),
    ]
    return svg.page(title, "\n".join(parts))


def _head(head: HeadResult, result: Result) -> str:
    tokens = result.example.tokens
    scaled = [[weight / (max(row) or 1) for weight in row] for row in head.weights]
    maps = [
        svg.below([svg.paragraph("selector", bold=True), svg.matrix(tokens, head.marks, svg.BLUE)], 4),
        svg.below([svg.paragraph("learned attention", bold=True), svg.matrix(tokens, scaled, svg.ORANGE)], 4),
    ]
    title = f"Layer {head.layer}, head {head.head}: agreement {head.agreement:.2f}"
    return f"<h2>{title}</h2>\n<p><code>{svg.safe(head.selector)}</code></p>\n{_figure(svg.beside(maps, 30), title)}"


def _figure(shape: svg.Shape, title: str) -> str:
    return f'<div class="scroll">{svg.boxed(shape, "#fff", padding=2).document(title)}</div>'


def _table(rows: list[list[str]]) -> str:
    lines = (
        "<tr>" + "".join(f"<{tag}>{svg.safe(cell)}</{tag}>" for cell in row) + "</tr>"
        for row, tag in zip(rows, ["th"] + ["td"] * (len(rows) - 1), strict=True)
    )
    return f'<div class="scroll"><table>{"".join(lines)}</table></div>'
