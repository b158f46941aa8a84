"""The entries of `mindspore.ops`, on NumPy arrays. Each loads on first use."""

from importlib import import_module as _import

from aclops.core.names import absent as _absent
from aclops.mindspore import _registry as _index

_HOMES = {name: module for module, names in _index.MODULES.items() for name in names.split()}
__all__ = sorted(_HOMES)


def __getattr__(name: str) -> object:
    if name not in _HOMES:
        raise _absent(__name__, name, __dir__)
    return globals().setdefault(name, getattr(_import(f"aclops.mindspore.{_HOMES[name]}"), name))


def __dir__() -> list[str]:
    return __all__
