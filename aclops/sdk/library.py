"""What one C library consists of. To add one, write its declarations and a module with a `LIBRARY`,
and list the module in `MODULES`.

A call goes to the Python function of its name, with the parameters that are not `OUT`, in order.
That function is the module's own, if the C form needs more than `adapters.py` does by the types,
and otherwise the public one. It returns what the `OUT` parameters take, and then the C result.
"""

from __future__ import annotations

import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from importlib import import_module
from types import ModuleType
from typing import Any

from aclops.core.status import AclError, aclError, bad_handle, bad_parameter
from aclops.executor.errors import failed
from aclops.sdk import adapters, header
from aclops.sdk.header import Prototype, Types, Variable

MODULES = ("aclops.sdk.runtime", "aclops.sdk.operators", "aclops.sdk.collectives")
_RELEASES = re.compile("Destroy|Free|Finalize|ResetDevice|Release|Unmap|UnSubscribe")


@dataclass
class Library:
    module: str
    api: ModuleType  # has the public functions, enums and constants
    links: Sequence[str]  # as in -lNAME
    own_headers: Sequence[str]
    used_headers: Sequence[str] = ()  # those of other libraries whose types it names
    aliases: Mapping[str, str] = field(default_factory=dict)  # headers that only include another
    # The status for a failure of the adapter's own, after it has kept the message.
    status_of: Callable[[AclError | MemoryError, str], int] = failed
    unavailable: int = aclError.ACL_ERROR_RT_INTERNAL_ERROR  # the status when Python cannot answer

    @cached_property
    def headers(self) -> Mapping[str, str]:
        """The marked text of each, by its path."""
        return {path: (header.FOLDER / path).read_text() for path in self.own_headers}

    @cached_property
    def types(self) -> Types:
        paths = *self.used_headers, *self.own_headers
        return Types("".join((header.FOLDER / path).read_text() for path in paths))

    @cached_property
    def calls(self) -> dict[str, Prototype]:
        return {c.name: c for text in self.headers.values() for c in header.prototypes(text)}

    def call(self, name: str) -> Prototype:
        return self.calls[name]

    def other_headers(self) -> Mapping[str, str]:
        return self.aliases

    def summary(self, name: str) -> str:
        return getattr(self.api, name).__doc__ or ""

    def late(self, name: str) -> str:
        """What the call does after exit has begun: a member of `Late` in shim.h."""
        if _RELEASES.search(name):
            return "SKIPPED"
        if name.startswith(("aclrtSynchronize", "aclrtSetDevice")):
            return "WAITS"
        return "SERVED" if name.startswith("aclrt") else "REFUSED"

    def adapter(self, name: str) -> Callable[..., Any]:
        function = getattr(import_module(self.module), name, None) or getattr(self.api, name)
        releases = bool(_RELEASES.search(name))
        return adapters.adapter(self.call(name), self.types, function, self.status_of, releases)

    def objection(self, parameter: Variable, cause: BaseException | None) -> AclError:
        """To a null out-pointer, or to a descriptor that is stale or has a `cause`."""
        if parameter.is_out:
            return bad_parameter(f"{parameter.name} is null")
        if cause:
            return bad_parameter(f"{parameter.name}: {getattr(cause, 'message', repr(cause))}")
        holds = ", or has an entry that was" * parameter.type.endswith("List *")
        return bad_handle(f"{parameter.name} is not a descriptor, or was destroyed{holds}")


def named(module: str) -> Library:
    library: Library = import_module(module).LIBRARY
    return library
