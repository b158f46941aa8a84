"""Forward substitution with vectors along the columns (trsm), for `triangular_solve`.

It serves the orders of chunked linear attention, which then needs no LAPACK.
"""

from __future__ import annotations

from aclops.codegen.dsl import (
    Fault, In, Out, Plan, Value, Var, View, ceil_div, lanes_of, lesser, loop, muladd, stop_if,
    traced_kernel,
)  # fmt: skip
from aclops.kernels.gemm.formats import up_to

MAX_ORDER = 128  # its solved rows stay in the L1 cache
_VECTORS = 4


@traced_kernel
def _substitute(
    begin: Value, end: Value, x: Out, a: In, b: In, solved: Out, n: Value, columns: Value,
    down: Value, across: Value, pitch: Value, fault: Fault, *, count: int, unit: bool,
) -> None:  # fmt: skip
    """An item is a strip of `count` vectors of one system. Each subtracts two rows at a time."""
    lanes = lanes_of(solved.dtype)
    width, skips = count * lanes, range(0, count * lanes, lanes)
    strips = (columns + (width - 1)) // width
    for item in loop(begin, end):
        system, left = item // strips, item % strips * width
        masks = [up_to(columns - left - s, lanes) for s in skips]
        for top in loop(0, n, 2):
            rows = top, lesser(top + 1, n - 1)  # an odd order solves its last row twice
            places = [system * n * columns + i * pitch + left for i in rows]
            factors = [a + (system * n * n + i * down) for i in rows]
            sums = [
                [Var((b + place + s).load(lanes, m)) for s, m in zip(skips, masks, strict=True)]
                for place in places
            ]
            for first, stop, live in ((0, top, (0, 1)), (top, rows[1], (1,))):
                for j in loop(first, stop):
                    known = [(solved + j * width + s).load(lanes) for s in skips]
                    for r in live:
                        for total, other in zip(sums[r], known, strict=True):
                            total.value = muladd(-factors[r][j * across], other, total.value)
                r = live[0]
                if not unit:
                    stop_if((diagonal := factors[r][rows[r] * across]) == 0, fault, system, 0)
                for total, s, mask in zip(sums[r], skips, masks, strict=True):
                    value = total.value if unit else total.value / diagonal
                    (solved + rows[r] * width + s).store(value)
                    (x + places[r] + s).store(value, mask)


def solve(plan: Plan, x: View, a: View, b: View, *, upper: bool, unit: bool, fault: str) -> None:
    """All are dense batches of matrices, though those of A may be transposed."""
    if upper:
        x, a, b = x.flip(1), a.flip(1).flip(2), b.flip(1)
    (systems, n, columns), lanes = x.shape, lanes_of(x.dtype.compute)
    count = 1 if columns <= lanes else 2 if columns <= 2 * lanes else _VECTORS
    strips = ceil_div(columns, count * lanes)
    plan.launch(
        _substitute, systems * strips, n * (10 + n * count / 8),
        x=x, a=a, b=b, solved=plan.scratch((n, count * lanes), x.dtype.compute, per_worker=True),
        n=n, columns=columns, down=a.strides[1], across=a.strides[2], pitch=x.strides[1],
        fault=fault, count=count, unit=unit, name="substitute",
    )  # fmt: skip
