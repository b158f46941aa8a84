"""Launches the blocked GEMM: its microkernels, packers and panels, once the blocks are chosen."""

from __future__ import annotations

import math
from collections.abc import Sequence
from functools import partial
from typing import Any

from aclops.codegen.dsl import UINT8, DType, Plan, View, ceil_div, lanes_of, merge_axes, round_up
from aclops.core import frame
from aclops.core.sizes import apply
from aclops.kernels.elementwise.copy import dense, unbroadcast
from aclops.kernels.gemm.blocked import BlockedGemm, multiply_blocks
from aclops.kernels.gemm.blocking import Blocks, even_share
from aclops.kernels.gemm.boxes import COLUMNS, DEPTH, NO_AXIS, region_of
from aclops.kernels.gemm.coded import SLACK
from aclops.kernels.gemm.contraction import Contraction
from aclops.kernels.gemm.epilogue import PLAIN
from aclops.kernels.gemm.interleave import panel_packer
from aclops.kernels.gemm.microkernels import Microkernel
from aclops.kernels.gemm.pack import Packer, lister, packer, panel
from aclops.kernels.gemm.patches import Offsets, Patch, plan_patch
from aclops.kernels.gemm.prepack import PanelLayout, layout_of
from aclops.kernels.gemm.ukernel import (
    CYCLE_NANOSECONDS, MAX_SPAN, RUN, depthwise_ukernel, indirect_ukernel,
)  # fmt: skip
from aclops.kernels.gemm.winograd import OUTPUTS, PRODUCTS, TAPS, transforms
from aclops.kernels.iter.ndindex import batch_space, iter_space

_FAST_TO_SLOW = *reversed(range(DEPTH, COLUMNS)), COLUMNS, *reversed(range(DEPTH)), NO_AXIS
_PANEL = (0, 1)  # a panel's strides, as far as the choice of a packer goes
_SPAN_BYTES = 128 << 10  # of panels, which stay in the L2 cache
_MANY_ROWS = 64
_RUN_BYTES, _RUN_COLUMNS = 256, 64  # with fewer rows, of a row of the right operand
_WIDENING_ROWS = 48  # more than so many would widen a panel in registers too often


def _may_stay(work: Contraction, blocks: Blocks, kernel: Microkernel) -> bool:
    """Whether the microkernel reads the input as well where it lies as from a patch."""
    x, block = work.x, blocks.block
    last = work.reaches[-1]
    if x.dtype is not kernel.left or x.strides[-1] != 1 or work.reaches[0].unit > 1:
        return False
    if work.is_diagonal:
        return last.step == 1
    pairs = zip(work.reaches, x.strides[-5:], strict=True)
    pitches = [abs(stride) * x.dtype.size for reach, stride in pairs if reach.extent(block) > 8]
    if last.major < DEPTH:  # each step of depth would touch another page
        return all(pitch <= 1024 for pitch in pitches)
    return block[COLUMNS] <= 2 * blocks.tile.columns or all(pitch % 2048 for pitch in pitches)


def _is_in_runs(work: Contraction, block: Sequence[int], patch: Patch, kr: int) -> bool:
    """Whether the microkernel may assume so, in the patch and in the input if it is read there."""
    last, size = COLUMNS - 1, work.sums.size
    tables = [patch.steps, *[patch.own_steps] * patch.may_stay]
    is_whole = math.prod(block[DEPTH:last]) == 1 or not any(
        ceil_div(length, kr) % RUN for length in (block[last], work.shape[last])
    )
    return is_whole and all(table[last] == size for table in tables)


