"""Calls through the C API."""

import numpy as np

from aclops import acl, aclnn
from support.arrays import DIRT


def phase_one(name, *arguments):
    return getattr(aclnn, f"{name}GetWorkspaceSize")(*arguments)


def status_of(name, *arguments, stream=None):
    """Runs both phases with a dirty, misaligned workspace. Gives the first status that is not 0."""
    size, executor, status = phase_one(name, *arguments)
    if status:
        assert (size, executor) == (0, None)
        return status
    memory = np.full(size + 131, DIRT, np.uint8)
    status = getattr(aclnn, name)(memory[67 : 67 + size] if size else None, size, executor, stream)
    status = status or acl.aclrtSynchronizeStream(stream)
    assert (memory[:67] == DIRT).all() and (memory[67 + size :] == DIRT).all()
    return status


def run(name, *arguments, stream=None):
    assert status_of(name, *arguments, stream=stream) == 0, acl.aclGetRecentErrMsg()


def assert_refused(status, want, *words):
    message = acl.aclGetRecentErrMsg()
    assert status == want, message
    assert message and all(word in message for word in words), message
