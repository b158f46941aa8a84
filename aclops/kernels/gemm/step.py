"""Gives `multiply_blocks` its routines, tables and panels, once the blocks are chosen."""

from __future__ import annotations

import math
from collections.abc import Sequence
from functools import partial

from aclops.codegen.dsl import INT64, UINT8, Plan, Routine, View, lanes_of, merge_axes, round_up
from aclops.codegen.legacy import Addresses
from aclops.core import frame
from aclops.kernels.elementwise.copy import dense, unbroadcast
from aclops.kernels.gemm import winograd
from aclops.kernels.gemm.blocked import TABLE_HEAD, TURN, multiply_blocks
from aclops.kernels.gemm.blocking import Blocks
from aclops.kernels.gemm.boxes import COLUMNS, DEPTH, byte_strides
from aclops.kernels.gemm.contraction import Contraction
from aclops.kernels.gemm.depthwise import multiply_diagonal
from aclops.kernels.gemm.old_pack import NO_MOVER, lister, mover
from aclops.kernels.gemm.patches import MAY_STAY, OWN_STEPS, PATCH_BYTES, PATCH_STEPS, patch_words
from aclops.kernels.gemm.old_ukernel import CYCLE_NANOSECONDS, RUN
from aclops.kernels.gemm.winograd import OUTPUTS, PRODUCTS, TAPS

_PANEL = (0, 1)  # a panel's strides, as far as the choice of a mover goes


def _may_stay(work: Contraction, blocks: Blocks) -> bool:
    """Whether the micro-kernel reads the input as well where it lies as from a patch."""
    x, block = work.x, blocks.block
    last = work.reaches[-1]
    if x.dtype is not x.dtype.compute or x.strides[-1] != 1 or work.reaches[0].unit > 1:
        return False
    if work.is_diagonal:
        return last.step == 1
    pairs = zip(work.reaches, x.strides[-5:], strict=True)
    pitches = [abs(stride) * x.dtype.size for reach, stride in pairs if reach.extent(block) > 8]
    if last.major < DEPTH:  # each step of depth would touch another page
        return all(pitch <= 1024 for pitch in pitches)
    return block[COLUMNS] <= 2 * blocks.tile.columns or all(pitch % 2048 for pitch in pitches)


def _is_in_runs(work: Contraction, block: Sequence[int], axes: Sequence[int]) -> bool:
    """Whether the micro-kernel may assume so, in the patch and in the input if it is read there."""
    last, size = COLUMNS - 1, work.out.dtype.compute.size
    tables = [PATCH_STEPS, *[OWN_STEPS] * axes[MAY_STAY]]
    is_whole = math.prod(block[DEPTH:last]) == 1 or not (block[last] | work.shape[last]) % RUN
    return is_whole and all(axes[table + last] == size for table in tables)


def _pitches(work: Contraction, block: Sequence[int]) -> list[int]:
    """The bytes from row to row in the epilogue's sources and in the output, if the micro-kernel
    can store a block there itself. Else none."""
    out, epilogue = work.out, work.epilogue
    views = [*epilogue.sources, out]
    rows = merge_axes(*(view.strided(block[:DEPTH], view.strides[-5:-1]) for view in views))
    if epilogue.is_plain:
        is_cheap = out.dtype is out.dtype.compute
    else:
        is_cheap = epilogue.is_short and not work.is_diagonal
    is_even, is_winograd = rows[0].ndim <= 1, work.reaches[0].unit > 1
    if is_winograd or not (is_cheap and is_even and epilogue.runs_along(out, -1)):
        return []
    *sources, pitch = (sum(view.strides) * view.dtype.size for view in rows)
    return [*sources, pitch or out.dtype.size]  # to the kernel, 0 means none


def _storing(work: Contraction, tile: int) -> list[int]:
    """The movers that turn the sums and store them."""
    out, epilogue, compute = work.out, work.epilogue, work.out.dtype.compute
    if epilogue.is_plain:
        return [*NO_MOVER, *mover(compute, _PANEL, out.dtype, out.strides, tile)]
    turned = not epilogue.runs_along(out, -1)
    turn = mover(compute, _PANEL, compute, _PANEL[::-1]) if turned else NO_MOVER
    return [*turn, epilogue.routine(out, -1 - turned).address, turned]


