import numpy as np
import torch
from support.spec import SHAPES, call, spec

from specs.indexing import wide

aten = torch.ops.aten


def bags(no_padding):
    def samples(make):
        shapes = [(5, 9, 3), (1, 9, 3), (67, 40, 9), (259, 30, 4), (16, 0, 2), (133, 900, 100)]
        for k, (columns, count, cuts) in enumerate(shapes):
            offsets = np.sort(np.append(make.index(cuts, count + 1), [0, count]))
            weights = make(count) if k == 3 else None
            padding = 2 if k % 2 else no_padding
            indices = make.index(count, 11)
            options = False, k % 3, False, weights, k > 2, padding
            yield call(make((11, columns)), indices, offsets, *options)
        yield call(make((11, 4)), indices, offsets, False, 1, False, make(count), False, no_padding)

    return samples


def embedding_bag(weight, indices, offsets, scale, mode, sparse, weights, last, padding):
    """PyTorch fills the other results only in some modes, so these follow its mode of the mean."""
    padding = None if padding == -1 else padding
    if weights is not None and mode:
        raise ValueError("weights need the mode of the sum")

    def bag(mode, weights):
        table = weight.double()
        return torch.embedding_bag(
            table, indices, offsets, scale, mode, sparse, weights, last, padding
        )

    out, _, _, winners = bag(mode, None if weights is None else weights.double())
    _, offset2bag, sizes, _ = bag(1, None)
    return out.to(weight.dtype), offset2bag, sizes, winners if mode == 2 else sizes


def gradients(make):
    for k, (columns, shape) in enumerate(
        [(1, (9,)), (5, ()), (67, (3, 9)), (4, (0,)), (133, (7, 30))]
    ):
        for scale in (False, True):
            yield call(make((*shape, columns)), make.index(shape, 11), 11, k - 1, scale)


def renorms(make):
    for columns, p in [(5, 2.0), (67, 1.0), (133, 2.0), (37, 2.5), (37, np.inf), (9, 0.0)]:
        yield call(make((111, columns)), make.index((3, 50), 222) - 111, 8.5, p)


def classes(make):
    for shape in SHAPES:
        yield call(make(shape, 0, 4), 5)
    yield call(make((3, 4), 0, 70))
    yield call(make((0,)))
    yield call(make((3, 4), 5, 9), 5)
    yield call(make((3, 4), -9, -1))


def valued_classes(make):
    for axis, dtype in [(-1, "int64"), (0, "float16"), (1, "float32")]:
        yield call(make((5, 37), 0, 6), 7, make((), dtype=dtype), make((1,), dtype=dtype), axis)


def one_hot(x, num_classes=-1):
    return torch.nn.functional.one_hot(x.long(), num_classes)


spec("embedding_bag", bags(None), embedding_bag)
spec("_embedding_bag", bags(-1), embedding_bag)
spec("embedding_dense_backward", gradients, wide(aten.embedding_dense_backward))
# PyTorch scales a row twice if it is named from both ends.
spec(
    "embedding_renorm_",
    renorms,
    wide(lambda x, i, *norm: torch.embedding_renorm_(x, i % len(x), *norm)),
)
spec("one_hot", classes, one_hot)
spec(
    "_one_hot",
    valued_classes,
    lambda x, n, on, off, axis: torch.where(one_hot(x, n).bool(), on, off).movedim(-1, axis),
)
