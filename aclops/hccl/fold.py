"""Combines the ranks' pieces of a reduction, in rank order, with the map engine."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import lru_cache, reduce

from aclops.codegen.bridge import bridge
from aclops.codegen.value import Value
from aclops.codegen.vector import maximum, minimum
from aclops.core import frame
from aclops.core.dtypes import Array, DType
from aclops.core.plan import Plan
from aclops.core.view import View
from aclops.executor.executor import run_now
from aclops.executor.program import Program
from aclops.kernels.elementwise.map import map_elements

# By HcclReduceOp.
_COMBINE: tuple[Callable[[Value, Value], Value], ...] = (
    lambda a, b: a + b, lambda a, b: a * b, maximum, minimum,
)  # fmt: skip
_AT_ONCE = 8  # pieces in one pass. More go through a running total in the compute type.


@lru_cache(256)
def fold_program(dtype: DType, op: int, pieces: int, size: int) -> Program:
    """For pieces of `size` bytes. It takes one thread: the ranks share the cores."""
    combine, length, plan = _COMBINE[op], size // dtype.size, Plan(1)
    out, *left = (View(frame.slot_of(k), dtype, (length,), (1,)) for k in range(1 + pieces))
    total = plan.scratch((length,), dtype.compute) if pieces > _AT_ONCE else out
    while len(left) > _AT_ONCE:
        map_elements(plan, lambda *x: reduce(combine, x), [total], left[:_AT_ONCE], work=_AT_ONCE)
        left[:_AT_ONCE] = [total]
    map_elements(plan, lambda *x: reduce(combine, x), [out], left, work=len(left))
    return Program(plan)


def fold_frame(operands: Sequence[Array]) -> bytearray:
    """The output, then the pieces."""
    words = bytearray(8 * frame.slot_of(len(operands)))
    slots, address = memoryview(words).cast("q"), bridge().address
    for k, memory in enumerate(operands):
        slots[frame.slot_of(k)] = address(memory)
    return words


def fold(program: Program, out: Array, pieces: Sequence[Array]) -> None:
    """`out` may be one of the pieces."""
    run_now(program, fold_frame([out, *pieces]))
