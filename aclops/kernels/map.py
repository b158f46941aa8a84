"""The map engine: one traced expression over tensors of any layout."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import NamedTuple, TypeAlias

from aclops.codegen.control import Var, either, loop, repeat_while, when
from aclops.codegen.pointer import Ptr, at, finish_streaming
from aclops.codegen.system import report
from aclops.codegen.target import lanes_of, target
from aclops.codegen.traced import routine
from aclops.codegen.value import Value, constant, index
from aclops.codegen.vector import (
    any_lane,
    first_lanes,
    iota,
    lane,
    lesser,
    mask_bits,
    trailing_zeros,
    where,
)
from aclops.core import frame
from aclops.core.dtypes import BOOL, INT64, UINT8, DType
from aclops.core.plan import Plan
from aclops.core.view import View, dense_strides
from aclops.kernels.tile_choice import tile
from aclops.kernels.tiling import CURSOR_WORDS, Tiling, Walk, add_walks

# Gives one value for each output. It is traced, so it may depend on its closure but on no
# other state, and each closure is compiled anew: pass sizes as `integer` operands.
Expression: TypeAlias = Callable[..., "Value | tuple[Value, ...]"]
# Each source's dtype, or None for an address, and whether it is uniform along a row.
Sources: TypeAlias = Sequence[tuple[DType | None, bool]]

# An output this large would only push the inputs out of the cache, so it goes around it.
STREAM_BYTES = 16 << 20
# In shorter runs than this, too many lines are written only in part.
_STREAM_RUN = 2048
_LINE = 64
# The bits of a mask must fit one word.
MAX_LANES = 64
# From this many instructions on, an expression waits for its own results and not for memory.
_LONG_CHAIN = 20
# Fewer rows do not pay for compiling a routine of their own.
_MANY_ROWS = 16
# Rough nanoseconds on one core, for a byte in the cache and for a vector instruction.
BYTE_COST, _INSTRUCTION_COST = 0.01, 0.15
# The same for an element that goes through a buffer, and for starting a row.
_BUFFER_COST, _ROW_COST = 0.1, 1.0


class Address(NamedTuple):
    """An operand that gives the expression each element's int64 address, not its value.

    `reaches` is the tensor that the expression will read through it.
    """

    view: View
    reaches: View | None = None


def positions(
    shape: Sequence[int], strides: Sequence[int] | None = None, start: int = 0
) -> Address:
    """An int64 operand: `start + index . strides`, by default the row-major number."""
    steps = dense_strides(shape) if strides is None else tuple(strides)
    return Address(View(frame.ZERO, UINT8, tuple(shape), steps, start))


def integer(number: int) -> Address:
    """An int64 operand that is the same everywhere, and is not compiled in."""
    return positions((), (), number)


class _Context(NamedTuple):
    mask: Value | None
    fault: Ptr


_contexts: list[_Context] = []


@contextmanager
def expression_scope(mask: Value | None, fault: Ptr) -> Iterator[None]:
    """An engine traces an expression inside this, so that `active` and `fail_where` work."""
    _contexts.append(_Context(mask, fault))
    try:
        yield
    finally:
        _contexts.pop()


def active(condition: Value) -> Value:
    """In an expression: `condition`, but false in the lanes past the end of a row."""
    mask = _contexts[-1].mask
    return condition if mask is None else condition & mask


def fail_where(bad: Value, first: Value | int = 0, second: Value | int = 0) -> None:
    """In an expression: reports the step's fault with the values of the first bad lane."""
    bad = active(bad)
    with when(any_lane(bad), rare=True):
        culprit = trailing_zeros(mask_bits(bad))
        report(_contexts[-1].fault, lane(index(first), culprit), lane(index(second), culprit))


class _Row:
    """The operands in one row of a tile."""

    def __init__(
        self, table: list[list[Value]], row: Value, sources: Sources, outputs: Sequence[DType]
    ) -> None:
        starts = [address + row * row_stride for address, row_stride, _ in table]
        self._sources = [
            (starts[k] if dtype is None else at(starts[k], dtype), table[k][2])
            for k, (dtype, _) in enumerate(sources)
        ]
        self._fixed = {
            k: start[0] if isinstance(start, Ptr) else start
            for k, (start, _) in enumerate(self._sources)
            if sources[k][1]
        }
        self.targets = [at(starts[len(sources) + k], dtype) for k, dtype in enumerate(outputs)]

    def load(self, i: Value, lanes: int, mask: Value | None = None) -> list[Value]:
        return [
            self._fixed[k].spread(lanes) if k in self._fixed
            else (start + i).load(lanes, mask) if isinstance(start, Ptr)
            else start + i * stride + iota(lanes) * stride
            for k, (start, stride) in enumerate(self._sources)
        ]  # fmt: skip

    def store(
        self, i: Value, results: Sequence[Value], mask: Value | None = None, *, stream: bool = False
    ) -> None:
        for to, result in zip(self.targets, results, strict=True):
            (to + i).store(result, mask, stream=stream)


def _is_inner(row: Ptr, i: Value, last: Value, span: int) -> Value:
    """Whether vector `i` shares no cache line with the first or the last, which cannot stream.

    A line that is both streamed and stored takes as long as dozens of others.
    """
    low, high = (row + span).address + _LINE - 1, (row + last).address
    return ((row + i).address >= low & -_LINE) & ((row + (i + span)).address <= high & -_LINE)


