"""The runtime calls and constants, under their C names.

A call returns its results and then a status, or a handle or None. It never raises for a bad
argument: `aclGetRecentErrMsg()` says what was wrong. The submodules are internal.
"""

from aclops.acl import (
    callbacks,
    constants,
    descriptors,
    device,
    graphs,
    memory,
    numbers,
    streams,
    virtual,
)
from aclops.core import exports as _exports
from aclops.core import formats as _formats
from aclops.core import status as _status
from aclops.core.names import absent as _absent

_PUBLIC = _exports.c_names(
    "acl", callbacks, constants, descriptors, device, graphs, memory, numbers, streams, virtual,
    _formats, _status,
)  # fmt: skip
globals().update(_PUBLIC)
__all__ = sorted(_PUBLIC)


def __dir__() -> list[str]:
    return __all__


def __getattr__(name: str) -> object:
    raise _absent(__name__, name, __dir__)
