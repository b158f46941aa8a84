"""The gradients. The weights are computed again, tile by tile, from the statistics.

An item takes one key head, so it alone adds to that head's gradients. With few heads, the blocks of
queries are dealt out to several parts, whose sums are added afterwards.
"""

from __future__ import annotations

from typing import NamedTuple

from aclops.codegen.dsl import (
    DType, Plan, Value, Var, View, ceil_div, greater, lanes_of, lesser, loop, muladd, round_up,
    routine, when, where, zero_bytes,
)  # fmt: skip
from aclops.kernels.attention.bias_gradient import bias_gradient, store_slopes
from aclops.kernels.attention.job import AS_COLUMNS, AS_ROWS, Job, Names, add_step, pitch_of
from aclops.kernels.attention.padding import fill_padding
from aclops.kernels.attention.panels import (
    Panel, key_block_of, key_blocks, panel_step, panel_tile, panels,
)  # fmt: skip
from aclops.kernels.attention.problem import Attention, Statistics
from aclops.kernels.attention.scores import (
    exponential, finite, moved, multiply_ragged, ragged_numbers, reciprocal, turned,
)  # fmt: skip
from aclops.kernels.elementwise.copy import zero
from aclops.kernels.gemm.epilogue import PLAIN
from aclops.kernels.gemm.ukernel import best_tile
from aclops.kernels.iter.adapters import Grid

_BASE, _FACTOR, _MEAN = range(3)  # the rows of a panel's state
_MOST_QUERIES, _MOST_KEYS = 128, 96  # of a block
_ITEMS = 16


class Gradients(NamedTuple):
    """Each is shaped like its tensor in the problem, but has 1 where the bias is broadcast."""

    query: View
    key: View
    value: View
    bias: View | None = None


def _scales(job: Job) -> tuple[Value, Value]:
    """The factors of the slopes and of their sums. The slopes are also the bias's gradient."""
    is_early = job.scales_bias != 0
    return where(is_early, job.scale, 1), where(is_early, 1, job.scale)


def _start(panel: Panel) -> None:
    job, state = panel.job, panel.matrix("state", 3)
    panel.read_queries()
    gradient = panel.matrix("gradient_panels", job.value_size)
    out = job.rows("out_panel", gradient.row_stride)
    for name, to, rows in (
        ("gradient", gradient, job.value_size), ("out", out, job.value_size),
        ("top", moved(state, _BASE), 1), ("total", moved(state, _FACTOR), 1),
    ):  # fmt: skip
        panel.read(job.slab(name, panel.head, panel.top), to, rows)
    panel.update(moved(state, _BASE), 1, finite)
    panel.update(moved(state, _FACTOR), 1, reciprocal)
    # The weighted mean of the weights' gradients is the result times its gradient.
    mean = Var(panel.uniform(0))
    for row in loop(0, job.value_size):
        mean.value = muladd(panel.load(gradient, row), panel.load(out, row), mean.value)
    state.at(_MEAN, 0).store(mean.value)
    panel.clear(panel.matrix("query_sums", job.key_size), 0, job.key_size)


def _differentiate(panel: Panel, weights: Grid, slopes: Grid, count: Value) -> None:
    """Turns scores into weights, and the gradients of the weights into those of the scores."""
    state = panel.matrix("state", 3)
    base, factor, mean = (panel.load(state, row) for row in (_BASE, _FACTOR, _MEAN))
    scale = _scales(panel.job)[0].spread(panel.width)
    offset = -mean * scale
    for row in loop(0, count):
        weight = exponential(panel.load(weights, row) - base) * factor
        weights.at(row, 0).store(weight)
        slopes.at(row, 0).store(weight * muladd(panel.load(slopes, row), scale, offset))


def _visit(panel: Panel, start: Value, keys: Grid, values: Grid, rows: Value) -> Value:
    """Fills the panel's columns of the weights and slopes. Gives how many keys it saw."""
    job, left = panel.job, panel.number * panel.width
    weights, slopes = (moved(job.rows(n, job.score_pitch), 0, left) for n in ("scores", "slopes"))
    first, stop = Var(0), Var(0)
    with panel.scores(weights, keys, start) as (skip, count):
        first.value, stop.value, own = skip, skip + count, moved(slopes, skip)
        a, b = moved(values, skip), panel.matrix("gradient_panels", job.value_size)
        panel.multiply(own, a, b, count, job.value_size, adds=False)
        _differentiate(panel, moved(weights, skip), own, count)
        sums, a = panel.matrix("query_sums", job.key_size), turned(moved(keys, skip))
        panel.multiply(sums, a, own, job.key_size, count)
        store_slopes(panel, own, start + skip, count)
    for matrix in (weights, slopes):
        panel.clear(matrix, 0, first.value)
        panel.clear(matrix, stop.value, rows)
    return stop.value - first.value


def _finish(panel: Panel) -> None:
    job, sums = panel.job, panel.matrix("query_sums", panel.job.key_size)
    panel.update(sums, job.key_size, lambda x: where(panel.inside, x * _scales(job)[1], 0))
    job.slab("grad_query", panel.head, panel.top).write(turned(sums), panel.stored, job.key_size)


