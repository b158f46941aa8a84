"""Starts several ranks on this machine."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]


def mpiexec(ranks, *arguments, timeout=240, **settings):
    """Runs Python in each rank. The launcher ends them all if the time runs out."""
    launcher = shutil.which("mpiexec", path=f"{Path(sys.executable).parent}:{os.environ['PATH']}")
    if launcher is None:
        pytest.skip("needs the extra `mpi`")
    environment = os.environ | {
        "PYTHONPATH": f"{ROOT}:{ROOT / 'tests'}:{ROOT / 'examples'}",
        "ACLOPS_NUM_THREADS": "1",
        "ACLOPS_HCCL_TIMEOUT": str(timeout // 2),
        "MPIEXEC_TIMEOUT": str(timeout),
        # Open MPI would refuse more ranks than cores, and a container's only user.
        "PRTE_MCA_rmaps_default_mapping_policy": ":oversubscribe",
        "OMPI_MCA_rmaps_base_oversubscribe": "1",
        "OMPI_ALLOW_RUN_AS_ROOT": "1",
        "OMPI_ALLOW_RUN_AS_ROOT_CONFIRM": "1",
    }
    environment |= settings
    command = [launcher, "-n", str(ranks), sys.executable, *map(str, arguments)]
    return subprocess.run(
        command, env=environment, stdin=subprocess.DEVNULL, capture_output=True, text=True,
        timeout=timeout + 10,
    )  # fmt: skip
