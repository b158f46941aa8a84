"""Order-preserving integer keys, for `sort` and `topk`: from elements to records, and back."""

from __future__ import annotations

from typing import NamedTuple

from aclops.codegen.dsl import (
    BOOL, FLOAT32, FLOAT64, INT32, INT64, DType, Value, Var, any_lane, at, count_ones,
    finish_streaming, gather, iota, mask_bits, routine, vectors, when, where,
)  # fmt: skip
from aclops.core.dtypes import BFLOAT16, FLOAT16, sized
from aclops.kernels.sort.records import Records, RecordType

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
    """How the elements of a row become records.

    With indices, the two zeros share a key, so that they keep their order. Without, each has its
    own, so that the key alone gives back the value.
    """

    dtype: DType
    descending: bool
    record: RecordType
    has_indices: bool
    key_bits: int

    @property
    def shift(self) -> int:
        """The bits below the key, in a record of one limb."""
        return (_FLOAT_BITS if self.record.limb.is_float else self.record.limb.bits) - self.key_bits

    def key(self, bits: Value) -> Value:
        key = key_of(bits, self.dtype, signed_zeros=not self.has_indices)
        spare = bits.dtype.bits - self.key_bits
        key = key << spare >> spare if spare > 0 else key
        return ~key if self.descending else key

    def encode(self, bits: Value, indices: Value) -> Records:
        limb = self.record.limb
        key, indices = self.key(bits).to(self.record.integer), indices.to(self.record.integer)
        if self.record.limbs == 2:
            return Records([key, indices])
        record = (key << self.shift) + (_FLOAT_BIAS if limb.is_float else 0)
        return Records([(record | indices if self.has_indices else record).bits(limb)])

    def indices(self, records: Records) -> Value:
        low = records.limbs[-1].bits("i")
        return (low if self.record.limbs == 2 else low & (1 << self.shift) - 1).to(INT64)

    def values(self, records: Records, row: Value, mask: Value | None) -> Value:
        """The elements' bits. Zeros and NaNs, whose keys lose some, are read from the row again."""
        dtype, raw = self.dtype, bits_type(self.dtype)
        record = records.limbs[0].bits("u") - (_FLOAT_BIAS if self.record.limb.is_float else 0)
        key = (record >> self.shift).to(raw)
        key, (least, most) = ~key if self.descending else key, raw.limits
        if not dtype.is_float:
            return key ^ least if dtype.kind == "u" else key
        if not self.has_indices:
            return where(key < 0, key ^ most, key)
        bits, lost = Var(where(key < 0, least - key, key)), (key == 0) | (key == most)
        lost = lost if mask is None else lost & mask
        with when(any_lane(lost), rare=True):
            originals = gather(row + self.indices(records) * dtype.size, raw, lost)
            bits.value = where(lost, originals, bits.value)
        return bits.value


def coding_for(
    dtype: DType, length: int, *, descending: bool, has_indices: bool, key_bits: int = 0
) -> Coding:
    """The coding with the narrowest record. Only the low `key_bits` of a key count, if given."""
    key_bits = key_bits or dtype.bits
    needed = key_bits + (max(1, (length - 1).bit_length()) if has_indices else 0)
    if needed > 64:
        return Coding(dtype, descending, RecordType(INT64, 2), has_indices, 64)
    record = RecordType(INT32 if needed <= 32 else FLOAT64 if needed <= _FLOAT_BITS else INT64)
    return Coding(dtype, descending, record, has_indices, key_bits)


@routine
def pack(records: Value, row: Value, start: Value, count: Value, *, coding: Coding) -> Value:
    """Makes records of `count` elements from `start` on, and gives the number of NaNs.

    It may spoil one vector's length after them.
    """
    record, dtype, nans = coding.record, coding.dtype, Var(0)
    source = at(row, bits_type(dtype)) + start
    for i, mask in vectors(count, record.lanes):
        bits = (source + i).load(record.lanes, mask)
        indices = iota(record.lanes, record.integer) + (start + i).to(record.integer)
        record.store(records + i * record.size, coding.encode(bits, indices))
        if dtype.is_float:
            nans.value += count_ones(mask_bits(is_nan(bits, dtype)))
    return nans.value


@routine
def unpack(
    records: Value, count: Value, row: Value, values: Value, indices: Value, *,
    coding: Coding, has_values: bool, stream: bool,
) -> None:  # fmt: skip
    """Stores the values and indices of records. It may read one vector's length after them."""
    record = coding.record
    outputs = [at(values, bits_type(coding.dtype))] * has_values
    outputs += [at(indices, INT64)] * coding.has_indices
    for number, output in enumerate(outputs):
        head = (-output.address // output.dtype.size) & (record.lanes - 1)
        for i, mask in vectors(count, record.lanes, where(head < count, head, 0) if stream else 0):
            found = record.load(records + i * record.size)
            is_values = has_values and number == 0
            result = coding.values(found, row, mask) if is_values else coding.indices(found)
            (output + i).store(result, mask, stream=stream)
    if stream:
        finish_streaming()
