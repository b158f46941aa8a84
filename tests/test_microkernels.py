"""The table of GEMM microkernels. An instruction that this CPU lacks runs through a stand-in.

With `--wide` the same tests have the tiles and the packers of AVX-512.
"""

import json
import re
import subprocess
import sys
import tracemalloc
from pathlib import Path

import numpy as np
import pytest
import torch
from support.arrays import (
    ROUNDED_ONCE,
    Guarded,
    Maker,
    assert_close,
    assert_same_bits,
    to_numpy,
    to_torch,
)  # fmt: skip
from support.dots import STAND_INS
from support.images import fenced
from support.phases import phase_one
from support.plans import run_steps
from test_products import layouts, random_convolution

import aclops
from aclops.calls import python_api
from aclops.codegen.target import lanes_of, target
from aclops.core.dtypes import FLOAT32
from aclops.kernels.conv.engine import add_convolution
from aclops.kernels.conv.layout import Window
from aclops.kernels.gemm import microkernels
from aclops.kernels.gemm.epilogue import Epilogue
from aclops.ops.catalogue import find

slow = pytest.mark.exhaustive
INTEGER = ["vpdpbusd", "pmaddwd", *(pytest.param(n, marks=slow) for n in ("sdot", "int16 pairs"))]


@pytest.fixture
def use(monkeypatch):
    """Leaves one microkernel in the table. Gives operators that have no plans yet."""

    def only(name):
        dtype, feature, kernel = next(row for row in microkernels.TABLE if row[2].name == name)
        if not (target().has_dot(feature) and (target().is_x86 or target().is_arm)):
            kernel = kernel._replace(add=STAND_INS.get(kernel.add, kernel.add))
        monkeypatch.setattr(microkernels, "TABLE", [(dtype, "", kernel)])
        return lambda operator: python_api.function(find(operator))

    return only


def step_names(work):
    with aclops.profile() as profile:
        result = work()
    return result, " ".join(event.step for event in profile.events if event.kind == "step")


def in_float64(function, *arguments):
    wide = [x.astype(np.float64) if isinstance(x, np.ndarray) else x for x in arguments]
    return to_numpy(function(*to_torch(wide)))


def on_any_threads(work):
    results = []
    for threads in (1, 3):
        aclops.set_num_threads(threads)
        results.append(work())
    assert_same_bits(*results)
    return results[0]


def factors(make, shape, order, *bounds):
    """The depth is odd, and more than one chunk."""
    m, k, n = shape
    return fenced(make((m, k), *bounds)), fenced(np.array(make((k, n), *bounds), order=order))


@pytest.mark.parametrize("name", INTEGER)
@pytest.mark.parametrize("order", "CF")
def test_int8_products_are_exact(use, name, order):
    int_mm, (a, b) = use(name)("int_mm"), factors(Maker("int8"), (70, 1603, 83), order, -128, 127)
    a[0], a[1], b[:, 0], b[:, 1] = -128, 127, -128, 127  # pairs of these would saturate int16
    got, names = step_names(lambda: int_mm(a, b))
    assert name in names
    assert_same_bits(got, (a.astype(np.int64) @ b).astype(np.int32))


@pytest.mark.parametrize("order", "CF")
def test_bfloat16_products_round_once(use, order):
    mm, (a, b) = use("vdpbf16ps")("mm"), factors(Maker("bfloat16"), (70, 1603, 83), order, -1, 1)
    a[1, -1], b[-1, 1] = np.inf, np.nan  # beside the zeros that fill the last word
    got, names = step_names(lambda: on_any_threads(lambda: mm(a, b)))
    assert "vdpbf16ps" in names
    assert_close(got, in_float64(torch.mm, a, b).astype(a.dtype), ulps=ROUNDED_ONCE)


@pytest.mark.parametrize(
    "dtype", ["bfloat16", *(pytest.param(name, marks=slow) for name in ("int8", "float32"))]
)
def test_a_few_rows_leave_the_columns_of_weights_unpacked(use, dtype):
    fresh, make = use("vpdpbusd" if dtype == "int8" else "vdpbf16ps"), Maker(dtype)
    rows = min(19, 4 * lanes_of(FLOAT32))
    a, b = factors(make, (rows, 1603, 83), "F", *((-128, 127) if dtype == "int8" else (-1, 1)))
    want = in_float64(torch.mm, a, b)
    if dtype == "int8":
        assert_same_bits(on_any_threads(lambda: fresh("int_mm")(a, b)), want.astype(np.int32))
        return
    bias = make((83,))
    got = on_any_threads(lambda: fresh("addmm")(bias, a, b))
    assert_close(got, (want + bias.astype(float)).astype(a.dtype), 2, ulps=ROUNDED_ONCE)


