"""The rule that turns a function which raises into a C call which returns a status."""

from __future__ import annotations

from collections.abc import Callable
from enum import IntEnum
from functools import wraps
from typing import Any, ParamSpec, TypeVar

from aclops.core.status import AclError, aclError, bad_handle, bad_parameter
from aclops.executor.errors import as_integer, as_size, failed
from aclops.executor.observers import observers, tell

P = ParamSpec("P")
T = TypeVar("T")
Member = TypeVar("Member", bound=IntEnum)
SUCCESS = aclError.ACL_SUCCESS


def _c_call(body: Any, good: Callable[[Any], Any], bad: Callable[[aclError], Any]) -> Any:
    @wraps(body)
    def call(*arguments: Any, **keywords: Any) -> Any:
        if observers:
            tell("called", body.__name__)
        try:
            result = body(*arguments, **keywords)
        except (AclError, MemoryError) as error:
            return bad(failed(error, body.__name__))
        return good(result)

    call.__module__ = "aclops.acl"
    return call


def status_only(body: Callable[P, None]) -> Callable[P, aclError]:
    return _c_call(body, lambda _: SUCCESS, lambda status: status)  # type: ignore[no-any-return]


def with_status(fallback: Any) -> Callable[[Callable[P, T]], Callable[P, tuple[T, aclError]]]:
    """The call returns its result, or `fallback`, and then the status."""
    return lambda body: _c_call(body, lambda x: (x, SUCCESS), lambda status: (fallback, status))


def pair_with_status(body: Callable[P, tuple[T, T]]) -> Callable[P, tuple[T, T, aclError]]:
    return _c_call(body, lambda x: (*x, SUCCESS), lambda status: (0, 0, status))  # type: ignore[no-any-return]


def value_or(neutral: T) -> Callable[[Callable[P, T]], Callable[P, T]]:
    """The call has no status, and gives `neutral` if it fails."""
    return lambda body: _c_call(body, lambda x: x, lambda _: neutral)


def made(handle: T) -> T:
    if observers:
        tell("made", handle)
    return handle


def handle_or_none(body: Callable[P, T]) -> Callable[P, T | None]:
    return _c_call(body, made, lambda _: None)  # type: ignore[no-any-return]


def member(value: Any, enumeration: type[Member], name: str) -> Member:
    try:
        return enumeration(as_integer(value, name))
    except ValueError:
        raise bad_parameter(f"{name} is {value}, which is not an {enumeration.__name__}") from None


def check_flags(flags: Any, known: int) -> None:
    if as_size(flags, "flags") & ~known:
        allowed = f"only the bits {known:#x} are supported" if known else "must be 0"
        raise bad_parameter(f"flags is {int(flags):#x}, but {allowed}")


def live(handle: Any, kind: type[T], name: str) -> T:
    """The handle, if it is of that kind and not destroyed."""
    if type(handle) is not kind:
        raise bad_handle(f"{name} is a {type(handle).__name__}, not a {kind.__name__} handle")
    if not getattr(handle, "_live"):  # noqa: B009
        raise bad_handle(f"{name} was destroyed")
    return handle


def as_seconds(timeout: Any) -> float | None:
    """A timeout in milliseconds, where -1 is none."""
    milliseconds = as_integer(timeout, "timeout")
    if milliseconds < -1:
        raise bad_parameter(f"timeout is {milliseconds}, but must be -1 or more")
    return None if milliseconds == -1 else milliseconds / 1000
