"""`python -m ranks FOLDER`: each rank writes the names of the scenarios that it passed."""

import sys
from pathlib import Path

import numpy as np

from aclops import hccl
from ranks import fused, groups, primitives, training, transfers  # noqa: F401
from ranks.common import FP32, SCENARIOS, SUM, fails, fails_later

comm = hccl.world()
rank, size = hccl.HcclGetRankId(comm)[0], hccl.HcclGetRankSize(comm)[0]
with Path(sys.argv[1], str(rank)).open("w", buffering=1) as log:
    for name, scenario in SCENARIOS.items():
        scenario(comm, rank, size)
        print(name, file=log)
    # Rank 0 ends without a word.
    if rank:
        x = np.ones(1, np.float32)
        fails_later(hccl.HcclAllReduce(x, x, 1, FP32, SUM, comm, None), "has left")
        fails(hccl.HcclCommInitRootInfo(size, hccl.HcclGetRootInfo()[0], rank)[1], "have ended")
