"""Draws and applies dropout masks: a bit for each element, lowest first, set where it is kept."""

from __future__ import annotations

from aclops.codegen.dsl import (
    FLOAT32, FLOAT64, UINT8, UINT16, UINT32, UINT64, DType, Plan, Value, View, address_of, at,
    ceil_div, constant, lanes_of, lesser, listed, loop, mask_bits, round_up, routine, stack,
    vectors, where,
)  # fmt: skip
from aclops.codegen.legacy import Addresses, In, kernel
from aclops.codegen.traced import call
from aclops.kernels.elementwise.map import BYTE_COST
from aclops.kernels.random.engine import BATCH, BATCH_BYTES, DRAW_COST, State, drawer, happens

_GROUP = 128  # a mask's bits come in whole groups
_MASK_BYTES = BATCH // 8


def mask_size(count: int) -> int:
    """The bytes of the mask for `count` elements."""
    return round_up(count, _GROUP) // 8


@routine
def _pack(mask: Value, words: Value, count: Value, p: Value) -> None:
    """Bits past `count` are cleared, to the end of their group."""
    lanes, chance = lanes_of(FLOAT32), at(p, FLOAT64)[0]
    for i in loop(0, count + _GROUP - 1 & -_GROUP, 64):
        dropped = constant(0, UINT64)
        for k in range(0, 64, lanes):
            drawn = (at(words, UINT32) + (i + k)).load(lanes)
            dropped |= mask_bits(happens(drawn, chance)).to(UINT64) << k
        spare = (64 - lesser(count - i, 64)).to(UINT64)
        at(mask + (i >> 3), UINT64)[0] = where(spare < 64, ~dropped << spare >> spare, 0)


@routine
def _apply(out: Value, x: Value, mask: Value, count: Value, p: Value, *, dtype: DType) -> None:
    lanes, chance = lanes_of(dtype), at(p, FLOAT64)[0]
    scale = where(chance < 1, 1 / (1 - chance), 0).to(dtype)
    for i, tail in vectors(count, lanes):
        bits = at(mask, UINT16)[i >> 4]
        bits = bits if lanes == 16 else bits >> (i & 15).to(UINT16)
        kept = bits & listed((1 << k for k in range(lanes)), UINT16) != 0
        values = (at(x, dtype) + i).load(lanes, tail)
        (at(out, dtype) + i).store(values * where(kept, scale, 0), tail)


@kernel
def dropout_batches(
    begin: int, end: int, state: In, draw: int, pack: int, apply: int,
    masks: In, stored: int, data: In, size: int, count: int, p: In,
) -> None:  # fmt: skip
    """Draws the mask if there is a `draw`, and applies it if there is an `apply`."""
    words, bits = stack(BATCH_BYTES, UINT8), stack(_MASK_BYTES, UINT8)
    for batch in range(begin, end):
        first = batch * BATCH
        length = min(BATCH, count - first)
        mask = masks[0] + batch * _MASK_BYTES if stored else address_of(bits)
        if draw:
            call(draw, words, state, 4 * first, 4 * length)
            call(pack, mask, words, length, p)
        if apply:
            call(apply, data[1] + first * size, data[0] + first * size, mask, length, p)


def drop(
    plan: Plan,
    count: int,
    p: View,
    state: State | None,
    mask: View | None,
    data: tuple[View, View] | None = None,
) -> None:
    """With a `state` the mask is drawn, else read. `data` is an input and its output.

    The views are contiguous, and `p` is a float64.
    """
    masks, size = [mask] if mask else [], data[0].dtype.size if data else 0
    cost = 4 * DRAW_COST * bool(state) + 2 * size * BYTE_COST + 0.02
    drawing = (state.words(plan), drawer(UINT32), _pack()) if state else (Addresses([]), 0, 0)
    plan.step(
        dropout_batches, ceil_div(count, BATCH), 30 + cost * min(count, BATCH),
        *drawing, _apply(dtype=data[0].dtype) if data else 0,
        Addresses([], masks) if state else Addresses(masks), len(masks),
        Addresses(data[:1], data[1:]) if data else Addresses([]), size, count, p, name="dropout",
    )  # fmt: skip
