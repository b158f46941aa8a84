"""Each operator of a .ms file, against NumPy or PyTorch."""

import numpy as np
import pytest
import torch
import torch.nn.functional as nn
from support.lite import close, ints, normal, single

import aclops
from aclops.lite import Model
from aclops.lite.file.records import Graph
from aclops.lite.file.writer import write
from aclops.lite.operators import OPERATORS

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
    settings = {"activation_type": kind, "alpha": 0.25, "min_val": -2, "max_val": 1}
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
case("TileFusion", X, [2], wanted=np.tile(X, 2))
case("TileFusion", X, [2, 3, 1], wanted=np.tile(X, (2, 3, 1)))
WIDTHS = [[1, 0], [2, 3]]
case("PadFusion", X, WIDTHS, wanted=np.pad(X, WIDTHS, constant_values=2), constant_value=2)
case("PadFusion", X, WIDTHS, [3.0], wanted=np.pad(X, WIDTHS, constant_values=3))
case("PadFusion", X, WIDTHS, wanted=np.pad(X, WIDTHS, "reflect"), padding_mode=1)
case("PadFusion", X, WIDTHS, wanted=np.pad(X, WIDTHS, "symmetric"), padding_mode=2)
case("Fill", Y[0, :1], [2, 3], wanted=np.full((2, 3), Y[0, 0]))

W, GROUPED, UP = normal(6, 3, 2, 4), normal(6, 3, 2, 2), normal(4, 3, 3, 3)
SAME = {"stride": [2, 2], "pad_mode": 1, "pad_list": [9, 9, 9, 9]}
LISTED = {"stride": [1, 2], "dilation": [2, 1], "pad_list": [2, 1, 0, 1], "group": 2}


def same(x, w):
    return nn.conv2d(nn.pad(x, (0, 0, 1, 1)), w, None, 2)


def listed(x, w):
    return nn.conv2d(nn.pad(x, (0, 1, 2, 1)), w, None, (1, 2), 0, (2, 1), 2)


case("Conv2DFusion", IMAGE, W, normal(6), wanted=nhwc(same, IMAGE, W) + T(normal(6)), **SAME)
case("Conv2DFusion", IMAGE, GROUPED, wanted=nhwc(listed, IMAGE, GROUPED), **LISTED)
case("Conv2DFusion", IMAGE, W, wanted=nhwc(nn.conv2d, IMAGE, W), pad_mode=2, pad_list=[1] * 4)
FULL = nhwc(lambda x, w: nn.conv_transpose2d(x, w, None, 2), IMAGE, UP)
case("Conv2dTransposeFusion", IMAGE, UP, wanted=FULL[:, :14, :12], **SAME)
case(
    "Conv2dTransposeFusion",
    IMAGE,
    UP,
    wanted=FULL[:, 1:, :-1],
    stride=[2, 2],
    pad_list=[1, 1, 0, 1],
    output_paddings=[1, 0],
)
FULL = nhwc(lambda x, w: nn.conv_transpose2d(x, w, None, 4, 0, 1, 2), IMAGE, UP)
case("Conv2dTransposeFusion", IMAGE, UP, wanted=FULL, stride=[4, 4], pad_mode=1, group=2)
for function, w, settings in ((same, W, SAME), (listed, GROUPED, LISTED)):
    dy = normal(*nhwc(function, IMAGE, w).shape)
    dx = pulled(lambda x, f=function, w=w: f(x, T(w).permute(TO_NCHW)), IMAGE, dy)
    dw = pulled(lambda w, f=function: f(T(IMAGE).permute(TO_NCHW), w), w, dy)
    settings = settings | {"stride": [1, 1, *settings["stride"]]}
    case("Conv2DBackpropInputFusion", dy, w, [2, 4, 7, 6], wanted=dx, **settings)
    case("Conv2DBackpropFilterFusion", dy, IMAGE, [6, w.shape[3], 3, 2], wanted=dw, **settings)


def means(x):
    """With "same" padding, which takes no part."""
    sums = [nn.avg_pool2d(nn.pad(v, (0, 1, 1, 1)), 3, 2) for v in (x, torch.ones_like(x))]
    return sums[0] / sums[1]


def maxima(x):
    return nn.max_pool2d(nn.pad(x, (0, 1, 1, 1), value=-np.inf), 3, 2)


