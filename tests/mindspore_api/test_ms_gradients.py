"""Eager gradients, and the same in graph mode."""

import gc
import threading
import weakref

import numpy as np
import pytest
import torch
from support.drop_in_mindspore import assert_close, in_both_modes, in_mode, ms, normal

Tensor, Parameter, nn, ops = ms.Tensor, ms.Parameter, ms.nn, ms.ops
X, Y = normal(3, 4), normal(3, 4, seed=5)
F = torch.nn.functional


def slow(*values):
    return pytest.param(*values, marks=pytest.mark.exhaustive)


def assigned(x, y):
    z = x * y
    z[1] = x[0] * 3
    z[:, 2] += y[:, 0]
    return z * z


@pytest.mark.parametrize(
    ("ours", "theirs"),
    [
        (lambda x, y: (x * y + x) ** 2 / 3 - y[0], None),
        (lambda x, y: (x @ y.T).tanh().sum(0) * x.mean(), None),
        (assigned, lambda x, y: assigned(x, y)),
        (lambda x, y: ops.split(ops.concat((x, y), 1), 1, 4)[1] * 2,
         lambda x, y: torch.cat((x, y), 1).chunk(4, 1)[1] * 2),
        slow(lambda x, y: ops.max(x, 1)[1] * ops.top_k(y, 2)[0].sum(),
             lambda x, y: x.amax(1) * y.topk(2)[0].sum()),
        slow(lambda x, y: ops.softmax(x) * ops.stop_gradient(x) * y,
             lambda x, y: x.softmax(-1) * x.detach() * y),
        slow(lambda x, y: ops.gather(x, Tensor([2, 2, 0]), Tensor(0)) * y,
             lambda x, y: x[[2, 2, 0]] * y),
        slow(lambda x, y: ops.tensor_dot(x, y, ((0,), (0,))) + ops.dot(y.T, x),
             lambda x, y: x.T @ y + y.T @ x),
        slow(lambda x, y: ops.batch_dot(x, y), lambda x, y: (x * y).sum(1, True)),
        slow(lambda x, y: ops.clip_by_value(x, -0.5, 0.5) * ops.std(y, 0)[0],
             lambda x, y: x.clamp(-0.5, 0.5) * y.std(0)),
        slow(lambda x, y: ops.logsumexp(x, 1) + ops.norm(y, 1) + ops.median(y, axis=1)[0],
             lambda x, y: x.logsumexp(1) + y.norm(dim=1) + y.median(1)[0]),
        slow(lambda x, y: ops.clip_by_global_norm((x, y))[0],
             lambda x, y: x / torch.cat((x, y)).norm()),
        slow(lambda x, y: ops.pad(x, ((0, 1), (-1, 0))) @ y,
             lambda x, y: F.pad(x, (-1, 0, 0, 1)) @ y),
        slow(lambda x, y: ops.cross_entropy(x, ops.softmax(y)),
             lambda x, y: F.cross_entropy(x, y.softmax(-1))),
    ],
)  # fmt: skip
def test_values_and_gradients_agree_with_pytorch(ours, theirs):
    given = [torch.tensor(a, requires_grad=True) for a in (X, Y)]
    value = (theirs or ours)(*given)
    expected = value, torch.autograd.grad(value.sum(), given)
    for found in in_both_modes(lambda: ops.value_and_grad(ours, (0, 1))(Tensor(X), Tensor(Y))):
        assert_close(found, expected, 1e-4)


class Branching(nn.Cell):
    def __init__(self):
        super().__init__()
        self.w = Parameter(Tensor(2.0))

    def construct(self, x):
        while x.abs().sum() < 10:
            x = x * self.w
        return x[x > 0] if x.sum() > 0 else -x


def test_a_cell_may_branch_on_its_data():
    net = Branching()
    gradient = ops.GradOperation(get_all=True, get_by_list=True)(net, net.trainable_params())
    for x, by_x, by_w in [([3, -1], [4, 0], 12), ([-6, 1], [-2, -2], 5), ([20, 1], [1, 1], 0)]:
        given = Tensor(x, ms.float32)
        with in_mode(ms.GRAPH_MODE):
            found = [gradient(given) for _ in range(2)]
        with in_mode(ms.PYNATIVE_MODE):
            assert_close([*found, gradient(given)], [((np.array(by_x),), (by_w,))] * 3)


