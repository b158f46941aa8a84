"""The built-in primitives on Tensors. Each class derives from that on arrays, on first use."""

from __future__ import annotations

import inspect
from collections.abc import Sequence
from functools import cache, lru_cache
from threading import get_ident
from typing import Any, ClassVar

import numpy as np

import aclops
from aclops.core.tracing import watchers
from aclops.mindspore import _registry, ops
from aclops.mindspore.api import hooks, indexing, tape, version
from aclops.mindspore.api.context import eagerly
from aclops.mindspore.api.defined import Primitive
from aclops.mindspore.api.dtype import issubclass_, pytype_to_dtype
from aclops.mindspore.api.parameter import Parameter
from aclops.mindspore.api.tape import tapes
from aclops.mindspore.api.tensor import CONSTANTS, Tensor, lifted, lowered, plain
from aclops.mindspore.framework.errors import FAILURES, translated
from aclops.mindspore.framework.layouts import copied
from aclops.mindspore.framework.modes import watched
from aclops.mindspore.framework.primitive import Builtin

HOMES = {name: module for module, names in _registry.MODULES.items() for name in names.split()}
# Inputs that decide a shape. A pullback needs their values, even if they came as Tensors.
_SIZES = """axis begin depth dim end input_perm input_shape input_size k multiples num
num_segments paddings shape size strides"""
# As in MindSpore, the inputs at these places get zero gradients.
_CONSTANT_INPUTS = {
    "BCEWithLogitsLoss": (2, 3), "BatchNorm": (3, 4), "IOU": (0, 1), "NLLLoss": (2,),
    "ROIAlign": (1,),
}  # fmt: skip
_KEPT_PRIMITIVES = 1024
_new, _ndarray = object.__new__, np.ndarray


class OnTensors(Primitive):
    """Converts the inputs and results of a built-in primitive, and puts the call on the tapes."""

    _on_arrays: ClassVar[Any]  # the class that does the work
    _run: Any

    def __call__(self, *inputs: Any, **named: Any) -> Any:
        if named or (tapes and get_ident() in tapes):
            return self._in_full(inputs, named)
        arrays = []  # a comprehension would cost a call
        for x in inputs:
            kind = type(x)
            is_tensor = kind is Tensor or kind is Parameter
            arrays.append(x._data if is_tensor else x if kind in CONSTANTS else lowered(x))
        try:
            result = self._run(*arrays)
        except FAILURES as error:
            raise translated(self, error, arrays) from None
        if watchers:
            watched(result)
        if type(result) is not _ndarray:
            return lifted(result)
        tensor = _new(Tensor)
        tensor._data = result
        return tensor

    def _in_full(self, inputs: Sequence[Any], named: dict[str, Any]) -> Any:
        if named:
            try:
                bound = inspect.signature(self._compute).bind(*inputs, **named)  # type: ignore[attr-defined]
            except TypeError as error:
                raise translated(self, error) from None
            bound.apply_defaults()
            return self(*bound.args)
        return lifted(self._recorded(inputs))

    def _unrecorded(self, inputs: Sequence[Any]) -> Any:
        return Builtin.__call__(self, *lowered(inputs))  # type: ignore[arg-type]

    def _recorded(self, inputs: Sequence[Any]) -> Any:
        arrays = list(lowered(inputs))
        sizes, constants = _special_places(self._on_arrays)
        for k, array in enumerate(arrays) if sizes or constants else ():
            if isinstance(array, tape.ARRAYS):
                is_size = k in sizes and not tape.is_inexact(array)
                arrays[k] = (
                    array.tolist() if is_size else tape.alias(array) if k in constants else array
                )
        settings = [self.__dict__[name] for name in self._on_arrays._declared]
        return tape.apply(_frozen(self._on_arrays, *settings), *arrays)


