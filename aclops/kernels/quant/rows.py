"""Several passes over each row while it is cached, for the fused quantisers.

Unlike those of `rowwise`, a *program* here has many outputs, also of one value for each row, and
operands that have a row for each group of rows. It is a function of a `Row`, and is traced.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Mapping, Sequence
from contextlib import ExitStack
from dataclasses import dataclass
from typing import Any, NamedTuple, TypeAlias

from aclops.codegen.dsl import (
    FLOAT32, INT32, INT64, UINT8, Fault, In, Out, Plan, Ptr, Table, Value, Var, View, at, either,
    lanes_of, loop, stop_if, traced_kernel, vectors, where, zero_bytes,
)  # fmt: skip
from aclops.kernels.elementwise.copy import dense, dense_output
from aclops.kernels.reduce.reducers import Reducer

Named: TypeAlias = Mapping[str, View | None]
_REGISTERS = 2  # in a vector, which hides the latency of a running statistic


class _Operand(NamedTuple):
    name: str
    is_uniform: bool  # along a row
    by_group: bool = False


@dataclass
class Row:
    """A row's operands, by name. Those that were None are absent.

    In a sweep, an index gives a vector of one and an assignment stores it. Outside, they are for
    operands with one value in a row. "kept" and "spare" are rows of float32 for the program.
    """

    starts: dict[str, Ptr]
    uniform: set[str]
    columns: Value
    column: Value | None = None
    mask: Value | None = None

    def __contains__(self, name: str) -> bool:
        return name in self.starts

    def __getitem__(self, name: str) -> Value:
        if self.column is None:
            return self.starts[name].load(1)
        lanes = _REGISTERS * lanes_of(FLOAT32)
        if name in self.uniform:
            return self.starts[name].load(1).spread(lanes)
        return (self.starts[name] + self.column).load(lanes, self.mask)

    def __setitem__(self, name: str, value: Value) -> None:
        (self.starts[name] + (0 if self.column is None else self.column)).store(value, self.mask)

    def real(self, name: str) -> Value:
        return self[name].to(FLOAT32)

    def sweep(self, body: Callable[[], Any], reducer: Reducer | None = None) -> Sequence[Value]:
        """Runs the body on each vector. Gives the reduction of the terms that it returns."""
        lanes = _REGISTERS * lanes_of(FLOAT32)
        state = [Var(value) for value in reducer.identity(lanes)] if reducer else []
        for column, mask in vectors(self.columns, lanes):
            self.column, self.mask = column, mask
            terms = body()
            if reducer:
                merged = reducer.merge(tuple(part.value for part in state), terms)
                for part, new in zip(state, merged, strict=True):
                    part.value = new if self.mask is None else where(self.mask, new, part.value)
        self.column = self.mask = None
        return reducer.narrowed(tuple(part.value for part in state), 1) if reducer else ()


Program: TypeAlias = Callable[[Row], None]


@traced_kernel
def _rows(
    begin: Value, end: Value, inputs: Sequence[In], outputs: Sequence[Out], memory: Out,
    groups: In | None, pitches: Table[int], columns: Value, *,
    program: Program, operands: Sequence[_Operand],
) -> None:  # fmt: skip
    for number in loop(begin, end):
        group = groups[number].to(INT64) if groups else number
        starts = {
            operand.name: start + pitches[k] * (group if operand.by_group else number)
            for k, (operand, start) in enumerate(zip(operands, [*inputs, *outputs], strict=True))
        }
        uniform = {operand.name for operand in operands if operand.is_uniform}
        for has_group in either(group >= 0) if groups else [True]:
            if has_group:
                program(Row({"kept": memory, "spare": memory + columns} | starts, uniform, columns))
            for name, is_uniform, _ in () if has_group else operands[len(inputs) :]:
                count = starts[name].dtype.size * (1 if is_uniform else columns)
                zero_bytes(at(starts[name], UINT8), count)


@traced_kernel
def _number_rows(
    begin: Value, end: Value, given: In, numbers: Out, groups: Value, rows: Value, fault: Fault, *,
    are_counts: bool,
) -> None:  # fmt: skip
    done = Var(0)
    for group in loop(0, groups):
        entry = given[group].to(INT64)
        count = entry if are_counts else entry - done.value
        stop_if((entry < 0) | (count < 0) | (count > rows - done.value), fault, entry, group)
        for row in loop(done.value, done.value + count):
            numbers[row] = group
        done.value += count
    for row in loop(done.value, rows):
        numbers[row] = -1


def row_groups(plan: Plan, group_list: View, rows: int, *, are_counts: bool) -> View:
    """The group of each row, or -1 past the last. The list has counts, or their running sums."""
    numbers = plan.scratch((rows,), INT32)
    rule = "counts must not be negative" if are_counts else "running sums must not fall"
    plan.launch(
        _number_rows, 1, rows + group_list.size, given=dense(plan, group_list), numbers=numbers,
        groups=group_list.size, rows=rows, are_counts=are_counts,
        fault=f"{group_list.name} has {{0}} at index {{1}}, but {rule}, nor pass the {rows} rows",
    )  # fmt: skip
    return numbers


def _is_matrix(view: View, shape: Sequence[int], steps: Sequence[int]) -> bool:
    return view.can_reshape(shape) and (shape[1] == 1 or view.reshape(shape).strides[1] in steps)


def _as_matrix(plan: Plan, view: View, shape: Sequence[int]) -> View:
    """One that is the same along its rows has one column."""
    shape = (*shape[:-1], view.shape[-1] if view.ndim else 1)
    view = (
        view
        if _is_matrix(view, (math.prod(view.shape[:-1]), shape[-1]), [1])
        else dense(plan, view)
    )
    matrix, view = (math.prod(shape[:-1]), shape[-1]), view.expand(shape)
    return (view if _is_matrix(view, matrix, [1]) else dense(plan, view)).reshape(matrix)


def each_row(
    plan: Plan, program: Program, shape: Sequence[int], inputs: Named, outputs: Named, *,
    groups: View | None = None, by_group: Named | None = None, work: float = 10, name: str = "",
) -> None:  # fmt: skip
    """Runs a program on the rows of a shape, to which the inputs broadcast.

    An output has that shape, or lacks its last axis. `groups` come from `row_groups`, and rows
    without one get zeros. The inputs `by_group` are matrices with one row, or one for each group.
    `work` is roughly the number of instructions for a vector.
    """
    rows, columns = math.prod(shape[:-1]), shape[-1]
    if not rows:
        return
    read: dict[_Operand, View] = {}
    for key, view in {**inputs, **(by_group or {})}.items():
        if view:
            is_grouped = key not in inputs and view.shape[0] != 1
            view = view if is_grouped or key in inputs else view.select(0, 0)
            matrix = _as_matrix(plan, view, view.shape if is_grouped else shape)
            read[_Operand(key, matrix.shape[1] == 1, is_grouped)] = matrix
    with ExitStack() as staging:
        written: dict[_Operand, View] = {}
        for key, view in outputs.items():
            if view:
                is_uniform = view.ndim < len(shape)
                size = rows, 1 if is_uniform else columns
                if not _is_matrix(view, size, [1]):
                    view = staging.enter_context(dense_output(plan, view))
                written[_Operand(key, is_uniform)] = view.reshape(size)
        plan.launch(
            _rows, rows, 20 + columns * work * 0.15 / lanes_of(FLOAT32), name=name,
            inputs=list(read.values()), outputs=list(written.values()),
            memory=plan.scratch((2 * columns,), FLOAT32, per_worker=True), groups=groups,
            pitches=[view.strides[0] for view in (*read.values(), *written.values())],
            columns=columns, program=program, operands=[*read, *written],
        )  # fmt: skip
