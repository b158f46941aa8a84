"""ConvTbc and its backward. The peers are `conv_tbc`, and `conv1d` in the layout it is best at."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from aclops.bench.case import Case, empty, normal

# T, B, Cin, Cout, K.
_SHAPES = [
    (256, 32, 16, 16, 5),
    (128, 64, 32, 48, 1),
    (128, 16, 64, 64, 3),
    (1024, 1, 128, 128, 9),
    (203, 7, 80, 150, 7),
    (128, 16, 256, 256, 3),
    (100, 4, 512, 512, 5),
    (37, 1, 768, 768, 3),
    (50, 64, 512, 1024, 1),
    (64, 8, 1024, 1024, 3),
]
_THREE_TAPS = [(128, 16, 256, 256, 3), (201, 3, 300, 500, 3), (64, 8, 1024, 1024, 3)]


def _as_1d(tensor: Any, order: tuple[int, ...], channels_last: bool) -> Any:
    """PyTorch runs conv1d as conv2d. Only the 2-D call keeps a channels-last layout."""
    tensor = tensor.permute(order).unsqueeze(2).contiguous()
    return tensor.permute(0, 2, 3, 1).contiguous().permute(0, 3, 1, 2) if channels_last else tensor


def _conv1d(channels_last: bool) -> Callable[..., Callable[[], Any]]:
    def prepare(torch: Any, x: Any, w: Any, bias: Any, pad: int, *_: Any) -> Callable[[], Any]:
        x, w = _as_1d(x, (1, 2, 0), channels_last), _as_1d(w, (2, 1, 0), channels_last)
        return lambda: torch.conv2d(x, w, bias, padding=(0, pad))

    return prepare


def _conv1d_backward(channels_last: bool) -> Callable[..., Callable[[], Any]]:
    def prepare(
        torch: Any, g: Any, x: Any, w: Any, bias: Any, pad: int, *_: Any
    ) -> Callable[[], Any]:
        g, x = (_as_1d(tensor, (1, 2, 0), channels_last) for tensor in (g, x))
        w = _as_1d(w, (2, 1, 0), channels_last)
        settings = bias.shape, (1, 1), (0, pad), (1, 1), False, (0, 0), 1, (True,) * 3
        return lambda: torch.ops.aten.convolution_backward(g, x, w, *settings)

    return prepare


def _case(
    shape: tuple[int, ...], dtype: str = "float32", cube: int = 0, back: bool = False
) -> Case:
    t, b, cin, cout, k = shape
    pad, sizes = k // 2, [(t, b, cin), (k, cin, cout), (cout,)]

    def arguments() -> tuple[Any, ...]:
        inputs = [normal(size, dtype, seed) for seed, size in enumerate(sizes)]
        if not back:
            return *inputs, pad, empty((t, b, cout), dtype), cube
        return normal((t, b, cout), dtype, 3), *inputs, pad, cube, *(empty(s, dtype) for s in sizes)

    def tbc(torch: Any, *given: Any) -> Any:
        return torch.ops.aten.conv_tbc_backward(*given[:5]) if back else torch.conv_tbc(*given[:4])

    name = f"conv_tbc{'_backward' * back} {dtype} T{t} B{b} C{cin}x{cout} K{k}{' cube 1' * cube}"
    conv1d = _conv1d_backward if back else _conv1d
    return Case(
        name,
        "aclnnConvTbc" + "Backward" * back,
        arguments,
        # In float16 conv_tbc takes seconds, at 2 GFLOP/s, so a float32 call checks the result.
        torch=tbc if dtype == "float32" else None,
        judge=lambda torch, *given: tbc(
            torch, *(x.float() if hasattr(x, "float") else x for x in given)
        ),
        prepared=(conv1d(False), conv1d(True)),
        flops=2 * t * b * cin * cout * k * (1 + back),
    )


CASES = [
    *(_case(shape) for shape in _SHAPES),
    *(_case(shape, back=True) for shape in _SHAPES),
    *(_case(shape, cube=1) for shape in _THREE_TAPS),
    *(_case(_SHAPES[k], "float16", back=back) for back in (False, True) for k in (2, 5, 9)),
]
