"""Plans convolutions of every kind, and the gradients of their filters, as implicit GEMMs."""

from __future__ import annotations

import math
from collections.abc import Sequence

from aclops.codegen.dsl import Plan, View
from aclops.kernels.conv.correlation import correlate
from aclops.kernels.conv.depthwise_gradient import add_depthwise_gradient
from aclops.kernels.conv.layout import (
    Output, Window, across_groups, by_group, by_plane, channels_last, filter_by_group, is_depthwise,
    is_planar, padded,
)  # fmt: skip
from aclops.kernels.conv.nhwc import engine as nhwc
from aclops.kernels.conv.planes import add_planes_gradient
from aclops.kernels.conv.transposed import correlate_transposed
from aclops.kernels.elementwise.copy import zero
from aclops.kernels.gemm.boxes import COLUMNS, DEPTH
from aclops.kernels.gemm.contract import contract
from aclops.kernels.gemm.contraction import Contraction
from aclops.kernels.gemm.epilogue import PLAIN, Epilogue, Product
from aclops.kernels.gemm.patches import Reach
from aclops.kernels.reduce import reduce_axes
from aclops.kernels.reduce.reducers import total


def add_convolution(
    plan: Plan, out: View, x: View, weight: View, bias: View | None,
    windows: Sequence[Window], groups: int, transposed: bool, may_round: bool,
    epilogue: Epilogue = PLAIN,
) -> None:  # fmt: skip
    """Cross-correlation, or its adjoint in the input. `may_round` allows Winograd's method.

    If `x` and the weight are int8, the bias is added to int32 sums, which the epilogue gets.
    """

    def steps(plan: Plan, out: View, epilogue: Epilogue) -> None:
        whole = Output(out, bias, epilogue.of(x)).spread()
        if not (out.size and x.size and weight.size):
            whole.fill(plan)
            return
        if len(windows) == 2 and not transposed and plan.is_constant(weight):
            problem = nhwc.problem_of(plan, out, x, weight, bias, windows, groups, epilogue)
            if nhwc.add_for_inference(plan, problem, may_round):
                return
        (correlate_transposed if transposed else correlate)(
            plan, whole.viewed(lambda view: by_group(view, groups)), by_group(x, groups),
            filter_by_group(weight, groups), padded(windows), may_round,
        )  # fmt: skip

    plan.add(Product(out, [x, weight, *filter(None, [bias])], epilogue, steps))


def filter_gradient(
    plan: Plan, out: View, x: View, grad: View, windows: Sequence[Window], groups: int = 1
) -> None:
    """The adjoint of a convolution in its filter."""
    if not (out.size and x.size and grad.size):
        zero(plan, out)
        return
    out, x, grad = filter_by_group(out, groups), by_group(x, groups), by_group(grad, groups)
    for depthwise in (add_planes_gradient, add_depthwise_gradient):
        if depthwise(plan, out, x, grad, padded(windows)):
            return

    def add(out: View, x: View, right: View, channels: Reach, majors: Sequence[int]) -> None:
        positions = [w.reach(majors[1 + k], 1 + k) for k, w in enumerate(padded(windows))]
        work = Contraction(out, x, [Reach(majors[0]), channels, *positions], right)
        contract(plan, work, "filter gradient")

    rows = grad.shape[1] * math.prod(grad.shape[3:5])
    if is_planar(grad, x, out) and rows >= 4 * math.prod(out.shape[2:]):
        with plan.scope():
            columns = plan.scratch((*out.shape, grad.shape[-1]), out.dtype.compute)
            x = x.unsqueeze(1).expand((*out.shape[:2], *x.shape[1:]))
            majors = DEPTH + 1, DEPTH + 2, DEPTH + 3, COLUMNS
            add(columns, x, by_plane(grad).unsqueeze(2), Reach(0), majors)
            reduce_axes(plan, total(columns.dtype), [out], [columns], (6,), name="sum of the lanes")
        return
    channels = Reach(0)
    if is_depthwise(out):
        (x, out, (grad, _, _)), channels = across_groups(x, out, Output(grad)), Reach(COLUMNS)
    add(out.move(1, 5), x, channels_last(grad), channels, range(DEPTH, COLUMNS))
