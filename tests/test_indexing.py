"""The indexing engine: bad indices, repeated ones, counted results, and seeded layouts."""

import numpy as np
import pytest
from support.arrays import Guarded, Maker, assert_same_bits
from support.axes import random_shape, seeds
from support.images import fenced
from support.phases import assert_refused, run, status_of

import aclops
from aclops import acl

BOUND, COUNT = 11, 37


def indexed_calls(index, dtype="float32", columns=40):
    """Each C form that reads `index`, and whether it wraps negative values. The bound is 11."""
    make, count = Maker(dtype), index.size
    table, rows = make((BOUND, columns)), make((count, columns))
    grid, other = np.repeat(index[:, None], columns, 1), np.zeros(count, np.int64)
    line, one, bag = make((BOUND,)), make(()), np.zeros(1, np.int64)
    return {
        "Gather": (False, table, 0, grid, rows),
        "IndexSelect": (False, table, 0, index, rows),
        "Embedding": (False, table, index, rows),
        "Take": (True, line, index, make((count,))),
        "Index": (True, table, [index, other], make((count,))),
        "InplaceScatter": (False, table, 0, grid, rows, 0),
        "ScatterAdd": (False, table, 0, grid, rows, table),
        "InplaceScatterReduce": (False, table, 0, grid, rows, 5, False),
        "IndexAdd": (False, table, 0, index, rows, 1, table),
        "InplaceIndexCopy": (False, table, 0, index, rows),
        "InplaceIndexFill": (True, table, 0, index, 1),
        "InplacePut": (True, line, index, make((count,)), True),
        "IndexPutImpl": (True, table, [index], rows, True, True),
        "EmbeddingDenseBackward": (False, rows, index, BOUND, -1, True, table),
        "EmbeddingRenorm": (True, table, index, 1.0, 2.0),
        "EmbeddingBag": (
            *(False, table, index, bag, False, 0, False, None, False, -1),
            *(rows[:1], other, bag, bag),
        ),
        "OneHot": (False, index, BOUND, one, one, -1, make((count, BOUND))),
    }


def guarded(guard, item):
    if isinstance(item, list):
        return [guarded(guard, entry) for entry in item]
    return guard.copy(item) if isinstance(item, np.ndarray) else item


