"""Comparisons within and between sequences of tokens."""

from __future__ import annotations

import math
from collections.abc import Sequence

from aclops.codegen.dsl import (
    BOOL, FLOAT32, INT8, INT64, DType, Plan, Ptr, Value, Var, View, at, constant, first_lanes,
    lanes_of, lesser, loop, mask_bits, repeat_while, trailing_zeros, vectors, when, where,
)  # fmt: skip
from aclops.kernels.elementwise.copy import copy, dense, dense_output
from aclops.kernels.spans import ranged, run_ranges, stop_if

_BLOCK = 32  # tokens whose column of the distance table is one word of bits


@ranged
def _ban(
    begin: Value, end: Value, fault: Ptr, tokens: Value, length: Value, size: Value, words: Value,
    scores: Value, *, token: DType, dtype: DType,
) -> None:  # fmt: skip
    lanes, starts = lanes_of(token), length - size + 1
    for row in loop(begin, end):
        line = at(tokens, token) + row * length
        for i, mask in vectors(starts, lanes):
            found = Var(mask_bits(constant(True, BOOL, lanes) if mask is None else mask))
            k = Var(0)
            with repeat_while(lambda: (k.value < size - 1) & (found.value != 0)):  # noqa: B023
                earlier = (line + (i + k.value)).load(lanes, mask)
                found.value &= mask_bits(earlier == line[starts + k.value])
                k.value += 1
            with repeat_while(lambda: found.value != 0):  # noqa: B023
                word = line[i + trailing_zeros(found.value) + size - 1].to(INT64)
                stop_if((word < 0) | (word >= words), fault, word, words)
                at(scores, dtype)[row * words + word] = dtype.limits[0]
                found.value &= found.value - 1


def ban_ngrams(plan: Plan, out: View, tokens: View, scores: View, size: int) -> None:
    length, words = tokens.shape[-1], scores.shape[-1]
    with dense_output(plan, out) as result:
        copy(plan, result, scores)
        if size <= length:
            run_ranges(
                plan, _ban(token=tokens.dtype, dtype=out.dtype), out.size // words, 10 + length / 2,
                [dense(plan, tokens), length, size, words], [result],
                "a token to ban is {0}, but there are {1} words",
            )  # fmt: skip


@ranged
def _number_sequences(
    begin: Value, end: Value, fault: Ptr, indices: Value, rank: Value, shape: Value, owners: Value
) -> None:
    """Each entry's sequence, counted in row-major order."""
    for entry in loop(begin, end):
        own, number = at(indices, INT64) + entry * rank, Var(0)
        for axis in loop(0, rank - 1):
            length = at(shape, INT64)[axis]
            stop_if((own[axis] < 0) | (own[axis] >= length), fault, entry)
            number.value = number.value * length + own[axis]
        at(owners, INT64)[entry] = number.value
        order = Var(where(entry == 0, 1, 0))  # the sign of the first difference to the one before
        for axis in loop(0, rank):
            with when(order.value == 0):
                a, b = own[axis], own[axis - rank]
                order.value = (a > b).to(INT64) - (a < b).to(INT64)
        stop_if((order.value < 0) | (own[rank - 1] < 0), fault, entry)


def _first_from(owners: Ptr, count: Value, number: Value) -> Value:
    """The first entry whose sequence is at least `number`."""
    low, high = Var(0), Var(count)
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


@ranged
def _edit_distances(
    begin: Value, end: Value, fault: Ptr, first: Value, first_owners: Value, first_count: Value,
    second: Value, second_owners: Value, second_count: Value, normalize: Value,
    steps: Value, out: Value, *, dtype: DType,
) -> None:  # fmt: skip
    sides = (at(first_owners, INT64), first_count), (at(second_owners, INT64), second_count)
    for number in loop(begin, end):
        (i, i_end), (j, j_end) = (
            [_first_from(*side, number + k) for k in (0, 1)] for side in sides
        )
        a, b = at(first, dtype) + i, at(second, dtype) + j
        edits = _distance(a, i_end - i, b, j_end - j, at(steps, INT8) + i).to(FLOAT32)
        is_plain = (normalize == 0) | (edits == 0)
        at(out, FLOAT32)[number] = where(is_plain, edits, edits / (j_end - j).to(FLOAT32))


def edit_distances(
    plan: Plan, out: View, sides: Sequence[tuple[View, View]], normalize: bool
) -> None:
    """A side is the indices and the values of a sparse tensor, with a sequence for each output."""
    inputs: list[View | int] = []
    for indices, values in sides:
        count, rank = indices.shape
        owners = plan.scratch([count], INT64)
        run_ranges(
            plan, _number_sequences(), count, 2 * rank,
            [dense(plan, indices, INT64), rank, plan.constant([*out.shape, 0], INT64)], [owners],
            f"row {{0}} of {indices.name} is out of range, or not in row-major order",
        )  # fmt: skip
        inputs += [dense(plan, values), owners, count]
    n, m = (values.size / out.size for _, values in sides)
    steps, body = plan.scratch(sides[0][1].shape, INT8), _edit_distances(dtype=sides[0][1].dtype)
    with dense_output(plan, out) as result:
        cost = 100 + 4 * n * math.ceil(m / _BLOCK)
        run_ranges(plan, body, out.size, cost, [*inputs, int(normalize)], [steps, result])
