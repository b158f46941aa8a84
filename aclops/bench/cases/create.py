"""Operators that make tensors from numbers."""

from __future__ import annotations

from aclops.bench.case import Case, empty

CASES = [
    Case(
        "fill float32 2^24",
        "aclnnInplaceFillScalar",
        lambda: (empty(1 << 24), 1.5),
        torch=lambda torch, out, value: out.fill_(value),
        numpy=lambda out, value: out.fill(value),
    ),
    Case(
        "arange float32 1000003",
        "aclnnArange",
        lambda: (0, 1_000_003, 1, empty(1_000_003)),
        torch=lambda torch, start, end, step, out: torch.arange(start, end, step, out=out),
    ),
]
