"""The generic tests of graphs, which every declaration gets through its spec."""

import random
import zlib

import numpy as np
import pytest
from support.arrays import Maker, assert_close, each, flat
from support.autograd import cases, check
from support.spec import SPECS
from test_operators import OPERATORS, usual_dtype

import aclops
from aclops.ops.gradients import rules

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")  # PyTorch's advice

PUBLIC = sorted(name for name, operator in OPERATORS.items() if operator.python_form)
RULED = [name for name in PUBLIC if OPERATORS[name].infer in rules]
ELEMENTWISE = [
    name
    for name in RULED
    if OPERATORS[name].family in ("unary", "binary", "activation")
    and not name.endswith(("_backward", "_grad"))
    and "glu" not in name
    and name != "gelu_mul"
]


def shuffled(name, items, arrays):
    """In a seeded order, with those first that are neither trivial nor large."""
    items = list(items)
    random.Random(name).shuffle(items)
    return sorted(items, key=lambda item: not 8 < max([0, *(a.size for a in arrays(item))]) < 9000)


def variants(name, order):
    """With ties first, which also meet the kinks.

    PyTorch's second derivatives of pow and prelu are off at 0, and that of sinc near it.
    """
    special = {"pow": [False], "prelu": [False], "sinc": [True]} if order == 2 else {}
    return special.get(name, [True, False])


def check_one(name, order=1):
    found = cases(name, widest(name), ties=variants(name, order)[0])
    assert any(check(case, order) for case in shuffled(name, found, lambda case: case.arrays))


def check_all(name, dtype, order=1):
    found = [case for ties in variants(name, order) for case in cases(name, dtype, ties=ties)]
    assert sum(check(case, order) for case in found)


def widest(name):
    return "float64" if "float64" in map(str, OPERATORS[name].dtypes) else "float32"


@pytest.mark.parametrize("name", RULED)
def test_a_gradient(name):
    check_one(name)


@pytest.mark.exhaustive
@pytest.mark.parametrize(
    ("name", "dtype"), [(n, d.name) for n in RULED for d in OPERATORS[n].dtypes if d.is_float]
)
def test_every_gradient(name, dtype):
    check_all(name, dtype)


@pytest.mark.parametrize("name", ["div", "group_norm_silu", "i1e", "softmax", "tanh"])
def test_a_gradient_that_a_rounded_result_would_spoil(name):
    small = [case for case in cases(name, "bfloat16") if case.arrays[0].size < 1000]
    assert sum(check(case) for case in small)


@pytest.mark.parametrize("name", random.Random(0).sample(ELEMENTWISE, 12))
def test_a_second_derivative(name):
    check_one(name, order=2)


@pytest.mark.exhaustive
@pytest.mark.parametrize("name", ELEMENTWISE)
def test_every_second_derivative(name):
    check_all(name, "float64", order=2)


def compare_compiled(name, given, *, as_arguments):
    """Whether the call is valid. Its numbers are arguments of the function, or written in it."""
    is_random = "seed" in OPERATORS[name].parameters
    keywords = {
        k: v for k, v in given.kwargs.items() if not is_random or k not in ("seed", "offset")
    }

    def direct(args, kwargs, generator):
        return getattr(aclops, name)(
            *args, **kwargs, **({"generator": generator} if is_random else {})
        )

    def of_arrays(arrays, generator):
        remaining = iter(arrays)
        return direct(*each(lambda _: next(remaining), (given.args, keywords)), generator)

    def outcome(function, listed):
        arguments = each(np.copy, (given.args, keywords))
        passed = [flat(arguments)] if listed else arguments
        try:
            return flat([function(*passed, aclops.Generator(3)), arguments])
        except aclops.AclError as error:
            return error

    want = outcome(direct, False)
    got = outcome(aclops.compile(direct if as_arguments else of_arrays), not as_arguments)
    label = f"{name}{each(lambda a: f'{a.dtype}{a.shape}', (given.args, keywords))}"
    if isinstance(want, aclops.AclError):
        assert isinstance(got, aclops.AclError), f"{label}: {want}"
        return False
    if OPERATORS[name].family == "collectives":
        assert "cannot be part of a compiled function" in str(got), label
        return True
    if isinstance(got, aclops.AclError):
        assert OPERATORS[name].measure and "not known" in str(got), f"{label}: {got}"
        return False
    assert_close(got, want, SPECS[name].slack, label)
    return True


def calls(name):
    dtype = usual_dtype(name)
    return SPECS[name].samples(Maker(dtype, zlib.crc32(f"{name} {dtype}".encode())))


@pytest.mark.parametrize("name", PUBLIC)
def test_a_compiled_call(name):
    found = shuffled(name, calls(name), lambda given: flat([given.args, given.kwargs]))
    assert any(compare_compiled(name, given, as_arguments=True) for given in found)


@pytest.mark.exhaustive
@pytest.mark.parametrize("name", PUBLIC)
def test_every_compiled_call(name):
    ways = False, True
    assert sum(compare_compiled(name, c, as_arguments=way) for c in calls(name) for way in ways)
