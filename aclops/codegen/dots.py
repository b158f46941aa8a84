"""Dot-product instructions: `total + a . b`, where each 32-bit lane of `a` and `b` has 2 or 4 terms.

`a` and `b` come as one register of int32. Each function needs the feature that it names.
"""

from __future__ import annotations

from aclops.codegen import ir
from aclops.codegen.target import target
from aclops.codegen.value import Value, vector_type
from aclops.codegen.vector import shuffle
from aclops.core.dtypes import INT16, INT32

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


def dot_int16(total: Value, a: Value, b: Value) -> Value:
    """For any target. Unlike `pmaddubsw` on bytes, it cannot saturate."""
    a, b = a.bits(INT16), b.bits(INT16)
    if target().is_x86:
        name = f"llvm.x86.{_PMADDWD[total.lanes]}"
        pairs = Value(INT32, total.lanes, ir.call(total.type, name, a.typed, b.typed))
    else:
        terms = a.to(INT32) * b.to(INT32)
        even, odd = (shuffle(terms, terms, range(k, terms.lanes, 2)) for k in (0, 1))
        pairs = even + odd
    # Else LLVM regroups the sums of an unrolled loop, and runs out of registers.
    return total.like(f"freeze {total + pairs}")
