"""Mixes neighbouring steps of a sequence, or the residual streams of hyper-connections."""

from __future__ import annotations

from typing import Any

from aclops.codegen.value import Value
from aclops.codegen.vector import where
from aclops.core.dtypes import BOOL, FLOAT32, HALVES
from aclops.core.node import Node, Result
from aclops.core.plan import Plan
from aclops.core.view import View
from aclops.kernels.elementwise.copy import copy, zero
from aclops.kernels.elementwise.map import map_elements
from aclops.kernels.reduce import reduce_axes
from aclops.kernels.reduce.reducers import total
from aclops.ops.checks import check_rank, check_shape, require, same_dtype
from aclops.ops.declare import operator
from aclops.ops.gradients import F, gradient

_VALUES = (FLOAT32, *HALVES)


def _times(a: Value, b: Value) -> Value:
    return a * b


def _contract(plan: Plan, out: View, a: View, b: View, axes: list[int], **finishing: Any) -> None:
    reduce_axes(plan, total(FLOAT32), [out], [a, b], axes, terms=_times, name="mix", **finishing)


def _check_convolution(x: View, weight: View, mask: View | None) -> View | None:
    """Gives the mask, to broadcast to `x`."""
    check_rank(x, 3)
    check_rank(weight, 2)
    same_dtype(x, weight)
    check_shape(weight, (max(weight.shape[0], 1), x.shape[2]))
    if mask:
        check_shape(mask, (x.shape[1], x.shape[0]))
    return mask and mask.permute((1, 0)).unsqueeze(2)


def _masked(x: Value, *mask: Value) -> Value:
    return where(mask[0], x, 0) if mask else x


def _windows(plan: Plan, x: View, taps: int, *mask: View, before: bool) -> View:
    """(taps, S, B, H): the steps up to each, or from each on. Zeros lie past the ends."""
    steps, spare = x.shape[0], taps - 1
    padded = plan.scratch((steps + spare, *x.shape[1:]), x.dtype)
    with plan.together():
        zero(plan, padded.narrow(0, 0 if before else steps, spare))
        map_elements(plan, _masked, [padded.narrow(0, spare * before, steps)], [x, *mask])
    return padded.strided((taps, *x.shape), (padded.strides[0], *padded.strides))


@operator("MaskedCausalConv1d(x, weight, mask?, out)", dtypes=_VALUES, others={"mask": (BOOL,)})
def masked_causal_conv1d(x: View, weight: View, mask: View | None = None) -> Node:
    """A depthwise convolution of x (S, B, H) along S, whose last tap in (W, H) is the present.

    The result is 0 where the mask (B, S) is false.
    """
    flags = [view for view in [_check_convolution(x, weight, mask)] if view]

    def lower(plan: Plan, out: View) -> None:
        windows, taps = _windows(plan, x, weight.shape[0], before=True), weight.unsqueeze(1)
        _contract(plan, out, windows, taps.unsqueeze(1), [0], finish=_masked, extras=flags)

    return Node([Result(x.shape, x.dtype)], lower, converts=True)


@operator(
    "MaskedCausalConv1dBackward(grad_output, x, weight, mask?, grad_x: Out, grad_weight: Out)",
    dtypes=_VALUES, others={"mask": (BOOL,)}, returns="grad_x, grad_weight",
)  # fmt: skip
def masked_causal_conv1d_backward(
    grad_output: View, x: View, weight: View, mask: View | None = None
) -> Node:
    """The gradients of `masked_causal_conv1d`."""
    flags = [view for view in [_check_convolution(x, weight, mask)] if view]
    check_shape(grad_output, x.shape)
    same_dtype(x, grad_output)

    def lower(plan: Plan, grad_x: View, grad_weight: View) -> None:
        later = _windows(plan, grad_output, weight.shape[0], *flags, before=False).flip(0)
        _contract(plan, grad_x, later, weight.unsqueeze(1).unsqueeze(1), [0])
        _contract(plan, grad_weight, later, x, [1, 2])

    return Node([Result(v.shape, x.dtype) for v in (x, weight)], lower, converts=True)


def _check_streams(x: View, h_res: View | None, h_out: View, h_post: View) -> int:
    """Gives the axis of the streams."""
    require(x.ndim >= 2, f"x has shape {x.shape}, but must have rank 2 or more")
    same_dtype(x, h_out)
    check_shape(h_out, (*x.shape[:-2], x.shape[-1]))
    check_shape(h_post, x.shape[:-1])
    if h_res:
        check_shape(h_res, (*x.shape[:-1], x.shape[-2]))
    return x.ndim - 2


def _added(mixed: Value, share: Value, value: Value) -> Value:
    return mixed + share * value


@operator("MhcPost(x, h_res?, h_out, h_post, out)", dtypes=_VALUES)
def mhc_post(x: View, h_res: View | None, h_out: View, h_post: View) -> Node:
    """`h_res.mT @ x + outer(h_post, h_out)`, for n streams x (..., n, D).

    A null `h_res` stands for the identity.
    """
    axis = _check_streams(x, h_res, h_out, h_post)

    def lower(plan: Plan, out: View) -> None:
        outer = [h_post.unsqueeze(axis + 1), h_out.unsqueeze(axis)]
        if h_res:
            factors = h_res.unsqueeze(axis + 2), x.unsqueeze(axis + 1)
            _contract(plan, out, *factors, [axis], finish=_added, extras=outer)
        else:
            map_elements(plan, _added, [out], [x, *outer], name="mix")

    return Node([Result(x.shape, x.dtype)], lower, converts=True)


@operator(
    "MhcPostBackward(grad_y, x, h_res?, h_out, h_post, grad_x: Out, grad_h_res: Out?, "
    "grad_h_out: Out, grad_h_post: Out)",
    dtypes=_VALUES, returns="grad_x, grad_h_res, grad_h_out, grad_h_post",
)  # fmt: skip
def mhc_post_backward(grad_y: View, x: View, h_res: View | None, h_out: View, h_post: View) -> Node:
    """The gradients of `mhc_post`, for the inputs that it has."""
    axis = _check_streams(x, h_res, h_out, h_post)
    check_shape(grad_y, x.shape)
    same_dtype(x, grad_y)

    def lower(plan: Plan, grad_x: View, grad_res: View | None, *others: View) -> None:
        if h_res and grad_res:
            spread = grad_y.unsqueeze(axis)
            _contract(plan, grad_x, spread, h_res.unsqueeze(axis + 2), [axis + 1])
            _contract(plan, grad_res, spread, x.unsqueeze(axis + 1), [axis + 2])
        else:
            copy(plan, grad_x, grad_y)
        _contract(plan, others[0], grad_y, h_post.unsqueeze(axis + 1), [axis])
        _contract(plan, others[1], grad_y, h_out.unsqueeze(axis), [axis + 1])

    results = [Result(v.shape, v.dtype) if v else None for v in (x, h_res, h_out, h_post)]
    return Node(results, lower, converts=True)


def _stream_gradients(g: Any, x: Any, h_res: Any, h_out: Any, h_post: Any) -> Any:
    names = ["x", *["h_res"] * (h_res is not None), "h_out", "h_post"]
    return dict(zip(names, F.mhc_post_backward(g, x, h_res, h_out, h_post), strict=True))


def _convolution_gradients(g: Any, x: Any, weight: Any, mask: Any) -> Any:
    found = F.masked_causal_conv1d_backward(g, x, weight, mask)
    return dict(zip(("x", "weight"), found, strict=True))


gradient(masked_causal_conv1d, _convolution_gradients)
gradient(mhc_post, _stream_gradients)
