"""How a declaration is described to the generic tests."""

from collections.abc import Callable
from dataclasses import dataclass

import torch

from support.arrays import ROUNDED_ONCE, Ulps

# 0-d, empty, shorter than a vector, with tails, and past the threshold for threads.
SHAPES = [(), (0, 3), (1,), (37,), (5, 67), (3, 4, 35), (211, 333)]

SPECS = {}


class call:
    """The arguments of one sample, as the declaration takes them."""

    def __init__(self, *args, **kwargs):
        self.args, self.kwargs = args, kwargs


@dataclass
class Spec:
    name: str
    samples: Callable
    reference: Callable
    slack: float
    ulps: Ulps
    gradient_ulps: Ulps
    widens: bool
    any_output: bool
    only: tuple


def spec(
    name,
    samples,
    reference=None,
    *,
    slack=1,
    ulps=ROUNDED_ONCE,
    gradient_ulps=ROUNDED_ONCE,
    widens=True,
    any_output=False,
    only=(),
):
    """Gives a declaration the generic tests.

    `samples(make)` yields calls, and between them they must suit every C form. `reference` takes
    the same arguments as PyTorch tensors, and returns the results; for an operator that updates
    its arguments, the results and then those. It defaults to PyTorch's function of the same name.
    If it raises, we must refuse too.

    `slack` scales the tolerance of 32 and 64-bit floats, and 0 asks for equal values in any dtype.
    `ulps` and `gradient_ulps` bound 16-bit results and gradients, against the reference in float64
    on the same inputs. `widens=False` is for a reference whose meaning depends on the dtype.
    `any_output` is for operators that take their dtype from the output. `only` names the
    dtypes to test, if some are formats that have tests of their own.
    """
    assert name not in SPECS
    reference = reference or getattr(torch, name, None) or getattr(torch.nn.functional, name)
    SPECS[name] = Spec(
        name, samples, reference, slack, ulps, gradient_ulps, widens, any_output, only
    )


def one_tensor(low=-9, high=9):
    """Samples for a function of one tensor."""

    def samples(make):
        for shape in SHAPES:
            yield call(make(shape, low, high))
        yield call(make((50,), low, high, special=make.is_inexact))

    return samples
