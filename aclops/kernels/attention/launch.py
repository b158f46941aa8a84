"""Plans the steps of flash attention: it fills their `Arguments` from a problem's views."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any

from aclops.codegen.dsl import FLOAT64, UINT8, DType, Plan, View, Written, ceil_div, round_up
from aclops.codegen.kernel import Kernel
from aclops.kernels.attention.arguments import MAX_OPERANDS, Arguments, Operand, Positions, Scratch
from aclops.kernels.attention.problem import UNLIMITED, Attention, Statistics
from aclops.kernels.gemm.pack import packer
from aclops.kernels.iter.ndindex import iter_space

# The strides of a buffer's rows and columns, as far as a packer cares. The last is for one value
# in each row, repeated.
AS_ROWS, AS_COLUMNS, _REPEATED = (0, 1), (1, 0), (1, 0)


def pitch_of(length: int, dtype: DType) -> int:
    """Bytes between the rows of a buffer: an odd number of lines, to spread them over the cache."""
    return ceil_div(length * dtype.size, 64) // 2 * 128 + 64


def _positions(problem: Attention, room: int, lengths: View | None, axis: int) -> Positions:
    step, packed = lengths.strides[0] if lengths else 0, (problem.packed, problem.packs_keys)[axis]
    most = min([room, *(pair.shape[axis] for pair in (problem.bias, problem.mask) if pair)])
    return Positions(lengths=lengths, step=step, room=room, most=most, packed=packed)


class Launch:
    """Collects the fields of one step. An operand may have an axis of `splits` before its batch."""

    def __init__(self, plan: Plan, problem: Attention, splits: int = 1) -> None:
        self.plan, self.problem, self._batch = plan, problem, (splits, *problem.batch)
        self._strides: list[list[int]] = []
        self._caches: list[View] = []
        self._scratch_bytes, (key_size, value_size) = 0, problem.sizes
        self.key_pitch, self.value_pitch = (pitch_of(n, problem.compute) for n in problem.sizes)
        scale = problem.scale or plan.constant(math.pow(max(key_size, 1), -0.5), FLOAT64)
        self._fields: dict[str, Any] = {}
        self.set(
            sequences=problem.sequences, heads=problem.heads, splits=splits, scale_address=scale,
            key_group=problem.heads // problem.key.shape[-3], key_size=key_size,
            value_group=problem.heads // problem.value.shape[-3], value_size=value_size,
            all_queries=_positions(problem, problem.query.shape[-2], problem.query_lengths, -2),
            all_keys=_positions(problem, problem.keys, problem.key_lengths, -1),
            from_end=problem.from_end, statistics_in_blocks=problem.statistics_in_blocks,
            before=max(min(problem.before, UNLIMITED), -UNLIMITED),
            after=max(min(problem.after, UNLIMITED), -UNLIMITED),
        )  # fmt: skip

    def set(self, **fields: Any) -> None:
        self._fields |= fields

    def buffers(self, pitch: int, **heights: int) -> None:
        """Matrices in the worker's scratch, with so many rows of `pitch` bytes."""
        for name, rows in heights.items():
            self._fields[name] = Scratch(offset=self._scratch_bytes, pitch=pitch)
            self._scratch_bytes += round_up(rows * pitch, 64)

    def reads(self, layout: Sequence[int] | None, **views: View | None) -> None:
        """Operands that are packed into buffers of this layout, or without one used in place."""
        self._fields |= {k: v and self._operand(v, layout, False) for k, v in views.items()}

    def reads_cached(self, layout: Sequence[int] | None, **views: View | None) -> None:
        """Likewise for keys and values, which may be paged."""
        problem = self.problem
        offsets = {"key": problem.key_offset, "value": problem.value_offset}
        for name, view in views.items():
            pages = view if problem.block_table else None
            self.reads(layout, **{name: pages.select(0, 0).select(0, 0) if pages else view})
            if offsets.get(name):
                self._fields[name].offsets = offsets[name]
            if pages:
                self._caches.append(pages)
                strip_stride, block_stride = (n * pages.dtype.size for n in pages.strides[:2])
                vars(self._fields[name]).update(
                    address=pages.narrow(1, 0, 0), strips=pages.shape[0],
                    strip_stride=strip_stride, block_stride=block_stride,
                )  # fmt: skip

    def in_words(self, layout: Sequence[int], name: str, dtype: DType) -> None:
        """Makes the neighbours in an operand's contiguous rows move as one float, unconverted."""
        compute, operand = self.problem.compute, self._fields[name]
        vars(operand).update(
            size=operand.size * dtype.size // compute.size, column_stride=compute.size,
            packer=packer(compute, AS_ROWS, compute, layout),
        )  # fmt: skip

    def writes(self, layout: Sequence[int] | None, **views: View | None) -> None:
        self._fields |= {k: v and self._operand(v, layout, True) for k, v in views.items()}

    def results(self, layout: Sequence[int], out: View, statistics: Statistics | None) -> None:
        self.writes(layout, out=out)
        self.writes(_REPEATED, **statistics._asdict() if statistics else {})

    def _operand(self, view: View, layout: Sequence[int] | None, is_written: bool) -> Operand:
        strides = view.expand((*self._batch, *view.shape[-3:])).strides
        *batch, head, row, column = (n * view.dtype.size for n in strides)
        self._strides.append(batch[::-1])
        sides = (view.dtype, view.strides), (self.problem.compute, layout or ())
        source, to = sides[::-1] if is_written else sides
        return Operand(
            address=Written(view) if is_written else view, number=len(self._strides) - 1,
            heads=view.shape[-3], size=view.shape[-1], head_stride=head, row_stride=row,
            column_stride=column, packer=packer(*source, *to) if layout else None,
        )  # fmt: skip

    def run(
        self, kernel: Kernel, cls: type[Arguments], grid: Sequence[int], nanoseconds: float, *,
        name: str, products: Sequence[int] = (), **settings: Any,
    ) -> None:  # fmt: skip
        """The kernel takes `args` and `dtype`. The items are a `grid`, whose first axis is fastest.

        `products` has the length of each product that a score is in, by default `problem.sizes`.
        """
        plan, problem, items = self.plan, self.problem, math.prod(grid)
        assert len(self._strides) <= MAX_OPERANDS
        args = cls(
            **self._fields, grid=iter_space(grid), operands=len(self._strides),
            batch=iter_space(self._batch[::-1], self._strides),
            scratch=plan.scratch((self._scratch_bytes,), UINT8, per_worker=True),
        )  # fmt: skip
        plan.launch(
            kernel, items, 30 + nanoseconds / max(items, 1), args=args, dtype=problem.compute,
            flops=2 * problem.scores * sum(products or problem.sizes), name=name,
            reached=self._caches, **settings,
        )  # fmt: skip
