"""Whatever the arguments, a call succeeds or is refused. `sweep.py` makes the calls."""

import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from test_operators import OPERATORS

import aclops


def sweep(*options):
    command = [sys.executable, Path(__file__).with_name("sweep.py"), *options]
    done = subprocess.run(command, capture_output=True, text=True, check=False)
    assert (done.returncode, done.stdout) == (0, ""), done.stdout + done.stderr


def test_phase_one_of_a_few_mutations():
    sweep("--few", "4")


@pytest.mark.exhaustive
@pytest.mark.parametrize("family", sorted({operator.family for operator in OPERATORS.values()}))
def test_both_phases_of_every_mutation(family):
    sweep("--launch", family)


def test_statistics_of_empty_groups():
    out, mean, rstd = aclops.native_group_norm(np.ones((3, 6, 0), "f4"), None, None, 3, 6, 0, 2, 1)
    assert out.shape == (3, 6, 0)
    np.testing.assert_array_equal(mean, np.zeros((3, 2)))
    np.testing.assert_array_equal(rstd, np.full((3, 2), np.nan))


def test_complex_number_for_a_real_operator():
    with pytest.raises(aclops.AclError, match="input is a complex number, but must be real"):
        aclops.bucketize(1j, np.arange(3.0))
