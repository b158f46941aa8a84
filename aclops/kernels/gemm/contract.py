"""Plans a blocked GEMM, for products and convolutions: its blocks, prepacking and split-K."""

from __future__ import annotations

import itertools
import math
from contextlib import nullcontext
from dataclasses import replace

from aclops.codegen.dsl import Plan, View, ceil_div, lanes_of, merge_axes
from aclops.core.sizes import apply
from aclops.kernels.elementwise.copy import copy, unbroadcast
from aclops.kernels.gemm.blocking import Blocks, Problem, choose_blocks
from aclops.kernels.gemm.boxes import COLUMNS, DEPTH
from aclops.kernels.gemm.contraction import (
    Contraction, arranged, choose_microkernel, slow_to_fast, winograd_axis,
)  # fmt: skip
from aclops.kernels.gemm.epilogue import PLAIN
from aclops.kernels.gemm.launch import launch_blocked
from aclops.kernels.gemm.microkernels import Microkernel
from aclops.kernels.gemm.prepack import prepacked
from aclops.kernels.gemm.split_k import partial_sums

_SHARING_ROWS = 256, 2000  # sharing panels pays from so many, with many threads and with one
_SLAB_BYTES = 1 << 20, 8 << 20  # a right operand that is shared whole, and a part of a larger one
_SLAB_COLUMNS = 512  # at least, as each slab packs A again. Then none is small enough for split-K.


def _moves_slowly(right: View, kr: int) -> bool:
    """Whether its panels would be packed an element at a time, or from very short runs."""
    run = slice(-5 if kr == 1 else -2, -1)
    (depth,) = merge_axes(right.strided(right.shape[run], right.strides[run]))
    is_run = depth.ndim and depth.strides[-1] == 1 and (depth.shape[-1] >= 8 or depth.ndim == 1)
    return right.strides[-1] not in (0, 1) and not is_run and right.shape[-1] > 1


def _repacked(plan: Plan, right: View) -> View:
    once = unbroadcast(right)
    packed = plan.scratch(once.shape, once.dtype)
    copy(plan, packed, once, f"pack {right.name}")
    return packed.expand(right.shape)


def _shared_slabs(work: Contraction, kr: int, workers: int) -> int:
    """In how many slabs of columns a step should pack the panels for all the threads, or 0."""
    right, columns = unbroadcast(work.right), work.shape[COLUMNS]
    rows = work.out.size // math.prod((*right.shape[:-5], columns))
    if rows < max(_SHARING_ROWS[0], _SHARING_ROWS[1] // workers) or _moves_slowly(work.right, kr):
        return 0
    size = right.size * right.dtype.size
    if size <= _SLAB_BYTES[0]:
        return 1
    slabs = max(ceil_div(size, _SLAB_BYTES[1]), 2)
    return int(slabs) if columns >= slabs * _SLAB_COLUMNS else 0


def _in_splits(work: Contraction, sums: View) -> Contraction:
    def spread(view: View) -> View:
        return view.expand((sums.shape[0], *view.shape))

    return replace(
        work, out=sums, x=spread(work.x), right=spread(work.right),
        bias=work.bias and spread(work.bias), epilogue=work.epilogue.viewed(spread),
    )  # fmt: skip


def _blocks(plan: Plan, work: Contraction, kernel: Microkernel, *, is_packed: bool) -> Blocks:
    """The search counts the depth in words, which cost as much as floats."""
    shape, out, last = list(work.shape), work.out, COLUMNS - 1
    shape[last] = ceil_div(shape[last], kernel.kr)
    slowest = [*(DEPTH + axis for axis in slow_to_fast(work.right, 4)), *slow_to_fast(out, 4)]
    run = 512 if work.x.strides[-1] == 1 else 2 * lanes_of(work.sums)
    reaches = (*work.reaches[:-1], replace(work.reaches[-1], unit=1))
    problem = Problem(
        tuple(shape), math.prod(out.shape[:-5]), reaches, tuple(reversed(slowest)), kernel,
        run * work.is_diagonal, reaches[0].unit > 1, is_packed,
    )  # fmt: skip
    blocks = choose_blocks(problem, plan.workers)
    block = list(blocks.block)
    block[last] = apply(min, block[last] * kernel.kr, work.shape[last])
    return blocks._replace(block=tuple(block))


def _multiply(
    plan: Plan, work: Contraction, kernel: Microkernel, name: str, *, is_packed: bool
) -> None:
    out, epilogue, right = work.out, work.epilogue, work.right
    blocks = _blocks(plan, work, kernel, is_packed=is_packed)
    with plan.scope():
        with plan.once() if plan.is_constant(right) else nullcontext():
            right = _repacked(plan, right) if _moves_slowly(right, kernel.kr) else right
            if is_packed:
                chunk = blocks.block[DEPTH:COLUMNS]
                right = prepacked(plan, right, kernel, chunk, blocks.tile.columns)
        work = replace(work, right=right, is_packed=is_packed)
        is_fused = epilogue.is_plain or epilogue.runs_along(out, -1) or epilogue.runs_along(out, -2)
        if blocks.splits == 1 and is_fused:
            launch_blocked(plan, _in_splits(work, out.unsqueeze(0)), blocks, kernel, name)
            return
        bare = replace(work, bias=None, epilogue=PLAIN)
        with partial_sums(plan, out, blocks.splits, epilogue.after_bias(work.bias)) as sums:
            launch_blocked(plan, _in_splits(bare, sums), blocks, kernel, name)


def contract(plan: Plan, work: Contraction, name: str, *, may_round: bool = False) -> None:
    """Nothing is empty. `may_round` allows Winograd's method, whose error is a few times larger."""
    kernel = choose_microkernel(work)
    may_round = may_round and kernel.kr == 1 and work.sums.is_float and not work.is_diagonal
    lead = winograd_axis(work) if may_round else None
    work, slabs = arranged(work, lead, kernel.kr), 0
    if lead is None and not (work.is_diagonal or work.coded):
        slabs = plan.is_constant(work.right) or _shared_slabs(work, kernel.kr, plan.workers)
    if slabs <= 1:
        _multiply(plan, work, kernel, name, is_packed=bool(slabs))
        return
    columns = work.shape[COLUMNS]
    edges = [*(columns * k // slabs // 64 * 64 for k in range(slabs)), columns]
    for first, stop in itertools.pairwise(edges):
        _multiply(plan, work.columns(first, stop - first), kernel, name, is_packed=True)
