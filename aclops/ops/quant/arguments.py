"""Arguments that the quantising operators share."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from typing import TypeVar

from aclops.codegen.math.rounding import ceil, floor, rint, trunc
from aclops.codegen.value import Value
from aclops.core.dtypes import (
    FLOAT8S,
    FLOAT32,
    HALVES,
    INT4,
    INT8,
    INT32,
    INT64,
    DType,
    DTypes,
)
from aclops.core.node import Result
from aclops.core.view import View
from aclops.kernels.quant.codes import PACKED
from aclops.ops.checks import check_dtype, check_rank, require

T = TypeVar("T")
VALUES: DTypes = (FLOAT32, *HALVES)
INDICES: DTypes = (INT32, INT64)
LEVELS: DTypes = (INT8, INT4, INT32, *FLOAT8S)
OFFSETS: DTypes = (*VALUES, INT8, INT32)
# Clients' references take "round" to be NumPy's, which sends ties to even too.
_ROUNDINGS = {"rint": rint, "round": rint, "floor": floor, "ceil": ceil, "trunc": trunc}


def chosen(name: str, value: object, choices: Mapping[object, T]) -> T:
    allowed = " or ".join(map(repr, choices))
    require(value in choices, f"{name} is {value!r}, but must be {allowed}")
    return choices[value]


def is_dynamic(quant_mode: str) -> bool:
    return chosen("quant_mode", quant_mode, {"static": False, "dynamic": True})


def undocumented(**options: object) -> None:
    """Refuses those that are set."""
    for name, value in options.items():
        is_unset = not value or (isinstance(value, View) and value.shape == (0,))
        require(is_unset, f"{name} is set, but must be null or 0: its meaning is not documented")


def rounding(round_mode: str, dtype: DType) -> Callable[[Value], Value]:
    modes = _ROUNDINGS if dtype in (INT8, INT4, INT32) else {"rint": rint}
    return chosen("round_mode", round_mode, dict(modes.items()))


def quantised(shape: Sequence[int], dtype: DType, allowed: DTypes = LEVELS) -> Result:
    """The result that holds codes for values of this shape."""
    check_dtype("dst_type", dtype, allowed)
    if count := PACKED.get(dtype):
        require(
            shape and shape[-1] % count == 0,
            f"the result has shape {tuple(shape)}, but for {dtype.acl_name} its last axis must be "
            f"a multiple of {count}",
        )
        shape = (*shape[:-1], shape[-1] // count)
    return Result(tuple(shape), dtype, accepts=(dtype,))


def factor(shape: Sequence[int]) -> Result:
    return Result(tuple(shape), FLOAT32, accepts=(FLOAT32,))


def has_rows(x: View, rank: int = 1) -> None:
    require(x.ndim >= rank, f"{x.name} has shape {x.shape}, but must have rank {rank} or more")


def along(view: View, length: int) -> View:
    """A vector of `length` values or of one. Other axes of length 1 are dropped."""
    require(
        view.size in (1, length) and view.size in (1, *view.shape),
        f"{view.name} has shape {view.shape}, but must be a vector of {length} values, or of one",
    )
    return view.reshape((view.size,))


def by_row(view: View, shape: Sequence[int]) -> View:
    """One value for each row of a shape, or one for all, so that it broadcasts to that."""
    rows = (*shape[:-1], 1)
    if view.size == 1:
        return view.strided((), ())
    require(
        view.can_reshape(rows),
        f"{view.name} has shape {view.shape}, but must have one value for each of the "
        f"{tuple(shape[:-1])} rows",
    )
    return view.reshape(rows)


def by_group(view: View, groups: View | None, length: int) -> View:
    """A matrix with one row or one for each group, which has `length` values or one.

    A vector is the row of all groups, unless only the number of groups fits it.
    """
    if groups:
        check_rank(groups, 1)
    count = groups.size if groups else 1
    if view.ndim < 2:
        is_column = view.size == count and (view.size != length or count > 1 == length)
        view = view.reshape((count, 1) if is_column else (1, view.size))
    require(
        view.ndim == 2 and view.shape[0] in (1, count) and view.shape[1] in (1, length),
        f"{view.name} has shape {view.shape}, but must broadcast to {(count, length)}",
    )
    return view
