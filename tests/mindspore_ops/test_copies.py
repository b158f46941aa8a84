"""Copies and pickles, changed attributes, and what the caches keep alive."""

import copy
import gc
import inspect
import pickle
import weakref

import numpy as np
import pytest
from numpy.testing import assert_array_equal, assert_equal

from aclops import hccl
from aclops.mindspore import ops
from aclops.mindspore.framework.primitive import Builtin

X = np.arange(1, 65, dtype=np.float32).reshape(2, 32)


def pickled(item):
    return pickle.loads(pickle.dumps(item))


@pytest.fixture(params=[copy.copy, copy.deepcopy, pickled])
def duplicate(request):
    return request.param


@ops.constexpr
def doubled(n):
    return 2 * n


@ops.constexpr(get_instance=False)
def Tripled(n):
    return 3 * n


def test_every_entry_and_every_plain_instance(duplicate):
    for name in dir(ops):
        entry = getattr(ops, name)
        assert duplicate(entry) is entry
        if isinstance(entry, type) and issubclass(entry, Builtin):
            parameters = inspect.signature(entry).parameters.values()
            if all(p.default is not p.empty for p in parameters):
                first = entry().set_prim_instance_name("mine").add_prim_attr("note", 1)
                second = duplicate(first)
                assert (repr(second), second.instance_name) == (repr(first), "mine")
                assert second.add_prim_attr("note", 2).note == 2 and first.attrs["note"] == 1


RANDOM = {
    "normal": (lambda: ops.StandardNormal(seed=3), [(8,)]),
    "dropout": (lambda: ops.Dropout(0.5, 1, 2), [X]),
    "categorical": (ops.RandomCategorical, [X * 0, 8, 5]),
    "sampler": (lambda: ops.UniformCandidateSampler(1, 8, False, 999, 4), [np.int32([[1]])]),
    "by name": (lambda: ops.Primitive("StandardNormal").add_prim_attr("seed", 3), [(8,)]),
}


@pytest.mark.parametrize("kind", RANDOM)
def test_a_copy_goes_on_from_the_same_random_state(kind, duplicate):
    make, inputs = RANDOM[kind]
    reference, first = make(), make()
    wanted = [reference(*inputs) for _ in range(3)]
    assert repr(wanted[0]) != repr(wanted[1])
    assert_equal(first(*inputs), wanted[0])
    second = duplicate(first)
    for primitive in (second, first):
        assert_equal([primitive(*inputs), primitive(*inputs)], wanted[1:])


def test_only_a_seed_restarts_the_sequence():
    reference, dropout = ops.Dropout(0.5, 1), ops.Dropout(0.9, 1)
    wanted = [reference(X) for _ in range(2)]
    dropout(X)
    assert_equal(dropout.add_prim_attr("keep_prob", 0.5)(X), wanted[1])
    assert_equal(dropout.add_prim_attr("Seed0", 1)(X), wanted[0])


def test_an_assigned_attribute_takes_effect(duplicate):
    sort, named = ops.Sort(), ops.Primitive("Sort").add_prim_attr("descending", False)
    sort.descending = named.descending = True
    for primitive in (sort, named, duplicate(sort), duplicate(named)):
        assert_array_equal(primitive(X)[0], X[:, ::-1])
    with pytest.raises(TypeError, match="descending is 'yes'"):
        sort.descending = "yes"


def test_a_list_that_changes_later_does_not_reach_a_copy(duplicate):
    reverse = ops.ReverseV2(axes := [0])
    axes[0] = 1
    assert_array_equal(duplicate(reverse)(X), X[::-1])


class Model:
    def __init__(self):
        self.hook = ops.InsertGradientOf(self.clip)

    def clip(self, gradient):
        return gradient


def test_a_primitive_that_refers_to_its_owner():
    for deep in (copy.deepcopy, pickled):
        model, hook = deep(Model()), deep(Model().hook)
        assert model.hook.f.__self__ is model and hook.f.__self__.hook is hook


def test_constant_functions(duplicate):
    for primitive, wanted in [(doubled, -4), (Tripled(), -6), (ops.constexpr(abs), 2)]:
        other = duplicate(primitive).add_prim_attr("note", 1)
        assert other(-2) == wanted and not primitive.attrs


def test_registrations_are_independent(duplicate):
    for kind in (ops.CustomRegOp, ops.AiCPURegOp, ops.TBERegOp):
        first = kind("Mine").input(0, "x")
        wanted = first.get_op_info()
        assert duplicate(first).output(0, "y").get_op_info()["inputs"] == wanted["inputs"]
        assert first.get_op_info() == wanted
    graph = ops.MultitypeFuncGraph("graph")
    graph.register("Int")(abs)
    other = duplicate(graph)
    other.register("String")(len)
    assert (other(-2), other("abc")) == (2, 3)
    with pytest.raises(ValueError, match="no function"):
        graph("abc")


def test_results_and_failures(duplicate):
    assert duplicate(ops.Partial()(ops.Sub(), X))(1).tolist() == (X - 1).tolist()
    assert duplicate(ops.HyperMap(ops.Neg()))([[X]])[0][0].tolist() == (-X).tolist()
    assert duplicate(ops.Custom(np.negative, func_type="pyfunc"))(X).tolist() == (-X).tolist()
    with pytest.raises(ValueError) as failure:
        ops.MatMul()(X, X)
    assert str(duplicate(failure.value)) == str(failure.value)


def test_a_communicator_stays_in_its_process():
    assert_array_equal(pickled(ops.AllReduce())(X), X)
    reduce = ops.AllReduce(group=hccl.world())
    assert_array_equal(copy.copy(reduce)(X), X)
    for deep in (copy.deepcopy, pickled):
        with pytest.raises(TypeError, match="communicator"):
            deep(reduce)


def test_shared_graphs_keep_nothing_of_the_user():
    owner, x = Model(), X.copy()
    primitive = (
        ops.ApproximateEqual().add_prim_attr("owner", owner).add_prim_attr("tolerance", 0.37)
    )
    assert primitive(x, x).all()
    kept = [weakref.ref(item) for item in (owner, x, primitive)]
    del owner, x, primitive
    gc.collect()
    assert [item() for item in kept] == [None] * 3


def test_read_value_protects_nested_arrays():
    graph, x = ops.MultitypeFuncGraph("graph", read_value=True), X.copy()
    graph.register("Tuple")(lambda arrays: arrays[0].fill(0))
    with pytest.raises(ValueError, match="read-only"):
        graph((x,))
    assert_array_equal(x, X)


def test_spare_results_are_separate_and_a_pad_must_fit():
    spares = ops.BatchNorm()(X, *np.ones((4, 32), np.float32))[1:]
    spares[0][:] = 1
    assert not np.any(spares[1:])
    with pytest.raises(ValueError, match="pad is 1000"):
        ops.Randperm(4, 1000, np.int8)
