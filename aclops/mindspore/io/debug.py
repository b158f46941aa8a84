"""Print, and the detection of overflow by NPUAllocFloatStatus and the other NPU*FloatStatus."""

from __future__ import annotations

import weakref
from contextlib import nullcontext
from typing import Any

import numpy as np

import aclops
from aclops.core.dtypes import FLOAT32
from aclops.core.tracing import current, watchers
from aclops.graph.host import on_host
from aclops.graph.tensor import Traced
from aclops.graph.trees import leaves_of
from aclops.mindspore.framework import attributes as check
from aclops.mindspore.framework.modes import is_tracing
from aclops.mindspore.framework.primitive import Builtin

SECTION = "Debug"

_FLAG = (8,)
_has_overflowed = np.zeros((), bool)  # as on a device, there is one state for all flags
_flags: set[object] = set()


def _shown(value: Any) -> str:
    if not isinstance(value, np.ndarray):
        return str(value)
    dtype = value.dtype.name.capitalize().replace("Uint", "UInt").replace("Bfloat", "BFloat")
    gap = "\n" if value.ndim > 1 else " "
    return f"Tensor(shape={list(value.shape)}, dtype={dtype}, value={gap}{value})"


def _print(*values: Any) -> None:
    print(*map(_shown, values), sep="\n")


class Print(Builtin):
    """Prints each input on a line of its own. NumPy formats the values."""

    def _compute(self, *input_x: Any) -> None:
        if is_tracing():
            on_host(self.name, _print, input_x)
        else:
            _print(*input_x)


def _state() -> Any:
    return (
        current().held.live(_has_overflowed, "the overflow flag")
        if is_tracing()
        else _has_overflowed
    )


def _scan(result: Any) -> None:
    for leaf in leaves_of(result):
        if not isinstance(leaf, np.ndarray | Traced) or leaf.dtype.kind in "biuOSU":
            continue
        if not is_tracing():
            if not aclops.all(aclops.isfinite(leaf)):
                _has_overflowed[()] = True
        elif not (isinstance(leaf, Traced) and leaf._variable.counted):
            with current().tape.paused():
                is_bad = aclops.logical_not(aclops.all(aclops.isfinite(leaf)))
                aclops.logical_or(_state(), is_bad, out=_state())


def _release(token: object) -> None:
    _flags.discard(token)
    if not _flags:
        watchers.clear()


def _clear() -> None:
    aclops.zeros_like(_state(), out=_state())


def _zeros() -> Any:
    return current().zeros(_FLAG, "float32") if is_tracing() else np.zeros(_FLAG, np.float32)


def _store(flag: Any) -> Any:
    """Writes the state to a flag."""
    if check.tensor(flag, "x", (FLOAT32,)).shape != _FLAG:
        raise ValueError(f"x has shape {flag.shape}, but must have {_FLAG}")
    if not _flags:
        raise ValueError("x must come from NPUAllocFloatStatus: nothing is watched without a flag")
    with current().tape.paused() if is_tracing() else nullcontext():
        aclops.expand(_state(), _FLAG, out=flag)
    return _zeros()


class NPUAllocFloatStatus(Builtin):
    """A flag of 8 float32 zeros. While one is alive, an infinity or NaN in a result of a primitive
    or of `GradOperation` counts as overflow, even if an input already had it."""

    def _compute(self) -> Any:
        flag, token = _zeros(), object()
        if not _flags:
            _clear()
        _flags.add(token)
        watchers[:] = [_scan]
        if is_tracing():
            current().on_exit.callback(_release, token)
        else:
            weakref.finalize(flag, _release, token)
        return flag


class NPUClearFloatStatus(Builtin):
    """Forgets any overflow so far, zeroes the flag `x`, and returns 8 zeros."""

    def _compute(self, x: Any) -> Any:
        _store(x)  # refuses a bad flag before anything is forgotten
        _clear()
        return _store(x)


class NPUGetFloatStatus(Builtin):
    """Fills the flag `x` with ones if there was overflow, else with zeros. Returns 8 zeros."""

    def _compute(self, x: Any) -> Any:
        return _store(x)
