"""Picks the kernel for a convolution of channels-last images: in int8, or for inference."""

from __future__ import annotations

import math
from collections.abc import Sequence

from aclops.codegen.dsl import FLOAT32, INT8, INT16, INT32, Plan, View, lanes_of, target
from aclops.kernels.conv import depthwise
from aclops.kernels.conv.correlation import correlate
from aclops.kernels.conv.layout import Output, Window, by_group, filter_by_group, padded
from aclops.kernels.conv.nhwc import direct, winograd
from aclops.kernels.conv.nhwc.filters import packing
from aclops.kernels.conv.nhwc.problem import Problem
from aclops.kernels.elementwise.copy import dense
from aclops.kernels.elementwise.map import map_elements
from aclops.kernels.gemm.contraction import WINOGRAD_ROWS
from aclops.kernels.gemm.epilogue import PLAIN, Epilogue
from aclops.kernels.gemm.microkernels import TABLE, Microkernel, widening

_TO_NHWC = 0, 2, 3, 1
_MAX_WORK = 32  # of an epilogue, of which a microkernel has a copy for each row
# Longer sums are more accurate in the blocked GEMM's chunks. The second is for one that may round.
_MAX_FLOAT_DEPTH = 1536, 4608
_MAX_EXACT_TAPS = 256
_MAX_BAND = 1 << 20  # the elements that one line of the output reads


def problem_of(
    plan: Plan, out: View, x: View, weight: View, bias: View | None, windows: Sequence[Window],
    groups: int, epilogue: Epilogue, zero_point: int = 0,
) -> Problem:  # fmt: skip
    """From views that have their channels second."""
    is_constant = all(map(plan.is_constant, filter(None, [weight, bias])))
    epilogue = epilogue.of(x).viewed(lambda source: source.expand(out.shape).permute(_TO_NHWC))
    out, x, weight = (view.permute(_TO_NHWC) for view in (out, x, weight))
    kernel, pair = _microkernel(weight), (windows[0], windows[1])
    return Problem(out, x, weight, bias, pair, groups, epilogue, kernel, is_constant, zero_point)


def _microkernel(weight: View) -> Microkernel:
    rows = (k for dtype, feature, k in TABLE if dtype is INT8 and target().has_dot(feature))
    if weight.dtype.is_float:
        return widening(FLOAT32)
    return next(kernel for kernel in rows if weight.dtype is INT8 or kernel.right is INT16)


def _is_fused(problem: Problem) -> bool:
    return problem.epilogue.work <= _MAX_WORK and problem.epilogue.runs_along(problem.out, -1)


def band_size(width: int, shape: Sequence[int], windows: Sequence[Window]) -> int:
    """The elements of the padded input that a line of the output spans, for a filter (C, H, W)."""
    (down, across), (channels, tap_rows, taps) = windows, shape
    width = (width - 1) * across.stride + (taps - 1) * across.dilation + 1
    return ((tap_rows - 1) * down.dilation + 1) * width * channels


def add_for_inference(plan: Plan, problem: Problem, may_round: bool) -> bool:
    """Takes a float32 convolution with a constant filter, if it is faster than the blocked GEMM."""
    x, weight = problem.x, problem.weight
    is_plain = x.dtype is weight.dtype is FLOAT32 and x.strides[-1] == 1 and _is_fused(problem)
    if not (is_plain and problem.is_constant) or problem.epilogue.sums(problem.out) is not FLOAT32:
        return False
    if winograd.suits(problem, may_round):
        winograd.add_winograd(plan, problem, "convolution")
        return True
    is_wide = weight.shape[0] // problem.groups >= lanes_of(FLOAT32) and weight.shape[3] > 1
    band = band_size(problem.out.shape[2], weight.move(3, 1).shape[1:], problem.windows)
    is_short = weight.size // weight.shape[0] <= _MAX_FLOAT_DEPTH[may_round]
    # The blocked GEMM has Winograd's method on one axis.
    has_axis = any(
        n == 3 and w.stride == 1 for n, w in zip(weight.shape[1:], problem.windows, strict=False)
    )
    is_left = may_round and has_axis and math.prod(problem.out.shape[:3]) >= WINOGRAD_ROWS
    if (
        found := is_wide
        and is_short
        and band <= _MAX_BAND
        and not is_left
        and direct.suits(problem)
    ):
        direct.add_direct(plan, problem, "convolution")
    return found


def _add_depthwise(plan: Plan, problem: Problem) -> bool:
    out, x, (down, across) = problem.out, problem.x, problem.windows
    weight, reaches = problem.weight.select(3, 0).move(0, 2), [down.reach(0, 0), across.reach(0, 0)]
    is_plain = problem.weight.shape[0] == problem.groups == x.shape[3]
    if found := is_plain and depthwise.fits(x, weight.shape[:2], reaches):
        rest = reaches, problem.epilogue, problem.zero_point, problem.is_constant
        depthwise.add_depthwise(plan, out, x, weight, problem.bias, *rest)
    return found


def _add_in_floats(plan: Plan, problem: Problem) -> None:
    """For a depthwise filter with so few taps that float32 is exact."""
    x, sums = (plan.scratch(view.shape, FLOAT32) for view in (problem.x, problem.out))
    sources = [problem.x, plan.constant([problem.zero_point], FLOAT32)]
    map_elements(plan, lambda x, zero: x.to(FLOAT32) - zero, [x], sources, name="dequantise")
    out, x, weight = (v.move(3, 1) for v in (sums, x, dense(plan, problem.weight, FLOAT32)))
    correlate(
        plan, Output(by_group(out, problem.groups)), by_group(x, problem.groups),
        filter_by_group(weight, problem.groups), padded(problem.windows), may_round=False,
    )  # fmt: skip
    epilogue = problem.epilogue.after_bias(problem.bias)
    then, sources = epilogue.expression, [sums, *epilogue.sources]
    map_elements(plan, lambda s, *rest: then(s.to(INT32), *rest), [problem.out], sources)


def _centred(plan: Plan, problem: Problem, zero_points: Sequence[int]) -> View:
    weight = problem.weight
    if not any(zero_points):
        return weight
    with packing(plan, problem):
        centred = plan.scratch(weight.shape, INT16).named(weight.name)
        zeros = plan.constant(zero_points, INT16).reshape((len(zero_points), 1, 1, 1))
        map_elements(plan, lambda w, zero: w.to(INT16) - zero, [centred], [weight, zeros])
    return centred


def add_integer(plan: Plan, problem: Problem, weight_zero_points: Sequence[int]) -> None:
    """The input and the filter are int8, and the bias int32. Nothing is empty."""
    out, x, (_, *taps, channels) = problem.out, problem.x, problem.weight.shape
    with plan.scope():
        if not (_is_fused(problem) and direct.suits(problem)):
            sums, plain = plan.scratch(out.shape, INT32), PLAIN.of(x)
            add_integer(plan, problem._replace(out=sums, epilogue=plain), weight_zero_points)
            problem.epilogue.finish(plan, out, sums.unsqueeze(0))
            return
        weight = _centred(plan, problem, weight_zero_points)
        problem = problem._replace(
            x=x if x.strides[-1] == 1 else dense(plan, x),
            weight=weight,
            kernel=_microkernel(weight),
        )
        name = f"convolution by {problem.kernel.name}"
        if winograd.suits(problem, may_round=False):
            winograd.add_winograd(plan, problem, name)
        elif _add_depthwise(plan, problem):
            return
        elif channels == 1 < problem.groups and math.prod(taps) <= _MAX_EXACT_TAPS:
            _add_in_floats(plan, problem)
        else:
            direct.add_direct(plan, problem, name)
