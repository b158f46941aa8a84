"""Strided views without addresses: what operators check and plans refer to."""

from __future__ import annotations

import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, replace

from aclops.core.dtypes import UINT8, DType
from aclops.core.formats import Blocked
from aclops.core.sizes import is_recording

Shape = tuple[int, ...]

MAX_RANK = 8


def dense_strides(shape: Sequence[int], order: Sequence[int] | None = None) -> Shape:
    """The strides of a tensor without gaps. `order` lists the axes from slowest to fastest."""
    strides, span = [0] * len(shape), 1
    for axis in reversed(range(len(shape)) if order is None else order):
        strides[axis], span = span, span * max(shape[axis], 1)
    return tuple(strides)


def squeezed(shape: Sequence[int]) -> Shape:
    """Without the axes of length 1."""
    return tuple(length for length in shape if length != 1)


@dataclass(slots=True)  # never changed, but not frozen, which would make each five times dearer
class View:
    """Elements at `frame[slot] + offset + worker * pitch + index . strides * dtype.size`.

    Methods take axes that are in range and not negative.
    """

    slot: int
    dtype: DType
    shape: Shape
    strides: Shape  # in elements
    offset: int = 0  # in bytes
    pitch: int = 0  # bytes between the copies of scratch that each worker has
    is_scalar: bool = False  # a number that the caller gave, bound at launch
    name: str = field(default="", compare=False)  # the argument's name, for messages
    blocked: Blocked | None = None  # of an argument, whose shape is then that of its storage

    def __hash__(self) -> int:
        layout = self.ndim if is_recording() else (self.shape, self.strides, self.offset)
        return hash((self.slot, self.dtype, layout))  # a hash of sizes would pin them

    @property
    def ndim(self) -> int:
        return len(self.shape)

    @property
    def size(self) -> int:
        return math.prod(self.shape)

    @property
    def is_contiguous(self) -> bool:
        pairs = zip(self.shape, self.strides, dense_strides(self.shape), strict=True)
        return not self.size or all(n == 1 or got == want for n, got, want in pairs)

    @property
    def order(self) -> Shape:
        """The axes from the slowest in memory to the fastest."""
        return tuple(sorted(range(self.ndim), key=lambda axis: -abs(self.strides[axis])))

    @property
    def extent(self) -> tuple[int, int]:
        """The first byte and the one after the last, counted from element zero."""
        if not self.size:
            return 0, 0
        spans = [(n - 1) * stride for n, stride in zip(self.shape, self.strides, strict=True)]
        low, high = sum(s for s in spans if s < 0), sum(s for s in spans if s > 0)
        return low * self.dtype.size, (high + 1) * self.dtype.size

    def strided(self, shape: Iterable[int], strides: Iterable[int], skip: int = 0) -> View:
        """The same memory with any layout, starting `skip` elements on."""
        offset = self.offset + skip * self.dtype.size
        layout = tuple(shape), tuple(strides)
        return View(self.slot, self.dtype, *layout, offset, self.pitch, self.is_scalar, self.name)

    def named(self, name: str) -> View:
        layout = self.shape, self.strides, self.offset, self.pitch
        return View(self.slot, self.dtype, *layout, self.is_scalar, name, self.blocked)

    def permute(self, axes: Sequence[int]) -> View:
        return self.strided((self.shape[a] for a in axes), (self.strides[a] for a in axes))

    def move(self, axis: int, place: int) -> View:
        """Moves one axis, and keeps the order of the others."""
        axes = [a for a in range(self.ndim) if a != axis]
        return self.permute([*axes[:place], axis, *axes[place:]])

    def narrow(self, axis: int, start: int, length: int, step: int = 1) -> View:
        shape, strides = list(self.shape), list(self.strides)
        shape[axis], strides[axis] = length, strides[axis] * step
        return self.strided(shape, strides, start * self.strides[axis])

    def select(self, axis: int, index: int) -> View:
        """One slice, without the axis."""
        return self.narrow(axis, index, 1).permute([a for a in range(self.ndim) if a != axis])

    def flip(self, axis: int) -> View:
        return self.narrow(axis, max(self.shape[axis] - 1, 0), self.shape[axis], -1)

    def diagonal(self, offset: int = 0) -> View:
        """A diagonal of a matrix, `offset` places above the main one."""
        (rows, columns), (down, across) = self.shape, self.strides
        length = max(0, min(rows + min(offset, 0), columns - max(offset, 0)))
        skip = offset * across if offset > 0 else -offset * down
        return self.strided([length], [down + across], skip if length else 0)

    def unsqueeze(self, axis: int) -> View:
        return self.strided((*self.shape, 1), (*self.strides, 0)).move(self.ndim, axis)

    def split(self, axis: int, *lengths: int) -> View:
        """Turns one axis into several, whose product is at most its length."""
        inner = [self.strides[axis] * stride for stride in dense_strides(lengths)]
        return self.strided(
            (*self.shape[:axis], *lengths, *self.shape[axis + 1 :]),
            (*self.strides[:axis], *inner, *self.strides[axis + 1 :]),
        )

    def expand(self, shape: Sequence[int]) -> View:
        """Broadcasts to `shape`."""
        kept = [0 if n == 1 else s for n, s in zip(self.shape, self.strides, strict=True)]
        return self.strided(shape, [0] * (len(shape) - self.ndim) + kept)

    def reshape(self, shape: Sequence[int]) -> View:
        """The same elements in another shape. See `can_reshape`."""
        strides = self._reshaped_strides(shape)
        if strides is None:
            raise ValueError(f"{self} cannot be viewed as {tuple(shape)}")
        return self.strided(shape, strides)

    def can_reshape(self, shape: Sequence[int]) -> bool:
        return self._reshaped_strides(shape) is not None

    def _reshaped_strides(self, shape: Sequence[int]) -> Shape | None:
        if math.prod(shape) != self.size:
            return None
        if self.is_contiguous:
            return dense_strides(shape)
        (merged,) = merge_axes(self)
        runs = list(zip(merged.shape, merged.strides, strict=True))
        strides, left, stride = [], 1, 1
        for length in reversed(shape):
            if left == 1 and runs:
                left, stride = runs.pop()
            if left % length:
                return None
            strides.append(stride)
            left, stride = left // length, stride * length
        return tuple(reversed(strides))

    def reinterpret(self, dtype: DType) -> View:
        """The same bits as another type. A smaller type adds a last axis."""
        parts = self.dtype.size // dtype.size
        if parts == 1:
            return replace(self, dtype=dtype)
        strides = (*(stride * parts for stride in self.strides), 1)
        return replace(self, dtype=dtype, shape=(*self.shape, parts), strides=strides)

    def as_bytes(self) -> View:
        """For kernels that only pass addresses on, and so compile once for all dtypes."""
        return self.reinterpret(UINT8)


def merge_axes(*views: View) -> list[View]:
    """Views of one shape, less their axes of length 1, with neighbours joined where all allow."""
    shape: list[int] = []
    columns: list[list[int]] = []
    for axis, length in enumerate(views[0].shape):
        if length == 1:
            continue
        strides = [view.strides[axis] for view in views]
        if columns and columns[-1] == [stride * length for stride in strides]:
            shape[-1] *= length
            columns[-1] = strides
        else:
            shape.append(length)
            columns.append(strides)
    return [view.strided(shape, (c[k] for c in columns)) for k, view in enumerate(views)]
