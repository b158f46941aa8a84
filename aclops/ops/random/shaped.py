"""The gamma and Laplace distributions."""

from __future__ import annotations

import math

from aclops.codegen.control import Var, repeat_while, when
from aclops.codegen.math.exponential import exp
from aclops.codegen.math.logarithm import log
from aclops.codegen.math.trigonometric import cos
from aclops.codegen.philox import philox
from aclops.codegen.value import Value, constant
from aclops.codegen.vector import any_lane, copysign, greater, sqrt, where
from aclops.core.dtypes import FLOAT32, FLOAT64, FLOATS, INT32, UINT32, DType
from aclops.core.node import Node, Result
from aclops.core.plan import Plan
from aclops.core.promotion import broadcast
from aclops.core.view import View
from aclops.kernels.elementwise.map import map_elements
from aclops.kernels.iter.expression import Position, fail_where, positions
from aclops.kernels.random.engine import State, map_draws, open_unit
from aclops.ops.checks import check_dtype, require, same_dtype
from aclops.ops.declare import Integer, Ints, operator

# An element's later attempts take blocks of the stream that lie past those of any tensor.
_ATTEMPT = 1 << 48


def _check_size(size: Ints) -> None:
    require(min(size, default=0) >= 0, f"size is {list(size)}, but must not be negative")


def _gamma(number: Value, seed: Value, offset: Value, alpha: Value, scale: Value) -> Value:
    """Marsaglia and Tsang's method. One block serves an attempt, and 19 of 20 succeed."""
    lanes = max(number.lanes, alpha.lanes, scale.lanes)
    is_valid = (alpha > 0) & (alpha < math.inf)
    fail_where(~is_valid.spread(lanes) | ~((scale > 0) & (scale < math.inf)))
    alpha = where(is_valid, alpha, 1).to(FLOAT64)
    d = where(alpha < 1, alpha + 1, alpha) - 1 / 3
    c = 1 / sqrt(9 * d)
    block, cube = Var(number.spread(lanes)), Var(constant(0, FLOAT64, lanes))
    spare = Var(constant(0, UINT32, lanes))
    with repeat_while(lambda: any_lane(cube.value == 0)):
        low, high = philox(seed, offset, block.value)
        radius = sqrt(-2 * log(open_unit(low.to(UINT32))))
        z = (radius * cos((low >> 32).to(INT32).to(FLOAT32) * (math.tau * 2.0**-32))).to(FLOAT64)
        root = 1 + c * z
        v = root * root * root
        # The terms cancel for a large alpha, so from there on the series takes over.
        t = c * z
        series = d * (t * t) * (t * t) * (0.6 * t - 0.75)
        bound = where(d > 1e6, series, z * z / 2 + d * (1 - v + log(greater(v, 1e-300))))
        chance = log(open_unit(high.to(UINT32))).to(FLOAT64)
        takes = (cube.value == 0) & (v > 0) & (chance < bound)
        cube.value = where(takes, v, cube.value)
        spare.value = where(takes, (high >> 32).to(UINT32), spare.value)
        block.value += _ATTEMPT
    with when(any_lane(alpha < 1)):
        boost = exp(log(open_unit(spare.value)).to(FLOAT64) / alpha)
        cube.value *= where(alpha < 1, boost, 1)
    return d * cube.value * scale.to(FLOAT64)


@operator("RandomGamma(alpha, scale, size, seed, offset, out)", dtypes=FLOATS)
def random_gamma(
    alpha: View, scale: View, size: Ints = (), *, seed: Integer, offset: Integer
) -> Node:
    """Gamma variates with mean `alpha * scale`, in the shape to which all three broadcast.

    A parameter that is not positive and finite is a fault. The draws have float32 resolution.
    """
    _check_size(size)
    same_dtype(alpha, scale)
    shape = broadcast(alpha, scale, positions(size).view.named("size"))

    def lower(plan: Plan, out: View) -> None:
        sources: list[View | Position] = [positions(shape), seed, offset, alpha, scale]
        fault = f"{alpha.name} and {scale.name} must be positive and finite"
        map_elements(plan, _gamma, [out], sources, work=500, fault=fault, name="gamma")

    return Node([Result(shape, alpha.dtype)], lower)


def _laplace(word: Value) -> Value:
    """The top bit is the sign, and the others give an exponential variate."""
    return copysign(log(open_unit(word << 1)), word.bits("f"))


@operator("RandomLaplace(size, seed, offset, out)", dtypes=FLOATS)
def random_laplace(
    size: Ints, *, dtype: DType | None = None, seed: Integer, offset: Integer
) -> Node:
    """Values with the density `exp(-abs(x)) / 2`. The dtype is the output's, or else float32."""
    _check_size(size)
    check_dtype("dtype", dtype or FLOAT32, FLOATS)

    def lower(plan: Plan, out: View) -> None:
        map_draws(plan, _laplace, [out], [], State(seed, offset), out.dtype.compute.raw, "laplace")

    result = Result(size, dtype or FLOAT32, accepts=(dtype,) if dtype else FLOATS)
    return Node([result], lower, converts=True)
