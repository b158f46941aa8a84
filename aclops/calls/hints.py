"""The types that the generated stubs use."""

from collections.abc import Sequence
from typing import Any, Protocol, TypeAlias

import numpy as np

from aclops.core.status import aclError
from aclops.executor import descriptors
from aclops.executor.executor import Executor


class _DLPack(Protocol):
    def __dlpack_device__(self) -> Any: ...


# A call that makes a handle may give None, and callers pass that on for a status to report.
Array: TypeAlias = np.ndarray[Any, np.dtype[Any]]
Tensor: TypeAlias = Array | np.generic | descriptors.Tensor | _DLPack | None
Tensors: TypeAlias = Sequence[Tensor] | descriptors.TensorList | None
Outputs: TypeAlias = Tensor | Sequence[Tensor | Tensors]
Scalar: TypeAlias = complex | np.generic | descriptors.Scalar | None
Scalars: TypeAlias = Sequence[Scalar] | descriptors.ScalarList | None
Index: TypeAlias = int
Text: TypeAlias = str
Ints: TypeAlias = int | Sequence[int] | descriptors.IntArray | None
OptionalInts: TypeAlias = int | Sequence[int | None] | descriptors.IntArray | None
Floats: TypeAlias = float | Sequence[float] | descriptors.FloatArray | None
Bools: TypeAlias = Sequence[bool] | descriptors.BoolArray | None
DType: TypeAlias = Any
Memory: TypeAlias = Any
Handle: TypeAlias = Any
Results: TypeAlias = Any
Argument: TypeAlias = Any
Status: TypeAlias = aclError
Planned: TypeAlias = tuple[int, Executor | None, aclError]
