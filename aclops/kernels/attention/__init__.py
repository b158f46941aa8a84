"""Flash attention (tiles, an online softmax): for `scaled_dot_product_attention` and its kin."""

from __future__ import annotations

from aclops.core.plan import Plan
from aclops.core.view import View
from aclops.kernels.attention import decoding, forward
from aclops.kernels.attention.backward import Gradients, attend_backward
from aclops.kernels.attention.padding import fill_padding
from aclops.kernels.attention.problem import UNLIMITED, Attention, Statistics

__all__ = ["UNLIMITED", "Attention", "Gradients", "Statistics", "attend", "attend_backward"]


def attend(plan: Plan, problem: Attention, out: View, statistics: Statistics | None = None) -> None:
    """Stores the result in `out`, which is shaped like the query with the value's last axis.

    A query that sees no key, or lies past the length of its sequence, gives zeros.
    """
    if out.size or (statistics and statistics.top.size):
        with plan.scope():
            path = decoding if decoding.suits(problem) else forward
            path.add_steps(plan, problem, out, statistics)
            if problem.packed:
                fill_padding(plan, problem, out=out, **(statistics._asdict() if statistics else {}))
