"""The RNN-T forward-backward algorithm, a vector along each antidiagonal: for `rnnt_loss`.

From node (t, u) a blank leads to (t + 1, u) and a label to (t, u + 1). A sample has one plane for
each of the two moves, in which node (t, u) is in row t + u and column u.
"""

from __future__ import annotations

import math

from aclops.codegen.dsl import (
    DType, In, Out, Plan, Value, View, iota, lanes_of, loop, maximum, round_up, traced_kernel, when,
    where,
)  # fmt: skip
from aclops.codegen.math.exponential import exp_negative
from aclops.codegen.math.logarithm import log1p
from aclops.kernels.elementwise.copy import copy
from aclops.kernels.loss.ctc import fill


def _either(a: Value, b: Value) -> tuple[Value, Value, Value]:
    """The log of the sum of two probabilities, from their logs, and the share of each."""
    top = maximum(a, b)
    is_possible = top != -math.inf
    ratio = where(is_possible, exp_negative(-abs(a - b)), 0)
    most = where(is_possible, 1 / (1 + ratio), 0)
    shares = where(a < b, ratio * most, most), where(a < b, most, ratio * most)
    return top + log1p(ratio), *shares


@traced_kernel
def rnnt_forward_backward(
    begin: Value, end: Value, frames: In, counts: In, planes: Out, rows: Value, pitch: Value,
    beta: Out, losses: Out,
) -> None:  # fmt: skip
    lanes = lanes_of(planes.dtype)
    for sample in loop(begin, end):
        blanks, labels = (planes + (2 * sample + k) * rows * pitch for k in (0, 1))
        last = frames[sample] + counts[sample] - 1
        fill(beta, pitch + lanes, -math.inf)
        # Backwards, each move gets its probability given that the path reaches its node.
        for turn in loop(0, rows):
            row = rows - 1 - turn
            with when(row == last):
                beta[counts[sample]] = 0
            for u in loop(0, pitch, lanes):
                moves = [plane + (row * pitch + u) for plane in (blanks, labels)]
                ways = (m.load(lanes) + (beta + (u + k)).load(lanes) for k, m in enumerate(moves))
                for place, value in zip((beta + u, *moves), _either(*ways), strict=True):
                    place.store(value)
        losses[sample] = -beta[0]
        # Forwards, it is scaled by the probability of that node.
        for row in loop(1, last + 1):
            for u in loop(0, pitch, lanes):
                above = (row - 1) * pitch + u
                by_label = where(iota(lanes) + u > 0, (labels + (above - 1)).load(lanes), 0)
                reached = (blanks + above).load(lanes) + by_label
                for move in (blanks + (above + pitch), labels + (above + pitch)):
                    move.store(move.load(lanes) * reached)


class Lattice:
    """`blanks` and `labels` are (samples, frames, nodes), and start out impossible.

    They take the log-probability of each move. `solve` replaces it with the probability that the
    path makes that move.
    """

    def __init__(self, plan: Plan, samples: int, frames: int, nodes: int, dtype: DType) -> None:
        rows, pitch = frames + nodes - 1, round_up(nodes, lanes_of(dtype))
        self._plan, self._planes = plan, plan.scratch((samples, 2, rows, pitch), dtype)
        copy(plan, self._planes, plan.constant(-math.inf, dtype), "clear lattice")
        layout = (samples, frames, nodes), (2 * rows * pitch, pitch, pitch + 1)
        self.blanks, self.labels = (self._planes.select(1, k).strided(*layout) for k in (0, 1))

    def solve(self, losses: View, frames: View, counts: View) -> None:
        """The views are contiguous. Each sample has a frame, and fewer labels than nodes."""
        (samples, _, rows, pitch), dtype = self._planes.shape, losses.dtype
        beta = self._plan.scratch((pitch + lanes_of(dtype),), dtype, per_worker=True)
        self._plan.launch(
            rnnt_forward_backward, samples, rows * (40 + 2 * pitch), frames=frames, counts=counts,
            planes=self._planes, rows=rows, pitch=pitch, beta=beta, losses=losses,
        )  # fmt: skip
