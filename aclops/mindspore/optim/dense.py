"""Adam, AdamWeightDecay, SGD, LARSUpdate and the Apply* optimisers.

Each is one pass that updates the arrays passed in, and returns those same arrays.
"""

from __future__ import annotations

from typing import Any

import aclops
from aclops.mindspore.framework import attributes as check
from aclops.mindspore.framework.primitive import Builtin, attribute

SECTION = "Optimizer"


class _Locking(Builtin):
    use_locking: bool = attribute(check.boolean, False)


class Adam(_Locking):
    """Adam, with `epsilon` added to `sqrt(v)` before the bias correction. Returns var, m and v."""

    use_nesterov: bool = attribute(check.boolean, False)

    def _compute(
        self, var: Any, m: Any, v: Any, beta1_power: Any, beta2_power: Any, lr: Any, beta1: Any,
        beta2: Any, epsilon: Any, gradient: Any,
    ) -> Any:  # fmt: skip
        aclops.apply_adam(
            var, m, v, gradient, beta1_power, beta2_power, lr, beta1, beta2, epsilon, 0.0,
            self.use_nesterov,
        )  # fmt: skip
        return var, m, v


class AdamWeightDecay(_Locking):
    """Adam with decoupled weight decay and no bias correction. Returns var, m and v."""

    def _compute(
        self, var: Any, m: Any, v: Any, lr: Any, beta1: Any, beta2: Any, epsilon: Any, decay: Any,
        gradient: Any,
    ) -> Any:  # fmt: skip
        aclops.apply_adam(var, m, v, gradient, 0.0, 0.0, lr, beta1, beta2, epsilon, decay)
        return var, m, v


class ApplyAdadelta(Builtin):
    """Adadelta. Returns var, accum and accum_update."""

    def _compute(
        self, var: Any, accum: Any, accum_update: Any, lr: Any, rho: Any, epsilon: Any, grad: Any
    ) -> Any:
        aclops.apply_adadelta(var, accum, accum_update, grad, lr, rho, epsilon)
        return var, accum, accum_update


class ApplyAdagrad(Builtin):
    """Adagrad. Returns var and accum. `update_slots=False` leaves `accum` alone, which MindSpore's
    CPU does not."""

    update_slots: bool = attribute(check.boolean, True)

    def _compute(self, var: Any, accum: Any, lr: Any, grad: Any) -> Any:
        aclops.apply_adagrad(var, accum, grad, lr, accumulate=self.update_slots)
        return var, accum


class ApplyAdagradV2(Builtin):
    """`ApplyAdagrad`, with `epsilon` added to `sqrt(accum)`."""

    epsilon: float = attribute(check.number)
    update_slots: bool = attribute(check.boolean, True)

    def _compute(self, var: Any, accum: Any, lr: Any, grad: Any) -> Any:
        aclops.apply_adagrad(var, accum, grad, lr, self.epsilon, accumulate=self.update_slots)
        return var, accum


class ApplyAdagradDA(_Locking):
    """Adagrad with dual averaging. Returns var. `l1` acts as documented, not as on MindSpore's
    CPU."""

    def _compute(
        self, var: Any, gradient_accumulator: Any, gradient_squared_accumulator: Any, grad: Any,
        lr: Any, l1: Any, l2: Any, global_step: Any,
    ) -> Any:  # fmt: skip
        aclops.apply_adagrad_da(
            var, gradient_accumulator, gradient_squared_accumulator, grad, lr, l1, l2, global_step
        )
        return var


class ApplyAdaMax(Builtin):
    """Adamax. Returns var, m and v."""

    def _compute(
        self, var: Any, m: Any, v: Any, beta1_power: Any, lr: Any, beta1: Any, beta2: Any,
        epsilon: Any, grad: Any,
    ) -> Any:  # fmt: skip
        aclops.apply_adamax(var, m, v, grad, beta1_power, lr, beta1, beta2, epsilon)
        return var, m, v


class ApplyAddSign(Builtin):
    """AddSign. Returns var and m."""

    def _compute(
        self, var: Any, m: Any, lr: Any, alpha: Any, sign_decay: Any, beta: Any, grad: Any
    ) -> Any:
        aclops.apply_add_sign(var, m, grad, lr, alpha, sign_decay, beta)
        return var, m


class ApplyPowerSign(Builtin):
    """PowerSign. Returns var and m."""

    def _compute(
        self, var: Any, m: Any, lr: Any, logbase: Any, sign_decay: Any, beta: Any, grad: Any
    ) -> Any:
        aclops.apply_power_sign(var, m, grad, lr, logbase, sign_decay, beta)
        return var, m


