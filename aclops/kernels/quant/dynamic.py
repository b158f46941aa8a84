"""Quantisation with scales from the data's extremes, for dynamic_quant and its fused forms."""

from __future__ import annotations

from collections.abc import Callable
from typing import NamedTuple

from aclops.codegen.dsl import FLOAT32, INT8, INT32, DType, Plan, Value, View, greater, where
from aclops.codegen.math.rounding import rint
from aclops.kernels.quant.codes import bounds, coded_output, encode
from aclops.kernels.quant.rows import Row, each_row
from aclops.kernels.reduce.reducers import Reducer, greatest, least, simple, together

# On the bits of sizes. They are in the order of the numbers, with NaN last.
GREATEST_SIZE = simple(INT32, 0, greater)
_RANGE = together(greatest(FLOAT32), least(FLOAT32))


def size_bits(x: Value) -> Value:
    return x.bits(INT32) & 0x7FFFFFFF


def divisor(scale: Value) -> Value:
    """A scale of 0 is for values of 0, which stay so."""
    return where(scale == 0, 1, scale)


class Quantiser(NamedTuple):
    """A format, and how the extremes of the data map to it."""

    dtype: DType = INT8
    is_symmetric: bool = True
    rounding: Callable[[Value], Value] = rint

    @property
    def reducer(self) -> Reducer:
        return GREATEST_SIZE if self.is_symmetric else _RANGE

    def terms(self, x: Value) -> tuple[Value, ...]:
        return (size_bits(x),) if self.is_symmetric else (x, x)

    def factors(self, *extremes: Value) -> tuple[Value, ...]:
        """The scale, and the offset if there is one."""
        low, high = bounds(self.dtype)
        if self.is_symmetric:
            return (extremes[0].bits(FLOAT32) / high,)
        top, bottom = (where(extremes[0] < extremes[1], 0, extreme) for extreme in extremes)
        scale = (top - bottom) / (high - low)
        return scale, high - top / divisor(scale)

    def code(self, x: Value, scale: Value, offset: Value | None = None) -> Value:
        level = x / divisor(scale)
        return encode(level if offset is None else level + offset, self.dtype, self.rounding)

    def quantise(self, row: Row, value: Callable[[], Value], out: str = "y") -> tuple[Value, ...]:
        """In a program: stores the codes of the row's values, and gives their factors."""

        def measure() -> tuple[Value, ...]:
            row["spare"] = x = value()
            return self.terms(x)

        def store() -> None:
            row[out] = self.code(row["spare"], *factors)

        factors = self.factors(*row.sweep(measure, self.reducer))
        row.sweep(store)
        return factors


def smoothed(row: Row, x: Value, name: str = "smooth") -> Value:
    return x * row.real(name) if name in row else x


def quantise_rows(
    plan: Plan, y: View, scale: View, x: View, smooth: View | None = None, *,
    offset: View | None = None, groups: View | None = None,
) -> None:  # fmt: skip
    """Quantises each row of `x * smooth` to the dtype of `y`, so that it is `(y - offset) * scale`.

    The scale and the offset lack the last axis. `smooth` is a vector, or has a row for each of
    the `groups`, which come from `row_groups`.
    """
    quantiser = Quantiser(y.dtype, offset is None)

    def program(row: Row) -> None:
        factors = quantiser.quantise(row, lambda: smoothed(row, row.real("x")))
        for name, factor in zip(("scale", "offset"), factors, strict=False):
            row[name] = factor

    table = smooth and (smooth if smooth.ndim == 2 else smooth.unsqueeze(0))
    with coded_output(plan, y) as codes:
        each_row(
            plan, program, x.shape, {"x": x}, {"y": codes, "scale": scale, "offset": offset},
            groups=groups, by_group={"smooth": table}, work=20, name="quantise rows",
        )  # fmt: skip
