"""Show an explanation as HTML: the sentence, coloured by surprise, above its table."""

import math
from collections.abc import Iterable
from typing import Any

from ...runtime.grids import Grid, as_html, html_text
from ..surprise import surprise_colour

_PAGE = """\
<!doctype html>
<html lang="en">
<head>
<meta charset="utf-8">
<meta name="viewport" content="width=device-width, initial-scale=1">
<meta http-equiv="Content-Security-Policy" content="default-src 'none'; style-src 'unsafe-inline'">
<title>A sentence, token by token</title>
<style>
  body { font: 15px/1.5 system-ui, sans-serif; color: #1d2126; background: #fff; max-width: 1280px; margin: 0 auto;
    padding: 1rem 1.5rem 3rem; }
  h1 { font-size: 1.6rem; }
  table { border-collapse: collapse; font-size: 14px; font-variant-numeric: tabular-nums; }
  caption { font-weight: 600; padding: .3rem .55rem; }
  th, td { padding: .3rem .55rem; border-bottom: 1px solid #e4e6e9; }
  .note { color: #555c66; font-size: 12px; }
</style>
</head>
<body>
<h1>A sentence, token by token</h1>
<p class="note">Darker tokens are more surprising, and unknown words are underlined.</p>
%s
</body>
</html>
"""


def as_fragment(tokens: Iterable[dict[str, Any]], grid: Grid, total: str) -> str:
    """Return the sentence and its table, as HTML that needs no style sheet."""
    sentence = f'<p dir="auto" style="font-size: 1.3em; line-height: 1.9">{" ".join(map(_coloured, tokens))}</p>'
    return f'{sentence}\n<div style="overflow-x: auto">{as_html(grid, total)}</div>'


def as_page(fragment: str) -> str:
    """Return a whole page, which works offline."""
    return _PAGE % fragment


def _coloured(token: dict[str, Any]) -> str:
    colour = surprise_colour(math.log10(token["prob"]) if token["prob"] else -math.inf)
    style = f"background: {colour}; padding: .1em .2em; border-radius: 3px; unicode-bidi: isolate"
    style += "; overflow-wrap: anywhere" + "; text-decoration: underline dotted" * token["oov"]
    title = f"probability {token['prob']:.4g}, NLL {token['nll']:.3f}"
    return f'<span class="token" style="{style}" title="{title}">{html_text(token["token"])}</span>'
