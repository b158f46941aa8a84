"""`mindspore.common.initializer`. The random ones take their seeds from `numpy.random`."""

from __future__ import annotations

import math
from typing import Any

import numpy as np

import aclops
from aclops.mindspore.api.dtype import float32
from aclops.mindspore.api.tensor import Tensor
from aclops.mindspore.framework import attributes as check
from aclops.mindspore.framework.errors import naming
from aclops.mindspore.framework.layouts import blank, lengths

__all__ = [
    "Constant", "Dirac", "HeNormal", "HeUniform", "Identity", "Initializer", "Normal", "One",
    "Orthogonal", "Sparse", "TruncatedNormal", "Uniform", "VarianceScaling", "XavierNormal",
    "XavierUniform", "Zero", "initializer",
]  # fmt: skip

_TRUNCATED_DEVIATION = 0.87962566103423978  # of a standard normal cut at -2 and 2
_GAINS = {"tanh": 5 / 3, "relu": math.sqrt(2), "sigmoid": 1, "linear": 1}
_GAINS |= {f"conv{kind}{n}d": 1 for kind in ("", "_transpose") for n in (1, 2, 3)}


def _generator() -> Any:
    return aclops.Generator(int(np.random.randint(1 << 62)))


def _uniform(shape: Any, bound: float) -> Any:
    return aclops.uniform(blank(shape, np.float32), -bound, bound, generator=_generator())


def _normal(shape: Any, sigma: float, mean: float = 0.0) -> Any:
    return aclops.normal(mean, sigma, shape, generator=_generator())


def _truncated(shape: Any, sigma: float) -> Any:
    values = aclops.erfinv(_uniform(shape, math.erf(math.sqrt(2))))
    return aclops.mul(values, math.sqrt(2) * sigma)


def _fans(array: Any) -> dict[str, float]:
    if array.ndim < 2:
        raise ValueError(f"the shape is {array.shape}, but fans need at least two axes")
    fan_out, fan_in = (n * math.prod(array.shape[2:]) for n in array.shape[:2])
    return {"fan_in": fan_in, "fan_out": fan_out, "fan_avg": (fan_in + fan_out) / 2}


class Initializer:
    """A subclass fills the NumPy array that its `_initialize` gets."""

    def __init__(self, **kwargs: Any) -> None:
        vars(self).update(kwargs)

    def _initialize(self, arr: Any) -> None:
        raise NotImplementedError(f"{type(self).__name__} must define _initialize")

    def __call__(self, arr: Any) -> None:
        self._initialize(arr)


class Constant(Initializer):
    def __init__(self, value: Any) -> None:
        self.value = value

    def _initialize(self, arr: Any) -> None:
        arr[...] = self.value


class Zero(Constant):
    def __init__(self) -> None:
        super().__init__(0)


class One(Constant):
    def __init__(self) -> None:
        super().__init__(1)


class Uniform(Initializer):
    def __init__(self, scale: float = 0.07) -> None:
        self.scale = check.number(scale, "scale")

    def _initialize(self, arr: Any) -> None:
        arr[...] = _uniform(arr.shape, self.scale)


class Normal(Initializer):
    def __init__(self, sigma: float = 0.01, mean: float = 0.0) -> None:
        self.sigma, self.mean = check.within(check.number, 0)(sigma, "sigma"), mean

    def _initialize(self, arr: Any) -> None:
        arr[...] = _normal(arr.shape, self.sigma, self.mean)


class TruncatedNormal(Initializer):
    """Normal values within two `sigma` of 0."""

    def __init__(self, sigma: float = 0.01) -> None:
        self.sigma = check.within(check.number, 0)(sigma, "sigma")

    def _initialize(self, arr: Any) -> None:
        arr[...] = _truncated(arr.shape, self.sigma)


class VarianceScaling(Initializer):
    """Values with the variance `scale / fan`."""

    def __init__(
        self, scale: float = 1.0, mode: str = "fan_in", distribution: str = "truncated_normal"
    ) -> None:
        self.scale = check.within(check.number, 0, ends="()")(scale, "scale")
        self.mode = check.one_of("fan_in", "fan_out", "fan_avg")(mode, "mode")
        kinds = check.one_of("uniform", "truncated_normal", "untruncated_normal")
        self.distribution = kinds(distribution, "distribution")

    def _initialize(self, arr: Any) -> None:
        sigma = math.sqrt(self.scale / max(_fans(arr)[self.mode], 1))
        if self.distribution == "uniform":
            arr[...] = _uniform(arr.shape, math.sqrt(3) * sigma)
        elif self.distribution == "truncated_normal":
            arr[...] = _truncated(arr.shape, sigma / _TRUNCATED_DEVIATION)
        else:
            arr[...] = _normal(arr.shape, sigma)


