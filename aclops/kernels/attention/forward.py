"""Flash attention for many queries (prefill): an item takes a block of them past its keys."""

from __future__ import annotations

import math
from functools import reduce
from operator import add

from aclops.codegen.dsl import (
    DType, Fault, Plan, Value, Var, View, any_lane, greater, lanes_of, loop, muladd, round_up,
    shuffle, traced_kernel, when, where,
)  # fmt: skip
from aclops.kernels.attention.arguments import Buffer
from aclops.kernels.attention.dropout import drop, first_bit
from aclops.kernels.attention.launch import AS_COLUMNS, Launch
from aclops.kernels.attention.panels import (
    Panel, PanelArguments, add_panels, key_block_of, key_blocks, panel_tile, panels, score_kernel,
)  # fmt: skip
from aclops.kernels.attention.problem import Attention, Statistics
from aclops.kernels.attention.scores import (
    add_scores, exponential, finite, reciprocal, shifted, transposed,
)  # fmt: skip
from aclops.kernels.gemm.blocking import even_share
from aclops.kernels.iter.adapters import Grid

_TOP, _TOTAL = range(2)  # the rows of a panel's state
_BLOCK_BYTES = 192 << 10  # of the queries and their sums, which stay in the L2 cache
_ITEMS = 32


class _Forward(PanelArguments):
    blocks: Value
    sums: Buffer


def _weigh(panel: Panel[_Forward], scores: Grid, count: Value, sums: Grid) -> None:
    """Turns scores into weights, and brings the earlier sums to the new greatest score."""
    state, width = panel.matrix(panel.args.state, 2), panel.width
    old = panel.load(state, _TOP)
    # Four registers at a time hide the latency of the exponential.
    together = 2 if width <= 2 * lanes_of(old.dtype) else 1
    span, place = together * width, scores.at(0, 0)
    scores.at(count, 0).store(panel.uniform(-math.inf))

    def repeated(x: Value) -> Value:
        return shuffle(x, x, range(span))

    def halves(x: Value) -> list[Value]:
        return [shuffle(x, x, range(start, start + width)) for start in range(0, span, width)]

    top, total = Var(repeated(old)), Var(repeated(panel.uniform(0)))
    for i in loop(0, count * width, span):
        top.value = greater((place + i).load(span), top.value)
    new = reduce(greater, halves(top.value))
    base = repeated(finite(new))
    for i in loop(0, count * width, span):
        weight = exponential((place + i).load(span) - base)
        (place + i).store(weight)
        total.value += weight
    factor, added = exponential(old - finite(new)), reduce(add, halves(total.value))
    state.at(_TOTAL, 0).store(muladd(panel.load(state, _TOTAL), factor, added))
    state.at(_TOP, 0).store(new)
    with when(any_lane((new > old) & (old > -math.inf))):
        panel.update(sums, panel.args.value_size, lambda x: x * factor)


def _finish(panel: Panel[_Forward]) -> None:
    args = panel.args
    state, sums = panel.matrix(args.state, 2), panel.matrix(args.sums, args.value_size)
    for row, to, empty in ((_TOP, args.top, -math.inf), (_TOTAL, args.total, 0)):
        state.at(row, 0).store(where(panel.inside, panel.load(state, row), empty))
        repeated = transposed(shifted(state, row))._replace(stride=0)
        args.statistic(to, panel.head, panel.top).write(repeated, panel.stored)
    factor = reciprocal(panel.load(state, _TOTAL))
    panel.update(sums, args.value_size, lambda x: where(factor == 0, 0, x * factor))
    panel.write(args.out, sums)


@traced_kernel
def _attend(
    begin: Value, end: Value, args: _Forward, fault: Fault, *, dtype: DType, width: int
) -> None:
    args = args.load(dtype)
    args.fault = fault
    for block, head, number in args.items(begin, end, 3):
        # The last blocks of a causal head take longest, so they go first.
        top, stored, valid = args.enter_block(number, args.blocks - 1 - block, args.block)
        args.first_bit, firsts = first_bit(args), args.first_statistics(head)
        for panel in panels(args, width, head, top, stored):
            panel.read_queries()
            state, sums = panel.matrix(args.state, 2), panel.matrix(args.sums, args.value_size)
            for row, first in zip((_TOP, _TOTAL), firsts, strict=True):
                state.at(row, 0).store(first.spread(width))
            panel.clear(sums, 0, args.value_size)
        for start in key_blocks(args, head, top, valid):
            for panel in panels(args, width, head, top, valid):
                tile = panel.matrix(args.scores, 0)
                with panel.scores(tile, start) as (skip, count):
                    weights, sums = shifted(tile, skip), panel.matrix(args.sums, args.value_size)
                    _weigh(panel, weights, count, sums)
                    drop(panel, weights, start + skip, count)
                    left = transposed(shifted(args.value_rows, skip))
                    panel.multiply(sums, left, weights, args.value_size, count)
        for panel in panels(args, width, head, top, stored):
            _finish(panel)


def add_steps(plan: Plan, problem: Attention, out: View, statistics: Statistics | None) -> None:
    tile, size, (queries, _) = panel_tile(problem), problem.compute.size, problem.typical
    most = max(_BLOCK_BYTES // (size * max(sum(problem.sizes), 64)), 128)
    most = min(most, max(problem.rows // _ITEMS, 64))
    block = round_up(even_share(max(queries, most * problem.packed), most), tile.columns)
    batches, blocks = problem.blocks(block)
    launch, pitch = Launch(plan, problem), tile.columns * size
    keys = key_block_of(problem, pitch)
    nanoseconds = add_panels(launch, tile, block, keys, pitch, score_kernel(problem))
    launch.results(AS_COLUMNS, out, statistics)
    launch.set(blocks=blocks)
    count = block // tile.columns
    launch.buffers(pitch, sums=count * problem.sizes[1], state=count * 2)
    launch.run(
        _attend, _Forward, (blocks, problem.heads, batches), nanoseconds, name="attention",
        fault=add_scores(launch), width=tile.columns,
    )  # fmt: skip
