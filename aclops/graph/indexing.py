"""NumPy's indexing, on traced tensors.

Integers and slices make a view. What is left for the indexing operators is arrays, traced
tensors, traced integers, and slices such as `n : n + 4` of a traced integer.
"""

from __future__ import annotations

import operator
from typing import Any, NamedTuple

import numpy as np

from aclops.core.status import invalid
from aclops.core.tracing import F, current
from aclops.core.view import View
from aclops.graph import numpy_rules
from aclops.graph.arithmetic import Arithmetic, Number, is_number
from aclops.ops.checks import require


class _Key(NamedTuple):
    basic: tuple[Any, ...]  # for each axis an integer or a slice, and None for a new one
    indices: list[Any]  # into the view that those make, as `index` takes them
    is_view: bool  # in NumPy
    order: list[int]  # of that view's axes, if those with indices must be brought to the front


def _run(entry: slice) -> int | None:
    """The length of a slice whose start is a traced integer, if it is the same for any."""
    start, stop = entry.start, entry.stop
    if isinstance(start, Number) and isinstance(stop, Number) and entry.step is None:
        (first, low), (second, high) = start.origin, stop.origin
        return max(high - low, 0) if first is second and type(start.value) is int else None
    return None


def _numbers(start: int, count: int) -> Any:
    require(start >= 0, f"a slice starts at a traced {start}, but that must not be negative")
    return np.arange(start, start + count)


def _bound(end: Any) -> int:
    require(hasattr(end, "__index__"), f"a slice has a {type(end).__name__}, not an integer")
    return operator.index(end)


def _width(entry: Any) -> int:
    """The axes that an entry covers."""
    if entry is None or entry is Ellipsis:
        return 0
    return int(entry.ndim) if getattr(entry, "dtype", None) == np.bool_ else 1


def _is_tensor(entry: Any) -> bool:
    return hasattr(entry, "shape") and not isinstance(entry, np.integer)


def _is_advanced(entry: Any) -> bool:
    return entry is not None and not isinstance(entry, slice)


def _parse(shape: tuple[int, ...], key: Any, *, gathers: bool = True) -> _Key:
    given = key if isinstance(key, tuple) else (key,)
    entries = [current().array(e, np.int64) if isinstance(e, list | tuple) else e for e in given]
    dots = [k for k, entry in enumerate(entries) if entry is Ellipsis] or [len(entries)]
    spare = len(shape) - sum(map(_width, entries))
    require(len(dots) == 1 and spare >= 0, f"there are too many indices for shape {shape}")
    entries[dots[0] : dots[0] + 1] = [slice(None)] * spare
    has_tensors = any(map(_is_tensor, entries))
    # An ellipsis separates index arrays even if it stands for no axis.
    sides = entries[: dots[0]], entries[dots[0] + spare :]
    is_split = has_tensors and all(any(map(_is_advanced, side)) for side in sides)
    # Only one traced place can act as an index array without changing the result's shape.
    is_free, basic, indices = gathers and not has_tensors, list[Any](), list[Any]()
    for entry in entries:
        index = None
        if _is_tensor(entry):
            index = entry
        elif isinstance(entry, Number) and type(entry.value) is int and (is_free or has_tensors):
            index, is_free = current().derive_once(np.array, entry), False
        elif isinstance(entry, slice) and is_free and (count := _run(entry)) is not None:
            index, is_free = current().derive_once(_numbers, entry.start, count), False
        elif entry is not None and not isinstance(entry, slice):
            if isinstance(entry, bool) or not hasattr(entry, "__index__"):
                raise invalid(f"an index is a {type(entry).__name__}, which cannot index a tensor")
            if not has_tensors:
                basic.append(operator.index(entry))
                continue
            index = np.array(operator.index(entry))  # it counts as an array beside one
        elif entry is not None:
            ends = entry.start, entry.stop, entry.step
            entry = slice(*(end if end is None else _bound(end) for end in ends))
            require(entry.step != 0, "the step of a slice is 0")
        basic += [entry] if index is None else [slice(None)] * _width(index)
        indices.append(index)
    order: list[int] = []
    if is_split:
        is_indexed = [i is not None for i in indices for _ in range(1 if i is None else _width(i))]
        order = sorted(range(len(is_indexed)), key=lambda axis: not is_indexed[axis])
        indices = [index for index in indices if index is not None]
    indices = indices if any(index is not None for index in indices) else []
    return _Key(tuple(basic), indices, not has_tensors, order)


