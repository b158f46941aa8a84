"""Single nodes of inference, with their results from NumPy or PyTorch."""

import numpy as np
import pytest
import torch
import torch.nn.functional as nn
from support.lite import ints, normal

X, Y, IMAGE = 3 * normal(3, 5), normal(3, 5, seed=1), normal(2, 7, 6, 4)
CUBE, POSITIVE, P = normal(3, 4, 5), np.abs(X) + 0.1, 1 / (1 + np.exp(-Y))
WHOLE, OTHER = ints([7, -7, 6, -1]), ints([2, 2, -4, 5])
T, TO_NCHW, TO_NHWC = torch.tensor, (0, 3, 1, 2), (0, 2, 3, 1)
CASES = []


def case(operator, *operands, wanted, **attributes):
    CASES.append(
        pytest.param(operator, operands, attributes, wanted, id=f"{operator}-{len(CASES)}")
    )


def nhwc(function, *tensors):
    return function(*(T(x).permute(TO_NCHW) for x in tensors)).permute(TO_NHWC)


def pulled(function, x, dy):
    """The gradient of an NCHW function, in NHWC."""
    x = T(x).permute(TO_NCHW).requires_grad_()
    return torch.autograd.grad(function(x), x, T(dy).permute(TO_NCHW))[0].permute(TO_NHWC)


for kind, function in {
    0: torch.clone, 1: nn.relu, 2: torch.sigmoid, 3: nn.relu6, 4: lambda x: nn.elu(x, 0.25),
    5: lambda x: nn.leaky_relu(x, 0.25), 9: nn.softplus, 10: torch.tanh, 12: nn.hardswish,
    13: nn.hardsigmoid, 16: lambda x: x.clamp(-2, 1), 18: nn.silu, 19: nn.gelu,
}.items():  # fmt: skip
    settings = {"activation_type": kind, "alpha": 0.25 * (kind != 13), "min_val": -2, "max_val": 1}
    case("Activation", X, wanted=function(T(X)), **settings)
case(
    "Activation", X, wanted=nn.gelu(T(X), approximate="tanh"), activation_type=19, approximate=True
)
for name in "Abs Ceil Cos Erf Floor Neg Reciprocal Round Sin Square".split():  # noqa: SIM905
    case(name, X, wanted=getattr(torch, name.lower())(T(X)))
for name in ("Log", "Rsqrt", "Sqrt"):
    case(name, POSITIVE, wanted=getattr(torch, name.lower())(T(POSITIVE)))
for name, function in {
    "AddFusion": np.add, "SubFusion": np.subtract, "MulFusion": np.multiply, "DivFusion": np.divide,
    "RealDiv": np.divide, "FloorDiv": np.floor_divide, "FloorMod": np.mod, "Maximum": np.maximum,
    "Minimum": np.minimum, "SquaredDifference": lambda a, b: (a - b) ** 2, "Less": np.less,
    "LessEqual": np.less_equal, "Greater": np.greater, "GreaterEqual": np.greater_equal,
    "Equal": np.equal, "NotEqual": np.not_equal,
}.items():  # fmt: skip
    case(name, X, X[1], wanted=function(X, X[1]))
case("SubFusion", X, Y, wanted=np.clip(X - Y, 0, 6), activation_type=3)
case("DivFusion", WHOLE, OTHER, wanted=ints([3, -3, -1, 0]))
case("FloorMod", WHOLE, OTHER, wanted=WHOLE % OTHER)
case("LogicalAnd", X > 0, Y > 0, wanted=(X > 0) & (Y > 0))
case("LogicalOr", X > 0, Y > 0, wanted=(X > 0) | (Y > 0))
case("LogicalNot", X > 0, wanted=X <= 0)
case("OnesLike", X, wanted=np.ones_like(X))
case("ZerosLike", WHOLE, wanted=0 * WHOLE)
case("AddN", X, Y, POSITIVE, wanted=X + Y + POSITIVE)
for mode, function in enumerate((np.multiply, np.add, np.maximum)):
    case("Eltwise", X, Y, wanted=function(X, Y), mode=mode)
