"""Embeddings from a table that is split by rows."""

from __future__ import annotations

from typing import Any

import numpy as np

from aclops.core.node import Node, Result
from aclops.core.plan import Plan
from aclops.core.view import View
from aclops.kernels.indexing.embeddings import lookup_shard
from aclops.ops.checks import require
from aclops.ops.declare import Integer, operator
from aclops.ops.gradients import F, gradient, zeros
from aclops.ops.indexing.arguments import INDEX


@operator("EmbeddingLookup(weight, indices, first_row, out)", others={"indices": INDEX})
def embedding_lookup(weight: View, indices: View, first_row: Integer = 0) -> Node:
    """`embedding` from the rows of a table that start at `first_row`. Other indices give zeros."""
    require(weight.ndim, f"{weight.name} has shape (), but must have rank 1 or more")
    result = Result(indices.shape + weight.shape[1:], weight.dtype)

    def lower(plan: Plan, out: View) -> None:
        lookup_shard(plan, out, weight, indices, first_row)

    return Node([result], lower, selects=True)


def _gradient(g: Any, weight: Any, indices: Any, first_row: Any) -> Any:
    """One more row takes what belongs to none."""
    count, *row = weight.shape
    places = indices.astype(np.int64).ravel() - first_row
    places = F.where((places >= 0) & (places < count), places, count)
    sums = zeros((count + 1, *row), g.dtype)
    return F.index_add(sums, 0, places, g.reshape(indices.size, *row))[:count]


gradient(embedding_lookup, weight=_gradient)
