"""What the shim calls, apart from the adapters."""

from __future__ import annotations

import atexit
import ctypes
import sys
from collections.abc import Callable
from contextlib import suppress
from typing import Any

from aclops.checker import native
from aclops.sdk import descriptors
from aclops.sdk.descriptors import describe
from aclops.sdk.library import named

__all__ = ["adapter", "at_exit", "connect", "describe", "last_hooks", "refuse"]

last_hooks: list[Callable[[], None]] = []  # for what libraries leave to Python's finalisation


def connect(callers: int) -> dict[bytes, Any]:
    native.sources[callers] = ctypes.PYFUNCTYPE(ctypes.c_int, ctypes.c_void_p, ctypes.c_int)(
        callers
    )
    return descriptors.interned


def adapter(module: str, name: str, letters: str) -> Callable[..., Any]:
    if name == "tell_checker":
        return descriptors.tell_checker
    library = named(module)
    if library.types.letters(library.call(name)) != letters:
        raise TypeError("its parameters have changed: run `python -m aclops sdk` again")
    return library.adapter(name)


def refuse(module: str, name: str, position: int, cause: BaseException | None) -> int:
    """The C result of a call that the dispatcher could not make, because of one argument."""
    if name == "tell_checker":  # the operator that is given this descriptor will say why
        return 0
    library = named(module)
    call = library.call(name)
    role = library.types.role(call.result)
    error = library.objection(call.parameters[position - (role == "struct")], cause)
    status = library.status_of(error, name)
    return status if role == "status" else 0


def at_exit() -> None:
    """All of Python's shutdown that a C program gets."""
    atexit._run_exitfuncs()
    for hook in last_hooks:
        hook()
    for file in (sys.stdout, sys.stderr):
        with suppress(AttributeError, OSError, ValueError):  # it is absent or closed
            file.flush()
