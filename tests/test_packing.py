"""Constants are packed once for all shapes, and repeated work is lowered once."""

import gc
import threading
import tracemalloc

import numpy as np
import pytest
from support.arrays import assert_same_bits

import aclops
from aclops import acl
from aclops.graph.layout import offsets
from aclops.lite.file.records import Graph
from aclops.lite.file.writer import write


def whole(*shape, seed=0):
    """Small integers, whose products are exact."""
    return np.random.default_rng(seed).integers(-3, 4, shape).astype(np.float32)


def packings(work):
    """How many steps of `work` take the absolute value, which the tests do only to constants."""
    with aclops.profile() as profile:
        work()
    return sum("abs" in event.step for event in profile.events if event.kind == "step")


@pytest.fixture
def held_bytes():
    def of_arrays():
        gc.collect()
        traces = tracemalloc.take_snapshot().traces
        return sum(t.size for t in traces if t.domain == np.lib.tracemalloc_domain)

    tracemalloc.start()
    yield of_arrays
    tracemalloc.stop()


def shifted(w, x):
    return x + abs(w * 0.5)


def test_all_shapes_share_what_is_derived():
    compiled, w = aclops.compile(shifted, constants=0), whole(8)

    def work():
        for rows in (*range(2, 9), 2):
            assert_same_bits(compiled(w, whole(rows, 8)), shifted(w, whole(rows, 8)))

    assert packings(work) == 1


def test_recipes_that_differ_in_a_number_or_an_offset_are_apart():
    def function(w, x):
        return x + abs(w[:8] * (len(x) + 0.5)) + abs(w[len(x) : len(x) + 8]) * x

    compiled, w = aclops.compile(function, constants=0), whole(16)
    for rows in (2, 3, 4, 2):
        assert_same_bits(compiled(w, whole(rows, 8)), function(w, whole(rows, 8)))


def test_weights_that_take_turns_are_never_stale():
    compiled, pair = aclops.compile(shifted, constants=0), [whole(8), whole(8)]
    for turn, rows in enumerate((2, 3, 4, 2, 3, 3, 2, 4)):
        w = pair[turn % 2]
        w[:] = whole(8, seed=turn)
        assert_same_bits(compiled(w, whole(rows, 8)), shifted(w, whole(rows, 8)))


def test_a_new_weight_at_the_address_of_a_dead_one():
    compiled = aclops.compile(shifted, constants=0)
    for seed in range(8):
        x = whole(2 + seed % 2, 8)
        assert_same_bits(compiled(whole(8, seed=seed), x), shifted(whole(8, seed=seed), x))


def test_weights_of_other_layouts_do_not_evict_each_other():
    compiled, weights = aclops.compile(shifted, constants=0), [whole(8), whole(9)]
    assert packings(lambda: [compiled(w, whole(2, len(w))) for w in weights * 3]) == 2


def test_unused_packings_are_freed(held_bytes, monkeypatch):
    compiled = aclops.compile(lambda w, x: x + abs(w * (len(x) // 4 + 1.5)), constants=0)
    weights = [whole(1 << 18, seed=seed) for seed in range(3)]
    size, start = weights[0].nbytes, held_bytes()

    def copies_after(*calls):
        for number, rows in calls:
            compiled(weights[number], whole(rows, 1))
        return round((held_bytes() - start) / size)

    assert copies_after((0, 1), (0, 2), (0, 3)) == 1
    assert copies_after((1, 2), (2, 3)) == 1  # replaced, but alive
    assert copies_after((2, 4)) == 2  # another recipe
    monkeypatch.setattr("aclops.graph.cache.MAX_GRAPHS", 1)
    assert copies_after((2, 8)) == 1
    weights.pop()
    assert copies_after() == -1


def test_a_new_shape_waits_for_a_packing_that_is_queued(stream):
    compiled, go = aclops.compile(shifted, constants=0), threading.Event()
    w, other, inputs = np.zeros(8, np.float32), aclops.Stream(), [whole(n, 8) for n in (2, 3, 4)]
    acl.aclrtLaunchHostFunc(stream, go.wait, 30)
    aclops.add(w, 4, out=w, stream=stream)
    results = [compiled(w, inputs[0], stream=stream), compiled(w, inputs[1], stream=other)]
    go.set()
    results.append(compiled(w, inputs[2]))
    stream.synchronize(), other.synchronize()
    for x, result in zip(inputs, results, strict=True):
        assert_same_bits(result, x + 2)


def test_a_captured_packing_is_not_shared(stream):
    compiled, w, x = aclops.compile(shifted, constants=0), whole(8), whole(2, 8)
    aclops.plan(compiled, w, whole(3, 8))
    assert acl.aclmdlRICaptureBegin(stream, acl.ACL_MODEL_RI_CAPTURE_MODE_GLOBAL) == 0
    result = compiled(w, x, stream=stream)
    graph, _ = acl.aclmdlRICaptureEnd(stream)
    assert_same_bits(compiled(w, whole(3, 8)), shifted(w, whole(3, 8)))
    assert acl.aclmdlRIExecuteAsync(graph, stream) == 0
    stream.synchronize()
    assert_same_bits(result, shifted(w, x))


def test_a_model_packs_once_for_all_shapes():
    graph, w = Graph(), whole(64, 96)
    x = graph.input("x", (-1, 96))
    graph.outputs = [graph.node("FullConnection", x, graph.node("Abs", w))]
    model = aclops.lite.Model(write(graph))

    def work():
        for rows in (40, 41, 42, 43, 44, 45, 40):
            assert_same_bits(model.predict(whole(rows, 96))[0], whole(rows, 96) @ abs(w).T)

    assert packings(work) == 1


def test_layers_that_are_nearly_alike():
    """They differ in offsets, aliasing, numbers, settings and what is constant."""

    def function(w, v, x, cache):
        for k in range(4):
            y = aclops.linear(x, (w, v)[k // 2][k % 2])
            y = y + (y, x, x, y)[k] * (0.0, -0.0, 0.5, 0.5)[k]
            cache[k, 1:] = aclops.cumsum(y, k // 2)
            x = aclops.amax(cache[k, k % 2 : k % 2 + 8], 0, True) - cache[k, 1:] % 3
        return x

    w, v, x = whole(2, 8, 8), whole(2, 8, 8, seed=1), whole(8, 8, seed=2)
    caches = [np.zeros((4, 9, 8), np.float32) for _ in range(2)]
    got = aclops.compile(function, constants=0)(w, v, x, caches[0])
    assert_same_bits(got, function(w, v, x, caches[1]))
    assert_same_bits(*caches)


def test_the_collector_is_as_it_was_after_a_trace():
    with pytest.raises(ZeroDivisionError):
        aclops.compile(lambda x: 1 / 0)(whole(2))
    assert gc.isenabled()


@pytest.mark.parametrize("seed", range(5))
def test_each_tensor_gets_the_lowest_gap(seed):
    rng = np.random.default_rng(seed)
    lives = {slot: tuple(sorted(rng.integers(0, 30, 2).tolist())) for slot in range(40)}
    sizes = {slot: 64 * int(rng.integers(0, 6)) for slot in lives}
    used, want = np.zeros((30, 40 * 6), bool), {}
    for slot in sorted(lives, key=lambda slot: (-sizes[slot], lives[slot], slot)):
        rows, count = used[lives[slot][0] : lives[slot][1] + 1], sizes[slot] // 64
        start = next(k for k in range(40 * 6) if not rows[:, k : k + count].any())
        rows[:, start : start + count], want[slot] = True, 64 * start
    assert offsets(lives, sizes) == (want, max(want[slot] + sizes[slot] for slot in lives))
