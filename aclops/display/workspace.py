"""A picture of a workspace: stages from left to right, and bytes from the bottom up."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

from aclops.core import frame
from aclops.core.plan import ALIGNMENT, Piece, ceil_div
from aclops.display import markup, text
from aclops.display.markup import BLUE, GREY, WIDTH, Markup, box, label, rule
from aclops.executor.program import Program

_LEFT, _TOP, _HEIGHT = 64, 8, 150
_MAX_BOXES = 1000


@dataclass
class Use:
    """A piece, from the stage that first uses it to the last."""

    piece: Piece
    first: int
    last: int
    step: int  # the index of the first
    is_per_thread: bool


def uses(program: Program) -> list[Use]:
    waiting = sorted((p for p in program.pieces if p.size), key=lambda piece: piece.stage)[::-1]
    current: list[Piece] = []
    found: dict[Piece, Use] = {}
    steps = ((k, step) for k, stage in enumerate(program.stages) for step in stage)
    for index, (stage, step) in enumerate(steps):
        while waiting and waiting[-1].stage <= stage:
            new = waiting.pop()
            end = new.offset + new.size
            current = [p for p in current if p.offset >= end or p.offset + p.size <= new.offset]
            current.append(new)
        for view in (*step.binding.writes, *step.binding.reads):
            for piece in current if view.slot == frame.WORKSPACE and view.size else ():
                if 0 <= view.offset - piece.offset < piece.size:
                    use = found.setdefault(piece, Use(piece, stage, stage, index, view.pitch > 0))
                    use.last = stage
    return list(found.values())


def picture(program: Program, names: Sequence[str]) -> Markup:
    """`names` are those of the steps."""
    found = sorted(uses(program), key=lambda use: -use.piece.size)[:_MAX_BOXES]
    stages, bottom = len(program.stages), _TOP + _HEIGHT
    height = program.workspace - (ALIGNMENT - 1)  # the rest only allows for its alignment
    across, up = (WIDTH - _LEFT - 2) / stages, _HEIGHT / height
    shapes = []
    for share in (0, 0.5, 1):
        y = bottom - share * _HEIGHT
        mark = text.size(round(share * height))
        shapes += [rule(_LEFT, y, WIDTH, y), label(_LEFT - 6, y, mark, "end")]
    for stage in range(0, stages, ceil_div(stages, 20)):
        shapes.append(label(_LEFT + (stage + 0.5) * across, bottom + 11, str(stage + 1), "middle"))
    for use in found:
        (offset, size, _), name = use.piece, names[use.step]
        what = "threads' buffers" if use.is_per_thread else name
        place = f"{size:,} bytes at {offset:,}, stages {use.first + 1} to {use.last + 1}"
        shapes.append(
            box(
                _LEFT + use.first * across + 1, bottom - (offset + size) * up,
                (use.last + 1 - use.first) * across - 2, size * up,
                GREY if use.is_per_thread else BLUE, f"{name}: {place}",
                f"{what}, {text.size(size)}",
            )
        )  # fmt: skip
    shapes.append(label(_LEFT - 6, bottom + 14, "stage", "end"))
    colours = {"tensors between steps": BLUE, "a buffer for each thread": GREY}
    shapes += markup.legend(_LEFT, bottom + 32, colours)
    return markup.picture(bottom + 42, "The workspace over time", *shapes)
