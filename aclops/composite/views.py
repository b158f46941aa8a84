"""Views, which share the memory of their input."""

from __future__ import annotations

import itertools
import math
from collections.abc import Sequence
from functools import cache
from typing import Any

import numpy as np

from aclops.calls import python_api
from aclops.calls.convert import to_int
from aclops.composite.declare import Tensor, axis, integers, view
from aclops.core.status import invalid
from aclops.core.tracing import current
from aclops.core.view import MAX_RANK
from aclops.ops.catalogue import find
from aclops.ops.checks import axes_of, require


@cache
def _cast() -> Any:
    form = find("cast")
    assert form
    return python_api.function(form)


def _along(x: Tensor, dim: int, key: Any) -> Tensor:
    return x[(*[slice(None)] * dim, key, ...)]


def cut(x: Tensor, dim: int, edges: Sequence[int]) -> tuple[Tensor, ...]:
    return tuple(_along(x, dim, slice(*pair)) for pair in itertools.pairwise(edges))


@view
def reshape(input: Tensor, shape: Any) -> Tensor:
    """With another shape, in which one length may be -1. A copy if the strides allow no view."""
    lengths = integers(shape, "shape")
    known = math.prod(n for n in lengths if n != -1)
    if lengths.count(-1) == 1 and known > 0:
        lengths[lengths.index(-1)] = input.size // known
    fits = min(lengths, default=0) >= 0 and math.prod(lengths) == input.size
    require(fits, f"cannot reshape a tensor of shape {input.shape} to {shape}")
    require(len(lengths) <= MAX_RANK, f"the rank would be {len(lengths)}; the limit is {MAX_RANK}")
    if not isinstance(input, np.ndarray):
        return input.reshape(lengths)
    try:
        return np.reshape(input, lengths, copy=False)
    except ValueError:
        return _cast()(input, input.dtype, out=np.empty_like(input, order="C")).reshape(lengths)


@view
def flatten(input: Tensor, start_dim: int = 0, end_dim: int = -1) -> Tensor:
    """With the axes from `start_dim` to `end_dim` merged, as by `reshape`."""
    first, last = axis(input, start_dim, "start_dim"), axis(input, end_dim, "end_dim") + 1
    require(first < last, f"start_dim is {start_dim}, which comes after end_dim, {end_dim}")
    shape = input.shape
    return reshape(input, [*shape[:first], math.prod(shape[first:last]), *shape[last:]])


@view
def ravel(input: Tensor) -> Tensor:
    """With one axis, as by `reshape`."""
    return flatten(input)


@view
def unflatten(input: Tensor, dim: int, sizes: Any) -> Tensor:
    """With one axis cut into several."""
    dim, shape = axis(input, dim), input.shape
    return reshape(input, [*shape[:dim], *integers(sizes, "sizes"), *shape[dim + 1 :]])


@view
def squeeze(input: Tensor, dim: Any = None) -> Tensor:
    """Without the axes of length 1: all of them, or those among `dim`."""
    axes = range(input.ndim) if dim is None else axes_of(integers(dim, "dim"), input.ndim, "dim")
    return reshape(input, [n for k, n in enumerate(input.shape) if n != 1 or k not in axes])


@view
def unsqueeze(input: Tensor, dim: int) -> Tensor:
    """With a new axis of length 1."""
    dim = axis(input, dim, extra=1)
    return reshape(input, [*input.shape[:dim], 1, *input.shape[dim:]])


@view
def transpose(input: Tensor, dim0: int, dim1: int) -> Tensor:
    """With two axes swapped."""
    a, b = axis(input, dim0, "dim0"), axis(input, dim1, "dim1")
    return input.swapaxes(a, b) if input.ndim else input


@view
def t(input: Tensor) -> Tensor:
    """The transpose of a matrix. A vector or a number stays as it is."""
    require(input.ndim <= 2, f"input has shape {input.shape}, but must have at most 2 axes")
    return input.T


@view
def movedim(input: Tensor, source: Any, destination: Any) -> Tensor:
    """With the axes `source` at the places `destination`."""
    old = axes_of(integers(source, "source"), input.ndim, "source")
    new = axes_of(integers(destination, "destination"), input.ndim, "destination")
    require(len(old) == len(new), f"source has {len(old)} axes, but destination has {len(new)}")
    rest, moved = (k for k in range(input.ndim) if k not in old), dict(zip(new, old, strict=True))
    return input.transpose([moved[k] if k in moved else next(rest) for k in range(input.ndim)])


def _first(input: Tensor, dim: Any, place: Any, name: str, length: int) -> tuple[int, int]:
    """The axis, and the start of so many elements that lie on it."""
    require(input.ndim, "input has no axis")
    dim, start = axis(input, dim), to_int(place, name)
    start += input.shape[dim] * (start < 0)
    fits = 0 <= start <= start + length <= input.shape[dim]
    require(fits, f"{length} from {name} {place} leave axis {dim} of shape {input.shape}")
    return dim, start


@view
def narrow(input: Tensor, dim: int, start: int, length: int) -> Tensor:
    """A range of one axis."""
    dim, start = _first(input, dim, start, "start", length := to_int(length, "length"))
    return _along(input, dim, slice(start, start + length))


@view
def select(input: Tensor, dim: int, index: int) -> Tensor:
    """One place on an axis, without that axis."""
    return _along(input, *_first(input, dim, index, "index", 1))


