"""New tensors."""

from __future__ import annotations

from typing import Any

from aclops.composite.declare import Operand, Tensor, integers, moves
from aclops.core.tracing import F, current
from aclops.ops.checks import require


@moves
def zeros(*size: Any, dtype: Any = None) -> Tensor:
    """Of float32, by default."""
    shape = tuple(integers(size, "size"))
    require(min(shape, default=0) >= 0, f"size is {shape}, which has a negative length")
    return current().zeros(shape, "float32" if dtype is None else dtype)


@moves
def empty(*size: Any, dtype: Any = None) -> Tensor:
    """The same as `zeros`."""
    return zeros(*size, dtype=dtype)


@moves
def ones(*size: Any, dtype: Any = None) -> Tensor:
    """Of float32, by default."""
    return F.ones_like(zeros(*size, dtype=dtype))


@moves
def full(size: Any, fill_value: Operand, *, dtype: Any = None) -> Tensor:
    """By default of bool, int64, float32 or complex64, as the number is."""
    kinds = {bool: "bool", int: "int64", complex: "complex64"}
    usual = kinds.get(type(getattr(fill_value, "value", fill_value)))
    return F.fill(zeros(size, dtype=usual if dtype is None else dtype), fill_value)


def _like(input: Tensor, dtype: Any) -> Tensor:
    return zeros(input.shape, dtype=input.dtype if dtype is None else dtype)


@moves
def empty_like(input: Tensor, *, dtype: Any = None) -> Tensor:
    """Zeros of its shape."""
    return _like(input, dtype)


@moves
def full_like(input: Tensor, fill_value: Operand, *, dtype: Any = None) -> Tensor:
    """One number, in its shape."""
    return F.fill(_like(input, dtype), fill_value)


@moves
def rand(*size: Any, dtype: Any = None, generator: Any = None) -> Tensor:
    """Uniform in [0, 1)."""
    return F.uniform(zeros(*size, dtype=dtype), generator=generator)


@moves
def rand_like(input: Tensor, *, dtype: Any = None, generator: Any = None) -> Tensor:
    """Uniform in [0, 1), in its shape."""
    return F.uniform(_like(input, dtype), generator=generator)


@moves
def randn(*size: Any, dtype: Any = None, generator: Any = None) -> Tensor:
    """From the standard normal distribution."""
    return F.normal(0.0, 1.0, integers(size, "size"), dtype=dtype, generator=generator)


@moves
def randn_like(input: Tensor, *, dtype: Any = None, generator: Any = None) -> Tensor:
    """From the standard normal distribution, in its shape."""
    return randn(input.shape, dtype=input.dtype if dtype is None else dtype, generator=generator)


@moves
def randint(
    low: Any = None, high: Any = None, size: Any = None, *, dtype: Any = None, generator: Any = None
) -> Tensor:
    """Integers in [low, high), of int64 by default. `randint(high, size)` starts from 0."""
    given = [item for item in (low, high, size) if item is not None]
    require(len(given) >= 2, "it needs high and size")
    low, high, size = [0, *given][-3:]
    blank = zeros(size, dtype="int64" if dtype is None else dtype)
    return F.random(blank, low, high, generator=generator)
