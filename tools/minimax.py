"""Fits aclops/codegen/math/coefficients.py: `python tools/minimax.py [NAME ...]`.

Each fit minimises the greatest weighted error, by the Remez exchange. Coefficients are rounded
one at a time, lowest first, and the rest are fitted again to absorb the rounding.
"""

from __future__ import annotations

import runpy
import sys
import textwrap
from collections.abc import Callable
from pathlib import Path
from typing import Any, NamedTuple

import mpmath as mp
import numpy as np

mp.mp.dps = 90
Function = Callable[[Any], Any]
GRID = 400
TARGET = Path(__file__).parent.parent / "aclops/codegen/math/coefficients.py"
HEADER = '''"""Polynomials, with the constant term first. tools/minimax.py writes this file."""

from aclops.core.dtypes import FLOAT32, FLOAT64

# fmt: off
'''


class Fit(NamedTuple):
    """`f` of the polynomial's variable; `weight` turns its error into that of the result."""

    about: str
    f: Function
    weight: Function
    single: tuple[float, float, int]  # the interval and the number of terms in float32
    double: tuple[float, float, int] | None
    refits: int | None = None  # if set, only so many roundings are absorbed, to save minutes


def remez(xs: list[Any], ys: list[Any], ws: list[Any], powers: range) -> list[Any]:
    """The best coefficients of `powers` on a grid."""
    count = len(powers) + 1
    # An odd lowest power changes sign at 0, and the error with it.
    ws = [w * mp.sign(x) ** powers[0] for x, w in zip(xs, ws, strict=True)]
    nodes = [round(k * (len(xs) - 1) / (count - 1)) for k in range(count)]
    best = max(abs(y * w) for y, w in zip(ys, ws, strict=True)), [0] * len(powers)
    for _ in range(20):
        rows = [[xs[i] ** p for p in powers] + [(-1) ** k / ws[i]] for k, i in enumerate(nodes)]
        *solution, level = mp.lu_solve(mp.matrix(rows), mp.matrix([ys[i] for i in nodes]))
        errors = [
            w * (mp.polyval(solution[::-1], x) * x ** powers[0] - y)
            for x, y, w in zip(xs, ys, ws, strict=True)
        ]
        best = min(best, (max(map(abs, errors)), solution))
        peaks = [0]
        for i, error in enumerate(errors):
            if error * errors[peaks[-1]] < 0:
                peaks.append(i)
            elif abs(error) > abs(errors[peaks[-1]]):
                peaks[-1] = i
        while len(peaks) > count:
            peaks.pop(0 if abs(errors[peaks[0]]) < abs(errors[peaks[-1]]) else -1)
        if best[0] < 1.02 * abs(level) or len(peaks) < count:
            break
        nodes = peaks
    return best[1]


def solve(fit: Fit, low: float, high: float, terms: int, dtype: Any) -> tuple[list[Any], float]:
    """The coefficients, and their error in units of the dtype's epsilon."""
    xs = [low + (high - low) * (1 - mp.cos(mp.pi * (k + 0.37) / GRID)) / 2 for k in range(GRID)]
    ys, ws = [fit.f(x) for x in xs], [abs(fit.weight(x)) for x in xs]
    found = [mp.mpf(0)] * terms
    for power in range(terms)[: fit.refits]:
        changes = remez(xs, ys, ws, range(power, terms))
        changes[0] = float(dtype(found[power] + changes[0])) - found[power]
        found[power:] = [c + change for c, change in zip(found[power:], changes, strict=True)]
        ys = [y - mp.polyval(changes[::-1], x) * x**power for x, y in zip(xs, ys, strict=True)]
    lost = [c - float(dtype(c)) for c in reversed(found)]
    error = max(abs((y + mp.polyval(lost, x)) * w) for x, y, w in zip(xs, ys, ws, strict=True))
    return [dtype(c) for c in found], float(error) / float(np.finfo(dtype).eps)


def of_square(f: Function) -> Function:
    return lambda z: f(mp.sqrt(z))


def odd(about: str, f: Function, high: float, single: int, double: int, slope: int = 1) -> Fit:
    """f(r) = slope * r + r^3 P(r^2), for |r| up to `high`."""
    rest, weight = of_square(lambda r: (f(r) - slope * r) / r**3), of_square(lambda r: r**3 / f(r))
    return Fit(about, rest, weight, (0, high**2, single), (0, high**2, double))


