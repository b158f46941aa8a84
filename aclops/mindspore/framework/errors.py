"""Turns a failure under a primitive into the TypeError or ValueError that MindSpore's users get."""

from __future__ import annotations

import inspect
import re
import reprlib
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import Any

from aclops.core.nested import leaves
from aclops.core.status import AclError, aclError

FAILURES = (AclError, TypeError, ValueError, AttributeError, OverflowError)


def described(value: Any) -> str:
    if hasattr(value, "ndim") and hasattr(value, "shape") and not isinstance(value, type):
        return f"{value.dtype}{list(value.shape)}"
    if isinstance(value, tuple | list):
        return f"({', '.join([*map(described, value[:8]), *['...'] * (len(value) > 8)])})"
    return reprlib.repr(value)


def _inputs(primitive: Any, inputs: Sequence[Any], named: Mapping[str, Any]) -> Mapping[str, Any]:
    try:
        return inspect.signature(primitive._compute).bind(*inputs, **named).arguments
    except (TypeError, AttributeError):
        return {}


def _aliases(error: AclError, cause: str, arguments: Mapping[str, Any]) -> str:
    """Says which arguments an operator means by the names in its message."""
    words, found = set(re.findall(r"\w+", cause)) - set(arguments), {}
    if "dim" in words and "axis" in arguments:
        found["dim"] = "axis"
    for word in sorted(words & set(error._arguments)):
        names = [name for name, value in arguments.items() if value is error._arguments[word]]
        found |= {word: names[0]} if len(names) == 1 else {}
    return "".join(f"; {word} is {name} here" for word, name in found.items())


def translated(
    primitive: Any, error: Exception, inputs: Sequence[Any] = (), named: Mapping[str, Any] = {}
) -> Exception:
    """The message names the primitive, the cause, and then every argument."""
    given = _inputs(primitive, inputs, named) if inputs or named else {}
    kind: type[Exception] = TypeError if isinstance(error, TypeError) else ValueError
    cause = str(error)
    if isinstance(error, AclError):
        cause = error.message.removeprefix(f"{primitive.name}: ")
        if error.status is aclError.ACL_ERROR_RT_MEMORY_ALLOCATION:
            kind = MemoryError
        elif error._is_about_type or error.status is aclError.ACLNN_ERR_PARAM_NULLPTR:
            kind = TypeError
        cause += _aliases(error, cause, {**primitive.attrs, **given})
    elif isinstance(error, AttributeError):
        values = (*inputs, *named.values())
        if not any(value is error.obj for value in (*values, *leaves(values))):
            return error  # it is not about an input, and so is a fault in the code that ran
        names = [name for name, value in given.items() if value is error.obj]
        subject = names[0] if names else "an input"
        kind, cause = TypeError, f"{subject} must be a tensor, but {error}"
    cause = cause.removeprefix(f"For {primitive.name!r}: ")
    listed = ", ".join(f"{n}={described(v)}" for n, v in {**primitive.attrs, **given}.items())
    failure = kind(f"For {primitive.name!r}: {cause}" + (f" [{listed}]" if listed else ""))
    return failure.with_traceback(error.__traceback__)


@contextmanager
def naming(name: str) -> Iterator[None]:
    """For the entries that are not built-in primitives."""
    try:
        yield
    except (TypeError, ValueError) as error:
        kind = TypeError if isinstance(error, TypeError) else ValueError
        raise kind(f"For {name!r}: {error}") from None
