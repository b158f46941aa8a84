"""The display of a MindSpore Lite model."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING

from aclops.display import markup, text
from aclops.display.executor import plan_parts
from aclops.display.markup import Markup
from aclops.display.steps import listed, tensor_type

if TYPE_CHECKING:
    from aclops.lite.model import Model, TensorInfo

_NAME_LENGTH = 120


def _type(tensor: TensorInfo) -> str:
    return tensor_type(tensor.dtype, tensor.shape).replace("-1", "?")


def _types(tensors: Sequence[TensorInfo]) -> str:
    return listed([_type(tensor) for tensor in tensors])


def _folded(summary: str, *parts: Markup) -> Markup:
    return markup.tag("details", markup.tag("summary", summary), *parts)


def html(model: Model) -> str:
    network, plan = model._network, model._plan()
    ends = [
        (role, text.clipped(tensor.name, _NAME_LENGTH), _type(tensor))
        for role, tensors in (("input", model.inputs), ("output", model.outputs))
        for tensor in tensors
    ]
    nodes = [
        (k, text.clipped(node.name, _NAME_LENGTH), node.type, *map(_types, node[2:]))
        for k, node in enumerate(model.nodes)
    ]
    headings = ">#", "Node", "Operator", "Inputs", "Outputs"
    parts = [
        markup.table(text.Table(("", "Name", "Tensor"), ends)),
        _folded("The nodes of the file", markup.table(text.Table(headings, nodes))),
    ]
    if plan:
        program = plan.launch._program
        steps = text.counted(sum(map(len, program.stages)), "step")
        summary = f"A prediction: {steps}, a workspace of {text.size(program.workspace)}"
        parts.append(_folded(summary, *plan_parts(program, plan.launch._call)))
    weights = sum(t.value.nbytes for t in network.graph.tensors if t.value is not None)
    summary = f"{text.counted(len(nodes), 'node')}, {text.size(weights)} of constants"
    title = f"Lite model {text.clipped(network.graph.name, _NAME_LENGTH)}".strip()
    return markup.page(title, summary + ", trainable" * network.can_train, *parts)
