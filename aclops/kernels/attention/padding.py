"""The positions after the last packed sequence. They belong to none, but still get a result."""

from __future__ import annotations

import math

from aclops.codegen.dsl import (
    DType, Plan, Value, View, constant, index, lanes_of, loop, routine, when,
)  # fmt: skip
from aclops.kernels.attention.job import AS_ROWS, BY_KEY, Job, Names, add_step, pitch_of
from aclops.kernels.attention.problem import Attention


@routine
def _fill(_: Value, addresses: Value, words: Value, *, names: Names, dtype: DType) -> None:
    job, lanes = Job(addresses, words, names, dtype), lanes_of(dtype)
    job.enter_padding()
    row = job.rows("row", 0)
    for name in names[0]:
        heads, size = getattr(job, f"{name}_heads"), getattr(job, f"{name}_size")
        count = (job.keys if name in BY_KEY else job.queries).room
        with when(count > 0):
            for i in loop(0, size, lanes):
                row.at(0, i).store(constant(-math.inf if name == "top" else 0, dtype, lanes))
            for head in loop(0, heads):
                job.slab(name, head, index(0)).write(row, count, size)


def fill_padding(plan: Plan, problem: Attention, **outputs: View) -> None:
    """Gives them the results of queries that see no key, and of keys that no query sees."""
    sizes = {f"{name}_size": view.shape[-1] for name, view in outputs.items()}
    heads = {f"{name}_heads": view.shape[-3] for name, view in outputs.items()}
    add_step(
        plan, problem, _fill, 1, 100, reads={},
        writes={name: (view, AS_ROWS) for name, view in outputs.items()}, numbers=sizes | heads,
        buffers={"row": pitch_of(max(sizes.values()), problem.compute)}, products=[0],
        name="fill the padding",
    )  # fmt: skip