@cache
def _special_places(cls: Any) -> tuple[Sequence[int], Sequence[int]]:
    names = inspect.signature(cls.__new__(cls)._compute).parameters
    sizes = [k for k, name in enumerate(names) if name in _SIZES.split()]
    return sizes, _CONSTANT_INPUTS.get(cls.__name__, ())


@lru_cache(_KEPT_PRIMITIVES, typed=True)
def _frozen(cls: Any, *settings: Any) -> Any:
    """Equal primitives share one on arrays, and so its pullbacks."""
    made = object.__new__(cls)
    ops.Primitive.__init__(made, cls.__name__)
    made.__dict__.update(attrs := dict(zip(cls._declared, settings, strict=True)), attrs=attrs)
    made._prepare()
    made._run = made._runner()
    return made


def _unshare(tensors: Sequence[Any]) -> None:
    """Before a write in place, since a tape may need the old values."""
    for tensor in tensors:
        if isinstance(tensor, Tensor):
            old = tensor._data
            tensor._data = tape.same(old, copied(old))


class _Constant(OnTensors):
    """No gradient passes through it."""

    def _recorded(self, inputs: Sequence[Any]) -> Any:
        return self._unrecorded(inputs)


class _Updating(OnTensors):
    """No gradient passes through it, and it writes to its first input and to Parameters."""

    def _recorded(self, inputs: Sequence[Any]) -> Any:
        _unshare([x for k, x in enumerate(inputs) if not k or isinstance(x, Parameter)])
        return self._unrecorded(inputs)


class _Opaque(OnTensors):
    """It runs in Python, and has no gradient."""

    def __call__(self, *inputs: Any) -> Any:
        eagerly(self.name)
        return lifted(tape.without_rule(self.name, lowered(inputs), self._unrecorded(inputs)))


class _Passing(OnTensors):
    """It computes nothing, and so takes Tensors as they are."""

    __call__ = Builtin.__call__


class _Checking(OnTensors):
    """It gives its first input."""

    def __call__(self, *inputs: Any) -> Any:
        self._unrecorded(inputs)
        return inputs[0]


class _BatchNorm(OnTensors):
    is_training: bool

    def _recorded(self, inputs: Sequence[Any]) -> Any:
        _unshare(inputs[3:] if self.is_training else ())
        return super()._recorded(inputs)


def _masked(gradient: Any, mask: Any, scale: float) -> Any:
    return aclops.where(mask, aclops.mul(gradient, scale), 0)


class _Dropout(OnTensors):
    keep_prob: float

    def _recorded(self, inputs: Sequence[Any]) -> Any:
        (out, mask), scale = self._unrecorded(inputs), 1 / (self.keep_prob or 1.0)
        tape.link(lowered(inputs), [out], lambda g, _: [tape.apply(_masked, g[0], mask, scale)])
        return out, mask


def _scaled_rows(rows: Any, factors: Any) -> Any:
    return aclops.mul(rows, factors[:, None])


class _SoftmaxCrossEntropy(OnTensors):
    """As in MindSpore, its second result is its gradient, even if the labels do not sum to 1."""

    def _recorded(self, inputs: Sequence[Any]) -> Any:
        loss, slopes = super()._recorded(inputs)
        loss, logits = tape.alias(loss), lowered(inputs[0])
        tape.link([logits], [loss], lambda g, _: [tape.apply(_scaled_rows, slopes, g[0])])
        return loss, slopes


def _broadcast(x: Any, shape: Any) -> Any:
    return aclops.expand(x, shape)


class _MaskedSelect(OnTensors):
    def _recorded(self, inputs: Sequence[Any]) -> Any:
        self._unrecorded(inputs)  # for its checks
        x, mask = lowered(inputs)
        shape = np.broadcast_shapes(x.shape, mask.shape) or (1,)
        key = indexing.parse(_broadcast(mask, shape), len(shape))
        return indexing.read(tape.apply(_broadcast, x, shape), key)


class _HookBackward(OnTensors):
    hook_fn: Any

    def __call__(self, *input: Any) -> Any:
        return hooks.intercepted(self.name, input[0] if len(input) == 1 else input, self.hook_fn)


