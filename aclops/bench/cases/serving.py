"""Decoding over a paged cache, beside PyTorch, which must gather it, and our contiguous form."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np

from aclops.bench.case import Case, empty, normal


class _Batch(NamedTuple):
    lengths: Sequence[int]
    heads: int
    key_heads: int
    size: int
    block_size: int
    dtype: str

    @property
    def name(self) -> str:
        least, most = min(self.lengths), max(self.lengths)
        keys = f"{least}-{most}" if least < most else most
        shape = f"B{len(self.lengths)} N{self.heads}/{self.key_heads} S{keys} D{self.size}"
        return f"{self.dtype} {shape} blocks of {self.block_size}"

    def arguments(self) -> tuple[Any, ...]:
        """The blocks are shuffled."""
        lengths, heads, key_heads, size, block_size, dtype = self
        batch, width = len(lengths), -(-max(lengths) // block_size)
        table = np.random.default_rng(0).permutation(batch * width).astype(np.int32)
        query = normal((batch, 1, heads * size), dtype)
        caches = [[normal((table.size, block_size, key_heads * size), dtype, k)] for k in (1, 2)]
        inputs = query, *caches, None, None, list(lengths), *[None] * 7, table.reshape(batch, width)
        settings = heads, size**-0.5, "BSH", key_heads, block_size, 0
        return *inputs, None, *settings, empty(query.shape, dtype)

    def gathering(self, heads_first: bool) -> Callable[..., Callable[[], Any]]:
        """Each sequence in turn is gathered into a buffer, which stays in the CPU's cache."""

        def prepare(torch: Any, query: Any, keys: Any, values: Any, *rest: Any) -> Any:
            table, out, axis = rest[10].long(), rest[-1], int(heads_first)
            caches = [cache[0].unflatten(2, (self.key_heads, -1)) for cache in (keys, values)]
            caches = [c.permute(2, 0, 1, 3).contiguous() if heads_first else c for c in caches]
            buffers = [cache.index_select(axis, table[0]).flatten() for cache in caches]
            # It is fastest with a group's heads as queries.
            queries, outs = (x.view(len(x), 1, self.key_heads, -1, self.size) for x in (query, out))
            steps: list[Any] = []
            for k, length in enumerate(self.lengths):
                blocks = table[k, : -(-length // self.block_size)]
                shape = caches[0].narrow(axis, 0, len(blocks)).shape
                parts = [buffer[: shape.numel()].view(shape) for buffer in buffers]
                rows = [x.flatten(1, 2) if axis else x.flatten(0, 1).transpose(0, 1) for x in parts]
                steps.append(
                    (blocks, parts, queries[k], *(x[None, :, :length] for x in rows), outs[k])
                )

            def run() -> Any:
                for blocks, parts, *qkv, to in steps:
                    for cache, part in zip(caches, parts, strict=True):
                        torch.index_select(cache, axis, blocks, out=part)
                    to.copy_(torch.nn.functional.scaled_dot_product_attention(*qkv))
                return out

            return run

        return prepare

    def batched(self, torch: Any, query: Any, keys: Any, values: Any, *rest: Any) -> Any:
        """One gather and one masked attention for the whole batch."""
        blocks, batch = rest[10].long().flatten(), len(self.lengths)
        buffers = [cache[0].clone() for cache in (keys, values)]
        rows = [x.view(batch, -1, self.key_heads, self.size).transpose(1, 2) for x in buffers]
        seen = torch.arange(rows[0].shape[2]) < torch.tensor(self.lengths).view(-1, 1, 1, 1)
        mask, queries = (
            None if seen.all() else seen,
            query.view(batch, self.key_heads, -1, self.size),
        )

        def run() -> Any:
            for cache, buffer in zip((keys, values), buffers, strict=True):
                torch.index_select(cache[0], 0, blocks, out=buffer)
            found = torch.nn.functional.scaled_dot_product_attention(queries, *rows, mask)
            return found.reshape(query.shape)

        return run

    def contiguous(self, _torch: Any, *_given: Any) -> Callable[[], Any]:
        """The same call on the same keys, gathered beforehand."""
        given = list(self.arguments())
        table, given[13] = given[13], None
        for k in 1, 2:
            given[k] = [given[k][0][table].reshape(len(table), -1, self.key_heads * self.size)]
        launch, _ = Case("", _OPERATOR, self.arguments).runner(given)

        def run() -> Any:
            launch()
            return given[-1]

        return run


_OPERATOR = "aclnnIncreFlashAttentionV4"
_BATCHES = [
    _Batch([4096], 32, 8, 128, 128, "bfloat16"),
    _Batch([200, 1900, 640, 1200, 90, 1500, 777, 1024], 32, 8, 128, 128, "bfloat16"),
    _Batch([300, 1000, 512, 850], 16, 2, 128, 128, "float16"),
    _Batch(range(100, 580, 30), 12, 12, 64, 16, "float32"),
    _Batch([2048, 700, 1400, 1024], 32, 8, 128, 128, "float32"),
]
CASES = [
    *(
        Case(
            f"paged_attention {batch.name}", _OPERATOR, batch.arguments,
            prepared=(batch.gathering(False), batch.gathering(True), batch.batched),
        )
        for batch in _BATCHES
    ),
    *(
        Case(
            f"paging {batch.name}", _OPERATOR, batch.arguments, prepared=batch.contiguous,
            peer="contiguous",
        )
        for batch in _BATCHES
    ),
]  # fmt: skip