def erfinv_ratio(w: Any) -> Any:
    x = mp.sqrt(-mp.expm1(-w))
    return mp.erfinv(x) / x


def erfcx_product(q: Any) -> Any:
    x = 3 * (1 + q) / (1 - q)
    return (1 + 2 * x) * mp.erfc(x) * mp.exp(x * x)


def bessel(order: int, single: tuple[int, int], double: tuple[int, int]) -> dict[str, Fit]:
    """The two fits of i0e or i1e. Each dtype gives the number of terms of both."""

    def f(x: Any) -> Any:
        return mp.besseli(order, x) * mp.exp(-x)

    def near(t: Any) -> Any:
        return ((t + 2) ** order / f(t + 2) - 2**order) / (t + 2)

    def tail(u: Any) -> Any:
        return f(1 / (u + 0.125)) / mp.sqrt(u + 0.125)

    name, top = f"i{order}e", "x" if order else "1"
    return {
        name.upper(): Fit(
            f"({top} / {name}(x) - {2**order}) / x in x - 2, for x up to 4",
            near,
            lambda t: 1 / (near(t) + 2**order / (t + 2)),
            (-2, 2, single[0]),
            (-2, 2, double[0]),
            refits=2,
        ),
        f"{name.upper()}_TAIL": Fit(
            f"sqrt(x) {name}(x) in 1 / x - 1/8, for greater x",
            tail,
            lambda u: 1 / tail(u),
            (-0.125, 0.125, single[1]),
            (-0.125, 0.125, double[1]),
            refits=2,
        ),
    }


