"""The `repr` of a Tensor."""

from __future__ import annotations

from typing import Any

_EDGE, _LONG_VECTOR = 3, 1000


def _element(value: Any, width: int) -> str:
    kind = value.dtype.kind
    if kind in "biu":
        return str(value).rjust(5 if kind == "b" else width)
    if kind == "c":
        return f"{value.real:g}{value.imag:+g}j"
    return f"{float(value):11.4e}" if value.dtype.itemsize == 2 else f"{float(value):15.8e}"


def _nested(array: Any, rank: int, width: int) -> str:
    is_cut = len(array) > (2 * _EDGE if rank > 1 else _LONG_VECTOR)
    groups = (array[:_EDGE], array[-_EDGE:]) if is_cut else (array,)
    if array.ndim > 1:
        gap = "\n" + " " * (rank - array.ndim + 1)
        rows = (f",{gap}".join(_nested(row, rank, width) for row in group) for group in groups)
        return f"[{f',{gap}...{gap}'.join(rows)}]"
    count = {"b": 12, "i": 24, "u": 24}.get(array.dtype.kind, 6)  # on a line
    parts = []
    for group in groups:
        texts = [_element(value, width) for value in group]
        parts.append(
            ", \n ".join(", ".join(texts[k : k + count]) for k in range(0, len(texts), count))
        )
    return f"[{' ... '.join(parts)}]"


def described(array: Any, dtype: Any) -> str:
    if not array.size:
        values = " "
    elif not array.ndim:
        values = " " + (
            f"{float(array):g}" if array.dtype.kind in "fV" else _element(array, 0).strip()
        )
    else:
        ends = (array.min(), array.max()) if array.dtype.kind in "iu" else ("",)
        text = _nested(array, array.ndim, max(len(str(end)) for end in ends))
        values = ("\n" if array.ndim > 1 else " ") + text
    return f"Tensor(shape={list(array.shape)}, dtype={dtype}, value={values})"
