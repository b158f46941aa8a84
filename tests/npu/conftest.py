"""These tests run in a process of their own, since the device changes PyTorch for all of it."""

import gc
import threading
from contextlib import contextmanager

import pytest

from aclops import acl, dropin

dropin.enable()


@pytest.fixture(autouse=True)
def no_fallback(monkeypatch):
    monkeypatch.setenv("ACLOPS_TORCH_FALLBACK", "error")


@pytest.fixture
def fallback_allowed(monkeypatch):
    monkeypatch.delenv("ACLOPS_TORCH_FALLBACK")


@pytest.fixture
def no_garbage():
    """For a test that counts memory, in which earlier tests' tensors must not die."""
    gc.collect()


@pytest.fixture
def stalled():
    """`with stalled(stream):` keeps that stream from starting what the block queues."""

    @contextmanager
    def stall(stream):
        gate = threading.Event()
        assert acl.aclrtLaunchHostFunc(stream.npu_stream, gate.wait, 60) == 0
        try:
            yield
        finally:
            gate.set()

    return stall
