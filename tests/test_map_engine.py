"""Seeded property tests of the map engine, over layouts that reach all its adapters and tilings."""

import numpy as np
import pytest
from support.arrays import Guarded, assert_same_bits
from support.plans import run_steps

import aclops
from aclops.codegen.vector import where
from aclops.kernels.elementwise import map as engine
from aclops.kernels.elementwise.concat import copy_pieces
from aclops.kernels.elementwise.copy import copy
from aclops.kernels.elementwise.map import map_elements
from aclops.kernels.iter import tiling
from aclops.kernels.iter.expression import fail_where, positions

ITEMS = ["uint8", "uint16", "uint32", "uint64", "complex128"]
LENGTHS = [1, 1, 2, 2, 3, 3, 4, 5, 8, 9, 16, 17, 31, 64, 65, 130, 300, 1100, 9000]
# Item sizes differ only in the width of their vectors, and each compiles its own adapters.
SOME_ITEMS = [
    pytest.param(item, marks=() if item in ("uint8", "uint32") else pytest.mark.exhaustive)
    for item in ITEMS
]


def data(rng, shape, dtype):
    if dtype == "complex128":
        return np.array(rng.random(shape) + 1j * rng.random(shape))
    return np.array(rng.integers(0, np.iinfo(dtype).max, shape, dtype))


def random_shape(rng, most=60_000):
    shape = []
    for _ in range(rng.integers(9)):
        shape.append(int(rng.choice([n for n in LENGTHS if n * np.prod(shape) <= most])))
    return tuple(int(n) for n in rng.permutation(shape))


def broadcast_from(rng, shape):
    kept = [n if rng.random() < 0.8 else 1 for n in shape]
    return tuple(kept[int(rng.random() < 0.2) :])


def copied(out, source):
    run_steps(lambda plan, to, x: copy(plan, to, x), [out], [source])


@pytest.mark.parametrize("rounds", [60, pytest.param(1000, marks=pytest.mark.exhaustive)])
@pytest.mark.parametrize("dtype", SOME_ITEMS)
def test_copies_between_random_layouts(dtype, rounds):
    for seed in range(rounds):
        rng, guard = np.random.default_rng(seed), Guarded(seed)
        shape = random_shape(rng)
        source = guard.copy(data(rng, broadcast_from(rng, shape), dtype))
        out = guard.like(np.empty(shape, dtype))
        copied(out, source)
        assert_same_bits(out, np.broadcast_to(source, shape), f"seed {seed}")
        guard.check()


@pytest.mark.parametrize("rounds", [40, pytest.param(600, marks=pytest.mark.exhaustive)])
def test_mixed_operands_in_random_layouts(rounds):
    def expression(a, b, i):
        return a + b.to(a.dtype), i

    def lower(plan, total, index, a, b):
        map_elements(plan, expression, [total, index], [a, b, positions(total.shape)])

    for seed in range(rounds):
        rng, guard = np.random.default_rng(seed), Guarded(seed, strided=seed % 4)
        shape = random_shape(rng)
        a, b = (guard.copy(data(rng, broadcast_from(rng, shape), d)) for d in ("uint32", "uint8"))
        total, index = (guard.like(np.empty(shape, dtype)) for dtype in ("uint32", "int64"))
        run_steps(lower, [total, index], [a, b])
        assert_same_bits(total, np.broadcast_to(np.add(a, b), shape), f"seed {seed}")
        assert_same_bits(index, np.arange(index.size).reshape(shape), f"seed {seed}")
        guard.check()


@pytest.mark.parametrize("dtype", SOME_ITEMS)
@pytest.mark.parametrize("short", [2, 3, 8, 11, 17])
def test_narrow_layouts(dtype, short):
    rng = np.random.default_rng(short)
    for long in (15, 67, 8200):
        guard = Guarded(0, strided=False)
        tall, wide = (guard.copy(data(rng, s, dtype)) for s in ((long, short), (short, long)))
        row, column = (np.broadcast_to(part, tall.shape) for part in (tall[0], wide[:1].T))
        for source in (tall.T, wide.T, tall[:, 0], tall[:, 1:].T, tall[:, ::-1], row, column):
            out = guard.like(source)
            copied(out, source)
            assert_same_bits(out, source)
        want = tall.copy()
        want[:, -1] = wide[0]
        copied(tall[:, -1], wide[0])
        assert_same_bits(tall, want)
        guard.check()


