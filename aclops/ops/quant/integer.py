"""Products and convolutions of int8 with exact int32 sums, and the steps to and from floats."""

from __future__ import annotations

from aclops.codegen.math.rounding import nearest_int32
from aclops.codegen.value import Value
from aclops.codegen.vector import copysign, greater, lesser, muladd
from aclops.core.dtypes import FLOAT32, INT8, INT16, INT32, UINT8
from aclops.core.node import Node, Result
from aclops.core.plan import Plan
from aclops.core.view import View
from aclops.kernels.conv.nhwc import engine
from aclops.kernels.gemm import matmul
from aclops.kernels.gemm.epilogue import PLAIN, Epilogue, Product
from aclops.ops.checks import check_rank, check_shape, require
from aclops.ops.conv.general import geometry
from aclops.ops.declare import Ints, operator
from aclops.ops.matmul import product_shape
from aclops.ops.pointwise import mapped

_LEVELS = INT8, UINT8, INT16, INT32
_MAX_BAND = 1 << 28


def _check_bytes(name: str, *values: int) -> None:
    for value in values:
        require(-128 <= value <= 127, f"{name} has the value {value}, which does not fit in int8")


@operator(dtypes=(INT8,))
def int_matmul(input: View, other: View) -> Node:
    """`int_mm` for batches of matrices, which broadcast."""
    for view in (input, other):
        require(view.ndim >= 2, f"{view.name} has rank {view.ndim}, but must have rank 2 or more")

    def steps(plan: Plan, out: View, epilogue: Epilogue) -> None:
        matmul.matmul(plan, out, input, other, epilogue)

    def lower(plan: Plan, out: View) -> None:
        plan.add(Product(out, [input, other], PLAIN, steps))

    return Node([Result(product_shape(input, other), INT32)], lower, converts=True)


@operator(dtypes=(INT8,), others={"bias": (INT32,)})
def int_conv2d(
    input: View, weight: View, bias: View | None = None, stride: Ints = (1,), padding: Ints = (0,),
    padding_after: Ints | None = None, dilation: Ints = (1,), groups: int = 1,
    zero_point: int = 0, weight_zero_point: Ints = (0,),
) -> Node:  # fmt: skip
    """The exact int32 `conv2d` of `input - zero_point` and `weight - weight_zero_point`.

    Both are int8, and best have their channels last, as the result has. The weight has one zero
    point, or one for each output channel. `padding_after` is for the far ends, if it differs. Sums
    wrap. In a compiled function, what is done to the result happens before it is stored. A line of
    the result may span 2^28 elements of the padded input.
    """
    check_rank(weight, 4)
    settings = stride, padding, dilation, False, (0,), groups
    checked, count = geometry(input, weight, *settings, after=padding_after), weight.shape[0]
    if bias:
        check_shape(bias, (count,))
    given = len(weight_zero_point)
    require(given in (1, count), f"weight_zero_point has {given} values, not 1 or {count}")
    _check_bytes("zero_point", zero_point)
    _check_bytes("weight_zero_point", *weight_zero_point)
    band = engine.band_size(checked.shape[3], weight.shape[1:], checked.windows)
    require(band <= _MAX_BAND, f"a line of the result spans {band} elements; the limit is 2^28")

    def steps(plan: Plan, out: View, epilogue: Epilogue) -> None:
        rest = bias, checked.windows, groups, epilogue, zero_point
        problem = engine.problem_of(plan, out, input, weight, *rest)
        if input.size:
            engine.add_integer(plan, problem, weight_zero_point)
        else:
            problem.epilogue.after_bias(bias).fill(plan, problem.out)

    def lower(plan: Plan, out: View) -> None:
        plan.add(Product(out, [input, weight, *filter(None, [bias])], PLAIN, steps))

    return Node([Result(checked.shape, INT32, (0, 2, 3, 1))], lower)


@operator(dtypes=(FLOAT32,), others={"input": (FLOAT32, *_LEVELS)})
def requantize(
    input: View, scale: View, offset: View, nudge: View | None = None, low: int = -128,
    high: int = 127,
) -> Node:  # fmt: skip
    """`clamp(round(input * scale + offset), low, high)` as int8, computed in float32.

    `nudge` is added before rounding, with the sign of `input`. Ties go to the even integer, and NaN
    gives `low`.
    """
    _check_bytes("low or high", low, high)
    require(low <= high, f"low is {low}, which is above high, {high}")

    def requantised(x: Value, scale: Value, offset: Value, *nudge: Value) -> Value:
        x = x.to(FLOAT32)
        offset = offset + copysign(nudge[0], x) if nudge else offset
        level = nearest_int32(lesser(greater(muladd(x, scale, offset), low), high))
        return lesser(greater(level, -128), 127).to(INT8)  # as one instruction, which saturates

    operands = [input, scale, offset, *filter(None, [nudge])]
    return mapped(requantised, operands, INT8, (INT8,), work=4)


@operator(dtypes=(FLOAT32,), others={"input": _LEVELS})
def rescale(input: View, scale: View, zero_point: View) -> Node:
    """`(input - zero_point) * scale` in float32, for integers that stand for real numbers."""

    def rescaled(x: Value, scale: Value, zero_point: Value) -> Value:
        return (x.to(FLOAT32) - zero_point) * scale

    return mapped(rescaled, [input, scale, zero_point], FLOAT32, (FLOAT32,), work=2)
