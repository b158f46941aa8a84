"""Cuts the nodes of a subgraph into as few compiled segments as the data allows."""

from __future__ import annotations

from collections.abc import Collection, Sequence

from aclops.lite import roles
from aclops.lite.errors import ERROR, failure, need
from aclops.lite.file.records import Graph, Node
from aclops.lite.operators import OPERATORS, Role


def stages(graph: Graph, nodes: Sequence[Node], changing: Collection[int]) -> list[list[Node]]:
    """Those at even places can each be compiled, and the nodes between them run in Python.

    A stage ends where a shape depends on data: after a node that counts its results, and before
    one whose plan needs values that do not follow from shapes and constants.
    """
    found: list[list[Node]] = [[]]
    made: dict[int, int] = {}  # the first stage that can read each tensor
    static: set[int] = set()

    def is_static(k: int) -> bool:
        return k in static or (graph.tensors[k].value is not None and k not in changing)

    cut: set[int] = set()  # tensors that are complete when their stage begins
    for node in nodes:
        operator = OPERATORS[node.type]
        late = [k for k in roles.known_of(node) if k in made and k not in cut and not is_static(k)]
        stage = max([0, *(made.get(k, 0) for k in node.inputs), *(made[k] + 1 for k in late)])
        if operator.role is Role.UPDATE:
            stage = len(found) - 1
            stage += bool(late)
        stage += stage % 2 != operator.in_python
        found += [[] for _ in range(stage + 1 - len(found))]
        found[stage].append(node)
        is_counted = operator.is_counted(node)
        made.update(dict.fromkeys(node.outputs, stage + is_counted))
        if is_counted or operator.in_python:
            cut.update(node.outputs)
        elif operator.shape_only or all(map(is_static, node.inputs)):
            static.update(node.outputs)
    return found


def tail_call(nodes: Sequence[Node], outputs: Sequence[int]) -> Node | None:
    """The call whose results are those of the subgraph, however many they are."""
    read = {number for node in nodes for number in node.inputs}
    for node in reversed(nodes):
        if node.type == "Call" and read.isdisjoint(node.outputs):
            is_marked = node.attributes["is_tail_call"] and set(outputs).isdisjoint(node.outputs)
            if is_marked or list(node.outputs) == list(outputs):
                return node
    return None


def _calls(graph: Graph, nodes: Sequence[Node]) -> list[set[int]]:
    """For each call, the subgraphs that it may enter."""
    callees: dict[int, set[int]] = {}
    found = []
    for node in nodes:
        if node.type == "PartialFusion":
            number, count = node.attributes["sub_graph_index"], len(graph.subgraphs)
            need(0 <= number < count, f"{node} names subgraph {number}, but there are {count}")
            callees[node.outputs[0]] = {number}
        elif node.type in ("Call", "Switch", "SwitchLayer"):
            choices = node.inputs[:1] if node.type == "Call" else node.inputs[1:]
            for k in choices:
                need(k in callees, f"{node} needs a subgraph, which {graph.label(k)} is not")
            entered = set[int]().union(*(callees[k] for k in choices))
            if node.type == "Call":
                found.append(entered)
            else:
                callees[node.outputs[0]] = entered
    return found


def check_calls(graph: Graph, parts: Sequence[Sequence[Node]]) -> None:
    """Each call must have a subgraph, and the first subgraph some way to return."""
    calls = [_calls(graph, nodes) for nodes in parts]
    callers: list[list[tuple[int, int]]] = [[] for _ in parts]
    for caller, own in enumerate(calls):
        for place, entered in enumerate(own):
            for callee in entered:
                callers[callee].append((caller, place))
    stuck = [set(range(len(own))) for own in calls]
    returning = [number for number, own in enumerate(calls) if not own]
    for callee in returning:  # which grows
        for caller, place in callers[callee]:
            if place in stuck[caller]:
                stuck[caller].remove(place)
                returning += [] if stuck[caller] else [caller]
    number, seen = 0, set[int]()
    while stuck[number] and number not in seen:
        seen.add(number)
        number = min(calls[number][min(stuck[number])])
    if seen:
        raise failure(ERROR, f"{graph.subgraphs[number]} calls itself without end")
