"""The kernel of large products and of convolutions. `contract` plans it."""

from __future__ import annotations

from aclops.codegen.dsl import INT64, Ptr, address_of, stack, subroutine, zero_bytes
from aclops.codegen.legacy import In, Out, kernel
from aclops.codegen.traced import call
from aclops.kernels.gemm.boxes import (
    ALL_PARTS, BASE, BOX_WORDS, COLUMNS, DEPTH, LENGTH, NO_AXIS, PART_WORDS, ROWS, each_slab,
    enter_batch, locate, panel_part, tensor_part, volume,
)  # fmt: skip
from aclops.kernels.gemm.old_pack import LIST_WORDS, MOVER_WORDS
from aclops.kernels.gemm.patches import OUTLINE_WORDS, PITCH, fetch_patch, list_offsets, move_patch
from aclops.kernels.gemm.winograd import (
    OUTPUTS, PRODUCTS, multiply_transformed, transform_patch, transform_sums,
)  # fmt: skip
from aclops.kernels.iter.tiling import CURSOR_WORDS

# The operands. The epilogue's sources follow, and the output is last.
LEFT, RIGHT, BIAS, SOURCES = range(4)
# The movers.
PACK_LEFT, PACK_RIGHT, TURN, STORE, LIST_LEFT, LIST_RIGHT, LIST_OUT = range(
    0, 7 * MOVER_WORDS, MOVER_WORDS
)
# The words of a job: the shape, the block, these counts, and the batch's lengths from the last.
BLOCK = LENGTH
OPERANDS, CHUNKS, PARTS, PART_ITEMS, PANEL_STEP, BATCH_AXES, BATCH = range(20, 27)
TABLE_HEAD = 5


@subroutine
def _enter(box: Ptr, job: Ptr, addresses: Ptr, strides: Ptr, item: int, chunk: int) -> None:
    box[NO_AXIS], box[LENGTH + NO_AXIS] = 0, 1
    locate(box, job, job + BLOCK, DEPTH, 4, chunk)
    item = locate(box, job, job + BLOCK, COLUMNS, 1, item)
    item = locate(box, job, job + BLOCK, ROWS, 4, item)
    axes = job[BATCH_AXES]
    enter_batch(
        box + BASE, addresses, job[OPERANDS], strides + 5, 5 + axes, job + BATCH, axes, item
    )


@subroutine
def _list_panel(
    lister: Ptr, lines: Ptr, box: Ptr, base: int, strides: Ptr, axis: int, left: int, width: int
) -> None:
    part = stack(PART_WORDS, INT64)
    tensor_part(part, base, strides, box + axis, box[COLUMNS] + left)
    width = min(width, box[LENGTH + COLUMNS] - left)
    each_slab(lister, part, 1, box + (LENGTH + axis), width, lines)


@subroutine
def _store(
    movers: Ptr, box: Ptr, job: Ptr, strides: Ptr, sums: int, pitch: int, size: int, turned: Ptr,
    left: int, width: int, fault: Ptr,
) -> None:  # fmt: skip
    """An epilogue that runs along the rows gets the sums transposed."""
    parts, lengths = stack(ALL_PARTS, INT64), box + LENGTH
    panel_part(parts, sums, lengths, pitch, size)
    if movers[TURN]:
        line = ((volume(lengths) * size + 63) & -64) | 64
        panel_part(parts + PART_WORDS, address_of(turned), lengths, size, line)
        each_slab(movers + TURN, parts, 2, lengths, width, fault)
        panel_part(parts, address_of(turned), lengths, size, line)
    for k in range(SOURCES, job[OPERANDS]):
        part, own = parts + (k - SOURCES + 1) * PART_WORDS, strides + k * (5 + job[BATCH_AXES])
        tensor_part(part, box[BASE + k], own, box, box[COLUMNS] + left)
    each_slab(movers + STORE, parts, job[OPERANDS] - SOURCES + 1, lengths, width, fault)


