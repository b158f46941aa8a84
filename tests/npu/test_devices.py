"""Several devices in one process. The checks are in three_devices.py."""

from pathlib import Path

import checks
import pytest
from launching import printed

PROGRAM = Path(__file__).with_name("three_devices.py")


@pytest.fixture(scope="module")
def report(tmp_path_factory):
    path = tmp_path_factory.mktemp("devices") / "report.json"
    printed(PROGRAM, path, ACLOPS_DEVICES="3", ACLOPS_TORCH_FALLBACK="error")
    return path


@pytest.mark.parametrize("name", checks.names_in(PROGRAM))
def test_three_devices(name, report):
    checks.assert_passed(name, report)
