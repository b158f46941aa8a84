"""Runs and trains MindSpore Lite models, which are .ms files.

`Model` is the short way. The `OH_AI_*` calls of OpenHarmony follow the rules of `aclops.acl`: they
return statuses, and `aclGetRecentErrMsg()` says what was wrong. The submodules are internal.
"""

from aclops.core.exports import c_names as _c_names
from aclops.core.names import absent as _absent
from aclops.lite import constants
from aclops.lite.api import contexts, devices, models, session, tensors, training
from aclops.lite.model import Model

_names = _c_names("OH_AI_", constants, contexts, devices, models, session, tensors, training)
globals().update(_names)
__all__ = sorted([*_names, Model.__name__])


def __dir__() -> list[str]:
    return __all__


def __getattr__(name: str) -> object:
    raise _absent(__name__, name, __dir__)
