"""ResNet-18 and MobileNetV2 with seeded weights, as converters leave them: batch norm is folded."""

from __future__ import annotations

import math
import tempfile
from collections.abc import Sequence
from importlib import import_module
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from aclops.bench.case import normal
from aclops.core.dtypes import Array
from aclops.lite.file.records import Graph
from aclops.lite.file.writer import write
from aclops.lite.model import Model

IMAGE = (1, 224, 224, 3)
CLASSES = 1000
_LITE_ACTIVATIONS = {"": 0, "relu": 1, "relu6": 3}


class Layer(NamedTuple):
    """Value 0 is the image, and layer k gives value k + 1."""

    kind: str  # conv, add, max_pool, mean or dense
    inputs: tuple[int, ...]
    activation: str = ""  # relu or relu6
    weights: tuple[Array, ...] = ()  # (outputs, inputs of a group, *taps), and the bias
    stride: int = 1
    groups: int = 1

    @property
    def taps(self) -> int:
        return self.weights[0].shape[-1] if self.weights else 3


class Network:
    def __init__(self) -> None:
        self.layers: list[Layer] = []
        self.channels = [IMAGE[-1]]

    def add(self, kind: str, *inputs: int, channels: int = 0, **fields: Any) -> int:
        self.layers.append(Layer(kind, inputs, **fields))
        self.channels.append(channels or self.channels[inputs[0]])
        return len(self.layers)

    def weighted(self, kind: str, x: int, shape: tuple[int, ...], **fields: Any) -> int:
        seed, scale = len(self.layers), np.float32(math.prod(shape[1:]) ** -0.5)
        weights = normal(shape, seed=seed) * scale, normal(shape[0], seed=seed) / 8
        return self.add(kind, x, channels=shape[0], weights=weights, **fields)

    def conv(
        self, x: int, channels: int, taps: int, stride: int, activation: str = "", groups: int = 1
    ) -> int:
        shape = channels, self.channels[x] // groups, taps, taps
        return self.weighted("conv", x, shape, stride=stride, activation=activation, groups=groups)

    def classified(self, x: int) -> list[Layer]:
        self.weighted("dense", self.add("mean", x), (CLASSES, self.channels[x]))
        return self.layers


def resnet18() -> list[Layer]:
    net = Network()
    x = net.add("max_pool", net.conv(0, 64, 7, 2, "relu"), stride=2)
    for width, stride in (64, 1), (64, 1), *((w, s) for w in (128, 256, 512) for s in (2, 1)):
        y = net.conv(net.conv(x, width, 3, stride, "relu"), width, 3, 1)
        x = net.add("add", y, net.conv(x, width, 1, 2) if stride > 1 else x, activation="relu")
    return net.classified(x)


def mobilenet_v2() -> list[Layer]:
    net = Network()
    x = net.conv(0, 32, 3, 2, "relu6")
    stages = (16, 1, 1), (24, 2, 2), (32, 3, 2), (64, 4, 2), (96, 3, 1), (160, 3, 2), (320, 1, 1)
    for stage, (width, blocks, stride) in enumerate(stages):
        for block in range(blocks):
            y = net.conv(x, 6 * net.channels[x], 1, 1, "relu6") if stage else x
            y = net.conv(y, net.channels[y], 3, 1 if block else stride, "relu6", net.channels[y])
            y = net.conv(y, width, 1, 1)
            x = net.add("add", y, x) if block else y
    return net.classified(net.conv(x, 1280, 1, 1, "relu6"))


NETWORKS = {"ResNet-18": resnet18, "MobileNetV2": mobilenet_v2}


