"""Packed (varlen) attention's results after the last sequence, where positions belong to none."""

from __future__ import annotations

import math

from aclops.codegen.dsl import (
    DType, Plan, Value, View, constant, lanes_of, loop, traced_kernel, when,
)  # fmt: skip
from aclops.kernels.attention.arguments import ABSENT, Arguments, Buffer, Operand
from aclops.kernels.attention.launch import AS_ROWS, Launch, pitch_of
from aclops.kernels.attention.problem import Attention


class _Padding(Arguments):
    grad_key: Operand = ABSENT
    grad_value: Operand = ABSENT
    row: Buffer


@traced_kernel
def _fill(begin: Value, end: Value, args: _Padding, *, dtype: DType) -> None:
    args, lanes = args.load(dtype), lanes_of(dtype)
    args.enter_padding()
    row, queries, keys = args.row._replace(row_stride=0), args.queries.room, args.keys.room
    for to, slab, count, value in (
        (args.out, args.by_query, queries, 0),
        (args.top, args.statistic, queries, -math.inf), (args.total, args.statistic, queries, 0),
        (args.grad_key, args.by_key, keys, 0), (args.grad_value, args.by_key, keys, 0),
    ):  # fmt: skip
        with when(count > 0):
            for i in loop(0, to.size, lanes):
                row.at(0, i).store(constant(value, dtype, lanes))
            for head in loop(0, to.heads):
                slab(to, head, 0).write(row, count)


def fill_padding(plan: Plan, problem: Attention, **outputs: View) -> None:
    """Gives them the results of queries that see no key, and of keys that no query sees."""
    launch, longest = Launch(plan, problem), max(view.shape[-1] for view in outputs.values())
    launch.writes(AS_ROWS, **outputs)
    launch.buffers(pitch_of(longest, problem.compute), row=1)
    launch.run(_fill, _Padding, (), 100, products=[0], name="fill the padding")
