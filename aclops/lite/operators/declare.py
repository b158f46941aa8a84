"""An operator is a function of its site and its operands, whose signature gives their number."""

from __future__ import annotations

import inspect
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple, TypeVar

from aclops.core.dtypes import Array
from aclops.lite.errors import MAX_OPERANDS, need, unsupported
from aclops.lite.file.records import Node

Body = TypeVar("Body", bound=Callable[..., Any])


class Site:
    """A node as its operator sees it. The node's attributes are its own."""

    def __init__(
        self, node: Node, training: bool, stored: Callable[[int], Any],
        constant: Callable[[int], Array | None],
    ) -> None:  # fmt: skip
        self.attributes, self.results, self.training = node.attributes, len(node.outputs), training
        self._inputs, self._stored, self._constant = node.inputs, stored, constant

    def __getattr__(self, name: str) -> Any:
        return self.attributes[name]

    def target(self, position: int) -> Any:
        """The memory of an operand that is updated, as a vector."""
        return self._stored(self._inputs[position]).reshape(-1)

    def constant(self, position: int) -> Array | None:
        """The value of an operand, if the file has it."""
        return self._constant(self._inputs[position])


class Operator(NamedTuple):
    body: Callable[..., Any]
    least: int  # operands
    most: int
    known: Sequence[int]  # operands whose values the plan depends on: they come as arrays
    updates: Sequence[int]  # constants that it overwrites in training mode
    choices: dict[str, Sequence[int]]  # the values that attributes may have

    def check(self, node: Node) -> None:
        count = len(node.inputs)
        wanted = self.least if self.least == self.most else f"{self.least} to {self.most}"
        need(self.least <= count <= self.most, f"{node} has {count} inputs, but takes {wanted}")
        need(node.outputs, f"{node} has no outputs")
        for name, allowed in self.choices.items():
            if node.attributes.get(name, allowed[0]) not in allowed:
                raise unsupported(f"{node}: {name} {node.attributes[name]}")


OPERATORS: dict[str, Operator] = {}
ACTIVATION_TYPES = 0, 1, 2, 3, 4, 5, 9, 10, 12, 13, 16, 18, 19
# The others need attributes that only an Activation node has.
_SHARED_CHOICES = {"activation_type": (0, 1, 2, 3, 9, 10, 12, 13, 18, 19), "pad_mode": (0, 1, 2)}


def operator(
    *names: str, known: Sequence[int] = (), updates: Sequence[int] = (), **choices: Sequence[int]
) -> Callable[[Body], Body]:
    """The body returns a tensor or a tuple. Any `activation_type` is its own to apply."""

    def declare(body: Body) -> Body:
        _, *operands = inspect.signature(body).parameters.values()
        is_open = operands[-1].kind is inspect.Parameter.VAR_POSITIONAL
        least = sum(p.default is p.empty for p in operands) - is_open
        most = MAX_OPERANDS if is_open else len(operands)
        made = Operator(body, least, most, known, updates, {**_SHARED_CHOICES, **choices})
        OPERATORS.update(dict.fromkeys(names, made))
        return body

    return declare


def axis_in(x: Any, axis: int, name: str = "axis") -> int:
    """Counted from the front."""
    need(-x.ndim <= axis < x.ndim, f"{name} is {axis}, but the input has shape {list(x.shape)}")
    return int(axis % x.ndim)


def integers(value: Array, name: str) -> tuple[int, ...]:
    need(value.dtype.kind in "iu" or not value.size, f"{name} is {value.dtype}, not integers")
    return tuple(value.ravel().tolist())


def integer(value: Array, name: str) -> int:
    need(value.size == 1, f"{name} has {value.size} elements, but must have 1")
    return integers(value, name)[0]
