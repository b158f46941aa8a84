"""Many launches of changing shapes, from eight threads on eight streams."""

import numpy as np
import pytest
from support.soak import growth

import aclops
from aclops import aclnn

THREADS, BATCH = 8, 10
PER_BATCH = 4 * BATCH  # launches


@aclops.compile
def fused(x, gain):
    return aclops.relu(x) * gain


def work(seed, batches):
    """Shapes come back rarely, so plans are dropped and made again all the time."""
    rng, stream = np.random.default_rng(seed), aclops.Stream()
    for _ in range(batches):
        rows, columns = rng.integers(20, 120), rng.integers(70, 400)
        x = rng.integers(-9, 9, (rows, columns)).astype(np.float32)
        total, sums = np.zeros_like(x), np.empty(rows, np.float32)
        for _ in range(BATCH):
            twice = fused(aclops.neg(x, stream=stream), 2.0, stream=stream)
            size, executor, _ = aclnn.aclnnInplaceAddGetWorkspaceSize(total, twice, 1)
            assert aclnn.aclnnInplaceAdd(bytearray(size), size, executor, stream) == 0
            aclops.sum(total, 1, out=sums, stream=stream)
        stream.synchronize()
        assert (sums == 2 * BATCH * np.maximum(-x, 0).sum(1)).all()


@pytest.mark.parametrize("launches", [9_600, pytest.param(10**6, marks=pytest.mark.exhaustive)])
def test_memory_and_caches_stay_bounded(launches):
    megabytes, blocks, kernels = growth(work, THREADS, 12_800 // PER_BATCH, launches // PER_BATCH)
    assert megabytes < 50 and blocks < 5_000 and kernels <= 2
