"""Math, activations, comparisons, reductions and products, against PyTorch in float64."""

import operator

import numpy as np
import pytest
import torch
import torch.nn.functional as F
from support.arrays import Maker, assert_close, each, flat, np_dtype, to_numpy, to_torch
from support.exact import doubled, exact

import aclops
from aclops.mindspore import ops

make = Maker("float32")
X, Y, ROW = make((2, 3, 5), -4, 4), make((2, 3, 5), -4, 4), make((5,), 0.5, 3)
UNIT, GREAT, SPARSE = make((3, 5), -0.9, 0.9), make((3, 5), 1.1, 3), np.float32([0, 2, 0, -3, 1])
WHOLE, INTS, FLAGS = X.round(), make((3, 5), dtype="int16"), X > -3
SQUARES = make((2, 3, 3), -1, 1) + np.eye(3, dtype=np.float32) * 3


def named(names, inputs, module=torch):
    """`Name:reference`, or a name that is the reference's too."""
    pairs = (word.partition(":") for word in names.split())
    return [(getattr(ops, a)(), inputs, getattr(module, b or a.lower())) for a, _, b in pairs]


def top_k(x, k):
    values, indices = x.sort(descending=True, stable=True)
    return values[..., :k], indices[..., :k].int()


# fmt: off
DIRECT = [
    *named("Abs Asinh Atan Ceil Conj Cos Cosh Erf Erfc Exp Expm1 Floor Neg Real Rint:round Round "
           "Sigmoid Sign Sin Sinh Square Tanh Trunc", (X,)),
    *named("ACos Asin Atanh Erfinv Log1p Tan", (UNIT,)),
    *named("Acosh Inv:reciprocal Log Reciprocal Rsqrt Sqrt", (GREAT,)),
    *named("BesselI0e:i0e BesselI1e:i1e", (X * 3,), torch.special),
    *named("Elu HSigmoid:hardsigmoid HSwish:hardswish Mish ReLU ReLU6 SeLU Softplus", (X * 2,), F),
    *named("Add Atan2 Div FloorMod:remainder Maximum Minimum Mod:fmod Mul RealDiv:div Sub "
           "TruncateMod:fmod", (X, ROW)),
    *named("Pow", (GREAT, UNIT)),
    *named("Lerp", (X, ROW, UNIT)),
    (ops.FloorDiv(), (X, ROW), lambda x, y: (x / y).floor()),
    (ops.TruncateDiv(), (X, ROW), lambda x, y: (x / y).trunc()),
    (ops.GeLU(), (X,), lambda x: F.gelu(x, approximate="tanh")),
    (ops.HShrink(1.5), (X,), lambda x: F.hardshrink(x, 1.5)),
    (ops.SoftShrink(1.5), (X,), lambda x: F.softshrink(x, 1.5)),
    (ops.LogSoftmax(0), (X,), lambda x: x.log_softmax(0)),
    (ops.Softmax((-2,)), (X,), lambda x: x.softmax(1)),
    (ops.PReLU(), (X, ROW[:3]), F.prelu),
    (ops.ReduceMax(True), (X, [0, -1]), lambda x, axes: x.amax(axes, True)),
    (ops.ReduceMin(), (X,), torch.min),
    (ops.ReduceMean(), (X, (0, 2)), torch.mean),
    (ops.ReduceSum(True), (X, None), lambda x, _: x.sum().reshape(1, 1, 1)),
    (ops.ArgMinWithValue(), (X,), lambda x: tuple(x.min(0))[::-1]),
]
# These have formulas of their own, so their gradients are tested by default.
COMPOSED = [
    (ops.AccumulateNV2(), ([X, Y, WHOLE],), sum),
    (ops.AddN(), ((X,),), sum),
    (ops.Addcdiv(), (ROW, X, GREAT, UNIT[:, :1]), lambda x, a, b, value: x + value * a / b),
    (ops.Addcmul(), (X, Y, ROW, 0.5), lambda x, a, b, value: x + value * a * b),
    (ops.DivNoNan(), (X, SPARSE), lambda x, y: x * (y != 0) / (y + (y == 0))),
    (ops.Xdivy(), (SPARSE, SPARSE * GREAT), lambda x, y: x * (x != 0) / (y + (x == 0))),
    (ops.MulNoNan(), (X, SPARSE), lambda x, y: x * y * (y != 0)),
    (ops.Xlogy(), (X, ROW), torch.xlogy),
    (ops.SquaredDifference(), (X, ROW), lambda x, y: (x - y) ** 2),
    (ops.SquareSumAll(), (X, Y), lambda x, y: (x.square().sum(), y.square().sum())),
    (ops.FastGeLU(), (X,), lambda x: x / (1 + (-1.702 * x).exp())),
    (ops.Softsign(), (X,), F.softsign),
    (ops.Softmax((2, 0)), (X,), lambda x: x.exp() / x.exp().sum((0, 2), True)),
    (ops.ReduceProd(True), (X, (2, 0)), lambda x, _: x.prod(0, True).prod(2, True)),
    (ops.ReduceSum(skip_mode=True), (X, ()), lambda x, _: x),
    (ops.ArgMaxWithValue(-2, True), (WHOLE,), lambda x: tuple(x.max(1, True))[::-1]),
    (ops.TopK(False), (WHOLE, 3), top_k),
    (ops.BatchMatMul(True), (X, UNIT), lambda a, b: a.mT @ b),
    (ops.MatMul(transpose_b=True), (UNIT, GREAT), lambda a, b: a @ b.T),
    (ops.BiasAdd(), (X, ROW[:3]), lambda x, bias: x + bias[:, None]),
    (ops.BiasAdd("NHWC"), (X[None], ROW), torch.add),
    (ops.Ger(), (ROW, SPARSE[:3]), torch.outer),
    (ops.MatrixInverse(True), (SQUARES,), lambda x: x.mT.inverse()),
    (ops.Einsum("...ii,...ij,j->j..."), ((SQUARES, X, ROW),),
     lambda x: torch.einsum("...ii,...ij,j->j...", *x)),
]
DISCRETE = [
    *named("Equal:eq Greater GreaterEqual:ge Less LessEqual:le NotEqual:ne", (WHOLE, SPARSE)),
    *named("IsFinite IsInf IsNan", (make((40,), special=True),)),
    *named("BitwiseAnd:and_ BitwiseOr:or_ BitwiseXor:xor", (INTS, INTS[0]), operator),
    *named("LogicalAnd:and_ LogicalOr:or_", (FLAGS, Y > 0), operator),
    *named("Invert", (INTS,), operator),
    *named("LogicalNot:invert", (FLAGS,), operator),
    (ops.Imag(), (X,), torch.zeros_like),
    (ops.Argmax(0, np.int64), (WHOLE,), lambda x: x.argmax(0)),
    (ops.Argmin(), (WHOLE,), lambda x: x.argmin(-1).int()),
    (ops.ReduceAll(True), (FLAGS, (0, 2)), lambda x, axes: x.all(axes, True)),
    (ops.ReduceAny(), (~FLAGS, -1), torch.any),
    (ops.ApproximateEqual(1.5), (WHOLE, SPARSE), lambda x, y: (x - y).abs() < 1.5),
    (ops.EqualCount(), (WHOLE, Y.round()), lambda x, y: (x == y).sum().double()[None]),
    (ops.InTopK(2), (WHOLE[0], np.int64([4, 0, 2])),
     lambda x, y: (x > x.gather(1, y[:, None])).sum(1) < 2),
]
# fmt: on


