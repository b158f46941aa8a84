"""Many launches of changing shapes, from eight threads on eight streams."""

import gc
import mmap
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest

import aclops
from aclops import aclnn
from aclops.codegen import loader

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


def after(launches, seed):
    """Resident megabytes, Python's blocks and loaded kernels."""
    batches = launches // (THREADS * PER_BATCH)
    with ThreadPoolExecutor(THREADS) as threads:
        list(threads.map(work, range(seed, seed + THREADS), [batches] * THREADS))
    gc.collect()
    pages = int(Path("/proc/self/statm").read_text().split()[1])
    return pages * mmap.PAGESIZE / 1e6, sys.getallocatedblocks(), len(loader._addresses)


@pytest.mark.parametrize("launches", [9_600, pytest.param(10**6, marks=pytest.mark.exhaustive)])
def test_memory_and_caches_stay_bounded(launches):
    before, later = after(12_800, 0), after(launches, THREADS)
    megabytes, blocks, kernels = np.subtract(later, before)
    print(f"{launches} launches added {megabytes:.1f} MB, {blocks} blocks and {kernels} kernels")
    assert megabytes < 50 and blocks < 5_000 and kernels <= 2
