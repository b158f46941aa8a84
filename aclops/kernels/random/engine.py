"""The random engine: a map whose first operand is drawn into the L1 cache.

Element i, counted in row-major order, gets item i of the generator's stream, whatever the layout,
the threads or the width of the vectors.
"""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import NamedTuple

from aclops.codegen.dsl import (
    FLOAT32, INT64, UINT8, UINT64, Complex, DType, Plan, Routine, Value, View, address_of, at,
    ceil_div, interleave, iota, lanes_of, loop, muladd, routine, sqrt, stack, target,
)  # fmt: skip
from aclops.codegen.legacy import Addresses, In, kernel
from aclops.codegen.math.logarithm import log
from aclops.codegen.math.trigonometric import sincos
from aclops.codegen.philox import BLOCK_BYTES, philox
from aclops.codegen.traced import call
from aclops.core.dtypes import COMPLEX128, sized
from aclops.kernels.elementwise.map import BYTE_COST, MAX_LANES, identity, map_elements, map_tile
from aclops.kernels.iter.expression import Expression
from aclops.kernels.iter.tiling import ALL_CURSORS, CURSOR_WORDS

# Elements that are drawn at once, and the room for the widest of them.
BATCH = 1024
BATCH_BYTES = 16 * BATCH
# Rough nanoseconds for a byte of plain bits.
DRAW_COST = 0.05
# Draws 128 bits for an element, as the bits of its two parts.
WIDE_BITS = COMPLEX128


class State(NamedTuple):
    """Where a stream comes from: 64-bit integers, each a scalar or a tensor of one element."""

    seed: View
    offset: View
    increment: View | None = None  # added to the offset

    def words(self, plan: Plan) -> Addresses:
        """The argument that a kernel passes on to a `drawer`."""
        return Addresses([self.seed, self.offset, self.increment or plan.constant(0, INT64)])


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
def _draw(buffer: Value, state: Value, start: Value, size: Value, *, normal: DType | None) -> None:
    seed, offset, increment = (at(at(state, INT64)[k], INT64)[0] for k in range(3))
    # Several vectors of blocks hide the latency of a round. Each needs about eight registers.
    lanes = target().registers // 8 * lanes_of(UINT64)
    for i in loop(0, size, lanes * BLOCK_BYTES):
        blocks = (start + i) // BLOCK_BYTES + iota(lanes)
        at(buffer + i, UINT64).store(interleave(*philox(seed, offset + increment, blocks)))
    if normal:
        _box_muller(buffer, size, normal)


def drawer(dtype: DType) -> Routine:
    """A routine `(buffer, state, start, size)` that gives `size` bytes of a stream, from `start`.

    An integer type has uniform bits, and so has WIDE_BITS. A float is standard normal.
    `start` is a multiple of 16, and the buffer's size one of 512.
    """
    return _draw(normal=dtype if dtype.is_float else None)


@kernel
def draw_batches(
    begin: int, end: int, state: In, draw: int, size: int,
    addresses: In, strides: In, operands: int, count: int, body: int, fault: In,
) -> None:  # fmt: skip
    """Calls the body of a map on flat operands, the first of which is drawn."""
    buffer = stack(BATCH_BYTES, UINT8)
    cursors = stack(ALL_CURSORS, INT64)
    cursors[0] = address_of(buffer)
    for batch in range(begin, end):
        first = batch * BATCH
        length = min(BATCH, count - first)
        call(draw, buffer, state, first * size, length * size)
        for k in range(operands):
            cursors[(k + 1) * CURSOR_WORDS] = addresses[k] + first * strides[k]
        call(body, cursors, 1, length, fault)


def draw(plan: Plan, out: View, state: State) -> None:
    """Fills an integer tensor with random bits, or a float32 or float64 one with normal values."""
    map_draws(plan, identity, [out], [], state, out.dtype)


def map_draws(
    plan: Plan,
    expression: Expression,
    outputs: Sequence[View],
    sources: Sequence[View],
    state: State,
    drawn: DType,
    name: str = "draw",
    fault: str = "",
) -> None:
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
        span=min(2 * lanes, MAX_LANES),
        stream=False,
    )
    strides = [0 if same else view.dtype.size for view, same in zip(views, uniform, strict=True)]
    cost = drawn.size * DRAW_COST * (2 if drawn.is_float else 1) + sum(strides) * BYTE_COST
    plan.step(
        draw_batches, ceil_div(count, BATCH), 30 + cost * min(count, BATCH),
        state.words(plan), drawer(drawn), drawn.size,
        Addresses(sources, outputs), strides, len(views), count, body, plan.fault(fault), name=name,
    )  # fmt: skip
