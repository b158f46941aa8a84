"""Grouped products, for mixtures of experts."""

from __future__ import annotations

from itertools import pairwise
from typing import Any

import torch

from aclops.npu.custom.define import choice, composite, dtype_of, kernel, ops, require
from aclops.npu.custom.inferred import inferred
from aclops.npu.functions import F as DEVICE

_FACTORS = "bias scale offset antiquant_scale antiquant_offset per_token_scale"
_FLOAT32 = (None, 0, 6)  # the default of `dequant_dtype`, which is aclnn's number, and PyTorch's


def _lists(names: str) -> str:
    return ", ".join(f"Tensor[]? {name}=None" for name in names.split())


_OPERANDS = f"Tensor[] x, Tensor[] weight, *, {_lists(_FACTORS)}"
_SETTINGS = f"""{_lists("activation_input activation_quant_scale activation_quant_offset")},
    int? split_item=0, int? group_type=None, int? group_list_type=0, int? act_type=0"""


@inferred(
    f"""_npu_grouped_product({_OPERANDS}, Tensor? group_list=None, int split_item=3,
    int group_type=0, int group_list_type=0, ScalarType? output_dtype=None) -> Tensor[]"""
)
def _product(
    F: Any, *, x: Any, weight: Any, bias: Any, scale: Any, offset: Any, antiquant_scale: Any,
    antiquant_offset: Any, per_token_scale: Any, group_list: Any, split_item: int, group_type: int,
    group_list_type: int, output_dtype: Any,
) -> Any:  # fmt: skip
    factors = bias, scale, offset, antiquant_scale, antiquant_offset, per_token_scale
    settings = split_item, group_type, group_list_type, None, output_dtype
    return list(F.grouped_matmul(x, weight, *factors, group_list, *settings))


class _Differentiable(torch.autograd.Function):  # type: ignore[misc]
    """For one x of floats, and stacked weights or a list that cuts K."""

    @staticmethod
    def forward(context: Any, x: Any, weight: Any, bias: Any, groups: Any, settings: Any) -> Any:
        context.save_for_backward(x, weight, groups)
        context.settings = settings
        biases = None if bias is None else [bias]
        return ops._npu_grouped_product([x], [weight], bias=biases, group_list=groups, **settings)[
            0
        ]

    @staticmethod
    def backward(context: Any, *grads: Any) -> Any:
        (x, weight, groups), settings = context.saved_tensors, context.settings
        grad, (to_x, to_weight, to_bias, *_) = grads[0].to(x.dtype), context.needs_input_grad

        def product(left: Any, right: Any, group_type: int) -> Any:
            own = settings | {"group_type": group_type, "output_dtype": None}
            return _Differentiable.apply(left, right, None, groups, own)

        if settings["group_type"] == 2:
            found = (
                to_x and product(weight, grad.mT, 0).T,
                to_weight and product(x.T, grad, 0),
                False,
            )
        else:
            found = (
                to_x and product(grad, weight.mT, 0), to_weight and product(x.T, grad, 2),
                to_bias and product(grad.new_ones(1, len(grad)), grad, 2)[:, 0],
            )  # fmt: skip
        return *(None if each is False else each for each in found), None, None


def _stacked(tensors: Any, rank: int) -> Any:
    return tensors[0] if tensors[0].ndim > rank else torch.stack(tensors)


def _recorded(x: Any, weight: Any, factors: dict[str, Any], groups: Any, settings: Any) -> Any:
    """The products of floats, as autograd can follow them."""
    bias = factors.pop("bias")
    if any(factors.values()):
        raise NotImplementedError("the gradient of a quantised grouped product is not implemented")
    if groups is not None:
        require(len(x) == 1, f"group_list is set, so x must have one tensor, but has {len(x)}")
        right = weight[0] if settings["group_type"] == 2 else _stacked(weight, 2)
        added = _stacked(bias, 1) if bias else None
        return [_Differentiable.apply(x[0], right, added, groups, settings)]
    rights = weight[0] if weight[0].ndim == 3 else weight
    biases = (bias[0] if weight[0].ndim == 3 else bias) if bias else [None] * len(x)
    found = [
        torch.nn.functional.linear(left, right.T, added if added is None else added.to(left.dtype))
        .to(settings["output_dtype"] or left.dtype)
        for left, right, added in zip(x, rights, biases, strict=True)
    ]  # fmt: skip
    return [torch.cat(found)] if settings["split_item"] >= 2 else found


