"""Operators of `torch.ops.npu` whose fake kernels come from the declarations that they call."""

from __future__ import annotations

import inspect
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
import torch
from torch.utils._pytree import tree_leaves, tree_map_only

import aclops
from aclops.calls.operands import Layout
from aclops.core import dtypes
from aclops.core.nested import leaves, mapped
from aclops.core.status import AclError
from aclops.npu.arrays import TORCH_DTYPES
from aclops.npu.custom.define import Function, dtype_of, kernel, require
from aclops.npu.functions import F

_BY_NAME = {dtype.name: dtype for dtype in dtypes.OF_TENSORS.values()}
_BY_NAME |= {"qint8": dtypes.INT8, "quint8": dtypes.UINT8, "qint32": dtypes.INT32}
_BY_NAME["quint4x2"] = dtypes.INT32  # eight values in each
_OWN_NUMBERS = 256


def _ours(dtype: Any) -> dtypes.DType:
    found = _BY_NAME.get(str(dtype).removeprefix("torch."))
    require(found, f"the dtype {dtype} is not supported")
    assert found
    return found


def code_of(dtype: Any, default: Any = torch.int8) -> int:
    """The aclDataType for a dtype, or for its number in PyTorch or torch_npu."""
    dtype = default if dtype is None else dtype
    if not isinstance(dtype, int) or dtype < _OWN_NUMBERS:
        return _ours(dtype_of(dtype) if isinstance(dtype, int) else dtype).code
    code = dtype - _OWN_NUMBERS
    require(code in dtypes.OF_TENSORS, f"the dtype numbered {dtype} is not supported")
    return dtypes.INT32.code if code == dtypes.INT4.code else code


def viewed_as(tensor: Any, dtype: Any) -> Any:
    """torch_npu passes the small floats as bytes, with their dtype beside them."""
    if tensor is None or dtype is None:
        return tensor
    theirs = getattr(torch, dtypes.OF_TENSORS[code_of(dtype)].name)
    fits = tensor.itemsize == theirs.itemsize
    require(fits, f"a tensor of {tensor.dtype} cannot be taken as one of {theirs}")
    return tensor.view(theirs)


def typed(codes: Any, code: int) -> Any:
    """A result in its format. Those of float4 and E8M0 stay bytes, as in torch_npu."""
    dtype = dtypes.OF_TENSORS[code]
    return codes.view(getattr(torch, dtype.name)) if dtype in dtypes.FLOAT8S else codes


def _hint(size: Any) -> int:
    """Without a guard on a symbolic size."""
    return size if isinstance(size, int) else int(size.node.hint)


def _layouts(name: str, given: Any, length: Callable[[Any], int]) -> Any:
    """The operator's results, if the tensors have these lengths."""

    def blank(tensor: Any) -> Any:
        dtype = _ours(tensor.dtype).numpy
        steps = [_hint(stride) * dtype.itemsize for stride in tensor.stride()]
        memory, shape = np.empty(1, f"V{dtype.itemsize}"), tuple(map(length, tensor.shape))
        return np.lib.stride_tricks.as_strided(memory, shape, steps).view(dtype)

    args, kwargs = tree_map_only(torch.Tensor, blank, given)
    found = aclops.infer(getattr(aclops, name), *args, **kwargs)
    return tuple(found) if isinstance(found, tuple) else found


def _symbolic_shapes(name: str, given: Any, found: Any) -> list[list[Any]] | None:
    """Triples the symbolic sizes, to see which axes of the results are those, or their halves."""
    tensors = [item for item in tree_leaves(given) if isinstance(item, torch.Tensor)]
    symbols = {str(n): n for tensor in tensors for n in tensor.shape if not isinstance(n, int)}
    known = {_hint(size): size for size in symbols.values()}
    if not symbols or len(known) < len(symbols):
        return None
    known = {hint // 2: size // 2 for hint, size in known.items() if hint % 2 == 0} | known
    try:
        tripled = _layouts(name, given, lambda n: n if isinstance(n, int) else 3 * _hint(n))
    except AclError:
        return None
    both = zip(leaves(found), leaves(tripled), strict=True)
    pairs = [list(zip(a.shape, b.shape, strict=True)) for a, b in both]
    if any(n != m and (m != 3 * n or n not in known) for axes in pairs for n, m in axes):
        return None
    return [[n if n == m else known[n] for n, m in axes] for axes in pairs]


class _Inference:
    """Stands for `F`, and computes nothing."""

    def __getattr__(self, name: str) -> Function:
        def infer(*args: Any, **kwargs: Any) -> Any:
            found = _layouts(name, given := (args, kwargs), _hint)
            shapes = _symbolic_shapes(name, given, found)
            each = iter(shapes or [layout.shape for layout in leaves(_layouts(name, given, int))])

            def fake(layout: Layout) -> Any:
                return torch.empty(next(each), dtype=TORCH_DTYPES[layout.dtype], device="meta")

            return mapped(fake, found, Layout)

        return infer


def inferred(schema: str, **settings: Any) -> Callable[[Function], Function]:
    """As `kernel`, for a function whose first parameter gets `F`. It is its own fake kernel.

    Its results must be contiguous. Where one's size is neither that of an argument nor its half,
    `torch.compile` specialises on the sizes.
    """

    def decorate(function: Function) -> Function:
        wanted = list(inspect.signature(function).parameters)[1:]
        keyword = inspect.Parameter.KEYWORD_ONLY
        real, fake = partial(function, F), partial(function, _Inference())
        signature = inspect.Signature([inspect.Parameter(name, keyword) for name in wanted])
        real.__signature__ = fake.__signature__ = signature  # type: ignore[attr-defined]
        kernel(schema, fake, **settings)(real)
        return function

    return decorate
