"""Branches, loops and tensor lists, and the segments between shapes that depend on data."""

import copy

import numpy as np
import pytest
from support.lite import ERROR, NOT_SUPPORT, build, built, close, ints, normal, refused, step

import aclops
from aclops.lite import Model, job
from aclops.lite.file.records import Graph, Subgraph, Tensor
from aclops.lite.file.writer import root_table, serialised, write

X, W = normal(4, 6), normal(6, 6) / 3


def begin(graph, count=0):
    """Starts a subgraph, and gives its inputs."""
    inputs = [graph.add(Tensor("")) for _ in range(count)] if graph.subgraphs else graph.inputs
    graph.subgraphs.append(Subgraph(f"part{len(graph.subgraphs)}", inputs, []))
    return inputs


def partial(graph, number, *arguments):
    return graph.node("PartialFusion", *arguments, sub_graph_index=number)


def jump(graph, callee):
    graph.subgraphs[-1].outputs = [graph.node("Call", callee)]


def recurrence(stride=1):
    """h = tanh(h @ W + x[i]) while i < count, as the converter writes a loop. It keeps each h."""
    g = Graph()
    x, count = g.input("x", (-1, 6)), g.input("count", (), np.int32)
    begin(g)
    rows, states = g.node("TensorListFromTensor", x, [6]), g.node("TensorListReserve", [-1], count)
    jump(g, partial(g, 1, np.int32(0), count, np.zeros(6, np.float32), rows, states))
    i, count, *_, states = carried = begin(g, 5)
    ways = partial(g, 2, *carried), partial(g, 3, states)
    jump(g, g.node("Switch", g.node("Less", i, count), *ways))
    i, count, h, rows, states = begin(g, 5)
    row = g.node("TensorListGetItem", rows, i, [6])
    h = g.node("Activation", g.node("MatMulFusion", h, W, row), activation_type=10)
    states = g.node("TensorListSetItem", states, i, h)
    jump(g, partial(g, 1, g.node("AddFusion", i, np.int32(stride)), count, h, rows, states))
    (states,) = begin(g, 1)
    g.outputs = g.subgraphs[-1].outputs = [g.node("TensorListStack", states, [6], num_elements=-1)]
    return g


def states_of(x):
    found = [np.zeros(6)]
    for row in x:
        found.append(np.tanh(found[-1] @ W + row))
    return np.reshape(found[1:], (-1, 6))


def test_a_loop_plans_its_body_once(tmp_path):
    model = Model(write(recurrence()))
    for count in (4, 0, 2):
        close(model.predict(X, count)[0], states_of(X[:count]))
    assert model._network.job(False)._compiler.plans_made == 3
    model.export(tmp_path / "loop.ms", inference_only=True)
    for other in (Model(tmp_path / "loop.ms"), copy.copy(model)):
        close(other.predict(X, 3)[0], states_of(X[:3]))
    with pytest.raises(aclops.AclError, match=r"GetItem.*index 4 is outside a length of 4"):
        model.predict(X, 5)
    with pytest.raises(aclops.AclError, match="named tensors"):
        model.export(tmp_path / "part.ms", outputs=["Less7"])


def test_callbacks_see_each_turn_of_a_loop():
    graph, seen = recurrence(), []
    graph.tensors[0].shape = X.shape
    model = built(graph, X, 3)
    (y,) = step(model, lambda *_: True, lambda _, __, node: seen.append(node.node_type))
    close(y, states_of(X[:3]))
    close(step(model)[0], y)
    assert [seen.count(kind) for kind in ("MatMulFusion", "Switch", "Call")] == [3, 4, 8]


def test_a_call_returns_to_its_caller():
    g = Graph()
    x, which = g.input("x", X.shape), g.input("which", (), np.int32)
    begin(g)
    chosen = g.node("SwitchLayer", which, partial(g, 1), partial(g, 2))
    first, second = g.node("Call", chosen, x, results=2, is_tail_call=False)
    g.outputs = g.subgraphs[0].outputs = [g.node("SubFusion", first, second)]
    for operator in ("Abs", "Square"):
        (x,) = begin(g, 1)
        g.subgraphs[-1].outputs = [g.node(operator, x), x]
    model = Model(write(g))
    close(model.predict(X, 0)[0], abs(X) - X)
    close(model.predict(X, 1)[0], X * X - X)
    with pytest.raises(aclops.AclError, match="index 2 is outside"):
        model.predict(X, 2)


def test_either_branch_may_give_the_outputs():
    g = Graph()
    x, flag = g.input("x", X.shape), g.input("flag", (), bool)
    begin(g)
    jump(g, g.node("Switch", flag, partial(g, 1, x), partial(g, 2, x)))
    for operator in ("Abs", "Neg"):
        g.outputs = g.subgraphs[-1].outputs = [g.node(operator, *begin(g, 1))]
    model = Model(write(g))
    for flag, wanted in ((False, -X), (True, abs(X))):
        close(model.predict(X, flag)[0], wanted)


