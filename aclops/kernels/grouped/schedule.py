"""Checks the group list of a grouped GEMM at launch, and cuts the groups into units of work."""

from __future__ import annotations

from typing import Any, NamedTuple

from aclops.codegen.dsl import (
    INT64, Fault, In, Out, Plan, Struct, Table, Value, Var, View, assign, greater, index, lesser,
    loop, stop_if, struct_at, subroutine, traced_kernel, when, where,
)  # fmt: skip
from aclops.codegen.structs import kind_of
from aclops.core.sizes import apply
from aclops.kernels.elementwise.copy import dense

NO_GROUP = -1
_STREAMED_SUMS = 1 << 14  # of a unit. More would leave the L2 cache.


class Groups(NamedTuple):
    """How the rows of a product fall into groups. Without a list there is one."""

    listed: View | None = None
    has_counts: bool = False  # else the list has their running sums
    cuts_depth: bool = False  # each group has all the rows, and its own part of the depth

    @property
    def number(self) -> int:
        return self.listed.size if self.listed else 1


class RowBlock(Struct):
    """Rows of one group. Its units have the same rows, and `width` columns each."""

    unit: int  # the number of its first
    group: int
    top: int
    height: int
    first: int  # the range of its depth
    stop: int
    width: int


class Cuts(Struct):
    rows: Any
    columns: Any
    depth: Any
    mc: Any
    few_rows: Any  # so many are streamed
    nc: Any
    streamed_nc: Any
    nr: Any  # divides each width
    least_units: Any


def _shares(total: Value, most: Value, unit: Value | int) -> Value:
    """The length of near-equal parts, in whole units."""
    parts = greater((total + most - 1) // most, 1)
    share: Value = (total + parts * unit - 1) // (parts * unit) * unit
    return greater(share, unit)


@traced_kernel
def _schedule(
    begin: Value, end: Value, listed: In | None, count: Value, cuts: Cuts, table: Out,
    fault: Fault, *, has_counts: bool, cuts_depth: bool, mr: int,
) -> None:  # fmt: skip
    """The table starts with the numbers of blocks and of units, and then has the blocks."""
    blocks, used, done = struct_at(table + 2, RowBlock), Var(0), Var(0)
    length = cuts.depth if cuts_depth else cuts.rows

    def add(group: Value | int, top: Value, stop: Value, start: Value | int, k: Value) -> None:
        height = lesser(_shares(stop - top, cuts.mc, mr), cuts.mc)
        for row in loop(top, stop, height):
            assign(blocks[used.value], 0, group, row, lesser(height, stop - row), start, k, 0)
            used.value += 1

    for group in loop(0, count):
        start, entry = done.value, length if listed is None else listed[group].to(INT64)
        least, most = (0, length - start) if has_counts else (start, length)
        stop_if((entry < least) | (entry > most), fault, entry, group)
        done.value = stop = start + entry if has_counts else entry
        if cuts_depth:
            add(group, 0 * stop, cuts.rows, start, stop)
        else:
            add(group, start, stop, 0, cuts.depth)
    parts = cuts.least_units // greater(used.value, 1) + 1
    if not cuts_depth:
        with when(done.value < length):
            add(NO_GROUP, done.value, length, 0, cuts.depth)
    done.value, share = 0, (cuts.columns + parts - 1) // parts
    for number in loop(0, used.value):
        block = blocks[number]
        streamed = lesser(cuts.streamed_nc, index(_STREAMED_SUMS) // block.height)
        widest = where(block.height <= cuts.few_rows, streamed, cuts.nc)
        block.unit, block.width = done.value, _shares(cuts.columns, lesser(widest, share), cuts.nr)
        done.value += (cuts.columns + block.width - 1) // block.width
    table[0], table[1] = used.value, done.value


def schedule(plan: Plan, groups: Groups, cuts: Cuts, mr: int) -> View:
    """The table of blocks. The widths of `cuts` are multiples of its `nr`."""
    rows, count, listed = cuts.rows, groups.number, groups.listed
    most = (count if groups.cuts_depth else 1) * (rows // cuts.mc + 1)
    most += 0 if groups.cuts_depth else apply(min, count, rows)
    table = plan.scratch((2 + most * kind_of(RowBlock).words,), INT64)
    name, limit = listed.name if listed else "", "depth" if groups.cuts_depth else "rows"
    plan.launch(
        _schedule, 1, 30 + 10 * count, listed=listed and dense(plan, listed), count=count,
        cuts=cuts, table=table, has_counts=groups.has_counts, cuts_depth=groups.cuts_depth, mr=mr,
        fault=f"{name} has {{0}} at index {{1}}, but the groups must follow each other, and end "
        f"within the {limit} of the left operand",
        name="read the groups",
    )  # fmt: skip
    return table


@subroutine
def block_of(blocks: Table[RowBlock], count: int, unit: int) -> int:
    """The number of the block that has this unit."""
    low, high = 0, count
    while high - low > 1:
        middle = (low + high) >> 1
        if blocks[middle].unit <= unit:
            low = middle
        else:
            high = middle
    return low
