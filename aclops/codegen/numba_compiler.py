"""Compiles Python functions to LLVM IR with Numba, and teaches it our pointers.

Only a cache miss imports this. It takes Numba's IR before optimisation, because the backend
optimises and emits the linked kernel anyway.
"""

from __future__ import annotations

import operator
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from functools import cache
from types import FunctionType
from typing import Any, NamedTuple

from llvmlite import ir as llvm_ir
from numba import config, extending, from_dtype, types
from numba.core import cgutils, codegen, compiler, registry
from numba.core.datamodel import models

from aclops.codegen import ir, system, vector
from aclops.codegen.pointer import Ptr
from aclops.codegen.traced import Inlined, traced
from aclops.codegen.value import Value, element_type
from aclops.core.dtypes import EVERY, DType


class PointerType(types.Type):  # type: ignore[misc]
    def __init__(self, element: DType) -> None:
        self.element = element
        super().__init__(f"pointer_to_{element}")


class DTypeType(types.Dummy):  # type: ignore[misc]
    def __init__(self, element: DType) -> None:
        self.element = element
        super().__init__(f"dtype_{element}")


extending.register_model(PointerType)(models.OpaqueModel)
extending.register_model(DTypeType)(models.OpaqueModel)
extending.typeof_impl.register(DType)(lambda dtype, _: DTypeType(dtype))

_SCALAR_TYPES = {d: from_dtype(d.numpy) for d in EVERY if d.compute is d and not d.is_complex}
_DTYPES = {numba_type: dtype for dtype, numba_type in _SCALAR_TYPES.items()}


@contextmanager
def jit_enabled() -> Iterator[None]:
    """NUMBA_DISABLE_JIT is for debugging the user's own functions. A launch needs real code."""
    with ir.LOCK:
        config.reload_config()  # else compiling would, and undo this
        saved, config.DISABLE_JIT = config.DISABLE_JIT, 0
        try:
            yield
        finally:
            config.DISABLE_JIT = saved


class Instance(NamedTuple):
    """A function compiled for one list of argument types."""

    symbol: str
    returns: Any
    modules: tuple[str, ...]
    descriptor: Any = None  # Numba's, for a function with its calling convention


class _Collector(codegen.JITCodeLibrary):  # type: ignore[misc]
    """A Numba library that only keeps the IR it is given."""

    def __init__(self, name: str) -> None:
        super().__init__(registry.cpu_target.target_context.codegen(), name)
        self.modules: dict[str, None] = {}

    def add_ir_module(self, module: Any) -> None:
        self.modules[str(module)] = None

    def add_linking_library(self, library: Any) -> None:
        self.modules[str(library._get_module_for_linking())] = None


@cache
def compile_python(body: FunctionType, argument_types: tuple[Any, ...]) -> Instance:
    """Compiles without Numba's runtime, so a kernel cannot allocate, raise or need the GIL."""
    assert body.__closure__ is None, "the cache key of a kernel does not cover a closure"
    used = {**_BUILTINS, **body.__globals__}
    namespace = {name: _translate(used[name]) for name in body.__code__.co_names if name in used}
    namespace["__name__"] = body.__module__
    flags = compiler.Flags()
    flags.no_compile = flags.no_cpython_wrapper = flags.no_cfunc_wrapper = True
    flags.nrt, flags.error_model = False, "numpy"
    library, cpu = _Collector(body.__name__), registry.cpu_target
    result = compiler.compile_extra(
        cpu.typing_context, cpu.target_context, FunctionType(body.__code__, namespace),
        argument_types, None, flags, {}, library=library,
    )  # fmt: skip
    returns = result.signature.return_type
    return Instance(result.fndesc.mangled_name, returns, tuple(library.modules), result.fndesc)


def _traced_argument(numba_type: Any, ref: str) -> Any:
    if isinstance(numba_type, PointerType):
        return Ptr(numba_type.element, ref)
    if isinstance(numba_type, DTypeType):
        return numba_type.element
    return None if numba_type == types.none else Value(_DTYPES[numba_type], 1, ref)


def type_of(item: Ptr | Value) -> Any:
    """The Numba type of a traced scalar or pointer. The null pointer is None."""
    if isinstance(item, Value):
        return _SCALAR_TYPES[item.dtype]
    return types.none if item.ref == "null" else PointerType(item.dtype)


