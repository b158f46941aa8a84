"""Turns elements into words, and words back into values and indices."""

from __future__ import annotations

from typing import NamedTuple

from aclops.codegen.dsl import (
    BOOL, FLOAT32, FLOAT64, INT32, INT64, DType, Value, Var, any_lane, at, count_ones,
    finish_streaming, gather, iota, mask_bits, routine, vectors, when, where,
)  # fmt: skip
from aclops.core.dtypes import BFLOAT16, FLOAT16, sized
from aclops.kernels.sort.words import Words, WordType

_INFINITIES = {FLOAT16: 0x7C00, BFLOAT16: 0x7F80, FLOAT32: 0xFF << 23, FLOAT64: 0x7FF << 52}
# Most CPUs have a minimum of float64 but none of int64. With this bias, a signed integer of so
# many bits is a positive, normal float64, and those order as their bits do.
_FLOAT_BITS, _FLOAT_BIAS = 62, 1 << 62


def bits_type(dtype: DType) -> DType:
    """The type that an element is read as. Keys have it too."""
    return sized("i", dtype.size)


def is_nan(bits: Value, dtype: DType) -> Value:
    magnitude: Value = bits & bits.dtype.limits[1]
    return magnitude > _INFINITIES[dtype]


def key_of(bits: Value, dtype: DType, *, signed_zeros: bool = False) -> Value:
    """A signed integer that orders as the element does. All NaNs get the greatest."""
    least, most = bits.dtype.limits
    if dtype is BOOL:
        return (bits != 0).to(bits.dtype)
    if not dtype.is_float:
        return bits ^ least if dtype.kind == "u" else bits
    magnitude = bits & most
    negative = ~magnitude if signed_zeros else -magnitude
    return where(is_nan(bits, dtype), most, where(bits < 0, negative, magnitude))


class Coding(NamedTuple):
    """How the elements of a row become words.

    With indices, the two zeros share a key, so that they keep their order. Without, each has its
    own, so that the key alone gives back the value.
    """

    dtype: DType
    descending: bool
    word: WordType
    has_indices: bool
    key_bits: int

    @property
    def shift(self) -> int:
        """The bits below the key, in a word of one limb."""
        return (_FLOAT_BITS if self.word.limb.is_float else self.word.limb.bits) - self.key_bits

    def key(self, bits: Value) -> Value:
        key = key_of(bits, self.dtype, signed_zeros=not self.has_indices)
        spare = bits.dtype.bits - self.key_bits
        key = key << spare >> spare if spare > 0 else key
        return ~key if self.descending else key

    def encode(self, bits: Value, indices: Value) -> Words:
        limb = self.word.limb
        key, indices = self.key(bits).to(self.word.integer), indices.to(self.word.integer)
        if self.word.limbs == 2:
            return Words([key, indices])
        word = (key << self.shift) + (_FLOAT_BIAS if limb.is_float else 0)
        return Words([(word | indices if self.has_indices else word).bits(limb)])

    def indices(self, words: Words) -> Value:
        low = words.limbs[-1].bits("i")
        return (low if self.word.limbs == 2 else low & (1 << self.shift) - 1).to(INT64)

    def values(self, words: Words, row: Value, mask: Value | None) -> Value:
        """The elements' bits. Zeros and NaNs, whose keys lose some, are read from the row again."""
        dtype, raw = self.dtype, bits_type(self.dtype)
        word = words.limbs[0].bits("u") - (_FLOAT_BIAS if self.word.limb.is_float else 0)
        key = (word >> self.shift).to(raw)
        key, (least, most) = ~key if self.descending else key, raw.limits
        if not dtype.is_float:
            return key ^ least if dtype.kind == "u" else key
        if not self.has_indices:
            return where(key < 0, key ^ most, key)
        bits, lost = Var(where(key < 0, least - key, key)), (key == 0) | (key == most)
        lost = lost if mask is None else lost & mask
        with when(any_lane(lost), rare=True):
            originals = gather(row + self.indices(words) * dtype.size, raw, lost)
            bits.value = where(lost, originals, bits.value)
        return bits.value


def coding_for(
    dtype: DType, length: int, *, descending: bool, has_indices: bool, key_bits: int = 0
) -> Coding:
    """The coding with the narrowest word. Only the low `key_bits` of a key count, if given."""
    key_bits = key_bits or dtype.bits
    needed = key_bits + (max(1, (length - 1).bit_length()) if has_indices else 0)
    if needed > 64:
        return Coding(dtype, descending, WordType(INT64, 2), has_indices, 64)
    word = WordType(INT32 if needed <= 32 else FLOAT64 if needed <= _FLOAT_BITS else INT64)
    return Coding(dtype, descending, word, has_indices, key_bits)


@routine
def pack(words: Value, row: Value, start: Value, count: Value, *, coding: Coding) -> Value:
    """Makes words of `count` elements from `start` on, and gives the number of NaNs.

    It may spoil one vector's length after them.
    """
    word, dtype, nans = coding.word, coding.dtype, Var(0)
    source = at(row, bits_type(dtype)) + start
    for i, mask in vectors(count, word.lanes):
        bits = (source + i).load(word.lanes, mask)
        indices = iota(word.lanes, word.integer) + (start + i).to(word.integer)
        word.store(words + i * word.size, coding.encode(bits, indices))
        if dtype.is_float:
            nans.value += count_ones(mask_bits(is_nan(bits, dtype)))
    return nans.value


@routine
def unpack(
    words: Value, count: Value, row: Value, values: Value, indices: Value, *,
    coding: Coding, has_values: bool, stream: bool,
) -> None:  # fmt: skip
    """Stores the values and indices of words. It may read one vector's length after them."""
    word = coding.word
    outputs = [at(values, bits_type(coding.dtype))] * has_values
    outputs += [at(indices, INT64)] * coding.has_indices
    for number, output in enumerate(outputs):
        head = (-output.address // output.dtype.size) & (word.lanes - 1)
        for i, mask in vectors(count, word.lanes, where(head < count, head, 0) if stream else 0):
            found = word.load(words + i * word.size)
            is_values = has_values and number == 0
            result = coding.values(found, row, mask) if is_values else coding.indices(found)
            (output + i).store(result, mask, stream=stream)
    if stream:
        finish_streaming()
