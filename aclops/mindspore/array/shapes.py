"""Shapes and fixed moves: Shape, Reshape, Transpose, Concat, Stack, Split, Tile, the slices..."""

from __future__ import annotations

from functools import lru_cache
from typing import Any

import numpy as np

import aclops
from aclops.mindspore.framework import attributes as check
from aclops.mindspore.framework.layouts import axis_within, copied, integers, tensors
from aclops.mindspore.framework.primitive import Builtin, Composite, attribute, define
from aclops.ops.conventions import strided_key

SECTION = "Array"

Ints = tuple[int, ...]
_KEPT_KEYS = 256  # building an index costs more than copying a small tensor

DType = define("DType", lambda input_x: check.tensor(input_x, "input_x").dtype, "The NumPy dtype.")
Rank = define("Rank", lambda input_x: input_x.ndim, "The number of axes, as an int.")
Shape = define("Shape", lambda input_x: input_x.shape, "The shape, as a tuple of ints.")
Size = define("Size", lambda input_x: input_x.size, "The number of elements, as an int.")
TensorShape = define(
    "TensorShape", lambda input_x: np.array(input_x.shape, np.int64), "The shape, as int64."
)
Identity = define("Identity", lambda x: copied(x), "A copy.")
Reshape = define(
    "Reshape",
    lambda input_x, input_shape: copied(input_x).reshape(_new_shape(input_shape)),
    "A copy in another shape, where one length may be -1.",
)
Transpose = define(
    "Transpose",
    lambda input_x, input_perm: aclops.permute(input_x, integers(input_perm, "input_perm")),
    "A copy with the axes in another order.",
)


def _new_shape(value: Any) -> tuple[int, ...]:
    shape = integers(value, "input_shape")
    if shape and min(shape) < -1:
        raise check.wrong_value("input_shape", shape, "free of lengths below -1")
    return shape


class Tile(Builtin):
    """Repeats the last axes. Extra `multiples` add axes in front."""

    def _compute(self, input_x: Any, multiples: Any) -> Any:
        counts = integers(multiples, "multiples")
        return aclops.repeat(input_x, (1,) * (input_x.ndim - len(counts)) + counts)


class BroadcastTo(Builtin):
    """A copy that is broadcast to `shape`, where -1 keeps the length of an axis."""

    shape = attribute(check.several())

    def _compute(self, input_x: Any) -> Any:
        return aclops.expand(input_x, self.shape)


class ExpandDims(Builtin):
    """A copy with a new axis of length 1."""

    def _compute(self, input_x: Any, axis: Any) -> Any:
        shape, axis = input_x.shape, axis_within(axis, input_x.ndim + 1)
        return copied(input_x).reshape((*shape[:axis], 1, *shape[axis:]))


class Squeeze(Builtin):
    """A copy without some axes of length 1: by default, without all of them."""

    axis = attribute(check.several(bare=1), ())

    def _compute(self, input_x: Any) -> Any:
        return copied(input_x).squeeze(self.axis or None)


class ReverseV2(Builtin):
    """Reverses the listed axes."""

    axis = attribute(check.several())

    def _compute(self, input_x: Any) -> Any:
        return aclops.flip(input_x, self.axis)


class Concat(Builtin):
    """Joins tensors of one dtype along an axis."""

    axis = attribute(check.integer, 0)

    def _compute(self, input_x: Any) -> Any:
        return aclops.cat(tensors(input_x, "input_x"), self.axis)


class ParallelConcat(Builtin):
    """Joins tensors whose first axis has length 1, along it."""

    def _compute(self, values: Any) -> Any:
        if any(value.shape[:1] != (1,) for value in tensors(values, "values")):
            raise ValueError("each of values must have a first axis of length 1")
        return aclops.cat(values)


class Stack(Builtin):
    """Joins tensors of one shape and dtype along a new axis."""

    axis = attribute(check.integer, 0)

    def _compute(self, input_x: Any) -> Any:
        return aclops.stack(tensors(input_x, "input_x"), self.axis)


