"""NumPy's indexing on the tape. A read is always a copy."""

from __future__ import annotations

import operator
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

import aclops
from aclops.core.status import AclError, aclError
from aclops.mindspore.api import tape
from aclops.mindspore.framework.layouts import copied
from aclops.mindspore.framework.modes import is_tracing


class Key(NamedTuple):
    basic: tuple[Any, ...]  # gives a view
    indices: list[Any]  # into that view, as `aclops.index` takes them


def _entry(entry: Any) -> Any:
    if entry is None or entry is ... or type(entry) is int:
        return entry
    if isinstance(entry, slice):
        ends = entry.start, entry.stop, entry.step
        return slice(*(end if end is None else operator.index(end) for end in ends))
    if isinstance(entry, bool | np.bool_):
        if not entry:
            raise IndexError("an index is False, which would give an empty tensor")
        return None
    if isinstance(entry, list | tuple):
        entry = np.array(entry, None if entry else np.int64)
    if isinstance(entry, tape.ARRAYS):
        if tape.is_inexact(entry):
            raise IndexError(f"an index has dtype {entry.dtype}, but must have integers or bools")
        is_ready = entry.dtype.kind == "b" or entry.dtype.name in ("int32", "int64")
        return entry if is_ready else aclops.cast(entry, np.int64)
    if not hasattr(entry, "__index__"):
        raise IndexError(f"an index is a {type(entry).__name__}, which cannot index a tensor")
    return operator.index(entry)


def _width(entry: Any) -> int:
    """The axes that it covers."""
    if entry is None or entry is ...:
        return 0
    return int(entry.ndim) if isinstance(entry, tape.ARRAYS) and entry.dtype.kind == "b" else 1


def parse(key: Any, rank: int) -> Key:
    entries = list(map(_entry, key if isinstance(key, tuple) else (key,)))
    dots = [k for k, entry in enumerate(entries) if entry is ...]
    if not any(isinstance(entry, tape.ARRAYS) for entry in entries):
        return Key((*entries, *[...] * (not dots)), [])  # so that NumPy gives no scalar
    spare = rank - sum(map(_width, entries))
    if spare < 0 or len(dots) > 1:
        raise IndexError(f"there are too many indices for a tensor of rank {rank}")
    if dots:
        entries[dots[0] : dots[0] + 1] = [slice(None)] * spare
    basic, indices = list[Any](), list[Any]()
    for entry in entries:
        is_basic = entry is None or isinstance(entry, slice)
        basic += [entry] if is_basic else [slice(None)] * _width(entry)
        indices.append(None if is_basic else np.array(entry) if type(entry) is int else entry)
    return Key((*basic, ...), indices)


def _store(x: Any, key: Key, value: Any, *, adds: bool = False) -> Any:
    part = x[key.basic]
    try:
        if key.indices:
            aclops.index_put(part, key.indices, value, adds, out=part)
        else:
            aclops.copy(part, value, out=part)
    except AclError as error:
        is_fault = error.status == aclError.ACL_ERROR_RT_VECTOR_CORE_EXCEPTION
        raise (IndexError if is_fault else ValueError)(error.message) from None
    return x


def read(x: Any, key: Key) -> Any:
    try:
        result = aclops.index(x[key.basic], key.indices) if key.indices else copied(x[key.basic])
    except AclError as error:
        raise IndexError(error.message) from None
    if tape.tapes:
        tape.link([x], [result], lambda gradients, _: [_spread(gradients[0], key, x.shape)])
    return result


def _spread(part: Any, key: Key, shape: Sequence[int]) -> Any:
    whole = _store(tape.zeros(shape, part.dtype), key, part, adds=True)
    tape.link([part], [whole], lambda gradients, _: [read(gradients[0], key)])
    return whole


def _unbroadcast(gradient: Any, shape: Sequence[int]) -> Any:
    lengths = (1,) * gradient.ndim + tuple(shape)
    axes = [k for k in range(-gradient.ndim, 0) if lengths[k] == 1]
    return (aclops.sum(gradient, axes, True) if axes else copied(gradient)).reshape(shape)


def written(x: Any, key: Key, value: Any) -> Any:
    """`x` after `x[key] = value`. While a tape may need the old values, it is a new array."""
    value = tape.cast(value, x.dtype)
    if not tape.active():
        is_constant = is_tracing() and type(x) is np.ndarray  # a graph cannot write to that
        return _store(copied(x) if is_constant else x, key, value)

    def pull(gradients: Sequence[Any], wanted: Sequence[bool]) -> list[Any]:
        (whole,) = gradients
        with tape.recording(*tape.active(), tape.Tape([])):  # leaves `whole` as it is
            rest = written(whole, key, np.zeros((), x.dtype)) if wanted[0] else None
        return [
            rest,
            tape.apply(_unbroadcast, read(whole, key), value.shape) if wanted[1] else None,
        ]

    result = _store(copied(x), key, value)
    tape.link([x, value], [result], pull)
    return result
