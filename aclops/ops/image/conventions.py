"""Resizing that places its samples as MindSpore, TensorFlow and ONNX do."""

from __future__ import annotations

from dataclasses import replace

from aclops.core.dtypes import FLOAT32, FLOATS, INT16, REALS, sized
from aclops.core.node import Node
from aclops.core.plan import Plan
from aclops.core.view import View
from aclops.kernels.elementwise.copy import dense, dense_output
from aclops.kernels.pool_resize.axes import WindowAxis, resizing
from aclops.kernels.pool_resize.engine import apply_windows
from aclops.ops.checks import check_dtype, require, same_dtype
from aclops.ops.declare import Ints, operator
from aclops.ops.gradients import F, gradient
from aclops.ops.planes import per_axis, resized, spatial_shape, windowed, windowed_gradient

_SETTINGS = "size, mode, align_corners, half_pixel_centers"


def _axes(input: View, size: Ints, mode: str, aligned: bool, centred: bool) -> list[WindowAxis]:
    require(mode in ("nearest", "bilinear"), f"mode is {mode!r}, not 'nearest' or 'bilinear'")
    require(not (aligned and centred), "align_corners and half_pixel_centers are both set")
    lengths = spatial_shape(input, 2, needs_batch=True)
    pairs = zip(lengths, per_axis("size", size, 2), strict=True)
    if mode == "nearest":
        kind = "rounded" if aligned else "nearest-exact" if centred else "nearest"
        return [resizing(kind, *pair, FLOAT32, 0, aligned) for pair in pairs]
    check_dtype(input.name, input.dtype, FLOATS)
    axes = [resizing("linear", *pair, input.dtype, 0, aligned) for pair in pairs]
    return [replace(axis, settings=(not centred,)) for axis in axes]


@operator(f"ResizeImage(self, {_SETTINGS}, out)", dtypes=REALS)
def resize_image(
    input: View, size: Ints, mode: str = "bilinear", align_corners: bool = False,
    half_pixel_centers: bool = False,
) -> Node:  # fmt: skip
    """Resizes (N, C, H, W) in the mode "bilinear", or "nearest", which also takes integers.

    Output i lies at `i * in / out`, with `align_corners` at `i * (in - 1) / (out - 1)`, and with
    `half_pixel_centers` at `(i + 0.5) * in / out - 0.5`. The mode "nearest" rounds the first down,
    and the others to the closest input, with halves going up.
    """
    axes = _axes(input, size, mode, align_corners, half_pixel_centers)
    if input.dtype.is_float:
        return windowed(input, axes)
    # The engine picks the bits of floats, and none has a single byte.
    carrier = input.dtype if input.dtype.size > 1 else INT16
    bits = sized("f", carrier.size)

    def lower(plan: Plan, out: View) -> None:
        x = input if carrier is input.dtype else dense(plan, input, carrier)
        with dense_output(plan, out, carrier) as target:
            apply_windows(plan, target.reinterpret(bits), x.reinterpret(bits), axes)

    return Node([resized(input, [axis.outputs for axis in axes])], lower)


@operator(
    f"ResizeImageBackward(grad_output, self=input, {_SETTINGS}, grad_input: Out)", dtypes=FLOATS
)
def resize_image_backward(
    grad_output: View, input: View, size: Ints, mode: str = "bilinear",
    align_corners: bool = False, half_pixel_centers: bool = False,
) -> Node:  # fmt: skip
    """The gradient of `resize_image`. The input gives only its shape and layout."""
    same_dtype(input, grad_output)
    axes = _axes(input, size, mode, align_corners, half_pixel_centers)
    return windowed_gradient(grad_output, input.shape, axes, input)


gradient(
    resize_image, input=lambda g, input, settings: F.resize_image_backward(g, input, **settings)
)
