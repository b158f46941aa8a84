"""Repeats each element or slice, either a fixed number of times or as a tensor says."""

from __future__ import annotations

import math
from typing import Any

from aclops.core.dtypes import FLOATS, INT32, INT64, Array
from aclops.core.node import Node, Result
from aclops.core.plan import Plan
from aclops.core.view import View
from aclops.kernels.elementwise.copy import copy, zero
from aclops.kernels.indexing.gather_scatter import gather
from aclops.kernels.indexing.lookup import reshaped, slices
from aclops.kernels.indexing.repeat import fill_runs, repeat_elements
from aclops.kernels.quant.rows import row_groups
from aclops.ops.checks import axis_of, check_dtype, check_rank, require
from aclops.ops.declare import IntOrView, operator
from aclops.ops.gradients import F, gradient, zeros
from aclops.ops.indexing.scatters import index_add

_COUNTS = (INT32, INT64)
_SHORT_RUN = 256  # longer ones are rows to the map engine


def _total(
    aclops: Any, input: Array, repeats: Array | int | None, dim: int | None, output_size: int | None
) -> dict[str, int]:
    counts = input if repeats is None else repeats
    if output_size is not None or isinstance(counts, int) or counts.dtype.kind != "i":
        return {}
    total = int(aclops.sum(counts))
    if repeats is not None and counts.size == 1:
        total *= input.size if dim is None else (input.shape or (1,))[axis_of(dim, input.ndim)]
    elif total <= 0:
        # Unless all are zero, some are negative, and the kernel needs an output to run and say so.
        total = len(aclops.nonzero(counts))
    return {"output_size": total}


def _checked_size(repeats: View, output_size: int | None) -> int:
    check_dtype(repeats.name, repeats.dtype, _COUNTS)
    assert output_size is not None
    require(output_size >= 0, f"output_size, the sum of {repeats.name}, is negative: {output_size}")
    return output_size


@operator("RepeatInterleaveTensor(repeats, output_size, out)", dtypes=_COUNTS)
def _repeat_positions(repeats: View, output_size: int | None) -> Node:
    """Each position in `repeats`, as many times as it says."""
    check_rank(repeats, 1)
    size = _checked_size(repeats, output_size)
    return Node([Result((size,), repeats.dtype)], lambda plan, out: fill_runs(plan, out, repeats))


@operator(
    "RepeatInterleave(self, repeats: View, output_size, out)",
    "RepeatInterleaveWithDim(self, repeats: View, dim, output_size, out)",
    "RepeatInterleaveInt(self, repeats: int, output_size, out)",
    "RepeatInterleaveIntWithDim(self, repeats: int, dim, output_size, out)",
    others={"repeats": _COUNTS},
    measure=_total,
)
def repeat_interleave(
    input: View,
    repeats: IntOrView | None = None,
    dim: int | None = None,
    *,
    output_size: int | None = None,
) -> Node:
    """Repeats each slice along `dim`, or each element of the flattened tensor.

    Without `repeats`, `input` says how often to repeat each of its own positions. With counts in
    a tensor, the call can be queued only if `output_size` is given.
    """
    if repeats is None:
        require(dim is None, f"dim is {dim}, but needs repeats")
        return _repeat_positions(input, output_size)
    require(dim is None or input.ndim, f"dim is {dim}, but {input.name} is 0-d and has no axis")
    axis = 0 if dim is None else axis_of(dim, input.ndim)
    shape = (input.size,) if dim is None else input.shape
    length = shape[axis]

    def lower_fixed(plan: Plan, out: View) -> None:
        if out.is_contiguous and axis == out.ndim - 1 and 1 < repeats <= _SHORT_RUN:
            repeat_elements(plan, out, input)
            return
        lengths, last = (input.shape, input.ndim) if dim is None else ((length,), axis + 1)
        copy(plan, out.split(axis, *lengths, repeats), input.unsqueeze(last), "repeat")

    def lower_counted(plan: Plan, out: View) -> None:
        index = plan.scratch((size,), INT32 if length < 1 << 31 else INT64)
        fill_runs(plan, index, repeats.expand((length,)))
        gather(plan, out, slices(reshaped(plan, input, shape), axis, index, ""))

    if isinstance(repeats, int):
        size, lower = length * repeats, lower_fixed
        require(repeats >= 0, f"repeats is {repeats}, but must not be negative")
        require(output_size in (None, size), f"output_size is {output_size}, but must be {size}")
    else:
        size, lower = _checked_size(repeats, output_size), lower_counted
        require(
            repeats.shape in ((), (1,), (length,)),
            f"{repeats.name} has shape {repeats.shape}, but must have one count, or {length}",
        )
    return Node([Result((*shape[:axis], size, *shape[axis + 1 :]), input.dtype)], lower)


def _summed_runs(g: Any, input: Any, repeats: Any, dim: int | None) -> Any:
    shape, axis = ((input.size,), 0) if dim is None else (input.shape, dim % input.ndim)
    if isinstance(repeats, int):
        runs = g.reshape(math.prod(shape[: axis + 1]), repeats, math.prod(shape[axis + 1 :]))
        return runs.sum(1).reshape(input.shape)
    index = F.repeat_interleave(F.expand(repeats, [shape[axis]]), output_size=g.shape[axis])
    return F.index_add(zeros(shape, g.dtype), axis, index, g).reshape(input.shape)


gradient(repeat_interleave, input=_summed_runs)


@operator(
    "RepeatInterleaveGrad(grad_output, repeats, dim, out)",
    dtypes=FLOATS,
    others={"repeats": _COUNTS},
)
def repeat_interleave_grad(grad_output: View, repeats: View, dim: int) -> Node:
    """The gradient of `repeat_interleave`, for a count for each index of `dim`."""
    check_rank(repeats, 1)
    require(grad_output.ndim, "grad_output has rank 0, but must have an axis")
    axis, shape = axis_of(dim, grad_output.ndim), grad_output.shape

    def lower(plan: Plan, out: View) -> None:
        origins = row_groups(plan, repeats, shape[axis], are_counts=True)
        zero(plan, out)
        index_add(out, axis, origins.named("the row that repeats gives"), grad_output).lower(
            plan, out
        )

    return Node(
        [Result((*shape[:axis], repeats.size, *shape[axis + 1 :]), grad_output.dtype)], lower
    )
