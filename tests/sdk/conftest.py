import shutil

import pytest
from support.kit import PROGRAMS, build

from aclops.cli.main import main


@pytest.fixture(scope="session")
def kit(tmp_path_factory):
    """Every test that uses it is also one of an awkward path."""
    if not (shutil.which("gcc") and shutil.which("g++")):
        pytest.skip("needs gcc and g++")
    root = tmp_path_factory.mktemp("sdk") / 'it\'s a "kit", é #1'
    assert main(["sdk", str(root)]) == 0
    return root


@pytest.fixture(scope="session")
def process(kit, tmp_path_factory):
    return build(kit, PROGRAMS / "process.c", tmp_path_factory.mktemp("process"), "-g", "-pthread")
