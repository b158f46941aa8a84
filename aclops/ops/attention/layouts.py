"""What the axes of attention's tensors mean."""

from __future__ import annotations

from dataclasses import dataclass

from aclops.core.view import Shape, View

PLAIN = "BSH", "SBH", "BSND", "SBND", "BNSD", "TND"


def is_packed(input_layout: str) -> bool:
    return "T" in input_layout


@dataclass(frozen=True)
class Layout:
    name: str  # a letter for each axis
    sequences: int  # if they are packed

    def heads_first(self, view: View, heads: int) -> View:
        """As [B, N, S, D]."""
        if self.name.endswith("H"):
            view = view.split(2, heads, view.shape[2] // heads)
        axes = self.name.replace("H", "ND").replace("T", "S")
        view = view.permute([axes.index(axis) for axis in "BNSD" if axis in axes])
        if "B" in axes:
            return view
        return view.expand((self.sequences if is_packed(self.name) else 1, *view.shape))

    def shape(self, outer: Shape, size: int) -> Shape:
        """That of a tensor of [*outer, size] as [B, N, S, D]."""
        batch, heads, positions = outer
        lengths = batch, heads, positions, positions, size, heads * size
        return tuple(lengths["BNSTDH".index(axis)] for axis in self.name)

    @property
    def of_statistics(self) -> Layout:
        """That of some numbers for each query."""
        return Layout("TND" if is_packed(self.name) else "BNSD", self.sequences)
