"""Copy a trained encoder's weights into plain arrays, which run without PyTorch and can be saved."""

from typing import TYPE_CHECKING

import numpy as np

from ..encoders import encoder as public
from ..encoders.layers import Attention, Block, FeedForward, Linear, Norm
from ..encoders.network import Network
from ..graph.array_operations import Array
from ..graph.atoms import Atom
from .examples import Parts

if TYPE_CHECKING:
    from .encoder import Encoder


_KEPT_INPUTS = 4000


def trained_encoder(encoder: "Encoder", data: Parts) -> public.Encoder:
    """Return the encoder that users get, which also holds some of the inputs that it was trained on."""
    return public.Encoder(
        as_network(encoder, data.tokens, data.classes, data.start, data.training.inputs[:_KEPT_INPUTS].copy())
    )


def as_network(
    encoder: "Encoder",
    tokens: list[Atom],
    classes: list[Atom],
    start: Atom | None = None,
    examples: Array | None = None,
) -> Network:
    """Return a network that computes what `encoder` does. `tokens` includes `start`, if there is one."""
    state = {name: tensor.detach().numpy().copy() for name, tensor in encoder.state_dict().items()}

    def pair(name: str) -> tuple[Array, Array]:
        return state[f"{name}.weight"], state[f"{name}.bias"]

    blocks = []
    for number, block in enumerate(encoder.stack.blocks):
        name, attention = f"stack.blocks.{number}", None
        if isinstance(block.heads, int) and block.heads:
            query, key, value = map(Linear, *(np.split(array, 3) for array in pair(f"{name}.project")))
            combine, norm = Linear(*pair(f"{name}.combine")), Norm(*pair(f"{name}.attention_norm"))
            attention = Attention(block.heads, query, key, value, combine, norm)
        expand, contract = Linear(*pair(f"{name}.feed.1")), Linear(*pair(f"{name}.feed.3"))
        blocks.append(Block(attention, FeedForward("gelu", expand, contract, Norm(*pair(f"{name}.feed.0")))))
    embeddings = state["tokens.weight"], state["positions.weight"]
    read_out, norm = Linear(*pair("read_out")), Norm(*pair("stack.norm"))
    return Network(list(tokens), list(classes), *embeddings, blocks, read_out, norm, start, examples=examples)
