"""The limit of decoding: a kernel that only reads memory, on the same threads."""

from __future__ import annotations

from collections.abc import Callable

import numpy as np

from aclops.codegen.dsl import (
    INT64,
    In,
    Out,
    Plan,
    Value,
    Var,
    View,
    constant,
    fold,
    lanes_of,
    loop,
    traced_kernel,
)  # fmt: skip
from aclops.codegen.threads import get_num_threads
from aclops.core import frame
from aclops.core.dtypes import Array
from aclops.executor.executor import run_now
from aclops.executor.program import Program

_ITEM_WORDS, _LINE_WORDS = 1 << 17, 8
# The streams that a thread reads at once, and how many words ahead it prefetches.
_WAYS = (4, 0), (8, 0), (4, 128)


@traced_kernel
def _read(begin: Value, end: Value, data: In, sums: Out, *, count: int, ahead: int) -> None:
    lanes, length = lanes_of(INT64), _ITEM_WORDS // count
    for item in loop(begin, end):
        total = Var(constant(0, INT64, lanes))
        for i in loop(0, length, _LINE_WORDS):
            for stream in range(count):
                line = data + (item * _ITEM_WORDS + stream * length + i)
                if ahead:
                    (line + ahead).prefetch(2)
                total.value += sum((line + k).load(lanes) for k in range(0, _LINE_WORDS, lanes))
        sums[item] = fold(total.value, lambda a, b: a + b)


def _view(array: Array) -> View:
    """From the first whole cache line."""
    return View(frame.ZERO, INT64, (array.size - _LINE_WORDS,), (1,), array.ctypes.data + 63 & -64)


def readers(size: int) -> dict[str, Callable[[], None]]:
    """Ways to read about so many bytes of one array, which gets huge pages if any array does."""
    items = round(size / (8 * _ITEM_WORDS))
    arrays = [np.ones(count + _LINE_WORDS, np.int64) for count in (items * _ITEM_WORDS, items)]

    def reader(count: int, ahead: int) -> Callable[[], None]:
        plan, (data, sums) = Plan(get_num_threads()), map(_view, arrays)
        plan.launch(_read, items, 50_000, data=data, sums=sums, count=count, ahead=ahead)
        program = Program(plan)
        program.arrays += arrays
        return lambda: run_now(program, bytearray(8 * frame.slot_of(0)))

    return {f"{count} streams, {ahead} ahead": reader(count, ahead) for count, ahead in _WAYS}
