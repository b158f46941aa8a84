"""`einsum`: diagonals and transposes are views, and each pair of terms is one product."""

from __future__ import annotations

import math
from collections.abc import Collection, Sequence
from contextlib import nullcontext
from string import ascii_letters
from typing import Any, NamedTuple

from aclops.codegen.value import Value
from aclops.core.dtypes import BOOL, NUMBERS, WIDE_UNSIGNED
from aclops.core.node import Node, Result
from aclops.core.plan import Plan
from aclops.core.view import MAX_RANK, View
from aclops.kernels.elementwise.copy import copy, dense_output, zero
from aclops.kernels.elementwise.map import map_elements
from aclops.kernels.gemm.matmul import matmul, transposed
from aclops.kernels.indexing.lookup import reshaped
from aclops.kernels.reduce import reduce_axes
from aclops.kernels.reduce.reducers import total
from aclops.ops.checks import product_type, require
from aclops.ops.declare import Views, operator
from aclops.ops.einsum.equation import contractions, parse
from aclops.ops.gradients import F, gradient


class _Term(NamedTuple):
    """A tensor with a distinct label for each axis, and no axis of length 1."""

    view: View
    labels: str

    def among(self, labels: Collection[str]) -> str:
        """Its labels that are listed, from the slowest in memory to the fastest."""
        return "".join(self.labels[axis] for axis in self.view.order if self.labels[axis] in labels)

    def along(self, labels: str) -> View:
        """With these axes. Those that it lacks have length 1."""
        shape, strides = (*self.view.shape, 1), (*self.view.strides, 0)
        axes = [self.labels.find(label) for label in labels]
        return self.view.strided((shape[a] for a in axes), (strides[a] for a in axes))

    def shape(self, groups: Sequence[str]) -> list[int]:
        return [self.along(group).size for group in groups]

    def merges(self, group: str) -> bool:
        return self.along(group).can_reshape(self.shape([group]))


def _term(view: View, labels: str) -> _Term:
    """A repeated label takes the diagonal."""
    strides: dict[str, int] = {}
    for label, length, stride in zip(labels, view.shape, view.strides, strict=True):
        if length != 1:
            strides[label] = strides.get(label, 0) + stride
    shape = (view.shape[labels.index(label)] for label in strides)
    return _Term(view.strided(shape, strides.values()), "".join(strides))


def _times(a: Value, b: Value) -> Value:
    return a * b


def _sum(plan: Plan, out: _Term, *terms: _Term) -> None:
    """The sum of one term, or of two terms' products, over the labels that `out` lacks."""
    summed = terms[0].among(set(terms[0].labels) - set(out.labels))
    sources = [term.along(out.labels + summed) for term in terms]
    if summed:
        axes = range(len(out.labels), sources[0].ndim)
        product = _times if len(terms) == 2 else None
        reduce_axes(plan, total(out.view.dtype), [out.view], sources, axes, terms=product)
    elif len(terms) == 2:
        map_elements(plan, _times, [out.view], sources, name="product")
    else:
        copy(plan, out.view, sources[0])


def _merged_order(labels: Collection[str], *terms: _Term) -> str:
    """The order in which to make one axis of several, so that the least has to be copied."""
    orders = [term.among(labels) for term in terms]
    return min(orders, key=lambda order: sum(t.view.size for t in terms if not t.merges(order)))


def _multiply(plan: Plan, out: _Term, a: _Term, b: _Term) -> None:
    shared = set(a.labels) & set(b.labels)
    batch = out.among(shared)
    depth = _merged_order(shared - set(batch), a, b)
    rows, columns = (_merged_order(set(term.labels) - shared, term, out) for term in (a, b))
    if not depth or not rows + columns:
        _sum(plan, out, a, b)
        return
    batches = [*batch] if len(batch) <= MAX_RANK - 3 else [batch]
    left, right = (
        reshaped(plan, term.along("".join(groups)), term.shape(groups))
        for term, groups in ((a, [*batches, rows, depth]), (b, [*batches, depth, columns]))
    )
    target, shape = out.along(batch + rows + columns), out.shape([*batches, rows, columns])
    with nullcontext(target) if target.can_reshape(shape) else dense_output(plan, target) as view:
        if view.dtype.is_float:
            matmul(plan, view.reshape(shape), left, right)
        else:
            last = left.ndim
            sources = left.unsqueeze(last - 1), transposed(right).unsqueeze(last - 2)
            reduce_axes(
                plan, total(view.dtype), [view.reshape(shape)], sources, [last], terms=_times
            )


