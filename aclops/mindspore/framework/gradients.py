"""GradOperation, and HookBackward and InsertGradientOf, which see or change a gradient."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from typing import Any

import numpy as np

import aclops
from aclops.core.tracing import current
from aclops.graph.arithmetic import Number
from aclops.graph.compiled import Compiled
from aclops.graph.grad import unshared
from aclops.graph.host import on_host
from aclops.graph.tensor import Traced
from aclops.graph.trees import flatten, leaves_of, rebuild, tree_map
from aclops.mindspore.framework import attributes as check
from aclops.mindspore.framework.errors import described, naming
from aclops.mindspore.framework.modes import is_tracing, watched
from aclops.mindspore.framework.primitive import Builtin, attribute

SECTION = "Framework"
__all__ = ["GradOperation", "HookBackward", "InsertGradientOf"]


def _is_tensor(value: Any) -> bool:
    return isinstance(value, Traced | np.ndarray)


def _source(value: Any) -> Any:
    """A view of its own, so that other uses of the same tensor add nothing to its gradient."""
    if not _is_tensor(value):
        return value
    tensor = current().tensor(value, "an input")
    tensor._own_memory()
    return tensor._viewed(tensor._view, lambda gradient: gradient)


@contextmanager
def _standing_in(weights: Sequence[Traced], sources: Sequence[Traced]) -> Iterator[None]:
    """The function's own names for the weights are the sources meanwhile."""
    held, before = current().held, [weight._variable for weight in weights]
    outer, held.weights = held.weights, [s._variable for s in sources] + held.weights
    for weight, source in zip(weights, sources, strict=True):
        weight._variable = source._variable
    try:
        yield
    finally:
        held.weights = outer
        for weight, variable in zip(weights, before, strict=True):
            weight._variable = variable


def _seeds(outputs: Any, sens: Any, *, is_given: bool) -> list[tuple[Traced, Any]]:
    """The float results, each with the gradient that it starts with."""
    tracer, results = current(), leaves_of(outputs)
    seeds = leaves_of(sens) if is_given else [1.0] * len(results)
    if len(seeds) != len(results):
        raise ValueError(f"sens is {described(sens)}, but fn returns {described(outputs)}")
    if not any(map(_is_tensor, results)):
        raise TypeError(f"fn returns {described(outputs)}, but must return tensors")
    pairs = []
    for result, seed in zip(results, seeds, strict=True):
        result = tracer.tensor(result, "a result") if _is_tensor(result) else None
        if result is not None and result._view.dtype.kind in "fc":
            if isinstance(seed, Number | int | float):
                with tracer.tape.paused():
                    seed = aclops.ones_like(result) * seed
            if check.tensor(seed, "sens").shape != result.shape:
                raise ValueError(f"sens has shape {seed.shape}, but must have {result.shape}")
            pairs.append((result, seed))
    return pairs


class _Gradient(Compiled):
    def __call__(self, /, *arguments: Any, **keywords: Any) -> Any:
        """A NumPy float is a tensor here, so that it gets a gradient."""
        given = [np.asarray(a) if isinstance(a, np.floating) else a for a in arguments]
        return super().__call__(*given, **keywords)


class GradOperation:
    """Gives a compiled function for the gradient of the sum of `fn`'s results: by the first input,
    by all tensor inputs, by `weights` (arrays that `fn` holds), or the pair of the last two. With
    `sens_param`, a last argument has the results' gradients. Integer inputs get zeros."""

    def __init__(
        self, get_all: bool = False, get_by_list: bool = False, sens_param: bool = False
    ) -> None:
        with naming("GradOperation"):
            self.get_all = check.boolean(get_all, "get_all")
            self.get_by_list = check.boolean(get_by_list, "get_by_list")
            self.sens_param = check.boolean(sens_param, "sens_param")

    def __call__(self, fn: Any, weights: Any = None) -> Any:
        with naming("GradOperation"):
            check.function(fn, "fn")
            if self.get_by_list:
                for weight in leaves_of(weights):
                    check.tensor(weight, "an entry of weights")
            elif weights is not None:
                raise ValueError("weights is given, but get_by_list is False")
        held = tuple(weights) if isinstance(weights, list) else weights

        gradient = partial(self._gradient, fn, held if self.get_by_list else ())
        return _Gradient(gradient, name=f"GradOperation of {getattr(fn, '__name__', 'a function')}")

    def _gradient(self, fn: Any, weights: Any, /, *inputs: Any, **named: Any) -> Any:
        tracer, given, sens = current(), list(inputs), None
        with naming("GradOperation"):
            if self.sens_param:
                if not given and "sens" not in named:
                    raise TypeError("sens_param is True, so the last input must be sens")
                sens = named.pop("sens") if "sens" in named else given.pop()
            chosen = [k for k, value in enumerate(given) if any(map(_is_tensor, leaves_of(value)))]
            if not self.get_all:
                if not self.get_by_list and chosen[:1] != [0]:
                    raise TypeError(f"the first input must be a tensor, in {described(given)}")
                chosen = [] if self.get_by_list else [0]
        for k in chosen:
            given[k] = tree_map(_source, given[k])
        weights = tree_map(lambda weight: tracer.tensor(weight, "a weight"), weights)
        distinct = {id(weight): weight for weight in leaves_of(weights)}
        stand_ins = {key: _source(weight) for key, weight in distinct.items()}
        wanted = tuple(given[k] for k in chosen), tree_map(lambda w: stand_ins[id(w)], weights)
        wanted = tree_map(lambda t: t._variable if isinstance(t, Traced) else None, wanted)
        sources = [v for v in leaves_of(wanted) if v and v.view.dtype.kind in "fc"]
        with tracer.tape.recording(sources) as start:
            with _standing_in(list(distinct.values()), list(stand_ins.values())):
                outputs = fn(*given, **named)
            with naming("GradOperation"):
                pairs = _seeds(outputs, sens, is_given=self.sens_param)
            root, seeds = tracer.zeros((), "float32"), [seed for _, seed in pairs]
            tracer.tape.link([r._variable for r, _ in pairs], [root._variable], lambda *_: seeds)
        found = dict(zip(sources, tracer.tape.gradients(start, sources, root), strict=True))
        taken = {result._variable.storage for result, _ in pairs}

        def gradient(source: Any) -> Any:
            if (known := found.get(source)) is None:
                return source and tracer.zeros(source.view.shape, source.view.dtype.name)
            return unshared(known, taken)

        by_inputs, by_weights = tree_map(gradient, wanted)
        if self.get_by_list:
            return watched((by_inputs, by_weights) if self.get_all else by_weights)
        return watched(by_inputs if self.get_all else by_inputs[0])


