import numpy as np
import torch
from support.spec import SHAPES, call, spec

aten = torch.ops.aten


def cast_samples(make):
    for shape, dtype in zip(
        SHAPES, ["bool", "int8", "int64", "float16", "f8", "c8", "f4"], strict=True
    ):
        yield call(make(shape, 0, 99), np.dtype(dtype))


def copy_samples(make):
    for shape in SHAPES:
        yield call(make(shape), make(shape))
    yield call(make((3, 4, 35)), make((4, 1), 0, 99, dtype="float32"))
    yield call(make((3,)), make((2, 3)))


spec("cast", cast_samples, lambda x, dtype: x.to(dtype), slack=0)
spec("copy", copy_samples, lambda x, src: x.copy_(src), slack=0)


def exact(name, reference, *calls):
    """Each call is the shape of one tensor, or a list of shapes, and the other arguments."""

    def samples(make):
        for shape, *others in calls:
            yield call(
                [make(s) for s in shape] if isinstance(shape, list) else make(shape), *others
            )

    spec(name, samples, reference, slack=0)


def as_bits(function):
    """For a function that PyTorch lacks for the wide unsigned types."""
    signed = {torch.uint16: torch.int16, torch.uint32: torch.int32, torch.uint64: torch.int64}
    return lambda x, *rest: function(x.view(signed.get(x.dtype, x.dtype)), *rest).view(x.dtype)


exact(
    "expand", lambda x, size: x.expand(size),
    ((5, 1), [3, -1, 67]), ((), []), ((), [4]), ((1, 3), [0, 3]), ((333,), [211, 333]),
    ((2,), [3]), ((2,), [-1, 2]), ((2, 1), [2]), ((1,), [-2]),
)  # fmt: skip
exact(
    "permute", None,
    ((3, 4, 35), [2, 0, -2]), ((), []), ((0, 3), [1, 0]), ((211, 333), [1, 0]),
    ((2, 3), [0, 0]), ((2, 3), [0]), ((2, 3), [0, 2]),
)  # fmt: skip
exact(
    "flip", as_bits(torch.flip),
    ((3, 4, 35), [0, -1]), ((), [0]), ((0, 3), [0]), ((211, 333), [1]), ((5,), []),
    ((2, 3), [1, -1]), ((2, 3), [2]),
)  # fmt: skip
exact(
    "slice", aten.slice,
    ((5, 67), 1, 2, -3, 3), ((5, 67), 0, -99, 2**63 - 1, 2**40), ((9,), 0, 7, 2, 1),
    ((211, 333), -1, 1, 333, 2), ((9,),), ((), 0, 0, 1, 1), ((9,), 0, 0, 9, 0), ((9,), 0, 0, 9, -1),
)  # fmt: skip
exact(
    "repeat", lambda x, repeats: x.repeat(repeats),
    ((5, 3), [2, 1, 7]), ((), [3]), ((2, 3), [0, 2]), ((0, 3), [2, 2]), ((21, 33), [10, 10]),
    ((2,) * 8, [2] * 8), ((2, 3), [2]), ((2,), [-1]),
)  # fmt: skip
exact(
    "channel_shuffle", as_bits(torch.channel_shuffle),
    ((2, 12, 5, 7), 3), ((3, 4, 1), 2), ((0, 4, 3), 2), ((2, 6, 3), 4), ((2, 6), 2), ((2, 6, 3), 0),
)  # fmt: skip
exact(
    "diag", None,
    ((5,), 0), ((37,), -3), ((0,), 2), ((5, 67), 64), ((5, 67), -2), ((3, 3), 9), ((), 0),
    ((2, 2, 2), 0),
)  # fmt: skip
for name in ("tril", "triu"):
    exact(
        name, as_bits(getattr(torch, name)),
        ((5, 67), 3), ((3, 35, 4), -2), ((0, 3), 0), ((211, 333), 0), ((3, 4), 99),
        ((3, 4), -99), ((4,), 0),
    )  # fmt: skip
