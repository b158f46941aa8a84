"""GradOperation, grad, value_and_grad, vjp, jvp and stop_gradient."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import aclops
from aclops.core.nested import leaves
from aclops.graph.trees import leaves_of, tree_map
from aclops.mindspore.api import jit, tape
from aclops.mindspore.api.context import GRAPH_MODE, settings
from aclops.mindspore.api.hooks import tensors_in
from aclops.mindspore.api.tensor import Tensor, as_tensor, duplicate, wrap
from aclops.mindspore.framework import attributes as check
from aclops.mindspore.framework import gradients as on_arrays
from aclops.mindspore.framework.errors import described, naming
from aclops.mindspore.framework.layouts import copied
from aclops.mindspore.framework.modes import is_tracing, watched

__all__ = ["GradOperation", "grad", "jvp", "stop_gradient", "value_and_grad", "vjp"]


def _each_tensor(function: Any, item: Any) -> Any:
    return tree_map(lambda leaf: function(leaf) if isinstance(leaf, Tensor) else leaf, item)


def stop_gradient(value: Any) -> Any:
    """Copies of the Tensors, through which no gradient passes."""
    return _each_tensor(lambda tensor: wrap(copied(tensor._data)), value)


def _broadcast(seed: Any, shape: Any) -> Any:
    return aclops.expand(seed, shape)


def _seeds(outputs: Any, sens: Any) -> list[tuple[Any, Any]]:
    """The arrays of the results, each with the gradient that it starts with."""
    results = leaves_of(outputs)
    seeds = [None] * len(results) if sens is None else leaves_of(sens)
    if len(seeds) != len(results):
        raise ValueError(f"sens is {described(sens)}, but the function gives {described(outputs)}")
    pairs = []
    for result, seed in zip(results, seeds, strict=True):
        if isinstance(result, Tensor) and tape.is_inexact(array := result._data):
            is_number = not isinstance(seed, (Tensor, *tape.ARRAYS))
            seed = (
                aclops.fill(array, 1 if seed is None else seed)
                if is_number
                else as_tensor(seed)._data
            )
            if seed.shape != array.shape:
                if seed.size != 1:
                    raise ValueError(f"sens has shape {seed.shape}, but must have {array.shape}")
                seed = tape.apply(_broadcast, wrap(seed).reshape(())._data, array.shape)
            pairs.append((array, tape.cast(seed, array.dtype)))
    return pairs


def differentiated(
    fn: Any, inputs: Sequence[Any], named: Any, positions: Sequence[int], weights: Any,
    sens: Any = None, *, has_aux: bool = False,
) -> tuple[Any, tuple[Any, ...], Any]:  # fmt: skip
    """The outputs, the gradients of the inputs at those positions, and those of the weights.

    `sens` has the outputs' gradients, or is a function that gives them for the outputs.
    """
    given, originals = list(inputs), [t._data for k in positions for t in tensors_in(inputs[k])]
    # Objects of their own, so that other uses of the same Tensors add nothing to their gradients.
    aliases = list(map(tape.alias, originals))
    each = iter(aliases)
    for k in positions:
        given[k] = _each_tensor(lambda _: wrap(next(each)), given[k])
    own = tape.Tape([*aliases, *(weight._data for weight in tensors_in(weights))])
    outer = tape.active()
    with tape.recording(*outer, own):
        for original, alias in zip(originals, aliases, strict=True):
            tape.same(original, alias)
        outputs = fn(*given, **named)
    with naming("GradOperation"):
        if has_aux and not (isinstance(outputs, tuple) and len(outputs) > 1):
            raise ValueError("has_aux is True, so the function must return more than one output")
        seeds = _seeds(
            outputs[0] if has_aux else outputs, sens(outputs) if callable(sens) else sens
        )
    taken, found = {id(seed) for _, seed in seeds}, []
    for source, gradient in zip(own.sources, own.gradients(seeds), strict=True):
        if gradient is None:
            gradient = tape.zeros(source.shape, source.dtype)
        elif id(gradient) in taken or outer or is_tracing():
            gradient = duplicate(gradient)  # it may share its memory with another
        taken.add(id(gradient))
        found.append(watched(gradient))
    each = iter(found)
    wanted = tuple(inputs[k] for k in positions), weights
    return outputs, *tree_map(lambda t: wrap(next(each)) if isinstance(t, Tensor) else None, wanted)


def _checked_weights(weights: Any) -> Any:
    for weight in leaves(() if weights is None else weights):
        if not isinstance(weight, Tensor):
            raise check.wrong_type("an entry of weights", weight, "a Parameter")
    return tuple(weights) if isinstance(weights, tuple | list) else weights


class _Gradient:
    """An object and not a closure, so that graph mode can follow it to its weights."""

    def __init__(self, fn: Any, weights: Any, *options: Any) -> None:
        self.fn, self.weights = check.function(fn, "fn"), _checked_weights(weights)
        self.options = options

    def __call__(self, *inputs: Any, **named: Any) -> Any:
        if settings["mode"] != GRAPH_MODE:
            return self._computed(*inputs, **named)
        owner = getattr(self.fn, "__self__", self.fn)
        return jit.run(owner, (self.__class__, self.options), self._computed, inputs, named)

    def _computed(self, *inputs: Any, **named: Any) -> Any:
        raise NotImplementedError


class _ByFlags(_Gradient):
    def _computed(self, *inputs: Any, **named: Any) -> Any:
        return self.with_value(*inputs, **named)[1]

    def with_value(self, *inputs: Any, **named: Any) -> tuple[Any, Any]:
        (get_all, get_by_list, has_sens), given, sens = self.options, list(inputs), None
        if has_sens:
            if not given and "sens" not in named:
                raise TypeError("For 'GradOperation': sens_param is True, but there is no sens")
            sens = named.pop("sens") if "sens" in named else given.pop()
        positions = [k for k, value in enumerate(given) if tensors_in(value)]
        if not get_all:
            positions = [] if get_by_list else positions[:1]
        weights = self.weights if get_by_list and self.weights is not None else ()
        value, by_inputs, by_weights = differentiated(
            self.fn, given, named, positions, weights, sens
        )
        if get_by_list:
            return value, (by_inputs, by_weights) if get_all else by_weights
        return value, by_inputs[0] if by_inputs and not get_all else by_inputs


class GradOperation(on_arrays.GradOperation):
    """Gives a function for the gradient of the sum of `fn`'s results: by its first Tensor input, by
    all of them, by `weights`, or the pair of the last two. With `sens_param`, a last argument has
    the results' gradients."""

    def __call__(self, fn: Any, weights: Any = None) -> Any:
        with naming("GradOperation"):
            return _ByFlags(fn, weights, self.get_all, self.get_by_list, self.sens_param)


