"""Operators on sequences of tokens."""

from __future__ import annotations

from aclops.core.dtypes import EVERY, FLOAT32, FLOATS, INT32, INT64
from aclops.core.node import Node, Result
from aclops.core.plan import Plan
from aclops.core.view import View
from aclops.kernels.text.edit_distance import edit_distances
from aclops.kernels.text.ngram import ban_ngrams
from aclops.ops.checks import check_rank, check_shape, require, same_dtype
from aclops.ops.declare import Ints, operator

_INDICES = (INT32, INT64)


@operator(
    "BanRepeatedNgrams(scores, tokens, ngramSize, out)", dtypes=FLOATS, others={"tokens": _INDICES}
)
def ban_repeated_ngrams(scores: View, tokens: View, ngram_size: int) -> Node:
    """`scores`, with the least finite value for each word that would repeat an n-gram of `tokens`.

    The last axis of `scores` has the words, and that of `tokens` a sequence; the others match.
    A banned token that is not one of the words is a fault.
    """
    require(ngram_size > 0, f"ngram_size is {ngram_size}, but must be positive")
    require(scores.ndim and tokens.ndim, "scores and tokens must each have an axis")
    check_shape(tokens, (*scores.shape[:-1], tokens.shape[-1]))

    def lower(plan: Plan, out: View) -> None:
        ban_ngrams(plan, out, tokens, scores, ngram_size)

    return Node([Result(scores.shape, scores.dtype)], lower)


@operator(
    "EditDistance(hypothesisIndices, hypothesisValues, truthIndices, truthValues, size, "
    "normalize, out)",
    dtypes=EVERY,
    others={"hypothesis_indices": _INDICES, "truth_indices": _INDICES},
)
def edit_distance(
    hypothesis_indices: View, hypothesis_values: View, truth_indices: View, truth_values: View,
    size: Ints, normalize: bool = False,
) -> Node:  # fmt: skip
    """The Levenshtein distances between the sequences of two sparse tensors, in float32.

    The result has shape `size`. A row of indices is a place in it, then a place in the sequence;
    rows out of range or of row-major order are a fault. `normalize` divides by the truth's length,
    which gives infinity for an empty truth, or 0 if both are empty.
    """
    require(min(size, default=0) >= 0, f"size is {list(size)}, but must not be negative")
    sides = (hypothesis_indices, hypothesis_values), (truth_indices, truth_values)
    same_dtype(hypothesis_values, truth_values)
    for indices, values in sides:
        check_rank(values, 1)
        check_shape(indices, (values.size, len(size) + 1))
    return Node(
        [Result(size, FLOAT32)], lambda plan, out: edit_distances(plan, out, sides, normalize)
    )
