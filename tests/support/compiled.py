"""Checks on compiled functions."""

import numpy as np

import aclops
from support.arrays import assert_close


def steps(function, *arguments, **options):
    return [
        step.name for step in aclops.plan(aclops.compile(function, **options), *arguments).steps
    ]


def check(function, *arguments, slack=1, **options):
    """Compiled and eager calls give the same results, and change their arguments alike."""
    ours, theirs = ([np.copy(a) if type(a) is np.ndarray else a for a in arguments] for _ in "ab")
    got, want = aclops.compile(function, **options)(*ours), function(*theirs)
    assert_close([got, ours], [want, theirs], slack)


def counting(function):
    traces = aclops.static([])

    def counted(*arguments, **keywords):
        traces.append(None)
        return function(*arguments, **keywords)

    return aclops.compile(counted), traces
