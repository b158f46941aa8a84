"""The blocked, packed and indirect GEMM, for large products and convolutions: its loop nest."""

from __future__ import annotations

from aclops.codegen.dsl import (
    INT64, Fault, OutAddress, Struct, Table, ThreadBuffer, address_of, count_of, kernel, new,
    new_table, stack, struct_at, subroutine,
)  # fmt: skip
from aclops.kernels.gemm.boxes import (
    COLUMNS, DEPTH, NO_AXIS, ROWS, Box, Region, each_slab, panel_region, tensor_region, volume,
)  # fmt: skip
from aclops.kernels.gemm.coded import Coded
from aclops.kernels.gemm.pack import LineList, Packer, aim, run_packer
from aclops.kernels.gemm.patches import Offsets, Patch, fetch_patch, list_offsets, pack_patch
from aclops.kernels.gemm.prepack import PanelLayout, pack_chunk, padded_depth, panel_offset
from aclops.kernels.gemm.split_k import split_range
from aclops.kernels.gemm.ukernel import IndirectA, IndirectUkernel
from aclops.kernels.gemm.winograd import (
    OUTPUTS, PRODUCTS, Winograd, multiply_transformed, transform_patch, transform_sums,
)  # fmt: skip
from aclops.kernels.iter.ndindex import MAX_AXES, IterSpace, offset_of, seek
from aclops.kernels.iter.tiling import MAX_OPERANDS, Cursor

# The operands. The epilogue's sources follow, and the output is last.
LEFT, RIGHT, BIAS, SOURCES = range(4)


class BlockedGemm(Struct):
    operands: Table[Region]
    shape: Table[int]
    block: Table[int]
    order: Table[int]  # of the axes in `blocks`, which has the depth's first
    blocks: IterSpace
    batch: IterSpace  # the slowest axis is that of the splits
    chunks: int
    splits: int
    split_items: int
    nr: int
    size: int  # of a sum
    is_uniform: bool  # the right operand and the bias are the same in all columns
    layout: PanelLayout  # of the right operand's panels
    span: int  # the columns that are packed, multiplied and stored at once
    word: int  # its bytes, in the panels that the microkernels read
    coded: Coded
    out_pitch: int  # if not 0, the sums are in the output, whose rows are that far apart
    ukernels: Table[IndirectUkernel]  # for a whole tile and for the edge
    finishing: Table[IndirectUkernel]  # the same with the epilogue, for the last chunk
    pitches: Table[int]  # of that epilogue's sources and output
    pack_right: Packer  # if all its panels are packed already, this may widen them
    transpose: Packer  # for an epilogue that runs along the rows
    store: Packer
    list_left: Packer
    list_right: Packer
    list_out: Packer
    c_step: int  # the sums have a panel for each span of columns: the bytes for each column
    c: OutAddress
    b: OutAddress
    transposed: OutAddress
    by_row: Offsets
    by_step: Offsets


@subroutine
def _enter(box: Box, job: BlockedGemm, item: int, chunk: int) -> None:
    place = stack(MAX_AXES, INT64)
    number = seek(job.blocks, place, item * job.chunks + chunk)
    for k in range(NO_AXIS + 1):
        axis = job.order[k]
        box.start[axis] = start = place[k] * job.block[axis]
        box.length[axis] = min(job.block[axis], job.shape[axis] - start)
    seek(job.batch, place, number)
    for k in range(count_of(job.operands)):
        box.bases[k] = job.operands[k].address + offset_of(job.batch, place, k)


@subroutine
def _address(job: BlockedGemm, box: Box, operand: int, column: int) -> int:
    """In the output or a source of the epilogue: of the box's first row."""
    tensor = job.operands[operand]
    address: int = tensor_region(new(Region), box.bases[operand], tensor, box.start, column)
    return address


