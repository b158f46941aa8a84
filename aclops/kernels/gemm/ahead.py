"""Lists the cache lines that will be needed next, for the micro-kernel to fetch as it multiplies.

Packing on its own waits for memory most of the time. This hides that wait behind arithmetic.
"""

from __future__ import annotations

from aclops.codegen.pointer import Ptr
from aclops.codegen.system import address_of
from aclops.codegen.traced import subroutine
from aclops.kernels.gemm.panels import INNER, IS_LARGE, LENGTH, MIDDLE, OUTER

MAX_LINES = 6144


@subroutine
def list_lines(
    lines: Ptr, count: int, tensor: Ptr, facts: Ptr,
    first: int, outers: int, second: int, middles: int, third: int, columns: int,
) -> int:  # fmt: skip
    """Adds a block, given as to `pack`, to `count` lines, and gives the new count."""
    outers = min(first + outers, facts[LENGTH]) - max(first, 0)
    outer, middle, inner = facts[OUTER], facts[MIDDLE], facts[INNER]
    origin = address_of(tensor) + max(first, 0) * outer + second * middle + third * inner
    if 0 < middle < inner:
        middle, middles, inner, columns = inner, columns, middle, middles
    if not (facts[IS_LARGE] and 0 < inner <= 16):
        return count
    for i in range(outers):
        for j in range(middles):
            start = origin + i * outer + j * middle
            line, stop = start & -64, start + columns * inner
            while line < stop and count < MAX_LINES:
                lines[count] = line
                line, count = line + 64, count + 1
    return count
