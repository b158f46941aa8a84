"""Padding. A list of widths has a pair for each axis, from the last; negative ones crop."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Any

from aclops.core.dtypes import INEXACT, NUMBERS
from aclops.core.literals import literal
from aclops.core.node import Node, Result
from aclops.core.plan import Plan
from aclops.core.view import Shape, View
from aclops.kernels.elementwise.concat import Piece, copy_pieces
from aclops.kernels.indexing.pad_backward import fold_borders
from aclops.ops.checks import check_rank, check_shape, require, same_dtype
from aclops.ops.declare import Ints, Scalar, operator
from aclops.ops.gradients import F, gradient
from aclops.ops.pointwise import fitting
from aclops.ops.shape.copies import like

# The widths before and after, for every axis.
Widths = Sequence[tuple[int, int]]

_BACKWARD = "(grad_output, self=input, padding, grad_input: Out)"


def widths_of(input: View, pad: Ints) -> Widths:
    require(
        len(pad) % 2 == 0 and len(pad) <= 2 * input.ndim,
        f"the padding is {list(pad)}, but must be at most {input.ndim} pairs",
    )
    pairs = list(zip(pad[::2], pad[1::2], strict=True))
    return [(0, 0)] * (input.ndim - len(pairs)) + pairs[::-1]


def _shape(input: View, widths: Widths) -> Shape:
    return tuple(n + sum(pair) for n, pair in zip(input.shape, widths, strict=True))


def _runs(n: int, before: int, after: int) -> Iterator[tuple[int, int, int]]:
    """The side (-1, 0 or 1), start and length of each run, counted from the input's start."""
    for side, start, stop in ((0, 0, n), (-1, -before, 0), (1, n, n + after)):
        start, stop = max(start, -before), min(stop, n + after)
        if start < stop:
            yield side, start, stop - start


def _extended(source: View, axis: int, side: int, start: int, length: int, mode: str) -> View:
    """A run of `source`, which goes on beyond its ends."""
    n = source.shape[axis]
    if not side or mode == "circular":
        return source.narrow(axis, start - side * n, length)
    edge = 0 if side < 0 else n - 1
    if mode in ("reflect", "symmetric"):
        return source.narrow(axis, 2 * edge - start + side * (mode == "symmetric"), length, -1)
    return source.narrow(axis, edge, length, 0)


def padded(input: View, widths: Widths, mode: str, value: View | None = None) -> Node:
    def lower(plan: Plan, out: View) -> None:
        pieces: list[Piece] = [(out, input)]
        borders: list[Piece] = []
        for axis, (before, after) in enumerate(widths):
            whole, pieces = pieces, []
            for target, source in whole:
                for side, start, length in _runs(input.shape[axis], before, after):
                    part = target.narrow(axis, start + before, length)
                    if side and value:
                        borders.append((part, value))
                    else:
                        pieces.append((part, _extended(source, axis, side, start, length, mode)))
        copy_pieces(plan, pieces + borders, out, "pad")

    checks = fitting(input.dtype, value) if value else []
    return Node([replace(like(input), shape=_shape(input, widths))], lower, checks=checks)


@operator("ConstantPadNd(self, pad, value, out)")
def constant_pad_nd(input: View, pad: Ints, value: Scalar = 0) -> Node:
    """Pads with a number."""
    widths = widths_of(input, pad)
    for n, (before, after) in zip(input.shape, widths, strict=True):
        cropped = -min(before, 0) - min(after, 0)
        require(cropped <= n, f"pad is {list(pad)}, which crops {cropped} from an axis of {n}")
    return padded(input, widths, "constant", value)


def _image_widths(input: View, padding: Ints, axes: int, mode: str) -> Widths:
    """For `axes` axes after the channels, and perhaps a batch."""
    given = f"padding is {list(padding)}"
    require(len(padding) == 2 * axes, f"{given}, but must have {2 * axes} entries")
    check_rank(input, axes + 1, axes + 2)
    require(
        all(input.shape[-axes - 1 :]),
        f"{input.name} has shape {input.shape}, but only its batch may be empty",
    )
    widths = widths_of(input, padding)
    for n, pair in zip(input.shape[-axes:], widths[-axes:], strict=True):
        most = {"reflect": n - 1, "circular": n}.get(mode, max(pair))
        require(max(pair) <= most, f"{given}, but must be at most {most} for an axis of {n}")
        require(n + sum(pair) > 0, f"{given}, which leaves nothing of an axis of {n}")
    return widths


def _pad_image(input: View, padding: Ints, axes: int, mode: str) -> Node:
    return padded(input, _image_widths(input, padding, axes, mode), mode)


def _gradient(grad_output: View, input: View, padding: Ints, axes: int, mode: str) -> Node:
    widths = _image_widths(input, padding, axes, mode)
    same_dtype(input, grad_output)
    check_shape(grad_output, _shape(input, widths))

    def lower(plan: Plan, out: View) -> None:
        fold_borders(plan, out, grad_output, widths[-axes:], reflects=mode == "reflect")

    return Node([Result(input.shape, input.dtype)], lower)


