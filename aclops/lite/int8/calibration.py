"""Post-training quantisation: rewrites a float graph to compute in int8, from sample inputs."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from aclops.core.dtypes import Array
from aclops.lite import roles
from aclops.lite.errors import need
from aclops.lite.file import weights
from aclops.lite.file.records import FLOAT32, INT8, QUANT_ALL, TYPE_NUMBERS, Graph, Node, Tensor
from aclops.lite.file.schema import quant_params
from aclops.lite.int8.nodes import SUMS, is_quantised
from aclops.lite.job import Job

# These stay in int8 between products. Lite has an int8 kernel for each.
_SAME_LEVELS = "MaxPoolFusion", "Reshape", "Squeeze", "Transpose", "Unsqueeze"
_OWN_LEVELS = "AddFusion", "AvgPoolFusion", "Concat", "ReduceFusion"
_ACTIVATIONS = 0, 1, 3  # none, ReLU and ReLU6
_MAX_BIAS = 1 << 30

Ranges = dict[int, tuple[float, float]]


def _has_weights(graph: Graph, node: Node) -> bool:
    """Whether it multiplies a variable and a constant, with at most a bias for each channel."""
    x, weight, *biases = (graph.tensors[number].value for number in node.inputs)
    if x is not None or weight is None or weight.dtype != FLOAT32 or not weight.size:
        return False
    if weight.ndim != (4 if node.type == "Conv2DFusion" else 2):
        return False
    shape = (weight.shape[weights.channel_axis(graph, node, node.inputs[1])],)
    return all(b is not None and (b.dtype, b.shape) == (FLOAT32, shape) for b in biases)


def _candidates(graph: Graph) -> list[Node]:
    """The products, and the nodes that could stay in int8 after them."""
    known, made, found = roles.known(graph.nodes), set[int](), []
    for node in graph.nodes:
        is_plain = node.attributes.get("activation_type", 0) in _ACTIVATIONS
        if not known.isdisjoint(node.outputs) or is_quantised(graph, node) or node.outputs[1:]:
            continue
        if node.type in SUMS:
            fits = _has_weights(graph, node)
        else:
            fits = node.type in _SAME_LEVELS + _OWN_LEVELS and not node.attributes.get("mode")
            fits = fits and made.issuperset(roles.operands_of(node))
        if fits and is_plain:
            found.append(node)
            made.update(node.outputs)
    return found


def _ranges(
    graph: Graph, nodes: Iterable[Node], samples: Iterable[Mapping[Tensor, Array]], threads: int
) -> Ranges:
    """The extremes, with 0 between them, of the nodes' variables."""
    used = (k for node in nodes for k in (*roles.operands_of(node), *node.outputs))
    numbers = [k for k in dict.fromkeys(used) if graph.tensors[k].value is None]
    own = replace(graph, tensors=[replace(tensor, measured=0) for tensor in graph.tensors])
    job = Job(
        own, roles.needed(own.nodes, numbers), numbers, training=False, changing=(),
        is_half=lambda _: False, threads=threads,
    )  # fmt: skip
    found: Ranges = {}
    for sample in samples:
        for number in job.inputs:
            label = graph.label(number)
            need(graph.tensors[number] in sample, f"full quantisation needs a sample of {label}")
        values = job.run([sample[graph.tensors[number]] for number in job.inputs])
        for number, x in zip(numbers, values, strict=True):
            need(np.isfinite(x).all(), f"a sample gives {graph.label(number)} a NaN or an infinity")
            low, high = found.get(number, (0.0, 0.0))
            found[number] = float(x.min(initial=low)), float(x.max(initial=high))
    need(found, "full quantisation needs sample inputs, and there are none")
    return found


def _params(scales: Any, zero_point: int = 0, bits: int = 8) -> Any:
    params = quant_params(np.size(scales))
    params["scale"], params["zeroPoint"] = scales, zero_point
    params["numBits"], params["inited"] = bits, True
    return params


