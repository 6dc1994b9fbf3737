"""Warn of what a model loses in another toolkit's format."""

from ...corpora.tokenizers import Tokenizer
from ...runtime.errors import warn
from ..stream import Description


def warn_of_losses(title: str, about: Description, has_zeros: bool) -> None:
    """Warn of each thing that the format called `title` cannot hold. `has_zeros` says that some became `LOG_ZERO`."""
    if about.tokenizer != Tokenizer():
        warn(f"{title} cannot hold the tokenizer's settings: score this file with {about.tokenizer.as_settings()}")
    if not about.is_distribution:
        warn(f"{title} cannot mark stupid-backoff scores as no distribution: a perplexity from this file means nothing")
    if has_zeros:
        warn(f"{title} cannot hold exact zeros, such as mle's: they are written as -99, so the NLL will be finite")