class ApplyRMSProp(_Locking):
    """RMSProp. Returns var. `epsilon` is inside the root as documented; MindSpore's CPU has it
    outside for long tensors."""

    def _compute(
        self, var: Any, mean_square: Any, moment: Any, learning_rate: Any, grad: Any, decay: Any,
        momentum: Any, epsilon: Any,
    ) -> Any:  # fmt: skip
        aclops.apply_rms_prop(
            var, mean_square, moment, None, grad, learning_rate, decay, momentum, epsilon
        )
        return var


class ApplyCenteredRMSProp(_Locking):
    """RMSProp with the variance of the gradient under the root, and `epsilon` too. Returns var."""

    def _compute(
        self, var: Any, mean_gradient: Any, mean_square: Any, moment: Any, grad: Any,
        learning_rate: Any, decay: Any, momentum: Any, epsilon: Any,
    ) -> Any:  # fmt: skip
        means = check.tensor(mean_gradient, "mean_gradient")
        aclops.apply_rms_prop(
            var, mean_square, moment, means, grad, learning_rate, decay, momentum, epsilon
        )
        return var


class ApplyFtrl(_Locking):
    """FTRL-Proximal. Returns var. The `l1` term has the sign of `linear` as documented, which
    MindSpore's CPU drops."""

    def _compute(
        self, var: Any, accum: Any, linear: Any, grad: Any, lr: Any, l1: Any, l2: Any, lr_power: Any
    ) -> Any:
        aclops.apply_ftrl(var, accum, linear, grad, lr, l1, l2, lr_power)
        return var


class ApplyGradientDescent(Builtin):
    """`var -= alpha * delta`. Returns var."""

    def _compute(self, var: Any, alpha: Any, delta: Any) -> Any:
        aclops.apply_gradient_descent(var, delta, alpha)
        return var


class ApplyProximalGradientDescent(Builtin):
    """`ApplyGradientDescent`; `var` then moves towards 0 by at most `alpha * l1`, and is divided
    by `1 + alpha * l2`. Returns var."""

    def _compute(self, var: Any, alpha: Any, l1: Any, l2: Any, delta: Any) -> Any:
        aclops.apply_gradient_descent(var, delta, alpha, l1, l2)
        return var


class ApplyProximalAdagrad(_Locking):
    """Adagrad, then that proximal step. Returns var and accum. `l1` and `l2` are scaled by `lr` as
    documented; MindSpore's CPU uses `lr / sqrt(accum)`."""

    def _compute(self, var: Any, accum: Any, lr: Any, l1: Any, l2: Any, grad: Any) -> Any:
        aclops.apply_adagrad(var, accum, grad, lr, 0.0, l1, l2)
        return var, accum


class ApplyMomentum(Builtin):
    """Descent with momentum, on `gradient * gradient_scale`. Returns variable. MindSpore's CPU
    ignores `use_nesterov` and `gradient_scale`."""

    use_nesterov: bool = attribute(check.boolean, False)
    use_locking: bool = attribute(check.boolean, False)
    gradient_scale: float = attribute(check.number, 1.0)

    def _compute(
        self, variable: Any, accumulation: Any, learning_rate: Any, gradient: Any, momentum: Any
    ) -> Any:
        aclops.apply_momentum(
            variable, accumulation, gradient, learning_rate, momentum, self.gradient_scale,
            self.use_nesterov,
        )  # fmt: skip
        return variable


class SGD(Builtin):
    """Descent with momentum and weight decay. Where `stat` is positive, `accum` becomes the
    gradient and `stat` 0. A `momentum` of 0 changes neither. Returns parameters."""

    dampening: float = attribute(check.number, 0.0)
    weight_decay: float = attribute(check.number, 0.0)
    nesterov: bool = attribute(check.boolean, False)

    def _prepare(self) -> None:
        if self.nesterov and self.dampening:
            raise check.wrong_value("dampening", self.dampening, "0 with nesterov")

    def _compute(
        self, parameters: Any, gradient: Any, learning_rate: Any, accum: Any, momentum: Any,
        stat: Any,
    ) -> Any:  # fmt: skip
        aclops.apply_sgd(
            parameters, accum, stat, gradient, learning_rate, momentum, self.dampening,
            self.weight_decay, self.nesterov,
        )  # fmt: skip
        return parameters


class LARSUpdate(Builtin):
    """The gradient as `aclops.lars_gradient` scales it; nothing is updated. The norms are sums of
    squares. What `use_clip` does is not confirmed against MindSpore."""

    epsilon: float = attribute(check.number, 1e-05)
    hyperpara: float = attribute(check.number, 0.001)
    use_clip: bool = attribute(check.boolean, False)

    def _compute(
        self, weight: Any, gradient: Any, norm_weight: Any, norm_gradient: Any, weight_decay: Any,
        learning_rate: Any,
    ) -> Any:  # fmt: skip
        return aclops.lars_gradient(
            weight, gradient, norm_weight, norm_gradient, weight_decay, learning_rate,
            self.hyperpara, self.epsilon, self.use_clip,
        )  # fmt: skip
