"""Times HcclAllReduce beside mpi4py's Allreduce: `mpiexec -n 2 python tools/all_reduce.py`.

Our time covers the call and the synchronise. It fails if a size is over its target.
"""

import math
import sys

from mpi4py import MPI

from aclops.bench.all_reduce import SIZES, compare

TARGETS = {"1 KB": 3, "16 MB": 1.2}  # our time over mpi4py's


def main():
    is_met = True
    for name, size in SIZES.items():
        for in_place in (False, True):
            ours, bare = compare(size, in_place=in_place)
            is_met &= ours <= TARGETS.get(name, math.inf) * bare
            if MPI.COMM_WORLD.rank == 0:
                print(
                    f"{name:>5} {'in place' if in_place else '':8} aclops {1e6 * ours:8.1f}"
                    f" us   mpi4py {1e6 * bare:8.1f} us   cost {ours / bare:5.2f}"
                )
    return 0 if is_met else 1


if __name__ == "__main__":
    sys.exit(main())
