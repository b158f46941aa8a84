"""A compiled function does to what it holds what the plain function does, or says why not."""

import abc
import collections
import contextlib
import dataclasses
import enum
import functools
import gc
import logging
import math
import os
import random
import threading
import time
import types
import weakref

import numpy as np
import pytest
import torch
from support.arrays import assert_close
from support.compiled import counting

import aclops
from aclops import acl
from aclops.mindspore import ops

X = np.float32([1, 2, 3])


def same(scenario):
    """`scenario(wrap)` gives the same with compiled functions as with plain ones."""
    got, want = scenario(aclops.compile), scenario(lambda function: function)
    assert_close([np.asarray(value) for value in got], [np.asarray(value) for value in want], 4)


class Activation(enum.Enum):
    TANH, NONE = range(2)


@dataclasses.dataclass(frozen=True)
class Config:
    width: int = 3
    activation: Activation = Activation.TANH
    betas: tuple = (0.9, 0.99)


class Layer(abc.ABC):
    calls = 0

    @abc.abstractmethod
    def forward(self, w, x):
        return x @ w

    def __call__(self, w, x):
        Layer.calls += 1
        return self.forward(w, x)


class Dense(Layer):
    def __init__(self, config):
        self.config, self.log = config, logging.getLogger("dense")

    @property
    def is_linear(self):
        return self.config.activation is Activation.NONE

    def forward(self, w, x):
        assert isinstance(self, Layer) and isinstance(x, np.ndarray) and type(self) is Dense
        return super().forward(w, x) if self.is_linear else np.tanh(super().forward(w, x))


class Adam:
    def __init__(self, weights, config):
        self.weights, self.config, self.t, self.rate = weights, config, 0, 0.1
        self.m = {id(w): np.zeros_like(w) for w in weights}
        self.v = [np.zeros_like(w) for w in weights]

    def update(self, gradients):
        self.t += 1
        b1, b2 = self.config.betas
        rate = self.rate * min(1, self.t / 3) * math.sqrt(1 - b2**self.t) / (1 - b1**self.t)
        for k, (w, g) in enumerate(zip(self.weights, gradients, strict=True)):
            self.m[id(w)] *= b1
            self.m[id(w)] += (1 - b1) * g
            self.v[k] = b2 * self.v[k] + (1 - b2) * g * g
            w -= rate * self.m[id(w)] / (np.sqrt(self.v[k]) + 1e-8)
        if self.t % 4 == 0:
            self.rate *= 0.5


class Model:
    def __init__(self):
        self.rng, self.config = np.random.default_rng(0), Config()
        self.weights = [self.rng.standard_normal((3, 3), np.float32) for _ in range(2)]
        self.layers = [Dense(self.config) for _ in self.weights]
        self.optimiser, self.history = Adam(self.weights, self.config), []

    def step(self, x):
        for w, layer in zip(self.weights, self.layers, strict=True):
            x = layer(w, x)
        self.optimiser.update([x[:, None] * w for w in self.weights])
        self.history.append((x * x).sum())
        return x


def test_a_model_with_its_configuration_and_optimiser():
    def scenario(wrap):
        model, Layer.calls = Model(), 0
        steps.append(step := wrap(model.step))
        results = [step(X) for _ in range(20)]
        assert type(model.history[0]) is np.float32 and type(model.optimiser.t) is int
        return [*results, *model.weights, model.history, model.optimiser.rate, Layer.calls]

    steps = []
    same(scenario)
    assert len(steps[0]._graphs) <= 6  # one for each way through its branches


def test_updates_in_place_and_replacements():
    def scenario(wrap):
        state = types.SimpleNamespace(w=X.copy(), a=X + 1, b=X + 2, cache=np.zeros((2, 3)))
        w, count = state.w, 0

        @wrap
        def step(g, weights):
            nonlocal count
            count += 1
            state.w -= g / np.linalg.norm(state.w)
            state.cache[0] = g * count
            state.a, state.b = state.b, state.a
            state.row = state.cache[0]
            weights["w"] = weights["w"] - g

        weights = {"w": X.copy()}
        for _ in range(3):
            step(X, weights)
        assert state.w is w and np.shares_memory(state.row, state.cache)
        return w, state.a, state.b, state.cache, weights["w"], count

    same(scenario)


class Settings(dict):
    __getattr__ = dict.__getitem__


