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
from aclops.lite.progress import Progress


class Optimizers:
    """It adds its own constants to the graph. No node of the file refers to them."""

    def __init__(self, graph: Graph) -> None:
        self._graph = graph
        self.nodes = [node for node in graph.nodes if node.type in OPTIMIZERS]
        self._own: dict[tuple[Node, int], int] = {}
        self.multiplier, self.pending = 1, 0  # steps for each update, and those since the last
        self.divisor = 1  # of the rates that nodes compute, in a virtual batch
        self.momentum: float | None = None  # of batch norms
        assigned = {node.inputs[0] for node in graph.nodes if node.type == "Assign"}
        stored = {node: self._stored_rate(node, assigned) for node in self.nodes}
        self._file_rates = {node: rate for node, rate in stored.items() if rate is not None}
        self._rates: dict[Node, float] = {}  # a rate that nodes compute is not among them
        self.chosen: dict[Node, float] = {}  # the same, but whatever a virtual batch makes of them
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
    def rate(self) -> float | None:
        """That of the first optimizer, or None if nodes compute it."""
        return self._rates.get(self.nodes[0]) if self.nodes else 0.0

    def _store(self, rates: dict[Node, float]) -> bool:
        is_new, self._rates = rates.keys() != self._rates.keys(), {}
        for node, rate in rates.items():
            cell = self._array(self._constant(node, OPTIMIZERS[node.type].rate))
            cell[...] = rate
            self._rates[node] = float(cell)
        return is_new

    def set_rate(self, rate: float, *, is_virtual: bool = False) -> bool:
        """Whether the nodes have changed."""
        is_valid = math.isfinite(rate) and 0 <= rate <= np.finfo(np.float32).max.item()
        need(is_valid, f"the learning rate is {rate}, but must be finite and not negative")
        is_new, self.divisor = self._store(dict.fromkeys(self.nodes, rate)), 1
        self.chosen = self.chosen if is_virtual else self._rates
        return is_new

    def divide_rates(self, divisor: int) -> None:
        self._store({node: rate / divisor for node, rate in self.chosen.items()})
        self.divisor = divisor

    def restore_rates(self) -> None:
        self._store(self._file_rates)
        self.chosen, self.divisor = self._rates, 1

    def _places(self) -> dict[str, tuple[Node, int]]:
        """The operands that a virtual batch stands in for, by their names in a `Progress`."""
        return {
            f"optimizer{k}.input{position}": (node, position)
            for k, node in enumerate(self.nodes)
            for position in range(len(node.inputs))
        }

    def progress(self) -> Progress:
        found = Progress(None, self.multiplier, self.pending, self.divisor, self.momentum)
        for name, (node, position) in self._places().items() if self.multiplier > 1 else ():
            if node in self._rates and position == OPTIMIZERS[node.type].rate:
                found.operands[name] = self._array(self._own[node, position])
            elif self.pending and position in (held := self._held(node)):
                # Rates are told apart from what one step has computed.
                found.operands[f"{name}.pending"] = self._array(held[position])
        return found

    def resume(self, saved: Progress) -> None:
        self.multiplier, self.pending = saved.multiplier, saved.pending
        self.divisor, self.momentum = saved.divisor, saved.momentum
        left, places = dict(saved.operands), self._places()
        rates = {
            node: float(left.pop(name).item())
            for name, (node, position) in places.items()
            if position == OPTIMIZERS[node.type].rate and name in left and left[name].size == 1
        }
        self._store(self._rates | rates)
        for name, (node, position) in places.items():
            if (value := left.get(key := f"{name}.pending")) is not None:
                number = self._held(node).get(position)
                if number is not None and self._array(number).shape == value.shape:
                    self._array(number)[...] = left.pop(key)
        need(not left, f"the saved training state {next(iter(left), '')[:200]!r} fits no optimizer")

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
            is_rate = position == OPTIMIZERS[node.type].rate and node not in self._rates
            is_made = self._graph.tensors[number].value is None
            if position != gradient and not is_state and (is_made or is_rate):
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

    def divide_held_rates(self) -> None:
        """Before the update that ends a virtual batch."""
        for node in self.nodes:
            position = OPTIMIZERS[node.type].rate
            if node not in self._rates and position in (held := self._held(node)):
                self._array(held[position])[...] /= self.divisor

    def clear(self) -> None:
        self.pending = 0
        for node in self.nodes:
            if (key := (node, OPTIMIZERS[node.type].gradient)) in self._own:
                self._array(self._own[key]).fill(0)
