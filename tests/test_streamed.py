"""Few rows times large weights, which stream by. test_quant and test_fractal have other formats."""

import numpy as np
import pytest
from support.arrays import ROUNDED_ONCE, Guarded, Maker, assert_close, assert_same_bits
from support.images import fenced
from test_microkernels import INTEGER, on_any_threads, step_names, use  # noqa: F401
from test_operators import OPERATORS

import aclops
from aclops.calls import python_api
from aclops.codegen import pool
from aclops.codegen.structs import kind_of
from aclops.kernels.gemm import streamed

slow = pytest.mark.exhaustive


def product(a, b):
    return a.astype(float) @ b.astype(float)


@pytest.mark.parametrize("seed", [0, *(pytest.param(s, marks=slow) for s in range(1, 30))])
def test_random_products(seed):
    rng = np.random.default_rng(seed)
    left, right = [
        ("bfloat16", "bfloat16"), ("float32", "float16"), ("float32", "float32"),
        ("float16", "float16"), ("float32", "bfloat16"), ("float64", "float64"),
    ][seed % 6]  # fmt: skip
    make = Maker(left, seed)
    for number in range(4):
        depth = int(2 ** rng.uniform(2, 14))
        columns, rows = (
            int(rng.integers(40_000, 400_000)) // depth + 17,
            int(rng.choice([1, 2, 5, 8])),
        )
        batch, guard = [2] * int(rng.integers(2)), Guarded(number, strided=number >= 2)
        x, bias = make((*batch, rows, depth), -1, 1), make((*batch, rows, columns))
        w = make((*batch, columns, depth + 3), -1, 1, dtype=right)[..., :depth].mT
        w = w if number == 3 else fenced(w.mT.copy()).mT if number == 1 else fenced(w.copy())
        operator = aclops.baddbmm if batch else aclops.addmm
        given, want = [guard.copy(bias), guard.copy(x), w], product(x, w) + bias.astype(float)
        got, names = step_names(
            lambda: on_any_threads(lambda: operator(*given, out=guard.like(bias)))  # noqa: B023
        )
        assert "streamed" in names and "stage" not in names
        assert_close(got, want.astype(x.dtype), 2, f"{x.shape} {w.shape} {w.strides}")
        guard.check()


def test_long_dot_products_stay_accurate():
    a, b = np.full((1, 1 << 18), 0.1, np.float32), np.ones((20, 1 << 18), np.float32)
    assert_close(aclops.mm(a, b.T), np.full((1, 20), a[0, 0] * 2**18), 2)


@pytest.mark.parametrize("name", INTEGER)
@pytest.mark.parametrize("order", "CF")
def test_int8_is_exact(use, name, order):  # noqa: F811
    make = Maker("int8")
    a, b = make((3, 1603), -128, 127), np.array(make((1603, 83), -128, 127), order=order)
    a[0], a[1], b[:, 0], b[:, 1] = -128, 127, -128, 127
    got, names = step_names(lambda: use(name)("int_mm")(fenced(a), fenced(b)))
    assert "streamed" in names
    assert_same_bits(got, product(a, b).astype(np.int32))


@slow
@pytest.mark.parametrize("name", INTEGER)
@pytest.mark.parametrize("shape", [(1, 70_001, 19), (7, 4099, 301), (13, 2049, 67), (16, 65, 3001)])
def test_int8_in_chunks_splits_and_passes(use, name, shape):  # noqa: F811
    (m, k, n), make, int_mm = shape, Maker("int8"), use(name)("int_mm")
    a, b = fenced(make((m, k), -128, 127)), fenced(make((n, k), -128, 127)).T
    got, names = step_names(lambda: on_any_threads(lambda: int_mm(a, b)))
    assert "streamed" in names
    assert_same_bits(got, product(a, b).astype(np.int32))


def test_a_decoding_step_prefetches_the_weights_that_come():
    def layers(weights, x):
        for w in weights:
            x = aclops.softmax(aclops.linear(x, w), -1)
        return x

    aclops.set_num_threads(2)
    make = Maker("float32")
    weights, x = [make((300, 300), -1, 1) for _ in range(2)], make((1, 300), -1, 1)
    executor = aclops.plan(aclops.compile(layers, constants=0), weights, x)
    assert_same_bits(executor.run(), layers(weights, x))
    stage = kind_of(pool.Stage).ctype.from_buffer(executor._program.code, 8 * pool.PROGRAM_WORDS)
    start = memoryview(executor._frame).cast("q")[stage.coming.slot] + stage.coming.offset
    assert start == weights[1].ctypes.data and stage.coming.limit


def test_words_of_bfloat16(use):  # noqa: F811
    make, mm = Maker("bfloat16"), use("vdpbf16ps")("mm")
    a, b = make((4, 1603), -1, 1), make((83, 1603), -1, 1).T
    a[1, -1] = np.inf  # beside the zeros that fill the last word
    a[2], b[:, 2] = 2.0**-127, 2.0**100  # only that instruction flushes these
    want = product(a, b)
    want[2] = 0
    assert_close(mm(a, b), want.astype(a.dtype), ulps=ROUNDED_ONCE)


@pytest.mark.parametrize("order", "CF")
def test_a_growing_cache_replays_its_plans(monkeypatch, order):
    planned, choose = [], streamed.choose_blocks
    monkeypatch.setattr(streamed, "choose_blocks", lambda *a: planned.append(1) or choose(*a))
    mm, make = python_api.function(OPERATORS["mm"].python_form), Maker("float32")
    x, w = make((1, 500), -1, 1), np.array(make((500, 500), -1, 1), order=order)
    for length in range(300, 500):
        a, b = (x[:, :length], w[:length, :128]) if order == "C" else (x[:, :128], w[:128, :length])
        assert_close(mm(a, b), product(a, b).astype(x.dtype), 2)
    assert 1 < len(planned) < 30
