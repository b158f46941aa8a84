"""A test case whose assertions take tensors and arrays. Every element must be within tolerance."""

from __future__ import annotations

import random
import unittest
from numbers import Number
from typing import Any

import numpy as np
import torch

_SEED = 0
_CHUNK = 1 << 15  # elements, whose copies in float64 stay in the cache
_NUMERIC = (torch.Tensor, np.ndarray, np.generic)


def _array(value: Any) -> Any:
    if not isinstance(value, torch.Tensor):
        return np.asarray(value)
    value = value.detach().cpu()
    value = value.dequantize() if value.is_quantized else value.to_dense()
    is_foreign = value.dtype is torch.bfloat16 or "float8" in str(value.dtype)
    return (value.float() if is_foreign else value).numpy(force=True)


def _dtype(value: Any) -> str:
    return str(getattr(value, "dtype", None) or np.asarray(value).dtype).removeprefix("torch.")


def _are_apart(x: Any, y: Any, atol: float, rtol: float) -> Any:
    if not (unequal := x != y).any():
        return unequal
    a, b = (each.astype(np.result_type(x, y, np.float64)) for each in (x, y))
    return unequal & (~np.isclose(b, a, rtol, atol, equal_nan=True) | (a == b))  # ints past 2^53


def _difference(x: Any, y: Any, atol: float, rtol: float) -> str:
    """Empty if there is none. NaN equals NaN."""
    x, y = _array(x), _array(y)
    if x.shape != y.shape:
        return f"the shapes are {x.shape} and {y.shape}"
    a, b, wrong = x.ravel(), y.ravel(), np.empty(x.size, bool)
    for start in range(0, x.size, _CHUNK):
        chunk = slice(start, start + _CHUNK)
        wrong[chunk] = _are_apart(a[chunk], b[chunk], atol, rtol)
    if not wrong.any():
        return ""
    first = tuple(map(int, np.unravel_index(wrong.argmax(), x.shape)))
    return (
        f"{wrong.sum()} of {x.size} elements differ by more than {atol} + {rtol} of their size, "
        f"first at {first}: {x[first]} and {y[first]}"
    )


class TestCase(unittest.TestCase):
    precision = 1e-5

    def run(self, result: Any = None) -> Any:
        """Seeds here, since subclasses replace `setUp`."""
        for seed in (random.seed, np.random.seed, torch.manual_seed):
            seed(_SEED)
        return super().run(result)

    def assertRtolEqual(
        self, x: Any, y: Any, prec: float = 1e-4, prec16: float = 1e-3, message: Any = None
    ) -> None:
        """The shapes and dtypes agree, and `|x - y| <= tolerance * (1 + |x|)`.

        The tolerance is `prec16` for floats of 16 bits, `prec` for wider ones, and 0 for integers.
        """
        if isinstance(x, list | tuple) and isinstance(y, list | tuple):
            super().assertEqual(len(x), len(y), message)
            for pair in zip(x, y, strict=True):
                self.assertRtolEqual(pair[0], pair[1], prec, prec16, message)
            return
        if isinstance(x, _NUMERIC) and isinstance(y, _NUMERIC):
            super().assertEqual(_dtype(x), _dtype(y), message)
        dtype = _dtype(x)
        is_exact = "float" not in dtype and "complex" not in dtype
        tolerance = 0 if is_exact else prec16 if dtype.endswith("16") else prec
        if found := _difference(x, y, tolerance, tolerance):
            self.fail(self._formatMessage(message, found))

    def assertEqual(  # type: ignore[override]
        self, first: Any, second: Any, prec: Any = None, message: Any = None, *, msg: Any = None,
        atol: float | None = None, rtol: float = 0.0,
    ) -> None:  # fmt: skip
        """Numbers agree within `prec`, by default `precision`. Containers agree entry by entry."""
        if isinstance(prec, str):
            prec, message = None, prec
        atol = next(each for each in (atol, prec, self.precision) if each is not None)
        message, both = message or msg, (first, second)
        if any(isinstance(each, _NUMERIC) for each in both) or all(
            isinstance(each, Number) for each in both
        ):
            if not all(isinstance(each, (*_NUMERIC, list, tuple)) for each in both):
                first, second = (_array(each).squeeze() for each in both)
            if found := _difference(first, second, atol, rtol):
                self.fail(self._formatMessage(message, found))
        elif all(isinstance(each, dict) for each in both):
            super().assertEqual(set(first), set(second), message)
            for key in first:
                self.assertEqual(first[key], second[key], None, message, atol=atol, rtol=rtol)
        elif all(isinstance(each, list | tuple) for each in both):
            super().assertEqual(len(first), len(second), message)
            for x, y in zip(first, second, strict=True):
                self.assertEqual(x, y, None, message, atol=atol, rtol=rtol)
        else:
            super().assertEqual(first, second, message)

    def assertNotEqual(  # type: ignore[override]
        self, first: Any, second: Any, prec: Any = None, message: Any = None, *, msg: Any = None
    ) -> None:
        if isinstance(prec, str):
            prec, message = None, prec
        try:
            self.assertEqual(first, second, prec)
        except self.failureException:
            return
        self.fail(self._formatMessage(message or msg, f"{first} equals {second}"))


def run_tests() -> None:
    unittest.main()
