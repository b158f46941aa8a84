"""The grouped GEMM, for grouped_matmul and its fused forms.

A first step reads the group list. In the second, each unit of work streams or packs its group's
weights, as the number of its rows suggests. The weights of an empty group are never read.
"""

from __future__ import annotations

from collections.abc import Sequence

from aclops.codegen.dsl import (
    INT32, UINT8, DType, Fault, In, Plan, Struct, Table, ThreadBuffer, View, ceil_div, count_of,
    kernel, lanes_of, pointer, round_up, struct_at, zero_bytes,
)  # fmt: skip
from aclops.core.sizes import apply
from aclops.kernels.elementwise.copy import dense, unbroadcast
from aclops.kernels.gemm.epilogue import Epilogue
from aclops.kernels.gemm.formats import GRANULE
from aclops.kernels.gemm.pack import LineList
from aclops.kernels.grouped import streamed
from aclops.kernels.grouped.packed import MC, Packing, choose_tiles, multiply_packed, plan_packing
from aclops.kernels.grouped.schedule import NO_GROUP, Cuts, Groups, RowBlock, block_of, schedule
from aclops.kernels.grouped.stacks import (
    Matrices, Results, Stack, StackedWeights, WeightMatrices, element, matrices, weight_matrices,
)  # fmt: skip
from aclops.kernels.grouped.streamed import Streaming, multiply_few, plan_streaming
from aclops.kernels.iter.expression import Expression

# Up to so many rows are streamed, by whether the weights have contiguous columns and x is int8.
_FEW_ROWS = {(False, False): 16, (False, True): 6, (True, False): 16, (True, True): 12}
_DECODED_ROWS = 8  # each pass decodes quantised weights again
_UNITS = 4  # for each thread, at least
_BYTE_COST, _VECTOR_COST = 0.05, 0.2


class _Job(Struct):
    x: Matrices
    b: WeightMatrices
    factors: Table[Matrices]  # the scales and the offsets
    results: Results
    columns: int
    items: int
    few_rows: int


@kernel
def multiply_groups(
    begin: int, end: int, table: In, job: _Job, few: Streaming, many: Packing,
    buffer: ThreadBuffer, fault: Fault,
) -> None:  # fmt: skip
    """The items share the units evenly, however many the data gives."""
    blocks, lines = struct_at(table + 2, RowBlock), struct_at(buffer, LineList)
    x, b, factors, results = job.x, job.b, job.factors, job.results
    out = results.operands[count_of(results.operands) - 1]
    for unit in range(begin * table[1] // job.items, end * table[1] // job.items):
        block = blocks[block_of(blocks, table[0], unit)]
        left = (unit - block.unit) * block.width
        width = min(block.width, job.columns - left)
        if block.group == NO_GROUP:
            for row in range(block.top, block.top + block.height):
                zero_bytes(pointer(element(out, 0, row, left), UINT8), width * out.column_stride)
        elif block.height <= job.few_rows:
            multiply_few(few, block, left, width, x, b, factors, results, fault)
        else:
            multiply_packed(many, block, left, width, x, b, factors, results, lines, fault)


def alike(plan: Plan, stack: Stack, axis: int = 2) -> Stack:
    """With one layout, which is contiguous on the axis. Other axes may still broadcast."""
    first = stack[0]
    is_ready = first.strides[axis] == 1 or first.shape[axis] == 1
    if is_ready and all(view.strides[1:] == first.strides[1:] for view in stack):
        return stack

    def copied(view: View) -> View:
        lines = view.move(axis, 2)
        once = unbroadcast(lines) if len(stack) == 1 else lines
        once = dense(plan, once.expand((*once.shape[:2], lines.shape[2])))
        return once.expand(lines.shape).move(2, axis)

    with plan.together():
        return [copied(view) for view in stack]


def _few_rows(groups: Groups, weights: StackedWeights, x: View) -> int:
    if groups.cuts_depth or weights.group % GRANULE or not x.shape[1]:
        return 0
    return (
        _DECODED_ROWS if weights.scales else _FEW_ROWS[bool(weights.by_columns), x.dtype.is_integer]
    )


def _results(
    plan: Plan, out: View, sums: DType, finish: Expression, sources: Sequence[Stack]
) -> Results:
    expanded = [[view.expand((view.shape[0], *out.shape[1:])) for view in s] for s in sources]
    stacks = [alike(plan, s) if s[0].strides[2] or len(s) > 1 else s for s in expanded]
    epilogue = Epilogue(finish, [stack[0] for stack in stacks], is_integer=sums is INT32)
    assert epilogue.sums(out) is sums
    operands = [*map(matrices, stacks), matrices([out], written=True)]
    return Results(operands=operands, epilogue=epilogue.routine(out, -1), size=sums.size)


def grouped_product(
    plan: Plan, out: View, x: View, weights: StackedWeights, groups: Groups, finish: Expression,
    sources: Sequence[Stack] = (),
) -> None:  # fmt: skip
    """out = finish(x @ weights, *sources) in each group, and zeros in the rows of none.

    The output has rank 3 and contiguous rows, and the sources broadcast to it. The weights are
    contiguous as they say. Sums are int32 if x is int8.
    """
    (rows, depth), columns = x.shape, out.shape[2]
    if not out.size:
        return
    sums = INT32 if x.dtype.is_integer else out.dtype.compute
    if weights.scales and not weights.group:  # it is the same for a whole sum
        then, sources = finish, [weights.scales, *sources]
        finish = lambda total, scale, *rest: then(total * scale.to(sums), *rest)  # noqa: E731
        weights = weights._replace(scales=[plan.constant(1, sums).expand((1, 1, columns))])
    with plan.scope():
        scales, offsets = (s and alike(plan, s) for s in (weights.scales, weights.offsets))
        weights = weights._replace(scales=scales, offsets=offsets)
        few, tiles = _few_rows(groups, weights, x), choose_tiles(x, weights, columns, sums)
        is_packed = rows > few and not (few and scales and weights.strips)
        nc = round_up(apply(min, columns, streamed.NC), tiles.unit)
        cuts = Cuts(
            rows=rows, columns=columns, depth=depth, mc=MC if is_packed else few, few_rows=few,
            nc=tiles.nc, streamed_nc=nc, nr=tiles.unit, least_units=_UNITS * (plan.workers - 1),
        )  # fmt: skip
        x = alike(plan, [x.unsqueeze(0)])[0].select(0, 0) if few else x
        table = schedule(plan, groups, cuts, tiles.tile.rows if is_packed else 1)
        active = groups.number if groups.cuts_depth else apply(min, groups.number, rows)
        items = (active + rows // MC) * ceil_div(columns, tiles.nc) + cuts.least_units
        job = _Job(
            x=matrices([x.unsqueeze(0)]), b=weight_matrices(weights), columns=columns, items=items,
            factors=[matrices(stack or weights.data) for stack in (scales, offsets) if scales],
            results=_results(plan, out, sums, finish, sources), few_rows=few,
        )  # fmt: skip
        cost = rows * depth * columns * _VECTOR_COST / lanes_of(sums)
        cost += (out.size + active * weights.first.data.size) * sums.size * _BYTE_COST
        plan.launch(
            multiply_groups, items, 20 + cost / items, table=table, job=job,
            few=plan_streaming(plan, x, weights, sums, apply(min, rows, few), nc) if few else None,
            many=plan_packing(plan, x, weights, tiles, columns) if is_packed else None,
            name="grouped product", flops=2 * rows * depth * columns,
        )  # fmt: skip