def _bias_rows(plan: Plan, work: Contraction) -> View:
    """The bias as the micro-kernel takes it. An address of 0 stands for none."""
    shape, bias = work.out.shape, work.bias
    if bias is None:
        return View(frame.ZERO, UINT8, (), ()).expand(shape)
    once = unbroadcast(bias)
    once = once if work.is_uniform else once.expand((*once.shape[:-1], shape[-1]))
    return dense(plan, once, work.out.dtype.compute).expand(shape)


def add_step(plan: Plan, work: Contraction, blocks: Blocks, name: str) -> None:
    """The first batch axis is that of the parts."""
    out, x, right, compute = work.out, work.x, work.right, work.out.dtype.compute
    block, tile, size = blocks.block, blocks.tile, compute.size
    is_winograd, batch = work.reaches[0].unit > 1, out.shape[:-5]
    axes, pitches = patch_words(x, work.reaches, block, may_stay=_may_stay(work, blocks))
    steps = [r.step if r.has_runs(block) else 1 for r in work.reaches]
    x_strides = [stride * step for stride, step in zip(x.strides[-5:], steps, strict=True)]
    row_pitches = _pitches(work, block)
    out_pitch = row_pitches[0] if row_pitches and work.epilogue.is_plain else 0
    keeps_sums = blocks.chunks > blocks.parts and not is_winograd
    spaced = [pitch * reach.spacing for pitch, reach in zip(pitches, work.reaches, strict=True)]
    movers = mover(x.dtype, x_strides, compute, spaced)
    packer = mover(right.dtype, right.strides, compute, _PANEL, tile.columns)
    movers += packer if work.panel_step is None else NO_MOVER
    movers += NO_MOVER * 2 if row_pitches else _storing(work, tile.columns)
    for view in (x, right, out):
        is_wanted = not work.is_diagonal and not (view is out and row_pitches)
        movers += lister(view) if is_wanted else NO_MOVER
    if work.is_diagonal:  # a panel is the whole block, so that rows are read from end to end
        span = round_up(block[COLUMNS], lanes_of(compute))
        body = multiply_diagonal(tile=tile, uniform=work.is_uniform)
        bodies: list[Routine | int] = [body, body, 0, 0]
    else:
        span, in_runs = tile.columns, _is_in_runs(work, block, axes)
        pair = partial(tile.routines, out.shape[-1], listed=span, in_runs=in_runs)
        finishes = row_pitches and not out_pitch
        bodies = pair() if keeps_sums or not finishes else [0, 0]
        bodies += pair(finish=work.epilogue.in_registers(out)) if finishes else [0, 0]
    operands = [x, right, _bias_rows(plan, work), *work.epilogue.sources, out]

    def panel(*lengths: int) -> View:
        return plan.scratch((math.prod(lengths),), UINT8, per_worker=True)

    rows = round_up(block[0], work.reaches[0].unit) * math.prod(block[1:DEPTH])
    depth, width = math.prod(block[DEPTH:COLUMNS]), round_up(block[COLUMNS], span)
    groups, line = round_up(block[0], OUTPUTS) // OUTPUTS, pitches[0] * size
    plan.step(
        multiply_blocks, blocks.items * blocks.parts, blocks.cycles * CYCLE_NANOSECONDS,
        Addresses(operands[:-1], [out]), [s for view in operands for s in byte_strides(view, 5)],
        [*work.shape, *block, len(operands), blocks.chunks, blocks.parts, blocks.items,
         work.panel_step or 0, len(batch), *reversed(batch)],
        axes, movers, bodies, span, size, out_pitch, row_pitches, work.is_uniform,
        panel(axes[PATCH_BYTES]), panel(depth, span, size),
        panel(not out_pitch, rows, width if keeps_sums else span, size),
        rows * size * keeps_sums, panel(bool(movers[TURN]), rows * size + 128, span),
        *(plan.scratch((TABLE_HEAD + n,), INT64, per_worker=True) for n in (rows, depth)),
        winograd.transforms(is_mirrored=work.reaches[0].dilation < 0) if is_winograd else None,
        panel(is_winograd, PRODUCTS, groups, line),
        panel(is_winograd, PRODUCTS, depth // TAPS, tile.columns, size),
        panel(is_winograd, PRODUCTS, rows // OUTPUTS, width, size),
        plan.fault(""), name=f"Winograd {name}" if is_winograd else name,
        flops=2 * out.size // batch[0] * math.prod(work.shape[DEPTH:COLUMNS]),
    )  # fmt: skip
