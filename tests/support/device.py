"""Device memory, and a gate that holds a stream."""

import threading
from contextlib import contextmanager

import numpy as np

from aclops import acl

H2D = acl.ACL_MEMCPY_HOST_TO_DEVICE


def malloc(size):
    ptr, status = acl.aclrtMalloc(size, acl.ACL_MEM_MALLOC_HUGE_FIRST)
    assert status == 0
    return ptr


def upload(array):
    ptr = malloc(array.nbytes)
    assert acl.aclrtMemcpy(ptr, array.nbytes, array, array.nbytes, H2D) == 0
    return ptr


def download(ptr, count, dtype=np.float32):
    array = np.empty(count, dtype)
    assert acl.aclrtMemcpy(array, array.nbytes, ptr, array.nbytes, acl.ACL_MEMCPY_DEFAULT) == 0
    return array


def tensor_at(ptr, shape, offset=0):
    return acl.aclCreateTensor(shape, acl.ACL_FLOAT, None, offset, acl.ACL_FORMAT_ND, None, ptr)


@contextmanager
def held(stream):
    """Work queued inside does not start until the block ends."""
    gate = threading.Event()
    assert acl.aclrtLaunchHostFunc(stream, gate.wait, 60) == 0
    try:
        yield
    finally:
        gate.set()
