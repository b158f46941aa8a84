"""Where MindSpore's dtypes differ from PyTorch's. The reference is NumPy, or Python's integers."""

import operator

import ml_dtypes
import numpy as np
import pytest
from support.arrays import Maker, assert_close

import aclops
from aclops.mindspore import ops

INTS, HALVES, FLAGS = np.int32([-7, 7, 3, 1]), np.float16([1.5, 2, -3, 4]), np.bool_([1, 0, 1, 1])
Z, TWO = Maker("complex64")((2, 3, 3), -2, 2), np.array(2, np.float32)


@pytest.mark.parametrize(
    ("primitive", "inputs", "want"),
    [
        (ops.Add(), (INTS.astype(np.int64), HALVES), np.float16([-5.5, 9, 0, 5])),
        (ops.Add(), (HALVES, TWO), np.float32([3.5, 4, -1, 6])),
        (ops.Mul(), (HALVES, TWO), HALVES * 2),
        (ops.Add(), (3, 2), np.array(5)),
        (ops.Sub(), (2.5, INTS), np.float32([9.5, -4.5, -0.5, 1.5])),
        (ops.Sub(), (INTS, True), INTS - 1),
        (ops.Sub(), (FLAGS, 2), np.int64([-1, -2, -1, -1])),
        (ops.Div(), (INTS, 2), np.float32([-3.5, 3.5, 1.5, 0.5])),
        (ops.RealDiv(), (INTS, 2), np.int32([-3, 3, 1, 0])),
        (ops.Mod(), (8, INTS), np.int32([1, 1, 2, 0])),
        (ops.Less(), (2, INTS), INTS > 2),
        (ops.Pow(), (INTS, -2), np.int32([0, 0, 0, 1])),
        (ops.Inv(), (INTS,), np.int32([0, 0, 0, 1])),
        (ops.Addcdiv(), (INTS, INTS, INTS * 0 + 2, 1), np.int32([-10, 10, 4, 1])),
        (ops.HSwish(), (INTS,), np.int32([0, 7, 3, 0])),
        (ops.ReLU(), (FLAGS,), FLAGS),
        (ops.Sqrt(), (np.uint32([4, 9]),), np.float32([2, 3])),
        (ops.Cosh(), (np.zeros(2, ml_dtypes.bfloat16),), np.ones(2, ml_dtypes.bfloat16)),
        (ops.ReduceSum(), (np.int8([100, 100]),), np.array(-56, np.int8)),
        (ops.ReduceMean(), (np.int8([-100, -101]),), np.array(-100, np.int8)),
        (ops.Abs(), (Z,), abs(Z).astype(Z.dtype)),
        (ops.SquaredDifference(), (Z, Z[0]), (abs(Z - Z[0]) ** 2).astype(Z.dtype)),
        (ops.Xlogy(), (Z, Z[0]), Z * np.log(Z[0])),
        (ops.MatrixInverse(True), (Z,), np.linalg.inv(Z.conj().swapaxes(1, 2))),
    ],
    ids=lambda value: getattr(value, "name", ""),
)
def test_a_result_and_its_dtype(primitive, inputs, want):
    assert_close(primitive(*inputs), want, 4)
    assert_close(aclops.compile(primitive)(*inputs), want, 4)


def edges(dtype):
    top = int(np.iinfo(dtype).max)
    return np.array([top, 3, top // 2 + 1, 1, top // 2, 2, top - 1, 10, top // 3], dtype)


NARROWER = [pytest.param(dtype, marks=pytest.mark.exhaustive) for dtype in ("uint16", "uint32")]


@pytest.mark.parametrize("dtype", ["uint64", *NARROWER])
@pytest.mark.parametrize(
    ("name", "reference"),
    [
        ("Add", operator.add),
        ("Sub", operator.sub),
        ("FloorDiv", operator.floordiv),
        ("Mod", operator.mod),
        ("Pow", lambda a, b: pow(a, b, 2**64)),
        ("Greater", operator.gt),
        ("Minimum", min),
    ],
)
def test_unsigned_pairs(name, reference, dtype):
    x, primitive, modulus = edges(dtype), getattr(ops, name)(), 2 ** np.iinfo(dtype).bits
    want = [[reference(a, b) % modulus for b in x.tolist()] for a in x.tolist()]
    want = np.array(want, bool if name == "Greater" else dtype)
    assert_close(primitive(x[:, None], x), want)
    assert_close(aclops.compile(primitive)(x, 3), want[:, 1])
    assert_close(primitive(x, int(x[0])), want[:, 0])


@pytest.mark.parametrize("dtype", ["uint64", *NARROWER])
def test_unsigned_tensors(dtype):
    x = edges(dtype).reshape(3, 3)
    assert_close(ops.Neg()(x), -x)
    assert_close(ops.Invert()(x), ~x)
    assert_close(ops.Div()(x, x[0]), (x / x[0]).astype(np.float32))
    assert_close(ops.ReduceSum()(x, 0), x.sum(0, dtype))
    assert_close(ops.ReduceMax()(x, 1), x.max(1))
    assert_close(ops.Argmin(0)(x), x.argmin(0).astype(np.int32))
    assert_close(ops.ArgMaxWithValue()(x), (x.argmax(0), x.max(0)))
    assert_close(ops.MatMul()(x, x), x @ x)