@subroutine
def _visit_right(job: BlockedGemm, box: Box, left: int, lines: int) -> int:
    """Packs a span of panels and gives their address, or only lists the span's lines."""
    layout, base, column = job.layout, box.bases[RIGHT], box.start[COLUMNS] + left
    packer, depth = job.list_right if lines else job.pack_right, padded_depth(layout, box)
    width = 1 if job.is_uniform else min(job.span, box.length[COLUMNS] - left)
    if job.coded.decode:
        body = job.coded.list_lines if lines else job.coded.decode
        top, length = box.start[COLUMNS - 1], box.length[COLUMNS - 1]
        body(job.coded, lines or job.b, top, column, length, width)
    elif layout.columns:
        cursors, base = new_table(Cursor, 2), base + panel_offset(layout, box, column)
        aim(cursors[0], base, 0, layout.size)
        aim(cursors[1], job.b, 0, 0)
        run_packer(packer, cursors, 2, 1, depth * -(-width // job.nr) * job.nr, lines)
        return job.b if packer.body else base
    else:
        context = lines or depth * layout.size
        pack_chunk(packer, layout, job.b, job.operands[RIGHT], base, box, column, width, context)
    return job.b


@subroutine
def _list_lines(
    job: BlockedGemm, patch: Patch, lines: LineList, box: Box, later: Box, left: int, is_last: bool
) -> None:
    """Those of a span's output, and of what is packed after the span."""
    region, out, rest = new(Region), count_of(job.operands) - 1, box.length[COLUMNS] - left
    lines.count, is_end = 0, rest <= job.span
    if is_last:
        column = box.start[COLUMNS] + left
        tensor_region(region, box.bases[out], job.operands[out], box.start, column)
        each_slab(job.list_out, region, 1, box.length, min(job.span, rest), lines)
    _visit_right(job, later if is_end else box, 0 if is_end else left + job.span, address_of(lines))
    if is_end and job.list_left.body:
        pack_patch(job.list_left, patch, later.bases[LEFT], later, lines)


@subroutine
def _store(job: BlockedGemm, box: Box, sums: int, column: int, width: int, fault: Fault) -> None:
    regions, size, count = new_table(Region, MAX_OPERANDS), job.size, count_of(job.operands)
    panel_region(regions[0], sums, box.length, job.span * size, size)
    if job.transpose.body:
        line = ((volume(box.length) * size + 63) & -64) | 64
        panel_region(regions[1], job.transposed, box.length, size, line)
        each_slab(job.transpose, regions, 2, box.length, width, fault)
        panel_region(regions[0], job.transposed, box.length, size, line)
    for k in range(SOURCES, count):
        tensor_region(regions[k - SOURCES + 1], box.bases[k], job.operands[k], box.start, column)
    each_slab(job.store, regions, count - SOURCES + 1, box.length, width, fault)


@kernel
def multiply_blocks(
    begin: int, end: int, job: BlockedGemm, patch: Patch, winograd: Winograd | None,
    buffer: ThreadBuffer, fault: Fault,
) -> None:  # fmt: skip
    box, later, lines, lengths = new(Box), new(Box), struct_at(buffer, LineList), new(Box).length
    a, b, c, start = new(IndirectA), new(Cursor), new_table(Cursor, MAX_OPERANDS), new(Cursor)
    operands, kr = job.operands, job.layout.kr
    out, nr, size, pitch = count_of(operands) - 1, job.nr, job.size, job.span * job.size
    for item in range(begin, end):
        first, stop = split_range(job.chunks, job.splits, item // job.split_items)
        for chunk in range(first, stop):
            is_first, is_last = chunk == first, chunk == stop - 1
            _enter(box, job, item, chunk)
            _enter(later, job, item + is_last, first if is_last else chunk + 1)
            address, steps = fetch_patch(patch, box.bases[LEFT], box)
            for axis in range(COLUMNS):
                lengths[axis] = box.length[axis]
            lengths[COLUMNS - 1] = (lengths[COLUMNS - 1] + kr - 1) >> (kr >> 1)
            if winograd is not None:
                lengths[ROWS], lengths[DEPTH] = -(-lengths[ROWS] // OUTPUTS), 1
                transform_patch(winograd, patch.address, lengths[ROWS])
            a.rows = list_offsets(job.by_row, lengths, steps)
            a.steps = list_offsets(job.by_step, lengths + DEPTH, steps + DEPTH)
            rows, depth, columns = volume(lengths), volume(lengths + DEPTH), box.length[COLUMNS]

            for left in range(0, columns, job.span):
                span, panels = min(job.span, columns - left), _visit_right(job, box, left, 0)
                _list_lines(job, patch, lines, box, later, left, is_last)
                a.address, a.lines, a.count = address, lines.lines, lines.count
                kept, whole = job.c + left * job.c_step, span - span % nr
                for edge in range(0 if whole else 1, 2 if whole < span else 1):
                    skip, width = edge * whole, span - whole if edge else whole
                    column = box.start[COLUMNS] + left + skip
                    aim(b, panels + skip * depth * job.word, nr * size, size)
                    sums, sums_pitch = kept + skip * size, job.out_pitch or pitch
                    if job.out_pitch:
                        sums = _address(job, box, out, column)
                    bias = box.bases[BIAS] + column * operands[BIAS].strides[4]
                    aim(start, bias if is_first else sums, 0 if is_first else sums_pitch, size)
                    aim(c[0], sums, sums_pitch, size)
                    ukernel = job.ukernels[edge]
                    if is_last and job.finishing[edge]:
                        ukernel = job.finishing[edge]
                        for k in range(SOURCES, out + 1):
                            base = _address(job, box, k, column)
                            aim(c[k - SOURCES], base, job.pitches[k - SOURCES], 0)
                    if winograd is None:
                        ukernel(c, start, a, b, rows, width, depth)
                    else:
                        m, groups = winograd.m + left * PRODUCTS * rows * size, lengths[ROWS]
                        multiply_transformed(
                            winograd, ukernel, m, is_first, bias, a, b, groups, rows, width, depth
                        )
                        if is_last:
                            transform_sums(winograd, sums, m, rows // groups * pitch, groups)
                    a.count = 0
                if is_last and job.store.body:
                    _store(job, box, kept, box.start[COLUMNS] + left, span, fault)
