"""Boxes, regions and tokens. PyTorch has none of these operators, so its peers are composed."""

from __future__ import annotations

from typing import Any

import numpy as np

from aclops.bench.case import Case, empty, integers, normal
from aclops.core.dtypes import Array


def _boxes(count: int, seed: int = 0, side: float = 500) -> Array:
    """In a square image, each about a sixth of its side."""
    corner, size = np.random.default_rng(seed).random((2, count, 2), np.float32)
    return np.hstack([side * 0.7 * corner, side * (0.7 * corner + 0.05 + 0.25 * size)])


def _iou(torch: Any, a: Any, b: Any, *_: Any) -> Any:
    width, height = (
        (a[:, None, k + 2].minimum(b[:, k + 2]) - a[:, None, k].maximum(b[:, k])).clamp_(min=0)
        for k in (0, 1)
    )
    shared, (first, second) = width.mul_(height), ((x[:, 2:] - x[:, :2]).prod(1) for x in (a, b))
    return shared.div_((first[:, None] + second).sub_(shared))


def _suppressed(boxes: Array, threshold: float, keep: Array) -> None:
    x1, y1, x2, y2 = boxes.T.copy()
    areas, left = (x2 - x1) * (y2 - y1), np.arange(len(boxes))
    keep[:] = False
    while left.size:
        k, left = left[0], left[1:]
        width = np.maximum(np.minimum(x2[k], x2[left]) - np.maximum(x1[k], x1[left]), 0)
        shared = width * np.maximum(np.minimum(y2[k], y2[left]) - np.maximum(y1[k], y1[left]), 0)
        keep[k], left = True, left[shared / (areas[k] + areas[left] - shared) <= threshold]


def _encoded(torch: Any, anchors: Any, boxes: Any, *_: Any) -> Any:
    a, b = anchors.T.contiguous(), boxes.T.contiguous()
    size = a[2:] - a[:2] + 1
    shift = (b[2:] + b[:2] - a[2:] - a[:2]) / (2 * size)
    return torch.cat([shift, ((b[2:] - b[:2] + 1) / size).log_()]).T.contiguous()


def _sampled(torch: Any, image: Any, low: Any, high: Any, steps: Any) -> Any:
    """(C, K, n, n) samples of one image, between the (x, y) corners, which are from 0 to 1."""
    x, y = (2 * (low[:, :, None] + (high - low)[:, :, None] * steps) - 1).unbind(1)
    grid = torch.stack(torch.broadcast_tensors(x[:, None], y[:, :, None]), -1)
    found = torch.nn.functional.grid_sample(image, grid.flatten(0, 1)[None], align_corners=True)
    return found[0].unflatten(1, (len(low), -1))


def _pooled(torch: Any, image: Any, boxes: Any, *_: Any) -> Any:
    edges = boxes[:, 1:] / (image.shape[-1] - 1)
    found = _sampled(torch, image, edges[:, :2], edges[:, 2:], (torch.arange(14) + 0.5) / 14)
    return torch.nn.functional.avg_pool2d(found, 2).transpose(0, 1).contiguous()


def _cropped(torch: Any, image: Any, boxes: Any, *_: Any) -> Any:
    corners = boxes[:, :2].flip(1), boxes[:, 2:].flip(1)
    found = _sampled(torch, image.permute(0, 3, 1, 2), *corners, torch.linspace(0, 1, 28))
    return found.permute(1, 2, 3, 0).contiguous()


def _banned(torch: Any, scores: Any, tokens: Any, size: int, out: Any) -> None:
    grams = tokens.unfold(1, size, 1)
    rows, starts = (grams[..., :-1] == tokens[:, None, 1 - size :]).all(2).nonzero().T
    out.copy_(scores)[rows, grams[rows, starts, -1]] = torch.finfo(out.dtype).min


def _sequences(count: int, length: int) -> tuple[Any, ...]:
    places = np.ascontiguousarray(np.argwhere(np.ones((count, length))))
    first, second = (integers(count * length, 30, "int32", seed) for seed in (0, 1))
    return places, first, places, second, [count], False, empty(count)


def _distances(_: Array, first: Array, __: Array, second: Array, size: list[int], *___: Any) -> Any:
    """A row of the table at a time, for all the pairs at once."""
    a, b = (x.reshape(*size, -1).T.copy() for x in (first, second))
    ramp = np.arange(len(b) + 1, dtype=np.int16)[:, None]
    row = np.repeat(ramp, size[0], 1)
    for tokens in a:
        row[1:] = np.minimum(row[:-1] + (tokens != b), row[1:] + 1)
        row[0] += 1
        row = np.minimum.accumulate(row - ramp) + ramp
    return row[-1].astype(np.float32)


CASES = [
    Case(
        "box_iou 1000x3001",
        "aclnnBoxIou",
        lambda: (_boxes(1000), _boxes(3001, 1), False, False, empty((1000, 3001))),
        torch=_iou,
    ),
    Case(
        "nms_mask 3001",
        "aclnnNmsMask",
        lambda: (_boxes(3001), 0.5, np.zeros(3001, bool)),
        numpy=_suppressed,
    ),
    Case(
        "box_encode 100001",
        "aclnnBoxEncode",
        lambda: (_boxes(100_001), _boxes(100_001, 1), [0.0] * 4, [1.0] * 4, empty((100_001, 4))),
        torch=_encoded,
    ),
    Case(
        "roi_align 300 of 256x50x50 to 7x7",
        "aclnnRegionAlign",
        lambda: (
            normal((1, 256, 50, 50)), np.hstack([empty((300, 1)), _boxes(300, side=49)]), [7, 7],
            1.0, 2, False, False, False, empty((300, 256, 7, 7)),
        ),
        torch=_pooled,
    ),
    *(
        Case(
            f"crop_and_resize 100 of 99x99x{channels} to 28x28",
            "aclnnCropRegions",
            lambda c=channels: (  # type: ignore[misc]
                normal((1, 99, 99, c)), _boxes(100, side=1), np.zeros(100, np.int32), [28, 28], 0,
                0.0, empty((100, 28, 28, c)),
            ),
            torch=_cropped,
        )
        for channels in (3, 64)
    ),
    Case(
        "ban_repeated_ngrams 32x200 of 30001",
        "aclnnBanRepeatedNgrams",
        lambda: (normal((32, 30_001)), integers((32, 200), 9), 3, empty((32, 30_001))),
        torch=_banned,
    ),
    Case(
        "edit_distance 256 of 100",
        "aclnnEditDistance",
        lambda: _sequences(256, 100),
        numpy=_distances,
    ),
]  # fmt: skip
