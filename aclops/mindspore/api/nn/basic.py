"""Dense, Embedding, Dropout, Flatten, the paddings and the other simple layers."""

from __future__ import annotations

from typing import Any

import aclops
from aclops.mindspore.api.dtype import float32
from aclops.mindspore.api.functions import table as F
from aclops.mindspore.api.initializer import initializer
from aclops.mindspore.api.nn.activations import Applying, get_activation
from aclops.mindspore.api.nn.cell import Cell
from aclops.mindspore.api.parameter import Parameter
from aclops.mindspore.api.primitives import computed, fresh, operator, primitive
from aclops.mindspore.api.tensor import Tensor
from aclops.mindspore.framework import attributes as check
from aclops.mindspore.framework.errors import naming

__all__ = [
    "ClipByNorm", "ConstantPad1d", "ConstantPad2d", "ConstantPad3d", "Dense", "Dropout",
    "Dropout2d", "Dropout3d", "Embedding", "Flatten", "Identity", "L1Regularizer", "MatMul", "Norm",
    "OneHot", "Pad", "ReflectionPad1d", "ReflectionPad2d", "ResizeBilinear", "Roll", "Tril", "Triu",
    "Unflatten", "ZeroPad2d",
]  # fmt: skip


def _dense(x: Any, weight: Any, bias: Any) -> Any:
    check.one_dtype(x=check.tensor(x, "x"), weight=weight)
    if x.shape[-1:] != weight.shape[1:]:
        raise ValueError(f"x has shape {x.shape}, but must end with {weight.shape[1]} channels")
    return aclops.linear(x, weight, bias)


class Dense(Cell):
    """`activation(x @ weight.T + bias)`."""

    def __init__(
        self, in_channels: int, out_channels: int, weight_init: Any = "normal",
        bias_init: Any = "zeros", has_bias: bool = True, activation: Any = None,
    ) -> None:  # fmt: skip
        super().__init__()
        with naming("Dense"):
            self.in_channels = check.positive(in_channels, "in_channels")
            self.out_channels = check.positive(out_channels, "out_channels")
            self.has_bias = check.boolean(has_bias, "has_bias")
            is_name = isinstance(activation, str)
            activation = get_activation(activation) if is_name else activation
            self.activation = check.optional(check.function)(activation, "activation")
        self.weight = Parameter(initializer(weight_init, [out_channels, in_channels]))
        self.bias = Parameter(initializer(bias_init, [out_channels])) if has_bias else None

    def construct(self, x: Any) -> Any:
        x = computed(_dense, x, self.weight, self.bias)
        return x if self.activation is None else self.activation(x)

    def extend_repr(self) -> str:
        text = f"input_channels={self.in_channels}, output_channels={self.out_channels}"
        return text + ", has_bias=True" * self.has_bias


class Embedding(Cell):
    """The rows of a table. The row `padding_idx` starts as zeros, and is trained like the others.
    `use_one_hot` chooses MindSpore's algorithm, and here makes no difference."""

    def __init__(
        self, vocab_size: int, embedding_size: int, use_one_hot: bool = False,
        embedding_table: Any = "normal", dtype: Any = float32, padding_idx: int | None = None,
    ) -> None:  # fmt: skip
        super().__init__()
        with naming("Embedding"):
            self.vocab_size = check.positive(vocab_size, "vocab_size")
            self.embedding_size = check.positive(embedding_size, "embedding_size")
            rows = check.optional(check.within(check.integer, 0, vocab_size, "[)"))
            self.padding_idx, self.dtype = rows(padding_idx, "padding_idx"), dtype
        table = initializer(embedding_table, [vocab_size, embedding_size], dtype)
        self.embedding_table = Parameter(table)
        if padding_idx is not None:
            self.embedding_table[padding_idx] = 0

    def construct(self, ids: Any) -> Any:
        return operator("embedding", self.embedding_table, ids)

    def extend_repr(self) -> str:
        return f"vocab_size={self.vocab_size}, embedding_size={self.embedding_size}"


class Dropout(Cell):
    """While training, keeps each element with probability `keep_prob`. The dtype is the input's."""

    def __init__(self, keep_prob: float = 0.5, dtype: Any = float32) -> None:
        super().__init__()
        self.dropout, self.keep_prob = fresh("Dropout", keep_prob), keep_prob

    def construct(self, x: Any) -> Any:
        return self.dropout(x)[0] if self.training and self.keep_prob < 1 else x

    def extend_repr(self) -> str:
        return f"keep_prob={self.keep_prob}"


class Dropout2d(Dropout):
    """Drops whole channels, with probability `p`."""

    _title = "Dropout2D"

    def __init__(self, p: float = 0.5) -> None:
        super().__init__()
        self.dropout, self.keep_prob = fresh(self._title, 1 - p), 1 - p


class Dropout3d(Dropout2d):
    _title = "Dropout3D"


class Flatten(Applying):
    _title = "Flatten"


class Identity(Cell):
    def construct(self, x: Any) -> Any:
        return x


