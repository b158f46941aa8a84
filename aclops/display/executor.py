"""The display of an Executor."""

from __future__ import annotations

from typing import TYPE_CHECKING

from aclops.display import assembly, markup, steps, text, workspace
from aclops.display.markup import Markup
from aclops.executor.program import Program

if TYPE_CHECKING:
    from aclops.executor.executor import Call, Executor

_HEADINGS = ">#", ">Stage", "Step", ">Threads", ">Moves", "Tensors", "Kernels", "Reads", "Line"


def plan_parts(program: Program, call: Call) -> list[Markup]:
    """The table of its steps, and the picture of its workspace."""
    operands = steps.operands_of(call)
    rows: list[tuple[object, ...]] = []
    for number, (stage, threads) in enumerate(zip(program.stages, program.workers, strict=True), 1):
        for step in stage:
            name, shapes, moved, _, line, reads = steps.facts([step], operands)
            names = (code.name.strip("_") for code in reversed(assembly.functions(step)))
            kernels = ", ".join(dict.fromkeys(names))
            facts = name, threads, text.size(moved), shapes, kernels, steps.listed(reads), line
            rows.append((len(rows), number, *facts))
    parts = [markup.table(text.Table(_HEADINGS, rows).without_blanks())] if rows else []
    if program.workspace and rows:
        parts.append(workspace.picture(program, [str(row[2]) for row in rows]))
    return parts


def html(executor: Executor) -> str:
    count, size = sum(map(len, executor._program.stages)), executor.workspace_size
    state = executor._ended or ("repeatable" if executor._repeatable else "single-use")
    scratch = f"a workspace of {size:,} bytes" if size else "no workspace"
    summary = f"{state}, {text.counted(count, 'step')}, {scratch}"
    parts = plan_parts(executor._program, executor._call)
    return markup.page(f"Executor for {executor._call.name}", summary, *parts)
