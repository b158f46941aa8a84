"""The runtime calls and constants, under their C names.

A call returns its results and then a status, or a handle or None. It never raises for a bad
argument: `aclGetRecentErrMsg()` says what was wrong. The submodules are internal.
"""

from enum import Enum as _Enum

from aclops.acl import callbacks, constants, descriptors, device, graphs, memory, streams
from aclops.core import formats as _formats
from aclops.core import status as _status


def _public() -> dict[str, object]:
    modules = [callbacks, constants, descriptors, device, graphs, memory, streams]
    modules += [_formats, _status]
    found = {n: item for m in modules for n, item in vars(m).items() if n.startswith("acl")}
    for item in list(found.values()):
        if isinstance(item, type) and issubclass(item, _Enum):
            found.update(item.__members__)
    return found


globals().update(_public())
__all__ = sorted(_public())


def __dir__() -> list[str]:
    return __all__
