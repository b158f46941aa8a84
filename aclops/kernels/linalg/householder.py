"""Blocked Householder QR in the compact WY form, on the GEMM microkernel: for `qr`.

The matrix lies in panels of a few columns. The reflections of one panel are `1 + V N.T V.T`. Each
stage applies those of a panel to all the later ones, and factorises the next as soon as it is
ready. The signs are LAPACK's.
"""

from __future__ import annotations

import math

from aclops.codegen.dsl import (
    FLOAT32, FLOAT64, UINT8, DType, Fn, OutAddress, Plan, Ptr, Routine, Struct, Value, Var, View,
    at, ceil_div, constant, copysign, greater, iota, kernel, lanes_of, lesser, local, loop, muladd,
    new, routine, sqrt, target, where,
)  # fmt: skip
from aclops.codegen.math.floats import clamp
from aclops.kernels.elementwise.map import map_elements
from aclops.kernels.gemm.matmul import transposed
from aclops.kernels.gemm.pack import aim
from aclops.kernels.gemm.panels import packed_columns, unpack_columns
from aclops.kernels.gemm.ukernel import CYCLE_NANOSECONDS, GemmUkernel, RegisterTile
from aclops.kernels.iter.expression import positions
from aclops.kernels.iter.tiling import Cursor

_DEPTH = 256  # long sums are taken in blocks
# Beside a column of size 1, a smaller sum of squares is inexact, and counts as 0.
_NEGLIGIBLE = {FLOAT32: 1e-30, FLOAT64: 1e-280}


def _normalise(panel: Ptr, rows: Value, span: int) -> Value:
    """Divides each column by a power of two near its size, so that no square overflows."""
    size = Var(constant(0, panel.dtype, span))
    for i in loop(0, rows):
        size.value = greater(abs((panel + i * span).load(span)), size.value)
    exponents = constant(math.inf, panel.dtype).bits("i")
    top = 2.0 ** (126 if panel.dtype is FLOAT32 else 1022)
    scale = clamp((size.value.bits("i") & exponents).bits("f"), 1 / top, top)
    for i in loop(0, rows):
        (panel + i * span).store((panel + i * span).load(span) * (1 / scale))
    return scale