@pytest.mark.parametrize("name", indexed_calls(np.zeros(1, np.int64)))
def test_an_index_out_of_range_is_a_fault_that_names_it(name, stream):
    for seed, bad in enumerate([BOUND, -1, -BOUND - 1, 2**32, 2**61, 2**63 - 1, -(2**63)]):
        index = Maker("int64", seed).index(COUNT, BOUND)
        index[seed * (COUNT - 1) // 6] = bad
        wraps, *arguments = indexed_calls(index)[name]
        guard = Guarded(seed, strided=seed % 2)
        status = status_of(f"aclnn{name}", *guarded(guard, arguments), stream=stream)
        if wraps and bad == -1:
            assert status == 0
        else:
            assert_refused(status, 507035, name, f"value {bad},", f", {BOUND})")
        guard.check()
        assert acl.aclrtSynchronizeStream(stream) == 0


@pytest.mark.parametrize("name", ["IndexSelect", "IndexAdd", "ScatterAdd"])
@pytest.mark.parametrize("dtype", ["float32", "bfloat16"])
def test_a_bad_index_among_many_threads(name, dtype):
    index = Maker("int64").index(3000, BOUND)
    index[2345] = 99
    guard = Guarded(0, strided=False)
    arguments = guarded(guard, list(indexed_calls(index, dtype, 64)[name][1:]))
    assert_refused(status_of(f"aclnn{name}", *arguments), 507035, "value 99,", f"{BOUND})")
    guard.check()


@pytest.mark.parametrize("offsets", [[1, 2], [0, 3, 2], [0, 5], [0, -1], [0, 2**62]])
def test_offsets_out_of_order_are_a_fault(offsets):
    with pytest.raises(aclops.AclError, match=r"offsets\[\d\] is .* at most 4") as error:
        aclops.embedding_bag(np.ones((3, 2), np.float32), np.zeros(4, np.int64), np.array(offsets))
    assert error.value.status == 507035


@pytest.mark.parametrize("counts", [[1, -1, 4], [2, 2, 2], [1, 1, 1], [2**62] * 4 + [4]])
def test_repeats_that_miss_the_output_size_are_a_fault(counts):
    guard = Guarded(0, strided=False)
    out = guard.like(np.zeros(4, np.int64))
    status = status_of("aclnnRepeatInterleaveTensor", np.array(counts), 4, out)
    assert_refused(status, 507035, "repeats", "4")
    guard.check()


def test_the_numbers_of_the_largest_tensor_name_the_right_elements():
    x = np.broadcast_to(np.arange(3, dtype=np.uint8), (2**44 // 3, 3))
    index = x.size - 1 - np.arange(20)
    np.testing.assert_array_equal(aclops.take(x, index), index % 3)


# Elements, short rows, rows that threads share by target or by columns, and a table past the cache.
@pytest.mark.parametrize(
    ("bound", "count", "columns"),
    [(7, 50_000, 1), (7, 9000, 5), (50, 3000, 64), (5, 100, 3000), (300_000, 90_000, 1)],
)
def test_repeated_indices_act_in_order_on_any_number_of_threads(bound, count, columns):
    make = Maker("float32")
    x, index, source = make((bound, columns)), make.index(count, bound), make((count, columns))
    grid, sums, lasts = np.repeat(index[:, None], columns, 1), x.copy(), x.copy()
    np.add.at(sums, index, source)
    used, first_from_end = np.unique(index[::-1], return_index=True)
    lasts[used] = source[::-1][first_from_end]
    for threads in (1, 2, 5):
        aclops.set_num_threads(threads)
        assert_same_bits(aclops.index_add(x, 0, index, source), sums)
        assert_same_bits(aclops.scatter_add(x, 0, grid, source), sums)
        assert_same_bits(aclops.index_put(x, [index], source, True), sums)
        assert_same_bits(aclops.index_copy(x, 0, index, source), lasts)
        assert_same_bits(aclops.scatter(x, 0, grid, source), lasts)


def counted_calls(x, mask):
    """A C form, its inputs, its result, and the axis that is counted."""
    yield "aclnnMaskedSelect", (x, mask), x[mask], 0
    yield "aclnnNonzero", (mask,), np.argwhere(mask), 0
    yield "aclnnNonzeroV2", (mask,), np.argwhere(mask).T, 1
    yield "aclnnIndex", (x, [np.zeros(0), mask[0]]), x[:, mask[0]], 1


def with_room(want, axis, room):
    return np.zeros((*want.shape[:axis], room, *want.shape[axis + 1 :]), want.dtype)


@pytest.mark.parametrize("share", [0, 0.01, 0.5, 0.99, 1])
def test_a_size_that_depends_on_the_data_is_reported(share):
    make = Maker("float32")
    x, mask = make((3, 5001)), make.rng.random((3, 5001)) < share
    for name, inputs, want, axis in counted_calls(x, mask):
        for room in {want.shape[axis], mask[0].size if name == "aclnnIndex" else mask.size}:
            guard = Guarded(0, strided=False)
            out = guard.like(with_room(want, axis, room))
            run(name, *inputs, out)
            assert acl.aclGetViewShape(out) == (list(want.shape), 0)
            np.testing.assert_array_equal(out.ravel()[: want.size], want.ravel())
            guard.check()
    assert_same_bits(aclops.masked_select(x, mask), x[mask])
    assert_same_bits(aclops.nonzero(mask), np.argwhere(mask))
    assert_same_bits(aclops.index(x, [None, mask[0]]), x[:, mask[0]])


def test_an_output_with_too_little_room_is_a_fault():
    make = Maker("float32")
    for name, inputs, want, axis in counted_calls(make((3, 5001)), make((3, 5001), dtype="bool")):
        guard, count = Guarded(0, strided=False), want.shape[axis]
        status = status_of(name, *inputs, guard.like(with_room(want, axis, count - 1)))
        assert_refused(status, 507035, f" {count} ", f"room for {count - 1}")
        guard.check()


@pytest.mark.parametrize("seed", seeds(2, 40))
def test_any_shape_axis_and_strides(seed):
    make = Maker("float32", seed)
    for _ in range(10):
        shape, guard = (
            random_shape(make.rng, 40_000),
            Guarded(seed, strided=make.rng.random() < 0.6),
        )
        dim, count = int(make.rng.integers(len(shape))), int(make.rng.choice([1, 3, 9]))
        count = count * shape[dim] // 3 + 1
        x, index = guard.copy(make(shape)), guard.copy(make.index(count, shape[dim]))
        want = np.take(x, index, dim)
        assert_same_bits(aclops.index_select(x, dim, index, out=guard.like(want)), want)

        grid = guard.copy(make.index(want.shape, shape[dim]))
        picked = np.take_along_axis(x, grid, dim)
        assert_same_bits(aclops.gather(x, dim, grid, out=guard.like(picked)), picked)

        mask = guard.copy(make(shape, dtype="bool"))
        assert_same_bits(aclops.masked_select(x, mask), x[mask])

        source, sums, places = guard.copy(want), x.copy(), list(np.indices(grid.shape))
        np.add.at(sums, (*places[:dim], grid, *places[dim + 1 :]), source)
        assert_same_bits(aclops.scatter_add(x, dim, grid, source, out=x), sums)
        np.add.at(sums, (*[slice(None)] * dim, index), source)
        assert_same_bits(aclops.index_add(x, dim, index, source, out=x), sums)
        guard.check()


@pytest.mark.parametrize("columns", [3, 16, 17, 100])
def test_short_rows_stay_inside_their_tensors(columns):
    table, index = Maker("float16")((BOUND, columns)), np.array([BOUND - 1, 0, 3, BOUND - 1, 0])
    for at_end in (False, True):
        out = fenced(np.zeros((5, columns), np.float16), at_end)
        assert_same_bits(aclops.embedding(fenced(table, at_end), index, out=out), table[index])


def test_an_output_may_be_the_table_the_source_or_the_index():
    make = Maker("int64")
    x, index, source = make((300, 70)), make.index((300, 70), 300), make((300, 70))
    picked, sums = np.take_along_axis(x, index, 0), x.copy()
    np.add.at(sums, (index, np.arange(70)), source)
    for place in range(3):
        copies = [x.copy(), index.copy(), source.copy()]
        assert_same_bits(aclops.gather(copies[0], 0, copies[1], out=copies[place]), picked)
        copies = [x.copy(), index.copy(), source.copy()]
        assert_same_bits(aclops.scatter_add(copies[0], 0, *copies[1:], out=copies[place]), sums)
