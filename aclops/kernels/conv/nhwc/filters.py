"""Packs a filter in the microkernel's panels, with the values that its sums start from."""

from __future__ import annotations

from contextlib import AbstractContextManager, nullcontext

from aclops.codegen.dsl import (
    INT32, In, Out, Plan, Value, Var, View, at, ceil_div, constant, first_lanes, greater, lanes_of,
    lesser, local, loop, round_up, traced_kernel, transpose, vectors,
)  # fmt: skip
from aclops.kernels.conv.nhwc.problem import Problem
from aclops.kernels.elementwise.copy import dense
from aclops.kernels.gemm.microkernels import Microkernel

_BYTE_NANOSECONDS = 0.15


@traced_kernel
def _pack_filter(
    begin: Value, end: Value, weight: In, bias: In | None, panels: Out, starts: Out,
    columns: Value, runs: Value, length: Value, nr: Value, padding: Value, *, kernel: Microkernel,
) -> None:  # fmt: skip
    """An item is a vector of columns. A group's last column fills up its last panel."""
    sums, kr, lanes = kernel.sums, kernel.kr, lanes_of(kernel.sums)
    words, wide = (length + (kr - 1)) // kr, (columns + nr - 1) // nr * nr
    square = local(lanes * lanes, sums)
    for item in loop(begin, end):
        column = item * lanes
        group, left = column // wide, column % wide
        to = Var((column - column % nr) * runs * words + column % nr)
        total = Var(constant(0, sums, lanes))
        for run in loop(0, runs):
            for k, mask in vectors(length, lanes * kr):
                for n in loop(0, lanes):
                    row = group * columns + lesser(left + n, columns - 1)
                    terms = (weight + ((row * runs + run) * length + k)).load(lanes * kr, mask)
                    at(square + n * lanes, kernel.right).store(terms)
                turned = transpose([(square + n * lanes).load(lanes) for n in range(lanes)])
                for place, word in enumerate(turned):
                    (square + place * lanes).store(word)
                for n in loop(0, lesser(words - k // kr, lanes)):
                    (panels + to.value).store(word := (square + n * lanes).load(lanes))
                    to.value += nr
                    if kernel.left.size == 1:
                        ones = constant(0x01010101, INT32, lanes)
                        total.value = kernel.add(total.value, ones, word)
        start = total.value * (-padding).to(sums)
        if bias is not None:
            inside = first_lanes(greater(lesser(columns - left, lanes), 0), lanes)
            start += (bias + (group * columns + left)).load(lanes, inside).to(sums)
        (starts + column).store(start)


def packing(plan: Plan, problem: Problem) -> AbstractContextManager[None]:
    """For steps that read only the filter and the bias."""
    return plan.once() if problem.is_constant else nullcontext()


def packed_filter(
    plan: Plan, problem: Problem, weight: View, runs: int, nr: int
) -> tuple[View, View]:
    """The panels and the starts. A column's depth has `runs` parts, each padded to whole words."""
    kernel, groups = problem.kernel, problem.groups
    columns, length = weight.shape[0] // groups, weight.size // weight.shape[0] // runs
    wide, lanes = groups * round_up(columns, nr), lanes_of(kernel.sums)
    panels = plan.scratch((wide * runs * ceil_div(length, kernel.kr),), kernel.sums)
    starts = plan.scratch((wide,), kernel.sums)
    plan.launch(
        _pack_filter, wide // lanes, lanes * runs * length * 4 * _BYTE_NANOSECONDS,
        weight=dense(plan, weight), bias=problem.bias and dense(plan, problem.bias), panels=panels,
        starts=starts, columns=columns, runs=runs, length=length, nr=nr, padding=problem.padding,
        kernel=kernel, name=f"pack {weight.name}",
    )  # fmt: skip
    return panels, starts
