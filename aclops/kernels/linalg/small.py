"""Factorises small matrices side by side: each lane of a vector belongs to another matrix."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence

from aclops.codegen.dsl import (
    BOOL, INT64, UINT8, DType, Plan, Ptr, Value, View, address_of, at, ceil_div, constant, lanes_of,
    loop, mask_bits, muladd, report, routine, stack,
)  # fmt: skip
from aclops.codegen.legacy import Addresses, In, Out, kernel
from aclops.codegen.traced import call
from aclops.kernels.gemm.pack import mover

# The greatest order for any batch, and for one that fills the lanes.
ALWAYS, _IN_BATCHES = 16, 40
_PLACE_WORDS = 3


def suits(count: int, rows: int, columns: int) -> bool:
    order = _IN_BATCHES if count >= 8 else ALWAYS
    return min(rows, columns) <= order and rows * columns <= order * order


class Matrices:
    """A panel, whose elements are vectors. The strides count those."""

    def __init__(self, start: Ptr, down: Value, across: Value) -> None:
        self.start, self.down, self.across = start, down, across
        self.lanes = lanes_of(start.dtype)

    def _at(self, place: tuple[Value | int, Value | int]) -> Ptr:
        return self.start + (place[0] * self.down + place[1] * self.across) * self.lanes

    def __getitem__(self, place: tuple[Value | int, Value | int]) -> Value:
        return self._at(place).load(self.lanes)

    def __setitem__(self, place: tuple[Value | int, Value | int], value: Value) -> None:
        self._at(place).store(value.spread(self.lanes))

    def number(self, value: float) -> Value:
        return constant(value, self.start.dtype, self.lanes)

    def nowhere(self) -> Value:
        return constant(False, BOOL, self.lanes)

    def subtract(self, row: Value, factor: Value, other: Value, first: Value, end: Value) -> None:
        """Takes a multiple of the other row from a row, in some columns."""
        for j in loop(first, end):
            self[row, j] = muladd(-factor, self[other, j], self[row, j])

    def set_identity(self, rows: Value, columns: Value) -> None:
        for i in loop(0, rows):
            for j in loop(0, columns):
                self[i, j] = (i == j).to(self.start.dtype)


@routine
def _apply(
    panels: Value, places: Value, rows: Value, columns: Value, *,
    method: Callable[..., Value], count: int, dtype: DType,
) -> Value:  # fmt: skip
    words = [at(places, INT64) + _PLACE_WORDS * k for k in range(count)]
    matrices = [Matrices(at(panels + place[0], dtype), place[1], place[2]) for place in words]
    return mask_bits(method(rows, columns, *matrices))


@kernel
def each_group(
    begin: int, end: int, addresses: In, moves: In, inputs: int, operands: int, count: int,
    lanes: int, size: int, body: int, panels: Out, places: In, rows: int, columns: int, fault: In,
) -> None:  # fmt: skip
    """A move is a routine, the elements of a matrix, their size, and the place of the panel."""
    cursors = stack(6, INT64)
    for first in range(begin * lanes, end * lanes, lanes):
        used = min(lanes, count - first)
        for k in range(operands):
            if k == inputs:
                failed = call(body, panels, places, rows, columns) & (1 << used) - 1
                for lane in range(used if failed else 0):
                    if failed >> lane & 1:
                        report(fault, first + lane, 0)
            move, is_input = moves + 4 * k, k < inputs
            tensor, panel = cursors + (0 if is_input else 3), cursors + (3 if is_input else 0)
            tensor[0] = addresses[k] + first * move[1] * move[2]
            panel[0] = address_of(panels) + move[3]
            tensor[2 - is_input], tensor[1 + is_input] = move[2], move[1] * move[2]
            panel[2 - is_input], panel[1 + is_input] = lanes * size, size
            call(move[0], cursors, move[1] if is_input else used, used if is_input else move[1], 0)


class Group:
    """The panels of one step. Each is a view of one matrix, which may be turned or flipped."""

    def __init__(self, plan: Plan, dtype: DType) -> None:
        self._plan, self._dtype, self._size = plan, dtype.compute, 0
        self._inputs: list[tuple[View, int]] = []
        self._outputs: list[tuple[View, int]] = []

    def panel(
        self, rows: int, columns: int, source: View | None = None, target: View | None = None
    ) -> View:
        """It is filled from `source`, and its first elements go to `target`. Both are dense."""
        self._inputs += [(source, self._size)] if source else []
        self._outputs += [(target, self._size)] if target and target.size else []
        self._size += rows * columns
        whole = View(0, UINT8, (rows, columns), (columns, 1))
        return whole.strided(whole.shape, whole.strides, self._size - rows * columns)

    def run(self, method: Callable[..., Value], *panels: View, fault: str = "") -> None:
        """Traces `method(rows, columns, *panels)`, which gives the lanes that failed.

        The rows are those of the first panel, and the columns those of the last that is an input.
        """
        plan, dtype, lanes = self._plan, self._dtype, lanes_of(self._dtype)
        vector, count = lanes * dtype.size, self._inputs[0][0].shape[0]
        rows, columns = panels[0].shape[0], panels[len(self._inputs) - 1].shape[1]
        moves: list[int] = []
        for is_input, pairs in ((True, self._inputs), (False, self._outputs)):
            for view, place in pairs:
                old, new = (view.dtype, dtype) if is_input else (dtype, view.dtype)
                body, _ = mover(old, (1, 2), new, (2, 1))
                moves += [body, math.prod(view.shape[1:]), view.dtype.size, place * vector]
        reads: Sequence[View] = [view for view, _ in self._inputs]
        plan.step(
            each_group, ceil_div(count, lanes), 40 + self._size * (2 + min(rows, columns) / 3),
            Addresses(reads, [view for view, _ in self._outputs]), moves, len(reads),
            len(moves) // 4, count, lanes, dtype.size,
            _apply(method=method, count=len(panels), dtype=dtype),
            plan.scratch((self._size * vector,), UINT8, per_worker=True),
            [word for panel in panels for word in (panel.offset * vector, *panel.strides)],
            rows, columns, plan.fault(fault), name="small matrices",
        )  # fmt: skip
