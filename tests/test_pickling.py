"""A copy of a public object is independent and right, or raises TypeError."""

import copy
import pickle

import numpy as np
import pytest

import aclops
from aclops import acl
from aclops.mindspore import ops

X = np.float32([3, 1, 2])
WAYS = [copy.copy, copy.deepcopy, lambda item: pickle.loads(pickle.dumps(item))]
pytestmark = pytest.mark.parametrize("duplicate", WAYS, ids=["copy", "deepcopy", "pickle"])


@aclops.compile
def increased(x):
    return x + 1


@aclops.custom_elementwise
def doubled(x):
    return x * 2


def square(x):
    return (x * x).sum()


class Net:
    def __init__(self):
        self.w, self.step = X.copy(), aclops.compile(self.plain)

    def plain(self, x):
        return x * self.w

    forward = aclops.compile(plain)

    @aclops.compile
    def decorated(self, x):
        return x - self.w


def test_functions(duplicate):
    functions = increased, doubled, aclops.cos, aclops.compile(square), aclops.grad(square)
    for function in (*functions, Net().decorated, Net().forward, ops.GradOperation()(square)):
        assert (duplicate(function)(X) == function(X)).all()
    for function in (aclops.aclnn.aclnnCos, acl.aclrtMalloc, aclops.compile):
        assert duplicate(function) is function


def test_a_model_computes_with_its_own_weights(duplicate):
    net = Net()
    net.step(X)
    twin = duplicate(net)
    twin.w *= 2
    assert (twin.step(X) == X * twin.w).all() and (net.step(X) == X * net.w).all()


def test_a_generator_goes_on_by_itself(duplicate):
    generator = aclops.Generator(7)
    aclops.normal(0.0, 1.0, (3,), generator=generator)
    draws = [aclops.normal(0.0, 1.0, (3,), generator=g) for g in (duplicate(generator), generator)]
    assert (draws[0] == draws[1]).all()


def test_results(duplicate):
    for result in (aclops.sort(X), aclops.compile(aclops.sort)(X)):
        assert duplicate(result).indices.tolist() == [1, 2, 0]
    with pytest.raises(aclops.AclError) as caught:
        aclops.cos(X, out=X[:2])
    assert duplicate(caught.value).status == 161002
    with aclops.profile() as profile:
        aclops.cos(X)
    with pytest.raises(aclops.HazardError) as hazards, aclops.check():
        aclops.cos(aclops.cos(X, stream=aclops.Stream()))
    steps = aclops.plan(aclops.cos, X).steps
    for item in (caught.value, hazards.value, profile, aclops.compare(X, X + 1), steps):
        assert str(duplicate(item)) == str(item)


def test_handles_have_no_copy(duplicate, stream):
    acl.aclmdlRICaptureBegin(stream, acl.ACL_MODEL_RI_CAPTURE_MODE_GLOBAL)
    handles = [
        acl.aclmdlRICaptureEnd(stream)[0], stream, aclops.plan(aclops.cos, X),
        acl.aclrtCreateEvent()[0], acl.aclrtGetCurrentContext()[0], acl.aclCreateIntArray([1]),
        acl.aclCreateTensor([3], acl.ACL_FLOAT, [1], 0, 2, [3], X),
    ]  # fmt: skip
    for handle in handles:
        with pytest.raises(TypeError, match="cannot copy or pickle"):
            duplicate(handle)
