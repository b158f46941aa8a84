"""The hybrid language of `ms_kernel`: Python loops over tensors, compiled as a custom kernel."""

from __future__ import annotations

import math
from collections.abc import Callable
from functools import wraps
from types import FunctionType
from typing import Any

import numba
import numpy as np
from numba.extending import overload

from aclops.codegen.numba_compiler import jit_enabled
from aclops.core.dtypes import EVERY, HALVES
from aclops.core.tracing import current
from aclops.graph.arithmetic import Number
from aclops.graph.custom import custom_kernel
from aclops.graph.frozen import Frozen
from aclops.graph.tensor import Traced
from aclops.graph.trees import leaves_of
from aclops.mindspore.framework import attributes as check

_LOOPS = ("range", "serial", "unroll", "parallel", "vectorize", "reduce")
_SAME = "log log2 log10 log1p exp expm1 sqrt power sin cos tan tanh sinh cosh floor ceil trunc"
_MATH: dict[str, Any] = {
    name: getattr(np, name) for name in f"{_SAME} isnan isinf isfinite".split()
}
_MATH |= {f"a{name}": getattr(np, f"arc{name}") for name in ("sin", "cos", "tan", "tan2")}
_MATH |= {"erf": math.erf, "round": np.rint}
_CASTS = {d.name: d.compute.numpy.type for d in EVERY if d.kind != "b"}
_FORMULAS = {
    "rsqrt": lambda x: 1 / np.sqrt(x),
    "sigmoid": lambda x: 1 / (1 + np.exp(-x)),
    "ceil_div": lambda a, b: (a + b - 1) // b,
}


def _zeros(shape: Any, dtype: Any = "float32", scope: Any = "global") -> Any:
    raise NotImplementedError("only compiled kernels call this")


@overload(_zeros, prefer_literal=True)
def _compiled_zeros(shape, dtype="float32", scope="global"):  # type: ignore[no-untyped-def]
    name = getattr(dtype, "literal_value", getattr(dtype, "value", dtype))
    if isinstance(name, str):
        kind = np.float32 if name in map(repr, HALVES) else np.dtype(name).type
        return lambda shape, dtype="float32", scope="global": np.zeros(shape, kind)
    return lambda shape, dtype="float32", scope="global": np.zeros(shape, dtype)


def _hollow(shape: Any, dtype: Any = "float32", scope: Any = "global") -> Any:
    """An array of any shape, in the memory of one element."""
    shape = check.several(check.natural, bare=1)(shape, "a tensor's shape")
    cell = np.ones(1, check.dtype(dtype, "a tensor's dtype"))
    return np.ndarray(shape, cell.dtype, cell, strides=(0,) * len(shape))


def _rebound(fn: FunctionType, tensors: Any, loop: Any, grid: Any, formulas: Any) -> FunctionType:
    """The function, with the words of the language for the names that its module lacks."""
    words = _MATH | _CASTS | formulas | dict.fromkeys(_LOOPS, loop) | {"grid": grid}
    scope = words | fn.__globals__ | {"output_tensor": tensors, "allocate": tensors}
    return FunctionType(fn.__code__, scope, fn.__name__, fn.__defaults__, fn.__closure__)


def _outputs(fn: FunctionType, *inputs: Any) -> Any:
    """Runs the function without its loops, to see what it returns."""

    def stand_in(value: Any) -> Any:
        if isinstance(value, Number):
            return value.pinned() if isinstance(value.value, int) else value.value
        return _hollow(value.shape, value.dtype) if isinstance(value, Traced) else value

    with np.errstate(all="ignore"):
        found = _rebound(fn, _hollow, lambda *_: (), lambda *_: (), _FORMULAS)(
            *map(stand_in, inputs)
        )
    if not all(isinstance(leaf, np.ndarray) for leaf in leaves_of(found)):
        raise TypeError(f"{fn.__name__} must return tensors that output_tensor made")
    blanks = [(leaf.shape, leaf.dtype) for leaf in leaves_of(found)]
    return blanks if isinstance(found, tuple) else blanks[0]


def _deliver(result: Any, out: Any) -> None:
    if result.shape != out.shape:
        raise ValueError("the shape of a result depends on the data")
    for k in range(out.size):
        out.flat[k] = result.flat[k]


class Hybrid:
    """`operator_for(*inputs)` gives the custom kernel for traced values."""

    def __init__(self, fn: FunctionType) -> None:
        self._fn, self._frozen = fn, Frozen(fn, boundscheck=True)
        self._operators: dict[tuple[int, int | None], Any] = {}

    def _operator(self, inputs: int, outputs: int | None) -> Any:
        fn = self._fn
        with jit_enabled():
            formulas = {name: numba.njit(formula) for name, formula in _FORMULAS.items()}
            body = _rebound(fn, _zeros, range, np.ndindex, formulas)
            scope = {"body": numba.njit(body, error_model="numpy"), "put": numba.njit(_deliver)}
        given, outs = [f"a{k}" for k in range(inputs)], [f"o{k}" for k in range(outputs or 1)]
        lines = [f"def kernel({', '.join(given + outs)}):", f" r = body({', '.join(given)})"]
        lines += [f" put(r{f'[{k}]' * bool(outputs)}, {out})" for k, out in enumerate(outs)]
        exec("\n".join(lines), scope)
        scope["kernel"].__name__ = fn.__name__
        return custom_kernel(lambda *values: _outputs(fn, *values))(scope["kernel"])

    def operator_for(self, *inputs: Any) -> Any:
        if not self._frozen.is_current():  # the language's copy of the function has old globals
            self._frozen, self._operators = Frozen(self._fn, boundscheck=True), {}
        current().depend_on(self._frozen)
        blanks = _outputs(self._fn, *inputs)
        key = len(inputs), len(blanks) if isinstance(blanks, list) else None
        if key not in self._operators:
            self._operators[key] = self._operator(*key)
        return self._operators[key]


def compiled(fn: FunctionType) -> Callable[..., Any]:
    """A function of traced values."""
    hybrid = Hybrid(fn)

    @wraps(fn)
    def run(*inputs: Any) -> Any:
        return hybrid.operator_for(*inputs)(*inputs)

    return run
