"""The arrays that a traced function makes with NumPy, and NumPy's work on known values.

Such an array belongs to NumPy until an operator writes to it. From then on it is a traced tensor,
and so are all its views. Thus no memory is ever changed both now and at the launch.
"""

from __future__ import annotations

import operator
import weakref
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from aclops.core.dtypes import Array, from_numpy
from aclops.core.tracing import current
from aclops.graph.arithmetic import Number, is_tensor
from aclops.graph.held import bases, view_in
from aclops.graph.records import Variable
from aclops.graph.tensor import Traced
from aclops.graph.trees import leaves_of, tree_map


class Local(Traced):
    """An operator that reads it gets its contents of that moment."""

    __slots__ = ()
    _is_local = True

    def __init__(self, tracer: Any, array: Array) -> None:
        self._tracer, self._array, self._is_element = tracer, array, False

    def __del__(self) -> None:
        """It holds no storage."""

    @property
    def _variable(self) -> Variable:  # type: ignore[override]
        variable: Variable = self._tracer.held.snapshot(self._array, "a local array")
        return variable

    def _own_memory(self) -> None:
        self._tracer.locals.hand_over(self._array)

    def __array__(self, dtype: Any = None, copy: Any = None) -> Array:
        return np.array(self._array, dtype)


def _in_numpy(name: str) -> Any:
    """A method that NumPy runs now, unless an argument is traced."""
    own, theirs = getattr(Traced, name, None), getattr(np.ndarray, name)
    if not callable(theirs):
        return property(lambda self: current().in_numpy(operator.attrgetter(name), [self], {}))
    is_late = name.startswith("__") and name != "__getitem__"

    def method(self: Local, /, *arguments: Any, **keywords: Any) -> Any:
        given = leaves_of((arguments, keywords))
        if own and any(is_tensor(a) or (is_late and type(a) is Number) for a in given):
            return own(self, *arguments, **keywords)
        return current().in_numpy(theirs, [self, *arguments], keywords)

    return method


_SPECIAL = """getitem setitem len neg pos abs invert copy deepcopy iadd isub imul itruediv ifloordiv
imod ipow iand ior ixor ilshift irshift imatmul"""
for _name in dir(np.ndarray):
    if not _name.startswith("_") or _name[2:-2] in _SPECIAL.split():
        setattr(Local, _name, _in_numpy(_name))


class LocalArrays:
    def __init__(self, tracer: Any) -> None:
        self._tracer = tracer
        self._views: dict[int, list[weakref.ref[Local]]] = {}  # by the id of their whole array

    def _wrapped(self, array: Array) -> Local:
        views = self._views.setdefault(id(bases(array)[-1]), [])
        views[:] = [reference for reference in views if reference() is not None]
        views.append(weakref.ref(made := Local(self._tracer, array)))
        return made

    def hand_over(self, array: Array) -> None:
        """Moves an array to memory of the graph's, which each launch fills afresh."""
        tracer, whole = self._tracer, bases(array)[-1]
        start = tracer.held.snapshot(whole, "a local array")
        if tracer.given.value_at(start).strides != whole.strides or whole.dtype != array.dtype:
            tracer.refuse("it writes to a view of a NumPy array of another dtype: write to a copy")
        flat = Variable(start.view.strided([whole.size], [1]), start.storage)
        with tracer.tape.paused():
            moved = tracer.copied(Traced(tracer, flat))._variable
        views: list[Any] = [reference() for reference in self._views.pop(id(whole))]
        for view in [view for view in views if view is not None]:
            variable = view_in(moved, whole, view._array, "a local array")
            view.__class__ = Traced
            Traced.__init__(view, tracer, variable)

    def call(
        self, function: Callable[..., Any], arguments: Sequence[Any], keywords: dict[str, Any],
        what: str,
    ) -> Any:  # fmt: skip
        """Runs a function of NumPy's now, on the values of its arguments."""
        given: list[tuple[Array, Any]] = []

        def plain(leaf: Any) -> Any:
            if type(leaf) is Number:
                return leaf.pinned()
            if not isinstance(leaf, Traced | np.ndarray):
                return leaf
            array = leaf._known(what) if isinstance(leaf, Traced) else leaf
            given.append((array, leaf))
            return array[()] if getattr(leaf, "_is_element", False) else array

        def wrapped(result: Any) -> Any:
            if type(result) is not np.ndarray or not from_numpy(result.dtype):
                return result
            for array, leaf in given:
                if result is array:
                    return leaf
                if type(leaf) is not Local and np.may_share_memory(result, array):
                    return self._view_of(leaf, array, result) if is_tensor(leaf) else result
            return self._wrapped(result)

        arguments, keywords = tree_map(plain, (tuple(arguments), keywords))
        return tree_map(wrapped, function(*arguments, **keywords))

    def _view_of(self, tensor: Traced, known: Array, result: Array) -> Traced:
        variable = view_in(tensor._variable, known, result, tensor._view.name)
        variable.is_read_only = tensor._variable.is_read_only
        return Traced(self._tracer, variable)
