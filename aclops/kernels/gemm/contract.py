"""Plans a blocked GEMM, for products and convolutions: its blocks, prepacking and split-K."""

from __future__ import annotations

import math
from collections.abc import Sequence
from contextlib import nullcontext
from dataclasses import replace

from aclops.codegen.dsl import UINT8, Plan, View, dense_strides, lanes_of, merge_axes
from aclops.kernels.elementwise.copy import copy, unbroadcast
from aclops.kernels.gemm.blocking import Problem, choose_blocks
from aclops.kernels.gemm.boxes import COLUMNS, DEPTH
from aclops.kernels.gemm.contraction import Contraction, arranged, slow_to_fast, winograd_axis
from aclops.kernels.gemm.epilogue import PLAIN
from aclops.kernels.gemm.launch import launch_blocked
from aclops.kernels.gemm.panels import packed_columns
from aclops.kernels.gemm.split_k import partial_sums


def _moves_slowly(right: View) -> bool:
    """Whether its panels would be packed an element at a time, or from very short runs."""
    (depth,) = merge_axes(right.strided(right.shape[-5:-1], right.strides[-5:-1]))
    is_run = depth.ndim and depth.strides[-1] == 1 and (depth.shape[-1] >= 8 or depth.ndim == 1)
    return right.strides[-1] not in (0, 1) and not is_run and right.shape[-1] > 1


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
    with plan.once():
        panels = packed_columns(plan, source.move(right.ndim - 1, first), width, depth_axes=4)
    panel = panels.select(first, 0).expand((*right.shape[:-1], width))
    step = (math.prod(right.shape[first:-1]) - 1) * compute.size
    return replace(work, right=panel.strided(right.shape, panel.strides), panel_step=step)


def _in_splits(work: Contraction, sums: View) -> Contraction:
    def spread(view: View) -> View:
        return view.expand((sums.shape[0], *view.shape))

    return Contraction(
        sums, spread(work.x), work.reaches, spread(work.right),
        work.bias and spread(work.bias), work.epilogue.viewed(spread), work.panel_step,
    )  # fmt: skip


def contract(plan: Plan, work: Contraction, name: str, *, may_round: bool = False) -> None:
    """Nothing is empty. `may_round` allows Winograd's method, whose error is a few times larger."""
    lead = winograd_axis(work) if may_round and not work.is_diagonal else None
    is_packed = plan.is_constant(work.right) and lead is None and not work.is_diagonal
    work = arranged(work, lead, is_packed=is_packed)
    out, epilogue, compute = work.out, work.epilogue, work.out.dtype.compute
    slowest = [*(DEPTH + axis for axis in slow_to_fast(work.right, 4)), *slow_to_fast(out, 4)]
    run = 512 if work.x.strides[-1] == 1 else 2 * lanes_of(compute)
    problem = Problem(
        work.shape, math.prod(out.shape[:-5]), tuple(work.reaches), tuple(reversed(slowest)),
        compute, run * work.is_diagonal, lead is not None, is_packed,
    )  # fmt: skip
    blocks = choose_blocks(problem, plan.workers)
    with plan.scope():
        if is_packed and _is_one_run(work.shape[DEPTH:COLUMNS], blocks.block[DEPTH:COLUMNS]):
            work = _in_panels(plan, work, blocks.tile.columns)
        elif _moves_slowly(work.right):
            work = replace(work, right=_repacked(plan, work.right))
        is_fused = epilogue.is_plain or epilogue.runs_along(out, -1) or epilogue.runs_along(out, -2)
        if blocks.splits == 1 and is_fused:
            launch_blocked(plan, _in_splits(work, out.unsqueeze(0)), blocks, name)
            return
        bare = replace(work, bias=None, epilogue=PLAIN)
        with partial_sums(plan, out, blocks.splits, epilogue.after_bias(work.bias)) as sums:
            launch_blocked(plan, _in_splits(bare, sums), blocks, name)
