"""The gradient of `Tensor.unfold`."""

from __future__ import annotations

from aclops.codegen.control import Var, loop
from aclops.codegen.pointer import gather
from aclops.codegen.value import Value, constant
from aclops.codegen.vector import lane, lesser
from aclops.core.dtypes import FLOAT64, INT64, STANDARD, DType
from aclops.core.node import Node, Result
from aclops.core.plan import Plan, ceil_div
from aclops.core.view import View
from aclops.kernels.elementwise.copy import copy, zero
from aclops.kernels.elementwise.map import map_elements
from aclops.kernels.iter.expression import Expression, Position, active, integer, positions
from aclops.ops.checks import axis_of, check_shape, require
from aclops.ops.declare import Ints, operator


def _sum_of_windows(dtype: DType) -> Expression:
    def expression(
        origin: Value, i: Value, size: Value, step: Value, windows: Value, depth: Value,
        window_stride: Value, stride: Value,
    ) -> Value:  # fmt: skip
        """Goes back from the last window that starts at or before element `i`."""
        last = lesser(((i.to(FLOAT64) + 0.5) * (1 / step.to(FLOAT64))).to(INT64), windows - 1)
        place = Var(i - last * step)
        address = Var(origin + last * window_stride + place.value * stride)
        total = Var(constant(0, dtype, i.lanes))
        for k in loop(0, lane(depth, 0)):
            total.value += gather(address.value, dtype, active((k <= last) & (place.value < size)))
            place.value += step
            address.value += step * stride - window_stride
        return total.value

    return expression


def _add_windows(plan: Plan, out: View, grad: View, axis: int, step: int) -> None:
    windows, size = grad.shape[axis], grad.shape[-1]
    depth = min(ceil_div(size, step), windows)
    origin = grad.select(out.ndim, 0).narrow(axis, 0, 1)
    index = positions(out.shape, [int(k == axis) for k in range(out.ndim)])
    strides = [grad.strides[k] * grad.dtype.size for k in (axis, -1)]
    sources = [Position(origin, grad), index, *map(integer, (size, step, windows, depth, *strides))]
    work = 20 + 80 * depth
    map_elements(plan, _sum_of_windows(grad.dtype), [out], sources, work=work, name="unfold")


@operator("UnfoldGrad(grad_in, input_sizes, dim, size, step, grad_input: Out)", dtypes=STANDARD)
def unfold_grad(grad_in: View, input_sizes: Ints, dim: int, size: int, step: int) -> Node:
    """The gradient of `Tensor.unfold(dim, size, step)` for a tensor of shape `input_sizes`."""
    shape, axis = input_sizes or (1,), axis_of(dim, len(input_sizes))
    require(min(shape) >= 0, f"input_sizes is {list(shape)}, but must not be negative")
    require(0 <= size <= shape[axis], f"size is {size}, but must be from 0 to {shape[axis]}")
    require(step > 0, f"step is {step}, but must be positive")
    windows = (shape[axis] - size) // step + 1
    unfolded = (*shape[:axis], windows, *shape[axis + 1 :], size)
    check_shape(grad_in, unfolded if input_sizes else [size])
    grad = grad_in.expand(unfolded)

    def lower(plan: Plan, out: View) -> None:
        out = out.expand(shape)
        if step < size and windows > 1:
            _add_windows(plan, out, grad, axis, step)
            return
        if grad.size < out.size:
            zero(plan, out)
        strides = [*out.strides, out.strides[axis]]
        strides[axis] *= step if windows > 1 else 1
        copy(plan, out.strided(unfolded, strides), grad)

    return Node([Result(input_sizes, grad_in.dtype)], lower)
