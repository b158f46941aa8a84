"""Functions of `mindspore.ops` for networks, where no primitive alone does the work."""

from __future__ import annotations

from typing import Any

from aclops.mindspore.api.dtype import float_, int32, issubclass_
from aclops.mindspore.api.functions import table as F
from aclops.mindspore.api.functions.arrays import uniform
from aclops.mindspore.api.gradients import stop_gradient
from aclops.mindspore.api.primitives import fresh, operator, primitive
from aclops.mindspore.framework import attributes as check
from aclops.mindspore.framework.errors import naming


def dropout(x: Any, p: float = 0.5, seed0: int = 0, seed1: int = 0) -> Any:
    """The output and the mask. `p` is the probability of a zero."""
    return (fresh if seed0 or seed1 else primitive)("Dropout", 1 - p, seed0, seed1)(x)


def dropout2d(x: Any, p: float = 0.5) -> Any:
    return primitive("Dropout2D", 1 - p)(x)


def dropout3d(x: Any, p: float = 0.5) -> Any:
    return primitive("Dropout3D", 1 - p)(x)


def celu(x: Any, alpha: float = 1.0) -> Any:
    return operator("celu", x, alpha)


def gelu(input_x: Any, approximate: str = "none") -> Any:
    return operator("gelu", input_x, approximate)


def conv2d(
    inputs: Any, weight: Any, pad_mode: str = "valid", padding: Any = 0, stride: Any = 1,
    dilation: Any = 1, group: int = 1,
) -> Any:  # fmt: skip
    settings = weight.shape[0], weight.shape[2:], 1, pad_mode, padding, stride, dilation, group
    return primitive("Conv2D", *settings)(inputs, weight)


def batch_norm(
    input_x: Any, running_mean: Any, running_var: Any, weight: Any, bias: Any,
    training: bool = False, momentum: float = 0.1, eps: float = 1e-5,
) -> Any:  # fmt: skip
    normalise = primitive("BatchNorm", training, eps, momentum)
    return normalise(input_x, weight, bias, running_mean, running_var)[0]


def adaptive_avg_pool1d(input_x: Any, output_size: Any) -> Any:
    return operator("adaptive_avg_pool1d", input_x, output_size)


def adaptive_avg_pool3d(input_x: Any, output_size: Any) -> Any:
    return operator("adaptive_avg_pool3d", input_x, output_size)


def adaptive_max_pool1d(input_x: Any, output_size: Any) -> Any:
    return operator("adaptive_max_pool1d", input_x, output_size)


def adaptive_max_pool2d(input_x: Any, output_size: Any, return_indices: bool = False) -> Any:
    return operator("adaptive_max_pool2d", input_x, output_size, return_indices)


def interpolate(
    x: Any, roi: None = None, scales: Any = None, sizes: Any = None,
    coordinate_transformation_mode: str = "align_corners", mode: str = "linear",
) -> Any:  # fmt: skip
    """The mode is "linear" for (N, C, W), and "bilinear" for (N, C, H, W)."""
    with naming("interpolate"):
        places = check.one_of("align_corners", "half_pixel", "asymmetric")
        how = places(coordinate_transformation_mode, "coordinate_transformation_mode")
        is_line = check.one_of("linear", "bilinear")(mode, "mode") == "linear"
        if roi is not None or (scales is None) == (sizes is None):
            raise ValueError("exactly one of scales and sizes must be given, and no roi")
        if sizes is None:
            sizes = [int(n * s) for n, s in zip(x.shape, scales, strict=True)][2:]
    size = (1, *sizes) if is_line else sizes
    resize = primitive("ResizeBilinear", size, how == "align_corners", how == "half_pixel")
    return F.squeeze(resize(F.expand_dims(x, 2)), 2) if is_line else resize(x)


def grid_sample(
    input_x: Any, grid: Any, interpolation_mode: str = "bilinear", padding_mode: str = "zeros",
    align_corners: bool = False,
) -> Any:  # fmt: skip
    return operator("grid_sample", input_x, grid, interpolation_mode, padding_mode, align_corners)


def cross_entropy(
    inputs: Any, target: Any, weight: Any = None, ignore_index: int = -100,
    reduction: str = "mean", label_smoothing: float = 0.0,
) -> Any:  # fmt: skip
    """Of logits with classes, or with probabilities of their own shape."""
    if issubclass_(target.dtype, float_) and target.shape != inputs.shape:
        raise TypeError(f"For 'cross_entropy': target has {target.dtype}, but classes must be ints")
    settings = {"ignore_index": ignore_index, "label_smoothing": label_smoothing}
    return operator("cross_entropy", inputs, target, weight, reduction=reduction, **settings)


def nll_loss(
    inputs: Any, target: Any, weight: Any = None, ignore_index: int = -100,
    reduction: str = "mean", label_smoothing: float = 0.0,
) -> Any:  # fmt: skip
    if label_smoothing:
        raise ValueError("For 'nll_loss': aclops has label_smoothing only in cross_entropy")
    return operator(
        "nll_loss", inputs, target, weight, ignore_index=ignore_index, reduction=reduction
    )


def gumbel_softmax(logits: Any, tau: float = 1, hard: bool = False, dim: int = -1) -> Any:
    noise = -F.log(-F.log(uniform(logits.shape, 1e-20, 1.0)))
    soft = F.softmax((logits + F.cast(noise, logits.dtype)) / tau, dim)
    if not hard:
        return soft
    on, off = (F.cast(value, soft.dtype) for value in (1, 0))
    chosen = F.one_hot(F.argmax(soft, dim, int32), soft.shape[dim], on, off, dim % soft.ndim)
    return chosen + (soft - stop_gradient(soft))


__all__ = """adaptive_avg_pool1d adaptive_avg_pool3d adaptive_max_pool1d adaptive_max_pool2d
batch_norm celu conv2d cross_entropy dropout dropout2d dropout3d gelu grid_sample gumbel_softmax
interpolate nll_loss""".split()  # noqa: SIM905
