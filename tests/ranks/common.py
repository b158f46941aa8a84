from functools import lru_cache

import numpy as np

from aclops import acl, hccl

SCENARIOS = {}
FP32, SUM = hccl.HCCL_DATA_TYPE_FP32, hccl.HCCL_REDUCE_SUM


def scenario(function):
    """It takes the communicator of all the ranks, this one's rank, and their number."""
    SCENARIOS[function.__name__] = function
    return function


@lru_cache(8)
def draws(rank, shape):
    return np.random.default_rng(rank).uniform(-100, 100, shape)


def data(rank, shape, dtype=np.float32):
    """What a rank holds. Any other can work it out."""
    values = draws(rank, shape)
    return (values if np.dtype(dtype).kind in "fV" else values.astype(np.int64)).astype(dtype)


def ok(status):
    assert status == 0, acl.aclGetRecentErrMsg()


def done(status, stream=None):
    ok(status)
    ok(acl.aclrtSynchronizeStream(stream))


def fails(status, *words):
    message = acl.aclGetRecentErrMsg()
    assert status != 0 and all(word in message for word in words), (status, message)


def fails_later(status, *words):
    ok(status)
    fails(acl.aclrtSynchronizeStream(None), *words)


def same(got, want):
    want = np.asarray(want)
    assert (got.shape, got.dtype) == (want.shape, want.dtype), (got.shape, got.dtype)
    assert got.tobytes() == want.tobytes(), (got, want)


def shared_token(maker=0):
    token, status = hccl.HcclGetRootInfo()
    ok(status)
    done(hccl.HcclBroadcast(token := bytearray(token), len(token), 7, maker, hccl.world(), None))
    return token


def new_group(rank, size):
    comm, status = hccl.HcclCommInitRootInfo(size, shared_token(), rank)
    ok(status)
    return comm


def still_works(comm, size):
    ones = np.ones(3, np.float32)
    done(hccl.HcclAllReduce(ones, ones, 3, FP32, SUM, comm, None))
    same(ones, np.full(3, size, np.float32))
