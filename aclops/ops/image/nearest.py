"""Resizing that repeats or drops samples."""

from __future__ import annotations

from aclops.core.dtypes import FLOATS
from aclops.core.node import Node
from aclops.core.view import View
from aclops.ops.declare import Ints, operator
from aclops.ops.image.resize import resize, resize_gradient, resize_rules


@operator(
    "UpsampleNearest1d(self, outputSize, out)",
    "UpsampleNearest1dV2(self, outputSize, float scales, out)",
    dtypes=FLOATS,
)
def upsample_nearest1d(
    input: View, output_size: Ints, scales: float | None = None,
) -> Node:  # fmt: skip
    """Resizes (N, C, L), rounding positions down. A scale that is not positive is none."""
    return resize("nearest", input, output_size, scales)


@operator(
    "UpsampleNearest1dBackward(gradOutput, outputSize, inputSize, scales, gradInput: Out)",
    dtypes=FLOATS,
)
def upsample_nearest1d_backward(
    grad_output: View, output_size: Ints, input_size: Ints, scales: float | None = None,
) -> Node:  # fmt: skip
    """The gradient of `upsample_nearest1d`."""
    return resize_gradient("nearest", grad_output, output_size, input_size, scales)


@operator(
    "UpsampleNearest2d(self, outputSize, out)",
    "UpsampleNearest2dV2(self, outputSize, float scalesH, float scalesW, out)",
    dtypes=FLOATS,
)
def upsample_nearest2d(
    input: View, output_size: Ints, scales_h: float | None = None, scales_w: float | None = None,
) -> Node:  # fmt: skip
    """Resizes (N, C, H, W), rounding positions down. A scale that is not positive is none."""
    return resize("nearest", input, output_size, scales_h, scales_w)


@operator(
    "UpsampleNearest2dBackward(gradOutput, outputSize, inputSize, scalesH, scalesW, "
    "gradInput: Out)",
    dtypes=FLOATS,
)
def upsample_nearest2d_backward(
    grad_output: View, output_size: Ints, input_size: Ints, scales_h: float | None = None,
    scales_w: float | None = None,
) -> Node:  # fmt: skip
    """The gradient of `upsample_nearest2d`."""
    return resize_gradient("nearest", grad_output, output_size, input_size, scales_h, scales_w)


@operator("UpsampleNearest3d(self, outputSize, scalesD, scalesH, scalesW, out)", dtypes=FLOATS)
def upsample_nearest3d(
    input: View, output_size: Ints, scales_d: float | None = None, scales_h: float | None = None,
    scales_w: float | None = None,
) -> Node:  # fmt: skip
    """Resizes (N, C, D, H, W), rounding positions down. A scale that is not positive is none."""
    return resize("nearest", input, output_size, scales_d, scales_h, scales_w)


@operator(
    "UpsampleNearest3dBackward(gradOutput, outputSize, inputSize, scalesD, scalesH, scalesW, "
    "gradInput: Out)",
    dtypes=FLOATS,
)
def upsample_nearest3d_backward(
    grad_output: View, output_size: Ints, input_size: Ints, scales_d: float | None = None,
    scales_h: float | None = None, scales_w: float | None = None,
) -> Node:  # fmt: skip
    """The gradient of `upsample_nearest3d`."""
    return resize_gradient(
        "nearest", grad_output, output_size, input_size, scales_d, scales_h, scales_w
    )


@operator("UpsampleNearestExact1d(self, outputSize, scales, out)", dtypes=FLOATS)
def upsample_nearest_exact1d(
    input: View, output_size: Ints, scales: float | None = None,
) -> Node:  # fmt: skip
    """Resizes (N, C, L) by the nearest centres. A scale that is not positive is none."""
    return resize("nearest-exact", input, output_size, scales)


@operator(
    "UpsampleNearestExact1dBackward(gradOutput, outputSize, inputSize, scales, gradInput: Out)",
    dtypes=FLOATS,
)
def upsample_nearest_exact1d_backward(
    grad_output: View, output_size: Ints, input_size: Ints, scales: float | None = None,
) -> Node:  # fmt: skip
    """The gradient of `upsample_nearest_exact1d`."""
    return resize_gradient("nearest-exact", grad_output, output_size, input_size, scales)


@operator("UpsampleNearestExact2d(self, outputSize, scalesH, scalesW, out)", dtypes=FLOATS)
def upsample_nearest_exact2d(
    input: View, output_size: Ints, scales_h: float | None = None, scales_w: float | None = None,
) -> Node:  # fmt: skip
    """Resizes (N, C, H, W) by the nearest centres. A scale that is not positive is none."""
    return resize("nearest-exact", input, output_size, scales_h, scales_w)


@operator(
    "UpsampleNearestExact2dBackward(gradOutput, outputSize, inputSize, scalesH, scalesW, "
    "gradInput: Out)",
    dtypes=FLOATS,
)
def upsample_nearest_exact2d_backward(
    grad_output: View, output_size: Ints, input_size: Ints, scales_h: float | None = None,
    scales_w: float | None = None,
) -> Node:  # fmt: skip
    """The gradient of `upsample_nearest_exact2d`."""
    return resize_gradient(
        "nearest-exact", grad_output, output_size, input_size, scales_h, scales_w
    )


@operator("UpsampleNearestExact3d(self, outputSize, scalesD, scalesH, scalesW, out)", dtypes=FLOATS)
def upsample_nearest_exact3d(
    input: View, output_size: Ints, scales_d: float | None = None, scales_h: float | None = None,
    scales_w: float | None = None,
) -> Node:  # fmt: skip
    """Resizes (N, C, D, H, W) by the nearest centres. A scale that is not positive is none."""
    return resize("nearest-exact", input, output_size, scales_d, scales_h, scales_w)


@operator(
    "UpsampleNearestExact3dBackward(gradOutput, outputSize, inputSize, scalesD, scalesH, scalesW, "
    "gradInput: Out)",
    dtypes=FLOATS,
)
def upsample_nearest_exact3d_backward(
    grad_output: View, output_size: Ints, input_size: Ints, scales_d: float | None = None,
    scales_h: float | None = None, scales_w: float | None = None,
) -> Node:  # fmt: skip
    """The gradient of `upsample_nearest_exact3d`."""
    return resize_gradient(
        "nearest-exact", grad_output, output_size, input_size, scales_d, scales_h, scales_w
    )


resize_rules(upsample_nearest1d, upsample_nearest2d, upsample_nearest3d)
resize_rules(upsample_nearest_exact1d, upsample_nearest_exact2d, upsample_nearest_exact3d)
