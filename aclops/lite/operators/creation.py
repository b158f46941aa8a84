"""Tensors from nothing: constants, ranges and random numbers."""

from __future__ import annotations

from typing import Any

import numpy as np

from aclops.core.dtypes import Array
from aclops.core.tracing import F, current
from aclops.lite.errors import MAX_BYTES, check_size, need, unsupported
from aclops.lite.file.records import DTYPES, FLOAT32
from aclops.lite.operators.declare import Site, integer, integers, operator, scalar


def _zeros(shape: Array) -> Any:
    check_size("the result", lengths := integers(shape, "the shape"), FLOAT32.itemsize)
    return current().zeros(lengths, FLOAT32)


@operator("ConstantOfShape", known=[0])
def _constant_of_shape(at: Site, shape: Array) -> Any:
    if at.data_type not in DTYPES:
        raise unsupported(f"data type {at.data_type}")
    need(len(at.value) == 1, f"value has {len(at.value)} entries, but must have 1")
    check_size("the result", lengths := integers(shape, "the shape"), 1)
    return F.expand(F.cast(np.array(at.value[0], FLOAT32), DTYPES[at.data_type]), lengths)


def _counts(start: Array, limit: Array, delta: Array) -> Array:
    """Floats are divided in their own type."""
    need(start.dtype.kind in "if", f"the bounds are {start.dtype}")
    need(delta.all(), "the step is 0")
    dtype = start.dtype if start.dtype.kind == "f" else np.float64
    with np.errstate(all="ignore"):
        counts = np.ceil((limit.astype(dtype) - start.astype(dtype)) / delta.astype(dtype))
        counts = np.maximum(counts, 0)
        fits = counts.sum(dtype=np.float64) * start.itemsize <= MAX_BYTES
    need(fits, "the range is not finite, or would take 2 GiB")
    return np.asarray(counts, np.int64)


@operator("Range", known=[0, 1, 2], ignores="d_type start limit delta")
def _range(at: Site, first: Array, limit: Array | None = None, delta: Array | None = None) -> Any:
    """With one input, which it does not read, the attributes are the bounds."""
    if limit is None or delta is None:
        need(limit is None, "it has 2 inputs, but takes 1 or 3")
        first, limit, delta = np.array([[at.start], [at.limit], [at.delta]]).astype(np.int32)
    start, _, step = (scalar(bound, "a bound") for bound in (first, limit, delta))
    count = _counts(first.ravel(), limit.ravel(), delta.ravel()).item()
    return (F.arange(count, dtype=first.dtype) * step + start).astype(first.dtype, copy=False)


@operator("RaggedRange", known=[0, 1, 2])
def _ragged_range(_: Site, starts: Array, limits: Array, deltas: Array) -> Any:
    starts, limits, deltas = np.broadcast_arrays(starts.ravel(), limits.ravel(), deltas.ravel())
    splits = np.cumsum([0, *_counts(starts, limits, deltas)]).astype(np.int32)
    places = F.arange(int(splits[-1]), dtype=np.int32)
    rows = F.searchsorted(splits[1:], places, right=True)
    first, step, offset = (F.index_select(x.copy(), 0, rows) for x in (starts, deltas, splits))
    return current().tensor(splits, "the splits"), first + (places - offset) * step


@operator("LinSpace", known=[2])
def _lin_space(_: Site, start: Any, stop: Any, count: Array) -> Any:
    check_size("the result", [steps := integer(count, "the count")], start.itemsize)
    shares = F.arange(steps, dtype=start.dtype) / max(steps - 1, 1)
    return F.lerp(start.reshape(()), stop.reshape(()), shares)


def _stream(*seeds: float) -> dict[str, int]:
    """With a seed each run draws the same numbers, as in Lite, though not Lite's."""
    words = np.random.SeedSequence(np.array(seeds, np.float64).view(np.uint32)).generate_state(1)
    return {"seed": int(words[0]), "offset": 0} if any(seeds) else {}


@operator("RandomStandardNormal", known=[0])
def _standard_normal(at: Site, shape: Array) -> Any:
    return F.normal(_zeros(shape), 1.0, **_stream(at.seed, at.seed2))


@operator("RandomNormal")
def _normal_like(at: Site, like: Any) -> Any:
    zeros = current().zeros(like.shape, FLOAT32)
    return F.normal(zeros, 1.0, **_stream(at.seed)) * at.scale + at.mean


@operator("UniformReal", known=[0])
def _uniform(at: Site, shape: Array) -> Any:
    return F.uniform(_zeros(shape), **_stream(at.seed, at.seed2))


def kept_share(at: Site) -> float:
    need(0 < at.keep_prob <= 1, f"keep_prob is {at.keep_prob}, but must be above 0 and at most 1")
    return float(at.keep_prob)


@operator("Dropout", ignores="keep_prob")
def _dropout(at: Site, x: Any) -> Any:
    if not at.training:
        return x, F.ones_like(x)
    mask = F.bernoulli(x, kept_share(at))
    return x * mask / kept_share(at), mask
