"""`torch.autocast("npu")`: which operators run in 16 bits, in float32, or in their widest dtype."""

from __future__ import annotations

import threading
from collections.abc import Callable
from typing import Any

import torch

from aclops.npu import state
from aclops.npu.binding import library, overload

_KEY = "AutocastPrivateUse1"
_KEYS = torch.DispatchKeySet(torch.DispatchKey.AutocastPrivateUse1)
_CASTABLE = (torch.float32, torch.float16, torch.bfloat16)

# Products, which accumulate in float32.
_LOWER = """
    _convolution addbmm addmm addmv addr baddbmm bmm chain_matmul conv1d conv1d.padding conv2d
    conv2d.padding conv3d conv3d.padding conv_tbc conv_transpose1d conv_transpose2d.input
    conv_transpose3d.input convolution einsum gru.data gru.input gru_cell linalg_multi_dot
    linalg_vecdot linear lstm.data lstm.input lstm_cell matmul mm mv prelu rnn_relu.data
    rnn_relu.input rnn_relu_cell rnn_tanh.data rnn_tanh.input rnn_tanh_cell
    scaled_dot_product_attention _native_multi_head_attention _transformer_encoder_layer_fwd
"""
# Their results need float32's range or precision.
_FLOAT32 = """
    acos asin binary_cross_entropy binary_cross_entropy_with_logits cdist cosh cosine_embedding_loss
    cosine_similarity ctc_loss.IntList ctc_loss.Tensor dist erfinv exp expm1 frobenius_norm.dim
    group_norm hinge_embedding_loss huber_loss kl_div l1_loss layer_norm log log10 log1p log2
    logsumexp margin_ranking_loss mse_loss multi_margin_loss multilabel_margin_loss
    native_layer_norm nll_loss nll_loss2d nuclear_norm nuclear_norm.dim pdist poisson_nll_loss
    pow.Scalar pow.Tensor_Scalar pow.Tensor_Tensor reciprocal renorm rms_norm rsqrt sinh
    smooth_l1_loss soft_margin_loss softplus tan triplet_margin_loss
"""
# Likewise, unless the caller names a dtype.
_FLOAT32_BY_DEFAULT = """
    cumprod cumsum linalg_matrix_norm linalg_matrix_norm.str_ord linalg_vector_norm log_softmax.int
    norm.Scalar norm.ScalarOpt_dim prod prod.dim_int softmax.int sum sum.dim_IntList
"""
# Their tensors must have one dtype.
_WIDEST = """
    addcdiv addcmul atan2 bilinear cross dot grid_sampler index_put linalg_cross scatter_add
    tensordot vdot
"""


class _Thread(threading.local):
    def __init__(self) -> None:
        self.casts: dict[tuple[Any, ...], tuple[Any, int, Any]] = {}  # weight, version and cast


_thread, _clear_theirs = _Thread(), torch.clear_autocast_cache


def _clear_cache() -> None:
    """PyTorch calls it at the end of the outermost `autocast` block."""
    _thread.casts.clear()
    _clear_theirs()


def _cached(weight: Any, dtype: Any) -> Any:
    """Unlike PyTorch's cache, it sees updates in place, and keeps streams and graphs apart."""
    stream = state.current_stream(state.device_of(weight.device))
    if stream._capture is not None:
        return weight.to(dtype)
    key = id(weight), dtype, stream, torch.is_grad_enabled(), torch.is_inference_mode_enabled()
    if key not in _thread.casts or _thread.casts[key][1] != weight._version:
        _thread.casts[key] = weight, weight._version, weight.to(dtype)
    return _thread.casts[key][2]


def _is_weight(value: Any) -> bool:
    is_plain = type(value) in (torch.Tensor, torch.nn.Parameter) and not value.is_inference()
    is_plain = is_plain and not (value._is_view() or torch._C._len_torch_dispatch_stack())
    return is_plain and value.dtype is torch.float32 and value.requires_grad and value.is_leaf


def _is_castable(value: Any) -> bool:
    return (
        isinstance(value, torch.Tensor) and value.dtype in _CASTABLE and value.device.type == "npu"
    )


def _cast(value: Any, dtype: Any) -> Any:
    if isinstance(value, list):
        return [_cast(entry, dtype) for entry in value]
    if not _is_castable(value) or value.dtype is dtype:
        return value
    is_kept = torch.is_autocast_cache_enabled() and _is_weight(value)
    return _cached(value, dtype) if is_kept else value.to(dtype)


def _float32_by_default(args: Any, kwargs: Any) -> Any:
    is_named = any(isinstance(value, torch.dtype) for value in (*args, *kwargs.values()))
    return None if is_named else torch.float32


def _widest(args: Any, kwargs: Any) -> Any:
    return torch.float32 if len({a.dtype for a in args if _is_castable(a)}) > 1 else None


def _register(name: str, choose: Callable[[Any, Any], Any]) -> None:
    op = overload(name)

    def cast_and_run(*args: Any, **kwargs: Any) -> Any:
        dtype = choose(args, kwargs)
        with torch._C._ExcludeDispatchKeyGuard(_KEYS):
            return op(*(_cast(list(args), dtype) if dtype else args), **kwargs)

    library().impl(op, cast_and_run, _KEY)


_POLICIES: dict[str, Callable[[Any, Any], Any]] = {
    _LOWER: lambda args, kwargs: torch.get_autocast_dtype("npu"),
    _FLOAT32: lambda args, kwargs: torch.float32,
    _FLOAT32_BY_DEFAULT: _float32_by_default,
    _WIDEST: _widest,
}
torch.clear_autocast_cache = _clear_cache
library("_").fallback(torch.library.fallthrough_kernel, _KEY)
for _names, _choose in _POLICIES.items():
    for _name in _names.split():
        _register(_name, _choose)
