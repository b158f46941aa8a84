"""Turns an element-wise operator into one on lists."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from itertools import repeat

from aclops.core.node import Node, Result
from aclops.core.plan import Plan
from aclops.core.view import View
from aclops.kernels.elementwise.copy import duplicate
from aclops.ops.checks import one_number, require
from aclops.ops.declare import Operands


def entries(*operands: Operands) -> list[tuple[View, ...]]:
    """The operands for each place in the lists. One that is not a list serves every place."""
    lists = [operand for operand in operands if isinstance(operand, tuple)]
    require(lists and all(lists), "there must be a list, and no list may be empty")
    for other in lists[1:]:
        first, name = (views[0].name.removesuffix("[0]") for views in (lists[0], other))
        require(
            len(other) == len(lists[0]),
            f"{name} has {len(other)} entries, but {first} has {len(lists[0])}",
        )
    columns = (o if isinstance(o, tuple) else repeat(one_number(o)) for o in operands)
    return list(zip(*columns, strict=False))


def foreach(infer: Callable[..., Node], *operands: Operands) -> Node:
    """`infer` for each place in the lists, all in one stage. It must lower to one step."""
    rows = entries(*operands)
    nodes = [infer(*row) for row in rows]

    def lower(plan: Plan, outputs: Sequence[View]) -> None:
        # The steps run at once, so an input that is another place's output is copied first.
        places = {out.slot: place for place, out in enumerate(outputs)}
        with plan.together():
            safe = [
                tuple(v if places.get(v.slot, k) == k else duplicate(plan, v) for v in row)
                for k, row in enumerate(rows)
            ]
        with plan.together():
            for node, row, staged, out in zip(nodes, rows, safe, outputs, strict=True):
                (node if staged == row else infer(*staged)).lower(plan, out)

    return Node(
        [[result for node in nodes for result in node.results if isinstance(result, Result)]],
        lower,
        in_place=[view for operand in operands if isinstance(operand, tuple) for view in operand],
        converts=True,
        checks=list(dict.fromkeys(check for node in nodes for check in node.checks)),
    )
