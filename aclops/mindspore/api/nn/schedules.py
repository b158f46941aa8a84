"""Learning rates that change: Cells of the step, and functions that list one for each step."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any

from aclops.mindspore.api.dtype import float32
from aclops.mindspore.api.functions import table as F
from aclops.mindspore.api.nn.cell import Cell
from aclops.mindspore.framework import attributes as check

__all__ = [
    "CosineDecayLR", "ExponentialDecayLR", "InverseDecayLR", "LearningRateSchedule",
    "NaturalExpDecayLR", "PolynomialDecayLR", "WarmUpLR", "cosine_decay_lr", "exponential_decay_lr",
    "inverse_decay_lr", "natural_exp_decay_lr", "piecewise_constant_lr", "polynomial_decay_lr",
    "warmup_lr",
]  # fmt: skip


class LearningRateSchedule(Cell):
    """A subclass's `construct(global_step)` gives the rate."""


class _Decay(LearningRateSchedule):
    def __init__(
        self, learning_rate: float, decay_rate: float, decay_steps: int, is_stair: bool = False
    ) -> None:
        super().__init__()
        self.learning_rate, self.decay_rate, self.is_stair = learning_rate, decay_rate, is_stair
        self.decay_steps = check.positive(decay_steps, "decay_steps")

    def _periods(self, global_step: Any) -> Any:
        periods = global_step.astype(float32) / self.decay_steps
        return F.floor(periods) if self.is_stair else periods


class ExponentialDecayLR(_Decay):
    def construct(self, global_step: Any) -> Any:
        return self.learning_rate * self.decay_rate ** self._periods(global_step)


class NaturalExpDecayLR(_Decay):
    """As in MindSpore, it decays with the steps, and `decay_steps` is only a stair's width."""

    def construct(self, global_step: Any) -> Any:
        steps = self._periods(global_step) * self.decay_steps
        return self.learning_rate * F.exp(-self.decay_rate * steps)


class InverseDecayLR(_Decay):
    def construct(self, global_step: Any) -> Any:
        return self.learning_rate / (1 + self.decay_rate * self._periods(global_step))


def _progress(global_step: Any, steps: int) -> Any:
    return F.minimum(global_step.astype(float32) / steps, 1.0)


class CosineDecayLR(LearningRateSchedule):
    def __init__(self, min_lr: float, max_lr: float, decay_steps: int) -> None:
        super().__init__()
        self.min_lr, self.max_lr = min_lr, max_lr
        self.decay_steps = check.positive(decay_steps, "decay_steps")

    def construct(self, global_step: Any) -> Any:
        wave = 1 + F.cos(math.pi * _progress(global_step, self.decay_steps))
        return self.min_lr + 0.5 * (self.max_lr - self.min_lr) * wave


class PolynomialDecayLR(LearningRateSchedule):
    def __init__(
        self, learning_rate: float, end_learning_rate: float, decay_steps: int, power: float,
        update_decay_steps: bool = False,
    ) -> None:  # fmt: skip
        super().__init__()
        self.learning_rate, self.end_learning_rate = learning_rate, end_learning_rate
        self.decay_steps = check.positive(decay_steps, "decay_steps")
        self.power, self.update_decay_steps = power, update_decay_steps

    def construct(self, global_step: Any) -> Any:
        done = _progress(global_step, self.decay_steps)
        if self.update_decay_steps:
            periods = global_step.astype(float32) / self.decay_steps
            done = periods / F.maximum(F.ceil(periods), 1.0)
        span = self.learning_rate - self.end_learning_rate
        return span * (1 - done) ** self.power + self.end_learning_rate


class WarmUpLR(LearningRateSchedule):
    def __init__(self, learning_rate: float, warmup_steps: int) -> None:
        super().__init__()
        self.learning_rate = learning_rate
        self.warmup_steps = check.positive(warmup_steps, "warmup_steps")

    def construct(self, global_step: Any) -> Any:
        return self.learning_rate * _progress(global_step, self.warmup_steps)


def _epochs(total_step: int, step_per_epoch: int) -> list[int]:
    length = check.positive(step_per_epoch, "step_per_epoch")
    return [step // length for step in range(check.positive(total_step, "total_step"))]


def _periods(total_step: int, step_per_epoch: int, decay_epoch: int, is_stair: bool) -> list[float]:
    check.positive(decay_epoch, "decay_epoch")
    epochs = _epochs(total_step, step_per_epoch)
    return [epoch // decay_epoch if is_stair else epoch / decay_epoch for epoch in epochs]


def piecewise_constant_lr(milestone: Sequence[int], learning_rates: Sequence[float]) -> list[float]:
    """Each rate holds until its milestone."""
    rates: list[float] = []
    for end, rate in zip(milestone, learning_rates, strict=True):
        if end <= len(rates):
            raise check.wrong_value("milestone", milestone, "positive and rising")
        rates += [rate] * (end - len(rates))
    return rates


def exponential_decay_lr(
    learning_rate: float, decay_rate: float, total_step: int, step_per_epoch: int,
    decay_epoch: int, is_stair: bool = False,
) -> list[float]:  # fmt: skip
    periods = _periods(total_step, step_per_epoch, decay_epoch, is_stair)
    return [learning_rate * decay_rate**p for p in periods]


def natural_exp_decay_lr(
    learning_rate: float, decay_rate: float, total_step: int, step_per_epoch: int,
    decay_epoch: int, is_stair: bool = False,
) -> list[float]:  # fmt: skip
    periods = _periods(total_step, step_per_epoch, decay_epoch, is_stair)
    return [learning_rate * math.exp(-decay_rate * p * decay_epoch) for p in periods]


def inverse_decay_lr(
    learning_rate: float, decay_rate: float, total_step: int, step_per_epoch: int,
    decay_epoch: int, is_stair: bool = False,
) -> list[float]:  # fmt: skip
    periods = _periods(total_step, step_per_epoch, decay_epoch, is_stair)
    return [learning_rate / (1 + decay_rate * p) for p in periods]


def cosine_decay_lr(
    min_lr: float, max_lr: float, total_step: int, step_per_epoch: int, decay_epoch: int
) -> list[float]:
    periods = _periods(total_step, step_per_epoch, decay_epoch, False)
    return [min_lr + 0.5 * (max_lr - min_lr) * (1 + math.cos(math.pi * min(p, 1))) for p in periods]


def polynomial_decay_lr(
    learning_rate: float, end_learning_rate: float, total_step: int, step_per_epoch: int,
    decay_epoch: int, power: float, update_decay_epoch: bool = False,
) -> list[float]:  # fmt: skip
    periods = _periods(total_step, step_per_epoch, decay_epoch, False)
    done = [p / max(math.ceil(p), 1) if update_decay_epoch else min(p, 1) for p in periods]
    span = learning_rate - end_learning_rate
    return [span * (1 - part) ** power + end_learning_rate for part in done]


def warmup_lr(
    learning_rate: float, total_step: int, step_per_epoch: int, warmup_epoch: int
) -> list[float]:
    periods = _periods(total_step, step_per_epoch, warmup_epoch, False)
    return [learning_rate * min(p, 1) for p in periods]
