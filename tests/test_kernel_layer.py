"""The typed kernel interface, and what a declaration is told of formats."""

import ast
from pathlib import Path

import numpy as np
import pytest

import aclops
from aclops import acl
from aclops.calls import python_api
from aclops.codegen.dsl import FLOAT32, Address, Fn, In, Out, Plan, Struct, Written, routine
from aclops.codegen.dsl import traced_kernel as kernel
from aclops.core.formats import PLAIN, named
from aclops.core.node import Node, Result
from aclops.core.view import View
from aclops.kernels.elementwise.copy import copy
from aclops.ops import declare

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


def test_the_format_and_the_storage_shape_reach_the_plan_and_its_key():
    seen = []

    @declare.operator(formats=PLAIN | named("FRACTAL_NZ", "FRACTAL_Z"))
    def storage_of(input: "View") -> "Node":
        seen.append((input.blocked.format, input.blocked.shape, input.shape))
        return Node([Result(input.shape, input.dtype)], lambda plan, out: copy(plan, out, input))

    function = python_api.function(declare.declared.pop().python_form)
    data, nz = np.arange(512, dtype=np.float32), acl.ACL_FORMAT_FRACTAL_NZ
    cases = [
        (nz, (16, 32), (2, 1, 16, 16)),
        (nz, (16, 30), (2, 1, 16, 16)),
        (nz, (16, 30), (4, 1, 16, 8)),
        (acl.ACL_FORMAT_FRACTAL_Z, (16, 30), (4, 1, 16, 8)),
    ]
    for label, shape, storage in cases * 2:
        tensor = acl.aclCreateTensor(shape, acl.ACL_FLOAT, None, 0, label, storage, data)
        assert np.array_equal(function(tensor), data.reshape(storage))
        with pytest.raises(aclops.AclError, match="FRACTAL"):
            aclops.cos(tensor)
    assert list(dict.fromkeys(seen)) == cases
