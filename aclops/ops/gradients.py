"""How a gradient is declared, beside its operator. docs/adding-an-operator.md is the guide."""

from __future__ import annotations

from collections.abc import Callable, Collection, Mapping, Sequence
from functools import update_wrapper
from typing import Any, NamedTuple, NoReturn

import numpy as np

from aclops.core.nested import mapped
from aclops.core.node import Node
from aclops.core.status import invalid
from aclops.core.tracing import F as F
from aclops.core.tracing import current

Formula = Callable[..., Any]
_HALVES = ("float16", "bfloat16")


class Rule(NamedTuple):
    by_parameter: Mapping[str, Formula]
    joint: Formula | None
    through: Formula | None


rules: dict[Callable[..., Node], Rule] = {}


def gradient(
    infer: Callable[..., Node],
    joint: Formula | None = None,
    /,
    *,
    through: Formula | None = None,
    unrounded: bool | Callable[..., bool] = False,
    **by_parameter: Formula,
) -> None:
    """Gives a declaration its rule. Formulas work on traced values, with operators and `F`.

    A formula takes what it needs by name: any parameter of `infer`, as `infer` would get it but
    with traced tensors and numbers; `out` and `g`, the first result and its gradient; `results`
    and `grads`, all of them, with None where no gradient arrives; `wanted`, the names of the
    parameters that need one; and `settings`, a dict of those that are never tensors. It may return
    another formula, so that only one branch depends on a tensor.

    by_parameter: each gives one parameter's gradient, a sequence for a list, or None for zero. It
        may have the shape that the parameter was broadcast to, and any float dtype.
    joint: gives a dict of several instead, for a backward operator that computes them together.
    through: runs in place of the operator, and is differentiated instead. It is for an operator
        that drops what its backward needs, such as statistics or indices. If it returns None, the
        operator runs after all.
    unrounded: for a rule that rounding to 16 bits would spoil, such as `1 - out` near 1. If the
        first tensor has 16 bits, the operator and its rule run in float32, between casts. A
        function of all the arguments, by name, limits that to some calls.
    """
    assert infer not in rules, f"{infer.__name__} has a rule already"
    assert not (through and unrounded), "both would run in place of the operator"
    through = _Unrounded(infer, unrounded) if unrounded else through
    rules[infer] = Rule(by_parameter, joint, through)


class _Unrounded:
    """A `through` formula that takes all of an operator's parameters, and runs it in float32."""

    def __init__(self, infer: Callable[..., Node], when: bool | Callable[..., bool]) -> None:
        code, self._name, self._when = vars(infer)["__wrapped__"].__code__, infer.__name__, when
        count = code.co_argcount + code.co_kwonlyargcount
        self.__code__ = code.replace(co_argcount=count, co_kwonlyargcount=0)

    def __call__(self, first: Any, *others: Any) -> Any:
        name, *names = self.__code__.co_varnames
        given = dict(zip(names, others, strict=False))
        if callable(self._when) and not self._when(**{name: first}, **given):
            return None
        dtype = (given.pop("dtype", None) or first.dtype).name
        if dtype not in _HALVES:
            return None
        first = first if first.dtype.name == dtype else F.cast(first, dtype)
        found = getattr(F, self._name)(widened(first), **{n: widened(v) for n, v in given.items()})
        if isinstance(found, tuple):
            return tuple(F.cast(result, dtype) for result in found)
        return F.cast(found, dtype)


class _InFloat32:
    """A formula that gets its 16-bit tensors as float32."""

    def __init__(self, formula: Formula) -> None:
        self._formula, self.__code__ = formula, formula.__code__
        update_wrapper(self, formula)

    def __call__(self, *arguments: Any) -> Any:
        return self._formula(*mapped(widened, arguments, object))


def wide_gradient(
    infer: Callable[..., Node],
    joint: Formula | None = None,
    /,
    *,
    unrounded: bool | Callable[..., bool] = False,
    **by_parameter: Formula,
) -> None:
    """`gradient` for formulas of several steps, any of which could overflow or vanish in 16 bits.

    They work in float32, so the gradient is rounded once, after any sum over broadcast axes.
    """
    wide: dict[str, Any] = {name: _InFloat32(formula) for name, formula in by_parameter.items()}
    gradient(infer, joint and _InFloat32(joint), unrounded=unrounded, **wide)


def is_constant(value: Any) -> bool:
    """Whether it is a plain number, on which a formula may branch."""
    return isinstance(value, int | float)


def scaled(tensor: Any, factor: Any) -> Any:
    """The product, not yet rounded to 16 bits, and at no cost for a constant 1."""
    return tensor if is_constant(factor) and factor == 1 else widened(tensor) * factor


def alike(value: Any, model: Any) -> Any:
    """A tensor or a number, as a tensor with the dtype of `model`."""
    tensor = value if hasattr(value, "shape") else current().derive(np.array, value)
    return tensor if tensor.dtype == model.dtype else F.cast(tensor, model.dtype)


def widened(value: Any) -> Any:
    """A tensor of 16-bit floats as float32, and anything else as it is."""
    is_half = hasattr(value, "shape") and value.dtype.name in _HALVES
    return F.cast(value, "float32") if is_half else value


def zeros(shape: Sequence[int], dtype: Any) -> Any:
    """Unlike `zeros_like`, it keeps no other tensor alive."""
    return current().zeros(tuple(shape), dtype)


def those(wanted: Collection[str], names: str, backward: Formula) -> dict[str, Any]:
    """The results of `backward(output_mask)`, which are the gradients of `names`, in that order."""
    chosen = [name for name in names.split() if name in wanted]
    found = backward([name in wanted for name in names.split()]) if chosen else ()
    return dict(zip(chosen, found if isinstance(found, tuple) else [found], strict=True))


def last_order(tensor: Any, name: str) -> Any:
    """The tensor, for a formula whose own derivative would be wrong at some points."""

    def refuse(_: Any) -> NoReturn:
        raise invalid(f"{name} has no rule for a second derivative")

    return tensor._viewed(tensor._view, refuse)
