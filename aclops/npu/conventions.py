"""Where PyTorch gives a result another dtype or layout than aclops does."""

from __future__ import annotations

from functools import lru_cache
from typing import Any

import torch
from torch._prims_common import suggest_memory_format

from aclops.core.view import Shape, dense_strides


def _tensors(operands: tuple[Any, ...]) -> list[Any]:
    return [operand for operand in operands if isinstance(operand, torch.Tensor)]


def has_default_dtype(result: Any, *operands: Any) -> bool:
    """Whether floats were made from integers. For aclops they are always float32."""
    return result.dtype in (torch.float32, torch.complex64) and not any(
        tensor.is_floating_point() or tensor.is_complex() for tensor in _tensors(operands)
    )


def in_default_dtype(*operands: Any) -> list[Any]:
    dtype = torch.get_default_dtype()
    return [x.to(dtype) if isinstance(x, torch.Tensor) else x for x in operands]


@lru_cache(1024)
def _is_row_major(shape: Shape, layouts: tuple[tuple[Shape, Shape], ...]) -> bool:
    """Of two axes, the first operand that is broadcast along neither says which is the outer."""
    strides = [
        (0,) * (len(shape) - len(lengths))
        + tuple(step * (n > 1) for n, step in zip(lengths, steps, strict=True))
        for lengths, steps in layouts
    ]
    axes = [axis for axis, n in enumerate(shape) if n > 1]
    return all(
        next((s[outer] >= s[inner] for s in strides if s[outer] and s[inner]), True)
        for place, outer in enumerate(axes)
        for inner in axes[place + 1 :]
    )


@lru_cache(1024)
def dense_order(shape: Shape, strides: Shape) -> Shape | None:
    """The axes from the slowest to the fastest, unless the layout has gaps or repeats."""
    order = tuple(sorted(range(len(shape)), key=lambda axis: -strides[axis]))
    steps = zip(shape, strides, dense_strides(shape, order), strict=True)
    return order if all(n == 1 or stride == dense for n, stride, dense in steps) else None


def laid_out(result: Any, *operands: Any) -> Any:
    """Contiguous if PyTorch's is, where an operand that is broadcast also has a say."""
    layouts = tuple([(tensor.shape, tensor.stride()) for tensor in _tensors(operands)])
    return result.contiguous() if _is_row_major(result.shape, layouts) else result


def as_images(result: Any, *sources: Any) -> Any:
    """Contiguous, unless a source is channels last. aclops follows any order of the axes."""
    if isinstance(result, tuple):
        return tuple([as_images(part, *sources) for part in result])
    if result.is_contiguous():
        return result
    for source in sources:
        if (memory_format := suggest_memory_format(source)) != torch.contiguous_format:
            return result.contiguous(memory_format=memory_format)
    return result.contiguous()
