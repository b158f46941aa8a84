"""Status codes, and the exception that carries one."""

from __future__ import annotations

from collections.abc import Mapping
from enum import IntEnum


class aclError(IntEnum):
    """What a call returns."""

    ACL_SUCCESS = 0
    ACL_ERROR_NONE = 0
    ACLNN_SUCCESS = 0
    ACL_ERROR_INVALID_PARAM = 100000
    ACL_ERROR_REPEAT_INITIALIZE = 100002
    ACL_ERROR_RT_PARAM_INVALID = 107000
    ACL_ERROR_RT_INVALID_DEVICEID = 107001
    ACL_ERROR_RT_EVENT_TIMESTAMP_INVALID = 107006
    ACL_ERROR_RT_EVENT_TIMESTAMP_REVERSAL = 107007
    ACL_ERROR_RT_STREAM_SUBSCRIBE = 107011
    ACL_ERROR_RT_THREAD_SUBSCRIBE = 107012
    ACL_ERROR_RT_STREAM_NO_CB_REG = 107015
    ACL_ERROR_RT_INVALID_HANDLE = 107017
    ACL_ERROR_RT_WAIT_TIMEOUT = 107019
    ACL_ERROR_RT_STREAM_CAPTURED = 107027
    ACLNN_ERR_PARAM_NULLPTR = 161001
    ACLNN_ERR_PARAM_INVALID = 161002
    ACL_ERROR_RT_FEATURE_NOT_SUPPORT = 207000
    ACL_ERROR_RT_MEMORY_ALLOCATION = 207001
    ACL_ERROR_RT_NO_STREAM_RESOURCE = 207008
    ACL_ERROR_RT_INTERNAL_ERROR = 507000
    ACL_ERROR_RT_VECTOR_CORE_EXCEPTION = 507035
    ACL_ERROR_RT_STREAM_SYNC_TIMEOUT = 507046
    ACLNN_ERR_INNER = 561000


class AclError(Exception):
    """A failure in the Python API. `status` is what the C call would have returned."""

    __module__ = "aclops"
    _is_about_type = False  # a front end with Python's exceptions then raises TypeError
    _arguments: Mapping[str, object] = {}  # of the operator that failed, by the message's names

    def __init__(self, status: aclError, message: str) -> None:
        super().__init__(status, message)
        self.status = status
        self.message = message

    def __str__(self) -> str:
        return f"{self.message} (status {self.status:d})"

    def _within(self, caller: str) -> AclError:
        """The same failure, with the name of the call in front."""
        error = AclError(self.status, f"{caller}: {self.message.removeprefix(f'{caller}: ')}")
        error._is_about_type, error._arguments = self._is_about_type, self._arguments
        return error


def invalid(message: str) -> AclError:
    """A bad argument to an operator."""
    return AclError(aclError.ACLNN_ERR_PARAM_INVALID, message)


def mistyped(message: str) -> AclError:
    """An argument to an operator that has the wrong type or dtype."""
    error = invalid(message)
    error._is_about_type = True
    return error


def null(name: str) -> AclError:
    """A null where an operator needs a value."""
    return AclError(aclError.ACLNN_ERR_PARAM_NULLPTR, f"{name} is null, but it is required")


def bad_parameter(message: str) -> AclError:
    """A bad argument to a runtime call, such as an address or a workspace."""
    return AclError(aclError.ACL_ERROR_RT_PARAM_INVALID, message)


def bad_handle(message: str) -> AclError:
    """A handle that is spent, destroyed or of another kind."""
    return AclError(aclError.ACL_ERROR_RT_INVALID_HANDLE, message)


def out_of_memory(message: str) -> AclError:
    """An allocation that failed."""
    return AclError(aclError.ACL_ERROR_RT_MEMORY_ALLOCATION, message)
