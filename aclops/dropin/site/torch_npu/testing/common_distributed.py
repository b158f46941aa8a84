"""Tests of several devices."""

from aclops.npu.testing.decorators import skipIfUnsupportMultiNPU

__all__ = ["skipIfUnsupportMultiNPU"]