def test_higher_derivatives():
    def function(x):
        return (ops.sin(x) * x[::-1] + x)[0]

    third = ops.grad(ops.grad(ops.grad(function)))
    given = value = torch.tensor(X, requires_grad=True)
    value = (given.sin() * given.flip(0) + given)[0]
    for _ in range(3):
        (value,) = torch.autograd.grad(value.sum(), given, create_graph=True)
    for found in in_both_modes(lambda: third(Tensor(X))):
        assert_close(found, value)


def test_jvp_and_vjp():
    x, y, v = Tensor(X), Tensor(Y), Tensor(Y + 1)
    assert_close(ops.jvp(lambda x, y: x * y, (x, y), (v, v)), (X * Y, (X + Y) * (Y + 1)))
    assert_close(ops.vjp(lambda x, y: x * y, (x, y), v), (X * Y, (Y * (Y + 1), X * (Y + 1))))


@pytest.mark.exhaustive
def test_vmap():
    each = ops.vmap(ops.grad(lambda x, y, k: (x * x * y).sum() * k), (0, 1, None), 1)
    for found in in_both_modes(lambda: each(Tensor(X), Tensor(Y.T), 3)):
        assert_close(found, 6 * (X * Y).T)
    with pytest.raises(ValueError, match="lengths"):
        each(Tensor(X), Tensor(Y), 3)


def test_the_forms_of_the_results():
    w, x, unused = Parameter(Tensor(3.0)), Tensor(2.0), Parameter([1.0])

    def function(x, n):
        return x * w * n, x * x

    assert_close(ops.grad(function)(x, 2), 10)
    assert_close(ops.grad(function, None, [w, unused])(x, 2), (4, np.zeros(1)))
    assert_close(ops.grad(function, 0, w, has_aux=True)(x, 2), ((6, 4), (4,)))
    assert_close(ops.value_and_grad(function, has_aux=True)(x, 2), ((12, 4), 6))
    assert_close(ops.GradOperation(True, sens_param=True)(function)(x, 2, (x, x)), (20,))
    assert_close(ops.GradOperation(True)(function)(x, Tensor(2)), (10, 0))
    assert_close(ops.grad(lambda a, b: a * b * x, (0, 1))(x, x), (4, 4))
    assert_close(ops.grad(lambda a: a * w, 0, w)(w), (3, 6))
    first, second = ops.grad(lambda a, b: a + b, (0, 1))(Tensor([1.0]), Tensor([1.0]))
    first[0] = 5
    assert second == 1
    with pytest.raises(ValueError, match="grad_position"):
        ops.grad(function, 1)(x, 2)
    with pytest.raises(ValueError, match="sens has shape"):
        ops.GradOperation(sens_param=True)(ops.sin)(Tensor(X), Tensor(X[0]))


def test_a_write_does_not_change_what_the_gradient_needs():
    state = Parameter([0.0])

    def function(x):
        ops.assign(state, 2.0)
        y = x * state
        ops.assign_add(state, 1.0)
        return y * state

    for found in in_both_modes(lambda: ops.grad(function)(Tensor([1.0]))):
        assert found == 6 and state == 3


def test_gradients_that_mindspore_defines_its_own_way():
    norm = nn.BatchNorm1d(4).set_train()
    found = ops.grad(norm, None, list(norm.get_parameters()))(Tensor(X))
    assert_close(found, [np.zeros(4)] * 3 + [np.full(4, 3)])
    loss = nn.SoftmaxCrossEntropyWithLogits()
    assert_close(ops.grad(loss)(Tensor(X), Tensor(Y)), torch.tensor(X).softmax(1).numpy() - Y)


def test_dropout_goes_back_through_its_own_mask():
    layer = nn.Dropout(0.25).set_train()
    results = in_both_modes(lambda: ops.value_and_grad(layer)(ops.ones((1000,), ms.float32)))
    for value, gradient in results:
        assert_close(gradient, value.asnumpy())
        assert 200 < int((value == 4).sum()) < 300
    assert (results[0][0] != results[1][0]).any()
    assert layer.set_train(False)(Tensor(1.0)) == 1


class Reversing(nn.Cell):
    def construct(self, x, y):
        return x * y

    def bprop(self, x, y, out, dout):
        return -dout * out, x


class Doubling(ops.PrimitiveWithInfer):
    @ops.prim_attr_register
    def __init__(self):
        pass

    def infer_shape(self, shape):
        return shape

    def infer_dtype(self, dtype):
        assert dtype is ms.float32
        return dtype

    def vm_impl(self, x):
        return Tensor(x.asnumpy() * 2)