@pytest.mark.parametrize("dtype", SOME_ITEMS)
def test_streamed_outputs_at_any_alignment(dtype, monkeypatch):
    monkeypatch.setattr(engine, "STREAM_BYTES", 1)
    rng = np.random.default_rng(0)
    for shape in [(20_001,), (333, 1031), (640, 1024), (3000, 3)]:
        for source in (data(rng, shape, dtype), data(rng, shape[::-1], dtype).T):
            for shift in (0, 1, 16):
                memory = np.zeros(source.nbytes + 32, np.uint8)
                out = np.ndarray(shape, dtype, memory, shift)
                copied(out, source)
                assert_same_bits(out, source)
                assert not memory[:shift].any() and not memory[shift + source.nbytes :].any()


@pytest.mark.parametrize("shape", [(150, 170), (3000, 3)])
def test_the_most_operands_fit_the_buffers(shape):
    rng = np.random.default_rng(0)
    sources = [data(rng, shape[::-1], "complex128").T for _ in range(63)]
    out = np.empty(shape, "complex128")

    def lower(plan, out, *views):
        map_elements(plan, lambda first, *rest: sum(rest, first), [out], views)

    run_steps(lower, [out], sources)
    assert_same_bits(out, sum(sources))


def test_prefetching_changes_no_result(monkeypatch):
    monkeypatch.setattr(tiling, "_UNCACHED_BYTES", 0)
    rng = np.random.default_rng(0)
    x, y = rng.random((301, 203), np.float32), rng.random((203, 301), np.float32)
    assert_same_bits(aclops.add(x, y.T), x + y.T)
    assert_same_bits(aclops.add(x, x[::-1]), x + x[::-1])


def test_in_place_and_overlapping_layouts():
    for seed in range(30):
        rng, guard = np.random.default_rng(seed), Guarded(seed)
        x = guard.copy(data(rng, random_shape(rng), "uint32").view("int32"))
        source = np.flip(x) if seed % 2 and x.ndim else x
        want = np.add(x, source)
        assert_same_bits(aclops.add(x, source, out=x), np.array(want), f"seed {seed}")
        guard.check()


@pytest.mark.parametrize("dtype", ["int8", "int32"])
def test_overlapping_vectors_update_each_element_once(dtype):
    for rows, columns in [*((1, n) for n in range(0, 700, 7)), *((40, n) for n in (3, 7, 17, 70))]:
        for start in (0, 3):
            x = np.zeros((rows, columns + 5), dtype)
            part = x[:, start : start + columns]
            aclops.add(part, 1, out=part)
            assert (part == 1).all() and x.sum() == part.size


def test_pieces_cover_their_slabs():
    for seed in range(20):
        rng, guard = np.random.default_rng(seed), Guarded(seed, strided=seed % 2)
        lead = [(5003,), (3, 700), (41, 2, 9)][seed % 3]
        parts = [guard.copy(data(rng, (*lead, n), "uint32")) for n in rng.choice([1, 3, 20], 3)]
        want = np.concatenate(parts, -1)
        out = guard.like(want)

        def lower(plan, out, *views):
            starts = np.cumsum([0] + [view.shape[-1] for view in views]).tolist()
            pieces = [
                (out.narrow(out.ndim - 1, s, v.shape[-1]), v)
                for s, v in zip(starts, views, strict=False)
            ]
            copy_pieces(plan, pieces, out, "cat")

        run_steps(lower, [out], parts)
        assert_same_bits(out, want, f"seed {seed}")
        guard.check()


def test_lanes_past_a_row_report_no_fault():
    def expression(x):
        fail_where(x == 0, x)
        return where(x == 0, 0, x)

    def lower(plan, out, x):
        map_elements(plan, expression, [out], [x], fault="found {0}")

    for shape in [(37,), (100, 3), (5, 67)]:
        x = np.ones((*shape, 2), "int32")[..., 0]
        run_steps(lower, [np.empty_like(x)], [x])
        x[(-1,) * x.ndim] = 0
        with pytest.raises(aclops.AclError, match="found 0"):
            run_steps(lower, [np.empty_like(x)], [x])


@pytest.mark.parametrize("order", [(0, 1, 2, 3), (0, 2, 3, 1)])
def test_new_outputs_keep_the_order_of_axes(order):
    x = np.ones((2, 3, 4, 5), np.float32).transpose(np.argsort(order))
    for out in (aclops.neg(x), aclops.pad(x, [1, 1]), aclops.cat([x, x], 1), aclops.roll(x, 1, 2)):
        assert out.transpose(order).flags.c_contiguous
