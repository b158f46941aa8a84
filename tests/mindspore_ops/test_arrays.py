"""The array primitives against NumPy and plain loops, called directly and compiled."""

import itertools
import operator

import numpy as np
import pytest

import aclops
from aclops.mindspore import ops

RNG = np.random.default_rng(0)
f32, i32 = np.float32, np.int32


def floats(*shape):
    return RNG.uniform(1, 2, shape).astype(f32)


def ints(*values):
    return np.array(values, i32)


def same(got, want):
    if isinstance(want, tuple):
        assert type(got) is tuple
        for a, b in zip(got, want, strict=True):
            same(a, b)
        return
    assert type(got) is np.ndarray
    np.testing.assert_allclose(got, np.asarray(want), 1e-6, strict=True)


def compiled(primitive, inputs):
    """The arrays among the inputs are traced, and the rest are constants."""
    arrays = {k: x for k, x in enumerate(inputs) if isinstance(x, np.ndarray)}
    return aclops.compile(lambda t: primitive(*(t.get(k, x) for k, x in enumerate(inputs))))(arrays)


def looped(x, indices, updates, combine):
    out = x.copy()
    for at in np.ndindex(indices.shape[:-1]):
        out[tuple(indices[at])] = combine(out[tuple(indices[at])], updates[at])
    return out


def to_batch(x, sides, paddings):
    x = np.pad(x, [(0, 0)] * (x.ndim - len(sides)) + paddings)
    starts = itertools.product(*map(range, sides))
    return np.concatenate([x[(..., *map(slice, at, [None] * 3, sides))] for at in starts])


X, V, M = floats(2, 3, 4), floats(4), floats(4, 4)
IMAGE, MARGINS = floats(2, 3, 5, 4), [[1, 0], [0, 2]]
DEPTH = np.concatenate([IMAGE[:, :, i:4:2, j::2] for i in (0, 1) for j in (0, 1)], 1)
PICKS, IDS = ints([3, 0], [1, 1]), ints([2, -1, 0], [0, 2, 2])
ENTRIES = ints([2, 0], [0, 3], [2, 1], [1, 1])
SPARSE = looped(np.zeros((3, 4), f32), ENTRIES, V, operator.add)
LIMITS, KEYS = np.finfo(f32), f32([2, 5, 2, 7])


def by_segment(combine, start):
    return looped(np.full((5, 4), start, f32), IDS[..., None] % 5, X, combine)[:4]


