"""Plans a product whose left operand is a window on a tensor: the work of `multiply_blocks`."""

from __future__ import annotations

import math
from collections.abc import Sequence
from contextlib import nullcontext
from dataclasses import dataclass, replace
from functools import partial

from aclops.codegen.kernel import Addresses
from aclops.codegen.target import lanes_of
from aclops.codegen.traced import Routine
from aclops.core import frame
from aclops.core.dtypes import INT64, UINT8
from aclops.core.plan import Plan, round_up
from aclops.core.view import View, dense_strides, merge_axes
from aclops.kernels.copy import copy, dense, unbroadcast, zero
from aclops.kernels.gemm import winograd
from aclops.kernels.gemm.blocked import TABLE_HEAD, TURN, multiply_blocks
from aclops.kernels.gemm.blocking import Blocks, Problem, choose_blocks
from aclops.kernels.gemm.boxes import COLUMNS, DEPTH, NO_AXIS, byte_strides
from aclops.kernels.gemm.diagonal import multiply_diagonal
from aclops.kernels.gemm.epilogue import PLAIN, Epilogue
from aclops.kernels.gemm.micro import CYCLE_NANOSECONDS, RUN
from aclops.kernels.gemm.movers import NO_MOVER, lister, mover
from aclops.kernels.gemm.patches import (
    MAY_STAY,
    OWN_STEPS,
    PATCH_BYTES,
    PATCH_STEPS,
    Reach,
    patch_words,
)
from aclops.kernels.gemm.winograd import OUTPUTS, PRODUCTS, TAPS

# With fewer channels or rows, Winograd's transforms cost more than they save.
_WINOGRAD_CHANNELS, _WINOGRAD_ROWS = 64, 96
_WIDE = 192
_PANEL = (0, 1)  # a panel's strides, as far as the choice of a mover goes


@dataclass(frozen=True)
class Contraction:
    """out[row, column] = epilogue(bias[column] + the sum of x[row, k] * right[k, column]).

    All the views have the same batch axes, and five more: see `boxes`. `reaches` index those of
    `x`. The bias has the output's shape, and varies only with the batch and the column.
    """

    out: View
    x: View
    reaches: Sequence[Reach]
    right: View
    bias: View | None = None
    epilogue: Epilogue = PLAIN
    panel_step: int | None = None  # if `right` is in panels: see `multiply_blocks`

    @property
    def shape(self) -> tuple[int, ...]:
        return (*self.out.shape[-5:-1], *self.right.shape[-5:], 1)

    @property
    def is_diagonal(self) -> bool:
        return any(reach.major == COLUMNS for reach in self.reaches)

    @property
    def is_uniform(self) -> bool:
        """Whether it is diagonal, and the right operand and the bias do not vary by column."""
        views = filter(None, [self.right, self.bias])
        return self.is_diagonal and not any(view.strides[-1] for view in views)


def _slow_to_fast(view: View, count: int, first: int | None = None) -> list[int]:
    """Its first `count` own axes in the order of memory, except that `first` leads."""
    shape, strides = view.shape[-5:], view.strides[-5:]
    return sorted(range(count), key=lambda a: (a != first, shape[a] > 1, -abs(strides[a])))


def _permuted(view: View, order: Sequence[int]) -> View:
    batch = view.ndim - 5
    return view.permute([*range(batch), *(batch + a for a in order), view.ndim - 1][: view.ndim])


