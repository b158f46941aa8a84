"""Random inputs, each on the CPU and on `npu`."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np
import torch


def get_npu_device() -> str:
    return f"npu:{torch.npu.current_device()}"


def _on_both(tensor: Any, npu_format: int, device: Any) -> tuple[Any, Any]:
    copy = tensor.to(device or "npu")
    return tensor, copy if npu_format == -1 else torch.ops.npu.npu_format_cast_(copy, npu_format)


def create_common_tensor(item: Any, minValue: Any, maxValue: Any, device: Any = None) -> Any:
    """`item` is a NumPy dtype, a format or -1, and a shape. The values are uniform."""
    values = np.asarray(np.random.uniform(minValue, maxValue, item[2])).astype(item[0])
    return _on_both(torch.from_numpy(values), item[1], device)


def create_dtype_tensor(
    shape: Any, dtype: Any, npu_format: int = -1, min_value: int = -5, max_value: int = 5,
    no_zero: bool = False, device: Any = None,
) -> Any:  # fmt: skip
    if dtype.is_floating_point:
        values = torch.empty(shape).uniform_(min_value, max_value).to(dtype)
    else:
        bounds = (0, 2) if dtype is torch.bool else (min_value, max_value)
        values = torch.randint(*bounds, shape).to(dtype)
    return _on_both(values.masked_fill(values == 0, 1) if no_zero else values, npu_format, device)


def test_2args_broadcast(fn: Callable[[Any, Any], Any]) -> list[Any]:
    """The results on the CPU and from `npu`, for pairs of shapes that broadcast."""
    results = []
    for shapes in (((3, 1, 4), (2, 4)), ((4,), (2, 3, 4)), ((2, 3), ()), ((1, 5), (5, 1))):
        pairs = [create_dtype_tensor(shape, torch.float32, no_zero=True) for shape in shapes]
        results.append([fn(x, y).cpu() for x, y in zip(*pairs, strict=True)])
    return results


test_2args_broadcast.__test__ = False  # type: ignore[attr-defined]


def check_operators_in_prof(expected_operators: Any, prof: Any, unexpected: Any = ()) -> bool:
    """Whether a profile of PyTorch's has all of some names and none of others."""
    seen = {event.key for event in prof.key_averages()}
    return seen.issuperset(expected_operators) and seen.isdisjoint(unexpected)