class Split(Builtin):
    """Cuts an axis into `output_num` equal pieces."""

    axis = attribute(check.integer, 0)
    output_num = attribute(check.within(check.integer, 1, 1 << 20), 1)

    def _compute(self, input_x: Any) -> Any:
        length, count = input_x.shape[axis_within(self.axis, input_x.ndim)], self.output_num
        if length % count:
            raise check.wrong_value("output_num", count, f"a divisor of the axis's length {length}")
        return tuple(aclops.split_with_sizes(input_x, (length // count,) * count, self.axis))


class Unstack(Builtin):
    """The slices along an axis. `num`, if given, must be their number."""

    axis = attribute(check.integer, 0)
    num = attribute(check.optional(check.natural), None)

    def _compute(self, input_x: Any) -> Any:
        axis = axis_within(self.axis, input_x.ndim)
        count = input_x.shape[axis]
        if self.num not in (None, count):
            raise check.wrong_value("num", self.num, f"the axis's length {count}")
        parts = aclops.split_with_sizes(input_x, (1,) * count, axis) if count else ()
        return tuple([part.squeeze(axis) for part in parts])


class Meshgrid(Composite):
    """Broadcasts each of a tuple of vectors along its own axis. "xy" swaps the first two axes."""

    indexing = attribute(check.one_of("xy", "ij"), "xy")

    def _compute(self, input: Any) -> Any:
        if len(tensors(input, "input")) < 2 or any(vector.ndim != 1 for vector in input):
            raise ValueError("input must have at least two tensors, each of rank 1")
        axes = [*((1, 0) if self.indexing == "xy" else (0, 1)), *range(2, len(input))]
        shape = [input[axis].size for axis in axes]
        return tuple(
            aclops.expand(vector[(..., *[None] * (len(axes) - 1 - axis))], shape)
            for vector, axis in zip(input, axes, strict=True)
        )


@lru_cache(_KEPT_KEYS)
def _box(shape: Ints, begin: Ints, size: Ints) -> tuple[Any, ...]:
    if not len(begin) == len(size) == len(shape):
        raise ValueError(f"begin and size must each have {len(shape)} entries")
    key = []
    for start, count, length in zip(begin, size, shape, strict=True):
        stop = length if count == -1 else start + count
        if not 0 <= start <= stop <= length:
            raise ValueError("begin and size must give a box within input_x")
        key.append(slice(start, stop))
    return *key, ...


class Slice(Builtin):
    """The box of `size` at `begin`. A size of -1 runs to the end of its axis."""

    def _compute(self, input_x: Any, begin: Any, size: Any) -> Any:
        part = input_x[_box(input_x.shape, integers(begin, "begin"), integers(size, "size"))]
        return aclops.expand(part, part.shape)


class StridedSlice(Builtin):
    """NumPy's basic indexing. Bit k of a mask applies to entry k of `begin`, `end`, `strides`."""

    begin_mask = attribute(check.natural, 0)
    end_mask = attribute(check.natural, 0)
    ellipsis_mask = attribute(check.natural, 0)
    new_axis_mask = attribute(check.natural, 0)
    shrink_axis_mask = attribute(check.natural, 0)

    def _prepare(self) -> None:
        if self.ellipsis_mask.bit_count() > 1:
            raise check.wrong_value("ellipsis_mask", self.ellipsis_mask, "0 or a single bit")
        self._masks = tuple(getattr(self, name) for name in self._declared)

    def _compute(self, input_x: Any, begin: Any, end: Any, strides: Any) -> Any:
        begin, end = integers(begin, "begin"), integers(end, "end")
        key = strided_key(self._masks, begin, end, integers(strides, "strides"))
        try:
            part = input_x[key]
        except IndexError as error:
            raise ValueError(error) from None
        return aclops.expand(part, part.shape)
