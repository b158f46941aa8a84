"""Optimizer, the base class: groups of Parameters, learning rates, weight decay and loss scale."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from typing import Any

from aclops.mindspore.api.dtype import float32, int32
from aclops.mindspore.api.functions import table as F
from aclops.mindspore.api.nn.cell import Cell
from aclops.mindspore.api.parameter import Parameter, ParameterTuple
from aclops.mindspore.api.tensor import Tensor
from aclops.mindspore.framework import attributes as check
from aclops.mindspore.framework.errors import described, naming

__all__ = ["Optimizer"]

not_negative = check.within(check.number, 0, ends="[)")
_KEYS = "params", "lr", "weight_decay", "grad_centralization", "order_params"


class _Listed(Cell):
    """A learning rate for each step. The last one stays."""

    def __init__(self, rates: Any, name: str) -> None:
        super().__init__()
        self.learning_rate = Parameter(rates, name)

    def construct(self, global_step: Any) -> Any:
        return self.learning_rate.take(global_step)


def _rate(value: Any, name: str) -> Any:
    """A Parameter, or a Cell of the step."""
    if isinstance(value, Cell):
        return value
    if isinstance(value, Tensor | Iterable):
        rates = Tensor(value if isinstance(value, Tensor) else list(value), float32)
        if rates.ndim > 1 or not rates.size:
            raise ValueError(f"{name} has shape {rates.shape}, but must be a number or a vector")
        return _Listed(rates, name) if rates.ndim else Parameter(rates, name)
    return Parameter(Tensor(not_negative(value, name), float32), name)


def _decay(value: Any) -> Any:
    return value if isinstance(value, Cell) else not_negative(value, "weight_decay")


class Optimizer(Cell):
    """`parameters` are Parameters, or dicts of "params" with their own "lr", "weight_decay" or
    "grad_centralization". Without groups, names with "beta" or "gamma" have no weight decay."""

    def __init__(
        self, learning_rate: Any, parameters: Any, weight_decay: Any = 0.0, loss_scale: float = 1.0
    ) -> None:
        super().__init__(auto_prefix=False)
        with naming(self.cls_name):
            self.loss_scale = check.within(check.number, 0, ends="()")(loss_scale, "loss_scale")
            if not (given := list(parameters)):
                raise ValueError("there are no parameters")
            self.is_group = isinstance(given[0], dict)
            self.is_group_lr = self.is_group and any("lr" in group for group in given)
            self.weight_decay, rate = _decay(weight_decay), _rate(learning_rate, "learning_rate")
            rows = list(self._rows(given if self.is_group else [{"params": given}], rate))
        self.global_step = Parameter(Tensor([0], int32), "global_step")
        parameters, rates, self._decays, self._centralised = zip(*rows, strict=True)
        self.parameters = ParameterTuple(parameters)
        self.learning_rate = rates if self.is_group_lr else rate
        self.dynamic_lr = any(isinstance(each, Cell) for each in rates)
        self._counts_steps = self.dynamic_lr or any(isinstance(d, Cell) for d in self._decays)

    def _rows(self, groups: list[Any], default: Any) -> Iterator[tuple[Any, ...]]:
        """Each Parameter with its rate, its decay, and whether its gradient is centred."""
        rows, order = {}, None
        for k, group in enumerate(groups):
            if not isinstance(group, dict) or not group.keys() <= set(_KEYS):
                raise ValueError(f"a group must be a dict with keys among {', '.join(_KEYS)}")
            if "order_params" in group:
                order = list(group["order_params"])
                continue
            rate = _rate(group["lr"], f"learning_rate_group_{k}") if "lr" in group else default
            decay = _decay(group.get("weight_decay", self.weight_decay))
            for parameter in ParameterTuple(group.get("params", ())):
                if id(parameter) in rows:
                    raise ValueError(f"{parameter.name} is listed twice")
                own = decay if self.is_group or self._decays_by_default(parameter) else 0.0
                rows[id(parameter)] = parameter, rate, own, group.get("grad_centralization", False)
        if order is not None and sorted(map(id, order)) != sorted(rows):
            raise ValueError("order_params must have each Parameter of the groups once")
        return (rows[key] for key in (rows if order is None else map(id, order)))

    def _decays_by_default(self, parameter: Parameter) -> bool:
        return "beta" not in parameter.name and "gamma" not in parameter.name

    def _now(self, value: Any) -> Any:
        return value(self.global_step).reshape(()) if isinstance(value, Cell) else value

    def _each_now(self, values: Any) -> tuple[Any, ...]:
        known = {key: self._now(v) for key, v in {id(v): v for v in values}.items()}
        return tuple(known[id(value)] for value in values)

    def get_lr(self) -> Any:
        """That of this step, or a tuple for groups. A rate that changes then moves to the next."""
        rates = (self._each_now if self.is_group_lr else self._now)(self.learning_rate)
        if self._counts_steps:
            F.assign_add(self.global_step, 1)
        return rates

    def get_lr_parameter(self, param: Any) -> Any:
        if isinstance(param, list):
            return list(map(self.get_lr_parameter, param))
        if id(param) not in (ids := list(map(id, self.parameters))):
            raise ValueError(f"For {self.cls_name!r}: {param!r} is not among its parameters")
        return self.learning_rate[ids.index(id(param))] if self.is_group_lr else self.learning_rate

    def get_weight_decay(self) -> Any:
        return self._each_now(self._decays) if self.is_group else self._now(self.weight_decay)

    def flatten_gradients(self, gradients: Any) -> Any:
        """The gradients, which must be one for each Parameter."""
        if not isinstance(gradients, tuple | list) or len(gradients) != len(self.parameters):
            raise ValueError(
                f"For {self.cls_name!r}: it has {len(self.parameters)} parameters, but the "
                f"gradients are {described(gradients)}"
            )
        return gradients

    def decay_weight(self, gradients: Any) -> Any:
        rows = zip(gradients, self.parameters, self._each_now(self._decays), strict=True)
        return tuple(
            g + (p * (decay * self.loss_scale)).astype(g.dtype, copy=False)
            if isinstance(decay, Tensor) or decay
            else g
            for g, p, decay in rows
        )

    def gradients_centralization(self, gradients: Any) -> Any:
        return tuple(
            g - g.mean(tuple(range(1, g.ndim)), True) if flag and g.ndim > 1 else g
            for g, flag in zip(gradients, self._centralised, strict=True)
        )

    def scale_grad(self, gradients: Any) -> Any:
        if self.loss_scale == 1:
            return gradients
        return tuple(gradient * (1 / self.loss_scale) for gradient in gradients)

    def _steps(self, gradients: Any, *states: Any, decays: bool = True) -> Any:
        """For each Parameter: itself, its gradient, its learning rate and its states."""
        gradients = self.flatten_gradients(gradients)
        gradients = self.decay_weight(gradients) if decays else gradients
        gradients, rates = self.scale_grad(self.gradients_centralization(gradients)), self.get_lr()
        rates = rates if self.is_group_lr else [rates] * len(gradients)
        return zip(self.parameters, gradients, rates, *states, strict=True)