def _winograd_axis(work: Contraction) -> int | None:
    shape = work.shape
    depth, rows = math.prod(shape[DEPTH:COLUMNS]), math.prod(shape[:DEPTH])
    is_large = min(depth // TAPS, shape[COLUMNS]) >= _WINOGRAD_CHANNELS and rows >= _WINOGRAD_ROWS
    for axis, reach in enumerate(work.reaches if is_large and work.out.dtype.size <= 4 else ()):
        is_plain = (shape[reach.minor], reach.step, abs(reach.dilation)) == (TAPS, 1, 1)
        if is_plain and reach.major < DEPTH and shape[reach.major] >= OUTPUTS:
            return axis
    return None


def _arranged(work: Contraction, lead: int | None, *, is_packed: bool) -> Contraction:
    """With the axes in the order of memory, but Winograd's first, and a patch's columns last."""
    reach = Reach() if lead is None else work.reaches[lead]
    rows = _slow_to_fast(work.out, 4, reach.major)
    depth = _slow_to_fast(work.right, 4, reach.minor - DEPTH)
    if is_packed:  # with the taps inside, a chunk of channels is one run
        taps = {r.minor - DEPTH for r in work.reaches if work.shape[r.minor] > 1}
        depth.sort(key=lambda axis: axis in taps)
    inputs = _slow_to_fast(work.x, 5, lead)
    # A wide product reads its patch often enough to pay for transposing it.
    is_wide = work.shape[COLUMNS] >= _WIDE and all(work.shape[r.minor] == 1 for r in work.reaches)
    last = COLUMNS if work.is_diagonal else DEPTH + depth[-1] if is_wide else None
    inputs.sort(key=lambda axis: work.reaches[axis].major == last)
    place = [*rows, *(DEPTH + axis for axis in depth), COLUMNS, NO_AXIS].index
    reaches = [
        r._replace(major=place(r.major), minor=place(r.minor), unit=OUTPUTS if a == lead else 1)
        for a, r in ((a, work.reaches[a]) for a in inputs)
    ]
    return Contraction(
        _permuted(work.out, rows), _permuted(work.x, inputs), reaches, _permuted(work.right, depth),
        work.bias and _permuted(work.bias, rows),
        work.epilogue.viewed(lambda source: _permuted(source, rows)),
    )  # fmt: skip


def _moves_slowly(right: View) -> bool:
    """Whether its panels would be packed an element at a time, or from very short runs."""
    (depth,) = merge_axes(right.strided(right.shape[-5:-1], right.strides[-5:-1]))
    is_run = depth.ndim and depth.strides[-1] == 1 and (depth.shape[-1] >= 8 or depth.ndim == 1)
    return right.strides[-1] not in (0, 1) and not is_run and right.shape[-1] > 1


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
    is_cheap = epilogue.is_short and not work.is_diagonal
    is_cheap = out.dtype is out.dtype.compute if epilogue.is_plain else is_cheap
    if is_cheap and epilogue.runs_along(out, -1) and rows[0].ndim <= 1 == work.reaches[0].unit:
        return [(sum(view.strides) or view is rows[-1]) * view.dtype.size for view in rows]
    return []


def _storing(work: Contraction, tile: int) -> list[int]:
    """The movers that turn the sums and store them."""
    out, epilogue, compute = work.out, work.epilogue, work.out.dtype.compute
    if epilogue.is_plain:
        return [*NO_MOVER, *mover(compute, _PANEL, out.dtype, out.strides, tile)]
    turned = not epilogue.runs_along(out, -1)
    turn = mover(compute, _PANEL, compute, _PANEL[::-1]) if turned else NO_MOVER
    return [*turn, epilogue.routine(out, -1 - turned), turned]


def _bias_rows(plan: Plan, work: Contraction) -> View:
    """The bias as the micro-kernel takes it. An address of 0 stands for none."""
    shape, bias = work.out.shape, work.bias
    if bias is None:
        return View(frame.ZERO, UINT8, (), ()).expand(shape)
    once = unbroadcast(bias)
    once = once if work.is_uniform else once.expand((*once.shape[:-1], shape[-1]))
    return dense(plan, once, work.out.dtype.compute).expand(shape)


def _add_step(plan: Plan, work: Contraction, blocks: Blocks, name: str) -> None:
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


def contract(plan: Plan, work: Contraction, name: str, *, may_round: bool = False) -> None:
    """Nothing is empty. `may_round` allows Winograd's method, whose error is a few times larger."""
    lead = _winograd_axis(work) if may_round and not work.is_diagonal else None
    is_packed = plan.is_constant(work.right) and lead is None and not work.is_diagonal
    work = _arranged(work, lead, is_packed=is_packed)
    out, epilogue, compute = work.out, work.epilogue, work.out.dtype.compute
    fastest = [
        *reversed(_slow_to_fast(out, 4)),
        *(DEPTH + axis for axis in reversed(_slow_to_fast(work.right, 4))),
    ]
    run = 512 if work.x.strides[-1] == 1 else 2 * lanes_of(compute)
    problem = Problem(
        work.shape, math.prod(out.shape[:-5]), tuple(work.reaches), tuple(fastest), compute,
        run * work.is_diagonal, lead is not None, is_packed,
    )  # fmt: skip
    blocks = choose_blocks(problem, plan.workers)
    with plan.scope():
        if is_packed and _is_one_run(work.shape[DEPTH:COLUMNS], blocks.block[DEPTH:COLUMNS]):
            work = _in_panels(plan, work, blocks.tile.columns)
        elif _moves_slowly(work.right):
            work = replace(work, right=_repacked(plan, work.right))
        is_fused = epilogue.is_plain or epilogue.runs_along(out, -1) or epilogue.runs_along(out, -2)
        if blocks.parts == 1 and is_fused:
            _add_step(plan, _in_parts(work, out.unsqueeze(0)), blocks, name)
            return
        parts = plan.scratch((blocks.parts, *out.shape), compute)
        _add_step(plan, _in_parts(replace(work, bias=None, epilogue=PLAIN), parts), blocks, name)
        epilogue.after_bias(work.bias).finish(plan, out, parts)


def _repacked(plan: Plan, right: View) -> View:
    once = unbroadcast(right)
    with plan.once() if plan.is_constant(right) else nullcontext():
        packed = plan.scratch(once.shape, once.dtype)
        copy(plan, packed, once, f"pack {right.name}")
    return packed.expand(right.shape)


def _is_one_run(shape: Sequence[int], block: Sequence[int]) -> bool:
    return View(0, UINT8, tuple(block), dense_strides(shape)).is_contiguous


def _in_panels(plan: Plan, work: Contraction, width: int) -> Contraction:
    """Packs a constant right operand once, as [panel, depth, column]."""
    right, compute, first = work.right, work.out.dtype.compute, work.right.ndim - 5
    batch = unbroadcast(right).shape[:first]
    source = right.strided((*batch, *right.shape[first:]), right.strides)
    (whole, rest), last = divmod(right.shape[-1], width), right.ndim - 1
    with plan.once():
        panels = plan.scratch((*batch, whole + bool(rest), *right.shape[first:-1], width), compute)
        zero(plan, panels.narrow(first, whole, bool(rest)))
        for start, count, columns in ((0, whole, width), (whole, bool(rest), rest)):
            target = panels.narrow(first, start, count).narrow(last + 1, 0, columns)
            part = source.narrow(last, start * width, count * columns).split(last, count, columns)
            copy(plan, target, part.move(last, first), f"pack {right.name}")
    panel = panels.select(first, 0).expand((*right.shape[:-1], width))
    step = (math.prod(right.shape[first:-1]) - 1) * compute.size
    return replace(work, right=panel.strided(right.shape, panel.strides), panel_step=step)


def _in_parts(work: Contraction, parts: View) -> Contraction:
    def spread(view: View) -> View:
        return view.expand((parts.shape[0], *view.shape))

    return Contraction(
        parts, spread(work.x), work.reaches, spread(work.right),
        work.bias and spread(work.bias), work.epilogue.viewed(spread), work.panel_step,
    )  # fmt: skip
