"""Weights in the FRACTAL_NZ layout."""

import numpy as np
import pytest
from support.arrays import DIRT, Guarded, Maker, assert_close, assert_same_bits
from support.images import fenced
from support.phases import assert_refused, phase_one, run, status_of

import aclops
from aclops import acl, aclnn
from aclops.calls.convert import to_dtype

ND, NZ = acl.ACL_FORMAT_ND, acl.ACL_FORMAT_FRACTAL_NZ


def fractal(matrix, strip=16, padding=np.nan):
    """(..., H, W) as (..., W / C0, H / 16, 16, C0)."""
    *batch, height, width = matrix.shape
    whole = np.full((*batch, height + -height % 16, width + -width % strip), padding, matrix.dtype)
    whole[..., :height, :width] = matrix
    return np.moveaxis(whole.reshape(*batch, whole.shape[-2] // 16, 16, -1, strip), -2, -4).copy()


def described(array, label, storage, data):
    strides = [stride // array.itemsize for stride in array.strides]
    code = to_dtype(array.dtype, "").code
    return acl.aclCreateTensor(array.shape, code, strides, 0, label, storage, data.view(np.uint8))


def blocked(weight, transposed=False):
    """As torch_npu describes it. The padding is NaN, which must not be used."""
    stored = np.array(weight.mT if transposed else weight, order="C")
    data = fenced(fractal(stored))
    return described(stored.mT if transposed else stored, NZ, data.shape, data)


def product(a, b):
    return a.astype(float) @ b.astype(float)


@pytest.mark.parametrize(
    ("dtype", "strip", "shape"),
    [("float16", 16, (37, 50)), ("float32", 16, (1, 32)), ("int8", 32, (16, 70))],
)
def test_the_layout_and_its_size(dtype, strip, shape):
    matrix = Maker(dtype)(shape)
    want = fractal(matrix, strip, 0)
    code = to_dtype(dtype, "").code
    assert aclnn.aclnnCalculateMatmulWeightSizeV2(shape, code) == (want.nbytes, 0)
    memory = np.full(want.nbytes + 64, DIRT, np.uint8)
    memory[: matrix.nbytes] = matrix.view(np.uint8).ravel()
    tensor = described(matrix, ND, [matrix.size], memory)
    run("aclnnTransMatmulWeight", tensor)
    assert memory.tobytes() == want.tobytes() + bytes([DIRT] * 64)
    assert_refused(status_of("aclnnTransMatmulWeight", tensor), 161002, "FRACTAL_NZ")


def test_sizes():
    assert aclnn.aclnnCalculateMatmulWeightSize(acl.aclCreateIntArray([17, 3])) == (1024, 0)
    for shape in ([4], [0, 4], [2**40, 2**40]):
        assert_refused(aclnn.aclnnCalculateMatmulWeightSize(shape)[1], 161002, "tensorShape")
    assert_refused(aclnn.aclnnCalculateMatmulWeightSize(None)[1], 161001, "tensorShape")
    status = aclnn.aclnnCalculateMatmulWeightSizeV2([4, 4], acl.ACL_DOUBLE)[1]
    assert_refused(status, 161002, "DOUBLE")


@pytest.mark.parametrize(
    ("dtype", "columns", "depth"), [("float16", 83, 150), ("float32", 1, 48), ("float32", 48, 1)]
)
def test_as_ggml_does_it(dtype, columns, depth, stream):
    make = Maker(dtype)
    weight = make((columns, depth), -1, 1)
    size, _ = aclnn.aclnnCalculateMatmulWeightSizeV2(weight.shape, to_dtype(dtype, "").code)
    ptr, _ = acl.aclrtMalloc(size, acl.ACL_MEM_MALLOC_HUGE_FIRST)
    acl.aclrtMemcpy(ptr, size, weight, weight.nbytes, acl.ACL_MEMCPY_HOST_TO_DEVICE)

    def tensor(shape, strides, label):
        code = to_dtype(dtype, "").code
        return acl.aclCreateTensor(shape, code, strides, 0, label, [weight.size], ptr)

    size, executor, _ = phase_one("aclnnTransMatmulWeight", tensor(weight.shape, [depth, 1], ND))
    assert aclnn.aclnnTransMatmulWeight(np.empty(size, np.uint8), size, executor, None) == 0
    for name, lead in (("Mm", [1]), ("Mm", [21]), ("BatchMatMul", [2, 1]), ("Matmul", [2, 3, 7])):
        x, ones = make((*lead, depth), -1, 1, dtype="float32"), len(lead) - 1
        view = tensor([1] * ones + [depth, columns], [weight.size] * ones + [1, depth], NZ)
        out = np.empty((*lead, columns), np.float32)
        run(f"aclnn{name}", x, view, out, 2, stream=stream)
        assert_close(out, product(x, weight.T).astype(np.float32), 2)
    acl.aclrtFree(ptr)


def seeds(quick):
    slow = (pytest.param(s, marks=pytest.mark.exhaustive) for s in range(quick, 40))
    return [*range(quick), *slow]


@pytest.mark.parametrize("seed", seeds(2))
def test_random_products(seed):
    rng, make = np.random.default_rng(seed), Maker(["bfloat16", "float32", "float16"][seed % 3])
    for number in range(4):
        rows = int(rng.integers(1, 9) if number < 2 else rng.integers(9, 70))
        depth, columns = (int(2 ** rng.uniform(2, top)) for top in rng.permutation([9, 12]))
        batch, transposed, guard = [2] * int(rng.integers(2)), number % 2, Guarded(number)
        x, w = make((*batch, rows, depth), -1, 1), make((*batch, depth, columns), -1, 1)
        want = product(x, w)
        out, weight = guard.like(want.astype(x.dtype)), blocked(w, transposed)
        if batch:
            run("aclnnBatchMatMulWeightNz", guard.copy(x), weight, out, 0)
        else:
            want = 2 * want + (bias := make((columns,))).astype(float)
            run("aclnnAddmmWeightNz", bias, guard.copy(x), weight, 1, 2, out, 0)
        assert_close(out, want.astype(x.dtype), 2, f"{x.shape} {w.shape} {transposed}")
        guard.check()


@pytest.mark.parametrize("transposed", [False, True])
def test_vectors_layers_and_overlap(transposed):
    make = Maker("float32")
    w, x = make((40, 24), -1, 1), make((24,), -1, 1)
    want = product(w, x).astype(np.float32)
    assert_close(aclops.mv(blocked(w, transposed), x), want)
    assert_close(aclops.linear(x, blocked(w, transposed)), want)
    weight = blocked(w.T, transposed)
    apart, out = aclops.mm(x[None], weight), weight._data.view(np.float32).ravel()[None, :40]
    run("aclnnMatmulWeightNz", x[None], weight, out, 0)
    assert_same_bits(out, apart)


def test_one_matrix_of_a_batch():
    w, x = Maker("float32")((3, 20, 24), -1, 1), np.ones((1, 20), np.float32)
    data = fractal(w)
    last = acl.aclCreateTensor([20, 24], acl.ACL_FLOAT, None, 2 * 480, NZ, data.shape, data)
    assert_close(aclops.mm(x, last), product(x, w[2]).astype(np.float32))


def test_blocked_data_is_never_misread():
    w, x = np.ones((32, 32), np.float32), np.ones((32, 32), np.float32)
    weight, out, data = blocked(w), np.empty_like(x), fractal(w)
    for name, *arguments in [
        ("Cos", weight, out), ("Mm", weight, x, out, 0), ("Mm", x, x, weight, 0),
        ("Addmm", weight, x, x, 1, 1, out, 0), ("MatmulWeightNz", x, w, out, 0),
    ]:  # fmt: skip
        assert_refused(status_of(f"aclnn{name}", *arguments), 161002, "FRACTAL_NZ")
    for shape, strides, offset, storage in [
        ([32, 16], [32, 1], 0, data.shape), ([16, 32], [32, 1], 0, data.shape),
        ([16, 32], [32, 1], 0, [1024]), ([32, 32], None, 0, [4, 2, 16, 8]),
        ([32, 32], None, 16, data.shape), ([32], None, 0, None), ([30, 34], None, 0, None),
    ]:  # fmt: skip
        part = acl.aclCreateTensor(shape, acl.ACL_FLOAT, strides, offset, NZ, storage, data)
        with pytest.raises(aclops.AclError, match="FRACTAL_NZ"):
            aclops.matmul(x[:, : shape[0]], part)


def test_a_refused_conversion_changes_nothing():
    w = np.ones((20, 20), np.float32)
    tensor = described(w, ND, None, w)
    assert_refused(status_of("aclnnTransMatmulWeight", tensor), 161002, "allocation has 1600")
    assert_same_bits(np.asarray(tensor), np.ones_like(w))
    assert_refused(status_of("aclnnTransMatmulWeight", w), 161002, "aclTensor")
    assert_refused(status_of("aclnnTransMatmulWeight", None), 161001, "selfRef")


def test_the_checker_follows_the_strips():
    w, x = Maker("float32")((20, 24), -1, 1), np.ones((1, 20), np.float32)
    with aclops.check(nan=True):
        ptr, _ = acl.aclrtMalloc(4096, acl.ACL_MEM_MALLOC_HUGE_FIRST)
        acl.aclrtMemcpy(ptr, 4096, w, w.nbytes, acl.ACL_MEMCPY_HOST_TO_DEVICE)
        weight = acl.aclCreateTensor(w.shape, acl.ACL_FLOAT, None, 0, ND, None, ptr)
        run("aclnnTransMatmulWeight", weight)
        assert_close(aclops.mm(x, weight), product(x, w).astype(x.dtype))
        acl.aclDestroyTensor(weight), acl.aclrtFree(ptr)
