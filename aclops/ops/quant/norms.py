"""RMS norm over the axes that `gamma` covers, fused with the quantisation of its result.

Nothing is rounded on the way, not even a sum that is also stored.
"""

from __future__ import annotations

import math
from collections.abc import Callable
from contextlib import ExitStack
from dataclasses import replace

from aclops.codegen.value import Value
from aclops.codegen.vector import sqrt
from aclops.core.dtypes import FLOAT32, FLOAT64, INT8
from aclops.core.node import Node, Result
from aclops.core.plan import Plan
from aclops.core.view import Shape, View
from aclops.kernels.elementwise.copy import dense, dense_output
from aclops.kernels.quant.codes import coded_output, encode
from aclops.kernels.quant.dynamic import Quantiser, smoothed
from aclops.kernels.quant.rows import Named, Row, each_row
from aclops.kernels.reduce.reducers import total
from aclops.ops.checks import axis_of, check_shape, require, same_dtype
from aclops.ops.declare import Bools, Code, Real, operator
from aclops.ops.quant.arguments import OFFSETS, VALUES, along, factor, has_rows, quantised
from aclops.ops.quant.blocks import mx_of

_SUM = total(FLOAT32)


def _normalised(row: Row) -> Callable[[], Value]:
    """Makes the first pass. Gives the function that later ones read the result with."""

    def square() -> tuple[Value]:
        row["kept"] = x = row["x"] + row["x2"] if "x2" in row else row["x"]
        if "sum" in row:
            row["sum"] = x
        return (x * x,)

    (squares,) = row.sweep(square, _SUM)
    mean = squares.to(FLOAT64) / row.columns.to(FLOAT64)
    rstd = (1 / sqrt(mean + row["epsilon"].to(FLOAT64))).to(FLOAT32)
    if "rstd" in row:
        row["rstd"] = rstd

    def value() -> Value:
        scaled = row["kept"] * rstd * row["gamma"]
        return scaled + row["beta"] if "beta" in row else scaled

    return value


class _Norm:
    """Its checked inputs. `vectors` are further ones, with a value for each column."""

    def __init__(
        self, x: View, x2: View | None, gamma: View, beta: View | None, epsilon: View,
        **vectors: View | None,
    ) -> None:  # fmt: skip
        has_rows(x)
        if x2:
            check_shape(x2, x.shape)
            same_dtype(x, x2)
        self.x, self.sum = x, Result(x.shape, x.dtype)
        self.axes = 1 if gamma.size in (1, x.shape[-1]) else gamma.ndim
        self.inputs = {"x": x, "x2": x2, "epsilon": epsilon}
        for name, view in (vectors | {"gamma": gamma, "beta": beta}).items():
            if view and self.axes > 1 and view.size > 1:
                check_shape(view, x.shape[-self.axes :])
            self.inputs[name] = view if self.axes > 1 else view and along(view, x.shape[-1])

    def rstd(self, is_wanted: bool) -> Result | None:
        return factor((*self.x.shape[: -self.axes], *[1] * self.axes)) if is_wanted else None

    def _merged(self, shape: Shape) -> Shape:
        return (*shape[: -self.axes], math.prod(shape[-self.axes :]))

    def run(
        self, plan: Plan, program: Callable[[Row], None], codes: Named, rstd: View | None = None,
        **outputs: View | None,
    ) -> None:  # fmt: skip
        inputs = dict(self.inputs)
        with ExitStack() as staging:
            for name, view in codes.items():
                outputs[name] = view and staging.enter_context(coded_output(plan, view))
            if self.axes > 1:
                for name, view in inputs.items():
                    inputs[name] = view and dense(plan, view).reshape(self._merged(view.shape))
                for name, view in outputs.items():
                    view = view and staging.enter_context(dense_output(plan, view))
                    outputs[name] = view and view.reshape(self._merged(view.shape))
            outputs["rstd"] = rstd and rstd.reshape(self.x.shape[: -self.axes])
            each_row(
                plan, program, self._merged(self.x.shape), inputs, outputs,
                work=15 + 15 * len(codes), name="RMS norm, quantise",
            )  # fmt: skip


def _static(dtype: Code, *, divides: bool) -> Callable[[Row], None]:
    def program(row: Row) -> None:
        value = _normalised(row)

        def store() -> None:
            x = value()
            for k in filter(lambda k: f"y{k}" in row, "12"):
                level = x / row[f"scale{k}"] if divides else x * row[f"scale{k}"]
                level = level + row.real(f"offset{k}") if f"offset{k}" in row else level
                row[f"y{k}"] = encode(level, dtype)

        row.sweep(store)

    return program


