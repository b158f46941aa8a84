"""A GEMM's right operand that is no plain tensor, such as quantised weights: it packs itself."""

from __future__ import annotations

from typing import Any

from aclops.codegen.dsl import Fn, InAddress, Struct

SLACK = 8  # rows that decoding may write past the last panel


class Plane(Struct):
    address: InAddress
    pitch: int


class Decoder(Fn):
    """For a block of the matrix. `to` is where its panels go, or is a `LineList`."""

    def __call__(
        self, coded: Any, to: int, top: int, left: int, depth: int, width: int
    ) -> None: ...


class Coded(Struct):
    decode: Decoder
    list_lines: Decoder
    data: Plane
    scales: Plane
    offsets: Plane
    group: int
    depth: int
