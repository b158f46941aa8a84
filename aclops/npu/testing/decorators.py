"""Decorators that skip tests, or repeat them for dtypes and formats."""

from __future__ import annotations

import inspect
import itertools
import unittest
from collections.abc import Callable
from functools import partialmethod
from typing import Any, TypeAlias

from aclops.executor.device import Device, devices

Decorator: TypeAlias = Callable[[Any], Any]
_FAMILIES = {220: "Ascend910B", 200: "Ascend310P"}  # by SoC version


def SupportedDevices(supported_devices: Any) -> Decorator:
    is_listed = _FAMILIES[Device.chip.soc_version] in supported_devices
    return unittest.skipUnless(is_listed, f"only for {supported_devices}")


def SkipIfNotGteCANNVersion(version: str, module: str = "CANN") -> Decorator:
    """There is no CANN to be too old, so the test runs."""
    return lambda test: test


def skipIfUnsupportMultiNPU(npu_number_needed: int) -> Decorator:
    reason = f"needs ACLOPS_DEVICES={npu_number_needed}"
    return unittest.skipIf(len(devices) < npu_number_needed, reason)


def _over(parameter: str, values: Any) -> Decorator:
    def decorate(test: Any) -> Any:
        test.repeated_for = {**getattr(test, "repeated_for", {}), parameter: values}
        return test

    return decorate


def Dtypes(*dtypes: Any) -> Decorator:
    return _over("dtype", dtypes)


def Formats(*formats: Any) -> Decorator:
    return _over("npu_format", formats)


def instantiate_tests(case: Any) -> Any:
    """Makes a test for each of a method's dtypes and formats, and passes `device` if it has one."""
    for name, test in list(vars(case).items()):
        if not name.startswith("test") or not inspect.isfunction(test):
            continue
        ranges = getattr(test, "repeated_for", {})
        device = {"device": "npu"} if "device" in inspect.signature(test).parameters else {}
        if ranges or device:
            delattr(case, name)
            for values in itertools.product(*ranges.values()):
                suffix = "".join(f"_{value}".replace("torch.", "") for value in values)
                given = device | dict(zip(ranges, values, strict=True))
                setattr(case, name + suffix, partialmethod(test, **given))
    return case
