"""`aclops.grad` and `aclops.value_and_grad`."""

from __future__ import annotations

import dataclasses
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import numpy as np
from numpy.lib.npyio import NpzFile

from aclops.calls.convert import to_bool
from aclops.core.status import invalid
from aclops.core.tracing import current
from aclops.graph.arithmetic import Number
from aclops.graph.compiled import Compiled, positions
from aclops.graph.records import Variable
from aclops.graph.tensor import Traced
from aclops.graph.trees import check_depth
from aclops.ops.checks import require


def _each(function: Callable[[Any, str], Any], item: Any, path: str, depth: int = 0) -> Any:
    """Maps the leaves of containers and dataclasses, each with its path. None is no leaf."""
    check_depth(depth)
    inner = partial(_each, function, depth=depth + 1)
    if dataclasses.is_dataclass(type(item)) and type(item) is not Variable:
        made = object.__new__(type(item))
        for field in dataclasses.fields(item):
            entry = getattr(item, field.name)
            is_setting = isinstance(entry, str | int) or getattr(entry, "kind", None) is int
            entry = entry if is_setting else inner(entry, f"{path}.{field.name}")
            object.__setattr__(made, field.name, entry)
        return made
    if isinstance(item, dict):
        return {key: inner(entry, f"{path}[{key!r}]") for key, entry in item.items()}
    if isinstance(item, tuple | list):
        entries = [inner(entry, f"{path}[{k}]") for k, entry in enumerate(item)]
        return getattr(item, "_make", list if isinstance(item, list) else tuple)(entries)
    return None if item is None else function(item, path)


def _source(value: Any, path: str) -> Traced:
    """A view of its own, so that other uses of the same tensor add nothing to its gradient."""
    tracer, name = current(), f"{path}, which is to be differentiated,"
    value = tracer.derive(np.array, value) if isinstance(value, Number | float) else value
    tensor: Traced = tracer.tensor(value, name)
    require(
        tensor._view.dtype.is_float,
        f"{name} has dtype {tensor.dtype}, but must be a real float",
    )
    return tensor._viewed(tensor._view, lambda gradient: gradient)


def unshared(gradient: Traced, taken: set[Any]) -> Traced:
    """In memory of its own, so that the caller may write to it."""
    storage = gradient._variable.storage
    is_shared = storage.is_operand or storage in taken
    taken.add(storage)
    return gradient.copy() if is_shared else gradient


class _Differentiated(Compiled):
    def __call__(self, /, *arguments: Any, **keywords: Any) -> Any:
        """The result of `np.load` reads its file for each key, so it becomes a dict first."""
        given = (dict(item) if type(item) is NpzFile else item for item in arguments)
        return super().__call__(*given, **keywords)


def _differentiated(
    fn: Callable[..., Any], argnums: int | Sequence[int], has_aux: bool, *, with_value: bool
) -> Compiled:
    chosen, has_aux = positions(argnums, "argnums"), to_bool(has_aux, "has_aux")

    def differentiated(*arguments: Any, **keywords: Any) -> Any:
        tracer, given, sources = current(), list(arguments), list[Variable]()

        def source(value: Any, path: str) -> Traced:
            sources.append((tensor := _source(value, path))._variable)
            return tensor

        for k in chosen:
            require(k < len(given), f"argnums has {k}, but {len(given)} arguments were given")
            given[k] = _each(source, given[k], f"argument {k}")
        variables = _each(lambda tensor, _: tensor._variable, [given[k] for k in chosen], "")
        with tracer.tape.recording(sources) as start:
            value = returned = fn(*given, **keywords)
        if has_aux:
            is_pair = isinstance(returned, tuple | list) and len(returned) == 2
            require(is_pair, f"the function returns {value!r}, but has_aux needs a pair")
            value = returned[0]
        if not (isinstance(value, Traced) and value.size == 1 and value._view.dtype.is_float):
            hint = ", or be given has_aux=True" * (isinstance(value, tuple) and not has_aux)
            raise invalid(f"the function returns {value!r}, but must return one real float{hint}")
        found = dict(zip(sources, tracer.tape.gradients(start, sources, value), strict=True))
        taken = {value._variable.storage}

        def gradient(source: Any, _: str) -> Any:
            known = found[source]
            if known is None:
                return tracer.zeros(source.view.shape, source.view.dtype.name)
            return unshared(known, taken)

        gradients = _each(gradient, variables, "")
        gradients = tuple(gradients) if isinstance(argnums, Sequence) else gradients[0]
        if with_value:
            return returned, gradients
        return (gradients, returned[1]) if has_aux else gradients

    require(callable(fn), f"fn is a {type(fn).__name__}, not a function")
    name = f"the gradient of {getattr(fn, '__name__', 'a function')}"
    remake = value_and_grad if with_value else grad, (fn, argnums, has_aux)
    return _Differentiated(differentiated, (), name, remake)


def grad(
    fn: Callable[..., Any], argnums: int | Sequence[int] = 0, has_aux: bool = False
) -> Compiled:
    """A compiled function that gives the gradient of `fn`, which returns a single float.

    `argnums` picks a positional argument, or several for a tuple of gradients. An argument may be
    a tuple, list, dict or dataclass of arrays, and its gradient then has the same structure. With
    `has_aux`, `fn` returns the float and anything else, and this gives `(gradient, that)`.
    """
    return _differentiated(fn, argnums, has_aux, with_value=False)


def value_and_grad(
    fn: Callable[..., Any], argnums: int | Sequence[int] = 0, has_aux: bool = False
) -> Compiled:
    """Like `grad`, but the function gives the pair of what `fn` returns and the gradient."""
    return _differentiated(fn, argnums, has_aux, with_value=True)
