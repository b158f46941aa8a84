"""The path for many queries. An item takes a block of them past all the keys that they see."""

from __future__ import annotations

import math
from functools import reduce
from operator import add

from aclops.codegen.dsl import (
    DType, Plan, Value, Var, View, any_lane, greater, lanes_of, loop, muladd, round_up, routine,
    shuffle, when, where,
)  # fmt: skip
from aclops.kernels.attention.job import AS_COLUMNS, REPEATED, Job, Names, add_step
from aclops.kernels.attention.panels import (
    Panel, key_block_of, key_blocks, panel_step, panel_tile, panels,
)  # fmt: skip
from aclops.kernels.attention.problem import Attention, Statistics
from aclops.kernels.attention.scores import exponential, finite, moved, reciprocal, turned
from aclops.kernels.gemm.blocking import even_share
from aclops.kernels.iter.adapters import Grid

_TOP, _TOTAL = range(2)  # the rows of a panel's state
_BLOCK_BYTES = 192 << 10  # of the queries and their sums, which stay in the L2 cache
_ITEMS = 32


def _weigh(panel: Panel, scores: Grid, count: Value, sums: Grid) -> None:
    """Turns scores into weights, and brings the earlier sums to the new greatest score."""
    state, width = panel.matrix("state", 2), panel.width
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
        panel.update(sums, panel.job.value_size, lambda x: x * factor)


def _finish(panel: Panel) -> None:
    job = panel.job
    state, sums = panel.matrix("state", 2), panel.matrix("sums", job.value_size)
    for row, name, empty in ((_TOP, "top", -math.inf), (_TOTAL, "total", 0)):
        state.at(row, 0).store(where(panel.inside, panel.load(state, row), empty))
        repeated = turned(moved(state, row))._replace(stride=0)
        job.slab(name, panel.head, panel.top).write(repeated, panel.stored, job.repeats)
    factor = reciprocal(panel.load(state, _TOTAL))
    panel.update(sums, job.value_size, lambda x: where(factor == 0, 0, x * factor))
    job.slab("out", panel.head, panel.top).write(turned(sums), panel.stored, job.value_size)


@routine
def _attend(
    item: Value, addresses: Value, words: Value, *, names: Names, dtype: DType, width: int
) -> None:
    job = Job(addresses, words, names, dtype)
    # The last blocks of a causal head take longest, so they go first.
    block, rest = job.blocks - 1 - item % job.blocks, item // job.blocks
    head = rest % job.heads
    top, stored, valid = job.enter_block(rest // job.heads, block)
    for panel in panels(job, width, head, top, stored):
        panel.read_queries()
        state, sums = panel.matrix("state", 2), panel.matrix("sums", job.value_size)
        state.at(_TOP, 0).store(panel.uniform(-math.inf))
        state.at(_TOTAL, 0).store(panel.uniform(0))
        panel.clear(sums, 0, job.value_size)
    for start, keys, values in key_blocks(job, head, top, valid):
        for panel in panels(job, width, head, top, valid):
            tile = job.rows("scores", panel.width * dtype.size)
            with panel.scores(tile, keys, start) as (skip, count):
                weights, sums = moved(tile, skip), panel.matrix("sums", job.value_size)
                _weigh(panel, weights, count, sums)
                left = turned(moved(values, skip))
                panel.multiply(sums, left, weights, job.value_size, count)
    for panel in panels(job, width, head, top, stored):
        _finish(panel)


def add_steps(plan: Plan, problem: Attention, out: View, statistics: Statistics | None) -> None:
    tile, size, (queries, _) = panel_tile(problem), problem.compute.size, problem.typical
    most = max(_BLOCK_BYTES // (size * max(sum(problem.sizes), 64)), 128)
    most = min(most, max(problem.rows // _ITEMS, 64))
    block = round_up(even_share(max(queries, most * problem.packed), most), tile.columns)
    batches, blocks = problem.blocks(block)
    top, total = statistics or (None, None)
    pitch = tile.columns * size
    common = panel_step(problem, tile, block, key_block_of(problem, pitch), pitch)
    add_step(
        plan, problem, _attend, batches * problem.heads * blocks, common.nanoseconds,
        reads=common.reads,
        writes={"out": (out, AS_COLUMNS), "top": (top, REPEATED), "total": (total, REPEATED)},
        numbers={**common.numbers, "blocks": blocks, "repeats": top.shape[-1] if top else 0},
        buffers={
            **common.buffers, "sums": block * problem.sizes[1] * size, "state": block * 2 * size
        },
        name="attention", width=tile.columns,
    )  # fmt: skip
