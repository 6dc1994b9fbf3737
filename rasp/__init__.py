"""RASP, a language whose programs describe transformers: run one, list its layers, and build or train its encoder.

The names in `__all__` are public. Only `load`, `execute`, `table` and `decompile` need lark, and only `train`, `table`
and `learn` need PyTorch. Each subpackage imports only from those before it: `graph`, `analysis`, `language`,
`encoders`, `experiments`, `construction`, `decompiler`.
"""

from .analysis.architecture import Architecture
from .analysis.diagram import draw
from .construction.exact_weights import build
from .decompiler.decompile import decompile
from .encoders.encoder import Encoder, load_encoder
from .experiments import learn, table, train
from .graph.expressions import (
    Selector,
    SOp,
    aggregate,
    full_s,
    indicator,
    indices,
    length,
    lookup,
    select,
    tokens,
    tokens_asis,
    tokens_bool,
    tokens_float,
    tokens_int,
    tokens_str,
    where,
)
from .graph.standard_library import (
    average,
    contains,
    count,
    has_focus,
    load_from_location,
    mark_first_instance,
    mark_last_instance,
    maximum,
    minimum,
    select_from_first,
    select_from_last,
    select_next_identical,
    selector_width,
    shift,
    sort,
)
from .language.interpreter import execute, load


def compile(program: SOp | Selector) -> Architecture:
    """Return the layers and heads that a program needs, and what each of them computes.

    Args:
        program: An s-op or a selector.

    Returns:
        An `Architecture`, which has `layers`, `heads` and `to_dict()`, and prints as a listing.

    Example:
        >>> from ngramkit import rasp
        >>> architecture = rasp.compile(rasp.sort(rasp.tokens, rasp.tokens))
        >>> architecture.layers, architecture.heads
        (2, [2, 1])
    """
    return Architecture(program)


__all__ = [
    "Encoder",
    "SOp",
    "Selector",
    "aggregate",
    "average",
    "build",
    "compile",
    "contains",
    "count",
    "decompile",
    "draw",
    "execute",
    "full_s",
    "has_focus",
    "indicator",
    "indices",
    "learn",
    "length",
    "load",
    "load_encoder",
    "load_from_location",
    "lookup",
    "mark_first_instance",
    "mark_last_instance",
    "maximum",
    "minimum",
    "select",
    "select_from_first",
    "select_from_last",
    "select_next_identical",
    "selector_width",
    "shift",
    "sort",
    "table",
    "tokens",
    "tokens_asis",
    "tokens_bool",
    "tokens_float",
    "tokens_int",
    "tokens_str",
    "train",
    "where",
]
