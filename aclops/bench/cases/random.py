"""Random numbers. The peers have other generators, so the results are judged by their moments."""

from __future__ import annotations

from collections.abc import Callable

import numpy as np

from aclops.bench.case import Case, empty, normal
from aclops.core.dtypes import Array

_STATE = 1234, 0
_RNG = np.random.default_rng(0)


def _has_moments(mean: float, deviation: float) -> Callable[..., bool]:
    def verify(out: Array, *_: object) -> bool:
        values = out.astype(np.float64)
        return bool(abs(values.mean() - mean) < 0.01 and abs(values.std() - deviation) < 0.01)

    return verify


def _is_dropout(
    x: Array, _: None, p: float, seed: int, offset: int, out: Array, mask: Array
) -> bool:
    kept = np.unpackbits(mask, count=x.size, bitorder="little")
    return bool(abs(kept.mean() - (1 - p)) < 0.01 and np.allclose(out, x * kept / (1 - p)))


CASES = [
    Case(
        "normal float32 2048x2048",
        "aclnnInplaceNormal",
        lambda: (empty((2048, 2048)), 0.0, 1.0, *_STATE),
        torch=lambda torch, out, *_: out.normal_(),
        numpy=lambda out, *_: _RNG.standard_normal(dtype=np.float32, out=out),
        verify=_has_moments(0, 1),
    ),
    Case(
        "uniform float32 2^18",
        "aclnnInplaceUniform",
        lambda: (empty(1 << 18), 0.0, 1.0, *_STATE),
        torch=lambda torch, out, *_: out.uniform_(),
        numpy=lambda out, *_: _RNG.random(dtype=np.float32, out=out),
        verify=_has_moments(0.5, 12**-0.5),
    ),
    Case(
        "bernoulli bfloat16 1000003",
        "aclnnInplaceBernoulli",
        lambda: (empty(1_000_003, "bfloat16"), 0.1, *_STATE),
        torch=lambda torch, out, p, *_: out.bernoulli_(p),
        verify=_has_moments(0.1, 0.3),
    ),
    Case(
        "dropout float32 2^20",
        "aclnnDropoutV3",
        lambda: (normal(1 << 20), None, 0.1, *_STATE, empty(1 << 20), empty(1 << 17, "uint8")),
        torch=lambda torch, x, _, p, *rest: torch.native_dropout(x, p, True),
        verify=_is_dropout,
    ),
]
