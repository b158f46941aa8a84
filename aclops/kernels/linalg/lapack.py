"""Batched calls of SciPy's LAPACK, for `svd`."""

from __future__ import annotations

import ctypes
import os
from functools import cache
from importlib import import_module
from typing import Annotated, Any

from aclops.codegen.dsl import (
    FLOAT32, INT32, INT64, UINT8, DType, Fn, OutAddress, Plan, Routine, Struct, Table, View,
    count_of, kernel, stack, struct_at, subroutine, zero_bytes,
)  # fmt: skip
from aclops.codegen.pool import sched_yield
from aclops.codegen.structs import kind_of
from aclops.codegen.system import atomic_replace, atomic_swap
from aclops.core.status import invalid

LIMIT = INT32.limits[1]
_MAX_ARGUMENTS = 14
# Less work than this runs slower on the threads of the BLAS than on one.
_THREADED_NANOSECONDS = 200_000


class _Foreign(Fn):
    """Fortran takes every argument by address, and ignores those past its last."""

    def __call__(self, *arguments: int) -> Any: ...


class _Users(Struct):
    """The calls of ours that are running, in the whole process."""

    lock: Annotated[Table[int], 1]
    count: int
    saved_threads: int


_USERS = (ctypes.c_int64 * kind_of(_Users).words)()
os.register_at_fork(after_in_child=lambda: ctypes.memset(_USERS, 0, ctypes.sizeof(_USERS)))


def library() -> Any:
    """SciPy's table of functions. It refuses the call if SciPy is missing."""
    try:
        return import_module("scipy.linalg.cython_lapack")
    except ImportError:
        raise invalid("this needs LAPACK: install the extra, as in aclops[linalg]") from None


@cache
def _function(name: str) -> Routine:
    capsule = library().__pyx_capi__[name]
    text, pointer_ = ctypes.c_char_p, ctypes.c_void_p
    name_of = ctypes.PYFUNCTYPE(text, ctypes.py_object)(("PyCapsule_GetName", ctypes.pythonapi))
    content = ctypes.PYFUNCTYPE(pointer_, ctypes.py_object, text)
    address = content(("PyCapsule_GetPointer", ctypes.pythonapi))(capsule, name_of(capsule))
    return Routine(name, address, ())


@cache
def _openblas(name: str) -> Routine | None:
    """One of its own functions, if it is SciPy's BLAS."""
    blas = ctypes.CDLL(library().__file__)
    found = getattr(blas, f"openblas_{name}", None) or getattr(blas, f"scipy_openblas_{name}", None)
    return found and Routine(name, ctypes.cast(found, ctypes.c_void_p).value or 0, ())


@subroutine
def _govern(users: _Users, getter: _Foreign, setter: _Foreign, change: int, threads: int) -> None:
    """The first caller in lowers the thread count of the BLAS, and the last one out restores it.

    The count is the whole process's, so it stays as it is while any of our calls runs. Setting it
    also restarts the threads after a fork, where some releases would otherwise deadlock.
    """
    if not setter:
        return
    while not atomic_replace(users.lock, 0, 1):
        sched_yield()
    if not users.count:
        users.saved_threads = getter() & 0xFFFFFFFF
        setter(min(users.saved_threads, threads))
    users.count += change
    if not users.count:
        setter(users.saved_threads)
    atomic_swap(users.lock, 0)


@kernel
def call_each(
    begin: int, end: int, function: _Foreign, addresses: Table[OutAddress], strides: Table[int],
    per_item: int, users: int, getter: _Foreign, setter: _Foreign, threads: int,
) -> None:  # fmt: skip
    a = stack(_MAX_ARGUMENTS, INT64)
    zero_bytes(a, 8 * _MAX_ARGUMENTS)
    _govern(struct_at(users, _Users), getter, setter, 1, threads)
    for number in range(begin * per_item, end * per_item):
        for k in range(count_of(addresses)):
            a[k] = addresses[k] + number * strides[k]
        function(
            a[0], a[1], a[2], a[3], a[4], a[5], a[6], a[7], a[8], a[9], a[10], a[11], a[12], a[13]
        )
    _govern(struct_at(users, _Users), getter, setter, -1, threads)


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

    def run(self, name: str, flops: float, *arguments: View | str | int) -> None:
        """The first axis of a view is the batch's. `name` lacks the letter of the dtype."""
        plan, cost = self.plan, 300 + flops * self.dtype.size / 100
        views = [a if isinstance(a, View) else self._constant(a) for a in arguments]
        # Either the matrices are shared among our threads, or each among those of the BLAS.
        is_threaded = cost > _THREADED_NANOSECONDS and 2 * self.count <= plan.workers
        per_item = self.count if is_threaded else 1
        plan.launch(
            call_each, self.count // per_item, cost * per_item, name=f"LAPACK {name}",
            function=_function(("s" if self.dtype is FLOAT32 else "d") + name), per_item=per_item,
            addresses=views, strides=[view.strides[0] * view.dtype.size for view in views],
            users=ctypes.addressof(_USERS), threads=plan.workers if is_threaded else 1,
            getter=_openblas("get_num_threads"), setter=_openblas("set_num_threads"),
        )  # fmt: skip

    def _constant(self, value: str | int) -> View:
        if isinstance(value, str):
            return self.plan.constant(ord(value), UINT8).unsqueeze(0)
        return self.plan.constant(value, INT32).unsqueeze(0)