def each_of(usual, others=()):
    cases = [pytest.param(*case, id=case[0].name) for case in usual]
    cases += [pytest.param(*c, id=c[0].name, marks=pytest.mark.exhaustive) for c in others]
    return pytest.mark.parametrize(("primitive", "inputs", "reference"), cases)


def check_values(primitive, inputs, reference):
    listed = [list(item) if isinstance(item, tuple) else item for item in to_torch(inputs)]
    want = to_numpy(exact(reference)(*listed))
    assert_close(primitive(*inputs), want, 2)
    assert_close(aclops.compile(primitive)(*inputs), want, 2)


@each_of(DIRECT + COMPOSED + DISCRETE)
def test_values(primitive, inputs, reference):
    check_values(primitive, inputs, reference)


@pytest.mark.exhaustive
@pytest.mark.parametrize("dtype", ["float16", "bfloat16", "float64"])
@each_of(DIRECT + COMPOSED + DISCRETE)
def test_other_dtypes(primitive, inputs, reference, dtype):
    inputs = each(lambda x: x.astype(np_dtype(dtype)) if x.dtype.kind == "f" else x, inputs)
    check_values(primitive, inputs, reference)


@each_of(COMPOSED, DIRECT)
def test_gradients(primitive, inputs, reference):
    def called(function, tensors):
        rest = iter(tensors)
        found = function(*each(lambda _: next(rest), inputs))
        results = found if isinstance(found, tuple) else [found]
        return sum((r * (r + 1)).sum() for r in results if "float" in str(r.dtype))

    tensors = [tensor.requires_grad_() for tensor in doubled(to_torch(flat(inputs)))]
    want = [g.float() for g in torch.autograd.grad(called(reference, tensors), tensors)]
    gradient = ops.GradOperation(get_all=True)(lambda *tensors: called(primitive, tensors))
    assert_close(gradient(*flat(inputs)), to_numpy(want), 8)


