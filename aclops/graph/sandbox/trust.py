"""What a trace may use as it is: immutable values, and code whose results follow its arguments."""

from __future__ import annotations

import types
from collections.abc import Iterator
from enum import Enum
from typing import Any

import numpy as np

from aclops.core.tracing import is_library

_PURE = """_abc _bisect _collections _functools _heapq _operator _struct abc bisect builtins cmath
collections contextlib copy dataclasses decimal enum fractions functools heapq itertools math
ml_dtypes numbers numpy operator re statistics string struct types typing"""
_PURE_PACKAGES = frozenset(_PURE.split())
_IMPURE_MODULES = ("numpy.random", "aclops.acl", "aclops.executor", "aclops.hccl", "aclops.lite")
_IMPURE = {
    "builtins": "breakpoint globals input open print",
    "numpy": "fromfile fromregex genfromtxt load loadtxt memmap save savetxt savez "
    "savez_compressed set_printoptions seterr",
    "aclops": "Stream check compare manual_seed plan profile set_num_threads to_torch",
}
_VALUES = (
    type(None), int, float, complex, str, bytes, range, type(...), type(NotImplemented), np.dtype,
    np.number, np.bool_, np.finfo, np.iinfo, np.ufunc, types.GenericAlias, types.UnionType,
    types.CodeType, types.MethodDescriptorType, types.WrapperDescriptorType,
    types.GetSetDescriptorType, types.MemberDescriptorType,
)  # fmt: skip
VALUE_MODULES = (
    "dataclasses",
    "decimal",
    "fractions",
    "ml_dtypes",
    "operator",
    "pathlib",
    "re",
    "typing",
)
_VALUE_NAMES = ("torch.dtype", "torch.device")


def is_in_python(cls: type) -> bool:
    """Whether a class statement made it, as opposed to an extension."""
    immutable, on_heap, can_derive = 1 << 8, 1 << 9, 1 << 10
    is_native = isinstance(vars(cls).get("__new__"), types.BuiltinFunctionType)
    return (
        cls.__flags__ & (immutable | on_heap | can_derive) == on_heap | can_derive and not is_native
    )


def is_pure_module(name: str) -> bool:
    is_known = name.partition(".")[0] in _PURE_PACKAGES or is_library(name)
    return is_known and not name.startswith(_IMPURE_MODULES)


def is_pure(item: Any) -> bool:
    """For a function or a class."""
    module = str(getattr(item, "__module__", None))
    if isinstance(item, types.FunctionType) and item.__closure__:
        module = str(item.__globals__.get("__name__"))  # a wrapper copies the other name
    banned = _IMPURE.get(module.partition(".")[0], "").split()
    return is_pure_module(module) and getattr(item, "__name__", "") not in banned


def named_globals(code: types.CodeType) -> Iterator[str]:
    """They are among these names, with the attributes."""
    yield from code.co_names
    for part in code.co_consts:
        yield from named_globals(part) if isinstance(part, types.CodeType) else ()


def _is_closed(cls: type) -> bool:
    """Whether its methods use no state, for a class that cannot be copied."""
    for member in (m for base in cls.__mro__ if not is_pure(base) for m in vars(base).values()):
        method = getattr(member, "fget", getattr(member, "__func__", member))
        if isinstance(method, types.FunctionType) and not is_pure(method):
            names = method.__globals__.keys() & named_globals(method.__code__)
            used = [method.__globals__[name] for name in names]
            for item in (*used, *(cell.cell_contents for cell in method.__closure__ or ())):
                is_module = isinstance(item, types.ModuleType) and is_pure_module(item.__name__)
                if not (item is cls or is_module or (callable(item) and is_pure(item))):
                    return False
    return True


def is_value(item: Any) -> bool:
    """Whether it is immutable, with all that it holds."""
    kind = type(item)
    if isinstance(item, Enum):
        return _is_closed(kind) and (is_value(item.value) or callable(item.value))
    if isinstance(item, _VALUES):
        return True
    if isinstance(item, tuple | frozenset):
        return not is_in_python(kind) and all(map(is_value, item))
    if kind is slice:
        return is_value((item.start, item.stop, item.step))
    if isinstance(item, type):
        is_enum = issubclass(item, Enum) and all(map(is_value, item))
        return is_enum or issubclass(item, BaseException) or is_pure(item)
    name = f"{kind.__module__}.{kind.__name__}"
    return (
        kind.__module__.partition(".")[0] in VALUE_MODULES
        or name in _VALUE_NAMES
        or "_tuplegetter" in name
    )


class Static:
    """Stands for an object, which compiled functions use only while they are traced."""

    def __init__(self, target: Any) -> None:
        self._target = target

    def __repr__(self) -> str:
        return f"aclops.static({self._target!r})"

    def __reduce__(self) -> Any:
        return Static, (self._target,)

    def __getattr__(self, name: str) -> Any:
        return getattr(self._target, name)

    def __call__(self, /, *arguments: Any, **keywords: Any) -> Any:
        return self._target(*arguments, **keywords)

    def __getitem__(self, key: Any) -> Any:
        return self._target[key]

    def __iter__(self) -> Any:
        return iter(self._target)

    def __len__(self) -> int:
        return len(self._target)


def static(target: Any) -> Any:
    """Promises that what a compiled function gets from `target` never changes, and that its calls
    need not be repeated. The result has the attributes, items and call of `target`."""
    return Static(target)
