"""Finds a launch that makes a NaN or an infinity, as opposed to passing one on."""

from __future__ import annotations

import cmath
from collections.abc import Callable
from functools import lru_cache
from typing import Any

import numpy as np

from aclops.calls.aliasing import meetings
from aclops.calls.operands import view_of
from aclops.checker.footprints import planned_uses
from aclops.codegen.bridge import bridge
from aclops.codegen.threads import get_num_threads
from aclops.core import frame
from aclops.core.dtypes import BOOL, Array
from aclops.core.plan import Plan
from aclops.core.view import MAX_RANK, View
from aclops.executor.executor import run_now
from aclops.executor.foreign import public
from aclops.executor.program import Program
from aclops.executor.tasks import Launch
from aclops.kernels.reduce import reduce_axes
from aclops.kernels.reduce.reducers import ANY

_FINITE, _INFINITE, _NAN = range(3)
_FEW = 1 << 15  # elements that are not worth compiling a kernel for


@lru_cache(256)
def _scan(view: View, threads: int) -> Program:
    plan, found = Plan(threads), View(frame.slot_of(1), BOOL, (), ())
    reduce_axes(plan, ANY, [found], [view], range(view.ndim), terms=lambda x: ~(x - x == 0))
    return Program(plan)


def _is_finite(array: Array) -> bool:
    if array.dtype.kind == "c":
        array = array[..., None].view(array.real.dtype)
    if array.size <= _FEW or array.ndim > MAX_RANK:
        return bool(np.isfinite(public(array)).all())
    found, words = np.zeros(1, np.bool_), bytearray(8 * frame.slot_of(2))
    for k, operand in enumerate((array, found)):
        memoryview(words).cast("q")[frame.slot_of(k)] = bridge().address(operand)
    run_now(_scan(view_of(array, "", frame.slot_of(0)), get_num_threads()), words)
    return not found[0]


def _worst(value: Any) -> int:
    if not isinstance(value, np.ndarray):
        return _NAN if cmath.isnan(value) else int(cmath.isinf(value))
    if _is_finite(value):
        return _FINITE
    return _NAN if np.isnan(public(value)).any() else _INFINITE


def _overlapped(call: Any, words: bytearray) -> set[int]:
    return {
        other for _, other, _ in meetings(call._spans(words), call._tensors, call._operands.written)
    }


def run_and_inspect(launch: Launch, proceed: Callable[[], None]) -> str | None:
    """Runs it, and says what it produced. Inputs are looked at only if need be."""
    memory, call = launch.memory, launch.call
    if not memory:
        proceed()
        return None
    operands, written = memory[0], call._operands.written
    views = {k: v for k, v in enumerate(call._operands.views) if v and v.dtype.kind in "fc"}
    uses = planned_uses(launch)
    # Past its true size, an output whose size depends on the data holds anything.
    outputs = {k for k, use in uses if use.writes and k in views and k not in call._counted}
    inputs = set(views) & call.inputs()
    # An input that it overwrites is gone afterwards.
    early = inputs & (written | _overlapped(call, launch.frame))
    before = max((_worst(operands[k]) for k in early), default=_FINITE)
    proceed()
    after, culprit = max(((_worst(operands[k]), k) for k in outputs), default=(_FINITE, 0))
    if after <= before or any(_worst(operands[k]) >= after for k in inputs - early):
        return None
    result = public(operands[culprit])
    bad = np.isnan(result) if after == _NAN else np.isinf(result)
    place = tuple(map(int, np.unravel_index(bad.argmax(), bad.shape)))
    what = "NaN" if after == _NAN else "inf"
    return f"{what} in {views[culprit].name}: {bad.sum()} of {bad.size} elements, first at {place}"
