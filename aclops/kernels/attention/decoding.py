"""The path for few queries, as in decoding a token: it streams the cache once, from where it lies.

An item's rows are the queries of a team of heads. A crew is those of them that share their keys.
There are several if the heads of a position lie together, so that memory is read in order.
"""

from __future__ import annotations

import math
from collections.abc import Iterator
from typing import NamedTuple

from aclops.codegen.dsl import (
    DType, Plan, Value, Var, View, ceil_div, constant, fold, greater, lanes_of, lesser, loop,
    routine, when, where, zero_bytes,
)  # fmt: skip
from aclops.codegen.math.floats import clamp
from aclops.kernels.attention.job import AS_ROWS, Job, Names, add_step, pitch_of
from aclops.kernels.attention.parts import Rows, in_parts, results, scale_row
from aclops.kernels.attention.problem import Attention, Statistics
from aclops.kernels.attention.scores import (
    combiner, exponential, finite, lanes_below, moved, multiply, multiply_ragged, ragged_numbers,
    read_bias, unless_excluded,
)  # fmt: skip
from aclops.kernels.gemm.blocking import even_share
from aclops.kernels.gemm.gemv import dots_routine
from aclops.kernels.gemm.ukernel import CYCLE_NANOSECONDS, best_tile
from aclops.kernels.iter.adapters import Grid

_FEW = 6  # queries of a sequence
_MOST_ROWS = 16  # of a crew
_KEY_BLOCK = 64
# Crews take turns after this many keys: no more streams than a set of the L1 cache has ways.
_TURN, _TEAM_BYTES = 8, 4096
_ITEMS, _PART_KEYS = 32, 512


class _Shares(NamedTuple):
    team: int
    crew: int
    block: int  # of queries
    parts: int  # of the keys


def suits(problem: Attention) -> bool:
    return problem.typical[0] <= _FEW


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
        rows.rescale(row, factor)
    rows.tops[row] = new
    rows.totals[row] += fold(total.value, lambda a, b: a + b)


def _turns(
    job: Job, name: str, leader: Value, start: Value, count: Value
) -> Iterator[tuple[Value, Value, Value, Grid]]:
    """A loop over the keys or the values of a block, which are packed only if they have gaps.

    Gives a crew's place in the team, the first key of its turn, their number, and their matrix.
    """
    group, pitch, size = (getattr(job, f"{name}_{what}") for what in ("group", "pitch", "size"))
    packed, first = job.rows(f"{name}_rows", pitch), leader // group
    for skip in loop(0, count, job.turn):
        length, head = lesser(count - skip, job.turn), Var(first)
        for place in loop(0, job.team, job.crew):
            slab = job.slab(name, head.value, start + skip)
            head.value += 1
            with when(slab.is_moved):
                slab.read(packed, length, size)
            pairs = zip(packed[:3], slab.grid[:3], strict=True)
            address, down, across = (where(slab.is_moved, a, b) for a, b in pairs)
            yield place, skip, length, Grid(address, down, across, job.dtype)


