"""Writes a graph as a .ms file, front to back, so that every offset points ahead."""

from __future__ import annotations

import struct
from collections.abc import Sequence
from typing import Any

import numpy as np

from aclops.lite.errors import MAX_BYTES, need
from aclops.lite.file.records import Graph, Node, Subgraph, Tensor
from aclops.lite.file.schema import IDENTIFIER, OPERATORS, QUANT_PARAM, TABLES, Field

_CONSTANT, _VARIABLE = 0, 2
_DATA_ALIGNMENT = 16


class _Output(bytearray):
    def align(self, multiple: int, ahead: int = 0) -> int:
        """Pads until the byte so far `ahead` is aligned, and gives the length."""
        self.extend(bytes(-(len(self) + ahead) % multiple))
        return len(self)

    def link(self, place: int, target: int) -> None:
        struct.pack_into("<I", self, place, target - place)

    def vector(self, entries: Any, multiple: int = 4) -> int:
        need(len(self) + entries.nbytes < MAX_BYTES, "the file would be larger than 2 GiB")
        start = self.align(multiple, 4)
        self.extend(struct.pack("<I", entries.size) + entries.tobytes())
        return start

    def vtable(self, size: int, offsets: Sequence[int]) -> int:
        start = self.align(2)
        self.extend(struct.pack(f"<{len(offsets) + 2}H", 4 + 2 * len(offsets), size, *offsets))
        return start

    def table(self, name: str, given: dict[str, Any]) -> int:
        unknown = set(given) - {field.name for field in TABLES[name]}
        need(not unknown, f"{name} has no field {', '.join(sorted(unknown))}")
        body, offsets, linked = _Output(4), [], []
        for field in TABLES[name]:
            value = given.get(field.name)
            is_inline = field.scalar is not None and not field.is_vector
            if value is None or (is_inline and value == field.default):
                offsets.append(0)
                continue
            packed = np.array(value, field.scalar).tobytes() if is_inline else bytes(4)
            offsets.append(body.align(len(packed)))
            body.extend(packed)
            linked += [] if is_inline else [(offsets[-1], field, value)]
        vtable, start = self.vtable(len(body), offsets), self.align(8)
        struct.pack_into("<i", body, 0, start - vtable)
        self.extend(body)
        for offset, field, value in linked:
            self.link(start + offset, self._object(field, value, given))
        return start

    def _object(self, field: Field, value: Any, table: dict[str, Any]) -> int:
        if field.scalar is not None:
            multiple = _DATA_ALIGNMENT if field.kind == "u1" else max(field.scalar.itemsize, 4)
            return self.vector(np.asarray(value, field.scalar), multiple)
        if field.kind == "text":
            start = self.vector(np.frombuffer(value.encode(errors="replace"), np.uint8))
            self.append(0)
            return start
        if not field.is_vector:
            is_union = field.kind == "union"
            return self.table(OPERATORS[table["value_type"]] if is_union else field.kind, value)
        if field.kind == "QuantParam":
            return self._quant_params(value)
        start = self.vector(np.zeros(len(value), "<u4"))
        for k, entry in enumerate(value):
            self.link(start + 4 + 4 * k, self.table(field.kind, entry))
        return start

    def _quant_params(self, records: Any) -> int:
        """The tables are the records as they lie, each after the offset of their one vtable."""
        row = np.dtype([("vtable", "<i4"), ("fields", QUANT_PARAM)], align=True)
        fields: Any = QUANT_PARAM.fields
        offsets = [QUANT_PARAM.alignment + fields[f.name][1] for f in TABLES["QuantParam"]]
        start = self.vector(np.zeros(len(records), "<u4"))
        vtable, rows = self.vtable(row.itemsize, offsets), np.zeros(len(records), row)
        places = self.align(8) + row.itemsize * np.arange(len(rows))
        rows["vtable"] = places - vtable
        for name in fields:  # a copy of whole records would bring their padding along
            rows["fields"][name] = records[name]
        self.extend(rows.tobytes())
        links = places - (start + 4 + 4 * np.arange(len(rows)))
        self[start + 4 : start + 4 + 4 * len(rows)] = links.astype("<u4").tobytes()
        return start


def _tensor(tensor: Tensor) -> dict[str, Any]:
    value = tensor.value
    return {
        "name": tensor.name,
        "nodeType": _VARIABLE if value is None else _CONSTANT,
        "dataType": tensor.data_type,
        "dims": tensor.shape,
        "format": tensor.format,
        "data": None if value is None else np.ravel(value).view(np.uint8),
        "quantParams": tensor.quantisation,
    } | tensor.stored


def _node(node: Node) -> dict[str, Any]:
    return {
        "name": node.name,
        "primitive": {"value_type": OPERATORS.index(node.type), "value": node.attributes},
        "inputIndex": node.inputs,
        "outputIndex": node.outputs,
        "quantType": node.quant_type,
    }


def _subgraphs(graph: Graph) -> list[dict[str, Any]]:
    parts = graph.subgraphs or [Subgraph("subgraph_0", graph.inputs, graph.outputs)]
    nodes = [list[int]() for _ in parts]
    tensors = [{*part.inputs, *part.outputs} for part in parts]
    for number, node in enumerate(graph.nodes):
        nodes[node.subgraph].append(number)
        tensors[node.subgraph].update(node.inputs, node.outputs)
    return [
        {
            "name": part.name,
            "inputIndices": part.inputs,
            "outputIndices": part.outputs,
            "nodeIndices": numbers,
            "tensorIndices": sorted(used) if graph.subgraphs else range(len(graph.tensors)),
        }
        for part, numbers, used in zip(parts, nodes, tensors, strict=True)
    ]


def root_table(graph: Graph) -> dict[str, Any]:
    return {
        "name": graph.name,
        "version": graph.version or None,
        "fmkType": graph.framework,
        "inputIndex": graph.inputs,
        "outputIndex": graph.outputs,
        "nodes": [_node(node) for node in graph.nodes],
        "allTensors": [_tensor(tensor) for tensor in graph.tensors],
        "subGraph": _subgraphs(graph),
    }


def serialised(root: dict[str, Any]) -> bytes:
    output = _Output(bytes(4) + IDENTIFIER)
    output.link(0, output.table("MetaGraph", root))
    return bytes(output)


def write(graph: Graph) -> bytes:
    return serialised(root_table(graph))
