"""A Python step cuts a graph in two: nothing runs twice, or on values that never existed."""

from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import aclops
from aclops.mindspore import ops

X = np.float32([1, 2, 3])


def pyfunc(function):
    return ops.Custom(function, func_type="pyfunc")


def test_later_steps_see_only_the_answer():
    increased = pyfunc(lambda n: n + 1)
    compiled = aclops.compile(lambda total, n: ops.FloorDiv()(total, increased(n)))
    assert compiled(np.int32([6, 6]), np.int32([1, 2])).tolist() == [3, 2]


def test_a_failure_leaves_what_came_before_it_and_nothing_after():
    def fail(x):
        raise KeyboardInterrupt

    @aclops.compile
    def step(w, x):
        w += 1
        w *= pyfunc(fail)(x)

    with pytest.raises(KeyboardInterrupt):
        step(w := X.copy(), X)
    assert w.tolist() == [2, 3, 4]


def test_each_product_runs_once():
    same = pyfunc(lambda x: aclops.softmax(x @ x, 0) * 0 + x)

    @aclops.compile
    def chain(x):
        first = x @ x
        for _ in range(5):
            x = same(x @ x)
        return x + first

    chain(x := np.eye(16, dtype=np.float32))
    with aclops.profile() as profile:
        assert (chain(x) == 2 * x).all()
    assert sum(event.flops for event in profile.events if event.kind == "step") == 6 * 2 * 16**3


def test_a_step_works_on_the_real_objects():
    w, seen = X.copy(), []

    def doubling(x):
        seen.append(x)
        w[:] *= 2
        return x

    compiled = aclops.compile(lambda x: w * 1 + pyfunc(doubling)(x) + w)
    assert [compiled(X).tolist() for _ in range(2)] == [[4, 8, 12], [7, 14, 21]]
    assert len(seen) == 2 and seen[0] is X


def test_a_step_may_not_change_what_the_graph_has_used():
    state = {"scale": 1.0}
    rescale = pyfunc(lambda x: state.update(scale=2.0) or x)
    clear = pyfunc(lambda x: x.fill(0) or x)
    for function in (lambda x: rescale(x) * state["scale"], lambda x: clear(y := x + 1) + y):
        with pytest.raises(aclops.AclError, match="changed a value that the graph around it uses"):
            aclops.compile(function)(X)
    with pytest.raises(aclops.AclError, match="changes state before Custom runs"):
        aclops.compile(lambda x: state.clear() or rescale(x))(X)


@pytest.mark.parametrize("is_queued", [False, True])
def test_use_locking_loses_no_update(is_queued):
    add, total = ops.ScatterAdd(use_locking=True), np.zeros((1, 64))
    index, ones = np.zeros(1 << 13, np.int32), np.ones((1 << 13, 64))
    step = aclops.compile(lambda total, index, ones: add(total, index, ones))

    def work(_):
        stream = aclops.Stream()
        for _ in range(20):
            step(total, index, ones, stream=stream if is_queued else None)
        stream.synchronize()

    with ThreadPoolExecutor(4) as pool:
        list(pool.map(work, range(4)))
    assert (total == 80 << 13).all()
