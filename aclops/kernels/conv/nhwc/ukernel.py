"""The microkernel of these convolutions: any rows times one panel, over the whole depth."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import Any

from aclops.codegen.dots import broadcast_word
from aclops.codegen.dsl import (
    INT64, UINT8, Fn, InAddress, Routine, Struct, Table, Value, Var, View, at, ceil_div,
    first_lanes, index, lanes_of, lesser, loop, routine, shuffle,
)  # fmt: skip
from aclops.codegen.structs import loaded
from aclops.kernels.conv.layout import are_repeated, operand
from aclops.kernels.gemm.epilogue import Epilogue, Finish
from aclops.kernels.gemm.microkernels import Microkernel
from aclops.kernels.gemm.ukernel import RegisterTile
from aclops.kernels.iter.cursors import CACHE_LINE
from aclops.kernels.iter.tiling import Cursor

_MAX_LANES = 32  # of an epilogue's values
_FEW_TILES = 4  # that share the prefetching of the next panel


class Offsets(Struct):
    """A row's depth is in runs of `words`, each at `rows[row] + runs[run]` bytes."""

    rows: InAddress
    runs: InAddress
    run_count: int
    words: int


class Multiply(Fn):
    """`c` has the epilogue's sources and last its output."""

    def __call__(
        self, c: Table[Cursor], a: Any, offsets: Offsets, panel: Any, starts: Any,
        height: Any, width: Any,
    ) -> None: ...  # fmt: skip


def _joined(sums: Sequence[Value], is_narrowed: bool) -> Iterator[tuple[int, Value]]:
    """Vectors with their columns. Several registers narrow to bytes in fewer shuffles than one."""
    done, lanes = 0, sums[0].lanes if sums else 0
    while done < len(sums):
        count = min(len(sums) - done, _MAX_LANES // lanes if is_narrowed else 1)
        parts = sums[done : done + (1 << count.bit_length() - 1)]
        while len(parts) > 1:
            pairs = zip(parts[::2], parts[1::2], strict=True)
            parts = [shuffle(a, b, range(2 * a.lanes)) for a, b in pairs]
        yield done * lanes, parts[0]
        done += parts[0].lanes // lanes


@routine
def _multiply(
    c: Table[Cursor], a: Value, offsets: Offsets, panel: Value, starts: Value, height: Value,
    width: Value, *, tile: RegisterTile, ragged: bool, nr: int, unroll: int, kernel: Microkernel,
    finish: Finish, repeated: Sequence[bool],
) -> None:  # fmt: skip
    """The next panel follows this one, and is prefetched at an even pace."""
    sums, lanes, offsets = kernel.sums, lanes_of(kernel.sums), loaded(offsets)
    operands = [
        operand(c[k], *pair) for k, pair in enumerate(zip(finish.accesses, repeated, strict=True))
    ]
    whole, is_narrowed = tile.vectors - ragged, finish.accesses[-1].dtype.size == 1
    mask = first_lanes(width - whole * lanes, lanes) if ragged else None
    step, tiles = nr * sums.size, (height + (tile.rows - 1)) // tile.rows
    ahead = Var(panel + offsets.run_count * offsets.words * step)
    pace = (tiles + (unroll * step - 1)) // tiles
    for top in loop(0, height, tile.rows):
        rows = [lesser(top + r, height - 1) for r in range(tile.rows)]  # the last may come again
        origins = [a + at(offsets.rows, INT64)[row] for row in rows]
        firsts = [(at(starts, sums) + v * lanes).load(lanes) for v in range(tile.vectors)]
        totals, right = [[Var(first) for first in firsts] for _ in rows], Var(panel)
        for run in loop(0, offsets.run_count):
            first = at(offsets.runs, INT64)[run]
            for k in loop(first, first + offsets.words * sums.size, unroll * sums.size):
                for line in range(ceil_div(unroll * step, _FEW_TILES * CACHE_LINE)):
                    at(ahead.value + line * CACHE_LINE, UINT8).prefetch(2)
                ahead.value += pace
                words, lefts = at(right.value, sums), [at(origin + k, sums) for origin in origins]
                for n in range(unroll):
                    others = [
                        (words + (n * nr + v * lanes)).load(lanes) for v in range(tile.vectors)
                    ]
                    for left, own in zip(lefts, totals, strict=True):
                        factor = broadcast_word(left + n, lanes)
                        for total, other in zip(own, others, strict=True):
                            total.value = kernel.add(total.value, factor, other)
                right.value += unroll * step
        parts: list[tuple[Value, Value, Value, Value | None]] = []
        for row, own in zip(rows, totals, strict=True):
            values = [total.value for total in own]
            parts += [(row, index(k), x, None) for k, x in _joined(values[:whole], is_narrowed)]
            parts += [(row, index(whole * lanes), x, mask) for x in values[whole:]]
        finish.store(operands, parts)


def microkernels(
    tile: RegisterTile, columns: int, words: int, kernel: Microkernel, epilogue: Epilogue, out: View
) -> list[Routine | None]:
    """For a whole panel, and for the last one if that is not. A run has so many `words`."""
    return tile.ukernels(
        columns, _multiply, nr=tile.columns, kernel=kernel, repeated=are_repeated(epilogue),
        unroll=next(n for n in (4, 2, 1) if words % n == 0 and n * tile.rows * tile.vectors <= 48),
        finish=epilogue.in_registers(out.dtype),
    )  # fmt: skip
