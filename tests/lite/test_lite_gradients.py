"""Gradients and optimizers that need training mode, against PyTorch."""

import numpy as np
import pytest
import torch
from lite_more_cases import flattened
from support.lite import close, normal, step, trainer, weight

from aclops.lite.file.records import Graph


@pytest.mark.parametrize("watch", [None, lambda *_: True], ids=["fused", "node by node"])
@pytest.mark.parametrize(("is_split", "biases"), [(True, 2), (False, 1), (True, 0)])
def test_lstm_gradients(is_split, biases, watch):
    torch.manual_seed(0)
    layer = torch.nn.LSTM(3, 5, bias=biases > 0, bidirectional=True)
    weights = dict(layer.named_parameters())
    for name, p in weights.items():
        p.data *= biases != 1 or "bias_hh" not in name
    shapes = (3, 2, 3), (2, 2, 5), (2, 2, 5), (3, 2, 10), (2, 2, 5), (2, 2, 5)
    arrays = [normal(*shape, seed=k) for k, shape in enumerate(shapes)]

    g = Graph()
    x, h, c, *grads = (g.input(f"x{k}", shape) for k, shape in enumerate(shapes))
    w = g.constant(flattened(weights, biases))
    settings = {"bidirectional": True, "has_bias": biases > 0, "input_size": 3, "hidden_size": 5}
    y, hy, cy, *kept = g.node("LSTM", x, h, c, w, results=5, **settings)
    g.node("Square", y, name="loss_fct")
    if is_split:
        g.outputs = g.node("LSTMGradData", y, *grads, w, h, c, *kept, results=3, **settings)
        g.outputs = [*g.outputs, g.node("LSTMGradWeight", x, h, y, *kept, **settings)]
    else:
        g.outputs = g.node(
            "LSTMGrad", x, h, c, w, y, hy, cy, *grads, kept[0], results=4, **settings
        )
    *found, dw = step(trainer(g, *arrays), watch)

    x, h, c, *grads = (torch.tensor(array, requires_grad=True) for array in arrays)
    y, states = layer(x, (h, c))
    torch.autograd.backward([y, *states], grads)
    for gradient, tensor in zip(found, (x, h, c), strict=True):
        close(gradient, tensor.grad)
    close(dw, flattened({name: p.grad for name, p in weights.items()}, biases))


def test_adam_with_weight_decay():
    graph, w, g = Graph(), normal(7), normal(7, seed=1)
    state = [graph.constant(w, "w"), *(graph.constant(0 * w) for _ in "mv")]
    gradient = graph.node("Neg", graph.input("g", g.shape))
    graph.node("AdamWeightDecay", *state, 0.1, 0.9, 0.99, 1e-6, 0.5, gradient)
    graph.outputs = [gradient]
    model = trainer(graph, -g)
    for count in (1, 2):
        step(model)
        m, v = (1 - 0.9**count) * g, (1 - 0.99**count) * g * g
        w = w - 0.1 * (m / (np.sqrt(v) + 1e-6) + 0.5 * w)
        close(weight(model, "w"), w)
