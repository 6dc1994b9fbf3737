"""The perplexity of a whole text."""

from dataclasses import dataclass

import numpy as np

from ..corpora.corpus import Framing
from ..corpora.readers import Text, name_of
from ..ngram.protocol import Base, LanguageModel, nll_factor
from ..runtime.errors import NgramkitError, warn
from ..runtime.threads import using_threads
from .scoring import Sums, perplexity_of, scored_blocks


@dataclass(frozen=True)
class Perplexity:
    sentences: int
    tokens: int
    oovs: int
    zero_probability_tokens: int
    nll: float
    nll_per_token: float
    perplexity: float
    perplexity_excluding_oovs: float
    #: All that must match for two figures to be comparable.
    signature: str


def perplexity(
    model: LanguageModel,
    text: Text,
    *,
    base: Base = "e",
    keep_blank_lines: bool = False,
    skip_symbols: bool = False,
    encoding: str = "utf-8",
    threads: int | None = None,
) -> Perplexity:
    if not model.is_distribution:
        raise NgramkitError(
            "stupid-backoff scores do not sum to 1, so they are not probabilities and have no perplexity: "
            "use 'score' to rank sentences, or train with another smoothing"
        )
    factor, framing = nll_factor(base), Framing(keep_blank_lines, skip_symbols)
    sentences, totals = 0, [0] * len(Sums._fields)
    with using_threads(threads):
        for sums in scored_blocks(model, text, framing, encoding, factor, lambda scored: scored.sums):
            sentences += len(sums.nll)
            # Adding in the order of the lines makes the totals independent of where blocks end.
            totals = [np.append(total, each).cumsum()[-1].item() for total, each in zip(totals, sums, strict=True)]
    if not sentences:
        raise NgramkitError(f"{name_of(text)} is empty: there are no sentences to score")
    nll, known_nll, tokens, _, oovs, zeros, fingerprint = totals
    if zeros:
        warn(
            f"{zeros:,} of {tokens:,} tokens have zero probability, so the NLL is infinite: "
            "train with smoothing, such as --smoothing kneser-ney"
        )
    signature = {
        "tok": model.tokenizer,
        "vocab": f"{len(model.vocabulary)}-{model.vocabulary.digest[:8]}",
        "text": f"{tokens}-{fingerprint % 2**32:08x}",
        "blank": "kept" if keep_blank_lines else "skipped",
        "base": "e" if factor == nll_factor("e") else int(base),
    }
    return Perplexity(
        sentences=sentences,
        tokens=tokens,
        oovs=oovs,
        zero_probability_tokens=zeros,
        nll=nll,
        nll_per_token=nll / tokens,
        perplexity=float(perplexity_of(nll, tokens, factor)),
        perplexity_excluding_oovs=float(perplexity_of(known_nll, tokens - oovs, factor)),
        signature="|".join(f"{key}:{value}" for key, value in signature.items()),
    )
