"""`aclops.grad` and `aclops.value_and_grad`."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from aclops.core.status import invalid
from aclops.core.tracing import current
from aclops.graph.arithmetic import Number
from aclops.graph.compiled import Compiled, positions
from aclops.graph.tensor import Traced
from aclops.graph.trees import leaves_of, tree_map
from aclops.ops.checks import require


def _source(value: Any) -> Traced:
    """A view of its own, so that other uses of the same tensor add nothing to its gradient."""
    tracer = current()
    value = tracer.derive(np.array, value) if isinstance(value, Number | float) else value
    tensor: Traced = tracer.tensor(value, "an argument to differentiate")
    require(
        tensor._view.dtype.is_float,
        f"an argument to differentiate has dtype {tensor.dtype}, but must be a real float",
    )
    return tensor._viewed(tensor._view, lambda gradient: gradient)


def unshared(gradient: Traced, taken: set[Any]) -> Traced:
    """In memory of its own, so that the caller may write to it."""
    storage = gradient._variable.storage
    is_shared = storage.is_operand or storage in taken
    taken.add(storage)
    return gradient.copy() if is_shared else gradient


def _differentiated(
    fn: Callable[..., Any], argnums: int | Sequence[int], *, with_value: bool
) -> Compiled:
    chosen = positions(argnums, "argnums")

    def differentiated(*arguments: Any, **keywords: Any) -> Any:
        tracer, given = current(), list(arguments)
        for k in chosen:
            require(k < len(given), f"argnums has {k}, but {len(given)} arguments were given")
            given[k] = tree_map(_source, given[k])
        wanted = [given[k] for k in chosen]
        variables = tree_map(lambda tensor: tensor._variable, wanted)
        sources = leaves_of(variables)
        with tracer.tape.recording(sources) as start:
            value = fn(*given, **keywords)
        if not (isinstance(value, Traced) and value.size == 1 and value._view.dtype.is_float):
            raise invalid(f"the function returns {value!r}, but must return one real float")
        found = dict(zip(sources, tracer.tape.gradients(start, sources, value), strict=True))
        taken = {value._variable.storage}

        def gradient(source: Any) -> Any:
            known = found[source]
            if known is None:
                return tracer.zeros(source.view.shape, source.view.dtype.name)
            return unshared(known, taken)

        gradients = tree_map(gradient, variables)
        gradients = tuple(gradients) if isinstance(argnums, Sequence) else gradients[0]
        return (value, gradients) if with_value else gradients

    require(callable(fn), f"fn is a {type(fn).__name__}, not a function")
    name = f"the gradient of {getattr(fn, '__name__', 'a function')}"
    return Compiled(
        differentiated, (), name, (value_and_grad if with_value else grad, (fn, argnums))
    )


def grad(fn: Callable[..., Any], argnums: int | Sequence[int] = 0) -> Compiled:
    """A compiled function that gives the gradient of `fn`, which returns a single float.

    `argnums` picks a positional argument, or several for a tuple of gradients. An argument may be
    a tuple, list or dict of arrays, and its gradient then has the same structure.
    """
    return _differentiated(fn, argnums, with_value=False)


def value_and_grad(fn: Callable[..., Any], argnums: int | Sequence[int] = 0) -> Compiled:
    """Like `grad`, but the function gives the pair of the value and the gradient."""
    return _differentiated(fn, argnums, with_value=True)
