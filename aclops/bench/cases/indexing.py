"""Gathers, scatters and compaction."""

from __future__ import annotations

import numpy as np

from aclops.bench.case import Case, empty, integers, normal
from aclops.core.dtypes import Array


def _mask(shape: int | tuple[int, ...]) -> Array:
    return integers(shape, 2, "bool", seed=1)


def _embedding(dtype: str, rows: int, columns: int, count: int) -> Case:
    return Case(
        f"embedding {dtype} {count} of {rows}x{columns}",
        "aclnnEmbedding",
        lambda: (
            normal((rows, columns), dtype),
            integers(count, rows),
            empty((count, columns), dtype),
        ),
        torch=lambda torch, x, index, out: torch.index_select(x, 0, index, out=out),
        # With any other mode, NumPy writes through a buffer.
        numpy=lambda x, index, out: np.take(x, index, 0, out, mode="clip"),
    )


def _gather(dtype: str, side: int, transposed: bool = False) -> Case:
    shape = side, side
    return Case(
        f"gather {dtype} {side}x{side}" + " transposed" * transposed,
        "aclnnGather",
        lambda: (
            normal(shape, dtype).T if transposed else normal(shape, dtype),
            1,
            integers(shape, side),
            empty(shape, dtype),
        ),
        torch=lambda torch, x, dim, index, out: torch.gather(x, dim, index, out=out),
    )


def _index_add(dtype: str, rows: int, columns: int, count: int) -> Case:
    return Case(
        f"index_add {dtype} {count} into {rows}x{columns}",
        "aclnnIndexAdd",
        lambda: (
            normal((rows, columns), dtype),
            0,
            integers(count, rows),
            normal((count, columns), dtype, 1),
            1,
            empty((rows, columns), dtype),
        ),
        torch=lambda torch, x, dim, index, source, _, out: torch.index_add(
            x, dim, index, source, out=out
        ),
    )


CASES = [
    _embedding("float32", 32000, 1024, 16384),
    _embedding("bfloat16", 5000, 100, 2001),
    _gather("float32", 4096),
    _gather("float16", 333, transposed=True),
    _index_add("float32", 10000, 128, 131072),
    _index_add("bfloat16", 1000, 200, 3001),
    Case(
        "scatter_add float32 512x512",
        "aclnnScatterAdd",
        lambda: (
            normal((512, 512)),
            1,
            integers((512, 512), 512),
            normal((512, 512), seed=1),
            empty((512, 512)),
        ),
        torch=lambda torch, *arguments: torch.scatter_add(*arguments[:4], out=arguments[4]),
    ),
    Case(
        "embedding_bag float32 2048 bags of 32x128",
        "aclnnEmbeddingBag",
        lambda: (
            *(normal((50000, 128)), integers(65536, 50000), np.arange(0, 65536, 32)),
            *(False, 0, False, None, False, -1, empty((2048, 128))),
            *(empty(length, "int64") for length in (0, 2048, 2048)),
        ),
        torch=lambda torch, *arguments: torch.embedding_bag(*arguments[:3])[0],
    ),
    Case(
        "masked_select float32 2^24",
        "aclnnMaskedSelect",
        lambda: (normal(1 << 24), _mask(1 << 24), empty(1 << 24)),
        torch=lambda torch, x, mask, _: torch.masked_select(x, mask),
        numpy=lambda x, mask, _: np.compress(mask, x),
    ),
    Case(
        "nonzero bool 1001x999",
        "aclnnNonzero",
        lambda: (_mask((1001, 999)), empty((1001 * 999, 2), "int64")),
        torch=lambda torch, x, _: torch.nonzero(x),
        numpy=lambda x, _: np.nonzero(x),
    ),
    Case(
        "where float16 512x1000 broadcast",
        "aclnnSWhere",
        lambda: (
            _mask(1000),
            normal((512, 1000), "float16"),
            normal((512, 1), "float16"),
            empty((512, 1000), "float16"),
        ),
        torch=lambda torch, mask, x, y, out: torch.where(mask, x, y, out=out),
        numpy=lambda mask, x, y, _: np.where(mask, x, y),
    ),
    Case(
        "repeat_interleave float32 4096x1024 by 4",
        "aclnnRepeatInterleaveIntWithDim",
        lambda: (normal((4096, 1024)), 4, 1, 4096, empty((4096, 4096))),
        torch=lambda torch, x, times, dim, *_: torch.repeat_interleave(x, times, dim),
        numpy=lambda x, times, dim, *_: np.repeat(x, times, dim),
    ),
]