def _cover(
    row: _Row, compute: Callable[..., Sequence[Value]], columns: Value, span: int, stream: bool
) -> None:
    """Covers at least `span` columns without masks, as the first and the last vector overlap.

    Each vector is loaded before the one before it is stored, so an output may be an input.
    """
    # A store across two cache lines costs double, so long rows align the output.
    size = row.targets[0].dtype.size
    excess = row.targets[0].address // size & min(span, _LINE // size) - 1
    ahead = Var(span - where(columns >= (2 if stream else 8) * span, excess, 0))
    position, last = Var(0), columns - span
    values = [Var(value) for value in row.load(index(0), span)]
    more = Var(constant(True, BOOL))
    with repeat_while(lambda: more.value):
        i, results = position.value, compute([value.value for value in values], None)
        position.value, more.value = lesser(ahead.value, last), i < last
        ahead.value += span
        for value, loaded in zip(values, row.load(position.value, span), strict=True):
            value.value = loaded
        for streams in either(_is_inner(row.targets[0], i, last, span)) if stream else [False]:
            row.store(i, results, stream=streams)


@routine
def map_tile(
    cursors: Value, rows: Value, columns: Value, fault: Value, *,
    expression: Expression, sources: Sources, outputs: Sequence[DType],
    lanes: int, stream: bool, span: int = 0,
) -> None:  # fmt: skip
    """Vectors have `span` elements. Shorter rows take masked ones of `lanes`, the default span."""
    words, span = at(cursors, INT64), span or lanes
    table = [
        [words[CURSOR_WORDS * k + j] for j in range(3)] for k in range(len(sources) + len(outputs))
    ]

    def compute(values: Sequence[Value], mask: Value | None) -> list[Value]:
        with expression_scope(mask, at(fault, INT64)):
            results = expression(*values)
        width = span if mask is None else lanes
        return [r.spread(width) for r in (results if isinstance(results, tuple) else (results,))]

    for is_long in either(columns >= span):
        if is_long:
            for number in loop(0, rows):
                _cover(_Row(table, number, sources, outputs), compute, columns, span, stream)
            continue
        for i in loop(0, columns, lanes):
            mask = first_lanes(lesser(columns - i, lanes), lanes)
            for number in loop(0, rows):
                row = _Row(table, number, sources, outputs)
                row.store(i, compute(row.load(i, lanes, mask), mask), mask)
    if stream:
        finish_streaming()


def _span(lanes: int, tiling: Tiling, work: float) -> int:
    """Several registers at a time hide latency. Many short rows get vectors that fit them."""
    span = min((4 if work >= _LONG_CHAIN else 2) * lanes, MAX_LANES)
    if tiling.flat or tiling.tile_rows < _MANY_ROWS or tiling.tile_columns >= 2 * span:
        return span
    if target().has_masks and tiling.tile_columns < lanes:
        return span
    return max(2, min(lanes, 1 << tiling.tile_columns.bit_length() - 1))


def identity(x: Value) -> Value:
    return x


def prepare(
    expression: Expression,
    outputs: Sequence[View],
    sources: Sequence[View | Address],
    work: float = 1,
    written: int | None = None,
    lanes: int = 0,
) -> Walk:
    """The walk of a map that is not empty. Its whole operator writes `written` bytes."""
    first, inputs = outputs[0], len(sources)
    given = [(s.view if isinstance(s, Address) else s) for s in (*sources, *outputs)]
    is_data = [not isinstance(s, Address) for s in (*sources, *outputs)]
    data = [v for v, flag in zip(given, is_data, strict=True) if flag and not v.is_scalar]
    chosen, lanes = lanes, lanes or min(lanes_of(view.dtype) for view in data)
    tiling = tile([view.expand(first.shape) for view in given], inputs, is_data, lanes, work)
    stream = (
        (first.size * first.dtype.size if written is None else written) >= STREAM_BYTES
        and len(outputs) == 1
        and not tiling.buffered[-1]
        and (tiling.flat or tiling.tile_columns * first.dtype.size >= _STREAM_RUN)
        and first not in given[:inputs]
    )
    cost = sum(view.dtype.size for view in data) * BYTE_COST + sum(tiling.buffered) * _BUFFER_COST
    cost += work * _INSTRUCTION_COST / min(lanes, lanes if tiling.flat else tiling.tile_columns)
    cost += 0 if tiling.flat else _ROW_COST / tiling.tile_columns
    moves_bits = expression is identity and is_data[0] and given[0].dtype is first.dtype
    if moves_bits and sum(tiling.buffered) == 1 and not any(tiling.uniform) and not stream:
        return Walk(tiling, inputs, None, cost)
    span = chosen or _span(lanes, tiling, work)
    body = map_tile(
        expression=expression,
        sources=[
            (given[k].dtype if is_data[k] else None, tiling.uniform[k]) for k in range(inputs)
        ],
        outputs=[view.dtype for view in outputs],
        lanes=min(lanes, span),
        stream=stream,
        span=span,
    )
    return Walk(tiling, inputs, body, cost)


def map_elements(
    plan: Plan,
    expression: Expression,
    outputs: Sequence[View],
    sources: Sequence[View | Address],
    *,
    work: float = 1,
    lanes: int = 0,
    fault: str = "",
    name: str = "",
) -> None:
    """Stores `expression(*sources)` in outputs of one shape, to which the sources broadcast.

    The expression gets each source in its own compute type, and its values are converted on
    store. `work` is roughly its number of instructions, and `fault` the message for `fail_where`.
    `lanes` sets the length of its vectors, which is one register by default.
    """
    if outputs[0].size:
        reached = [s.reaches for s in sources if isinstance(s, Address) and s.reaches]
        walk = prepare(expression, outputs, sources, work, lanes=lanes)
        add_walks(plan, [walk], fault=fault, name=name or "map", reached=reached)
