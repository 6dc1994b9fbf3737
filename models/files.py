"""Open a model, whatever its format."""

import os

from ..corpora.tokenizers import Form, Kind, Tokenizer, tokenizer_file
from ..ngram.archive import Archive
from ..ngram.formats.ngk import mapped_ngrams
from ..ngram.formats.table import MODEL_FORMATS, NGK, Format, format_in, model_destination
from ..runtime.errors import NgramkitError, import_extra, warn
from ..runtime.inputs import KENLM, InputFile, reading
from ..runtime.outputs import PathName, check_output
from ..runtime.threads import using_threads
from .backoff import BackoffModel
from .protocol import LanguageModel, require_model


def load(
    path: PathName,
    *,
    tokenizer: Kind | None = None,
    lowercase: bool = False,
    normalize: Form | None = None,
    encoding: str = "utf-8",
    threads: int | None = None,
) -> LanguageModel:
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
    return model.as_loaded(None if os.fspath(path) == "-" else os.path.abspath(path), asked)


def convert(
    path: PathName,
    output: PathName,
    *,
    compact: bool = False,
    to: str | None = None,
    fast: bool = False,
    tokenizer: Kind | None = None,
    lowercase: bool = False,
    normalize: Form | None = None,
    encoding: str = "utf-8",
    threads: int | None = None,
) -> None:
    """Write the model in `path` to `output`, in the format that its name asks for."""
    destination = model_destination(output, compact, to, fast)
    check_output(output, [path, tokenizer_file(tokenizer)])
    with using_threads(threads):
        model = load(path, tokenizer=tokenizer, lowercase=lowercase, normalize=normalize, encoding=encoding)
        require_model(model)
        model.write(destination)


def read_model(source: InputFile, encoding: str | None) -> LanguageModel:
    """Read a model in whichever format the file's content shows."""
    if source.kind == KENLM:
        from ..ngram.formats.kenlm.reader import read

        return BackoffModel.from_stream(read(source, encoding))
    found = model_format_in(source)
    return _mapped(Archive(source)) if found is NGK else BackoffModel.from_stream(found.read(source, encoding))


def model_format_in(source: InputFile) -> Format:
    return format_in(source, MODEL_FORMATS, "a .ngk, ARPA or KenLM model")


def _unpickled_binary(path: str, name: str, tokenizer: Tokenizer) -> LanguageModel:
    return load(path).as_loaded(os.path.abspath(path), tokenizer)


#: Version 1 pickled a KenLM binary as a call of this name.
KenlmBinary = _unpickled_binary


def _mapped(archive: Archive) -> LanguageModel:
    with archive.interpreting():
        kind = archive.header["kind"]
    if kind == "backoff":
        return BackoffModel.from_stream(mapped_ngrams(archive))
    if kind == "mixture":
        from .mixture import mapped_mixture

        return mapped_mixture(archive, _mapped)
    if kind == "neural":
        import_extra("torch", "neural")
        from .neural import mapped_network

        return mapped_network(archive)
    raise NgramkitError(f"{archive.name} holds a kind of model that needs a newer ngramkit")
