"""Print a result as aligned text or as strict JSON."""

import json
import math
from collections.abc import Mapping
from typing import Any

import click


def print_fields(fields: Mapping[str, Any], form: str) -> None:
    if form == "json":
        click.echo(json.dumps(_finite(fields), allow_nan=False))
        return
    width = max(map(len, fields))
    for name, value in fields.items():
        click.echo(f"{name:<{width}}  {_as_text(value)}")


def _finite(value: Any) -> Any:
    if isinstance(value, Mapping):
        return {key: _finite(each) for key, each in value.items()}
    return None if isinstance(value, float) and not math.isfinite(value) else value


def _as_text(value: Any) -> str:
    if isinstance(value, bool):
        return "yes" if value else "no"
    if isinstance(value, float):
        return str(round(value, 4)) if 0.1 <= abs(value) < 1e15 else f"{value:.4g}"
    if isinstance(value, list):
        return " ".join(map(_as_text, value))
    return "none" if value is None else str(value)
