"""What `torchrun`, an MPI launcher or Slurm's `srun` has started on this machine."""

from __future__ import annotations

import os
import re
from contextlib import suppress
from pathlib import Path

from aclops.core.status import bad_parameter

MAX_DEVICES = 64
# Of torchrun, which the others may have started, MPICH and Intel MPI, Open MPI, and MVAPICH.
_LOCAL_SIZES = (
    "LOCAL_WORLD_SIZE", "MPI_LOCALNRANKS", "OMPI_COMM_WORLD_LOCAL_SIZE",
    "MV2_COMM_WORLD_LOCAL_SIZE",
)  # fmt: skip


def local_ranks() -> int:
    """How many ranks this machine runs: 1 without a launcher."""
    for name in _LOCAL_SIZES:
        if (text := os.environ.get(name, "")).isdecimal():
            return max(int(text), 1)
    # "4(x2),3" stands for 4, 4 and 3 tasks.
    runs = re.findall(r"(\d+)(?:\(x(\d+)\))?", os.environ.get("SLURM_STEP_TASKS_PER_NODE", ""))
    tasks = [int(count) for count, nodes in runs for _ in range(int(nodes or 1))]
    with suppress(LookupError, ValueError):
        return max(tasks[int(os.environ["SLURM_NODEID"])], 1)
    return 1


def device_count() -> int:
    """What `ACLOPS_DEVICES` says, or one for each rank that `torchrun` has started here."""
    if not (text := os.environ.get("ACLOPS_DEVICES")):
        return min(local_ranks(), MAX_DEVICES) if "LOCAL_WORLD_SIZE" in os.environ else 1
    with suppress(ValueError):
        if 1 <= int(text) <= MAX_DEVICES:
            return int(text)
    raise bad_parameter(f"ACLOPS_DEVICES is {text!r}, not an integer from 1 to {MAX_DEVICES}")


def cores() -> set[int]:
    """The cores that the launcher had, before it bound any rank to some of them."""
    # A launcher starts a process group for a rank, so this passes over wrapper scripts.
    with suppress(OSError):
        status = Path(f"/proc/{os.getpgrp()}/stat").read_bytes()
        return set(os.sched_getaffinity(int(status.rpartition(b")")[2].split()[1])))
    return set()
