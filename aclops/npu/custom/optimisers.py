"""Steps of Adam, which update the three tensors passed as `out`."""

from __future__ import annotations

from typing import Any

import torch

from aclops.npu.custom.define import kernel
from aclops.npu.functions import F

_POWERS = "Scalar beta1_power, Scalar beta2_power, Scalar lr"
_STEP = "Scalar beta1, Scalar beta2, Scalar epsilon, Tensor grad"
_STATE = """*, Tensor(a!) var, Tensor(b!) m, Tensor(c!) v)
    -> (Tensor(a!), Tensor(b!), Tensor(c!))"""


@kernel(
    f"npu_apply_adam.out({_POWERS}, {_STEP}, bool? use_locking, bool? use_nesterov, {_STATE}",
    lambda var, m, v: (var, m, v),
)
def _adam(
    *, beta1_power: float, beta2_power: float, lr: float, beta1: float, beta2: float,
    epsilon: float, grad: Any, use_locking: Any, use_nesterov: Any, var: Any, m: Any, v: Any,
) -> Any:  # fmt: skip
    """A stream runs one step at a time, which is all that `use_locking` asks."""
    settings = beta1_power, beta2_power, lr, beta1, beta2, epsilon
    F.apply_adam(var, m, v, grad, *settings, nesterov=bool(use_nesterov))
    return var, m, v


@kernel(
    f"""npu_apply_adam_w.out({_POWERS}, Scalar weight_decay, {_STEP}, Tensor? max_grad_norm,
    bool? amsgrad, bool? maximize, {_STATE}""",
    lambda var, m, v: (var, m, v),
)
def _adam_w(
    *, beta1_power: float, beta2_power: float, lr: float, weight_decay: float, beta1: float,
    beta2: float, epsilon: float, grad: Any, amsgrad: Any, maximize: Any, var: Any, m: Any, v: Any,
) -> Any:  # fmt: skip
    numbers = beta1_power, beta2_power, lr, weight_decay, beta1, beta2, epsilon
    settings = torch.tensor(numbers, dtype=var.dtype, device=var.device).split(1)
    F.apply_adam_w(var, m, v, *settings, grad, None, bool(amsgrad), bool(maximize))
    return var, m, v


@kernel(
    f"""npu_bert_apply_adam.out(Scalar lr, {_STEP}, Scalar max_grad_norm, Scalar global_grad_norm,
    Scalar weight_decay, Scalar? step_size=None, int adam_mode=0, {_STATE}""",
    lambda var, m, v: (var, m, v),
)
def _bert_adam(
    *, lr: float, beta1: float, beta2: float, epsilon: float, grad: Any, max_grad_norm: float,
    global_grad_norm: float, weight_decay: float, var: Any, m: Any, v: Any,
) -> Any:  # fmt: skip
    """AdamW without the correction of the moments' bias, after clipping by the global norm."""
    if 0 < max_grad_norm < global_grad_norm:
        grad = grad * (max_grad_norm / global_grad_norm)
    return _adam_w(
        beta1_power=0, beta2_power=0, lr=lr, weight_decay=weight_decay, beta1=beta1, beta2=beta2,
        epsilon=epsilon, grad=grad, amsgrad=False, maximize=False, var=var, m=m, v=v,
    )  # fmt: skip
