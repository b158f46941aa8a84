"""Sequences of tokens: NoRepeatNGram and EditDistance."""

from __future__ import annotations

from typing import Any

import numpy as np

import aclops
from aclops.mindspore.framework import attributes as check
from aclops.mindspore.framework.primitive import Builtin, attribute

SECTION = "Text"

_lengths = check.several(check.natural)


class NoRepeatNGram(Builtin):
    """`log_probs`, with the least finite value for each word that would repeat an n-gram.

    An `ngram_size` of the sequence's length or more is accepted, which MindSpore refuses.
    """

    ngram_size: int = attribute(check.positive, 1)

    def _compute(self, state_seq: Any, log_probs: Any) -> Any:
        check.tensor(log_probs, "log_probs", (), 3)
        return aclops.ban_repeated_ngrams(log_probs, state_seq, self.ngram_size)


def _shape(value: Any, name: str) -> Any:
    if type(value) is np.ndarray and value.ndim == 1 and value.dtype.kind in "iu":
        lengths = value.tolist()
        return lengths if not lengths or min(lengths) >= 0 else _lengths(lengths, name)
    if not isinstance(value, tuple | list):
        raise check.wrong_type(name, value, "a constant vector of integers")
    return _lengths(value, name)


class EditDistance(Builtin):
    """Levenshtein distances between sparse sequences, whose indices are in row-major order.

    In a compiled function, the two shapes must be constants.
    """

    _section = "Distance"
    normalize: bool = attribute(check.boolean, True)

    def _compute(
        self, hypothesis_indices: Any, hypothesis_values: Any, hypothesis_shape: Any,
        truth_indices: Any, truth_values: Any, truth_shape: Any,
    ) -> Any:  # fmt: skip
        first, second = (
            _shape(hypothesis_shape, "hypothesis_shape"),
            _shape(truth_shape, "truth_shape"),
        )
        if not 2 <= len(first) == len(second):
            raise ValueError("hypothesis_shape and truth_shape must have one length, of 2 or more")
        size = tuple(map(max, first[:-1], second))
        return aclops.edit_distance(
            hypothesis_indices, hypothesis_values, truth_indices, truth_values, size, self.normalize
        )