def _block(job: Job, width: int, head: Value, top: Value) -> None:
    stored, valid = job.counts(top, job.block)
    queries, gradients = (
        job.rows("query_rows", job.key_pitch),
        job.rows("gradient_rows", job.value_pitch),
    )
    job.slab("query_again", head, top).read(queries, valid, job.key_size)
    job.slab("gradient_again", head, top).read(gradients, valid, job.value_size)
    for panel in panels(job, width, head, top, stored):
        _start(panel)
    last = job.seen(top, valid)[1]
    for start, keys, values in key_blocks(job, head, top, valid):
        rows, first, stop = lesser(last - start, job.key_block), Var(valid), Var(0)
        for panel in panels(job, width, head, top, valid):
            with when(_visit(panel, start, keys, values, rows) > 0):
                first.value = lesser(first.value, panel.top - top)
                stop.value = panel.top - top + panel.valid
        depth = greater(stop.value - first.value, 0)
        for name, left, right in (("key", "slopes", queries), ("value", "scores", gradients)):
            sums = moved(job.rows(f"{name}_sums", right.row_stride), start)
            a, b = moved(job.rows(left, job.score_pitch), 0, first.value), moved(right, first.value)
            multiply_ragged(job, name, sums, a, b, rows, getattr(job, f"{name}_size"), depth)
    for panel in panels(job, width, head, top, stored):
        _finish(panel)


@routine
def _backward(
    item: Value, addresses: Value, words: Value, *, names: Names, dtype: DType, width: int
) -> None:
    job, lanes = Job(addresses, words, names, dtype), lanes_of(dtype)
    key_heads = job.heads // job.key_group
    head, number = item % key_heads, item // key_heads
    job.enter(number)
    keys, values = job.rows("key_sums", job.key_pitch), job.rows("value_sums", job.value_pitch)
    for sums in (keys, values):
        zero_bytes(sums.at(0, 0), job.keys.room * sums.row_stride)
    blocks = (job.queries.room + job.block - 1) // job.block
    for unit in loop(number // job.sequences, job.key_group * blocks, job.parts):
        _block(job, width, head * job.key_group + unit // blocks, unit % blocks * job.block)
    for row in loop(0, job.keys.length):
        for i in loop(0, job.key_size, lanes):
            keys.at(row, i).store(keys.at(row, i).load(lanes) * _scales(job)[1])
    job.slab("grad_key", head, 0).write(keys, job.keys.room, job.key_size)
    job.slab("grad_value", head, 0).write(values, job.keys.room, job.value_size)


def attend_backward(
    plan: Plan, problem: Attention, gradient: View, out: View, statistics: Statistics, to: Gradients
) -> None:
    """`out` and the statistics are those of `attend`. Keys and values have the same heads."""
    tile, compute, (key_size, value_size) = panel_tile(problem), problem.compute, problem.sizes
    queries, heads = problem.typical[0], problem.sequences * problem.key.shape[-3]
    if not (value_size and queries and heads):
        for view in to[:3]:
            zero(plan, view.select(0, 0) if problem.packed else view)
        if to.bias:
            zero(plan, to.bias)
        return
    block = round_up(_MOST_QUERIES if problem.packed else min(queries, _MOST_QUERIES), tile.columns)
    units = problem.group * ceil_div(queries, block)
    parts = 1 if problem.packed else max(min(_ITEMS // heads, units // 2), 1)
    score_pitch, keys = pitch_of(block, compute), problem.key.shape[-2]
    key_block = min(key_block_of(problem, 2 * tile.columns * compute.size), _MOST_KEYS)
    common = panel_step(problem, tile, block, key_block, score_pitch)
    numbers = {**common.numbers, "parts": parts, "score_pitch": score_pitch}
    numbers["scales_bias"] = bool(problem.bias) and problem.scales_bias
    for name, size in (("key", key_size), ("value", value_size)):
        numbers |= ragged_numbers(name, best_tile(_MOST_KEYS, max(size, 1), compute), size)
    with plan.scope(), bias_gradient(plan, problem, to.bias, parts) as (to_bias, for_bias):
        outputs = [to.key, to.value]
        sums = [plan.scratch((parts, *v.shape), compute) if parts > 1 else v for v in outputs]
        add_step(
            plan, problem, _backward, parts * heads, 2.5 * common.nanoseconds,
            reads={
                **common.reads, "gradient": (gradient, AS_COLUMNS), "out": (out, AS_COLUMNS),
                "top": (statistics.top, AS_COLUMNS), "total": (statistics.total, AS_COLUMNS),
                "query_again": (problem.query, AS_ROWS), "gradient_again": (gradient, AS_ROWS),
            },
            writes={
                "grad_query": (to.query, AS_COLUMNS), "grad_key": (sums[0], AS_ROWS),
                "grad_value": (sums[1], AS_ROWS), **to_bias,
            },
            numbers=numbers | for_bias,
            buffers={
                **common.buffers, "slopes": key_block * score_pitch,
                "state": 3 * block * compute.size, "query_sums": block * key_size * compute.size,
                "gradient_panels": block * value_size * compute.size,
                "out_panel": tile.columns * value_size * compute.size,
                "query_rows": block * numbers["key_pitch"], "key_sums": keys * numbers["key_pitch"],
                "gradient_rows": block * numbers["value_pitch"],
                "value_sums": keys * numbers["value_pitch"],
            },
            parts=parts, name="gradients of attention", width=tile.columns,
            products=[key_size] * 3 + [value_size] * 2,
        )  # fmt: skip
        for output, part in zip(outputs, sums, strict=True) if parts > 1 else ():
            PLAIN.finish(plan, output, part)
        if problem.packed:
            fill_padding(plan, problem, grad_query=to.query, grad_key=to.key, grad_value=to.value)
