"""Control flow and tensor lists. These run in Python, on values that they never change."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from aclops.core.dtypes import Array
from aclops.core.view import MAX_RANK, Shape
from aclops.lite.errors import (
    ERROR,
    MAX_BYTES,
    MAX_ITEMS,
    OP_EXECUTE_FAILURE,
    check_size,
    failure,
    need,
)
from aclops.lite.file.records import DTYPES, FLOAT32, TENSOR_LIST, Tensor
from aclops.lite.operators.declare import Site, integer, integers, operator

_TYPES = "element_dtype shape_type"  # the operands have them


@dataclass(slots=True)
class Closure:
    subgraph: int
    arguments: Sequence[Any]

    def __str__(self) -> str:
        return "a subgraph"


@dataclass(frozen=True, slots=True)
class TensorList:
    """An item that was never set is None, and reads as zeros."""

    items: tuple[Array | None, ...]
    shape: Shape | None  # of an item, with -1 for any length, or None for any rank
    dtype: np.dtype[Any]
    nbytes: int = 0

    def __str__(self) -> str:
        return "a tensor list"


def _tensor(value: Any, name: str) -> Array:
    if type(value) is not np.ndarray:
        raise failure(ERROR, f"{name} is {value}, not a tensor")
    return value


def _list(value: Any) -> TensorList:
    need(type(value) is TensorList, "its first input is not a tensor list")
    found: TensorList = value
    return found


def _truth(condition: Any) -> bool:
    size = _tensor(condition, "the condition").size
    need(size == 1, f"the condition has {size} elements, but must have 1")
    return bool(condition.item())


def _index(value: Any, count: int) -> int:
    index = integer(_tensor(value, "the index"), "the index")
    need(0 <= index < count, f"index {index} is outside a length of {count}", OP_EXECUTE_FAILURE)
    return index


def _bound(subgraph: int, arguments: Sequence[Any]) -> Closure:
    need(Closure not in map(type, arguments), "a subgraph cannot be an argument")
    return Closure(subgraph, arguments)


@operator("PartialFusion", in_python=True)
def _partial(at: Site, *arguments: Any) -> Closure:
    return _bound(at.sub_graph_index, arguments)


@operator("Call", in_python=True, ignores="is_tail_call")
def _call(_: Site, callee: Closure, *more: Any) -> Closure:
    """The job enters what this gives."""
    return _bound(callee.subgraph, (*callee.arguments, *more)) if more else callee


@operator("Switch", in_python=True)
def _switch(_: Site, condition: Any, if_true: Closure, if_false: Closure) -> Closure:
    return if_true if _truth(condition) else if_false


@operator("SwitchLayer", in_python=True)
def _switch_layer(_: Site, index: Any, first: Closure, *others: Closure) -> Closure:
    return (first, *others)[_index(index, 1 + len(others))]


@operator("Assert", in_python=True, ignores="summarize")
def _assert(_: Site, condition: Any, *_shown: Any) -> Any:
    need(_truth(condition), "the assertion failed", OP_EXECUTE_FAILURE)
    return condition.copy()


def _item_shape(value: Any) -> Shape | None:
    """TensorFlow writes an unknown rank as the scalar -1."""
    given = _tensor(value, "the shape of an item")
    need(given.size <= MAX_RANK, f"the shape of an item has {given.size} entries")
    lengths = integers(given, "the shape of an item")
    return None if lengths == (-1,) else lengths


def _merged(known: Shape | None, other: Shape | None) -> Shape | None:
    if known is None or other is None or known == other:
        return other if known is None else known
    pairs = list(zip(known, other, strict=False))
    fits = len(known) == len(other) and all(m == n or min(m, n) < 0 for m, n in pairs)
    need(fits, f"an item of shape {list(other)} does not suit a list of {list(known)}")
    return tuple(map(max, pairs))


def _check_length(count: int) -> None:
    need(0 <= count <= MAX_ITEMS, f"a list would have {count} items; the limit is {MAX_ITEMS}")


def constant_of(tensor: Tensor) -> Any:
    """A list is stored as its type, an item's rank and shape, and its length, but no items."""
    if tensor.data_type != TENSOR_LIST or tensor.value is None:
        return tensor.value
    words = tensor.value[: MAX_RANK + 3].tolist()
    fits = len(words) >= 3 and 0 <= words[1] <= len(words) - 3
    need(fits, f"the tensor list {tensor.name[:200]!r} is corrupt")
    data_type, rank, *rest = words
    _check_length(count := max(rest[rank], 0))
    return TensorList((None,) * count, tuple(rest[:rank]) or None, DTYPES.get(data_type, FLOAT32))


def _zeros(items: TensorList, shape: Any, count: Shape = ()) -> Array:
    """In the shape on which the list, the operand and the items agree."""
    lengths = _merged(items.shape, None if shape is None else _item_shape(shape))
    for other in {item.shape for item in items.items if item is not None}:
        lengths = _merged(lengths, other)
    if count == (0,):
        lengths = tuple(max(n, 0) for n in lengths or ())
    need(lengths is not None and min(lengths, default=0) >= 0, "the shape of an item is unknown")
    check_size("the result", whole := (*count, *(lengths or ())), items.dtype.itemsize)
    return np.zeros(whole, items.dtype)


@operator("TensorListReserve", in_python=True, ignores=_TYPES)
def _reserve(at: Site, shape: Any, count: Any) -> TensorList:
    length = integer(_tensor(count, "the count"), "the count")
    _check_length(length)
    return TensorList((None,) * length, _item_shape(shape), DTYPES.get(at.element_dtype, FLOAT32))


@operator("TensorListFromTensor", in_python=True, ignores=_TYPES)
def _from_tensor(_: Site, x: Any, shape: Any) -> TensorList:
    need(_tensor(x, "the input").ndim, "the input is a scalar")
    _check_length(len(x))
    items = tuple(x[k, ...] for k in range(len(x)))
    _merged(declared := _item_shape(shape), x.shape[1:])
    return TensorList(items, declared, x.dtype, x.nbytes)


@operator("TensorListGetItem", in_python=True, ignores=_TYPES)
def _get_item(_: Site, items: Any, index: Any, shape: Any = None) -> Array:
    item = _list(items).items[_index(index, len(_list(items).items))]
    return _zeros(items, shape) if item is None else item


@operator("TensorListSetItem", in_python=True, ignores=_TYPES)
def _set_item(_: Site, items: Any, index: Any, item: Any) -> TensorList:
    """The place after the last makes the list grow."""
    old, place = _list(items), _index(index, len(_list(items).items) + 1)
    _merged(old.shape if old.items else None, _tensor(item, "the item").shape)
    _check_length(place + 1)
    gone = sum(x.nbytes for x in old.items[place : place + 1] if x is not None)
    nbytes = old.nbytes - gone + item.nbytes
    need(nbytes <= MAX_BYTES, "a tensor list must be under 2 GiB")
    new = (*old.items[:place], item, *old.items[place + 1 :])
    shape = old.shape if old.items else None
    return replace(old, items=new, shape=shape, dtype=item.dtype, nbytes=nbytes)


@operator("TensorListStack", in_python=True, ignores=_TYPES)
def _stack(at: Site, items: Any, shape: Any) -> Array:
    count = len(_list(items).items)
    need(at.num_elements in (-1, count), f"num_elements is {at.num_elements}, not {count}")
    stacked = _zeros(items, shape, (count,))
    for place, item in enumerate(items.items):
        if item is not None:
            np.copyto(stacked[place, ...], item, "unsafe")
    return stacked