CASES = [
    (ops.Identity(), [X], X),
    (ops.Reshape(), [X, (-1, 8)], X.reshape(3, 8)),
    (ops.Transpose(), [X, (-1, 0, 1)], X.transpose(2, 0, 1)),
    (ops.Tile(), [V, (2, 3)], np.tile(V, (2, 3))),
    (ops.Tile(), [M, (2,)], np.tile(M, 2)),
    (ops.BroadcastTo((2, -1)), [V], np.stack([V, V])),
    (ops.ExpandDims(), [X, -1], X[..., None]),
    (ops.Squeeze(-1), [X[:1, :, :1]], X[:1, :, 0]),
    (ops.ReverseV2((0, -1)), [X], X[::-1, :, ::-1]),
    (ops.Concat(-1), [[X, X[..., :1]]], np.concatenate([X, X[..., :1]], -1)),
    (ops.Stack(-1), [(V, -V)], np.stack([V, -V], -1)),
    (ops.Split(-1, 2), [X], (X[..., :2], X[..., 2:])),
    (ops.Unstack(1, 3), [X], (X[:, 0], X[:, 1], X[:, 2])),
    (ops.Unstack(), [V], tuple(V)),
    (ops.Meshgrid(), [(V, V[:2], V[1:])], np.meshgrid(V, V[:2], V[1:])),
    (ops.Meshgrid("ij"), [(V, V[:2])], np.meshgrid(V, V[:2], indexing="ij")),
    (ops.Slice(), [X, (1, 0, 1), (1, -1, 2)], X[1:, :, 1:3]),
    (ops.StridedSlice(1, 2), [X, (1, -1), (1, 1), (1, -2)], X[:1, ::-2]),
    (ops.StridedSlice(0, 0, 2, 1, 4), [X, (0, 0, -1), (0, 0, 0), (1, 1, 1)], X[None, ..., -1]),
    (ops.StridedSlice(shrink_axis_mask=1), [V, (2,), (3,), (1,)], V[2]),
    (ops.SpaceToDepth(2), [IMAGE[:, :, :4]], DEPTH),
    (ops.DepthToSpace(2), [DEPTH], IMAGE[:, :, :4]),
    (ops.SpaceToBatchND((2, 3), MARGINS), [IMAGE], to_batch(IMAGE, (2, 3), MARGINS)),
    (ops.SpaceToBatchND(2, [[1, 1]]), [IMAGE], to_batch(IMAGE, (2,), [[1, 1]])),
    (ops.BatchToSpaceND((2, 3), MARGINS), [to_batch(IMAGE, (2, 3), MARGINS)], IMAGE),
    (ops.BatchToSpace(2, MARGINS), [to_batch(IMAGE, (2, 2), MARGINS)], IMAGE),
    (ops.Cast(), [-X, np.int32], (-X).astype(i32)),
    (ops.Cast(), [2.5, np.float32], f32(2.5)),
    (ops.Gather(), [X, PICKS - 4, -1], X[..., PICKS]),
    (ops.Gather(), [X, np.array(1, i32), 1], X[:, 1]),
    (ops.Gather(1), [X, PICKS, 2], np.stack([X[k][:, PICKS[k]] for k in (0, 1)])),
    (ops.SparseGatherV2(), [M, PICKS, 0], M[PICKS]),
    (ops.GatherD(), [M, -1, PICKS - 4], np.take_along_axis(M[:2], PICKS, 1)),
    (ops.GatherNd(), [X, ints([1, 2], [0, 0])], X[[1, 0], [2, 0]]),
    (ops.MaskedFill(), [V, M > 1.5, 3.0], np.where(M > 1.5, 3, V)),
    (ops.Select(), [V > 1.5, V, -V], np.where(V > 1.5, V, -V)),
    (ops.ReverseSequence(0, 1), [M[:, :1], ints(3)], M[[2, 1, 0, 3], :1]),
    (ops.DataFormatDimMap("NCHW", "NHWC"), [ints(-4, 1, -2, 3)], ints(0, 2, 3, 1)),
    (ops.Sort(0, True), [KEYS], (f32([7, 5, 2, 2]), ints(3, 1, 0, 2))),
    (ops.UniqueWithPad(), [np.array([7, 2, 7]), -1], (np.array([7, 2, -1]), np.array([0, 1, 0]))),
    (ops.CumSum(True, True), [ints([1, 2, 3]), -1], ints([5, 3, 0])),
    (ops.CumProd(True), [KEYS, 0], f32([1, 2, 10, 20])),
    (ops.CumProd(reverse=True), [KEYS, 0], f32([140, 70, 14, 7])),
    (ops.FloatStatus(), [X], f32([0])),
    (ops.FloatStatus(), [f32([1, -np.inf])], f32([1])),
    (ops.HistogramFixedWidth(3), [f32([-5, 0, 2, 5.9, 6, 99]), f32([0, 6])], ints(2, 1, 3)),
    (ops.PopulationCount(), [np.int16([-1, 5])], np.uint8([16, 2])),
    (ops.ScatterNd(), [ints([1], [1]), M[:2], (2, 4)], np.stack([0 * V, M[0] + M[1]])),
    (ops.ScatterNd(), [ints([1], [1]), np.array([True, False]), (2,)], np.array([False, True])),
    (ops.TensorScatterDiv(), [ints(7, -7), ints([1], [0]), ints(2, 2)], ints(3, -3)),
    (ops.InplaceSub(1), [M[:2], M[2:3]], np.stack([M[0], M[1] - M[2]])),
    (ops.UnsortedSegmentSum(), [X, IDS, 4], by_segment(np.add, 0)),
    (ops.UnsortedSegmentProd(), [X, IDS, 4], by_segment(np.multiply, 1)),
    (ops.UnsortedSegmentMax(), [X, IDS, 4], by_segment(np.maximum, LIMITS.min)),
    (ops.UnsortedSegmentMin(), [X, IDS, 4], by_segment(np.minimum, LIMITS.max)),
    (ops.SparseToDense(), [ENTRIES, V, (3, 4)], SPARSE),
    (ops.SparseTensorDenseMatmul(True, True), [ENTRIES, V, (3, 4), X[0].T], SPARSE.T @ X[0]),
    (ops.Eps(), [np.ones(2, np.float16)], np.full(2, np.finfo(np.float16).eps)),
    (ops.Eye(), [2, 3, np.uint32], np.eye(2, 3, dtype=np.uint32)),
    (ops.Fill(), [np.int32, (), 7], i32(7)),
    (ops.Ones(), [3, np.bool_], np.ones(3, bool)),
    (ops.Zeros(), [(0, 2), f32], np.zeros((0, 2), f32)),
    (ops.LinSpace(), [np.array(1, f32), np.array(-2, f32), 4], f32([1, 0, -1, -2])),
    (ops.OneHot(0), [ints(1, -1, 2), 2, f32(5), f32(3)], f32([[3, 3, 3], [5, 3, 3]])),
    (ops.Range(3), [f32(2), f32(0.7), f32(-0.5)], f32([2, 1.5, 1])),
    (ops.Range(), [f32(0), f32(0.3), f32(0.1)], f32([0, 0.1, 0.2])),
    (ops.Range(), [i32(1), 6, 2], np.array([1, 3, 5])),
    (ops.ScalarToArray(), [3], i32(3)),
    (ops.ScalarToArray(), [0.5], f32(0.5)),
    (ops.ScalarToTensor(), [2], f32(2)),
    (ops.TupleToArray(), [(0.5, 2.0)], f32([0.5, 2])),
]


