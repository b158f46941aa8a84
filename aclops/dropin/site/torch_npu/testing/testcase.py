"""The base class of tests."""

from aclops.npu.testing.cases import TestCase, run_tests

__all__ = ["TestCase", "run_tests"]
