import numpy as np
import torch
from support.operands import SHAPE_PAIRS, joined, two_operands
from support.spec import SHAPES, call, one_tensor, spec


def with_bools(samples, *others):
    """Adds calls that suit the in-place forms, whose results are bools too."""

    def bools(make):
        for rest in others:
            yield call(make((37,), dtype="bool"), *rest(make))

    return joined(samples, bools)


def a_tensor(make):
    return [make((37,), 0, 1)]


for name in ("eq", "ne", "lt", "le", "gt", "ge"):
    spec(name, with_bools(two_operands(scalars="r", low=0, high=4), a_tensor, lambda _: [1]))
for name in ("logical_and", "logical_or", "logical_xor"):
    spec(name, with_bools(two_operands(low=-1, high=1), a_tensor))
spec("logical_not", with_bools(one_tensor(-1, 1), lambda _: []))
for name in ("isfinite", "isposinf", "isneginf"):
    spec(name, one_tensor(-1, 1))


def isclose_samples(make):
    for first, second in SHAPE_PAIRS:
        yield call(make(first), make(second), 0.3, 1.5, False)
    a, b = make((300,), special=True), make((300,), special=True)
    yield call(a, b)
    yield call(a, b, 0.0, 0.0, True)
    yield call(a, b, -1.0)
    yield call(a, make((300,), dtype="int16"))


spec("isclose", isclose_samples)


def equal_samples(make):
    for shape in SHAPES:
        x = make(shape)
        changed = x.copy()
        changed.reshape(-1)[-1:] = changed.reshape(-1)[-1:] == 0
        yield call(x, x.copy())
        yield call(x, changed)
    x = make((50,), 0, 9, special=True)
    yield call(x, x.copy())
    yield call(x, x[None].copy())
    yield call(x.real.astype("float64"), x)


spec("equal", equal_samples, lambda a, b: torch.tensor([torch.equal(a, b)]))


def isin_samples(make):
    def whole(shape):
        return make(shape, 0, 99, dtype="int8").astype(make.dtype)

    for invert in (False, True):
        options = {"assume_unique": False, "invert": invert}
        for shape in SHAPES:
            yield call(whole(shape), 3, **options)
            yield call(3, whole(shape), **options)
            yield call(whole(shape), whole((4, 9)), **options)
        many = np.concatenate([whole((60,)), make((60,), special=True)])
        yield call(np.concatenate([many, -many, make((99,))]), many.reshape(4, 30), **options)


spec("isin", isin_samples)