@slow
@pytest.mark.skipif(not target().has_dot("avx512bf16"), reason="this CPU lacks the instruction")
def test_the_stand_in_for_vdpbf16ps_has_its_bits(use):
    rng, dtype = np.random.default_rng(0), Maker("bfloat16").dtype
    a, b = (
        (rng.standard_normal(shape) * 2.0 ** rng.integers(-70, -58, shape)).astype(dtype)
        for shape in ((70, 40), (40, 83))
    )  # many terms and sums are subnormal
    a[0], b[:, 0] = 2.0**-128, 2.0**100
    results = np.empty((2, 70, 83), np.float32)
    use("vdpbf16ps")("mm")(a, b, out=results[0])
    ((*row, kernel),) = microkernels.TABLE
    microkernels.TABLE[0] = *row, kernel._replace(add=STAND_INS.get(kernel.add, kernel.add))
    python_api.function(find("mm"))(a, b, out=results[1])
    assert_same_bits(*results)
    assert results[0, 0, 0] == 0 and results[0].any()


def test_vdpbf16ps_flushes_only_subnormals(use):
    a, b = (np.zeros(shape, Maker("bfloat16").dtype) for shape in ((30, 1603), (1603, 83)))
    a[0, 0], a[1, 0], b[0] = 2.0**-126, 2.0**-127, 2.0**100
    assert use("vdpbf16ps")("mm")(a, b)[:2, 0].tolist() == [2.0**-26, 0]


@pytest.mark.parametrize("name", [INTEGER[0], pytest.param(INTEGER[1], marks=slow)])
def test_constant_int8_weights_and_an_epilogue_make_one_step(use, name):
    use(name)
    make = Maker("int8")
    w, scale, bias = make((768, 1603), -128, 127), *make((2, 768), 0, 1e-3, dtype="float32")
    compiled = aclops.compile(
        lambda w, x: (aclops.int_mm(x, w.T).astype(np.float32) * scale + bias).astype(np.float16),
        constants=0,
    )
    x = make((60, 1603), -128, 127)
    sums = (x.astype(np.float64) @ w.T).astype(np.float32)
    assert_same_bits(compiled(w, x), (sums * scale + bias).astype(np.float16))
    assert len(step_names(lambda: compiled(w, x))[1].split()) == 1


def requantised(sums, scale):
    return sums.to(scale.dtype) * scale


def check_int8_convolution(x, w, bias, settings, place):
    stride, padding, dilation, transposed, _, groups = settings
    want = in_float64(torch.convolution, x, w, bias, *settings).astype(np.float32) * 0.5
    windows, got = [*map(Window, stride, padding, dilation)], place(np.zeros_like(want))

    def lower(plan, out, x, w, bias, scale):
        epilogue = Epilogue(requantised, [scale])
        add_convolution(plan, out, x, w, bias, windows, groups, transposed, True, epilogue)

    run_steps(lower, [got], [place(x), place(w), bias, np.array([0.5], np.float32)])
    assert_same_bits(got, want, f"{x.shape} {w.shape} {settings}")


