"""UniformCandidateSampler, LogUniformCandidateSampler and ComputeAccidentalHits."""

from __future__ import annotations

from typing import Any

import numpy as np

import aclops
from aclops.core.dtypes import FLOAT32, INT32, INT64
from aclops.mindspore.framework import attributes as check
from aclops.mindspore.framework.layouts import blank
from aclops.mindspore.framework.primitive import Builtin, attribute
from aclops.mindspore.random.draws import mixed, seed_number

SECTION = "Sampling"


def _classes(true_classes: Any, num_true: int) -> Any:
    classes = check.tensor(true_classes, "true_classes", (INT32, INT64), 2)
    if classes.shape[1] != num_true:
        raise ValueError(f"true_classes has shape {classes.shape}, but must have num_true columns")
    return classes


class _Sampler(Builtin):
    num_true: int
    num_sampled: int
    unique: bool
    range_max: int
    seed: int

    def _prepare(self) -> None:
        if self.unique and self.num_sampled > self.range_max:
            raise check.wrong_value("num_sampled", self.num_sampled, "at most range_max if unique")
        self._seed = mixed(self.seed)

    def _sample(self, true_classes: Any, log_uniform: bool, removes: bool) -> Any:
        return aclops.sample_candidates(
            _classes(true_classes, self.num_true), self.num_sampled, self.range_max, self.unique,
            log_uniform, removes, generator=self._generator,
        )  # fmt: skip


class UniformCandidateSampler(_Sampler):
    """Equally likely classes below `range_max`, and the expected counts of the true and the sampled
    classes. `remove_accidental_hits` keeps true classes out, with or without `unique`."""

    num_true = attribute(check.positive)
    num_sampled = attribute(check.positive)
    unique = attribute(check.boolean)
    range_max = attribute(check.positive)
    seed = attribute(seed_number, 0)
    remove_accidental_hits = attribute(check.boolean, False)

    def _compute(self, true_classes: Any) -> Any:
        return self._sample(true_classes, False, self.remove_accidental_hits)


class LogUniformCandidateSampler(_Sampler):
    """Like `UniformCandidateSampler`, with chances in proportion to `log((k + 2) / (k + 1))`."""

    num_true = attribute(check.positive, 1)
    num_sampled = attribute(check.positive, 5)
    unique = attribute(check.boolean, True)
    range_max = attribute(check.positive, 5)
    seed = attribute(seed_number, 0)

    def _compute(self, true_classes: Any) -> Any:
        return self._sample(true_classes, True, False)


class ComputeAccidentalHits(Builtin):
    """For each true class that was sampled: its row, the candidate's place, and the least float32.
    The size depends on the data, so it cannot be compiled."""

    num_true = attribute(check.positive, 1)

    def _compute(self, true_classes: Any, sampled_candidates: Any) -> Any:
        classes = _classes(true_classes, self.num_true)
        sampled = check.tensor(sampled_candidates, "sampled_candidates", (INT32, INT64), 1)
        hits = aclops.nonzero(aclops.eq(classes[..., None], sampled))
        weights = aclops.fill(blank(hits.shape[:1], np.float32), FLOAT32.limits[0])
        return aclops.cast(hits[:, 0], np.int32), aclops.cast(hits[:, 2], classes.dtype), weights
