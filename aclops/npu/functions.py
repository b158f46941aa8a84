"""`F.add` and the rest: the operators, on the current stream, for tensors of the device.

They take what those of `aclops` take. They return new tensors, and None for an `out` that is given.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from functools import cache, partial
from itertools import repeat
from operator import itemgetter
from typing import Any

import numpy as np
import torch

from aclops.calls import python_api
from aclops.calls.operands import EmptyIn
from aclops.calls.results import packed
from aclops.core.dtypes import Array
from aclops.core.nested import mapped
from aclops.core.view import Shape, View, dense_strides
from aclops.executor.device import thread
from aclops.executor.stream import Stream
from aclops.npu import memory, state
from aclops.npu.arrays import DTYPES, TORCH_DTYPES, array_of, converter, on_device
from aclops.npu.memory import allocate, take
from aclops.npu.state import current_stream
from aclops.ops import catalogue
from aclops.ops.declare import Form

_WORDS: dict[Any, Any] = {ours: memory.WORDS[theirs] for ours, theirs in TORCH_DTYPES.items()}
_ARRAYS, _INTS, _LISTS = {np.ndarray}, {int}, (list, tuple, torch.Size)
_ONE = ("View", "Updated", "Operand", "IntOrView")
_MANY = ("Views", "UpdatedViews", "OptionalViews", "Operands")


def launch(call: Any, operands: Sequence[Any], stream: Stream | None) -> None:
    """Both phases, by default on the current stream, whose later work may reuse the workspace."""
    stream = stream or current_stream(thread.device)
    program, frame = call.bind(operands)
    if not program.workspace:
        stream._launch(call, program, frame, 0, (operands, None))
        return
    block = take(stream, program.workspace)
    try:
        stream._launch(call, program, frame, block.start, (operands, block.bytes))
    finally:
        block.give_back()


def _result_layout(make: Any, shape: Shape, dtype: Any) -> tuple[int, Any, Shape, Shape]:
    """As `allocate` takes it."""
    count, word = math.prod(shape) * dtype.itemsize, _WORDS[dtype]
    if type(make) is not EmptyIn:
        return count, word, shape, ()
    strides = dense_strides(shape)
    return count, word, tuple([shape[a] for a in make.axes]), tuple([strides[a] for a in make.axes])


def _uploaded(array: Array) -> Any:
    tensor = allocate(
        current_stream(thread.device), *_result_layout(None, array.shape, array.dtype)
    )
    F.copy(tensor, array, out=tensor)
    return tensor


def _waiting_invoker(form: Form, call: Any, out: Any) -> Callable[..., Any]:
    """For results whose size depends on the data."""
    invoke = python_api.invoker(form, call, out)

    def wait_and_invoke(operands: tuple[Any, ...], _: None) -> Any:
        state.synchronize(current_stream(thread.device))
        results = invoke(operands, None)
        whole = tuple(results) if isinstance(results, tuple) else results
        return None if out is not None else mapped(_uploaded, whole, np.ndarray)

    return wait_and_invoke


def _packer(form: Form, call: Any) -> Callable[[list[Any]], Any]:
    """From the new tensors, in their order, to what the function returns."""
    views = packed(form.operator, call._outputs, ())
    if type(views) is View:
        return itemgetter(0)
    if isinstance(views, tuple) and all(type(view) is View for view in views):
        return partial(tuple.__new__, type(views))

    def pack(made: list[Any]) -> Any:
        tensors = iter(made)
        return packed(form.operator, mapped(lambda _: next(tensors), tuple(call._outputs)), ())

    return pack


def _invoker(form: Form, call: Any, out: Any) -> Callable[..., Any]:
    if call.is_counted:
        return _waiting_invoker(form, call, out)

    def invoke_for_one(operands: tuple[Any, ...], _: None) -> Any:
        stream = current_stream(thread.device)
        tensor = allocate(stream, count, word, shape, strides)
        launch(call, (*operands, array_of(tensor)), stream)
        return tensor

    def invoke(operands: tuple[Any, ...], _: None) -> Any:
        stream = current_stream(thread.device)
        made = [allocate(stream, *layout) for layout in layouts]
        launch(call, (*operands, *map(array_of, made)), stream)
        return pack(made)

    if out is not None or not form.operator.returns:
        return partial(launch, call)
    layouts = [_result_layout(*allocator) for allocator in call.allocators]
    if len(layouts) == 1 and form.operator.returns == "out":
        count, word, shape, strides = layouts[0]
        return invoke_for_one
    pack = _packer(form, call)
    return invoke


def _arrays(value: Any, name: str = "out") -> Any:
    if type(value) is list or type(value) is tuple:
        return tuple(map(array_of, value, repeat(name)))
    return array_of(value, name)


def _converter(kind: str, convert: Callable[[Any, str], Any]) -> Callable[[Any, str], Any]:
    def many(value: Any, name: str) -> Any:
        arrays = _arrays(value, name)
        is_ready = type(arrays) is tuple and {*map(type, arrays)} == _ARRAYS
        return arrays if is_ready else convert(arrays, name)

    def integer(value: Any, name: str) -> Any:
        return value if type(value) is int and value.bit_length() < 64 else convert(value, name)

    def ints(value: Any, name: str) -> Any:
        """Those from PyTorch fit in 64 bits."""
        is_ready = type(value) in _LISTS and _INTS.issuperset(map(type, value))
        return tuple(value) if is_ready else convert(value, name)

    def dtype(value: Any, name: str) -> Any:
        return DTYPES.get(value) or convert(value, name)

    def operand(value: Any, name: str) -> Any:
        is_ready = type(value) is float or (type(value) is int and value.bit_length() < 64)
        return value if is_ready else tensor(value, name)

    if kind in _ONE:
        tensor = converter(convert)
        return partial(on_device, operand) if kind == "Operand" else tensor
    quick = {"DType": dtype, "Scalar": integer, "Integer": integer, "Ints": ints, "IntsOrStr": ints}
    return many if kind in _MANY else quick.get(kind, convert)


def draw(generator: Any) -> tuple[int, int]:
    """A seed and an offset for one call. A number is a seed that has been drawn already."""
    return generator if type(generator) is int else state.draw_seed(generator), 0


@cache
def function(form_name: str) -> Callable[..., Any]:
    form = catalogue.find(form_name)
    if form is None or form.is_c:
        raise AttributeError(f"aclops has no operator {form_name!r}")
    made = python_api.function(form, _invoker)
    names = made.__globals__
    measured = names["_measured"]

    def measured_later(*arguments: Any) -> Any:
        state.synchronize(current_stream(thread.device))
        return measured(*arguments)

    names |= {f"_to_{p.name}": _converter(p.kind, names[f"_to_{p.name}"]) for p in form.parameters}
    names |= {"_draw": draw, "_outputs": partial(on_device, _arrays)}
    names |= {"_measured": measured_later, "_tracers": state.traces}
    return made


class _Functions:
    def __getattr__(self, name: str) -> Callable[..., Any]:
        found: Callable[..., Any] = vars(self).setdefault(name, function(name))
        return found


F = _Functions()
