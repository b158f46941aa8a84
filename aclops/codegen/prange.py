"""The driver for programs that share Numba's threads: one `prange` loop over the workers.

The pool then has one job, so one caller is in at a time, which Numba's workqueue layer requires.
"""

from __future__ import annotations

import ctypes
from functools import cache
from typing import Any

import numba

from aclops.codegen.kernel import export
from aclops.codegen.numba_compiler import jit_enabled
from aclops.codegen.pool import work_in_other_pool


@cache
def driver() -> Any:
    """A C function of a job's address and the number of workers."""
    work = ctypes.CFUNCTYPE(*[ctypes.c_int64] * 3)(export(work_in_other_pool))

    def share(job: int, workers: int) -> None:
        for number in numba.prange(workers):
            work(job, numba.int64(number))

    with jit_enabled():
        parallel = numba.njit("void(int64, int64)", parallel=True, nogil=True)(share)
        return numba.cfunc("void(int64, int64)")(lambda job, workers: parallel(job, workers))
