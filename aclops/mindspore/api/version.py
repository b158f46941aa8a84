"""The primitives whose results in MindSpore 1.10 differ from those on arrays, which follow 2.10."""

from __future__ import annotations

from typing import Any

import numpy as np

import aclops
from aclops.mindspore.array import creation
from aclops.mindspore.framework.promotion import binary
from aclops.mindspore.math import arithmetic, products, reduction
from aclops.mindspore.optim import dense

__all__ = [
    "ApplyAdagradDA", "ArgMaxWithValue", "ArgMinWithValue", "Div", "Einsum", "Eps", "Mul", "Range",
]  # fmt: skip


class Mul(arithmetic.Mul):  # type: ignore[misc]
    """A 0-d tensor counts in full for the dtype."""

    _compute = staticmethod(binary(lambda x, y: aclops.mul(x, y)))


class Div(arithmetic.Div):  # type: ignore[misc]
    """A 0-d tensor counts in full for the dtype."""

    _compute = staticmethod(binary(lambda x, y: aclops.div(x, y)))


def _narrowed(indices: Any, values: Any) -> Any:
    return aclops.cast(indices, np.int32), values


class ArgMaxWithValue(reduction.ArgMaxWithValue):
    def _compute(self, x: Any) -> Any:
        return _narrowed(*super()._compute(x))


class ArgMinWithValue(reduction.ArgMinWithValue):
    def _compute(self, x: Any) -> Any:
        return _narrowed(*super()._compute(x))


class Range(creation.Range):
    """It has the dtype of its inputs."""

    def _compute(self, start: Any, limit: Any, delta: Any) -> Any:
        found = super()._compute(start, limit, delta)
        return aclops.cast(found, start.dtype) if hasattr(start, "ndim") else found


class Eps(creation.Eps):
    """Fixed small numbers, which are not the machine's epsilons."""

    def _compute(self, x: Any) -> Any:
        found = super()._compute(x)
        small = {"float16": 2.0**-14, "float32": 2.0**-16}.get(x.dtype.name)
        return aclops.fill(x, small) if small else found


class Einsum(products.Einsum):
    """A result without axes gets one."""

    def _compute(self, x: Any) -> Any:
        found = super()._compute(x)
        return found if found.ndim else found.reshape(1)


class ApplyAdagradDA(dense.ApplyAdagradDA):
    """It also returns the two accumulators."""

    def _compute(
        self, var: Any, gradient_accumulator: Any, gradient_squared_accumulator: Any, grad: Any,
        lr: Any, l1: Any, l2: Any, global_step: Any,
    ) -> Any:  # fmt: skip
        state = var, gradient_accumulator, gradient_squared_accumulator
        super()._compute(*state, grad, lr, l1, l2, global_step)
        return state