exact(
    "cat", None,
    ([(5, 3), (5, 67), (0,), (5, 0), (5, 1)], -1), ([(2, 35), (1, 35)], 0), ([(0,), (0,)], 0),
    ([(2111, 3), (2111, 30)], 1), ([(2, 3), (3, 3)], 1), ([(2, 3), (2,)], 1), ([()], 0), ([], 0),
    ([(2,)], 1),
)  # fmt: skip
exact(
    "stack", None,
    ([(5, 67)] * 3, 1), ([()] * 4, 0), ([(0, 3)] * 2, -1), ([(211, 111)] * 3, 2),
    ([(2,), (3,)], 0), ([], 0), ([(2,)], 2),
)  # fmt: skip
exact(
    "chunk_cat", torch._chunk_cat,
    ([(7, 3), (2,), (8, 2, 2)], 0, 4), ([(2, 5), (2, 1, 3)], 1, 3), ([(3, 5), (3, 4)], -1, 2),
    ([(2, 5), (3, 5)], 1, 2), ([(4,)], 0, 0), ([(0,)], 0, 1), ([], 0, 1), ([(3, 5), (3,)], -1, 2),
)  # fmt: skip
exact(
    "split", lambda *arguments: list(torch.split(*arguments)),
    ((5, 67), 20, 1), ((6,), 2, 0), ((6,), 99, 0), ((0, 3), 0, 0), ((0, 3), 2, 0),
    ((2111, 33), 30, -1),
    ((6,), 0, 0), ((6,), -1, 0), ((), 1, 0),
)  # fmt: skip
exact(
    "split_with_sizes", lambda *arguments: list(torch.split_with_sizes(*arguments)),
    ((5, 67), [1, 0, 60, 6], -1), ((6,), [6], 0), ((6,), [2, 3], 0), ((6,), [7, -1], 0),
)  # fmt: skip
exact(
    "roll", None,
    ((3, 4, 35), [1, -40, 2], [0, 2, 0]), ((5, 67), [70], []), ((), [1], []), ((0, 3), [1], [1]),
    ((211, 333), [2], [1]), ((4,), [1, 2], [0]), ((4,), [], []), ((4,), [1], [1]), ((), [1], [0]),
)  # fmt: skip
exact(
    "constant_pad_nd", None,
    ((3, 4, 35), [1, 2, 0, 3], 1), ((5, 67), [-3, 20, 2, -1], 0), ((), [], 0),
    ((0, 3), [1, 1, 1, 1], 1),
    ((64, 30, 30), [1, 1, 1, 1], 1), ((4,), [-4, 2], 1),
    ((4,), [-5, 3], 0), ((4,), [1], 0), ((4,), [1, 1, 1, 1], 0),
)  # fmt: skip


def pad_samples(make):
    yield call(make((5, 7)), [1, 2])
    yield call(make((5, 7)), [1, 2, 0, 1], "constant", 1)
    if make.dtype.kind != "b" and make.dtype.name not in ("uint16", "uint32", "uint64"):
        for mode in ("reflect", "replicate", "circular", "wrap"):
            yield call(make((2, 5, 7)), [3, 0, 1, 4], mode)
            yield call(make((2, 5, 7)), [1, 1], mode, 2)
        yield call(make((2, 5)), [6, 0], "circular")


spec("pad", pad_samples, slack=0)

PADDINGS = {
    1: [((3, 37), [2, 20]), ((2, 3, 5), [4, 4]), ((2, 9), [-3, 6]), ((0, 2, 3), [1, 1]),
        ((3, 9000), [1, 0]), ((2, 1), [3, 2]), ((5,), [1, 1]), ((2, 0), [0, 0]), ((2, 5), [1])],
    2: [((2, 5, 37), [1, 2, 3, 0]), ((2, 3, 4, 3), [2, 2, 3, 3]), ((1, 6, 6), [-1, 2, 4, -3]),
        ((4, 4, 50, 61), [1, 2, -1, 3]), ((2, 2, 2), [0, 0, 2, 0]), ((2, 2, 2), [0, 0, -2, -1])],
    3: [((2, 3, 4, 19), [1, 2, 3, 0, 2, 2]), ((2, 1, 4, 3, 3), [0, 0, 1, -1, -1, 2]),
        ((2, 4, 5, 43), [3, -2, 2, 1, -1, 3]), ((3, 3, 3), [1] * 6)],
}  # fmt: skip


def gradient_samples(calls):
    def samples(make):
        for shape, padding in calls:
            padded = list(shape)
            for k in range(len(padding) // 2):
                padded[-1 - k] = max(0, padded[-1 - k] + padding[2 * k] + padding[2 * k + 1])
            yield call(make(padded), make(shape), padding)

    return samples


def gradient_of(forward):
    """By autograd in double precision, so it refuses what `forward` does."""

    def reference(grad, x, *arguments):
        wide = torch.complex128 if grad.is_complex() else torch.float64
        x = torch.zeros(getattr(x, "shape", x), dtype=wide, requires_grad=True)
        return torch.autograd.grad(forward(x, *arguments), x, grad.to(wide))[0].to(grad.dtype)

    return reference


for kind in ("reflection", "replication"):
    for axes, calls in PADDINGS.items():
        name = f"{kind}_pad{axes}d"
        exact(name, getattr(aten, name), *calls)
        spec(f"{name}_backward", gradient_samples(calls), gradient_of(getattr(aten, name)))


def unfold_samples(make):
    for shape, dim, size, step in [
        ((3, 37), 1, 5, 2), ((37, 19), 0, 4, 1), ((12,), 0, 3, 3), ((2, 13), -1, 2, 5),
        ((), 0, 1, 1),
        ((9,), 0, 9, 2**40), ((0, 4), 1, 2, 1), ((5,), 0, 0, 2), ((99, 333), 1, 7, 3),
        ((40,), 0, 37, 1),
    ]:  # fmt: skip
        unfolded = torch.empty(shape).unfold(dim, size, step).shape
        yield call(make(tuple(unfolded), 0, 5), list(shape), dim, size, step)
    yield call(make((1, 5)), [4], 0, 5, 1)
    yield call(make((1, 2)), [4], 0, 2, 0)
    yield call(make((2, 2)), [4], 0, 2, 1)


spec("unfold_grad", unfold_samples, gradient_of(torch.Tensor.unfold))
