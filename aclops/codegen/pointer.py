"""Typed pointers. Loads widen to the compute type, and stores convert and round."""

from __future__ import annotations

from typing import Any, TypeGuard

from aclops.codegen import ir
from aclops.codegen.control import Var, either, when
from aclops.codegen.halves import narrow, widen
from aclops.codegen.target import target
from aclops.codegen.value import Complex, Operand, Value, constant, index, suffix
from aclops.codegen.vector import Prefix, first_lanes, interleave, shuffle
from aclops.core.dtypes import BOOL, HALVES, INT64, UINT8, DType


class Ptr:
    """The address of elements of one dtype. Offsets count elements, and need no alignment.

    Numba kernels get these too, with `p[i]`, `p[i] = x` and `p + n`.
    """

    __slots__ = ("dtype", "ref")

    def __init__(self, dtype: DType, ref: str) -> None:
        self.dtype, self.ref = dtype, ref

    @property
    def typed(self) -> tuple[str, str]:
        return "ptr", self.ref

    @property
    def address(self) -> Value:
        return Value(INT64, 1, ir.assign(f"ptrtoint ptr {self.ref} to i64"))

    def __add__(self, offset: Value | int) -> Ptr:
        element = f"[{self.dtype.size} x i8]"
        return Ptr(
            self.dtype, ir.assign(f"getelementptr {element}, ptr {self.ref}, {index(offset)}")
        )

    def __getitem__(self, offset: Value | int) -> Any:
        return (self + offset).load(1)

    def __setitem__(self, offset: Value | int, value: Operand) -> None:
        (self + offset).store(value if isinstance(value, Value) else constant(value, self.dtype))

    def load(self, lanes: int, mask: Value | None = None) -> Value:
        """Consecutive elements. Lanes outside the mask are zero, and touch no memory."""
        if self.dtype.is_complex:
            both = Ptr(self.dtype.real, self.ref).load(2 * lanes, _doubled(mask))
            return Complex(*(shuffle(both, both, range(k, 2 * lanes, 2)) for k in (0, 1)))
        zero = constant(0, _stored(self.dtype), lanes)
        if mask is None:
            bits = zero.like(f"load {zero.type}, ptr {self.ref}, align 1")
        elif _is_prefix(mask, lanes) and (self.dtype.size < 4 or not target().has("avx2")):
            bits = _load_pieces(Ptr(zero.dtype, self.ref), lanes, mask.count)
        else:
            name = f"llvm.masked.load.{suffix(zero)}.p0"
            ref = ir.call(zero.type, name, self.typed, mask.spread(lanes).typed, zero.typed)
            bits = Value(zero.dtype, lanes, ref)
        return _decode(bits, self.dtype)

    def store(self, value: Value, mask: Value | None = None, *, stream: bool = False) -> None:
        """Stores consecutive elements. `stream` bypasses the cache: see `finish_streaming`."""
        value = value.to(self.dtype)
        if isinstance(value, Complex):
            both = interleave(value.real, value.imag)
            Ptr(self.dtype.real, self.ref).store(both, _doubled(mask), stream=stream)
            return
        bits = _encode(value, self.dtype)
        plain = f"store {bits}, ptr {self.ref}, align 1"
        size = min(bits.lanes * self.dtype.size, target().vector_bytes)
        if _is_prefix(mask, bits.lanes):
            _store_pieces(Ptr(bits.dtype, self.ref), bits, mask.count)
        elif mask is not None:
            name = f"llvm.masked.store.{suffix(bits)}.p0"
            ir.call("void", name, bits.typed, self.typed, mask.spread(bits.lanes).typed)
        elif stream and size >= 16 and target().is_x86:
            # Volatile, or LLVM merges the two stores and drops the hint.
            direct = f"store volatile {bits}, ptr {self.ref}, align {size}, !nontemporal !{{i32 1}}"
            for aligned in either(self.address & (size - 1) == 0):
                ir.emit(direct if aligned else plain)
        else:
            ir.emit(plain)

    def prefetch(self, level: int = 1) -> None:
        """Asks for the line in a level of the cache. Any address is safe."""
        hints = (("i32", str(hint)) for hint in (0, 4 - level, 1))
        ir.call("void", "llvm.prefetch.p0", self.typed, *hints)


