"""The limit of decoding: a kernel that only reads memory, on the same threads."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial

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


def readers(size: int) -> dict[str, Callable[[], None]]:
    """Ways to read about so many bytes of one array, which gets huge pages if any array does."""
    items = round(size / (8 * _ITEM_WORDS))
    arrays = np.ones(items * _ITEM_WORDS + _LINE_WORDS, np.int64), np.zeros(items, np.int64)
    views = [
        View(frame.ZERO, INT64, (count,), (1,), address)
        for count, address in (
            (items * _ITEM_WORDS, arrays[0].ctypes.data + 63 & -64), (items, arrays[1].ctypes.data)
        )
    ]  # fmt: skip

    def run(program: Program) -> None:
        run_now(program, bytearray(8 * frame.slot_of(0)))
        assert arrays[1][-1] == _ITEM_WORDS

    found = {}
    for count, ahead in _WAYS:
        plan = Plan(get_num_threads())
        plan.launch(_read, items, 50_000, data=views[0], sums=views[1], count=count, ahead=ahead)
        found[f"{count} streams, {8 * ahead} bytes ahead"] = partial(run, Program(plan))
    return dict(found)
