"""What holds for all entries, and the base that the built-in primitives share."""

import copy
import inspect
import pickle
from pathlib import Path

import numpy as np
import pytest

import aclops
from aclops.mindspore import ops
from aclops.mindspore.framework import attributes as check
from aclops.mindspore.framework.primitive import Builtin, Composite, attribute

X = np.arange(6, dtype=np.float32).reshape(2, 3)


class Scale(Composite):
    factor: float = attribute(check.within(check.number, 0, 8), 2.0)
    axis: int = attribute(check.integer, 0)

    def _compute(self, x):
        return aclops.sum(x.T * self.factor, self.axis)


def test_all_337_entries_exist():
    names = Path(__file__).with_name("names.txt").read_text().split()
    assert len(names) == 337 and sorted(names) == dir(ops)


def test_every_entry_has_help():
    for name in dir(ops):
        assert getattr(ops, name).__doc__, name
    assert not hasattr(ops, "Nothing")


def test_every_attribute_refuses_a_value_of_no_use():
    for name in dir(ops):
        cls = getattr(ops, name)
        if not (isinstance(cls, type) and issubclass(cls, Builtin)):
            continue
        parameters = inspect.signature(cls).parameters
        if all(p.default is not p.empty for p in parameters.values()):
            for key in parameters:
                with pytest.raises((TypeError, ValueError), match=f"For '{name}': .*{key}.* \\["):
                    cls(**{key: object()})


def test_errors_name_the_primitive_and_its_arguments():
    with pytest.raises(ValueError, match=r"For 'Scale': .*dim.*axis=5, x=float32\[2, 3\]"):
        Scale(axis=5)(X)
    with pytest.raises(TypeError, match=r"For 'Scale': .*must be a tensor.*x='text'"):
        Scale()("text")
    with pytest.raises(ValueError, match=r"For 'Scale': factor is 9.0, but must be in \[0, 8\]"):
        Scale(9)
    with pytest.raises(TypeError, match=r"For 'Scale': .*'keep'"):
        Scale(keep=True)


def test_a_changed_attribute_takes_effect_in_that_primitive_alone():
    first, second = Scale(), Scale()
    others = [second, copy.deepcopy(first), pickle.loads(pickle.dumps(first))]
    compiled = aclops.compile(first)
    assert compiled(X).tolist() == [6, 24]
    first.add_prim_attr("factor", 3)
    assert compiled(X).tolist() == [9, 36]
    with pytest.raises(ValueError, match="factor"):
        first.add_prim_attr("factor", -1)
    assert first(X).tolist() == [9, 36] and repr(first) == "Prim[Scale]<factor=3, axis=0>"
    assert [other(X).tolist() for other in others] == [[6, 24]] * 3
