import numpy as np
from support import optimisers as formulas
from support.exact import exact
from support.spec import call, spec

RANGES = {"x": (-2, 2), "+": (1.5, 3), "1": (-1, 1)}


def steps(kinds, *settings, rows=False):
    """A letter gives the range of each tensor, and `-` is None. The first sample has its floats in
    tensors. With `rows`, the last argument is `indices`."""

    def samples(make):
        def tensors(shape):
            return [make(shape, *RANGES[kind]) if kind in RANGES else None for kind in kinds]

        first, last = ([np.array(n, make.dtype) if type(n) is float else n for n in settings[0]],
                       settings[-1])  # fmt: skip
        yield call(*tensors((5, 67)), *first, *[None] * rows)
        for shape in [(), (0, 3), (41, 333)]:
            yield call(*tensors(shape), *last, *[None] * rows)
        if rows:
            yield call(*tensors((7, 3, 7))[:-1], make((3, 3, 7)), *first, np.int32([5, 0, 2]))
            yield call(*tensors((7, 3))[:-1], make((2, 3)), *last, np.int32([5, 0, 2]))

    return samples


def rms_prop(make):
    yield from steps("x+111", (0.25, 0.75, 0.5, 0.125))(make)
    yield from steps("x+1-1", (0.25, 0.75, 0.5, 0.125))(make)


def adagrad(make):
    settings = (0.25, 0.125, 0.5, 0.75, True), (0.25, 0.0, 0.0, 0.0, False)
    for given in steps("x+x", *settings, rows=True)(make):
        yield call(*given.args, False)
    tensors = make((4, 19)), make((4, 19), 1.5, 3), make((5, 19))
    yield call(*tensors, *settings[0], np.int64([3, 1, 3, 3, 0]), True)


ADAM = 0.5, 0.75, 0.25, 0.75, 0.875, 0.125
SAMPLES = {
    "adam": steps("x1+x", (*ADAM, 0.25, True), (*ADAM, 0.0, False)),
    "adamax": steps("x1+x", ADAM[1:]),
    "adadelta": steps("x++x", (0.25, 0.75, 0.125)),
    "rms_prop": rms_prop,
    "gradient_descent": steps("xx", (0.25, 0.5, 0.125)),
    "adagrad_da": steps("x1+x", (0.25, 0.125, 0.5, 3.0)),
    "momentum": steps("x1x", (0.25, 0.75, 0.5, True), (0.25, 0.75, 1.0, False)),
    "sgd": steps("x11x", (0.25, 0.75, 0.0, 0.125, True), (0.25, 0.75, 0.5, 0.0, False)),
    "add_sign": steps("x1x", (0.25, 1.5, 0.5, 0.75)),
    "power_sign": steps("x1x", (0.25, 1.5, 0.5, 0.75)),
}
for name, samples in SAMPLES.items():
    spec(f"apply_{name}", samples, exact(getattr(formulas, name)))
spec("apply_adagrad", adagrad, exact(formulas.sparse_adagrad))
spec(
    "apply_ftrl",
    steps("x+1x", (0.25, 0.5, 0.125, -0.75, 0.25), (0.25, 0.5, 0.0, -0.5, 0.0), rows=True),
    exact(formulas.by_rows(formulas.ftrl, 3)),
)
spec(
    "lars_gradient",
    steps(
        "xx", (9.0, 4.0, 0.25, 0.125, 0.5, 0.125, True), (9.0, 4.0, 0.25, 0.125, 0.5, 0.0, False)
    ),
    exact(formulas.lars),
)
