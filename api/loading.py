"""Open a model, whatever its format."""

from typing import Any

from .corpora.tokenizers import Form, Kind, Tokenizer
from .ngram.archive import Archive
from .ngram.modelfile import mapped_model, wants_arpa
from .ngram.protocol import LanguageModel, Scorer, require_model
from .runtime.errors import NgramkitError, import_extra, warn
from .runtime.inputs import KENLM, MODEL, Input, reading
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
) -> Any:
    """Open a `.ngk` file, ARPA or a KenLM binary. The tokenizer's settings are for the last two, which lack them.

    Returns a `LanguageModel`, of whichever class the file holds. A KenLM binary can only score.
    """
    with using_threads(threads), reading(path) as source:
        model = read_model(source, encoding)
    asked = model.tokenizer.overridden(tokenizer, lowercase, normalize)
    # A model that was converted from ARPA does not know how it was trained.
    is_known = model.tokenizer != Tokenizer() or bool({"smoothing", "arch"} & model.describe().keys())
    if is_known and asked != model.tokenizer:
        warn(f"{source.name} was trained with the tokenizer {model.tokenizer}, and is being used with {asked}")
    vars(model)["tokenizer"] = asked  # Nobody else has seen the model yet.
    return model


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
        require_model(model)
        model.save(output, compact=compact)


def read_model(source: Input, encoding: str) -> Scorer:
    """The file's content, not its name, tells which format it has."""
    if source.kind == MODEL:
        return _mapped(Archive(source))
    if source.kind == KENLM:
        from .ngram.kenlm_binary import open_binary

        return open_binary(source)
    if source.kind:
        raise source.refuse("a .ngk, ARPA or KenLM model")
    from .ngram.arpa_reader import read_arpa

    return read_arpa(source, encoding)


def _mapped(archive: Archive) -> LanguageModel:
    with archive.interpreting():
        kind = archive.header["kind"]
    if kind == "backoff":
        return mapped_model(archive)
    if kind == "mixture":
        from .smoothing.mixture import mapped_mixture

        return mapped_mixture(archive, _mapped)
    if kind == "neural":
        import_extra("torch", "neural")
        from .neural.model import mapped_network

        return mapped_network(archive)
    raise NgramkitError(f"{archive.name} holds a kind of model that needs a newer ngramkit")
