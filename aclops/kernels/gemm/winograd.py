"""Winograd's F(4, 3): four outputs of a three-tap filter from six products, instead of twelve."""

from __future__ import annotations

from collections.abc import Sequence

from aclops.codegen.control import loop
from aclops.codegen.pointer import at
from aclops.codegen.target import lanes_of
from aclops.codegen.traced import Routine, routine
from aclops.codegen.value import Value
from aclops.codegen.vector import mad
from aclops.core.dtypes import FLOAT32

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
BIAS_PRODUCT = 1


@routine
def transform(
    to: Value, to_stride: Value, source: Value, stride: Value, count: Value, *,
    matrix: Sequence[Sequence[float]],
) -> None:  # fmt: skip
    """Multiplies a stack of arrays by a matrix. Strides and `count` are whole vectors of floats."""
    lanes = lanes_of(FLOAT32)
    for i in loop(0, count, lanes):
        values = [
            (at(source, FLOAT32) + (k * stride + i)).load(lanes) for k in range(len(matrix[0]))
        ]
        for place, row in enumerate(matrix):
            (first, value), *terms = [term for term in zip(row, values, strict=True) if term[0]]
            total = value * first
            for factor, value in terms:
                total = mad(value, factor, total)
            (at(to, FLOAT32) + (place * to_stride + i)).store(total)


def transforms() -> list[Routine]:
    """For the input, the filter and the output."""
    return [transform(matrix=matrix) for matrix in (_INPUT, _FILTER, _OUTPUT)]
