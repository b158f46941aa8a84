"""Decodes stored constants, and quantises them for an export."""

from __future__ import annotations

import math
import re
from typing import Any

import numpy as np

from aclops.core.dtypes import Array
from aclops.lite.errors import check_size, need, unsupported
from aclops.lite.file import packing
from aclops.lite.file.records import DTYPES, FLOAT16, FLOAT32, Graph, Node, Tensor
from aclops.lite.file.schema import quant_params

_PLAIN, _INDEXED, _SPARSE, _ENTROPY, _BIT_PACKED, _ENTROPY_INTEGERS = range(6)
_INT8, _INT16 = 32, 33
_STATE_BYTES = 64  # what building one state of an entropy code counts as


def channel_axis(graph: Graph, node: Node, number: int) -> int:
    """The axis along which a node's weight has its quantisation parameters."""
    found = re.search(r"(\d{1,9})\.(\d{1,9})", graph.version)
    version = (int(found[1]), int(found[2])) if found else (0, 0)
    shape, operands = graph.tensors[number].shape, list(node.inputs)
    if node.type == "MatMulFusion" and operands[1:2] == [number]:
        is_transposed = node.attributes["transpose_b"]
        return int(not is_transposed) if version < (1, 6) else -2 if is_transposed else -1
    if node.type == "Gather" and version >= (1, 6) and len(operands) == 3:
        axis = graph.tensors[operands[2]].value
        return int(axis.flat[0]) if axis is not None and axis.size and axis.dtype.kind == "i" else 0
    if node.type == "Conv2dTransposeFusion" and version >= (1, 8):
        is_depthwise = node.attributes["group"] > 1 and shape[-1:] == (1,)
        return 0 if is_depthwise else -1
    return 0


def is_quantised(table: dict[str, Any]) -> bool:
    """Whether a tensor needs its parameters, provided that its node has quantised weights."""
    is_narrow = table["dataType"] in (_INT8, _INT16) and len(table["quantParams"]) > 0
    return is_narrow or table["weightQuantCompressType"] not in (_PLAIN, _ENTROPY)


def is_packed(table: dict[str, Any]) -> bool:
    """Whether its integers are not those that a kernel for int8 could take."""
    is_narrow = table["dataType"] == _INT8 and len(table["quantParams"]) > 0
    has_bytes = not is_narrow or table["quantParams"]["numBits"][0] == 8
    return (
        not has_bytes or table["dataType"] == _INT16 or table["weightQuantCompressType"] != _PLAIN
    )


def decoded_size(table: dict[str, Any]) -> int:
    """The bytes that it will take, which its data may be far from."""
    shape, dtype = table["dims"], DTYPES.get(table["dataType"], FLOAT32)
    check_size("it", shape, size := max(dtype.itemsize, 4))
    is_coded = table["weightQuantCompressType"] in (_ENTROPY, _ENTROPY_INTEGERS)
    states = packing.entropy_states(table["data"]) if is_coded else 0
    return int(math.prod(shape) * size + states * _STATE_BYTES)


def _plain(table: dict[str, Any]) -> Array:
    if table["dataType"] not in DTYPES:
        raise unsupported(f"its data type, {table['dataType']},")
    data, dtype, shape = table["data"], DTYPES[table["dataType"]], table["dims"]
    size = math.prod(shape) * dtype.itemsize
    need(len(data) == size, f"it has {len(data)} bytes, but its shape {list(shape)} needs {size}")
    found: Array = np.frombuffer(data if size else b"", np.uint8 if dtype.kind == "b" else dtype)
    return found.astype(FLOAT32 if dtype == FLOAT16 else dtype).reshape(shape)


def _integers(table: dict[str, Any], zero_points: Array) -> Array:
    kind, data, shape = table["weightQuantCompressType"], table["data"], table["dims"]
    count, width = math.prod(shape), int(table["quantParams"]["numBits"][0])
    if kind == _ENTROPY_INTEGERS:
        return packing.entropy_coded(data, count)
    need(1 <= width <= 16, f"its integers have {width} bits, but must have 1 to 16")
    if kind == _INDEXED:
        return packing.indexed(data, count, width)
    if kind == _SPARSE:
        places, values = packing.sparse(data, count, width)
        found = np.broadcast_to(zero_points, shape).flatten()
        found[places] = values
        return found
    return _plain(table) if width in (8, 16) else packing.bit_packed(data, count, width)


def _dequantised(table: dict[str, Any], axis: int) -> Array:
    params, shape, clusters = table["quantParams"], table["dims"], table["quantClusters"]
    need(len(params), "it is packed, but has no quantisation parameters")
    if len(params) > 1:
        fits = -len(shape) <= axis < len(shape) and shape[axis] == len(params)
        need(fits, f"its {len(params)} scales do not suit axis {axis} of its shape {list(shape)}")
    lined = params.reshape(-1, *[1] * (len(shape) - 1 - axis % len(shape))) if shape else params[0]
    integers = _integers(table, lined["zeroPoint"]).reshape(shape)
    if len(params) == 1 and len(clusters):
        places = integers.astype(np.int64) + 128
        is_inside = places.min(initial=0) >= 0 and places.max(initial=0) < len(clusters)
        need(is_inside, "a value is outside its clusters")
        return np.array(clusters[places], FLOAT32)
    scale, shift = lined["scale"], np.float32(0)
    if len(params) > 1:
        spread = lined["varCorr"]
        scale, shift = (
            scale * np.where((spread >= 0) & (spread <= 10), spread, 1),
            lined["meanCorr"],
        )
    weights = np.array(integers - lined["zeroPoint"], FLOAT32)
    weights *= scale
    weights += shift
    return weights


def decoded(table: dict[str, Any], axis: int | None) -> Array:
    """A new array. With an axis, it is a quantised weight."""
    kind = table["weightQuantCompressType"]
    if table["enableHuffmanCode"]:
        raise unsupported("its Huffman code")
    if not _PLAIN <= kind <= _ENTROPY_INTEGERS:
        raise unsupported(f"its compression, of type {kind},")
    if kind == _ENTROPY:
        coded = packing.entropy_coded(table["data"], math.prod(table["dims"]))
        return coded.view(FLOAT32).reshape(table["dims"])
    need(axis is not None or kind == _PLAIN, "it is packed, but no node has quantised weights")
    with np.errstate(all="ignore"):
        return _plain(table) if axis is None else _dequantised(table, axis)


def quantised(tensor: Tensor, value: Array, axis: int, least: Any = 0) -> Tensor:
    """As int8, with a symmetric scale for each channel, which is at least `least`."""
    others = tuple(k for k in range(value.ndim) if k != axis % value.ndim)
    scales = np.abs(value).max(others, keepdims=True).astype(np.float64) / 127
    need(np.isfinite(scales).all(), f"the weight {tensor.name!r} has a NaN or an infinity")
    scales = np.maximum(scales.ravel(), least).reshape(scales.shape)
    params, scales = quant_params(scales.size), np.where(scales > 0, scales, 1)
    params["scale"], params["inited"] = scales.ravel(), True
    params["min"], params["max"] = -127 * params["scale"], 127 * params["scale"]
    integers = np.rint(value / scales).astype(np.int8)
    return Tensor(tensor.name, _INT8, value.shape, integers, tensor.format, quantisation=params)
