"""Converts an operator's arguments while a function is traced, by the rules of a plain call."""

from __future__ import annotations

from typing import Any

import numpy as np

from aclops.calls.generator import Generator, draw
from aclops.calls.kinds import Kind
from aclops.core.nested import mapped
from aclops.graph.arithmetic import Number
from aclops.graph.tensor import Traced
from aclops.graph.trees import leaves_of, tree_map
from aclops.ops.checks import require

_STAND_IN = np.empty(0)


class LateGenerator:
    """A generator that is an argument, and so may be another in each call."""

    def __init__(self, number: int) -> None:
        self.number = number


def random_state(tracer: Any, generator: Any) -> dict[str, Any]:
    require(
        generator is None or isinstance(generator, Generator | LateGenerator),
        f"generator is a {type(generator).__name__}, not an aclops.Generator",
    )
    late, given = getattr(generator, "number", None), tracer.given
    if getattr(generator, "_made_in", None) == tracer.token:  # each plain call would make it anew
        if generator._is_seeded:
            return dict(zip(("seed", "offset"), draw(generator), strict=True))
        generator = None
    pair = len(given.values)
    given.compute(lambda v: draw(generator if late is None else v[late]), (0, 0), "the state")
    views = [given.compute(lambda v, k=k: v[pair][k], 0, "the state") for k in (0, 1)]
    seed, offset = (Number(tracer, view, 0, frozenset()) for view in views)
    return {"seed": seed, "offset": offset}


def _plain(leaf: Any, name: str) -> Any:
    if isinstance(leaf, Traced):
        return leaf._known(name)[()]
    return leaf.pinned() if isinstance(leaf, Number) else leaf


def converted(tracer: Any, value: Any, name: str, kind: Kind, annotation: str) -> Any:
    """As `infer` gets it, but with variables for tensors, and numbers for scalars."""
    if type(value) is Traced and annotation in ("View", "Operand"):
        return tracer.variable_of(value)
    if not kind.binds or (annotation == "IntOrView" and isinstance(value, Number)):
        return kind.convert(tree_map(lambda leaf: _plain(leaf, name), value), name)
    if annotation == "LateInts":
        value = tree_map(lambda v: _plain(v, name) if isinstance(v, Traced) else v, value)
    given = leaves_of(value)
    if annotation == "LateInts" and any(isinstance(leaf, Number) for leaf in given):
        return tracer.derive_once(lambda *all: kind.convert(all, name), *given)._variable

    def stand_in(leaf: Any) -> Any:
        return (
            _STAND_IN
            if isinstance(leaf, Traced)
            else leaf.value
            if isinstance(leaf, Number)
            else leaf
        )

    is_traced = any(isinstance(leaf, Traced | Number) for leaf in given)
    originals = iter(given if is_traced else ())

    def restored(leaf: Any) -> Any:
        original = next(originals, None)
        if isinstance(original, Traced):
            return tracer.variable_of(original)
        if isinstance(original, Number):
            is_same = type(leaf) is type(original.value)
            return tracer.own(original) if is_same else tracer.derive(type(leaf), original)
        return tracer.held.snapshot(leaf, name) if type(leaf) is np.ndarray else leaf

    plain = kind.convert(tree_map(stand_in, value) if is_traced else value, name)
    return mapped(restored, plain, object)