WINDOW, DY = {"kernel_size": [3, 3], "strides": [2, 2]}, normal(2, 4, 3, 4)
for name, function in (("Avg", means), ("Max", maxima)):
    case(f"{name}PoolFusion", IMAGE, wanted=nhwc(function, IMAGE), pad_mode=1, **WINDOW)
    case(
        f"{name}PoolFusion",
        IMAGE,
        wanted=nhwc(function, IMAGE),
        pad=[1, 1, 0, 0],
        round_mode=1,
        **WINDOW,
    )
    case(f"{name}PoolGrad", IMAGE, DY, DY, wanted=pulled(function, IMAGE, DY), pad_mode=1, **WINDOW)
case("MaxPoolFusion", IMAGE, wanted=IMAGE.max((1, 2), keepdims=True), **WINDOW | {"global": True})


def resized(method, mode, size, a=-0.75):
    """In float64, from the definition."""
    matrices = []
    for n, m in zip(IMAGE.shape[1:3], size, strict=True):
        i, matrix = np.arange(m), np.zeros((m, n))
        at = (i * n / m, i * (n - 1) / (m - 1), (i + 0.5) * n / m - 0.5)[mode]
        for tap in range(-2, n + 2):
            d = abs(at - tap)
            cubic = np.where(
                d < 1, (a + 2) * d**3 - (a + 3) * d**2 + 1, a * (d**3 - 5 * d**2 + 8 * d - 4)
            )
            shares = np.maximum(1 - d, 0), np.floor(at + 0.5 * (mode == 1)) == tap, cubic * (d < 2)
            matrix[:, np.clip(tap, 0, n - 1)] += shares[method]
        matrices.append(matrix)
    return np.einsum("nhwc,ih,jw->nijc", IMAGE, *matrices).astype(np.float32)


for method in range(3):
    for mode in range(3):
        settings = {"method": method, "coordinate_transform_mode": mode, "cubic_coeff": -0.75}
        case("Resize", IMAGE, [10, 4], wanted=resized(method, mode, (10, 4)), **settings)
case(
    "Resize",
    IMAGE,
    [1.0, 1.5, 2.0, 1.0],
    wanted=resized(2, 2, (10, 12), -0.5),
    method=2,
    coordinate_transform_mode=2,
    cubic_coeff=-0.5,
)
case("Resize", IMAGE, wanted=resized(0, 0, (3, 9)), new_height=3, new_width=9)

LABELS, SOFT = ints(4, 0, 2), T(X).softmax(1).numpy()
HOT = np.eye(5, dtype=np.float32)[LABELS]
ROWS = nn.cross_entropy(T(X), T(HOT), reduction="none")
case("SoftmaxCrossEntropyWithLogits", X, HOT, wanted=[ROWS[:, None], SOFT - HOT], results=2)
case("SparseSoftmaxCrossEntropyWithLogits", X, LABELS, wanted=ROWS.mean()[None])
case("SparseSoftmaxCrossEntropyWithLogits", X, LABELS, wanted=(SOFT - HOT) / 3, is_grad=True)
for number, how in enumerate(("sum", "mean", "none")):
    p = T(P, requires_grad=True)
    loss = nn.binary_cross_entropy(p, T(HOT), T(POSITIVE), reduction=how)
    dloss = X if how == "none" else X[0, :1]
    (dp,) = torch.autograd.grad(loss, p, T(dloss).reshape(loss.shape))
    case("BinaryCrossEntropy", P, HOT, POSITIVE, wanted=torch.atleast_1d(loss), reduction=number)
    case("BinaryCrossEntropyGrad", P, HOT, dloss, POSITIVE, wanted=dp, reduction=number)
x, scale, offset = (T(v, requires_grad=True) for v in (X, Y[0], Y[1]))
y = nn.batch_norm(x, None, None, scale, offset, True, eps=0.25)
wanted = list(torch.autograd.grad(y, (x, scale, offset), T(Y)))
case("BatchNormGrad", Y, X, Y[0], X.mean(0), X.var(0), Y[0], wanted=wanted, results=3, epsilon=0.25)
case("ActivationGrad", Y, np.maximum(X, 0), wanted=Y * (X > 0), activation_type=1)
case("ActivationGrad", Y, 2 * X, wanted=Y * ((X > 0) & (X < 3)), activation_type=3)
case("ActivationGrad", P, X, wanted=X * P * (1 - P), activation_type=2)
case("ActivationGrad", P, X, wanted=X * (1 - P * P), activation_type=10)
case("AbsGrad", X, Y, wanted=np.sign(X) * Y)
case("BiasAddGrad", CUBE, wanted=CUBE.sum((0, 1)))
SPREAD = np.zeros((4, 6, 5), np.float32)
SPREAD[2, ::-2] = X
case(
    "StridedSliceGrad",
    X,
    [4, 6, 5],
    [2, 0],
    [3, 0],
    [1, -2],
    wanted=SPREAD,
    shrink_axis_mask=1,
    begin_mask=2,
    end_mask=2,
)