@cache
def _trace(body: Callable[..., Any], argument_types: tuple[Any, ...]) -> Instance:
    """The function stores its results through one more pointer each."""
    with ir.function() as function:
        result = body(*(_traced_argument(t, f"%a{k}") for k, t in enumerate(argument_types)))
        results = () if result is None else result if isinstance(result, tuple) else (result,)
        for k, item in enumerate(results, len(argument_types)):
            ir.emit(f"store {' '.join(item.typed)}, ptr %a{k}")
        ir.emit("ret void")
        parameters = [element_type(_DTYPES[t]) if t in _DTYPES else "ptr" for t in argument_types]
        symbol, text = function.finish(body.__name__, "void", parameters + ["ptr"] * len(results))
    kinds = [type_of(item) for item in results]
    returns = types.Tuple(kinds) if isinstance(result, tuple) else kinds[0] if kinds else types.none
    return Instance(symbol, returns, (text,))


def _instance(function: Inlined, argument_types: Sequence[Any]) -> Instance:
    plain = tuple(map(types.unliteral, argument_types))
    return (_trace if function.is_traced else compile_python)(function.body, plain)


def _lower(instance: Instance, context: Any, builder: Any, kinds: Any, values: Any) -> Any:
    context.active_code_library.modules.update(dict.fromkeys(instance.modules))
    returns = instance.returns
    if instance.descriptor is not None:
        return context.call_internal(builder, instance.descriptor, returns(*kinds), values)
    is_tuple = isinstance(returns, types.BaseTuple)
    parts = list(returns) if is_tuple else [] if returns == types.none else [returns]
    cells = [cgutils.alloca_once(builder, context.get_value_type(part)) for part in parts]
    arguments = [*values, *cells]
    signature = llvm_ir.FunctionType(llvm_ir.VoidType(), [value.type for value in arguments])
    builder.call(
        cgutils.get_or_insert_function(builder.module, signature, instance.symbol), arguments
    )
    results = [builder.load(cell) for cell in cells]
    if is_tuple:
        return context.make_tuple(builder, returns, results)
    return results[0] if results else context.get_dummy_value()


@cache
def _as_intrinsic(function: Inlined) -> Any:
    def define(typing_context: Any, *arguments: Any) -> Any:
        kinds = tuple(map(types.unliteral, arguments))
        instance = _instance(function, kinds)

        def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
            return _lower(instance, context, builder, kinds, cgutils.unpack_tuple(builder, *values))

        return instance.returns(types.StarArgTuple.from_types(kinds)), generate

    define.__name__ = function.body.__name__
    return extending.intrinsic(define)


def _define_stack(typing_context: Any, count: Any, dtype: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        with builder.goto_entry_block():
            block = builder.alloca(llvm_ir.IntType(8), count.literal_value * dtype.element.size)
        block.align = 64
        return block

    return PointerType(dtype.element)(count, dtype), generate


_STACK = extending.intrinsic(prefer_literal=True)(_define_stack)


def _translate(item: Any) -> Any:
    if item is system.stack:
        return _STACK
    return _as_intrinsic(item) if isinstance(item, Inlined) else item


def _overload(operation: Any, method: Callable[..., Any], *others: Any) -> None:
    """Makes a method of `Ptr` an operator of Numba's pointers."""
    function = traced(method)

    def returns(*kinds: Any) -> Any:
        return _instance(function, kinds).returns if isinstance(kinds[0], PointerType) else None

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return _lower(_instance(function, signature.args), context, builder, signature.args, values)

    # Numba reads the number of operands from the signature.
    typer = (lambda a, b: returns(a, b)) if len(others) == 1 else (lambda a, b, c: returns(a, b, c))
    extending.type_callable(operation)(lambda _: typer)
    extending.lower_builtin(operation, PointerType, *others)(generate)


_overload(operator.getitem, Ptr.__getitem__, types.Integer)
_overload(operator.setitem, Ptr.__setitem__, types.Integer, types.Any)
_overload(operator.add, Ptr.__add__, types.Integer)
_overload(operator.iadd, Ptr.__add__, types.Integer)

# Numba's own compile a library for each use, which costs more than most kernels.
_BUILTINS = {"min": traced(vector.lesser), "max": traced(vector.greater)}
