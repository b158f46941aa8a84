"""What the specs cannot say: the formats' codes, 4-bit descriptors, faults and odd values."""

import ml_dtypes
import numpy as np
import pytest
import torch
from support.arrays import Guarded, Maker, assert_close, assert_same_bits, to_numpy, to_torch
from support.phases import assert_refused, run, status_of
from support.quantisation import mx, symmetric

import aclops
from aclops import acl

ONE, ND = np.ones(1, np.float32), acl.ACL_FORMAT_ND
FLOAT8S = [ml_dtypes.float8_e4m3fn, ml_dtypes.float8_e5m2]


def around(levels):
    """The levels, the ties between them, and the floats next to both."""
    levels = np.unique(levels[np.isfinite(levels)].astype(np.float32))
    points = np.concatenate([levels, (levels[1:] + levels[:-1]) / 2, [1e30, -1e30, 1e-42]])
    points = points.astype(np.float32)
    return np.concatenate([np.nextafter(points, -np.inf), points, np.nextafter(points, np.inf)])


def nibbles(pairs):
    pairs = pairs.view(np.uint8)
    return np.stack([pairs & 15, pairs >> 4], -1).reshape(*pairs.shape[:-1], -1)


@pytest.mark.parametrize("dtype", FLOAT8S)
def test_every_float8(dtype):
    codes, top = np.arange(256, dtype=np.uint8).view(dtype), float(ml_dtypes.finfo(dtype).max)
    levels = aclops.ascend_anti_quant(codes, ONE, dst_type="float32")
    np.testing.assert_array_equal(levels, codes.astype(np.float32))
    x = np.concatenate([around(levels), np.float32([np.inf, -np.inf, -0.0])])
    assert_same_bits(aclops.ascend_quant(x, ONE, dst_type=dtype), x.clip(-top, top).astype(dtype))
    assert np.isnan(aclops.ascend_quant(ONE * np.nan, ONE, dst_type=dtype))


def test_every_float4():
    x = around(np.arange(16, dtype=np.uint8).view(ml_dtypes.float4_e2m1fn))
    x = np.stack([x[abs(x) < 8], np.full(np.sum(abs(x) < 8), 7, np.float32)], 1)  # scales of 1
    y, scale = aclops.dynamic_mx_quant(x)
    want = x.astype(ml_dtypes.float4_e2m1fn)
    assert_same_bits(nibbles(y), want.view(np.uint8))
    assert (scale.view(np.uint8) == [127, 0]).all()
    assert_same_bits(aclops.anti_mx_quant(y, scale, -1, "float32"), want.astype(np.float32))


def test_mx_blocks_at_the_ends_of_the_range():
    x = np.float32([[0], [1e-44], [3e-37], [3e38], [np.inf], [np.nan]])
    y, scale = aclops.dynamic_mx_quant(x, dst_type=FLOAT8S[0])
    assert_same_bits([y[:4], scale[:4]], to_numpy(mx(to_torch(x[:4]), torch.float8_e4m3fn)))
    assert np.isnan(scale[4:, 0, 0]).all() and np.isnan(aclops.anti_mx_quant(y, scale)[4:]).all()


def test_float8_tensors_of_pytorch_are_used_in_place():
    out = torch.zeros(5, dtype=torch.float8_e4m3fn)
    aclops.ascend_quant(torch.arange(5.0), ONE, dst_type=out.dtype, out=out)
    assert aclops.ascend_anti_quant(out, ONE).tolist() == [0, 1, 2, 3, 4]
    with pytest.raises(aclops.AclError, match="FLOAT8_E4M3FN"):
        aclops.add(out, out)
    with pytest.raises(aclops.AclError, match="not a supported dtype"):
        aclops.cast(ONE, FLOAT8S[0])


