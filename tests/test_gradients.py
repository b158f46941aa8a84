"""`grad` and `value_and_grad` as a user meets them. test_gradient_rules.py covers each rule."""

import math
import re
import runpy
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest
import torch
import torch.nn.functional as F
from support.arrays import Maker, assert_close, each, flat, to_numpy, to_torch

import aclops
from aclops.cli.main import main

TORCH = SimpleNamespace(**vars(torch) | vars(F))
make = Maker("float64")


def data(*shape):
    return make(shape, -1, 1)


def compare(function, first, *others, slack=1000):
    """`function(library, first, *others)` has the same value and gradient in both libraries."""
    ours = aclops.value_and_grad(lambda *arguments: function(aclops, *arguments))
    mine, theirs = each(np.copy, others), to_torch(others)
    value, gradients = ours(first, *mine)
    leaves, tensors = [], each(torch.Tensor.requires_grad_, to_torch(first), torch.Tensor)
    each(leaves.append, tensors, torch.Tensor)
    want = function(TORCH, tensors, *theirs)
    found = torch.autograd.grad(want, leaves, materialize_grads=True)
    assert each(np.shape, gradients) == each(np.shape, first)
    assert_close([value, gradients, mine], to_numpy([want, found, theirs]), slack)


def test_an_mlp():
    def loss(m, layers, x, labels):
        for weight, bias in layers[:-1]:
            x = m.relu(m.linear(x, weight, bias))
        decay = sum((weight**2).sum() for weight, _ in layers)
        return m.cross_entropy(x @ layers[-1][0].T + layers[-1][1], labels) + 1e-3 * decay

    layers = [(data(n, k), data(n)) for n, k in ((33, 20), (17, 33), (5, 17))]
    compare(loss, layers, data(19, 20), make.index(19, 5))


def test_a_cnn_whose_batch_norm_runs_twice():
    def loss(m, p, x, labels, mean, variance):
        for weight, padding in ((p["first"], 1), (p["second"], "same")):
            x = m.conv2d(x, weight, padding=padding)
            x = m.batch_norm(x, mean, variance, p["scale"], p["shift"], training=True)
            x = m.max_pool2d(m.silu(x), 2)
        x = m.adaptive_avg_pool2d(x, 1).reshape(len(x), -1)
        return m.nll_loss(m.log_softmax(m.linear(x, p["head"]), 1), labels)

    p = {"first": data(8, 3, 3, 3), "second": data(8, 8, 3, 3), "head": data(4, 8)}
    p |= {"scale": data(8), "shift": data(8)}
    compare(loss, p, data(5, 3, 12, 12), make.index(5, 4), np.zeros(8), np.ones(8))


def test_a_transformer_block_with_tied_embeddings():
    def loss(m, p, tokens):
        x = p["words"][tokens[:, :-1]] + p["places"][:9]
        qkv = m.linear(m.layer_norm(x, [16], p["scale"], p["shift"]), p["qkv"])
        q, k, v = (part.reshape(2, 9, 2, 8).swapaxes(1, 2) for part in m.split(qkv, 16, -1))
        mixed = m.scaled_dot_product_attention(q, k, v, is_causal=True)
        x = x + mixed.swapaxes(1, 2).reshape(2, 9, 16) @ p["out"]
        x = x + m.gelu(m.rms_norm(x, [16]) @ p["up"]) @ p["down"]
        return m.cross_entropy((x @ p["words"].T).reshape(18, 11), tokens[:, 1:].reshape(18))

    shapes = {"words": (11, 16), "places": (12, 16), "scale": (16,), "shift": (16,)}
    shapes |= {"qkv": (48, 16), "out": (16, 16), "up": (16, 40), "down": (40, 16)}
    compare(loss, {name: data(*shape) for name, shape in shapes.items()}, make.index((2, 10), 11))


def augmented(m, x):
    y = x * 2
    y += x * x
    y *= 3
    return y


def assigned(m, x):
    y = x * x
    y[1] = x[0] * 3
    y[:, ::2] = 1.5
    y[2, 1:] += x[3, :-1]
    y[0] -= y[2]
    return y


