"""Descriptors as llama.cpp's back end makes them, where they depart from other clients'."""

import numpy as np
import pytest
from support.device import download, upload
from support.phases import phase_one, run

from aclops import acl

X = np.random.default_rng(0).standard_normal((1, 2, 3, 8), np.float32)


def described(ptr, shape, strides, offset=0):
    """The storage length leaves the offset out, and is negative for some empty views."""
    length = 1 + sum((n - 1) * stride for n, stride in zip(shape, strides, strict=True))
    made = acl.aclCreateTensor(shape, acl.ACL_FLOAT, strides, offset, 2, [length], ptr)
    assert made is not None, acl.aclGetRecentErrMsg()
    return made


def test_the_storage_length():
    ptr, out = upload(X), np.empty((3, 8), np.float32)
    run("aclnnCos", described(ptr, [3, 8], [8, 1], 24), out)
    np.testing.assert_allclose(out, np.cos(X[0, 1]), atol=1e-6)
    run("aclnnInplaceCos", described(ptr, [0, 8], [16, 1], 48))
    assert (download(ptr, 48) == X.ravel()).all()


@pytest.mark.parametrize("name", ["aclnnRmsNorm", "aclnnAddRmsNorm"])
def test_rstd(name):
    """One lacks its last axis. The other's first stride is read from beyond an array."""
    ptr, ones, out = upload(np.zeros(6, np.float32)), np.ones(8, np.float32), np.empty_like(X)
    if name == "aclnnRmsNorm":
        run(name, X, ones, 0.0, out, described(ptr, [1, 2, 3], [6, 3, 1]))
    else:
        rstd = described(ptr, [1, 2, 3, 1], [(1 << 62) - 5, 3, 1, 1])
        run(name, X / 2, X / 2, ones, 0.0, out, rstd, np.empty_like(X))
    wanted = (X.astype(float) ** 2).mean(-1) ** -0.5
    np.testing.assert_allclose(download(ptr, 6), wanted.ravel(), rtol=1e-6)
    np.testing.assert_allclose(out, X * wanted[..., None], rtol=1e-6)


def test_outputs_with_more_axes_of_length_one():
    steps, total = np.empty((1, 1, 1, 4), np.float32), np.empty(1, np.float32)
    run("aclnnArange", 1.0, 3.0, 0.5, steps)
    run("aclnnReduceSum", X, [0, 1, 2, 3], False, acl.ACL_FLOAT, total)
    assert steps.tolist() == [[[[1, 1.5, 2, 2.5]]]]
    np.testing.assert_allclose(total, [X.astype(float).sum()], atol=1e-5)


@pytest.mark.parametrize("mode", [0, 1])
def test_a_partial_rotation_needs_no_workspace(mode):
    """Its output is back in the pool by then, so a workspace would lie on it."""
    table = np.ones((1, 2, 1, 4), np.float32)
    arguments = X[..., :4], table, table, mode, np.empty((1, 2, 3, 4), np.float32)
    assert phase_one("aclnnRotaryPositionEmbedding", *arguments)[::2] == (0, 0)
