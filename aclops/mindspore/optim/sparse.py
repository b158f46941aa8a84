"""SparseApplyAdagrad and the other SparseApply*: the gradient has only the rows of `indices`."""

from __future__ import annotations

from typing import Any

import aclops
from aclops.mindspore.framework import attributes as check
from aclops.mindspore.framework.primitive import Builtin, attribute

SECTION = "Optimizer"

_positive, _not_negative = check.within(check.number, 0, ends="()"), check.within(check.number, 0)


class SparseApplyAdagrad(Builtin):
    """`ApplyAdagrad` on row `indices[k]` with `grad[k]`. The rows of a repeated index are summed
    first; in the other sparse optimisers they take their steps in order. In all, an index out of
    range is an error that updates nothing."""

    lr: float = attribute(check.within(check.number, ends="()"))
    update_slots: bool = attribute(check.boolean, True)
    use_locking: bool = attribute(check.boolean, False)
    epsilon, _coalesces = 0.0, True

    def _compute(self, var: Any, accum: Any, grad: Any, indices: Any) -> Any:
        rows = check.tensor(indices, "indices")
        aclops.apply_adagrad(
            var, accum, grad, self.lr, self.epsilon, 0.0, 0.0, self.update_slots, rows,
            self._coalesces,
        )  # fmt: skip
        return var, accum


class SparseApplyAdagradV2(SparseApplyAdagrad):
    """`ApplyAdagradV2` on rows. `epsilon` is outside the root as documented; MindSpore's CPU has
    it inside, and gives other values for a repeated index."""

    epsilon: float = attribute(check.number)
    use_locking: bool = attribute(check.boolean, False)
    update_slots: bool = attribute(check.boolean, True)
    _coalesces = False


class SparseApplyProximalAdagrad(Builtin):
    """`ApplyProximalAdagrad` on rows. Returns var and accum."""

    use_locking: bool = attribute(check.boolean, False)

    def _compute(
        self, var: Any, accum: Any, lr: Any, l1: Any, l2: Any, grad: Any, indices: Any
    ) -> Any:
        rows = check.tensor(indices, "indices")
        aclops.apply_adagrad(var, accum, grad, lr, 0.0, l1, l2, True, rows)
        return var, accum


class SparseApplyFtrl(Builtin):
    """`ApplyFtrl` on rows. Returns var, accum and linear."""

    lr: float = attribute(_positive)
    l1: float = attribute(_not_negative)
    l2: float = attribute(_not_negative)
    lr_power: float = attribute(check.within(check.number, high=0))
    use_locking: bool = attribute(check.boolean, False)
    l2_shrinkage = 0.0

    def _compute(self, var: Any, accum: Any, linear: Any, grad: Any, indices: Any) -> Any:
        aclops.apply_ftrl(
            var, accum, linear, grad, self.lr, self.l1, self.l2, self.lr_power, self.l2_shrinkage,
            check.tensor(indices, "indices"),
        )  # fmt: skip
        return var, accum, linear


class SparseApplyFtrlV2(SparseApplyFtrl):
    """`SparseApplyFtrl`, where `linear` also gains `2 * l2_shrinkage * var`. That is TensorFlow's
    formula, and is not confirmed against MindSpore."""

    l2_shrinkage: float = attribute(check.number)
    lr_power: float = attribute(check.within(check.number, high=0))
    use_locking: bool = attribute(check.boolean, False)
