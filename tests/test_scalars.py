"""How element-wise operators round, wrap and refuse scalars, and lay out new outputs."""

import numpy as np
import pytest
import torch
from support.arrays import assert_close, np_dtype, to_numpy, to_torch

import aclops
from aclops.calls.planned import PlannedCall

NAN, INF = float("nan"), float("inf")


def array(dtype, *values):
    """Long enough for PyTorch's vector loop."""
    return np.tile(np.array(values, np_dtype(dtype)), 64)


HALF, BRAIN = array("float16", -0.1, 0.1, 1e-3, INF), array("bfloat16", -0.1, 0.1, 256)
BYTE, UNSIGNED = array("int8", 1, 100, -3, -128), array("uint8", 1, 200, 255)
FLOAT, FLAG = array("float32", 0.1, -2, -0.0, -INF), array("bool", True, False)
LONG = array("int64", 1, -1, 0, 2, -3, 2**40 + 1)


def case(name, *args, **kwargs):
    words = [a.dtype.name if isinstance(a, np.ndarray) else a for a in (*args, *kwargs.values())]
    return pytest.param(name, args, kwargs, id="-".join(map(str, [name, *words])))


@pytest.mark.parametrize(
    ("name", "args", "kwargs"),
    [
        case("eq", HALF, 0.1),
        case("eq", HALF, 1e6),
        case("ge", BRAIN, 257),
        case("eq", FLOAT, 0.1),
        case("eq", BYTE, 257),
        case("gt", UNSIGNED, -1),
        case("eq", FLAG, 2),
        case("eq", LONG, 2.0**40),
        case("add", HALF, 0.1),
        case("add", BYTE, 300),
        case("add", UNSIGNED, UNSIGNED, alpha=-1),
        case("add", FLAG, FLAG, alpha=2),
        case("mul", HALF, 1e6),
        case("mul", HALF, np.array(1e6, np.float32)),
        case("div", HALF, 1e6),
        case("fmod", HALF, 0.1),
        case("remainder", 300, BYTE),
        case("addcmul", BYTE, BYTE, BYTE, value=2.5),
        case("clamp", FLOAT, NAN, 1),
        case("clamp", BYTE, None, NAN),
        case("clamp", HALF, -INF, INF),
        case("pow", FLOAT, 0.5),
        case("pow", FLOAT, np.array(0.5, np.float32)),
        case("pow", LONG, np.array(-1)),
        case("pow", LONG, np.array(-2)),
        case("pow", LONG, 63),
        case("pow", FLAG, False),
        case("bitwise_left_shift", BYTE, 257),
        case("bitwise_left_shift", LONG, 64),
        case("bitwise_left_shift", LONG, -1),
        case("bitwise_right_shift", BYTE, -1),
        case("bitwise_right_shift", UNSIGNED, 8),
    ],
)
def test_scalars_convert_as_in_pytorch(name, args, kwargs):
    want = to_numpy(getattr(torch, name)(*to_torch(args), **kwargs))
    assert_close(getattr(aclops, name)(*args, **kwargs), want, slack=0)


@pytest.mark.parametrize(
    ("name", "args", "kwargs"),
    [
        case("add", BYTE, BYTE, alpha=1.0),
        case("add", BYTE, BYTE, alpha=300),
        case("add", HALF, HALF, alpha=1e6),
        case("add", FLOAT, FLOAT, alpha=1e300),
        case("add", FLOAT, FLOAT, alpha=True),
        case("add", FLOAT, FLOAT, alpha=1j),
        case("sub", FLOAT, True),
        case("addcmul", BYTE, BYTE, BYTE, value=NAN),
        case("addcdiv", FLOAT, BYTE, BYTE),
        case("div", FLOAT, FLOAT, rounding_mode="ceil"),
        case("clamp", BYTE, -300, 300),
        case("clamp_max", HALF, 1e6),
        case("pow", BYTE, -1),
        case("pow", BYTE, 256),
        case("lt", FLOAT, 1j),
        case("bitwise_and", BYTE, 1.5),
    ],
)
def test_scalars_are_refused_as_in_pytorch(name, args, kwargs):
    with pytest.raises(RuntimeError):
        getattr(torch, name)(*to_torch(args), **kwargs)
    with pytest.raises(aclops.AclError) as caught:
        getattr(aclops, name)(*args, **kwargs)
    assert caught.value.status == 161002


def test_a_new_scalar_is_checked_but_not_planned(monkeypatch):
    aclops.add(FLOAT, FLOAT, alpha=0.5)
    aclops.pow(FLOAT, 2.0)
    monkeypatch.setattr(PlannedCall, "__init__", None)
    assert aclops.add(FLOAT, FLOAT, alpha=3.0)[1] == -8
    assert [aclops.pow(FLOAT, power)[1] for power in (3.0, -1.0, 4.0)] == [-8, -0.5, 16]
    with pytest.raises(aclops.AclError, match="alpha is 1e"):
        aclops.add(FLOAT, FLOAT, alpha=1e300)


def test_a_new_output_is_laid_out_as_in_pytorch():
    turned = np.zeros((4, 5, 6), np.float32).transpose(2, 0, 1)
    plain, row = np.zeros(turned.shape, np.float32), np.zeros(5, np.float32)
    for pair in [(turned, plain), (plain, turned), (row, turned), (turned[..., ::2], row[:3])]:
        want = torch.add(*map(torch.from_numpy, pair)).numpy()
        assert aclops.add(*pair).strides == want.strides
    assert aclops.add(turned, np.zeros((1, 1, 1, 1), np.float32))[0].strides == turned.strides
