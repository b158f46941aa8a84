"""Many rows times quantised weights: the blocked GEMM, whose panels these routines dequantise."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from functools import partial
from typing import Any, NamedTuple

from aclops.codegen.dsl import (
    FLOAT32, INT8, INT32, UINT8, UINT32, DType, Plan, Value, Var, View, at, copy_bytes, either,
    first_lanes, greater, lanes_of, lesser, listed, local, loop, repeat_while, routine, shuffle,
    transpose, where, zero_bytes,
)  # fmt: skip
from aclops.core import frame
from aclops.core.dtypes import BFLOAT16
from aclops.kernels.elementwise.copy import dense, unbroadcast
from aclops.kernels.gemm.coded import Coded, Plane
from aclops.kernels.gemm.contract import contract
from aclops.kernels.gemm.contraction import choose_microkernel
from aclops.kernels.gemm.epilogue import PLAIN
from aclops.kernels.gemm.formats import Weights
from aclops.kernels.gemm.matmul import as_contraction
from aclops.kernels.gemm.pack import LineList, list_lines
from aclops.kernels.iter.adapters import Grid

_ROWS = 8  # that are read at once: no more than a set of the L1 cache has ways


class _Form(NamedTuple):
    """What a decoder has compiled in."""

    dtype: DType  # of the arithmetic
    bits: int
    scales: DType | None
    offsets: DType | None
    kr: int
    nr: int

    def factors(self, coded: Any, group: Value, column: Value, mask: Value | None) -> list[Any]:
        pairs = (coded.offsets, self.offsets), (coded.scales, self.scales)
        return [
            dtype and (at(plane.address + group * plane.pitch, dtype) + column)
            .load(lanes_of(self.dtype), mask).to(self.dtype)
            for plane, dtype in pairs
        ]  # fmt: skip

    def panel(self, to: Value, column: Value, depth: Value) -> Value:
        """The address of the one that starts at this column."""
        return to + column * ((depth + (self.kr - 1)) // self.kr * self.dtype.size)

    def store(self, to: Value, rows: Sequence[Value], offset: Any, scale: Any) -> None:
        """A word's rows of integers. Unscaled, a bfloat16 holds each exactly."""
        values = [row.to(self.dtype) for row in rows]
        if self.kr == 2:
            at(to, UINT32).store(values[0].bits(UINT32) >> 16 | values[1].bits(UINT32))
        else:
            at(to, self.dtype).store((values[0] if offset is None else values[0] + offset) * scale)


