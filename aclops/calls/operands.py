"""Turns converted arguments into views, and checks what is the same for all operators."""

from __future__ import annotations

import math
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from aclops.calls.convert import Unsigned
from aclops.codegen import bridge
from aclops.core import dtypes, frame, sizes
from aclops.core.dtypes import Array
from aclops.core.literals import SCALAR_TYPES
from aclops.core.nested import leaves
from aclops.core.node import Result
from aclops.core.status import invalid, mistyped, null, out_of_memory
from aclops.core.view import MAX_RANK, Shape, View, dense_strides, squeezed
from aclops.executor.memory import capacity
from aclops.ops.checks import check_dtype, check_shape, require

_SCALAR_TYPES = {**SCALAR_TYPES, Unsigned: dtypes.UINT64}
# Broadcasting makes a tensor of any size from one element. Past this, no run would end.
MAX_ELEMENTS = 1 << 44


@dataclass(frozen=True)
class Layout:
    """An array without its data."""

    shape: Shape
    strides: Shape  # in bytes
    dtype: np.dtype[Any]

    @property
    def size(self) -> int:
        return math.prod(self.shape)


class EmptyIn(NamedTuple):
    """Like `np.empty`, for a shape that is then permuted."""

    axes: Shape

    def __call__(self, shape: Shape, dtype: Any) -> Array:
        return np.empty(shape, dtype).transpose(self.axes)


def allocator(view: View) -> tuple[Any, Shape, Any]:
    """A function and its two arguments that make an array with the layout of `view`."""
    if view.is_contiguous:
        return np.empty, view.shape, view.dtype.numpy
    order = view.order
    back = tuple(order.index(axis) for axis in range(view.ndim))
    return EmptyIn(back), view.permute(order).shape, view.dtype.numpy


def view_of(array: Array | Layout, name: str, slot: int = 0) -> View:
    blocked = array.dtype.metadata.get("blocked") if array.dtype.metadata else None
    dtype = blocked.dtype if blocked else dtypes.from_numpy(array.dtype)
    if dtype is None:
        raise mistyped(f"{name} has dtype {array.dtype}, which is not supported")
    require(array.size <= MAX_ELEMENTS, f"{name} has {array.size} elements; the limit is 2^44")
    strides = dense_strides(array.shape)
    if array.size:
        # An axis of length 1 may have any stride, so give it the one that others expect.
        steps = zip(array.shape, array.strides, strides, strict=True)
        in_bytes = [stride if n > 1 else usual * dtype.size for n, stride, usual in steps]
        if any(stride % dtype.size for stride in in_bytes):
            raise invalid(
                f"{name} has strides {array.strides}, not whole {dtype.size}-byte elements"
            )
        strides = tuple(stride // dtype.size for stride in in_bytes)
    return View(slot, dtype, array.shape, strides, name=name, blocked=blocked)


class Operands:
    """The values that a call binds late, in the order of the frame."""

    def __init__(self) -> None:
        self.views: list[View | None] = []
        self.written: set[int] = set()

    def add(self, value: Any, name: str) -> Any:
        """The view, or tuple of views, for a converted argument."""
        if type(value) is tuple:
            return tuple(self.add(entry, f"{name}[{k}]") for k, entry in enumerate(value))
        slot, view = frame.slot_of(len(self.views)), None
        if type(value) is np.ndarray or type(value) is Layout:
            view = view_of(value, name, slot)
        elif value is not None:
            view = View(frame.SELF, _SCALAR_TYPES[type(value)], (), (), 8 * slot, 0, True, name)
        self.views.append(view)
        return view

    def allocate(self, result: Result | list[Result] | None, name: str) -> Any:
        """The view, or tuple of views, of an output that the library makes."""
        if isinstance(result, list):
            return tuple(self.allocate(entry, f"{name}[{k}]") for k, entry in enumerate(result))
        if result is None:
            return None
        slot, strides = frame.slot_of(len(self.views)), dense_strides(result.shape, result.order)
        view = View(slot, result.dtype, result.shape, strides, name=name)
        is_huge = any(n >= 1 << 58 for n in (*view.shape, *strides))
        if view.size * view.dtype.size > capacity() or is_huge:
            raise out_of_memory(f"{name} would have shape {view.shape}, more than memory holds")
        self.views.append(view)
        return view

    def write(self, views: Any) -> None:
        self.written.update(number_of(view) for view in leaves(views) if view is not None)

    def tensors(self) -> dict[int, View]:
        return {k: view for k, view in enumerate(self.views) if view and not view.is_scalar}

    def check_ranks(self, any_if_contiguous: bool) -> None:
        tensors = self.tensors().values()
        if any_if_contiguous and all(view.is_contiguous for view in tensors):
            return
        rule = " unless all tensors are contiguous" if any_if_contiguous else ""
        for view in tensors:
            message = f"{view.name} has rank {view.ndim}, but the limit is {MAX_RANK}{rule}"
            require(view.ndim <= MAX_RANK, message)

    def table(self) -> Array:
        """What the bridge's `bind` reads."""
        rows = []
        for number, view in enumerate(self.views):
            if view is None:
                rows.append((bridge.ABSENT, 0, 0))
            elif view.is_scalar:
                rows.append((bridge.NUMBER if view.dtype.kind in "fc" else bridge.INTEGER, 0, 0))
            else:
                rows.append(
                    (bridge.WRITTEN if number in self.written else bridge.READ, *view.extent)
                )
        return sizes.array(rows, np.int64)[0]


def number_of(view: View) -> int:
    """The place of an operand in its call."""
    return ((view.offset // 8 if view.is_scalar else view.slot) - frame.OPERANDS) // 2


def shaped_like(output: Any, result: Result | list[Result]) -> Any:
    """Clients add and drop axes of length 1, which say nothing about where the elements lie."""
    if isinstance(result, list):
        is_list = isinstance(output, tuple) and len(output) == len(result)
        return tuple(map(shaped_like, output, result)) if is_list else output
    if not isinstance(output, View) or output.shape == result.shape or result.counted:
        return output
    is_alike = squeezed(output.shape) == squeezed(result.shape)
    return output.reshape(result.shape) if is_alike else output


def check_output(given: Any, result: Result | list[Result], name: str) -> None:
    """Checks the caller's output, or list of them, against what the operator gives."""
    if given is None:
        raise null(name)
    if isinstance(result, list):
        count = len(given) if isinstance(given, tuple) else 1
        is_list = isinstance(given, tuple) and count == len(result)
        require(is_list, f"{name} has {count} tensors, but must be a list of {len(result)}")
        for view, entry in zip(given, result, strict=True):
            check_output(view, entry, name)
        return
    require(isinstance(given, View), f"{name} is a list, but must be one tensor")
    shape = list(result.shape)
    if result.counted and given.ndim == len(shape):
        shape[result.counted[0]] = given.shape[result.counted[0]]
    check_shape(given, shape)
    if given.dtype is not result.dtype:
        higher = tuple(dtype for dtype in dtypes.EVERY if dtype.rung >= result.dtype.rung)
        # A result of unknown size cannot be converted afterwards.
        allowed = result.accepts or ((result.dtype,) if result.counted else higher)
        check_dtype(given.name, given.dtype, allowed)
