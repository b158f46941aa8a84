"""Steps that call SciPy's LAPACK or BLAS for each matrix of a batch."""

from __future__ import annotations

import ctypes
import os
from functools import cache
from importlib import import_module
from typing import Any

from aclops.codegen.dsl import (
    FLOAT32, INT32, INT64, UINT8, DType, Plan, Ptr, View, pointer, stack, subroutine,
)  # fmt: skip
from aclops.codegen.legacy import Addresses, In, kernel
from aclops.codegen.pool import sched_yield
from aclops.codegen.system import atomic_replace, atomic_swap
from aclops.codegen.traced import call
from aclops.core.status import invalid

LIMIT = INT32.limits[1]
_MAX_ARGUMENTS = 14
# Less work than this runs slower on the threads of the BLAS than on one.
_THREADED_NANOSECONDS = 200_000
# The words that govern those threads. The last two are OpenBLAS's functions, or 0.
LOCK, USERS, SAVED, GET, SET = range(5)


def library(name: str = "lapack") -> Any:
    """SciPy's table of functions. It refuses the call if SciPy is missing."""
    try:
        return import_module(f"scipy.linalg.cython_{name}")
    except ImportError:
        raise invalid("this needs LAPACK: install the extra, as in aclops[linalg]") from None


@cache
def _function(name: str) -> int:
    capsule = (library().__pyx_capi__ | library("blas").__pyx_capi__)[name]
    text, pointer_ = ctypes.c_char_p, ctypes.c_void_p
    name_of = ctypes.PYFUNCTYPE(text, ctypes.py_object)(("PyCapsule_GetName", ctypes.pythonapi))
    content = ctypes.PYFUNCTYPE(pointer_, ctypes.py_object, text)
    return int(content(("PyCapsule_GetPointer", ctypes.pythonapi))(capsule, name_of(capsule)))


@cache
def _governor() -> Any:
    words, loaded = (ctypes.c_int64 * 5)(), ctypes.CDLL(library().__file__)
    for prefix in ("scipy_openblas", "openblas"):
        for word, verb in ((GET, "get"), (SET, "set")):
            if found := getattr(loaded, f"{prefix}_{verb}_num_threads", None):
                words[word] = ctypes.cast(found, ctypes.c_void_p).value or 0

    def after_fork() -> None:
        words[LOCK] = words[USERS] = 0

    os.register_at_fork(after_in_child=after_fork)
    return words


@subroutine
def _govern(words: Ptr, change: int, threads: int) -> None:
    """The first caller in lowers the thread count of the BLAS, and the last one out restores it.

    The count is the whole process's, so it stays as it is while any of our calls runs. Setting it
    also restarts the threads after a fork, where some releases would otherwise deadlock.
    """
    if not words[SET]:
        return
    while not atomic_replace(words + LOCK, 0, 1):
        sched_yield()
    if not words[USERS]:
        words[SAVED] = call(words[GET]) & 0xFFFFFFFF
        call(words[SET], min(words[SAVED], threads))
    words[USERS] += change
    if not words[USERS]:
        call(words[SET], words[SAVED])
    atomic_swap(words + LOCK, 0)


@kernel
def call_each(
    begin: int, end: int, function: int, addresses: In, strides: In, count: int, per_item: int,
    governor: int, threads: int,
) -> None:  # fmt: skip
    """Fortran takes every argument by address, and ignores those past its last."""
    a = stack(_MAX_ARGUMENTS, INT64)
    _govern(pointer(governor, INT64), 1, threads)
    for number in range(begin * per_item, end * per_item):
        for k in range(_MAX_ARGUMENTS):
            a[k] = addresses[k] + number * strides[k] if k < count else 0
        call(
            function, a[0], a[1], a[2], a[3], a[4], a[5], a[6],
            a[7], a[8], a[9], a[10], a[11], a[12], a[13],
        )  # fmt: skip
    _govern(pointer(governor, INT64), -1, threads)


class Batch:
    """Calls on `count` matrices of a dtype, which is float32 or float64."""

    def __init__(self, plan: Plan, count: int, dtype: DType) -> None:
        self.plan, self.count, self.dtype = plan, count, dtype

    def each(self, length: int, dtype: DType | None = None) -> View:
        """An array for each matrix."""
        return self.plan.scratch((self.count, length), dtype or self.dtype)

    def work(self, length: int, dtype: DType | None = None) -> View:
        """An array that lasts for one call."""
        shared = self.plan.scratch((length,), dtype or self.dtype, per_worker=True)
        return shared.expand((self.count, length))

    def run(self, name: str, flops: float, *arguments: View | str | float) -> None:
        """The first axis of a view is the batch's. `name` lacks the letter of the dtype."""
        plan, cost = self.plan, 300 + flops * self.dtype.size / 100
        views = [a if isinstance(a, View) else self._constant(a) for a in arguments]
        # Either the matrices are shared among our threads, or each among those of the BLAS.
        is_threaded = cost > _THREADED_NANOSECONDS and 2 * self.count <= plan.workers
        per_item = self.count if is_threaded else 1
        plan.step(
            call_each, self.count // per_item, cost * per_item,
            _function(("s" if self.dtype is FLOAT32 else "d") + name), Addresses((), views),
            [view.strides[0] * view.dtype.size for view in views], len(views), per_item,
            ctypes.addressof(_governor()), plan.workers if is_threaded else 1,
            name=f"LAPACK {name}",
        )  # fmt: skip

    def _constant(self, value: str | float) -> View:
        if isinstance(value, str):
            return self.plan.constant(ord(value), UINT8).unsqueeze(0)
        return self.plan.constant(value, INT32 if isinstance(value, int) else self.dtype).unsqueeze(
            0
        )
