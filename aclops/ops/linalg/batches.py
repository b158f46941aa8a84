"""What the factorisations share: a batch of matrices as a dense view of three axes."""

from __future__ import annotations

import math
from collections.abc import Iterator
from contextlib import contextmanager

from aclops.codegen.value import Value
from aclops.core.plan import Plan
from aclops.core.view import View
from aclops.kernels.elementwise.copy import copy, dense, dense_output
from aclops.kernels.elementwise.map import map_elements
from aclops.kernels.iter.expression import fail_where, positions
from aclops.kernels.linalg import lapack, small
from aclops.ops.checks import require


def count_of(view: View) -> int:
    return math.prod(view.shape[:-2])


def check_matrices(view: View, *, square: bool = False) -> None:
    kind = "square matrices" if square else "matrices"
    fits = view.ndim >= 2 and (view.shape[-1] == view.shape[-2] or not square)
    require(fits, f"{view.name} has shape {view.shape}, but must hold {kind} on its last two axes")


def check_sizes(view: View, *sizes: int) -> None:
    """Refuses matrices, or arrays of these sizes, that 32 bits cannot index."""
    largest = max([math.prod(view.shape[-2:]), *sizes])
    require(
        largest <= lapack.LIMIT,
        f"{view.name} has shape {view.shape}, which needs an array of {largest} elements, "
        f"but the limit is {lapack.LIMIT}",
    )


def is_small(view: View, columns: int = 0) -> bool:
    """Whether the matrices go side by side in lanes. If not, it checks their size."""
    rows, columns = view.shape[-2], max(view.shape[-1], columns)
    if not view.size or small.suits(count_of(view), rows, columns):
        return True
    check_sizes(view, rows * columns)
    return False


def _flat(view: View) -> View:
    return view.reshape((count_of(view), *view.shape[-2:]))


def read(plan: Plan, view: View) -> View:
    return _flat(dense(plan, view))


@contextmanager
def written(plan: Plan, view: View, *, by_lapack: bool = False) -> Iterator[View]:
    """LAPACK never gets a caller's memory: it assumes that the elements are aligned."""
    if by_lapack:
        staged = plan.scratch(view.shape, view.dtype.compute)
        yield _flat(staged)
        copy(plan, view, staged, f"store {view.name}")
        return
    with dense_output(plan, view) as target:
        yield _flat(target)


def _unless_set(code: Value, number: Value) -> Value:
    fail_where(code != 0, number)
    return code


def fail_if_set(plan: Plan, codes: View, message: str) -> None:
    """Reports a matrix for which LAPACK gave a code other than 0."""
    numbers = positions(codes.shape)
    map_elements(plan, _unless_set, [codes], [codes, numbers], fault=message, name="check")


def failure(view: View, what: str) -> str:
    """The message of a fault whose first value is a matrix's place in the batch."""
    return f"{view.name} {what} in batch element {{0}}"
