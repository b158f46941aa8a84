"""Philox draws as the first operand of a map: for `uniform`, `normal`, `bernoulli` and the rest.

Element i, counted in row-major order, gets item i of the generator's stream, whatever the layout,
the threads or the width of the vectors. Each batch is drawn into the L1 cache.
"""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any, NamedTuple

from aclops.codegen.dsl import (
    FLOAT32, INT64, UINT8, UINT64, Address, Complex, DType, Fault, Fn, InAddress, Plan, Ptr,
    Routine, Struct, Table, Value, View, Written, address_of, at, ceil_div, count_of, interleave,
    kernel, lanes_of, listed, loop, muladd, new_table, routine, sqrt, stack, target,
)  # fmt: skip
from aclops.codegen.math.logarithm import log
from aclops.codegen.math.trigonometric import sincos
from aclops.codegen.philox import BLOCK_BYTES, philox
from aclops.codegen.vector import cheap_order, in_order
from aclops.core.dtypes import COMPLEX128, sized
from aclops.kernels.elementwise.map import BYTE_COST, MAX_LANES, identity, map_elements, map_tile
from aclops.kernels.iter.expression import Expression
from aclops.kernels.iter.tiling import MAX_OPERANDS, Cursor, TileBody

# Elements that are drawn at once, and the room for the widest of them.
BATCH = 1024
BATCH_BYTES = 16 * BATCH
# Rough nanoseconds for a byte of plain bits.
DRAW_COST = 0.05
# Draws 128 bits for an element, as the bits of its two parts.
WIDE_BITS = COMPLEX128


class Stream(Struct):
    """A `State`, as a kernel gets it."""

    seed: InAddress
    offset: InAddress
    increment: InAddress

    def seed_and_offset(self) -> tuple[Value, Value]:
        return at(self.seed, INT64)[0], at(self.offset, INT64)[0] + at(self.increment, INT64)[0]


class Draw(Fn):
    """Gives `size` bytes of a stream. `start` is a multiple of 16, and the buffer's size of 512."""

    def __call__(self, buffer: Ptr, stream: Stream, start: Any, size: Any) -> Any: ...


class _FlatOperand(Struct):
    address: Address
    stride: int


class State(NamedTuple):
    """Where a stream comes from: 64-bit integers, each a scalar or a tensor of one element."""

    seed: View
    offset: View
    increment: View | None = None  # added to the offset

    def stream(self, plan: Plan) -> Stream:
        increment = self.increment or plan.constant(0, INT64)
        return Stream(seed=self.seed, offset=self.offset, increment=increment)


def happens(word: Value, chance: Value) -> Value:
    """True for that share of all uint32 words: for none at 0, and for all at 1."""
    return word.to(FLOAT32) < chance.to(FLOAT32) * (2.0**32 + 2.0**9)


def open_unit(word: Value) -> Value:
    """A float of the word's size, above 0 and at most 1, with all its precision near 0."""
    scale = 2.0**-word.dtype.bits
    return muladd(word.to(sized("f", word.dtype.size)), scale, scale / 2)


def _box_muller(pairs: Value, size: Value, dtype: DType) -> None:
    """Replaces `size` bytes of random bits with standard normal values, two at a time."""
    both, lanes, scale = sized("c", 2 * dtype.size), 2 * lanes_of(dtype), 2.0**-dtype.bits
    for i in loop(0, size, lanes * both.size):
        bits = at(pairs + i, both).load(lanes)
        assert isinstance(bits, Complex)
        radius = sqrt(-2 * log(open_unit(bits.real.bits("u"))))
        sine, cosine = sincos(bits.imag.bits("i").to(dtype) * (math.tau * scale))
        at(pairs + i, both).store(Complex(radius * cosine, radius * sine))


@routine
def _draw(
    buffer: Value, stream: Stream, start: Value, size: Value, *, normal: DType | None
) -> None:
    seed, offset = stream.seed_and_offset()
    # Several vectors of blocks hide the latency of a round. Each needs about eight registers.
    lanes = target().registers // 8 * lanes_of(UINT64)
    # In this order the halves of the blocks pair up without crossing 16 bytes.
    within = cheap_order(lanes_of(UINT64), UINT64)
    order = [first + k for first in range(0, lanes, len(within)) for k in within]
    for i in loop(0, size, lanes * BLOCK_BYTES):
        blocks = (start + i) // BLOCK_BYTES + listed(order, INT64)
        low, high = (in_order(half, order) for half in philox(seed, offset, blocks))
        at(buffer + i, UINT64).store(interleave(low, high))
    if normal:
        _box_muller(buffer, size, normal)


def drawer(dtype: DType) -> Routine:
    """A `Draw`. An integer type has uniform bits, as has WIDE_BITS. A float is standard normal."""
    return _draw(normal=dtype if dtype.is_float else None)


@kernel
def draw_batches(
    begin: int, end: int, stream: Stream, draw: Draw, size: int, operands: Table[_FlatOperand],
    count: int, body: TileBody, fault: Fault,
) -> None:  # fmt: skip
    """Calls the body of a map on the drawn values and the operands."""
    buffer, cursors = stack(BATCH_BYTES, UINT8), new_table(Cursor, MAX_OPERANDS)
    cursors[0].address = address_of(buffer)
    for batch in range(begin, end):
        first = batch * BATCH
        length = min(BATCH, count - first)
        draw(buffer, stream, first * size, length * size)
        for k in range(count_of(operands)):
            cursors[k + 1].address = operands[k].address + first * operands[k].stride
        body(cursors, 1, length, fault)


def draw(plan: Plan, out: View, state: State) -> None:
    """Fills an integer tensor with random bits, or a float32 or float64 one with normal values."""
    map_draws(plan, identity, [out], [], state, out.dtype)


def map_draws(
    plan: Plan, expression: Expression, outputs: Sequence[View], sources: Sequence[View],
    state: State, drawn: DType, name: str = "draw", fault: str = "",
) -> None:  # fmt: skip
    """Like `map_elements`, for `expression(drawn value, *sources)`. See `drawer` for the dtypes."""
    shape, count = outputs[0].shape, outputs[0].size
    views = [view.expand(shape) for view in (*sources, *outputs)]
    uniform = [k < len(sources) and not any(view.strides) for k, view in enumerate(views)]
    if not all(same or view.is_contiguous for view, same in zip(views, uniform, strict=True)):
        values = plan.scratch(shape, drawn)
        draw(plan, values, state)
        map_elements(plan, expression, outputs, [values, *sources], name=name, fault=fault)
        return
    lanes = min(lanes_of(dtype) for dtype in (drawn, *(view.dtype for view in outputs)))
    body = map_tile(
        expression=expression,
        sources=[(drawn, False), *((view.dtype, uniform[k]) for k, view in enumerate(sources))],
        outputs=[view.dtype for view in outputs],
        lanes=lanes,
        span=min(4 * lanes, MAX_LANES),
        stream=False,
    )
    strides = [0 if same else view.dtype.size for view, same in zip(views, uniform, strict=True)]
    cost = drawn.size * DRAW_COST * (2 if drawn.is_float else 1) + sum(strides) * BYTE_COST
    addresses = zip([*sources, *map(Written, outputs)], strides, strict=True)
    plan.launch(
        draw_batches, ceil_div(count, BATCH), 30 + cost * min(count, BATCH),
        stream=state.stream(plan), draw=drawer(drawn), size=drawn.size,
        operands=[_FlatOperand(address=address, stride=stride) for address, stride in addresses],
        count=count, body=body, fault=fault, name=name,
    )  # fmt: skip
