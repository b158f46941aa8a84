"""Levenshtein distance by Myers' bit-vector method, for `edit_distance`."""

from __future__ import annotations

from collections.abc import Sequence

from aclops.codegen.dsl import (
    FLOAT32, INT8, INT64, DType, Fault, In, InAddress, Out, Plan, Ptr, Struct, Table, Value, Var,
    View, at, ceil_div, first_lanes, lesser, loop, mask_bits, repeat_while, stop_if, traced_kernel,
    when, where,
)  # fmt: skip
from aclops.kernels.elementwise.copy import dense, dense_output

_BLOCK = 32  # tokens whose column of the distance table is one word of bits


class _Sequences(Struct):
    """The entries of a sparse tensor."""

    tokens: InAddress
    owners: InAddress  # the sequence of each
    count: Value


@traced_kernel
def _number_sequences(
    begin: Value, end: Value, indices: In, rank: Value, shape: Table[Value], owners: Out,
    fault: Fault,
) -> None:  # fmt: skip
    """Each entry's sequence, counted in row-major order."""
    for entry in loop(begin, end):
        own, number = indices + entry * rank, Var(0)
        for axis in loop(0, rank - 1):
            length = shape[axis]
            stop_if((own[axis] < 0) | (own[axis] >= length), fault, entry)
            number.value = number.value * length + own[axis]
        owners[entry] = number.value
        order = Var(where(entry == 0, 1, 0))  # the sign of the first difference to the one before
        for axis in loop(0, rank):
            with when(order.value == 0):
                a, b = own[axis], own[axis - rank]
                order.value = (a > b).to(INT64) - (a < b).to(INT64)
        stop_if((order.value < 0) | (own[rank - 1] < 0), fault, entry)


def _first_from(side: _Sequences, number: Value) -> Value:
    """The first entry whose sequence is at least `number`."""
    owners, low, high = at(side.owners, INT64), Var(0), Var(side.count)
    with repeat_while(lambda: low.value < high.value):
        middle = (low.value + high.value) >> 1
        is_before = owners[middle] < number
        low.value = where(is_before, middle + 1, low.value)
        high.value = where(is_before, high.value, middle)
    return low.value


def _distance(a: Ptr, n: Value, b: Ptr, m: Value, steps: Ptr) -> Value:
    """Myers' method: a column of the table is held as the bits of its rises and its falls.

    `b` is taken a block at a time, and `steps` has the n differences along the block's last row.
    """
    for j in loop(0, n):
        steps[j] = 1
    for start in loop(0, m, _BLOCK):
        count = lesser(m - start, _BLOCK)
        block = (b + start).load(_BLOCK, first_lanes(count, _BLOCK))
        rises, falls = Var(-1), Var(0)
        for j in loop(0, n):
            step, up, down = steps[j], rises.value, falls.value
            equal = mask_bits(block == a[j])
            vertical, equal = equal | down, equal | (step < 0).to(INT64)
            horizontal = ((equal & up) + up ^ up) | equal
            more, less = down | ~(horizontal | up), up & horizontal
            steps[j] = (more >> count - 1 & 1) - (less >> count - 1 & 1)
            more, less = more << 1 | (step > 0).to(INT64), less << 1 | (step < 0).to(INT64)
            rises.value, falls.value = less | ~(vertical | more), more & vertical
    total = Var(m)
    for j in loop(0, n):
        total.value += steps[j].to(INT64)
    return total.value


@traced_kernel
def _edit_distances(
    begin: Value, end: Value, sides: Table[_Sequences], normalize: Value, steps: Out, out: Out, *,
    dtype: DType,
) -> None:  # fmt: skip
    for number in loop(begin, end):
        i, i_end, j, j_end = (_first_from(sides[s], number + k) for s in (0, 1) for k in (0, 1))
        a, b = at(sides[0].tokens, dtype) + i, at(sides[1].tokens, dtype) + j
        edits = _distance(a, i_end - i, b, j_end - j, steps + i).to(FLOAT32)
        is_plain = (normalize == 0) | (edits == 0)
        out[number] = where(is_plain, edits, edits / (j_end - j).to(FLOAT32))


def edit_distances(
    plan: Plan, out: View, sides: Sequence[tuple[View, View]], normalize: bool
) -> None:
    """A side is the indices and the values of a sparse tensor, with a sequence for each output."""
    sequences = []
    for indices, values in sides:
        count, rank = indices.shape
        owners = plan.scratch([count], INT64)
        plan.launch(
            _number_sequences, count, 2 * rank, indices=dense(plan, indices, INT64), rank=rank,
            shape=out.shape, owners=owners,
            fault=f"row {{0}} of {indices.name} is out of range, or not in row-major order",
        )  # fmt: skip
        sequences.append(_Sequences(tokens=dense(plan, values), owners=owners, count=count))
    first, second = (values for _, values in sides)
    cost = 100 + 4 * first.size / out.size * ceil_div(second.size, out.size * _BLOCK)
    steps = plan.scratch(first.shape, INT8)
    with dense_output(plan, out) as result:
        plan.launch(
            _edit_distances, out.size, cost, sides=sequences, normalize=normalize, steps=steps,
            out=result, dtype=first.dtype,
        )  # fmt: skip
