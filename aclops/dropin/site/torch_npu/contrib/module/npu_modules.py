"""Dropout layers."""

from typing import Any

import torch


class DropoutWithByteMask(torch.nn.Dropout):  # type: ignore[misc]
    """Plain dropout, whose mask has a byte for each element here too."""


class NpuDropPath(torch.nn.Module):  # type: ignore[misc]
    """Stochastic depth: in training, it drops whole samples and scales the others."""

    def __init__(self, drop_prob: float | None = None) -> None:
        super().__init__()
        self.drop_prob = drop_prob

    def forward(self, x: Any) -> Any:
        if not (self.training and self.drop_prob):
            return x
        ones = x.new_ones((len(x), *[1] * (x.ndim - 1)))
        return x * torch.dropout(ones, self.drop_prob, True)
