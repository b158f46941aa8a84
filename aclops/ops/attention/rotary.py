"""Rotary position embeddings. Each turns the pairs (a, b) that two views of the last axis form."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import replace
from typing import Any, TypeAlias

from aclops.codegen.halves import narrow, widen
from aclops.codegen.value import Complex, Value
from aclops.codegen.vector import muladd
from aclops.core.dtypes import FLOATS, HALVES, UINT16, UINT32, DType, sized
from aclops.core.node import Node, Result
from aclops.core.plan import Plan
from aclops.core.view import View
from aclops.kernels.elementwise.map import map_elements
from aclops.kernels.iter.expression import Expression
from aclops.kernels.reduce import reduce_axes
from aclops.kernels.reduce.reducers import total
from aclops.ops.checks import check_expands, check_rank, check_shape, require, same_dtype
from aclops.ops.declare import Updated, operator
from aclops.ops.gradients import F, gradient
from aclops.ops.matmul import matmul
from aclops.ops.outputs import lower_converting

Turn: TypeAlias = Callable[..., tuple[Value, Value]]
MODES = "half", "interleave"
_HALF, _INTERLEAVE = range(2)
_LAYOUTS = {1: "BSND", 2: "SBND", 3: "BNSD", 4: "TND"}


def _pairs(view: View, mode: int) -> list[View]:
    last, half = view.ndim - 1, view.shape[-1] // 2
    if mode == _HALF:
        return [view.narrow(last, start, half) for start in (0, half)]
    return [view.narrow(last, start, half, 2) for start in (0, 1)]


def _turn(
    a: Value, b: Value, cos_a: Value, cos_b: Value, sin_a: Value, sin_b: Value
) -> tuple[Value, Value]:
    cos_a, cos_b, sin_a, sin_b = (angle.to(a.dtype) for angle in (cos_a, cos_b, sin_a, sin_b))
    return muladd(a, cos_a, -(b * sin_a)), muladd(b, cos_b, a * sin_b)


def _turn_back(
    a: Value, b: Value, cos_a: Value, cos_b: Value, sin_a: Value, sin_b: Value
) -> tuple[Value, Value]:
    return _turn(a, b, cos_a, cos_b, -sin_b, -sin_a)


def check_angles(x: View, cos: View, sin: View) -> None:
    require(
        x.ndim and x.shape[-1] % 2 == 0,
        f"{x.name} has shape {x.shape}, but its last axis must have an even length",
    )
    check_shape(sin, cos.shape)
    check_expands(cos, x.shape)
    require(
        cos.shape[-1:] == x.shape[-1:], f"cos {cos.shape} and {x.name} {x.shape} must end alike"
    )


def _check(x: View, cos: View, sin: View, mode: int) -> None:
    require(
        mode in (_HALF, _INTERLEAVE), f"mode is {mode}, but only 0 and 1 have a documented meaning"
    )
    same_dtype(x, cos, sin)
    check_angles(x, cos, sin)


def _joined(view: View) -> View | None:
    """Each pair of neighbours as one element, if the strides allow it."""
    *outer, last = view.strides
    if last != 1 or any(stride % 2 for stride in outer):
        return None
    dtype = UINT32 if view.dtype in HALVES else sized("c", 2 * view.dtype.size)
    shape, strides = (*view.shape[:-1], view.shape[-1] // 2), (*(n // 2 for n in outer), 1)
    return replace(view, dtype=dtype, shape=shape, strides=strides)


def _on_joined(turn: Turn, dtype: DType) -> Expression:
    def parts(pair: Value) -> list[Value]:
        if isinstance(pair, Complex):
            return [pair.real, pair.imag]
        return [widen(bits.to(UINT16), dtype) for bits in (pair, pair >> 16)]

    def expression(*pairs: Value) -> Value:
        a, b = turn(*(part for pair in pairs for part in parts(pair)))
        if dtype not in HALVES:
            return Complex(a, b)
        return narrow(a, dtype).to(UINT32) | narrow(b, dtype).to(UINT32) << 16

    return expression


def _rotate(plan: Plan, turn: Turn, mode: int, out: View, *sources: View) -> None:
    joined = list(filter(None, map(_joined, (out, *sources))))
    is_joined = len(joined) > len(sources) and all(view.dtype is out.dtype for view in sources)
    if mode == _INTERLEAVE and is_joined:  # saves gathering every other element
        map_elements(
            plan, _on_joined(turn, out.dtype), joined[:1], joined[1:], work=12, name="rotate"
        )
        return
    halves = [half for view in sources for half in _pairs(view, mode)]
    map_elements(plan, turn, _pairs(out, mode), halves, work=4, name="rotate")


def rotate(plan: Plan, mode: int, out: View, *sources: View) -> None:
    """`sources` are the input, the cosines and the sines."""
    _rotate(plan, _turn, mode, out, *sources)


def rotate_halves(plan: Plan, out: View, x: View, cos: View, sin: View, interleaved: bool) -> None:
    """With `interleaved`, the pairs are neighbours in `x`, which is not `out`."""
    sources = *_pairs(x, int(interleaved)), *_pairs(cos, _HALF), *_pairs(sin, _HALF)
    map_elements(plan, _turn, _pairs(out, _HALF), sources, work=4, name="rotate")


def _blend(x: Value, rotated: Value, cos: Value, sin: Value) -> Value:
    return muladd(x, cos, rotated * sin)


def _by_matrix(input: View, cos: View, sin: View, matrix: View) -> Node:
    check_shape(matrix, input.shape[-1:] * 2)
    same_dtype(input, matrix)

    def lower(plan: Plan, out: View) -> None:
        rotated = plan.scratch(input.shape, input.dtype.compute)
        lower_converting(plan, matmul(input, matrix), [rotated])
        map_elements(plan, _blend, [out], [input, rotated, cos, sin], work=2, name="rotate")

    return Node([Result(input.shape, input.dtype)], lower, in_place=[input], widens=True)


@operator(
    "RotaryPositionEmbedding(self, cos, sin, mode, out)",
    "RotaryPositionEmbeddingV2(self, cos, sin, mode, rotate?, out)",
    dtypes=FLOATS,
)
def rotary_position_embedding(
    input: View, cos: View, sin: View, mode: int = 0, *, rotate: View | None = None
) -> Node:
    """`input * cos + rot(input) * sin`, where `rot` makes (-b, a) of each pair (a, b).

    Mode 0 pairs the first half of the last axis with the second, and mode 1 pairs neighbours. Modes
    2 and 3 have no documented formula, and are refused. `cos` and `sin` broadcast on other axes.
    With a square matrix `rotate`, `rot(input)` is `input @ rotate` in either mode.
    """
    _check(input, cos, sin, mode)
    if rotate:
        return _by_matrix(input, cos, sin, rotate)

    def lower(plan: Plan, out: View) -> None:
        _rotate(plan, _turn, mode, out, input, cos, sin)

    return Node([Result(input.shape, input.dtype)], lower, in_place=[input])


@operator(
    "RotaryPositionEmbeddingGrad(grad_output, cos, sin, self=input?, mode, grad_input: Out, "
    "grad_cos: Out?, grad_sin: Out?)",
    dtypes=FLOATS,
    returns="grad_input, grad_cos, grad_sin",
)
def rotary_position_embedding_grad(
    grad_output: View, cos: View, sin: View, input: View | None = None, mode: int = 0
) -> Node:
    """The gradients of `rotary_position_embedding`.

    Without `input` there is only the first, and the other outputs are left alone.
    """
    _check(grad_output, cos, sin, mode)
    if input is None:
        return Node(
            [Result(grad_output.shape, grad_output.dtype), None, None],
            lambda plan, out, *_: _rotate(plan, _turn_back, mode, out, grad_output, cos, sin),
        )
    check_shape(grad_output, input.shape)
    same_dtype(input, grad_output)
    kept = (1,) * (input.ndim - cos.ndim) + cos.shape
    axes, summing = [axis for axis, n in enumerate(kept) if n == 1], total(input.dtype.compute)

    def lower(plan: Plan, to_input: View, to_cos: View, to_sin: View) -> None:
        _rotate(plan, _turn_back, mode, to_input, grad_output, cos, sin)
        (g, h), (a, b) = _pairs(grad_output, mode), _pairs(input, mode)
        first, second = _pairs(to_sin.expand(kept), mode)
        for out, factors, terms in (
            (to_cos.expand(kept), (grad_output, input), lambda x, y: x * y),
            (first, (g, b), lambda x, y: -(x * y)),
            (second, (h, a), lambda x, y: x * y),
        ):
            reduce_axes(plan, summing, [out], factors, axes, terms=terms, name="sum of products")

    return Node([Result(view.shape, view.dtype) for view in (input, cos, sin)], lower)


@operator("InterleaveRope(self, cos, sin, out)", dtypes=FLOATS)
def interleave_rope(input: View, cos: View, sin: View) -> Node:
    """Puts the even elements of each row before the odd ones, and turns the halves that result."""
    _check(input, cos, sin, _HALF)

    def lower(plan: Plan, out: View) -> None:
        rotate_halves(plan, out, input, cos, sin, interleaved=True)

    return Node([Result(input.shape, input.dtype)], lower, widens=True)


@operator(
    "ApplyRotaryPosEmb(queryRef=query, keyRef=key, cos, sin, layout)",
    "ApplyRotaryPosEmbV2(queryRef=query, keyRef=key, cos, sin, layout, rotary_mode)",
    dtypes=FLOATS,
    returns="",
)
def apply_rotary_pos_emb(
    query: Updated, key: Updated, cos: View, sin: View, layout: int = 1, rotary_mode: str = "half"
) -> Node:
    """Applies `rotary_position_embedding` to the query and to the key, in place.

    `rotary_mode` is "half" or "interleave", for its modes 0 and 1.
    `layout` is 1 for BSND or BSH, 2 for SBND, 3 for BNSD and 4 for TND. `cos` and `sin` broadcast
    to both tensors. If they have no axis for the heads, one is put where the layout has it. With
    BSH their last axis gives the size of a head.
    """
    require(layout in _LAYOUTS, f"layout is {layout}, but must be from 1 to 4")
    require(rotary_mode in MODES, f"rotary_mode is {rotary_mode!r}, but must be one of {MODES}")
    name = _LAYOUTS[layout]
    check_rank(cos, *range(len(name) - 1 - (layout == 1), len(name) + 1))
    check_shape(sin, cos.shape)
    size, heads = cos.shape[-1], name.index("N") - len(name) + 1
    if cos.ndim < len(name):
        cos, sin = (view.unsqueeze(view.ndim + heads) for view in (cos, sin))
    turned = []
    for view in (query, key):
        if layout == 1 and view.ndim == 3 and size and not view.shape[2] % size:
            view = view.split(2, view.shape[2] // size, size)
        check_rank(view, len(name))
        _check(view, cos, sin, _HALF)
        turned.append(view)

    def lower(plan: Plan) -> None:
        with plan.together():
            for view in turned:
                rotate(plan, MODES.index(rotary_mode), view, view, cos, sin)

    return Node([], lower)


def _gradients(
    g: Any, input: Any, cos: Any, sin: Any, mode: int, rotate: Any, wanted: Any
) -> dict[str, Any]:
    require(rotate is None, "rotary_position_embedding has no gradient rule with rotate")
    if wanted == {"input"}:
        return {"input": F.rotary_position_embedding_grad(g, cos, sin, None, mode)}
    found = F.rotary_position_embedding_grad(g, cos, sin, input, mode)
    return dict(zip(("input", "cos", "sin"), found, strict=True))


gradient(rotary_position_embedding, _gradients)
