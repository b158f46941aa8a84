"""A model in memory: what the reader gives, and the writer takes."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from aclops.core.dtypes import Array

_CODES = "? i1 i2 i4 i8 u1 u2 u4 u8 f2 f4 f8"
_NUMBERS = 30, 32, 33, 34, 35, 37, 38, 39, 40, 42, 43, 44
DTYPES: dict[int, np.dtype[Any]] = dict(zip(_NUMBERS, map(np.dtype, _CODES.split()), strict=True))
TYPE_NUMBERS = {dtype: number for number, dtype in DTYPES.items()}
INT8, UINT8, FLOAT16, FLOAT32 = DTYPES[32], DTYPES[37], DTYPES[42], DTYPES[43]
TENSOR_LIST = 17  # the data type. A constant of it holds integers that describe the list
NCHW, NHWC = 0, 1
QUANT_WEIGHT, QUANT_ALL, QUANT_DYNAMIC = 4, 5, 6


@dataclass(eq=False)
class Tensor:
    """Only a constant or an input can be trusted to have this shape and type."""

    name: str
    data_type: int = 43
    shape: tuple[int, ...] = ()
    value: Array | None = None  # of a constant
    format: int = NHWC
    # Further fields of the table, for the writer. The reader has decoded what they describe.
    stored: dict[str, Any] = field(default_factory=dict)
    quantisation: Array | None = None  # its `QUANT_PARAM` records, unless it was decoded to floats
    measured: int = 0  # of a DynamicQuant's result: the tensor that a job keeps its scales in


@dataclass(eq=False)
class Node:
    name: str
    type: str
    inputs: Sequence[int]
    outputs: Sequence[int]
    attributes: dict[str, Any] = field(default_factory=dict)
    quant_type: int = 0
    subgraph: int = 0

    def __str__(self) -> str:
        return f"node {self.name[:200]!r} ({self.type})"


@dataclass(eq=False)
class Subgraph:
    name: str
    inputs: Sequence[int]
    outputs: Sequence[int]

    def __str__(self) -> str:
        return f"subgraph {self.name[:200]!r}"


@dataclass(eq=False)
class Graph:
    """Tensors are referred to by their positions. Producers come before consumers."""

    tensors: list[Tensor] = field(default_factory=list)
    nodes: list[Node] = field(default_factory=list)
    inputs: list[int] = field(default_factory=list)
    outputs: list[int] = field(default_factory=list)
    name: str = ""
    # It decides along which axis weights are quantised.
    version: str = "MindSpore Lite 2.0.0"
    framework: int = 3
    # Only with control flow. A run begins with the first, and any may make the outputs.
    subgraphs: list[Subgraph] = field(default_factory=list)

    def label(self, number: int) -> str:
        return f"tensor {self.tensors[number].name[:200] or number!r}"

    def add(self, tensor: Tensor) -> int:
        self.tensors.append(tensor)
        return len(self.tensors) - 1

    def input(self, name: str, shape: Sequence[int], dtype: Any = np.float32) -> int:
        self.inputs.append(self.add(Tensor(name, TYPE_NUMBERS[np.dtype(dtype)], tuple(shape))))
        return self.inputs[-1]

    def constant(self, value: Any, name: str = "") -> int:
        """Python's numbers become int32 or float32."""
        array = np.asarray(value)
        if not hasattr(value, "dtype") and array.dtype.kind != "b":
            array = array.astype(np.float32 if array.dtype.kind == "f" and array.size else np.int32)
        name = name or f"constant{len(self.tensors)}"
        return self.add(Tensor(name, TYPE_NUMBERS[array.dtype], array.shape, array))

    def node(
        self, operator: str, *inputs: Any, name: str = "", results: int = 1, **attributes: Any
    ) -> Any:
        """Adds a node, and gives its output, or a list of several.

        An input that is not an int becomes a constant. The node belongs to the last subgraph.
        """
        name = name or f"{operator}{len(self.nodes)}"
        numbers = [given if type(given) is int else self.constant(given) for given in inputs]
        outputs = [self.add(Tensor(f"{name}:{k}" if k else name)) for k in range(results)]
        part = max(len(self.subgraphs) - 1, 0)
        self.nodes.append(Node(name, operator, numbers, outputs, attributes, subgraph=part))
        return outputs[0] if results == 1 else outputs
