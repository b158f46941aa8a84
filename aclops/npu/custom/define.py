"""Defines an operator of `torch.ops.npu` from its schema.

Each function given here names the arguments that it wants, in any order. An argument that the
operator's own function does not name is refused, unless it has its default.
"""

from __future__ import annotations

import inspect
from collections.abc import Callable
from itertools import compress
from typing import Any, TypeAlias

import torch
from torch.utils._pytree import tree_leaves

from aclops.core.status import AclError, aclError
from aclops.npu import binding

Function: TypeAlias = Callable[..., Any]
ops = torch.ops.npu
names: set[str] = set()
# As `c10::ScalarType` numbers them. Schemas pass dtypes as integers.
_SCALAR_TYPES = """uint8 int8 int16 int32 int64 float16 float32 float64 complex32 complex64
    complex128 bool qint8 quint8 qint32 bfloat16 quint4x2 quint2x4 bits1x8 bits2x4 bits4x2 bits8
    bits16 float8_e5m2 float8_e4m3fn float8_e5m2fnuz float8_e4m3fnuz uint16 uint32 uint64"""
_DTYPES = dict(enumerate(getattr(torch, name) for name in _SCALAR_TYPES.split()))
# torch_npu numbers these itself: 256 more than their aclDataType.
EXTRA_DTYPES = {
    "int4": 285, "hifloat8": 290, "float8_e5m2": 291, "float8_e4m3fn": 292, "float8_e8m0fnu": 293,
    "float4_e2m1fn_x2": 296, "float4_e1m2fn_x2": 297,
}  # fmt: skip
_library = torch.library.Library("npu", "FRAGMENT")


def require(condition: Any, message: str) -> None:
    if not condition:
        raise RuntimeError(message)


def choice(name: str, value: Any, choices: dict[Any, Any]) -> Any:
    require(value in choices, f"{name} is {value!r}, but must be one of {list(choices)}")
    return choices[value]


def dtype_of(number: int) -> Any:
    require(number in _DTYPES, f"the dtype numbered {number} is not supported")
    return _DTYPES[number]


def _tensors(values: Any) -> list[Any]:
    return [item for item in tree_leaves(values) if isinstance(item, torch.Tensor)]


class _Definition:
    def __init__(self, schema: str, function: Function, tags: Any = ()) -> None:
        _library.define(" ".join(schema.split()), tags=tags)
        name = schema.partition("(")[0]
        self.op = binding.overload(name, "npu")
        entries = self.op._schema.arguments
        names.add(name.partition(".")[0])
        self.defaults = {entry.name: entry.default_value for entry in entries}
        self.written = [a.name for a in entries if a.alias_info and a.alias_info.is_write]
        self._unsupported = self.defaults.keys() - self._wanted(function)

    def _wanted(self, function: Function) -> list[str]:
        found = inspect.getfullargspec(function)
        return list(self.defaults) if found.varkw else found.args + found.kwonlyargs

    def arguments(self, args: Any, kwargs: Any) -> dict[str, Any]:
        given = dict(zip(self.defaults, args, strict=False), **kwargs)
        for name in self._unsupported.intersection(given):
            value, default = given[name], self.defaults[name]
            if isinstance(value, torch.Tensor) or value not in (None, default, []):
                raise NotImplementedError(f"aclops does not support {name} of {self.op}")
        return self.defaults | given

    def by_name(self, function: Function) -> Function:
        wanted = self._wanted(function)

        def run(*args: Any, **kwargs: Any) -> Any:
            arguments = self.arguments(args, kwargs)
            try:
                return function(**{name: arguments[name] for name in wanted})
            except AclError as error:
                if error.status == aclError.ACL_ERROR_RT_MEMORY_ALLOCATION:
                    raise
                raise RuntimeError(f"{self.op}: {error.message}") from None

        return run


def composite(schema: str) -> Callable[[Function], Function]:
    """For a function of other operators, whose gradients and fake kernels serve it too."""

    def decorate(function: Function) -> Function:
        definition = _Definition(schema, function)
        run = definition.by_name(function)

        def on_the_device(*args: Any, **kwargs: Any) -> Any:
            if args and isinstance(args[0], torch.Tensor) and args[0].is_cpu:
                raise NotImplementedError(f"{definition.op} takes tensors on npu, not on the CPU")
            return run(*args, **kwargs)

        _library.impl(definition.op, on_the_device, "CompositeImplicitAutograd")
        return function

    return decorate


