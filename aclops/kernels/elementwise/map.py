"""The element-wise map: a traced expression over tensors of any layout, for all such operators."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple

from aclops.codegen.dsl import DType, Fault, Plan, Table, Value, View, lanes_of, routine, target
from aclops.kernels.elementwise.loops import Fetched, Sources, cover_tile
from aclops.kernels.iter.expression import Expression, Position, expression_scope
from aclops.kernels.iter.tile_choice import tile
from aclops.kernels.iter.tiling import STREAM_BYTES, Cursor, Tiling, Walk, add_walks, is_uncached

# In shorter runs than this, too many lines are written only in part.
_STREAM_RUN = 2048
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


@routine
def map_tile(
    cursors: Table[Cursor], rows: Value, columns: Value, fault: Fault, *,
    expression: Expression, sources: Sources, outputs: Sequence[DType],
    lanes: int, stream: bool, span: int = 0, fetched: Fetched = (),
) -> None:  # fmt: skip
    """The body of a walk. See `cover_tile`; `span` is `lanes` by default."""
    span = span or lanes

    def compute(values: Sequence[Value], mask: Value | None) -> list[Value]:
        with expression_scope(mask, fault):
            results = expression(*values)
        width = span if mask is None else lanes
        return [r.spread(width) for r in (results if isinstance(results, tuple) else (results,))]

    cover_tile(cursors, rows, columns, sources, outputs, compute, lanes, span, stream, fetched)


def _span(lanes: int, tiling: Tiling, work: float) -> int:
    """Several registers at a time hide latency. Many short rows get vectors that fit them."""
    span = min((4 if work >= _LONG_CHAIN else 2) * lanes, MAX_LANES)
    if tiling.flat or tiling.tile_rows < _MANY_ROWS or tiling.tile_columns >= 2 * span:
        return span
    if target().has_masks and tiling.tile_columns < lanes:
        return span
    return max(2, min(lanes, 1 << tiling.tile_columns.bit_length() - 1))


def _fetched(tiling: Tiling, inputs: int, is_data: Sequence[bool]) -> Iterator[tuple[int, bool]]:
    """Of the large operands that are used where they lie: inputs, and any in short, far runs."""
    for k, view in enumerate(tiling.views):
        if not is_data[k] or tiling.buffered[k] or tiling.uniform[k] or not is_uncached(view):
            continue
        is_short = not tiling.flat and tiling.tile_columns * view.dtype.size < _STREAM_RUN
        by_rows = bool(is_short and abs(view.strides[tiling.row_axis]) >= 2 * tiling.tile_columns)
        if by_rows or k < inputs:
            yield k, by_rows


def identity(x: Value) -> Value:
    return x


def prepare(
    expression: Expression,
    outputs: Sequence[View],
    sources: Sequence[View | Position],
    work: float = 1,
    written: int | None = None,
    lanes: int = 0,
) -> Walk:
    """The walk of a map that is not empty. Its whole operator writes `written` bytes."""
    first, inputs = outputs[0], len(sources)
    given = [(s.view if isinstance(s, Position) else s) for s in (*sources, *outputs)]
    is_data = [not isinstance(s, Position) for s in (*sources, *outputs)]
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
        fetched=list(_fetched(tiling, inputs, is_data)),
    )
    return Walk(tiling, inputs, body, cost)


class Map(NamedTuple):
    """The work of `map_elements`. `alone` is a faster way, for when it is fused with nothing."""

    expression: Expression
    outputs: Sequence[View]
    sources: Sequence[View | Position]
    work: float = 1
    lanes: int = 0
    fault: str = ""
    name: str = "map"
    alone: Callable[[Plan], None] | None = None

    @property
    def reached(self) -> list[View]:
        return [s.reaches for s in self.sources if isinstance(s, Position) and s.reaches]

    def lower(self, plan: Plan) -> None:
        if not self.outputs[0].size:
            return
        if self.alone:
            self.alone(plan)
            return
        walk = prepare(self.expression, self.outputs, self.sources, self.work, lanes=self.lanes)
        add_walks(plan, [walk], fault=self.fault, name=self.name, reached=self.reached)


def map_elements(
    plan: Plan,
    expression: Expression,
    outputs: Sequence[View],
    sources: Sequence[View | Position],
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
        plan.add(Map(expression, outputs, sources, work, lanes, fault, name or "map"))
