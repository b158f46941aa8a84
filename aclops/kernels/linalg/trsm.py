"""Forward substitution with vectors along the columns (trsm), for systems and inverses."""

from __future__ import annotations

from aclops.codegen.dsl import (
    Fault, In, Out, Plan, Value, View, ceil_div, lanes_of, loop, stop_if, traced_kernel,
)  # fmt: skip
from aclops.kernels.elementwise.copy import dense
from aclops.kernels.gemm.formats import up_to
from aclops.kernels.linalg.rows import Panel, Row, nanoseconds, tiles

_CACHED_ORDER = 128  # a larger A is read along its rows, in the compute type


@traced_kernel
def _substitute(
    begin: Value, end: Value, x: Out, a: In, b: In, solved: Out, n: Value, columns: Value,
    down: Value, across: Value, pitch: Value, fault: Fault, *, vectors: int, unit: bool,
) -> None:  # fmt: skip
    """An item is a strip of the columns of one system."""
    panel = Panel(solved, vectors)
    skips, strips = range(0, panel.width, panel.lanes), (columns + (panel.width - 1)) // panel.width

    def solve_strip(system: Value, left: Value) -> None:
        parts = [
            (system * n * columns + left + s, up_to(columns - left - s, panel.lanes)) for s in skips
        ]
        matrix = a + system * n * n

        def read(i: Value) -> Row:
            return [(b + (i * pitch + place)).load(panel.lanes, mask) for place, mask in parts]

        def finish(i: Value, row: Row) -> Row:
            if not unit:
                stop_if((diagonal := matrix[i * (down + across)]) == 0, fault, system, 0)
                row = [value / diagonal for value in row]
            for value, (place, mask) in zip(row, parts, strict=True):
                (x + (i * pitch + place)).store(value, mask)
            return row

        for tile in tiles(panel, 0, n, lambda i: matrix + i * down, across):
            tile.take(0, tile.top)
            tile.store(read, finish)

    for item in loop(begin, end):
        solve_strip(item // strips, item % strips * panel.width)


def solve(plan: Plan, x: View, a: View, b: View, *, upper: bool, unit: bool, fault: str) -> None:
    """All are dense batches of matrices, though those of A may be transposed."""
    (systems, n, columns), dtype = x.shape, x.dtype.compute
    a, lanes = dense(plan, a, dtype) if n > _CACHED_ORDER else a, lanes_of(dtype)
    if upper:
        x, a, b = x.flip(1), a.flip(1).flip(2), b.flip(1)
    vectors = 1 if columns <= lanes else 2 if columns <= 4 * lanes else 3
    plan.launch(
        _substitute, systems * ceil_div(columns, vectors * lanes), nanoseconds(n, n / 2, vectors),
        x=x, a=a, b=b, solved=plan.scratch((n, vectors * lanes), dtype, per_worker=True),
        n=n, columns=columns, down=a.strides[1], across=a.strides[2], pitch=x.strides[1],
        fault=fault, vectors=vectors, unit=unit, name="substitute", flops=x.size * n,
    )  # fmt: skip
