"""Functions of one tensor. Cos and Cosh have a module of their own."""

from __future__ import annotations

from collections.abc import Callable

import numpy as np

from aclops.bench.case import Case, empty, normal
from aclops.core.dtypes import Array


def _case(
    name: str,
    dtype: str,
    shape: tuple[int, ...],
    label: str,
    form: Callable[[Array], Array] = np.asarray,
) -> Case:
    """`form` brings normal values into the function's domain, or into another layout."""
    function = getattr(np, name, None) if dtype != "bfloat16" else None
    return Case(
        f"{name} {dtype} {label}",
        f"aclnn{name.capitalize()}",
        lambda: (form(normal(shape, dtype)), empty(shape, dtype)),
        torch=lambda torch, x, out: getattr(torch, name)(x, out=out),
        numpy=function and (lambda x, out: function(x, out=out)),
    )


def _positive(x: Array) -> Array:
    return np.exp(x)


CASES = [
    _case("exp", "float32", (1 << 24,), "2^24"),
    _case("exp", "float64", (1 << 18,), "2^18"),
    _case("log", "float32", (1_000_003,), "1000003", _positive),
    _case("tanh", "float16", (1 << 24,), "2^24"),
    _case("erf", "float32", (1 << 20,), "2^20"),
    _case("rsqrt", "float32", (1 << 18,), "2^18", _positive),
    _case("abs", "float32", (1 << 24,), "2^24"),
]
