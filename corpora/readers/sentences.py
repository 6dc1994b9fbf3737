"""Read sentences that a Python caller gives as strings, or as lists of tokens."""

from collections.abc import Iterator
from itertools import islice
from typing import Any

from ...runtime.errors import error_at
from ...runtime.progress import progress
from .. import lines
from ..blocks import Block, count_lines


def sentence_blocks(sentences: Iterator[Any], action: str | None) -> Iterator[Block]:
    """Yield the sentences in blocks, which start small so that the first result comes soon."""
    line, wanted = 1, 64
    with progress(action, None, " sentences") as advance:
        while batch := list(islice(sentences, wanted)):
            block = sentence_block(batch, line)
            yield block
            advance(len(batch))
            line += len(batch)
            wanted = min(8 * wanted, 1 + lines.BLOCK_BYTES // 8 * len(batch) // len(block.text))


def sentence_block(sentences: list[Any], first_line: int = 1) -> Block:
    """Return a block with exactly one line for each sentence. A line break inside a sentence is white space."""
    try:
        joined = "\n".join(sentences)
    except TypeError:
        sentences = [_as_string(sentence, first_line + i) for i, sentence in enumerate(sentences)]
        joined = "\n".join(sentences)
    try:
        text = joined.encode() + b"\n"
        if count_lines(text) != len(sentences):
            text = "\n".join([sentence.replace("\n", " ") for sentence in sentences]).encode() + b"\n"
    except UnicodeEncodeError as error:
        index = next(i for i, sentence in enumerate(sentences) if joined[error.start] in sentence)
        raise error_at("the sentences", first_line + index, "a lone surrogate is not valid text") from None
    return Block(text, "the sentences", first_line)


def _as_string(sentence: Any, line: int) -> str:
    try:
        return sentence if isinstance(sentence, str) else " ".join(sentence)
    except TypeError:
        cause = f"a sentence must be a string or a list of strings, not {sentence!r:.40}"
        raise error_at("the sentences", line, cause) from None
