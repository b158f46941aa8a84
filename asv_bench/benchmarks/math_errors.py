"""Measures the error of the math functions in units of the last place (ULP).

The reference is float64, and long double for float64 itself. docs/accuracy.md has the results.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np

import aclops
from aclops.calls.convert import to_dtype
from aclops.core.dtypes import Array
from aclops.measure.ulps import ulps

from . import references


class Function(NamedTuple):
    exact: Callable[..., Any]
    bound: float  # the published one, for float32 and float64
    span: tuple[float, float] = (-10, 10)  # where most of the variation is
    switches: Sequence[float] = ()  # where the method or the kind of result changes, by size
    arity: int = 1


_LN2 = math.log(2)
# Where 2^n changes, where the result turns subnormal or zero, and where it overflows.
_POWERS = (0.5, 1.5, 2.5, 24.5, 53.5, 126, 128, 129, 149, 150, 1022, 1024, 1025, 1074, 1075)
_EXP = [power * _LN2 for power in _POWERS]
_LOG = (0.75, 1, 1.5, 3, 2.0**-126, 2.0**-1022)
_TURNS = (*(k * math.pi / 4 for k in (1, 2, 3, 4, 6, 8, 1001, 200_002)), 2.0**18, 2.0**40)

FUNCTIONS = {
    "sqrt": Function(np.sqrt, 0.5, (0, 4)),
    "rsqrt": Function(lambda x: 1 / np.sqrt(x), 2, (0, 4)),
    "exp": Function(np.exp, 2, (-110, 110), _EXP),
    "exp2": Function(np.exp2, 2, (-160, 160), _POWERS),
    "expm1": Function(np.expm1, 3, (-3, 3), (*_EXP, 40)),
    "log": Function(np.log, 2, (0, 4), _LOG),
    "log2": Function(np.log2, 3, (0, 4), _LOG),
    "log10": Function(np.log10, 3, (0, 4), _LOG),
    "log1p": Function(np.log1p, 2, (-1, 6), (0.25, 0.5, 0.625, 0.8125, 1, 2, 5)),
    "sin": Function(np.sin, 2, (-3e5, 3e5), _TURNS),
    "cos": Function(np.cos, 2, (-3e5, 3e5), _TURNS),
    "tan": Function(np.tan, 4, (-3e5, 3e5), _TURNS),
    "sinc": Function(references.sinc, 3, switches=(0.5, 1, 1.5, 2, 2.0**23, 2.0**52)),
    "asin": Function(np.arcsin, 3, (-1, 1), (0.5, 1)),
    "acos": Function(np.arccos, 2, (-1, 1), (0.5, 1)),
    "atan": Function(np.arctan, 3, (-2, 2), (1,)),
    "sinh": Function(np.sinh, 3, (-3, 3), _EXP),
    "cosh": Function(np.cosh, 2, (-3, 3), _EXP),
    "tanh": Function(np.tanh, 3, (-3, 3), (_LN2 / 4, 3 * _LN2 / 4, 9, 20)),
    "asinh": Function(np.arcsinh, 3, (-3, 3), (5 / 12, 2.0**60)),
    "acosh": Function(np.arccosh, 3, (1, 3), (1, 13 / 12, 2.0**60)),
    "atanh": Function(np.arctanh, 3, (-1, 1), (0.2, 0.5, 1)),
    "erf": Function(references.erf, 2, (-4, 4), (1, 4, 6)),
    "erfc": Function(references.erfc, 3, (-3, 28), (3, 9.2, 10.05, 10.25, 26.55, 27.2, 27.5)),
    "erfinv": Function(references.erfinv, 4, (-1, 1), (math.sqrt(1 - math.exp(-6)), 1)),
    "i0e": Function(references.i0e, 3, (-30, 30), (2, 4)),
    "i1e": Function(references.i1e, 3, (-30, 30), (2, 4)),
    "sigmoid": Function(references.sigmoid, 3, (-20, 20), _EXP),
    "pow": Function(np.power, 3, switches=_LOG, arity=2),
    "atan2": Function(np.arctan2, 3, switches=(1,), arity=2),
    "hypot": Function(np.hypot, 2, switches=(2.0**400, 2.0**-400), arity=2),
}


def evaluate(name: str, *arguments: Array) -> Any:
    """Our result. `hypot` is the absolute value of a complex number."""
    if name == "hypot":
        pairs = np.stack(arguments, axis=-1)
        return aclops.abs(pairs.view(f"c{2 * pairs.itemsize}")[..., 0])
    return getattr(aclops, name)(*arguments)


def exact(name: str, *arguments: Array) -> Any:
    wide = np.longdouble if arguments[0].itemsize == 8 else np.float64
    with np.errstate(all="ignore"):
        return FUNCTIONS[name].exact(*(x.astype(wide) for x in arguments))


def errors(name: str, *arguments: Array) -> Any:
    return ulps(evaluate(name, *arguments), exact(name, *arguments))


def dtypes_of(name: str) -> list[str]:
    """The dtypes that a function can be measured in."""
    halves = [] if name == "hypot" else ["float16", "bfloat16"]
    has_reference = np.finfo(np.longdouble).nmant > 60
    return [*halves, "float32", *["float64"] * has_reference]


def _values(function: Function, dtype: np.dtype[Any], count: int, rng: Any) -> Array:
    words = np.dtype(f"u{dtype.itemsize}")
    if dtype.itemsize == 2:
        return np.arange(1 << 16, dtype=words).view(dtype)
    part, signs = count // 4, rng.choice([-1.0, 1.0], count // 4)
    # Around each switch, at every scale from the last place up.
    nudges = rng.uniform(-1, 1, part) * 2 ** -rng.uniform(2, np.finfo(dtype).nmant, part)
    sampled = [
        rng.integers(0, 1 << 8 * dtype.itemsize, part, words).view(dtype),
        rng.uniform(*function.span, part),
        signs * 2 ** rng.uniform(-12, 10, part),
        signs * rng.choice(function.switches or [1], part) * (1 + nudges),
    ]
    return np.concatenate([values.astype(dtype) for values in sampled])


def sample(name: str, dtype: str, count: int, seed: int = 0) -> list[Array]:
    """About `count` values for each argument. In a 16-bit type, every value."""
    function, rng = FUNCTIONS[name], np.random.default_rng(seed)
    with np.errstate(all="ignore"):
        x = _values(function, to_dtype(dtype, "dtype").numpy, count, rng)
        if function.arity == 1:
            return [x]
        # Half of the partners are unrelated. The others bring the result into range.
        wide = x.astype(np.float64)
        if name == "pow":
            reach = 1080 if x.itemsize == 8 else 152
            related = rng.uniform(-reach, reach, x.size) / np.log2(np.abs(wide))
            related = np.where(wide < 0, np.rint(related), related)
        else:
            related = wide * rng.uniform(-3, 3, x.size)
        return [x, np.where(rng.random(x.size) < 0.5, rng.permutation(x), related.astype(x.dtype))]


def max_ulps(name: str, dtype: str, count: int = 1 << 16, seed: int = 0) -> float:
    """The greatest error on a seeded sample."""
    return float(errors(name, *sample(name, dtype, count, seed)).max())


def max_ulps_of_all(name: str) -> float:
    """The greatest error of a function of one argument, over all 2^32 float32 values."""
    low = np.arange(1 << 14, dtype=np.uint32)
    blocks = ((low + start).view(np.float32) for start in range(0, 1 << 32, low.size))
    return max(float(errors(name, block).max()) for block in blocks)


def bound(name: str, dtype: str) -> float:
    """The error that a function promises not to pass."""
    return FUNCTIONS[name].bound if dtype in ("float32", "float64") else 1
