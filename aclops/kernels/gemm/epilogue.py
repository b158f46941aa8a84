"""GEMM epilogues: what happens to the sums of a product or convolution while they are cached."""

from __future__ import annotations

import operator
from collections.abc import Callable, Sequence
from typing import NamedTuple

from aclops.codegen.dsl import INT32, DType, Plan, Routine, Value, View, index, lanes_of
from aclops.kernels.elementwise.map import identity, map_elements, map_tile
from aclops.kernels.iter.cursors import Access, Operand, evaluate
from aclops.kernels.iter.expression import Expression
from aclops.kernels.reduce import reduce_axes
from aclops.kernels.reduce.reducers import total

# A microkernel has a copy of its epilogue for each vector of a tile, and few spare registers.
_SHORT_WORK = 8


class Finish(NamedTuple):
    """An epilogue as a microkernel compiles it in, to apply it to sums in registers."""

    expression: Expression
    accesses: tuple[Access, ...]  # of the sources, and last of the output

    def store(
        self, cursors: Sequence[Operand], parts: Sequence[tuple[Value, Value, Value, Value | None]]
    ) -> None:
        """A part is a row, a column, sums and a mask. All are read before any is stored."""
        (*sources, out), results = cursors, []
        for row, column, sums, mask in parts:
            given = [sums, *(source.read(row, column, sums.lanes, mask) for source in sources)]
            results.append(evaluate(self.expression, given, mask, index(0))[0].spread(sums.lanes))
        for (row, column, _, mask), result in zip(parts, results, strict=True):
            out.pointer(row, column).store(result, mask)


class Epilogue(NamedTuple):
    """The output is `expression(sums, *sources)`, as in `map_elements`.

    The sources have the output's shape. One may be the output itself.
    """

    expression: Expression = identity
    sources: Sequence[View] = ()
    work: float = 0  # as in `map_elements`
    is_integer: bool = False  # the sums are int32, whatever the output's dtype

    def of(self, factor: View) -> Epilogue:
        """For a product with this left operand."""
        return self._replace(is_integer=factor.dtype.is_integer)

    def sums(self, out: View) -> DType:
        return INT32 if self.is_integer else out.dtype.compute

    @property
    def is_plain(self) -> bool:
        return self.expression is identity

    @property
    def is_short(self) -> bool:
        return self.work <= _SHORT_WORK

    def in_registers(self, out: DType) -> Finish:
        """For one that is short, and that runs along the columns."""
        sources = (
            Access(s.dtype, True, not s.strides[-1], not any(s.strides)) for s in self.sources
        )
        return Finish(self.expression, (*sources, Access(out)))

    def viewed(self, change: Callable[[View], View]) -> Epilogue:
        """For an output that is viewed in another way."""
        return self._replace(sources=[change(source) for source in self.sources])

    def runs_along(self, out: View, axis: int) -> bool:
        """Whether no operand has gaps on this axis."""
        is_dense = out.strides[axis] == 1 and all(s.strides[axis] in (0, 1) for s in self.sources)
        return is_dense or out.shape[axis] == 1

    def routine(self, out: View, axis: int) -> Routine:
        """A body of the map engine, whose columns lie along the axis."""
        compute = self.sums(out)
        sources = [(compute, False), *((s.dtype, not s.strides[axis]) for s in self.sources)]
        return map_tile(
            expression=self.expression, sources=sources, outputs=[out.dtype],
            lanes=lanes_of(compute), stream=False,
        )  # fmt: skip

    def finish(self, plan: Plan, out: View, sums: View) -> None:
        """As a step of its own, on sums whose first axis is that of split-K."""
        if sums.shape[0] == 1:
            sources = [sums.select(0, 0), *self.sources]
            map_elements(plan, self.expression, [out], sources, name="epilogue")
            return
        reduce_axes(
            plan, total(sums.dtype), [out], [sums], (0,),
            finish=self.expression, extras=self.sources, name="sum of the parts",
        )  # fmt: skip

    def fill(self, plan: Plan, out: View) -> None:
        """For sums without terms."""
        self.finish(plan, out, plan.constant([0], self.sums(out)))

    def _after(self, change: Callable[[Value, Value], Value], source: View) -> Epilogue:
        then = self.expression
        return self._replace(
            expression=lambda sums, x, *rest: then(change(sums, x.to(sums.dtype)), *rest),
            sources=[source, *self.sources],
            work=self.work + 1,
        )

    def after_bias(self, bias: View | None) -> Epilogue:
        """One that first adds a bias of the output's shape."""
        return self if bias is None else self._after(operator.add, bias)

    def after_scale(self, scale: View) -> Epilogue:
        return self._after(operator.mul, scale)


PLAIN = Epilogue()


class Product(NamedTuple):
    """Work to whose epilogue a graph can add. `steps(plan, out, epilogue)` does it."""

    out: View
    factors: Sequence[View]  # all that it reads, except the epilogue's sources
    epilogue: Epilogue
    steps: Callable[[Plan, View, Epilogue], None]

    def lower(self, plan: Plan) -> None:
        self.steps(plan, self.out, self.epilogue)
