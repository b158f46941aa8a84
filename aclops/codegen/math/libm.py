"""Scalar calls of the C math library, for complex numbers and for rare lanes."""

from __future__ import annotations

from aclops.codegen import ir
from aclops.codegen.control import loop
from aclops.codegen.pointer import local
from aclops.codegen.value import Complex, Value
from aclops.core.dtypes import COMPLEX128, FLOAT64


def _call(name: str, arguments: list[Value]) -> Value:
    if not isinstance(arguments[0], Complex):
        return Value(FLOAT64, 1, ir.call("double", name, *(a.typed for a in arguments)))
    # On x86-64 and aarch64 a complex double travels as two doubles.
    parts = [p.typed for a in arguments if isinstance(a, Complex) for p in (a.real, a.imag)]
    pair = "{double, double} " + ir.call("{double, double}", name, *parts)
    return Complex(*(Value(FLOAT64, 1, ir.assign(f"extractvalue {pair}, {k}")) for k in (0, 1)))


def each_lane(name: str, *operands: Value) -> Value:
    """The C function `name` of every lane, computed in double precision."""
    first = operands[0]
    wide = COMPLEX128 if first.dtype.is_complex else FLOAT64
    lanes = max(operand.lanes for operand in operands)
    buffers = [local(lanes, wide) for _ in operands]
    for buffer, operand in zip(buffers, operands, strict=True):
        buffer.store(operand.spread(lanes))
    for k in loop(0, lanes):
        buffers[0][k] = _call(name, [buffer[k] for buffer in buffers])
    return buffers[0].load(lanes).to(first.dtype)
