"""Winograd's F(4, 3): four outputs of a three-tap filter from six products, instead of twelve.

It runs along the first axis of the patch, of the rows and of the depth.
"""

from __future__ import annotations

from collections.abc import Sequence

from aclops.codegen.dsl import (
    FLOAT32, Ptr, Routine, Value, at, lanes_of, loop, muladd, routine, subroutine,
)  # fmt: skip
from aclops.codegen.traced import call

TAPS, OUTPUTS, PRODUCTS = 3, 4, 6

# Interpolation at 0, 1, -1, 2, -2 and infinity.
_INPUT = (
    (4, 0, -5, 0, 1, 0),
    (0, -4, -4, 1, 1, 0),
    (0, 4, -4, -1, 1, 0),
    (0, -2, -1, 2, 1, 0),
    (0, 2, -1, -2, 1, 0),
    (0, 4, 0, -5, 0, 1),
)
_FILTER = (
    (1 / 4, 0, 0),
    (-1 / 6, -1 / 6, -1 / 6),
    (-1 / 6, 1 / 6, -1 / 6),
    (1 / 24, 1 / 12, 1 / 6),
    (1 / 24, -1 / 12, 1 / 6),
    (0, 0, 1),
)
_OUTPUT = (
    (1, 1, 1, 1, 1, 0),
    (0, 1, -1, 2, -2, 0),
    (0, 1, 1, 4, 4, 0),
    (0, 1, -1, 8, -8, 1),
)
# Every output has this product once, so the bias can start there.
_BIAS_PRODUCT = 1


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


def transforms(*, is_mirrored: bool) -> list[Routine]:
    """For the input, the filter and the output."""
    taps = tuple(row[::-1] for row in _FILTER) if is_mirrored else _FILTER
    return [transform(matrix=matrix) for matrix in (_INPUT, taps, _OUTPUT)]


@subroutine
def transform_patch(routines: Ptr, v: int, patch: int, line: int, groups: int) -> None:
    """Makes six patches, each with a line for a group of four outputs."""
    for g in range(groups):
        call(routines[0], v + g * line, groups * line, patch + OUTPUTS * g * line, line, line)


@subroutine
def multiply_transformed(
    routines: Ptr, multiply: int, m: int, is_first: bool, bias: int,
    v: int, v_size: int, row_offsets: Ptr, step_offsets: Ptr, u: int, b: int, pitch: int,
    rows: int, width: int, depth: int, lines: Ptr,
) -> None:  # fmt: skip
    """Adds the products of a panel to the six sums at `m`. `rows` and `depth` are those of one."""
    size, share = depth * pitch, lines[0] // PRODUCTS
    call(routines[1], u, size, b, size, size)
    for p in range(PRODUCTS):
        sums = m + p * rows * pitch
        start = bias * (p == _BIAS_PRODUCT) if is_first else sums
        call(
            multiply, sums, pitch, start, 0 if is_first else pitch,
            v + p * v_size, row_offsets, step_offsets, u + p * size, pitch,
            rows, width, depth, lines + (1 + p * share), share,
        )  # fmt: skip


@subroutine
def transform_sums(routines: Ptr, c: int, m: int, line: int, groups: int) -> None:
    for g in range(groups):
        call(routines[2], c + OUTPUTS * g * line, line, m + g * line, groups * line, line)
