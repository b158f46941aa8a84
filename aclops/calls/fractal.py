"""The C calls that bring a weight into the FRACTAL_NZ layout. They do more than an operator."""

from __future__ import annotations

import math
from collections.abc import Callable
from functools import wraps
from typing import Any

from aclops.calls.convert import listing, to_dtype, to_int, to_tensor
from aclops.core.dtypes import FLOAT16
from aclops.core.formats import PLAIN
from aclops.core.fractal import storage_shape
from aclops.core.status import AclError, aclError, invalid, null
from aclops.executor.context import stream_or_default
from aclops.executor.descriptors import IntArray, Tensor
from aclops.executor.errors import failed
from aclops.ops.checks import require

_to_ints = listing(to_int, IntArray)


def _size(name: str, shape: Any, dtype: Any) -> tuple[int, aclError]:
    try:
        lengths, dtype = _to_ints(shape, "tensorShape"), to_dtype(dtype, "dataType")
        is_matrix = len(lengths) == 2 and min(lengths) > 0
        require(is_matrix, f"tensorShape is {list(lengths)}, but must be two positive lengths")
        try:
            size = math.prod(storage_shape(lengths[0], lengths[1], dtype)) * dtype.size
        except ValueError as error:
            raise invalid(f"the weight {error}") from None
        require(size < 1 << 63, f"tensorShape is {list(lengths)}, which has too many elements")
    except AclError as error:
        return 0, failed(error, name)
    return size, aclError.ACL_SUCCESS


def aclnnCalculateMatmulWeightSize(tensorShape: Any) -> tuple[int, aclError]:
    """The bytes that aclnnTransMatmulWeight needs for a float16 matrix, and the status."""
    return _size("aclnnCalculateMatmulWeightSize", tensorShape, FLOAT16.code)


def aclnnCalculateMatmulWeightSizeV2(tensorShape: Any, dataType: Any) -> tuple[int, aclError]:
    """The bytes that aclnnTransMatmulWeight needs for a matrix, and the status."""
    return _size("aclnnCalculateMatmulWeightSizeV2", tensorShape, dataType)


def _relabelling(plan: Callable[..., Any]) -> Callable[..., Any]:
    """The descriptor changes in phase one, so that no later plan takes the data as plain."""

    @wraps(plan)
    def phase_one(selfRef: Any) -> Any:
        try:
            if selfRef is None:
                raise null("selfRef")
            kind = type(selfRef).__name__
            require(type(selfRef) is Tensor, f"selfRef is a {kind}, but must be an aclTensor")
            to_tensor(selfRef, "selfRef", PLAIN)
        except AclError as error:
            return 0, None, failed(error, plan.__name__)
        blocked = selfRef._as_blocked()
        size, executor, status = plan(blocked)
        if not status:
            vars(selfRef).update(vars(blocked))
        return size, executor, status

    return phase_one


def _waiting(launch: Callable[..., Any]) -> Callable[..., Any]:
    """ggml converts on the null stream, and multiplies on another without synchronising."""

    @wraps(launch)
    def phase_two(workspace: Any, workspaceSize: int, executor: Any, stream: Any) -> Any:
        status = launch(workspace, workspaceSize, executor, stream)
        try:
            if not status and not stream:
                stream_or_default(stream).synchronize()
        except AclError as error:
            return failed(error, launch.__name__)
        return status

    return phase_two


CALLS = {f.__name__: f for f in (aclnnCalculateMatmulWeightSize, aclnnCalculateMatmulWeightSizeV2)}
WRAPPERS = {
    "aclnnTransMatmulWeightGetWorkspaceSize": _relabelling,
    "aclnnTransMatmulWeight": _waiting,
}
