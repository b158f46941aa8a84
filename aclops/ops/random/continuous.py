"""The uniform, normal and exponential distributions."""

from __future__ import annotations

import math

from aclops.codegen.halves import narrow, rounded, widen
from aclops.codegen.math.logarithm import log
from aclops.codegen.value import Value
from aclops.codegen.vector import greater, lesser, muladd, where
from aclops.core.dtypes import FLOAT32, FLOAT64, FLOATS, HALVES, INEXACT, DType
from aclops.core.node import Check, Node, Result
from aclops.core.plan import Plan
from aclops.core.promotion import broadcast
from aclops.core.view import View
from aclops.kernels.elementwise.map import map_elements
from aclops.kernels.iter.expression import fail_where
from aclops.kernels.random.engine import State, map_draws, open_unit
from aclops.ops.checks import check_dtype, check_shape, require, same_dtype
from aclops.ops.declare import Integer, Ints, Operand, Real, Scalar, Updated, operator
from aclops.ops.gradients import gradient
from aclops.ops.random.state import STATE_DTYPES, drawn_like, stored_state

_PRECISION = {FLOAT32: 24, FLOAT64: 53}


def _parts(view: View) -> View:
    """The parts of complex numbers are drawn apart."""
    return view.reinterpret(view.dtype.real)


def _next_up(x: Value, dtype: DType) -> Value:
    """The next value of `dtype` above one of its finite values."""
    bits = narrow(x, dtype) if dtype in HALVES else x.bits("u")
    bits = where(x == 0, 1, where(x > 0, bits + 1, bits - 1))
    return widen(bits, dtype) if dtype in HALVES else bits.bits("f")


def _between(word: Value, low: Value, high: Value) -> Value:
    """Uniform between two float64 bounds, in the float type of the word's size."""
    dtype = FLOAT64 if word.dtype.size == 8 else FLOAT32
    unit = (word >> dtype.bits - _PRECISION[dtype]).bits("i").to(dtype) * 2.0 ** -_PRECISION[dtype]
    return muladd(unit, (high - low).to(dtype), low.to(dtype))


def _uniform(input: View, low: View, high: View, state: State) -> Node:
    dtype = input.dtype.real
    top = dtype.limits[1]

    def expression(word: Value, low: Value, high: Value) -> Value:
        start, stop = rounded(low, dtype), rounded(high, dtype)
        first = where(start.to(FLOAT64) < low, _next_up(start, dtype), start)
        last = where(stop.to(FLOAT64) < high, stop, -_next_up(-stop, dtype))
        first, last = where(first <= last, first, start), where(first <= last, last, start)
        return greater(lesser(_between(word, low, high), last), first)

    def lower(plan: Plan, out: View) -> None:
        map_draws(plan, expression, [_parts(out)], [low, high], state, dtype.compute.raw, "uniform")

    ordered = Check(
        [low, high],
        lambda a, b: -top <= a <= b <= top and b - a <= top,
        f"from is {{0}} and to is {{1}}, but they must be in order, and they and their distance "
        f"must fit {dtype.acl_name}",
    )
    return drawn_like(input, lower, [ordered])


@operator("InplaceUniform(selfRef, from=from_, to, seed, offset)", dtypes=INEXACT)
def uniform(
    input: View, from_: Real = 0.0, to: Real = 1.0, *, seed: Integer, offset: Integer
) -> Node:
    """Uniform values in the shape and dtype of `input`, which lie in [from_, to) once rounded.

    If the dtype has no value in that range, they are the one nearest to `from_`.
    """
    return _uniform(input, from_, to, State(seed, offset))


@operator(
    "InplaceUniformTensor(selfRef, from=from_, to, seed, offset, offset_increment)",
    dtypes=INEXACT,
    others=STATE_DTYPES,
)
def _uniform_tensor(
    input: View, from_: Real, to: Real, *, seed: View, offset: View, offset_increment: Integer
) -> Node:
    """`uniform`, with the state in tensors."""
    return _uniform(input, from_, to, stored_state(seed, offset, offset_increment))


def _draw_normal(plan: Plan, out: View, mean: View, std: View, state: State) -> None:
    """As in PyTorch, complex parts share the variance, and each gets a scalar mean."""
    dtype, checked = out.dtype.real.compute, not std.is_scalar
    share = math.sqrt(0.5) if out.dtype.is_complex else 1
    if out.dtype.is_complex:
        mean = mean if mean.is_scalar else _parts(mean)
        std = std if std.is_scalar else std.unsqueeze(std.ndim)

    def expression(z: Value, mean: Value, std: Value) -> Value:
        if checked:
            fail_where(~(std >= 0))
        return muladd(z, std.to(dtype) * share, mean.to(dtype))

    fault = "std has an element that is negative or NaN"
    map_draws(plan, expression, [_parts(out)], [mean, std], state, dtype, "normal", fault)


def _not_negative(std: View) -> Check:
    return Check([std], lambda x: x >= 0, "std is {0}, but must not be negative")