def _products(panel: Ptr, j: Value, rows: Value, span: int) -> Value:
    """Those of column j with all the columns, below row j."""
    total, ways = Var(constant(0, panel.dtype, span)), max(8 * lanes_of(panel.dtype) // span, 1)
    whole = rows - (rows - j - 1) % ways
    for first in loop(j + 1, whole, _DEPTH):
        parts = [Var(constant(0, panel.dtype, span)) for _ in range(ways)]
        for i in loop(first, lesser(first + _DEPTH, whole), ways):
            for k, part in enumerate(parts):
                row = panel + (i + k) * span
                part.value = muladd(row[j], row.load(span), part.value)
        for part in parts:
            total.value += part.value
    for i in loop(whole, rows):
        total.value = muladd(panel[i * span + j], (panel + i * span).load(span), total.value)
    return total.value


@routine
def _factorise(
    a: Value, v: Value, n: Value, rows: Value, count: Value, *, dtype: DType, span: int
) -> None:
    """Takes `count` reflections from a panel, which starts at its diagonal and becomes R."""
    panel, factors, held = at(a, dtype), at(n, dtype), local(span, dtype)
    scale, columns = _normalise(panel, rows, span), iota(span, dtype)
    for j in loop(0, count):
        products, head = _products(panel, j, rows, span), (panel + j * span).load(span)
        held.store(products)
        alpha, is_done = panel[j * span + j], held[j] < _NEGLIGIBLE[dtype]
        beta = where(is_done, alpha, -copysign(sqrt(muladd(alpha, alpha, held[j])), alpha))
        tau = where(is_done, 0, (beta - alpha) / beta)
        inverse = where(is_done, 0, 1 / (alpha - beta))
        is_own, is_later = columns == j.to(dtype), columns > j.to(dtype)
        products = muladd(products, inverse, head)
        change = where(is_later, -tau * products, 0)
        (panel + j * span).store(where(is_own, beta, head + change))
        change, kept = where(is_own, inverse, change * inverse), (~is_own).to(dtype)
        for i in loop(j + 1, rows):
            row = panel + i * span
            row.store(muladd(row[j], change, row.load(span) * kept))
        held.store(products)
        total = Var(is_own.to(dtype))
        for k in loop(0, j):
            total.value = muladd(held[k], (factors + k * span).load(span), total.value)
        (factors + j * span).store(-tau * total.value)
    for i in loop(0, rows):
        values, place = (panel + i * span).load(span), i.to(dtype)
        vector = where(columns < place, values, (columns == place).to(dtype))
        (at(v, dtype) + i * span).store(vector)
        (panel + i * span).store(where(columns < place, 0, values * scale))


class _Factorise(Fn):
    def __call__(self, a: int, v: int, n: int, rows: int, count: int) -> None: ...


class _Reflections(Struct):
    v: OutAddress
    n: OutAddress
    rows: int
    count: int
    span: int  # the columns of a panel
    size: int  # of an element


@kernel
def reflect_panels(
    begin: int, end: int, target: OutAddress, panels: int, first: int, qr: _Reflections,
    project: GemmUkernel, update: GemmUkernel, factorise: _Factorise, sums: OutAddress,
) -> None:  # fmt: skip
    """A stage of the factorisation, from the `first` panel on. Without `factorise`, it makes Q."""
    v, n, rows, reflections, span, size = qr.v, qr.n, qr.rows, qr.count, qr.span, qr.size
    pitch, blocks, makes_q = span * size, -(-reflections // span), not factorise
    a, b, c, none = new(Cursor), new(Cursor), new(Cursor), aim(new(Cursor), 0, 0, 0)
    dots = aim(new(Cursor), sums, pitch, size)
    products = aim(new(Cursor), sums + span * pitch, pitch, size)
    for item in range(begin, end):
        batch, own = item // (panels - first), first + item % (panels - first)
        own = panels - 1 - own if makes_q else own  # the longest first
        panel, last = target + (batch * panels + own) * rows * pitch, min(own, blocks - 1)
        latest, earliest = (last, 0) if makes_q else (first - 1, max(first - 1, 0))
        for block in range(latest, earliest - 1, -1):
            top, number = block * span, batch * blocks + block
            vectors, count = v + number * rows * pitch, min(span, reflections - top)
            for row in range(top, rows, _DEPTH):
                aim(a, vectors + row * pitch, size, pitch)
                aim(b, panel + row * pitch, pitch, size)
                depth = min(_DEPTH, rows - row)
                project(dots, dots if row > top else none, a, b, count, span, depth, 0)
            down, across = (size, pitch) if makes_q else (pitch, size)
            aim(a, n + number * span * pitch, down, across)
            project(products, none, a, dots, count, span, count, 0)
            aim(a, vectors + top * pitch, pitch, size)
            aim(c, panel + top * pitch, pitch, size)
            update(c, c, a, products, rows - top, span, count, 0)
        if not makes_q and own == first < blocks:
            top, number = own * span, batch * blocks + own
            factorise(
                panel + top * pitch, v + (number * rows + top) * pitch, n + number * span * pitch,
                rows - top, min(span, reflections - top),
            )  # fmt: skip


def decompose(plan: Plan, source: View, q: View | None, r: View) -> None:
    """For matrices that are not empty. The rows of R say how many columns Q has."""
    (*batch, rows, columns), width, dtype = source.shape, r.shape[-2], source.dtype.compute
    reflections, lanes, count = min(rows, columns), lanes_of(dtype), math.prod(batch)
    span = lanes if max(columns, width) <= lanes else max(2 * lanes, 16)
    blocks, vectors = ceil_div(reflections, span), min(span // lanes, 2)
    heights = (4, 6) if target().registers < 32 else (8, 8)
    project, update = (RegisterTile(mr, vectors, dtype).ukernels(span)[0] for mr in heights)
    v, n = (plan.scratch((count * blocks * length * span,), dtype) for length in (rows, span))
    sums = plan.scratch((2 * span * span * dtype.size,), UINT8, per_worker=True)
    qr = _Reflections(v=v, n=n, rows=rows, count=reflections, span=span, size=dtype.size)

    def add_step(panels: View, first: int, length: float, factorise: Routine | None) -> None:
        plan.launch(
            reflect_panels, count * (panels.shape[-3] - first),
            1.3 * (length + span) * span * span / lanes * CYCLE_NANOSECONDS,
            target=panels, panels=panels.shape[-3], first=first, qr=qr, project=project,
            update=update, factorise=factorise, sums=sums,
        )  # fmt: skip

    with plan.scope():
        a = packed_columns(plan, transposed(source), span)
        for first in range(blocks + 1):
            add_step(a, first, rows - (first - 1) * span, _factorise(dtype=dtype, span=span))
        unpack_columns(plan, transposed(r), a.narrow(a.ndim - 2, 0, width))
    if q:
        shape = ceil_div(width, span), rows, span
        panels, places = plan.scratch((*batch, *shape), dtype), positions(shape, (-span, 1, -1))
        map_elements(plan, lambda place: place == 0, [panels], [places], name="identity")
        add_step(panels, 0, rows * blocks / 2, None)
        unpack_columns(plan, transposed(q), panels)
