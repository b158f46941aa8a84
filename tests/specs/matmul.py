import torch
from support.arrays import each
from support.spec import call, spec

# Rows, depth, columns: empty, a dot, few rows, small, and blocked with edges on every side.
SIZES = [(0, 3, 4), (3, 0, 4), (1, 70, 1), (1, 300, 131), (3, 4, 5), (67, 333, 83)]


def precisely(function):
    """In float64, and rounded once."""

    def reference(*args, **kwargs):
        wide = each(torch.Tensor.double, args, torch.Tensor)
        return each(lambda t: t.to(args[0].dtype), function(*wide, **kwargs), torch.Tensor)

    return reference


def factors(make, *batch):
    for m, k, n in SIZES:
        yield make((*batch, m, k), -1, 1), make((*batch, k, n), -1, 1)


def matrices(make):
    yield from (call(a, b) for a, b in factors(make))
    yield call(make((2, 3)), make((4, 2)))


def bytes_(make):
    for m, k, n in SIZES:
        yield call(make((m, k), -128, 127), make((k, n), -128, 127))
    yield call(make((2, 3)), make((4, 2)))


def batches(make):
    yield from (call(a, b) for a, b in factors(make, 3))


def vectors(make):
    yield from (call(a, make(a.shape[1:], -1, 1)) for a, _ in factors(make))


def any_ranks(make):
    shapes = [(7,), (7, 7), (4, 7, 7), (3, 1, 7, 7), (0, 7, 7), ()]
    yield from (call(make(a, -1, 1), make(b, -1, 1)) for a in shapes for b in shapes)


def blended(samples, shape):
    def with_addend(make):
        for number, given in enumerate(samples(make)):
            full = shape(*given.args)
            addend = make([full, full[-1:], full, (*full[:-1], 1)][number % 4], -1, 1)
            yield call(addend, *given.args, beta=[2.5, 1][number % 2], alpha=-0.5)
            if number == 4:
                yield call(make(full, special=True), *given.args, beta=0, alpha=3)

    return with_addend


def layers(make):
    for a, b in factors(make):
        yield call(a, b.T.copy(), make(b.shape[1:]))
    yield call(make((2, 3, 5)), make((4, 5)))
    yield call(make((5,)), make((5,)))


def outer(make):
    for m, _, n in SIZES:
        yield call(make((m, n), -3, 3), make((m,), -3, 3), make((n,), -3, 3), beta=2, alpha=3)
    yield call(make((4,), special=True), make((3,), -3, 3), make((4,), -3, 3), beta=0, alpha=1)
    yield call(make((3, 4)), make((3,)), make((4,)), beta=0.5, alpha=1)


def dots(make):
    yield from (call(make((n,), 0, 1), make((n,), 0, 1)) for n in (0, 1, 37, 70_001))


def product_shape(a, b):
    return (*a.shape[:-1], b.shape[-1])


spec("matmul", any_ranks, precisely(torch.matmul))
spec("mm", matrices, precisely(torch.mm))
spec("int_mm", bytes_, lambda a, b: (a.long() @ b.long()).int())
spec("bmm", batches, precisely(torch.bmm))
spec("mv", vectors, precisely(torch.mv))
spec("dot", dots, precisely(torch.dot))
spec("linear", layers, precisely(torch.nn.functional.linear))
spec("addmm", blended(matrices, product_shape), precisely(torch.addmm))
spec("baddbmm", blended(batches, product_shape), precisely(torch.baddbmm))
spec("addbmm", blended(batches, lambda a, b: product_shape(a, b)[1:]), precisely(torch.addbmm))
spec("addmv", blended(vectors, lambda a, _: a.shape[:1]), precisely(torch.addmv))
spec("addr", outer, slack=2)
