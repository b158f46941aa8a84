"""Philox4x32-10, the counter-based generator of Salmon, Moraes, Dror and Shaw.

The seed is the key. The counter is a block's number and then the offset, so each pair of seed
and offset has its own stream of 2^64 blocks of 16 bytes.
"""

from __future__ import annotations

from aclops.codegen.value import Value, unify
from aclops.core.dtypes import UINT64

BLOCK_BYTES = 16

_ROUNDS = 10
_MULTIPLIERS = 0xD2511F53, 0xCD9E8D57
_KEY_STEPS = 0x9E3779B9, 0xBB67AE85
_LOW = 0xFFFFFFFF


def philox(seed: Value, offset: Value, block: Value) -> tuple[Value, Value]:
    """The two uint64 halves of the block that each lane names. It takes 64-bit integers."""
    seed = seed.to(UINT64)
    block, offset = unify(block.to(UINT64), offset.to(UINT64))
    # Each word is the low half of a 64-bit lane, where a widening product is one instruction.
    a, b, c, d = block, block >> 32, offset, offset >> 32
    for n in range(_ROUNDS):
        first_key, second_key = seed + n * _KEY_STEPS[0], (seed >> 32) + n * _KEY_STEPS[1]
        p, q = (a & _LOW) * _MULTIPLIERS[0], (c & _LOW) * _MULTIPLIERS[1]
        a, b, c, d = q >> 32 ^ b ^ first_key, q, p >> 32 ^ d ^ second_key, p
    return a & _LOW | b << 32, c & _LOW | d << 32