class Slotted:
    __slots__ = ("scale",)


def test_a_change_is_seen_wherever_it_is_held(monkeypatch):
    def scenario(wrap):
        def helper(x):
            return x * helper.scale

        queue, user, members = collections.deque([X], 1), collections.UserDict(w=X), {1}
        settings, slotted, layer = Settings(scale=1), Slotted(), torch.nn.Linear(3, 3, False)
        helper.scale = slotted.scale = 1
        layer.weight = torch.nn.Parameter(torch.ones(3, 3), False)
        monkeypatch.setenv("SCALE", "1")
        cached = functools.cache(lambda: X.copy())
        scaled = contextlib.contextmanager(lambda: (yield slotted.scale))

        def within(x):
            with scaled() as scale:
                return x * scale

        functions = [
            helper, within, lambda x: x * queue[0], lambda x: x * user["w"],
            lambda x: x * len(members), lambda x: x * settings.scale, lambda x: x * cached(),
            lambda x: x * getattr(slotted, "sc" + "ale"), lambda x: aclops.linear(x, layer.weight),
            lambda x: x * float(os.environ["SCALE"]), lambda x: x * getattr(helper, "later", 1),
        ]  # fmt: skip
        functions = list(map(wrap, functions))
        before = [function(X) for function in functions]
        helper.scale = helper.later = slotted.scale = settings["scale"] = 2
        queue.append(X * 9), user.update(w=X * 9), members.add(2), cached().fill(5)
        layer.weight = torch.nn.Parameter(torch.full((3, 3), 7.0), False)
        monkeypatch.setenv("SCALE", "5")
        return before + [function(X) for function in functions]

    same(scenario)


@pytest.mark.parametrize(
    "use",
    [
        lambda w, x: x * (w * 2) + w[0] + w.sum(),
        lambda w, x: x * np.sort(w) + np.median(w * 2),
        lambda w, x: x[: int(w[0])].sum() if w.max() > 3 else -x.sum(),
        lambda w, x: np.array(w.tolist()) + np.atleast_2d(w).__iadd__(x),
    ],
)
def test_numpy_on_a_held_array_follows_its_contents(use):
    def scenario(wrap):
        w = np.float32([1, 3, 2])
        function, found = wrap(lambda x: use(w, x)), []
        for _ in range(3):
            found += [np.array(function(X)), w.copy()]
            w += 1
        return found

    same(scenario)


def test_arrays_that_the_function_makes():
    def function(x):
        scale, total, rows = np.ones(3, np.float32), np.zeros(3, np.float32), np.zeros((2, 3))
        for k in range(3):
            scale[:] = k
            aclops.add(total, x * scale, out=total)
        row = rows[0]
        row += x
        rows[1] = np.random.default_rng(0).random(3)
        return total, rows.sum(0), np.arange(9.0)[aclops.cast(x, "int64")]

    same(lambda wrap: [*(compiled := wrap(function))(X), *compiled(X + 1)])


def test_dtypes_are_those_of_numpy():
    def function(i, h, n):
        return i + np.float32([0]), i / 2, h * n, h * np.sqrt(n), i.mean(), (i > 0).mean(), h + i

    arguments = np.int32([2**24 + 1]), np.float16([3]), 0.1
    for ours, theirs in zip(
        aclops.compile(function)(*arguments), function(*arguments), strict=True
    ):
        np.testing.assert_array_equal(ours, theirs, strict=True)
    spread = aclops.compile(lambda x: (np.clip(x, min=0, max=2), np.var(x, correction=1)))(X)
    assert [value.tolist() for value in spread] == [[1, 2, 2], 1]


def test_a_branch_on_a_number_makes_a_graph_for_each_way():
    compiled, traces = counting(lambda x, n: x * n if n > 2 else -x)
    assert [compiled(X, n)[0] for n in range(6)] == [-1, -1, -1, 3, 4, 5] and len(traces) == 2


def swallowing(x):
    try:
        return x * float(x[0])
    except Exception:
        return x


def endless(x):
    while True:
        x = x.T


RNG, LONG, LOCK = np.random.default_rng(0), [1.0] * 20_000, threading.Lock()


