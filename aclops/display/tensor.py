"""The display of an aclTensor: its layout, a corner of its values, and where they lie."""

from __future__ import annotations

import itertools
from typing import TYPE_CHECKING

import numpy as np

from aclops.core.dtypes import PAIRS, Array
from aclops.display import markup, text
from aclops.display.markup import BLUE, GREY, WIDTH, Markup, box, label
from aclops.executor.foreign import public

if TYPE_CHECKING:
    from aclops.executor.descriptors import Tensor

_EDGE = 4  # the rows or columns at each end of a long axis
_CELLS, _CELLS_IN_ROW = 64, 16
_MAX_DRAWN = 1 << 16  # elements of a tensor whose storage is drawn


def _places(length: int) -> list[int | None]:
    if length <= 2 * _EDGE + 1:
        return list(range(length))
    return [*range(_EDGE), None, *range(length - _EDGE, length)]


def _values(array: Array) -> list[Markup]:
    """Of the first matrix."""
    leading = (0,) * max(array.ndim - 2, 0)
    matrix = np.atleast_2d(array[leading])
    rows, columns = map(_places, matrix.shape)

    def cell(row: int | None, column: int | None) -> str:
        if row is None or column is None:
            return "..."
        value = matrix[row, column].item()
        return str(value) if isinstance(value, int) else f"{value:.5g}"

    def head(place: int | None) -> str:
        return "" if place is None else str(place)

    corner = f"[{'0, ' * len(leading)}:, :]" if leading else ""
    headings = [f">{corner}", *(f">{head(column) * (array.ndim > 0)}" for column in columns)]
    cells = [
        [markup.tag("b", head(row) * (array.ndim > 1)), *(cell(row, c) for c in columns)]
        for row in rows
    ]
    return [markup.table(text.Table(headings, cells))]


def _storage(tensor: Tensor) -> Markup:
    """The first elements of the storage that it spans, each with the index that reads it."""
    owners: dict[int, tuple[int, ...]] = {}
    for index in itertools.product(*map(range, tensor._shape)):
        place = tensor._offset + sum(k * s for k, s in zip(index, tensor._strides, strict=True))
        owners.setdefault(place, index)
    start, stop = min(owners) // _CELLS_IN_ROW * _CELLS_IN_ROW, max(owners) + 1
    shapes, left, y = [], 56, 0
    width = (WIDTH - left - 2) / _CELLS_IN_ROW
    for place in range(start, min(stop, start + _CELLS)):
        row, column = divmod(place - start, _CELLS_IN_ROW)
        name, y = ",".join(map(str, owners.get(place, ()))), 1 + 24 * row
        colour, tip = (BLUE, f": [{name}]") if place in owners else (GREY, " is not in the view")
        shapes += [label(left - 8, y + 10, f"+{place}", "end")] * (column == 0)
        shapes += [box(left + column * width, y, width - 3, 20, colour, f"{place}{tip}", name)]
    shown = "" if stop <= start + _CELLS else f", the first {_CELLS} of {stop - start:,} elements"
    shapes.append(label(left, y + 34, f"The storage, with the index of each element{shown}"))
    return markup.picture(y + 44, "Where the elements lie in the storage", *shapes)


def html(tensor: Tensor) -> str:
    if not tensor._live:
        return markup.page("aclTensor", "destroyed")
    array, block = tensor._value, tensor._block
    layout = f"shape {tensor._shape}, strides {tensor._strides}, offset {tensor._offset}"
    summary = f"{tensor._dtype}, {layout}, {tensor._format.name.removeprefix('ACL_FORMAT_')}"
    if array is None:
        return markup.page("aclTensor", summary, markup.note(f"It {tensor._problem}."))
    if block is not None and block.lacks(array):
        return markup.page("aclTensor", summary, markup.note("Its memory was freed."))
    if not array.size:
        return markup.page("aclTensor", summary, markup.note("It is empty."))
    summary += ", in device memory" if block and not block.is_host else ", in host memory"
    if tensor._dtype in PAIRS:
        return markup.page("aclTensor", summary)
    storage = [_storage(tensor)] if array.ndim and array.size <= _MAX_DRAWN else []
    return markup.page("aclTensor", summary, *_values(public(array)), *storage)
