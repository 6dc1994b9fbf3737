"""Describe a saved model or saved counts."""

from dataclasses import asdict
from typing import Any

from ..ngram.archive import Archive
from ..ngram.countsfile import mapped_counts
from ..ngram.modelfile import read_model, verify_model
from ..runtime.inputs import COUNTS, reading
from ..runtime.outputs import PathName


def info(path: PathName, *, verify: bool = False, encoding: str = "utf-8") -> dict[str, Any]:
    """What a file holds. With `verify`, raise if any byte of it fails its checksum."""
    with reading(path) as source:
        if source.kind == COUNTS:
            counts = mapped_counts(archive := Archive(source))
            facts = {"format": "counts", "format_version": archive.version}
            sizes, settings = [len(order.words) for order in counts.orders], _tokenizer(counts.tokenizer)
        else:
            model = read_model(source, encoding)
            facts, sizes, settings = {"format": "arpa"}, model.ngram_counts, {}
            if model.archive:
                facts = {"format": "ngk", "format_version": model.archive.version, "compact": model.is_compact}
                settings = {**model.training, "is_distribution": model.is_distribution, **_tokenizer(model.tokenizer)}
            if verify:
                verify_model(model)
    facts |= {"order": len(sizes), "vocabulary": sizes[0], "ngrams": sizes, **settings}
    if source.size:
        facts |= {"bytes": source.size, "bytes_per_ngram": round(source.size / sum(sizes), 2)}
    return facts | {"verified": True} if verify else facts


def _tokenizer(tokenizer: Any) -> dict[str, Any]:
    settings = asdict(tokenizer)
    return {"tokenizer": settings.pop("kind"), **settings}
