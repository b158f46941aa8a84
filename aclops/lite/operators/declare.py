"""An operator is a function of its site and its operands, whose signature gives their number."""

from __future__ import annotations

import inspect
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from enum import Enum, auto
from typing import Any, NamedTuple, TypeVar

from aclops.core.dtypes import Array
from aclops.lite.errors import MAX_OPERANDS, need, unsupported
from aclops.lite.file.records import NHWC, Node
from aclops.lite.file.schema import UNKNOWN, defaults

Body = TypeVar("Body", bound=Callable[..., Any])


class Role(Enum):
    FORWARD = auto()
    BATCH_NORM = auto()  # it may keep float32, and has statistics among its results for training
    LOSS = auto()
    GRADIENT = auto()
    UPDATE = auto()


@dataclass(frozen=True)
class Counted:
    """A result whose length depends on the data. Past `count`, the tensor holds anything."""

    tensor: Any
    count: Any
    axis: int = 0


class Site:
    """A node as its operator sees it. The node's attributes are its own, and it notes each read."""

    def __init__(
        self, node: Node, training: bool, stored: Callable[[int], Any],
        constant: Callable[[int], Array | None], may_round: Callable[[], bool],
        format: int = NHWC,
    ) -> None:  # fmt: skip
        self.name, self.results, self.training = node.name, len(node.outputs), training
        self._inputs, self._stored, self._constant = node.inputs, stored, constant
        self._attributes, self.unread = node.attributes, dict(node.attributes)
        self.input_format = format  # as the file has it, which may be wrong
        self.may_round = may_round  # asks for Winograd's method

    def __getattr__(self, name: str) -> Any:
        self.unread.pop(name, None)
        return self._attributes[name]

    def get(self, name: str, absent: Any = None) -> Any:
        """For code that serves operators with and without the attribute."""
        return getattr(self, name) if name in self._attributes else absent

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
    choices: dict[str, Sequence[Any]]  # the values that attributes may have
    ignores: Sequence[str]  # attributes that mean nothing where the body does not read them
    role: Role
    weight: int | None  # the operand that is worth quantising
    shape_only: bool  # it does not read its operands' elements
    in_python: bool  # its body gets values, when the model runs
    is_counted: Callable[[Node], bool]  # whether it gives a `Counted`

    def check(self, node: Node) -> None:
        count = len(node.inputs)
        wanted = self.least if self.least == self.most else f"{self.least} to {self.most}"
        need(self.least <= count <= self.most, f"{node} has {count} inputs, but takes {wanted}")
        need(node.outputs, f"{node} has no outputs")
        if UNKNOWN in node.attributes:
            raise unsupported(f"{node}: the attribute in the {UNKNOWN} {node.attributes[UNKNOWN]}")
        for name, allowed in self.choices.items():
            if node.attributes.get(name, allowed[0]) not in allowed:
                raise unsupported(f"{node}: {name} {node.attributes[name]}")

    def check_unread(self, node: Node, site: Site) -> None:
        """A result that disregards an attribute would be wrong in silence."""
        for name, value in site.unread.items():
            if name not in self.ignores and value != defaults(node.type)[name]:
                raise unsupported(f"{name} {value}")


OPERATORS: dict[str, Operator] = {}
ACTIVATION_TYPES = 0, 1, 2, 3, 4, 5, 9, 10, 12, 13, 16, 18, 19
# The others need attributes that only an Activation node has.
_SHARED_CHOICES = {"activation_type": (0, 1, 2, 3, 9, 10, 12, 13, 18, 19), "pad_mode": (0, 1, 2)}


def operator(
    *names: str, known: Sequence[int] = (), updates: Sequence[int] = (), ignores: str = "",
    role: Role = Role.FORWARD, weight: int | None = None, shape_only: bool = False,
    in_python: bool = False, counted: bool | Callable[[Node], bool] = False,
    **choices: Sequence[Any],
) -> Callable[[Body], Body]:  # fmt: skip
    """The body returns a tensor or a tuple. Any `activation_type` is its own to apply."""

    def declare(body: Body) -> Body:
        _, *operands = inspect.signature(body).parameters.values()
        is_open = operands[-1].kind is inspect.Parameter.VAR_POSITIONAL
        least = sum(p.default is p.empty for p in operands) - is_open
        most = MAX_OPERANDS if is_open else len(operands)
        # Files often have the wrong format, and Lite computes with the channels last.
        made = Operator(
            body, least, most, known, updates, {**_SHARED_CHOICES, **choices},
            ("format", *ignores.split()), role, weight, shape_only, in_python,
            counted if callable(counted) else lambda _: counted,
        )  # fmt: skip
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
    scalar(value, name)
    return integers(value, name)[0]


def scalar(value: Array, name: str) -> Any:
    need(value.size == 1, f"{name} has {value.size} elements, but must have 1")
    return value.item()
