"""Unpooling: values go back to the places that max pooling took them from."""

from __future__ import annotations

import math
from typing import Any

from aclops.core.dtypes import FLOATS
from aclops.core.node import Node
from aclops.core.view import View
from aclops.ops.checks import require
from aclops.ops.declare import Ints, operator
from aclops.ops.gradients import F, gradient
from aclops.ops.planes import check_lengths, per_axis, spatial_shape
from aclops.ops.pool.extremes import INDEXED, scattered


def _unpool_to(input: View, indices: View, rank: int, output_size: Ints) -> Node:
    spatial_shape(input, rank)
    require(
        len(output_size) == rank,
        f"output_size is {list(output_size)}, but must have {rank} entries",
    )
    check_lengths("output_size", output_size)
    return scattered(input, indices, output_size, input, adds=False)


def _unpool(
    input: View, indices: View, rank: int, kernel_size: Ints, stride: Ints | None, padding: Ints,
    output_size: Ints | None,
) -> Node:  # fmt: skip
    kernels, pads = (
        per_axis("kernel_size", kernel_size, rank),
        per_axis("padding", padding, rank, 0),
    )
    strides = per_axis("stride", stride or kernel_size, rank)
    window = zip(spatial_shape(input, rank), kernels, strides, pads, strict=True)
    usual = tuple((n - 1) * s + k - 2 * p for n, k, s, p in window)
    if output_size is None:
        return _unpool_to(input, indices, rank, usual)
    sizes = output_size[-rank:] if len(output_size) in (input.ndim, rank + 2) else output_size
    require(
        all(abs(n - u) < s for n, u, s in zip(sizes, usual, strides, strict=False)),
        f"output_size is {list(sizes)}, but must be less than a stride from {list(usual)}",
    )
    return _unpool_to(input, indices, rank, sizes)


@operator(dtypes=FLOATS, others=INDEXED)
def max_unpool1d(
    input: View, indices: View, kernel_size: Ints, stride: Ints | None = None,
    padding: Ints = (0,), output_size: Ints | None = None,
) -> Node:  # fmt: skip
    """`max_unpool2d` over the last axis."""
    return _unpool(input, indices, 1, kernel_size, stride, padding, output_size)


@operator(dtypes=FLOATS, others=INDEXED)
def max_unpool2d(
    input: View, indices: View, kernel_size: Ints, stride: Ints | None = None,
    padding: Ints = (0,), output_size: Ints | None = None,
) -> Node:  # fmt: skip
    """Zeros, with each value at its index in a plane.

    Of values with one index, the last stays. An index outside its plane is an error at synchronise.
    """
    return _unpool(input, indices, 2, kernel_size, stride, padding, output_size)


@operator(dtypes=FLOATS, others=INDEXED)
def max_unpool3d(
    input: View, indices: View, kernel_size: Ints, stride: Ints | None = None,
    padding: Ints = (0,), output_size: Ints | None = None,
) -> Node:  # fmt: skip
    """`max_unpool2d` over the last three axes."""
    return _unpool(input, indices, 3, kernel_size, stride, padding, output_size)


@operator("MaxUnpool2d(self, indices, outputSize, out)", dtypes=FLOATS, others=INDEXED)
def _max_unpool2d(input: View, indices: View, output_size: Ints) -> Node:
    """`max_unpool2d` to planes of a given size."""
    return _unpool_to(input, indices, 2, output_size)


@operator(
    "MaxUnpool3d(self, indices, outputSize, stride, padding, out)", dtypes=FLOATS, others=INDEXED
)
def _max_unpool3d(
    input: View, indices: View, output_size: Ints, stride: Ints, padding: Ints
) -> Node:
    """`max_unpool3d` to a given size. As in PyTorch, stride and padding are only checked."""
    per_axis("stride", stride, 3)
    per_axis("padding", padding, 3, 0)
    return _unpool_to(input, indices, 3, output_size)


def _gathered(g: Any, indices: Any, rank: int) -> Any:
    planes, places = (t.reshape(*t.shape[:-rank], math.prod(t.shape[-rank:])) for t in (g, indices))
    return F.gather(planes, -1, places).reshape(indices.shape)


gradient(max_unpool1d, input=lambda g, indices: _gathered(g, indices, 1))
gradient(max_unpool2d, input=lambda g, indices: _gathered(g, indices, 2))
gradient(max_unpool3d, input=lambda g, indices: _gathered(g, indices, 3))
