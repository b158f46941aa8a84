"""The path for few queries, as in decoding a token: it streams the cache once, from where it lies.

An item's rows are the queries of the heads that share a key head. With few items, the keys are cut
into parts, and a second step merges their results.
"""

from __future__ import annotations

import math

from aclops.codegen.control import Var, loop, when
from aclops.codegen.math.floats import clamp
from aclops.codegen.pointer import at
from aclops.codegen.system import zero_bytes
from aclops.codegen.target import lanes_of
from aclops.codegen.traced import routine
from aclops.codegen.value import Value, constant, index
from aclops.codegen.vector import fold, greater, lesser, mad, where
from aclops.core.dtypes import DType
from aclops.core.plan import Plan, ceil_div
from aclops.core.view import View
from aclops.kernels.adapters import Grid
from aclops.kernels.attention.job import AS_ROWS, REPEATED, Job, Names, Slabs, add_step, pitch_of
from aclops.kernels.attention.problem import Attention, Statistics
from aclops.kernels.attention.scores import (
    combiner,
    exponential,
    finite,
    lanes_below,
    moved,
    multiply,
    multiply_ragged,
    ragged_numbers,
    read_bias,
    reciprocal,
    unless_excluded,
)
from aclops.kernels.gemm.blocking import even_share
from aclops.kernels.gemm.dots import dots_routine
from aclops.kernels.gemm.micro import CYCLE_NANOSECONDS, best_tile

_FEW = 6  # queries of a sequence
_MOST_ROWS = 16
_KEY_BLOCK = 64
_AHEAD = 32  # keys that are fetched before their turn
_ITEMS, _PART_KEYS = 32, 512


def suits(problem: Attention) -> bool:
    return problem.typical[0] <= _FEW


def _scale(row: Grid, length: Value, factor: Value) -> None:
    """The rows of a buffer are whole vectors. A factor of 0 clears NaN too."""
    lanes = lanes_of(row.dtype)
    for i in loop(0, length, lanes):
        row.at(0, i).store(where(factor == 0, 0, row.at(0, i).load(lanes) * factor))


def _weigh(job: Job, scores: Grid, row: Value, count: Value, first: Value, stop: Value) -> None:
    """Turns a row of scores into weights, which are 0 outside the range of keys."""
    dtype, lanes = job.dtype, lanes_of(job.dtype)
    tops, totals = (at(job.buffer(name), dtype) for name in ("tops", "totals"))
    top, total = Var(tops[row].spread(lanes)), Var(constant(0, dtype, lanes))
    for i in loop(0, count, lanes):
        is_seen = lanes_below(stop - i, lanes) & ~lanes_below(first - i, lanes)
        score = where(is_seen, scores.at(row, i).load(lanes), -math.inf)
        scores.at(row, i).store(score)
        top.value = greater(score, top.value)
    old, new = tops[row], fold(top.value, greater)
    base = finite(new)
    for i in loop(0, count, lanes):
        weight = exponential(scores.at(row, i).load(lanes) - base)
        scores.at(row, i).store(weight)
        total.value += weight
    with when((new > old) & (old > -math.inf)):
        factor = exponential(old - base)
        totals[row] *= factor
        _scale(moved(job.rows("sums", job.value_pitch), row), job.value_size, factor)
    tops[row], totals[row] = new, totals[row] + fold(total.value, lambda a, b: a + b)


def _in_rows(job: Job, name: str, head: Value, start: Value, count: Value) -> Grid:
    """A block of the keys or the values: in place, unless its rows have gaps."""
    slab, pitch = job.slab(name, head, start), getattr(job, f"{name}_pitch")
    packed = job.rows(f"{name}_rows", pitch)
    with when(slab.is_moved):
        slab.read(packed, count, getattr(job, f"{name}_size"))
    pairs = zip(packed[:3], slab.grid[:3], strict=True)
    address, down, across = (where(slab.is_moved, a, b) for a, b in pairs)
    return Grid(address, down, across, job.dtype)


def _store(job: Job, head: Value, top: Value, row: Value, count: Value) -> None:
    """Writes the results of one head's queries, which start at a row of the buffers."""
    job.slab("out", head, top).write(
        moved(job.rows("sums", job.value_pitch), row), count, job.value_size
    )
    for name in ("top", "total"):
        repeated = Grid(job.buffer(f"{name}s"), job.dtype.size, 0, job.dtype)
        with when(job.repeats > 0):
            job.slab(name, head, top).write(moved(repeated, row), count, job.repeats)


