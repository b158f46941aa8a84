"""Batched small matrices, one in each vector lane: for `inverse`, `cholesky`, `qr` and solvers."""

from __future__ import annotations

import math
from collections.abc import Callable

from aclops.codegen.dsl import (
    BOOL, UINT8, Address, DType, Fault, Out, Plan, Ptr, Struct, Table, Value, View, Written,
    ceil_div, constant, count_of, first_lanes, index, lanes_of, lesser, loop, mask_bits, muladd,
    new, report, traced_kernel, trailing_zeros, when,
)  # fmt: skip
from aclops.codegen.structs import loaded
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
    """In vectors, within the worker's scratch."""

    offset: Value
    down: Value
    across: Value


class _Transfer(Struct):
    """Between a dense batch of matrices and a panel."""

    packer: Packer
    address: Address
    elements: Value  # of a matrix
    size: Value  # of an element
    panel: Value  # its offset


@traced_kernel
def _each_group(
    begin: Value, end: Value, inputs: Table[_Transfer], outputs: Table[_Transfer], scratch: Out,
    panels: Table[_Panel], count: Value, rows: Value, columns: Value, fault: Fault, *,
    method: Callable[..., Value], arity: int,
) -> None:  # fmt: skip
    lanes, size = lanes_of(scratch.dtype), scratch.dtype.size
    places = [loaded(panels[k]) for k in range(arity)]
    matrices = [Matrices(scratch + p.offset * lanes, p.down, p.across) for p in places]

    def transfer(table: Table[_Transfer], first: Value, used: Value) -> None:
        for move in (table[k] for k in loop(0, count_of(table))):
            pitch = move.elements * move.size
            tensor = aim(new(Cursor), first * pitch + move.address, move.size, pitch)
            panel = aim(new(Cursor), scratch + move.panel * lanes, lanes * size, size)
            source, to = (tensor, panel) if table is inputs else (panel, tensor)
            pack(move.packer, source, to, move.elements, used)

    for first in loop(begin * lanes, end * lanes, lanes):
        used = lesser(lanes, count - first)
        transfer(inputs, first, used)
        failed = index(mask_bits(method(rows, columns, *matrices) & first_lanes(used, lanes)))
        with when(failed != 0, rare=True):
            report(fault, first + trailing_zeros(failed), 0)
        transfer(outputs, first, used)


class Group:
    """The panels of one step. Each is a view of one matrix, which may be transposed or flipped."""

    def __init__(self, plan: Plan, dtype: DType) -> None:
        self._plan, self._dtype, self._size, self._count = plan, dtype.compute, 0, 0
        self._inputs: list[_Transfer] = []
        self._outputs: list[_Transfer] = []

    def _transfer(self, body: Packer, view: View, address: View | Written) -> _Transfer:
        count, size = math.prod(view.shape[1:]), view.dtype.size
        return _Transfer(packer=body, address=address, elements=count, size=size, panel=self._size)

    def panel(
        self, rows: int, columns: int, source: View | None = None, target: View | None = None
    ) -> View:
        """It is filled from `source`, and its first elements go to `target`. Both are dense."""
        if source:
            self._count, body = source.shape[0], packer(source.dtype, (1, 2), self._dtype, (2, 1))
            self._inputs.append(self._transfer(body, source, source))
        if target and target.size:
            body = packer(self._dtype, (2, 1), target.dtype, (1, 2))
            self._outputs.append(self._transfer(body, target, Written(target)))
        self._size += rows * columns
        whole = View(0, UINT8, (rows, columns), (columns, 1))
        return whole.strided(whole.shape, whole.strides, self._size - rows * columns)

    def run(self, method: Callable[..., Value], *panels: View, fault: str = "") -> None:
        """Traces `method(rows, columns, *panels)`, which gives the lanes that failed.

        The rows are those of the first panel, and the columns those of the last that is an input.
        """
        plan, lanes, count = self._plan, lanes_of(self._dtype), self._count
        rows, columns = panels[0].shape[0], panels[len(self._inputs) - 1].shape[1]
        places = [_Panel(offset=p.offset, down=p.strides[0], across=p.strides[1]) for p in panels]
        plan.launch(
            _each_group, ceil_div(count, lanes), 40 + self._size * (2 + min(rows, columns) / 3),
            inputs=self._inputs, outputs=self._outputs, panels=places, count=count, rows=rows,
            scratch=plan.scratch((self._size, lanes), self._dtype, per_worker=True), fault=fault,
            columns=columns, method=method, arity=len(panels), name="small matrices",
        )  # fmt: skip
