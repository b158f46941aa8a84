"""Reductions and distinct elements, where PyTorch's results differ from ours in number or form."""

from __future__ import annotations

from typing import Any

import torch

from aclops.executor.observers import stands_in
from aclops.npu.adapters import waited_for
from aclops.npu.binding import binds, write
from aclops.npu.functions import F

binds("max")(lambda self: F.amax(self))
binds("min")(lambda self: F.amin(self))
binds("median")(lambda self: F.median(self))
binds("nanmedian")(lambda self: F.nanmedian(self))


def _truth(name: str) -> None:
    @binds(name, f"{name}.dim", f"{name}.dims")
    def kernel(self: Any, dim: Any = None, keepdim: bool = False) -> Any:
        # Unlike in other reductions, an empty list means no axis.
        result = F.ne(self, 0) if dim == [] else getattr(F, name)(self, dim, keepdim)
        return result.to(torch.uint8) if self.dtype is torch.uint8 else result

    @binds(f"{name}.all_out", f"{name}.out", f"{name}.dims_out")
    def into(*arguments: Any, out: Any) -> Any:
        if out.dtype not in (torch.bool, torch.uint8):
            raise RuntimeError(f"{name} needs an out of bool or uint8, but got {out.dtype}")
        return write(out, kernel(*arguments).bool())


_truth("all")
_truth("any")


@binds("count_nonzero.dim_IntList")
def _count_nonzero(self: Any, dim: Any) -> Any:
    return F.sum(self if self.dtype is torch.bool else F.ne(self, 0), dim)


@binds("linalg_vector_norm.out")
def _vector_norm_out(*arguments: Any, dtype: Any = None, out: Any) -> Any:
    """Unlike in a sum, `out` does not stand for `dtype`: the input may be complex."""
    return write(out, F.linalg_vector_norm(*arguments, dtype=dtype))


def _all_three(self: Any, results: Any, *wanted: bool) -> tuple[Any, ...]:
    """A result that was not asked for is empty."""
    found = iter(results if isinstance(results, tuple) else [results])
    return tuple(next(found) if asked else self.new_empty(0).long() for asked in (True, *wanted))


@binds("_unique2")
def unique(self: Any, sorted: bool = True, inverse: bool = False, counts: bool = False) -> Any:
    return _all_three(self, F.unique(self, sorted, inverse, counts), inverse, counts)


@binds("_unique")
def _unique_without_counts(self: Any, *options: bool) -> Any:
    return unique(self, *options)[:2]


@binds("unique_dim")
def _unique_dim(self: Any, dim: int, *options: bool) -> Any:
    return tuple(F.unique(self, True, True, True, dim))


@binds("unique_consecutive")
def _unique_consecutive(
    self: Any, inverse: bool = False, counts: bool = False, dim: int | None = None
) -> Any:
    if dim is not None:
        return _unique_dim_consecutive(self, dim)
    return _all_three(self, F.unique_consecutive(self, inverse, counts), inverse, counts)


@binds("unique_dim_consecutive")
def _unique_dim_consecutive(self: Any, dim: int, *options: bool) -> Any:
    """As on the CPU, all the results are given along an axis, whichever were asked for."""
    return tuple(F.unique_consecutive(self, True, True, dim))


@stands_in
def _integer_histc(self: Any, *settings: Any) -> Any:
    return _histc(self.double(), *settings).to(self.dtype)


@binds("histc")
def _histc(self: Any, bins: int = 100, min: Any = 0, max: Any = 0) -> Any:
    """The CPU refuses integers, but mixtures of experts pass them on every other device."""
    if not (self.is_floating_point() or self.is_complex() or self.dtype is torch.bool):
        return _integer_histc(self, bins, min, max)
    settings = self, bins, min, max
    return waited_for(F.histc, *settings) if min == max else F.histc(*settings)


def _running(name: str) -> None:
    @binds(f"_{name}_helper")
    def kernel(self: Any, values: Any, indices: Any, dim: int) -> None:
        getattr(F, name)(self, dim, out=(values, indices))


_running("cummax")
_running("cummin")
