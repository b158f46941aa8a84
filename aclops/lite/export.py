"""Writes a model with its present weights."""

from __future__ import annotations

import os
from collections import Counter
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from aclops.core.dtypes import Array
from aclops.executor.files import write_whole
from aclops.lite import roles
from aclops.lite.errors import ERROR, failure, need, unsupported
from aclops.lite.file import weights, writer
from aclops.lite.file.records import FLOAT16, FLOAT32, QUANT_WEIGHT, Graph, Subgraph, Tensor
from aclops.lite.int8 import calibration
from aclops.lite.network import Network
from aclops.lite.operators import OPERATORS
from aclops.lite.operators.updates import OPTIMIZERS


def _named(graph: Graph, names: Sequence[str]) -> list[int]:
    made = {graph.tensors[k].name: k for node in reversed(graph.nodes) for k in node.outputs}
    for name in names:
        need(name in made, f"no node has an output named {name!r}")
    return [made[name] for name in names]


def _with_rates(network: Network) -> Graph:
    """A copy in which each optimizer reads the rate that was chosen for it."""
    old, chosen = network.graph, network.optimizers.chosen
    graph = replace(old, tensors=list(old.tensors), nodes=list(old.nodes))
    written = roles.written(old, old.nodes) if chosen and network.can_train else set()
    users = Counter([*old.outputs, *(number for node in old.nodes for number in node.inputs)])
    groups: dict[tuple[int, float], list[int]] = {}
    for k, node in enumerate(old.nodes):
        if node in chosen:
            groups.setdefault((node.inputs[OPTIMIZERS[node.type].rate], chosen[node]), []).append(k)
    for (number, rate), places in groups.items():
        tensor = old.tensors[number]
        if tensor.value is not None and (tensor.value == rate).all() and number not in written:
            continue
        if (
            tensor.value is not None
            and tensor.value.dtype == FLOAT32
            and users[number] == len(places)
        ):
            graph.tensors[number] = replace(tensor, value=np.full_like(tensor.value, rate))
            continue
        own = graph.constant(np.array([rate], FLOAT32), f"{tensor.name}:learning_rate")
        for k in places:
            inputs = list(old.nodes[k].inputs)
            inputs[OPTIMIZERS[old.nodes[k].type].rate] = own
            graph.nodes[k] = replace(old.nodes[k], inputs=inputs)
    return graph


def _part(network: Network, inference_only: bool, names: Sequence[str]) -> Graph:
    """A copy that has only the tensors in use, in their order."""
    graph = network.graph if inference_only else _with_rates(network)
    nodes, outputs = graph.nodes, graph.outputs
    if graph.subgraphs and names:
        raise unsupported("an export of named tensors from a model with control flow")
    if inference_only and not graph.subgraphs:
        outputs = _named(graph, names) or list(network.outputs(False))
        nodes = roles.needed(nodes, outputs)
    return _in_use(replace(graph, nodes=nodes, outputs=outputs), keeps_inputs=not inference_only)


def _in_use(graph: Graph, *, keeps_inputs: bool) -> Graph:
    nodes, outputs = graph.nodes, graph.outputs
    used = {*outputs, *(k for node in nodes for k in (*node.inputs, *node.outputs))}
    used.update(graph.inputs if keeps_inputs or graph.subgraphs else ())
    used.update(k for part in graph.subgraphs for k in (*part.inputs, *part.outputs))
    places = {number: place for place, number in enumerate(sorted(used))}

    def moved(numbers: Sequence[int]) -> list[int]:
        return [places[number] for number in numbers if number in places]

    return Graph(
        [graph.tensors[number] for number in places],
        [replace(n, inputs=moved(n.inputs), outputs=moved(n.outputs)) for n in nodes],
        moved(graph.inputs), moved(outputs), graph.name, framework=graph.framework,
        subgraphs=[Subgraph(s.name, moved(s.inputs), moved(s.outputs)) for s in graph.subgraphs],
    )  # fmt: skip


def _quantise(graph: Graph) -> None:
    """A reader takes the axis from the first marked node that uses a weight, and so do we."""
    exact = roles.known(graph.nodes)
    chosen = set()
    for node in graph.nodes:
        position = OPERATORS[node.type].weight
        if position is not None and not roles.is_gradient(node):
            number = node.inputs[position]
            value = graph.tensors[number].value
            if value is not None and value.dtype == FLOAT32 and value.ndim > 1 and value.size:
                node.quant_type = QUANT_WEIGHT
                chosen.add(number)
    users = {k: node for node in reversed(graph.nodes) if node.quant_type for k in node.inputs}
    for number in chosen - exact:
        tensor, axis = graph.tensors[number], weights.channel_axis(graph, users[number], number)
        graph.tensors[number] = weights.quantised(tensor, np.asarray(tensor.value), axis)


def model_bytes(
    network: Network, inference_only: bool, quantise: bool, names: Sequence[str]
) -> bytes:
    with network.exclusive():
        graph = _part(network, inference_only, names)
        if quantise:
            _quantise(graph)
        if not inference_only:
            saved, loss_names = network.optimizers.progress(), network.settings.loss_names
            saved.loss_names = None if loss_names == roles.LOSS_NAMES else loss_names
            saved.add_to(graph)
        return writer.write(graph)


def int8_bytes(
    network: Network, names: Sequence[str], samples: Iterable[Mapping[Tensor, Array]]
) -> bytes:
    """The inference graph, quantised for the values that these inputs lead to."""
    with network.exclusive():
        if network.graph.subgraphs:
            raise unsupported("full quantisation of a model with control flow")
        graph = calibration.in_int8(_part(network, True, names), samples, network.settings.threads)
        return writer.write(_in_use(graph, keeps_inputs=True))


def micro_bytes(network: Network, half: bool, changeable: Collection[str]) -> bytes:
    """The constants of the inference graph, one after another."""
    with network.exclusive():
        graph, parts = _part(network, True, ()), []
        constants = [(t.name, t.value) for t in graph.tensors if t.value is not None]
        for name in sorted(set(changeable) - {name for name, _ in constants}):
            raise failure(ERROR, f"the inference graph has no constant named {name!r}")
        for name, value in constants:
            parts += [np.array(value.shape, "<i4").tobytes()] * (name in changeable)
            with np.errstate(over="ignore"):
                parts.append(
                    (value.astype(FLOAT16) if half and value.dtype == FLOAT32 else value).tobytes()
                )
        return b"".join(parts)


def save(path: Any, data: bytes) -> None:
    """The file appears whole or not at all. It keeps the permissions of one that it replaces."""
    try:
        target = os.fsdecode(path)
        need(
            not os.path.exists(target) or os.path.isfile(target), f"{target} is not a regular file"
        )
        write_whole(target, data)
    except (OSError, ValueError) as error:
        reason = getattr(error, "strerror", error)
        raise failure(ERROR, f"cannot write {os.fsdecode(path)}: {reason}") from None
