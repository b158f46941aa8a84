"""An all-to-all of rows as a step of a plan, and the collectives that are made of it.

It is the one kernel that takes the GIL: the transport belongs to whoever named the group.
"""

from __future__ import annotations

import ctypes
import itertools
import math
import zlib
from collections import deque
from contextlib import suppress
from typing import Any

import numpy as np

from aclops.codegen.dsl import (
    Fault, Fn, InAddress, OutAddress, Plan, Routine, Struct, Value, View, ceil_div, stop_if,
    traced_kernel,
)  # fmt: skip
from aclops.codegen.structs import kind_of, prototype_of
from aclops.core.dtypes import Array
from aclops.core.ranks import RankGroup, find_group, group_name
from aclops.kernels.elementwise.copy import copy, dense, dense_output, zero
from aclops.kernels.gemm.epilogue import PLAIN

# It may wait for long, so it must count as work that only a stream's own thread should start.
_NANOSECONDS = 25e6
_WHOLE_BYTES = 1 << 16  # up to so many, an all-reduce saves a round by not sharing the sums
_REFUSED = -1
_failures: deque[tuple[int, str]] = deque(maxlen=256)
_failure_numbers = itertools.count(1)


class _Side(Struct):
    rows: int
    counts: InAddress  # a row of them for each rank; without, each has an equal share
    width: int  # of those rows


class _Exchange(Struct):
    group: int
    tag: int
    source: InAddress
    target: OutAddress
    row_bytes: int
    sent: _Side
    expected: _Side
    repeats: bool  # each rank gets all of the source


class _Transport(Fn):
    def __call__(self, call: _Exchange) -> Any: ...


class _Cause(str):
    """A fault's message, which is known only when it happens."""

    __slots__ = ()

    def format(self, *values: object, **_: object) -> str:
        return f"{self}: {dict(_failures.copy()).get(values[0], 'its cause is forgotten')}"  # type: ignore[call-overload]


def _memory(address: int, size: int) -> Array:
    memory: Any = (ctypes.c_char * size).from_address(address) if size else bytearray()
    return np.frombuffer(memory, np.uint8)


def _pieces(address: int, side: Any, row_bytes: int, ranks: int, verb: str) -> list[Array]:
    counts = [side.rows // ranks] * ranks
    if side.counts:
        table = _memory(side.counts, 8 * ranks * side.width).view(np.int64).reshape(ranks, -1)
        counts = [sum(row) for row in table.tolist()]
        if table.min() < 0 or sum(counts) > side.rows:
            raise ValueError(f"this rank would {verb} {counts} rows, but has room for {side.rows}")
    whole, ends = _memory(address, side.rows * row_bytes), itertools.accumulate(counts, initial=0)
    return [whole[start * row_bytes : stop * row_bytes] for start, stop in itertools.pairwise(ends)]


def _move(call: Any) -> None:
    group, size = find_group(group_name(call.group)), call.row_bytes
    try:
        sends = _pieces(call.source, call.sent, size, 1 if call.repeats else group.size, "send")
        receives = _pieces(call.target, call.expected, size, group.size, "receive")
    except ValueError:
        with suppress(Exception):  # the peers fail too, and do not wait
            group.swap(_REFUSED, *[[_memory(0, 0)] * group.size] * 2)
        raise
    group.swap(call.tag, sends * group.size if call.repeats else sends, receives)


def _run(address: int) -> int:
    try:
        _move(kind_of(_Exchange).ctype.from_address(address))
    except BaseException as error:  # nothing can pass through compiled code
        number = next(_failure_numbers)
        _failures.append((number, getattr(error, "message", str(error) or repr(error))))
        return number
    return 0


_CALLBACK = ctypes.CFUNCTYPE(ctypes.c_int64, ctypes.c_int64)(_run)
_TRANSPORT = Routine(
    "exchange", ctypes.cast(_CALLBACK, ctypes.c_void_p).value or 0, prototype_of(_Transport)
)


@traced_kernel
def _exchange(begin: Value, end: Value, call: _Exchange, body: _Transport, fault: Fault) -> None:
    failure = body(call)
    stop_if(failure != 0, fault, failure)


def exchange(
    plan: Plan, group: RankGroup, name: str, target: View, source: View, *,
    sent: View | None = None, expected: View | None = None, repeats: bool = False,
) -> None:  # fmt: skip
    """Sends a share of the source's rows to each rank, and stores what comes in the ranks' order.

    The shares are equal, unless the sums of the rows of `sent` and `expected` give them. Those are
    contiguous int64 matrices. With `repeats`, all ranks get the whole source.
    """

    def side(view: View, counts: View | None) -> _Side:
        return _Side(rows=view.shape[0], counts=counts, width=counts.shape[1] if counts else 0)

    source = dense(plan, source)
    with dense_output(plan, target, source.dtype) as to:
        call = _Exchange(
            group=group.number, tag=zlib.crc32(f"{name} {source.dtype}".encode()), source=source,
            target=to, row_bytes=math.prod(source.shape[1:]) * source.dtype.size, repeats=repeats,
            sent=side(source, sent), expected=side(target, expected),
        )  # fmt: skip
        plan.launch(
            _exchange, 1, _NANOSECONDS, call=call, body=_TRANSPORT, name=name,
            fault=_Cause(f"the {name} failed"),
        )  # fmt: skip


def gathered(plan: Plan, group: RankGroup, source: View) -> View:
    """The rows of all the ranks."""
    whole = plan.scratch((group.size * source.shape[0], *source.shape[1:]), source.dtype)
    exchange(plan, group, "all-gather", whole, source, repeats=True)
    return whole


def reduce_scatter(plan: Plan, group: RankGroup, out: View, source: View) -> None:
    """This rank's share of the rows, summed over the ranks."""
    parts = plan.scratch(source.shape, source.dtype)
    exchange(plan, group, "reduce-scatter", parts, source)
    PLAIN.finish(plan, out, parts.reshape((group.size, *out.shape)))


def all_reduce(plan: Plan, group: RankGroup, out: View, source: View) -> None:
    """For a contiguous source. Each rank gets the same bits."""
    size, ranks = source.size, group.size
    if ranks <= 2 or size * source.dtype.size <= _WHOLE_BYTES:
        PLAIN.finish(plan, out, gathered(plan, group, source.unsqueeze(0)))
        return
    share = ceil_div(size, ranks)
    padded, own = plan.scratch((share * ranks,), source.dtype), plan.scratch((share,), out.dtype)
    with plan.together():
        copy(plan, padded.narrow(0, 0, size), source.reshape((size,)))
        zero(plan, padded.narrow(0, size, share * ranks - size))
    reduce_scatter(plan, group, own, padded)
    copy(plan, out, gathered(plan, group, own).narrow(0, 0, size).reshape(out.shape))