def _recorder(definition: _Definition, gradient: Function | None, outputs: Any) -> Function:
    """The operator's kernel for autograd."""
    op, wanted = definition.op, list(inspect.signature(gradient).parameters) if gradient else []

    def below(*args: Any, **kwargs: Any) -> Any:
        with torch._C._AutoDispatchBelowAutograd():
            return op(*args, **kwargs)

    def forward(context: Any, *values: Any) -> Any:
        arguments = dict(zip(definition.defaults, values, strict=True))
        returned = below(**arguments)
        if outputs is None:
            return returned
        results = returned if isinstance(returned, tuple) else (returned,)
        kept = {name: arguments[name] for name in wanted if name in arguments}
        saved = {name: kept.pop(name) for name in list(kept) if torch.is_tensor(kept[name])}
        context.kept, context.saved = kept, list(saved)
        context.save_for_backward(*saved.values(), *_tensors(results) * ("results" in wanted))
        context.set_materialize_grads(False)
        made = {k: results[k] for k in outputs}  # an optional one may be absent
        context.layouts = {k: t if t is None else (t.shape, t.dtype) for k, t in made.items()}
        context.mark_non_differentiable(
            *_tensors([result for k, result in enumerate(results) if k not in outputs])
        )
        return returned

    def backward(context: Any, *grads: Any) -> Any:
        if gradient is None:
            raise NotImplementedError(f"the gradient of {op} is not implemented")
        if not (given := _tensors(grads)):
            return (None,) * len(definition.defaults)
        grads = tuple(
            given[0].new_zeros(own[0], dtype=own[1]) if own and grads[k] is None else grads[k]
            for k, own in context.layouts.items()
        )
        tensors = context.saved_tensors
        known = context.kept | dict(zip(context.saved, tensors, strict=False))
        known |= {"grad": grads[0], "grads": grads, "results": tensors[len(context.saved) :]}
        found = gradient(**{name: known[name] for name in wanted})
        needed = list(compress(definition.defaults, context.needs_input_grad))
        if missing := [name for name in needed if name not in found]:
            raise NotImplementedError(f"the gradient of {op} for {missing[0]} is not implemented")
        return tuple(found[name] if name in needed else None for name in definition.defaults)

    methods = {"forward": staticmethod(forward), "backward": staticmethod(backward)}
    node: Any = type(op.overloadpacket.__name__, (torch.autograd.Function,), methods)

    def run(*args: Any, **kwargs: Any) -> Any:
        records = torch.is_grad_enabled() and torch._C._any_requires_grad(*args, **kwargs)
        if not records and not definition.written:
            return below(*args, **kwargs)
        arguments = definition.arguments(args, kwargs)
        if not definition.written:
            return node.apply(*arguments.values())
        require(not records, f"{op} writes in place and has no gradient: use torch.no_grad()")
        results = below(*args, **kwargs)
        torch.autograd.graph.increment_version(_tensors([arguments[n] for n in definition.written]))
        return results

    return run


def kernel(
    schema: str,
    fake: Function | None = None,
    gradient: Function | None = None,
    differentiable: tuple[int, ...] | None = None,
    tags: Any = (),
) -> Callable[[Function], Function]:
    """For a function that works below autograd.

    `differentiable` numbers the results that have gradients: by default the first, or all if
    there is no `gradient`, so that each leads to the refusal. `gradient` may name those as `grads`,
    the first as `grad`, and all the `results`. It returns the arguments' gradients, by name.
    """
    outputs = (0,) if gradient and differentiable is None else differentiable

    def decorate(function: Function) -> Function:
        definition = _Definition(schema, function, tags)
        binding.register(definition.op, definition.by_name(function))
        _library.impl(definition.op, _recorder(definition, gradient, outputs), "Autograd")
        if fake:
            _library.impl(definition.op, definition.by_name(fake), "Meta")
        return function

    return decorate


def out_form(name: str, outputs: str = "out", unused: str = "") -> None:
    """Adds the overload `out`. `unused` declares a keyword that it has no need of."""
    op, targets = binding.overload(name, "npu"), outputs.split()
    inputs = str(op._schema).partition("(")[2].rpartition(") ->")[0]
    types = [f"Tensor({letter}!)" for letter in "abcd"[: len(targets)]]
    added = ["*"] * ("*" not in inputs) + [unused] * bool(unused)
    added += map(" ".join, zip(types, targets, strict=True))
    _library.define(f"{name}.out({inputs}, {', '.join(added)}) -> ({', '.join(types)})")
    taken = {entry.name for entry in op._schema.arguments}

    def run(*args: Any, **kwargs: Any) -> Any:
        results = _tensors(op(*args, **{key: kwargs[key] for key in taken.intersection(kwargs)}))
        # An optional result is empty, and its target is left alone.
        written = [
            binding.write(kwargs[key], result) if result.numel() or not k else kwargs[key]
            for k, (key, result) in enumerate(zip(targets, results, strict=True))
        ]
        return tuple(written) if len(written) > 1 else written[0]

    _library.impl(f"{name}.out", run, "CompositeImplicitAutograd")


class _WithOut:
    """Takes all its outputs as `out`, as PyTorch's functions do."""

    def __init__(self, packet: Any) -> None:
        self._packet = packet
        self._outputs = [entry.name for entry in packet.out._schema.arguments if entry.is_out]

    def out(self, *args: Any, out: Any = None, **kwargs: Any) -> Any:
        if out is not None:
            kwargs |= zip(self._outputs, _tensors(out), strict=True)
        return self._packet(*args, **kwargs)

    __call__ = out


def public(name: str) -> Any:
    """The function of `torch_npu`."""
    if name not in names:
        raise AttributeError(f"aclops does not provide torch_npu.{name}")
    packet = getattr(ops, name)
    return _WithOut(packet) if "out" in packet.overloads() else packet


def optional(names: str) -> str:
    """The entries of a schema for these tensors."""
    return ", ".join(f"Tensor? {name}=None" for name in names.split())


def like(*tensors: Any) -> Any:
    """Fake results with these tensors' shapes and dtypes."""
    made = tuple(tensor.new_empty(tensor.shape) for tensor in tensors)
    return made if len(made) > 1 else made[0]


def named(arguments: str, gradients: Any) -> dict[str, Any]:
    return dict(zip(arguments.split(), gradients, strict=False))
