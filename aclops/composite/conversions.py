"""Gives a composite's body its arguments as their annotations say, and rounds its results."""

from __future__ import annotations

from collections.abc import Callable
from functools import cache, wraps
from threading import get_ident
from typing import Any

from aclops.calls.convert import to_tensor
from aclops.composite.catalogue import COMPOSITES
from aclops.core.dtypes import FLOAT32, HALVES
from aclops.core.formats import PLAIN
from aclops.core.promotion import result_type
from aclops.core.status import AclError
from aclops.core.tracing import F, tracers
from aclops.executor.foreign import public
from aclops.ops.checks import require


def _plain(value: Any) -> Any:
    if isinstance(value, tuple | list):
        return tuple(map(_plain, value))
    return value.pinned() if hasattr(type(value), "pinned") else value


def _converted(value: Any, name: str, annotation: str, tensor: Callable[[Any, str], Any]) -> Any:
    if annotation == "Tensors":
        require(isinstance(value, tuple | list), f"{name} is a {type(value).__name__}, not a list")
        return [tensor(entry, f"{name}[{k}]") for k, entry in enumerate(value)]
    if annotation.startswith("Tensor") and not (value is None and annotation.endswith("None")):
        return tensor(value, name)
    return value if annotation == "Operand" else _plain(value)


@cache
def converting(name: str) -> Callable[..., Any]:
    body, signature, _, widens = COMPOSITES[name]

    @wraps(body)
    def composite(*arguments: Any, **keywords: Any) -> Any:
        bound, tracer, views = signature.bind(*arguments, **keywords), tracers.get(get_ident()), []

        def tensor(value: Any, label: str) -> Any:
            if not tracer:
                return public(to_tensor(value, label, PLAIN))
            views.append((x := tracer.tensor(value, label))._view)
            return F.cast(x, "float32") if widens and x._view.dtype in HALVES else x

        try:
            for key, value in bound.arguments.items():
                kind = (parameter := signature.parameters[key]).annotation
                if parameter.kind is parameter.VAR_POSITIONAL and kind == "Tensor":
                    is_list = len(value) == 1 and isinstance(value[0], tuple | list)
                    value, kind = value[0] if is_list else value, "Tensors"
                bound.arguments[key] = _converted(value, key, kind, tensor)
            result = body(*bound.args, **bound.kwargs)
        except AclError as error:
            raise error._within(name) from None
        if widens and (dtype := result_type(*views)) in HALVES and result._view.dtype is FLOAT32:
            return F.cast(result, dtype.name)
        return result

    return composite
