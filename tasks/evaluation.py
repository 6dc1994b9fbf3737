"""The perplexity of a whole text."""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from ..corpora.corpus import Framing
from ..corpora.readers import Text, name_of, read_text
from ..ngram.protocol import Base, Scorer, nll_factor, require_scorer
from ..runtime.errors import NgramkitError, warn
from .scoring import Sums, perplexity_of, scored_blocks

if TYPE_CHECKING:
    from ..smoothing.base import Smoother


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


class Totals(NamedTuple):
    """A text's number of sentences, and its `Sums` added up."""

    sentences: int
    nll: float
    known_nll: float
    tokens: int
    words: int
    oovs: int
    zeros: int
    fingerprint: int


def evaluate(model: Scorer, text: Text, framing: Framing, base: Base, dev: Text | None, encoding: str) -> Perplexity:
    """With `dev`, a cache that is tuned on it is mixed in."""
    factor = nll_factor(base)
    blocks = scored_blocks(model, read_text(text, encoding, "scoring"), framing, factor, lambda scored: scored)
    if dev is not None:
        from .caching import tuned_cache, with_cache

        blocks = with_cache(tuned_cache(model, dev, framing, encoding), blocks, factor)
    result = summarize(model, (scored.sums for scored in blocks), name_of(text), framing, base)
    return result if dev is None else replace(result, signature=result.signature + "|cache:yes")


def perplexities(models: Iterable[Scorer], text: Text, framing: Framing, encoding: str) -> list[float]:
    """Each model's perplexity on a text that is read once, as a pipe must be."""
    blocks, factor = list(read_text(text, encoding, "reading")), nll_factor("e")
    sums = ((model, scored_blocks(model, blocks, framing, factor, lambda scored: scored.sums)) for model in models)
    return [summarize(model, parts, name_of(text), framing, "e").perplexity for model, parts in sums]


def require_distribution(model: "Scorer | Smoother", name: str = "the model") -> None:
    require_scorer(model)
    if not model.is_distribution:
        raise NgramkitError(
            f"{name} has no perplexity, because stupid-backoff scores do not sum to 1 and are not probabilities: "
            "use 'score' to rank sentences, or train with another smoothing"
        )


def vocabulary_mark(model: Scorer) -> str:
    listed = model.fixed_vocabulary()
    return f"{len(listed)}-{listed.digest[:8]}" if listed else f"{model.describe()['vocabulary']}-unlisted"


def summarize(
    model: Scorer, parts: Iterable[Sums], name: str, framing: Framing, base: Base, model_name: str = "the model"
) -> Perplexity:
    return described(model, totals_of(parts), name, framing, base, model_name)


def totals_of(parts: Iterable[Sums]) -> Totals:
    sentences, totals = 0, [0] * len(Sums._fields)
    for sums in parts:
        sentences += len(sums.nll)
        # Adding in the order of the lines makes the totals independent of where blocks end.
        totals = [np.append(total, each).cumsum()[-1].item() for total, each in zip(totals, sums, strict=True)]
    return Totals(sentences, *totals)


def described(
    model: Scorer, totals: Totals, name: str, framing: Framing, base: Base, model_name: str = "the model"
) -> Perplexity:
    factor = nll_factor(base)
    sentences, nll, known_nll, tokens, _, oovs, zeros, fingerprint = totals
    if not sentences:
        raise NgramkitError(f"{name} is empty: there are no sentences to score")
    if zeros:
        warn(
            f"{zeros:,} of {tokens:,} tokens have zero probability in {model_name}, so the NLL is infinite: "
            "train with smoothing, such as --smoothing kneser-ney"
        )
    # Without a fixed vocabulary, ids differ from block to block, and so say nothing of the text.
    listed = model.fixed_vocabulary()
    signature = {
        "tok": model.tokenizer,
        "vocab": vocabulary_mark(model),
        "text": f"{tokens}-{fingerprint % 2**32:08x}" if listed else f"{tokens}-{sentences}-{oovs}",
        "blank": "kept" if framing.keep_blank_lines else "skipped",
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