class _Groups:
    """Follows the group of a step of the depth, as that grows by at most a group at a time."""

    def __init__(self, coded: Any, top: Value) -> None:
        self._size, self._depth, self._number = coded.group, coded.depth, Var(top // coded.group)

    def of(self, k: Value) -> Value:
        is_next = (k >= (self._number.value + 1) * self._size) & (k < self._depth)
        self._number.value += where(is_next, 1, 0)
        return self._number.value


@routine
def _decode_rows(
    coded: Coded, to: Value, top: Value, left: Value, depth: Value, width: Value, *, form: _Form
) -> None:
    lanes, per, kr, nr = lanes_of(form.dtype), 8 // form.bits, form.kr, form.nr
    data, pitch, given, size = coded.data.address, coded.data.pitch, _fixed(coded), form.dtype.size

    def integers(k: Value, column: Value, mask: Value | None) -> Value:
        packed = at(data + (top + k) * pitch + (column >> per - 1), INT8).load(lanes // per, mask)
        if per == 1:
            return packed.to(INT32)
        count = 8 if lanes >= 8 else 2  # values in an element
        packed = packed.bits(INT32) if lanes >= 8 else packed
        spread = shuffle(packed, packed, (n // count for n in range(lanes))).to(INT32)
        return spread << listed((28 - n % count * 4 for n in range(lanes)), INT32) >> 28

    def decode(start: Value, stop: Value, first: Value, places: Any, is_whole: bool) -> None:
        counts = [greater(lesser(width - first - v, lanes), 0) for v in places]
        masks = [None if is_whole else first_lanes(count, lanes) for count in counts]
        columns, panel = [left + first + v for v in places], form.panel(to, first, depth)
        factors = [form.factors(given, group, *each) for each in zip(columns, masks, strict=True)]
        for k in loop(start, stop, kr):
            for v, column, count, own in zip(places, columns, counts, factors, strict=True):
                sizes = (where(k + n < depth, count >> per - 1, 0) for n in range(kr))
                masks = [None if is_whole else first_lanes(n, lanes // per) for n in sizes]
                rows = [integers(k + n, column, mask) for n, mask in enumerate(masks)]
                form.store(panel + k * (nr * size // kr) + v * size, rows, *own)

    done = Var(0)
    with repeat_while(lambda: done.value < depth):
        start, group = done.value, (top + done.value) // coded.group
        done.value = stop = lesser(lesser(start + _ROWS, depth), (group + 1) * coded.group - top)
        for first in loop(0, width, nr):
            for is_whole in either((first + nr <= width) & (stop - start & kr - 1 == 0)):
                for v in [0] if is_whole else loop(0, nr, lanes):
                    decode(start, stop, first, range(0, nr, lanes) if is_whole else [v], is_whole)


def _fixed(coded: Any) -> Coded:
    """Read once, as a store to a panel could change it for all that LLVM knows."""
    planes = (Plane(address=p.address, pitch=p.pitch) for p in (coded.scales, coded.offsets))
    return Coded(scales=next(planes), offsets=next(planes))


def _words(lines: Grid, last: Value, length: Value, room: Value, lanes: int) -> Iterator[Value]:
    """A loop over the first `length` bytes of some lines, with four bytes of a line in each lane.

    Line `last` stands for those after it, and zeros for what lies beyond `room` bytes.
    """
    square, side = local(lanes * lanes, INT32), 4 * lanes
    starts = [lines.at(lesser(n, last), 0) for n in range(lanes)]
    for i in loop(0, length, side):
        for is_inside in either(i + side <= room):
            if not is_inside:
                zero_bytes(square, side * lanes)
                for n in loop(0, lanes):
                    copy_bytes(square + n * lanes, lines.at(lesser(n, last), i), room - i)
            inside = [start + i for start in starts]
            sources = inside if is_inside else [square + k * lanes for k in range(lanes)]
            for k, line in enumerate(transpose([at(p, FLOAT32).load(lanes) for p in sources])):
                (square + k * lanes).store(line.bits(INT32))
        for n in loop(0, lesser(length - i + 3 >> 2, lanes)):
            yield (square + n * lanes).load(lanes)


@routine
def _decode_columns(
    coded: Coded, to: Value, top: Value, left: Value, depth: Value, width: Value, *,
    form: _Form, is_aligned: bool,
) -> None:  # fmt: skip
    """`is_aligned` says that no group ends within four bytes of a column."""
    lanes, bits, kr, size = lanes_of(form.dtype), form.bits, form.kr, form.dtype.size
    shift, pitch, given = 8 // bits - 1, coded.data.pitch, _fixed(coded)
    for v in loop(0, width, lanes):
        lines = Grid(coded.data.address + (left + v) * pitch + (top >> shift), pitch, 1, UINT8)
        groups, done, room = _Groups(coded, top), Var(0), coded.depth - top >> shift
        origin = form.panel(to, v - v % form.nr, depth) + v % form.nr * size
        for is_whole in either(v + lanes <= width):
            mask = None if is_whole else first_lanes(width - v, lanes)
            for word in _words(lines, width - v - 1, depth >> shift, room, lanes):
                k = done.value
                rows = [word << 32 - bits - n >> 32 - bits for n in range(0, 32, bits)]
                for n in range(0, len(rows), kr):
                    if not (n and is_aligned):
                        factors = form.factors(given, groups.of(top + k + n), left + v, mask)
                    place = origin + (k + n) * (form.nr * size // kr)
                    form.store(place, rows[n : n + kr], *factors)
                done.value = k + len(rows)


@routine
def _list_weights(
    coded: Coded, lines: LineList, top: Value, left: Value, depth: Value, width: Value, *,
    shift: int, by_columns: bool,
) -> None:  # fmt: skip
    line, start, count, run = (left, top, width, depth) if by_columns else (top, left, depth, width)
    address = coded.data.pitch * line + (start >> shift) + coded.data.address
    list_lines(lines, Grid(address, coded.data.pitch, 1, UINT8), count, run >> shift)


def _in_rows(plan: Plan, factors: View) -> View:
    """With contiguous rows."""
    if factors.strides[1] == 1:
        return factors
    once = unbroadcast(factors)
    return dense(plan, once.expand((once.shape[0], factors.shape[1]))).expand(factors.shape)


def _plane(view: View | None, axis: int = 0) -> Plane:
    return Plane(address=view, pitch=view.strides[axis] * view.dtype.size if view else 0)


def coded_weights(weights: Weights, dtype: DType, depth: int, kr: int, nr: int) -> Coded:
    """For factors with contiguous rows. Only a KR of 2 does without scales."""
    data, by_columns, _, scales, offsets, group = weights
    bits, factors = 8 // weights.per_byte, (v.dtype if v else None for v in (scales, offsets))
    form = _Form(dtype, bits, next(factors), next(factors), kr, nr)
    return Coded(
        decode=_decode_columns(form=form, is_aligned=group % (32 // bits) == 0) if by_columns
        else _decode_rows(form=form),
        list_lines=_list_weights(shift=weights.per_byte - 1, by_columns=by_columns),
        data=_plane(data, by_columns), scales=_plane(scales), offsets=_plane(offsets),
        group=group or depth, depth=depth,
    )  # fmt: skip


def dequantising_product(
    plan: Plan, out: View, x: View, weights: Weights, bias: View | None
) -> None:
    """out = x @ weights + bias. Where a column has one scale and no offset, the integers can meet
    a bfloat16 x as they are, and the scale applies to the sums."""
    depth, columns = x.shape[1], out.shape[1]
    assert weights.scales
    is_bare = weights.offsets is None and not weights.group
    shape = View(frame.ZERO, BFLOAT16 if is_bare else FLOAT32, (depth, columns), (0, 0))
    scales, offsets = _in_rows(plan, weights.scales), weights.offsets
    offsets, epilogue = offsets and _in_rows(plan, offsets), PLAIN.after_bias(bias)
    is_bare = choose_microkernel(as_contraction(out, x, shape, PLAIN)).kr > 1
    if is_bare:
        epilogue = epilogue.after_scale(scales)

    weights = weights._replace(scales=None if is_bare else scales, offsets=offsets)
    coded = partial(coded_weights, weights, x.dtype.compute, depth)
    epilogue = epilogue.viewed(lambda view: view.expand(out.shape))
    contract(plan, as_contraction(out, x, shape, epilogue, coded), "quantised product")
