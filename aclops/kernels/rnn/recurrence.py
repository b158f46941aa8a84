"""A persistent RNN kernel, one step for a sequence of any length: for `lstm` and `gru`.

At each time the hidden state is multiplied by a matrix, and an expression, the cell, turns the
gates into the next state. Rows of the batch do not depend on each other, so each block of them is
a *chain* that runs by itself. Where chains are few, a team of threads shares one: at each time they
claim blocks of the hidden units, and wait only for blocks that are claimed. So a thread that comes
late or never holds up nobody.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import partial
from typing import NamedTuple

from aclops.codegen.dsl import (
    INT64, UINT8, Address, Fault, In, InAddress, Out, OutAddress, Plan, Struct, Table, Value, View,
    Written, ceil_div, count_of, kernel, lanes_of, new, new_table, report, round_up,
)  # fmt: skip
from aclops.codegen.pool import changes_soon
from aclops.codegen.system import atomic_add, atomic_load, atomic_replace
from aclops.core.sizes import apply
from aclops.kernels.elementwise.copy import copy, dense, zero
from aclops.kernels.elementwise.map import map_tile
from aclops.kernels.gemm.blocking import even_share
from aclops.kernels.gemm.gemv import best_gemv
from aclops.kernels.gemm.pack import aim
from aclops.kernels.gemm.panels import packed_columns
from aclops.kernels.gemm.ukernel import CYCLE_NANOSECONDS, GemmUkernel, best_tile
from aclops.kernels.iter.expression import Expression
from aclops.kernels.iter.tiling import MAX_OPERANDS, Cursor, TileBody

_LINE_WORDS = 16  # counters that different threads write lie this far apart
_MAX_ROWS, _MAX_UNITS = 96, 128  # of a block
# Packing the matrix pays from this many rows in the batch, and this many at all times together.
_PACKED_ROWS, _PACKED_USES = 3, 32
_SHARE_NANOSECONDS = 1500  # less than this at each time does not pay for waiting
_OWN_BYTES = 256 << 10  # a larger matrix is better shared out than read by every core


class Recurrence(NamedTuple):
    """`h, *states, *outputs = cell(*inputs, *hidden, h, *states)`, at each time.

    `hidden` is `h @ weight.T + bias`, and both it and `inputs` have a value for each gate. The
    states, h first, are (batch, units) in the compute type, and are updated in place. `inputs` is
    (time, batch, gates * units) and each output (time, batch, units). Rows are contiguous.

    In a packed sequence, `starts` has the first row of each time and then the number of rows, and
    the time and the batch have one stride.
    """

    cell: Expression
    inputs: View
    weight: View
    bias: View | None
    states: Sequence[View]
    outputs: Sequence[View]
    is_reversed: bool = False
    starts: View | None = None


class _CellOperand(Struct):
    """An address and its strides, in bytes."""

    address: Address
    time: int
    parity: int  # to the copy for odd steps
    row: int
    unit: int


class _Hidden(Struct):
    """The product `h @ weight.T + bias`. The strides count bytes."""

    ukernels: Table[GemmUkernel]  # for the first rows of a chain, and in lower tiles for the rest
    first_rows: int
    gates: int
    rows: int
    units: int
    nr: int  # the units of one call
    size: int  # of an element
    h: OutAddress  # two copies: one is read while the other is written
    h_pitch: int
    weight: InAddress
    gate_stride: int
    unit_stride: int
    weight_pitch: int  # of a panel's rows, or unpacked of its columns
    bias: InAddress
    sums: OutAddress
    pitch: int


class _Split(Struct):
    rows: int  # of a chain
    units: int  # of a block
    team: int
    nanoseconds: float  # of a chain at one time


@kernel
def recur(
    begin: int, end: int, split: _Split, hidden: _Hidden, cell: TileBody, times: int,
    is_reversed: bool, starts: In | None, operands: Table[_CellOperand], counters: Out,
    fault: Fault,
) -> None:  # fmt: skip
    gates, rows, units, size = hidden.gates, hidden.rows, hidden.units, hidden.size
    block_rows, block_units, team = split.rows, split.units, split.team
    pitch, nr, first_rows = hidden.pitch, hidden.nr, hidden.first_rows
    cursors, blocks = new_table(Cursor, MAX_OPERANDS), -(-units // block_units)
    sums, bias, h, weight = new(Cursor), new(Cursor), new(Cursor), new(Cursor)
    for item in range(begin, end):
        top, own = item // team * block_rows, item % team * blocks // team
        done = counters + item // team * (blocks + 1) * _LINE_WORDS
        for step in range(atomic_load(done) // blocks, times):
            time = times - 1 - step if is_reversed else step
            place, height = time, min(block_rows, rows - top)
            if starts is not None:
                place, height = starts[time], min(height, starts[time + 1] - starts[time] - top)
            state = hidden.h + ((step & 1) * rows + top) * hidden.h_pitch
            finished = 0
            for turn in range(own, own + blocks):
                block = turn if turn < blocks else turn - blocks
                claim, left = done + (1 + block) * _LINE_WORDS, block * block_units
                if atomic_load(claim) != step or not atomic_replace(claim, step, step + 1):
                    continue
                width, finished = min(block_units, units - left), finished + 1
                if height <= 0:
                    continue
                for number in range(gates):
                    gate = gates - 1 - number if step & 1 else number  # the last is still cached
                    for j in range(0, width, nr):
                        aim(bias, hidden.bias + (gate * units + left + j) * size, 0, size)
                        w = gate * hidden.gate_stride + (left + j) * hidden.unit_stride
                        aim(weight, hidden.weight + w, hidden.weight_pitch, hidden.weight_pitch)
                        for part in range(1 + (height > first_rows)):
                            row, count = part * first_rows, min(height, first_rows)
                            count, line = height - row if part else count, gate * block_rows + row
                            aim(h, state + row * hidden.h_pitch, hidden.h_pitch, size)
                            aim(sums, hidden.sums + line * pitch + j * size, pitch, size)
                            multiply = hidden.ukernels[part]
                            multiply(sums, bias, h, weight, count, min(nr, width - j), units, 0)
                for k in range(count_of(operands)):
                    x = operands[k]
                    address = x.address + place * x.time + (step & 1) * x.parity
                    aim(cursors[k], address + top * x.row + left * x.unit, x.row, x.unit)
                    if gates <= k < 2 * gates:
                        aim(cursors[k], hidden.sums + (k - gates) * block_rows * pitch, pitch, size)
                cell(cursors, height, width, fault)
            seen = atomic_add(done, finished) + finished
            while seen < (step + 1) * blocks:
                changes_soon(done, seen)
                seen = atomic_load(done)


@kernel
def list_starts(
    begin: int, end: int, starts: Out, sizes: In, times: int, batch: int, rows: int,
    bad_size: Fault, bad_sum: Fault,
) -> None:  # fmt: skip
    starts[0] = 0
    for time in range(times):
        if not 0 < sizes[time] <= (sizes[time - 1] if time else batch):
            report(bad_size, time, sizes[time])
            return
        starts[time + 1] = starts[time] + sizes[time]
    if starts[times] != rows:
        report(bad_sum, starts[times], 0)


def packed_starts(plan: Plan, sizes: View, batch: int, rows: int) -> View:
    """The `starts` of a packed sequence, from the number of rows at each time."""
    starts = plan.scratch((sizes.size + 1,), INT64)
    plan.launch(
        list_starts, 1, sizes.size, starts=starts, sizes=dense(plan, sizes), times=sizes.size,
        batch=batch, rows=rows,
        bad_size=f"{sizes.name}[{{0}}] is {{1}}, but must be from 1 to {batch} and not rise",
        bad_sum=f"{sizes.name} add up to {{0}}, but the input has {rows} rows",
    )  # fmt: skip
    return starts


def _split(work: Recurrence, workers: int, unit: int) -> _Split:
    """Every split gives the same bits."""
    (rows, units), dtype = work.states[0].shape, work.states[0].dtype
    is_small = work.weight.size * dtype.size <= _OWN_BYTES
    height = even_share(rows, min(max(ceil_div(rows, workers), 4 if is_small else 48), _MAX_ROWS))
    cycles = (max(height, 3) * work.weight.size / 2 + 80 * height * units) / lanes_of(dtype)
    cost = 50 + cycles * CYCLE_NANOSECONDS
    team = min(workers // ceil_div(rows, height), int(cost / _SHARE_NANOSECONDS), units // unit)
    team = max(team, 1)
    blocks = round_up(ceil_div(units, _MAX_UNITS), team)
    width = round_up(ceil_div(units, blocks), unit)
    return _Split(rows=height, units=width, team=team, nanoseconds=cost)


def _last_rows(rows: int, mr: int) -> int:
    """Those that two lower tiles take, where the last whole one would be mostly empty."""
    return mr + rows % mr if rows > 2 * mr and 0 < rows % mr <= mr - 2 else 0


def _lower_tile(last_rows: int, mr: int) -> int:
    return ceil_div(last_rows, 2) or mr


def _prepare(plan: Plan, work: Recurrence, workers: int) -> Callable[[], None]:
    """Adds steps that do not depend on each other, and gives what adds the main step."""
    state, (times, _, width) = work.states[0], work.inputs.shape
    (rows, units), dtype, size = state.shape, state.dtype, state.dtype.size
    gates, lanes = width // units, lanes_of(dtype)
    is_packed = rows >= _PACKED_ROWS and rows * times >= _PACKED_USES
    even = _split(work, workers, 1)
    # The kernel computes whole tiles, so one that does not divide a block unbalances the team.
    tiles = (best_tile(even.rows, even.units, dtype, vectors) for vectors in range(1, 5))
    tile = min(tiles, key=lambda t: t.cycles(even.rows, round_up(even.units, t.columns)))
    split = _split(work, workers, tile.columns if is_packed else 2 * lanes)
    if is_packed:
        w = packed_columns(plan, work.weight.split(0, gates, units), tile.columns)
        layout = w.strides[0] * size, units * size, tile.columns * size
        last_rows = apply(_last_rows, split.rows, tile.rows)
        lower = tile._replace(rows=int(apply(_lower_tile, last_rows, tile.rows)))
        ukernels = [each.ukernels(tile.columns)[0] for each in (tile, lower)]
    else:
        w = work.weight if work.weight.strides[1] == 1 else dense(plan, work.weight)
        line = w.strides[0] * w.dtype.size
        layout, last_rows = (units * line, line, line), 0
        ukernels = [best_gemv(split.rows, w.dtype)] * 2

    # Whole tiles read past the last bias.
    bias, nothing = plan.scratch((width + tile.columns,), dtype), plan.constant(0, dtype)
    copy(plan, bias.narrow(0, 0, width), work.bias or nothing, "pack bias")
    # An odd number of cache lines spreads the rows over the cache.
    h_pitch, pitch = (ceil_div(n * size, 64) // 2 * 128 + 64 for n in (units, split.units))
    h = plan.scratch((2, rows, h_pitch // size), dtype).narrow(2, 0, units)
    copy(plan, h, state, "pack state")
    chains, blocks = ceil_div(rows, split.rows), ceil_div(units, split.units)
    counters = plan.scratch((chains * (blocks + 1) * _LINE_WORDS,), INT64)
    zero(plan, counters)

    def operand(view: View, address: View | Written, parity: int = 0) -> _CellOperand:
        unit = view.dtype.size
        time, row = view.strides[0] * unit * (view.ndim == 3), view.strides[-2] * unit
        return _CellOperand(address=address, time=time, parity=parity, row=row, unit=unit)

    sources = [work.inputs.narrow(2, gate * units, units) for gate in range(gates)]
    sources += *[state] * gates, *work.states  # the sums take the place of the first
    targets, odd = [*work.states, *work.outputs], h.select(0, 1)
    operands = [*(operand(v, v) for v in sources), operand(odd, Written(odd), -rows * h_pitch)]
    operands += [operand(view, Written(view)) for view in targets]
    cell = work.cell

    def step(*values: Value) -> tuple[Value, ...]:
        results = cell(*values)
        assert isinstance(results, tuple)
        return results[0], *results

    body = map_tile(
        expression=step, sources=[(view.dtype, False) for view in sources],
        outputs=[view.dtype for view in (h, *targets)], lanes=lanes, stream=False, span=2 * lanes,
    )  # fmt: skip
    hidden = _Hidden(
        ukernels=ukernels, first_rows=split.rows - last_rows,
        nr=tile.columns if is_packed else split.units, size=size, h=h,
        h_pitch=h_pitch, weight=w, gate_stride=layout[0], unit_stride=layout[1],
        weight_pitch=layout[2], bias=bias, pitch=pitch, gates=gates, rows=rows, units=units,
        sums=plan.scratch((gates * split.rows * pitch,), UINT8, per_worker=True),
    )  # fmt: skip
    return partial(
        plan.launch, recur, chains * split.team, times * split.nanoseconds / split.team,
        split=split, hidden=hidden, cell=body, times=times, is_reversed=work.is_reversed,
        starts=work.starts, operands=operands, counters=counters, name="recurrence",
        flops=2 * work.inputs.size * units,
    )  # fmt: skip


def recurrences(plan: Plan, works: Sequence[Recurrence]) -> None:
    """Runs some that do not depend on each other, such as two directions. None is empty."""
    with plan.scope():
        with plan.together():
            steps = [_prepare(plan, work, ceil_div(plan.workers, len(works))) for work in works]
        with plan.together():
            for add_step in steps:
                add_step()
