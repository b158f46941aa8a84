"""Users' primitives: PrimitiveWithInfer, PrimitiveWithCheck, prim_attr_register and constexpr."""

from __future__ import annotations

import inspect
import sys
import weakref
from collections.abc import Callable
from functools import wraps
from importlib import import_module
from typing import Any

import numpy as np

from aclops.core.tracing import current
from aclops.graph.tensor import Traced
from aclops.graph.trees import leaves_of, tree_map
from aclops.mindspore.framework import attributes as check
from aclops.mindspore.framework import dispatch
from aclops.mindspore.framework.errors import naming
from aclops.mindspore.framework.modes import is_tracing
from aclops.mindspore.framework.primitive import Primitive

SECTION = "Primitives"
SECTIONS = {"constexpr": "Decorators", "prim_attr_register": "Decorators"}
SECTIONS |= {"get_vm_impl_fn": "Registration"}
__all__ = [
    "PrimitiveWithCheck", "PrimitiveWithInfer", "constexpr", "get_vm_impl_fn", "prim_attr_register"
]  # fmt: skip


class PrimitiveWithCheck(dispatch.Checks, Primitive):
    """A primitive whose `check_shape` and `check_dtype` see the inputs' shapes and dtypes first."""


class PrimitiveWithInfer(dispatch.Infers, Primitive):
    """A primitive whose results must be as its `infer_shape` and `infer_dtype` say. If its
    `infer_value` gives anything but None, that is the result."""


def get_vm_impl_fn(prim: Any) -> Any:
    """The function that runs a primitive or a name: its `vm_impl`, else the built-in primitive of
    that name, else what `op_info_register` decorated, else None."""
    if not isinstance(prim, Primitive | str):
        raise TypeError(f"For 'get_vm_impl_fn': prim is {prim!r}, but must be a Primitive or a str")
    return dispatch.implementation(prim)


def prim_attr_register(fn: Any) -> Any:
    """Decorates `__init__`: names the primitive after its class, and makes the arguments attrs."""
    with naming("prim_attr_register"):
        signature = inspect.signature(check.function(fn, "fn"))

    @wraps(fn)
    def initialise(self: Primitive, *arguments: Any, **keywords: Any) -> None:
        if not hasattr(self, "attrs"):
            Primitive.__init__(self, type(self).__name__)
        with naming(self.name):
            bound = signature.bind(self, *arguments, **keywords)
        bound.apply_defaults()
        for name, value in list(bound.arguments.items())[1:]:
            Primitive.add_prim_attr(self, name, value)
        fn(self, *arguments, **keywords)

    return initialise


def constexpr(
    fn: Callable[..., Any] | None = None, get_instance: bool = True, name: str | None = None,
    reuse_result: bool = True, check: bool = True,
) -> Any:  # fmt: skip
    """Makes a primitive, or its class, that runs `fn` on constants while a function is traced. A
    traced tensor is refused, or is None without `check`. With `reuse_result`, one trace calls `fn`
    once for equal arguments."""
    _check_settings(fn, name, get_instance=get_instance, reuse_result=reuse_result, check=check)
    if fn is None:
        return lambda fn: constexpr(fn, get_instance, name, reuse_result, check)
    title = name or getattr(fn, "__name__", "constexpr")
    home = getattr(fn, "__module__", __name__), getattr(fn, "__qualname__", title)
    results: weakref.WeakKeyDictionary[Any, dict[str, Any]] = weakref.WeakKeyDictionary()

    def constant(value: Any) -> Any:
        if isinstance(value, Traced) and check:
            raise TypeError(f"For {title!r}: an input is {value!r}, but must be a constant")
        return None if isinstance(value, Traced) else dispatch.pinned(value)

    class Constant(Primitive):
        def __init__(self) -> None:
            super().__init__(title)
            self._function = fn  # here, a trace finds it

        def __getstate__(self) -> dict[str, Any]:
            return {k: v for k, v in super().__getstate__().items() if k != "_function"}

        def __setstate__(self, state: dict[str, Any]) -> None:
            self.__dict__.update(state, _function=fn)

        def __reduce_ex__(self, protocol: Any) -> Any:
            """A decorator's result has the name under which pickle would look for its class."""
            if type(self) is not Constant or _named(*home) is Constant:
                return super().__reduce_ex__(protocol)
            if type(_named(*home)) is Constant:
                return _like_named, home, self.__getstate__()
            return constexpr, (fn, True, name, reuse_result, check), self.__getstate__()

        def __call__(self, *args: Any, **named: Any) -> Any:
            function: Any = self._function
            if not is_tracing():
                return function(*args, **named)
            args, named = given = tree_map(constant, (args, named))
            plain = int | float | complex | str | np.dtype | np.generic | type | None
            if not (reuse_result and all(isinstance(leaf, plain) for leaf in leaves_of(given))):
                return function(*args, **named)
            known = results.setdefault(current(), {})
            if repr(given) not in known:
                known[repr(given)] = function(*args, **named)
            return known[repr(given)]

    Constant.__name__, Constant.__doc__ = title, fn.__doc__
    Constant.__module__, Constant.__qualname__ = home
    return Constant() if get_instance else Constant


def _named(module: str, path: str) -> Any:
    found: Any = sys.modules.get(module)
    for name in path.split("."):
        found = getattr(found, name, None)
    return found


def _like_named(module: str, path: str) -> Any:
    import_module(module)
    return type(_named(module, path))()


def _check_settings(fn: Any, name: Any, **flags: Any) -> None:
    with naming("constexpr"):
        check.optional(check.function)(fn, "fn")
        check.optional(check.text)(name, "name")
        for key, flag in flags.items():
            check.boolean(flag, key)