def _narrowed(view: View, basic: tuple[Any, ...]) -> View:
    axis = 0
    for entry in basic:
        if entry is None:
            view = view.unsqueeze(axis)
        elif isinstance(entry, slice):
            taken = range(view.shape[axis])[entry]
            step = taken.step if len(taken) > 1 else 1
            view = view.narrow(axis, taken.start if taken else 0, len(taken), step)
        else:
            length = view.shape[axis]
            require(-length <= entry < length, f"index {entry} is out of range for length {length}")
            view, axis = view.select(axis, entry % length), axis - 1
        axis += 1
    return view


def _part(tensor: Any, basic: tuple[Any, ...]) -> Any:
    view, shape = _narrowed(tensor._view, basic), tensor.shape

    def spread(gradient: Any) -> Any:
        if all(entry is None or entry == slice(None) for entry in basic):
            return gradient.reshape(shape)
        whole = current().zeros(shape, gradient.dtype)
        whole[basic] = gradient
        return whole

    return tensor._viewed(view, spread)


def _miniature_key(entry: Any) -> Any:
    if isinstance(entry, list | tuple) or _is_tensor(entry):
        return entry if isinstance(entry, Arithmetic) else current().array(entry, np.int64)
    return slice(None) if isinstance(entry, slice) else 0 if is_number(entry) else entry


def read(tensor: Any, key: Any, as_numpy: bool) -> Any:
    tracer, given = current(), key if isinstance(key, tuple) else (key,)
    basic, indices, is_view, order = _parse(tensor.shape, key, gathers=tracer.shortcuts.gathers)
    part = _part(tensor, basic)
    result = F.index(part.transpose(order) if order else part, indices) if indices else part
    if result._variable.counted:
        return result
    if as_numpy and not result.ndim and not any(entry is Ellipsis for entry in given):
        return numpy_rules.finished(result if indices else result.copy())
    if indices and is_view:
        tracer.gathered.add(result._variable.storage, tensor._variable.storage, key)
    elif indices and as_numpy:
        wanted = numpy_rules.model(
            operator.getitem, [tensor, tuple(map(_miniature_key, given))], {}
        )
        return numpy_rules.laid_out_as(result, wanted)
    return result


def _element(number: Any, dtype: Any) -> Any:
    cell = np.empty((), dtype)
    cell[()] = number
    return cell


def write(tensor: Any, key: Any, value: Any) -> None:
    tracer, whole = current(), tensor._variable.view
    tracer.gathered.save(tensor._variable.storage, key)
    basic, indices, _, order = _parse(whole.shape, key)
    view = _narrowed(whole, basic)
    is_back = hasattr(value, "_variable") and value._variable.view == view and not indices
    tracer.catch_up(value if is_back else None)
    value = tracer.array(value) if isinstance(value, list | tuple) else value
    value = tracer.derive(_element, value, tensor.dtype) if is_number(value) else value
    value = tracer.tensor(value, "the value")
    if indices:
        while value.ndim > 1 and value.shape[0] == 1:  # NumPy drops those that are too many
            value = value[0]
        value = value.reshape(()) if value.shape == (1,) else value
        part = tensor if view == tensor._view else _part(tensor, basic)
        part = part.transpose(order) if order else part
        F.index_put(part, indices, F.cast(value, tensor.dtype), out=part)
        return
    if value._view == view:  # as after `x[i] += 1`
        return
    while value.ndim > view.ndim and value.shape[0] == 1:
        value = value[0]

    def back(gradients: Any, wanted: Any) -> list[Any]:
        rest = gradients[0].copy()
        rest[basic] = 0
        return [rest, gradients[0][basic]]

    with tracer.overwriting(tensor, value, back):
        part = _part(tensor, basic)
        F.copy(part, value, out=part)
    if is_back:  # it is a view of `tensor` again
        value._become(_part(tensor, basic)._variable)
