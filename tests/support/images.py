"""Batches of images, and references for operators on them."""

import ctypes
import mmap

import numpy as np
import torch


def channels_last(array):
    """The same values, with axis 1 innermost in memory."""
    return np.moveaxis(np.ascontiguousarray(np.moveaxis(array, 1, -1)), -1, 1)


def fenced(array, at_end=True):
    """A copy of a dense array that ends, or starts, at a page which faults when touched."""
    page = mmap.PAGESIZE
    size = -(-array.nbytes // page) * page
    memory = np.frombuffer(mmap.mmap(-1, size + 2 * page), np.uint8)
    for start in (0, page + size):
        address, length = ctypes.c_void_p(memory.ctypes.data + start), ctypes.c_size_t(page)
        assert ctypes.CDLL(None).mprotect(address, length, 0) == 0
    start = page + (size - array.nbytes) * at_end
    copy = np.ndarray(array.shape, array.dtype, memory, start, array.strides)
    copy[...] = array
    return copy


def _widen(item):
    is_half = isinstance(item, torch.Tensor) and item.dtype in (torch.float16, torch.bfloat16)
    return item.float() if is_half else item


def rounded_once(function):
    """`function`, computing 16-bit floats in float32."""

    def reference(first, *rest, **keywords):
        results = function(_widen(first), *map(_widen, rest), **keywords)
        if isinstance(results, torch.Tensor):
            return results.to(first.dtype)
        return tuple(r.to(first.dtype) if r.is_floating_point() else r for r in results)

    return reference


def gradient(forward):
    """`(grad_output, input, *settings)` gives autograd's gradient of `forward`."""

    def backward(grad, x, *settings, **keywords):
        x = x.clone().requires_grad_()
        return torch.autograd.grad(forward(x, *settings, **keywords), x, grad)[0]

    return rounded_once(backward)
