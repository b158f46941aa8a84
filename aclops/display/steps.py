"""What a step works on, for Executors' displays and the profiler."""

from __future__ import annotations

import math
from collections.abc import Iterable, Mapping, Sequence
from typing import Any, NamedTuple

from aclops.core import frame
from aclops.core.plan import Step
from aclops.core.view import View
from aclops.kernels.elementwise.copy import unbroadcast

_MAX_SHAPES = 4  # on each side of the arrow


class Facts(NamedTuple):
    name: str
    shapes: str
    bytes: int
    flops: float
    line: str
    arguments: tuple[str, ...]


def tensor_type(dtype: object, shape: Iterable[int]) -> str:
    """Such as f32[8,64]."""
    name = str(dtype)
    for word, letters in (("float", "f"), ("uint", "u"), ("int", "i"), ("complex", "c")):
        name = name.replace(word, letters)
    return f"{name}[{','.join(map(str, shape))}]"


def is_tensor(view: View) -> bool:
    """Whether it is data, and no number, table of the plan's or buffer of one thread."""
    return view.slot not in (frame.ZERO, frame.SELF) and not view.pitch and view.size > 0


def moved_bytes(step: Step) -> int:
    """The least that it must read and write: each element of its tensors once."""

    def once(view: View) -> int:
        """Windows overlap, but a product's packed weights only look as if they did."""
        (low, high), size = view.extent, unbroadcast(view).size * view.dtype.size
        return size if step.flops else min(size, high - low)

    reads, writes, reached = step.binding.reads, step.binding.writes, step.binding.reached
    passed = [view for k, view in enumerate(reads) if k not in reached]
    total = sum(once(view) for side in (passed, writes) for view in set(side) if is_tensor(view))
    looks = max((view.size for view in (*passed, *writes)), default=0)
    for table in filter(is_tensor, (reads[k] for k in reached)):
        total += min(once(table), looks * table.dtype.size)
    return total * step.slabs


def listed(entries: Sequence[str]) -> str:
    rest = len(entries) - _MAX_SHAPES
    return " ".join([*entries[:_MAX_SHAPES], *[f"+{rest}"] * (rest > 0)])


def _side(steps: Sequence[Step], operands: Mapping[int, View], *, is_output: bool) -> str:
    """A kernel's own views have merged and split axes, so this gives those of its operator."""
    shown: dict[object, str] = {}
    for step in steps:
        if step.origin:
            views = filter(is_tensor, step.origin.outputs if is_output else step.origin.inputs)
            shown |= {v: tensor_type(v.dtype, unbroadcast(v).shape) for v in views}
            continue
        used = step.binding.writes if is_output else step.binding.reads
        for slot in sorted({view.slot for view in used if is_tensor(view)}):
            whole = operands.get(slot)
            shown[slot] = tensor_type(whole.dtype, whole.shape) if whole else "workspace"
    return listed(list(shown.values()))


def _name(step: Step) -> str:
    name = step.name
    if step.origin is None or step.origin.name == name:
        return name
    return step.origin.name if name == "map" else f"{step.origin.name}: {name}"


def operands_of(call: Any) -> dict[int, View]:
    """By slot."""
    return {view.slot: view for view in call._tensors.values()}


def facts(steps: Sequence[Step], operands: Mapping[int, View]) -> Facts:
    """Of one step, or of those that run side by side."""
    name = ", ".join(dict.fromkeys(map(_name, steps)))
    inputs, outputs = (_side(steps, operands, is_output=side) for side in (False, True))
    flops = math.fsum(step.flops for step in steps)
    origins = [step.origin for step in steps if step.origin]
    line = " ".join(dict.fromkeys(origin.line for origin in origins))
    arguments = tuple(dict.fromkeys(name for origin in origins for name in origin.arguments))
    shapes = f"{inputs} -> {outputs}".strip()
    return Facts(name, shapes, sum(map(moved_bytes, steps)), flops, line, arguments)