@view
def unbind(input: Tensor, dim: int = 0) -> tuple[Tensor, ...]:
    """Each place on an axis."""
    dim, _ = _first(input, dim, 0, "index", 0)
    return tuple(_along(input, dim, k) for k in range(input.shape[dim]))


@view
def chunk(input: Tensor, chunks: int, dim: int = 0) -> tuple[Tensor, ...]:
    """At most so many parts, all of one length but the last."""
    (dim, _), count = _first(input, dim, 0, "index", 0), to_int(chunks, "chunks")
    require(count > 0, f"chunks is {count}, but must be positive")
    length = input.shape[dim]
    starts = range(0, length, -(-length // count)) if length else [0] * count
    return cut(input, dim, [*starts, length])


@view
def tensor_split(input: Tensor, indices_or_sections: Any, dim: int = 0) -> tuple[Tensor, ...]:
    """Parts that start at those indices, or so many of near-equal length."""
    dim, _ = _first(input, dim, 0, "index", 0)
    length, name = input.shape[dim], "indices_or_sections"
    if isinstance(indices_or_sections, tuple | list):
        return cut(input, dim, [0, *(to_int(k, name) for k in indices_or_sections), length])
    count = to_int(indices_or_sections, name)
    require(count > 0, f"{name} is {count}, but must be positive")
    share, rest = divmod(length, count)
    return cut(input, dim, [k * share + min(k, rest) for k in range(count + 1)])


def _evenly(input: Tensor, parts: Any, dim: int, rank: int) -> tuple[Tensor, ...]:
    require(input.ndim >= rank, f"input has shape {input.shape}, but needs {rank} axes or more")
    found = tensor_split(input, parts, dim)
    is_even = isinstance(parts, tuple | list) or found[0].shape == found[-1].shape
    require(is_even, f"{parts} parts do not divide axis {dim} of shape {input.shape}")
    return found


@view
def hsplit(input: Tensor, indices_or_sections: Any) -> tuple[Tensor, ...]:
    """`tensor_split` of the columns, into equal parts."""
    return _evenly(input, indices_or_sections, int(input.ndim > 1), 1)


@view
def vsplit(input: Tensor, indices_or_sections: Any) -> tuple[Tensor, ...]:
    """`tensor_split` of the rows, into equal parts."""
    return _evenly(input, indices_or_sections, 0, 2)


@view
def dsplit(input: Tensor, indices_or_sections: Any) -> tuple[Tensor, ...]:
    """`tensor_split` of the third axis, into equal parts."""
    return _evenly(input, indices_or_sections, 2, 3)


def common_shape(*shapes: Sequence[int]) -> tuple[int, ...]:
    try:
        return np.broadcast_shapes(*shapes)
    except ValueError:
        raise invalid(f"the shapes {', '.join(map(str, shapes))} do not broadcast") from None


@view
def broadcast_to(input: Tensor, size: Any) -> Tensor:
    """Repeated along new axes and those of length 1, read-only. -1 keeps a length."""
    lengths = integers(size, "size")
    old = [*[-1] * (len(lengths) - input.ndim), *input.shape]
    shape = tuple(kept if n == -1 else n for n, kept in zip(lengths, old, strict=False))
    fits = min(shape, default=0) >= 0 and common_shape(input.shape, shape) == shape
    require(fits, f"input has shape {input.shape}, which does not expand to {size}")
    return np.broadcast_to(input, shape)


@view
def broadcast_tensors(*tensors: Tensor) -> tuple[Tensor, ...]:
    """All with their common shape, read-only."""
    shape = common_shape(*(x.shape for x in tensors))
    return tuple(broadcast_to(x, shape) for x in tensors)


@view
def meshgrid(*tensors: Tensor, indexing: str = "ij") -> tuple[Tensor, ...]:
    """Each vector along its own axis of a grid, read-only. "xy" swaps the first two axes."""
    require(indexing in ("ij", "xy"), f'indexing is {indexing!r}, but must be "ij" or "xy"')
    require(all(x.ndim <= 1 for x in tensors), "the tensors must be vectors")
    places = [*range(len(tensors))]
    places[:2] = places[:2][:: -1 if indexing == "xy" else 1]
    pairs = zip(tensors, places, strict=True)
    return broadcast_tensors(*(reshape(x, [-1, *[1] * (len(places) - 1 - k)]) for x, k in pairs))


@view
def atleast_1d(input: Tensor) -> Tensor:
    """With one axis or more."""
    return reshape(input, input.shape or 1)


@view
def atleast_2d(input: Tensor) -> Tensor:
    """With two axes or more. A vector becomes a row."""
    return input if input.ndim >= 2 else reshape(input, [1, input.size])


@view
def atleast_3d(input: Tensor) -> Tensor:
    """With three axes or more. A matrix gets a last one."""
    return input if input.ndim >= 3 else unsqueeze(atleast_2d(input), 2)


@view
def detach(input: Tensor) -> Tensor:
    """The same values, through which no gradient flows."""
    if isinstance(input, np.ndarray):
        return input[...]
    with current().tape.paused():
        return input.transpose([*range(input.ndim)])


@view
def numel(input: Tensor) -> int:
    """The number of elements."""
    return math.prod(input.shape)
