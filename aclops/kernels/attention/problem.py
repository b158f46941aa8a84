"""The operands and options of scaled dot-product attention, for all the attention operators."""

from __future__ import annotations

import math
from dataclasses import dataclass
from typing import NamedTuple

from aclops.codegen.dsl import DType, Shape, View, ceil_div

UNLIMITED = 1 << 48  # more positions than any tensor has


class Statistics(NamedTuple):
    """For each query, the greatest score and the sum of exp(score - greatest).

    They are shaped like the query, but repeat one value along a last axis of any length.
    """

    top: View
    total: View


@dataclass(frozen=True)
class Attention:
    """softmax(scale * query key^T + bias) value, over the keys that each query sees.

    The views are [*batch, heads, positions, size], with the same batch axes and any strides.
    Neighbouring query heads share a key head and a value head. `bias` and `mask` are
    [*batch, query heads, queries, keys].

    The lengths are int64 vectors with an entry for each sequence. They are read at launch, and
    clamped to the tensors, so one plan serves every step of decoding into a cache.

    With a `block_table` of [sequences, blocks], the keys and the values are caches of
    [strips, blocks, heads, block size, size of a strip], whose strips join to form a head.
    Their lengths then count the keys of each sequence, even if the queries are packed.
    """

    query: View
    key: View
    value: View
    scale: View | None = None  # one float64, by default 1 / sqrt(size)
    bias: View | None = None
    mask: View | None = None
    scales_bias: bool = False  # whether the scale applies to the bias too
    mask_keeps: bool = False  # whether true in the mask admits a key, and does not exclude it
    # Query i sees the keys from i - before to i + after.
    before: int = UNLIMITED
    after: int = UNLIMITED
    from_end: bool = False  # counts i so that the last query meets the last key
    query_lengths: View | None = None
    key_lengths: View | None = None
    # The sequences lie one after another, with a stride of 0 on their one batch axis. The lengths
    # then say where each ends, and `bias` and `mask` need only cover the longest. Zeros after the
    # last end are sequences that are left out.
    packed: bool = False
    # Whether the statistics are one dense [heads, length] block after another, for each packed
    # sequence. Their views then have the stride of a row for both the heads and the positions.
    statistics_in_blocks: bool = False
    block_table: View | None = None
    key_rope: View | None = None  # like the key, and continues each of its rows
    # Contiguous [heads, size] of the compute type, which is added to the rows of an INT8 cache.
    key_offset: View | None = None
    value_offset: View | None = None
    sink: View | None = None  # for each query head, the score of one more key, whose value is 0
    # Contiguous bytes, with a bit for each score that is set if its weight is kept. It has one
    # dense [heads, queries, keys] block after another, for each sequence.
    drop_mask: View | None = None
    keep_prob: float = 1.0

    @property
    def compute(self) -> DType:
        return self.query.dtype.compute

    @property
    def batch(self) -> Shape:
        return self.query.shape[:-3]

    @property
    def sequences(self) -> int:
        return math.prod(self.batch)

    @property
    def heads(self) -> int:
        return self.query.shape[-3]

    @property
    def group(self) -> int:
        """How many query heads share their keys and their values."""
        return math.gcd(*(self.heads // view.shape[-3] for view in (self.key, self.value)))

    @property
    def sizes(self) -> tuple[int, int]:
        """Of a key and of a value."""
        rope = self.size_of(self.key_rope) if self.key_rope else 0
        return self.size_of(self.key) + rope, self.size_of(self.value)

    def size_of(self, cached: View) -> int:
        return cached.shape[-1] * (cached.shape[0] if self.block_table else 1)

    @property
    def keys(self) -> int:
        """The positions that there is room for."""
        return self.key.shape[-2] * (self.block_table.shape[1] if self.block_table else 1)

    @property
    def packs_keys(self) -> bool:
        return self.packed and not self.block_table

    @property
    def typical(self) -> tuple[int, int]:
        """The queries and the keys of a sequence, as far as they are known before the launch."""
        share = self.sequences if self.packed else 1
        keys = self.keys if self.block_table else ceil_div(self.keys, share)
        return ceil_div(self.query.shape[-2], share), keys

    @property
    def rows(self) -> int:
        """The queries of all heads."""
        return self.sequences * self.heads * self.typical[0]

    @property
    def scores(self) -> float:
        """Roughly how many are computed."""
        queries, keys = self.typical
        seen = min(keys, max(self.before + self.after + 1, 0))
        is_triangle = self.after < keys == seen and 2 * queries > keys
        return self.rows * seen * (0.6 if is_triangle else 1)

    def blocks(self, rows: int) -> tuple[int, int]:
        """Numbers the blocks of so many queries: the batches, and the blocks in each."""
        if self.packed:
            return 1, self.query.shape[-2] // rows + self.sequences
        return self.sequences, ceil_div(self.query.shape[-2], rows)
