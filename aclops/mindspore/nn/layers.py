"""BatchNorm, LayerNorm, LRN, Dropout*, Pad, MirrorPad, Padding, Flatten and EmbeddingLookup."""

from __future__ import annotations

import math
from typing import Any

import numpy as np

import aclops
from aclops.mindspore.framework.attributes import (
    boolean,
    integer,
    natural,
    number,
    one_of,
    positive,
    several,
    tensor,
    within,
    wrong_value,
)
from aclops.mindspore.framework.primitive import Builtin, attribute
from aclops.ops.conventions import TO_NCHW, TO_NHWC

SECTION = "Neural network"
_FRACTION, _PAIRS = within(number, 0, 1, "(]"), several(several(natural, 2))


class BatchNorm(Builtin):
    """Normalises each channel. Training updates `mean` and `variance` in place. The last four
    results, which MindSpore leaves to the device, are vectors of zeros."""

    is_training = attribute(boolean, False)
    epsilon = attribute(_FRACTION, 1e-5)
    momentum = attribute(within(number, 0, 1), 0.1)
    data_format = attribute(one_of("NCHW", "NHWC"), "NCHW")

    def _compute(self, input_x: Any, scale: Any, bias: Any, mean: Any, variance: Any) -> Any:
        is_last = self.data_format == "NHWC" and tensor(input_x, "input_x", (), 2, 4).ndim == 4
        out: Any = aclops.native_batch_norm(
            input_x.transpose(TO_NCHW) if is_last else input_x, scale, bias, mean, variance,
            self.is_training, self.momentum, self.epsilon,
        )  # fmt: skip
        out, spares = out[0] if self.is_training else out, np.zeros((4, *scale.shape), scale.dtype)
        return out.transpose(TO_NHWC) if is_last else out, *spares


class LayerNorm(Builtin):
    """Normalises the axes from `begin_norm_axis` on. It also gives their mean and their biased
    variance, which are float32 for 16-bit floats."""

    begin_norm_axis = attribute(integer, 1)
    begin_params_axis = attribute(integer, 1)
    epsilon = attribute(within(number, 0), 1e-7)

    def _compute(self, input_x: Any, gamma: Any, beta: Any) -> Any:
        shape, rank = input_x.shape, input_x.ndim
        if not (-rank <= self.begin_norm_axis < rank and -rank <= self.begin_params_axis < rank):
            raise ValueError("begin_norm_axis and begin_params_axis must be axes of input_x")
        if gamma.shape != shape[self.begin_params_axis :]:
            raise ValueError(f"gamma must have shape {shape[self.begin_params_axis :]}")
        normalized = shape[self.begin_norm_axis :]
        return tuple(aclops.layer_norm_moments(input_x, normalized, gamma, beta, self.epsilon))


class LRN(Builtin):
    """Divides by `(bias + alpha * s) ** beta`, where s sums the squares of the channels within
    `depth_radius`. As in MindSpore's kernel, `alpha` is not divided by their number."""

    depth_radius = attribute(natural, 5)
    bias = attribute(number, 1.0)
    alpha = attribute(number, 1.0)
    beta = attribute(number, 0.5)
    norm_region = attribute(one_of("ACROSS_CHANNELS"), "ACROSS_CHANNELS")

    def _compute(self, x: Any) -> Any:
        size = 2 * self.depth_radius + 1
        x = tensor(x, "x", (), 4)
        return aclops.local_response_norm(x, size, self.alpha * size, self.beta, self.bias)


class Dropout(Builtin):
    """Keeps each element with probability `keep_prob`, scaled up, and gives a bool mask of those.
    Seeds that are not both 0 fix the sequence of masks, which is not MindSpore's."""

    keep_prob = attribute(_FRACTION, 0.5)
    Seed0 = attribute(integer, 0)
    Seed1 = attribute(integer, 0)

    def _prepare(self) -> None:
        seed = ((self.Seed0 << 32) + self.Seed1) % (1 << 64)
        self._seed = seed if self.Seed0 or self.Seed1 else None

    def _compute(self, x: Any) -> Any:
        return tuple(aclops.noise_dropout(x, self.keep_prob, generator=self._generator))


class Dropout2D(Builtin):
    """`Dropout` of whole channels of (N, C, H, W). The mask has the shape of `x`."""

    keep_prob = attribute(within(number, 0, 1), 0.5)
    _axes = 2

    def _compute(self, x: Any) -> Any:
        x = tensor(x, "x", (), self._axes + 2)
        return tuple(aclops.noise_dropout(x, self.keep_prob, self._axes))


class Dropout3D(Dropout2D):
    """`Dropout` of whole channels of (N, C, D, H, W). The mask has the shape of `x`."""

    _axes = 3


class Flatten(Builtin):
    """A copy with all axes but the first joined."""

    def _compute(self, input_x: Any) -> Any:
        if not (shape := input_x.shape):
            raise ValueError("input_x must have rank 1 or more")
        return aclops.expand(input_x, shape).reshape(shape[0], math.prod(shape[1:]))


def _widths(pairs: Any, x: Any) -> tuple[int, ...]:
    """As aclops lists them: from the last axis."""
    if len(pairs) != x.ndim:
        raise wrong_value("paddings", pairs, f"a pair for each of {x.ndim} axes")
    return sum(pairs[::-1], ())


class Pad(Builtin):
    """Pads with zeros. `paddings` has a pair (before, after) for each axis."""

    paddings = attribute(_PAIRS)

    def _compute(self, input_x: Any) -> Any:
        return aclops.constant_pad_nd(input_x, _widths(self.paddings, input_x))


class MirrorPad(Builtin):
    """Pads up to five axes with mirror images. In a compiled function, `paddings` must be a
    constant and not an argument."""

    mode = attribute(one_of("REFLECT", "SYMMETRIC"), "REFLECT")

    def _compute(self, input_x: Any, paddings: Any) -> Any:
        if type(paddings) is np.ndarray and paddings.dtype.kind == "i" and paddings.ndim == 2:
            pairs = list(map(tuple, paddings.tolist()))
            if paddings.shape[1] != 2:
                raise wrong_value("paddings", pairs, "a list of pairs")
        else:
            pairs = _PAIRS(paddings.tolist() if hasattr(paddings, "ndim") else paddings, "paddings")
        return aclops.mirror_pad(input_x, _widths(pairs, input_x), self.mode == "SYMMETRIC")


class Padding(Builtin):
    """Extends a last axis of length 1 with zeros, to `pad_dim_size`."""

    pad_dim_size = attribute(positive, 8)

    def _compute(self, x: Any) -> Any:
        if x.ndim < 2 or x.shape[-1] != 1:
            raise ValueError("x must have rank 2 or more, and a last axis of length 1")
        return aclops.constant_pad_nd(x, (0, self.pad_dim_size - 1))


class EmbeddingLookup(Builtin):
    """The rows `input_indices - offset` of `input_params`, with zeros where there is none."""

    def _compute(self, input_params: Any, input_indices: Any, offset: Any) -> Any:
        return aclops.embedding_lookup(input_params, input_indices, offset)
