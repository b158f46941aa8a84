"""What a node means on quantised tensors: integer sums, a plain move, or its meaning on floats."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from functools import reduce
from typing import Any

import numpy as np

from aclops.core.tracing import F
from aclops.lite.errors import check_size, need, unsupported
from aclops.lite.file.records import DTYPES, FLOAT32, INT8, TYPE_NUMBERS, UINT8, Graph, Node, Tensor
from aclops.lite.file.weights import channel_axis
from aclops.lite.int8 import products
from aclops.lite.int8.levels import dequantised, levels_of, quantised, table, with_sign_changed
from aclops.lite.operators import OPERATORS, Counted, Site
from aclops.lite.operators.windows import planes, pool_window

SUMS = {
    "Conv2DFusion": products.convolution,
    "FullConnection": products.product,
    "MatMulFusion": products.product,
}
# These only move elements, so with equal levels they need no conversion.
_MOVES = """
    BatchToSpace BatchToSpaceND Concat Crop DepthToSpace ExpandDims Flatten Gather GatherNd
    Reshape SliceFusion SpaceToDepth Split Squeeze Stack StridedSlice TileFusion
    Transpose Unsqueeze Unstack
""".split()  # noqa: SIM905
_MAX_POOL_TAPS = 25
_TIE = 2.0**-15  # more than the error of a mean in float32


def _converted(graph: Graph, node: Node, at: Site, x: Any) -> Any:
    """QuantDTypeCast. Where only one side needs levels, Lite prefers those of the output."""
    (source,), target, dtype = node.inputs, node.outputs[0], DTYPES.get(at.dst_t)
    if dtype is None or not (dtype.kind == "f" or dtype in (INT8, UINT8)):
        raise unsupported(f"dst_t {at.dst_t}")
    need(x.dtype.kind == "f" or x.dtype in (INT8, UINT8), f"the input is {x.dtype}")
    if x.dtype.kind == dtype.kind == "f":
        return x
    if {x.dtype, dtype} == {INT8, UINT8}:
        return with_sign_changed(x)
    has_levels = graph.tensors[target].quantisation is not None
    levels = levels_of(graph, target if has_levels else source).along(x, at.axis)
    if dtype.kind == "f":
        return dequantised(x, levels)
    real = x if x.dtype.kind == "f" else dequantised(x, levels_of(graph, source).along(x, at.axis))
    return quantised(real, levels, dtype)


def with_measured_levels(graph: Graph, nodes: Sequence[Node]) -> Sequence[Node]:
    """Makes what a DynamicQuant measures its second output, and a last input of its products."""
    if not any(node.type == "DynamicQuant" for node in nodes):
        return nodes
    found = []
    for node in nodes:
        if node.type == "DynamicQuant":
            tensor = graph.tensors[node.outputs[0]]
            need(len(node.outputs) == 1, f"{node} has {len(node.outputs)} outputs, but gives 1")
            tensor.measured = tensor.measured or graph.add(Tensor(f"{tensor.name}:levels"))
            node = replace(node, outputs=[*node.outputs, tensor.measured])
        elif measured := [n for k in node.inputs if (n := graph.tensors[k].measured)]:
            if node.type != "MatMulFusion":
                raise unsupported(f"{node}: a dynamically quantised input")
            node = replace(node, inputs=[*node.inputs, *measured])
        found.append(node)
    return found


def _has_levels(tensor: Tensor) -> bool:
    return tensor.quantisation is not None and DTYPES.get(tensor.data_type) in (INT8, UINT8)


def is_quantised(graph: Graph, node: Node) -> bool:
    """Whether its results come from `results`."""
    if node.type in ("QuantDTypeCast", "DynamicQuant"):
        return True
    inputs = (graph.tensors[number] for number in node.inputs)
    takes_numbers = node.type != "Cast" and not OPERATORS[node.type].shape_only
    return takes_numbers and any(_has_levels(x) or x.measured for x in inputs)


def _dynamic(graph: Graph, node: Node, at: Site, operands: list[Any]) -> Any:
    count = sum(bool(graph.tensors[number].measured) for number in node.inputs)
    (x, weight, *bias), measured, levels = operands[:-count], iter(operands[-count:]), list[Any]()
    for number, factor in zip(node.inputs, (x, weight), strict=False):
        fits = factor.dtype == INT8 and factor.ndim >= 2
        need(fits, f"{graph.label(number)} is not a matrix of int8, as the other factor is")
        is_measured = graph.tensors[number].measured
        levels.append(tuple(next(measured)) if is_measured else levels_of(graph, number))
    return products.dynamic_product(at, x, weight, bias[0] if bias else None, *levels)


def _summed(graph: Graph, node: Node, at: Site, operands: list[Any]) -> Any:
    """None unless it has the form that the integer kernels take."""
    x, weight, bias = *operands[:2], operands[2] if len(operands) > 2 else None
    numbers = *node.inputs[:2], node.outputs[0]
    if not all(_has_levels(graph.tensors[number]) for number in numbers):
        return None
    a, b, out = (levels_of(graph, number) for number in numbers)
    is_int8 = x.dtype == weight.dtype == DTYPES[graph.tensors[numbers[2]].data_type] == INT8
    if not (is_int8 and a.is_plain and out.is_plain and (bias is None or bias.dtype == np.int32)):
        return None
    return products.requantised(at, SUMS[node.type](at, x, weight, bias, a, b), a, b, out)


def _mean(graph: Graph, node: Node, at: Site, x: Any, axes: Any = None) -> Any:
    """None unless it is over the height and the width."""
    is_mean = not (at.mode or at.reduce_to_end) and axes is not None and x.dtype == INT8
    if not (is_mean and x.ndim == 4 and sorted(axes.ravel().tolist()) == [1, 2]):
        return None
    if graph.tensors[node.outputs[0]].data_type != TYPE_NUMBERS[INT8]:
        return None
    a, out = (levels_of(graph, number) for number in (node.inputs[0], node.outputs[0]))
    return products.image_mean(at, x, a, out) if a.is_plain and out.is_plain else None


def _max_pool(at: Site, x: Any) -> Any:
    """As maps of bytes, which fuse. None for a large window."""
    kernel, strides, before, after = pool_window(at, planes(x))
    if x.dtype != INT8 or at.activation_type or kernel[0] * kernel[1] > _MAX_POOL_TAPS:
        return None
    if any(before + after):
        x = F.constant_pad_nd(x, (0, 0, before[1], after[1], before[0], after[0]), -128)
        check_size("the padded input", x.shape, 1)
    rows, columns = (
        [slice(tap, n - size + tap + 1, stride) for tap in range(size)]
        for n, size, stride in zip(x.shape[1:3], kernel, strides, strict=True)
    )
    return reduce(F.maximum, (x[:, row, column] for row in rows for column in columns))


def _average_pool(graph: Graph, node: Node, at: Site, x: Any) -> Any:
    """The mean of the bytes is rounded first. Its ties are common, and go away from 0."""
    if x.dtype != INT8 or at.activation_type:
        return None
    means = OPERATORS[node.type].body(at, x.astype(FLOAT32))
    rounded = F.requantize(means, *table(1, 0, _TIE))
    return _stored(graph, node.outputs[0], _real(graph, node, 0, rounded))


def _keeps_levels(graph: Graph, node: Node) -> bool:
    numbers = [k for k in (*node.inputs, *node.outputs) if _has_levels(graph.tensors[k])]
    first, *others = (levels_of(graph, number) for number in numbers)
    is_float = any(graph.tensors[k].data_type in (42, 43) for k in (*node.inputs, *node.outputs))
    return first.is_plain and not is_float and all(map(first.equals, others))


def _real(graph: Graph, node: Node, position: int, x: Any) -> Any:
    tensor, declared = graph.tensors[node.inputs[position]], OPERATORS[node.type]
    is_bias = position == 2 and declared.weight == 1 and tensor.quantisation is not None
    if position in declared.known or x.dtype.kind == "f" or not (is_bias or _has_levels(tensor)):
        return x
    # The integer kernels have taken scales along the same axes in all versions.
    axis = channel_axis(replace(graph, version="2.0"), node, node.inputs[position])
    return dequantised(x, levels_of(graph, node.inputs[position]).along(x, axis))


def _stored(graph: Graph, number: int, y: Any) -> Any:
    dtype = DTYPES.get(graph.tensors[number].data_type)
    if isinstance(y, Counted):
        return replace(y, tensor=_stored(graph, number, y.tensor))
    if y.dtype.kind != "f" or dtype not in (INT8, UINT8):
        return y
    return quantised(y, levels_of(graph, number).along(y, -1), dtype)


def results(graph: Graph, node: Node, at: Site, *operands: Any) -> Any:
    body, given = OPERATORS[node.type].body, list(operands)
    with np.errstate(all="ignore"):
        if node.type == "QuantDTypeCast":
            return _converted(graph, node, at, *given)
        if any(graph.tensors[number].measured for number in node.inputs):
            return _dynamic(graph, node, at, given)
        if node.type == "DynamicQuant" or (node.type in _MOVES and _keeps_levels(graph, node)):
            return body(at, *given)
        if node.type == "MaxPoolFusion" and _keeps_levels(graph, node):
            found = _max_pool(at, *given)
        elif node.type == "AvgPoolFusion":
            found = _average_pool(graph, node, at, *given)
        elif node.type == "ReduceFusion":
            found = _mean(graph, node, at, *given)
        else:
            found = _summed(graph, node, at, given) if node.type in SUMS else None
        if found is not None:
            return found
        made = body(at, *(_real(graph, node, k, x) for k, x in enumerate(given)))
        pairs = zip(node.outputs, made if isinstance(made, tuple) else [made], strict=False)
        return tuple(_stored(graph, *pair) for pair in pairs)
