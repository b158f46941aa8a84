"""Functions that NumPy lacks, in the precision of their argument: float64 or long double."""

from __future__ import annotations

from typing import Any

import numpy as np

from aclops.core.dtypes import Array


def _pi(x: Array) -> Any:
    return 4 * np.arctan(x.dtype.type(1))


def _gaussian(x: Array) -> Any:
    """exp(-x^2) / sqrt(pi), without the rounding of x^2."""
    head = np.floor(x * 1024) / 1024
    return np.exp(-head * head) * np.exp((head - x) * (head + x)) / np.sqrt(_pi(x))


def _erf_and_erfc(size: Array) -> tuple[Any, Any]:
    """A series up to 1, and a continued fraction beyond."""
    near = size <= 1
    x, y = size[near], np.minimum(size[~near], 40)
    series, fraction = np.ones_like(x), y
    for k in range(25, 0, -1):
        series = 1 + series * (2 * x * x) / (2 * k + 1)
    for k in range(260 if size.itemsize > 8 else 100, 0, -1):
        fraction = y + k / 2 / fraction
    direct = np.empty_like(size)
    direct[near], direct[~near] = 2 * x * series * _gaussian(x), _gaussian(y) / fraction
    return np.where(near, direct, 1 - direct), np.where(near, 1 - direct, direct)


def erf(x: Array) -> Any:
    return np.copysign(_erf_and_erfc(np.abs(x))[0], x)


def erfc(x: Array) -> Any:
    tail = _erf_and_erfc(np.abs(x))[1]
    return np.where(x < 0, 2 - tail, tail)


def erfinv(x: Array) -> Any:
    """Newton's method on log(erfc), which is concave, so that it converges from any start."""
    size, inside = np.abs(x), np.abs(x) < 1
    goal = np.log1p(-size[inside])
    y = np.sqrt(-np.log1p(-(size[inside] ** 2)))
    for _ in range(5):
        head, tail = _erf_and_erfc(y)
        y = y + (np.where(y < 1, np.log1p(-head), np.log(tail)) - goal) * tail / (2 * _gaussian(y))
    result = np.where(size == 1, np.inf, np.full_like(x, np.nan))
    result[inside] = y
    return np.copysign(result, x)


def _bessel(order: int, size: Array) -> Any:
    """Scaled by exp(-x): the power series up to 25, and the asymptotic one beyond."""
    near = size <= 25
    x, y = size[near], size[~near]
    series, tail = np.ones_like(x), np.ones_like(y)
    for k in range(60, 0, -1):
        series = 1 + series * (x / (2 * k)) * (x / (2 * (k + order)))
    for k in range(40, 0, -1):
        tail = 1 + tail * ((2 * k - 1) ** 2 - 4 * order) / (8 * k) / y
    result = np.empty_like(size)
    result[near] = series * np.exp(-x) * (x / 2) ** order
    result[~near] = tail / np.sqrt(2 * _pi(y)) / np.sqrt(y)
    return result


def i0e(x: Array) -> Any:
    return _bessel(0, np.abs(x))


def i1e(x: Array) -> Any:
    return np.copysign(_bessel(1, np.abs(x)), x)


def sinc(x: Array) -> Any:
    n = np.rint(x)
    return np.where(x == 0, 1, (1 - 2 * (n % 2)) * np.sin(_pi(x) * (x - n)) / _pi(x) / x)


def sigmoid(x: Array) -> Any:
    return 1 / (1 + np.exp(-x))