@composite(
    f"""npu_grouped_matmul({_OPERANDS}, Tensor? group_list=None, {_SETTINGS},
    int[]? tuning_config=None, int? output_dtype=None, int? x_dtype=None, int? weight_dtype=None,
    int? scale_dtype=None, int? per_token_scale_dtype=None) -> Tensor[]"""
)
def _grouped_matmul(
    *, x: Any, weight: Any, bias: Any, scale: Any, offset: Any, antiquant_scale: Any,
    antiquant_offset: Any, per_token_scale: Any, group_list: Any, split_item: Any, group_type: Any,
    group_list_type: Any, output_dtype: Any, tuning_config: Any,
) -> Any:  # fmt: skip
    """An output for each group of one x has to wait for `group_list`."""
    joins = choice("split_item", split_item or 0, {0: False, 1: False, 2: True, 3: True})
    require(x and weight, "x and weight must each have a tensor")
    require(group_type is not None, "group_type is None, but must be -1, 0 or 2")
    groups = group_list
    dtype = dtype_of(output_dtype) if isinstance(output_dtype, int) else output_dtype
    if dtype is None and scale:
        dtype = x[0].dtype
    given = bias, scale, offset, antiquant_scale, antiquant_offset, per_token_scale
    factors = dict(zip(_FACTORS.split(), given, strict=True))
    settings = {
        "split_item": (split_item or 0) if groups is None else 3, "output_dtype": dtype,
        "group_type": group_type, "group_list_type": group_list_type or 0,
    }  # fmt: skip
    if torch.is_grad_enabled() and torch._C._any_requires_grad(x, weight, bias or ()):
        found = _recorded(x, weight, factors, groups, settings)
    else:
        found = ops._npu_grouped_product(x, weight, **factors, group_list=groups, **settings)
    if joins or groups is None:
        return found
    if group_type == 2:
        return list(found[0].unbind())
    ends = (groups.cumsum(0) if group_list_type else groups).tolist()
    return [found[0][start:stop] for start, stop in pairwise([0, *ends])]


@composite(
    f"""npu_grouped_matmul.List({_OPERANDS}, int[]? group_list=None, {_SETTINGS},
    ScalarType? output_dtype=None) -> Tensor[]"""
)
def _with_list(group_list: Any, group_type: Any, **arguments: Any) -> Any:
    """For a `group_list` on the host."""
    for name in (
        "activation_input",
        "activation_quant_scale",
        "activation_quant_offset",
        "act_type",
    ):
        require(not arguments.pop(name), f"aclops does not support {name} of npu_grouped_matmul")
    device = arguments["x"][0].device if arguments["x"] else "npu"
    groups = torch.tensor(group_list, device=device) if group_list else None
    kind = (0 if group_list else -1) if group_type is None else group_type
    return _grouped_matmul(**arguments, group_list=groups, group_type=kind, tuning_config=None)


_ADDED = """Tensor x, Tensor weight, Tensor group_list, *, bool transpose_x=True,
    bool transpose_weight=False, int group_type=2, int? group_list_type=0"""


@kernel(f"npu_grouped_matmul_add_(Tensor(a!) self, {_ADDED}) -> Tensor(a!)", lambda self: self)
def _add_(self: Any, x: Any, weight: Any, group_list: Any, group_list_type: Any) -> Any:
    DEVICE.grouped_matmul_add(x, weight, group_list, self, group_list_type=group_list_type or 0)
    return self


@composite(f"npu_grouped_matmul_add(Tensor self, {_ADDED}) -> Tensor")
def _add(self: Any, x: Any, weight: Any, group_list: Any, group_list_type: Any) -> Any:
    given = self.clone(), x, weight, group_list
    return ops.npu_grouped_matmul_add_(*given, group_list_type=group_list_type)


