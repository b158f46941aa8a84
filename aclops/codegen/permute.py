"""Moves lanes to places that are known only at run time."""

from __future__ import annotations

from aclops.codegen import ir
from aclops.codegen.pointer import Ptr
from aclops.codegen.target import target
from aclops.codegen.value import Value, constant, suffix
from aclops.codegen.vector import lane, listed, mask_bits, shuffle
from aclops.core.dtypes import INT32, UINT8

_X86_PERMUTES = {8: "llvm.x86.avx2.permd", 16: "llvm.x86.avx512.permvar.si.512"}


def table_lookup(registers: list[Value], numbers: Value) -> Value:
    """Arm: the lanes of up to four registers that `numbers` lists, modulo their count."""
    dtype, lanes, count = registers[0].dtype, registers[0].lanes, len(registers)
    starts = ((numbers & (count * lanes - 1)).to(dtype.raw) * dtype.size).bits(UINT8)
    places = shuffle(starts, starts, (k - k % dtype.size for k in range(16)))
    places |= listed((k % dtype.size for k in range(16)), UINT8)
    operands = (x.bits(UINT8).typed for x in (*registers, places))
    found = ir.call(places.type, f"llvm.aarch64.neon.tbl{count}.v16i8", *operands)
    return Value(UINT8, 16, found).bits(dtype)


def permute(x: Value, numbers: Value) -> Value:
    """The lanes of `x` that `numbers` lists. Both are one register of int32."""
    if target().is_x86 and x.lanes in _X86_PERMUTES:
        return Value(
            INT32, x.lanes, ir.call(x.type, _X86_PERMUTES[x.lanes], x.typed, numbers.typed)
        )
    if target().is_arm and x.lanes == 4:
        return table_lookup([x], numbers)
    moved = x
    for k in range(x.lanes):
        moved = moved.like(f"insertelement {moved}, {lane(x, lane(numbers, k))}, i32 {k}")
    return moved


def _orders(lanes: int, parts: int) -> Ptr:
    """For each mask, the 32-bit parts of its set lanes, and then those of the others."""
    numbers = [
        k * parts + part
        for mask in range(1 << lanes)
        for k in sorted(range(lanes), key=lambda k: not mask >> k & 1)
        for part in range(parts)
    ]
    name, text = f"@orders_{lanes}_{parts}", "".join(f"\\{number:02X}" for number in numbers)
    ir.current().globals[name] = (
        f'{name} = private constant [{len(numbers)} x i8] c"{text}", align 64'
    )
    return Ptr(UINT8, name)


def _compress(x: Value, mask: Value, rest: Value) -> Value:
    name = f"llvm.experimental.vector.compress.{suffix(x)}"
    return Value(x.dtype, x.lanes, ir.call(x.type, name, x.typed, mask.typed, rest.typed))


def chosen_first(x: Value, mask: Value, *, keep_rest: bool = True) -> Value:
    """Moves the lanes of the mask to the front, in order. The others follow in some order.

    `x` is one register of 32-bit or 64-bit values.
    """
    if x.lanes > 8:  # only AVX-512 has so many, and a table would not fit the cache
        rest = constant(0, x.dtype, x.lanes)
        if keep_rest:
            rest = _compress(x, ~mask, rest)
            rest = shuffle(rest, rest, reversed(range(x.lanes)))
        return _compress(x, mask, rest)
    parts = x.bits(INT32)
    order = _orders(x.lanes, parts.lanes // x.lanes) + mask_bits(mask) * parts.lanes
    return permute(parts, order.load(parts.lanes).to(INT32)).bits(x.dtype)