@operator("Einsum(operands, equation, out)", dtypes=NUMBERS, python_dtypes=WIDE_UNSIGNED)
def einsum(equation: str, operands: Views) -> Node:
    """Sums products of the operands, in Einstein's notation. They come as one list.

    They have one dtype, or mix 16 and 32-bit floats and give float32.
    Pairs are contracted in a greedy order: floats as matrix products, and other dtypes as
    reductions. There may be 64 operands, and a partial result may have 8 axes longer than 1.
    """
    inputs, output, lengths = parse(equation, operands)
    dtype, given = product_type(*operands), list(map(_term, operands, inputs))
    needed = [
        set(term.labels) & {*output, *(c for other in given if other is not term for c in other[1])}
        for term in given
    ]
    path = list(contractions(map("".join, needed), output, lengths))
    for labels in (output, *(labels for _, _, labels in path)):
        require(
            len(labels) <= MAX_RANK,
            f"equation is {equation!r}, which needs {len(labels)} axes; the limit is {MAX_RANK}",
        )

    def lower(plan: Plan, out: View) -> None:
        def partial(labels: str) -> _Term:
            return _Term(plan.scratch([lengths[c] for c in labels], dtype.compute), labels)

        final, terms = _term(out, output), list(given)
        if not math.prod(lengths.values()):
            zero(plan, out)
            return
        if not path:
            _sum(plan, final, terms[0])
            return
        for k, (term, labels) in enumerate(zip(given, needed, strict=True)):
            if len(labels) < len(term.labels):
                terms[k] = partial(term.among(labels))
                _sum(plan, terms[k], term)
        for first, second, labels in path:
            b, a = terms.pop(second), terms.pop(first)
            order = dict.fromkeys(
                a.among(labels & set(b.labels)) + a.among(labels) + b.among(labels)
            )
            terms.append(partial("".join(order)) if terms else final)
            _multiply(plan, terms[-1], a, b)

    return Node([Result(tuple(lengths[label] for label in output), dtype)], lower, widens=True)


def _einsum_gradient(g: Any, equation: str, operands: Sequence[Any]) -> list[Any]:
    """An operand trades places with the result. A diagonal's gradient is zero beside it."""
    inputs, output, lengths = parse(equation, operands)
    require(len(lengths) <= len(ascii_letters), "einsum has no gradient beyond 52 distinct axes")
    letters, found = str.maketrans(dict(zip(lengths, ascii_letters, strict=False))), []
    for k, (labels, operand) in enumerate(zip(inputs, operands, strict=True)):
        others = ",".join([output, *inputs[:k], *inputs[k + 1 :]])
        firsts = [labels.index(label) for label in labels]
        axes = [a for a in sorted(set(firsts)) if operand.shape[a] != 1 and labels[a] in others]
        swapped = f"{others}->{''.join(labels[axis] for axis in axes)}".translate(letters)
        part = F.einsum(swapped, [g, *operands[:k], *operands[k + 1 :]])
        sizes = dict(zip(axes, part.shape, strict=True))
        part = part.reshape([sizes.get(axis, 1) for axis in range(operand.ndim)])
        for axis, first in enumerate(firsts):
            if axis != first:
                shape = [n if a in (axis, first) else 1 for a, n in enumerate(operand.shape)]
                part = F.where(F.eye(shape[axis], dtype=BOOL.numpy).reshape(shape), part, 0)
        found.append(part)
    return found


gradient(einsum, operands=_einsum_gradient)
