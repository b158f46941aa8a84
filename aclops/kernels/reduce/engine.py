"""Plans a reduction."""

from __future__ import annotations

import math
from collections.abc import Collection, Sequence

from aclops.codegen.dsl import UINT8, DType, Plan, Shape, View, ceil_div, lanes_of, round_up
from aclops.codegen.legacy import Addresses
from aclops.kernels.elementwise.map import BYTE_COST
from aclops.kernels.iter import adapters
from aclops.kernels.iter.cursors import Source, access, dtype_of, view_of
from aclops.kernels.iter.expression import Expression, Position
from aclops.kernels.reduce import routines, walker
from aclops.kernels.reduce.blocking import Blocking, choose_blocking, has_gaps
from aclops.kernels.reduce.reducers import Reducer

# Few tiles are cut into pieces, until there are this many items or a piece takes only this long.
_ITEMS, _PIECE_NANOSECONDS = 128, 2_500
_INSTRUCTION_COST = 0.15


def common_shape(sources: Sequence[Source]) -> Shape:
    shapes = [view_of(source).shape for source in sources]
    rank = max(map(len, shapes))
    lengths = zip(*((1,) * (rank - len(shape)) + shape for shape in shapes), strict=True)
    return tuple(next((n for n in axis if n != 1), 1) for axis in lengths)


def _tensors(operands: Sequence[Source]) -> list[View]:
    return [view for view in operands if isinstance(view, View) and not view.is_scalar]


def common_lanes(sources: Sequence[Source], dtypes: Sequence[DType]) -> int:
    return min(map(lanes_of, [*dtypes, *(view.dtype for view in _tensors(sources))]))


def element_cost(operands: Sequence[Source], work: float, lanes: int) -> float:
    """Rough nanoseconds for an element, given the number of instructions for a vector."""
    size = sum(view.dtype.size for view in _tensors(operands))
    return size * BYTE_COST + work * _INSTRUCTION_COST / lanes


def _aligned(view: View, outputs: Shape, shape: Shape, axes: Collection[int]) -> View:
    """A view that broadcasts to the outputs, repeated along the reduced axes."""
    view = view.expand(outputs)
    if view.ndim < len(shape):
        for axis in sorted(axes):
            view = view.unsqueeze(axis)
    return view.expand(shape)


def _table(blocking: Blocking, operands: Sequence[Source], sources: int, inputs: int) -> list[int]:
    """The walker's words for each operand. The sources share the buffers, and later the rest."""
    words: list[int] = []
    used, steps, kept = 0, blocking.steps, blocking.reduced_axes
    for k, view in enumerate(blocking.views):
        row, column = blocking.row_and_column if k < sources else (kept + 1, kept)
        rows, columns = steps[row], steps[column]
        size, strides = view.dtype.size, (view.strides[row], view.strides[column])
        used = 0 if k == sources else used
        if isinstance(operands[k], View) and has_gaps(view, column):
            if k < inputs:
                adapter = adapters.gatherer(view.dtype, *strides, rows, columns)
            else:
                adapter = adapters.scatterer(view.dtype)
            pitch = round_up(columns, 16) * size
            words += [adapter.address, used, pitch]
            used += round_up(pitch * rows, 64)
            assert used <= walker.BUFFER_BYTES
        else:
            words += [0, 0, 0]
        jumps = (stride * step for stride, step in zip(view.strides, steps, strict=True))
        words += [stride * size for stride in (*strides, *jumps)]
    return words


