"""Dot-product instructions: `total + a . b`, with 2 or 4 terms in each 32-bit lane.

`a` and `b` come as one register of int32. Each function needs the feature that it names.
"""

from __future__ import annotations

from aclops.codegen import ir
from aclops.codegen.pointer import Ptr, at
from aclops.codegen.target import target
from aclops.codegen.value import Value, vector_type
from aclops.codegen.vector import shuffle
from aclops.core.dtypes import FLOAT32, INT16, INT32

_PMADDWD = {4: "sse2.pmadd.wd", 8: "avx2.pmadd.wd", 16: "avx512.pmaddw.d.512"}


def _dot(name: str, term: str, count: int, total: Value, *factors: Value) -> Value:
    terms = vector_type(term, count * total.lanes)
    given = [(terms, ir.assign(f"bitcast {factor} to {terms}")) for factor in factors]
    return Value(total.dtype, total.lanes, ir.call(total.type, f"llvm.{name}", total.typed, *given))


def vdpbf16ps(total: Value, a: Value, b: Value) -> Value:
    """AVX512-BF16: two fused multiply-adds, the odd term first. Subnormals count as zero."""
    return _dot(f"x86.avx512bf16.dpbf16ps.{32 * total.lanes}", "bfloat", 2, total, a, b)


def bfdot(total: Value, a: Value, b: Value) -> Value:
    """Arm's BF16: it adds the two products first, and rounds to odd. Subnormals count as zero."""
    return _dot("aarch64.neon.bfdot.v4f32.v8bf16", "bfloat", 2, total, a, b)


def vpdpbusd(total: Value, a: Value, b: Value) -> Value:
    """AVX512-VNNI or AVX-VNNI: the bytes of `a` are unsigned, and those of `b` signed."""
    return _dot(f"x86.avx512.vpdpbusd.{32 * total.lanes}", "i8", 4, total, a, b)


def sdot(total: Value, a: Value, b: Value) -> Value:
    """Arm's dot product of signed bytes."""
    return _dot("aarch64.neon.sdot.v4i32.v16i8", "i8", 4, total, a, b)


def in_turn(x: Value) -> Value:
    """Keeps what comes before and after apart. Else LLVM gathers the multiplications of an
    unrolled loop, and runs out of registers."""
    if not (target().is_x86 or (target().is_arm and x.lanes == 4)):
        return x
    return x.like(f'call {x.type} asm sideeffect "", "={"v" if target().is_x86 else "w"},0"({x})')


def broadcast_word(word: Ptr, lanes: int) -> Value:
    """An int32 in all lanes. Zen 3 spends a vector pipe on that, unless it is loaded as a float."""
    if word.dtype is not INT32 or not (target().is_x86 and target().has("avx2") and lanes == 8):
        return word.load(1).spread(lanes)
    return in_turn(at(word, FLOAT32).load(1).spread(lanes)).bits(INT32)


def pmaddwd(total: Value, a: Value, b: Value) -> Value:
    """Any x86: pairs of int16. Unlike `pmaddubsw` on bytes, it cannot saturate."""
    name, factors = f"llvm.x86.{_PMADDWD[total.lanes]}", (x.bits(INT16).typed for x in (a, b))
    return in_turn(total + Value(INT32, total.lanes, ir.call(total.type, name, *factors)))


def dot_int16(total: Value, a: Value, b: Value) -> Value:
    """The same for any target."""
    a, b = a.bits(INT16), b.bits(INT16)
    for first in (0, 1):
        x, y = (shuffle(v, v, range(first, v.lanes, 2)).to(INT32) for v in (a, b))
        total = in_turn(total + x * y)
    return total
