"""Records what the eager kernels do to tensors that have a layout, but no memory.

PyTorch makes the views and runs its decompositions as ever. Only the calls of `F` arrive here.
"""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager
from threading import get_ident
from typing import Any, NamedTuple

import torch
from torch.utils._python_dispatch import _disable_current_modes

from aclops.core.dtypes import Array
from aclops.core.node import Result
from aclops.core.view import MAX_RANK, dense_strides
from aclops.executor.device import thread
from aclops.graph.arithmetic import Number
from aclops.graph.records import Variable
from aclops.graph.tensor import Traced
from aclops.graph.tracer import Tracer
from aclops.npu import memory, state
from aclops.npu.arrays import DTYPES, TORCH_DTYPES
from aclops.npu.functions import draw
from aclops.ops.declare import Operator


class Untraceable(Exception):
    """The operation needs real tensors."""


class _Storage(NamedTuple):
    whole: Traced  # holding it also keeps a write from moving a view to new memory
    size: int  # in bytes
    theirs: Any  # which must live, or another could get its key


def storage_key(tensor: Any) -> int:
    key: int = tensor.untyped_storage()._cdata
    return key


def _mapped(function: Any, value: Any) -> Any:
    if not isinstance(value, list | tuple):
        return function(value)
    entries = [_mapped(function, entry) for entry in value]
    return getattr(value, "_make", list if isinstance(value, list) else tuple)(entries)


class Trace:
    """Stands between `F` and the tracer, and pairs PyTorch's storages with the tracer's."""

    def __init__(self, tracer: Tracer) -> None:
        # The layout of a result must be the eager one, so a copy may not turn into a view.
        tracer.shortcuts = tracer.shortcuts._replace(lends=False)
        self._tracer, self._storages = tracer, dict[int, _Storage]()

    @contextmanager
    def active(self) -> Iterator[None]:
        state.traces[get_ident()] = self
        try:
            with _disable_current_modes():  # they may want values
                yield
        finally:
            del state.traces[get_ident()]

    def _pair(self, tensor: Any, whole: Traced) -> _Storage:
        theirs = tensor.untyped_storage()
        storage = _Storage(whole, theirs.nbytes(), theirs)
        if storage.size:  # an empty one may yet be resized
            self._storages[theirs._cdata] = storage
        return storage

    def argument(self, tensor: Any, array: Array, name: str) -> Any:
        """What stands for an input."""
        blank = memory.empty(thread.device, tensor.shape, tensor.stride(), tensor.dtype)
        self._pair(blank, self._tracer.argument(array, name))
        return blank

    def _result(self, traced: Any) -> Any:
        if not isinstance(traced, Traced):
            return traced
        view = traced._view
        blank = memory.empty(thread.device, view.shape, view.strides, TORCH_DTYPES[traced.dtype])
        self._pair(blank, traced)
        return blank

    def traced(self, tensor: Any) -> Traced:
        theirs, dtype = tensor.untyped_storage(), DTYPES[tensor.dtype]
        if tensor.device.type != "npu" or torch._C._data_address(tensor):
            raise Untraceable("a tensor has memory")
        if (storage := self._storages.get(theirs._cdata)) is None:  # it comes from `torch.empty`
            flat = Result((theirs.nbytes() // dtype.size,), dtype)
            made = self._tracer.recorder._new(flat, "empty")
            storage = self._pair(tensor, Traced(self._tracer, made))
        whole, shape = storage.whole._variable, tuple(tensor.shape)
        is_plain = not (tensor.is_conj() or tensor.is_neg()) and len(shape) <= MAX_RANK
        if not is_plain or whole.view.dtype is not dtype or storage.size != theirs.nbytes():
            raise Untraceable("a tensor is no plain view of its storage")
        view = whole.view.strided(shape, dense_strides(shape))
        if view.size:
            steps = zip(shape, tensor.stride(), view.strides, strict=True)
            strides = [stride if n > 1 else usual for n, stride, usual in steps]
            view = view.strided(shape, strides, tensor.storage_offset())
        return Traced(self._tracer, Variable(view, whole.storage))

    def _operand(self, value: Any) -> Any:
        if isinstance(value, torch.dtype):
            return DTYPES[value].numpy
        return self.traced(value) if isinstance(value, torch.Tensor) else value

    def call(self, operator: Operator, given: dict[str, Any]) -> Any:
        """A call of `F`."""
        given = {name: _mapped(self._operand, value) for name, value in given.items()}
        if "generator" in given:  # each launch draws the seed that the eager call would
            generator = given.pop("generator")
            seed = self._tracer.given.compute(lambda _: draw(generator)[0], 0, "a seed")
            given |= {"seed": Number(self._tracer, seed, 0, frozenset()), "offset": 0}
        is_silent = given.get("out") is not None or not operator.returns
        results = self._tracer.call(operator, given)
        return None if is_silent else _mapped(self._result, results)