@operator(
    "NormalTensorTensor(mean, std, seed, offset, out)",
    "NormalTensorFloat(mean, float std: Real, seed, offset, out)",
    "NormalFloatTensor(float mean: Real, std, seed, offset, out)",
    dtypes=INEXACT,
    others={"std": FLOATS},
)
def normal(
    mean: Operand = 0.0,
    std: Operand = 1.0,
    size: Ints | None = None,
    *,
    dtype: DType | None = None,
    seed: Integer,
    offset: Integer,
) -> Node:
    """Normal values. `size` and `dtype` are for a `mean` and a `std` that are both numbers.

    Types narrower than float64 reach 6.7 standard deviations.
    """
    tensors = [view for view in (mean, std) if not view.is_scalar]
    for view in (mean, std):
        require(not (view.is_scalar and view.dtype.is_complex), f"{view.name} must be real")
    if tensors:
        require(
            size is None and dtype is None, "size and dtype need a mean and std that are numbers"
        )
    require(min(size or (0,)) >= 0, f"size is {size}, but must not be negative")
    result = Result(size or broadcast(mean, std), tensors[0].dtype if tensors else dtype or FLOAT32)
    check_dtype("the result", result.dtype, INEXACT)

    def lower(plan: Plan, out: View) -> None:
        _draw_normal(plan, out, mean, std, State(seed, offset))

    checks = [_not_negative(std)] if std.is_scalar else []
    return Node([result], lower, in_place=tensors, checks=checks)


def _normal_into(out: View, mean: View, std: View, state: State) -> Node:
    def lower(plan: Plan) -> None:
        _draw_normal(plan, out, mean, std, state)

    return Node([], lower, checks=[_not_negative(std)])


@operator(
    "InplaceNormal(selfRef, float mean, float std, seed, offset)",
    "NormalFloatFloat(float mean, float std, seed, offset, out)",
    dtypes=INEXACT,
    returns="",
)
def _normal_fill(out: Updated, mean: Real, std: Real, *, seed: Integer, offset: Integer) -> Node:
    """`normal`, in the shape and dtype of the output."""
    return _normal_into(out, mean, std, State(seed, offset))


@operator(
    "InplaceNormalTensor(selfRef, float mean, float std, seed, offset, offset_increment)",
    dtypes=INEXACT,
    others=STATE_DTYPES,
    returns="",
)
def _normal_tensor(
    out: Updated, mean: Real, std: Real, *, seed: View, offset: View, offset_increment: Integer
) -> Node:
    """`normal`, with the state in tensors."""
    return _normal_into(out, mean, std, stored_state(seed, offset, offset_increment))


def _exponential(word: Value, rate: Value) -> Value:
    unit = open_unit(word)
    below_one = lesser(unit, 1 - 2.0 ** -_PRECISION[unit.dtype])
    return log(below_one) * (-1 / rate).to(unit.dtype)


@operator(dtypes=FLOATS)
def exponential(input: View, lambd: Real = 1.0, *, seed: Integer, offset: Integer) -> Node:
    """Exponential values of rate `lambd`, in the shape and dtype of `input`."""

    def lower(plan: Plan, out: View) -> None:
        word = out.dtype.compute.raw
        map_draws(plan, _exponential, [out], [lambd], State(seed, offset), word, "exponential")

    positive = Check([lambd], lambda x: x > 0, "lambd is {0}, but must be positive")
    return drawn_like(input, lower, [positive])


@operator("SimThreadExponential(selfRef, count, lambd, seed, offset)", dtypes=FLOATS)
def _exponential_counted(
    input: View, count: int, lambd: Real, *, seed: Integer, offset: Integer
) -> Node:
    """`exponential`. `count` must be the number of elements."""
    require(count == input.size, f"count is {count}, but {input.name} has {input.size} elements")
    return exponential(input, lambd, seed=seed, offset=offset)


@operator(
    "RReluWithNoise(self, noise, lower, upper, training, seed, offset, out)",
    dtypes=FLOATS,
    inplace=True,
)
def rrelu_with_noise(
    input: View,
    noise: Updated,
    lower: Scalar = 1 / 8,
    upper: Scalar = 1 / 3,
    training: bool = False,
    *,
    seed: Integer,
    offset: Integer,
) -> Node:
    """A leaky ReLU whose slopes are uniform from `lower` to `upper`.

    In training, `noise` gets the slope of each element, which is 1 where it is positive.
    Otherwise the slope is the middle of the range, and `noise` is left alone.
    """
    same_dtype(input, noise)
    check_shape(noise, input.shape)
    dtype = input.dtype

    def random_slope(word: Value, x: Value, low: Value, high: Value) -> tuple[Value, Value]:
        slope = rounded(_between(word, low.to(FLOAT64), high.to(FLOAT64)), dtype)
        slope = where(x <= 0, slope, 1)
        return x * slope, slope

    def middle_slope(x: Value, low: Value, high: Value) -> Value:
        return where(x > 0, x, x * ((low.to(FLOAT64) + high.to(FLOAT64)) / 2).to(dtype))

    def steps(plan: Plan, out: View) -> None:
        sources, state = [input, lower, upper], State(seed, offset)
        if training:
            map_draws(plan, random_slope, [out, noise], sources, state, dtype.compute.raw, "rrelu")
        else:
            map_elements(plan, middle_slope, [out], sources, name="rrelu")

    ordered = Check(
        [lower, upper],
        lambda a, b: a.imag == b.imag == 0 and -math.inf < a.real <= b.real < math.inf,
        "lower is {0} and upper is {1}, but they must be finite and in order",
    )
    return drawn_like(input, steps, [ordered])


# As in PyTorch, no gradient passes through a draw.
gradient(uniform, input=lambda: None)
gradient(exponential, input=lambda: None)
gradient(normal, mean=lambda: None, std=lambda: None)
