"""Flash attention's backward pass, which recomputes the weights: `flash_attention_score_grad`.

An item takes one key head, so it alone adds to that head's gradients. With few heads, the blocks of
queries are dealt out to several splits, whose sums are added afterwards.
"""

from __future__ import annotations

from typing import NamedTuple

from aclops.codegen.dsl import (
    DType, Fault, Plan, Value, Var, View, ceil_div, greater, lanes_of, lesser, loop, muladd,
    round_up, traced_kernel, when, where, zero_bytes,
)  # fmt: skip
from aclops.kernels.attention.arguments import Buffer, Operand
from aclops.kernels.attention.bias_gradient import (
    BiasGradientArguments, bias_gradient, store_slopes,
)  # fmt: skip
from aclops.kernels.attention.dropout import drop, first_bit
from aclops.kernels.attention.launch import AS_COLUMNS, AS_ROWS, Launch, pitch_of
from aclops.kernels.attention.padding import fill_padding
from aclops.kernels.attention.panels import (
    Panel, add_panels, key_block_of, key_blocks, panel_tile, panels,
)  # fmt: skip
from aclops.kernels.attention.problem import Attention, Statistics
from aclops.kernels.attention.scores import (
    RaggedProduct, add_scores, exponential, finite, ragged_product, reciprocal, shifted, transposed,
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


class _Backward(BiasGradientArguments):
    gradient: Operand
    query_again: Operand  # packed as rows
    gradient_again: Operand
    grad_query: Operand
    grad_key: Operand
    grad_value: Operand
    key_product: RaggedProduct
    value_product: RaggedProduct
    scales_bias: Value
    slopes: Buffer
    gradient_panels: Buffer
    outs: Buffer  # of one panel
    query_rows: Buffer
    gradient_rows: Buffer
    query_sums: Buffer
    key_sums: Buffer
    value_sums: Buffer


def _scales(args: _Backward) -> tuple[Value, Value]:
    """The factors of the slopes and of their sums. The slopes are also the bias's gradient."""
    is_early = args.scales_bias != 0
    return where(is_early, args.scale, 1), where(is_early, 1, args.scale)


def _start(panel: Panel[_Backward]) -> None:
    args, state = panel.args, panel.matrix(panel.args.state, 3)
    panel.read_queries()
    gradient, out = panel.matrix(args.gradient_panels, args.value_size), panel.matrix(args.outs, 0)
    for source, to in (args.gradient, gradient), (args.out, out):
        panel.read(args.by_query(source, panel.head, panel.top), to, args.value_size)
    for source, line in (args.top, _BASE), (args.total, _FACTOR):
        panel.read(args.statistic(source, panel.head, panel.top), shifted(state, line), 1)
    panel.update(shifted(state, _BASE), 1, finite)
    panel.update(shifted(state, _FACTOR), 1, reciprocal)
    # The weighted mean of the weights' gradients is the result times its gradient.
    mean = Var(panel.uniform(0))
    for row in loop(0, args.value_size):
        mean.value = muladd(panel.load(gradient, row), panel.load(out, row), mean.value)
    state.at(_MEAN, 0).store(mean.value)
    panel.clear(panel.matrix(args.query_sums, args.key_size), 0, args.key_size)


def _differentiate(panel: Panel[_Backward], weights: Grid, slopes: Grid, count: Value) -> None:
    """Turns scores into weights, and the gradients of the weights into those of the scores."""
    state = panel.matrix(panel.args.state, 3)
    base, factor, mean = (panel.load(state, row) for row in (_BASE, _FACTOR, _MEAN))
    scale = _scales(panel.args)[0].spread(panel.width)
    offset = -mean * scale
    for row in loop(0, count):
        weight = exponential(panel.load(weights, row) - base) * factor
        weights.at(row, 0).store(weight)
        slopes.at(row, 0).store(weight * muladd(panel.load(slopes, row), scale, offset))


def _visit(panel: Panel[_Backward], start: Value, rows: Value) -> Value:
    """Fills the panel's columns of the weights and slopes. Gives how many keys it saw."""
    args, left = panel.args, panel.number * panel.width
    weights, slopes = shifted(args.scores, 0, left), shifted(args.slopes, 0, left)
    first, stop = Var(0), Var(0)
    with panel.scores(weights, start) as (skip, count):
        first.value, stop.value, own = skip, skip + count, shifted(slopes, skip)
        a, b = shifted(args.value_rows, skip), panel.matrix(args.gradient_panels, args.value_size)
        panel.multiply(own, a, b, count, args.value_size, adds=False)
        drop(panel, own, start + skip, count)
        _differentiate(panel, shifted(weights, skip), own, count)
        drop(panel, shifted(weights, skip), start + skip, count)
        a = transposed(shifted(args.key_rows, skip))
        panel.multiply(panel.matrix(args.query_sums, args.key_size), a, own, args.key_size, count)
        store_slopes(panel, own, start + skip, count)
    for matrix in (weights, slopes):
        panel.clear(matrix, 0, first.value)
        panel.clear(matrix, stop.value, rows)
    return stop.value - first.value


def _finish(panel: Panel[_Backward]) -> None:
    args, sums = panel.args, panel.matrix(panel.args.query_sums, panel.args.key_size)
    panel.update(sums, args.key_size, lambda x: where(panel.inside, x * _scales(args)[1], 0))
    panel.write(args.grad_query, sums)


def _block(args: _Backward, width: int, head: Value, top: Value) -> None:
    stored, valid = args.counts(top, args.block)
    args.by_query(args.query_again, head, top).read(args.query_rows, valid)
    args.by_query(args.gradient_again, head, top).read(args.gradient_rows, valid)
    for panel in panels(args, width, head, top, stored):
        _start(panel)
    last = args.seen(top, valid)[1]
    for start in key_blocks(args, head, top, valid):
        rows, first, stop = lesser(last - start, args.key_block), Var(valid), Var(0)
        for panel in panels(args, width, head, top, valid):
            with when(_visit(panel, start, rows) > 0):
                first.value = lesser(first.value, panel.top - top)
                stop.value = panel.top - top + panel.valid
        depth = greater(stop.value - first.value, 0)
        for product, sums, left, right in (
            (args.key_product, args.key_sums, args.slopes, args.query_rows),
            (args.value_product, args.value_sums, args.scores, args.gradient_rows),
        ):
            a, b = shifted(left, 0, first.value), shifted(right, first.value)
            product.add(shifted(sums, start), a, b, rows, depth)
    for panel in panels(args, width, head, top, stored):
        _finish(panel)


@traced_kernel
def _backward(
    begin: Value, end: Value, args: _Backward, fault: Fault, *, dtype: DType, width: int
) -> None:
    args, lanes = args.load(dtype), lanes_of(dtype)
    args.fault = fault
    for head, number in args.items(begin, end, 2):
        args.enter(number)
        keys, values, args.first_bit = args.key_sums, args.value_sums, first_bit(args)
        for sums in (keys, values):
            zero_bytes(sums.at(0, 0), args.keys.room * sums.row_stride)
        blocks = (args.queries.room + args.block - 1) // args.block
        for unit in loop(number // args.sequences, args.key_group * blocks, args.splits):
            _block(args, width, head * args.key_group + unit // blocks, unit % blocks * args.block)
        for row in loop(0, args.keys.length):
            for i in loop(0, args.key_size, lanes):
                keys.at(row, i).store(keys.at(row, i).load(lanes) * _scales(args)[1])
        args.by_key(args.grad_key, head, 0).write(keys, args.keys.room)
        args.by_key(args.grad_value, head, 0).write(values, args.keys.room)


def attend_backward(
    plan: Plan, problem: Attention, gradient: View, out: View, statistics: Statistics, to: Gradients
) -> None:
    """`out` and the statistics are those of `attend`. Keys and values have the same heads.

    They are not paged, and the key has no separate rotary part.
    """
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
    splits = 1 if problem.packed else max(min(_ITEMS // heads, units // 2), 1)
    score_pitch, keys = pitch_of(block, compute), problem.key.shape[-2]
    key_block = min(key_block_of(problem, 2 * tile.columns * compute.size), _MOST_KEYS)
    launch = Launch(plan, problem, splits)
    nanoseconds = 2.5 * add_panels(launch, tile, block, key_block, score_pitch)
    launch.reads(AS_COLUMNS, gradient=gradient, out=out, top=statistics.top, total=statistics.total)
    launch.reads(AS_ROWS, query_again=problem.query, gradient_again=gradient)
    launch.writes(AS_COLUMNS, grad_query=to.query)
    products = [ragged_product(best_tile(_MOST_KEYS, max(n, 1), compute), n) for n in problem.sizes]
    launch.set(key_product=products[0], value_product=products[1])
    launch.set(scales_bias=bool(problem.bias) and problem.scales_bias)
    count, pitch = block // tile.columns, tile.columns * compute.size
    launch.buffers(score_pitch, slopes=key_block)
    launch.buffers(pitch, state=3 * count, query_sums=key_size * count)
    launch.buffers(pitch, gradient_panels=value_size * count, outs=value_size)
    launch.buffers(launch.key_pitch, query_rows=block, key_sums=keys)
    launch.buffers(launch.value_pitch, gradient_rows=block, value_sums=keys)
    with plan.scope(), bias_gradient(plan, launch, to.bias, splits):
        outputs = [to.key, to.value]
        sums = [plan.scratch((splits, *v.shape), compute) if splits > 1 else v for v in outputs]
        launch.writes(AS_ROWS, grad_key=sums[0], grad_value=sums[1])
        launch.run(
            _backward, _Backward, (problem.key.shape[-3], splits * problem.sequences), nanoseconds,
            name="gradients of attention", fault=add_scores(launch), width=tile.columns,
            products=[key_size] * 3 + [value_size] * 2,
        )  # fmt: skip
        for output, part in zip(outputs, sums, strict=True) if splits > 1 else ():
            PLAIN.finish(plan, output, part)
        if problem.packed:
            fill_padding(plan, problem, out=to.query, grad_key=to.key, grad_value=to.value)
