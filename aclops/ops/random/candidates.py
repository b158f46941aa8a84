"""Negative classes for a sampled softmax."""

from __future__ import annotations

from aclops.codegen.math.exponential import expm1
from aclops.codegen.math.logarithm import log1p
from aclops.codegen.value import Value
from aclops.codegen.vector import where
from aclops.core.dtypes import FLOAT32, FLOAT64, INT32, INT64
from aclops.core.node import Node, Result
from aclops.core.plan import Plan
from aclops.core.view import View
from aclops.kernels.elementwise.map import map_elements
from aclops.kernels.iter.expression import Position, fail_where, integer
from aclops.kernels.random.candidates import draw_classes
from aclops.kernels.random.engine import State
from aclops.ops.checks import require
from aclops.ops.declare import Integer, operator

# Up to here, 53 random bits give every class its chance to within a few parts in a thousand.
_MOST_CLASSES = 1 << 40


@operator(
    "SampleCandidates(true_classes, num_sampled, range_max, unique, log_uniform, "
    "remove_accidental_hits, seed, offset, candidates: Out, true_expected_count: Out, "
    "sampled_expected_count: Out)",
    dtypes=(INT32, INT64),
    returns="candidates, true_expected_count, sampled_expected_count",
)
def sample_candidates(
    true_classes: View, num_sampled: int, range_max: int, unique: bool = False,
    log_uniform: bool = False, remove_accidental_hits: bool = False, *,
    seed: Integer, offset: Integer,
) -> Node:  # fmt: skip
    """Draws classes below `range_max`, and says how often each class is expected among them.

    With `log_uniform`, class k has the chance `log((k + 2) / (k + 1)) / log(range_max + 1)`.
    `unique` passes over repeats, and `remove_accidental_hits` over the true classes. For a class
    of chance p the count is `p * num_sampled`, or `1 - (1 - p)**n` if `unique` took n draws and
    passed over some. A negative true class is a fault. `range_max` is at most 2^40.
    """
    most = min(_MOST_CLASSES, int(true_classes.dtype.limits[1]) + 1)
    require(0 < range_max <= most, f"range_max is {range_max}, but must be from 1 to {most}")
    require(num_sampled > 0, f"num_sampled is {num_sampled}, but must be positive")
    require(
        not unique or num_sampled <= range_max,
        f"num_sampled is {num_sampled}, but must be at most range_max, {range_max}, if unique",
    )

    def expected(number: Value, tries: Value, wanted: Value, bound: Value) -> Value:
        fail_where(number < 0, number)
        span = bound.to(FLOAT64)
        p = log1p(1 / (number.to(FLOAT64) + 1)) / log1p(span) if log_uniform else 1 / span
        plain = p * wanted.to(FLOAT64)
        if not unique:
            return plain
        return where(tries == wanted, plain, -expm1(tries.to(FLOAT64) * log1p(-p)))

    def lower(plan: Plan, candidates: View, *counts: View) -> None:
        tries = draw_classes(
            plan, candidates, range_max, true_classes if remove_accidental_hits else None,
            State(seed, offset), log_uniform=log_uniform, unique=unique,
        )  # fmt: skip
        fault = f"{true_classes.name} has the value {{0}}, but must not be negative"
        numbers: list[View | Position] = [tries, integer(num_sampled), integer(range_max)]
        with plan.together():
            for out, classes in zip(counts, (true_classes, candidates), strict=True):
                map_elements(plan, expected, [out], [classes, *numbers], work=100, fault=fault)

    counts = [Result(shape, FLOAT32) for shape in (true_classes.shape, (num_sampled,))]
    return Node([Result((num_sampled,), true_classes.dtype), *counts], lower)
