"""`torch_npu.testing` fails when it should."""

import unittest

import numpy as np
import pytest
import torch
from torch_npu.testing import common_utils, decorator, testcase

case = testcase.TestCase()
ONES = np.ones(10000, np.float32)


def test_what_is_close_passes():
    case.assertRtolEqual(ONES, torch.from_numpy(ONES + 1e-4).npu())
    case.assertRtolEqual(*[torch.tensor([np.nan, np.inf], dtype=torch.bfloat16)] * 2)
    case.assertEqual({"a": [torch.tensor([1.1])]}, {"a": [1]}, 0.2)
    case.assertNotEqual(ONES, ONES * 2)


@pytest.mark.parametrize("assertion", [case.assertRtolEqual, case.assertEqual])
@pytest.mark.parametrize(
    ("x", "y"),
    [
        (ONES, np.append(ONES[1:], np.float32(1.001))),
        (ONES, ONES[:1]),
        (ONES, ONES * np.nan),
        (ONES * np.inf, ONES),
        (torch.tensor([2**60]), torch.tensor([2**60 + 1])),
        (torch.tensor([True]), torch.tensor([False])),
        ([ONES], [ONES, ONES]),
    ],
)
def test_one_difference_fails(assertion, x, y):
    with pytest.raises(AssertionError):
        assertion(x, y)


def test_dtypes_must_agree():
    with pytest.raises(AssertionError, match="float16"):
        case.assertRtolEqual(ONES, ONES.astype(np.float16))


def test_inputs_are_alike_on_both_devices():
    ours, theirs = common_utils.create_common_tensor([np.float16, 29, (2, 3)], 1, 2)[::-1]
    assert (ours.device.type, ours.dtype, ours.shape) == ("npu", torch.float16, (2, 3))
    assert ours.tolist() == theirs.tolist()


def test_decorators_repeat_and_skip():
    seen = []

    @decorator.instantiate_tests
    class Case(testcase.TestCase):
        @common_utils.SupportedDevices(["Ascend910B"])
        @decorator.Dtypes(torch.half, torch.int8)
        def test_repeated(self, device, dtype):
            seen.append((device, dtype))

        @common_utils.SupportedDevices(["Ascend310P"])
        def test_skipped(self):
            seen.append("another chip")

    result = unittest.defaultTestLoader.loadTestsFromTestCase(Case).run(unittest.TestResult())
    assert seen == [("npu", torch.half), ("npu", torch.int8)]
    assert len(result.skipped) == 1
