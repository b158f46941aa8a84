import pytest
import torch
from support.dots import emulate_dot_products

import aclops
from aclops.codegen.target import Target

torch.set_num_threads(1)


def pytest_addoption(parser):
    parser.addoption("--exhaustive", action="store_true", help="all dtypes, and the long sweeps")
    parser.addoption("--wide", action="store_true", help="trace as for Zen 4, on any CPU")


def pytest_configure(config):
    """LLVM splits vectors that are too wide, so this tests all but the x86 intrinsics.

    Those for dot products have stand-ins.
    """
    if config.getoption("--wide"):
        Target.has_masks, Target.is_x86 = True, False
        Target.__repr__ = lambda target: f"wide {target.cpu}"  # it is part of the cache's key
        emulate_dot_products()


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