def _pitches(work: Contraction, block: Sequence[int], *, keeps_sums: bool) -> list[int]:
    """The bytes from row to row in the epilogue's sources and in the output, if the microkernel
    can store a block there itself. Else none."""
    out, epilogue = work.out, work.epilogue
    views = [*epilogue.sources, out]
    rows = merge_axes(*(view.strided(block[:DEPTH], view.strides[-5:-1]) for view in views))
    if epilogue.is_plain:  # to round sums that it also keeps, it would be compiled twice
        is_cheap = out.dtype is work.sums or not (keeps_sums or work.is_diagonal)
    else:
        is_cheap = epilogue.is_short and not work.is_diagonal
    is_even, is_winograd = rows[0].ndim <= 1, work.reaches[0].unit > 1
    if is_winograd or not (is_cheap and is_even and epilogue.runs_along(out, -1)):
        return []
    *sources, pitch = (sum(view.strides) * view.dtype.size for view in rows)
    return [*sources, pitch or out.dtype.size]  # to the kernel, 0 means none


def _storing(work: Contraction, nr: int) -> tuple[Packer | None, Packer]:
    """What transposes the sums, if need be, and what stores them."""
    out, epilogue, compute = work.out, work.epilogue, work.sums
    if epilogue.is_plain:
        return None, packer(compute, _PANEL, out.dtype, out.strides, nr)
    swaps = not epilogue.runs_along(out, -1)
    store = Packer(body=epilogue.routine(out, -1 - swaps), is_transposed=swaps)
    return packer(compute, _PANEL, compute, _PANEL[::-1]) if swaps else None, store


def _bias_rows(plan: Plan, work: Contraction) -> View:
    """The bias as the microkernel takes it. An address of 0 stands for none."""
    shape, bias = work.out.shape, work.bias
    if bias is None:
        return View(frame.ZERO, UINT8, (), ()).expand(shape)
    once = unbroadcast(bias)
    once = once if work.is_uniform else once.expand((*once.shape[:-1], shape[-1]))
    return dense(plan, once, work.sums).expand(shape)


def _right_panels(
    work: Contraction, kernel: Microkernel, rows: int, nr: int, run: int
) -> tuple[Packer | None, PanelLayout, DType]:
    """What fills a thread's panels, their layout, and the dtype that the microkernel reads."""
    right, dtype, kr = work.right, kernel.right, kernel.kr
    if work.is_packed:
        layout = layout_of(right.shape, right.dtype, kr, nr)
        if right.dtype is dtype or rows <= _WIDENING_ROWS:
            return None, layout, right.dtype
        return packer(right.dtype, _PANEL, dtype, _PANEL), layout, dtype
    layout = PanelLayout(kr=kr, nr=nr, size=dtype.size)
    if work.is_diagonal:
        return packer(right.dtype, right.strides, dtype, _PANEL, run), layout, dtype
    if work.coded:
        return None, layout, dtype
    lanes = lanes_of(kernel.sums)
    return panel_packer(right.dtype, right.strides, dtype, kr, nr, lanes), layout, dtype


