"""LU, Cholesky and QR of small matrices side by side. Each gives the lanes in which it failed."""

from __future__ import annotations

from aclops.codegen.dsl import (
    Value, Var, any_lane, copysign, greater, index, loop, muladd, sqrt, when, where,
)  # fmt: skip
from aclops.codegen.math.logarithm import log
from aclops.kernels.linalg.small import Matrices


def _eliminate(a: Matrices, b: Matrices, n: Value, columns: Value) -> Value:
    """Makes A upper triangular, with partial pivoting and the same steps on B. Gives the parity."""
    sign = Var(a.number(1))
    for k in loop(0, n):
        largest, row = Var(abs(a[k, k])), Var(a.number(0))
        for i in loop(k + 1, n):
            row.value = where(abs(a[i, k]) > largest.value, i.to(row.value.dtype), row.value)
            largest.value = greater(abs(a[i, k]), largest.value)
        sign.value = where(row.value > 0, -sign.value, sign.value)
        for i in loop(k + 1, n):
            swaps = row.value == i.to(row.value.dtype)
            with when(any_lane(swaps) | (n <= 6)):  # a wrong guess costs more than a short row
                for m, first, end in ((a, k, n), (b, index(0), columns)):
                    for j in loop(first, end):
                        upper, lower = m[k, j], m[i, j]
                        m[k, j], m[i, j] = where(swaps, lower, upper), where(swaps, upper, lower)
        pivot = where(a[k, k] == 0, 1, a[k, k])
        for i in loop(k + 1, n):
            factor = a[i, k] / pivot
            a.subtract(i, factor, k, k + 1, n)
            b.subtract(i, factor, k, index(0), columns)
    return sign.value


def substitute(n: Value, columns: Value, a: Matrices, b: Matrices, *, unit: bool = False) -> Value:
    """Solves an upper triangular system in B."""
    singular = Var(a.nowhere())
    for done in loop(0, n):
        i = n - 1 - done
        for k in loop(i + 1, n):
            b.subtract(i, a[i, k], k, index(0), columns)
        if not unit:
            singular.value |= a[i, i] == 0
            for j in loop(0, columns):
                b[i, j] /= a[i, i]
    return singular.value


def invert(n: Value, _: Value, a: Matrices, inverse: Matrices) -> Value:
    inverse.set_identity(n, n)
    _eliminate(a, inverse, n, n)
    return substitute(n, n, a, inverse)


def log_determinant(n: Value, _: Value, a: Matrices, signs: Matrices, logs: Matrices) -> Value:
    sign, total = Var(_eliminate(a, a, n, index(0))), Var(a.number(0))
    for k in loop(0, n):
        sign.value *= sign_of(a[k, k])
        total.value += log(abs(a[k, k]))
    signs[0, 0], logs[0, 0] = sign.value + 0, total.value
    return a.nowhere()


def sign_of(x: Value) -> Value:
    return (x > 0).to(x.dtype) - (x < 0).to(x.dtype)


def cholesky(n: Value, _: Value, a: Matrices) -> Value:
    """In place, from and to the lower triangle."""
    failed = Var(a.nowhere())
    for j in loop(0, n):
        for i in loop(j, n):
            rest = Var(a[i, j])
            for k in loop(0, j):
                rest.value = muladd(-a[i, k], a[j, k], rest.value)
            a[i, j] = rest.value
        failed.value |= ~(a[j, j] > 0)
        a[j, j] = root = sqrt(a[j, j])
        for i in loop(j + 1, n):
            a[i, j], a[j, i] = a[i, j] / root, a.number(0)
    return failed.value


def _reflect(a: Matrices, k: Value, tau: Value, m: Matrices, rows: Value, j: Value) -> None:
    """Applies the reflection that lies below A[k, k] to a column of M."""
    total = Var(m[k, j])
    for i in loop(k + 1, rows):
        total.value = muladd(a[i, k], m[i, j], total.value)
    amount = -tau * total.value
    m[k, j] += amount
    for i in loop(k + 1, rows):
        m[i, j] = muladd(amount, a[i, k], m[i, j])


def householder(rows: Value, columns: Value, a: Matrices, q: Matrices, taus: Matrices) -> Value:
    """Leaves R in A, with LAPACK's signs. Q is dense, so its stride is its number of columns."""
    steps = where(rows < columns, rows, columns)
    for k in loop(0, steps):
        below, squares, head = Var(a.number(0)), Var(a.number(0)), a[k, k]
        for i in loop(k + 1, rows):
            below.value = where(abs(a[i, k]) <= below.value, below.value, abs(a[i, k]))
        is_done = below.value == 0
        scale = where(is_done, 1, greater(abs(head), below.value))
        for i in loop(k, rows):
            a[i, k] /= scale
            squares.value = muladd(a[i, k], a[i, k], squares.value)
        alpha, beta = a[k, k], -copysign(sqrt(squares.value), head)
        taus[0, k] = where(is_done, 0, (beta - alpha) / beta)
        a[k, k] = where(is_done, head, beta * scale)
        for i in loop(k + 1, rows):
            a[i, k] /= where(is_done, 1, alpha - beta)
        for j in loop(k + 1, columns):
            _reflect(a, k, taus[0, k], a, rows, j)
    q.set_identity(rows, q.down)
    for done in loop(0, steps):
        k = steps - 1 - done
        for j in loop(k, q.down):
            _reflect(a, k, taus[0, k], q, rows, j)
        for i in loop(k + 1, rows):
            a[i, k] = a.number(0)
    return a.nowhere()