@kernel
def multiply_blocks(
    begin: int, end: int, addresses: In, strides: In, job: In, axes: In, movers: In,
    multiply: In, tile_columns: int, size: int, out_pitch: int, pitches: In, is_uniform: int,
    patch: Out, b: Out, c: Out, c_step: int, turned: Out, row_table: Out, step_table: Out,
    transforms: In, v: Out, u: Out, m: Out, fault: In,
) -> None:  # fmt: skip
    """`b` is a panel of the right operand, and `c` the sums: a panel for each tile of columns.

    With an `out_pitch`, the sums are in the output, whose rows are that far apart.
    `multiply` has the micro-kernels for a whole tile and for the rest, then two for the last chunk
    that apply the epilogue, or zeros. The rows of its sources and output are `pitches` apart.
    Without a mover, the right operand is in panels already, `PANEL_STEP` more to each column.
    With `is_uniform`, the right operand and the bias are the same in all columns.
    Winograd's method, if there are `transforms`, turns the three panels to `v`, `u` and `m`.
    """
    box, later, lines = stack(BOX_WORDS, INT64), stack(BOX_WORDS, INT64), stack(LIST_WORDS, INT64)
    parts, lengths = stack(ALL_PARTS, INT64), stack(COLUMNS, INT64)
    row_offsets, step_offsets = row_table + TABLE_HEAD, step_table + TABLE_HEAD
    outline, cursors = stack(OUTLINE_WORDS, INT64), stack(ALL_PARTS, INT64)
    row_offsets[-1] = step_offsets[-1] = outline[0] = 0
    out, words = job[OPERANDS] - 1, 5 + job[BATCH_AXES]
    pitch = tile_columns * size
    right_strides, out_strides = strides + RIGHT * words, strides + out * words
    if job[COLUMNS] % tile_columns and movers[PACK_RIGHT]:  # stray subnormals would be slow
        zero_bytes(b, volume(job + (BLOCK + DEPTH)) * pitch)
    for item in range(begin, end):
        part = item // job[PART_ITEMS]
        first, last = job[CHUNKS] * part // job[PARTS], job[CHUNKS] * (part + 1) // job[PARTS] - 1
        for chunk in range(first, last + 1):
            is_first, is_last = chunk == first, chunk == last
            _enter(box, job, addresses, strides, item, chunk)
            _enter(later, job, addresses, strides, item + is_last, first if is_last else chunk + 1)
            a, steps = fetch_patch(movers + PACK_LEFT, patch, box[BASE + LEFT], axes, box, outline)
            for axis in range(COLUMNS):
                lengths[axis] = box[LENGTH + axis]
            if transforms is not None:
                lengths[ROWS], lengths[DEPTH] = -(-lengths[ROWS] // OUTPUTS), 1
                transform_patch(
                    transforms, address_of(v), address_of(patch), axes[PITCH], lengths[ROWS]
                )
            list_offsets(row_offsets, lengths, axes + steps)
            list_offsets(step_offsets, lengths + DEPTH, axes + (steps + DEPTH))
            rows, depth, columns = volume(lengths), volume(lengths + DEPTH), box[LENGTH + COLUMNS]

            for left in range(0, columns, tile_columns):
                width, column = min(tile_columns, columns - left), box[COLUMNS] + left
                base = box[BASE + RIGHT] + column * job[PANEL_STEP]
                tensor_part(parts, base, right_strides, box + DEPTH, column)
                panel = address_of(b) if movers[PACK_RIGHT] else parts[0]
                panel_part(parts + PART_WORDS, address_of(b), box + (LENGTH + DEPTH), pitch, size)
                distinct = 1 if is_uniform else width
                each_slab(movers + PACK_RIGHT, parts, 2, box + (LENGTH + DEPTH), distinct, lines)

                lines[0], is_end = 0, left + width == columns
                coming, place = (later, 0) if is_end else (box, left + width)
                base = coming[BASE + RIGHT] + (coming[COLUMNS] + place) * job[PANEL_STEP]
                _list_panel(
                    movers + LIST_RIGHT, lines, coming, base, right_strides, DEPTH, place,
                    tile_columns,
                )  # fmt: skip
                if is_end and movers[LIST_LEFT]:
                    move_patch(movers + LIST_LEFT, patch, later[BASE + LEFT], axes, later, lines)
                if is_last:
                    base = box[BASE + out]
                    _list_panel(movers + LIST_OUT, lines, box, base, out_strides, ROWS, left, width)

                sums, sums_pitch = address_of(c) + left * c_step, pitch
                if out_pitch:
                    tensor_part(parts, box[BASE + out], out_strides, box, column)
                    sums, sums_pitch = parts[0], out_pitch
                bias = box[BASE + BIAS] + column * strides[BIAS * words + 4]
                is_rest = width < tile_columns
                body, target = multiply[0 + is_rest], sums
                if is_last and multiply[2 + is_rest]:
                    body, target = multiply[2 + is_rest], address_of(cursors)
                    for k in range(SOURCES, out + 1):
                        tensor_part(parts, box[BASE + k], strides + k * words, box, column)
                        cursor = cursors + (k - SOURCES) * CURSOR_WORDS
                        cursor[0], cursor[1] = parts[0], pitches[k - SOURCES]
                if transforms is None:
                    call(
                        body, target, sums_pitch,
                        bias if is_first else sums, 0 if is_first else sums_pitch,
                        a, row_offsets, step_offsets, panel, pitch,
                        rows, width, depth, lines + 1, lines[0],
                    )  # fmt: skip
                else:
                    products = address_of(m) + left * PRODUCTS * rows * size
                    multiply_transformed(
                        transforms, body, products, is_first, bias,
                        address_of(v), lengths[ROWS] * axes[PITCH], row_offsets, step_offsets,
                        address_of(u), panel, pitch, rows, width, depth, lines,
                    )  # fmt: skip
                    if is_last:
                        line = rows // lengths[ROWS] * pitch
                        transform_sums(transforms, sums, products, line, lengths[ROWS])
                if is_last and movers[STORE]:
                    _store(movers, box, job, strides, sums, pitch, size, turned, left, width, fault)
