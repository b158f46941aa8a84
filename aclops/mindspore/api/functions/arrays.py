"""Functions of `mindspore.ops` that make, move or draw elements, where no primitive alone does."""

from __future__ import annotations

from typing import Any

import numpy as np

import aclops
from aclops.mindspore.api.dtype import float32, float_, int32, int64, issubclass_
from aclops.mindspore.api.functions import table as F
from aclops.mindspore.api.primitives import fresh, operator, primitive
from aclops.mindspore.api.tensor import as_tensor, lifted, lowered, plain
from aclops.mindspore.framework import attributes as check
from aclops.mindspore.framework.errors import naming
from aclops.mindspore.framework.layouts import axis_within, lengths
from aclops.mindspore.random.draws import mixed


def zeros(shape: Any, type: Any = float32, *, dtype: Any = None) -> Any:
    return primitive("Zeros")(shape, dtype or type)


def ones(shape: Any, type: Any = float32, *, dtype: Any = None) -> Any:
    return primitive("Ones")(shape, dtype or type)


def fills(x: Any, value: Any) -> Any:
    return F.broadcast_to(F.cast(as_tensor(value), x.dtype), x.shape)


def arange(start: Any = 0, stop: Any = None, step: Any = 1, rtype: Any = None) -> Any:
    """int32 for integers, and else float32."""
    ends = [plain(n) for n in ((0, start, step) if stop is None else (start, stop, step))]
    dtype = rtype or (int32 if all(isinstance(n, int) for n in ends) else float32)
    return operator("arange", *ends, dtype=dtype)


def narrow(inputs: Any, axis: int, start: int, length: int) -> Any:
    with naming("narrow"):
        axis = axis_within(axis, inputs.ndim)
    places = range(inputs.ndim)
    begin = tuple(start if k == axis else 0 for k in places)
    return F.slice(inputs, begin, tuple(length if k == axis else -1 for k in places))


def pad(input_x: Any, paddings: Any) -> Any:
    """With zeros. `paddings` has a pair for each axis, and a negative number cuts."""
    with naming("pad"):
        pairs = check.several(check.several(check.integer, 2), input_x.ndim)(paddings, "paddings")
    return operator("constant_pad_nd", input_x, sum(pairs[::-1], ()))


def repeat_elements(x: Any, rep: int, axis: int = 0) -> Any:
    return operator("repeat_interleave", x, rep, axis)


def sequence_mask(lengths: Any, maxlen: int | None = None) -> Any:
    count = int(F.reduce_max(lengths)) if maxlen is None else maxlen
    return arange(count) < F.expand_dims(lengths, -1)


def nonzero(x: Any) -> Any:
    return operator("nonzero", x)


def diag(input_x: Any) -> Any:
    """A tensor of twice the rank, with the input on its diagonal."""
    return F.reshape(operator("diag", F.reshape(input_x, (-1,))), input_x.shape * 2)


def index_fill(x: Any, dim: Any, index: Any, value: Any) -> Any:
    return operator("index_fill", x, int(dim), index, value)


def tensor_scatter_elements(
    input_x: Any, indices: Any, updates: Any, axis: int = 0, reduction: str = "none"
) -> Any:
    with naming("tensor_scatter_elements"):
        adds = check.one_of("none", "add")(reduction, "reduction") == "add"
    return operator(
        "scatter_add" if adds else "scatter", input_x, axis, F.cast(indices, int64), updates
    )


def standard_normal(shape: Any, seed: int = 0, seed2: int = 0) -> Any:
    return _drawing("StandardNormal", seed, seed2)(shape)


def standard_laplace(shape: Any, seed: int = 0, seed2: int = 0) -> Any:
    return _drawing("StandardLaplace", seed, seed2)(shape)


def _drawing(name: str, seed: int | None, seed2: int = 0) -> Any:
    """A seed gives the same numbers in each call."""
    return fresh(name, seed or 0, seed2) if seed or seed2 else primitive(name)


def _joint(shape: Any, *tensors: Any) -> tuple[int, ...]:
    return np.broadcast_shapes(lengths(shape), *(as_tensor(t).shape for t in tensors))


def normal(shape: Any, mean: Any, stddev: Any, seed: int | None = None) -> Any:
    return _drawing("StandardNormal", seed)(_joint(shape, mean, stddev)) * stddev + mean


def laplace(shape: Any, mean: Any, lambda_param: Any, seed: int | None = None) -> Any:
    return (
        _drawing("StandardLaplace", seed)(_joint(shape, mean, lambda_param)) * lambda_param + mean
    )


def uniform(
    shape: Any, minval: Any, maxval: Any, seed: int | None = None, dtype: Any = float32
) -> Any:
    if not issubclass_(dtype, float_):
        bounds = (as_tensor(bound, int32) for bound in (minval, maxval))
        return F.cast(_drawing("UniformInt", seed)(shape, *bounds), dtype)
    fractions = _drawing("UniformReal", seed)(_joint(shape, minval, maxval))
    return F.cast(fractions * (maxval - minval) + minval, dtype)


def gamma(shape: Any, alpha: Any, beta: Any, seed: int | None = None) -> Any:
    return _drawing("Gamma", seed)(shape, alpha, beta)


def _generator(seed: int | None, seed2: int = 0) -> Any:
    return aclops.Generator(mixed(seed or 0, seed2)) if seed or seed2 else None


def multinomial(
    inputs: Any, num_sample: int, replacement: bool = True, seed: int | None = None
) -> Any:
    if replacement:
        return _drawing("Multinomial", seed)(inputs, num_sample)
    drawn = aclops.multinomial(lowered(inputs), num_sample, False, generator=_generator(seed))
    return F.cast(lifted(drawn), int32)


def random_categorical(logits: Any, num_sample: int, seed: int = 0, dtype: Any = int64) -> Any:
    return fresh("RandomCategorical", dtype)(logits, num_sample, seed)


def random_shuffle(x: Any, seed: int = 0, seed2: int = 0) -> Any:
    """Along the first axis."""
    return F.gather(x, lifted(aclops.randperm(len(x), generator=_generator(seed, seed2))), 0)


def bernoulli(x: Any, p: Any = 0.5, seed: int = -1) -> Any:
    """Ones with probability `p`, in the shape and dtype of `x`."""
    return F.cast(_drawing("UniformReal", seed + 1)(x.shape) < p, x.dtype)


__all__ = """arange bernoulli diag fills gamma index_fill laplace multinomial narrow nonzero normal
ones pad random_categorical random_shuffle repeat_elements sequence_mask standard_laplace
standard_normal tensor_scatter_elements uniform zeros""".split()  # noqa: SIM905
