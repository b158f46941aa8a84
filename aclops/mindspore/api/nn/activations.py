"""The activation layers."""

from __future__ import annotations

from typing import Any

from aclops.mindspore.api.initializer import initializer
from aclops.mindspore.api.nn.cell import Cell
from aclops.mindspore.api.parameter import Parameter
from aclops.mindspore.api.primitives import fresh, operator, primitive
from aclops.mindspore.api.tensor import Tensor
from aclops.mindspore.framework import attributes as check


class Applying(Cell):
    """A layer that is one primitive, and takes that primitive's attributes."""

    _title: str

    def __init__(self, *arguments: Any, **keywords: Any) -> None:
        super().__init__()
        self.op = fresh(self._title, *arguments, **keywords)

    def construct(self, x: Any) -> Any:
        return self.op(x)


_AS_PRIMITIVES = """FastGelu=FastGeLU HShrink HSigmoid HSwish LRN LogSoftmax Mish ReLU ReLU6 SeLU
Sigmoid SoftShrink Softmax Softsign Tanh"""
for _entry in _AS_PRIMITIVES.split():
    _name, _title = _entry.partition("=")[0], _entry.rpartition("=")[2]
    globals()[_name] = type(_name, (Applying,), {"_title": _title, "__module__": __name__})


class _Operator(Cell):
    def __init__(self, name: str, *settings: Any) -> None:
        super().__init__()
        self._operator, self._settings = name, settings

    def construct(self, x: Any) -> Any:
        return operator(self._operator, x, *self._settings)


class CELU(_Operator):
    def __init__(self, alpha: float = 1.0) -> None:
        super().__init__("celu", check.number(alpha, "alpha"))


class ELU(_Operator):
    def __init__(self, alpha: float = 1.0) -> None:
        super().__init__("elu", check.number(alpha, "alpha"))


class GELU(_Operator):
    def __init__(self, approximate: bool = True) -> None:
        super().__init__("gelu", "tanh" if check.boolean(approximate, "approximate") else "none")


class Hardtanh(_Operator):
    def __init__(self, min_val: float = -1.0, max_val: float = 1.0) -> None:
        super().__init__("hardtanh", min_val, max_val)


class LeakyReLU(_Operator):
    def __init__(self, alpha: float = 0.2) -> None:
        super().__init__("leaky_relu", check.number(alpha, "alpha"))


class LogSigmoid(_Operator):
    def __init__(self) -> None:
        super().__init__("logsigmoid")


class SiLU(_Operator):
    def __init__(self) -> None:
        super().__init__("silu")


class Threshold(_Operator):
    def __init__(self, threshold: float, value: float) -> None:
        super().__init__("threshold", threshold, value)


class Softmin(Applying):
    _title = "Softmax"

    def construct(self, x: Any) -> Any:
        return self.op(-x)


class Tanhshrink(Applying):
    _title = "Tanh"

    def construct(self, x: Any) -> Any:
        return x - self.op(x)


class PReLU(Cell):
    def __init__(self, channel: int = 1, w: Any = 0.25) -> None:
        super().__init__()
        slopes = initializer(Tensor(w) if isinstance(w, list) else w, [channel])
        self.w = Parameter(slopes.astype("float32"), name="a")

    def construct(self, x: Any) -> Any:
        return primitive("PReLU")(x, self.w.astype(x.dtype, copy=False))


_LAYERS = [entry.partition("=")[0] for entry in _AS_PRIMITIVES.split()]
_LAYERS += ["CELU", "ELU", "GELU", "Hardtanh", "LeakyReLU", "LogSigmoid", "PReLU", "SiLU"]
_LAYERS += ["Softmin", "Tanhshrink", "Threshold"]
_BY_NAME = {name.lower(): globals()[name] for name in _LAYERS}
__all__ = [*_LAYERS, "get_activation"]


def get_activation(name: str | None) -> Any:
    """The layer of that name in lower case, or None for None."""
    if name is None:
        return None
    if (kind := _BY_NAME.get(name.replace("_", ""))) is None:
        raise KeyError(f"the activation is {name!r}, but must be one of {', '.join(_BY_NAME)}")
    return kind()
