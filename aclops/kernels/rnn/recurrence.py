"""A recurrence over time as one step, whatever the length of the sequence.

At each time the hidden state is multiplied by a matrix, and an expression, the cell, turns the
gates into the next state. Rows of the batch do not depend on each other, so each block of them is
a *chain* that runs by itself. Where chains are few, a team of threads shares one: at each time they
claim blocks of the hidden units, and wait only for blocks that are claimed. So a thread that comes
late or never holds up nobody.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

from aclops.codegen.dsl import (
    INT64, UINT8, Plan, Value, View, address_of, ceil_div, lanes_of, report, round_up, stack,
)  # fmt: skip
from aclops.codegen.legacy import Addresses, In, Out, kernel
from aclops.codegen.pool import changes_soon
from aclops.codegen.system import atomic_add, atomic_load, atomic_replace
from aclops.codegen.traced import call
from aclops.kernels.elementwise.copy import copy, dense, zero
from aclops.kernels.elementwise.map import map_tile
from aclops.kernels.gemm.blocking import even_share
from aclops.kernels.gemm.gemv import dots_routine
from aclops.kernels.gemm.panels import packed_columns
from aclops.kernels.gemm.ukernel import CYCLE_NANOSECONDS, best_tile
from aclops.kernels.iter.expression import Expression

_MAX_CURSOR_WORDS = 96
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
    (time, batch, gates * units) and each output (time, batch, units). No last axis has gaps.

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


@kernel
def recur(
    begin: int, end: int, addresses: In, strides: In, gates: int, operands: int, h: Out,
    h_pitch: int, w: In, w_gate: int, w_unit: int, w_pitch: int, bias: In, starts: In,
    is_packed: int, is_reversed: int, times: int, rows: int, units: int, block_rows: int,
    block_units: int, tile: int, team: int, counters: Out, multiply: int, cell: int, size: int,
    sums: Out, pitch: int, fault: In,
) -> None:  # fmt: skip
    """Each operand of the cell has strides for the time, its parity, the row and the unit.

    `h` is two copies of the hidden state: one is read while the other is written.
    """
    cursors, blocks = stack(_MAX_CURSOR_WORDS, INT64), -(-units // block_units)
    for item in range(begin, end):
        top, own = item // team * block_rows, item % team * blocks // team
        done = counters + item // team * (blocks + 1) * _LINE_WORDS
        for step in range(atomic_load(done) // blocks, times):
            time = times - 1 - step if is_reversed else step
            place, height = time, min(block_rows, rows - top)
            if is_packed:
                place, height = starts[time], min(height, starts[time + 1] - starts[time] - top)
            state, finished = h + ((step & 1) * rows + top) * h_pitch, 0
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
                    for j in range(0, width, tile):
                        call(
                            multiply, sums + (gate * block_rows * pitch + j * size), pitch,
                            bias + (gate * units + left + j) * size, 0, state, h_pitch, size,
                            w + (gate * w_gate + (left + j) * w_unit), w_pitch,
                            height, min(tile, width - j), units, 0, 0,
                        )  # fmt: skip
                for k in range(operands):
                    cursor, steps = cursors + 3 * k, strides + 4 * k
                    cursor[0] = addresses[k] + place * steps[0] + (step & 1) * steps[1]
                    cursor[0] += top * steps[2] + left * steps[3]
                    cursor[1], cursor[2] = steps[2], steps[3]
                    if gates <= k < 2 * gates:
                        cursor[0] = address_of(sums) + (k - gates) * block_rows * pitch
                        cursor[1] = pitch
                call(cell, cursors, height, width, fault)
            seen = atomic_add(done, finished) + finished
            while seen < (step + 1) * blocks:
                changes_soon(done, seen)
                seen = atomic_load(done)


@kernel
def list_starts(
    begin: int, end: int, starts: Out, sizes: In, times: int, batch: int, rows: int,
    bad_size: In, bad_sum: In,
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
    plan.step(
        list_starts, 1, sizes.size, starts, dense(plan, sizes), sizes.size, batch, rows,
        plan.fault(f"{sizes.name}[{{0}}] is {{1}}, but must be from 1 to {batch} and not rise"),
        plan.fault(f"{sizes.name} add up to {{0}}, but the input has {rows} rows"),
    )  # fmt: skip
    return starts


class _Split(NamedTuple):
    rows: int
    units: int
    team: int
    nanoseconds: float  # of a chain at one time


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
    return _Split(height, round_up(ceil_div(units, blocks), unit), team, cost)


def _prepare(plan: Plan, work: Recurrence, workers: int) -> tuple[int, float, list[object]]:
    """Adds steps that do not depend on each other, and gives what the main step takes."""
    state, (times, _, width) = work.states[0], work.inputs.shape
    (rows, units), dtype, size = state.shape, state.dtype, state.dtype.size
    gates, lanes = width // units, lanes_of(dtype)
    is_packed = rows >= _PACKED_ROWS and rows * times >= _PACKED_USES
    tile = best_tile(_split(work, workers, 1).rows, units, dtype)
    split = _split(work, workers, tile.columns if is_packed else 2 * lanes)
    if is_packed:
        w = packed_columns(plan, work.weight.split(0, gates, units), tile.columns)
        layout = w.strides[0] * size, units * size, tile.columns * size
        multiply = tile.routines(tile.columns)[0]
    else:
        w = work.weight if work.weight.strides[1] == 1 else dense(plan, work.weight)
        line = w.strides[0] * w.dtype.size
        layout, multiply = (units * line, line, line), dots_routine(split.rows, w.dtype)

    # Whole tiles read past the last bias.
    bias, nothing = plan.scratch((width + tile.columns,), dtype), plan.constant(0, dtype)
    copy(plan, bias.narrow(0, 0, width), work.bias or nothing, "pack bias")
    h_pitch, pitch = (round_up(n * size, 64) | 64 for n in (units, split.units))
    h = plan.scratch((2, rows, h_pitch // size), dtype).narrow(2, 0, units)
    copy(plan, h, state, "pack state")
    chains, blocks = ceil_div(rows, split.rows), ceil_div(units, split.units)
    counters = plan.scratch((chains * (blocks + 1) * _LINE_WORDS,), INT64)
    zero(plan, counters)

    def timed(view: View) -> tuple[View, list[int]]:
        time, row = view.strides[0] * (view.ndim == 3), view.strides[-2]
        return view, [n * view.dtype.size for n in (time, 0, row, 1)]

    sources = [timed(work.inputs.narrow(2, gate * units, units)) for gate in range(gates)]
    sources += [timed(view) for view in (*[state] * gates, *work.states)]
    targets = [(h.select(0, 1), [0, -rows * h_pitch, h_pitch, size])]
    targets += [timed(view) for view in (*work.states, *work.outputs)]
    cell = work.cell

    def step(*values: Value) -> tuple[Value, ...]:
        results = cell(*values)
        assert isinstance(results, tuple)
        return results[0], *results

    body = map_tile(
        expression=step, sources=[(view.dtype, False) for view, _ in sources],
        outputs=[view.dtype for view, _ in targets], lanes=lanes, stream=False, span=2 * lanes,
    )  # fmt: skip
    return chains * split.team, times * split.nanoseconds / split.team, [
        Addresses(*([view for view, _ in side] for side in (sources, targets))),
        [word for _, words in sources + targets for word in words], gates,
        len(sources + targets), h.as_bytes(), h_pitch, w.as_bytes(), *layout, bias.as_bytes(),
        work.starts or counters, bool(work.starts), work.is_reversed, times, rows, units,
        split.rows, split.units, tile.columns if is_packed else split.units, split.team, counters,
        multiply, body, size, plan.scratch((gates * split.rows * pitch,), UINT8, per_worker=True),
        pitch, plan.fault(""),
    ]  # fmt: skip


def recurrences(plan: Plan, works: Sequence[Recurrence]) -> None:
    """Runs some that do not depend on each other, such as two directions. None is empty."""
    with plan.scope():
        with plan.together():
            steps = [_prepare(plan, work, ceil_div(plan.workers, len(works))) for work in works]
        with plan.together():
            for work, (items, cost, arguments) in zip(works, steps, strict=True):
                flops = 2 * work.inputs.size * work.states[0].shape[1]
                plan.step(recur, items, cost, *arguments, name="recurrence", flops=flops)