@pytest.mark.parametrize(("operator", "operands", "attributes", "wanted"), CASES)
def test_operator(operator, operands, attributes, wanted):
    graph, arrays = single(operator, *operands, **attributes)
    results = Model(write(graph)).predict(*arrays)
    for found, expected in zip(results, wanted if type(wanted) is list else [wanted], strict=True):
        expected = np.asarray(expected.detach() if torch.is_tensor(expected) else expected)
        assert found.dtype == expected.dtype and found.flags.c_contiguous
        close(found, expected)


@pytest.mark.exhaustive
@pytest.mark.parametrize(("operator", "operands", "attributes", "wanted"), CASES)
def test_odd_operands_run_or_are_refused(operator, operands, attributes, wanted):
    def odd(x):
        x = np.asarray(x)
        forms = x.ravel()[:1].sum(), x.ravel()[:0], x[None][..., :0], x[None], x.ravel()
        return [
            *map(np.asarray, forms),
            *(x.astype(kind) for kind in ("?", "u2", "i4", "u8", "f8")),
        ]

    changes = [{k: form} for k, x in enumerate(operands) for form in odd(x)]
    changes += [dict(enumerate(forms)) for forms in zip(*map(odd, operands), strict=True)]
    for change in changes:
        given = [change.get(k, x) for k, x in enumerate(operands)]
        graph, arrays = single(operator, *given, **attributes)
        try:
            assert Model(write(graph)).predict(*arrays)
        except aclops.AclError as error:
            assert error.status < 0


def test_a_scalar_has_no_axis():
    for operator, *more in (("Split",), ("Gather", [0], [0]), ("SliceFusion", [0], [1])):
        with pytest.raises(aclops.AclError, match="axis is 0"):
            Model(write(single(operator, np.array(1, np.float32), *more)[0]))


def test_no_operator_lacks_a_case():
    trained = {"Accumulate", "Adam", "ApplyMomentum", "Assign", "SGD"}
    assert {entry.values[0] for entry in CASES} == OPERATORS.keys() - trained


def test_a_residual_block_is_one_step_for_each_convolution():
    graph, w, x = Graph(), normal(16, 3, 3, 16) / 12, normal(1, 9, 9, 16)
    given = graph.input("x", x.shape)
    y = graph.node("Conv2DFusion", given, w, normal(16), pad_mode=1, activation_type=1)
    y = graph.node("Conv2DFusion", y, w, normal(16), pad_mode=1)
    graph.outputs = [graph.node("AddFusion", y, given, activation_type=1)]
    model = Model(write(graph))

    def layer(x):
        return nn.conv2d(x, T(w).permute(TO_NCHW), T(normal(16)), padding=1)

    close(model.predict(x)[0], nhwc(lambda x: (layer(layer(x).relu()) + x).relu(), x))
    assert len(model._plan().launch._program.stages) == 2


def test_sizes_that_the_graph_computes_follow_the_input():
    graph = Graph()
    x = graph.input("x", (1, -1, -1, 4))
    lengths = graph.node("StridedSlice", graph.node("Shape", x), [1], [3], [1])
    scaled = graph.node("MulFusion", graph.node("Cast", lengths, [43]), 1.5)
    size = graph.node("Cast", graph.node("Floor", scaled), [34])
    graph.outputs = [graph.node("Resize", x, size, coordinate_transform_mode=2), size]
    model = Model(write(graph))
    assert [info.shape for info in model.outputs] == [(-1,), (-1,)]
    for image, wanted in ((IMAGE[:1], [10, 9]), (IMAGE[:1, :2, :3], [3, 4])):
        y, size = model.predict(image)
        assert size.tolist() == wanted and model.outputs[0].shape == y.shape
        close(y, nhwc(lambda x, s=wanted: nn.interpolate(x, s, mode="bilinear"), image))


def test_a_shape_may_be_an_input():
    model = Model(write(single("Reshape", X, ints(5, 3))[0]))
    for shape in ((5, 3), (1, 15), (5, 3)):
        close(model.predict(X, ints(*shape))[0], X.reshape(shape), 0)
    with pytest.raises(aclops.AclError, match="cannot reshape"):
        model.predict(X, ints(4, 4))


def test_an_index_out_of_range_is_reported():
    model = Model(write(single("Gather", X, ints(0), [0])[0]))
    with pytest.raises(aclops.AclError, match="3") as caught:
        model.predict(X, ints(3))
    assert caught.value.status == -303
    close(model.predict(X, ints(2))[0], X[2:], 0)