def _unquantised(row: Row) -> None:
    value = _normalised(row)

    def store() -> None:
        row["y"] = x = value()
        if "narrow" in row:
            row["narrow"] = x

    row.sweep(store)


@operator(
    "RmsNormQuant(x, gamma, beta, scale, offset, epsilon, y=dst_type: Out)",
    "RmsNormQuantV3(x, gamma, scale, offset?, beta?, epsilon, div_mode, output_rstd, "
    "y=dst_type: Out, rstd: Out?)",
    dtypes=VALUES, others={"offset": OFFSETS}, returns="y, rstd",
)  # fmt: skip
def rms_norm_quant(
    x: View, gamma: View, scale: View, offset: View | None = None, beta: View | None = None,
    epsilon: Real = 1e-6, div_mode: bool = True, output_rstd: bool = False,
    dst_type: Code | None = None,
) -> Node:  # fmt: skip
    """Rounds `(rms_norm(x) * gamma + beta) / scale + offset` to a format of `dynamic_quant`.

    Without `div_mode` the scale multiplies.
    """
    norm = _Norm(x, None, gamma, beta, epsilon, scale1=scale, offset1=offset)
    program = _static(dtype := dst_type or INT8, divides=div_mode)

    def lower(plan: Plan, y: View, rstd: View | None) -> None:
        norm.run(plan, program, {"y1": y}, rstd)

    return Node([quantised(x.shape, dtype), norm.rstd(output_rstd)], lower)


_STATIC = "x1, x2, gamma, scales1, scales2?, zero_points1?, zero_points2?"
_TWO = "axis, epsilon, div_mode, y1=dst_type: Out, y2: Out?, x_out: Out"


@operator(
    f"AddRmsNormQuant({_STATIC}, {_TWO})",
    f"AddRmsNormQuantV2({_STATIC}, beta?, {_TWO}, rms_norm_out: UnusedOut)",
    dtypes=VALUES, others={"zero_points1": OFFSETS, "zero_points2": OFFSETS},
    returns="y1, y2, x_out",
)  # fmt: skip
def add_rms_norm_quant(
    x1: View, x2: View, gamma: View, scales1: View, zero_points1: View | None = None,
    beta: View | None = None, scales2: View | None = None, zero_points2: View | None = None,
    axis: int = -1, epsilon: Real = 1e-6, div_mode: bool = True, dst_type: Code | None = None,
) -> Node:  # fmt: skip
    """`rms_norm_quant` of `x1 + x2`, and that sum. With `scales2` it is quantised a second time."""
    factors = {
        "scale1": scales1,
        "offset1": zero_points1,
        "scale2": scales2,
        "offset2": zero_points2,
    }
    norm = _Norm(x1, x2, gamma, beta, epsilon, **factors)
    require(axis_of(axis, x1.ndim, "axis") == x1.ndim - 1, f"axis is {axis}, but must be the last")
    require(scales2 or not zero_points2, "zero_points2 is set, so it needs scales2")
    program, y = _static(dtype := dst_type or INT8, divides=div_mode), quantised(x1.shape, dtype)

    def lower(plan: Plan, y1: View, y2: View | None, x_out: View) -> None:
        norm.run(plan, program, {"y1": y1, "y2": y2}, sum=x_out)

    return Node([y, y if scales2 else None, norm.sum], lower, converts=True)


@operator(
    "AddRmsNormDynamicQuantV2(x1, x2, gamma, smooth_scale1?, smooth_scale2?, beta?, epsilon, "
    "output_mask?, y1=dst_type: Out, y2: Out?, x_out: Out, scale1: Out?, scale2: Out?)",
    dtypes=VALUES, returns="y1, y2, x_out, scale1, scale2",
)  # fmt: skip
def add_rms_norm_dynamic_quant(
    x1: View, x2: View, gamma: View, smooth_scale1: View | None = None,
    smooth_scale2: View | None = None, beta: View | None = None, epsilon: Real = 1e-6,
    output_mask: Bools | None = None, dst_type: Code | None = None,
) -> Node:  # fmt: skip
    """`dynamic_quant` of `rms_norm(x1 + x2) * gamma + beta`, with each smoothing, and that sum.

    `output_mask` says which of the two are wanted. By default that is the first, and the second
    if both smoothings are given.
    """
    norm = _Norm(x1, x2, gamma, beta, epsilon, smooth1=smooth_scale1, smooth2=smooth_scale2)
    require(norm.axes == 1, f"gamma has shape {gamma.shape}, but must be a vector")
    mask = output_mask or (True, bool(smooth_scale1 and smooth_scale2))
    require(len(mask) == 2 and any(mask), f"output_mask is {mask}, but must ask for one of two")
    quantiser = Quantiser(dst_type or INT8)

    def program(row: Row) -> None:
        value = _normalised(row)
        for k in filter(lambda k: f"y{k}" in row, "12"):

            def smooth(name: str = f"smooth{k}") -> Value:
                return smoothed(row, value(), name)

            (row[f"scale{k}"],) = quantiser.quantise(row, smooth, f"y{k}")

    def lower(plan: Plan, y1: View | None, y2: View | None, x_out: View, *scales: View) -> None:
        norm.run(plan, program, {"y1": y1, "y2": y2}, sum=x_out, scale1=scales[0], scale2=scales[1])

    codes = [quantised(x1.shape, quantiser.dtype) if wanted else None for wanted in mask]
    scales = [factor(x1.shape[:-1]) if wanted else None for wanted in mask]
    return Node([*codes, norm.sum, *scales], lower, converts=True)


