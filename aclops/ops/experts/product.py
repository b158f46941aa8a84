"""The operands of a grouped product in any of its dtypes: their checks, and their epilogue."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import NamedTuple

from aclops.codegen.dsl import Value
from aclops.core.dtypes import (
    FLOAT32,
    FLOATS,
    HALVES,
    INT4,
    INT8,
    INT32,
    INT64,
    UINT8,
    UINT64,
    DType,
)  # fmt: skip
from aclops.core.node import Result
from aclops.core.plan import Plan
from aclops.core.view import Shape, View
from aclops.kernels.elementwise.copy import dense, dense_output
from aclops.kernels.elementwise.map import map_elements
from aclops.kernels.gemm.formats import GRANULE
from aclops.kernels.gemm.fractal import as_matrix
from aclops.kernels.grouped.product import alike, grouped_product
from aclops.kernels.grouped.schedule import Groups
from aclops.kernels.grouped.stacks import Stack, StackedWeights
from aclops.kernels.quant.codes import encode
from aclops.kernels.quant.scaled import plain_scale
from aclops.kernels.reduce import reduce_axes
from aclops.kernels.reduce.reducers import total
from aclops.ops.checks import check_dtype, check_rank, check_shape, require, same_dtype
from aclops.ops.experts.arguments import SINGLES, check_choice, refuse

WEIGHTS = (*FLOATS, INT8, INT4, INT32)
SCALES = (*SINGLES, INT64, UINT64)
_VALUES = {INT4: 2, INT32: 8}  # in an element


class Factors(NamedTuple):
    """Each is one tensor for all the groups, or a list with one for each, or empty."""

    bias: Sequence[View] = ()
    scale: Sequence[View] = ()
    offset: Sequence[View] = ()
    antiquant_scale: Sequence[View] = ()
    antiquant_offset: Sequence[View] = ()
    per_token_scale: Sequence[View] = ()


def groups_of(group_list: View, group_list_type: int, *, cuts_depth: bool = False) -> Groups:
    check_choice("group_list_type", group_list_type, 0, 1)
    check_rank(group_list, 1)
    require(group_list.size, f"{group_list.name} is empty, but must have an entry for each group")
    return Groups(group_list, group_list_type == 1, cuts_depth)


def _as_nibbles(stack: Stack, axis: int) -> Stack:
    """For INT32 that is contiguous on the axis."""

    def viewed(view: View) -> View:
        parts = view.move(axis, 2).reinterpret(UINT8)
        shape, strides = (*parts.shape[:2], 4 * parts.shape[2]), (*parts.strides[:2], 1)
        return parts.strided(shape, strides).reinterpret(INT4).move(2, axis)

    return [viewed(view) for view in stack]


class Product:
    """x (..., K) times the weights of its groups."""

    def __init__(
        self, x: View, weight: Sequence[View], groups: Groups, factors: Factors, *,
        transposed: bool = False,
    ) -> None:  # fmt: skip
        require(x.ndim, f"{x.name} has rank 0, but must have rank 1 or more")
        self.x, self.groups, self._factors = x, groups, factors
        self.rows, self._depth = math.prod(x.shape[:-1]), x.shape[-1]
        self._read_weights(weight, transposed)
        self._is_whole = x.dtype is INT8 and self._values == 1  # its sums are int32
        self._stacks = {k: self._stack(v) for k, v in factors._asdict().items() if "token" not in k}
        self._check_factors()
        self.group = self._group_size()

    def _read_weights(self, weight: Sequence[View], transposed: bool) -> None:
        x, count = self.x, self.groups.number
        pairs = [as_matrix(view, transposed=transposed) for view in weight]
        (first, self._strips), self._is_stacked = pairs[0], pairs[0][0].ndim == 3
        check_rank(first, *([2] if self.groups.cuts_depth or len(pairs) > 1 else [2, 3]))
        same_dtype(*weight)
        for view, strips in pairs:
            check_shape(view, first.shape)
            require(strips == self._strips, f"{view.name} must have the format of {first.name}")
        found = first.shape[0] if self._is_stacked else len(pairs)
        wanted = 1 if self.groups.cuts_depth else count
        require(found == wanted, f"the weights are {found} matrices, but must be {wanted}")
        self._weights = [view if self._is_stacked else view.unsqueeze(0) for view, _ in pairs]
        (depth, columns), self._values = first.shape[-2:], _VALUES.get(first.dtype, 1)
        is_down = first.strides[-2] == 1 != first.strides[-1]
        is_down = depth != self._depth if self._values > 1 else is_down
        self._is_down = self._strips.axis == -2 if self._strips else is_down
        require(
            depth * (self._values if self._is_down else 1) == self._depth,
            f"{x.name} {x.shape} and {first.name} {first.shape} cannot be multiplied",
        )
        self.columns = columns * (1 if self._is_down else self._values)
        if first.dtype.is_float or self.groups.cuts_depth:
            same_dtype(x, first)
        require(not (self._strips and self.groups.cuts_depth), "group_type 2 takes no FRACTAL_NZ")

    def _stack(self, views: Sequence[View]) -> Stack:
        """Each as (groups, rows, N)."""
        count = self.groups.number
        is_stacked = len(views) == 1 and (self._is_stacked or count > 1)
        stack = []
        for view in views:
            same_dtype(views[0], view)
            check_shape(view, views[0].shape)
            whole = view if is_stacked else view.unsqueeze(0)
            require(
                whole.ndim in (2, 3) and whole.shape[0] * len(views) == count
                and whole.shape[-1] in (1, self.columns),
                f"{view.name} has shape {view.shape}, but there must be {self.columns} columns for "
                f"each of {count} groups",
            )  # fmt: skip
            stack.append(whole.unsqueeze(1) if whole.ndim == 2 else whole)
        return [view.expand((*view.shape[:2], self.columns)) for view in stack]

    def _check_factors(self) -> None:
        x, (bias, scale, offset, antiquant_scale, antiquant_offset, tokens) = self.x, self._factors
        weight = self._weights[0]
        if x.dtype.is_float:
            refuse(" unless x is INT8", *scale, *offset, *tokens)
        if weight.dtype.is_float or x.dtype is INT8:
            refuse(" unless only the weights are integers", *antiquant_scale, *antiquant_offset)
        else:
            require(antiquant_scale, f"{weight.name} is quantised, so antiquant_scale must be set")
        if self._is_whole:
            refuse(" for INT8 weights: its meaning is not documented", *offset)
            refuse(" without a scale", *([] if scale else tokens))
        elif x.dtype is INT8:
            require(scale, f"{weight.name} has 4 bits, so scale must be set")
        for view in bias:
            allowed = (INT32, *(SINGLES if scale else ())) if self._is_whole else FLOATS
            check_dtype(view.name, view.dtype, allowed)
        require(len(tokens) <= 1, f"per_token_scale has {len(tokens)} tensors, but x has one")
        for view in tokens:
            check_shape(view, (self.rows, 1) if view.ndim == 2 else (self.rows,))

    def _group_size(self) -> int:
        """The steps of the depth that share a scale of the weights, or 0 for all."""
        stacks, depth = self._stacks, self._depth
        scales = () if self._is_whole else stacks["antiquant_scale"] or stacks["scale"]
        count = scales[0].shape[1] if scales else 1
        for name, stack in stacks.items():
            wanted = count if stack is scales or name == "antiquant_offset" else 1
            for view in stack[:1]:
                rows = view.shape[1]
                require(rows == wanted, f"{name} has {rows} rows for a group, not {wanted}")
        unit = GRANULE if self._strips else 2 if self._is_down and self._values > 1 else 1
        require(
            count == 1 or (count and depth and depth % (count * unit) == 0),
            f"the scales cut K = {depth} into {count} parts, which must be multiples of {unit}",
        )
        return 0 if count == 1 else depth // count

    def result(self, shape: Shape, dtype: DType | None = None) -> Result:
        """For the dtype that the caller asks for."""
        allowed: tuple[DType, ...]
        if self.x.dtype.is_float:
            allowed = (self.x.dtype, FLOAT32) if self.x.dtype in HALVES else (self.x.dtype,)
        elif not self._factors.scale:
            allowed = (INT32,)
        else:
            given = self._factors.scale[0].dtype
            usual = given if given.is_float else INT8 if self._is_whole else FLOAT32
            allowed = (usual, *(d for d in (*SINGLES, *[INT8] * self._is_whole) if d is not usual))
        check_dtype("the output", dtype or allowed[0], allowed)
        return Result(shape, dtype or allowed[0], accepts=allowed)

    def _stacked_weights(self, plan: Plan, stacks: dict[str, Stack]) -> StackedWeights:
        axis, strips = 1 if self._is_down else 2, self._strips
        data = self._weights if strips else alike(plan, self._weights, axis)
        if data[0].dtype is INT32:
            data, strips = (
                _as_nibbles(data, axis),
                strips and strips._replace(width=4 * strips.width),
            )
        scales = () if self._is_whole else stacks["antiquant_scale"] or stacks["scale"]
        offsets = stacks["antiquant_offset"]
        return StackedWeights(data, self._is_down, strips, scales, offsets, self.group)

    def lower(self, plan: Plan, out: View) -> None:
        """The output has any shape with the product's elements in order."""
        x, stacks, shape = self.x, dict(self._stacks), (self.rows, self._depth)
        with plan.together():
            stacks["scale"] = [plain_scale(plan, view) for view in stacks["scale"]]
        x = (x if x.can_reshape(shape) else dense(plan, x)).reshape(shape)
        # The epilogue's steps in their order, each with its sources.
        steps, bias = list[tuple[str, Sequence[Stack]]](), stacks["bias"]
        tokens = [view.reshape((1, self.rows, 1)) for view in self._factors.per_token_scale]
        if self._is_whole:
            is_early = bool(bias) and bias[0].dtype is INT32
            steps += [("add", [bias])] * is_early
            steps += [("scale", [stacks["scale"]]), ("scale", [tokens])]
            steps += [("add", [bias])] * (not is_early)
        else:
            steps.append(("add", [bias]))
            if stacks["offset"]:
                sums = plan.scratch((1, self.rows, 1), INT32)
                reduce_axes(plan, total(INT32), [sums.reshape((self.rows,))], [x], (1,))
                steps.append(("add product", [stacks["offset"], [sums]]))
            steps.append(("scale", [tokens]))
            if x.dtype is INT8:  # the bias is meant to make up for the 8
                source, x = x, plan.scratch(shape, FLOAT32)
                map_elements(plan, lambda v: v.to(FLOAT32) - 8, [x], [source], name="widen x")
        steps = [(kind, sources) for kind, sources in steps if sources[0]]
        kinds, rounds = [kind for kind, _ in steps], out.dtype is INT8

        def finish(value: Value, *sources: Value) -> Value:
            given = iter(sources)
            for kind in kinds:
                if kind == "scale":
                    value = value.to(FLOAT32) * next(given)
                elif kind == "add":
                    value += next(given).to(value.dtype)
                else:
                    value += next(given).to(FLOAT32) * next(given).to(FLOAT32)
            return encode(value, INT8) if rounds else value

        count = self.groups.number if self.groups.cuts_depth else 1
        with dense_output(plan, out) as target:
            grouped_product(
                plan, target.reshape((count, self.rows, self.columns)), x,
                self._stacked_weights(plan, stacks), self.groups, finish,
                [source for _, sources in steps for source in sources],
            )  # fmt: skip
