"""These tests run in a process of their own, since the device changes PyTorch for all of it."""

import pytest

from aclops import dropin

dropin.enable()


@pytest.fixture(autouse=True)
def no_fallback(monkeypatch):
    monkeypatch.setenv("ACLOPS_TORCH_FALLBACK", "error")


@pytest.fixture
def fallback_allowed(monkeypatch):
    monkeypatch.delenv("ACLOPS_TORCH_FALLBACK")
