"""RMS norms that quantise their results. As in torch_npu, one that is not wanted holds anything."""

from __future__ import annotations

from typing import Any

import torch

from aclops.npu.custom.define import kernel, require
from aclops.npu.custom.inferred import code_of, inferred, typed
from aclops.npu.functions import F

_MX = """Tensor gamma, *, Tensor? beta=None, float epsilon=1e-06, int scale_alg=0,
    str round_mode="rint", int dst_type=296"""


def _with_rstd(found: Any, x: Any, code: int) -> Any:
    """It is an empty vector, unless `x` needs a gradient."""
    y, *rest = found if isinstance(found, tuple) else [found]
    return typed(y, code), *rest, *[x.new_empty(0, dtype=torch.float32)] * (not x.requires_grad)


@inferred(
    """npu_rms_norm_quant(Tensor x, Tensor gamma, Tensor beta, Tensor scale, Tensor offset,
    float epsilon=1e-06, *, int? dst_dtype=None) -> Tensor""",
    differentiable=(),
)
def _rms_norm_quant(
    f: Any, x: Any, gamma: Any, beta: Any, scale: Any, offset: Any, epsilon: float, dst_dtype: Any
) -> Any:
    code = code_of(dst_dtype)
    return typed(f.rms_norm_quant(x, gamma, scale, offset, beta, epsilon, dst_type=code), code)


@inferred(
    """npu_rms_norm_quant_v2(Tensor x, Tensor gamma, Tensor scale, *, Tensor? offset=None,
    Tensor? beta=None, float epsilon=1e-06, bool div_mode=True, int? dst_dtype=None)
    -> (Tensor, Tensor)""",
    differentiable=(),
)
def _rms_norm_quant_v2(
    f: Any, x: Any, gamma: Any, scale: Any, offset: Any, beta: Any, epsilon: float, div_mode: bool,
    dst_dtype: Any,
) -> Any:  # fmt: skip
    settings = epsilon, div_mode, x.requires_grad, (code := code_of(dst_dtype))
    return _with_rstd(f.rms_norm_quant(x, gamma, scale, offset, beta, *settings), x, code)


@kernel(
    """_npu_quant_rms_norm(Tensor input, Tensor gamma, Tensor beta, Tensor scale, Tensor offset,
    Tensor(a!) output, float eps=1e-5) -> ()""",
    lambda: None,
)
def _quantised_rms_norm(
    input: Any, gamma: Any, beta: Any, scale: Any, offset: Any, output: Any, eps: float
) -> None:
    require(output.dtype is torch.int8, f"output has dtype {output.dtype}, but must have int8")
    F.rms_norm_quant(input, gamma, scale, offset, beta, eps, out=output)


@inferred(
    """npu_add_rms_norm_quant(Tensor x1, Tensor x2, Tensor gamma, Tensor scales1,
    Tensor? zero_points1, Tensor? beta=None, Tensor? scales2=None, Tensor? zero_points2=None, *,
    int axis=-1, float epsilon=1e-06, bool div_mode=True, int? dst_type=None)
    -> (Tensor, Tensor, Tensor)""",
    differentiable=(2,),
)
def _add_rms_norm_quant(
    f: Any, *, x1: Any, x2: Any, gamma: Any, scales1: Any, zero_points1: Any, beta: Any,
    scales2: Any, zero_points2: Any, axis: int, epsilon: float, div_mode: bool, dst_type: Any,
) -> Any:  # fmt: skip
    require(axis == -1, f"axis is {axis}, but must be -1")
    y1, *second, x_out = f.add_rms_norm_quant(
        x1, x2, gamma, scales1, zero_points1, beta, scales2, zero_points2, axis, epsilon, div_mode,
        code := code_of(dst_type),
    )  # fmt: skip
    return typed(y1, code), typed(second[0] if second else torch.empty_like(y1), code), x_out


@inferred(
    """npu_add_rms_norm_dynamic_quant(Tensor x1, Tensor x2, Tensor gamma, *,
    Tensor? smooth_scale1=None, Tensor? smooth_scale2=None, Tensor? beta=None, float epsilon=1e-6,
    bool[2]? output_mask=None, int? y_dtype=None) -> (Tensor, Tensor, Tensor, Tensor, Tensor)""",
    differentiable=(2,),
)
def _add_rms_norm_dynamic_quant(
    f: Any, x1: Any, x2: Any, gamma: Any, smooth_scale1: Any, smooth_scale2: Any, beta: Any,
    epsilon: float, output_mask: Any, y_dtype: Any,
) -> Any:  # fmt: skip
    settings = beta, epsilon, output_mask, (code := code_of(y_dtype))
    found = f.add_rms_norm_dynamic_quant(x1, x2, gamma, smooth_scale1, smooth_scale2, *settings)
    if len(found) == 3:
        y, x_out, scale = found
        order = -1 if output_mask and not output_mask[0] else 1
        found = *(y, y.new_empty(()))[::order], x_out, *(scale, scale.new_empty(()))[::order]
    return typed(found[0], code), typed(found[1], code), *found[2:]


@inferred(
    f"npu_rms_norm_dynamic_mx_quant(Tensor x, {_MX}) -> (Tensor, Tensor, Tensor)", differentiable=()
)
def _rms_norm_mx_quant(
    f: Any, x: Any, gamma: Any, beta: Any, epsilon: float, scale_alg: int, round_mode: str,
    dst_type: int,
) -> Any:  # fmt: skip
    settings = epsilon, scale_alg, round_mode, (code := code_of(dst_type)), x.requires_grad
    return _with_rstd(f.rms_norm_dynamic_mx_quant(x, gamma, beta, *settings), x, code)


@inferred(
    f"""npu_add_rms_norm_dynamic_mx_quant(Tensor x1, Tensor x2, {_MX})
    -> (Tensor, Tensor, Tensor, Tensor)""",
    differentiable=(1,),
)
def _add_rms_norm_mx_quant(
    f: Any, x1: Any, x2: Any, gamma: Any, beta: Any, epsilon: float, scale_alg: int,
    round_mode: str, dst_type: int,
) -> Any:  # fmt: skip
    settings = epsilon, scale_alg, round_mode, (code := code_of(dst_type)), x1.requires_grad
    return _with_rstd(f.add_rms_norm_dynamic_mx_quant(x1, x2, gamma, beta, *settings), x1, code)
