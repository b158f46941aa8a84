"""Shape inference alone: what a call would return, without planning, compiling or allocating."""

from __future__ import annotations

import inspect
from collections.abc import Callable
from typing import Any

from aclops.calls.kinds import kinds
from aclops.calls.operands import Layout
from aclops.calls.planned import PlannedCall
from aclops.calls.results import packed
from aclops.core.nested import mapped
from aclops.core.status import AclError, invalid
from aclops.core.view import View
from aclops.ops.checks import require


def _layout(view: View) -> Layout:
    strides = tuple(stride * view.dtype.size for stride in view.strides)
    return Layout(view.shape, strides, view.dtype.numpy)


def infer(function: Callable[..., Any], /, *arguments: Any, **keywords: Any) -> Any:
    """What an operator would return, with a `shape`, `strides` and `dtype` for each array."""
    form = getattr(function, "_form", None)
    if form is None:
        raise invalid(f"infer: {function!r} is not an operator of aclops")
    bound = inspect.signature(function).bind(*arguments, **keywords)
    bound.apply_defaults()
    given, known = {"seed": 0, "offset": 0, **bound.arguments}, kinds(form.operator.formats)
    try:
        for name in ("out", "stream"):
            require(given.get(name) is None, f"infer takes no {name}")
        values = [
            None if p.optional and given[p.name] is None
            else known[p.kind].convert(given[p.name], p.name)
            for p in form.parameters
        ]  # fmt: skip
        call = None if form.operator.measure else PlannedCall(form, (*values, None))
        if call is None or call.is_counted:
            raise invalid("the size of the result depends on the data")
    except AclError as error:
        raise error._within(form.name) from None
    return packed(form.operator, *mapped(_layout, (tuple(call._outputs), tuple(call._updated))))
