"""Custom and ms_kernel."""

from __future__ import annotations

import ctypes
import inspect
from collections.abc import Callable, Sequence
from functools import partial, wraps
from pathlib import Path
from types import FunctionType
from typing import Any

import numpy as np

from aclops.core.status import AclError
from aclops.core.tracing import current
from aclops.graph.arithmetic import Number
from aclops.graph.compiled import Compiled
from aclops.graph.host import Blank
from aclops.mindspore.framework import attributes as check
from aclops.mindspore.framework import foreign
from aclops.mindspore.framework.enforcement import descriptions, enforced
from aclops.mindspore.framework.errors import naming, translated
from aclops.mindspore.framework.modes import is_tracing
from aclops.mindspore.framework.primitive import Builtin, Primitive, attribute

SECTION = "Custom"
SECTIONS = {"ms_kernel": "Decorators"}
__all__ = ["Custom", "ms_kernel"]


def ms_kernel(fn: Any = None, reg_info: Any = None, compile_attrs: Any = None) -> Any:
    """Compiles a function in the hybrid language, for direct calls and for `Custom`. Indices are
    checked, 16-bit floats are computed in float32, and all kinds of loop run in order on one
    thread. `compile_attrs` tunes another compiler, and must be empty."""
    with naming("ms_kernel"):
        infos = descriptions(reg_info, "reg_info")
        if compile_attrs is not None and compile_attrs != {}:
            raise check.wrong_value("compile_attrs", compile_attrs, "empty")
        if fn is None:
            return lambda fn: ms_kernel(fn, reg_info)
        if hasattr(fn, "reg_info"):
            infos, fn = infos + fn.reg_info, inspect.unwrap(fn)
        if not isinstance(fn, FunctionType):
            raise check.wrong_type("fn", fn, "a Python function")
    from aclops.mindspore.framework.hybrid import compiled  # loads Numba

    title = fn.__name__
    operator = Compiled(compiled(current().sandbox.functions.real(fn) if is_tracing() else fn))

    @wraps(fn)
    def kernel(*inputs: Any) -> Any:
        with naming(title):
            for value in inputs:
                if not isinstance(value, int | float | Number):
                    check.tensor(value, "an input")
        try:
            return enforced(title, infos, operator, inputs)
        except AclError as error:
            raise translated(Primitive(title), error) from None

    kernel.__dict__["is_hybrid"] = True
    return kernel


def _as_kernel(fn: Any) -> Any:
    """Kept on the function itself, so that it lives no longer."""
    if not isinstance(fn, FunctionType) or is_tracing():
        return ms_kernel(fn)
    if "_kernel" not in vars(fn):
        vars(fn)["_kernel"] = ms_kernel(fn)
    return vars(fn)["_kernel"]


def _from_library(func: str) -> Any:
    path, _, symbol = func.rpartition(":")
    try:
        return getattr(ctypes.CDLL(str(Path(path).absolute())), symbol)
    except (OSError, AttributeError) as error:
        raise ValueError(f"func must be 'library.so:function', but {error}") from None


def _call_native(function: Any, blanks: Sequence[Blank], *inputs: Any) -> Any:
    """int f(int count, void **data, int *ranks, int64_t **shapes, char **dtypes, void*, void*)"""
    outputs = [np.zeros(*blank) for blank in blanks]
    arrays = [*(np.require(check.tensor(x, "inputs"), None, ["C", "A"]) for x in inputs), *outputs]
    shapes, count = [np.array(array.shape, np.int64) for array in arrays], len(arrays)
    status = function(
        count,
        (ctypes.c_void_p * count)(*(array.ctypes.data for array in arrays)),
        (ctypes.c_int * count)(*(array.ndim for array in arrays)),
        (ctypes.c_void_p * count)(*(shape.ctypes.data for shape in shapes)),
        (ctypes.c_char_p * count)(*(array.dtype.name.encode() for array in arrays)),
        None,
        None,
    )
    if status:
        raise RuntimeError(f"For 'Custom': func returned the status {status}")
    return outputs


class Custom(Builtin):
    """An operator of `func`. As 'hybrid' it is an `ms_kernel`, or a compiled function or custom
    operator of aclops; as 'pyfunc', any function of arrays; as 'aot', 'library.so:function'. Other
    kinds need compilers for a device, and are refused. Without `out_shape` or `out_dtype`, those
    of the last two kinds are the first input's."""

    func: Any = attribute(check.anything)
    out_shape: Any = attribute(check.anything, None)
    out_dtype: Any = attribute(check.anything, None)
    func_type: str = attribute(check.one_of("hybrid", "pyfunc", "aot"), "hybrid")
    bprop: Any = attribute(check.optional(check.function), None)
    reg_info: Any = attribute(descriptions, None)

    def _prepare(self) -> None:
        if not (self.out_shape is None or callable(self.out_shape)):
            check.several(check.anything)(self.out_shape, "out_shape")
        if isinstance(self.out_dtype, tuple | list):
            check.several(check.dtype)(self.out_dtype, "out_dtype")
        elif not (self.out_dtype is None or _is_rule(self.out_dtype)):
            check.dtype(self.out_dtype, "out_dtype")
        if self.func_type == "aot":
            self._function = _from_library(check.text(self.func, "func"))
            return
        self._function = check.function(self.func, "func")
        is_ready = isinstance(self.func, Compiled) or hasattr(self.func, "is_hybrid")
        if self.func_type == "hybrid" and not is_ready:
            self._function = _as_kernel(self.func)

    def _wanted(self, inputs: Sequence[Any], model: Any) -> foreign.Expected:
        """What is not declared is as in `model`."""
        found = []
        for given, field in ((self.out_shape, "shape"), (self.out_dtype, "dtype")):
            if given is None:
                given = foreign.each([model], field)[0]
            found.append(given(*foreign.each(inputs, field)) if _is_rule(given) else given)
        return foreign.expected(self.name, *found)

    def _computed(self, *inputs: Any) -> Any:
        if self.func_type == "hybrid" or isinstance(self._function, Compiled):
            result = self._function(*inputs)
            return foreign.conforming(self.name, result, self._wanted(inputs, result))
        wanted = self._wanted(inputs, inputs[0] if inputs else None)
        function: Callable[..., Any] = self._function
        if self.func_type == "aot":
            blanks = wanted if isinstance(wanted, list) else [wanted]
            function = partial(_call_native, function, blanks)
        return foreign.in_python(self.name, function, wanted, *inputs)

    def _compute(self, *inputs: Any) -> Any:
        whole = partial(foreign.with_bprop, self.name, self._computed, self.bprop)
        return enforced(self.name, self.reg_info, whole, inputs)


def _is_rule(value: Any) -> bool:
    return callable(value) and not isinstance(value, type)
