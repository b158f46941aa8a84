"""Reads a FlatBuffer that nobody vouches for. A table becomes a dict with all its fields.

The `flatbuffers` package has no verifier in Python, and follows any offset that it is given.
"""

from __future__ import annotations

import struct
from typing import Any

import numpy as np

from aclops.core.status import AclError
from aclops.lite.errors import ERROR, MAX_NODES, MAX_TENSORS, failure, need
from aclops.lite.file.schema import OPERATORS, TABLES, UNKNOWN, Field, defaults, quant_params

_MAX_ENTRIES = {"Tensor": MAX_TENSORS, "CNode": MAX_NODES, "SubGraph": MAX_NODES}
_MAX_TABLES, _MAX_TEXT = 64, 1 << 16  # in any other vector, and in a string
_LAYOUTS = {"?": "?", "i1": "b", "u1": "B", "i4": "i", "u4": "I", "i8": "q", "f4": "f", "f8": "d"}
_PARAM_SIZES = np.array([np.dtype(field.scalar).itemsize for field in TABLES["QuantParam"]])
_TABLE_COST = 8  # its offset, and that of its vtable


def _outside() -> AclError:
    return failure(ERROR, "the file is truncated or corrupt: an offset leads outside it")


class Parser:
    def __init__(self, data: Any) -> None:
        self._data, self._size = data, len(data)
        # Offsets may share what they point at, so a small file could unfold without end.
        self._budget = 4 * len(data) + (1 << 16)

    def root(self) -> dict[str, Any]:
        return self._table(self._follow(0), "MetaGraph")

    def _spend(self, size: int) -> None:
        self._budget -= size
        need(self._budget >= 0, "the file is corrupt: it uses the same bytes over and over")

    def _scalar(self, place: int, layout: str) -> Any:
        if place < 0:
            raise _outside()
        try:
            return struct.unpack_from("<" + layout, self._data, place)[0]
        except struct.error:
            raise _outside() from None

    def _follow(self, place: int) -> int:
        return place + int(self._scalar(place, "I"))

    def _vector(self, place: int, dtype: Any) -> Any:
        count = self._scalar(place, "I")
        size = count * np.dtype(dtype).itemsize
        if place + 4 + size > self._size:
            raise _outside()
        self._spend(size)
        return np.frombuffer(self._data, dtype, count, place + 4)

    def _table(self, place: int, name: str) -> dict[str, Any]:
        self._spend(_TABLE_COST)
        vtable, found = place - self._scalar(place, "i"), defaults(name)
        slots = (self._scalar(vtable, "H") - 4) // 2
        need(slots >= 0, "the file is corrupt: a table has no layout")
        for slot, field in enumerate(TABLES[name][:slots]):
            if offset := self._scalar(vtable + 4 + 2 * slot, "H"):
                found[field.name] = self._field(place + offset, field, found)
        if slots > (known := len(TABLES[name])):
            self._spend(slots - known)
            used = np.flatnonzero(self._gather(vtable + 4 + 2 * np.arange(known, slots), "<u2"))
            if used.size:
                found[UNKNOWN] = known + int(used[0])
        return found

    def _field(self, place: int, field: Field, table: dict[str, Any]) -> Any:
        if field.scalar is not None and not field.is_vector:
            return self._scalar(place, _LAYOUTS[field.kind])
        place = self._follow(place)
        if field.scalar is not None:
            return self._vector(place, field.scalar)
        if field.kind == "text":
            text = self._vector(place, np.uint8)
            need(text.size <= _MAX_TEXT, f"a name has {text.size} bytes; the limit is {_MAX_TEXT}")
            return text.tobytes().decode(errors="replace")
        if field.kind == "union":
            is_known = table["value_type"] < len(OPERATORS)
            return self._table(place, OPERATORS[table["value_type"]]) if is_known else None
        if not field.is_vector:
            return self._table(place, field.kind)
        offsets, most = self._vector(place, "<u4"), _MAX_ENTRIES.get(field.kind, _MAX_TABLES)
        if field.kind == "QuantParam":
            return self._quant_params(place + 4 + 4 * np.arange(offsets.size) + offsets)
        need(offsets.size <= most, f"{field.name} has {offsets.size} entries; the limit is {most}")
        places = (place + 4 + 4 * k + offset for k, offset in enumerate(offsets.tolist()))
        return [self._table(entry, field.kind) for entry in places]

    def _everywhere(self, dtype: Any) -> Any:
        """The number that starts at each byte."""
        count = max(self._size - np.dtype(dtype).itemsize + 1, 0)
        return np.ndarray(count, dtype, self._data, strides=(1,))

    def _gather(self, places: Any, dtype: Any) -> Any:
        numbers = self._everywhere(dtype)
        if places.size and not 0 <= places.min() <= places.max() < numbers.size:
            raise _outside()
        return numbers[places]

    def _quant_params(self, places: Any) -> Any:
        """A field at a time, for all the tables."""
        self._spend(_TABLE_COST * places.size)
        found, vtables = quant_params(places.size), places - self._gather(places, "<i4")
        entries = 4 + 2 * np.arange(len(_PARAM_SIZES))
        is_listed = self._gather(vtables, "<u2")[:, None] >= entries + 2
        offsets = self._gather(vtables[:, None] + entries * is_listed, "<u2") * is_listed
        is_given = offsets > 0
        starts = (places[:, None] + offsets) * is_given
        if (starts + _PARAM_SIZES).max(initial=0) > self._size:
            raise _outside()
        for slot in np.flatnonzero(is_given.any(0)).tolist():
            field = TABLES["QuantParam"][slot]
            values = self._everywhere(field.scalar)[starts[:, slot]]
            np.copyto(found[field.name], values, where=is_given[:, slot])
        return found
