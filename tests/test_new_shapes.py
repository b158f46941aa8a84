"""Plans that are replayed for a new length are those that the plain planner makes."""

import gc
import weakref
from contextlib import suppress
from itertools import islice

import numpy as np
import pytest
import torch
from support.arrays import Maker, assert_close
from support.phases import run
from support.spec import SPECS
from test_operators import LEADERS, OPERATORS, usual_dtype

import aclops
from aclops.calls import python_api, replay
from aclops.calls.planned import PlannedCall
from aclops.core.nested import leaves
from aclops.core.view import dense_strides

F = torch.nn.functional


class Caught(Exception):
    pass


def converted(monkeypatch, function, sample):
    """The numbers and the values that the planner would get."""

    plan = replay.CallClass.call

    def catch(self, *given):
        if self._form is function._form:
            raise Caught(*given)
        return plan(self, *given)  # another operator measures the data

    keywords = {k: v for k, v in sample.kwargs.items() if k not in ("seed", "offset")}
    with monkeypatch.context() as patch, suppress(aclops.AclError, TypeError):
        patch.setattr(replay.CallClass, "call", catch)
        try:
            function(*sample.args, **keywords)
        except Caught as caught:
            return caught.args
    return None


def resized(value, numbers, old, new):
    if type(numbers) is not tuple:
        return new if numbers == old and old > 9 else numbers
    if type(value) is tuple:
        return tuple(resized(*pair, old, new) for pair in zip(value, numbers, strict=True))
    shape = tuple(new if n == old else n for n in value.shape)
    order = sorted(range(value.ndim), key=lambda axis: -abs(value.strides[axis]))
    return shape, tuple(stride * value.itemsize for stride in dense_strides(shape, order))


def parts(call, program):
    return call.table.tolist(), list(call.allocators), replay._contents(program)


def compare_replays(form, numbers, values, old):
    """Records near one length, and tries many others. Gives how many were replayed."""
    calls, count = replay.CallClass(form), 0
    for length in (old + 1, old):
        given = resized(values, numbers, old, length)
        with suppress(aclops.AclError):
            calls.call(given, replay._with_numbers(values, given))
    for recorded in calls._recordings:
        for length in {0, 1, 2, 3, 16, old - 1, old + 1, old + 16, 2 * old, 5 * old + 3, 99 * old}:
            given = resized(values, numbers, old, length)
            if made := recorded.replay(given):
                call = replay.ReplayedCall(recorded, given, made)
                plain = PlannedCall(form, replay._with_numbers(values, given))
                assert parts(call, call._program) == parts(plain, plain.program()), (old, length)
                count += length != old
    return count


@pytest.mark.parametrize(
    ("name", "most"),
    [(name, 2) for name in sorted(LEADERS)]
    + [
        pytest.param(n, 99, marks=pytest.mark.exhaustive)
        for n in sorted(SPECS)
        if OPERATORS[n].python_form
    ],
)
def test_replayed_plans_are_the_plain_ones(name, most, monkeypatch):
    form = OPERATORS[name].python_form
    function = python_api.function(form)
    samples = [
        converted(monkeypatch, function, s) for s in SPECS[name].samples(Maker(usual_dtype(name)))
    ]
    for numbers, values in [sample for sample in samples if sample][::-1][:most]:
        arrays = [leaf for leaf in leaves(values) if type(leaf) is np.ndarray]
        for old in sorted({n for array in arrays for n in array.shape if n > 1})[-most:]:
            compare_replays(form, numbers, values, old)


def normal(*shape):
    return np.random.default_rng(sum(shape)).standard_normal(shape, np.float32)


COMMON = {
    "add": (torch.add, lambda n: (normal(n, 24), normal(24))),
    "mm": (torch.mm, lambda n: (normal(n, 24), normal(24, 40))),
    "matmul": (torch.matmul, lambda n: (normal(2, 1, n), normal(2, n, 16))),
    "softmax": (torch.softmax, lambda n: (normal(3, n), -1)),
    "mean": (torch.mean, lambda n: (normal(n, 24), [0])),
    "cat": (torch.cat, lambda n: ([normal(2, n, 8), normal(2, 1, 8)], 1)),
    "layer_norm": (F.layer_norm, lambda n: (normal(n, 24), [24])),
    "arange": (torch.arange, lambda n: (n, 2 * n)),
    "conv1d": (F.conv1d, lambda n: (normal(1, 4, n), normal(6, 4, 3))),
    "embedding": (lambda w, i: w[i], lambda n: (normal(200, 8), np.arange(n))),
    "scaled_dot_product_attention": (
        F.scaled_dot_product_attention,
        lambda n: (normal(1, 2, 1, 16), normal(1, 2, n, 16), normal(1, 2, n, 16)),
    ),
}