@pytest.mark.parametrize(
    ("function", "words"),
    [
        (lambda x: x * RNG.random(3), "RNG, a Generator.*pass the result"),
        (lambda x: x * np.random.rand(), r"numpy\.random\.rand"),
        (lambda x: x * np.random.default_rng().random(), "without a seed"),
        (lambda x: x * random.random(), r"random\.random"),
        (lambda x: x * time.time(), r"time\.time"),
        (lambda x: x * LONG[5], "LONG, which has 20000 entries"),
        (lambda x: LOCK.acquire(), "LOCK"),
        (lambda x: np.fill_diagonal(X[None], 0), "cannot write"),
        (lambda x: np.float32([0, 0, 0]).__iadd__(x), "make that with np.array"),
        (lambda x: (value for value in x), "generator that it made"),
        (swallowing, "not known yet"),
        (endless, "more than 50000 calls"),
    ],
)
def test_what_cannot_be_followed_is_refused_by_name(function, words):
    with pytest.raises(aclops.AclError, match=words):
        aclops.compile(function)(X)
    assert X.tolist() == [1, 2, 3]


def test_a_failed_trace_changes_nothing():
    state = {"w": X.copy(), "log": []}

    def function(x):
        state["w"] -= x
        state["log"].append(x)
        state["new"] = 1 / 0

    with pytest.raises(ZeroDivisionError):
        aclops.compile(function)(X)
    assert list(state) == ["w", "log"] and not state["log"] and (state["w"] == X).all()


def test_a_plan_refuses_what_only_python_can_repeat(stream):
    state, w = {"t": 0}, X.copy()
    counted = aclops.compile(lambda x: state.update(t=state["t"] + 1) or x * state["t"])
    with pytest.raises(aclops.AclError, match="changes state, which only Python can do"):
        aclops.plan(counted, X)
    queued = [counted(X, stream=stream) for _ in range(2)]
    stream.synchronize()
    assert [y[0] for y in queued] == [1, 2]
    executor = aclops.plan(aclops.compile(lambda x: x * np.median(w)), X)
    assert executor.run()[0] == 2
    w += 1
    with pytest.raises(aclops.AclError, match="NumPy read w"):
        executor.run()


def test_printing_and_logging_happen_in_each_call(capsys, caplog):
    log = logging.getLogger("model")
    compiled = aclops.compile(lambda x, n: print(n, x.sum(), sep=":") or log.warning("%s", x[0]))
    compiled(X, 1), compiled(X * 2, 2)
    assert capsys.readouterr().out == "1:6.0\n2:12.0\n" and caplog.messages == ["1.0", "2.0"]


def test_another_thread_never_meets_a_stand_in():
    class Net:
        w = X.copy()

        def __call__(self, x):
            return look() or (x * self.w + self.w**2).sum()

    net, seen = Net(), []
    look = aclops.static(lambda: seen.append(type(net.w)))
    assert ops.GradOperation(get_by_list=True)(net, [net.w])(X)[0].tolist() == [3, 6, 9]
    assert seen == [np.ndarray]


def test_instances_share_graphs_and_are_freed():
    class Net:
        def __init__(self, value):
            self.w = np.full((3, 3), value, np.float32)
            self.inner = aclops.compile(self.product)

        def product(self, x):
            return x @ self.w

        @aclops.compile(constants=2)
        def forward(self, x, bias):
            return self.product(x) + bias * 2

        @aclops.compile
        def nested(self, x):
            return self.inner(x)

    references = []
    for value in range(3):
        net, bias = Net(value), X.copy()
        assert net.forward(X, bias)[0] - 2 == net.nested(X)[0] == 6 * value
        references += map(weakref.ref, (net, net.w, bias))
    del net, bias
    gc.collect()
    assert not any(reference() is not None for reference in references)
    assert repr(Net.forward).endswith("with 1 graphs>")


def test_constants_are_packed_in_stream_order(stream):
    compiled, go = aclops.compile(lambda x, w: x @ (w * 2), constants=1), threading.Event()
    x, w, other = np.ones((4, 8), np.float32), np.zeros((8, 8), np.float32), aclops.Stream()
    executor = aclops.plan(compiled, x, w)
    acl.aclrtLaunchHostFunc(stream, go.wait, 30)
    aclops.add(w, 1, out=w, stream=stream)
    results = compiled(x, w, stream=stream), compiled(x, w, stream=other)
    go.set(), stream.synchronize(), other.synchronize()
    assert [y[0, 0] for y in (*results, executor.run(), compiled(x, w))] == [16] * 4