@pytest.mark.parametrize(("primitive", "inputs", "want"), CASES, ids=[c[0].name for c in CASES])
def test_values(primitive, inputs, want):
    got = primitive(*inputs)
    same(got, want)
    same(compiled(primitive, inputs), want)
    for result in got if isinstance(got, tuple) else [got]:
        assert not any(np.shares_memory(result, x) for x in inputs if isinstance(x, np.ndarray))


def test_python_results():
    casts = [(-2.7, i32), (3, np.float16), (2, np.bool_)]
    assert [repr(ops.ScalarCast()(*given)) for given in casts] == ["-2", "3.0", "True"]
    assert ops.InvertPermutation()([2, 0, 1]) == (1, 2, 0)


def test_unique_keeps_the_order_of_appearance():
    same(ops.Unique()(f32([7, -0.0, 7, 0, 3])), (f32([7, 0, 3]), ints(0, 1, 0, 1, 2)))


COMBINE = {
    "Update": lambda _, new: new, "Add": np.add, "Sub": np.subtract, "Mul": np.multiply,
    "Div": np.divide, "Max": np.maximum, "Min": np.minimum,
}  # fmt: skip


@pytest.mark.parametrize("kind", COMBINE)
def test_repeated_indices_act_in_order(kind):
    rows, updates = ints([3, 0, 3], [1, 3, 0]), floats(2, 3, 4)
    want = looped(M, rows[..., None], updates, COMBINE[kind])
    same(getattr(ops, f"TensorScatter{kind}")()(M, rows[..., None], updates), want)
    calls = {f"Scatter{kind}": rows}
    calls |= {f"ScatterNd{kind}": rows[..., None]} if kind in ("Update", "Add", "Sub") else {}
    calls |= {"ScatterNonAliasingAdd": rows[..., None]} if kind == "Add" else {}
    for name, indices in calls.items():
        direct, traced, primitive = M.copy(), M.copy(), getattr(ops, name)()
        same(primitive(direct, indices, updates), want)
        same(compiled(primitive, [traced, indices, updates]), want)
        same((direct, traced), (want, want))


def test_assignments():
    x = V.copy()
    ops.AssignAdd()(x, 2)
    compiled(ops.AssignSub(), [x, ints(1, 2, 3, 4)])
    same(x, V + 2 - f32([1, 2, 3, 4]))
    ops.Assign()(x, f32([5]))
    ops.IndexAdd(0, check_index_bound=False)(x, ints(-1, 2, 4, 2), KEYS)
    same(x, f32([5, 5, 17, 5]))


def test_a_gradient_passes_through_several():
    def loss(x):
        rows = ops.Gather()(ops.Reshape()(x, (2, 2)), ints([1, 1, 0]), 0)
        return ops.UnsortedSegmentSum()(ops.Squeeze()(rows), ints(0, 0, -1), 1).sum()

    same(aclops.grad(loss)(V), f32([0, 0, 2, 2]))


REFUSED = [
    (ops.Reshape(), [X, (-2, 12)], ValueError, "input_shape"),
    (ops.Concat(), [(V, PICKS)], TypeError, "input_x"),
    (ops.Split(1, 2), [X], ValueError, "output_num"),
    (ops.Unstack(0, 3), [X], ValueError, "num"),
    (ops.ParallelConcat(), [(V, V)], ValueError, "values"),
    (ops.Slice(), [V, (2,), (3,)], ValueError, "begin and size"),
    (ops.StridedSlice(), [V, (0,), (1,), (0,)], ValueError, "stride"),
    (ops.StridedSlice(), [V, (0, 0), (1, 1), (1, 1)], ValueError, "too many indices"),
    (ops.SpaceToBatchND(2, [[0, 1]]), [X], ValueError, "padded axis"),
    (ops.BatchToSpaceND(2, [[5, 4]]), [X], ValueError, "crops"),
    (ops.Gather(), [V, ints(4), 0], ValueError, ".* value 4"),
    (ops.Gather(1), [X, PICKS, 0], ValueError, "batch_dims"),
    (ops.GatherNd(), [M, ints([0, -1])], ValueError, "value -1"),
    (ops.InvertPermutation(), [(0, 0)], ValueError, "input_x"),
    (ops.Range(2), [i32(0), i32(3), i32(1)], ValueError, "maxlen"),
    (ops.Assign(), [M.copy(), V], ValueError, "value"),
    (ops.AssignAdd(), [PICKS.copy(), M[:2, :2]], TypeError, "value"),
    (ops.ScatterDiv(), [ints(4), ints(0), ints(0)], ValueError, "division by zero"),
    (ops.UnsortedSegmentSum(), [V, ints(0, 1, 2, 3), 3], ValueError, "num_segments"),
    (ops.SparseTensorDenseMatmul(), [ENTRIES, V, (3, 5), M], ValueError, "sparse_shape"),
    (ops.TupleToArray(), [(1, 2.0)], TypeError, "input_x"),
    (ops.Zeros(), [(2, -1), f32], ValueError, "shape"),
]


@pytest.mark.parametrize(("primitive", "inputs", "kind", "words"), REFUSED)
def test_refusals(primitive, inputs, kind, words):
    with pytest.raises(kind, match=rf"^For '{primitive.name}': [^\[]*{words}"):
        primitive(*inputs)