# fmt: off
FITS = {
    "SINE": odd("(sin r - r) / r^3 in r^2, for |r| up to 0.82", mp.sin, 0.82, 3, 6),
    "COARSE_SINE": odd(
        "(sin r - r) / r^3 in r^2, for |r| up to 1.6 and a 16-bit result", mp.sin, 1.6, 3, 0
    )._replace(double=None),
    "COSINE": Fit(
        "(cos r - 1 + r^2/2) / r^4 in r^2, for |r| up to 0.82",
        of_square(lambda r: (mp.cos(r) - 1 + r**2 / 2) / r**4),
        of_square(lambda r: r**4 / mp.cos(r)),
        (0, 0.82**2, 3), (0, 0.82**2, 6),
    ),
    "TANGENT": odd("(tan r - r) / r^3 in r^2, for |r| up to 0.82", mp.tan, 0.82, 7, 15),
    "SINC": Fit(
        "(sinc r - 1) / r^2 in r^2, for |r| up to 1/2",
        of_square(lambda r: (mp.sincpi(r) - 1) / r**2),
        of_square(lambda r: r**2 / mp.sincpi(r)),
        (0, 0.25, 4), (0, 0.25, 8),
    ),
    "ARCSINE": odd("(asin r - r) / r^3 in r^2, for |r| up to 1/2", mp.asin, 0.5, 5, 12),
    "ARCTANGENT": odd("(atan r - r) / r^3 in r^2, for |r| up to 1", mp.atan, 1, 8, 19),
    "COSH": Fit(
        "(cosh r - 1) / r^2 in r^2, for |r| up to ln(2) / 2",
        of_square(lambda r: (mp.cosh(r) - 1) / r**2),
        lambda z: z,
        (0, 0.3466**2, 3), (0, 0.3466**2, 6),
    ),
    "SINH": odd("(sinh r - r) / r^3 in r^2, for |r| up to ln(2) / 2", mp.sinh, 0.3466, 3, 5),
    "EXP": Fit(
        "(e^r - 1 - r) / r^2, for |r| up to ln(2) / 2",
        lambda r: (mp.expm1(r) - r) / r**2,
        lambda r: r**2 / mp.expm1(r),
        (-0.347, 0.347, 5), (-0.347, 0.347, 10),
    ),
    "EXP2": Fit(
        "(2^r - 1) / r, for |r| up to 1/2",
        lambda r: (2**r - 1) / r,
        lambda r: r / 2**r,
        (-0.5, 0.5, 6), (-0.5, 0.5, 11),
    ),
    "LOG1P": Fit(
        "(log(1 + f) - f) / f^2, for f from -1/4 to 1/2",
        lambda f: (mp.log1p(f) - f) / f**2,
        lambda f: f**2 / mp.log1p(f),
        (-0.25, 0.5, 9), None,
    ),
    "LOG_RATIO": odd(
        "(log((1 + s) / (1 - s)) - 2s) / s^3 in s^2, for |s| up to 1/5",
        lambda s: 2 * mp.atanh(s), 0.2, 3, 7, slope=2,
    ),
    "LOG_TAIL": Fit(
        "(log((2 + u) / (2 - u)) - u - u^3/12) / u^5 in u^2, for |u| up to 2/5",
        of_square(lambda u: (2 * mp.atanh(u / 2) - u - u**3 / 12) / u**5),
        lambda z: z**2,
        (0, 0.16, 4), (0, 0.16, 9),
    ),
    "ERF": Fit(
        "erf(x) / x - 1 in x^2, for |x| up to 1",
        of_square(lambda x: mp.erf(x) / x - 1),
        of_square(lambda x: x / mp.erf(x)),
        (0, 1, 6), (0, 1, 12),
    ),
    "ERF_TAIL": Fit(
        "log2(erfc(1 + t)), as precise as erf needs it, until erf rounds to 1",
        lambda t: mp.log(mp.erfc(1 + t), 2),
        lambda t: mp.erfc(1 + t) * mp.ln2,
        (0, 3, 6), (0, 5, 17),
    ),
    "ERFC": Fit(
        "(1 + 2x) exp(x^2) erfc(x) - 1 in (x - 3) / (x + 3), until erfc rounds to 0",
        lambda q: erfcx_product(q) - 1,
        lambda q: 1 / erfcx_product(q),
        (-1, 0.55, 10), (-1, 0.81, 24),
    ),
    "ERFINV": Fit(
        "erfinv(x) / x in w - 3, where w = -log(1 - x^2) is up to 6",
        lambda t: erfinv_ratio(t + 3),
        lambda t: 1 / erfinv_ratio(t + 3),
        (-3, 3, 11), (-3, 3, 24),
    ),
    "ERFINV_TAIL": Fit(
        "erfinv(x) / x - sqrt(w) in 1 / sqrt(w) - 5/16, for greater w",
        lambda t: erfinv_ratio((t + 0.3125) ** -2) - 1 / (t + 0.3125),
        lambda t: t + 0.3125,
        (-0.0625, 0.096, 7), (-0.146, 0.096, 28),
    ),
    "NORMAL_TAIL": Fit(
        "log2 of the normal distribution's tail beyond x, up to 14.5; coarser where that is tiny",
        lambda x: mp.log(mp.ncdf(-x), 2),
        lambda x: max(2 * mp.ncdf(-x), 2e-4) * mp.ln2,
        (0, 14.5, 11), None,
    ),
    **bessel(0, (14, 10), (32, 37)),
    **bessel(1, (11, 10), (25, 37)),
}
# fmt: on


def main(names: list[str]) -> None:
    """Fits the named polynomials again, and keeps the others."""
    known = runpy.run_path(str(TARGET)) if TARGET.exists() else {}
    lines = []
    for name, fit in FITS.items():
        lines += [f"# {fit.about}.", f"{name} = {{"]
        old = {dtype.name: terms for dtype, terms in known.get(name, {}).items()}
        for dtype, interval in ((np.float32, fit.single), (np.float64, fit.double)):
            if interval is None:
                continue
            terms = old.get(dtype.__name__)
            if name in names or not terms:
                terms, error = solve(fit, *interval, dtype)
                print(f"{name} {dtype.__name__}: {error:.2g} eps", flush=True)
            text = textwrap.wrap(", ".join(str(dtype(term)) for term in terms) + ",", 92)
            lines += [f"    {dtype.__name__.upper()}: (", *(" " * 8 + t for t in text), "    ),"]
        lines.append("}")
    TARGET.write_text(HEADER + "\n".join(lines) + "\n")


if __name__ == "__main__":
    main(sys.argv[1:] or list(FITS))
