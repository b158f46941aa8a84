import pytest
import torch

import aclops

torch.set_num_threads(1)


def pytest_addoption(parser):
    parser.addoption("--exhaustive", action="store_true", help="all dtypes, and the long sweeps")


def pytest_collection_modifyitems(config, items):
    if not config.getoption("--exhaustive"):
        config.hook.pytest_deselected(
            items=[i for i in items if i.get_closest_marker("exhaustive")]
        )
        items[:] = [item for item in items if not item.get_closest_marker("exhaustive")]


@pytest.fixture(autouse=True)
def three_threads():
    """An odd count, the same on every machine."""
    aclops.set_num_threads(3)


@pytest.fixture
def stream():
    made, _ = aclops.acl.aclrtCreateStream()
    yield made
    aclops.acl.aclrtDestroyStreamForce(made)
