"""Failures with the statuses of the OH_AI API, and the limits on a model."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any

from aclops.core.status import AclError
from aclops.core.view import MAX_RANK
from aclops.lite.constants import OH_AI_Status

ERROR = OH_AI_Status.OH_AI_STATUS_LITE_ERROR
NULLPTR = OH_AI_Status.OH_AI_STATUS_LITE_NULLPTR
PARAM_INVALID = OH_AI_Status.OH_AI_STATUS_LITE_PARAM_INVALID
MEMORY_FAILED = OH_AI_Status.OH_AI_STATUS_LITE_MEMORY_FAILED
NOT_SUPPORT = OH_AI_Status.OH_AI_STATUS_LITE_NOT_SUPPORT
INPUT_TENSOR_ERROR = OH_AI_Status.OH_AI_STATUS_LITE_INPUT_TENSOR_ERROR
REENTRANT_ERROR = OH_AI_Status.OH_AI_STATUS_LITE_REENTRANT_ERROR
OP_EXECUTE_FAILURE = OH_AI_Status.OH_AI_STATUS_LITE_OP_EXECUTE_FAILURE
INPUT_PARAM_INVALID = OH_AI_Status.OH_AI_STATUS_LITE_INPUT_PARAM_INVALID

MAX_BYTES = (1 << 31) - 1  # of a file, and of a tensor
MAX_WORKSPACE = 8 << 30
MAX_NODES, MAX_TENSORS = 20_000, 100_000
MAX_OPERANDS, MAX_LINKS = 4096, 100_000  # inputs and outputs: of one node, and of all
MAX_CALLS, MAX_DEPTH = 100_000, 100  # of subgraphs in one run, and of those that have not returned
MAX_NEW_PLANS = 4096  # that the loops of one run ask for
MAX_ITEMS = 1 << 16  # of a tensor list
MAX_KNOWN = 4096  # elements of a tensor that holds a shape, or that one is computed from


def failure(status: Any, message: str) -> AclError:
    return AclError(status, message)


def need(condition: object, message: str, status: OH_AI_Status = ERROR) -> None:
    if not condition:
        raise failure(status, message)


def unsupported(what: str) -> AclError:
    return failure(NOT_SUPPORT, f"{what} is not supported")


def translated(error: AclError | MemoryError, status: OH_AI_Status = ERROR) -> AclError:
    """A failure of a lower layer, with one of our statuses."""
    if isinstance(error, MemoryError):
        return failure(MEMORY_FAILED, f"out of memory. {error}")
    is_ours = isinstance(error.status, OH_AI_Status)  # type: ignore[unreachable, unused-ignore]
    return error if is_ours else failure(status, error.message)


def check_size(name: str, shape: Sequence[int], itemsize: int) -> None:
    need(len(shape) <= MAX_RANK, f"{name} has rank {len(shape)}; the limit is {MAX_RANK}")
    need(min(shape, default=0) >= 0, f"{name} has shape {list(shape)}, with a negative length")
    if math.prod(n or 1 for n in shape) * itemsize > MAX_BYTES:
        raise failure(ERROR, f"{name} has shape {list(shape)}; a tensor must be under 2 GiB")
