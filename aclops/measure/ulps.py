"""Error in units of the last place (ULP)."""

from __future__ import annotations

from importlib import import_module
from typing import Any

import numpy as np

from aclops.core.dtypes import Array


def float_info(dtype: np.dtype[Any]) -> Any:
    return (np if dtype.kind in "fc" else import_module("ml_dtypes")).finfo(dtype)


def ulps(got: Array, exact: Array, dtype: np.dtype[Any] | None = None) -> Any:
    """The error in the last place of `dtype`, by default `got`'s. `exact` is more precise.

    A wrong NaN counts as infinite, and an infinity as the power of two after the greatest value.
    """
    info = float_info(got.dtype if dtype is None else dtype)
    one = exact.dtype.type(1)
    with np.errstate(all="ignore"):
        top = np.ldexp(one, info.maxexp)
        ours, true = np.clip(got.astype(exact.dtype), -top, top), np.clip(exact, -top, top)
        exponent = np.frexp(np.maximum(np.abs(true), np.ldexp(one, info.minexp)))[1]
        unit = np.ldexp(one, np.minimum(exponent, info.maxexp) - 1 - info.nmant)
        error = np.abs(ours - true) / unit
        return np.where(
            np.isnan(error), np.where(np.isnan(ours) & np.isnan(true), 0, np.inf), error
        )
