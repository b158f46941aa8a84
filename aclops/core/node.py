"""What checking an operator's arguments gives: its results, and how to compute them."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass

from aclops.core.dtypes import DType, DTypes
from aclops.core.view import Shape, View


@dataclass(frozen=True)
class Result:
    """The description of one output."""

    shape: Shape
    dtype: DType
    # The axes from slowest to fastest, where the library allocates it. Row-major by default.
    order: Shape | None = None
    # The dtypes that an output may have. By default, any that is not lower on the ladder.
    accepts: DTypes | None = None
    # For a size that depends on the data: the axis, and the number of the plan's count that
    # holds its length. `shape` is then the largest possible. The caller's output may have any
    # length on that axis, so the kernel must check that the result fits.
    counted: tuple[int, int] | None = None
    # Whether a C caller may pass a null or an empty vector for it. `lower` then gets None.
    optional: bool = False


@dataclass(frozen=True)
class Check:
    """A condition on the values of scalars. They are bound late, so each call tests it."""

    scalars: Sequence[View]
    holds: Callable[..., bool]
    message: str  # {0}, {1} and so on stand for the values


@dataclass(frozen=True)
class Node:
    """`lower(plan, *outputs)` adds the steps.

    It is not called if all that it writes is empty, unless a result is counted or it communicates.

    An output has any strides, overlaps no input, and has the dtype of its result. Where a result
    is None the output is None too, and the caller's is neither checked nor written. A list of
    results stands for a list of tensors.
    """

    results: Sequence[Result | list[Result] | None]
    lower: Callable[..., None]
    # Inputs that may be the very same memory as an output. They are not staged then.
    in_place: Sequence[View] = ()
    # Whether `lower` also takes outputs whose dtype is not that of their result.
    converts: bool = False
    # Whether it at least takes float32 for a 16-bit result. A wider output then skips a rounding.
    widens: bool = False
    # Whether the results are only elements of the inputs, so that there is no rounding to skip.
    selects: bool = False
    checks: Sequence[Check] = ()
    # `Updated` arguments that this call does not write, and so may be read-only.
    only_read: Sequence[View] = ()
    # If the results are mere copies, the views of the inputs that they equal. A graph uses those.
    views: Sequence[View] = ()
    # Whether other ranks wait for it, so that it runs even if it writes nothing.
    communicates: bool = False