@pytest.fixture
def planned(monkeypatch):
    """The calls that reach the planner."""
    calls, plan = [], PlannedCall.__init__
    monkeypatch.setattr(PlannedCall, "__init__", lambda *a: calls.append(a[1]) or plan(*a))
    return calls


def fresh(name):
    return python_api.function(OPERATORS[name].python_form)


def as_torch(item):
    if isinstance(item, list):
        return [*map(as_torch, item)]
    return torch.from_numpy(item) if isinstance(item, np.ndarray) else item


@pytest.mark.parametrize("name", COMMON)
def test_growing_lengths_are_right_and_seldom_planned(name, planned):
    (reference, make), function = COMMON[name], fresh(name)
    for n in range(65, 165):
        arguments = list(make(n))
        assert_close(function(*arguments), reference(*as_torch(arguments)).numpy(), 10)
    assert len(planned) < 25


def test_a_class_whose_new_shapes_are_rare_is_recorded_late(planned):
    rare, counts = fresh("add"), []
    for n in range(20, 40):
        planned.clear()
        assert (rare(np.ones((n, 8), np.float32), 1.0) == 2).all()
        counts.append(len(planned))
        list(islice(replay._new_shapes, replay._SOON))
    assert counts[:13] == [1] * 12 + [2] and counts[13:].count(0) > 4


def replaying(name, make):
    function = fresh(name)
    for n in (20, 21):
        function(*make(n))
    return function


def test_errors_keep_their_messages(planned):
    add = replaying("add", lambda n: (normal(n, 8), normal(n, 8)))
    with pytest.raises(aclops.AclError, match=r"\(22, 8\).*\(23, 8\)"):
        add(normal(22, 8), normal(23, 8))
    embedding = replaying("embedding", lambda n: (normal(n, 8), np.arange(5)))
    planned.clear()
    embedding(normal(30, 8), np.arange(5))
    assert not planned
    with pytest.raises(aclops.AclError, match=r"77.*30"):
        embedding(normal(30, 8), np.full(5, 77))


def test_scalars_are_still_checked():
    shrink = replaying("softshrink", lambda n: (normal(n), 0.5))
    with pytest.raises(aclops.AclError, match="-1"):
        shrink(normal(22), -1.0)


@pytest.mark.parametrize("shift", [0, 1])
def test_overlapping_operands(shift):
    for n in range(20, 26):
        aclops.neg(normal(n, 8), out=normal(n, 8))
        memory = normal(n + 1, 8)
        expected = -memory[:n]
        assert np.array_equal(aclops.neg(memory[:n], out=memory[shift:][:n]), expected)


def test_calls_in_place_are_replayed_too(planned):
    add = fresh("add")
    for n in range(20, 70):
        x, y = normal(n, 8), normal(8)
        expected = x + y
        assert np.array_equal(add(x, y, out=x), expected)
        assert np.array_equal(add(x, y, out=np.empty_like(x)), expected + y)
    assert len(planned) < 12


def test_an_operator_that_must_copy_its_input_does_so_in_a_replay():
    flip = fresh("flip")
    for n in range(20, 30):
        expected = (x := normal(n, 8))[::-1].copy()
        assert np.array_equal(flip(x, 0, out=x), expected)


def test_c_calls_and_their_steps():
    for n in range(300, 310):
        x, out = normal(n, 8), normal(n, 8)
        run("aclnnSoftmax", x, 1, out)
        assert_close(out, torch.softmax(as_torch(x), 1).numpy())
        executor = aclops.plan(aclops.softmax, x, 1)
        assert "out" in executor.steps[0].writes and np.array_equal(executor.run(), out)


def test_recordings_hold_no_tensor():
    neg, arrays = fresh("neg"), [normal(n) for n in range(20, 24)]
    references = [weakref.ref(neg(array)) for array in arrays] + [*map(weakref.ref, arrays)]
    del arrays
    gc.collect()
    assert not any(reference() is not None for reference in references)
