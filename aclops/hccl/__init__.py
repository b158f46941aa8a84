"""Collectives between processes, under their C names. They run on MPI, and are queued on streams.

A call returns its results and then a status, as in `aclops.acl`. Without `mpiexec` the process is
a world of one. The submodules are internal.
"""

from enum import Enum as _Enum

from aclops.hccl import constants, groups, moves, pairs, reductions


def _public() -> dict[str, object]:
    found: dict[str, object] = {"world": groups.world}
    for module in (constants, groups, moves, pairs, reductions):
        found |= {n: item for n, item in vars(module).items() if n.startswith(("Hccl", "HCCL"))}
    for item in list(found.values()):
        if isinstance(item, type) and issubclass(item, _Enum):
            found.update(item.__members__)
        elif hasattr(item, "__wrapped__"):
            item.__module__ = __name__
    return found


globals().update(_public())
__all__ = sorted(_public())


def __dir__() -> list[str]:
    return __all__