def assigned_by_index(m, x):
    y = x * x
    y[np.array([3, 0])] = x[:2]
    y[x > 0.5] = 0
    return y


@pytest.mark.parametrize(
    "function",
    [
        lambda m, x: x.T.reshape(2, 10)[:, 1::3] * x[None, 1, ..., 2:],
        lambda m, x: x[np.array([0, 3, 0]), 1:] * x[-1, 0],
        lambda m, x: x[:, None].swapaxes(0, 2).squeeze(1).mT / (1 + abs(x).mean(1)[:, None]),
        lambda m, x: m.stack([row * k for k, row in enumerate(x)]),
        augmented,
        assigned,
        assigned_by_index,
    ],
)
def test_views_and_writes(function):
    compare(lambda m, x: m.sin(function(m, x)).sum(), data(4, 5))


def test_argnums_structures_and_python_floats():
    def f(tree, unused, factor):
        return (tree["a"][0] * tree["b"]).sum() * factor**2

    a, b = data(3), data(2, 3)
    of_factor, of_tree, of_unused = aclops.grad(f, (2, 0, 1))({"a": (a,), "b": b}, [b], 1.5)
    assert_close(of_factor, np.array(3 * (a * b).sum()))
    assert_close([of_tree["a"][0], of_tree["b"]], [2.25 * b.sum(0), np.tile(2.25 * a, (2, 1))])
    assert type(of_unused) is list and not of_unused[0].any()


def test_one_array_as_two_arguments():
    x = data(5)
    assert_close(aclops.grad(lambda a, b: (a * a * b).sum(), (0, 1))(x, x), (2 * x * x, x * x))


def test_higher_derivatives():
    third = aclops.grad(aclops.grad(aclops.grad(lambda x: aclops.sin(x) * x**2)))
    for x in (0.5, -2.0):
        assert math.isclose(third(x), (6 - x * x) * math.cos(x) - 6 * x * math.sin(x))


def test_a_training_step_updates_in_place_and_is_traced_once():
    def loss(w, x, y, slope, beta):
        return aclops.smooth_l1_loss(aclops.leaky_relu(x @ w, slope), y, beta=beta)

    @aclops.compile
    def step(w, rate, *others):
        traces.append(1)
        w -= rate * aclops.grad(loss)(w, *others)

    traces, w, x, y = aclops.static([]), data(6, 3), data(10, 6), data(10, 3)
    want = torch.tensor(w, requires_grad=True)
    for rate, slope, beta in ((0.5, 0.1, 1.0), (0.25, 0.2, 0.5), (0.1, 0.3, 2.0)):
        step(w, rate, x, y, slope, beta)
        value = F.smooth_l1_loss(F.leaky_relu(to_torch(x) @ want, slope), to_torch(y), beta=beta)
        want = want - rate * torch.autograd.grad(value, want)[0]
    assert_close(w, to_numpy(want), 100)
    assert len(traces) == 1


def test_dropout_keeps_its_mask_and_draws_a_new_one_each_call():
    f = aclops.value_and_grad(lambda x, p: aclops.dropout(x, p).sum())
    x, masks = data(300), []
    for p in (0.5, 0.5, 0.75):
        value, gradient = f(x, p)
        assert set(gradient) == {0, 1 / (1 - p)} and math.isclose(value, x @ gradient)
        masks.append(tuple(gradient))
    assert len(set(masks)) == 3 and "1 graphs" in repr(f)


def test_elementwise_rules_fuse():
    f = aclops.grad(lambda x: (aclops.exp(-x) / aclops.sqrt(aclops.abs(x))).sum())
    assert len(aclops.plan(f, data(100)).steps) == 1


def test_equal_gradients_do_not_share_memory():
    @aclops.compile
    def halved(a, b):
        first, second = aclops.grad(lambda a, b: ((a + b) ** 2).sum(), (0, 1))(a, b)
        first *= 0.5
        return first, second

    a, b = data(7), data(7)
    assert_close(halved(a, b), (a + b, 2 * (a + b)))


