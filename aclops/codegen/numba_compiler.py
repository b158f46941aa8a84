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
from numba.core.typeconv import Conversion
from numba.core.typing import templates

from aclops.codegen import ir, structs, system, vector
from aclops.codegen.pointer import Ptr, local
from aclops.codegen.structs import Callee, Fn, Kind, Ref, Struct, kind_of
from aclops.codegen.traced import Inlined, traced
from aclops.codegen.value import Value, element_type
from aclops.core.dtypes import EVERY, INT64, DType


class PointerType(types.Type):  # type: ignore[misc]
    def __init__(self, element: DType) -> None:
        self.element = element
        super().__init__(f"pointer_to_{element}")


class DTypeType(types.Dummy):  # type: ignore[misc]
    def __init__(self, element: DType) -> None:
        self.element = element
        super().__init__(f"dtype_{element}")


class RefType(types.Type):  # type: ignore[misc]
    def __init__(self, kind: Kind) -> None:
        self.kind = kind
        super().__init__(f"pointer_to_{kind}")

    @property
    def key(self) -> Kind:
        return self.kind


class ClassType(types.Dummy):  # type: ignore[misc]
    def __init__(self, element: type) -> None:
        self.element = element
        super().__init__(f"class_{element.__module__}.{element.__qualname__}")


class CalleeType(types.Integer, types.Callable):  # type: ignore[misc]
    """An int64 that can be called."""

    def __init__(self, prototype: type) -> None:
        self.prototype = prototype
        super().__init__(f"routine_{prototype.__module__}.{prototype.__qualname__}", 64, True)

    def can_convert_to(self, context: Any, other: Any) -> Any:
        return context.can_convert(types.int64, other) and Conversion.promote

    def can_convert_from(self, context: Any, other: Any) -> Any:
        return Conversion.unsafe if types.unliteral(other) == types.int64 else None

    def unify(self, context: Any, other: Any) -> Any:
        return self if types.unliteral(other) == types.int64 else None

    def get_call_type(self, context: Any, arguments: Any, keywords: Any) -> Any:
        kinds = tuple(map(types.unliteral, arguments))
        return templates.signature(_instance(_CALL, (self, *kinds)).returns, *kinds, recvr=self)

    def get_call_signatures(self) -> Any:
        return (), True

    def get_impl_key(self, signature: Any) -> Any:
        return CalleeType


class _Class:
    """Stands for a struct's class in a kernel's globals."""

    def __init__(self, element: type) -> None:
        self.element = element


extending.register_model(RefType)(models.OpaqueModel)
extending.register_model(ClassType)(models.OpaqueModel)
extending.register_model(CalleeType)(models.IntegerModel)
extending.typeof_impl.register(_Class)(lambda item, _: ClassType(item.element))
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
    if isinstance(numba_type, RefType):
        return Ref(numba_type.kind, Ptr(INT64, ref))
    if isinstance(numba_type, CalleeType):
        return Callee(numba_type.prototype, ref)
    if isinstance(numba_type, DTypeType | ClassType):
        return numba_type.element
    return None if numba_type == types.none else Value(_DTYPES[numba_type], 1, ref)


def type_of(item: Any) -> Any:
    """The Numba type of a traced scalar or pointer."""
    if isinstance(item, Value):
        return CalleeType(item.prototype) if isinstance(item, Callee) else _SCALAR_TYPES[item.dtype]
    if isinstance(item, Ref):
        return RefType(item._kind)
    return types.none if item is None or item.ref == "null" else PointerType(item.dtype)


def _typed(item: Any) -> tuple[str, str]:
    return (
        ("ptr", "null") if item is None else (item._words if isinstance(item, Ref) else item).typed
    )


def call_python(body: FunctionType, arguments: Sequence[Any]) -> tuple[str, ...]:
    """Traces a call of Numba's code for `body`, and gives the modules of that."""
    instance = compile_python(body, tuple(map(type_of, arguments)))
    result, error = local(2, INT64), local(1, INT64)
    ir.call("i32", instance.symbol, *map(_typed, (result, error, *arguments)))
    return instance.modules


