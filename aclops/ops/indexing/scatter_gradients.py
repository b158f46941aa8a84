"""The gradients of the operators that scatter single elements."""

from __future__ import annotations

from typing import Any

from aclops.ops.checks import require
from aclops.ops.gradients import F, alike, widened, zeros


def scattered(
    g: Any, dim: int, index: Any, src: Any, reduce: str | None, include_self: bool,
    input: Any = None, out: Any = None,
) -> dict[str, Any]:  # fmt: skip
    """Only "amax" and "amin" need `input` and `out`. Equal extremes get equal shares."""
    require(reduce not in ("prod", "multiply"), f"a scatter has no gradient rule for {reduce!r}")
    if not index.size:
        return {"input": g, "src": None}
    # `src` may be a number, or longer than `index`.
    shape = getattr(src, "shape", index.shape)
    spare = [n - used for n, used in zip(shape, index.shape, strict=False)]
    widths = [width for n in spare[::-1] for width in (0, n)] if any(spare) else []
    is_kept = is_taken = None
    if reduce == "mean":
        counts = F.scatter(zeros(g.shape, "int32"), dim, index, 1, reduce="add")
        g = widened(g) / F.clamp_min(counts + int(include_self), 1)
    elif reduce in ("amax", "amin"):
        used = F.constant_pad_nd(src, [-width for width in widths]) if widths else src
        is_kept, is_taken = input == out, used.reshape(index.shape) == F.gather(out, dim, index)
        g = widened(g)
        g = g / F.scatter_add(alike(is_kept, g), dim, index, alike(is_taken, g))
    of_input, of_src = g, F.gather(g, dim, index)
    if is_kept is not None:
        of_input, of_src = g * is_kept, of_src * is_taken
    return {
        "input": of_input if include_self else F.scatter(of_input, dim, index, 0),
        "src": F.constant_pad_nd(of_src, widths) if widths else of_src,
    }
