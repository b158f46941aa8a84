"""What `aclops.check` costs: the same programs with it and without."""

from __future__ import annotations

import itertools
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


def _new_lengths() -> Callable[[], None]:
    """Each launch has a shape that the rules have not yet been applied to."""
    x, stream, lengths = normal(4096), aclops.Stream(), itertools.cycle(range(2, 4096))

    def program() -> None:
        for length in itertools.islice(lengths, LAUNCHES):
            aclops.cos(x[:length], stream=stream)
            stream.synchronize()

    return program


def _copies() -> Callable[[], None]:
    x, stream = normal(32), aclops.Stream()

    def program() -> None:
        ptr, _ = acl.aclrtMalloc(x.nbytes, acl.ACL_MEM_MALLOC_HUGE_FIRST)
        for _ in range(LAUNCHES):
            acl.aclrtMemcpyAsync(ptr, x.nbytes, x, x.nbytes, acl.ACL_MEMCPY_HOST_TO_DEVICE, stream)
            stream.synchronize()
        acl.aclrtFree(ptr)

    return program


# Small calls, beside which a profile costs most.
WITH_CHIP: dict[str, Callable[[], Callable[[], None]]] = {
    "cos 32": partial(_cos, 32),
    "new lengths": _new_lengths,
    "copies 32": _copies,
}


def chip_sides(name: str) -> dict[str, Callable[[], None]]:
    program = WITH_CHIP[name]()
    return {"chip": aclops.check(chip="Ascend910B")(program), "checked": aclops.check()(program)}


def rows(rounds: int) -> Iterator[tuple[str, float, str, float]]:
    for name in PROGRAMS:
        checked, unchecked = race(sides(name), rounds).values()
        yield f"check: {name}", checked, "unchecked", unchecked
    for name in WITH_CHIP:
        with_chip, checked = race(chip_sides(name), rounds).values()
        yield f"check: {name}, Ascend910B", with_chip, "no chip", checked
