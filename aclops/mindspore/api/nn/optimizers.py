"""SGD, Momentum, Adam and the other optimisers. Each is one primitive for each Parameter."""

from __future__ import annotations

from typing import Any

from aclops.mindspore.api.functions import table as F
from aclops.mindspore.api.nn.optimizer import Optimizer, not_negative
from aclops.mindspore.api.parameter import Parameter
from aclops.mindspore.api.primitives import fresh
from aclops.mindspore.api.tensor import Tensor
from aclops.mindspore.framework import attributes as check

__all__ = [
    "SGD", "AdaMax", "Adadelta", "Adagrad", "Adam", "AdamWeightDecay", "Momentum", "RMSProp",
]  # fmt: skip

_fraction = check.within(check.number, 0, 1, "[)")
_positive = check.within(check.number, 0, ends="()")


class SGD(Optimizer):
    def __init__(
        self, params: Any, learning_rate: Any = 0.1, momentum: float = 0.0, dampening: float = 0.0,
        weight_decay: float = 0.0, nesterov: bool = False, loss_scale: float = 1.0,
    ) -> None:  # fmt: skip
        super().__init__(learning_rate, params, weight_decay, loss_scale)
        if nesterov and not momentum:
            raise check.wrong_value("momentum", momentum, "positive with nesterov")
        self.opt = fresh("SGD", not_negative(dampening, "dampening"), 0.0, nesterov)
        self.momentum = Parameter(Tensor(not_negative(momentum, "momentum")))
        self.accum = self.parameters.clone("accum", "zeros")
        self.stat = self.parameters.clone("stat", "ones")

    def _decays_by_default(self, parameter: Parameter) -> bool:
        return True

    def construct(self, gradients: Any) -> Any:
        for p, g, rate, accum, stat in self._steps(gradients, self.accum, self.stat):
            self.opt(p, g, rate, accum, self.momentum, stat)
        return True


class Momentum(Optimizer):
    def __init__(
        self, params: Any, learning_rate: Any, momentum: float, weight_decay: Any = 0.0,
        loss_scale: float = 1.0, use_nesterov: bool = False,
    ) -> None:  # fmt: skip
        super().__init__(learning_rate, params, weight_decay, loss_scale)
        self.opt = fresh("ApplyMomentum", use_nesterov)
        self.momentum = Parameter(Tensor(not_negative(momentum, "momentum")))
        self.moments = self.parameters.clone("moments", "zeros")

    def construct(self, gradients: Any) -> Any:
        for p, g, rate, moment in self._steps(gradients, self.moments):
            self.opt(p, moment, rate, g, self.momentum)
        return True


class _WithMoments(Optimizer):
    def _add_moments(self, beta1: float, beta2: float, eps: float, *prefixes: str) -> None:
        self.beta1, self.beta2 = _fraction(beta1, "beta1"), _fraction(beta2, "beta2")
        self.eps = _positive(eps, "eps")
        self.moment1, self.moment2 = (self.parameters.clone(name, "zeros") for name in prefixes)


class Adam(_WithMoments):
    def __init__(
        self, params: Any, learning_rate: Any = 1e-3, beta1: float = 0.9, beta2: float = 0.999,
        eps: float = 1e-8, use_locking: bool = False, use_nesterov: bool = False,
        weight_decay: Any = 0.0, loss_scale: float = 1.0, use_amsgrad: bool = False,
    ) -> None:  # fmt: skip
        super().__init__(learning_rate, params, weight_decay, loss_scale)
        if use_amsgrad:
            raise ValueError("For 'Adam': aclops does not have use_amsgrad")
        self.opt = fresh("Adam", use_locking, use_nesterov)
        self.beta1_power, self.beta2_power = Parameter([1.0]), Parameter([1.0])
        self._add_moments(beta1, beta2, eps, "moment1", "moment2")

    def construct(self, gradients: Any) -> Any:
        steps = self._steps(gradients, self.moment1, self.moment2)
        first = F.assign(self.beta1_power, self.beta1_power * self.beta1)
        second = F.assign(self.beta2_power, self.beta2_power * self.beta2)
        for p, g, rate, m, v in steps:
            self.opt(p, m, v, first, second, rate, self.beta1, self.beta2, self.eps, g)
        return True