def as_lite(layers: list[Layer]) -> bytes:
    graph = Graph()
    values = [graph.input("image", IMAGE)]
    for layer in layers:
        weights = [w.transpose(0, 2, 3, 1).copy() if w.ndim == 4 else w for w in layer.weights]
        inputs, taps = [*(values[k] for k in layer.inputs), *weights], layer.taps
        fused: dict[str, Any] = {"activation_type": _LITE_ACTIVATIONS[layer.activation]}
        size, stride, pads = (taps, taps), (layer.stride,) * 2, (taps // 2,) * 4
        if layer.kind == "conv":
            window: Any = {"kernel_size": size, "stride": stride, "pad_list": pads}
            value = graph.node("Conv2DFusion", *inputs, group=layer.groups, **window, **fused)
        elif layer.kind == "max_pool":
            value = graph.node("MaxPoolFusion", *inputs, kernel_size=size, strides=stride, pad=pads)
        elif layer.kind == "add":
            value = graph.node("AddFusion", *inputs, **fused)
        elif layer.kind == "mean":
            value = graph.node("ReduceFusion", *inputs, [1, 2])
        else:
            value = graph.node("FullConnection", *inputs, has_bias=True)
        values.append(value)
    graph.outputs = values[-1:]
    return write(graph)


def in_int8(model: bytes, sample: Array) -> bytes:
    """Exported with full quantisation."""
    with tempfile.TemporaryDirectory() as folder:
        Model(model).export(path := Path(folder, "int8.ms"), calibration=[sample])
        return path.read_bytes()


def in_pytorch(torch: Any, layers: list[Layer], image: Any) -> list[Any]:
    """All the values, with their channels first."""
    functional, values = torch.nn.functional, [image.permute(0, 3, 1, 2)]
    for layer in layers:
        x, weights = values[layer.inputs[0]], map(torch.from_numpy, layer.weights)
        if layer.kind == "conv":
            y = functional.conv2d(x, *weights, layer.stride, layer.taps // 2, 1, layer.groups)
        elif layer.kind == "max_pool":
            y = functional.max_pool2d(x, layer.taps, layer.stride, layer.taps // 2)
        elif layer.kind == "dense":
            y = functional.linear(x, *weights)
        else:
            y = x + values[layer.inputs[1]] if layer.kind == "add" else x.mean((2, 3))
        values.append(getattr(functional, layer.activation)(y) if layer.activation else y)
    return values


class OnnxGraph:
    def __init__(self) -> None:
        self._onnx, self._nodes, self._constants = import_module("onnx"), list[Any](), list[Any]()

    def node(self, kind: str, *inputs: Any, **attributes: Any) -> str:
        """An input that is not a name becomes a constant."""
        names = [x if isinstance(x, str) else self._constant(x) for x in inputs]
        output = f"value{len(self._nodes)}"
        self._nodes.append(self._onnx.helper.make_node(kind, names, [output], **attributes))
        return output

    def _constant(self, value: Any) -> str:
        name = f"constant{len(self._constants)}"
        self._constants.append(self._onnx.numpy_helper.from_array(np.asarray(value), name))
        return name

    def serialised(self, shape: Sequence[int], output: str) -> bytes:
        """Its one input is "x"."""
        helper, real = self._onnx.helper, self._onnx.TensorProto.FLOAT
        x, y = (
            helper.make_tensor_value_info(n, real, s) for n, s in (("x", shape), (output, None))
        )
        graph = helper.make_graph(self._nodes, "network", [x], [y], self._constants)
        model = helper.make_model(graph, opset_imports=[helper.make_opsetid("", 17)], ir_version=9)
        return bytes(model.SerializeToString())


def _int8_weights(graph: OnnxGraph, weights: Sequence[Array], step: Any) -> list[str]:
    weight, bias = weights
    scales = np.abs(weight).reshape(len(weight), -1).max(1) / np.float32(127)
    integers = np.rint(weight.T / scales).T.astype(np.int8), np.rint(bias / scales / step)
    return [
        graph.node("DequantizeLinear", x, scale, np.zeros(len(x), x.dtype), axis=0)
        for x, scale in ((integers[0], scales), (integers[1].astype(np.int32), scales * step))
    ]


def as_onnx(layers: list[Layer], samples: Sequence[Any] = ()) -> bytes:
    """With channels first, as the peers prefer. A sample of each value makes it int8.

    That has unsigned activations and signed weights, which is the peers' fastest form.
    """
    graph, steps = OnnxGraph(), list[Any]()

    def rounded(x: str, like: int) -> str:
        if not samples:
            return x
        low, high = min(float(samples[like].min()), 0), max(float(samples[like].max()), 0)
        steps.append(np.float32((high - low) / 255))
        levels = steps[-1], np.uint8(round(-low / steps[-1]))
        return graph.node("DequantizeLinear", graph.node("QuantizeLinear", x, *levels), *levels)

    values = [rounded("x", 0)]
    for number, layer in enumerate(layers, 1):
        inputs, taps, first = [values[k] for k in layer.inputs], layer.taps, layer.inputs[0]
        weights: Any = layer.weights
        weights = _int8_weights(graph, weights, steps[first]) if samples and weights else weights
        window = {"kernel_shape": [taps] * 2, "pads": [taps // 2] * 4}
        window["strides"] = [layer.stride] * 2
        kind, attributes = {
            "conv": ("Conv", {**window, "group": layer.groups}),
            "max_pool": ("MaxPool", window),
            "add": ("Add", {}),
            "mean": ("GlobalAveragePool", {}),
            "dense": ("Gemm", {"transB": 1}),
        }[layer.kind]
        y = graph.node(kind, *inputs, *weights, **attributes)  # type: ignore[arg-type]
        if layer.activation == "relu":
            y = graph.node("Relu", y)
        elif layer.activation:
            y = graph.node("Clip", y, np.float32(0), np.float32(6))
        y = rounded(y, first if layer.kind == "max_pool" else number)
        if layer.kind == "mean":
            y = rounded(graph.node("Flatten", y), number)
            del steps[number:-1]
        values.append(y)
    batch, height, width, channels = IMAGE
    return graph.serialised((batch, channels, height, width), values[-1])
