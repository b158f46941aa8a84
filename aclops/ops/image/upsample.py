"""Resizing that blends samples."""

from __future__ import annotations

from aclops.core.dtypes import FLOATS
from aclops.core.node import Node
from aclops.core.view import View
from aclops.ops.declare import Ints, operator
from aclops.ops.image.resize import resize, resize_gradient, resize_rules


@operator("UpsampleLinear1d(self, outputSize, alignCorners, scales, out)", dtypes=FLOATS)
def upsample_linear1d(
    input: View, output_size: Ints, align_corners: bool = False, scales: float | None = None,
) -> Node:  # fmt: skip
    """Resizes (N, C, L) linearly. A scale that is not positive is none."""
    return resize("linear", input, output_size, scales, aligned=align_corners)


@operator(
    "UpsampleLinear1dBackward(gradOutput, outputSize, inputSize, alignCorners, "
    "scales, gradInput: Out)",
    dtypes=FLOATS,
)
def upsample_linear1d_backward(
    grad_output: View, output_size: Ints, input_size: Ints, align_corners: bool = False,
    scales: float | None = None,
) -> Node:  # fmt: skip
    """The gradient of `upsample_linear1d`."""
    return resize_gradient(
        "linear", grad_output, output_size, input_size, scales, aligned=align_corners
    )


@operator(
    "UpsampleBilinear2d(self, outputSize, alignCorners, scalesH, scalesW, out)", dtypes=FLOATS
)
def upsample_bilinear2d(
    input: View, output_size: Ints, align_corners: bool = False, scales_h: float | None = None,
    scales_w: float | None = None,
) -> Node:  # fmt: skip
    """Resizes (N, C, H, W) linearly. A scale that is not positive is none."""
    return resize("linear", input, output_size, scales_h, scales_w, aligned=align_corners)


@operator(
    "UpsampleBilinear2dBackward(gradOutput, outputSize, inputSize, alignCorners, "
    "scalesH, scalesW, gradInput: Out)",
    "UpsampleBilinear2dBackwardV2(gradOutput, outputSize, inputSize, alignCorners, "
    "scalesH, scalesW, gradInput: Out)",
    dtypes=FLOATS,
)
def upsample_bilinear2d_backward(
    grad_output: View, output_size: Ints, input_size: Ints, align_corners: bool = False,
    scales_h: float | None = None, scales_w: float | None = None,
) -> Node:  # fmt: skip
    """The gradient of `upsample_bilinear2d`."""
    sizes = output_size, input_size
    return resize_gradient("linear", grad_output, *sizes, scales_h, scales_w, aligned=align_corners)


@operator(
    "UpsampleTrilinear3d(self, outputSize, alignCorners, scalesD, scalesH, scalesW, out)",
    dtypes=FLOATS,
)
def upsample_trilinear3d(
    input: View, output_size: Ints, align_corners: bool = False, scales_d: float | None = None,
    scales_h: float | None = None, scales_w: float | None = None,
) -> Node:  # fmt: skip
    """Resizes (N, C, D, H, W) linearly. A scale that is not positive is none."""
    return resize("linear", input, output_size, scales_d, scales_h, scales_w, aligned=align_corners)


@operator(
    "UpsampleTrilinear3dBackward(gradOutput, outputSize, inputSize, alignCorners, "
    "scalesD, scalesH, scalesW, gradInput: Out)",
    dtypes=FLOATS,
)
def upsample_trilinear3d_backward(
    grad_output: View, output_size: Ints, input_size: Ints, align_corners: bool = False,
    scales_d: float | None = None, scales_h: float | None = None, scales_w: float | None = None,
) -> Node:  # fmt: skip
    """The gradient of `upsample_trilinear3d`."""
    sizes = output_size, input_size
    return resize_gradient(
        "linear", grad_output, *sizes, scales_d, scales_h, scales_w, aligned=align_corners
    )


@operator("UpsampleBicubic2d(self, outputSize, alignCorners, scalesH, scalesW, out)", dtypes=FLOATS)
def upsample_bicubic2d(
    input: View, output_size: Ints, align_corners: bool = False, scales_h: float | None = None,
    scales_w: float | None = None,
) -> Node:  # fmt: skip
    """Resizes (N, C, H, W) by cubic convolution. A scale that is not positive is none."""
    return resize("cubic", input, output_size, scales_h, scales_w, aligned=align_corners)


@operator(
    "UpsampleBicubic2dBackward(gradOutput, outputSize, inputSize, alignCorners, "
    "scalesH, scalesW, gradInput: Out)",
    dtypes=FLOATS,
)
def upsample_bicubic2d_backward(
    grad_output: View, output_size: Ints, input_size: Ints, align_corners: bool = False,
    scales_h: float | None = None, scales_w: float | None = None,
) -> Node:  # fmt: skip
    """The gradient of `upsample_bicubic2d`."""
    sizes = output_size, input_size
    return resize_gradient("cubic", grad_output, *sizes, scales_h, scales_w, aligned=align_corners)


@operator(
    "UpsampleBilinear2dAA(self, outputSize, alignCorners, scalesH, scalesW, out)", dtypes=FLOATS
)
def upsample_bilinear2d_aa(
    input: View, output_size: Ints, align_corners: bool = False, scales_h: float | None = None,
    scales_w: float | None = None,
) -> Node:  # fmt: skip
    """`upsample_bilinear2d` with antialiasing. A scale that is not positive is none."""
    return resize(
        "linear-antialiased", input, output_size, scales_h, scales_w, aligned=align_corners
    )


@operator(
    "UpsampleBilinear2dAABackward(gradOutput, outputSize, inputSize, alignCorners, "
    "scalesH, scalesW, gradInput: Out)",
    dtypes=FLOATS,
)
def upsample_bilinear2d_aa_backward(
    grad_output: View, output_size: Ints, input_size: Ints, align_corners: bool = False,
    scales_h: float | None = None, scales_w: float | None = None,
) -> Node:  # fmt: skip
    """The gradient of `upsample_bilinear2d_aa`."""
    sizes = output_size, input_size
    return resize_gradient(
        "linear-antialiased", grad_output, *sizes, scales_h, scales_w, aligned=align_corners
    )


@operator(
    "UpsampleBicubic2dAA(self, outputSize, alignCorners, scalesH, scalesW, out)", dtypes=FLOATS
)
def upsample_bicubic2d_aa(
    input: View, output_size: Ints, align_corners: bool = False, scales_h: float | None = None,
    scales_w: float | None = None,
) -> Node:  # fmt: skip
    """`upsample_bicubic2d` with antialiasing. A scale that is not positive is none."""
    return resize(
        "cubic-antialiased", input, output_size, scales_h, scales_w, aligned=align_corners
    )


@operator(
    "UpsampleBicubic2dAAGrad(gradOutput, outputSize, inputSize, alignCorners, "
    "scalesH, scalesW, gradInput: Out)",
    dtypes=FLOATS,
)
def upsample_bicubic2d_aa_backward(
    grad_output: View, output_size: Ints, input_size: Ints, align_corners: bool = False,
    scales_h: float | None = None, scales_w: float | None = None,
) -> Node:  # fmt: skip
    """The gradient of `upsample_bicubic2d_aa`."""
    sizes = output_size, input_size
    return resize_gradient(
        "cubic-antialiased", grad_output, *sizes, scales_h, scales_w, aligned=align_corners
    )


resize_rules(upsample_linear1d, upsample_bilinear2d, upsample_trilinear3d, upsample_bicubic2d)
resize_rules(upsample_bilinear2d_aa, upsample_bicubic2d_aa)
