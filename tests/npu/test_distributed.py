"""The process group `hccl`, with two ranks that torchrun starts. The checks are in two_ranks.py."""

from pathlib import Path

import checks
import pytest
from launching import printed

PROGRAM = Path(__file__).with_name("two_ranks.py")


def launch(folder, **settings):
    """The ranks meet through files, and talk over the loopback interface."""
    printed(
        "-m", "aclops", "run", "-m", "torch.distributed.run", "--nproc-per-node=2",
        "--local-addr=127.0.0.1", "--rdzv-backend=c10d", f"--rdzv-endpoint={folder}/agents",
        "--rdzv-conf=store_type=file", PROGRAM, folder,
        TORCH_DISABLE_SHARE_RDZV_TCP_STORE="1", GLOO_SOCKET_IFNAME="lo", ACLOPS_NUM_THREADS="",
        ACLOPS_DEVICES="", ACLOPS_TORCH_FALLBACK="error", **settings,
    )  # fmt: skip
    return folder / "0.json", folder / "1.json"


@pytest.fixture(scope="module")
def reports(tmp_path_factory):
    return launch(tmp_path_factory.mktemp("ranks"))


@pytest.mark.parametrize("name", checks.names_in(PROGRAM))
def test_two_ranks(name, reports):
    checks.assert_passed(name, *reports)


@pytest.mark.exhaustive
def test_the_checker_finds_nothing_in_them(tmp_path):
    """A finding would make the exit status 1."""
    reports = launch(tmp_path, ACLOPS_CHECK="1")
    for name in checks.names_in(PROGRAM):
        checks.assert_passed(name, *reports)
