"""Flash decoding, as in `incre_flash_attention`: few queries stream the KV cache where it lies.

An item's rows are the queries of a team of heads. A crew is those of them that share their keys.
There are several if the heads of a position lie together and fill half a page, so that memory is
read in order. Their short turns cost more than a narrower stride does.
"""

from __future__ import annotations

import math
from collections.abc import Iterator

from aclops.codegen.dsl import (
    DType, Fault, Plan, Value, Var, View, ceil_div, constant, fold, greater, lanes_of, lesser, loop,
    traced_kernel, when, where, zero_bytes,
)  # fmt: skip
from aclops.codegen.math.floats import clamp
from aclops.kernels.attention.arguments import Buffer, Operand, is_set
from aclops.kernels.attention.launch import AS_ROWS, Launch, pitch_of
from aclops.kernels.attention.problem import Attention, Statistics
from aclops.kernels.attention.scores import (
    RaggedProduct, ScoreArguments, add_scores, exponential, finite, lanes_below, multiply,
    ragged_product, shifted, transposed,
)  # fmt: skip
from aclops.kernels.attention.split_keys import RowArguments, Rows, add_rows, in_splits, scale_row
from aclops.kernels.gemm.blocking import even_share
from aclops.kernels.gemm.gemv import best_gemv
from aclops.kernels.gemm.ukernel import CYCLE_NANOSECONDS, GemmUkernel, best_tile
from aclops.kernels.iter.adapters import Grid

_FEW = 6  # queries of a sequence
_MOST_ROWS = 16  # of a crew
_KEY_BLOCK = 64
_WAYS, _TEAM_BYTES = 8, 4096  # of a set of the L1 cache, and from one of its lines to the next
_ITEMS, _SPLIT_KEYS = 32, 512


class _Decode(ScoreArguments, RowArguments):
    team: Value
    crew: Value
    turn: Value
    dots: GemmUkernel
    rope_dots: GemmUkernel
    value_product: RaggedProduct
    query_rows: Buffer


def suits(problem: Attention) -> bool:
    return problem.typical[0] <= _FEW and not problem.drop_mask


def _weigh(rows: Rows, scores: Grid, row: Value, count: Value, first: Value, stop: Value) -> None:
    """Turns a row of scores into weights, which are 0 outside the range of keys."""
    lanes = lanes_of(scores.dtype)
    top, total = Var(rows.tops[row].spread(lanes)), Var(constant(0, scores.dtype, lanes))
    for i in loop(0, count, lanes):
        is_seen = lanes_below(stop - i, lanes) & ~lanes_below(first - i, lanes)
        score = where(is_seen, scores.at(row, i).load(lanes), -math.inf)
        scores.at(row, i).store(score)
        top.value = greater(score, top.value)
    old, new = rows.tops[row], fold(top.value, greater)
    base = finite(new)
    for i in loop(0, count, lanes):
        weight = exponential(scores.at(row, i).load(lanes) - base)
        scores.at(row, i).store(weight)
        total.value += weight
    with when((new > old) & (old > -math.inf)):
        factor = exponential(old - base)
        rows.totals[row] *= factor
        scale_row(shifted(rows.sums, row), rows.args.value_size, factor)
    rows.tops[row] = new
    rows.totals[row] += fold(total.value, lambda a, b: a + b)


def _turns(
    args: _Decode, operand: Operand, packed: Grid, first: Value, start: Value, count: Value
) -> Iterator[tuple[Value, Value, Value, Grid]]:
    """A loop over the keys or the values of a block, which are packed only if they must be.

    `first` is their head for the first crew. Gives a crew's place in the team, the first key of its
    turn, their number, and their matrix.
    """
    is_packed = is_set(operand.packer.body)
    for run in args.runs(start, count, args.turn):
        head = Var(first)
        for place in loop(0, args.team, args.crew):
            slab = args.by_run(operand, head.value, run)
            with when(is_packed):
                args.read_run(operand, head.value, run, packed)
            head.value += 1
            pairs = zip(packed[:3], slab.grid[:3], strict=True)
            address, down, across = (where(is_packed, a, b) for a, b in pairs)
            yield place, run.skip, run.length, Grid(address, down, across, args.dtype)


