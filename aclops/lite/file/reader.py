"""Turns the bytes of a .ms file into a graph whose references all hold, with decoded constants."""

from __future__ import annotations

import os
import stat
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from aclops.core.status import AclError
from aclops.core.view import MAX_RANK
from aclops.lite.errors import (
    ERROR,
    MAX_BYTES,
    MAX_LINKS,
    MAX_OPERANDS,
    NOT_SUPPORT,
    check_size,
    failure,
    need,
    unsupported,
)
from aclops.lite.file import weights
from aclops.lite.file.parser import Parser
from aclops.lite.file.records import (
    DTYPES,
    QUANT_DYNAMIC,
    QUANT_WEIGHT,
    TENSOR_LIST,
    TYPE_NUMBERS,
    Graph,
    Node,
    Subgraph,
    Tensor,
)
from aclops.lite.file.schema import IDENTIFIER, OPERATORS, UNKNOWN, defaults

_MAX_ATTRIBUTE = MAX_OPERANDS  # entries of a list
_WEIGHTS_ONLY = 2, QUANT_WEIGHT  # the first is that of early converters
# Decoded constants may take so many bytes, and so many times the file's size on top.
_DECODED_BYTES, _DECODED_RATIO = 256 << 20, 64


def load(path: Any) -> bytes:
    try:
        # Without the flag, opening a pipe would wait for its writer.
        with open(path, "rb", opener=lambda p, flags: os.open(p, flags | os.O_NONBLOCK)) as file:
            status = os.fstat(file.fileno())
            need(stat.S_ISREG(status.st_mode), f"{os.fsdecode(path)} is not a regular file")
            need(status.st_size <= MAX_BYTES, f"{os.fsdecode(path)} is larger than 2 GiB")
            head = os.pread(file.fileno(), 8, 0)
            return file.read() if head[4:] == IDENTIFIER else head
    except (OSError, ValueError) as error:
        reason = getattr(error, "strerror", error)
        raise failure(ERROR, f"cannot read {os.fsdecode(path)}: {reason}") from None


def _listed(name: str, vector: Any, most: int) -> tuple[Any, ...]:
    need(len(vector) <= most, f"{name} has {len(vector)} entries; the limit is {most}")
    return tuple(vector.tolist()) if len(vector) else ()


def _attribute(name: str, value: Any) -> Any:
    """In Python's own types, which do not refer to the file's bytes."""
    if isinstance(value, dict):
        need(UNKNOWN not in value, f"{name} has an unknown field", NOT_SUPPORT)
        return {key: _attribute(name, entry) for key, entry in value.items()}
    if isinstance(value, list):
        return [_attribute(name, entry) for entry in value]
    return _listed(name, value, _MAX_ATTRIBUTE) if isinstance(value, np.ndarray) else value


def _numbers(name: str, vector: Any, tensors: Sequence[Any]) -> list[int]:
    numbers = list(_listed(name, vector, MAX_OPERANDS))
    last = max(numbers, default=-1)
    need(last < len(tensors), f"{name} has tensor {last}, but the file has {len(tensors)} tensors")
    return numbers


def _node(table: dict[str, Any], tensors: Sequence[Any]) -> Node:
    name, primitive = table["name"] or "", table["primitive"]
    where = f"node {name[:200]!r}"
    need(primitive and primitive["value_type"], f"{where} has no operator")
    if primitive["value_type"] >= len(OPERATORS):
        raise unsupported(f"{where}: the unknown operator number {primitive['value_type']}")
    operator = OPERATORS[primitive["value_type"]]
    attributes = {
        key: _attribute(f"{where}: {key}", value)
        for key, value in (primitive["value"] or defaults(operator)).items()
    }
    ends = (
        _numbers(f"{where}: {key}", table[key], tensors) for key in ("inputIndex", "outputIndex")
    )
    node = Node(name, operator, next(ends), next(ends), attributes, table["quantType"])
    if not 0 <= node.quant_type <= QUANT_DYNAMIC:
        raise unsupported(f"{node}: quantType {node.quant_type}")
    return node


def _is_constant(table: dict[str, Any]) -> bool:
    """For a tensor that nothing makes. An empty list of axes has no data, and may lack dims."""
    if len(table["externalData"]):
        raise unsupported(f"tensor {table['name']!r}: data in a side file")
    if table["dataType"] == TENSOR_LIST:
        return len(table["data"]) > 0
    if not len(table["data"]) and not table["dims"] and not table["nodeType"]:
        table["dims"] = (0,) if table["dataType"] == TYPE_NUMBERS[np.dtype(np.int32)] else ()
    return len(table["data"]) > 0 or 0 in table["dims"]


def _divide(graph: Graph, tables: Sequence[dict[str, Any]]) -> None:
    """Gives the graph its subgraphs, and the nodes in their order."""
    nodes, taken, links = list[Node](), set[int](), 0
    for place, table in enumerate(tables):
        part = Subgraph(table["name"] or str(place), (), ())
        part.inputs, part.outputs = (
            _numbers(f"{part}: {key}", table[key], graph.tensors)
            for key in ("inputIndices", "outputIndices")
        )
        links += len(part.inputs) + len(part.outputs)
        need(links <= MAX_LINKS, f"the subgraphs have over {MAX_LINKS} inputs and outputs")
        graph.subgraphs.append(part)
        for k in _listed(f"{part}: nodeIndices", table["nodeIndices"], count := len(graph.nodes)):
            need(k < count, f"{part} has node {k}, but the file has {count} nodes")
            need(k not in taken, f"{graph.nodes[k]} is listed twice in the subgraphs")
            taken.add(k)
            nodes.append(replace(graph.nodes[k], subgraph=place))
    graph.nodes = nodes