@pytest.mark.parametrize("is_tail", [True, False])
def test_a_graph_that_can_only_call_itself_is_refused(is_tail):
    g = Graph()
    x = g.input("x", X.shape)
    begin(g)
    jump(g, partial(g, 1, x))
    jump(g, partial(g, 1, *begin(g, 1)))
    if not is_tail:
        g.subgraphs[1].outputs = [g.node("Abs", *g.subgraphs[1].outputs)]
    g.outputs = g.subgraphs[1].outputs
    refused(build(g)[1], ERROR, "subgraph 'part1' calls itself without end")


def test_a_loop_that_never_ends_is_stopped(monkeypatch):
    monkeypatch.setattr(job, "MAX_CALLS", 100)
    with pytest.raises(aclops.AclError, match="without end: a run may make 100 calls"):
        Model(write(recurrence(stride=0))).predict(X, 3)


@pytest.mark.parametrize(("grows", "words"), [(False, "nest 100 deep"), (True, "3 new shapes")])
def test_recursion_and_growth_are_bounded(grows, words, monkeypatch):
    monkeypatch.setattr(job, "MAX_NEW_PLANS", 3)
    g = Graph()
    x, flag = g.input("x", (1,)), g.input("flag", (), bool)
    begin(g)
    longer = g.node("Concat", x, [1.0]) if grows else x
    result = g.node("Call", g.node("Switch", flag, partial(g, 0, longer, flag), partial(g, 1, x)))
    g.outputs = g.subgraphs[0].outputs = [g.node("Neg", result)]
    g.subgraphs[1].outputs = begin(g, 1)
    model = Model(write(g))
    assert model.predict([2.0], False)[0].tolist() == [-2]
    with pytest.raises(aclops.AclError, match=f"without end.*{words}"):
        model.predict([2.0], True)


@pytest.mark.parametrize(
    ("table", "place", "key", "value", "words"),
    [
        ("subGraph", 1, "nodeIndices", [99], "has node 99"),
        ("subGraph", 1, "nodeIndices", [0], "listed twice"),
        ("subGraph", 1, "inputIndices", [], "which nothing makes"),
        ("subGraph", 0, "inputIndices", [2], "not an input"),
        ("nodes", 3, "inputIndex", [0], "needs a subgraph"),
        ("nodes", 2, "inputIndex", [0], "takes 5 inputs, but is called with 1"),
        ("nodes", 1, "inputIndex", [3, 3], "is a tensor list, not a tensor"),
    ],
)
def test_damaged_control_flow(table, place, key, value, words):
    root = root_table(recurrence())
    root[table][place][key] = value
    with pytest.raises(aclops.AclError, match=words) as caught:
        Model(serialised(root)).predict(X, 2)
    assert caught.value.status in (ERROR, NOT_SUPPORT)


def test_a_list_grows_and_reads_zeros_where_it_was_not_set():
    g = Graph()
    x = g.input("x", (6,))
    items = g.node("TensorListSetItem", g.node("TensorListReserve", [6], [1]), [1], x)
    first = g.node("TensorListGetItem", items, [0], [-1])
    g.outputs = [g.node("TensorListStack", items, [-1], num_elements=2), first]
    stacked, first = Model(write(g)).predict(X[0])
    close(stacked, [0 * X[0], X[0]], 0)
    close(first, 0 * X[0], 0)


def test_a_list_may_be_a_constant(tmp_path):
    g = Graph()
    x, empty = g.input("x", (6,)), g.add(Tensor("list", 17, (3,), ints(0, 0, -1)))
    lists = g.node("TensorListSetItem", empty, [0], x), empty
    g.outputs = [g.node("TensorListStack", each, [-1], num_elements=-1) for each in lists]
    Model(write(g)).export(tmp_path / "list.ms")
    one, none = Model(tmp_path / "list.ms").predict(X[0])
    assert np.array_equal(one, X[:1]) and none.shape == (0,)
    g.tensors[empty].value[1] = 5
    refused(build(g)[1], ERROR, "list 'list' is corrupt")


def test_an_assertion_stops_the_run():
    g = Graph()
    x = g.input("x", (1,))
    g.node("Assert", g.node("Greater", x, 0.0))
    g.outputs = [g.node("Sqrt", x)]
    model = Model(write(g))
    assert model.predict([4.0])[0].tolist() == [2]
    with pytest.raises(aclops.AclError, match="the assertion failed"):
        model.predict([-4.0])


def test_the_nodes_around_a_shape_from_data_stay_compiled():
    g = Graph()
    x, shape = g.input("x", X.shape), g.input("shape", (2,), np.int32)
    y = g.node("Reshape", g.node("Abs", g.node("Neg", x)), g.node("AddFusion", shape, [1]))
    g.outputs = [g.node("Sqrt", g.node("Reshape", y, g.node("Shape", x))), g.node("Square", y)]
    model = Model(write(g))
    for lengths in ((3, 8), (2, 12), (3, 8)):
        roots, squares = model.predict(X, ints(*lengths) - 1)
        close(roots, np.sqrt(abs(X)))
        close(squares, (X * X).reshape(lengths))
    assert model._network.job(False)._compiler.plans_made == 3
