"""The thread count, the choice of driver, and the memory that the pool lives in."""

from __future__ import annotations

import ctypes
import math
import operator
import os
from collections.abc import Callable
from contextlib import suppress
from functools import cache
from typing import Any

from aclops.codegen import ir, pool
from aclops.codegen.kernel import export
from aclops.codegen.structs import kind_of
from aclops.core import cgroup, launcher
from aclops.core.status import bad_parameter

# Called when the thread count changes. Plans are made for one count.
on_change: list[Callable[[], None]] = []
_chosen: int | None = None
_is_serial = False


def _usable_cores() -> int:
    """The cores of the affinity mask, within this rank's share of the launch's cores and quota."""
    own, ranks = set(os.sched_getaffinity(0)), launcher.local_ranks()
    shared = len(own | launcher.cores()) if ranks > 1 else len(own)
    share = math.ceil(min(shared, cgroup.cpu_limit())) // ranks
    return max(1, min(len(own), share, pool.MAX_THREADS))


def _checked(count: Any, source: str, convert: Callable[[Any], int]) -> int:
    with suppress(TypeError, ValueError):
        if not isinstance(count, bool) and 1 <= convert(count) <= pool.MAX_THREADS:
            return convert(count)
    raise bad_parameter(f"{source} is {count!r}, not an integer from 1 to {pool.MAX_THREADS}")


def get_num_threads() -> int:
    """How many threads work on one operator, the caller included."""
    global _chosen
    if _chosen is None:
        text = os.environ.get("ACLOPS_NUM_THREADS")
        _chosen = _checked(text, "ACLOPS_NUM_THREADS", int) if text else _usable_cores()
    return _chosen


def set_num_threads(count: int) -> None:
    """Sets the thread count, from 1 to 256. Executors that exist keep theirs."""
    global _chosen
    count, old = _checked(count, "the thread count", operator.index), _chosen
    _chosen = count
    if count != old:
        for forget in on_change:
            forget()


def driver_name() -> str:
    name = os.environ.get("ACLOPS_THREADING") or "pool"
    if name not in ("pool", "numba"):
        raise bad_parameter(f"ACLOPS_THREADING is {name!r}, not 'pool' or 'numba'")
    return name


@cache
def _pool() -> Any:
    """Never freed: helpers still read it while the interpreter shuts down."""
    calloc, layout = ctypes.CDLL(None).calloc, kind_of(pool.Pool).ctype
    calloc.restype = ctypes.c_void_p
    start = calloc(ctypes.sizeof(layout) + 128, 1)
    return layout.from_address(start + -start % 128)


def pool_address() -> int:
    """The pool, ready for parallel stages. Its threads start with the first one."""
    with ir.LOCK:
        shared = _pool()
        shared.size = get_num_threads() - 1
        if not (shared.job_count or _is_serial):
            if driver_name() == "numba":
                from aclops.codegen.prange import driver

                shared.other_driver, shared.job_count = driver().address, 1
            else:
                shared.helper_entry, shared.job_count = export(pool.help_forever), pool.MAX_JOBS
        return ctypes.addressof(shared)


def helpers() -> list[int]:
    """The `pthread_t` of each thread that the pool has started."""
    return [helper.thread[0] for helper in _pool().helpers[: _pool().started]]


def _after_fork() -> None:
    """The child has none of the helpers and other callers. Numba's OpenMP layer would kill it."""
    global _is_serial
    shared = _pool()
    if _is_serial := os.environ.get("ACLOPS_THREADING") == "numba":
        shared.job_count = 0
    shared.started = shared.is_starting[0] = 0
    for job in shared.jobs:
        job.is_taken[0] = job.is_open[0] = job.inside[0] = 0
    for helper in shared.helpers:
        helper.is_asleep[0] = 0


os.register_at_fork(after_in_child=_after_fork)
