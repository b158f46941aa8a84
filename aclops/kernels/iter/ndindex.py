"""The N-d iterator of all kernels: from an item's number to its index and its operands' offsets.

Both Numba kernels and traced code call these. An index is a pointer to a word for each axis.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import Any

from aclops.codegen.dsl import (
    INT64, Ptr, Struct, Table, Value, Var, View, index, local, loop, repeat_while, traced, when,
    where,
)  # fmt: skip

MAX_AXES = 24


class IterSpace(Struct):
    """Its first axis is the fastest."""

    axes: int
    shape: Table[int]
    strides: Table[int]  # in bytes: all those of the first operand, then those of the next


def iter_space(shape: Sequence[int], strides: Sequence[Sequence[int]] = ()) -> IterSpace:
    assert len(shape) <= MAX_AXES and all(len(each) == len(shape) for each in strides)
    flat = [stride for each in strides for stride in each]
    return IterSpace(axes=len(shape), shape=list(shape), strides=flat)


def batch_space(views: Sequence[View], own: int) -> IterSpace:
    """Over the axes that the views have before their last `own`, in row-major order."""
    axes = range(views[0].ndim - own - 1, -1, -1)
    strides = [[view.strides[axis] * view.dtype.size for axis in axes] for view in views]
    return iter_space([views[0].shape[axis] for axis in axes], strides)


@traced
def seek(space: IterSpace, place: Ptr, number: Any) -> Value:
    """Sets the index of the item with this number. Gives how many whole spaces come before it."""
    rest, shape = Var(index(number)), space.shape
    for axis in loop(0, space.axes):
        place[axis] = 0
        with when((rest.value != 0) & (shape[axis] != 1)):  # a division takes long
            place[axis], rest.value = rest.value % shape[axis], rest.value // shape[axis]
    return rest.value


@traced
def advance(space: IterSpace, place: Ptr) -> None:
    """Moves an index to the next item, or from the last to the first."""
    axis, axes = Var(0), space.axes
    with repeat_while(lambda: axis.value < axes):
        following = place[axis.value] + 1
        wraps = following >= space.shape[axis.value]
        place[axis.value] = where(wraps, 0, following)
        axis.value = where(wraps, axis.value + 1, axes)


@traced
def offset_of(space: IterSpace, place: Ptr, operand: Any) -> Value:
    axes, total = space.axes, Var(0)
    strides = space.strides + operand * axes
    for axis in loop(0, axes):
        total.value += place[axis] * strides[axis]
    return total.value


def ndindices(space: IterSpace, axes: int, begin: Value, end: Value) -> Iterator[list[Value]]:
    """In traced code, a loop over the indices of a range of items. The first axis is fastest."""
    place = local(axes, INT64)
    seek(space, place, begin)
    for _ in loop(begin, end):
        yield [place[axis] for axis in range(axes)]
        advance(space, place)
