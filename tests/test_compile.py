"""`aclops.compile`: tracing, fusion, constants and the workspace."""

import threading
from collections import namedtuple
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import torch
from support.arrays import Guarded, Maker, assert_close, assert_same_bits
from support.phases import assert_refused

import aclops
from aclops import acl

make = Maker("float32")


def steps(function, *arguments, **options):
    return [
        step.name for step in aclops.plan(aclops.compile(function, **options), *arguments).steps
    ]


def check(function, *arguments, slack=1, **options):
    """Compiled and eager calls give the same results, and change their arguments alike."""
    ours, theirs = ([np.copy(a) if type(a) is np.ndarray else a for a in arguments] for _ in "ab")
    got, want = aclops.compile(function, **options)(*ours), function(*theirs)
    assert_close([got, ours], [want, theirs], slack)


def counting(function):
    traces = []

    def counted(*arguments, **keywords):
        traces.append(None)
        return function(*arguments, **keywords)

    return aclops.compile(counted), traces


@pytest.mark.parametrize("dtype", ["float32", "float16", "bfloat16", "int8"])
def test_a_chain_is_one_kernel_with_the_same_bits(dtype):
    def chain(x, y):
        t = aclops.add(aclops.mul(x, y), 3)
        return aclops.where(aclops.gt(t, y), aclops.mul(t, aclops.relu(t)), aclops.neg(x))

    x, y = Maker(dtype)((37, 50)), Maker(dtype)((50,))
    executor = aclops.plan(aclops.compile(chain), x, y)
    assert len(executor.steps) == 1 and executor.workspace_size == 0
    assert_same_bits(executor.run(), chain(x, y))


def test_python_operators():
    def arithmetic(x, n, held=np.float32([1, 2, 3])):  # noqa: B008
        floats = (2 - x) / 3 + x**2 - abs(-x) // 2 + held % x + 2**x + 5 // x + held @ x.T @ x
        return floats, (x > 0) & ~(x >= 2) | (n == 1), (n << 2) ^ (7 >> (n & 1))

    check(arithmetic, make((3, 3), 1, 3), np.arange(3), slack=4)


def test_views_cost_nothing():
    def viewing(x, w):
        heads = x[1:, ::-1].reshape(4, 6, 2, 4).transpose(0, 2, 1, 3)[..., None, :].squeeze(3)
        first, _ = aclops.split(aclops.permute(heads, (1, 0, 2, 3)), 1)
        return first[0] @ w.T.mT.swapaxes(0, 1)

    x, w = make((5, 6, 8)), make((3, 4))
    assert len(steps(viewing, x, w)) == 1
    check(viewing, x, w)
    check(
        lambda x: (
            x.T.reshape(-1),
            x.flatten(),
            x.sum(1),
            x.mean()[None],
            x.max((0, 2), keepdims=True),
        ),
        x,
    )


@pytest.mark.parametrize("rows", [1, 7, 200])
def test_bias_residual_and_activation_fold_into_a_product(rows):
    def layer(x, w, bias):
        return aclops.gelu(x @ w + bias) + x

    arguments = make((2, rows, 160), -1, 1), make((160, 160), -1, 1), make((160,))
    assert steps(layer, *arguments)[-1] == "matmul+add+gelu"
    assert len(steps(layer, *arguments)) <= 1 + (rows < 16)
    check(layer, *arguments)


