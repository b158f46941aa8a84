"""Index lookups and their bounds checks: for every gather, scatter and embedding operator."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from contextlib import contextmanager, nullcontext
from dataclasses import dataclass
from typing import NamedTuple

from aclops.codegen.dsl import (
    FLOAT64, INT32, INT64, UINT64, DType, Fault, Plan, Shape, Value, View, at, merge_axes, stop_if,
    when,
)  # fmt: skip
from aclops.kernels.elementwise.copy import dense, dense_output

# A table larger than this is not in a core's cache, so a random access is worth a prefetch.
FAR_BYTES = 1 << 20


def out_of_range(index: View, axis: str, wraps: bool = False) -> str:
    """The message of a fault that reports an index and its bound."""
    low = "-{1}" if wraps else "0"
    return f"{index.name} has the value {{0}}, outside [{low}, {{1}}) for {axis}"


def below(value: Value, bound: Value) -> Value:
    """Whether an int64 is at least 0 and less than `bound`."""
    return value.bits(UINT64) < bound.bits(UINT64)


class Reader(NamedTuple):
    """What is compiled in about a lookup's indices."""

    dtype: DType
    wraps: bool
    skips: bool

    @contextmanager
    def read(self, address: Value, bound: Value, fault: Fault) -> Iterator[Value]:
        """Runs the body with the index at `address`, if that is in range."""
        given = at(address, self.dtype)[0].to(INT64)
        place = given + (given >> 63 & bound) if self.wraps else given
        if self.skips:
            with when(below(place, bound)):
                yield place
        else:
            stop_if(~below(place, bound), fault, given, bound)
            yield place


@dataclass(frozen=True)
class Lookup:
    """The elements of `table` whose coordinate on `axis` is given by `index`.

    The two have one shape, except on that axis. An index out of range reports `fault`, or is
    passed over if there is no message. With `wraps`, negative ones count from the end.
    """

    table: View
    axis: int
    index: View
    fault: str
    wraps: bool = False
    has_holes: bool = False  # the axis passes over memory that is not the table's to touch

    @property
    def shape(self) -> Shape:
        return self.index.shape

    @property
    def bound(self) -> int:
        return self.table.shape[self.axis]

    @property
    def reader(self) -> Reader:
        return Reader(self.index.dtype, self.wraps, not self.fault)


def elements(table: View, axis: int, index: View, fault: str) -> Lookup:
    """One index for each element. It may be shorter than the table on the other axes."""
    shape = list(index.shape)
    shape[axis] = table.shape[axis]
    return Lookup(table.strided(shape, table.strides), axis, index, fault)


def slices(table: View, axis: int, index: View, fault: str, wraps: bool = False) -> Lookup:
    """One index of a vector for each slice across `axis`."""
    shape, strides = list(table.shape), [0] * table.ndim
    shape[axis], strides[axis] = index.shape[0], index.strides[0]
    return Lookup(table, axis, index.strided(shape, strides), fault, wraps)


def axis_first(axis: int, views: Sequence[View]) -> list[View]:
    """The views with `axis` first, then at least one more: the others, merged where all allow.

    Those go from the slowest to the fastest in the first view.
    """
    order = [a for a in views[0].order if a != axis]
    merged = merge_axes(*(view.permute(order) for view in views))
    return [
        view.strided(
            (view.shape[axis], *(rest.shape or (1,))), (view.strides[axis], *(rest.strides or (0,)))
        )
        for view, rest in zip(views, merged, strict=True)
    ]


def counter(size: int) -> DType:
    """The type for numbers up to `size`. Vectors of int32 convert and multiply much faster."""
    return INT32 if size < 1 << 31 else INT64


def unravel(flat: Value, lengths: Sequence[Value]) -> list[Value]:
    """The coordinates of row-major numbers. `lengths` leaves out the first axis.

    Vectors have no integer division. Tensors are small enough for float64 to be exact.
    """
    coordinates = []
    for length in reversed(lengths):
        outer = ((flat.to(FLOAT64) + 0.5) * (1 / length.to(FLOAT64))).to(flat.dtype)
        coordinates.append(flat - outer * length)
        flat = outer
    return [flat, *reversed(coordinates)]


def reshaped(plan: Plan, source: View, shape: Sequence[int]) -> View:
    """`source` in another shape: itself if its strides allow, else a copy."""
    view = source if source.can_reshape(shape) else dense(plan, source)
    return view.reshape(shape).named(source.name)


@contextmanager
def reshaped_output(plan: Plan, target: View, shape: Sequence[int]) -> Iterator[View]:
    """The same for a view to write."""
    with nullcontext(target) if target.can_reshape(shape) else dense_output(plan, target) as view:
        yield view.reshape(shape)
