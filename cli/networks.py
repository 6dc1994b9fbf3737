"""The part of `train` that is for neural networks."""

import os
from contextlib import suppress
from typing import Any

import click

from ..neural.settings import ARCHITECTURES, PRESETS
from ..runtime.errors import NgramkitError, notices

_WHOLE = click.IntRange(1)
_FLAGS: dict[str, tuple[Any, str]] = {
    "--arch": (click.Choice(ARCHITECTURES), "Train this neural network. The flags below need it."),
    "--preset": (click.Choice(PRESETS), "Defaults for the flags below: for a CPU, or for a GPU. [default: small]"),
    "--epochs": (_WHOLE, "Passes over the text."),
    "--width": (_WHOLE, "The size of embeddings and hidden layers."),
    "--layers": (_WHOLE, "The network's depth."),
    "--heads": (_WHOLE, "Attention heads in each layer of a transformer."),
    "--context": (_WHOLE, "The most words that attention sees, in rmn and transformer."),
    "--batch-size": (_WHOLE, "Tokens in each step."),
    "--learning-rate": (click.FloatRange(0), "AdamW's highest rate."),
    "--dropout": (click.FloatRange(0, 1, max_open=True), "The share of values dropped in training."),
    "--weight-decay": (click.FloatRange(0), "AdamW's weight decay."),
    "--samples": (_WHOLE, "Words in the training softmax. Scoring always uses them all."),
    "--seed": (click.IntRange(0), "For the weights, the batches and dropout. [default: 0]"),
    "--device": (click.STRING, "Such as cpu or cuda:1. [default: a GPU if there is one]"),
}


def flags(function: Any) -> Any:
    for name, (kind, meaning) in reversed(_FLAGS.items()):
        function = click.option(name, type=kind, help=meaning)(function)
    return function


def train_and_save(texts: Any, output: str, compact: bool, settings: dict[str, Any]) -> None:
    """The checkpoint lies beside the output until that has been written."""
    from ..training import train

    checkpoint = None if os.path.exists(output) and not os.path.isfile(output) else output + ".checkpoint"
    try:
        model, failure = train(texts, checkpoint=checkpoint, **settings), None
    except NgramkitError as error:
        if not hasattr(error, "best"):
            raise
        model, failure = error.best, error
    except BaseException:
        if checkpoint and os.path.exists(checkpoint):
            notices.info("the same command resumes from %s", checkpoint)
        raise
    if model:
        model.save(output, compact=compact)
    if checkpoint:
        with suppress(FileNotFoundError):
            os.unlink(checkpoint)
    if failure and model:
        raise NgramkitError(f"{failure}. {output} holds the best model, from epoch {model.describe()['kept_epoch']}")
    if failure:
        raise failure
