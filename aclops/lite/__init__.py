"""Runs and trains MindSpore Lite models, which are .ms files.

`Model` is the short way. The `OH_AI_*` calls of OpenHarmony follow the rules of `aclops.acl`: they
return statuses, and `aclGetRecentErrMsg()` says what was wrong. The submodules are internal.
"""

from enum import Enum as _Enum

from aclops.lite import constants
from aclops.lite.api import contexts, devices, models, session, tensors, training
from aclops.lite.model import Model


def _public() -> dict[str, object]:
    found: dict[str, object] = {"Model": Model}
    for module in (constants, contexts, devices, models, session, tensors, training):
        found |= {name: item for name, item in vars(module).items() if name.startswith("OH_AI_")}
    for item in list(found.values()):
        if isinstance(item, type) and issubclass(item, _Enum):
            found.update(item.__members__)
    return found


globals().update(_public())
__all__ = sorted(_public())


def __dir__() -> list[str]:
    return __all__
