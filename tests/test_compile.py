"""Calling a compiled function: its cache, late numbers, phases and threads."""

import gc
import threading
import weakref
from collections import namedtuple
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import torch
from support.arrays import Guarded, Maker, assert_close, assert_same_bits
from support.compiled import counting
from support.phases import assert_refused

import aclops
from aclops import acl

make = Maker("float32")


def test_it_is_cached_by_layout_and_numbers_are_bound_late():
    compiled, traces = counting(
        lambda x, rate, n, *, flag: (x * (1 - rate) + n // 2, -n if flag else n)
    )
    x = make((4, 4))
    for rate, n in [(0.5, 3), (0.25, 8)]:
        got, number = compiled(x.copy(), rate, n, flag=True)
        assert_close(got, x * (1 - rate) + n // 2)
        assert number == -n
    assert len(traces) == 1
    for other in (x.T, x[:2], x.astype(np.float64), torch.from_numpy(x)):
        compiled(other, 0.5, 3, flag=True)
    assert compiled(x, 0.5, 3, flag=False)[1] == 3
    assert len(traces) == 5


def test_a_number_that_shapes_the_graph_pins_it():
    compiled, traces = counting(lambda x, dim, n, scale: aclops.sum(x[:n], dim) * scale)
    x = make((5, 6))
    for dim, n, scale in [(0, 2, 1.0), (1, 2, 2.0), (0, 2, 3.0), (0, 3, 1.0)]:
        assert_close(compiled(x, dim, n, scale), x[:n].sum(dim) * np.float32(scale))
    assert len(traces) == 3


def test_late_numbers_are_checked_in_each_call():
    compiled = aclops.compile(lambda x, p: aclops.dropout(x, p))
    compiled(make((3,)), 0.5)
    with pytest.raises(aclops.AclError, match=r"p is 1\.5"):
        compiled(make((3,)), 1.5)
    with pytest.raises(aclops.AclError, match=r"p is 2\.5"):
        aclops.compile(lambda x: aclops.dropout(x, 2.5))(make((3,)))


def test_dropout_draws_what_eager_calls_do():
    def twice(x, generator):
        return aclops.dropout(aclops.dropout(x, generator=generator), 0.1, generator=generator)

    (compiled, traces), x = counting(twice), make((500,), 1, 2)
    for seed in (1, 2):
        ours, theirs = aclops.Generator(seed), aclops.Generator(seed)
        results = [compiled(x, ours), compiled(x, ours)]
        assert_same_bits(results, [twice(x, theirs), twice(x, theirs)])
        assert (results[0] != results[1]).any()
    assert len(traces) == 1
    unseeded = aclops.compile(lambda: aclops.dropout(x))
    assert (unseeded() != unseeded()).any()


def test_arrays_that_it_holds_are_read_in_each_call_and_may_be_rebound():
    w = np.ones(3, np.float32)
    compiled = aclops.compile(lambda x: x * w[::-1])
    x = make((3,))
    compiled(x)
    w[0] = 2
    assert_close(compiled(x), x * w[::-1])
    w = make((3,))
    assert_close(compiled(x), x * w[::-1])


def test_structures_of_arguments_and_results():
    pair = namedtuple("pair", "a b")

    class Model:
        w = make((3,))

        @aclops.compile
        def forward(self, given, name):
            y = given["x"][0] * self.w
            return {name: pair(y, [y, None, 1.5]), "sorted": aclops.sort(y)}

    x = make((3,))
    got = Model().forward({"x": [x]}, "y")
    assert_close([got["y"].a, got["y"].b[0]], [x * Model.w] * 2)
    assert got["y"].b[1:] == [None, 1.5] and got["y"].a is got["y"].b[0]
    assert_close(got["sorted"].values, np.sort(x * Model.w))


@pytest.mark.parametrize("seed", range(4))
def test_outputs_may_be_strided_or_overlap_the_inputs(seed):
    compiled, guard = aclops.compile(lambda x: (aclops.cumsum(x, 0) + x, x.T * 2)), Guarded(seed)
    x = make((9, 9))
    want = [aclops.cumsum(x, 0) + x, x.T * 2]
    given = guard.copy(x)
    assert_close(compiled(given, out=(guard.like(x), guard.like(x))), want)
    assert_close(compiled(given, out=(guard.like(x), given[:: 1 - 2 * (seed % 2)])), want)
    guard.check()


def test_two_phases_and_streams(stream):
    compiled, x = aclops.compile(lambda x, n: aclops.softmax(x * n, 0) + x), make((300, 300))
    out, want = np.empty_like(x), aclops.softmax(x * 2, 0) + x
    size, executor, status = compiled.get_workspace_size(x, 2, out=out)
    assert status == 0 and size >= x.nbytes
    assert_refused(compiled.launch(np.empty(9, "u1"), 9, executor, stream), 107000, "workspace")
    assert_refused(aclops.compile(abs).launch(None, 0, executor, stream), 107017, "planned for")
    assert compiled.launch(np.empty(size, "u1"), size, executor, stream) == 0
    queued = compiled(x, 2, stream=stream)
    assert acl.aclrtSynchronizeStream(stream) == 0
    assert_close([out, queued], [want, want])
    assert_refused(compiled.get_workspace_size(x, 2, out=out[1:])[2], 161002, "shape")


def test_a_size_that_depends_on_data_may_only_be_returned(stream):
    compiled = aclops.compile(lambda x: (aclops.nonzero(x > 1), x[x < 0], aclops.unique(x)))
    for x in (np.float32([3, -1, 3, 0]), np.float32([-2, -1, 0, 0])):
        assert_close(compiled(x), [np.argwhere(x > 1), x[x < 0], np.unique(x)])
    with pytest.raises(aclops.AclError, match="cannot be queued"):
        compiled(x, stream=stream)


def test_a_fault_names_its_cause():
    with pytest.raises(aclops.AclError, match="17") as caught:
        aclops.compile(lambda x, i: aclops.cos(x[i]))(make((3,)), np.array([17]))
    assert caught.value.status == 507035


def test_other_threads_run_eagerly_while_one_traces():
    seen = []

    @aclops.static
    def elsewhere():
        thread = threading.Thread(target=lambda: seen.append(aclops.cos(np.float32([0]))))
        thread.start()
        thread.join()

    aclops.compile(lambda x: elsewhere() or -x)(make((3,)))
    assert seen == [1]


def test_what_is_replaced_in_an_object_or_a_container_is_noticed():
    class Layer:
        __slots__ = ("w",)

        def __call__(self, x):
            return x * self.w

    class Model:
        shift = 1

        def __init__(self):
            self.layers, self.traces = [Layer()], aclops.static([])
            self.layers[0].w = np.float32([2])

        @aclops.compile
        def forward(self, x):
            self.traces.append(None)
            for layer in self.layers:
                x = layer(x)
            return x + self.shift + settings["bias"]

    model, settings, x = Model(), {"bias": np.float32([0])}, np.float32([1])
    for _ in range(2):
        assert model.forward(x) == 3 and model.forward(x[None]) == 3
    assert len(model.traces) == 2
    model.layers[0].w = np.float32([5])
    assert model.forward(x) == 6
    model.layers.append(model.layers[0])
    assert model.forward(x) == 26
    model.shift = 2
    assert model.forward(x) == 27
    settings["bias"] = np.float32([10])
    size, executor, _ = model.forward.get_workspace_size(x, out=(out := np.empty_like(x)))
    assert model.forward.launch(None, size, executor, None) == acl.aclrtSynchronizeStream(None) == 0
    assert out == aclops.plan(model.forward, x).run() == 37


def test_threads_share_a_function_whose_graphs_are_evicted(monkeypatch):
    monkeypatch.setattr("aclops.graph.cache.MAX_GRAPHS", 3)
    compiled, weights = aclops.compile(lambda x, w, n: x[:n] @ -w, constants=1), make((4, 5, 5))

    def work(k):
        x, w = make((6, 5)), weights[k]
        for n in [1, 2, 3, 4, 5] * 4:
            assert_close(compiled(x, w, n), x[:n] @ -w, 10)

    with ThreadPoolExecutor(4) as pool:
        list(pool.map(work, range(4)))
    assert repr(compiled).endswith(("with 1 graphs>", "with 2 graphs>", "with 3 graphs>"))


def test_a_repeatable_executor_is_rebound_to_other_memory():
    compiled = aclops.compile(lambda x, n, w: aclops.softmax(x @ w, 1) * n, constants=2)
    (x, other, w), (out, spare) = make((3, 4, 4), -1, 1), np.zeros((2, 4, 4), np.float32)
    _, executor, _ = compiled.get_workspace_size(x, 2, w, out=out)
    assert acl.aclSetAclOpExecutorRepeatable(executor) == 0
    assert acl.aclSetInputTensorAddr(executor, 0, None, other) == 0
    assert acl.aclSetOutputTensorAddr(executor, 0, None, spare) == 0
    assert acl.aclSetInputTensorAddr(executor, 1, None, other) == 107000
    executor.run()
    assert_close([out, spare], [out * 0, aclops.softmax(other @ w, 1) * 2], 4)


def test_old_graphs_and_arguments_are_released():
    held, compiled = [None], aclops.compile(lambda x: x * held[0])
    references = []
    for _ in range(3):
        x, held[0] = make((3,)), make((3,))
        references += map(weakref.ref, (x, held[0], compiled(x)))
    del x
    gc.collect()
    assert [k for k, reference in enumerate(references) if reference() is not None] == [7]


def test_an_output_may_differ_in_axes_of_length_one():
    def function(x, total):
        aclops.sum(x, 1, out=total)
        return x.max(1)

    x, (total, out) = make((3, 4)), np.empty((2, 3, 1), np.float32)
    assert aclops.compile(function)(x, total, out=out) is out
    assert_close([total, out], [x.sum(1, keepdims=True), x.max(1, keepdims=True)], 4)
