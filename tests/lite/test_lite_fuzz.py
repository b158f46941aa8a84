"""Seeded mutations of the test models: each runs, or is refused."""

import numpy as np
import pytest
from lite_more_cases import CASES
from support.lite import (
    DATA,
    regression,
    single,
)
from test_lite_control import recurrence

from aclops import AclError
from aclops.lite import Model, job
from aclops.lite.file import reader
from aclops.lite.file.records import DTYPES
from aclops.lite.file.schema import TABLES, quant_params
from aclops.lite.file.writer import write
from aclops.lite.operators import OPERATORS

EXTREMES = [0, 1, -1, 2, 3, 4, 7, 255, 256, 65535, 1 << 20, (1 << 31) - 1, -(1 << 31)]
ODD_FLOATS = [0, -1, 0.5, 3, 1e-40, 1e30, 1e300, np.inf, -np.inf, np.nan]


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


def retyped(graph, node, rng):
    others = sorted(OPERATORS.keys() - {"Accumulate"})
    node.type, node.attributes = str(rng.choice(others)), {}


def rewired(graph, node, rng):
    ends = node.inputs if node.inputs and rng.integers(4) else node.outputs
    place, how = rng.integers(len(ends)), int(rng.integers(4))
    other = int(rng.integers(len(graph.tensors)))
    ends[place : place + (how < 3)] = [other] * (how != 2)


def with_attribute(graph, node, rng):
    for field in [TABLES[node.type][k] for k in rng.permutation(len(TABLES[node.type]))][:1]:
        if field.scalar is not None:
            numbers = ODD_FLOATS if field.scalar.kind == "f" else [*EXTREMES, 1, 2, 1 << 62]
            new = rng.choice(numbers, rng.integers(5) if field.is_vector else ())
            with np.errstate(over="ignore"):
                node.attributes[field.name] = np.array(new).astype(field.scalar).tolist()


def with_operand(graph, node, rng):
    """Other elements, another shape or another type, for a constant or an input."""
    given = [k for k in node.inputs if graph.tensors[k].value is not None or k in graph.inputs]
    if not (given or graph.inputs):
        return
    tensor, how = graph.tensors[rng.choice(given or graph.inputs)], rng.integers(4)
    value, number = tensor.value, int(rng.choice(EXTREMES))
    if how == 0:
        tensor.data_type = int(rng.choice(list(DTYPES)))
    if value is None:
        shape = tuple(
            int(rng.choice([n, n, min(n + 1, max(EXTREMES)), number])) for n in tensor.shape
        )
        tensor.shape = [tensor.shape, shape, shape[1:], (1, *shape)][how]
        return
    with np.errstate(all="ignore"):
        if how == 1 and value.size:
            new = rng.choice(ODD_FLOATS) if value.dtype.kind == "f" else np.array(number)
            value.flat[rng.integers(value.size)] = new.astype(value.dtype)
        forms = value.ravel(), value.T, value[None], value.ravel()[:0], np.atleast_1d(value)[1:]
        value = forms[rng.integers(len(forms))] if how > 1 else value
        tensor.value, tensor.shape = value.astype(DTYPES[tensor.data_type], "C"), value.shape


def with_levels(graph, node, rng):
    tensor = graph.tensors[rng.choice([*node.inputs, *node.outputs])]
    params, how = tensor.quantisation, rng.integers(5)
    if params is None or how == 0:
        tensor.quantisation = quant_params(rng.integers(4))
        if tensor.value is None:
            tensor.data_type = int(rng.choice([32, 32, 37, 43]))
    elif how == 1:
        node.quant_type = int(rng.integers(8))
    elif len(params):
        name = ["scale", "zeroPoint", "numBits"][how - 2]
        params[name][rng.integers(len(params))] = rng.choice(EXTREMES if how > 2 else ODD_FLOATS)


def with_subgraph(graph, node, rng):
    if not graph.subgraphs:
        return with_attribute(graph, node, rng)
    part, other = (graph.subgraphs[k] for k in rng.integers(len(graph.subgraphs), size=2))
    part.inputs, part.outputs = [
        (other.inputs, part.outputs), (part.inputs, other.outputs), (part.inputs[::-1], ()),
    ][rng.integers(3)]  # fmt: skip


CHANGES = retyped, rewired, with_levels, with_subgraph, *[with_attribute, with_operand] * 2


def mutated_graph(data, rng):
    """The container stays valid, so that the changes reach the operators."""
    graph = reader.read(data)
    for _ in range(rng.integers(1, 3)):
        node = graph.nodes[rng.integers(len(graph.nodes))]
        if node.outputs:
            CHANGES[rng.integers(len(CHANGES))](graph, node, rng)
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
        mutate = mutated_graph if seed % 2 else mutated_bytes
        data = mutate(sources[rng.integers(len(sources))], rng)
        try:
            outcomes.add(survives(data))
        except Exception as error:
            error.add_note(f"with the seed {seed}")
            raise
    assert outcomes == {False, True}


def samples():
    made = regression("Adam"), recurrence()
    return [*map(write, made), *(p.read_bytes() for p in sorted(DATA.glob("*.ms")))]


@pytest.fixture(autouse=True)
def short_loops(monkeypatch):
    monkeypatch.setattr(job, "MAX_CALLS", 100)


def test_mutations_run_or_are_refused():
    fuzz(samples(), range(150))


@pytest.mark.exhaustive
@pytest.mark.parametrize("part", range(10))
def test_many_mutations(part):
    cases = (entry.values for entry in CASES)
    nodes = [write(single(name, *operands, **more)[0]) for name, operands, more, _ in cases]
    fuzz(samples(), range(1000 * part, 1000 * part + 1000))
    fuzz(nodes, range(6000 * part, 6000 * part + 6000))
