"""`aclops.infer` gives the layouts of a call's results, and does none of its work."""

import re

import numpy as np
import pytest
from support.arrays import Maker
from support.spec import SPECS
from test_operators import usual_dtype

import aclops
from aclops.core.nested import leaves


@pytest.mark.parametrize(
    "name", ["add", "cat", "conv2d", "max_pool2d", "native_layer_norm", "sort", "split", "matmul"]
)
def test_layouts_are_those_of_the_results(name):
    function = getattr(aclops, name)
    for call in SPECS[name].samples(Maker(usual_dtype(name))):
        try:
            results = function(*call.args, **call.kwargs)
        except aclops.AclError as error:
            with pytest.raises(aclops.AclError, match=re.escape(str(error))):
                aclops.infer(function, *call.args, **call.kwargs)
            continue
        inferred = aclops.infer(function, *call.args, **call.kwargs)
        for layout, array in zip(leaves(inferred), leaves(results), strict=True):
            assert (layout.shape, layout.dtype) == (array.shape, array.dtype)
            assert not array.size or layout.strides == array.strides


def test_it_makes_no_plan(monkeypatch):
    monkeypatch.setattr("aclops.calls.planned.Plan", None)
    for n in range(20, 24):
        a = np.broadcast_to(np.float16(0), (n, 1 << 20))
        assert aclops.infer(aclops.mm, a, a.T).shape == (n, n)


@pytest.mark.parametrize(
    ("function", "keywords", "message"),
    [
        (aclops.nonzero, {}, "depends on the data"),
        (aclops.softmax, {"dim": 3}, "dim"),
        (aclops.cos, {"out": np.ones(3)}, "takes no out"),
        (np.cos, {}, "not an operator"),
    ],
)
def test_refusals(function, keywords, message):
    with pytest.raises(aclops.AclError, match=message):
        aclops.infer(function, np.ones(3), **keywords)
