"""The operands of a graph: its arguments, the arrays that it closes over, and what each call
computes from its numbers before the launch."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from aclops.calls.convert import to_scalar
from aclops.calls.kinds import layout
from aclops.calls.operands import Operands, number_of
from aclops.core import frame
from aclops.core.dtypes import Array
from aclops.core.literals import SCALAR_TYPES, literal, literal_value
from aclops.core.status import invalid
from aclops.core.view import View
from aclops.graph.records import Storage, Storages, Variable

Recipe = Callable[[Sequence[Any]], Any]
# These are compiled into fused kernels. Other constants are loaded, so that kernels are shared.
_LITERALS = (0, 1, -1, 2)


class GraphOperands:
    def __init__(self) -> None:
        self.operands = Operands()
        self.values: list[Any] = []  # those of the call that is being traced
        self.recipes: list[tuple[int, Recipe]] = []
        self.storages = Storages()
        self.cells: dict[View, Array] = {}
        self.sources: dict[int, Any] = {}  # where each call finds those that the function holds
        self._carried: dict[Any, int] = {}
        self._scalars: dict[str, View] = {}

    def carry(self, source: Any) -> int:
        """The number of an operand that only takes an object to the graph's Python code."""
        if source not in self._carried:
            self._carried[source] = len(self.values)
            self.add(None, "", source)
        return self._carried[source]

    def value_at(self, variable: Variable) -> Any:
        return self.values[number_of(variable.view)]

    def add(self, value: Any, name: str, source: Any = None) -> Any:
        """Its variable, or its view if it is a number. Other objects only travel along."""
        if source is not None:
            self.sources[len(self.values)] = source
        is_bound = isinstance(value, np.ndarray | int | float | complex)
        view = self.operands.add(value if is_bound else None, name)
        self.values.append(value)
        if not isinstance(value, np.ndarray):
            return view
        self.storages[view.slot] = storage = Storage(view.slot, 0, view.dtype)
        return Variable(view, storage)

    def compute(self, recipe: Recipe, value: Any, name: str) -> Any:
        """An operand that each call gets from the earlier ones. `value` is that of this call."""
        kind = layout(value)

        def checked(values: Sequence[Any]) -> Any:
            result = recipe(values)
            if type(result) is kind is float:
                return result
            is_number = type(result) is int or isinstance(result, np.generic)
            result = to_scalar(result, name) if is_number else result
            if layout(result) != kind:
                raise invalid(f"{name} is {result!r}, but was of another type when it was traced")
            return result

        self.recipes.append((len(self.values), checked))
        return self.add(value, name)

    def scalar(self, number: Any, name: str) -> View:
        """A number that is written in the function."""
        key = f"{type(number).__name__} {number!r}"
        if key not in self._scalars:
            if number in _LITERALS and type(number) in (int, float):
                self._scalars[key] = literal(number)
            else:
                dtype = SCALAR_TYPES.get(type(number)) or Operands().add(number, name).dtype
                cell = np.array(number, dtype.numpy)
                view = View(frame.ZERO, dtype, (), (), cell.ctypes.data, is_scalar=True)
                self._scalars[key], self.cells[view] = view, cell
        return self._scalars[key].named(name)

    def value_of(self, scalar: View) -> complex | None:
        """Its number, unless each call binds one."""
        return self.cells[scalar].item() if scalar in self.cells else literal_value(scalar)
