"""The compiled functions of a step, and their assembly."""

from __future__ import annotations

import operator
from typing import TYPE_CHECKING, Any

import llvmlite.binding as llvm

from aclops.codegen import backend, ir
from aclops.codegen.loader import Code, loaded
from aclops.codegen.target import target
from aclops.core.plan import Step
from aclops.core.status import invalid

if TYPE_CHECKING:
    from aclops.executor.executor import Executor, StepInfo


class Listing(str):
    """A notebook shows it without quotes and escapes."""

    def __repr__(self) -> str:
        return str(self)


def functions(step: Step) -> list[Code]:
    """The routines whose addresses it is given, which do the arithmetic, then its loop nest."""
    addresses = dict.fromkeys([*step.binding.words, step.binding.address])
    return [loaded[address] for address in addresses if address in loaded]


def _chosen(executor: Executor, step: Any) -> Step:
    steps = [each for stage in executor._program.stages for each in stage]
    try:
        place = executor.steps.index(step) if isinstance(step, tuple) else operator.index(step)
        return steps[place]
    except (TypeError, ValueError, IndexError):
        message = f"step is {step!r}, not one of the executor's {len(steps)} steps or its index"
        raise invalid(f"assembly: {message}") from None


def listing(executor: Executor, step: int | StepInfo) -> Listing:
    """The cache holds only object code, so this compiles the same IR again, to text."""
    chosen, cpu = _chosen(executor, step), target()
    comment = "//" if cpu.is_arm else "#"
    kept: list[Any] = executor._program._constants  # among them, the users' compiled kernels
    with ir.LOCK:
        modules = [
            ("the user's kernel", llvm.parse_assembly(entry.inspect_llvm()))
            for entry in kept
            if getattr(entry, "address", None) in chosen.binding.words
        ]
        modules += [(code.name.strip("_"), code.optimised()) for code in functions(chosen)]
        return Listing(
            "\n".join(
                f"{comment} {name}, for {cpu.cpu}\n{backend.machine(cpu).emit_assembly(module)}"
                for name, module in modules
            )
        )
