"""The FRACTAL_NZ layout: a matrix cut into strips of C0 columns, which are stored in turn.

The storage of (..., H, W) is (..., ceil(W / C0), ceil(H / 16), 16, C0). Here the two axes in the
middle are one. A descriptor has the shape and the strides that the matrix would have in ND.
"""

from __future__ import annotations

import math
from functools import lru_cache

from aclops.core.dtypes import BFLOAT16, FLOAT16, FLOAT32, INT4, INT8, INT32, DType
from aclops.core.formats import Blocked
from aclops.core.plan import ceil_div, round_up
from aclops.core.view import Shape, View, dense_strides

ROWS = 16
# C0, in the elements of a view: one of INT4 is a pair. INT32 holds packed 4-bit values.
STRIP_WIDTHS = {FLOAT16: 16, BFLOAT16: 16, FLOAT32: 16, INT8: 32, INT4: 32, INT32: 8}


def _values(dtype: DType) -> int:
    return 2 if dtype is INT4 else 1


def storage_shape(height: int, width: int, dtype: DType) -> Shape:
    """Of a matrix of so many values. The message of a ValueError follows a tensor's name."""
    if dtype not in STRIP_WIDTHS:
        allowed = ", ".join(each.acl_name for each in STRIP_WIDTHS)
        raise ValueError(f"has dtype {dtype.acl_name}, but FRACTAL_NZ needs one of {allowed}")
    strip = STRIP_WIDTHS[dtype]
    return ceil_div(width, strip * _values(dtype)), round_up(height, ROWS), strip


def _is_transposed(shape: Shape, strides: Shape) -> bool:
    """The stride of an axis of length 1 counts too, as it tells a row from a column."""
    (rows, columns), given = shape[-2:], strides[-2:]
    usual = (columns, 1), (1, rows)
    if given in usual or not rows * columns:
        return given != usual[0]
    raise ValueError(
        f"has format FRACTAL_NZ and shape {shape}, so its strides must end with {usual[0]}, or "
        f"with {usual[1]} for a transposed view, but they are {strides}"
    )


@lru_cache(1024)
def storage_view(
    shape: Shape, strides: Shape, offset: int, storage: Shape | None, dtype: DType
) -> tuple[View, int]:
    """The storage that a descriptor stands for, and its offset in elements.

    Only whole matrices are taken, as nothing says where the strips of a part would lie.
    """
    if len(shape) < 2:
        raise ValueError(f"has format FRACTAL_NZ and shape {shape}, but needs rank 2 or more")
    is_transposed, values = _is_transposed(shape, strides), _values(dtype)
    height, width = shape[-2:][:: -1 if is_transposed else 1]
    strips, rows, strip = own = storage_shape(height, width, dtype)
    plain, padded = max(height * width, 1), math.prod(own) * values
    batch = [stride * (n > 1) for n, stride in zip(shape[:-2], strides[:-2], strict=True)]
    count = 1 + sum((n - 1) * s for n, s in zip(shape, batch, strict=False)) // plain
    wanted = strips, rows // ROWS, ROWS, strip * values
    if storage and len(storage) >= 4 and storage != shape:  # the offset then counts as in ND
        skipped, rest = divmod(offset, plain)
        fits = storage[-4:] == wanted and not rest and skipped + count <= math.prod(storage[:-4])
        start = skipped * padded
    else:
        fits = not storage or count * plain <= math.prod(storage) <= offset + count * padded
        start = offset
    if not fits or any(s % plain or s < 0 for s in batch) or start % values or width % values:
        raise ValueError(
            f"has format FRACTAL_NZ, shape {shape}, strides {strides} and offset {offset}, which "
            f"are not whole matrices of its storage {storage}; one is stored as {wanted}"
        )
    steps = *(stride // plain * math.prod(own) for stride in batch), *dense_strides(own)
    blocked = Blocked(height, width // values, is_transposed, dtype)
    return View(0, dtype, (*shape[:-2], *own), steps, blocked=blocked), start // values
