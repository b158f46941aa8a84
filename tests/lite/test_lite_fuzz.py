"""Seeded mutations of the test models: each runs, or is refused."""

import numpy as np
import pytest
from lite_window_cases import CASES
from support.lite import (
    DATA,
    regression,
    single,
)

from aclops import AclError
from aclops.lite import Model
from aclops.lite.file import reader
from aclops.lite.file.records import Node
from aclops.lite.file.writer import write
from aclops.lite.operators import OPERATORS

EXTREMES = [0, 1, -1, 2, 3, 4, 7, 255, 256, 65535, 1 << 20, (1 << 31) - 1, -(1 << 31)]


def mutated_bytes(data, rng):
    words = np.frombuffer(bytearray(data[: len(data) // 4 * 4]), np.int32)
    structure = np.flatnonzero(np.abs(words.astype(int)) < 1 << 22)  # few floats are that small
    for place in rng.choice(structure, rng.integers(1, 4)):
        how = rng.integers(3)
        if how == 2:
            words.view(np.uint8)[rng.integers(words.nbytes)] ^= 1 << rng.integers(8)
        else:
            words[place] = (
                rng.choice(EXTREMES) if how else words.item(place) // 2 + rng.integers(-8, 9)
            )
    return words.tobytes()


def mutated_graph(data, rng):
    """The container stays valid, so that the change reaches the operators."""
    graph = reader.read(data)
    place = rng.integers(len(graph.nodes))
    node, how, number = graph.nodes[place], rng.integers(5), int(rng.choice(EXTREMES))
    tensor = graph.tensors[rng.choice(node.inputs)]
    if how == 0:
        others = sorted(OPERATORS.keys() - {"Accumulate"})
        graph.nodes[place] = Node(node.name, str(rng.choice(others)), node.inputs, node.outputs)
    elif how == 1:
        node.inputs[rng.integers(len(node.inputs))] = int(rng.integers(len(graph.tensors)))
    elif how == 2 and node.attributes:
        name = rng.choice(sorted(node.attributes.keys() - {"paddings"}))
        old, small = node.attributes[name], (number + 128) % 256 - 128
        is_enum = name.endswith(("mode", "type", "method", "reduction"))
        new = [int(rng.choice([number, 1, 2])) for _ in range(rng.integers(5))]
        node.attributes[name] = new if type(old) is tuple else small if is_enum else number
    elif tensor.value is not None and tensor.value.dtype == np.int32 and tensor.value.size:
        tensor.value.flat[rng.integers(tensor.value.size)] = number
    elif tensor.value is not None:
        tensor.shape = [(-1,), tensor.shape[::-1], (1, *tensor.shape)][rng.integers(3)]
        tensor.shape = tensor.value.reshape(tensor.shape).shape
    else:
        tensor = graph.tensors[rng.choice(graph.inputs or node.inputs)]
        tensor.shape = tuple(int(rng.choice([n, n, number])) for n in tensor.shape)[
            rng.integers(2) :
        ]
    return write(graph)


def survives(data):
    """Whether it ran. Anything but an `AclError` fails the test."""
    try:
        model = Model(data)
        tensors = [t for node in model.nodes for t in (*node.inputs, *node.outputs)]
        if (
            max(np.prod(t.shape, dtype=float) for t in [*tensors, *model.inputs, *model.outputs])
            > 1e6
        ):
            return False
        inputs = [np.ones([2 if n < 0 else n for n in t.shape], t.dtype) for t in model.inputs]
        model.predict(*inputs)
        if model.learning_rate:
            model.train_step(*inputs)
    except AclError as error:
        assert error.status < 0 and error.message
        return False
    return True


def fuzz(sources, seeds):
    outcomes = set()
    for seed in seeds:
        rng = np.random.default_rng(seed)
        mutate = mutated_graph if seed % 3 == 0 else mutated_bytes
        data = mutate(sources[rng.integers(len(sources))], rng)
        try:
            outcomes.add(survives(data))
        except Exception as error:
            error.add_note(f"with the seed {seed}")
            raise
    assert outcomes == {False, True}


def samples():
    return [write(regression("Adam")), *(p.read_bytes() for p in sorted(DATA.glob("*.ms")))]


def test_mutations_run_or_are_refused():
    fuzz(samples(), range(150))


@pytest.mark.exhaustive
@pytest.mark.parametrize("part", range(10))
def test_many_mutations(part):
    cases = (entry.values for entry in CASES)
    nodes = [write(single(name, *operands, **more)[0]) for name, operands, more, _ in cases]
    fuzz(samples(), range(1000 * part, 1000 * part + 1000))
    fuzz(nodes, range(6000 * part, 6000 * part + 6000))
