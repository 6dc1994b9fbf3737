"""Open a model, whatever its format."""

from dataclasses import replace

from .corpora.tokenizers import Form, Kind, Tokenizer
from .ngram.model import BackoffModel
from .ngram.modelfile import read_model, wants_arpa
from .runtime.errors import warn
from .runtime.inputs import reading
from .runtime.outputs import PathName, check_output
from .runtime.threads import using_threads


def load(
    path: PathName,
    *,
    tokenizer: Kind | None = None,
    lowercase: bool = False,
    normalize: Form | None = None,
    encoding: str = "utf-8",
    threads: int | None = None,
) -> BackoffModel:
    """Open a `.ngk` or ARPA file. The tokenizer's settings are for ARPA, which cannot hold them."""
    with using_threads(threads), reading(path) as source:
        model = read_model(source, encoding)
    asked = model.tokenizer.overridden(tokenizer, lowercase, normalize)
    if model.tokenizer not in (asked, Tokenizer()):
        warn(f"{source.name} was trained with the tokenizer {model.tokenizer}, and is being used with {asked}")
    return replace(model, tokenizer=asked)


def convert(
    path: PathName,
    output: PathName,
    *,
    compact: bool = False,
    tokenizer: Kind | None = None,
    lowercase: bool = False,
    normalize: Form | None = None,
    encoding: str = "utf-8",
    threads: int | None = None,
) -> None:
    """Write the model in `path` to `output`, in the format that its name asks for."""
    wants_arpa(output, compact)
    check_output(output, [path])
    with using_threads(threads):
        model = load(path, tokenizer=tokenizer, lowercase=lowercase, normalize=normalize, encoding=encoding)
        model.save(output, compact=compact)