class Unflatten(Cell):
    def __init__(self, axis: int, unflattened_size: Any) -> None:
        super().__init__()
        self.axis, self.unflattened_size = axis, tuple(unflattened_size)

    def construct(self, x: Any) -> Any:
        axis = self.axis % x.ndim
        return x.reshape(*x.shape[:axis], *self.unflattened_size, *x.shape[axis + 1 :])


class OneHot(Cell):
    def __init__(
        self, axis: int = -1, depth: int = 1, on_value: float = 1.0, off_value: float = 0.0,
        dtype: Any = float32,
    ) -> None:  # fmt: skip
        super().__init__()
        self.onehot, self.depth = fresh("OneHot", axis), depth
        self.on_value, self.off_value = Tensor(on_value, dtype), Tensor(off_value, dtype)

    def construct(self, indices: Any) -> Any:
        return self.onehot(indices, self.depth, self.on_value, self.off_value)


class Pad(Cell):
    def __init__(self, paddings: Any, mode: str = "CONSTANT") -> None:
        super().__init__()
        with naming("Pad"):
            self.mode = check.one_of("CONSTANT", "REFLECT", "SYMMETRIC")(mode, "mode")
        self.pad = fresh("Pad", paddings)

    def construct(self, x: Any) -> Any:
        return (
            self.pad(x)
            if self.mode == "CONSTANT"
            else F.mirror_pad(x, self.pad.paddings, self.mode)
        )


class _Padding(Cell):
    """`padding` is one number, or pairs from the last axis on."""

    _axes, _mode = 1, "constant"

    def __init__(self, padding: Any, value: Any = None) -> None:
        super().__init__()
        with naming(self.cls_name):
            self.padding = check.several(bare=2 * self._axes)(padding, "padding")
        self.value = value

    def construct(self, x: Any) -> Any:
        return operator("pad", x, self.padding, self._mode, self.value)


class ConstantPad1d(_Padding):
    pass


class ConstantPad2d(_Padding):
    _axes = 2


class ConstantPad3d(_Padding):
    _axes = 3


class ZeroPad2d(ConstantPad2d):
    def __init__(self, padding: Any) -> None:
        super().__init__(padding, 0)


class ReflectionPad1d(_Padding):
    _mode = "reflect"


class ReflectionPad2d(ReflectionPad1d):
    _axes = 2


class ResizeBilinear(Cell):
    def __init__(self, half_pixel_centers: bool = False) -> None:
        super().__init__()
        self.half_pixel_centers = half_pixel_centers

    def construct(
        self, x: Any, size: Any = None, scale_factor: Any = None, align_corners: bool = False
    ) -> Any:
        if (size is None) == (scale_factor is None):
            raise ValueError("For 'ResizeBilinear': give exactly one of size and scale_factor")
        size = [n * scale_factor for n in x.shape[2:]] if size is None else size
        return primitive("ResizeBilinear", size, align_corners, self.half_pixel_centers)(x)


class Norm(Cell):
    """The Euclidean norm."""

    def __init__(self, axis: Any = (), keep_dims: bool = False) -> None:
        super().__init__()
        self.axis, self.reduce_sum = axis, fresh("ReduceSum", keep_dims)

    def construct(self, x: Any) -> Any:
        return F.sqrt(self.reduce_sum(F.square(x), self.axis))


class ClipByNorm(Cell):
    """`x`, scaled so that its norm over `axis` is at most `clip_norm`."""

    def __init__(self, axis: Any = None) -> None:
        super().__init__()
        self.axis = axis

    def construct(self, x: Any, clip_norm: Any) -> Any:
        squares = F.square(x.astype(float32)).sum(self.axis, keepdims=True)
        return x * clip_norm / F.sqrt(F.maximum(squares, clip_norm * clip_norm))


class L1Regularizer(Cell):
    def __init__(self, scale: float) -> None:
        super().__init__()
        self.scale = check.within(check.number, 0, ends="()")(scale, "scale")

    def construct(self, weights: Any) -> Any:
        return self.scale * abs(weights).sum()


class MatMul(Cell):
    def __init__(self, transpose_x1: bool = False, transpose_x2: bool = False) -> None:
        super().__init__()
        self.transposes = transpose_x1, transpose_x2

    def construct(self, x1: Any, x2: Any) -> Any:
        pairs = zip((x1, x2), self.transposes, strict=True)
        a, b = (x.swapaxes(-1, -2) if flag and x.ndim > 1 else x for x, flag in pairs)
        return a @ b


class Tril(Cell):
    def construct(self, x: Any, k: int = 0) -> Any:
        return operator("tril", x, k)


class Triu(Cell):
    def construct(self, x: Any, k: int = 0) -> Any:
        return operator("triu", x, k)


class Roll(Cell):
    def __init__(self, shift: Any, axis: Any) -> None:
        super().__init__()
        self.shift, self.axis = shift, axis

    def construct(self, input_x: Any) -> Any:
        return operator("roll", input_x, self.shift, self.axis)
