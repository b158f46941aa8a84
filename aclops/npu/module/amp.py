"""`torch.amp`, with the device filled in."""

from __future__ import annotations

from functools import partial
from typing import Any

import torch

custom_fwd = partial(torch.amp.custom_fwd, device_type="npu")
custom_bwd = partial(torch.amp.custom_bwd, device_type="npu")


class autocast(torch.amp.autocast):  # type: ignore[misc]
    def __init__(
        self, enabled: bool = True, dtype: Any = torch.float16, cache_enabled: bool = True
    ) -> None:
        super().__init__("npu", dtype=dtype, enabled=enabled, cache_enabled=cache_enabled)


class GradScaler(torch.amp.GradScaler):  # type: ignore[misc]
    """Without `dynamic`, the scale stays as it is. Steps with inf or NaN are skipped either way."""

    def __init__(
        self, init_scale: float = 2.0**16, growth_factor: float = 2.0, backoff_factor: float = 0.5,
        growth_interval: int = 2000, dynamic: bool = True, enabled: bool = True,
    ) -> None:  # fmt: skip
        super().__init__("npu", init_scale, growth_factor, backoff_factor, growth_interval, enabled)
        self._dynamic = dynamic

    def update(self, new_scale: Any = None) -> None:
        is_fixed = self._enabled and not self._dynamic and new_scale is None
        super().update(self._scale if is_fixed else new_scale)