def reduce_axes(
    plan: Plan,
    reducer: Reducer,
    outputs: Sequence[View],
    sources: Sequence[Source],
    axes: Collection[int],
    *,
    terms: Expression | None = None,
    finish: Expression | None = None,
    extras: Sequence[Source] = (),
    work: float = 1,
    fault: str = "",
    name: str = "",
) -> None:
    """Reduces `terms(*sources)` over `axes`, and stores `finish(*accumulators, *extras)`.

    The sources broadcast to one shape. The outputs have that shape, without the reduced axes or
    with 1 on them, and the extras broadcast to the outputs. `terms` gives a value for each
    accumulator and `finish` one for each output. Both are expressions as in `map_elements`, by
    default the identity, and their values are converted. `work` is roughly the number of
    instructions for a vector of terms, and `fault` the message for `fail_where`.
    """
    if not outputs[0].size:
        return
    shape = common_shape(sources)
    operands: list[Source] = [*sources, *extras, *outputs]
    count, inputs = len(sources), len(sources) + len(extras)
    views = [view_of(source).expand(shape) for source in sources]
    views += [_aligned(view_of(v), outputs[0].shape, shape, axes) for v in operands[count:]]
    data = [k for k, source in enumerate(sources) if isinstance(source, View)]
    lanes = common_lanes(sources, reducer.dtypes)
    output_size = max(reducer.size, ceil_div(sum(v.dtype.size for v in views[count:]), 3))
    blocking = choose_blocking(views, data, axes, lanes, output_size)
    views, grid, kept = blocking.views, blocking.grid, blocking.reduced_axes
    assert len(views) <= walker.MAX_OPERANDS and len(grid) <= walker.MAX_AXES

    column = blocking.row_and_column[1]
    accesses = tuple(access(sources[k], views[k].strides[column]) for k in range(count))
    tiles, blocks = math.prod(grid[kept:]), math.prod(grid[:kept])
    bodies = (
        routines.reduce_block(
            terms=routines.Terms(reducer, terms, accesses), along=blocking.along, lanes=lanes
        ),
        routines.merge_states(reducer=reducer, lanes=lanes) if blocks > 1 else 0,
        routines.finish_state(
            reducer=reducer,
            finish=finish,
            extras=[access(operands[k], views[k].strides[kept]) for k in range(count, inputs)],
            outputs=[dtype_of(output) for output in outputs],
            lanes=lanes,
        ),
    )
    gathered = sum(has_gaps(views[k], column) for k in data)
    block_cost = element_cost(sources, work, lanes) + 0.15 * gathered
    block_cost = 20 + block_cost * math.prod(shape) / (tiles * blocks)
    block_cost += blocking.tile_slabs * (
        3 + blocking.tile_outputs * (1 if blocking.along else 0.05)
    )
    per_piece = max(ceil_div(blocks, ceil_div(_ITEMS, tiles)), int(_PIECE_NANOSECONDS / block_cost))
    pieces = ceil_div(blocks, per_piece) if blocks >= 2 * per_piece else 1

    table = _table(blocking, operands, count, inputs)
    reached = [s.reaches for s in operands if isinstance(s, Position) and s.reaches]
    slab_strides = [view.strides[kept + 1] * view.dtype.size for view in views[:count]]
    capacity = blocking.tile_slabs * round_up(blocking.tile_outputs, lanes)
    state_size = round_up(capacity * reducer.size, 64)

    def step(stage: int, blocks: int, per_piece: int, cost: float, *states: View) -> None:
        # An operand that a stage leaves alone is passed without elements, and counts as no traffic.
        idle = {walker.PIECES: range(count, len(views)), walker.JOIN: range(count)}.get(stage, ())
        given = [view.strided([0], [1]) if k in idle else view for k, view in enumerate(views)]
        plan.step(
            walker.walk_blocks, tiles * ceil_div(blocks, per_piece), cost * per_piece,
            Addresses(given[:inputs], [*given[inputs:], *states], reached),
            stage, count, inputs, len(views), table, grid, kept, len(grid), tiles, blocks,
            per_piece, views[0].shape[0], blocking.block_length, views[0].shape[kept],
            blocking.tile_outputs, views[0].shape[kept + 1], blocking.tile_slabs, slab_strides,
            blocking.along, capacity, state_size, *bodies,
            plan.fault(fault),
            name=(name or "reduce") + " (join)" * (stage == walker.JOIN),
        )  # fmt: skip

    if pieces == 1:
        step(walker.WHOLE, blocks, blocks, block_cost)
        return
    with plan.scope():
        states = plan.scratch((pieces, tiles, state_size), UINT8)
        step(walker.PIECES, blocks, per_piece, block_cost, states)
        step(walker.JOIN, pieces, pieces, 10 + 2 * state_size * BYTE_COST, states)
