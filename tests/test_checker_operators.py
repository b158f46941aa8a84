"""No operator gets a false report from the checker."""

import numpy as np
import pytest
from support.arrays import each, flat, is_inexact
from support.device import download, malloc, upload
from support.phases import run
from test_operators import OPERATORS, samples, usual_dtype

import aclops
from aclops import acl
from aclops.core.dtypes import from_numpy

# These read part of an input, reduce nothing, or make no use of an input.
QUICK = {"slice", "sum", "copy"}


class Device:
    """Inputs are uploaded, and outputs are left unwritten."""

    def __init__(self):
        self.outputs = []

    def _tensor(self, array, ptr):
        code, label = from_numpy(array.dtype).code, acl.ACL_FORMAT_ND
        return acl.aclCreateTensor(array.shape, code, None, 0, label, None, ptr)

    def copy(self, array):
        if not array.size or array.dtype.names:
            return array
        return self._tensor(array, upload(np.array(array, order="C").reshape(-1).view(np.uint8)))

    def like(self, array):
        if not array.size or array.dtype.names:
            return np.empty_like(array)
        self.outputs.append((malloc(array.nbytes), array.nbytes))
        return self._tensor(array, self.outputs[-1][0])


def cases():
    for name, operator in sorted(OPERATORS.items()):
        if operator.c_forms:
            yield pytest.param(name, marks=() if name in QUICK else pytest.mark.exhaustive)


@pytest.mark.parametrize("name", list(cases()))
def test_outputs_are_written_and_not_read(name):
    for sample in samples(name, usual_dtype(name)):
        if sample.want is None:
            continue
        is_finite = all(np.isfinite(a).all() for a in flat(sample.want) if is_inexact(a.dtype))
        for form in sample.operator.c_forms.values():
            values = sample.c_arguments(form, sample.arguments, sample.results)
            if values is None:
                continue
            with aclops.check(nan=is_finite):
                device, pairs = Device(), zip(form.parameters, values, strict=True)
                run(
                    form.name,
                    *(each(device.copy if p.target else device.like, v) for p, v in pairs),
                )
                for ptr, size in device.outputs:
                    download(ptr, size, np.uint8)
    acl.aclFinalize()
