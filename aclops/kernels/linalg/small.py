"""Batched small matrices, one in each vector lane: for `inverse`, `cholesky`, `qr` and solvers."""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import Any

from aclops.codegen.dsl import (
    BOOL, UINT8, Address, DType, Fault, Fn, OutAddress, Plan, Ptr, Struct, Table, Value, View,
    Written, at, ceil_div, constant, count_of, kernel, lanes_of, loop, mask_bits, muladd, new,
    report, routine,
)  # fmt: skip
from aclops.kernels.gemm.pack import Packer, aim, pack, packer
from aclops.kernels.iter.tiling import Cursor

# The greatest order for any batch, and for one that fills the lanes.
ALWAYS, _IN_BATCHES = 16, 40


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


class _Panel(Struct):
    offset: Value  # in bytes
    down: Value
    across: Value


class _Operands(Struct):
    panels: Table[_Panel]
    rows: Value
    columns: Value


class _Method(Fn):
    def __call__(self, scratch: int, operands: _Operands) -> Any: ...


class _Transfer(Struct):
    """Between a dense batch of matrices and a panel."""

    packer: Packer
    address: Address
    elements: int  # of a matrix
    size: int  # of an element
    panel: int  # its offset


@routine
def _apply(
    scratch: Value, given: _Operands, *, method: Callable[..., Value], count: int, dtype: DType
) -> Value:
    used = [given.panels[k] for k in range(count)]
    matrices = [Matrices(at(scratch + p.offset, dtype), p.down, p.across) for p in used]
    return mask_bits(method(given.rows, given.columns, *matrices))


@kernel
def each_group(
    begin: int, end: int, transfers: Table[_Transfer], inputs: int, count: int, lanes: int,
    size: int, method: _Method, scratch: OutAddress, matrices: _Operands, fault: Fault,
) -> None:  # fmt: skip
    tensor, panel = new(Cursor), new(Cursor)
    for first in range(begin * lanes, end * lanes, lanes):
        used = min(lanes, count - first)
        for k in range(count_of(transfers)):
            if k == inputs:
                failed = method(scratch, matrices) & (1 << used) - 1
                for lane in range(used if failed else 0):
                    if failed >> lane & 1:
                        report(fault, first + lane, 0)
            move = transfers[k]
            pitch = move.elements * move.size
            aim(tensor, move.address + first * pitch, move.size, pitch)
            aim(panel, scratch + move.panel, lanes * size, size)
            source, to = (tensor, panel) if k < inputs else (panel, tensor)
            pack(move.packer, source, to, move.elements, used)


class Group:
    """The panels of one step. Each is a view of one matrix, which may be transposed or flipped."""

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
        transfers = []
        for k, (view, place) in enumerate(self._inputs + self._outputs):
            sides, is_input = [(view.dtype, (1, 2)), (dtype, (2, 1))], k < len(self._inputs)
            source, to = sides if is_input else sides[::-1]
            transfer = _Transfer(
                packer=packer(*source, *to), address=view if is_input else Written(view),
                elements=math.prod(view.shape[1:]), size=view.dtype.size, panel=place * vector,
            )  # fmt: skip
            transfers.append(transfer)
        places = [
            _Panel(offset=p.offset * vector, down=p.strides[0], across=p.strides[1]) for p in panels
        ]
        plan.launch(
            each_group, ceil_div(count, lanes), 40 + self._size * (2 + min(rows, columns) / 3),
            transfers=transfers, inputs=len(self._inputs), count=count, lanes=lanes, size=dtype.size,
            method=_apply(method=method, count=len(panels), dtype=dtype),
            scratch=plan.scratch((self._size, lanes), dtype, per_worker=True),
            matrices=_Operands(panels=places, rows=rows, columns=columns),
            fault=fault, name="small matrices",
        )  # fmt: skip
