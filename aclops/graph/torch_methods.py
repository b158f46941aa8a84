"""The methods of `torch.Tensor`, on traced tensors. Where NumPy takes the same call, it wins."""

from __future__ import annotations

import itertools
import opcode
import sys
from collections.abc import Callable, Mapping, Sequence
from functools import cache, partial
from types import FrameType
from typing import Any

from aclops.calls.convert import to_int
from aclops.composite import create, views
from aclops.composite.catalogue import ALIASES, COMPOSITES
from aclops.composite.conversions import converting
from aclops.composite.declare import axis, integers
from aclops.core.tracing import F, is_traced
from aclops.ops._registry import MODULES
from aclops.ops.checks import require

Method = Callable[..., Any]
_KEYWORDS = {"dim", "dim1", "dim2", "keepdim", "unbiased", "start_dim", "end_dim", "descending"}
_DTYPES = {
    "float": "float32", "double": "float64", "half": "float16", "bfloat16": "bfloat16",
    "long": "int64", "int": "int32", "short": "int16", "char": "int8", "byte": "uint8",
    "bool": "bool", "cfloat": "complex64", "cdouble": "complex128",
}  # fmt: skip


def is_called(frame: FrameType) -> bool:
    """Whether the frame loads an attribute to call it, as in `x.size()`, and not `x.size`."""
    operation, argument = frame.f_code.co_code[frame.f_lasti : frame.f_lasti + 2]
    if sys.version_info < (3, 12):
        return opcode.opname[operation] == "LOAD_METHOD"
    return opcode.opname[operation] == "LOAD_ATTR" and argument & 1 == 1


def size_of(x: Any, dim: Any = None) -> Any:
    require(dim is None or x.ndim, "a 0-d tensor has no axis")
    return x.shape if dim is None else x.shape[axis(x, dim)]


def _is_integer(item: Any) -> bool:
    return hasattr(type(item), "__index__") and not isinstance(item, type)


def is_torch_call(name: str, arguments: Sequence[Any], keywords: Mapping[str, Any]) -> bool:
    """For a name that both libraries have: whether NumPy would refuse these arguments."""
    if _KEYWORDS & keywords.keys():
        return True
    if name in ("view", "flatten"):
        first = [*arguments, None][0]
        return all(map(_is_integer, first if isinstance(first, tuple | list) else [first]))
    return len(arguments) == 2 and type(arguments[1]) is bool  # keepdim, where NumPy has no flag


def _to(x: Any, dtype: Any, *, copy: bool = False) -> Any:
    dtype = dtype.dtype if is_traced(dtype) else dtype
    result = F.cast(x, dtype)
    return x if result.dtype == x.dtype and not copy else result


def _view(x: Any, *shape: Any) -> Any:
    result = views.reshape(x, integers(shape, "shape"))
    is_view = x._view.can_reshape(result.shape)
    require(is_view, f"the strides of shape {x.shape} allow no view of {result.shape}: use reshape")
    return result


def _split(x: Any, split_size: Any, dim: Any = 0) -> Any:
    length = x.shape[dim := axis(x, dim)]
    if isinstance(split_size, tuple | list):
        sizes = [to_int(size, "split_size") for size in split_size]
        is_whole = sum(sizes) == length and min(sizes, default=0) >= 0
        require(is_whole, f"split_size is {sizes}, but the axis has length {length}")
        return views.cut(x, dim, [0, *itertools.accumulate(sizes)])
    require((size := to_int(split_size, "split_size")) > 0, "split_size must be positive")
    return views.cut(x, dim, [*range(0, max(length, 1), size), length])


def _unfold(x: Any, dimension: Any, size: Any, step: Any) -> Any:
    length, size, step = (
        x.shape[dim := axis(x, dimension)],
        to_int(size, "size"),
        to_int(step, "step"),
    )
    require(
        0 <= size <= length and step > 0, f"no windows of {size} in steps of {step} fit {length}"
    )
    starts = F.arange(0, length - size + 1, step)
    windows = F.index_select(x, dim, (starts[:, None] + F.arange(size)).ravel())
    return views.movedim(views.unflatten(windows, dim, [len(starts), size]), dim + 1, -1)


def _spread(
    name: str, x: Any, dim: Any = None, unbiased: Any = None, keepdim: bool = False, **more: Any
) -> Any:
    more |= {} if unbiased is None else {"correction": int(unbiased)}
    return getattr(F, name)(x, dim, keepdim=keepdim, **more)


def _new(maker: str, x: Any, *given: Any, dtype: Any = None) -> Any:
    return getattr(create, maker)(*given, dtype=x.dtype if dtype is None else dtype)


def _assigned(x: Any, value: Any) -> Any:
    x[...] = value
    return x


# Those that differ from the function of that name, or that have none.
_METHODS: dict[str, Method] = {
    **{name: partial(_to, dtype=dtype) for name, dtype in _DTYPES.items()},
    **{f"new_{name}": partial(_new, name) for name in ("zeros", "ones", "empty", "full")},
    **{name: partial(_spread, name) for name in ("var", "std")},
    **dict.fromkeys(("to", "type", "type_as"), _to),
    **dict.fromkeys(("fill_", "copy_"), _assigned),
    "zero_": lambda x: _assigned(x, 0),
    "view": _view,
    "view_as": lambda x, other: _view(x, other.shape),
    "reshape_as": lambda x, other: views.reshape(x, other.shape),
    "expand": lambda x, *size: views.broadcast_to(x, size),
    "expand_as": lambda x, other: views.broadcast_to(x, other.shape),
    "permute": lambda x, *dims: x.transpose(integers(dims, "dims")),
    "contiguous": lambda x: x if x._view.is_contiguous else x.copy(),
    "is_contiguous": lambda x: x._view.is_contiguous,
    "is_floating_point": lambda x: x._view.dtype.is_float,
    "is_complex": lambda x: x._view.dtype.is_complex,
    "dim": lambda x: x.ndim,
    "element_size": lambda x: x.itemsize,
    "split": _split,
    "unfold": _unfold,
    "flip": lambda x, *dims: F.flip(x, integers(dims, "dims")),
    "tile": lambda x, *dims: converting("tile")(x, dims),
    "where": lambda x, condition, other: F.where(condition, x, other),
}


@cache
def _functions() -> frozenset[str]:
    return frozenset(n for n in " ".join(MODULES.values()).split() if not n.startswith("aclnn"))


def names() -> list[str]:
    return [*_METHODS, *ALIASES, *COMPOSITES, *_functions()]


def _in_place(function: Method, x: Any, /, *arguments: Any, **keywords: Any) -> Any:
    result = function(x, *arguments, **keywords)
    if result.dtype.kind != "b" and result.dtype != x.dtype:  # `out=` refuses a lower kind
        return F.mul(result, 1, out=x)
    return _assigned(x, result)


def method(name: str) -> Method | None:
    """A function whose first argument is the tensor."""
    name = ALIASES.get(name, name)
    if name in _METHODS:
        return _METHODS[name]
    if name in COMPOSITES:
        return converting(name)
    if name in _functions():
        return getattr(F, name)  # type: ignore[no-any-return]
    plain = method(name[:-1]) if name.endswith("_") else None
    is_view = (found := COMPOSITES.get(ALIASES.get(name[:-1], name[:-1]))) and found.is_view
    return partial(_in_place, plain) if plain and not is_view else None
