"""Random operators. Each call draws its seed from the generator."""

from __future__ import annotations

import math
from typing import Any

import torch

from aclops.core.status import invalid
from aclops.npu.aten.creation import dtype_or
from aclops.npu.aten.storage import empty
from aclops.npu.binding import binds
from aclops.npu.functions import F


@binds("normal_")
def normal_(self: Any, mean: float = 0.0, std: float = 1.0, *, generator: Any = None) -> Any:
    F.normal(mean, std, self.shape, dtype=self.dtype, generator=generator, out=self)
    return self


@binds("normal.float_float")
def _normal(mean: float, std: float, size: Any, *, generator: Any = None, **options: Any) -> Any:
    dtype = dtype_or(torch.get_default_dtype(), **options)
    return F.normal(mean, std, size, dtype=dtype, generator=generator)


@binds("randn", "randn.generator")
def _randn(size: Any, *, generator: Any = None, **options: Any) -> Any:
    return normal_(empty(size, **options), generator=generator)


@binds("rand", "rand.generator")
def _rand(size: Any, *, generator: Any = None, **options: Any) -> Any:
    F.uniform(out := empty(size, **options), generator=generator, out=out)
    return out


@binds("randperm", "randperm.generator")
def randperm(n: int, *, generator: Any = None, **options: Any) -> Any:
    return F.randperm(n, dtype=dtype_or(torch.int64, **options), generator=generator)


@binds("randperm.generator_out")
def _randperm_out(n: int, *, generator: Any = None, out: Any) -> Any:
    result = randperm(n, generator=generator, dtype=out.dtype)
    return out.resize_(n).copy_(result)


def _wide(self: Any) -> Any:
    """Room for draws that are rounded to the dtype of `self` only at the end."""
    return self.new_empty(self.shape, dtype=torch.promote_types(self.dtype, torch.float32))


@binds("log_normal_")
def _log_normal_(self: Any, mean: float = 1.0, std: float = 2.0, *, generator: Any = None) -> Any:
    if not (std > 0 and self.is_floating_point()):
        raise invalid(f"std is {std} for {self.dtype}, but must be positive, for floats")
    F.exp(normal_(_wide(self), mean, std, generator=generator), out=self)
    return self


@binds("cauchy_")
def _cauchy_(self: Any, median: float = 0.0, sigma: float = 1.0, *, generator: Any = None) -> Any:
    if not (sigma > 0 and self.is_floating_point()):
        raise invalid(f"sigma is {sigma} for {self.dtype}, but must be positive, for floats")
    angles = F.uniform(_wide(self), -math.pi / 2, math.pi / 2, generator=generator)
    F.add(median, F.tan(angles), alpha=sigma, out=self)
    return self


@binds("geometric_")
def _geometric_(self: Any, p: float, *, generator: Any = None) -> Any:
    if not 0 < p < 1 or self.is_complex() or self.dtype is torch.bool:
        raise invalid(f"p is {p} for {self.dtype}, but must be between 0 and 1, for real numbers")
    return self.copy_(F.ceil(F.exponential(_wide(self), -math.log1p(-p), generator=generator)))


@binds("_standard_gamma")
def _standard_gamma(self: Any, generator: Any = None) -> Any:
    return F.random_gamma(self, self.new_ones(()), generator=generator)