class XavierUniform(VarianceScaling):
    _kind = "uniform"

    def __init__(self, gain: float = 1) -> None:
        super().__init__(gain**2, "fan_avg", self._kind)


class XavierNormal(XavierUniform):
    _kind = "untruncated_normal"


class HeUniform(VarianceScaling):
    _kind = "uniform"

    def __init__(
        self, negative_slope: float = 0, mode: str = "fan_in", nonlinearity: str = "leaky_relu"
    ) -> None:
        gains = _GAINS | {"leaky_relu": math.sqrt(2 / (1 + negative_slope**2))}
        gain = gains[check.one_of(*gains)(nonlinearity, "nonlinearity")]
        super().__init__(gain**2, check.one_of("fan_in", "fan_out")(mode, "mode"), self._kind)


class HeNormal(HeUniform):
    _kind = "untruncated_normal"


class Identity(Initializer):
    def _initialize(self, arr: Any) -> None:
        arr[...] = np.eye(*check.tensor(arr, "the tensor", (), 2).shape)


class Dirac(Initializer):
    """A convolution's weight that passes on the input's channels, in each group."""

    def __init__(self, groups: int = 1) -> None:
        self.groups = check.positive(groups, "groups")

    def _initialize(self, arr: Any) -> None:
        size, rest = divmod(len(check.tensor(arr, "the tensor", (), 3, 4, 5)), self.groups)
        if rest:
            raise check.wrong_value("groups", self.groups, f"a divisor of {len(arr)}")
        arr[...] = 0
        centre = (..., *(n // 2 for n in arr.shape[2:]))
        arr[centre] = np.tile(np.eye(size, arr.shape[1]), (self.groups, 1))


class Orthogonal(Initializer):
    """Orthonormal rows or columns, of the matrix that has all later axes in a row."""

    def __init__(self, gain: float = 1.0) -> None:
        self.gain = check.number(gain, "gain")

    def _initialize(self, arr: Any) -> None:
        rows, columns = len(arr), int(_fans(arr)["fan_in"])
        q, r = np.linalg.qr(_normal((max(rows, columns), min(rows, columns)), 1.0))
        q = q * np.sign(np.diag(r)) * self.gain
        arr[...] = (q.T if rows < columns else q).reshape(arr.shape)


class Sparse(Initializer):
    """A normal matrix, with zeros in that fraction of each column."""

    def __init__(self, sparsity: float, sigma: float = 0.01) -> None:
        self.sparsity, self.sigma = check.within(check.number, 0, 1)(sparsity, "sparsity"), sigma

    def _initialize(self, arr: Any) -> None:
        shape = check.tensor(arr, "the tensor", (), 2).shape
        is_zero = aclops.argsort(_uniform(shape, 1.0), 0) < math.ceil(self.sparsity * shape[0])
        arr[...] = aclops.where(is_zero, 0, _normal(shape, self.sigma))


_BY_NAME = {name.lower(): globals()[name] for name in __all__ if name.lower() != "initializer"}
_BY_NAME |= {"zeros": Zero, "ones": One}


def initializer(init: Any, shape: Any = None, dtype: Any = float32) -> Tensor:
    """A Tensor from an Initializer, the name of one, a number, or a Tensor of that shape."""
    with naming("initializer"):
        if isinstance(init, Tensor):
            if shape is not None and lengths(shape) != init.shape:
                raise ValueError(f"init has shape {init.shape}, but must have {lengths(shape)}")
            return init
        if isinstance(init, str):
            if (kind := _BY_NAME.get(init.lower().replace("_", ""))) is None:
                raise check.wrong_value("init", init, "the name of an initialiser")
            init = kind()
        elif isinstance(init, int | float | np.number):
            init = Constant(init)
        elif not isinstance(init, Initializer):
            raise check.wrong_type("init", init, "a Tensor, a name, an Initializer or a number")
        return Tensor(dtype=dtype, shape=() if shape is None else shape, init=init)