def _replacements(name: str, answer: Any, gradients: Sequence[Any]) -> list[Any]:
    found = list(answer) if isinstance(answer, tuple | list) else [answer]
    shapes = [getattr(entry, "shape", ()) for entry in found]
    fits = len(found) == len(gradients) and all(
        hasattr(entry, "shape") or isinstance(entry, int | float) for entry in found
    )
    if not (fits and all(s in ((), g.shape) for s, g in zip(shapes, gradients, strict=True))):
        raise ValueError(
            f"For {name!r}: the function returns {described(answer)} for the gradients "
            f"{described(gradients)}"
        )
    return found


def _intercepted(name: str, value: Any, hook: Any, *, is_traceable: bool) -> Any:
    """`value`, whose gradients go through `hook(gradients)` on their way back."""
    tracer, leaves = current(), list[Any]()
    structure = flatten(value, leaves)
    places = [k for k, v in enumerate(leaves) if _is_tensor(v) and v.dtype.kind not in "biu"]
    inputs = [tracer.tensor(leaves[k], name) for k in places]
    if not tracer.tape.follows([tensor._variable for tensor in inputs]):
        return value
    with tracer.tape.paused():
        outputs = [_source(tensor) for tensor in inputs]
    blanks = [(tensor.shape, tensor.dtype) for tensor in inputs]

    def served(*gradients: Any) -> Any:
        answer = hook(tuple(np.array(gradient) for gradient in gradients))
        found = gradients if answer is None else _replacements(name, answer, gradients)
        return [np.full(b[0], new, b[1]) for new, b in zip(found, blanks, strict=True)]

    def pull(arrived: Sequence[Any], _: Any) -> list[Any]:
        pairs = zip(arrived, blanks, strict=True)
        gradients = [tracer.zeros(*blank) if g is None else g for g, blank in pairs]
        # A gradient of this gradient has to see what the hook computes.
        if is_traceable or tracer.tape.follows([g._variable for g in gradients]):
            answer = hook(tuple(gradients))
            found = gradients if answer is None else _replacements(name, answer, gradients)
            return [new if _is_tensor(new) else np.array(new) for new in found]
        return on_host(name, served, gradients, blanks)

    tracer.tape.link([t._variable for t in inputs], [t._variable for t in outputs], pull)
    for k, output in zip(places, outputs, strict=True):
        leaves[k] = output
    return rebuild(structure, iter(leaves))


class HookBackward(Builtin):
    """Returns its input. On the way back, `hook_fn` gets a tuple of the gradients as arrays, and
    may return others. There are no cells, so `cell_id` must be empty."""

    hook_fn: Any = attribute(check.function)
    cell_id: str = attribute(check.one_of(""), "")

    def _compute(self, *input: Any) -> Any:
        if not input:
            raise TypeError("input is missing")
        value = input[0] if len(input) == 1 else input
        if not is_tracing():
            return value
        is_traceable = isinstance(self.hook_fn, Compiled)
        return _intercepted(self.name, value, self.hook_fn, is_traceable=is_traceable)


class InsertGradientOf(Builtin):
    """Returns its input. On the way back, the gradient is replaced with `f` of it, unless that is
    None. A compiled `f` or a built-in primitive joins the graph; any other gets arrays."""

    f: Any = attribute(check.function)

    def _compute(self, input_x: Any) -> Any:
        if not is_tracing():
            return input_x
        f, is_several = self.f, isinstance(input_x, tuple | list)
        return _intercepted(
            self.name, input_x, lambda gradients: f(gradients if is_several else gradients[0]),
            is_traceable=isinstance(f, Compiled | Builtin),
        )  # fmt: skip
