"""The groups of benchmark cases that have a target for the geometric mean of their ratios."""

from __future__ import annotations

import re
from typing import NamedTuple

from aclops.bench.case import Case

_LARGE_FLOPS = 1e8


class Target(NamedTuple):
    pattern: str  # for the start of a case's name
    ratio: float
    least_flops: float = 0

    def covers(self, case: Case) -> bool:
        return case.flops >= self.least_flops and bool(re.match(self.pattern, case.name))


TARGETS = {
    "bfloat16 products": Target("(matmul|linear) bfloat16", 1.15),
    "bfloat16 products of 10 rows or more": Target(
        r"(matmul|linear) bfloat16 (\d+ of )?\d\d+x", 1.15
    ),
    "bfloat16 convolutions": Target("conv( back)? bfloat16", 1.15),
    "int8 times int8": Target("int_mm", 1.0),
    "int8 and int4 weights": Target("weight_quant", 1.15),
    "paged decoding attention": Target("paged_attention ", 2.0),
    "paged attention beside our own contiguous": Target("paging ", 0.87),
    "fused quantisation": Target("quantise", 2.0),
    "grouped products": Target("grouped_matmul", 1.3),
    "a layer of experts": Target("expert_layer", 1.5),
    "Lite networks in float32": Target(r"(ResNet-18|MobileNetV2) float32 at", 1.25),
    "Lite networks in int8": Target(r"(ResNet-18|MobileNetV2) int8 at", 1.0),
    "Lite LSTMs": Target("LSTM float32", 1.0),
    # Hundreds of rows, depth and columns. With fewer, the peers are far from their best.
    "large float32 products": Target(r"matmul float32 \d{3,}x\d{3,}x\d{3,} ", 1.0, _LARGE_FLOPS),
    # In float16 PyTorch is so slow that it would decide the mean.
    "ConvTbc and its backward": Target(r"conv_tbc(_backward)? float32 .*K\d+$", 1.2),
}