@routine
def _decode(item: Value, addresses: Value, words: Value, *, names: Names, dtype: DType) -> None:
    job = Job(addresses, words, names, dtype)
    heads, teams, rest = job.team, job.heads // job.team, item // job.blocks
    leader, number = rest % teams * heads, rest // teams
    top, stored, valid = job.enter_block(number, item % job.blocks)
    height, rows = job.crew * stored, Rows(job, heads * stored)
    queries, scores = job.rows("query_rows", job.key_pitch), job.rows("scores", job.score_pitch)
    for k in loop(0, heads):
        job.slab("query", leader + k, top).read(moved(queries, k * stored), valid, job.key_size)
    for row in loop(0, rows.count):
        factor = where(row % stored < valid, job.scale, 0)
        scale_row(moved(queries, row), job.key_size, factor)

    first, stop = job.seen(top, valid)
    share = (greater(stop - first, 0) + job.parts - 1) // job.parts + (_KEY_BLOCK - 1) & -_KEY_BLOCK
    first += number // job.sequences * share
    stop, has_bias = lesser(stop, first + share), job.combine != 0
    # While it reads keys, a lone crew fetches their values, and several fetch their next turn.
    key, value = (
        job.slab(n, leader // getattr(job, f"{n}_group"), 0).grid for n in ("key", "value")
    )
    ahead = where(job.crew < heads, key.row_stride * _TURN, value.address - key.address)
    for start in loop(first, stop, _KEY_BLOCK):
        count = lesser(stop - start, _KEY_BLOCK)
        with when((job.key_size == 0) | (valid < stored)):
            zero_bytes(scores.at(0, 0), rows.count * scores.row_stride)
        for k in loop(0, where(has_bias, heads, 0)):
            read_bias(job, moved(scores, k * stored), leader + k, top, start, valid, count)
        with unless_excluded(job, scores, rows.count, count):
            for k, skip, n, keys in _turns(job, "key", leader, start, count):
                c, a = moved(scores, k * stored, skip), moved(queries, k * stored)
                multiply(job.dots, c, a, keys, height, n, job.key_size, adds=has_bias, ahead=ahead)
            for query in loop(0, stored):
                low, high = (
                    clamp(top + query + edge - start, 0, count) for edge in (job.low, job.high + 1)
                )
                for row in loop(query, rows.count, stored):
                    _weigh(rows, scores, row, count, low, where(query < valid, high, 0))
            for k, skip, n, values in _turns(job, "value", leader, start, count):
                c, a = moved(rows.sums, k * stored), moved(scores, k * stored, skip)
                multiply_ragged(job, "sum", c, a, values, height, job.value_size, n)
    for k in loop(0, heads):
        rows.finish(leader + k, top, k * stored, stored)


def _divisor(number: int, most: int) -> int:
    return next(n for n in range(max(most, 1), 0, -1) if number % n == 0)


def _shares(problem: Attention) -> _Shares:
    (queries, keys), size = problem.typical, problem.sizes[0]
    crew, crews = _divisor(problem.group, _MOST_ROWS), 1
    block = even_share(queries, _MOST_ROWS // crew)
    is_alike = problem.key.shape[-3] == problem.value.shape[-3]
    if crew == problem.group and is_alike and problem.key.strides[-3] == size:
        crews = _divisor(
            problem.heads // crew, _TEAM_BYTES // max(size * problem.key.dtype.size, 64)
        )
    items = math.prod(problem.blocks(block)) * problem.heads // (crews * crew)
    parts = min(ceil_div(_ITEMS, items), keys // max(_PART_KEYS // crews, _KEY_BLOCK))
    return _Shares(crews * crew, crew, block, 1 if problem.packed else max(parts, 1))


def add_steps(plan: Plan, problem: Attention, out: View, statistics: Statistics | None) -> None:
    compute, (key_size, value_size) = problem.compute, problem.sizes
    team, crew, block, parts = shares = _shares(problem)
    rows, (batches, blocks) = team * block, problem.blocks(block)
    key_pitch, value_pitch, score_pitch = (
        pitch_of(n, compute) for n in (key_size, value_size, _KEY_BLOCK)
    )
    packs_keys, packs_values = (view.strides[-1] != 1 for view in (problem.key, problem.value))
    tile = best_tile(
        crew * block, max(value_size, 1), compute if packs_values else problem.value.dtype
    )
    dots = dots_routine(crew * block, compute if packs_keys else problem.key.dtype)
    vectors = (problem.scores + problem.rows) * (key_size + value_size + 24) / lanes_of(compute)
    with in_parts(plan, problem, out, statistics, parts) as targets:
        stored = results(problem, *targets, rows)
        add_step(
            plan, problem, _decode, parts * batches * problem.heads // team * blocks,
            vectors * (0.7 + 2 / (crew * block)) * CYCLE_NANOSECONDS,
            reads={
                "query": (problem.query, AS_ROWS), "bias": (problem.bias, AS_ROWS),
                "mask": (problem.mask, AS_ROWS),
                "key": (problem.key, AS_ROWS if packs_keys else None),
                "value": (problem.value, AS_ROWS if packs_values else None),
            },
            writes=stored.writes,
            numbers={
                **shares._asdict(), **stored.numbers, **ragged_numbers("sum", tile, value_size),
                "blocks": blocks, "turn": _TURN if crew < team else _KEY_BLOCK,
                "key_pitch": key_pitch, "score_pitch": score_pitch,
                "dots": dots.address, "combine": combiner(problem),
            },
            buffers={
                **stored.buffers, "query_rows": rows * key_pitch,
                "scores": rows * score_pitch, "flags": rows * score_pitch,
                "key_rows": packs_keys * _KEY_BLOCK * key_pitch,
                "value_rows": packs_values * _KEY_BLOCK * value_pitch,
            },
            parts=parts, name="attention of few queries",
        )  # fmt: skip