def test_a_constant_mask_of_attention_gets_no_gradient():
    def f(q, mask):
        return aclops.scaled_dot_product_attention(q, q, q, mask).sum()

    q, mask = data(1, 1, 512, 4), data(512, 512)
    sizes = [aclops.plan(aclops.grad(f), q, *m).workspace_size for m in ([None], [mask])]
    assert sizes[1] < sizes[0] + mask.nbytes / 2


def write_argument(x):
    x *= 2
    return x.sum()


def write_viewed(x):
    y = x * 2
    row = y[0]
    y += 1
    return row.sum()


def write_through_view(x):
    y = x * 2
    row = y[0]
    row += 1
    y[0] = row
    row *= 2
    return y.sum()


def write_saved(x):
    factor = aclops.eye(3, dtype="float64")
    row, value = factor[0], (x * factor).sum()
    row += 1
    return value


def update_by_operator(x):
    table = x * 2
    aclops.embedding_renorm_(table, np.array([0]), 0.1, 2.0)
    return table.sum()


def stale_statistics(x):
    mean, variance = aclops.eye(2, 3, dtype="float64")
    value = aclops.batch_norm(x, mean, variance).sum()
    variance += 1
    return value


@pytest.mark.parametrize(
    ("function", "message"),
    [
        (lambda x: aclops.pdist(x).sum(), "pdist has no gradient rule"),
        (lambda x: aclops.nll_loss(x, np.arange(3), x[0]), "no gradient rule for weight"),
        (lambda x: abs(x.astype("complex128")).sum(), "abs has no gradient rule for complex"),
        (lambda x: aclops.native_layer_norm(x, [3], None, None, 1e-5).mean.sum(), "first result"),
        (lambda x: aclops.layer_norm(x, [3], out=x * 2).sum(), "for a call with out="),
        (lambda x: aclops.grad(aclops.prod)(x).sum(), "prod has no rule for a second derivative"),
        (lambda x: aclops.conv2d(x[None], x[:, :, None]).sum(), "weight .* must have rank 4"),
        (lambda x: x * 2, r"shape \(3, 3\)>, but must return one real float"),
        (lambda x: aclops.argmax(x), "must return one real float"),
        (write_argument, "cannot differentiate through mul, which writes in place"),
        (write_viewed, "cannot differentiate through add, which writes in place"),
        (write_through_view, "cannot differentiate through mul, which writes in place"),
        (write_saved, "mul needs a tensor that was later written in place"),
        (stale_statistics, "batch_norm needs a tensor that was later written in place"),
        (update_by_operator, "cannot differentiate through embedding_renorm_"),
    ],
)
def test_refusals(function, message):
    with pytest.raises(aclops.AclError, match=message):
        aclops.grad(function)(data(3, 3))


@pytest.mark.parametrize("argument", [3, np.arange(3), [data(2), np.ones(2, bool)]])
def test_integers_have_no_gradient(argument):
    with pytest.raises(aclops.AclError, match="must be a real float"):
        aclops.grad(lambda x: aclops.sin(flat([x])[0]).sum())(argument)


def test_the_command_line_says_what_is_differentiable(capsys):
    for name, shown in (("conv2d", "gradient: differentiable"), ("pdist", "gradient: no rule")):
        assert main(["ops", name]) == 0
        assert shown in capsys.readouterr().out


def test_the_example_learns(capsys):
    with aclops.check():
        runpy.run_path(
            str(Path(__file__).parents[1] / "examples/train_cnn.py"), run_name="__main__"
        )
    assert float(re.findall(r"accuracy +([\d.]+)%", capsys.readouterr().out)[-1]) > 90


def test_the_gradients_of_many_uses_are_added_in_float32():
    def loss(x):
        return (x * 2048).sum() + sum(x.sum() for _ in range(4)) + (x * 2048).sum()

    assert aclops.grad(loss)(np.zeros(1, np.float16)) == 4100
