"""Runs the steps of an engine on arrays, without declaring an operator."""

from __future__ import annotations

from aclops.calls.python_api import function
from aclops.core.node import Node
from aclops.ops.declare import UpdatedViews, Views, declared, operator


def run_steps(lower, outputs, inputs):
    """Plans `lower(plan, *outputs, *inputs)` afresh, and runs it."""

    def steps(outputs: UpdatedViews, inputs: Views) -> Node:
        return Node([], lambda plan: lower(plan, *outputs, *inputs))

    operator(returns="")(steps)
    function(declared.pop().python_form)(outputs, inputs)
