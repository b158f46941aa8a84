"""The loops of fused layer, RMS, group and batch norm, and the layouts that they take."""

from __future__ import annotations

from collections.abc import Iterable, Iterator

from aclops.codegen.dsl import DType, Struct, Value, View, loop
from aclops.kernels.norm.problem import Problem

# Fewer sets than this cannot keep the threads busy, which matters if they are large.
_MANY_SETS, _SMALL_SET = 16, 1 << 15
# Beyond these, the chains of additions would be too long to be accurate.
_MOST_RUNS, _LARGEST_SET = 512, 1 << 22
_SHORTEST_RUN = 12
# What has a parameter of its own.
ELEMENT, RUN, SET = "element", "run", "set"


def _strides(view: View) -> tuple[int, int] | None:
    """The strides of sets and of runs, if those describe the view."""
    outer, groups, runs, length = view.shape
    shape = outer * groups, runs, length
    if not view.can_reshape(shape):
        return None
    strides = [s if n > 1 else 0 for n, s in zip(shape, view.reshape(shape).strides, strict=True)]
    return (strides[0], strides[1]) if strides[2] == 1 or length == 1 else None


def suits(norm: Problem) -> bool:
    first, *others = (_strides(view) for view in norm.tensors if view)
    return (
        norm.input.size > 0
        and first is not None
        and all(other == first for other in others)
        and (norm.sets >= _MANY_SETS or norm.count <= _SMALL_SET)
        and norm.input.shape[2] <= _MOST_RUNS
        and norm.count <= _LARGEST_SET
        and (norm.by_element or norm.input.shape[3] >= _SHORTEST_RUN)
    )


class Sets(Struct):
    """The strides count elements."""

    total: Value
    groups: Value
    stride: Value
    run_count: Value
    run_stride: Value
    length: Value  # of a run

    def share(self, dtype: DType) -> Value:
        """That of one element in a mean."""
        return 1 / (self.run_count * self.length).to(dtype)

    def runs(self, number: Value, scope: str) -> Iterator[Value]:
        """Where each run of a set starts."""
        for run in [0] if scope == ELEMENT else loop(0, self.run_count):
            yield number * self.stride + run * self.run_stride

    def segments(self, number: Value, scope: str) -> Iterator[tuple[Iterable[Value], Value, Value]]:
        """For each part of a set that has its own parameter: its runs, that, and its own number."""
        if scope != RUN:
            yield self.runs(number, scope), number % self.groups, number
            return
        first = number % self.groups * self.run_count
        for run in loop(0, self.run_count):
            start = number * self.stride + run * self.run_stride
            yield [start], first + run, number * self.run_count + run


def sets_of(norm: Problem) -> Sets:
    (_, groups, runs, n), (step, run_step) = norm.input.shape, _strides(norm.input) or (0, 0)
    return Sets(
        total=norm.sets, groups=groups, stride=step, run_count=runs, run_stride=run_step, length=n
    )


def scope_of(norm: Problem) -> str:
    return ELEMENT if norm.by_element else RUN if norm.weight.shape[2] > 1 else SET
