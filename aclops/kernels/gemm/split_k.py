"""Split-K: threads share the depth of a product whose output is too small to share.

The number of splits depends on the problem alone, so any thread count gives the same bits.
"""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager

from aclops.codegen.dsl import Plan, View, subroutine
from aclops.kernels.gemm.epilogue import Epilogue


def split_count(most: int) -> int:
    """The largest power of two that is at most this, or 1."""
    return 2 * split_count(most // 2) if most >= 2 else 1


@subroutine
def split_range(chunks: int, splits: int, number: int) -> tuple[int, int]:
    """The first chunk of depth in a split, and the one past its last."""
    return chunks * number // splits, chunks * (number + 1) // splits


@contextmanager
def partial_sums(plan: Plan, out: View, splits: int, epilogue: Epilogue) -> Iterator[View]:
    """Gives the sums for a step to fill, with a first axis for the splits. Then finishes them."""
    sums = plan.scratch((splits, *out.shape), out.dtype.compute)
    yield sums
    epilogue.finish(plan, out, sums)
