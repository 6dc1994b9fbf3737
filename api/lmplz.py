"""Kneser-Ney to ARPA, reading the text and taking the settings as KenLM's `lmplz` does."""

import re
from dataclasses import dataclass

from .building import Reading, site_for
from .corpora.corpus import Framing
from .corpora.readers import Block, File, read_text
from .corpora.selection import Selection
from .corpora.spans import split
from .corpora.tokenizers import Tokenizer
from .corpora.vocabulary import vocabulary_of
from .corpora.wordtable import EOS
from .ngram.arpa_writer import sections_of, write_sections
from .ngram.counts import NgramCounts, check_order
from .ngram.listing import Section
from .runtime.errors import printable
from .runtime.outputs import check_output
from .shards.budget import Budget
from .shards.recipe import Recipe
from .smoothing.kneser_ney import Lmplz
from .smoothing.thresholds import thresholds_for

_UNKNOWN = re.compile(rb"(?<![^ \t\r\n])<unk>(?![^ \t\r\n])")


@dataclass
class _Spelling:
    """To `lmplz`, NUL parts words, and VT and FF do not. So NUL is free to escape those two."""

    skip_unknown: bool
    has_escapes: bool = False

    def read(self, block: Block) -> Block:
        text = block.text.replace(b"\0", b" ")
        if b"\v" in text or b"\f" in text:
            text, self.has_escapes = text.replace(b"\v", b"\0v").replace(b"\f", b"\0f"), True
        if self.skip_unknown and b"<unk>" in text:
            text = _UNKNOWN.sub(b" ", text)
        return block._replace(text=text)

    def write(self, section: Section) -> Section:
        for lines, text in section:
            yield (
                lines,
                memoryview(bytes(text).replace(b"\0v", b"\v").replace(b"\0f", b"\f")) if self.has_escapes else text,
            )


def lmplz(
    text: str,
    arpa: str,
    order: int,
    smoother: Lmplz,
    *,
    prune: list[int],
    limit_vocab_file: str | None,
    skip_symbols: bool,
    verbose_header: bool,
    memory: int | None,
    temp_dir: str | None,
) -> None:
    check_order(order)
    thresholds, spelling, allowed = thresholds_for(prune, order), _Spelling(skip_symbols), None
    check_output(arpa, [text, limit_vocab_file], guard_prose=False)
    if limit_vocab_file:
        blocks = filter(None, read_text([File(limit_vocab_file)], "utf-8", "reading", validate=False))
        allowed = vocabulary_of(split(spelling.read(block).text)[0] for block in blocks)
    recipe = Recipe(order, Tokenizer(), Selection(), smoother, thresholds, allowed)
    reading = Reading(Framing(keep_blank_lines=True, skip_symbols=skip_symbols), "utf-8", edit=spelling.read)
    with site_for(Budget.within(memory, "-S"), temp_dir) as site:
        counted = site.count([File(text)], [], reading, lambda _: recipe)[1]
        if isinstance(counted, NgramCounts):
            tokens = int(counted.orders[0].counts.sum() - counted.orders[0].counts[EOS])
            model = smoother.fit(counted, thresholds, allowed)
            del counted
            sizes, sections = model.ngram_counts, sections_of(model, quiet=False)
        else:
            from .shards.writing import arpa_sections

            tokens, listing = counted.totals.tokens, counted.listing(whole=True)
            sizes, sections = listing.sizes, arpa_sections(listing)
        name = "standard input" if text == "-" else printable(text)
        header = f"# Input file: {name}\n# Token count: {tokens}\n# Smoothing: Modified Kneser-Ney\n"
        write_sections(arpa, sizes, map(spelling.write, sections), header.encode() * verbose_header)
