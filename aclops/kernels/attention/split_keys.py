"""Flash decoding's results, held as rows, and the merge of those for splits of the keys."""

from __future__ import annotations

import math
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace

from aclops.codegen.dsl import (
    DType, Plan, Value, View, greater, index, lanes_of, loop, muladd, traced_kernel, when, where,
    zero_bytes,
)  # fmt: skip
from aclops.kernels.attention.arguments import Arguments, Buffer, Operand
from aclops.kernels.attention.launch import AS_ROWS, Launch, pitch_of
from aclops.kernels.attention.problem import Attention, Statistics
from aclops.kernels.attention.scores import exponential, finite, reciprocal, shifted
from aclops.kernels.iter.adapters import Grid


def scale_row(row: Grid, length: Value, factor: Value) -> None:
    """The rows of a buffer are whole vectors. A factor of 0 clears NaN too."""
    lanes = lanes_of(row.dtype)
    for i in loop(0, length, lanes):
        row.at(0, i).store(where(factor == 0, 0, row.at(0, i).load(lanes) * factor))


class RowArguments(Arguments):
    sums: Buffer
    tops: Buffer
    totals: Buffer


class Rows:
    """For each of some queries: its weighted sum of values, and its running statistics."""

    def __init__(self, args: RowArguments, count: Value) -> None:
        self.args, self.count, self.sums = args, count, args.sums
        self.tops, self.totals = args.tops.at(0, 0), args.totals.at(0, 0)
        zero_bytes(self.sums.at(0, 0), count * self.sums.row_stride)
        for row in loop(0, count):
            self.tops[row], self.totals[row] = -math.inf, 0

    def finish(self, head: Value, top: Value, first: Value, count: Value) -> None:
        """Stores some rows as the results of a head's queries from `top` on."""
        args = self.args
        for row in loop(first, first + count):
            scale_row(shifted(self.sums, row), args.value_size, reciprocal(self.totals[row]))
        args.by_query(args.out, head, top).write(shifted(self.sums, first), count)
        with when(args.top.size > 0):
            for to, source in (args.top, args.tops), (args.total, args.totals):
                repeated = shifted(source, first)._replace(stride=0)
                args.statistic(to, head, top).write(repeated, count)


def add_rows(launch: Launch, out: View, statistics: Statistics | None, rows: int) -> None:
    """Sets the fields that `Rows` uses."""
    launch.results(AS_ROWS, out, statistics)
    launch.buffers(launch.value_pitch, sums=rows)
    launch.buffers(launch.problem.compute.size, tops=rows, totals=rows)


class _Merge(RowArguments):
    split_outs: Operand
    split_tops: Operand
    split_totals: Operand


@traced_kernel
def _merge(begin: Value, end: Value, args: _Merge, *, dtype: DType) -> None:
    """Each split of a query's result has been divided by its own total."""
    args, lanes = args.load(dtype), lanes_of(dtype)
    sources, splits = (args.split_outs, args.split_tops, args.split_totals), args.split_tops.size
    for query, head, sequence in args.items(begin, end, 3):
        args.enter(sequence)
        outs, tops, totals = (args.by_query(source, head, query).grid for source in sources)
        row, outs = Rows(args, index(1)), outs._replace(row_stride=args.sums.row_stride)
        for k in loop(0, splits):
            row.tops[0] = greater(tops.at(0, k)[0], row.tops[0])
        for k in loop(0, splits):
            weight = exponential(tops.at(0, k)[0] - finite(row.tops[0])) * totals.at(0, k)[0]
            row.totals[0] += weight
            for i in loop(0, args.value_size, lanes):
                place = row.sums.at(0, i)
                place.store(muladd(outs.at(k, i).load(lanes), weight, place.load(lanes)))
        row.finish(head, query, index(0), index(1))


@contextmanager
def in_splits(
    plan: Plan, problem: Attention, out: View, statistics: Statistics | None, splits: int
) -> Iterator[tuple[View, Statistics | None]]:
    """Gives where the splits store their results, and then merges them."""
    if splits == 1:
        yield out, statistics
        return
    batch = problem.batch
    if problem.packed:  # the merge treats them as one sequence
        out, query = (view.narrow(0, 0, 1) for view in (out, problem.query))
        statistics = statistics and Statistics(*(view.narrow(0, 0, 1) for view in statistics))
        problem = replace(problem, query=query, packed=False, query_lengths=None, key_lengths=None)
    compute, size, axis = problem.compute, problem.sizes[1], out.ndim - 1
    room, lead = pitch_of(size, compute) // compute.size, out.shape[:-1]
    # The splits of a query lie side by side.
    outs, tops, totals = (plan.scratch((*lead, splits * n), compute) for n in (room, 1, 1))

    def by_split(view: View, step: int, length: int) -> View:
        view = view.split(axis, splits, step).narrow(axis + 1, 0, length).move(axis, 0)
        return view.expand((splits, *batch, *view.shape[-3:]))

    yield by_split(outs, room, size), Statistics(by_split(tops, 1, 1), by_split(totals, 1, 1))
    launch, grid = Launch(plan, problem), (out.shape[-2], problem.heads, problem.sequences)
    launch.reads(None, split_outs=outs, split_tops=tops, split_totals=totals)
    add_rows(launch, out, statistics, 1)
    nanoseconds = problem.rows * splits * (10 + size / 8)
    launch.run(_merge, _Merge, grid, nanoseconds, name="merge the splits")
