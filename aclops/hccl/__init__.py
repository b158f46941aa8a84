"""Collectives between processes, under their C names. They run on MPI, and are queued on streams.

A call returns its results and then a status, as in `aclops.acl`. Without `mpiexec` the process is
a world of one. The submodules are internal.
"""

import atexit as _atexit

from aclops.core import exports as _exports
from aclops.core.names import absent as _absent
from aclops.hccl import constants, fused, groups, leaving, moves, pairs, reductions, wire

_atexit.register(leaving.at_exit)
wire.on_finalise.append(leaving.before_finalise)
_PUBLIC = _exports.c_names(("Hccl", "HCCL"), constants, fused, groups, moves, pairs, reductions)
_PUBLIC["world"] = groups.world
for _item in _PUBLIC.values():
    if hasattr(_item, "__wrapped__"):
        _item.__module__ = __name__
globals().update(_PUBLIC)
__all__ = sorted(_PUBLIC)


def __dir__() -> list[str]:
    return __all__


def __getattr__(name: str) -> object:
    raise _absent(__name__, name, __dir__)
