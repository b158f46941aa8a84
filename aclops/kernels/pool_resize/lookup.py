"""Variable lane permutes (vpermi2, vpermd, tbl), for the rows of pooling and resizing."""

from __future__ import annotations

from aclops.codegen import ir
from aclops.codegen.dsl import INT32, INT64, Value, lane, shuffle, target, where
from aclops.codegen.permute import permute, table_lookup
from aclops.core.dtypes import sized


def lookup(registers: list[Value], numbers: Value) -> Value:
    """The lanes of one or two registers that int32 `numbers` lists, modulo their count."""
    a, b = registers[0], registers[-1]
    lanes, whole = a.lanes, sized("i", a.dtype.size)
    if target().is_x86 and target().has_masks:
        name = f"llvm.x86.avx512.vpermi2var.{ {2: 'hi', 4: 'd', 8: 'q'}[whole.size] }.512"
        operands = a.bits(whole), numbers.to(whole), b.bits(whole)
        ref = ir.call(operands[0].type, name, *(operand.typed for operand in operands))
        return Value(whole, lanes, ref).bits(a.dtype)
    if target().vector_bytes == 32:
        parts = numbers
        if whole is INT64:
            low = (numbers & 3).to(INT64) << 1
            parts = (low | (low + 1) << 32).bits(INT32)
        moved = [permute(register.bits(INT32), parts).bits(a.dtype) for register in registers]
        return where(numbers & lanes == 0, moved[0], moved[-1])
    if target().is_arm and lanes * whole.size == 16:
        return table_lookup(registers, numbers)
    both, numbers = shuffle(a, b, range(2 * lanes)), numbers & (2 * lanes - 1)
    for k in range(lanes):
        a = a.like(f"insertelement {a}, {lane(both, lane(numbers, k))}, i32 {k}")
    return a
