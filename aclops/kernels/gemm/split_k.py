"""Split-K: threads share the depth of a product whose output is too small to share.

The number of splits depends on the problem alone, so any thread count gives the same bits.
"""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager

from aclops.codegen.dsl import Plan, Ptr, Struct, View, subroutine
from aclops.kernels.gemm.epilogue import Epilogue
from aclops.kernels.iter.ndindex import IterSpace, seek


class MatrixBlocks(Struct):
    """A product cut into blocks of MC x NC, and its depth into chunks of KC."""

    items: IterSpace  # blocks of columns, blocks of rows, any batch axes, and last the splits
    rows: int
    columns: int
    depth: int
    mc: int
    nc: int
    kc: int
    size: int  # of a sum
    pitch: int  # of the panels of B and of the sums


def split_count(most: int) -> int:
    """The largest power of two that is at most this, or 1."""
    return 2 * split_count(most // 2) if most >= 2 else 1


@subroutine
def split_range(chunks: int, splits: int, number: int) -> tuple[int, int]:
    """The first chunk of depth in a split, and the one past its last."""
    return chunks * number // splits, chunks * (number + 1) // splits


@subroutine
def enter_block(job: MatrixBlocks, place: Ptr, item: int) -> tuple[int, int, int, int, int, int]:
    """Sets the item's index. Gives its top, left, height and width, and its range of depth."""
    seek(job.items, place, item)
    top, left, last = place[1] * job.mc, place[0] * job.nc, job.items.axes - 1
    first, stop = split_range(-(-job.depth // job.kc), job.items.shape[last], place[last])
    height, width = min(job.mc, job.rows - top), min(job.nc, job.columns - left)
    return top, left, height, width, first * job.kc, min(stop * job.kc, job.depth)


@contextmanager
def partial_sums(plan: Plan, out: View, splits: int, epilogue: Epilogue) -> Iterator[View]:
    """Gives the sums for a step to fill, with a first axis for the splits. Then finishes them."""
    sums = plan.scratch((splits, *out.shape), epilogue.sums(out))
    yield sums
    epilogue.finish(plan, out, sums)
