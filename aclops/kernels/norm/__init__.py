"""Normalisation by mean and variance, and its gradients: for layer, RMS, group and batch norm.

It sees a tensor with four axes: (outer, group, run, element). A *set* is all that has one index on
the first two, and has a mean and a deviation of its own. The parameters broadcast to the tensor.

| Norm         | Tensor          | Parameters     |
| layer, RMS   | (1, rows, 1, L) | (1, 1, 1, L)   |
| group        | (N, G, C/G, HW) | (1, G, C/G, 1) |
| batch        | (1, C, N, HW)   | (1, C, 1, 1)   |

Where runs are contiguous and sets are many, `fused` finishes a set while it is in the cache.
`passes` serves any layout, with the reduce and map engines, or `interleaved` for channels-last.
"""

from __future__ import annotations

from aclops.core.plan import Plan
from aclops.kernels.norm import fused, passes, sets
from aclops.kernels.norm.problem import Backward, Forward


def normalise(plan: Plan, norm: Forward) -> None:
    (fused if sets.suits(norm) else passes).forward(plan, norm)


def differentiate(plan: Plan, norm: Backward) -> None:
    (fused if norm.grad_input and sets.suits(norm) else passes).backward(plan, norm)
