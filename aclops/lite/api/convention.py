"""The rule that turns a function which raises into an OH_AI call."""

from __future__ import annotations

from collections.abc import Callable
from enum import IntEnum
from functools import wraps
from typing import Any, ParamSpec, TypeVar, cast

from aclops.core.status import AclError
from aclops.executor.errors import failed
from aclops.lite import arguments
from aclops.lite.constants import OH_AI_Status
from aclops.lite.errors import NULLPTR, PARAM_INVALID, failure, translated

P = ParamSpec("P")
T = TypeVar("T")
Kind = TypeVar("Kind", bound="Handle")
Member = TypeVar("Member", bound=IntEnum)
_SUCCESS = OH_AI_Status.OH_AI_STATUS_SUCCESS


class Handle:
    _live = True
    _is_owned = False  # by another handle, which ends it

    def __repr__(self) -> str:
        return f"<OH_AI_{type(self).__name__}{'' if self._live else ' destroyed'}>"

    def __reduce__(self) -> tuple[Any, ...]:
        """A copy would share what the handle owns."""
        raise TypeError(f"an OH_AI_{type(self).__name__} cannot be copied or pickled")

    def _end(self) -> None:
        self._live = False


def _c_call(body: Any, good: Callable[[Any], Any], bad: Callable[[Any], Any]) -> Any:
    @wraps(body)
    def call(*given: Any, **keywords: Any) -> Any:
        try:
            result = body(*given, **keywords)
        except (AclError, MemoryError) as error:
            return bad(failed(translated(error), body.__name__))
        return good(result)

    call.__module__ = "aclops.lite"
    return call


def status_only(body: Callable[P, None]) -> Callable[P, OH_AI_Status]:
    return cast("Callable[P, OH_AI_Status]", _c_call(body, lambda _: _SUCCESS, lambda s: s))


def with_status(fallback: Any) -> Callable[[Callable[P, T]], Callable[P, tuple[T, OH_AI_Status]]]:
    """The call returns its result, or `fallback()`, and then the status."""
    return lambda body: _c_call(body, lambda x: (x, _SUCCESS), lambda s: (fallback(), s))


def or_else(fallback: Any) -> Callable[[Callable[P, T]], Callable[P, T]]:
    """The call has no status. A failure gives `fallback`, or a new one if that is `list`."""
    return lambda body: _c_call(body, lambda x: x, lambda _: [] if fallback is list else fallback)


def or_none(body: Callable[P, T]) -> Callable[P, T | None]:
    return or_else(None)(body)


def live(handle: Any, kind: type[Kind], name: str, null: OH_AI_Status = NULLPTR) -> Kind:
    """A destroyed handle counts as the null that it would have become in C."""
    if isinstance(handle, kind) and handle._live:
        return handle
    if handle is None or isinstance(handle, kind):
        raise failure(null, f"{name} {'is null' if handle is None else 'was destroyed'}")
    raise arguments.wrong(name, handle, f"an OH_AI_{kind.__name__}")


def destroy(handle: Any, kind: type[Handle], name: str) -> None:
    if handle is not None and not isinstance(handle, kind):
        raise arguments.wrong(name, handle, f"an OH_AI_{kind.__name__}")
    if handle is not None and not handle._is_owned:
        handle._end()


def member(value: Any, enumeration: type[Member], name: str) -> Member:
    try:
        return enumeration(arguments.integer(value, name))
    except ValueError:
        message = f"{name} is {value}, which is not an {enumeration.__name__}"
        raise failure(PARAM_INVALID, message) from None
