"""Winograd's F(4, 3) for convolutions: four outputs of three taps from six products, not twelve.

It runs along the first axis of the patch, of the rows and of the depth.
"""

from __future__ import annotations

from collections.abc import Sequence

from aclops.codegen.dsl import (
    FLOAT32, Fn, OutAddress, Struct, Value, View, at, lanes_of, loop, muladd, new, new_table,
    routine, subroutine,
)  # fmt: skip
from aclops.kernels.gemm.pack import aim
from aclops.kernels.gemm.ukernel import IndirectA, IndirectUkernel
from aclops.kernels.iter.tiling import Cursor

TAPS, OUTPUTS, PRODUCTS = 3, 4, 6

# Interpolation at 0, 1, -1, 2, -2 and infinity.
INPUT = (
    (4, 0, -5, 0, 1, 0),
    (0, -4, -4, 1, 1, 0),
    (0, 4, -4, -1, 1, 0),
    (0, -2, -1, 2, 1, 0),
    (0, 2, -1, -2, 1, 0),
    (0, 4, 0, -5, 0, 1),
)
FILTER = (
    (1 / 4, 0, 0),
    (-1 / 6, -1 / 6, -1 / 6),
    (-1 / 6, 1 / 6, -1 / 6),
    (1 / 24, 1 / 12, 1 / 6),
    (1 / 24, -1 / 12, 1 / 6),
    (0, 0, 1),
)
OUTPUT = (
    (1, 1, 1, 1, 1, 0),
    (0, 1, -1, 2, -2, 0),
    (0, 1, 1, 4, 4, 0),
    (0, 1, -1, 8, -8, 1),
)
# Every output has this product once, so the bias can start there.
_BIAS_PRODUCT = 1


class Transform(Fn):
    def __call__(self, to: int, to_stride: int, source: int, stride: int, count: int) -> None: ...


class Winograd(Struct):
    """The transforms of the patch, of the filter and of the sums, and the panels that they use."""

    to_v: Transform
    to_u: Transform
    from_m: Transform
    v: OutAddress
    u: OutAddress
    m: OutAddress
    line: int  # the bytes of the patch for each place on its first axis


@routine
def transform(
    to: Value, to_stride: Value, source: Value, stride: Value, count: Value, *,
    matrix: Sequence[Sequence[float]],
) -> None:  # fmt: skip
    """Multiplies a stack of arrays by a matrix. Strides and `count` are bytes, in whole vectors."""
    lanes = lanes_of(FLOAT32)
    for i in loop(0, count, 4 * lanes):
        values = [at(source + k * stride + i, FLOAT32).load(lanes) for k in range(len(matrix[0]))]
        for place, row in enumerate(matrix):
            (first, value), *terms = [term for term in zip(row, values, strict=True) if term[0]]
            total = value * first
            for factor, value in terms:
                total = muladd(value, factor, total)
            at(to + place * to_stride + i, FLOAT32).store(total)


def transforms(*, is_mirrored: bool, **panels: View | int) -> Winograd:
    taps = tuple(row[::-1] for row in FILTER) if is_mirrored else FILTER
    to_v, to_u, from_m = (transform(matrix=matrix) for matrix in (INPUT, taps, OUTPUT))
    return Winograd(to_v=to_v, to_u=to_u, from_m=from_m, **panels)


@subroutine
def transform_patch(winograd: Winograd, patch: int, groups: int) -> None:
    """Makes six patches, each with a line for a group of four outputs."""
    line = winograd.line
    for g in range(groups):
        winograd.to_v(winograd.v + g * line, groups * line, patch + OUTPUTS * g * line, line, line)


@subroutine
def multiply_transformed(
    winograd: Winograd, ukernel: IndirectUkernel, m: int, is_first: bool, bias: int,
    a: IndirectA, b: Cursor, groups: int, rows: int, width: int, depth: int,
) -> None:  # fmt: skip
    """Adds a panel's products to the six sums at `m`, each of `rows`. It changes `a` and `b`."""
    c, start, pitch, size = new_table(Cursor, 1), new(Cursor), b.row_stride, depth * b.row_stride
    winograd.to_u(winograd.u, size, b.address, size, size)
    a.count //= PRODUCTS
    for p in range(PRODUCTS):
        sums = aim(c[0], m + p * rows * pitch, pitch, 0).address
        aim(start, bias * (p == _BIAS_PRODUCT) if is_first else sums, 0 if is_first else pitch, 0)
        a.address, b.address = winograd.v + p * groups * winograd.line, winograd.u + p * size
        ukernel(c, start, a, b, rows, width, depth)
        a.lines += a.count


@subroutine
def transform_sums(winograd: Winograd, c: int, m: int, line: int, groups: int) -> None:
    for g in range(groups):
        winograd.from_m(c + OUTPUTS * g * line, line, m + g * line, groups * line, line)
