"""The driver for programs that share Numba's threads: one `prange` loop over the workers.

The pool's busy flag lets one caller in at a time, which Numba's workqueue layer requires.
"""

from __future__ import annotations

import ctypes
from functools import cache
from typing import Any

import numba

from aclops.codegen.kernel import export
from aclops.codegen.numba_compiler import jit_enabled
from aclops.codegen.pool import SEAT_WORDS, SEATS, take_chunks


@cache
def driver() -> Any:
    """A C function of the pool's address and the number of workers."""
    work = ctypes.CFUNCTYPE(ctypes.c_int64, ctypes.c_int64, ctypes.c_int64)(export(take_chunks))

    def share(pool: int, workers: int) -> None:
        for number in numba.prange(workers):
            work(pool, pool + 8 * (SEATS + SEAT_WORDS * numba.int64(number)))

    with jit_enabled():
        parallel = numba.njit("void(int64, int64)", parallel=True, nogil=True)(share)
        return numba.cfunc("void(int64, int64)")(lambda pool, workers: parallel(pool, workers))
