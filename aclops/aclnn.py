"""The operators under their C names.

`aclnnXxxGetWorkspaceSize(...)` checks and plans, and returns `(size, executor, status)`.
`aclnnXxx(workspace, size, executor, stream)` queues the work, and returns a status.
"""

from importlib import import_module as _import

from aclops.calls import c_api as _c_api
from aclops.calls import fractal as _fractal
from aclops.core.names import absent as _absent
from aclops.ops import _registry as _index
from aclops.ops import catalogue as _catalogue

_SUFFIX = "GetWorkspaceSize"
_OF_RUNTIME = (  # which `aclops.acl` has too
    "aclnnInit", "aclnnFinalize", "ACLNN_SUCCESS", "ACLNN_ERR_PARAM_NULLPTR",
    "ACLNN_ERR_PARAM_INVALID", "ACLNN_ERR_INNER",
)  # fmt: skip


def __dir__() -> list[str]:
    names = " ".join(_index.MODULES.values()).split()
    phases = (name + end for name in names if name.startswith("aclnn") for end in ("", _SUFFIX))
    return sorted([*phases, *_OF_RUNTIME, *_fractal.CALLS])


def __getattr__(name: str) -> object:
    if name == "__all__":
        return __dir__()
    if name in _OF_RUNTIME:
        return getattr(_import("aclops.acl"), name)
    if name in _fractal.CALLS:
        return _fractal.CALLS[name]
    form = _catalogue.find(name.removesuffix(_SUFFIX)) if name.startswith("aclnn") else None
    if form is None:
        raise _absent(__name__, name, __dir__)
    made = _c_api.phase_one(form) if name.endswith(_SUFFIX) else _c_api.phase_two(name)
    if name in _fractal.WRAPPERS:
        made = _fractal.WRAPPERS[name](made)
    return globals().setdefault(name, made)
