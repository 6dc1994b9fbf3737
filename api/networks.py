"""From text to a neural model."""

from typing import TYPE_CHECKING, Any

from .corpora.corpus import Framing, read_sentences
from .corpora.readers import Text
from .corpora.selection import Selection
from .corpora.tokenizers import Tokenizer
from .neural.settings import settings_for
from .ngram.counting import selected
from .runtime.errors import import_extra, warn
from .runtime.outputs import PathName, check_output

if TYPE_CHECKING:
    from .neural.model import NeuralModel


def train_network(
    text: Text,
    dev: Text | None,
    tokenizer: Tokenizer,
    framing: Framing,
    encoding: str,
    selection: Selection,
    *,
    arch: str,
    preset: str | None = None,
    device: str | None = None,
    checkpoint: PathName | None = None,
    **given: Any,
) -> "NeuralModel":
    settings_for(arch, preset, given)  # Bad settings should not wait for the text.
    if checkpoint is not None:
        check_output(checkpoint)
    import_extra("torch", "neural")
    from .neural.devices import device_named
    from .neural.trainer import Trainer

    chosen = device_named(device)
    held_out = None if dev is None else read_sentences(dev, tokenizer, framing, encoding)
    corpus = selected(read_sentences(text, tokenizer, framing, encoding), selection)
    if dev is None:
        warn("there is no held-out text (--dev), so the last epoch is kept, even if it overfits")
    shape, schedule = settings_for(arch, preset, given, len(corpus.ids))
    return Trainer(corpus, held_out, tokenizer, shape, schedule, selection.settings()).train(chosen, checkpoint)
