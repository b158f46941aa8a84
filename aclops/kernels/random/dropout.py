"""The masks of `dropout`: a bit for each element, lowest first, set where it is kept."""

from __future__ import annotations

from aclops.codegen.dsl import (
    FLOAT32, UINT8, UINT16, UINT32, UINT64, In, Out, Plan, Ptr, Value, View, at, ceil_div, constant,
    lanes_of, lesser, listed, local, loop, mask_bits, round_up, traced_kernel, vectors, where,
)  # fmt: skip
from aclops.kernels.elementwise.map import BYTE_COST
from aclops.kernels.random.engine import BATCH, DRAW_COST, Draw, State, Stream, drawer, happens

_GROUP = 128  # a mask's bits come in whole groups
_MASK_BYTES = BATCH // 8


def mask_size(count: int) -> int:
    """The bytes of the mask for `count` elements."""
    return round_up(count, _GROUP) // 8


def _pack(mask: Ptr, words: Ptr, count: Value, chance: Value) -> None:
    """Bits past `count` are cleared, to the end of their group."""
    lanes = lanes_of(FLOAT32)
    for i in loop(0, count + _GROUP - 1 & -_GROUP, 64):
        dropped = constant(0, UINT64)
        for k in range(0, 64, lanes):
            drawn = (words + (i + k)).load(lanes)
            dropped |= mask_bits(happens(drawn, chance)).to(UINT64) << k
        spare = (64 - lesser(count - i, 64)).to(UINT64)
        at(mask + (i >> 3), UINT64)[0] = where(spare < 64, ~dropped << spare >> spare, 0)


def _apply(out: Ptr, x: Ptr, mask: Ptr, count: Value, chance: Value) -> None:
    lanes, scale = lanes_of(x.dtype), where(chance < 1, 1 / (1 - chance), 0).to(x.dtype)
    for i, tail in vectors(count, lanes):
        bits = at(mask, UINT16)[i >> 4]
        bits = bits if lanes == 16 else bits >> (i & 15).to(UINT16)
        kept = bits & listed((1 << k for k in range(lanes)), UINT16) != 0
        (out + i).store((x + i).load(lanes, tail) * where(kept, scale, 0), tail)


@traced_kernel
def _dropout(
    begin: Value, end: Value, stream: Stream | None, draw: Draw, given: In | None,
    drawn: Out | None, x: In | None, out: Out | None, count: Value, p: In,
) -> None:  # fmt: skip
    """A mask that is neither `given` nor stored in `drawn` lasts for one batch."""
    words, masks, chance = local(BATCH, UINT32), given or drawn, p[0]
    for batch in loop(begin, end):
        first = batch * BATCH
        length = lesser(count - first, BATCH)
        mask = at(masks, UINT8) + batch * _MASK_BYTES if masks else local(_MASK_BYTES, UINT8)
        if stream:
            draw(words, stream, 4 * first, 4 * length)
            _pack(mask, words, length, chance)
        if x and out:
            _apply(out + first, x + first, mask, length, chance)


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
    x, out = data or (None, None)
    cost = 4 * DRAW_COST * bool(state) + 2 * (x.dtype.size if x else 0) * BYTE_COST + 0.02
    plan.launch(
        _dropout, ceil_div(count, BATCH), 30 + cost * min(count, BATCH),
        stream=state and state.stream(plan), draw=state and drawer(UINT32),
        given=None if state else mask, drawn=state and mask, x=x, out=out, count=count, p=p,
    )  # fmt: skip
