"""Which problems can be done set by set, and how a routine walks their sets."""

from __future__ import annotations

from collections.abc import Iterable, Iterator

from aclops.codegen.dsl import DType, Value, View, loop
from aclops.kernels.norm.problem import Problem
from aclops.kernels.spans import integers

# Fewer sets than this cannot keep the threads busy, which matters if they are large.
_MANY_SETS, _SMALL_SET = 16, 1 << 15
# Beyond these, the chains of additions would be too long to be accurate.
_MOST_RUNS, _LARGEST_SET = 512, 1 << 22
_SHORTEST_RUN = 12
# What has a parameter of its own.
ELEMENT, RUN, SET = "element", "run", "set"


def _steps(view: View) -> tuple[int, int] | None:
    """The strides of sets and of runs, if those describe the view."""
    outer, groups, runs, length = view.shape
    shape = outer * groups, runs, length
    if not view.can_reshape(shape):
        return None
    between, within, step = (
        s * (n > 1) for n, s in zip(shape, view.reshape(shape).strides, strict=True)
    )
    return (between, within) if step == 1 or length == 1 else None


def suits(job: Problem) -> bool:
    layouts = {_steps(view) for view in job.tensors if view}
    return (
        job.input.size > 0
        and len(layouts) == 1
        and None not in layouts
        and (job.sets >= _MANY_SETS or job.count <= _SMALL_SET)
        and job.input.shape[2] <= _MOST_RUNS
        and job.count <= _LARGEST_SET
        and (job.by_element or job.input.shape[3] >= _SHORTEST_RUN)
    )


class Sets:
    """The geometry, as a routine sees it."""

    def __init__(self, sizes: Value, dtype: DType, scope: str) -> None:
        self.total, self.block, self._runs, self.length, *rest = integers(sizes, 7)
        self._stride, self._run_stride, self._groups = rest
        self._scope, self.share = scope, 1 / (self._runs * self.length).to(dtype)

    @staticmethod
    def sizes(job: Problem, block: int = 1) -> list[int]:
        steps, (_, groups, runs, length) = _steps(job.input), job.input.shape
        assert steps
        return [job.sets, block, runs, length, *steps, groups]

    def runs(self, number: Value) -> Iterator[Value]:
        """Where each run of a set starts."""
        for run in [0] if self._scope == ELEMENT else loop(0, self._runs):
            yield number * self._stride + run * self._run_stride

    def parts(self, number: Value) -> Iterator[tuple[Iterable[Value], Value, Value]]:
        """For each part of a set that has its own parameter: its runs, that, and its own number."""
        if self._scope != RUN:
            yield self.runs(number), number % self._groups, number
            return
        first = number % self._groups * self._runs
        for run in loop(0, self._runs):
            start = number * self._stride + run * self._run_stride
            yield [start], first + run, number * self._runs + run


def scope_of(job: Problem) -> str:
    return ELEMENT if job.by_element else RUN if job.weight.shape[2] > 1 else SET
