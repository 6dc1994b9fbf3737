"""Saved encoders: the forward pass, the file, the page and the export."""

import numpy as np
import torch

from ngramkit.rasp.encoders.encoder_file import read_network, write_network
from ngramkit.rasp.experiments.encoder import Encoder
from ngramkit.rasp.experiments.encoder_arrays import as_network

INPUTS = np.array([[0, 1, 2, 1], [2, 2, -1, -1]])


def test_a_saved_encoder_computes_what_it_did_in_pytorch(tmp_path):
    trained = Encoder(3, 4, 2, 8, [2, 0, 1])
    write_network(as_network(trained, ["a", "b", 1], [True, 0.5]), tmp_path / "encoder")
    network = read_network(tmp_path / "encoder")
    assert repr((network.tokens, network.classes, network.heads)) == "(['a', 'b', 1], [True, 0.5], [2, 0, 1])"
    with torch.no_grad():
        scores, attention = trained(INPUTS)
    trace = network.forward(INPUTS)
    assert trace.scores.dtype == np.float32
    np.testing.assert_allclose(trace.scores, scores, atol=1e-5)
    for ours, theirs in zip(trace.attention, attention, strict=True):
        np.testing.assert_allclose(ours, theirs, atol=1e-5)
    assert (network.classify(INPUTS) == np.where(INPUTS < 0, -1, scores.argmax(-1))).all()


def test_one_head_can_be_replaced():
    network = as_network(Encoder(3, 4, 2, 8, [1, 2]), list("abc"), [0, 1])
    before = network.forward(INPUTS)
    after = network.forward(INPUTS, {(1, 0): np.broadcast_to(np.eye(4), (2, 4, 4))})
    assert (after.attention[1][:, 0] == np.eye(4)).all()
    assert (after.attention[1][:, 1] == before.attention[1][:, 1]).all()
    assert (after.residuals[1] == before.residuals[1]).all()
    assert not np.allclose(after.scores, before.scores)
