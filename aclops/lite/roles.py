"""Which nodes run in each mode, and what they give. No flag in a file says so."""

from __future__ import annotations

from collections.abc import Collection, Iterable, Sequence

from aclops.lite.errors import need, unsupported
from aclops.lite.file.records import FLOAT32, Graph, Node
from aclops.lite.operators import OPERATORS, Role

LOSS_NAMES = "loss_fct", "_loss_fn", "SigmoidCrossEntropy"


def check_operators(graph: Graph) -> None:
    missing = [node for node in graph.nodes if node.type not in OPERATORS]
    if missing:
        names = ", ".join(dict.fromkeys(node.type for node in missing))
        raise unsupported(f"{missing[0]}: the operator {names}")
    for node in graph.nodes:
        OPERATORS[node.type].check(node)


def role(node: Node) -> Role:
    return OPERATORS[node.type].role


def is_gradient(node: Node) -> bool:
    return "Gradients" in node.name


def is_loss(node: Node, loss_names: Sequence[str]) -> bool:
    return any(name in node.name for name in loss_names)


def is_for_training(node: Node, loss_names: Sequence[str]) -> bool:
    has_statistics = role(node) is Role.BATCH_NORM and len(node.outputs) > 1
    is_own = role(node) in (Role.LOSS, Role.GRADIENT, Role.UPDATE)
    return has_statistics or is_own or is_gradient(node) or is_loss(node, loss_names)


def written(graph: Graph, nodes: Iterable[Node]) -> set[int]:
    """The constants that training overwrites."""
    found = set()
    for node in nodes:
        targets = [node.inputs[position] for position in OPERATORS[node.type].updates]
        need(len(set(targets)) == len(targets), f"{node} updates one tensor twice")
        for number in targets:
            value = graph.tensors[number].value
            fits = value is not None and (value.dtype == FLOAT32 or node.type == "Assign")
            need(fits, f"{node} updates {graph.label(number)}, which is not a float constant")
        found.update(targets)
    return found


def training_outputs(graph: Graph) -> list[int]:
    placeholders = {k for node in graph.nodes if role(node) is Role.UPDATE for k in node.outputs}
    return [number for number in graph.outputs if number not in placeholders]


def evaluation_outputs(graph: Graph, loss_names: Sequence[str]) -> list[int]:
    """What the network hands to its loss."""
    makers = {number: node for node in graph.nodes for number in node.outputs}

    def is_forward(node: Node) -> bool:
        near = [node, *(makers[k] for k in node.inputs if k in makers)]
        return not is_gradient(node) and not any(is_loss(other, loss_names) for other in near)

    losses = (node for node in graph.nodes if is_loss(node, loss_names) and not is_gradient(node))
    entering = dict.fromkeys(k for node in losses for k in node.inputs if k in makers)
    found = [number for number in entering if is_forward(makers[number])]
    return found or training_outputs(graph) or graph.outputs


def needed(nodes: Sequence[Node], outputs: Collection[int]) -> list[Node]:
    wanted, found = set(outputs), []
    for node in reversed(nodes):
        if not wanted.isdisjoint(node.outputs):
            wanted.update(node.inputs)
            found.append(node)
    return found[::-1]


def updates_last(nodes: Sequence[Node]) -> list[Node]:
    """A file may put an optimizer before a gradient that needs the old weight."""
    late: set[int] = set()
    for node in nodes:
        if role(node) is Role.UPDATE or not late.isdisjoint(node.inputs):
            late.update(node.outputs)
    return sorted(nodes, key=lambda node: node.outputs[0] in late)


def known_of(node: Node) -> list[int]:
    return [node.inputs[k] for k in OPERATORS[node.type].known if k < len(node.inputs)]


def operands_of(node: Node) -> list[int]:
    """Its inputs that kernels read, as opposed to those that its plan depends on."""
    known = OPERATORS[node.type].known
    return [number for position, number in enumerate(node.inputs) if position not in known]


def known(nodes: Sequence[Node]) -> set[int]:
    """The tensors whose values a plan depends on: shapes, axes, and what those are made from."""
    found: set[int] = set()
    for node in reversed(nodes):
        if not OPERATORS[node.type].shape_only and not found.isdisjoint(node.outputs):
            found.update(node.inputs)
        found.update(known_of(node))
    return found