class _Rewriter:
    """A tensor keeps its number as floats. Its int8 twin is a new one."""

    def __init__(self, graph: Graph, ranges: Ranges) -> None:
        self._graph, self._ranges, self.nodes = graph, ranges, list[Node]()
        self._twins: dict[int, int] = {}
        self._only_twins: set[int] = set()

    def _twin(self, number: int, params: Any = None) -> int:
        (low, high), tensor = self._ranges[number], self._graph.tensors[number]
        if params is None:
            scale = max((high - low) / 255, float(np.finfo(FLOAT32).tiny) ** 0.25)
            params = _params(np.float32(scale), round(-128 - low / scale))
        twin = Tensor(f"{tensor.name}:int8", TYPE_NUMBERS[INT8], tensor.shape, None, tensor.format)
        twin.quantisation, self._twins[number] = params, self._graph.add(twin)
        return self._twins[number]

    def _cast(self, source: int, target: int, types: tuple[Any, Any]) -> None:
        attributes = dict(zip(("src_t", "dst_t"), map(TYPE_NUMBERS.get, types), strict=True))
        name = f"{self._graph.tensors[target].name}:cast"
        self.nodes.append(Node(name, "QuantDTypeCast", [source], [target], attributes))

    def _as_int8(self, number: int) -> int:
        if number not in self._twins:
            self._cast(number, self._twin(number), (FLOAT32, INT8))
        return self._twins[number]

    def make_floats(self, numbers: Iterable[int]) -> None:
        for number in numbers:
            if number in self._only_twins:
                self._only_twins.remove(number)
                self._cast(self._twins[number], number, (INT8, FLOAT32))

    def _constants(self, node: Node, step: float) -> list[int]:
        """A weight's scale is at least so large that the bias fits in int32."""
        graph = self._graph
        weight, *biases = (graph.tensors[number] for number in node.inputs[1:])
        values = [np.asarray(bias.value, np.float64) for bias in biases]
        need(np.isfinite(values).all(), f"the bias of {node} has a NaN or an infinity")
        least = np.abs(values[0]) / (step * _MAX_BIAS) if values else 0
        axis = weights.channel_axis(graph, node, node.inputs[1])
        made = [weights.quantised(weight, np.asarray(weight.value), axis, least)]
        params: Any = made[0].quantisation
        for bias, value in zip(biases, values, strict=True):
            integers = np.rint(value / (params["scale"] * step)).astype(np.int32)
            made.append(replace(bias, value=integers, data_type=TYPE_NUMBERS[integers.dtype]))
            made[-1].quantisation = _params(params["scale"] * step, bits=32)
        return [*map(graph.add, made)]

    def add_quantised(self, node: Node) -> None:
        variables = node.inputs[:1] if node.type in SUMS else roles.operands_of(node)
        inputs = [self._as_int8(k) if k in variables else k for k in node.inputs]
        params: Any = self._graph.tensors[inputs[0]].quantisation
        if node.type in SUMS:
            inputs[1:] = self._constants(node, float(params["scale"][0]))
        output = self._twin(node.outputs[0], params if node.type in _SAME_LEVELS else None)
        self._only_twins.update(node.outputs)
        self.nodes.append(replace(node, inputs=inputs, outputs=[output], quant_type=QUANT_ALL))


def in_int8(graph: Graph, samples: Iterable[Mapping[Tensor, Array]], threads: int) -> Graph:
    """A copy, with inputs and outputs as they were. It may have tensors that no node uses."""
    if not (candidates := _candidates(graph)):
        is_done = any(is_quantised(graph, node) for node in graph.nodes)
        need(is_done, "the model has no convolution or product with a constant weight to quantise")
        return graph
    ranges, chosen = _ranges(graph, candidates, samples, threads), set(candidates)
    graph = replace(graph, tensors=list(graph.tensors))
    rewriter = _Rewriter(graph, ranges)
    for node in graph.nodes:
        if node in chosen:
            rewriter.add_quantised(node)
        else:
            rewriter.make_floats(node.inputs)
            rewriter.nodes.append(node)
    rewriter.make_floats(graph.outputs)
    return replace(graph, nodes=rewriter.nodes)