def _decode_block(args: _Decode, number: Value, leader: Value, block: Value) -> None:
    heads, (top, stored, valid) = args.team, args.enter_block(number, block, args.block)
    height, rows = args.crew * stored, Rows(args, heads * stored)
    queries, scores = args.query_rows, args.scores
    for k in loop(0, heads):
        args.by_query(args.query, leader + k, top).read(shifted(queries, k * stored), valid)
    for row in loop(0, rows.count):
        factor = where(row % stored < valid, args.scale, 0)
        scale_row(shifted(queries, row), args.key_size, factor)
    for k in loop(0, where(is_set(args.sink.address) & (number < args.sequences), heads, 0)):
        firsts = args.first_statistics(leader + k)
        for row in loop(k * stored, k * stored + valid):
            rows.tops[row], rows.totals[row] = firsts

    first, stop = args.seen(top, valid)
    share = greater(stop - first, 0) + args.splits - 1
    share = share // args.splits + (_KEY_BLOCK - 1) & -_KEY_BLOCK
    first += number // args.sequences * share
    stop, has_bias = lesser(stop, first + share), is_set(args.combine)
    # While it reads keys, a lone crew fetches their values, and several fetch their next turn,
    # unless that is in another block of the cache.
    key_head, value_head = leader // args.key_group, leader // args.value_group
    key, value = args.by_key(args.key, key_head, 0), args.by_key(args.value, value_head, 0)
    ahead = value.grid.address - key.grid.address
    goes_on = ~is_set(args.table.address) | (args.turn < args.table.block_size)
    ahead = where((args.crew < heads) & goes_on, args.key.row_stride * args.turn, ahead)
    for start in loop(first, stop, _KEY_BLOCK):
        count = lesser(stop - start, _KEY_BLOCK)
        with when((args.key_size == 0) | (valid < stored)):
            zero_bytes(scores.at(0, 0), rows.count * scores.row_stride)
        for k in loop(0, where(has_bias, heads, 0)):
            args.read_bias(shifted(scores, k * stored), leader + k, top, start, valid, count)
        with args.unless_excluded(scores, rows.count, count):
            for k, j, n, b in _turns(args, args.key, args.key_rows, key_head, start, count):
                c, a = shifted(scores, k * stored, j), shifted(queries, k * stored)
                b = transposed(b)
                multiply(args.dots, c, a, b, height, n, args.rope_start, adds=has_bias, ahead=ahead)
            rest = args.key_size - args.rope_start
            ropes = where(rest > 0, count, 0)
            for k, j, n, b in _turns(args, args.key_rope, args.key_rows, key_head, start, ropes):
                c, a = shifted(scores, k * stored, j), shifted(queries, k * stored, args.rope_start)
                multiply(args.rope_dots, c, a, transposed(b), height, n, rest)
            for query in loop(0, stored):
                low = clamp(top + query + args.low - start, 0, count)
                high = clamp(top + query + args.high + 1 - start, 0, count)
                for row in loop(query, rows.count, stored):
                    _weigh(rows, scores, row, count, low, where(query < valid, high, 0))
            for k, j, n, b in _turns(args, args.value, args.value_rows, value_head, start, count):
                c, a = shifted(rows.sums, k * stored), shifted(scores, k * stored, j)
                args.value_product.add(c, a, b, height, n)
    for k in loop(0, heads):
        rows.finish(leader + k, top, k * stored, stored)


@traced_kernel
def _decode(begin: Value, end: Value, args: _Decode, fault: Fault, *, dtype: DType) -> None:
    args = args.load(dtype)
    args.fault, apart = fault, where(args.all_queries.packed != 0, args.sequences, 1)
    for block, team, number in args.items(begin, end, 3):
        _decode_block(args, number * apart, team * args.team, block)


