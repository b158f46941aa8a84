"""Checksums of memory that must stay as it is."""

from __future__ import annotations

import zlib
from functools import lru_cache

import numpy as np

from aclops.checker.regions import Region
from aclops.codegen.bridge import bridge
from aclops.codegen.threads import get_num_threads
from aclops.codegen.value import Value
from aclops.core import frame
from aclops.core.dtypes import UINT32, Array
from aclops.core.plan import Plan
from aclops.core.view import View
from aclops.executor.executor import run_now
from aclops.executor.program import Program
from aclops.kernels.iter.expression import positions
from aclops.kernels.reduce import reduce_axes
from aclops.kernels.reduce.reducers import total

_GRAIN = 1 << 18  # bytes. Fewer are not worth a kernel, and whole grains make few plans


class _Bytes:
    """Shows NumPy a region of an array's memory, with a run as one item."""

    def __init__(self, region: Region, owner: Array) -> None:
        axes, self._owner = region.axes[::-1], owner
        self.__array_interface__ = {
            "version": 3, "data": (region.low, True), "typestr": "|u1",
            "shape": (*(length for length, _ in axes), region.run),
            "strides": (*(stride for _, stride in axes), 1),
        }  # fmt: skip


def _mixed(word: Value, place: Value) -> Value:
    """A plain sum would miss a shuffle, and a linear one an even number of changed signs."""
    word = word ^ place.to(UINT32) * 0x61C88647
    word = (word ^ word >> 16) * 0x045D9F3B
    return word ^ word >> 15


@lru_cache(64)
def _program(count: int, threads: int) -> Program:
    words = View(frame.slot_of(0), UINT32, (count,), (1,))
    plan, found = Plan(threads), View(frame.slot_of(1), UINT32, (), ())
    sources = words, positions((count,))
    reduce_axes(plan, total(UINT32), [found], sources, [0], terms=_mixed, work=6)
    return Program(plan)


def checksum(region: Region, owner: Array) -> int:
    """Of bytes that lie in that array."""
    memory = np.asarray(_Bytes(region, owner))
    if region.axes:
        memory = np.ascontiguousarray(memory.view(f"V{region.run}")).view(np.uint8).ravel()
    if not (bulk := memory.size & -_GRAIN):
        return zlib.crc32(memory.data)
    found, words = np.zeros(1, np.uint32), bytearray(8 * frame.slot_of(2))
    for k, operand in enumerate((memory, found)):
        memoryview(words).cast("q")[frame.slot_of(k)] = bridge().address(operand)
    run_now(_program(bulk // 4, get_num_threads()), words)
    return zlib.crc32(memory[bulk:].data, int(found[0]))
