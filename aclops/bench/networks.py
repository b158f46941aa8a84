"""ResNet-18 and MobileNetV2 with seeded weights, as converters leave them: batch norm is folded."""

from __future__ import annotations

import math
from typing import Any, NamedTuple

import numpy as np

from aclops.bench.case import normal
from aclops.core.dtypes import Array
from aclops.lite.file.records import Graph
from aclops.lite.file.writer import write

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


def as_onnx(layers: list[Layer]) -> bytes:
    """It takes channels first, as onnxruntime prefers."""
    from onnx import TensorProto, helper, numpy_helper

    nodes: list[Any] = []
    constants: dict[str, Any] = {"zero": np.float32(0), "six": np.float32(6)}

    def node(kind: str, inputs: list[str], output: str = "", **attributes: Any) -> str:
        output = output or f"part{len(nodes)}"
        nodes.append(helper.make_node(kind, inputs, [output], **attributes))
        return output

    for number, layer in enumerate(layers, 1):
        weights = {f"weight{number}.{k}": array for k, array in enumerate(layer.weights)}
        constants |= weights
        inputs, output = [*(f"value{k}" for k in layer.inputs), *weights], f"value{number}"
        first, taps = "" if layer.activation else output, layer.taps
        window = {
            "kernel_shape": [taps] * 2,
            "pads": [taps // 2] * 4,
            "strides": [layer.stride] * 2,
        }
        if layer.kind == "mean":
            first = node("Flatten", [node("GlobalAveragePool", inputs)], first)
        else:
            kind, attributes = {
                "conv": ("Conv", {**window, "group": layer.groups}),
                "max_pool": ("MaxPool", window),
                "add": ("Add", {}),
                "dense": ("Gemm", {"transB": 1}),
            }[layer.kind]
            first = node(kind, inputs, first, **attributes)  # type: ignore[arg-type]
        if layer.activation == "relu":
            node("Relu", [first], output)
        elif layer.activation:
            node("Clip", [first, "zero", "six"], output)

    batch, height, width, channels = IMAGE
    ends = ("value0", (batch, channels, height, width)), (output, (batch, CLASSES))
    image, logits = (helper.make_tensor_value_info(n, TensorProto.FLOAT, s) for n, s in ends)
    used = {name for made in nodes for name in made.input}
    tensors = [numpy_helper.from_array(np.asarray(constants[n]), n) for n in constants if n in used]
    graph = helper.make_graph(nodes, "network", [image], [logits], tensors)
    model = helper.make_model(graph, opset_imports=[helper.make_opsetid("", 17)], ir_version=9)
    return bytes(model.SerializeToString())