case("ExpFusion", Y, wanted=np.exp(Y))
case("ExpFusion", Y, wanted=3 ** (0.5 * Y + 1), base=3, scale=0.5, shift=1)
case("PowFusion", POSITIVE, [1.5], wanted=(2 * POSITIVE + 1) ** 1.5, scale=2, shift=1)
case("BiasAdd", X, Y[:1, None], wanted=X + Y[0])
case(
    "ScaleFusion", X, Y[0], Y[1], wanted=np.maximum(X * Y[0] + Y[1], 0), axis=-1, activation_type=1
)
case("ScaleFusion", CUBE, normal(4), wanted=CUBE * normal(4)[:, None], axis=1)
case("PReLUFusion", X, Y[0][:, None, None], wanted=np.where(X > 0, X, X * Y[0]))
case("PReLUFusion", X, [0.5], wanted=np.where(X > 0, X, X / 2), channel_shared=True)
for name in ("Select", "Where"):
    case(name, X > 0, X, Y, wanted=np.where(X > 0, X, Y))
case("Cast", X, [34], wanted=X.astype(np.int32))
case("Cast", X, [42], wanted=X.astype(np.float16))
case("Cast", WHOLE, [43], wanted=WHOLE.astype(np.float32))

A, B = normal(2, 1, 5, 3), normal(3, 4, 5)
case(
    "MatMulFusion",
    A,
    B,
    normal(4),
    wanted=A.mT @ B.mT + normal(4),
    transpose_a=True,
    transpose_b=True,
)
case("MatMulFusion", X, Y.T, X[:, :3], wanted=X @ Y.T + X[:, :3])
case("FullConnection", CUBE, Y, wanted=CUBE.reshape(-1, 5) @ Y.T)
case("FullConnection", CUBE, Y, X[:, 0], wanted=CUBE @ Y.T + X[:, 0], use_axis=True, axis=2)
NORMED = (X - Y[0]) / np.sqrt(POSITIVE[0] + 0.25)
case("BatchNorm", X, Y[0], POSITIVE[0], wanted=NORMED, epsilon=0.25)
case("FusedBatchNorm", X, Y[1], Y[2], Y[0], POSITIVE[0], wanted=NORMED * Y[1] + Y[2], epsilon=0.25)
for axis, spanned in ((2, 2), (1, 2), (2, 1)):
    gamma = normal(*CUBE.shape[spanned:])
    wanted = nn.layer_norm(T(CUBE), CUBE.shape[axis:], eps=0.25).numpy() * gamma + 2 * gamma
    settings = {"begin_norm_axis": axis, "begin_params_axis": spanned - 3, "epsilon": 0.25}
    case("LayerNormFusion", CUBE, gamma, 2 * gamma, wanted=wanted, **settings)
case("Softmax", X, wanted=T(X).softmax(0), axis=[0])
case("LogSoftmax", X, wanted=T(X).log_softmax(1), axis=-1)
for mode, function in {
    0: np.mean, 1: np.max, 2: np.min, 3: np.prod, 4: np.sum, 5: lambda x, a: np.sum(x * x, a),
    6: lambda x, a: np.sum(abs(x), a), 8: lambda x, a: np.sqrt(np.sum(x * x, a)),
}.items():  # fmt: skip
    case("ReduceFusion", CUBE, [-1, 1], wanted=function(CUBE, (1, 2)), mode=mode, coeff=3)
case("ReduceFusion", X > -3, [1], wanted=(X > -3).all(1, keepdims=True), mode=7, keep_dims=True)
case("ReduceFusion", CUBE, [1], wanted=3 * CUBE.sum((1, 2)), mode=4, reduce_to_end=True, coeff=3)
case("ReduceFusion", X, [], wanted=X.mean())
case("ReduceFusion", WHOLE, wanted=np.int32(5), mode=4)
case("ArgMaxFusion", X, wanted=X.argmax(1).astype(np.int32), axis=1)
case("ArgMinFusion", X, wanted=X.min(1, keepdims=True), axis=-1, keep_dims=True, out_max_value=True)
case("ArgMaxFusion", X, wanted=T(X).topk(2).indices.int(), axis=1, top_k=2)
case("UnsortedSegmentSum", X, ints(2, 0, 2), [3], wanted=np.stack([X[1], 0 * X[1], X[0] + X[2]]))