@operator(
    "AddRmsNormCast(x1, x2, gamma, epsilon, y1: Out, y2: Out, rstd: Out, x_out: Out)",
    dtypes=VALUES, returns="y1, y2, rstd, x_out",
)  # fmt: skip
def add_rms_norm_cast(x1: View, x2: View, gamma: View, epsilon: Real = 1e-6) -> Node:
    """`add_rms_norm`, with its result as FLOAT and as the inputs are."""
    norm = _Norm(x1, x2, gamma, None, epsilon)

    def lower(plan: Plan, y1: View, y2: View, rstd: View, x_out: View) -> None:
        norm.run(plan, _unquantised, {}, rstd, y=y1, narrow=y2, sum=x_out)

    return Node([factor(x1.shape), norm.sum, norm.rstd(True), norm.sum], lower, converts=True)


def _then_mx(
    norm: _Norm, scale_alg: int, round_mode: str, dst_type: Code | None, output_rstd: bool
) -> Node:
    """With the results y, mxscale, rstd, and the sum."""
    results, quantise = mx_of(norm.x.shape, -1, round_mode, dst_type, scale_alg)

    def lower(
        plan: Plan, y: View, scale: View, rstd: View | None, x_out: View | None = None
    ) -> None:
        values = plan.scratch(norm.x.shape, FLOAT32)
        norm.run(plan, _unquantised, {}, rstd, y=values, sum=x_out)
        quantise(plan, y, scale, values)

    return Node([*results, norm.rstd(output_rstd)], lower, converts=True)


_MX = "gamma, beta?, epsilon, scale_alg, round_mode, dst_type, output_rstd, y: Out"


@operator(
    f"RmsNormDynamicMxQuant(x, {_MX}, mxscale: Out, rstd: Out?)",
    dtypes=VALUES, returns="y, mxscale, rstd",
)  # fmt: skip
def rms_norm_dynamic_mx_quant(
    x: View, gamma: View, beta: View | None = None, epsilon: Real = 1e-6, scale_alg: int = 0,
    round_mode: str = "rint", dst_type: Code | None = None, output_rstd: bool = False,
) -> Node:  # fmt: skip
    """`dynamic_mx_quant` of `rms_norm(x) * gamma + beta`."""
    norm = _Norm(x, None, gamma, beta, epsilon)
    return _then_mx(norm, scale_alg, round_mode, dst_type, output_rstd)


@operator(
    f"AddRmsNormDynamicMxQuant(x1, x2, {_MX}, x_out: Out, mxscale: Out, rstd: Out?)",
    dtypes=VALUES, returns="y, x_out, mxscale, rstd",
)  # fmt: skip
def add_rms_norm_dynamic_mx_quant(
    x1: View, x2: View, gamma: View, beta: View | None = None, epsilon: Real = 1e-6,
    scale_alg: int = 0, round_mode: str = "rint", dst_type: Code | None = None,
    output_rstd: bool = False,
) -> Node:  # fmt: skip
    """`rms_norm_dynamic_mx_quant` of `x1 + x2`, and that sum."""
    norm = _Norm(x1, x2, gamma, beta, epsilon)
    node = _then_mx(norm, scale_alg, round_mode, dst_type, output_rstd)

    def lower(plan: Plan, y: View, x_out: View, scale: View, rstd: View | None) -> None:
        node.lower(plan, y, scale, rstd, x_out)

    return replace(node, results=[node.results[0], norm.sum, *node.results[1:]], lower=lower)
