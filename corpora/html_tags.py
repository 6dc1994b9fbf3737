"""Tell HTML's strike-through tags, `<s>` and `</s>`, from the sentence markers that are spelt the same."""

import re

#: The tokens for an `<s>` or `</s>` that is part of the text.
TAG_SPELLINGS = {"<s>": "‹s›", "</s>": "‹/s›"}

_WHOLE_TAG = re.compile(rb"(?<!\S)</?s>(?!\S)")


def has_tags(line: bytes) -> bool:
    """Return whether a line has `<s>` other than as its first word, or `</s>` other than as its last."""
    if b"s>" not in line:
        return False
    words = line.split()
    return b"<s>" in words[1:] or b"</s>" in words[:-1]


def respell_tags(text: bytes) -> bytes:
    """Return the text with each `<s>` and `</s>` that white space surrounds spelt as an ordinary word."""
    return _WHOLE_TAG.sub(lambda tag: TAG_SPELLINGS[tag[0].decode()].encode(), text)
