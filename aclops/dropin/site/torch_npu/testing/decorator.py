"""Tests over several dtypes and formats."""

from aclops.npu.testing.decorators import Dtypes, Formats, instantiate_tests

__all__ = ["Dtypes", "Formats", "instantiate_tests"]
