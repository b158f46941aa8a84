"""Other libraries' memory is used where it really lives, or is refused."""

import threading

import numpy as np
import pytest
import torch

import aclops
from aclops import acl


class Copying:
    def __init__(self, array):
        self.array = array

    def __dlpack__(self, *, copy=None, **options):
        if copy is False:
            raise BufferError("it can only be exported as a copy")
        return self.array.__dlpack__(copy=True, **options)


class Legacy:
    def __init__(self, tensor):
        self.tensor = tensor

    def __dlpack__(self, stream=None):
        return self.tensor.__dlpack__()


def test_a_copy_serves_only_as_the_input_of_a_call_that_runs_at_once():
    x = Copying(np.zeros(3, np.float32))
    assert aclops.cos(x).tolist() == [1, 1, 1]
    with pytest.raises(aclops.AclError, match="read-only"):
        aclops.cos(x.array, out=x)
    with pytest.raises(aclops.AclError, match="only as a copy"):
        aclops.plan(aclops.cos, x).run()


@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16])
def test_an_export_without_flags_is_written(dtype):
    tensor = torch.zeros(2, 3, dtype=dtype).T
    aclops.cos(Legacy(tensor), out=Legacy(tensor))
    assert (tensor == 1).all()


def shrunk(size):
    tensor = torch.zeros(100)
    tensor.untyped_storage().resize_(size)
    return tensor


@pytest.mark.parametrize(
    ("make", "words"),
    [
        (lambda: torch._efficientzerotensor(100), "no memory"),
        (lambda: shrunk(0), "DLPack"),
        (lambda: shrunk(399), "too small"),
        (lambda: np.ma.array([1.0, 2.0], mask=[0, 1]), "MaskedArray"),
    ],
)
def test_a_tensor_that_is_not_its_memory_is_refused(make, words):
    tensor = make()
    for call in (
        aclops.sum,
        aclops.compile(lambda x: x.sum()),
        lambda x: aclops.compile(lambda: aclops.sum(x))(),
    ):
        with pytest.raises(aclops.AclError, match=words):
            call(tensor)


MOVES = [
    lambda tensor: tensor.share_memory_(),
    lambda tensor: tensor.resize_(1 << 22),
    lambda tensor: tensor.untyped_storage().resize_(0),
    lambda tensor: tensor.set_(torch.zeros(1 << 20)),
]


@pytest.mark.parametrize("move", MOVES)
def test_storage_that_moves_later_is_refused(move, stream):
    tensor, go, out = torch.zeros(1 << 20), threading.Event(), np.empty(1 << 20, np.float32)
    executor = aclops.plan(aclops.cos, tensor)
    described = acl.aclCreateTensor([1 << 20], acl.ACL_FLOAT, [1], 0, 2, [1 << 20], tensor)
    acl.aclmdlRICaptureBegin(stream, acl.ACL_MODEL_RI_CAPTURE_MODE_GLOBAL)
    aclops.cos(tensor, stream=stream)
    graph, _ = acl.aclmdlRICaptureEnd(stream)
    streams = stream, aclops.Stream()
    for each in streams:
        acl.aclrtLaunchHostFunc(each, go.wait, 30)
    aclops.cos(tensor, out=tensor, stream=streams[0])
    acl.aclrtMemcpyAsync(out, out.nbytes, tensor, out.nbytes, 0, streams[1])
    move(tensor), go.set()
    calls = executor.run, lambda: aclops.cos(described), lambda: np.asarray(described)
    for call in (*calls, *(each.synchronize for each in streams)):
        with pytest.raises(aclops.AclError, match="moved or freed"):
            call()
    assert acl.aclmdlRIExecuteAsync(graph, stream) == 107000
    assert "moved or freed" in acl.aclGetRecentErrMsg()


def test_storage_may_move_right_after_a_launch(stream):
    tensor = torch.zeros(1 << 23)
    result = aclops.cos(tensor, stream=stream)
    tensor.untyped_storage().resize_(0)
    stream.synchronize()
    assert (result == 1).all()


def test_a_held_tensor_is_found_anew_in_each_call():
    tensor = torch.ones(1 << 16, dtype=torch.bfloat16)
    compiled = aclops.compile(lambda: aclops.amax(tensor, [0]))
    assert compiled() == 1
    tensor.share_memory_().fill_(3)
    assert compiled() == 3