@operator()
def pad(input: View, pad: Ints, mode: str = "constant", value: Scalar | None = None) -> Node:
    """Pads in the mode "constant", "reflect", "replicate" or "circular", which does not crop."""
    if mode == "constant":
        return constant_pad_nd(input, pad, value or literal(0))
    modes = "reflect", "replicate", "circular"
    require(mode in modes, f"mode is {mode!r}, but must be 'constant' or one of {modes}")
    require(value is None, f"mode is {mode!r}, which takes no value")
    require(len(pad) in (2, 4, 6), f"pad is {list(pad)}, but must be one, two or three pairs")
    require(mode != "circular" or min(pad) >= 0, f"pad is {list(pad)}, but must not be negative")
    return _pad_image(input, pad, len(pad) // 2, mode)


@operator("ReflectionPad1d(self, padding, out)", dtypes=NUMBERS)
def reflection_pad1d(input: View, padding: Ints) -> Node:
    """Pads the last axis with mirror images."""
    return _pad_image(input, padding, 1, "reflect")


@operator("ReflectionPad2d(self, padding, out)", dtypes=NUMBERS)
def reflection_pad2d(input: View, padding: Ints) -> Node:
    """Pads the last two axes with mirror images."""
    return _pad_image(input, padding, 2, "reflect")


@operator("ReflectionPad3d(self, padding, out)", dtypes=NUMBERS)
def reflection_pad3d(input: View, padding: Ints) -> Node:
    """Pads the last three axes with mirror images."""
    return _pad_image(input, padding, 3, "reflect")


@operator("ReplicationPad1d(self, padding, out)", dtypes=NUMBERS)
def replication_pad1d(input: View, padding: Ints) -> Node:
    """Pads the last axis with copies of the edge."""
    return _pad_image(input, padding, 1, "replicate")


@operator("ReplicationPad2d(self, padding, out)", dtypes=NUMBERS)
def replication_pad2d(input: View, padding: Ints) -> Node:
    """Pads the last two axes with copies of the edge."""
    return _pad_image(input, padding, 2, "replicate")


@operator("ReplicationPad3d(self, padding, out)", dtypes=NUMBERS)
def replication_pad3d(input: View, padding: Ints) -> Node:
    """Pads the last three axes with copies of the edge."""
    return _pad_image(input, padding, 3, "replicate")


@operator(f"ReflectionPad1dBackward{_BACKWARD}", dtypes=INEXACT)
def reflection_pad1d_backward(grad_output: View, input: View, padding: Ints) -> Node:
    """The gradient of `reflection_pad1d`."""
    return _gradient(grad_output, input, padding, 1, "reflect")


@operator(f"ReflectionPad2dBackward{_BACKWARD}", dtypes=INEXACT)
def reflection_pad2d_backward(grad_output: View, input: View, padding: Ints) -> Node:
    """The gradient of `reflection_pad2d`."""
    return _gradient(grad_output, input, padding, 2, "reflect")


@operator(f"ReflectionPad3dBackward{_BACKWARD}", dtypes=INEXACT)
def reflection_pad3d_backward(grad_output: View, input: View, padding: Ints) -> Node:
    """The gradient of `reflection_pad3d`."""
    return _gradient(grad_output, input, padding, 3, "reflect")


@operator(f"ReplicationPad1dBackward{_BACKWARD}", dtypes=INEXACT)
def replication_pad1d_backward(grad_output: View, input: View, padding: Ints) -> Node:
    """The gradient of `replication_pad1d`."""
    return _gradient(grad_output, input, padding, 1, "replicate")


@operator(f"ReplicationPad2dBackward{_BACKWARD}", dtypes=INEXACT)
def replication_pad2d_backward(grad_output: View, input: View, padding: Ints) -> Node:
    """The gradient of `replication_pad2d`."""
    return _gradient(grad_output, input, padding, 2, "replicate")


@operator(f"ReplicationPad3dBackward{_BACKWARD}", dtypes=INEXACT)
def replication_pad3d_backward(grad_output: View, input: View, padding: Ints) -> Node:
    """The gradient of `replication_pad3d`."""
    return _gradient(grad_output, input, padding, 3, "replicate")


def _pad_gradient(g: Any, input: Any, pad: Ints, mode: str) -> Any:
    if mode == "constant":
        return F.constant_pad_nd(g, [-width for width in pad])
    if mode != "circular":
        kind = "reflection" if mode == "reflect" else "replication"
        return getattr(F, f"{kind}_pad{len(pad) // 2}d_backward")(g, input, pad)
    g = g.astype("float32") if g.dtype.itemsize == 2 else g  # the sums are rounded once
    for k, n in enumerate(input.shape[::-1][: len(pad) // 2]):
        before, after = pad[2 * k : 2 * k + 2]
        shifts = [0, *[-n] * (before > 0), *[n] * (after > 0)]
        first, *rest = (F.constant_pad_nd(g, (0, 0) * k + (-before - s, s - after)) for s in shifts)
        g = sum(rest, first)
    return g


gradient(pad, input=_pad_gradient)
gradient(constant_pad_nd, input=lambda g, pad: _pad_gradient(g, None, pad, "constant"))
for _infer in (reflection_pad1d, reflection_pad2d, reflection_pad3d):
    gradient(_infer, input=lambda g, input, padding: _pad_gradient(g, input, padding, "reflect"))
for _infer in (replication_pad1d, replication_pad2d, replication_pad3d):
    gradient(_infer, input=lambda g, input, padding: _pad_gradient(g, input, padding, "replicate"))
