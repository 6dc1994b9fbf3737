"""Picture an encoder on one input: its residual stream after each part of each layer, and its heads' attention."""

from collections.abc import Sequence

import numpy as np

from ...runtime.errors import NgramkitError
from ..analysis import svg
from ..analysis.architecture import describe_layers
from ..analysis.diagram import Drawing
from ..graph import limits
from ..graph.array_operations import Array
from ..graph.atoms import Atom, shorten
from .network import Network, Trace

_HEADS_PER_ROW = 4
#: A built encoder's zeros are exact to better than this.
_ZERO = 1e-6


def draw_residuals(network: Network, inputs: Array) -> Drawing:
    """Picture the forward pass on the token numbers (1, positions)."""
    if not inputs.size:
        raise NgramkitError("there is nothing to draw on an empty input")
    limits.require(inputs.size, limits.DRAWN_TOKENS, "the input of a drawing", "tokens")
    trace, tokens = network.forward(inputs), [network.tokens[number] for number in inputs[0]]
    output = [network.classes[number] for number in trace.scores[0].argmax(-1)]
    titles, stages = _stages(network, trace)
    shown = np.flatnonzero((np.abs(stages) > _ZERO).any((0, 1)))
    cells = stages[..., shown].size + sum(network.heads) * len(tokens) ** 2
    limits.require(cells, limits.DRAWN_CELLS, "this drawing", "cells")
    labels = [shorten(network.labels[i], 60) if network.labels else f"dimension {i}" for i in shown]
    legend = (
        "A row is a dimension and a column is a position. Blue is positive and orange is negative, in proportion to "
        "the largest number in the row. A frame marks what a stage has changed. Point at a cell for its number. "
        f"{network.width - len(shown):,} of the {network.width:,} dimensions stay 0 on this input, and are left out."
    )
    title = f"The residual stream of an encoder: {describe_layers(network.heads)}"
    parts = [
        svg.paragraph(title, 100, bold=True),
        svg.value_rows([("input", tokens), ("output", output)]),
        svg.paragraph(legend, 100, svg.GREY),
        svg.heat_maps(labels, tokens, dict(zip(titles, stages[..., shown].swapaxes(1, 2), strict=True)), _ZERO),
        *_attention(network, trace, tokens),
    ]
    return Drawing(title, svg.boxed(svg.below(parts, 12), "#fff", padding=14).document(title))


def _stages(network: Network, trace: Trace) -> tuple[list[str], Array]:
    """Return the title of each stage, and the stream (stages, positions, width) after it."""
    stages = {"embeddings": trace.residuals[0]}
    for layer, heads in enumerate(network.heads):
        if heads:
            stages[f"attention {layer + 1}"] = trace.attended[layer]
        stages[f"feed-forward {layer + 1}"] = trace.residuals[layer + 1]
    return list(stages), np.concatenate(list(stages.values()))


def _attention(network: Network, trace: Trace, tokens: Sequence[Atom]) -> list[svg.Shape]:
    """Return a legend, and rows of each head's matrix."""
    heads = [
        svg.below([svg.paragraph(f"layer {layer}, head {head}"), svg.matrix(tokens, weights.tolist(), svg.BLUE)], 4)
        for layer, attention in enumerate(trace.attention, 1)
        for head, weights in enumerate(attention[0], 1)
    ]
    legend = "A row is a query and a column is a key." + " Any weight that a row lacks is on BOS." * network.bos
    rows = [svg.beside(heads[i : i + _HEADS_PER_ROW], 24) for i in range(0, len(heads), _HEADS_PER_ROW)]
    return [svg.paragraph("Attention", bold=True), svg.paragraph(legend, 100, svg.GREY), *rows] if heads else []