def test_a_zero_hides_what_is_not_finite():
    zeros, odd = np.zeros(3, np.float32), np.float32([np.nan, np.inf, 0])
    assert ops.MulNoNan()(odd, zeros).tolist() == ops.DivNoNan()(odd, zeros).tolist() == [0] * 3
    assert ops.Xdivy()(zeros, odd).tolist() == [0] * 3
    assert ops.Xlogy()(zeros[1:], odd[1:]).tolist() == [0] * 2


def test_a_class_that_is_unknown_or_beside_a_nan_is_not_in_the_top():
    scores = np.float32([[1, 1, 1], [1, 2, 3], [1, 2, 3], [9, np.nan, 0]])
    assert ops.InTopK(2)(scores, np.int32([2, -1, 3, 0])).tolist() == [True, False, False, False]


def test_constants_may_be_arrays():
    assert_close(ops.TopK()(WHOLE, np.array(3)), to_numpy(top_k(to_torch(WHOLE), 3)), 0)
    assert_close(ops.ReduceMean()(X, np.int32([0, 2])), X.mean((0, 2)))


def test_checks_return_their_first_input():
    grads = X, ROW
    assert ops.SameTypeShape()(X, Y) is X
    assert ops.CheckBprop("Mul")(grads, (Y, SPARSE)) is grads
    assert_close(aclops.compile(lambda x: ops.CheckBprop()((x,), (Y,))[0] + 1)(X), X + 1, 0)


@pytest.mark.parametrize("family", [np.floating, np.integer, np.number, np.float32, np.int64])
def test_types(family):
    for kind in (np.bool_, np.uint8, np.int64, np.longlong, np.float32, np.complex64):
        want = np.issubdtype(np.dtype(kind).name, family)
        assert ops.IsSubClass()(np.dtype(kind), family) is want
        assert ops.IsInstance()(kind(1), family) is want
    assert ops.IsInstance()(1, family) is np.issubdtype(np.int64, family)
    assert ops.IsInstance()(1.0, family) is np.issubdtype(np.float32, family)
    assert not ops.IsInstance()(X, family) and ops.IsInstance()(X, np.ndarray)
    assert ops.IsSubClass()(np_dtype("bfloat16"), family) is issubclass(np.floating, family)


@pytest.mark.parametrize(
    ("primitive", "inputs", "kind", "words"),
    [
        (ops.Erf(), (X + 1j,), TypeError, "COMPLEX64.*input is x here"),
        (ops.Cos(), ("text",), TypeError, "input is x here"),
        (ops.Add(), (X, ROW[:2]), ValueError, "broadcast.*other is y here"),
        (ops.Add(), (X, None), TypeError, "y is a NoneType"),
        (ops.FloorDiv(), (INTS, INTS * 0), ValueError, "zero"),
        (ops.AddN(), ([],), ValueError, "x is"),
        (ops.AccumulateNV2(), ([X, ROW],), ValueError, r"x\[1\] has shape"),
        (ops.ReduceSum(), (X, 3), ValueError, "dim is axis here"),
        (ops.ReduceSum(), (X, 1.0), TypeError, "axis is 1.0"),
        (ops.Softmax((0, -3)), (X,), ValueError, "axis"),
        (ops.Argmax(3), (X,), ValueError, "dim is axis here"),
        (ops.TopK(), (X, 6), ValueError, "k is 6"),
        (ops.InTopK(1), (UNIT, np.int32([0])), ValueError, "x2 has shape"),
        (ops.MatMul(), (X, X), ValueError, "a has shape"),
        (ops.BatchMatMul(), (X, X), ValueError, "5 and 3"),
        (ops.BiasAdd(), (X, ROW), ValueError, "bias has shape"),
        (ops.MatrixInverse(), (X,), ValueError, "x has shape"),
        (ops.MatrixInverse(), (SQUARES * 0,), ValueError, "singular"),
        (ops.Einsum("ij,j->k"), ((UNIT, ROW),), ValueError, "equation is"),
        (ops.SameTypeShape(), (X, FLAGS), TypeError, "y has dtype"),
        (ops.SameTypeShape(), (X, ROW), ValueError, "y has shape"),
        (ops.CheckBprop("Mul"), ((X,), (ROW,)), ValueError, r"input_x\[0\] has shape.*Mul"),
        (ops.CheckBprop(), ((X,), (X, X)), ValueError, "input_x has 1 entries"),
        (ops.IsSubClass(), (3, int), TypeError, "sub_type is 3"),
    ],
)
def test_refusals(primitive, inputs, kind, words):
    with pytest.raises(kind, match=f"For '{primitive.name}': .*{words}"):
        primitive(*inputs)