def test_rules_of_ones_own():
    net, x, y = Reversing(), Tensor(X), Tensor(Y)
    both = ops.grad(lambda x, y: net(x, y) * 2, (0, 1))
    for found in in_both_modes(lambda: both(x, y)):
        assert_close(found, (-2 * X * Y, X))
    double = Doubling()
    with pytest.raises(RuntimeError, match=r"Doubling.*no gradient"):
        ops.grad(double)(x)
    double.bprop = lambda x, out, dout: (out,)
    assert_close(ops.value_and_grad(double)(x), (2 * X, 2 * X))
    custom = ops.Custom(np.sin, func_type="pyfunc", bprop=lambda x, out, dout: dout * x.cos())
    assert_close(ops.value_and_grad(custom)(x), (np.sin(X), np.cos(X)))
    with pytest.raises(RuntimeError, match="no gradient rule"):
        ops.grad(lambda x: ops.renorm(x, 2, 0, 1.0))(x)


def test_hooks():
    layer, seen = nn.Identity(), []
    handles = [
        layer.register_forward_pre_hook(lambda name, inputs: inputs[0] * 2),
        layer.register_forward_hook(lambda name, inputs, output: output * 3),
        layer.register_backward_hook(lambda name, arrived, own: seen.append(arrived) or own[0] * 5),
    ]
    clip = ops.InsertGradientOf(lambda g: g if g < 10 else Tensor(10.0))
    function = ops.value_and_grad(lambda x: layer(x) + layer(clip(x)))
    for found in in_both_modes(lambda: function(Tensor(1.0)), compiles=False):
        assert_close(found, (12, 40))
    assert_close(seen, [(3,)] * 6)
    for handle in handles:
        handle.remove()
    assert_close(function(Tensor(1.0)), (2, 2))


def test_graph_mode_follows_what_a_cell_holds(capsys):
    class Net(nn.Cell):
        def __init__(self):
            super().__init__()
            self.w, self.scale, self.calls = Parameter([1.0]), 1.0, 0

        def construct(self, x):
            self.calls += 1
            self.w = self.w + 1
            print(x)
            return x * self.w * self.scale + Tensor(self.scale) + Tensor(np.ones(1, np.float32))

    net = Net()
    with in_mode(ms.GRAPH_MODE) as fallbacks:
        for k in range(12):
            net.scale = float(k)
            net.w.set_data(Tensor([2.0 * k]))
            assert net(Tensor([3.0])) == 3 * (2 * k + 1) * k + k + 1
    assert (fallbacks, net.calls, net.w.value()) == ([], 12, 23)
    assert capsys.readouterr().out == "[3.]\n" * 12


def test_ms_function():
    runs, rng = [], np.random.default_rng(0)

    class Model:
        @ms.ms_function
        def scaled(self, x, factor=2):
            return {"y": x * factor}

    @ms.ms_function(input_signature=Tensor(X))
    def noisy(x):
        runs.append(1)
        return x * 0 + rng.random()

    with in_mode(ms.PYNATIVE_MODE) as fallbacks:
        model = Model()
        assert [int(model.scaled(Tensor(3), factor=k)["y"]) for k in range(4)] == [0, 3, 6, 9]
        assert not fallbacks
        assert len({float(noisy(Tensor(X))[0, 0]) for _ in range(4)}) == len(runs) == 4
    assert len(fallbacks) == 1
    with pytest.raises(ValueError, match="input_signature"):
        noisy(Tensor(X[0]))


def test_errors_are_the_same_in_graph_mode():
    table = nn.Embedding(4, 2)
    with in_mode(ms.GRAPH_MODE):
        for _ in range(3):
            table(Tensor([1]))
            with pytest.raises(ValueError, match="9"):
                table(Tensor([9]))
            with pytest.raises(TypeError, match="dtype"):
                table(Tensor([1.0]))


def test_nothing_keeps_a_cell_or_a_tape_alive():
    net = nn.Dense(4, 2)
    in_both_modes(lambda net=net: ops.grad(net, 0, net.trainable_params())(Tensor(X)))
    references = weakref.ref(net), weakref.ref(net.weight._data)
    del net
    gc.collect()
    assert [reference() for reference in references] == [None, None]


def test_threads_have_tapes_of_their_own():
    barrier, found = threading.Barrier(2), {}

    def work(k):
        found[k] = ops.grad(lambda x: (x * k, barrier.wait(30))[0] * x)(Tensor(1.0))

    threads = [threading.Thread(target=work, args=(k,)) for k in (2.0, 3.0)]
    [thread.start() for thread in threads], [thread.join() for thread in threads]
    assert found == {2: 4, 3: 6}
