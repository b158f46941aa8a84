"""Reads a routing map, which has a flag for each token and expert, as lists of its places."""

from __future__ import annotations

from aclops.codegen.dsl import (
    INT64, Fault, In, Out, Plan, Value, Var, View, loop, stop_if, traced_kernel, when,
)  # fmt: skip
from aclops.kernels.elementwise.copy import dense


@traced_kernel
def _list_by_token(
    begin: Value, end: Value, out: Out, flags: In, experts: Value, k: Value, fault: Fault
) -> None:
    for token in loop(begin, end):
        count = Var(0)
        for place in loop(token * experts, (token + 1) * experts):
            with when(flags[place].to(INT64) != 0):
                with when(count.value < k):
                    out[token * k + count.value] = place
                count.value += 1
        stop_if(count.value != k, fault, token, k)


def places_by_token(plan: Plan, flags: View, k: int) -> View:
    """The row-major places of each token's flags, which must be `k`."""
    tokens, experts = flags.shape
    out = plan.scratch((tokens, k), INT64)
    plan.launch(
        _list_by_token, tokens, experts, out=out, flags=dense(plan, flags), experts=experts, k=k,
        fault=f"{flags.name} must give each token {{1}} experts, which token {{0}} has not",
        name="read the map",
    )  # fmt: skip
    return out


@traced_kernel
def _list_by_expert(
    begin: Value, end: Value, out: Out, flags: In, tokens: Value, experts: Value, capacity: Value
) -> None:
    for expert in loop(begin, end):
        count = Var(0)
        for wanted in (True, False):
            for place in loop(expert, tokens * experts, experts):
                flag = flags[place].to(INT64)
                with when((flag != 0 if wanted else flag == 0) & (count.value < capacity)):
                    out[expert * capacity + count.value] = place
                    count.value += 1


def places_by_expert(plan: Plan, flags: View, capacity: int) -> View:
    """Each expert's first places: those with a flag, and then the others. It has so many."""
    tokens, experts = flags.shape
    out = plan.scratch((experts, capacity), INT64)
    plan.launch(
        _list_by_expert, experts, 2 * tokens, out=out, flags=dense(plan, flags), tokens=tokens,
        experts=experts, capacity=capacity, name="read the map",
    )  # fmt: skip
    return out
