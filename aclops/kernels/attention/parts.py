"""Results that are held as rows, and how those for several parts of the keys are merged."""

from __future__ import annotations

import math
from collections.abc import Iterator
from contextlib import contextmanager
from typing import NamedTuple

from aclops.codegen.dsl import (
    DType, Plan, Value, View, at, greater, index, lanes_of, loop, muladd, routine, when, where,
    zero_bytes,
)  # fmt: skip
from aclops.kernels.attention.job import AS_ROWS, REPEATED, Job, Names, Slabs, add_step, pitch_of
from aclops.kernels.attention.problem import Attention, Statistics
from aclops.kernels.attention.scores import exponential, finite, moved, reciprocal
from aclops.kernels.iter.adapters import Grid


def scale_row(row: Grid, length: Value, factor: Value) -> None:
    """The rows of a buffer are whole vectors. A factor of 0 clears NaN too."""
    lanes = lanes_of(row.dtype)
    for i in loop(0, length, lanes):
        row.at(0, i).store(where(factor == 0, 0, row.at(0, i).load(lanes) * factor))


class Rows:
    """For each of some queries: its weighted sum of values, and its running statistics."""

    def __init__(self, job: Job, count: Value) -> None:
        self.job, self.count, self.sums = job, count, job.rows("sums", job.value_pitch)
        self.tops, self.totals = (at(job.buffer(name), job.dtype) for name in ("tops", "totals"))
        zero_bytes(self.sums.at(0, 0), count * self.sums.row_stride)
        for row in loop(0, count):
            self.tops[row], self.totals[row] = -math.inf, 0

    def rescale(self, row: Value, factor: Value) -> None:
        scale_row(moved(self.sums, row), self.job.value_size, factor)

    def finish(self, head: Value, top: Value, first: Value, count: Value) -> None:
        """Stores some rows as the results of a head's queries from `top` on."""
        job = self.job
        for row in loop(first, first + count):
            self.rescale(row, reciprocal(self.totals[row]))
        job.slab("out", head, top).write(moved(self.sums, first), count, job.value_size)
        with when(job.repeats > 0):
            for name, source in (("top", self.tops), ("total", self.totals)):
                repeated = Grid((source + first).address, job.dtype.size, 0, job.dtype)
                job.slab(name, head, top).write(repeated, count, job.repeats)


class Results(NamedTuple):
    """The arguments of `add_step` that `Rows` uses."""

    writes: Slabs
    numbers: dict[str, int]
    buffers: dict[str, int]


def results(problem: Attention, out: View, statistics: Statistics | None, rows: int) -> Results:
    top, total = statistics or (None, None)
    pitch, size = pitch_of(problem.sizes[1], problem.compute), problem.compute.size
    return Results(
        {"out": (out, AS_ROWS), "top": (top, REPEATED), "total": (total, REPEATED)},
        {"repeats": top.shape[-1] if top else 0, "value_pitch": pitch},
        {"sums": rows * pitch, "tops": rows * size, "totals": rows * size},
    )


@routine
def _merge(item: Value, addresses: Value, words: Value, *, names: Names, dtype: DType) -> None:
    """Each part of a query's result has been divided by its own total."""
    job, lanes = Job(addresses, words, names, dtype), lanes_of(dtype)
    query, rest = item % job.query_room, item // job.query_room
    head, row = rest % job.heads, Rows(job, index(1))
    job.enter(rest // job.heads)
    outs, tops, totals = (job.slab(f"part_{n}", head, query).grid for n in ("out", "top", "total"))
    for part in loop(0, job.parts):
        row.tops[0] = greater(tops.at(0, part)[0], row.tops[0])
    for part in loop(0, job.parts):
        weight = exponential(tops.at(0, part)[0] - finite(row.tops[0])) * totals.at(0, part)[0]
        row.totals[0] += weight
        for i in loop(0, job.value_size, lanes):
            share, place = outs.at(0, part * job.value_room + i).load(lanes), row.sums.at(0, i)
            place.store(muladd(share, weight, place.load(lanes)))
    row.finish(head, query, index(0), index(1))


@contextmanager
def in_parts(
    plan: Plan, problem: Attention, out: View, statistics: Statistics | None, parts: int
) -> Iterator[tuple[View, Statistics | None]]:
    """Gives where the parts store their results, and then merges them."""
    if parts == 1:
        yield out, statistics
        return
    compute, size, axis = problem.compute, problem.sizes[1], out.ndim - 1
    room, stored = pitch_of(size, compute) // compute.size, results(problem, out, statistics, 1)
    # The parts of a query lie side by side.
    outs, tops, totals = (plan.scratch((*out.shape[:-1], parts * n), compute) for n in (room, 1, 1))

    def by_part(view: View, step: int, length: int) -> View:
        return view.split(axis, parts, step).narrow(axis + 1, 0, length).move(axis, 0)

    yield by_part(outs, room, size), Statistics(by_part(tops, 1, 1), by_part(totals, 1, 1))
    add_step(
        plan, problem, _merge, problem.rows, problem.rows * parts * (10 + size / 8),
        reads={"part_out": (outs, None), "part_top": (tops, None), "part_total": (totals, None)},
        writes=stored.writes, numbers={**stored.numbers, "parts": parts, "value_room": room},
        buffers=stored.buffers, name="merge the parts",
    )  # fmt: skip
