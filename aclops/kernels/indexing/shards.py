"""Looks rows up in a part of a table."""

from __future__ import annotations

from aclops.codegen.dsl import (
    INT64, UINT8, DType, Plan, Value, View, copy_bytes, either, loop, routine, zero_bytes,
)  # fmt: skip
from aclops.kernels.elementwise.copy import dense, dense_output
from aclops.kernels.elementwise.map import BYTE_COST
from aclops.kernels.spans import add_span, integers, pointers


@routine
def copy_or_clear(
    begin: Value, end: Value, addresses: Value, sizes: Value, fault: Value, *, index: DType
) -> None:
    table, indices, start, out = pointers(addresses, UINT8, index, INT64, UINT8)
    rows, pitch, size = integers(sizes, 3)
    for k in loop(begin, end):
        number = indices[k].to(INT64)
        row = number - start[0]
        for is_here in either((number >= start[0]) & (row >= 0) & (row < rows)):
            if is_here:
                copy_bytes(out + k * size, table + row * pitch, size)
            else:
                zero_bytes(out + k * size, size)


def look_up(plan: Plan, out: View, table: View, indices: View, start: View) -> None:
    """Row `index - start` for each index, or zeros where the table has none."""
    table = table if table.select(0, 0).is_contiguous else dense(plan, table)
    size, pitch = (n * table.dtype.size for n in (out.size // indices.size, table.strides[0]))
    reads = [table, dense(plan, indices), dense(plan, start, INT64)]
    with dense_output(plan, out) as rows:
        body, sizes = copy_or_clear(index=indices.dtype), [table.shape[0], pitch, size]
        add_span(plan, body, indices.size, 8 + 4 * size * BYTE_COST, reads, [rows], sizes)
