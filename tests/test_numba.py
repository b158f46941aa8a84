"""What depends on Numba's release. `make test-older-numba` runs this on the older one too."""

from __future__ import annotations

import zlib
from pathlib import Path
from typing import Annotated

import numpy as np
from support.plans import run_steps

from aclops.codegen.dsl import (
    FLOAT32,
    INT64,
    Fn,
    In,
    InAddress,
    Out,
    Pointer,
    Struct,
    Table,
    count_of,
    kernel,
    new,
    new_table,
    pointer,
    routine,
    stack,
    subroutine,
)


class Term(Struct):
    place: int
    weight: float


class Shift(Fn):
    def __call__(self, term: Term, by: int) -> int: ...


class Sum(Struct):
    source: InAddress
    terms: Table[Term]
    steps: Annotated[Table[int], 2]
    shift: Shift


class Walk(Struct):
    term: Pointer[Term]
    total: float


@routine
def shifted(term: Term, by: int):
    return term.place + by


@subroutine
def add_term(walk, value):
    walk.total += walk.term.weight * value


def weighted(begin: int, end: int, out: Out, bias: In | None, job: Sum, limit: int):
    walk, copies, rows = new(Walk), new_table(Term, 4), stack(1, INT64)
    for row in range(begin, end):
        walk.total, rows[0] = 0.0, row * job.steps[0] + job.steps[1]
        for k in range(count_of(job.terms)):
            copies[k] = job.terms[k]
            walk.term = copies[k]
            add_term(walk, pointer(job.source, FLOAT32)[min(job.shift(copies[k], rows[0]), limit)])
        out[row] = walk.total
        if bias is not None:
            out[row] += bias[row]


# A kernel's key has its module's name and the package's source, but not this file.
weighted.__module__ = f"aclops.kernels.test_{zlib.crc32(Path(__file__).read_bytes())}"


def test_a_numba_kernel_reads_and_writes_each_kind_of_field():
    def lower(plan, out, source, bias=None):
        terms = [Term(place=0, weight=0.5), Term(place=3, weight=-2.0)]
        job = Sum(source=source, terms=terms, steps=[2, 1], shift=shifted())
        plan.launch(kernel(weighted), 5, 1, out=out, bias=bias, job=job, limit=10)

    x, bias, out = np.arange(12, dtype=np.float32) ** 2, np.arange(5.0), np.zeros(5)
    wanted = 0.5 * x[1:10:2] - 2 * x[[4, 6, 8, 10, 10]]
    run_steps(lower, [out], [x])
    assert np.array_equal(out, wanted)
    run_steps(lower, [out], [x, bias])
    assert np.array_equal(out, wanted + bias)