def _is_prefix(mask: Value | None, lanes: int) -> TypeGuard[Prefix]:
    return isinstance(mask, Prefix) and mask.lanes == lanes


def _widths(lanes: int) -> list[int]:
    return [1 << level for level in range(lanes.bit_length() - 1)]


def _load_pieces(source: Ptr, lanes: int, count: Value) -> Value:
    """One plain load for each bit of `count`, where LLVM would branch on every lane."""
    result = Var(constant(0, source.dtype, lanes))
    for is_whole in either(count >= lanes):
        found = source.load(lanes) if is_whole else constant(0, source.dtype)
        for width in () if is_whole else _widths(lanes):
            both = Var(shuffle(found, constant(0, source.dtype, width), range(2 * width)))
            with when(count & width != 0):
                piece = (source + (count & -2 * width)).load(width)
                both.value = shuffle(piece, found, range(2 * width))
            found = both.value
        result.value = found
    return result.value


def _store_pieces(place: Ptr, bits: Value, count: Value) -> None:
    """The same for stores. AMD runs even the masked ones of AVX2 as microcode."""
    for is_whole in either(count >= bits.lanes):
        if is_whole:
            place.store(bits)
        left = bits
        for width in () if is_whole else reversed(_widths(bits.lanes)):
            rest = Var(shuffle(left, left, range(width)))
            with when(count & width != 0):
                (place + (count & -2 * width)).store(rest.value)
                rest.value = shuffle(left, left, range(width, 2 * width))
            left = rest.value


def _stored(dtype: DType) -> DType:
    return dtype.raw if dtype is BOOL or dtype in HALVES else dtype


def _decode(bits: Value, dtype: DType) -> Value:
    return widen(bits, dtype) if dtype in HALVES else bits.to(dtype)


def _encode(value: Value, dtype: DType) -> Value:
    return narrow(value, dtype) if dtype in HALVES else value.to(UINT8) if dtype is BOOL else value


def _doubled(mask: Value | None) -> Value | None:
    if isinstance(mask, Prefix):
        return first_lanes(2 * mask.count, 2 * mask.lanes)
    return None if mask is None else interleave(mask, mask)


def at(address: Value | int | Ptr, dtype: DType) -> Ptr:
    """A pointer to `dtype`, from an int64 address or another pointer."""
    if isinstance(address, Ptr):
        return Ptr(dtype, address.ref)
    return Ptr(dtype, ir.assign(f"inttoptr {index(address)} to ptr"))


def local(count: int, dtype: DType) -> Ptr:
    """An array on the stack, aligned to 64 bytes."""
    return Ptr(dtype, ir.alloca(f"[{count * dtype.size} x i8]"))


def gather(addresses: Value, dtype: DType, mask: Value | None = None) -> Value:
    """One element from the int64 address in each lane. Lanes outside the mask are zero."""
    if dtype.is_complex:
        parts = (gather(addresses + k * dtype.real.size, dtype.real, mask) for k in (0, 1))
        return Complex(*parts)
    lanes = addresses.lanes
    zero, type_ = constant(0, _stored(dtype), lanes), f"<{lanes} x ptr>"
    pointers = type_, ir.assign(f"inttoptr {addresses} to {type_}")
    mask = constant(True, BOOL, lanes) if mask is None else mask.spread(lanes)
    name = f"llvm.masked.gather.{suffix(zero)}.v{lanes}p0"
    ref = ir.call(zero.type, name, pointers, mask.typed, zero.typed)
    return _decode(Value(zero.dtype, lanes, ref), dtype)


def finish_streaming() -> None:
    """Makes streamed stores visible to other threads."""
    if target().is_x86:
        ir.call("void", "llvm.x86.sse.sfence")
