"""Gradients, hooks, and functions of functions."""

from functools import partial

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import aclops
from aclops.mindspore import ops

X, Y = np.float32([1, -2, 3]), np.float32([4, 5, 6])


def test_gradients_by_inputs():
    def fn(x, n, y, k):
        return x * y * n, x * k

    k = np.int32([1, 1, 1])
    assert_array_equal(ops.GradOperation()(fn)(X, 2.0, Y, k), 2 * Y + 1)
    dx, dy, dk = ops.GradOperation(True, sens_param=True)(fn)(X, 2.0, Y, k, (X, Y))
    assert_array_equal(dx, 2 * Y * X + Y)
    assert_array_equal(dy, 2 * X * X)
    assert_array_equal(ops.GradOperation()(lambda x: x * x)(X[2]), np.float32(6), strict=True)
    assert_array_equal(dk, 0 * k, strict=True)
    assert_array_equal(ops.GradOperation()(ops.GradOperation()(lambda x: x * x * x))(X), 6 * X)


class Net:
    def __init__(self):
        self.w, self.layers = Y.copy(), ({"b": X.copy()},)

    def __call__(self, x):
        return x * (self.w * self.w) + 3 * self.layers[0]["b"][::-1]


def test_gradients_by_weights_see_what_is_written_in_numpy_style():
    net = Net()
    weights = [net.w, net.layers[0]["b"]]
    gradient = ops.GradOperation(True, True, True)(net, weights)
    for _ in range(2):
        (dx,), (dw, db) = gradient(X, Y)
        assert net.w is weights[0] and net.layers[0]["b"] is weights[1]
        assert_array_equal([dx, dw, db], [net.w**2 * Y, 2 * net.w * X * Y, 3 * Y[::-1]])
        net.w += 1


def test_weights_in_closures_partials_and_out_of_reach():
    w, by_list = Y.copy(), ops.GradOperation(get_by_list=True)

    class Holder:
        held, view = w, w[::-1]

    for fn in (lambda x: 1 * w * x, partial(lambda v, x: 1 * v * x, w), lambda x: x * Holder.held):
        assert_array_equal(by_list(fn, w)(X), X)
    with pytest.raises(aclops.AclError, match="view of a weight"):
        by_list(lambda x: x * Holder.view, w)(X)


@pytest.mark.parametrize(
    "call, words",
    [
        (lambda: ops.GradOperation(1), "get_all"),
        (lambda: ops.GradOperation()(3), "fn"),
        (lambda: ops.GradOperation()(abs, [X]), "get_by_list"),
        (lambda: ops.GradOperation(get_by_list=True)(abs), "weights"),
        (lambda: ops.GradOperation(sens_param=True)(abs)(X, Y[:2]), "sens has shape"),
        (lambda: ops.GradOperation()(abs)(2), "first input"),
        (lambda: ops.HookBackward(print, "cell"), "cell_id"),
        (lambda: ops.HyperMap()(max, (1, (2,)), (1, 2)), "args"),
        (lambda: ops.Map(max)((1,), (1, 2)), "one length"),
        (lambda: ops.MultitypeFuncGraph("f").register("Tnsor"), "Tnsor"),
        (lambda: ops.Partial()(3), "func"),
    ],
)
def test_refusals(call, words):
    with pytest.raises((TypeError, ValueError), match=f"For '.*{words}"):
        call()


def test_a_hook_gets_arrays_in_every_call():
    seen = []
    hook = ops.HookBackward(lambda grads: seen.append(grads))
    gradient = ops.GradOperation()(lambda x, y: hook(x) * y + x)
    assert hook(X) is X
    assert_array_equal([gradient(X, Y), gradient(Y, X)], [Y + 1, X + 1])
    assert_array_equal(seen, [(Y,), (X,)])


def test_hooks_change_gradients_in_turn_and_other_effects_happen_once(capsys):
    count, order = np.zeros(3, np.float32), []

    def clip(g):
        order.append(g.tolist())
        return g if g.max() <= 8 else np.minimum(g, 8)

    def fn(x, y):
        aclops.add(count, 1, out=count)
        ops.Print()("forward")
        return ops.HookBackward(lambda g: (2 * g[0],))(ops.InsertGradientOf(clip)(x)) * y

    gradient = ops.GradOperation()(fn)
    assert_array_equal([gradient(X, Y), gradient(X, X)], [[8, 8, 8], 2 * X])
    assert order == [[8, 10, 12], [2, -4, 6]] and count.tolist() == [2] * 3
    assert capsys.readouterr().out == "forward\n" * 2
    with pytest.raises(aclops.AclError, match="runs in Python, so it cannot be planned"):
        aclops.plan(gradient, X, Y)
    with pytest.raises(ValueError, match="For 'InsertGradientOf': the function returns"):
        ops.GradOperation()(ops.InsertGradientOf(lambda g: g[:2]))(X)


def test_a_repeated_launch_draws_the_same_random_numbers():
    seen = []
    shift = ops.InsertGradientOf(lambda g: seen.append(g) or g + 10)
    gradient = ops.GradOperation()(
        lambda x: aclops.bernoulli(np.full(64, 0.5, "f")) * (shift(x) + x)
    )
    assert_array_equal(gradient(np.ones(64, np.float32)), 2 * seen[0] + 10)


def test_a_compiled_hook_joins_the_graph_and_any_is_differentiated():
    def fn(f, x):
        return (ops.InsertGradientOf(f)(x) ** 2).sum()

    triple = aclops.compile(lambda g: 3 * g)
    assert_array_equal(aclops.plan(aclops.grad(partial(fn, triple)), X).run(), 6 * X)
    # The first gradient is 4 x^2, whose x has the hook again: (8 x)^2.
    second = ops.GradOperation()(aclops.grad(partial(fn, lambda g: g * g)))
    assert_allclose(second(X), 64 * X * X)


def test_maps_and_overloads():
    add, calls = ops.MultitypeFuncGraph("add"), []
    add.register("Number", "Number")(lambda a, b: calls.append(a) or a + b)
    add.register("Tensor", "Number")(lambda a, b: a * b)
    assert ops.HyperMap(add, reverse=True)((1, [2, 3]), (4, (5, 6))) == (5, (7, 9))
    assert calls == [3, 2, 1]
    assert ops.Map()(len, [(1, 2), "abc"]) == (2, 3)
    scaled = aclops.compile(lambda x, ns: ops.HyperMap()(ops.Partial()(add, x), ns))
    assert_array_equal(scaled(X, (2.0, 3.0)), [2 * X, 3 * X])
    with pytest.raises(ValueError, match=r"add has no function for args \(1, float32\[3\]\)"):
        add(1, X)
    assert ops.Depend()(X, Y) is X


def test_read_value_keeps_arrays_unchanged():
    clear = ops.MultitypeFuncGraph("clear", read_value=True)
    clear.register("Tensor")(lambda x: x.fill(0))
    with pytest.raises(ValueError, match="read-only"):
        clear(X.copy())
