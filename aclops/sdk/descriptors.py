"""Makes Python's descriptors from the records that shim/descriptors.c keeps.

A client that decodes repeats its calls for each token, with new handles and the same contents. So
equal records get one object, and equal calls a copy of one executor.
"""

from __future__ import annotations

from typing import Any

import numpy as np

from aclops.acl.descriptors import aclCreateTensor
from aclops.calls.convert import to_scalar
from aclops.codegen import threads
from aclops.core.dtypes import BY_CODE
from aclops.executor import descriptors
from aclops.executor.executor import Executor
from aclops.executor.memory import frees
from aclops.executor.observers import tell

_MAX_INTERNED, _MAX_PLANNED, _MAX_BYTES = 1 << 14, 1 << 13, 1024
_TENSOR, _SCALAR, _TENSOR_HEAD, _HEAD_BYTES = 0, 1, 8, 16
_ARRAYS = {
    2: (descriptors.IntArray, "q"),
    3: (descriptors.FloatArray, "f"),
    4: (descriptors.BoolArray, "?"),
}
_LISTS = {5: descriptors.TensorList, 6: descriptors.ScalarList}
_create_tensor = aclCreateTensor.__wrapped__  # type: ignore[attr-defined]  # it raises

# By record. The shim looks here first. Several handles may share one, so none is ever ended.
interned: dict[bytes, descriptors.Descriptor] = {}
planned: dict[tuple[str, tuple[Any, ...]], Executor] = {}  # by phase one, and its arguments
threads.on_change.append(planned.clear)
_frees = frees.count


def forget() -> None:
    interned.clear()
    planned.clear()


def remember(key: tuple[str, tuple[Any, ...]], executor: Executor) -> None:
    if len(planned) >= _MAX_PLANNED:
        planned.clear()
    planned[key] = executor._copy()


def _tensor(words: list[int]) -> Any:
    _, data, data_type, format_, offset, *counts = words[:_TENSOR_HEAD]
    lists: list[list[int] | None] = []
    start = _TENSOR_HEAD
    for count in counts:
        lists.append(None if count < 0 else words[start : (start := start + count)])
    return _create_tensor(lists[0], data_type, lists[1], offset, format_, lists[2], data)


def describe(record: bytes, entries: list[Any], may_share: bool) -> descriptors.Descriptor:
    view = memoryview(record)
    kind, detail = view[:_HEAD_BYTES].cast("q")
    made: descriptors.Descriptor
    if kind in _LISTS:
        return _LISTS[kind](tuple(entries))
    if kind == _TENSOR:
        made = _tensor(view.cast("q").tolist())
    elif kind == _SCALAR:
        value = np.frombuffer(record, BY_CODE[detail].numpy, 1, _HEAD_BYTES)[0]
        made = descriptors.Scalar(to_scalar(value, "value"))
    else:
        handle, code = _ARRAYS[kind]
        made = handle(tuple(view[_HEAD_BYTES:].cast(code)))  # type: ignore[call-overload]
    if may_share and len(record) <= _MAX_BYTES:
        if len(interned) >= _MAX_INTERNED:
            forget()
        interned[record] = made
    return made


def forget_freed() -> None:
    """A tensor keeps its memory, even after that has been freed."""
    global _frees
    if _frees != frees.count:
        _frees = frees.count
        forget()


def tell_checker(descriptor: descriptors.Descriptor, is_new: bool) -> None:
    tell("made" if is_new else "ended", descriptor)
