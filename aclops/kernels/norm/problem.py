"""The operands of layer, RMS, group and batch norm, and of their gradients.

Tensors have the engine's four axes, one dtype and any strides. Parameters and statistics are
contiguous, in the compute type, and have four axes too. An output may be the same as an input.
"""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass

from aclops.codegen.dsl import Value, View


@dataclass(frozen=True)
class Problem:
    input: View
    weight: View
    # Whether the parameters vary along a run. Then a set is one run.
    by_element: bool
    # The statistics. RMS norm has no mean.
    mean: View | None
    rstd: View | None

    @property
    def count(self) -> int:
        """The elements in a set."""
        return self.input.shape[2] * self.input.shape[3]

    @property
    def sets(self) -> int:
        return self.input.shape[0] * self.input.shape[1]

    @property
    def tensors(self) -> list[View | None]:
        return [self.input]


@dataclass(frozen=True)
class Forward(Problem):
    """The statistics are outputs, and each is optional."""

    bias: View | None  # None for RMS norm, which does not subtract the mean either
    eps: View
    out: View
    variance: View | None = None
    activation: Callable[[Value], Value] | None = None
    # If given, `input + addend` is stored in `summed`, which may be `out`, and is normalised.
    addend: View | None = None
    summed: View | None = None

    @property
    def tensors(self) -> list[View | None]:
        return [self.input, self.addend, self.summed, self.out]


@dataclass(frozen=True)
class Backward(Problem):
    """The statistics are inputs. Each gradient is optional."""

    rstd: View
    grad: View
    grad_input: View | None
    grad_weight: View | None
    grad_bias: View | None

    @property
    def tensors(self) -> list[View | None]:
        return [self.input, self.grad, self.grad_input]
