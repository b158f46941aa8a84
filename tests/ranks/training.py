import data_parallel
import numpy as np

import aclops
from aclops import hccl
from ranks.common import done, same, scenario


@scenario
def the_example_reaches_the_weights_of_one_process(comm, rank, size):
    (alone,), _ = hccl.HcclCommInitAll(1, [0])
    with aclops.check():
        (weights, losses), (want, _) = data_parallel.train(comm), data_parallel.train(alone)
    assert losses[-1] < losses[0] / 10
    np.testing.assert_allclose(weights, want, rtol=0, atol=1e-5)
    first = weights.copy()
    done(hccl.HcclBroadcast(first, first.size, hccl.HCCL_DATA_TYPE_FP32, 0, comm, None))
    same(weights, first)
