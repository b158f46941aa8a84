"""Inputs and conditions for tests."""

from aclops.npu.testing.decorators import SkipIfNotGteCANNVersion, SupportedDevices
from aclops.npu.testing.inputs import (
    check_operators_in_prof,
    create_common_tensor,
    create_dtype_tensor,
    get_npu_device,
    test_2args_broadcast,
)

__all__ = [
    "SkipIfNotGteCANNVersion",
    "SupportedDevices",
    "check_operators_in_prof",
    "create_common_tensor",
    "create_dtype_tensor",
    "get_npu_device",
    "test_2args_broadcast",
]
