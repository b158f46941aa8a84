"""Walks over the blocks of a reduction, and merges their states pairwise.

The grid's first axes count the *blocks* that go into one output, and the rest count the *tiles* of
outputs. An item is a tile, or where tiles are few, a *piece*: a run of one tile's blocks.
"""

from __future__ import annotations

from aclops.codegen.dsl import INT64, UINT8, Ptr, address_of, copy_bytes, pointer, stack, subroutine
from aclops.codegen.legacy import In, kernel
from aclops.codegen.traced import call
from aclops.kernels.iter.cursors import ADDRESS, COLUMN_STRIDE, ROW_STRIDE
from aclops.kernels.iter.tiling import CURSOR_WORDS

MAX_OPERANDS = 32
MAX_AXES = 16
BUFFER_BYTES = 32 << 10
STATE_BYTES = 8 << 10
_LEVELS = 12
_ALL_STATES, _ALL_CURSORS = _LEVELS * STATE_BYTES, CURSOR_WORDS * MAX_OPERANDS

# What the walker knows of an operand. Its stride on each axis of the grid follows.
ADAPTER, BUFFER, PITCH, ROW_STEP, COLUMN_STEP, OPERAND_WORDS = range(6)
# A step does the whole job, or saves the state of each piece, or merges and finishes those.
WHOLE, PIECES, JOIN = range(3)


@subroutine
def _seek(place: Ptr, grid: Ptr, first: int, last: int, number: int) -> None:
    for axis in range(first, last):
        place[axis] = number % grid[axis]
        number //= grid[axis]


@subroutine
def _advance(place: Ptr, grid: Ptr, first: int, last: int) -> None:
    for axis in range(first, last):
        place[axis] += 1
        if place[axis] < grid[axis]:
            return
        place[axis] = 0


@subroutine
def _aim(
    cursor: Ptr, facts: Ptr, address: int, place: Ptr, axes: int, buffers: int,
    moves: bool, rows: int, columns: int,
) -> None:  # fmt: skip
    """Points a cursor at an operand's tile or at its buffer, which `moves` fills or empties."""
    for axis in range(axes):
        address += place[axis] * facts[OPERAND_WORDS + axis]
    cursor[ADDRESS], cursor[ROW_STRIDE] = address, facts[ROW_STEP]
    cursor[COLUMN_STRIDE] = facts[COLUMN_STEP]
    if facts[ADAPTER]:
        cursor[ADDRESS], cursor[ROW_STRIDE] = buffers + facts[BUFFER], facts[PITCH]
        if moves:
            call(
                facts[ADAPTER], cursor[ADDRESS], facts[PITCH], address,
                facts[ROW_STEP], facts[COLUMN_STEP], rows, columns,
            )  # fmt: skip


@kernel
def walk_blocks(
    begin: int, end: int, addresses: In, stage: int, sources: int, inputs: int, operands: int,
    table: In, grid: In, reduced_axes: int, axes: int, tiles: int, blocks: int, per_piece: int,
    length: int, block_length: int, outputs: int, tile_outputs: int, all_slabs: int,
    tile_slabs: int, slab_strides: In, along: int,
    capacity: int, state_size: int, absorb: int, merge: int, finish: int, fault: In,
) -> None:  # fmt: skip
    """`addresses` has the sources, extras and outputs, and then the states of the pieces."""
    buffers, states = address_of(stack(BUFFER_BYTES, UINT8)), stack(_ALL_STATES, UINT8)
    cursors, place = stack(_ALL_CURSORS, INT64), stack(MAX_AXES, INT64)
    width = OPERAND_WORDS + axes
    piece = begin // tiles
    _seek(place, grid, reduced_axes, axes, begin % tiles)
    _seek(place, grid, 0, reduced_axes, 0)
    for item in range(begin, end):
        if stage == PIECES:
            piece = item // tiles
            _seek(place, grid, 0, reduced_axes, piece * per_piece)
        count = min(tile_outputs, outputs - place[reduced_axes] * tile_outputs)
        slabs = min(tile_slabs, all_slabs - place[reduced_axes + 1] * tile_slabs)
        steps, depth = min(per_piece, blocks - piece * per_piece), 0
        for step in range(steps):
            top, is_last = states + depth * state_size, step + 1 == steps
            if stage == JOIN:
                saved = addresses[operands] + (step * tiles + item) * state_size
                copy_bytes(top, pointer(saved, UINT8), state_size)
            else:
                terms = min(block_length, length - place[0] * block_length)
                rows, columns = (count, terms) if along else (terms, count)
                for k in range(sources):
                    cursor, facts = cursors + k * CURSOR_WORDS, table + k * width
                    _aim(cursor, facts, addresses[k], place, axes, buffers, True, rows, columns)
                _advance(place, grid, 0, reduced_axes)
                if call(absorb, cursors, slab_strides, slabs, rows, columns, top, capacity, fault):
                    _seek(place, grid, 0, reduced_axes, 0)
                    is_last = True
            # States merge as the bits of a counter carry, and all of them after the last block.
            carries = -1 if is_last else step
            while depth and (carries & 1 or depth + 1 == _LEVELS):
                depth, carries = depth - 1, carries >> 1
                top = states + depth * state_size
                call(merge, top, top + state_size, capacity if slabs > 1 else count, capacity)
            depth += 1
            if is_last:
                break
        if stage == PIECES:
            copy_bytes(pointer(addresses[operands] + item * state_size, UINT8), states, state_size)
        else:
            for after in range(2):
                for k in range(inputs if after else sources, operands):
                    cursor, facts = cursors + k * CURSOR_WORDS, table + k * width
                    moves = after == 1 or k < inputs
                    _aim(cursor, facts, addresses[k], place, axes, buffers, moves, slabs, count)
                if not after:
                    others = cursors + sources * CURSOR_WORDS
                    call(finish, others, slabs, count, states, capacity, fault)
        _advance(place, grid, reduced_axes, axes)
