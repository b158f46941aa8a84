"""The typed kernel interface, and what a declaration is told of formats."""

import ast
from pathlib import Path

import pytest

import aclops
from aclops.codegen.dsl import FLOAT32, Address, Fn, In, Out, Plan, Struct, Written, routine
from aclops.codegen.dsl import traced_kernel as kernel
from aclops.core.view import View

KERNELS = sorted((Path(aclops.__file__).parent / "kernels").rglob("*.py"))
X, Y = (View(slot, FLOAT32, (4,), (1,)) for slot in (10, 12))


class Pair(Struct):
    first: int
    second: int


class Body(Fn):
    def __call__(self, a: "int", b: "int"): ...


@kernel
def example(begin, end, x: "In", y: "Out", z: "Address", pair: "Pair", body: "Body"):
    y[0] = x[pair.first]


@routine
def one_argument(a):
    return a


GOOD = {"x": X, "y": Y, "z": Written(X), "pair": Pair(first=0, second=1), "body": None}


def test_the_signature_gives_the_reads_and_the_writes():
    (plan := Plan(1)).launch(example, 1, 1, **GOOD)
    binding = plan.stages[0][0].binding
    assert (binding.reads, binding.writes) == ([X], [Y, X])


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda: {"x": 3}, "x is a int"),
        (lambda: {"pair": Pair(first=0)}, "second is missing"),
        (lambda: {"pair": Pair(first=0, second=1, third=2)}, "no field third"),
        (lambda: {"pair": Pair(first=0.5, second=1)}, "first is a float"),
        (lambda: {"body": one_argument()}, "has 1 arguments; Body has 2"),
        (lambda: {"extra": 1}, "extra"),
    ],
)
def test_a_wrong_launch_fails_while_planning(change, message):
    with pytest.raises(TypeError, match=message):
        Plan(1).launch(example, 1, 1, **GOOD | change())


def test_routines_that_differ_in_a_keyword_default_are_distinct():
    @routine
    def make(a, *, then):
        return then(a)

    first, second = (make(then=lambda a, *, k=k: a + k) for k in (1, 2))
    assert first.address != second.address


def test_no_function_of_a_kernel_has_many_parameters():
    long = [
        f"{path.name}: {node.name}"
        for path in KERNELS
        for node in ast.walk(ast.parse(path.read_text()))
        if isinstance(node, ast.FunctionDef) and len(node.args.posonlyargs + node.args.args) > 12
    ]
    assert long == []
