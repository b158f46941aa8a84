"""Typical arguments for the operators, for `python -m aclops warm`."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from aclops.ops.declare import REQUIRED, Operator, Parameter

COMMON = frozenset(
    """
    abs add addmm amax argmax avg_pool2d adaptive_avg_pool2d batch_norm bmm cast cat clamp conv2d
    conv_tbc copy cos cosh cross_entropy cumsum div dropout embedding eq exp fill gather gelu
    index_select layer_norm linear log log_softmax masked_fill matmul max_pool2d maximum mean mm
    mse_loss mul neg pad permute pow relu rms_norm rsqrt scaled_dot_product_attention sigmoid silu
    sin softmax sort sqrt sub sum tanh topk var where
    """.split()  # noqa: SIM905
)

_MATRIX, _IMAGE, _ROW, _SIGNAL = (256, 512), (2, 64, 28, 28), (512,), (256, 4, 64)
_HEADS, _TAPS = (1, 8, 256, 64), (3, 64, 64)
_LABELS = np.zeros(256, np.int64)
_PRODUCTS = [((n, 512), (512, 512)) for n in (1, 8, 256)] + [((32, 64), (64, 64))]
_CONVOLUTIONS = [(_IMAGE, (64, 64, k, k), (64,), s, k // 2) for k in (1, 3) for s in (1, 2)]


def _window(stride: int, padding: int) -> tuple[Any, ...]:
    return [stride] * 2, [padding] * 2, [1, 1], False, [0, 0], 1


# A tuple is the shape of a tensor of the dtype asked for.
_CALLS: dict[str, Sequence[tuple[Any, ...]]] = {
    "addmm": [(b[1:], a, b) for a, b in _PRODUCTS],
    "baddbmm": [((8, 256, 256), (8, 256, 64), (8, 64, 256))],
    "batch_norm": [(_IMAGE, *[(64,)] * 4)],
    "bmm": [((8, 256, 64), (8, 64, 256))],
    "cast": [(_MATRIX, "float16"), (_MATRIX, "float32")],
    "clamp": [(_MATRIX, 0.0, 1.0)],
    "conv1d": [((4, 64, 256), (64, 64, 3), (64,), 1, 1)],
    "conv2d": [*_CONVOLUTIONS, (_IMAGE, (64, 1, 3, 3), (64,), 1, 1, 1, 64)],
    "conv3d": [((1, 16, 8, 28, 28), (16, 16, 3, 3, 3), (16,), 1, 1)],
    "conv_tbc": [(_SIGNAL, _TAPS, (64,), 1)],
    "conv_tbc_backward": [(_SIGNAL, _SIGNAL, _TAPS, (64,), 1)],
    "conv_transpose2d": [(_IMAGE, (64, 64, 4, 4), (64,), 2, 1)],
    "convolution": [(*call[:3], *_window(*call[3:])) for call in _CONVOLUTIONS],
    "convolution_backward": [(_IMAGE, _IMAGE, (64, 64, 3, 3), [64], *_window(1, 1))],
    "cross_entropy": [(_MATRIX, _LABELS)],
    "dot": [(_ROW, _ROW)],
    "embedding": [(_MATRIX, _LABELS)],
    "index_select": [(_MATRIX, 0, _LABELS)],
    "interpolate": [(_IMAGE, [56, 56], None, mode) for mode in ("nearest", "bilinear")],
    "layer_norm": [(_MATRIX, [512], _ROW, _ROW)],
    "linear": [(a, b, b[:1]) for a, b in _PRODUCTS],
    "matmul": _PRODUCTS,
    "mean": [(_MATRIX,), (_MATRIX, 0), (_MATRIX, 1)],
    "mm": _PRODUCTS,
    "mv": [(_MATRIX, _ROW)],
    "native_batch_norm": [(_IMAGE, *[(64,)] * 4, mode, 0.1, 1e-5) for mode in (False, True)],
    "native_layer_norm": [(_MATRIX, [512], _ROW, _ROW, 1e-5)],
    "nll_loss": [(_MATRIX, _LABELS)],
    "permute": [(_MATRIX, [1, 0])],
    "rms_norm": [(_MATRIX, [512], _ROW)],
    "scaled_dot_product_attention": [(_HEADS,) * 3, ((1, 8, 1, 64), _HEADS, _HEADS)],
    "sum": [(_MATRIX,), (_MATRIX, 0), (_MATRIX, 1)],
}  # fmt: skip

# For the rest, all the tensors get one shape, and other arguments go by their name or kind.
_SHAPES = _MATRIX, _IMAGE, _SIGNAL, (2, 16, 8, 28, 28), (64, 8, 8), _ROW
_DTYPES = {"mask": bool, "condition": bool, "index": np.int64, "indices": np.int64}
_VALUES = {"dim": -1, "k": 5, "pad": [1, 1], "dims": [0], "num_groups": 8}
_OF_KIND = {"int": 2, "Scalar": 0.5, "Real": 0.5, "float": 0.5, "bool": False}


def _guess(parameter: Parameter, shape: tuple[int, ...], dtype: np.dtype[Any]) -> Any:
    name, kind = parameter.name, parameter.kind
    if name in _VALUES or kind in _OF_KIND:
        return _VALUES.get(name, _OF_KIND.get(kind))
    if kind.endswith("Ints"):
        return [2] * max(len(shape) - 2, 1)
    if kind == "Operand" and name not in ("input", "other", "src"):
        return 0.5
    tensors = [np.zeros(shape, _DTYPES.get(name, dtype)) for _ in range(2)]
    return tensors if kind.endswith("s") else tensors[0]


def samples(operator: Operator, dtype: np.dtype[Any]) -> Iterator[list[Any]]:
    """Arguments of its Python function. It may refuse some or all of them."""
    for call in _CALLS.get(operator.name, ()):
        yield [np.zeros(item, dtype) if type(item) is tuple else item for item in call]
    if operator.python_form is None or operator.name in _CALLS:
        return
    parameters = operator.python_form.parameters
    needed = [p for p in parameters if p.default is REQUIRED and p.name not in ("seed", "offset")]
    for shape in _SHAPES if operator.family in ("pool", "image", "linalg") else _SHAPES[:2]:
        arguments = [_guess(parameter, shape, dtype) for parameter in needed]
        yield arguments
        if [parameter.kind for parameter in needed[1:]] == ["Operand"]:
            yield [arguments[0], 2.0]
