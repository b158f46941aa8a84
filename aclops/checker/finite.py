"""Finds a launch that makes a NaN or an infinity, as opposed to passing one on."""

from __future__ import annotations

import cmath
import weakref
from collections.abc import Callable, Collection, Iterable, Sequence
from functools import lru_cache
from typing import Any

import numpy as np

from aclops.calls.aliasing import meetings
from aclops.calls.operands import view_of
from aclops.checker.footprints import planned_uses
from aclops.checker.reports import Operation, traced_at
from aclops.codegen.bridge import bridge
from aclops.codegen.threads import get_num_threads
from aclops.core import frame
from aclops.core.dtypes import BOOL, Array
from aclops.core.nested import leaves
from aclops.core.plan import Plan
from aclops.core.status import AclError
from aclops.core.view import MAX_RANK, View
from aclops.executor.executor import run_now
from aclops.executor.foreign import public
from aclops.executor.program import Program
from aclops.executor.tasks import Launch
from aclops.graph.call import GraphCall
from aclops.graph.host import HostedCall
from aclops.graph.records import Call
from aclops.graph.stepping import Stepper, private_copy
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


def _described(array: Array, level: int) -> str:
    result = public(array)
    bad = np.isnan(result) if level == _NAN else np.isinf(result)
    place = tuple(map(int, np.unravel_index(bad.argmax(), bad.shape)))
    return f"{bad.sum()} of {bad.size} elements, first at {place}"


def _floats(views: Iterable[View | None]) -> list[View]:
    return [view for view in views if view and view.size and view.dtype.kind in "fc"]


def _maker(stepper: Stepper, slots: Collection[int], level: int) -> tuple[Call, str] | None:
    """The call of a graph whose NaN or inf reached those slots. One that is masked later is not."""
    makers: dict[tuple[int, int], tuple[Call, str]] = {}  # by slot and level
    for call, run in stepper:
        given = [(view.slot, _worst(stepper.array(view))) for view in _floats(call.inputs)]
        run()
        updated = (view for view in call.inputs if view.slot in call.writes)
        for view in _floats([*leaves(call.outputs), *updated]):
            if made := _worst(array := stepper.array(view)):
                earlier = (makers[key] for key in given if key[1] >= made and key in makers)
                maker = next(earlier, None) or (call, _described(array, made))
                makers.setdefault((view.slot, made), maker)
    return next((makers[slot, level] for slot in slots if (slot, level) in makers), None)


def _in_graph(
    launch: Launch, operands: Sequence[Any], before: dict[int, Array], culprit: View, level: int
) -> tuple[Operation, str] | None:
    """Runs a compiled function again, call by call and on copies."""
    claimed = (slot for slot, out in launch.call._claimed.items() if out == culprit.slot)
    try:
        found = _maker(Stepper(launch.call, operands, before), [culprit.slot, *claimed], level)
    except AclError:  # the tensors that fusion avoids may not fit in memory
        return None
    if not (found and (operation := traced_at(found[0].name, found[0].site))):
        return None
    return operation, found[1]


class Inspector:
    def __init__(self) -> None:
        # Each segment of a graph with Python steps is a launch. The first saves the inputs.
        self._saved: weakref.WeakKeyDictionary[Any, tuple[Any, dict[int, Array]]]
        self._saved = weakref.WeakKeyDictionary()

    def _copies(self, call: Any, operands: Sequence[Any], numbers: set[int]) -> dict[int, Array]:
        if not (numbers and isinstance(call, GraphCall)):
            return {}
        known, copies = self._saved.get(call, (None, {}))
        if known is not operands:
            views = {k: call._tensors[k] for k in numbers if call._tensors[k].size}
            copies = {k: private_copy(operands[k], view) for k, view in views.items()}
        if isinstance(call, HostedCall):
            self._saved[call] = operands, copies
        return copies

    def run(
        self, launch: Launch, operation: Operation, proceed: Callable[[], None]
    ) -> tuple[str, list[Operation]] | None:
        """Runs it, and says what it produced and where. Inputs are looked at only if need be."""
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
        early = call.inputs() & (written | _overlapped(call, launch.frame))
        before = max((_worst(operands[k]) for k in inputs & early), default=_FINITE)
        copies = self._copies(call, operands, early)
        proceed()
        after, culprit = max(((_worst(operands[k]), k) for k in outputs), default=(_FINITE, 0))
        if after <= before or any(_worst(operands[k]) >= after for k in inputs - early):
            return None
        made = f"is the first to produce {'NaN' if after == _NAN else 'inf'}"
        is_graph = isinstance(call, GraphCall)
        if found := is_graph and _in_graph(launch, operands, copies, views[culprit], after):
            inner, where = found
            return f"{inner.name}, inside {operation.name}, {made}: {where}", [inner, operation]
        where = _described(operands[culprit], after)
        return f"{operation.name} {made} in {views[culprit].name}: {where}", [operation]
