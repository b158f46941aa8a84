"""Many calls from several threads, after which memory must be as it was."""

import gc
import mmap
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from aclops.codegen import loader


def _after(work, threads, rounds, seed):
    """Resident megabytes, Python's blocks and loaded kernels."""
    with ThreadPoolExecutor(threads) as pool:
        list(pool.map(work, range(seed, seed + threads), [rounds // threads] * threads))
    gc.collect()
    pages = int(Path("/proc/self/statm").read_text().split()[1])
    return pages * mmap.PAGESIZE / 1e6, sys.getallocatedblocks(), len(loader._addresses)


def growth(work, threads, warm_up, rounds):
    """`work(seed, rounds)` runs on each thread."""
    before, later = _after(work, threads, warm_up, 0), _after(work, threads, rounds, threads)
    megabytes, blocks, kernels = (new - old for new, old in zip(later, before, strict=True))
    print(f"{rounds} rounds added {megabytes:.1f} MB, {blocks} blocks and {kernels} kernels")
    return megabytes, blocks, kernels
