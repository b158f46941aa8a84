"""The path for many queries. An item takes a block of them past all the keys that they see."""

from __future__ import annotations

import math

from aclops.codegen.control import Var, loop, when
from aclops.codegen.system import zero_bytes
from aclops.codegen.traced import routine
from aclops.codegen.value import Value
from aclops.codegen.vector import any_lane, greater, mad, where
from aclops.core.dtypes import DType
from aclops.core.plan import Plan, round_up
from aclops.core.view import View
from aclops.kernels.adapters import Grid
from aclops.kernels.attention.job import AS_COLUMNS, REPEATED, Job, Names, add_step
from aclops.kernels.attention.panels import Panel, key_blocks, panel_step, panel_tile, panels
from aclops.kernels.attention.problem import Attention, Statistics
from aclops.kernels.attention.scores import exponential, finite, moved, multiply, reciprocal, turned
from aclops.kernels.gemm.blocking import even_share

_TOP, _TOTAL = range(2)  # the rows of a panel's state
_BLOCK_BYTES = 192 << 10  # of the queries and their sums, which stay in the L2 cache
_KEY_BLOCK = 96
_ITEMS = 32


def _weigh(panel: Panel, scores: Grid, count: Value, sums: Grid) -> None:
    """Turns scores into weights, and brings the earlier sums to the new greatest score."""
    state = panel.matrix("state", 2)
    olds = panel.load(state, _TOP)
    tops = [Var(old) for old in olds]
    for row in loop(0, count):
        for top, score in zip(tops, panel.load(scores, row), strict=True):
            top.value = greater(score, top.value)
    news = [top.value for top in tops]
    bases, totals = [finite(new) for new in news], [Var(zero) for zero in panel.uniform(0)]
    for row in loop(0, count):
        for place, base, total in zip(panel.places(scores, row), bases, totals, strict=True):
            weight = exponential(place.load(panel.lanes) - base)
            place.store(weight)
            total.value += weight
    factors = [exponential(old - base) for old, base in zip(olds, bases, strict=True)]
    added = [total.value for total in totals]
    panel.store(state, _TOTAL, list(map(mad, panel.load(state, _TOTAL), factors, added)))
    panel.store(state, _TOP, news)
    rises = [(new > old) & (old > -math.inf) for old, new in zip(olds, news, strict=True)]
    with when(any_lane(sum(rises[1:], rises[0]))):
        panel.update(sums, panel.job.value_size, lambda x, factor: x * factor, factors)


def _finish(panel: Panel) -> None:
    job, inside = panel.job, panel.below(panel.valid)
    state, sums = panel.matrix("state", 2), panel.matrix("sums", job.value_size)
    for row, name, empty in ((_TOP, "top", -math.inf), (_TOTAL, "total", 0)):
        found = zip(inside, panel.load(state, row), strict=True)
        panel.store(state, row, [where(is_inside, x, empty) for is_inside, x in found])
        repeated = turned(moved(state, row))._replace(stride=0)
        job.slab(name, panel.head, panel.top).write(repeated, panel.stored, job.repeats)
    factors = [reciprocal(total) for total in panel.load(state, _TOTAL)]
    panel.update(sums, job.value_size, lambda x, factor: where(factor == 0, 0, x * factor), factors)
    job.slab("out", panel.head, panel.top).write(turned(sums), panel.stored, job.value_size)


@routine
def _attend(
    item: Value, addresses: Value, words: Value, *, names: Names, dtype: DType, vectors: int
) -> None:
    job = Job(addresses, words, names, dtype)
    # The last blocks of a causal head take longest, so they go first.
    block, rest = job.blocks - 1 - item % job.blocks, item // job.blocks
    head = rest % job.heads
    top, stored, valid = job.enter_block(rest // job.heads, block)
    for panel in panels(job, vectors, head, top, stored):
        panel.read_queries()
        state, sums = panel.matrix("state", 2), panel.matrix("sums", job.value_size)
        panel.store(state, _TOP, panel.uniform(-math.inf))
        panel.store(state, _TOTAL, panel.uniform(0))
        zero_bytes(sums.at(0, 0), sums.row_stride * job.value_size)
    for start, keys, values in key_blocks(job, head, top, valid):
        for panel in panels(job, vectors, head, top, valid):
            tile = job.rows("scores", panel.width * dtype.size)
            with panel.scores(tile, keys, start) as (skip, count):
                weights, sums = moved(tile, skip), panel.matrix("sums", job.value_size)
                _weigh(panel, weights, count, sums)
                left = turned(moved(values, skip))
                multiply(job.product, sums, left, weights, job.value_size, panel.width, count)
    for panel in panels(job, vectors, head, top, stored):
        _finish(panel)


def add_steps(plan: Plan, problem: Attention, out: View, statistics: Statistics | None) -> None:
    tile, size, (queries, _) = panel_tile(problem), problem.compute.size, problem.typical
    most = _BLOCK_BYTES // (size * max(sum(problem.sizes), 64))
    most = min(most, max(problem.rows // _ITEMS, 64))
    block = round_up(even_share(max(queries, most * problem.packed), most), tile.columns)
    batches, blocks = problem.blocks(block)
    top, total = statistics or (None, None)
    common = panel_step(problem, tile, block, _KEY_BLOCK, tile.columns * size)
    add_step(
        plan, problem, _attend, batches * problem.heads * blocks, common.nanoseconds,
        reads=common.reads,
        writes={"out": (out, AS_COLUMNS), "top": (top, REPEATED), "total": (total, REPEATED)},
        numbers={**common.numbers, "blocks": blocks, "repeats": top.shape[-1] if top else 0},
        buffers={
            **common.buffers, "sums": block * problem.sizes[1] * size, "state": block * 2 * size
        },
        name="attention", vectors=tile.vectors,
    )  # fmt: skip