@inferred(
    """npu_grouped_matmul_swiglu_quant(Tensor x, Tensor weight, Tensor group_list,
    Tensor weight_scale, Tensor x_scale, *, Tensor? bias=None, Tensor? offset=None)
    -> (Tensor, Tensor, Tensor)"""
)
def _swiglu_quant(
    F: Any, x: Any, weight: Any, group_list: Any, weight_scale: Any, x_scale: Any, bias: Any
) -> Any:
    given = [weight], [weight_scale], x_scale, group_list, None if bias is None else [bias]
    y, scale = F.grouped_matmul_swiglu_quant(x, *given, dequant_mode=1)
    return y, scale, scale.new_zeros(())


@inferred(
    """npu_grouped_matmul_swiglu_quant_v2(Tensor x, Tensor[] weight, Tensor[] weight_scale,
    Tensor x_scale, Tensor group_list, *, Tensor? smooth_scale=None,
    Tensor[]? weight_assist_matrix=None, Tensor? bias=None, int? dequant_mode=0,
    int? dequant_dtype=0, int? quant_mode=0, int? quant_dtype=1, int? group_list_type=0,
    int[]? tuning_config=None, int? x_dtype=None, int? weight_dtype=None,
    int? weight_scale_dtype=None, int? x_scale_dtype=None) -> (Tensor, Tensor)"""
)
def _swiglu_quant_v2(
    F: Any, *, x: Any, weight: Any, weight_scale: Any, x_scale: Any, group_list: Any,
    weight_assist_matrix: Any, dequant_mode: Any, dequant_dtype: Any, group_list_type: Any,
    tuning_config: Any,
) -> Any:  # fmt: skip
    require(dequant_dtype in _FLOAT32, f"dequant_dtype is {dequant_dtype}, but must be float32")
    return tuple(F.grouped_matmul_swiglu_quant(
        x, weight, weight_scale, x_scale, group_list, weight_assist_matrix, dequant_mode or 0,
        group_list_type or 0, tuning_config,
    ))  # fmt: skip


@inferred(
    """npu_grouped_matmul_finalize_routing(Tensor x, Tensor w, Tensor group_list, *,
    Tensor? scale=None, Tensor? bias=None, Tensor? offset=None, Tensor? pertoken_scale=None,
    Tensor? shared_input=None, Tensor? logit=None, Tensor? row_index=None, ScalarType? dtype=None,
    float? shared_input_weight=1.0, int? shared_input_offset=0, int? output_bs=0,
    int? group_list_type=1, int[]? tuning_config=None, int? x_dtype=None, int? w_dtype=None,
    int? scale_dtype=None, int? pertoken_scale_dtype=None) -> Tensor"""
)
def _finalize_routing(
    F: Any, *, x: Any, w: Any, group_list: Any, scale: Any, bias: Any, offset: Any,
    pertoken_scale: Any, shared_input: Any, logit: Any, row_index: Any, dtype: Any,
    shared_input_weight: Any, shared_input_offset: Any, output_bs: Any, group_list_type: Any,
    tuning_config: Any,
) -> Any:  # fmt: skip
    require(dtype in (None, torch.float32), f"dtype is {dtype}, but must be float32")
    return F.grouped_matmul_finalize_routing(
        x, w, group_list, scale, logit, row_index, bias=bias, offset=offset,
        pertoken_scale=pertoken_scale, shared_input=shared_input, output_bs=output_bs or 0,
        shared_input_weight=1.0 if shared_input_weight is None else shared_input_weight,
        shared_input_offset=shared_input_offset or 0,
        group_list_type=1 if group_list_type is None else group_list_type,
    )  # fmt: skip


@inferred(
    """npu_quant_grouped_matmul_dequant(Tensor x, Tensor quantized_weight, Tensor weight_scale,
    Tensor group_list, *, Tensor? bias=None, Tensor? x_scale=None, Tensor? x_offset=None,
    Tensor? smooth_scale=None, str? quant_mode='pertoken') -> Tensor"""
)
def _quantising(
    F: Any, x: Any, quantized_weight: Any, weight_scale: Any, group_list: Any, x_scale: Any,
    smooth_scale: Any, quant_mode: Any,
) -> Any:  # fmt: skip
    given = quantized_weight, weight_scale, group_list, x_scale, smooth_scale
    return F.quant_grouped_matmul_dequant(x, *given, quant_mode or "pertoken")
