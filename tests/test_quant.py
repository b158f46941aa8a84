"""The product with quantised weights, on each of its paths."""

import numpy as np
import pytest
from support.arrays import Guarded, Maker, assert_close, assert_same_bits
from support.images import fenced
from support.phases import assert_refused, phase_one, run, status_of
from test_fractal import NZ, fractal

import aclops
from aclops import acl

NAME = "aclnnWeightQuantBatchMatmulV2"


def int4_tensor(values, by_columns):
    lines = (values.T if by_columns else values).astype(np.uint8) & 15
    data = np.concatenate([np.zeros(3, np.uint8), (lines[:, ::2] | lines[:, 1::2] << 4).ravel()])
    strides = [1, len(values)] if by_columns else [values.shape[1], 1]
    storage = [6 + values.size]
    return acl.aclCreateTensor(
        values.shape, acl.ACL_INT4, strides, 6, acl.ACL_FORMAT_ND, storage, fenced(data)
    )


def blocked_tensor(values, bits, by_columns):
    """Its padding is not zero."""
    lines = (values.T if by_columns else values).astype(np.uint8)
    data = fractal(lines if bits == 8 else lines[:, ::2] & 15 | lines[:, 1::2] << 4, 32, 0x77)
    strides = [1, len(values)] if by_columns else [values.shape[1], 1]
    storage, code = [*data.shape[:-1], 256 // bits], acl.ACL_INT8 if bits == 8 else acl.ACL_INT4
    return acl.aclCreateTensor(values.shape, code, strides, 0, NZ, storage, fenced(data))


def check_product(
    rows, depth, columns, group, bits, by_columns, has_offset, dtype="float32", is_blocked=False
):
    make, guard, top = Maker(dtype, rows + depth), Guarded(depth), 1 << bits - 1
    values = make((depth, columns), -top, top - 1, dtype="int8")
    weight = fenced(np.array(values, order="F" if by_columns else "C"))
    weight = weight if bits == 8 else int4_tensor(values, by_columns)
    weight = blocked_tensor(values, bits, by_columns) if is_blocked else weight
    x, bias = make((rows, depth), -1, 1), make((columns,))
    shape = -(-depth // (group or depth)), columns
    scale, offset = make(shape, 0.01, 0.1), make(shape) if has_offset else None
    spread = np.arange(depth) // (group or depth)
    shifted = values + (offset.astype(float)[spread] if has_offset else 0.0)
    want = x.astype(float) @ (shifted * scale.astype(float)[spread]) + bias.astype(float)

    outputs = [guard.like(want.astype(x.dtype)) for _ in range(2)]
    for threads, out, place in zip((1, 3), outputs, (fenced, guard.copy), strict=True):
        aclops.set_num_threads(threads)
        factors = place(scale), place(offset) if has_offset else None
        run(NAME, place(x), weight, *factors, None, None, bias, group, out)
    assert_close(outputs[0], want.astype(x.dtype))
    assert_same_bits(*outputs)
    guard.check()


@pytest.mark.parametrize("by_columns", [False, True])
@pytest.mark.parametrize(
    ("rows", "depth", "columns", "group", "bits", "has_offset"),
    [
        (1, 4352, 128, 32, 4, False), (5, 2501, 131, 96, 8, True), (11, 608, 78, 32, 4, True),
        (19, 602, 206, 6, 4, True),
    ],
)  # fmt: skip
def test_paths(rows, depth, columns, group, bits, by_columns, has_offset):
    check_product(rows, depth, columns, group, bits, by_columns, has_offset)


@pytest.mark.parametrize("by_columns", [False, True])
def test_fractal_nz(by_columns):
    check_product(1, 666, 150, 32, 4, by_columns, False, is_blocked=True)


def test_packed_int32_in_fractal_nz():
    values, x = Maker("int8")((40, 72), -8, 7), np.ones((1, 40), np.float32)
    pairs = values.view(np.uint8)[:, ::2] & 15 | values.view(np.uint8)[:, 1::2] << 4
    data, out = fractal(pairs.copy().view(np.int32), 8, -1), np.empty((1, 72), np.float32)
    weight = acl.aclCreateTensor([40, 9], acl.ACL_INT32, None, 0, NZ, data.shape, data)
    rest = np.ones((2, 72), np.float32), None, None, None, None
    run("aclnnWeightQuantBatchMatmulNz", x, weight, *rest, 32, out)
    assert_same_bits(out, x @ values.astype(np.float32))
    assert_refused(status_of(NAME, x, weight, *rest, 20, out), 161002, "multiple of 32")


@pytest.mark.exhaustive
@pytest.mark.parametrize("seed", range(40))
def test_random_products_of_few_rows(seed):
    rng = np.random.default_rng(seed)
    bits, dtype = int(rng.choice([4, 8])), str(rng.choice(["float16", "bfloat16", "float64"]))
    depth, columns = (int(2 ** rng.uniform(0, top)) * 2 for top in rng.permutation([12.5, 8]))
    by_columns, has_offset, is_blocked = rng.choice([False, True], 3)
    rows, group = int(rng.choice([1, 2, 3, 7, 8 + 27 * is_blocked])), int(rng.choice([0, 32, 160]))
    check_product(rows, depth, columns, group, bits, by_columns, has_offset, dtype, is_blocked)


@pytest.mark.exhaustive
@pytest.mark.parametrize("seed", range(60))
def test_random_products(seed):
    pick = np.random.default_rng(seed).choice
    bits, dtype = int(pick([4, 8])), str(pick(["float16", "bfloat16", "float32", "float64"]))
    sizes = [int(pick([1, 3, 16, 75, 256, 1300, 4500][:n])) * (8 // bits) for n in (7, 6)]
    rows, group = int(pick([1, 2, 4, 12, 13, 300])), int(pick([0, 1, 5, 16, 64, 700])) * (8 // bits)
    check_product(rows, *sizes, group, bits, *pick([False, True], 2), dtype)


@pytest.mark.exhaustive
@pytest.mark.parametrize("by_columns", [False, True])
@pytest.mark.parametrize(("bits", "depth", "columns"), [(8, 1603, 83), (4, 1602, 86), (8, 3, 1)])
def test_unscaled_words_of_bfloat16(bits, depth, columns, by_columns):
    check_product(19, depth, columns, 0, bits, by_columns, False, "bfloat16")


@pytest.mark.parametrize("rows", [1, 64])
@pytest.mark.parametrize("order", "CF")
def test_the_workspace_is_far_smaller_than_the_weights(rows, order):
    weight = np.empty((4096, 4096), np.int8, order)
    x, out = np.empty((2, rows, 4096), np.float32)
    size, _, status = phase_one(NAME, x, weight, np.empty((32, 4096), "f"), *[None] * 4, 128, out)
    assert status == 0 and size < weight.nbytes / 4


def test_refusals():
    x, out, scale = np.ones((2, 4), "f"), np.ones((2, 6), "f"), np.ones(1, "f")
    weight = int4_tensor(np.ones((4, 6), np.int8), by_columns=True)

    def refused(weight, quant_scale, group, *words):
        status = status_of(NAME, x, weight, scale, None, quant_scale, None, None, group, out)
        assert_refused(status, 161002, *words)

    refused(weight, scale, 0, "quant_scale", "must be null")
    refused(weight, None, -1, "antiquant_group_size is -1")
    refused(weight, None, 3, "must be even")
    refused(int4_tensor(np.ones((8, 6), np.int8), by_columns=True), None, 0, "cannot be multiplied")
    data, layout = np.zeros(12, np.uint8), (acl.ACL_FORMAT_ND, None)
    refused(acl.aclCreateTensor([4, 5], acl.ACL_INT4, None, 0, *layout, data), None, 0, "even")
    assert acl.aclCreateTensor([4, 8], acl.ACL_INT4, None, 0, *layout, data) is None
    assert_refused(status_of("aclnnCos", weight, out), 161002, "INT4")


def test_a_zero_point_outside_the_levels_is_a_fault():
    x, scale, zero_point = np.ones((2, 3), "f"), np.ones(3, "f"), np.array([0, 300, 0], np.int32)
    with pytest.raises(aclops.AclError, match="zero_point is 300") as caught:
        aclops.fake_quantize_per_channel_affine(x, scale, zero_point, 1, 0, 255)
    assert caught.value.status == 507035
