"""Type promotion and broadcasting, by PyTorch's rules."""

from __future__ import annotations

from functools import reduce

from aclops.core.dtypes import BOOL, COMPLEX64, FLOAT32, INT64, DType, sized
from aclops.core.status import invalid
from aclops.core.view import Shape, View


def promote(a: DType, b: DType) -> DType:
    """The common type of two tensors."""
    if a is b:
        return a
    low, high = sorted((a, b), key=lambda dtype: (dtype.rung, dtype.size))
    if not high.is_float and any(dtype.kind == "u" and dtype.size > 1 for dtype in (a, b)):
        raise invalid(f"{a.acl_name} and {b.acl_name} have no common type")
    if high.is_complex:
        return sized("c", max(high.size, 2 * low.size)) if low.is_float else high
    if low.rung < high.rung:
        return high
    if high.is_float:
        return FLOAT32 if low.size == high.size else high
    return sized("i", 2) if low.size == high.size else high


def result_type(*operands: View) -> DType:
    """The common type of operands: a 0-d tensor or a scalar counts only on a higher rung."""
    defaults = (BOOL, INT64, FLOAT32, COMPLEX64)
    classes = (
        [defaults[view.dtype.rung] for view in operands if view.is_scalar],
        [view.dtype for view in operands if not view.is_scalar and not view.shape],
        [view.dtype for view in operands if view.shape],
    )
    return reduce(_outrank, (reduce(promote, dtypes) for dtypes in classes if dtypes))


def _outrank(weak: DType, strong: DType) -> DType:
    if weak.rung <= strong.rung:
        return strong
    return promote(strong, COMPLEX64) if strong.is_float else weak


def inexact(dtype: DType) -> DType:
    """The type of a function with real values, such as a cosine, of `dtype`."""
    return dtype if dtype.kind in "fc" else FLOAT32


def broadcast(*operands: View) -> Shape:
    """The shape that all the operands expand to."""
    shape = [1] * max((view.ndim for view in operands), default=0)
    for view in operands:
        for axis, length in enumerate(view.shape, len(shape) - view.ndim):
            if shape[axis] == 1:
                shape[axis] = length
            elif length not in (1, shape[axis]):
                shapes = ", ".join(f"{v.name} {v.shape}" for v in operands if not v.is_scalar)
                raise invalid(f"the shapes do not broadcast: {shapes}")
    return tuple(shape)