@cache
def _trace(body: Callable[..., Any], argument_types: tuple[Any, ...]) -> Instance:
    """The function stores its results through one more pointer each."""
    with ir.function() as function:
        result = body(*(_traced_argument(t, f"%a{k}") for k, t in enumerate(argument_types)))
        results = () if result is None else result if isinstance(result, tuple) else (result,)
        for k, item in enumerate(results, len(argument_types)):
            ir.emit(f"store {' '.join(_typed(item))}, ptr %a{k}")
        ir.emit("ret void")
        scalars = (INT64 if isinstance(t, CalleeType) else _DTYPES.get(t) for t in argument_types)
        parameters = [element_type(dtype) if dtype else "ptr" for dtype in scalars]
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


def _on_stack(count: Any, element: Any) -> tuple[Any, Callable[..., Any]]:
    is_struct = isinstance(element, ClassType)
    size = 8 * kind_of(element.element).words if is_struct else element.element.size

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        with builder.goto_entry_block():
            block = builder.alloca(llvm_ir.IntType(8), count * size)
        block.align = 64
        return block

    return RefType(kind_of(element.element)) if is_struct else PointerType(
        element.element
    ), generate


def _stack(typing_context: Any, count: Any, dtype: Any) -> Any:
    returns, generate = _on_stack(count.literal_value, dtype)
    return returns(count, dtype), generate


def _new_table(typing_context: Any, cls: Any, count: Any) -> Any:
    returns, generate = _on_stack(count.literal_value, cls)
    return returns(cls, count), generate


def _new(typing_context: Any, cls: Any) -> Any:
    returns, generate = _on_stack(1, cls)
    return returns(cls), generate


_ALLOCATORS: dict[Any, Any] = {
    system.stack: _stack,
    structs.new_table: _new_table,
    structs.new: _new,
}
_ALLOCATORS = {name: extending.intrinsic(prefer_literal=True)(f) for name, f in _ALLOCATORS.items()}


def _translate(item: Any) -> Any:
    if isinstance(item, FunctionType):
        return _ALLOCATORS.get(item, item)
    if isinstance(item, type) and issubclass(item, Struct | Fn):
        return _Class(item)
    return _as_intrinsic(item) if isinstance(item, Inlined) else item


def _generator(function: Inlined) -> Callable[..., Any]:
    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return _lower(_instance(function, signature.args), context, builder, signature.args, values)

    return generate


def _overload(operation: Any, *others: Any) -> None:
    """Gives Numba's pointers an operator of the traced ones."""

    def apply(*operands: Any) -> Any:
        return operation(*operands)

    def returns(*kinds: Any) -> Any:
        is_ours = isinstance(kinds[0], PointerType | RefType)
        return _instance(inlined, kinds).returns if is_ours else None

    inlined = traced(apply)
    # Numba reads the number of operands from the signature.
    typer = (lambda a, b: returns(a, b)) if len(others) == 1 else (lambda a, b, c: returns(a, b, c))
    extending.type_callable(operation)(lambda _: typer)
    for pointer in (PointerType, RefType):
        extending.lower_builtin(operation, pointer, *others)(_generator(inlined))


_overload(operator.getitem, types.Integer)
_overload(operator.setitem, types.Integer, types.Any)
_overload(operator.add, types.Integer)
_overload(operator.iadd, types.Integer)


@cache
def _field(name: str) -> Inlined:
    def field(ref: Ref, *value: Any) -> Any:
        return setattr(ref, name, *value) if value else getattr(ref, name)

    return traced(field)


@extending.infer_getattr
class _Fields(templates.AttributeTemplate):  # type: ignore[misc]
    key = RefType

    def generic_resolve(self, ref: RefType, name: str) -> Any:
        return _instance(_field(name), [ref]).returns if name in ref.kind.fields else None


def _get(context: Any, builder: Any, ref: RefType, value: Any, name: str) -> Any:
    return _lower(_instance(_field(name), [ref]), context, builder, [ref], [value])


def _set(context: Any, builder: Any, signature: Any, values: Any, name: str) -> Any:
    return _generator(_field(name))(context, builder, signature, values)


def _call(callee: Callee, *arguments: Any) -> Value:
    return callee(*arguments)


_CALL = traced(_call)
extending.lower_getattr_generic(RefType)(_get)
extending.lower_setattr_generic(RefType)(_set)
extending.lower_builtin(CalleeType, CalleeType, types.VarArg(types.Any))(_generator(_CALL))

# Numba's own compile a library for each use, which costs more than most kernels.
_BUILTINS = {"min": traced(vector.lesser), "max": traced(vector.greater)}
