"""Dropout of attention's weights, by a mask with a bit for each score."""

from __future__ import annotations

from typing import Any

from aclops.codegen.dsl import (
    FLOAT64, UINT32, InAddress, Struct, Value, Var, at, gather, index, iota, lesser, loop, when,
    where,
)  # fmt: skip
from aclops.kernels.attention.arguments import is_set
from aclops.kernels.attention.launch import Launch
from aclops.kernels.iter.adapters import Grid

_RUN = 24  # bits that one load of 32 holds, wherever in a byte they start


class Dropout(Struct):
    bits: InAddress
    size: Value  # in bytes, and at least 4
    factor: InAddress  # a float64, for the weights that are kept


def add_dropout(launch: Launch) -> None:
    mask, keep = launch.problem.drop_mask, launch.problem.keep_prob
    factor = mask and launch.plan.constant(1 / keep, FLOAT64)
    launch.set(dropout=mask and Dropout(bits=mask, size=mask.size, factor=factor))


def first_bit(args: Any) -> Value:
    """That of the current sequence."""
    scores = Var(args.sequence * args.queries.room * args.keys.room)
    with when(is_set(args.dropout.bits) & (args.all_queries.packed != 0)):
        scores.value = 0
        for k in loop(0, args.sequence):
            scores.value += args.all_queries.extent(k).room * args.all_keys.extent(k).room
    return scores.value * index(args.heads)


def drop(panel: Any, matrix: Grid, first: Value, count: Value) -> None:
    """Masks and scales a panel's rows for the keys from `first` on."""
    args, dropout = panel.args, panel.args.dropout
    with when(is_set(dropout.bits)):
        factor = at(dropout.factor, FLOAT64)[0].to(args.dtype)
        queries = panel.head * args.queries.room + panel.top + iota(panel.width)
        origins = args.first_bit + queries * args.keys.room + first
        for start in loop(0, count, _RUN):
            byte = lesser(origins + start >> 3, dropout.size - 4)
            shift = (origins + start - 8 * byte & 31).to(UINT32)
            bits = Var(gather(dropout.bits + byte, UINT32) >> shift)
            for row in loop(start, lesser(start + _RUN, count)):
                kept = panel.load(matrix, row) * factor
                matrix.at(row, 0).store(where(bits.value & 1 != 0, kept, 0))
                bits.value >>= 1