def _constants(graph: Graph, tables: Sequence[dict[str, Any]]) -> list[int]:
    """Checks that each tensor is made once, and before it is read in its own subgraph."""
    made: set[int] = set()
    for number in (*graph.inputs, *(k for node in graph.nodes for k in node.outputs)):
        need(number not in made, f"{graph.label(number)} is an input or a result twice over")
        made.add(number)
    parts = graph.subgraphs or [Subgraph("", graph.inputs, ())]
    for number in set(parts[0].inputs).difference(graph.inputs):
        raise failure(ERROR, f"{parts[0]} takes {graph.label(number)}, which is not an input")
    ready = [set(part.inputs) for part in parts]
    made = made.union(*ready)
    constants = {k for k, table in enumerate(tables) if k not in made and _is_constant(table)}
    for node in graph.nodes:
        for number in set(node.inputs) - ready[node.subgraph] - constants:
            early = " before it is made: the nodes form a cycle, or are out of order"
            why = early if number in made else ", which has no data, and which nothing makes"
            raise failure(ERROR, f"{node} reads {graph.label(number)}{why}")
        for number in ready[node.subgraph].intersection(node.outputs):
            raise failure(ERROR, f"{graph.label(number)} is an input or a result twice over")
        ready[node.subgraph].update(node.outputs)
    for number in set(graph.outputs) - made - constants:
        raise failure(ERROR, f"nothing makes the output {graph.label(number)}")
    return sorted(constants)


def _takes_floats(node: Node) -> bool:
    """Whether its quantised weights are decoded to floats."""
    is_product = node.type in ("MatMulFusion", "DynamicQuant")
    return node.quant_type in _WEIGHTS_ONLY or (node.quant_type == QUANT_DYNAMIC and not is_product)


def _decode(graph: Graph, tables: Sequence[dict[str, Any]], budget: int) -> None:
    constants = _constants(graph, tables)
    users = {k: node for node in reversed(graph.nodes) if node.quant_type for k in node.inputs}
    quantised = {
        k
        for k in constants
        if k in users and weights.is_quantised(tables[k])
        if _takes_floats(users[k]) or weights.is_packed(tables[k])
    }
    number = 0
    try:
        for number in constants:
            budget -= weights.decoded_size(tables[number])
            need(budget >= 0, "the constants would take over 256 MiB plus 64 times the file's size")
        # Plain ones go first, as the axis of a Gather is among them.
        for number in sorted(constants, key=quantised.__contains__):
            axis = (
                weights.channel_axis(graph, users[number], number) if number in quantised else None
            )
            tensor, table = graph.tensors[number], tables[number]
            if tensor.data_type == TENSOR_LIST:
                words = np.frombuffer(table["data"], np.int32, len(table["data"]) // 4)
                tensor.value, tensor.shape = words.copy(), words.shape
                continue
            tensor.value = weights.decoded(table, axis)
            tensor.data_type = TYPE_NUMBERS[tensor.value.dtype]
    except AclError as error:
        raise error._within(graph.label(number)) from None
    for number, table in enumerate(tables):
        tensor = graph.tensors[number]
        if len(table["quantParams"]) and (tensor.value is None or tensor.value.dtype.kind != "f"):
            tensor.quantisation = table["quantParams"]
    for node in filter(_takes_floats, graph.nodes):
        node.quant_type = 0


def read(data: Any) -> Graph:
    """`data` is a flat buffer of bytes. The graph shares no memory with it."""
    need(
        bytes(data[4:8]) == IDENTIFIER,
        "this is not a .ms model: it lacks the mark MSL2, as MindIR, encrypted and early files do",
    )
    need(len(data) <= MAX_BYTES, "the model is larger than 2 GiB")
    root = Parser(data).root()
    if root["obfuscate"]:
        raise unsupported("an obfuscated model")
    tables, main = root["allTensors"], [*root["subGraph"], defaults("SubGraph")][0]
    graph = Graph(name=root["name"] or "", version=root["version"] or "", framework=root["fmkType"])
    for table in tables:
        name = table["name"] or ""
        if UNKNOWN in table:
            raise unsupported(f"tensor {name[:200]!r}: the {UNKNOWN} {table[UNKNOWN]}")
        table["dims"] = _listed(f"the shape of tensor {name[:200]!r}", table["dims"], MAX_RANK)
        graph.tensors.append(Tensor(name, table["dataType"], table["dims"], None, table["format"]))
    graph.nodes = [_node(table, tables) for table in root["nodes"]]
    links = sum(len(node.inputs) + len(node.outputs) for node in graph.nodes)
    need(links <= MAX_LINKS, f"the nodes have {links} inputs and outputs; the limit is {MAX_LINKS}")
    graph.inputs, graph.outputs = (
        _numbers(f"{end}Index", root[f"{end}Index"], tables)
        or _numbers(f"{end}Indices", main[f"{end}Indices"], tables)
        for end in ("input", "output")
    )
    need(graph.outputs, "the model has no outputs")
    has_calls = any(node.type == "PartialFusion" for node in graph.nodes)
    if root["subGraph"][0 if has_calls else 1 :]:
        _divide(graph, root["subGraph"])
    for number in graph.inputs:
        tensor, label = graph.tensors[number], graph.label(number)
        if tensor.data_type not in DTYPES:
            raise unsupported(f"{label}: an input of data type {tensor.data_type}")
        least = [1 if n == -1 else n for n in tensor.shape]
        check_size(label, least, DTYPES[tensor.data_type].itemsize)
    _decode(graph, tables, _DECODED_BYTES + _DECODED_RATIO * len(data))
    return graph