class _InsertGradientOf(OnTensors):
    f: Any

    def __call__(self, input_x: Any) -> Any:
        is_one = isinstance(input_x, Tensor)
        return hooks.intercepted(self.name, input_x, lambda g: self.f(g[0] if is_one else g))


class _Custom(_Opaque):
    bprop: Any

    def __call__(self, *inputs: Any) -> Any:
        if self.bprop:
            return hooks.with_bprop(self.name, super().__call__, self.bprop, *inputs)
        return super().__call__(*inputs)


class _IsSubClass(OnTensors):
    def __call__(self, sub_type: Any, type_: Any) -> bool:
        return issubclass_(pytype_to_dtype(sub_type), pytype_to_dtype(type_))


_KINDS: dict[str, type] = {
    **dict.fromkeys(("random.draws", "random.samplers", "io.data", "io.debug"), _Constant),
    **dict.fromkeys(("io.summaries", "LARSUpdate"), _Constant),
    **dict.fromkeys(("array.parameters", "optim.dense", "optim.sparse", "IndexAdd"), _Updating),
    **dict.fromkeys(("comm.collectives", "comm.neighbours"), _Opaque),
    **dict.fromkeys(("Depend", "Partial", "Rank", "Shape", "Size"), _Passing),
    **dict.fromkeys(("SameTypeShape", "CheckBprop"), _Checking),
    **dict.fromkeys(("Dropout", "Dropout2D", "Dropout3D"), _Dropout),
    "BatchNorm": _BatchNorm, "MaskedSelect": _MaskedSelect, "Custom": _Custom,
    "SoftmaxCrossEntropyWithLogits": _SoftmaxCrossEntropy,
    "HookBackward": _HookBackward, "InsertGradientOf": _InsertGradientOf, "IsSubClass": _IsSubClass,
}  # fmt: skip


def __getattr__(name: str) -> Any:
    base: Any = getattr(ops, name) if name in HOMES else None
    if not (isinstance(base, type) and issubclass(base, Builtin)):
        raise AttributeError(f"{name} is not a built-in primitive")
    members = {"__module__": __name__, "__doc__": base.__doc__}
    if name in version.__all__:
        base = getattr(version, name)
    kind = _KINDS.get(name) or _KINDS.get(HOMES[name], OnTensors)
    return globals().setdefault(name, type(name, (kind, base), members | {"_on_arrays": base}))


def fresh(name: str, *settings: Any, **keywords: Any) -> Any:
    return (globals().get(name) or __getattr__(name))(*settings, **keywords)


def _hashable(value: Any) -> Any:
    return tuple(map(_hashable, value)) if isinstance(value, tuple | list) else plain(value)


_shared = lru_cache(_KEPT_PRIMITIVES, typed=True)(fresh)


def primitive(name: str, *settings: Any) -> Any:
    """The instance with those attributes that the functions and layers share."""
    return _shared(name, *map(_hashable, settings))


@lru_cache(_KEPT_PRIMITIVES)
def _with_keywords(name: str, keywords: tuple[str, ...]) -> Any:
    def function(*inputs: Any) -> Any:
        count = len(inputs) - len(keywords)
        named = dict(zip(keywords, inputs[count:], strict=True))
        return getattr(aclops, name)(*inputs[:count], **named)

    function.__name__ = name
    return function


def operator(name: str, *inputs: Any, **named: Any) -> Any:
    """That function of aclops, on Tensors."""
    return computed(_with_keywords(name, tuple(named)), *inputs, *named.values())


def computed(function: Any, *inputs: Any) -> Any:
    """A function of aclops calls, for what no primitive does. It gets arrays for Tensors."""
    arrays = lowered(inputs)
    try:
        return lifted(watched(tape.apply(function, *arrays)))
    except FAILURES as error:
        raise translated(ops.Primitive(function.__name__.strip("_")), error, arrays) from None
