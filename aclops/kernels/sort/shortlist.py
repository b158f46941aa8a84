"""Finds the few elements of a row that can be among its first `k`, without sorting the rest.

The elements are dealt into at least `2 k` groups. The `k`-th least of the groups' minima bounds
the `k`-th least element, and on most data little more than `k` elements are within it.
"""

from __future__ import annotations

from aclops.codegen.control import Var, loop, vectors
from aclops.codegen.permute import chosen_first
from aclops.codegen.pointer import at, gather
from aclops.codegen.traced import call, routine
from aclops.codegen.value import Value, constant
from aclops.codegen.vector import count_ones, iota, lesser, mask_bits, where
from aclops.core.dtypes import INT32, INT64, DType
from aclops.kernels.sort.keys import Coding, bits_type
from aclops.kernels.sort.words import WordType

_UNROLL = 4


def key_word(dtype: DType) -> WordType:
    """The type that the minima are kept and sorted in."""
    return WordType(INT64 if dtype.size == 8 else INT32)


def groups_for(k: int, length: int, dtype: DType) -> int:
    """The number of groups, or 0 if a shortlist would not pay."""
    groups = max(key_word(dtype).lanes, 1 << (2 * k - 1).bit_length())
    return groups if 2 * _UNROLL * groups <= length < 1 << 31 else 0


@routine
def shortlist(
    words: Value, spare: Value, row: Value, start: Value, count: Value,
    k: Value, groups: Value, sort_keys: Value, *, coding: Coding,
) -> Value:  # fmt: skip
    """Like `pack`, but only for the candidates, which it counts."""
    raw, word, key_type = bits_type(coding.dtype), coding.word, key_word(coding.dtype)
    source, limb, lanes = at(row, raw) + start, key_type.limb, key_type.lanes

    def keys(i: Value, mask: Value | None = None) -> Value:
        return coding.key((source + i).load(lanes, mask)).to(limb)

    minima, block = at(words, limb), _UNROLL * lanes
    for group in loop(0, groups, lanes):
        (minima + group).store(constant(limb.limits[1], limb, lanes))
    for i in loop(0, count - (block - 1), block):
        a, b, c, d = (keys(i + n * lanes) for n in range(_UNROLL))
        place = minima + (i // _UNROLL & groups - 1)
        place.store(lesser(place.load(lanes), lesser(lesser(a, b), lesser(c, d))))
    call(sort_keys, words, spare, groups, k - 1, k)
    bound = minima[k - 1]

    places, found, numbers = at(spare, limb), Var(0), Var(iota(lanes, limb))
    for i, mask in vectors(count, lanes):
        # This pass reads from the cache, so memory is free to fetch what comes next.
        (source + count + i).prefetch(2)
        within = keys(i, mask) <= bound
        within = within if mask is None else where(mask, within, False)
        (places + found.value).store(chosen_first(numbers.value, within, keep_rest=False))
        found.value += count_ones(mask_bits(within))
        numbers.value += lanes

    for i, mask in vectors(found.value, word.lanes):
        indices = (places + i).load(word.lanes).to(INT64) + start
        bits = gather(row + indices * raw.size, raw, mask)
        word.store(words + i * word.size, coding.encode(bits, indices))
    return found.value
