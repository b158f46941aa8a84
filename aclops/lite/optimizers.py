"""The learning rate and virtual batches, as changes to the nodes that a training step runs."""

from __future__ import annotations

import math
from dataclasses import replace

import numpy as np

from aclops.core.dtypes import Array
from aclops.lite.errors import need
from aclops.lite.file.records import Graph, Node, Tensor
from aclops.lite.operators import OPERATORS
from aclops.lite.operators.updates import ACCUMULATE, OPTIMIZERS


class Optimizers:
    """It adds its own constants to the graph. No node of the file refers to them."""

    def __init__(self, graph: Graph) -> None:
        self._graph = graph
        self.nodes = [node for node in graph.nodes if node.type in OPTIMIZERS]
        self._own: dict[tuple[Node, int], int] = {}
        self.multiplier, self.pending = 1, 0  # steps for each update, and those since the last
        self.momentum: float | None = None  # of batch norms
        assigned = {node.inputs[0] for node in graph.nodes if node.type == "Assign"}
        stored = {node: self._stored_rate(node, assigned) for node in self.nodes}
        self._file_rates = {node: rate for node, rate in stored.items() if rate is not None}
        self._rates: dict[Node, float] = {}  # a rate that nodes compute is not among them
        self.restore_rates()

    @property
    def constants(self) -> set[int]:
        return set(self._own.values())

    def _stored_rate(self, node: Node, assigned: set[int]) -> float | None:
        number = node.inputs[OPTIMIZERS[node.type].rate]
        value = None if number in assigned else self._graph.tensors[number].value
        return float(value.item()) if value is not None and value.size == 1 else None

    def _constant(self, node: Node, position: int, shape: tuple[int, ...] = ()) -> int:
        """One that stands in for an operand."""
        if (node, position) not in self._own:
            self._own[node, position] = self._graph.add(Tensor(f"{node.name}:input{position}"))
        tensor = self._graph.tensors[self._own[node, position]]
        if tensor.value is None or tensor.shape != shape:
            tensor.shape, tensor.value = shape, np.zeros(shape, np.float32)
        return self._own[node, position]

    def _array(self, number: int) -> Array:
        value = self._graph.tensors[number].value
        need(value is not None, f"an optimizer updates {self._graph.label(number)}, not a constant")
        return np.asarray(value)

    @property
    def rate(self) -> float:
        return self._rates.get(self.nodes[0], 0.0) if self.nodes else 0.0

    def _store(self, rates: dict[Node, float]) -> bool:
        is_new, self._rates = rates.keys() != self._rates.keys(), {}
        for node, rate in rates.items():
            cell = self._array(self._constant(node, OPTIMIZERS[node.type].rate))
            cell[...] = rate
            self._rates[node] = float(cell)
        return is_new

    def set_rate(self, rate: float) -> bool:
        """Whether the nodes have changed."""
        is_valid = math.isfinite(rate) and 0 <= rate <= np.finfo(np.float32).max.item()
        need(is_valid, f"the learning rate is {rate}, but must be finite and not negative")
        return self._store(dict.fromkeys(self.nodes, rate))

    def divide_rates(self, divisor: int) -> None:
        self._store({node: rate / divisor for node, rate in self._rates.items()})

    def restore_rates(self) -> None:
        self._store(self._file_rates)

    def _with_rate(self, node: Node) -> Node:
        if node not in self._rates:
            return node
        inputs, position = list(node.inputs), OPTIMIZERS[node.type].rate
        inputs[position] = self._constant(node, position)
        return replace(node, inputs=inputs)

    def _held(self, node: Node) -> dict[int, int]:
        """By position: where a virtual batch keeps the operands that only a step computes."""
        gradient, inputs = OPTIMIZERS[node.type].gradient, self._with_rate(node).inputs
        held = {gradient: self._constant(node, gradient, self._array(inputs[0]).shape)}
        for position, number in enumerate(inputs):
            is_state = position in OPERATORS[node.type].updates
            if position != gradient and not is_state and self._graph.tensors[number].value is None:
                held[position] = self._constant(node, position)
        return held

    def step_nodes(self) -> list[Node]:
        found = []
        for node in self._graph.nodes:
            if node.type == "FusedBatchNorm" and self.momentum is not None:
                found.append(
                    replace(node, attributes=node.attributes | {"momentum": self.momentum})
                )
            elif node.type not in OPTIMIZERS or self.multiplier == 1:
                found.append(self._with_rate(node))
            else:
                for position, number in self._held(node).items():
                    kind = ACCUMULATE if position == OPTIMIZERS[node.type].gradient else "Assign"
                    found.append(
                        Node(node.name, kind, [number, node.inputs[position]], node.outputs)
                    )
        return found

    def update_nodes(self) -> list[Node]:
        """What ends a virtual batch: the optimizers, on the sums."""
        found = []
        for node in self.nodes:
            held, inputs = self._held(node), self._with_rate(node).inputs
            found.append(
                replace(node, inputs=[held.get(k, given) for k, given in enumerate(inputs)])
            )
        return found

    def clear(self) -> None:
        self.pending = 0
        for node in self.nodes:
            if (key := (node, OPTIMIZERS[node.type].gradient)) in self._own:
                self._array(self._own[key]).fill(0)