case("Shape", CUBE, wanted=ints(3, 4, 5))
case("Reshape", CUBE, [0, -1, 2], wanted=CUBE.reshape(3, 10, 2))
case("Reshape", CUBE, ints(6, 10), wanted=CUBE.reshape(6, 10))
case("FlattenGrad", X, [5, 1, 3], wanted=X.reshape(5, 1, 3))
case("Flatten", CUBE, wanted=CUBE.reshape(12, 5), axis=-1)
case("Transpose", CUBE, [2, 0, 1], wanted=CUBE.transpose(2, 0, 1))
case("Unsqueeze", X, wanted=X[None, :, :, None], axis=[0, -1])
case("ExpandDims", X, [-2], wanted=X[:, None])
case("Squeeze", X[None, :, None], wanted=X)
case("Squeeze", X[None, :, None], wanted=X[None], axis=[-2])
case("Concat", X, Y[:, :2], wanted=np.hstack([X, Y[:, :2]]), axis=-1)
case("Stack", X, Y, wanted=np.stack([X, Y], -1), axis=-1)
case("Split", CUBE, wanted=np.split(CUBE, 2, 1), results=2, output_num=2, axis=1)
case("Split", X, wanted=np.split(X, [1, 3], 1), results=3, size_splits=[1, -1, 2], axis=-1)
case("Gather", CUBE, ints([3, -1], [0, 1]), [1], wanted=CUBE.take([[3, -1], [0, 1]], 1))
case("Gather", X, 2, [-1], wanted=X[:, 2])
case(
    "StridedSlice",
    CUBE,
    [9, 1, 4],
    [2, 0, -9],
    [1, 1, -2],
    wanted=CUBE[:2, 1, 4::-2],
    begin_mask=1,
    shrink_axis_mask=2,
)
case(
    "StridedSlice",
    CUBE,
    [0, 0, 1],
    [0, 0, 0],
    [1, 1, 1],
    wanted=CUBE[..., None, 1:],
    ellipsis_mask=1,
    new_axis_mask=2,
    end_mask=4,
)
case("StridedSlice", CUBE, [1, -1], [2**31 - 1, 0], [-1, 0], [2, -1], wanted=CUBE[-1:0:-1, :, 1::2])
case("SliceFusion", CUBE, [1, 2], [-1, 1], wanted=CUBE[2:3, :, 1:], axes=[2, 0])
case("TileFusion", X, [2], wanted=np.tile(X, (2, 1)))
case("TileFusion", X, [2, 3, 1], wanted=np.tile(X, (2, 3, 1)))
WIDTHS = [[1, 0], [2, 3]]
case("PadFusion", X, WIDTHS, wanted=np.pad(X, WIDTHS, constant_values=2), constant_value=2)
case("PadFusion", X, WIDTHS, [3.0], wanted=np.pad(X, WIDTHS, constant_values=3))
case("PadFusion", X, WIDTHS, wanted=np.pad(X, WIDTHS, "reflect"), padding_mode=1)
case("PadFusion", X, WIDTHS, wanted=np.pad(X, WIDTHS, "symmetric"), padding_mode=2)
case("TileFusion", CUBE, [2, 3], wanted=np.tile(CUBE, (3, 1, 2)), dims=[2, 0])
case("TileFusion", CUBE, [2], wanted=np.tile(CUBE, (1, 2, 1)), dims=[1])
case("Split", X, wanted=np.split(X, [2, 4], 1), results=3, output_num=3, axis=1)
case("Squeeze", X[None, :, None], [0], wanted=X[:, None])
case("Transpose", CUBE, TO_NCHW, wanted=CUBE.mT)
case("StridedSlice", CUBE, [2], [3], [1], wanted=CUBE[0], begin_mask=1, shrink_axis_mask=1)
case("ReduceFusion", CUBE, [1], wanted=CUBE.mean((1, 2)), reduce_to_end=True, keep_dims=True)
case("ReduceFusion", CUBE, [1, -2], wanted=CUBE.mean(1))
case("BiasAdd", X, Y, wanted=X + Y)
case("PReLUFusion", X, Y[0], wanted=np.where(X > 0, X, X * Y[0]), channel_shared=True)
case("Activation", X, wanted=np.clip(0.2 * X + 0.4, 0, 1), activation_type=13, alpha=0.2, beta=0.4)
case("Activation", X, wanted=nn.hardsigmoid(T(X)), activation_type=13, alpha=1 / 6)
TIES = np.float32([0.5, 2.5, -0.5, -1.5, 0.49999997, -2.4])
case("Round", TIES, wanted=np.float32([1, 3, -1, -2, 0, -2]))
case("FloorDiv", WHOLE, OTHER, wanted=ints([3, -3, -1, 0]))
case("FloorDiv", np.float32([1, 6, -1]), [0.1, 0.2, 4], wanted=np.float32([10, 30, -1]))
case("FloorMod", np.float32([1, -1]), [0.1, 4], wanted=np.float32([0, 3]))
case("LogicalNot", np.float32([0, 2]), wanted=np.float32([1, 0]))
case("Fill", Y[0, :1], [2, 3], wanted=np.full((2, 3), Y[0, 0]))
