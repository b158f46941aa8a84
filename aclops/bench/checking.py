"""What `aclops.check` costs: the same programs with it and without."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import aclops
from aclops import acl
from aclops.bench.case import empty, normal
from aclops.bench.compare import race

LAUNCHES = 4


def _queued(function: Callable[..., Any], *inputs: Any, out: Any = None) -> Callable[[], None]:
    """Each launch is synchronised, which is the checker's worst case."""
    stream = aclops.Stream()

    def program() -> None:
        for _ in range(LAUNCHES):
            function(*inputs, out=out, stream=stream)
            stream.synchronize()

    return program


def _interleaved(count: int) -> Callable[[], None]:
    """Two streams fill the even and the odd elements of new device memory, which is then read."""
    x, out, streams = normal(count // 2), empty(count), (aclops.Stream(), aclops.Stream())

    def program() -> None:
        ptr, _ = acl.aclrtMalloc(out.nbytes, acl.ACL_MEM_MALLOC_HUGE_FIRST)
        for k, stream in enumerate(streams):
            view = acl.aclCreateTensor(x.shape, acl.ACL_FLOAT, [2], k, acl.ACL_FORMAT_ND, None, ptr)
            aclops.cos(x, out=view, stream=stream)
            acl.aclDestroyTensor(view)
        acl.aclrtSynchronizeDevice()
        acl.aclrtMemcpy(out, out.nbytes, ptr, out.nbytes, acl.ACL_MEMCPY_DEVICE_TO_HOST)
        acl.aclrtFree(ptr)

    return program


def _cos(count: int) -> Callable[[], None]:
    return _queued(aclops.cos, normal(count), out=empty(count))


def _in_place(count: int) -> Callable[[], None]:
    return _queued(aclops.cos, x := normal(count), out=x)


# What makes each program, and whether it looks for NaN.
PROGRAMS: dict[str, tuple[Callable[[], Callable[[], None]], bool]] = {
    "cos 32": (partial(_cos, 32), False),
    "cos 2^20": (partial(_cos, 1 << 20), False),
    "cos 2^24": (partial(_cos, 1 << 24), False),
    "matmul 1024": (lambda: _queued(aclops.matmul, *normal((2, 1024, 1024))), False),
    "interleaved 2^24": (partial(_interleaved, 1 << 24), False),
    "cos 2^24, nan": (partial(_cos, 1 << 24), True),
    "cos in place 2^24, nan": (partial(_in_place, 1 << 24), True),
}


def sides(name: str) -> dict[str, Callable[[], None]]:
    make, nan = PROGRAMS[name]
    program = make()
    return {"checked": aclops.check(nan=nan)(program), "unchecked": program}


def rows(rounds: int) -> Iterator[tuple[str, float, str, float]]:
    for name in PROGRAMS:
        checked, unchecked = race(sides(name), rounds).values()
        yield f"check: {name}", checked, "unchecked", unchecked
