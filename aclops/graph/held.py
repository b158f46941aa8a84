"""The arrays that a traced function uses without being given them."""

from __future__ import annotations

import sys
from collections.abc import Hashable
from dataclasses import replace
from typing import Any

import numpy as np

from aclops.calls.kinds import layout
from aclops.calls.operands import number_of, view_of
from aclops.codegen.bridge import bridge
from aclops.core.dtypes import Array
from aclops.graph.records import Variable
from aclops.graph.shortcuts import Retrace
from aclops.graph.tensor import Traced
from aclops.ops.checks import require

# Up to this size an array is copied, to notice if NumPy changes it in the course of the trace.
_COMPARED_BYTES = 1 << 16


def _whole(array: Array) -> Array:
    """The array that this is a view of, so that all views of it share one operand."""
    whole = array
    while isinstance(whole.base, np.ndarray):
        whole = whole.base
    is_dense = whole.flags.owndata or whole.flags.c_contiguous or whole.flags.f_contiguous
    is_plain = whole.dtype == array.dtype and is_dense and array.size
    return np.asarray(whole) if is_plain else array


class HeldArrays:
    def __init__(self, tracer: Any) -> None:
        self._tracer = tracer
        self.stand_ins: list[tuple[Array, Variable]] = []  # for those that get gradients
        self._wholes: dict[Hashable, Traced] = {}
        self._numbers: list[int] = []  # of their operands
        self._samples: dict[Hashable, tuple[Array, bytes]] = {}

    def variable(self, array: Array, name: str) -> Variable:
        whole, address = _whole(array), bridge().address
        for weight, variable in self.stand_ins:
            if (address(weight), layout(weight)) == (address(array), layout(array)):
                return variable
        is_apart = not any(np.shares_memory(weight, array) for weight, _ in self.stand_ins)
        require(is_apart, f"{name} is a NumPy view of a weight, which its gradient would miss")
        key = address(whole), layout(whole)
        if key not in self._wholes:
            self._wholes[key] = self._add(whole, f"an array that the function holds ({name})")
        if array.nbytes <= _COMPARED_BYTES:
            self._samples.setdefault((address(array), layout(array)), (array, array.tobytes()))
        storage = self._wholes[key]._variable.storage
        view = replace(view_of(array, name, storage.slot), offset=address(array) - key[0])
        return Variable(view, storage)

    def _add(self, whole: Array, name: str) -> Traced:
        """One that the function makes and writes starts each launch as a copy of itself."""
        tracer = self._tracer
        is_local = len(self._numbers) in tracer.shortcuts.local_arrays
        variable = tracer.given.add(whole, name)
        self._numbers.append(number_of(variable.view))
        if not is_local:
            return Traced(tracer, variable)
        flat = Variable(variable.view.strided([whole.size], [1]), variable.storage)
        return Traced(tracer, flat).copy()

    def finish(self) -> None:
        """Call it once the function has returned, and its results are traced tensors."""
        require(
            all(array.tobytes() == saved for array, saved in self._samples.values()),
            "NumPy changed an array after an operator had been given it, but operators run later: "
            "give them a copy",
        )
        self._samples.clear()
        values, written = self._tracer.given.values, self._tracer.given.operands.written
        # Two references are that of the list and that of the call: the user's code has none.
        local = {
            k for k, number in enumerate(self._numbers)
            if number in written and values[number].flags.owndata
            and sys.getrefcount(values[number]) == 2
        }  # fmt: skip
        if local:
            raise Retrace(local_arrays=self._tracer.shortcuts.local_arrays | local)
