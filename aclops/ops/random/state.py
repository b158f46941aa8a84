"""What the random operators share."""

from __future__ import annotations

from collections.abc import Callable, Sequence

from aclops.core.dtypes import INT64, UINT64
from aclops.core.node import Check, Node, Result
from aclops.core.plan import Plan
from aclops.core.view import View
from aclops.kernels.random.engine import State
from aclops.ops.checks import require

# For the `others` of a declaration whose seed and offset are tensors.
STATE_DTYPES = dict.fromkeys(("seed", "offset"), (INT64, UINT64))


def stored_state(seed: View, offset: View, increment: View) -> State:
    """The tensors are read when the work runs."""
    for view in (seed, offset):
        require(view.size == 1, f"{view.name} has shape {view.shape}, but must have one element")
    return State(seed, offset, increment)


def is_probability(p: View) -> Check:
    return Check(
        [p], lambda x: x.imag == 0 and 0 <= x.real <= 1, "p is {0}, but must be from 0 to 1"
    )


def drawn_like(
    input: View, lower: Callable[[Plan, View], None], checks: Sequence[Check] = ()
) -> Node:
    """The node of a result that has the shape and dtype of `input`."""
    return Node([Result(input.shape, input.dtype)], lower, in_place=[input], checks=checks)
