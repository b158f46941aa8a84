"""Times HcclAllReduce beside mpi4py's Allreduce: `mpiexec -n 2 python tools/all_reduce.py`.

Our time covers the call and the synchronise. It fails if a size is over its target.
"""

import statistics
import sys
import time

import numpy as np
from mpi4py import MPI

from aclops import acl, hccl

TARGETS = {1 << 10: 3, 1 << 20: float("inf"), 16 << 20: 1.2}  # our time over mpi4py's, by bytes
ROUNDS = 9
everyone = MPI.COMM_WORLD


def seconds(call, repeats):
    """For one call, on the slowest rank."""
    everyone.Barrier()
    start = time.perf_counter()
    for _ in range(repeats):
        call()
    return everyone.allreduce(time.perf_counter() - start, MPI.MAX) / repeats


def compare(size, in_place):
    x, comm = np.full(size // 4, everyone.rank + 1, np.float32), hccl.world()
    out = x if in_place else np.empty_like(x)
    kind, op = hccl.HCCL_DATA_TYPE_FP32, hccl.HCCL_REDUCE_SUM

    def ours():
        assert not hccl.HcclAllReduce(x, out, x.size, kind, op, comm, None)
        assert not acl.aclrtSynchronizeStream(None)

    def bare():
        everyone.Allreduce(MPI.IN_PLACE if in_place else x, out)

    ours()
    assert (out == sum(range(everyone.size + 1))).all()
    x[:] = 0  # so that sums in place stay finite
    repeats = min(1000, max(4, (32 << 20) // size))
    rounds = [[seconds(side, repeats) for side in (ours, bare)] for _ in range(ROUNDS)]
    return [statistics.median(side) for side in zip(*rounds, strict=True)]


def main():
    is_met = True
    for size, target in TARGETS.items():
        for in_place in (False, True):
            ours, bare = compare(size, in_place)
            is_met &= ours <= target * bare
            if everyone.rank == 0:
                print(
                    f"{size >> 10:6} KB {'in place' if in_place else '':8} aclops {1e6 * ours:8.1f}"
                    f" us   mpi4py {1e6 * bare:8.1f} us   cost {ours / bare:5.2f}"
                )
    return 0 if is_met else 1


if __name__ == "__main__":
    sys.exit(main())
