"""Matrix products. T marks an operand that is stored transposed."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import numpy as np

import aclops
from aclops import acl, aclnn
from aclops.bench.case import Case, CompiledCase, empty, has_bfloat16, normal
from aclops.calls.convert import to_dtype


def _case(m: int, k: int, n: int, how: str = "NN", dtype: str = "float32", batch: int = 0) -> Case:
    lead = (batch,) * bool(batch)

    def operand(rows: int, columns: int, letter: str, seed: int) -> Any:
        if letter == "N":
            return normal((*lead, rows, columns), dtype, seed)
        return normal((*lead, columns, rows), dtype, seed).swapaxes(-1, -2)

    def arguments() -> tuple[Any, ...]:
        return operand(m, k, how[0], 0), operand(k, n, how[1], 1), empty((*lead, m, n), dtype), 0

    def peer(torch: Any, a: Any, b: Any, out: Any, _: int) -> Any:
        return torch.matmul(a, b, out=out)

    def widened(torch: Any, a: Any, b: Any, *_: Any) -> Any:
        return torch.matmul(a.float(), b.float())

    def native(torch: Any, *given: Any) -> Any:
        is_fast = m <= 16 or (dtype == "bfloat16" and has_bfloat16(torch))
        return partial(peer if is_fast else widened, torch, *given)

    # Without 16-bit arithmetic PyTorch takes seconds, so its best form is to widen first.
    is_half = dtype.endswith("16")
    return Case(
        f"matmul {dtype} {f'{batch} of ' * bool(batch)}{m}x{k}x{n} {how}",
        "aclnnMatmul",
        arguments,
        torch=widened if is_half else peer,
        prepared=native if is_half else (),
        numpy=None if is_half else lambda a, b, out, _: np.matmul(a, b, out=out),
        flops=2 * m * k * n * math.prod(lead),
    )


class _FractalCase(Case):
    """Our side converts the weights beforehand."""

    def runner(self, arguments: Sequence[Any]) -> tuple[Callable[[], None], int]:
        a, b, *rest = arguments
        stored, code = b if b.flags.c_contiguous else b.T, to_dtype(b.dtype, "dtype").code
        memory = np.empty(aclnn.aclnnCalculateMatmulWeightSizeV2(stored.shape, code)[0], np.uint8)
        memory[: b.nbytes] = stored.view(np.uint8).ravel()
        strides = [stride // b.itemsize for stride in b.strides]
        weight = acl.aclCreateTensor(b.shape, code, strides, 0, acl.ACL_FORMAT_ND, None, memory)
        size, executor, _ = aclnn.aclnnTransMatmulWeightGetWorkspaceSize(weight)
        aclnn.aclnnTransMatmulWeight(bytearray(size), size, executor, None)
        return super().runner([a, weight, *rest])


def _in_fractal_nz(m: int, k: int, n: int, how: str) -> Case:
    case = _case(m, k, n, how, "float16")
    fields: dict[str, Any] = {**vars(case), "name": f"{case.name} FRACTAL_NZ"}
    return _FractalCase(**fields)


def _prepacked(torch: Any, x: Any, weight: Any, _: Any) -> Callable[[], Any]:
    """In oneDNN's own layout, where it has bfloat16."""
    if not has_bfloat16(torch):
        is_fast = len(x) <= 16
        return partial(torch.mm, x, weight.T) if is_fast else _widened(torch, x, weight, None)
    packed = torch.ops.mkldnn._reorder_linear_weight(weight, len(x))
    return partial(torch.ops.mkldnn._linear_pointwise, x, packed, None, "none", [], "")


def _widened(torch: Any, x: Any, weight: Any, _: Any) -> Callable[[], Any]:
    return partial(torch.nn.functional.linear, x.float(), weight.float())


def _linear(m: int, k: int, n: int) -> Case:
    """With constant weights, which each side may pack or widen once."""

    def arguments() -> tuple[Any, ...]:
        return normal((m, k), "bfloat16"), normal((n, k), "bfloat16", 1), empty((m, n), "bfloat16")

    return CompiledCase(
        f"linear bfloat16 {m}x{k}x{n} constant", "", arguments,
        function=lambda x, weight: aclops.linear(x, weight), constants=(1,),
        prepared=(_widened, _prepacked), flops=2 * m * k * n,
    )  # fmt: skip


CASES = [
    *(_case(n, n, n) for n in (256, 512, 1024, 2048)),
    _case(333, 777, 555),
    _case(1023, 511, 1537),
    _case(1024, 1024, 1024, "NT"),
    _case(1000, 1000, 1000, "TN"),
    _case(700, 300, 900, "TT"),
    _case(64, 8192, 64, "TN"),
    _case(20000, 64, 48),
    _case(48, 1024, 4096, "NT"),
    _case(512, 512, 512, dtype="float64"),
    *(_case(m, 768, 3072, how) for how in ("NN", "NT") for m in (1, 4, 16)),
    _case(1, 4096, 4096, "NT"),
    _case(7, 1001, 1003),
    _case(2048, 2048, 1),
    _case(4, 4, 4, batch=16384),
    _case(16, 16, 16, batch=2048),
    _case(23, 37, 29, batch=500),
    _case(128, 64, 128, "NT", batch=48),
    *(_case(m, 1024, 2048, "NT", "bfloat16") for m in (9, 16, 64, 256)),
    *(_case(m, 1001, 1003, "NN", "bfloat16") for m in (13, 101)),
    _case(37, 1001, 1003, "NT", "bfloat16"),
    *(_linear(m, 1024, 2048) for m in (1, 16, 256)),
    *(_linear(m, 1001, 1003) for m in (5, 101)),
    _case(333, 777, 555, "TN", "bfloat16"),
    _case(128, 64, 128, "NT", "bfloat16", batch=48),
    *(_case(1024, 1024, 1024, dtype=dtype) for dtype in ("float16", "bfloat16")),
    _case(256, 256, 256, dtype="float16"),
    *(_case(m, 768, 3072, how, "bfloat16") for how in ("NT", "NN") for m in (1, 2, 4, 8)),
    *(_case(m, 1001, 4099, how, "bfloat16") for m, how in ((1, "NN"), (3, "NT"), (7, "NT"))),
    _case(1, 4096, 4096, "NT", "bfloat16"),
    _case(1, 4096, 4096, "NT", "float16"),
    _case(1, 768, 50257, "NT"),
    *(_in_fractal_nz(m, 2048, 2048, how) for how in ("NT", "NN") for m in (1, 128)),
    _in_fractal_nz(3, 1001, 1003, "NT"),
]
