"""How the C API fails: a status, and a message that the thread can read once."""

from __future__ import annotations

import operator
import threading
from typing import Any

from aclops.core.status import AclError, aclError, bad_parameter, out_of_memory

_recent = threading.local()


def failed(error: AclError | MemoryError, caller: str) -> aclError:
    """Keeps the message, and gives the status."""
    error = error if isinstance(error, AclError) else out_of_memory(f"out of memory. {error}")
    _recent.message = error._within(caller).message
    return error.status


def take_message() -> str | None:
    message: str | None = _recent.__dict__.pop("message", None)
    return message


def as_integer(value: Any, name: str) -> int:
    try:
        number = operator.index(value)
    except TypeError:
        raise bad_parameter(f"{name} is a {type(value).__name__}, not an integer") from None
    if not -(1 << 63) <= number < 1 << 128:
        raise bad_parameter(f"{name} does not fit in 64 bits")
    return int(number)


def as_size(value: Any, name: str) -> int:
    size = as_integer(value, name)
    if size < 0:
        raise bad_parameter(f"{name} is {size}, but must not be negative")
    return size