class _ByPosition(_Gradient):
    def __init__(self, fn: Any, position: Any, weights: Any, has_aux: bool, name: str) -> None:
        with naming(name):
            if position is None and weights is None:
                raise ValueError("grad_position and weights cannot both be None")
            positions = () if position is None else position
            positions = check.several(check.natural, bare=1)(positions, "grad_position")
            super().__init__(fn, weights, positions, check.boolean(has_aux, "has_aux"), name)

    def _computed(self, *inputs: Any, **named: Any) -> Any:
        positions, has_aux, name = self.options
        for k in positions:
            if k >= len(inputs) or not tensors_in(inputs[k]):
                raise ValueError(f"For {name!r}: grad_position has {k}, which is no Tensor input")
        outputs, by_inputs, by_weights = differentiated(
            self.fn, inputs, named, positions, self.weights, has_aux=has_aux
        )
        found = by_inputs[0] if len(by_inputs) == 1 else by_inputs
        if self.weights is not None:
            found = (found, by_weights) if positions else by_weights
        if has_aux:
            outputs = outputs[0], *stop_gradient(outputs[1:])
        if name == "value_and_grad":
            return outputs, found
        return (found, outputs[1:]) if has_aux else found


def grad(fn: Any, grad_position: Any = 0, weights: Any = None, has_aux: bool = False) -> Any:
    """A function for the gradients of the inputs at `grad_position`, of `weights`, or the pair of
    both. With `has_aux` only the first output counts, and the others follow the gradients."""
    return _ByPosition(fn, grad_position, weights, has_aux, "grad")


def value_and_grad(
    fn: Any, grad_position: Any = 0, weights: Any = None, has_aux: bool = False
) -> Any:
    """Like `grad`, but the function gives the pair of all outputs and the gradients."""
    return _ByPosition(fn, grad_position, weights, has_aux, "value_and_grad")


def _listed(inputs: Any) -> list[Any]:
    return list(inputs) if isinstance(inputs, tuple | list) else [inputs]


def vjp(fn: Any, inputs: Any, v: Any) -> tuple[Any, Any]:
    """The outputs, and the gradients of the inputs for the outputs' gradients `v`."""
    given = _listed(inputs)
    outputs, found, _ = differentiated(fn, given, {}, range(len(given)), None, v)
    return outputs, found[0] if len(found) == 1 else found


def jvp(fn: Any, inputs: Any, v: Any) -> tuple[Any, Any]:
    """The outputs, and their derivatives along `v`. It differentiates the way back."""
    given = _listed(inputs)
    outputs = fn(*given)
    blanks = _each_tensor(lambda t: wrap(tape.zeros(t.shape, t._data.dtype)), outputs)

    def back(sens: Any) -> Any:
        return differentiated(fn, given, {}, range(len(given)), None, sens)[1]

    return outputs, differentiated(back, [blanks], {}, [0], None, _listed(v))[1][0]
