"""The table of GEMM microkernels: which instruction multiplies which dtypes, on which CPUs.

A lane of the sums takes KR steps of the depth at once. So A has KR neighbours in a *word*, which is
broadcast, and a panel of B has a word for each column. The register tile (MR, NR) and the packers
follow from a record: see `best_tile`, `plan_patch` and `panel_packer`.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import NamedTuple

from aclops.codegen import dots
from aclops.codegen.dsl import FLOAT32, INT8, INT16, INT32, UINT8, DType, Value, muladd, target
from aclops.core.dtypes import BFLOAT16


def _muladd(total: Value, a: Value, b: Value) -> Value:
    return muladd(a, b, total)


class Microkernel(NamedTuple):
    name: str
    left: DType  # of a patch of A. UINT8 holds signed values plus 128.
    right: DType  # of a panel of B
    sums: DType
    add: Callable[[Value, Value, Value], Value] = _muladd  # the sums, and words of A and B
    temporaries: int = 0  # the registers that it takes

    @property
    def kr(self) -> int:
        return self.sums.size // self.right.size

    @property
    def zero(self) -> int:
        """The byte that stands for 0 in A."""
        return 128 * (self.left is UINT8)


# The dtype of both factors, the CPU's feature, and the microkernel. The first that fits is taken.
TABLE = [
    (BFLOAT16, "avx512bf16", Microkernel("vdpbf16ps", BFLOAT16, BFLOAT16, FLOAT32, dots.vdpbf16ps)),
    (BFLOAT16, "bf16", Microkernel("bfdot", BFLOAT16, BFLOAT16, FLOAT32, dots.bfdot)),
    (INT8, "vnni", Microkernel("vpdpbusd", UINT8, INT8, INT32, dots.vpdpbusd)),
    (INT8, "dotprod", Microkernel("sdot", INT8, INT8, INT32, dots.sdot)),
    (INT8, "sse2", Microkernel("pmaddwd", INT16, INT16, INT32, dots.pmaddwd, 1)),
    (INT8, "", Microkernel("int16 pairs", INT16, INT16, INT32, dots.dot_int16, 7)),
]


def widening(sums: DType) -> Microkernel:
    """The one for all else: both factors are converted to the type of the sums."""
    return Microkernel("", sums, sums, sums, temporaries=not (sums.is_float and target().has_fma))


def microkernel_for(left: DType, right: DType, sums: DType) -> Microkernel:
    for dtype, feature, found in TABLE:
        if left is right is dtype and found.sums is sums and target().has_dot(feature):
            return found
    return widening(sums)
