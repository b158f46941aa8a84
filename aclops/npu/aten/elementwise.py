"""Element-wise operators whose names differ from ours, or that take a few of ours."""

from __future__ import annotations

import math
from typing import Any

import torch

from aclops.core.status import invalid
from aclops.npu.binding import binds
from aclops.npu.declared import bind_as
from aclops.npu.functions import F

for _ours, _theirs in (("bitwise_left_shift", "lshift"), ("bitwise_right_shift", "rshift")):
    bind_as(_ours, *(f"__{i}{_theirs}__.{k}" for i in ("", "i") for k in ("Scalar", "Tensor")))
bind_as("conj", "_conj_physical", "conj_physical_")
bind_as("i0e", "special_i0e")
bind_as("i1e", "special_i1e")
bind_as("logit_grad", "logit_backward")
bind_as("isin", "isin.Tensor_Scalar", test_element="test_elements")
bind_as("isin", "isin.Scalar_Tensor", element="elements")


@binds("conj_physical.out")
def _conj_physical_out(self: Any, *, out: Any) -> Any:
    return out.resize_(self.shape).copy_(torch.conj_physical(self))


@binds("equal")
def _equal(self: Any, other: Any) -> bool:
    return self.shape == other.shape and bool(F.equal(self, other).item())


@binds("isnan")
def isnan(self: Any) -> Any:
    return F.ne(self, self)


@binds("sgn")
def _sgn(self: Any) -> Any:
    if not self.is_complex():
        return F.sign(self)
    return F.where(F.eq(self, 0), 0, F.div(self, F.abs(self)))


@binds("fmax")
def _fmax(self: Any, other: Any) -> Any:
    return F.where(isnan(self), other, F.where(isnan(other), self, F.maximum(self, other)))


@binds("fmin")
def _fmin(self: Any, other: Any) -> Any:
    return F.where(isnan(self), other, F.where(isnan(other), self, F.minimum(self, other)))


@binds("copysign.Tensor")
def _copysign(self: Any, other: Any) -> Any:
    dtype = torch.result_type(self, other)
    size = F.abs(self.to(dtype if dtype.is_floating_point else torch.get_default_dtype()))
    is_tensor = isinstance(other, torch.Tensor)
    signs = other if is_tensor else size.new_full((), math.copysign(1, other))
    return F.where(F.signbit(signs), F.neg(size), size)


@binds("heaviside")
def _heaviside(self: Any, values: Any) -> Any:
    if self.dtype != values.dtype:
        raise invalid(f"the dtypes must be equal, but are {self.dtype} and {values.dtype}")
    return F.where(F.eq(self, 0), values, F.cast(F.gt(self, 0), self.dtype))


@binds("_assert_async", "_assert_async.msg")
def _assert_async(self: Any, message: str = "") -> None:
    if not self.is_nonzero():
        raise RuntimeError(message or "Expected Tensor with single nonzero value, but got zero")