class AdamWeightDecay(_WithMoments):
    """Its weight decay is decoupled, and it has no bias correction."""

    def __init__(
        self, params: Any, learning_rate: Any = 1e-3, beta1: float = 0.9, beta2: float = 0.999,
        eps: float = 1e-6, weight_decay: Any = 0.0,
    ) -> None:  # fmt: skip
        super().__init__(learning_rate, params, weight_decay)
        self.opt = fresh("AdamWeightDecay")
        self._add_moments(beta1, beta2, eps, "adam_m", "adam_v")

    def construct(self, gradients: Any) -> Any:
        states = self.moment1, self.moment2, self._each_now(self._decays)
        for p, g, rate, m, v, decay in self._steps(gradients, *states, decays=False):
            self.opt(p, m, v, rate, self.beta1, self.beta2, self.eps, decay, g)
        return True


class AdaMax(_WithMoments):
    def __init__(
        self, params: Any, learning_rate: Any = 1e-3, beta1: float = 0.9, beta2: float = 0.999,
        eps: float = 1e-8, weight_decay: Any = 0.0, loss_scale: float = 1.0,
    ) -> None:  # fmt: skip
        super().__init__(learning_rate, params, weight_decay, loss_scale)
        self.opt, self.beta1_power = fresh("ApplyAdaMax"), Parameter([1.0])
        self._add_moments(beta1, beta2, eps, "moment1", "moment2")

    def construct(self, gradients: Any) -> Any:
        steps = self._steps(gradients, self.moment1, self.moment2)
        power = F.assign(self.beta1_power, self.beta1_power * self.beta1)
        for p, g, rate, m, v in steps:
            self.opt(p, m, v, power, rate, self.beta1, self.beta2, self.eps, g)
        return True


class Adagrad(Optimizer):
    def __init__(
        self, params: Any, accum: float = 0.1, learning_rate: Any = 1e-3, update_slots: bool = True,
        loss_scale: float = 1.0, weight_decay: Any = 0.0,
    ) -> None:  # fmt: skip
        super().__init__(learning_rate, params, weight_decay, loss_scale)
        self.opt = fresh("ApplyAdagrad", update_slots)
        self.accum = self.parameters.clone("accum", not_negative(accum, "accum"))

    def construct(self, gradients: Any) -> Any:
        for p, g, rate, accum in self._steps(gradients, self.accum):
            self.opt(p, accum, rate, g)
        return True


class Adadelta(Optimizer):
    def __init__(
        self, params: Any, learning_rate: Any = 1.0, rho: float = 0.9, epsilon: float = 1e-6,
        loss_scale: float = 1.0, weight_decay: Any = 0.0,
    ) -> None:  # fmt: skip
        super().__init__(learning_rate, params, weight_decay, loss_scale)
        self.opt, self.epsilon = fresh("ApplyAdadelta"), not_negative(epsilon, "epsilon")
        self.rho = check.within(check.number, 0, 1)(rho, "rho")
        self.accum = self.parameters.clone("accum", "zeros")
        self.accum_update = self.parameters.clone("accum_update", "zeros")

    def construct(self, gradients: Any) -> Any:
        for p, g, rate, accum, update in self._steps(gradients, self.accum, self.accum_update):
            self.opt(p, accum, update, rate, self.rho, self.epsilon, g)
        return True


class RMSProp(Optimizer):
    """As in MindSpore, the mean squares start as ones."""

    def __init__(
        self, params: Any, learning_rate: Any = 0.1, decay: float = 0.9, momentum: float = 0.0,
        epsilon: float = 1e-10, use_locking: bool = False, centered: bool = False,
        loss_scale: float = 1.0, weight_decay: Any = 0.0,
    ) -> None:  # fmt: skip
        super().__init__(learning_rate, params, weight_decay, loss_scale)
        self.decay, self.momentum = not_negative(decay, "decay"), not_negative(momentum, "momentum")
        self.epsilon, self.centered = _positive(epsilon, "epsilon"), centered
        self.opt = fresh("ApplyCenteredRMSProp" if centered else "ApplyRMSProp", use_locking)
        self.ms = self.parameters.clone("mean_square", "ones")
        self.moment = self.parameters.clone("moment", "zeros")
        self.mg = self.parameters.clone("mean_grad", "zeros") if centered else [None] * len(self.ms)

    def construct(self, gradients: Any) -> Any:
        settings = self.decay, self.momentum, self.epsilon
        for p, g, rate, square, moment, mean in self._steps(
            gradients, self.ms, self.moment, self.mg
        ):
            if self.centered:
                self.opt(p, mean, square, moment, g, rate, *settings)
            else:
                self.opt(p, square, moment, rate, g, *settings)
        return True
