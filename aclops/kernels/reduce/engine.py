"""Plans a blocked pairwise reduction: for sum, mean, amax, argmax, var, norm and their kin."""

from __future__ import annotations

import math
from collections.abc import Collection, Iterator, Sequence

from aclops.codegen.dsl import (
    UINT8, DType, Plan, Shape, View, Written, ceil_div, lanes_of, round_up,
)  # fmt: skip
from aclops.kernels.elementwise.map import BYTE_COST
from aclops.kernels.iter import adapters
from aclops.kernels.iter.cursors import Source, access, view_of
from aclops.kernels.iter.expression import Expression, Position
from aclops.kernels.iter.ndindex import IterSpace, iter_space
from aclops.kernels.iter.tiling import Buffered
from aclops.kernels.reduce import ukernels, walker
from aclops.kernels.reduce.blocking import NANOSECOND, Blocking, choose_blocking, is_strided
from aclops.kernels.reduce.reducers import Reducer

# Few tiles are cut into pieces, until there are this many items or a piece takes only this long.
_ITEMS, _PIECE_TIME = 128, 2_500 * NANOSECOND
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


def _buffered(
    blocking: Blocking, operands: Sequence[Source], sources: int, inputs: int
) -> Iterator[Buffered]:
    """The sources share the buffers, and later the rest."""
    used, steps, kept = 0, blocking.steps, blocking.reduced_axes
    for k, view in enumerate(blocking.views):
        row, column = blocking.row_and_column if k < sources else (kept + 1, kept)
        size, down, across = view.dtype.size, view.strides[row], view.strides[column]
        used = 0 if k == sources else used
        operand = Buffered(row_stride=down * size, column_stride=across * size)
        if isinstance(operands[k], View) and is_strided(view, column):
            if k < inputs:
                adapter = adapters.gatherer(view.dtype, down, across, steps[row], steps[column])
            else:
                adapter = adapters.scatterer(view.dtype)
            pitch = round_up(steps[column], 16) * size
            vars(operand).update(adapter=adapter, buffer=used, pitch=pitch)
            used += round_up(pitch * steps[row], 64)
            assert used <= walker.BUFFER_BYTES
        yield operand


def _grid(blocking: Blocking, axes: slice) -> IterSpace:
    steps = blocking.steps[axes]
    strides = [
        [n * step * view.dtype.size for n, step in zip(view.strides[axes], steps, strict=True)]
        for view in blocking.views
    ]
    return iter_space(blocking.grid[axes], strides)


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
    assert len(views) <= walker.MAX_OPERANDS

    column = blocking.row_and_column[1]
    accesses = tuple(access(sources[k], views[k].strides[column]) for k in range(count))
    tiles, blocks = math.prod(grid[kept:]), math.prod(grid[:kept])
    capacity = blocking.tile_slabs * round_up(blocking.tile_outputs, lanes)
    walk = walker.BlockWalk(
        operands=list(_buffered(blocking, operands, count, inputs)), sources=count, inputs=inputs,
        slab_strides=[view.strides[kept + 1] * view.dtype.size for view in views[:count]],
        block_grid=_grid(blocking, slice(kept)), tile_grid=_grid(blocking, slice(kept, None)),
        tiles=tiles, length=views[0].shape[0], block_length=blocking.block_length,
        outputs=views[0].shape[kept], tile_outputs=blocking.tile_outputs,
        slabs=views[0].shape[kept + 1], tile_slabs=blocking.tile_slabs, along=blocking.along,
        capacity=capacity, state_size=round_up(capacity * reducer.size, 64),
        reduce=ukernels.reduce_block(
            terms=ukernels.Terms(reducer, terms, accesses), along=blocking.along, lanes=lanes,
            short=blocking.along and ukernels.are_short(blocking.block_length, lanes),
        ),
        merge=ukernels.merge_states(reducer=reducer, lanes=lanes) if blocks > 1 else None,
        finish=ukernels.finish_state(
            reducer=reducer, finish=finish, outputs=[view.dtype for view in outputs], lanes=lanes,
            extras=[access(operands[k], views[k].strides[kept]) for k in range(count, inputs)],
        ),
    )  # fmt: skip
    gathered = sum(is_strided(views[k], column) for k in data)
    each = round(NANOSECOND * (element_cost(sources, work, lanes) + 0.15 * gathered))
    per_output = NANOSECOND if blocking.along else NANOSECOND // 20
    block_time = 20 * NANOSECOND + each * math.prod(shape) // (tiles * blocks)
    block_time += blocking.tile_slabs * (3 * NANOSECOND + blocking.tile_outputs * per_output)
    per_piece = max(ceil_div(blocks, ceil_div(_ITEMS, tiles)), _PIECE_TIME // block_time)
    pieces = ceil_div(blocks, per_piece) if blocks >= 2 * per_piece else 1
    reached = [s.reaches for s in operands if isinstance(s, Position) and s.reaches]

    def step(stage: int, blocks: int, per_piece: int, cost: float, saved: View | None) -> None:
        # An operand that a stage leaves alone is passed without elements, and counts as no traffic.
        idle = {walker.PIECES: range(count, len(views)), walker.JOIN: range(count)}.get(stage, ())
        given = [view.strided([0], [1]) if k in idle else view for k, view in enumerate(views)]
        plan.launch(
            walker.walk_blocks, tiles * ceil_div(blocks, per_piece), cost * per_piece,
            addresses=[*given[:inputs], *map(Written, given[inputs:])], saved=saved, walk=walk,
            stage=stage, blocks=blocks, per_piece=per_piece, fault=fault, reached=reached,
            name=(name or "reduce") + " (join)" * (stage == walker.JOIN),
        )  # fmt: skip

    if pieces == 1:
        step(walker.WHOLE, blocks, blocks, block_time / NANOSECOND, None)
        return
    with plan.scope():
        states = plan.scratch((pieces, tiles, walk.state_size), UINT8)
        step(walker.PIECES, blocks, per_piece, block_time / NANOSECOND, states)
        step(walker.JOIN, pieces, pieces, 10 + 2 * walk.state_size * BYTE_COST, states)
