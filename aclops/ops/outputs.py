"""Outputs of another dtype than their result. A wider one never sees a rounding to 16 bits."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import wraps
from typing import Any

from aclops.core.dtypes import FLOAT32, HALVES
from aclops.core.nested import leaves, mapped
from aclops.core.node import Node
from aclops.core.plan import Plan
from aclops.core.view import View
from aclops.kernels.elementwise.copy import copy, duplicate


def lower_converting(plan: Plan, node: Node, outputs: Sequence[Any]) -> None:
    """Lowers a node. An output of a dtype that it does not take is converted from scratch."""
    dtypes = {
        view: FLOAT32 if node.widens and result.dtype in HALVES else result.dtype
        for view, result in zip(leaves(outputs), leaves(node.results), strict=True)
        if view and view.dtype is not result.dtype and not node.converts
    }
    staged = {
        view: plan.scratch(view.shape, dtype, order=view.order)
        for view, dtype in dtypes.items()
        if view.dtype is not dtype
    }
    node.lower(plan, *mapped(lambda view: staged.get(view, view), tuple(outputs)))
    with plan.together():
        for view, scratch in staged.items():
            copy(plan, view, scratch, f"convert {view.name}")


def widening(infer: Callable[..., Node]) -> Callable[..., Node]:
    """Makes every node that rounds to 16 bits one that `widens`.

    If its kernels cannot do that, a wider output has it run on float32 copies of the inputs.
    """

    @wraps(infer)
    def inferred(*arguments: Any, **keywords: Any) -> Node:
        node = infer(*arguments, **keywords)
        if node.converts or node.widens or node.selects:
            return node
        results = list(leaves(node.results))
        if not any(r and r.dtype in HALVES and not (r.accepts or r.counted) for r in results):
            return node

        def lower(plan: Plan, *outputs: Any) -> None:
            pairs = zip(leaves(outputs), results, strict=False)
            if all(not view or view.dtype is result.dtype for view, result in pairs):
                node.lower(plan, *outputs)
                return

            def widened(view: View) -> View:
                is_read = view.dtype in HALVES and view not in updated
                return duplicate(plan, view, FLOAT32) if is_read else view

            given = dict(zip(infer.__code__.co_varnames, arguments, strict=False)) | keywords
            kinds = infer.__annotations__
            updated = list(leaves([v for name, v in given.items() if "Updated" in kinds[name]]))
            with plan.together():
                wide = {name: mapped(widened, value) for name, value in given.items()}
            found = infer(**wide)
            # An operator that is built on this one may keep only the first results.
            lower_converting(plan, replace(found, results=found.results[: len(outputs)]), outputs)

        return replace(node, lower=lower, widens=True)

    return inferred


def computed(plan: Plan, node: Node) -> list[View]:
    """Lowers a node that is a part of another operator, into the workspace."""
    outputs = [plan.scratch(result.shape, result.dtype) for result in leaves(node.results)]
    if any(view.size for view in outputs):
        node.lower(plan, *outputs)
    return outputs
