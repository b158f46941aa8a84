"""Results whose size depends on the data."""

import numpy as np
import pytest
import torch
from support.arrays import Guarded, Maker, assert_close, to_numpy, to_torch
from support.phases import assert_refused, run, status_of

import aclops
from aclops import acl

X = np.array([3, 1, 3, 7, 1, 3], np.float32)


def test_the_true_shape_is_reported():
    out, inverse, counts = np.full(6, -1, np.float32), np.zeros(6, np.int64), np.full(6, -1)
    run("aclnnUnique2", X, True, True, True, out, inverse, counts)
    assert [acl.aclGetViewShape(a)[0] for a in (out, inverse, counts)] == [[3], [6], [3]]
    assert out.tolist() == [1, 3, 7, -1, -1, -1]
    assert inverse.tolist() == [1, 0, 1, 2, 0, 1]
    assert counts.tolist() == [2, 3, 1, -1, -1, -1]


@pytest.mark.parametrize(("room", "room_for_counts"), [(2, 6), (6, 2), (0, 0)])
def test_an_output_that_is_too_small_is_a_fault(room, room_for_counts):
    guard = Guarded(0, strided=False)
    out, counts = guard.like(X[:room]), guard.like(np.zeros(room_for_counts, np.int64))
    status = status_of("aclnnUnique2", X, True, False, True, out, None, counts)
    assert_refused(status, 507035, "3 entries", f"only {min(room, room_for_counts)}")
    guard.check()


def test_slices_are_packed_unless_the_output_has_gaps():
    x, want = np.stack([X, -X]), [[1, 3, 7], [-1, -3, -7]]
    packed, spaced = np.zeros((2, 6), np.float32), np.zeros((2, 12), np.float32)[:, ::2]
    for out in (packed, spaced):
        run("aclnnUniqueDim", x, True, False, 1, out, None, np.zeros(6, np.int64))
        assert acl.aclGetViewShape(out)[0] == [2, 3]
    assert packed.ravel()[:6].reshape(2, 3).tolist() == want
    assert spaced[:, :3].tolist() == want
    assert not spaced[:, 3:].any()


@pytest.mark.parametrize("name", ["unique", "unique_consecutive"])
@pytest.mark.parametrize("run_length", [1, 50, 4096, 9000, 10**6])
def test_runs_across_chunks(name, run_length):
    x = (np.arange(40_000) // run_length * 7919 % 10_007).astype(np.float32)
    want = getattr(torch, name)(to_torch(x), return_inverse=True, return_counts=True)
    got = getattr(aclops, name)(x, return_inverse=True, return_counts=True)
    assert_close(got, to_numpy(want), 0)
    assert_close(getattr(aclops, name)(x), to_numpy(want[0]), 0)


def test_nans_are_distinct_and_zeros_are_not():
    x = np.array([np.nan, 0.0, -0.0, 1, -np.nan, -0.0], np.float32)
    values, inverse, counts = aclops.unique(x, return_inverse=True, return_counts=True)
    np.testing.assert_array_equal(values, [0, 1, np.nan, np.nan])
    assert (inverse.tolist(), counts.tolist()) == ([2, 0, 0, 1, 3, 0], [3, 1, 1, 1])
    np.testing.assert_array_equal(aclops.unique(x), values)
    np.testing.assert_array_equal(aclops.unique(np.stack([x, x], 1), dim=0)[:, 0], values)


def test_slices_that_differ_late():
    x = np.zeros((300, 40), np.int64)
    x[:, -1] = Maker("int64")((300,), special=True)
    want = torch.unique(to_torch(x), return_inverse=True, return_counts=True, dim=0)
    assert_close(aclops.unique(x, True, True, True, 0), to_numpy(want), 0)


def test_it_cannot_be_queued():
    with pytest.raises(aclops.AclError, match="depends on the data"):
        aclops.unique(X, stream=aclops.Stream())