@pytest.mark.parametrize("channels_last", [False, True])
@pytest.mark.parametrize(("taps", "groups"), [(3, 1), (1, 1), (3, 24)])
def test_they_fold_into_a_convolution(channels_last, taps, groups):
    def block(x, weights):
        w, bias, mean, variance = weights
        y = aclops.conv2d(x, w, bias, padding=taps // 2, groups=groups)
        return aclops.relu(aclops.batch_norm(y, mean, variance, bias, mean) + x)

    x = make((2, 13, 14, 24), -1, 1).transpose(0, 3, 1, 2)
    x = x if channels_last else x.copy()
    weights = (
        make((24, 24 // groups, taps, taps), -1, 1),
        make((24,)),
        make((24,)),
        make((24,), 1, 2),
    )
    assert steps(block, x, weights, constants=1) == ["conv2d+batch_norm+add+relu"]
    for constants in (1, ()):
        assert_close(aclops.compile(block, constants=constants)(x, weights), block(x, weights), 4)


def test_they_fold_into_a_transposed_convolution():
    x, w = make((2, 5, 6, 7), -1, 1), make((5, 9, 2, 3), -1, 1)
    check(lambda x, w: aclops.tanh(aclops.conv_transpose2d(x, w, stride=3) + 1), x, w, slack=4)


def test_dead_steps_go():
    def wasteful(x):
        aclops.sort(x @ x)
        return aclops.cos(x)

    assert steps(wasteful, make((9, 9))) == ["cos"]


@pytest.mark.parametrize("shape", [(6, 300, 200), (70, 700, 83)])
@pytest.mark.parametrize("dtype", ["float32", "float16"])
def test_constants_are_packed_once_and_again_when_replaced(shape, dtype):
    (m, k, n), local = shape, Maker(dtype)
    compiled, x = aclops.compile(lambda x, w: x @ aclops.tanh(w["a"]).T, constants=1), local((m, k))
    first, second = local((n, k)), local((n, k))
    want = [aclops.linear(x, aclops.tanh(w)) for w in (first, second)]
    assert_close(compiled(x, {"a": first}), want[0], 2)
    assert len(aclops.plan(compiled, x, {"a": first}).steps) == 1
    first[:] = 0
    assert_close(compiled(x, {"a": first}), want[0], 2)
    assert_close(compiled(x, w={"a": second}), want[1], 2)


def test_intermediates_share_the_workspace():
    def deep(x):
        for _ in range(30):
            x = aclops.softmax(x, 1)
        return x

    x = make((64, 64))
    assert aclops.plan(aclops.compile(deep), x).workspace_size <= 2 * x.nbytes + 64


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


def test_a_cache_is_written_at_a_late_position():
    def step(cache, value, n):
        cache[:, n : n + 2] = value
        cache[0, n + 2] = 7
        return cache[:, n] * 2, cache

    (compiled, traces), ours, theirs = (
        counting(step),
        np.zeros((3, 8, 2), "f4"),
        np.zeros((3, 8, 2), "f4"),
    )
    for n in range(6):
        value = make((3, 2, 2))
        got, same = compiled(ours, value, n)
        assert same is ours
        assert_close([got, ours], step(theirs, value, n))
    assert len(traces) == 1
    assert aclops.plan(compiled, np.zeros((3, 9999, 2), "f4"), value, 0).workspace_size < 9999
    with pytest.raises(aclops.AclError, match="8"):
        compiled(ours, value, 7)


@pytest.mark.parametrize(
    "key",
    [
        2, -1, slice(1, None, 2), (..., 1), (None, 1, slice(None, None, -2)), [0, 2], slice(9, 9),
        (slice(None), [1, 0]), (1, slice(None), [3, 3]), np.array([True, False, True, True]),
    ],
    ids=str,
)  # fmt: skip
def test_indexing_is_that_of_numpy(key):
    def write(x):
        y = x + 1
        y[key] = 5
        x[key] = -1.5
        return y

    check(lambda x: x[key], make((4, 5, 6)))
    check(write, make((4, 5, 6)))


def test_writes_in_place_keep_their_order():
    held = np.zeros((2, 6), np.float32)

    def update(x, y):
        before, copy = aclops.cos(x), aclops.flip(x, 0)
        x += y
        x[1:] = x[:-1] * 2
        shifted = y[::-1] + 1
        y[:] = shifted
        z = before + x
        part = z[:2]
        z *= 3
        aclops.add(x, 1, out=held[0])
        return z, part, copy, aclops.mul(held[0], 2)

    check(update, make((6,)), make((6,)))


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
    assert got["y"].b[1:] == [None, 1.5] and not np.shares_memory(got["y"].a, got["y"].b[0])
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


leaked = []


@pytest.mark.parametrize(
    ("function", "words"),
    [
        (lambda x, n: x if x.sum() > 0 else -x, "cannot branch on a traced tensor"),
        (lambda x, n: x if n > 0 else -x, "cannot branch on a traced number"),
        (lambda x, n: float(x[0]), "not known yet"),
        (lambda x, n: np.asarray(x), "not known yet"),
        (lambda x, n: aclops.nonzero(x) + 1, "nonzero depends on the data"),
        (lambda x, n: x[x > 0].shape, "depends on the data"),
        (lambda x, n: aclops.bincount(aclops.cast(x, "int64")), "not known yet"),
        (lambda x, n: x.reshape(2), "cannot reshape"),
        (lambda x, n: x[3], "out of range"),
        (lambda x, n: x[0, 0], "too many"),
        (lambda x, n: x[1.5], "cannot index"),
        (lambda x, n: x @ x[:2], "cannot be multiplied"),
        (lambda x, n: aclops.cos(x, stream=aclops.Stream()), "stream"),
        (lambda x, n: leaked[0] + x, "another trace"),
    ],
)
def test_refusals(function, words):
    aclops.compile(leaked.append)(make((3,)))
    with pytest.raises(aclops.AclError, match=words):
        aclops.compile(function)(make((3,)), 1)
    assert aclops.cos(np.float32([0])) == 1


def test_writing_in_place_is_refused_where_it_would_mislead():
    def bump(x, y):
        x += 1
        return x + y

    x = make((4,))
    with pytest.raises(aclops.AclError, match="y overlaps"):
        aclops.compile(bump)(x, x)
    with pytest.raises(aclops.AclError, match="constant"):
        aclops.compile(bump, constants=0)(x, x.copy())
    with pytest.raises(aclops.AclError, match="read-only"):
        aclops.compile(bump)(np.broadcast_to(x, 4), x.copy())


def test_other_threads_run_eagerly_while_one_traces():
    seen = []

    def function(x):
        thread = threading.Thread(target=lambda: seen.append(aclops.cos(np.float32([0]))))
        thread.start()
        thread.join()
        return -x

    aclops.compile(function)(make((3,)))
    assert seen == [1]


def random_program(rng):
    """Maps, views, products, sums and writes in place, on square matrices."""
    moves = [
        lambda a, b: aclops.add(a, b),
        lambda a, b: aclops.mul(aclops.tanh(a), b),
        lambda a, b: aclops.sub(a, b[1]),
        lambda a, b: aclops.tanh(aclops.matmul(a, b)),
        lambda a, b: a.T,
        lambda a, b: a[::-1],
        lambda a, b: aclops.sin(a.copy().reshape(4, -1)).reshape(a.shape),
        lambda a, b: aclops.sub(a, aclops.mean(b, 1, True)),
        lambda a, b: aclops.add(a, b, alpha=0.5, out=a),
        lambda a, b: aclops.cos(b[:3], out=a[2:5]) is None or a,
        lambda a, b: aclops.flip(a, 1),
        lambda a, b: aclops.softmax(a, 0),
    ]
    program = [(moves[rng.integers(len(moves))], *rng.integers(1, 4, 2)) for _ in range(10)]

    def run(*values):
        values = list(values)
        for move, a, b in program:
            values.append(move(values[-a], values[-b]))
        return aclops.add(values[-1], values[-2]), aclops.neg(values[-4])

    return run


@pytest.mark.parametrize(
    "seed", [*range(3), *(pytest.param(s, marks=pytest.mark.exhaustive) for s in range(3, 60))]
)
def test_random_programs(seed):
    rng, local = np.random.default_rng(seed), Maker("float64", seed)
    for _ in range(10):
        check(random_program(rng), *(local((12, 12), -1, 1) for _ in range(3)), slack=100)


def test_what_is_replaced_in_an_object_or_a_container_is_noticed():
    class Layer:
        __slots__ = ("w",)

        def __call__(self, x):
            return x * self.w

    class Model:
        shift = 1

        def __init__(self):
            self.layers, self.traces = [Layer()], 0
            self.layers[0].w = np.float32([2])

        @aclops.compile
        def forward(self, x):
            self.traces += 1
            for layer in self.layers:
                x = layer(x)
            return x + self.shift + settings["bias"]

    model, settings, x = Model(), {"bias": np.float32([0])}, np.float32([1])
    for _ in range(2):
        assert model.forward(x) == 3 and model.forward(x[None]) == 3
    assert model.traces == 2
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


def test_an_array_that_the_function_makes_starts_afresh_in_each_launch():
    total = np.zeros(3, np.float32)

    def accumulate(x):
        sums = np.ones((3, 2), np.float32).T
        aclops.add(sums[0], x, out=sums[0])
        sums += x
        aclops.add(total, x, out=total)
        return sums

    executor = aclops.plan(aclops.compile(accumulate), np.float32([1, 2, 3]))
    for _ in range(2):
        assert executor.run().tolist() == [[3, 5, 7], [2, 3, 4]]
    assert total.tolist() == [2, 4, 6]


def written_through(x, n):
    row = x[n]
    row += 1
    x[n][n] = 9
    aclops.neg(x[0], out=x[n : n + 1][0])


def read_after_a_write(x, n):
    y = x + 1
    row = y[n]
    y *= 2
    return row


def bumped(x, n):
    x[n] += 1
    x[:, n : n + 2] *= x[n, :2].copy()
    x[n + 1] = x[n] * 2


@pytest.mark.parametrize(
    ("function", "is_late"),
    [(written_through, False), (read_after_a_write, False), (bumped, True)],
)
def test_a_traced_index_gives_what_a_view_would(function, is_late):
    (compiled, traces), ours = counting(function), make((4, 4))
    theirs = ours.copy()
    for n in (1, 2):
        assert_close([compiled(ours, n), ours], [function(theirs, n), theirs])
    assert (len(traces) == 1) == is_late


@pytest.mark.parametrize(
    "function",
    [
        lambda x, n: np.exp(x) + np.maximum(x, n) - np.square(x) * np.sqrt(n) + np.arctan2(1, x),
        lambda x, n: (n < x, np.isnan(x), np.where(x > 0, x, n), np.float32(2) * n * x),
        lambda x, n: (x.var(0), np.std(x, ddof=1), np.sum(x, 1, keepdims=True), x.prod(0)),
        lambda x, n: (x.argmax(1), np.argmin(x), (x > 0).any(0), np.all(x < 9), x.cumsum()),
        lambda x, n: (np.concatenate([x, np.flip(x, 0)], 1), np.stack([x, np.full_like(x, n)])),
        lambda x, n: (x.clip(0, n), np.dot(x, np.transpose(x)), np.expand_dims(x, (0, -1))),
    ],
)
def test_numpy_functions_and_methods(function):
    compiled, x = aclops.compile(function), make((3, 4), -2, 2)
    for n in (0.25, 1.5):
        for got, want in zip(*(f(x, n)[:] for f in (compiled, function)), strict=True):
            np.testing.assert_allclose(got, want, 1e-5, 1e-5)


def changed_by_numpy(x, n):
    scale = np.ones(3, np.float32)
    y = x * scale
    scale[0] = 2
    return y * scale


@pytest.mark.parametrize(
    ("function", "words"),
    [
        (changed_by_numpy, "NumPy changed an array"),
        (lambda x, n: np.fft.fft(x), "numpy.fft.fft cannot be traced"),
        (lambda x, n: np.add.reduce(x), "numpy.add.reduce cannot be traced"),
        (lambda x, n: np.sum(x, initial=1), "initial"),
        (lambda x, n: x[::0], "step"),
        (lambda x, n: x.reshape(1.5), "not an integer"),
        (lambda x, n: aclops.cos(x, out=np.broadcast_to(np.zeros(3, "f4"), 3)), "read-only"),
        (lambda x, n: x.unsqueeze(0), "no attribute 'unsqueeze'"),
        (lambda x, n: x * (1 / (n - 1)), "ZeroDivisionError"),
        (lambda x: x, "TypeError"),
    ],
)
def test_phase_one_gives_a_status_for_any_failure(function, words):
    assert_refused(aclops.compile(function).get_workspace_size(make((3,)), 1)[2], 161002, words)


def test_a_traceback_leads_to_the_users_line():
    @aclops.compile(constants=1)
    def faulty(x, w):
        return aclops.relu(x) @ w

    with pytest.raises(aclops.AclError, match="faulty: matmul") as caught:
        faulty(make((2, 3)), make((2, 3)))
    assert "faulty" in [entry.name for entry in caught.traceback]


def test_threads_share_a_function_whose_graphs_are_evicted(monkeypatch):
    monkeypatch.setattr("aclops.graph.cache.MAX_GRAPHS", 3)
    compiled, weights = aclops.compile(lambda x, w, n: x[:n] @ -w, constants=1), make((4, 5, 5))

    def work(k):
        x, w = make((6, 5)), weights[k]
        for n in [1, 2, 3, 4, 5] * 4:
            assert_close(compiled(x, w, n), x[:n] @ -w, 10)

    with ThreadPoolExecutor(4) as pool:
        list(pool.map(work, range(4)))
    assert "with 3 graphs" in repr(compiled)
