"""Traced tensors act as arrays do, or say why they cannot."""

import numpy as np
import pytest
from support.arrays import Maker, assert_close
from support.compiled import check, counting
from support.phases import assert_refused

import aclops

make = Maker("float32")


def test_python_operators():
    def arithmetic(x, n, held=np.float32([1, 2, 3])):  # noqa: B008
        floats = (2 - x) / 3 + x**2 - abs(-x) // 2 + held % x + 2**x + 5 // x + held @ x.T @ x
        return floats, (x > 0) & ~(x >= 2) | (n == 1), (n << 2) ^ (7 >> (n & 1))

    check(arithmetic, make((3, 3), 1, 3), np.arange(3), slack=4)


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


leaked = aclops.static([])


@pytest.mark.parametrize(
    ("function", "words"),
    [
        (lambda x, n: x if x.sum() > 0 else -x, "cannot branch on a traced tensor"),
        (lambda x, n: float(x[0]), "not known yet"),
        (lambda x, n: np.sort(x), "not known yet"),
        (lambda x, n: aclops.nonzero(x) + 1, "nonzero depends on the data"),
        (lambda x, n: x[x > 0].shape, "depends on the data"),
        (lambda x, n: aclops.bincount(aclops.cast(x, "int64")), "not known yet"),
        (lambda x, n: x.reshape(2), "cannot reshape"),
        (lambda x, n: x[3], "out of range"),
        (lambda x, n: x[0, 0], "too many"),
        (lambda x, n: x[1.5], "cannot index"),
        (lambda x, n: x @ x[:2], "cannot be multiplied"),
        (lambda x, n: aclops.cos(x, stream=x), "stream"),
        (lambda x, n: leaked[0] + x, "another trace"),
    ],
)
def test_refusals(function, words):
    aclops.compile(lambda x: leaked.append(x))(make((3,)))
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


@pytest.mark.parametrize(
    ("function", "words"),
    [
        (lambda x, n: np.fft.fft(x), "numpy.fft.fft cannot be traced"),
        (lambda x, n: np.add.reduce(x), "numpy.add.reduce cannot be traced"),
        (lambda x, n: np.sum(x, initial=1), "initial"),
        (lambda x, n: x[::0], "step"),
        (lambda x, n: x.reshape(1.5), "not an integer"),
        (lambda x, n: aclops.cos(x, out=np.broadcast_to(np.zeros(3, "f4"), 3)), "read-only"),
        (lambda x, n: x.unsqeeze(0), "no attribute 'unsqeeze'"),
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
