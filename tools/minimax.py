"""Fits the polynomials of `aclops/codegen/math`: `python tools/minimax.py [NAME ...]`.

Each fit minimises the greatest weighted error, by the Remez exchange. Coefficients are rounded
one at a time, lowest first, and the rest are fitted again to absorb the rounding.
"""

from __future__ import annotations

import sys
from collections.abc import Callable
from typing import Any

import mpmath as mp
import numpy as np

mp.mp.dps = 60
Function = Callable[[Any], Any]
GRID = 1500


def remez(xs: list[Any], ys: list[Any], ws: list[Any], powers: range) -> tuple[list[Any], Any]:
    """The best coefficients of `powers` on a grid, and their error."""
    count = len(powers) + 1
    nodes = [round(k * (len(xs) - 1) / (count - 1)) for k in range(count)]
    for _ in range(30):
        rows = [[xs[i] ** p for p in powers] + [(-1) ** k / ws[i]] for k, i in enumerate(nodes)]
        solution = list(mp.lu_solve(mp.matrix(rows), mp.matrix([ys[i] for i in nodes])))[:-1]
        errors = [
            w * (mp.polyval(solution[::-1], x) * x ** powers[0] - y)
            for x, y, w in zip(xs, ys, ws, strict=True)
        ]
        peaks = [0]
        for i, error in enumerate(errors):
            if error * errors[peaks[-1]] < 0:
                peaks.append(i)
            elif abs(error) > abs(errors[peaks[-1]]):
                peaks[-1] = i
        while len(peaks) > count:
            peaks.pop(0 if abs(errors[peaks[0]]) < abs(errors[peaks[-1]]) else -1)
        if peaks == nodes or len(peaks) < count:
            break
        nodes = peaks
    return solution, max(map(abs, errors))


def fit(f: Function, weight: Function, low: Any, high: Any, terms: int, dtype: Any) -> list[float]:
    """Prints and returns a polynomial that stands for `f` on an interval."""
    xs = [low + (high - low) * (1 - mp.cos(mp.pi * (k + 0.37) / GRID)) / 2 for k in range(GRID)]
    ys, ws = [f(x) for x in xs], [abs(weight(x)) for x in xs]
    found = []
    for power in range(terms):
        found.append(dtype(remez(xs, ys, ws, range(power, terms))[0][0]))
        ys = [y - float(found[-1]) * x**power for x, y in zip(xs, ys, strict=True)]
    error = max(abs(y * w) for y, w in zip(ys, ws, strict=True)) / float(np.finfo(dtype).eps)
    print(
        f"    {dtype.__name__.upper()}: ({', '.join(map(str, found))}),  # {float(error):.2g} eps"
    )
    return [float(c) for c in found]


def of_square(f: Function) -> Function:
    return lambda z: f(mp.sqrt(z))


# Name: the function, the weight that makes its error relative to the result, the interval, and
# the number of terms in float32 and float64.
FITS: dict[str, tuple[Function, Function, Any, Any, int, int]] = {
    "sine": (
        of_square(lambda r: (mp.sin(r) - r) / r**3),
        of_square(lambda r: r**3 / mp.sin(r)),
        0, mp.mpf("0.82") ** 2, 3, 6,
    ),
    "cosine": (
        of_square(lambda r: (mp.cos(r) - 1 + r**2 / 2) / r**4),
        of_square(lambda r: r**4 / mp.cos(r)),
        0, mp.mpf("0.82") ** 2, 3, 6,
    ),
    "cosh": (
        of_square(lambda r: (mp.cosh(r) - 1) / r**2),
        lambda z: z,
        0, mp.mpf("0.3466") ** 2, 3, 6,
    ),
    "sinh": (
        of_square(lambda r: (mp.sinh(r) - r) / r**3),
        of_square(lambda r: r**3 / mp.sinh(r)),
        0, mp.mpf("0.3466") ** 2, 3, 5,
    ),
}  # fmt: skip

if __name__ == "__main__":
    for name in sys.argv[1:] or FITS:
        f, weight, low, high, *terms = FITS[name]
        print(name)
        for dtype, count in zip((np.float32, np.float64), terms, strict=True):
            fit(f, weight, low, high, count, dtype)