def _divisor(number: int, most: int) -> int:
    return next(n for n in range(max(most, 1), 0, -1) if number % n == 0)


def _shares(problem: Attention) -> tuple[int, int, int, int]:
    """The heads of a team and of a crew, the queries of a block, and the splits of the keys."""
    (queries, keys), size = problem.typical, problem.sizes[0]
    crew, crews = _divisor(problem.group, _MOST_ROWS), 1
    block = even_share(queries, _MOST_ROWS // crew)
    is_alike = problem.key.shape[-3] == problem.value.shape[-3]
    is_wide = problem.key.strides[-2] * problem.key.dtype.size >= _TEAM_BYTES // 2
    if crew == problem.group and is_alike and is_wide and problem.key.strides[-3] == size:
        most = _TEAM_BYTES // max(size * problem.key.dtype.size, 64)
        crews = _divisor(problem.heads // crew, most)
    items = problem.sequences * ceil_div(queries, block) * problem.heads // (crews * crew)
    splits = min(ceil_div(_ITEMS, items), keys // max(_SPLIT_KEYS // crews, _KEY_BLOCK))
    return crews * crew, crew, block, 1 if problem.statistics_in_blocks else max(splits, 1)


def _turn(problem: Attention) -> int:
    """The keys after which crews take turns: no more in a set of the cache than it has ways."""
    sets = _TEAM_BYTES // math.gcd(problem.key.strides[-2] * problem.key.dtype.size, _TEAM_BYTES)
    return _WAYS * min(sets, 4)


def _read_cached(launch: Launch, name: str, view: View | None) -> tuple[DType, bool]:
    """Gives the dtype that the microkernel meets, and whether the rows are packed first."""
    problem = launch.problem
    packs = view is not None and not (
        view.strides[-1] == 1
        and view.shape[-1] == problem.size_of(view)
        and view.dtype.compute is problem.compute
    )
    launch.reads_cached(AS_ROWS if packs else None, **{name: view})
    return view.dtype if view and not packs else problem.compute, packs


def add_steps(plan: Plan, problem: Attention, out: View, statistics: Statistics | None) -> None:
    compute, (key_size, value_size) = problem.compute, problem.sizes
    team, crew, block, splits = _shares(problem)
    rows, (batches, blocks) = team * block, problem.blocks(block)
    launch, height = Launch(plan, problem, splits), crew * block
    key_type, packs_keys = _read_cached(launch, "key", problem.key)
    rope_type, packs_ropes = _read_cached(launch, "key_rope", problem.key_rope)
    value_type, packs_values = _read_cached(launch, "value", problem.value)
    tile = best_tile(height, max(value_size, 1), value_type)
    vectors = (problem.scores + problem.rows) * (key_size + value_size + 24) / lanes_of(compute)
    launch.reads(AS_ROWS, query=problem.query, bias=problem.bias, mask=problem.mask)
    launch.set(
        team=team, crew=crew, block=block, turn=_turn(problem) if crew < team else _KEY_BLOCK
    )
    launch.set(dots=best_gemv(height, key_type, looks_ahead=True))
    launch.set(value_product=ragged_product(tile, value_size))
    launch.set(rope_dots=problem.key_rope and best_gemv(height, rope_type))
    with in_splits(plan, problem, out, statistics, splits) as targets:
        add_rows(launch, *targets, rows)
        launch.buffers(launch.key_pitch, query_rows=rows)
        launch.buffers(launch.key_pitch, key_rows=(packs_keys or packs_ropes) * _KEY_BLOCK)
        launch.buffers(launch.value_pitch, value_rows=packs_values * _KEY_BLOCK)
        launch.buffers(pitch_of(_KEY_BLOCK, compute), scores=rows, flags=rows)
        grid = blocks, problem.heads // team, splits * batches
        nanoseconds = vectors * (0.7 + 2 / height) * CYCLE_NANOSECONDS
        name, fault = "attention of few queries", add_scores(launch)
        launch.run(_decode, _Decode, grid, nanoseconds, name=name, fault=fault)
