"""Optimises LLVM modules into an object file with one exported function."""

from __future__ import annotations

import ctypes
from collections.abc import Iterable
from functools import cache
from typing import Any

import llvmlite.binding as llvm

from aclops.codegen.target import Target, target


@cache
def machine(cpu: Target) -> Any:
    llvm.initialize_all_targets()
    llvm.initialize_all_asmprinters()
    return llvm.Target.from_triple(cpu.triple).create_target_machine(
        cpu=cpu.cpu, features=cpu.features, opt=2, reloc="pic", codemodel="small"
    )


def optimise(modules: Iterable[str], symbol: str, *, traced: bool) -> Any:
    """Links the modules, and drops whatever `symbol` does not use.

    Traced code has its vectors and unrolling written out, so LLVM adds neither.
    """
    cpu = machine(target())
    linked = None
    for text in modules:
        module = llvm.parse_assembly(text)
        module.triple, module.data_layout = target().triple, str(cpu.target_data)
        if linked is None:
            linked = module
        else:
            linked.link_in(module)
    assert linked is not None
    linked.verify()
    for item in (*linked.functions, *linked.global_variables):
        if not item.is_declaration and item.name != symbol:
            item.linkage = "internal"
    options = llvm.create_pipeline_tuning_options(speed_level=2)
    options.loop_vectorization = options.loop_interleaving = options.loop_unrolling = not traced
    options.slp_vectorization = False
    with llvm.create_pass_builder(cpu, options) as builder:
        builder.getModulePassManager().run(linked, builder)
    return linked


def emit(module: Any) -> bytes:
    """The object code. It may import only what a process without Numba has as well."""
    process = ctypes.CDLL(None)
    for item in (*module.functions, *module.global_variables):
        imported = item.is_declaration and not item.name.startswith("llvm.")
        if imported and not hasattr(process, item.name):
            raise RuntimeError(f"a kernel needs {item.name}, which is not in the C library")
    return bytes(machine(target()).emit_object(module))
