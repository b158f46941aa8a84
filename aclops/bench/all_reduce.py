"""HcclAllReduce and its synchronise, beside mpi4py's Allreduce. As a program, it is one rank."""

from __future__ import annotations

import json
import os
import shutil
import statistics
import subprocess
import sys
import time
from collections.abc import Callable, Iterator
from importlib import import_module
from importlib.util import find_spec
from pathlib import Path

import numpy as np

from aclops import acl, hccl

SIZES = {"1 KB": 1 << 10, "1 MB": 1 << 20, "16 MB": 16 << 20}
_ROUNDS, _TIMEOUT = 9, 120


def compare(size: int, *, in_place: bool) -> tuple[float, float]:
    """Our seconds and mpi4py's, on the slowest rank. All the ranks must call it."""
    mpi = import_module("mpi4py.MPI")
    everyone, comm = mpi.COMM_WORLD, hccl.world()
    x = np.full(size // 4, everyone.rank + 1, np.float32)
    out, source = (x, mpi.IN_PLACE) if in_place else (np.empty_like(x), x)
    settings = x.size, hccl.HCCL_DATA_TYPE_FP32, hccl.HCCL_REDUCE_SUM, comm, None
    repeats = min(1000, max(4, (32 << 20) // size))

    def ours() -> None:
        if hccl.HcclAllReduce(x, out, *settings) or acl.aclrtSynchronizeStream(None):
            raise RuntimeError(acl.aclGetRecentErrMsg())

    def theirs() -> None:
        everyone.Allreduce(source, out)

    def seconds(call: Callable[[], None]) -> float:
        everyone.Barrier()
        start = time.perf_counter()
        for _ in range(repeats):
            call()
        return float(everyone.allreduce(time.perf_counter() - start, mpi.MAX) / repeats)

    ours()
    if (out != sum(range(everyone.size + 1))).any():
        raise RuntimeError("HcclAllReduce gave a wrong sum")
    x[:] = 0  # so that sums in place stay finite
    rounds = [(seconds(ours), seconds(theirs)) for _ in range(_ROUNDS)]
    first, second = map(statistics.median, zip(*rounds, strict=True))
    return first, second


def on_two_ranks() -> dict[str, tuple[float, float]]:
    """For each of SIZES, with one thread a rank. Without the extra `mpi` it is empty."""
    folders = os.pathsep.join([str(Path(sys.executable).parent), *os.get_exec_path()])
    if not (find_spec("mpi4py") and (launcher := shutil.which("mpiexec", path=folders))):
        return {}
    done = subprocess.run(
        [launcher, "-n", "2", sys.executable, "-m", __name__], check=True, stdout=subprocess.PIPE,
        stdin=subprocess.DEVNULL,
        env=os.environ | {"ACLOPS_NUM_THREADS": "1", "MPIEXEC_TIMEOUT": str(_TIMEOUT)},
    )  # fmt: skip
    return dict(json.loads(done.stdout))


def rows() -> Iterator[tuple[str, float, str, float]]:
    for name, (ours, theirs) in on_two_ranks().items():
        yield f"all-reduce of {name} on two ranks", ours, "mpi4py", theirs


if __name__ == "__main__":
    times = {name: compare(size, in_place=False) for name, size in SIZES.items()}
    if hccl.HcclGetRankId(hccl.world())[0] == 0:
        json.dump(times, sys.stdout)
