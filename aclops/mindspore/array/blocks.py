"""SpaceToDepth, DepthToSpace, SpaceToBatchND, BatchToSpace and BatchToSpaceND."""

from __future__ import annotations

import math
from typing import Any

import aclops
from aclops.mindspore.framework import attributes as check
from aclops.mindspore.framework.layouts import copied, reshaped
from aclops.mindspore.framework.primitive import Builtin, Composite, attribute

SECTION = "Array"

_MOST_AXES = 3  # each is split in two, beside the batch and the channels
_block_size = check.within(check.integer, 2, ends="[)")
_margins = check.several(check.several(check.natural, 2), *range(1, _MOST_AXES + 1))


def _quotient(length: int, divisor: int, what: str) -> int:
    if length % divisor:
        raise ValueError(f"{what} has length {length}, but must have a multiple of {divisor}")
    return length // divisor


class DepthToSpace(Builtin):
    """Spreads NCHW channel `(row * block_size + column) * C + c` over a block of pixels."""

    block_size = attribute(_block_size)

    def _compute(self, x: Any) -> Any:
        (n, c, h, w), side = check.tensor(x, "x", (), 4).shape, self.block_size
        c = _quotient(c, side * side, "axis 1 of x")
        moved = aclops.permute(x.reshape(n, side, side, c, h, w), (0, 3, 4, 1, 5, 2))
        return moved.reshape(n, c, h * side, w * side)


class SpaceToDepth(Builtin):
    """The inverse of `DepthToSpace`."""

    block_size = attribute(_block_size)

    def _compute(self, x: Any) -> Any:
        (n, c, h, w), side = check.tensor(x, "x", (), 4).shape, self.block_size
        h, w = _quotient(h, side, "axis 2 of x"), _quotient(w, side, "axis 3 of x")
        moved = aclops.permute(x.reshape(n, c, h, side, w, side), (0, 3, 5, 1, 2, 4))
        return moved.reshape(n, side * side * c, h, w)


def _block_shape(value: Any, name: str) -> Any:
    is_list = isinstance(value, tuple | list)
    return (check.several(check.positive) if is_list else check.positive)(value, name)


def _sides(block_shape: Any, margins: Any, name: str) -> tuple[int, ...]:
    sides = (block_shape,) * len(margins) if isinstance(block_shape, int) else block_shape
    if len(sides) != len(margins):
        raise check.wrong_value(name, margins, "a pair for each entry of block_shape")
    return sides


def _parts(x: Any, count: int) -> tuple[int, tuple[int, ...], tuple[int, ...]]:
    """The lengths of the batch, of the axes that stay, and of the last `count`."""
    if x.ndim <= count:
        raise ValueError(f"input_x has shape {x.shape}, but must have a rank above {count}")
    return x.shape[0], x.shape[1:-count], x.shape[-count:]


class SpaceToBatchND(Composite):
    """Pads the last axes, at most 3, and moves each place of a block to batch `place * N + n`."""

    block_shape = attribute(_block_shape)
    paddings = attribute(_margins)

    def _prepare(self) -> None:
        self._sides = _sides(self.block_shape, self.paddings, "paddings")

    def _compute(self, input_x: Any) -> Any:
        sides, count = self._sides, len(self._sides)
        _parts(input_x, count)
        widths = [width for pair in reversed(self.paddings) for width in pair]
        x = aclops.constant_pad_nd(input_x, widths) if any(widths) else input_x
        n, kept, space = _parts(x, count)
        grid = [_quotient(a, b, "a padded axis") for a, b in zip(space, sides, strict=True)]
        x = reshaped(x, n, math.prod(kept), *(a for p in zip(grid, sides, strict=True) for a in p))
        moved = aclops.permute(x, (*range(3, x.ndim, 2), 0, 1, *range(2, x.ndim, 2)))
        return moved.reshape(n * math.prod(sides), *kept, *grid)


def _batch_to_space(x: Any, sides: tuple[int, ...], crops: Any) -> Any:
    count = len(sides)
    n, kept, grid = _parts(x, count)
    n = _quotient(n, math.prod(sides), "axis 0 of input_x")
    space = [a * b for a, b in zip(grid, sides, strict=True)]
    if any(sum(pair) > length for pair, length in zip(crops, space, strict=True)):
        raise check.wrong_value("crops", crops, f"within the lengths {space}")
    order = [count, count + 1, *(a for k in range(count) for a in (count + 2 + k, k))]
    moved: Any = aclops.permute(reshaped(x, *sides, n, math.prod(kept), *grid), order)
    key = [slice(low, length - high) for (low, high), length in zip(crops, space, strict=True)]
    return copied(moved.reshape(n, *kept, *space)[(..., *key)])


class BatchToSpaceND(Composite):
    """The inverse of `SpaceToBatchND`, with `crops` in place of its paddings."""

    block_shape = attribute(_block_shape)
    crops = attribute(_margins)

    def _prepare(self) -> None:
        self._sides = _sides(self.block_shape, self.crops, "crops")

    def _compute(self, input_x: Any) -> Any:
        return _batch_to_space(input_x, self._sides, self.crops)


class BatchToSpace(Composite):
    """`BatchToSpaceND` for NCHW and square blocks."""

    block_size = attribute(_block_size)
    crops = attribute(check.several(check.several(check.natural, 2), 2))

    def _compute(self, input_x: Any) -> Any:
        x = check.tensor(input_x, "input_x", (), 4)
        return _batch_to_space(x, (self.block_size,) * 2, self.crops)
