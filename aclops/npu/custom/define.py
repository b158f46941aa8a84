"""Defines an operator of `torch.ops.npu` from its schema.

Each function given here names the arguments that it wants, in any order. An argument that the
operator's own function does not name is refused, unless it has its default.
"""

from __future__ import annotations

import inspect
from collections.abc import Callable
from typing import Any, TypeAlias

import torch
from torch.utils._pytree import tree_leaves

from aclops.core.status import AclError, aclError
from aclops.npu import binding

Function: TypeAlias = Callable[..., Any]
ops = torch.ops.npu
names: set[str] = set()
_library = torch.library.Library("npu", "FRAGMENT")


def require(condition: Any, message: str) -> None:
    if not condition:
        raise RuntimeError(message)


def choice(name: str, value: Any, choices: dict[Any, Any]) -> Any:
    require(value in choices, f"{name} is {value!r}, but must be one of {list(choices)}")
    return choices[value]


def _tensors(values: Any) -> list[Any]:
    return [item for item in tree_leaves(values) if isinstance(item, torch.Tensor)]


class _Definition:
    def __init__(self, schema: str, function: Function) -> None:
        name = _library.define(" ".join(schema.split()))
        self.op = binding.overload(name, "npu")
        entries = self.op._schema.arguments
        names.add(name.partition(".")[0])
        self.defaults = {entry.name: entry.default_value for entry in entries}
        self.written = [a.name for a in entries if a.alias_info and a.alias_info.is_write]
        self._unsupported = self.defaults.keys() - inspect.signature(function).parameters.keys()

    def arguments(self, args: Any, kwargs: Any) -> dict[str, Any]:
        given = dict(zip(self.defaults, args, strict=False), **kwargs)
        for name in self._unsupported.intersection(given):
            value, default = given[name], self.defaults[name]
            if isinstance(value, torch.Tensor) or value not in (None, default, []):
                raise NotImplementedError(f"aclops does not support {name} of {self.op}")
        return self.defaults | given

    def by_name(self, function: Function) -> Function:
        wanted = list(inspect.signature(function).parameters)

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
        results = returned if isinstance(returned, tuple) else (returned,)
        kept = {name: arguments[name] for name in wanted if name in arguments}
        saved = {name: kept.pop(name) for name in list(kept) if torch.is_tensor(kept[name])}
        context.kept, context.saved = kept, list(saved)
        context.save_for_backward(*saved.values(), *_tensors(results) * ("results" in wanted))
        context.mark_non_differentiable(
            *_tensors([result for k, result in enumerate(results) if k not in outputs])
        )
        return returned

    def backward(context: Any, *grads: Any) -> Any:
        if gradient is None:
            raise NotImplementedError(f"{op} has no gradient")
        tensors = context.saved_tensors
        known = context.kept | dict(zip(context.saved, tensors, strict=False))
        known |= {"grad": grads[0], "grads": grads, "results": tensors[len(context.saved) :]}
        found = gradient(**{name: known[name] for name in wanted})
        needed = zip(definition.defaults, context.needs_input_grad, strict=True)
        return tuple(found[name] if is_needed else None for name, is_needed in needed)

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
    differentiable: tuple[int, ...] = (0,),
) -> Callable[[Function], Function]:
    """For a function that works below autograd.

    `gradient` may also name `grad` (of the first result), `grads` and `results`. It returns the
    gradients by their arguments' names. `differentiable` numbers the results that have one.
    """

    def decorate(function: Function) -> Function:
        definition = _Definition(schema, function)
        binding.register(definition.op, definition.by_name(function))
        _library.impl(definition.op, _recorder(definition, gradient, differentiable), "Autograd")
        if fake:
            _library.impl(definition.op, definition.by_name(fake), "Meta")
        return function

    return decorate


def like(*tensors: Any) -> Any:
    """Fake results with these tensors' shapes and dtypes."""
    made = tuple(tensor.new_empty(tensor.shape) for tensor in tensors)
    return made if len(made) > 1 else made[0]


def named(arguments: str, gradients: Any) -> dict[str, Any]:
    return dict(zip(arguments.split(), gradients, strict=False))
