"""What kernels need beyond arithmetic: addresses, atomics, faults and the C library."""

from __future__ import annotations

from typing import Any

from aclops.codegen import ir
from aclops.codegen.control import when
from aclops.codegen.pointer import Ptr, at, local
from aclops.codegen.structs import Struct, as_word, from_word, kind_of
from aclops.codegen.target import target
from aclops.codegen.traced import Inlined, traced, words
from aclops.codegen.value import Value, index
from aclops.core.dtypes import BOOL, INT32, INT64, UINT8, DType


def stack(count: int, dtype: DType) -> Ptr:
    """In a Numba kernel, an array on the stack, aligned to 64 bytes. `count` is a constant."""
    raise NotImplementedError("only a Numba kernel can call this; traced code has local()")


@traced
def pointer(address: Value | Ptr, dtype: DType) -> Ptr:
    return at(address, dtype)


@traced
def struct_at(address: Any, cls: Any) -> Any:
    """A pointer to a struct, or to a table of them."""
    return from_word(kind_of(cls), as_word(address))


@traced
def address_of(target: Any) -> Value:
    return as_word(target)


@traced
def count_of(table: Any) -> Any:
    """The entries of a table that planning made."""
    return at(as_word(table), INT64)[-1]


@traced
def assign(target: Any, *values: Any) -> None:
    """Sets all the fields of a struct, in their order."""
    for name, value in zip(target._kind.fields, values, strict=True):
        setattr(target, name, value)


@traced
def atomic_load(word: Ptr) -> Value:
    return Value(INT64, 1, ir.assign(f"load atomic i64, ptr {word.ref} seq_cst, align 8"))


def _atomic(operation: str, word: Ptr, operand: Value) -> Value:
    text = f"atomicrmw {operation} ptr {word.ref}, {index(operand)} seq_cst"
    return Value(INT64, 1, ir.assign(text))


@traced
def atomic_swap(word: Ptr, new: Value) -> Value:
    """Returns the old value."""
    return _atomic("xchg", word, new)


@traced
def atomic_add(word: Ptr, amount: Value) -> Value:
    """Returns the old value."""
    return _atomic("add", word, amount)


@traced
def atomic_replace(word: Ptr, old: Value, new: Value) -> Value:
    """Stores `new` if the word holds `old`, and says whether it did."""
    pair = ir.assign(f"cmpxchg ptr {word.ref}, {index(old)}, {index(new)} seq_cst seq_cst")
    return Value(BOOL, 1, ir.assign(f"extractvalue {{i64, i1}} {pair}, 1"))


@traced
def pause() -> None:
    """Tells the core that this is a spin loop."""
    if target().is_x86:
        ir.call("void", "llvm.x86.sse2.pause")
    elif target().is_arm:
        ir.call("void", "llvm.aarch64.hint", ("i32", "1"))


@traced
def swap_float_mode(mode: Value) -> Value:
    """Sets the thread's rounding and flushing of denormals, and returns the old setting.

    0 is IEEE 754's default, on any processor.
    """
    if target().is_arm:
        old: Value = Value(INT64, 1, ir.call("i64", "llvm.aarch64.get.fpcr"))
        with when(old != mode, rare=True):
            ir.call("void", "llvm.aarch64.set.fpcr", index(mode).typed)
        return old
    if not target().triple.startswith("x86"):
        return mode
    cell, default, control = local(1, INT32), 0x1F80, 0xFFC0  # in MXCSR
    ir.call("void", "llvm.x86.sse.stmxcsr", cell.typed)
    old = index((cell[0].to(INT64) & control) ^ default)
    with when(old != mode, rare=True):
        cell[0] = (mode ^ default).to(INT32)
        ir.call("void", "llvm.x86.sse.ldmxcsr", cell.typed)
    return old


class Fault(Struct):
    """A failure that depends on data, which a kernel can report."""

    record: Ptr  # in the frame
    number: int


@traced
def report(fault: Any, first: Value, second: Value) -> None:
    """Records a fault with two integers for its message. Later stages of the plan do not run."""
    fault = struct_at(fault, Fault)
    with when(atomic_replace(fault.record, 0, fault.number)):
        fault.record[1], fault.record[2] = first, second


def stop_if(bad: Value, fault: Any, first: Value | int = 0, second: Value | int = 0) -> None:
    """In a routine or a traced kernel: reports the fault and returns, if `bad` holds."""
    with when(bad, rare=True):
        report(fault, index(first), index(second))
        ir.emit(f"ret i64 0\n{ir.current().fresh()}:")


def c_function(name: str, returns: DType = INT32) -> Inlined:
    """A function of the C library or of Python that takes integers and pointers."""

    def body(*arguments: Any) -> Value:
        return Value(returns, 1, ir.call(f"i{returns.bits}", name, *words(arguments)))

    body.__name__ = name
    return traced(body)


@traced
def copy_bytes(destination: Ptr, source: Ptr, count: Value) -> None:
    """The ranges may overlap."""
    arguments = words([destination, source, count])
    ir.call("void", "llvm.memmove.p0.p0.i64", *arguments, ("i1", "false"))


@traced
def fill_bytes(destination: Ptr, byte: Value | int, count: Value) -> None:
    arguments = destination.typed, index(byte).to(UINT8).typed, index(count).typed, ("i1", "false")
    ir.call("void", "llvm.memset.p0.i64", *arguments)


@traced
def zero_bytes(destination: Ptr, count: Value) -> None:
    fill_bytes(destination, 0, count)
