"""Users' own primitives, kernels and overloads on Tensors, over those on arrays."""

from __future__ import annotations

from collections.abc import Callable
from functools import wraps
from typing import Any, Self

from aclops.mindspore import ops
from aclops.mindspore.api import hooks, tape
from aclops.mindspore.api.context import eagerly
from aclops.mindspore.api.dtype import Type
from aclops.mindspore.api.tensor import Tensor, lifted, lowered
from aclops.mindspore.framework import dispatch
from aclops.mindspore.framework.errors import naming

__all__ = [
    "MultitypeFuncGraph", "Primitive", "PrimitiveWithCheck", "PrimitiveWithInfer",
    "get_vm_impl_fn", "ms_kernel", "vm_impl_registry",
]  # fmt: skip

_METHODS = "vm_impl check_dtype infer_dtype infer_value __infer__ __check__"


def _converting(function: Any) -> Any:
    def convert(item: Any, way: Any) -> Any:
        return {k: way(v) for k, v in item.items()} if isinstance(item, dict) else way(item)

    return lambda *given: convert(function(*(convert(item, lifted) for item in given)), lowered)


class _Registry(dict[str, Any]):
    """By a primitive's name, a function of the primitive that gives its implementation."""

    def register(self, prim: Any) -> Callable[[Any], Any]:
        def add(fn: Any) -> Any:
            self[prim if isinstance(prim, str) else getattr(prim, "name", prim.__name__)] = fn
            return fn

        return add


vm_impl_registry = _Registry()


def get_vm_impl_fn(prim: Any) -> Any:
    """The function that runs a primitive or a name, or None."""
    make = vm_impl_registry.get(getattr(prim, "name", prim))
    return make(prim) if make else ops.get_vm_impl_fn(prim)


class Primitive(ops.Primitive):
    """Its `vm_impl`, `infer_*`, `check_*` and `bprop` methods get Tensors and their dtypes."""

    def __call__(self, *args: Any) -> Any:
        eagerly(f"the primitive {self.name}")
        if bprop := getattr(self, "bprop", None):
            return hooks.with_bprop(self.name, self._forward, bprop, *args)
        return self._forward(*args)

    def _forward(self, *args: Any) -> Any:
        twin = object.__new__(type(self))
        vars(twin).update(vars(self))
        for name in _METHODS.split():
            method = getattr(self, name, None)
            if method and getattr(method, "__func__", None) is not dispatch.Infers.infer_value:
                vars(twin)[name] = _converting(method)
        if self.name in vm_impl_registry:
            vars(twin)["vm_impl"] = _converting(get_vm_impl_fn(self))
        arrays = lowered(args)
        return lifted(tape.without_rule(self.name, arrays, dispatch.run(twin, arrays)))

    def shard(self, in_strategy: Any = None, out_strategy: Any = None) -> Self:
        """As in MindSpore outside its parallel modes, the strategies are only kept."""
        return self.add_prim_attr("in_strategy", in_strategy).add_prim_attr(
            "out_strategy", out_strategy
        )


class PrimitiveWithCheck(dispatch.Checks, Primitive):
    """A primitive whose `check_shape` and `check_dtype` see the inputs' shapes and dtypes first."""


class PrimitiveWithInfer(dispatch.Infers, Primitive):
    """A primitive whose results must be as its `infer_shape` and `infer_dtype` say."""


def ms_kernel(fn: Any = None, reg_info: Any = None, compile_attrs: Any = None) -> Any:
    """As on arrays. The kernel gives Tensors for Tensors."""
    if fn is None:
        return lambda fn: ms_kernel(fn, reg_info, compile_attrs)
    kernel = ops.ms_kernel(fn, reg_info, compile_attrs)

    @wraps(kernel)
    def call(*inputs: Any) -> Any:
        if not hooks.tensors_in(inputs):
            return kernel(*inputs)
        arrays = lowered(inputs)
        return lifted(tape.without_rule(kernel.__name__, arrays, kernel(*arrays)))

    return call


class _Absent:
    """No value has this type, as there are no sparse tensors."""


_TYPES: dict[Any, Any] = {
    "Tensor": Tensor, Type.Tensor: Tensor, "mstype": Type, "TypeType": Type, "Slice": slice,
    **{kind: kind.name for kind in (Type.Number, Type.Int, Type.Float, Type.Bool, Type.String)},
    Type.Tuple: tuple, Type.List: list, Type.NoneType: "None",
    **dict.fromkeys(("RowTensor", "COOTensor", "CSRTensor", "SparseTensor"), _Absent),
}  # fmt: skip


class MultitypeFuncGraph(ops.MultitypeFuncGraph):
    """Calls the first function whose `register(*types)` fits the arguments."""

    def register(self, *type_names: Any) -> Callable[[Any], Any]:
        with naming("MultitypeFuncGraph"):
            kinds = [_TYPES.get(kind, kind) for kind in type_names]
        return super().register(*kinds)

    def __call__(self, *args: Any) -> Any:
        if self.read_value:
            args = tuple(Tensor(arg) if isinstance(arg, Tensor) else arg for arg in args)
        return super().__call__(*args)
