"""`aclops.compare`. It computes with NumPy, so that it shares no fault with what it judges."""

from __future__ import annotations

import math
import os
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np

from aclops.calls.convert import to_int, to_tensor
from aclops.core import dtypes
from aclops.core.dtypes import Array
from aclops.core.formats import PLAIN
from aclops.core.status import AclError, invalid
from aclops.executor.descriptors import Tensor
from aclops.executor.foreign import public
from aclops.measure.array_files import is_raw, read_array
from aclops.measure.differences import BOUNDS, Comparison, Element, Error
from aclops.measure.ulps import float_info, ulps
from aclops.ops.checks import require

_BLOCK = 1 << 15  # elements at a time, which bounds the memory


def _is_raw(value: Any) -> bool:
    return isinstance(value, str | os.PathLike) and is_raw(Path(value))


def _array(value: Any, name: str, like: Array | None = None) -> Array:
    """A raw file gets the dtype and the shape of `like`."""
    if isinstance(value, str | os.PathLike):
        array = read_array(Path(value), None if like is None else (like.shape, like.dtype))
    elif isinstance(value, list | tuple | int | float | complex):
        try:
            array = np.asarray(value)
        except ValueError as error:
            raise invalid(f"{name} is not a tensor: {error}") from None
    else:
        array = to_tensor(value, name, PLAIN)
        array = np.asarray(value) if type(value) is Tensor else public(array)
    dtype = array.dtype if array.dtype.isnative else array.dtype.newbyteorder("=")
    is_known = dtypes.from_numpy(dtype) in dtypes.EVERY or dtype.kind in "fc"
    require(is_known, f"{name} has dtype {array.dtype}, which is not supported")
    return array


def _pair(got: Any, want: Any) -> tuple[Array, Array]:
    require(not (_is_raw(got) and _is_raw(want)), "two raw files have no dtype or shape")
    if _is_raw(got):
        want = _array(want, "want")
        return _array(got, "got", want), want
    got = _array(got, "got")
    want = _array(want, "want", got if _is_raw(want) else None)
    require(got.shape == want.shape, f"got has shape {got.shape}, but want has {want.shape}")
    return got, want


def _unit(got: Array, want: Array) -> np.dtype[Any] | None:
    """The real float type with the fewest digits, if there is one."""
    floats = [a.dtype.newbyteorder("=") for a in (got, want) if a.dtype.kind not in "biu"]
    coarsest = min(map(float_info, floats), key=lambda info: info.nmant, default=None)
    require(coarsest is None or coarsest.bits <= 64, "got and want are both wider than float64")
    return None if coarsest is None else coarsest.dtype


def _differing(got: Array, want: Array) -> Iterator[tuple[Array, Array, Array]]:
    """The places where they differ and the values there, in a type that holds both exactly."""
    is_wide = any(array.real.itemsize > 4 for array in (got, want))
    wide: Any = np.longdouble if is_wide else np.float64
    wide = np.result_type(wide, np.complex64) if "c" in got.dtype.kind + want.dtype.kind else wide
    flats = [a.reshape(-1) if a.flags.c_contiguous else a.flat for a in (got, want)]
    for start in range(0, got.size, _BLOCK):
        ours, theirs = (flat[start : start + _BLOCK].astype(wide) for flat in flats)
        places = np.flatnonzero((ours != theirs) & ~(np.isnan(ours) & np.isnan(theirs)))
        if places.size:
            yield places + start, ours[places], theirs[places]


def _errors(got: Array, want: Array, unit: np.dtype[Any] | None) -> Array:
    """The absolute, relative and ULP errors of values that differ."""
    absolute = np.abs(got - want)
    if unit is None:
        places = absolute
    else:
        parts = [np.real, np.imag][: 1 + np.iscomplexobj(got)]
        places = np.max([ulps(part(got), part(want), unit) for part in parts], axis=0)
    errors = np.array([absolute, absolute / np.abs(want), places], np.float64)
    errors[np.isnan(errors)] = np.inf
    return errors


def _measure(got: Array, want: Array, worst: int) -> Comparison:
    unit = _unit(got, want)
    highest, highest_finite, sums, infinite = np.zeros((4, 3))
    counts, nans, infinities = np.zeros(len(BOUNDS), np.int64), 0, 0
    kept_places, kept = np.empty(0, np.int64), np.empty((3, 0))
    for places, ours, theirs in _differing(got, want):
        errors = _errors(ours, theirs, unit)
        finite = np.where(np.isinf(errors), 0, errors)
        highest = np.maximum(highest, errors.max(axis=1))
        highest_finite = np.maximum(highest_finite, finite.max(axis=1))
        sums += finite.sum(axis=1)
        infinite += np.isinf(errors).sum(axis=1)
        counts += np.bincount(np.searchsorted(BOUNDS, errors[2]).clip(1), minlength=len(BOUNDS))
        is_nan = np.isnan(ours) | np.isnan(theirs)
        nans += int(is_nan.sum())
        infinities += int(((np.isinf(ours) | np.isinf(theirs)) & ~is_nan).sum())
        may_stay = errors[2] > (kept[2, -1] if 0 < worst == kept_places.size else -1)
        kept_places = np.concatenate([kept_places, places[may_stay]])
        kept = np.concatenate([kept, errors[:, may_stay]], axis=1)
        order = np.argsort(-kept[2], kind="stable")[:worst]
        kept_places, kept = kept_places[order], kept[:, order]

    different = int(counts.sum())
    counts[0] = got.size - different
    means = sums / np.maximum(got.size - infinite, 1)
    elements = []
    for place, errors in zip(kept_places, kept.T, strict=True):
        index = tuple(map(int, np.unravel_index(place, got.shape)))
        elements.append(Element(index, got[index].item(), want[index].item(), *errors.tolist()))
    absolute, relative, in_ulps = (
        Error(*map(float, each)) for each in zip(highest, highest_finite, means, strict=True)
    )
    return Comparison(
        math.prod(got.shape), different, nans, infinities, absolute, relative, in_ulps,
        tuple(elements), dict(zip(BOUNDS, counts.tolist(), strict=True)),
        "integers" if unit is None else unit.name,
    )  # fmt: skip


def compare(got: Any, want: Any, *, worst: int = 5) -> Comparison:
    """How far `got` is from `want`: absolute, relative and ULP error, and the `worst` elements.

    They have one shape and any dtypes. Each may be a tensor or the path of a .npy file, and one
    the path of a raw dump that has the other's dtype and shape.
    """
    try:
        worst = to_int(worst, "worst")
        require(worst >= 0, f"worst is {worst}, but must not be negative")
        with np.errstate(all="ignore"):
            return _measure(*_pair(got, want), worst)
    except AclError as error:
        raise error._within("compare") from None