def _span(work: Contraction, rows: int, depth: int, width: int, nr: int) -> int:
    """With few rows, panels are packed just before their use, from whole cache lines."""
    if work.is_diagonal or work.reaches[0].unit > 1:
        return nr
    if rows > _MANY_ROWS:
        most = apply(min, _SPAN_BYTES // (depth * work.sums.size), MAX_SPAN)
        return even_share(width, most, nr)
    by_rows = work.coded or (work.right.strides[-1] == 1 and not work.is_packed)
    return round_up(min(_RUN_BYTES // work.right.dtype.size, _RUN_COLUMNS), nr) if by_rows else nr


def launch_blocked(
    plan: Plan, work: Contraction, blocks: Blocks, kernel: Microkernel, name: str
) -> None:
    """The first batch axis is that of the splits."""
    out, x, right, compute, kr = work.out, work.x, work.right, work.sums, kernel.kr
    block, tile, size, lead = blocks.block, blocks.tile, compute.size, work.reaches[0]
    views = [x, right, _bias_rows(plan, work), *work.epilogue.sources, out]
    may_stay = _may_stay(work, blocks, kernel)
    patch = plan_patch(plan, x, work.reaches, block, kernel, may_stay=may_stay)
    keeps_sums = blocks.chunks > blocks.splits and lead.unit == 1
    pitches = _pitches(work, block, keeps_sums=keeps_sums)
    out_pitch = pitches[0] if pitches and work.epilogue.is_plain and out.dtype is compute else 0
    transpose, store = (None, None) if pitches else _storing(work, tile.columns)
    ukernels = finishing = list[Any]([None, None])
    # A diagonal product's panel is the whole block, so that rows are read from end to end.
    nr = round_up(block[COLUMNS], lanes_of(compute)) if work.is_diagonal else tile.columns
    rows = round_up(block[0], lead.unit) * math.prod(block[1:DEPTH])
    to_b, layout, stored = _right_panels(work, kernel, rows, nr, tile.columns)
    if work.is_diagonal:
        ukernels = [depthwise_ukernel(tile=tile, uniform=work.is_uniform)] * 2
    else:
        pair = partial(
            tile.ukernels, out.shape[-1], indirect_ukernel, nr=nr, kernel=kernel, stored=stored,
            in_runs=_is_in_runs(work, block, patch, kr),
        )  # fmt: skip
        if finishes := pitches and not out_pitch:
            finishing = pair(finish=work.epilogue.in_registers(out.dtype))
        if keeps_sums or not finishes:
            ukernels = pair(finish=PLAIN.in_registers(compute))
    x_lines, b_lines, c_lines = (None if work.is_diagonal else lister(v) for v in (x, right, out))
    depth = math.prod(block[DEPTH : COLUMNS - 1]) * ceil_div(block[COLUMNS - 1], kr)
    span = _span(work, rows, depth, round_up(block[COLUMNS], nr), nr)
    width = round_up(block[COLUMNS], span)
    winograd, line = None, patch.axes[0].pitch
    if lead.unit > 1:
        name, winograd = f"Winograd {name}", transforms(
            v=panel(plan, PRODUCTS, ceil_div(block[0], OUTPUTS), line), line=line,
            u=panel(plan, PRODUCTS, depth // TAPS, nr, size), is_mirrored=lead.dilation < 0,
            m=panel(plan, PRODUCTS, rows // OUTPUTS, width, size),
        )  # fmt: skip
    by_row, by_step = (Offsets(address=panel(plan, 8, count)) for count in (rows, depth))
    job = BlockedGemm(
        operands=[region_of(view, is_written=view is out) for view in views],
        shape=work.shape, block=block, order=_FAST_TO_SLOW, batch=batch_space(views, 5),
        blocks=iter_space([ceil_div(work.shape[axis], block[axis]) for axis in _FAST_TO_SLOW]),
        chunks=blocks.chunks, splits=blocks.splits, split_items=blocks.items, nr=nr, size=size,
        is_uniform=work.is_uniform, layout=layout, span=span, word=stored.size * kr,
        coded=work.coded and work.coded(kr, nr), pack_right=to_b, out_pitch=out_pitch,
        ukernels=ukernels, finishing=finishing, pitches=pitches, transpose=transpose, store=store,
        list_left=x_lines, list_right=b_lines, list_out=None if pitches else c_lines,
        c=panel(plan, not out_pitch, rows, width if keeps_sums else span, size),
        c_step=rows * size * keeps_sums, by_row=by_row, by_step=by_step,
        b=panel(plan, bool(to_b or work.coded), depth + SLACK, span, size),
        transposed=transpose and panel(plan, rows * size + 128, span),
    )  # fmt: skip
    plan.launch(
        multiply_blocks, blocks.items * blocks.splits, blocks.cycles * CYCLE_NANOSECONDS,
        job=job, patch=patch, winograd=winograd, name=name + f" by {kernel.name}" * (kr > 1),
        flops=2 * out.size // blocks.splits * math.prod(work.shape[DEPTH:COLUMNS]),
    )  # fmt: skip
