"""Keeps the threads of a run on chosen cores. The pool is shared, so each run puts them back."""

from __future__ import annotations

import ctypes
import os
from collections.abc import Collection, Iterator, Sequence
from contextlib import contextmanager, suppress
from functools import cache
from pathlib import Path
from typing import Any

from aclops.codegen.threads import helpers
from aclops.lite.errors import PARAM_INVALID, need

_CPUS = Path("/sys/devices/system/cpu")
_BIG, _MIDDLE = 1, 2
_MASK_BYTES = 1024


def _speed(core: int) -> int:
    for name in ("cpu_capacity", "cpufreq/cpuinfo_max_freq"):
        with suppress(OSError, ValueError):
            return int((_CPUS / f"cpu{core}" / name).read_text())
    return 0


def chosen(mode: int, listed: Sequence[int], threads: int) -> frozenset[int]:
    """The cores that a context asks for, among those that the process may use. Empty is any."""
    usable = os.sched_getaffinity(0)
    if listed:
        cores = frozenset(usable.intersection(listed))
        need(cores, f"none of the cores {list(listed)} is among {sorted(usable)}", PARAM_INVALID)
        return cores
    if mode not in (_BIG, _MIDDLE):
        return frozenset()
    speeds = {core: _speed(core) for core in usable}
    classes = sorted(set(speeds.values()), reverse=True)
    found: set[int] = set()
    for speed in [*classes[1:2], *classes] if mode == _MIDDLE else classes:
        if len(found) < threads:
            found.update(core for core in usable if speeds[core] == speed)
    return frozenset(found if found != usable else ())


@cache
def _set_affinity() -> Any:
    function = ctypes.CDLL(None).pthread_setaffinity_np
    function.argtypes = ctypes.c_ulong, ctypes.c_size_t, ctypes.c_char_p
    return function


def _move_helpers(cores: Collection[int]) -> None:
    mask = sum(1 << core for core in cores).to_bytes(_MASK_BYTES, "little")
    for thread in helpers():
        _set_affinity()(thread, _MASK_BYTES, mask)


@contextmanager
def pinned(cores: Collection[int]) -> Iterator[None]:
    """A helper that starts meanwhile inherits the caller's cores, and is put back too."""
    before = os.sched_getaffinity(0)
    with suppress(OSError):  # the cores went offline
        os.sched_setaffinity(0, cores)
    try:
        _move_helpers(cores)
        yield
    finally:
        os.sched_setaffinity(0, before)
        _move_helpers(before)
