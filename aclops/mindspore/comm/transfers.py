"""What the primitives that exchange tensors between processes share."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np

import aclops
from aclops import hccl
from aclops.core import dtypes
from aclops.core.dtypes import Array
from aclops.core.status import AclError, aclError
from aclops.executor.context import stream_or_default
from aclops.executor.errors import take_message
from aclops.graph.trees import leaves_of
from aclops.hccl.collective import refuse_collective
from aclops.hccl.communicator import Communicator
from aclops.hccl.constants import DTYPES
from aclops.mindspore.framework import attributes as check
from aclops.mindspore.framework.errors import FAILURES
from aclops.mindspore.framework.foreign import in_python
from aclops.mindspore.framework.modes import is_tracing
from aclops.mindspore.framework.primitive import Builtin

WORLD = "hccl_world_group"
_ABOUT_THE_GROUP = aclError.ACL_ERROR_RT_INTERNAL_ERROR, aclError.ACL_ERROR_RT_WAIT_TIMEOUT
_BYTES = hccl.HCCL_DATA_TYPE_UINT8


def as_group(value: Any, name: str) -> Any:
    if isinstance(value, Communicator) or check.text(value, name) == WORLD:
        return value
    raise check.wrong_value(name, value, f"{WORLD!r} or a communicator of aclops.hccl")


def finished(status: aclError) -> None:
    if status:
        raise AclError(status, take_message() or "")
    stream_or_default(None).synchronize()


def packed(x: Array) -> Array:
    return x if x.flags.c_contiguous else copied(x, np.empty(x.shape, x.dtype))


def copied(x: Array, out: Array) -> Array:
    return aclops.cast(x, x.dtype, out=out)


def one_tensor(value: Any, *ranks: int) -> Any:
    return check.tensor(value, "input_x", dtypes.EVERY, *ranks)


def tensors(value: Any) -> list[Any]:
    if not isinstance(value, tuple | list):
        raise TypeError(f"input_x is a {type(value).__name__}, but must be a tuple of tensors")
    return [one_tensor(entry) for entry in value]


def counted(x: Array) -> tuple[int, int]:
    """Its count and HcclDataType. Bools and complex numbers travel as bytes."""
    dtype = dtypes.from_numpy(x.dtype)
    return (x.size, DTYPES.index(dtype)) if dtype in DTYPES else (x.nbytes, _BYTES)


class Communicating(Builtin):
    """`_compute` checks the input, which may be traced, and gives blank results for `_fill`."""

    group: Any

    @property
    def _comm(self) -> Communicator:
        return hccl.world() if isinstance(self.group, str) else self.group

    def _fill(self, given: list[Array], results: list[Array]) -> None:
        """Does the transfers. All the arrays are contiguous."""
        raise NotImplementedError

    def _runner(self) -> Callable[..., Any]:
        return self._transfer

    def _transfer(self, *inputs: Any, **named: Any) -> Any:
        try:
            return self._on(self._comm, inputs, named)
        except AclError as error:
            if error.status in _ABOUT_THE_GROUP:
                raise RuntimeError(f"For {self.name!r}: {error}") from None
            raise

    def _on(self, comm: Communicator, inputs: tuple[Any, ...], named: dict[str, Any]) -> Any:
        try:
            result, inputs = self._compute(*inputs, **named), (*inputs, *named.values())
            given = [] if is_tracing() else [packed(np.asarray(x)) for x in leaves_of(inputs)]
        except (*FAILURES, MemoryError):
            self._refuse(comm)
            raise
        if is_tracing():
            blanks = [(x.shape, x.dtype) for x in leaves_of(result)]
            wanted = blanks if isinstance(result, tuple) else blanks[0]
            return in_python(self.name, self, wanted, *inputs)
        self._fill(given, leaves_of(result))
        return result

    def _refuse(self, comm: Communicator) -> None:
        """Tells the other ranks not to wait."""
        refuse_collective(comm)
