"""What a model loses in another toolkit's format, and the warnings of it."""

import numpy as np

from ...corpora.tokenizers import Tokenizer
from ...runtime.arrays import Float32s
from ...runtime.errors import warn
from ..stream import Description
from ..tables import LOG_ZERO


def replace_zeros(log_values: Float32s) -> bool:
    """Put `LOG_ZERO` in place of each value that is not finite, and return whether there was any."""
    if np.isfinite(log_values).all():
        return False
    log_values[~np.isfinite(log_values)] = LOG_ZERO
    return True


def warn_of_losses(title: str, about: Description, has_zeros: bool) -> None:
    """Warn of each thing that the format called `title` cannot hold. `has_zeros` says that some became `LOG_ZERO`."""
    if about.tokenizer != Tokenizer():
        warn(f"{title} cannot hold the tokenizer's settings: score this file with {about.tokenizer.as_settings()}")
    if not about.is_distribution:
        warn(f"{title} cannot mark stupid-backoff scores as no distribution: a perplexity from this file means nothing")
    if "cache_weights" in about.training:
        warn(f"{title} cannot hold the cache's settings: a cache for this file must be tuned on held-out text again")
    if has_zeros:
        warn(f"{title} cannot hold exact zeros, such as mle's: they are written as -99, so the NLL will be finite")