@pytest.mark.parametrize("code", [acl.ACL_INT4, acl.ACL_FLOAT4_E2M1])
def test_descriptors_of_4_bits(code):
    x, memory = np.float32([[1, -2, 3, 4, 0, -6]] * 2), np.zeros(8, np.uint8)
    y = acl.aclCreateTensor(x.shape, code, [8, 1], 0, ND, [16], memory)
    if code == acl.ACL_INT4:
        run("aclnnAscendQuant", x, ONE, None, False, "round", code, y)
    else:
        run(
            "aclnnDynamicMxQuant",
            x,
            -1,
            "rint",
            code,
            32,
            0,
            y,
            np.zeros((2, 1, 2), "float8_e8m0fnu"),
        )
    kind = ml_dtypes.int4 if code == acl.ACL_INT4 else ml_dtypes.float4_e2m1fn
    assert nibbles(memory).view(kind).astype(int).tolist() == [1, -2, 3, 4, 0, -6, 0, 0] * 2


def test_swiglu_in_pairs_of_4_bits():
    x = Maker("float32")((3, 76))
    other, gate = to_torch(x).chunk(2, -1)
    values = torch.nn.functional.silu(gate) * other
    y, _ = aclops.swi_glu_quant(x, quant_mode="dynamic", dst_type="int4")
    want = (values * 7 / values.abs().amax(1, True)).round()
    assert y.dtype == np.int8 and nibbles(y).view(ml_dtypes.int4).tolist() == want.tolist()


def test_rows_of_zeros_and_of_nan():
    y, scale = aclops.dynamic_quant(np.float32([[0, 0], [1, np.nan], [-2, 1]]))
    assert y[[0, 2]].tolist() == [[0, 0], [-127, 64]]
    np.testing.assert_array_equal(scale, np.float32([0, np.nan, 2]) / 127)


@pytest.mark.parametrize("seed", range(6))
def test_random_shapes_and_strides(seed):
    make, guard = Maker("float32", seed), Guarded(seed)
    x = make((*make.index(seed % 3, 4) + 1, 8 * make.index((), 9) + 8))
    smooth, dtype = make(x.shape[-1:]), (torch.int8, torch.int32)[seed % 2]
    y, scale = symmetric(to_torch(x * smooth), dtype)
    want = to_numpy((y, scale[..., 0]))
    out = tuple(map(guard.like, want))
    aclops.dynamic_quant(guard.copy(x), guard.copy(smooth), dst_type=dtype, out=out)
    assert_close(out, want, slack=0)
    guard.check()


@pytest.mark.parametrize("ends", [[3, 2], [2, 5], [-1, 2], [2, -(2**63)], [2, 2**63 - 1]])
def test_a_bad_group_list_is_a_fault(ends):
    x, out = np.ones((4, 3), np.float32), (guard := Guarded(0)).like(np.zeros((4, 3), np.int8))
    status = status_of("aclnnGroupQuant", x, x[:2], np.array(ends), None, acl.ACL_INT8, out)
    assert_refused(status, 507035, "group_index has", "4 rows")
    guard.check()


def test_a_bad_k_is_a_fault():
    step = np.ones((2, 1), "f4")
    for k in (0, 2):
        with pytest.raises(aclops.AclError, match=f"k has {k}, but must be from 1 to 1"):
            aclops.apply_top_k_top_p(step, k=np.array([1, k]))


def test_one_of_two_dynamic_results():
    x, smooth = (make := Maker("float32"))((3, 40)), make((40,))
    both = aclops.add_rms_norm_dynamic_quant(x, x, smooth, None, smooth, output_mask=[True, True])
    last = aclops.add_rms_norm_dynamic_quant(x, x, smooth, None, smooth, output_mask=[False, True])
    assert_same_bits(tuple(last), (both.y2, both.x_out, both.scale2))


def test_an_offset_makes_v2_asymmetrical():
    x = Maker("float32")((3, 40))
    want = aclops.dynamic_quant(x, is_symmetrical=False)
    run("aclnnDynamicQuantV2", x, None, None, acl.ACL_INT8, *(out := [*map(np.zeros_like, want)]))
    assert_same_bits(out, tuple(want))
    assert out[0].min(1).tolist() == [-128] * 3
