import numpy as np
import torch
from support.spec import SHAPES, call, one_tensor, spec


def fill_samples(make):
    for shape in SHAPES:
        yield call(make(shape), 3)
        yield call(make(shape), make(()))
    yield call(make((3,)), 1e39)
    yield call(make((3,)), make((1,)))


def diagonal_samples(make):
    for shape in [(5, 67), (0, 3), (3, 0), (3, 3, 3), (37, 4), (10, 4), (9, 4), (4,), (2, 2, 3)]:
        for wrap in (False, True):
            yield call(make(shape), 1, wrap)


def given_dtype(*calls):
    """Each call as it is, which suits the C form, and then with the dtype under test."""

    def samples(make):
        for arguments in calls:
            yield call(*arguments)
            yield call(*arguments, dtype=make.dtype)

    return samples


def in_float64(function):
    """PyTorch rounds the ends of a 16-bit sequence, and computes in that type."""

    def reference(*arguments, dtype=None):
        is_half = dtype in (torch.float16, torch.bfloat16)
        result = function(*arguments, dtype=torch.float64 if is_half else dtype)
        return result.to(dtype) if is_half else result

    return reference


def range_samples(make):
    for arguments in [(0, 5, 1), (1.5, -20, -0.25), (3, 3, 1), (0, 1, 0.3), (0, 1, 0), (1, 0, 1)]:
        yield call(*arguments)


spec("fill", fill_samples, lambda x, value: x.fill_(value), slack=0)
spec("zeros_like", one_tensor(), slack=0)
spec("ones_like", one_tensor(), slack=0)
spec("fill_diagonal", diagonal_samples, torch.Tensor.fill_diagonal_, slack=0)
spec("eye", given_dtype((5, 67), (37, 3), (0, 3), (4,), (211, 333), (-1, 2)), any_output=True)
spec(
    "arange",
    given_dtype(
        (0.0, 37.0, 1.0), (5,), (100, 3, -7), (2, 2, 1), (0, 100, 3),
        (0, 1, 0), (0, 5, -1), (0, np.inf, 1), (0, np.nan, 1),
    ),
    in_float64(torch.arange),
    any_output=True,
)  # fmt: skip
spec("_range", range_samples, lambda *a: torch.ops.aten.range(*map(float, a)), any_output=True)
spec(
    "linspace",
    given_dtype((0, 72, 37), (100, 3.5, 5), (2, 9, 1), (0, 1, 0), (0, 64, 65537), (0, 1, -1)),
    in_float64(torch.linspace),
    any_output=True,
)
spec(
    "logspace",
    given_dtype((0, 2, 3, 10.0), (6, 0, 49, 2.0), (1, 2, 1, 3.0), (0, 1, 0, 2.0), (0, 1, -1, 2.0)),
    in_float64(torch.logspace),
    any_output=True,
)