@pytest.mark.parametrize("groups", [1, pytest.param(7, marks=slow)])
def test_an_int8_convolution_pads_with_zeros_and_ends_in_an_epilogue(use, groups):
    use("vpdpbusd")
    make = Maker("int8")
    x, w = make((2, 7, 9, 8), -128, 127), make((14, 7 // groups, 3, 3), -128, 127)
    settings = [1, 2], [1, 2], [1, 1], False, [0, 0], groups
    check_int8_convolution(x, w, make((14,), dtype="int32"), settings, np.copy)


def check_bfloat16_convolution(fresh, x, w, bias, settings, place):
    want = in_float64(torch.convolution, x, w, bias, *settings).astype(x.dtype)
    got = place(np.full_like(want, np.nan))
    fresh("convolution")(*map(place, (x, w, bias)), *settings, out=got)
    assert_close(got, want, 4, f"{x.shape} {w.shape} {settings}", ROUNDED_ONCE)
    return want


def test_a_bfloat16_convolution(use):
    fresh, make = use("vdpbf16ps"), Maker("bfloat16")
    given = make((2, 19, 9, 8), -1, 1), make((16, 19, 3, 3), -1, 1), make((16,))
    settings = [1, 2], [1, 2], [1, 1], False, [0, 0], 1
    names = step_names(lambda: check_bfloat16_convolution(fresh, *given, settings, np.copy))[1]
    assert "vdpbf16ps" in names


@slow
@pytest.mark.parametrize("name", ["vdpbf16ps", *INTEGER])
@pytest.mark.parametrize("seed", range(4))
def test_random_products_and_convolutions(use, name, seed):
    fresh, rng, is_float = use(name), np.random.default_rng(seed), name == "vdpbf16ps"
    make, top = Maker("bfloat16" if is_float else "int8", seed), 1 if is_float else 127
    for number in range(6):
        guard, place = layouts(rng, number)
        m, k, n = (int(2 ** rng.uniform(0, most)) for most in rng.permutation([8, 10, 11]))
        a, b = make((m, k), -top, top), make((k, n), -top, top)
        want = in_float64(torch.mm, a, b).astype(a.dtype if is_float else np.int32)
        got = fresh("mm" if is_float else "int_mm")(place(a), place(b), out=place(want * 0))
        assert_close(got, want, 2, f"{m, k, n}", ROUNDED_ONCE)
        x, w, bias, settings = random_convolution(rng, lambda shape, *_: make(shape, -top, top))
        if is_float:
            grad = check_bfloat16_convolution(fresh, x, w, bias, settings, place)
            rest = [list(bias.shape), *settings, [True] * 3]
            got = fresh("convolution_backward")(*map(place, (grad, x, w)), *rest)
            want = in_float64(torch.ops.aten.convolution_backward, grad, x, w, *rest)
            assert_close(got, [each.astype(x.dtype) for each in want], 8, f"{x.shape} {settings}")
        else:
            check_int8_convolution(x, w, bias.astype(np.int32), settings, place)
        guard.check()


@pytest.mark.parametrize("order", ["F", pytest.param("C", marks=slow)])
def test_weights_with_one_scale_for_a_column_meet_bfloat16_unscaled(use, order):
    product, make = use("vdpbf16ps")("weight_quant_batch_matmul_v2"), Maker("bfloat16")
    x, scale = make((30, 803), -1, 1), make((1, 80), 0.01, 0.1)
    w = np.array(make((803, 80), -128, 127, dtype="int8"), order=order)
    got, names = step_names(lambda: product(x, w, scale))
    assert "vdpbf16ps" in names
    want = x.astype(np.float64) @ (w * scale.astype(np.float64))
    assert_close(got, want.astype(x.dtype), ulps=ROUNDED_ONCE)


@pytest.mark.parametrize("is_masked", [False, pytest.param(True, marks=slow)])
def test_the_scores_of_attention(use, is_masked):
    attend, make = use("vdpbf16ps")("scaled_dot_product_attention"), Maker("bfloat16")
    given = [make((1, 2, length, 22), -2, 2) for length in (37, 50, 50)]
    given += [make((37, 50))] * is_masked
    want = in_float64(torch.nn.functional.scaled_dot_product_attention, *given)
    assert_close(attend(*given), want.astype(make.dtype), ulps=ROUNDED_ONCE)
    given[0][...], given[1][0, 0, 0] = 2.0**-127, 2.0**127  # only that instruction flushes these
    assert_same_bits(attend(*given), attend(given[0] * 0, *given[1:]))


@pytest.mark.parametrize("order", "CF")
def test_shared_panels_give_the_bits_of_a_threads_own(order):
    a, b = factors(Maker("float32"), (700, 401, 83), order, -1, 1)
    got, names = step_names(lambda: aclops.mm(Guarded(0, strided=False).copy(a), b))
    assert "pack" in names
    assert_same_bits(got[:300], aclops.mm(a[:300], b))
    assert_close(got, in_float64(torch.mm, a, b).astype(a.dtype), 2)


def test_a_large_operand_is_shared_in_slabs():
    make = Maker("float32")
    a, b, bias = make((700, 260), -1, 1), make((1030, 260), -1, 1), make((1030,))
    got, names = step_names(lambda: on_any_threads(lambda: aclops.linear(a, b, bias)))
    assert names.count("pack") == 2
    assert_close(got, (a.astype(np.float64) @ b.T + bias).astype(a.dtype), 2)


@pytest.mark.parametrize("dtype", ["bfloat16", "int8"])
def test_packed_weights_keep_their_size(dtype):
    w, x = (np.zeros(shape, Maker(dtype).dtype) for shape in ((2001, 2000), (60, 2000)))
    product = aclops.int_mm if dtype == "int8" else aclops.mm
    compiled = aclops.compile(lambda w, x: product(x, w.T), constants=0)
    compiled(w.copy(), x)  # tracing the compiler's allocations would take long
    tracemalloc.start()
    compiled(w, x)
    largest = max(trace.size for trace in tracemalloc.take_snapshot().traces)
    tracemalloc.stop()
    assert w.nbytes <= largest <= 1.1 * w.nbytes


@pytest.mark.parametrize("side", [1024, 2048])
def test_the_workspace_of_a_large_product_is_smaller_than_its_weights(side):
    a, b, out = np.empty((3, side, side), np.float32)
    assert phase_one("aclnnMm", a, b, out, 0)[0] <= b.nbytes


def inner_loops(assembly):
    """The instructions of each basic block that jumps back to its own start."""
    for label, body in re.findall(r"^(\.LBB\w+):.*\n((?:\t.*\n)+)", assembly, re.MULTILINE):
        lines = [line.strip() for line in body.splitlines() if line[1] not in ".#/"]
        ends = [k for k, line in enumerate(lines) if line.endswith(label)]
        if ends:
            yield lines[: ends[0] + 1]


X86, ARM, AVX2 = "x86_64-unknown-linux-gnu", "aarch64-unknown-linux-gnu", "+avx2,+fma,+f16c"
AVX512 = AVX2 + ",+avx512bw,+avx512vl"
CPUS = [
    (X86, "znver4", AVX512 + ",+avx512bf16,+avx512vnni", ["vdpbf16ps", "vpdpbusd"]),
    (X86, "alderlake", AVX2 + ",+avxvnni", ["vpdpbusd"]),
    (X86, "skylake-avx512", AVX512, ["vpmaddwd"]),
    (X86, "znver3", AVX2, ["vpmaddwd"]),
    (ARM, "neoverse-v1", "+neon,+dotprod,+bf16", ["bfdot", "sdot"]),
    (ARM, "generic", "+neon", ["smlal"]),
]


@pytest.mark.parametrize("cpu", [CPUS[0], *(pytest.param(c, marks=slow) for c in CPUS[1:])])
def test_the_real_instructions_keep_their_tile_in_registers(cpu):
    script = Path(__file__).parent / "support/assembly.py"
    done = subprocess.run([sys.executable, "-P", script, *cpu[:3]], capture_output=True, check=True)
    for mnemonic, ((rows, vectors), texts) in zip(
        cpu[3], json.loads(done.stdout).values(), strict=True
    ):
        loops = ["\n".join(lines) for lines in inner_loops(texts[0])]
        hot = max(loops, key=lambda loop: loop.count(mnemonic))
        steps, rest = divmod(hot.count(mnemonic), rows * vectors * (1 + (mnemonic == "smlal")))
        assert steps and not rest and rows * vectors >= 12, hot
        assert not re.search(r"%rsp.*mm\d|mm\d.*%rsp|\b[qv]\d+.*\bsp\b", hot), hot
        assert len(re.findall(r"broadcast\w+\s+-?\w*\(|\bld1r\b", hot)) == steps * rows, hot
        others = len(hot.splitlines()) - hot.count(mnemonic) * (1 + (mnemonic == "vpmaddwd"))
        assert others <= 8 + steps * (rows + vectors) * (4 if cpu[0] == ARM else 1), hot
        for packer in texts[1:]:
            assert re.search(r"\b(vp?unpck|vperm|zip|trn|st[24])\w*\s.*([yz]mm|v\d+\.)", packer)