@routine
def _decode(item: Value, addresses: Value, words: Value, *, names: Names, dtype: DType) -> None:
    job = Job(addresses, words, names, dtype)
    heads, teams, rest = job.team, job.heads // job.team, item // job.blocks
    leader, number = rest % teams * heads, rest // teams
    top, stored, valid = job.enter_block(number, item % job.blocks)
    rows, scores = heads * stored, job.rows("scores", job.score_pitch)
    queries, sums = job.rows("query_rows", job.key_pitch), job.rows("sums", job.value_pitch)
    tops, totals = (at(job.buffer(name), dtype) for name in ("tops", "totals"))
    for buffer in (queries, sums):
        zero_bytes(buffer.at(0, 0), rows * buffer.row_stride)
    for k in loop(0, heads):
        job.slab("query", leader + k, top).read(moved(queries, k * stored), valid, job.key_size)
    for row in loop(0, rows):
        _scale(moved(queries, row), job.key_size, job.scale)
        tops[row], totals[row] = -math.inf, 0

    first, stop = job.seen(top, valid)
    share = (greater(stop - first, 0) + job.parts - 1) // job.parts + (_KEY_BLOCK - 1) & -_KEY_BLOCK
    first += number // job.sequences * share
    stop, has_bias = lesser(stop, first + share), job.combine != 0
    for start in loop(first, stop, _KEY_BLOCK):
        count = lesser(stop - start, _KEY_BLOCK)
        with when((job.key_size == 0) | (valid < stored)):
            zero_bytes(scores.at(0, 0), rows * scores.row_stride)
        for k in loop(0, where(has_bias, heads, 0)):
            read_bias(job, moved(scores, k * stored), leader + k, top, start, valid, count)
        with unless_excluded(job, scores, rows, count):
            keys = _in_rows(job, "key", leader // job.key_group, start, count)
            ahead = keys.row_stride * _AHEAD
            multiply(
                job.dots,
                scores,
                queries,
                keys,
                rows,
                count,
                job.key_size,
                adds=has_bias,
                ahead=ahead,
            )
            for k in loop(0, heads):
                for query in loop(0, stored):
                    low, high = (top + query + edge - start for edge in (job.low, job.high + 1))
                    high = where(query < valid, clamp(high, 0, count), 0)
                    _weigh(job, scores, k * stored + query, count, clamp(low, 0, count), high)
            values = _in_rows(job, "value", leader // job.value_group, start, count)
            multiply_ragged(job, "sum", sums, scores, values, rows, job.value_size, count)

    for row in loop(0, rows):
        _scale(moved(sums, row), job.value_size, reciprocal(totals[row]))
    for k in loop(0, heads):
        _store(job, leader + k, top, k * stored, stored)


@routine
def _merge(item: Value, addresses: Value, words: Value, *, names: Names, dtype: DType) -> None:
    """Each part of a query's result has been divided by its own total."""
    job, lanes = Job(addresses, words, names, dtype), lanes_of(dtype)
    query, rest = item % job.query_room, item // job.query_room
    head, sums = rest % job.heads, job.rows("sums", job.value_pitch)
    job.enter(rest // job.heads)
    outs, tops, totals = (job.slab(f"part_{n}", head, query).grid for n in ("out", "top", "total"))
    top, total = Var(constant(-math.inf, dtype)), Var(constant(0, dtype))
    for part in loop(0, job.parts):
        top.value = greater(tops.at(0, part)[0], top.value)
    zero_bytes(sums.at(0, 0), job.value_pitch)
    for part in loop(0, job.parts):
        weight = exponential(tops.at(0, part)[0] - finite(top.value)) * totals.at(0, part)[0]
        total.value += weight
        for i in loop(0, job.value_size, lanes):
            share = outs.at(0, part * job.value_room + i).load(lanes)
            sums.at(0, i).store(mad(share, weight, sums.at(0, i).load(lanes)))
    _scale(sums, job.value_size, reciprocal(total.value))
    at(job.buffer("tops"), dtype)[0], at(job.buffer("totals"), dtype)[0] = top.value, total.value
    _store(job, head, query, index(0), index(1))


def _results(out: View, statistics: Statistics | None) -> tuple[Slabs, int]:
    top, total = statistics or (None, None)
    writes = {"out": (out, AS_ROWS), "top": (top, REPEATED), "total": (total, REPEATED)}
    return writes, top.shape[-1] if top else 0


def _add_parts(
    plan: Plan, problem: Attention, out: View, statistics: Statistics | None, team: int, block: int,
    parts: int,
) -> None:  # fmt: skip
    compute, (key_size, value_size), rows = problem.compute, problem.sizes, team * block
    key_pitch, value_pitch = pitch_of(key_size, compute), pitch_of(value_size, compute)
    score_pitch, (batches, blocks) = pitch_of(_KEY_BLOCK, compute), problem.blocks(block)
    packs_keys, packs_values = (view.strides[-1] != 1 for view in (problem.key, problem.value))
    tile = best_tile(rows, max(value_size, 1), compute if packs_values else problem.value.dtype)
    writes, repeats = _results(out, statistics)
    vectors = (problem.scores + problem.rows) * (key_size + value_size + 24) / lanes_of(compute)
    add_step(
        plan, problem, _decode, parts * batches * problem.heads // team * blocks,
        vectors * (0.7 + 2 / rows) * CYCLE_NANOSECONDS,
        reads={
            "query": (problem.query, AS_ROWS), "bias": (problem.bias, AS_ROWS),
            "mask": (problem.mask, AS_ROWS), "key": (problem.key, AS_ROWS if packs_keys else None),
            "value": (problem.value, AS_ROWS if packs_values else None),
        },
        writes=writes,
        numbers={
            "team": team, "block": block, "blocks": blocks, "parts": parts, "repeats": repeats,
            "key_pitch": key_pitch, "value_pitch": value_pitch, "score_pitch": score_pitch,
            "dots": dots_routine(rows, compute if packs_keys else problem.key.dtype).address,
            "combine": combiner(problem),
            **ragged_numbers("sum", tile, value_size),
        },
        buffers={
            "query_rows": rows * key_pitch, "sums": rows * value_pitch,
            "scores": rows * score_pitch, "flags": rows * score_pitch,
            "tops": rows * compute.size, "totals": rows * compute.size,
            "key_rows": packs_keys * _KEY_BLOCK * key_pitch,
            "value_rows": packs_values * _KEY_BLOCK * value_pitch,
        },
        parts=parts, name="attention of few queries",
    )  # fmt: skip


def add_steps(plan: Plan, problem: Attention, out: View, statistics: Statistics | None) -> None:
    (queries, keys), compute, value_size = problem.typical, problem.compute, problem.sizes[1]
    team = next(n for n in range(_MOST_ROWS, 0, -1) if problem.group % n == 0)
    block = even_share(queries, _MOST_ROWS // team, 1)
    items = math.prod(problem.blocks(block)) * problem.heads // team
    parts = 1 if problem.packed else min(ceil_div(_ITEMS, items), keys // _PART_KEYS)
    if parts <= 1:
        _add_parts(plan, problem, out, statistics, team, block, 1)
        return
    # The parts of a query lie side by side.
    pitch, shape = pitch_of(value_size, compute), out.shape[:-1]
    room = pitch // compute.size
    outs, tops, totals = (plan.scratch((*shape, parts * n), compute) for n in (room, 1, 1))

    def by_part(view: View, step: int, length: int) -> View:
        return view.split(len(shape), parts, step).narrow(out.ndim, 0, length).move(len(shape), 0)

    partial = Statistics(by_part(tops, 1, 1), by_part(totals, 1, 1))
    _add_parts(plan, problem, by_part(outs, room, value_size), partial, team, block, parts)
    writes, repeats = _results(out, statistics)
    add_step(
        plan, problem, _merge, problem.rows, problem.rows * parts * (10 + value_size / 8),
        reads={"part_out": (outs, None), "part_top": (tops, None), "part_total": (totals, None)},
        writes=writes,
        numbers={"parts": parts, "repeats": repeats, "value_pitch": pitch, "value_room": room},
        buffers={"sums": pitch, "tops": compute.size, "totals": compute.size},
        name="merge the parts",
    )  # fmt: skip
