"""Blocked pairwise reduction: the loop nest of sum, mean, amax, argmax, var, norm and their kin.

The *blocks* of the reduced axes go into one *tile* of outputs. An item is a tile, or where tiles
are few, a *piece*: a run of one tile's blocks.
"""

from __future__ import annotations

from typing import Any

from aclops.codegen.dsl import (
    INT64, UINT8, Address, Fault, Fn, OutAddress, Ptr, Struct, Table, ThreadBuffer, address_of,
    assign, copy_bytes, count_of, kernel, new_table, pointer, stack, subroutine,
)  # fmt: skip
from aclops.kernels.iter.ndindex import MAX_AXES, IterSpace, advance, offset_of, seek
from aclops.kernels.iter.tiling import Buffered, Cursor, adapt

MAX_OPERANDS = 32
# A thread's buffer has the strided operands, and then a stack of so many states.
BUFFER_BYTES, STATE_BYTES, _LEVELS = 32 << 10, 8 << 10, 12
# A step does the whole reduction, or saves the state of each piece, or merges and finishes those.
WHOLE, PIECES, JOIN = range(3)


class ReduceBlock(Fn):
    def __call__(
        self, cursors: Table[Cursor], slab_strides: Table[int], slabs: int, rows: int, columns: int,
        state: Ptr, capacity: int, fault: Fault,
    ) -> Any: ...  # fmt: skip


class MergeStates(Fn):
    def __call__(self, state: Ptr, later: Ptr, count: int, capacity: int) -> None: ...


class FinishState(Fn):
    def __call__(
        self, cursors: Table[Cursor], slabs: int, count: int, state: Ptr, capacity: int,
        fault: Fault,
    ) -> None: ...  # fmt: skip


class BlockWalk(Struct):
    """What the steps of one reduction share. Its operands are the sources, extras and outputs."""

    operands: Table[Buffered]
    sources: int
    inputs: int
    slab_strides: Table[int]  # of the sources
    block_grid: IterSpace
    tile_grid: IterSpace
    tiles: int
    length: int  # of the first reduced axis
    block_length: int
    outputs: int  # on the first kept axis
    tile_outputs: int
    slabs: int  # on the second
    tile_slabs: int
    along: bool
    capacity: int
    state_size: int
    reduce: ReduceBlock
    merge: MergeStates
    finish: FinishState


@subroutine
def _aim(cursor: Cursor, operand: Buffered, address: int, buffer: Ptr) -> None:
    """Points a cursor at an operand's tile, or at its buffer."""
    assign(cursor, address, operand.row_stride, operand.column_stride)
    if operand.adapter:
        cursor.address, cursor.row_stride = address_of(buffer) + operand.buffer, operand.pitch


@kernel
def walk_blocks(
    begin: int, end: int, addresses: Table[Address], saved: OutAddress, walk: BlockWalk, stage: int,
    blocks: int, per_piece: int, buffer: ThreadBuffer, fault: Fault,
) -> None:  # fmt: skip
    """`saved` has the states of the pieces."""
    cursors, places = new_table(Cursor, MAX_OPERANDS), stack(MAX_OPERANDS, INT64)
    block, tile, states = stack(MAX_AXES, INT64), stack(MAX_AXES, INT64), buffer + BUFFER_BYTES
    operands, sources, size, capacity = walk.operands, walk.sources, walk.state_size, walk.capacity
    piece = seek(walk.tile_grid, tile, begin)
    seek(walk.block_grid, block, 0)
    for item in range(begin, end):
        if stage == PIECES:
            piece = item // walk.tiles
            seek(walk.block_grid, block, piece * per_piece)
        for k in range(count_of(operands)):
            places[k] = addresses[k] + offset_of(walk.tile_grid, tile, k)
        count = min(walk.tile_outputs, walk.outputs - tile[0] * walk.tile_outputs)
        slabs = min(walk.tile_slabs, walk.slabs - tile[1] * walk.tile_slabs)
        steps, depth = min(per_piece, blocks - piece * per_piece), 0
        for step in range(steps):
            top, is_last = states + depth * size, step + 1 == steps
            if stage == JOIN:
                copy_bytes(top, pointer(saved + (step * walk.tiles + item) * size, UINT8), size)
            else:
                terms = min(walk.block_length, walk.length - block[0] * walk.block_length)
                rows, columns = (count, terms) if walk.along else (terms, count)
                for k in range(sources):
                    address = places[k] + offset_of(walk.block_grid, block, k)
                    _aim(cursors[k], operands[k], address, buffer)
                    if operands[k].adapter:
                        adapt(operands[k], cursors[k], address, rows, columns)
                advance(walk.block_grid, block)
                strides = walk.slab_strides
                if walk.reduce(cursors, strides, slabs, rows, columns, top, capacity, fault):
                    seek(walk.block_grid, block, 0)
                    is_last = True
            # States merge as the bits of a counter carry, and all of them after the last block.
            carries = -1 if is_last else step
            while depth and (carries & 1 or depth + 1 == _LEVELS):
                depth, carries = depth - 1, carries >> 1
                top = states + depth * size
                walk.merge(top, top + size, capacity if slabs > 1 else count, capacity)
            depth += 1
            if is_last:
                break
        if stage == PIECES:
            copy_bytes(pointer(saved + item * size, UINT8), states, size)
        else:
            for k in range(sources, count_of(operands)):
                _aim(cursors[k], operands[k], places[k], buffer)
                if k < walk.inputs and operands[k].adapter:
                    adapt(operands[k], cursors[k], places[k], slabs, count)
            walk.finish(cursors + sources, slabs, count, states, capacity, fault)
            for k in range(walk.inputs, count_of(operands)):
                if operands[k].adapter:
                    adapt(operands[k], cursors[k], places[k], slabs, count)
        advance(walk.tile_grid, tile)
