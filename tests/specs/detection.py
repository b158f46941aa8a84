import math

import numpy as np
import torch
from support.spec import call, spec

MEANS, STDS = (0.1, -0.2, 0.0, 0.3), (0.5, 0.25, 2.0, 1.0)


def some_boxes(make, count, spread=20):
    corner, size = make((count, 2), 0, spread), make((count, 2), 1, 12)
    return np.concatenate([corner, corner + size], 1)


def iou(a, b, inclusive=False, over_first=False):
    def area(low, high):
        return (high - low + inclusive).clamp(min=0).prod(-1)

    x, y = a.double()[:, None], b.double()[None]
    shared = area(x[..., :2].maximum(y[..., :2]), x[..., 2:].minimum(y[..., 2:]))
    first, second = (area(t[..., :2], t[..., 2:]) for t in (x, y))
    return (shared / (first if over_first else first + second - shared)).nan_to_num(0)


def iou_samples(make):
    yield call(some_boxes(make, 150), some_boxes(make, 101))
    yield call(some_boxes(make, 0), some_boxes(make, 3))
    yield call(make((5, 4)), make((7, 4)), inclusive=True, over_first=True)


spec("box_iou", iou_samples, lambda a, b, **options: iou(a, b, **options).to(a.dtype))


def greedy(boxes, threshold):
    covers, kept = (iou(boxes, boxes) > threshold).tolist(), []
    for k in range(len(boxes)):
        kept.append(not any(kept[j] and covers[j][k] for j in range(k)))
    return torch.tensor(kept, dtype=torch.bool)


spec(
    "nms_mask",
    lambda make: (call(some_boxes(make, n), t) for n, t in ((90, 0.31), (9, 0), (1, 0.5), (0, 1))),
    greedy,
)


def centred(boxes):
    low, high = boxes.double().split(2, 1)
    return (low + high) / 2, high - low + 1


def encoded(anchors, boxes, means=(0,) * 4, stds=(1,) * 4):
    (centre, size), (moved, grown) = centred(anchors), centred(boxes)
    deltas = torch.cat([(moved - centre) / size, (grown / size).log()], 1)
    means, stds = (torch.tensor(x, dtype=torch.float64) for x in (means, stds))
    return ((deltas - means) / stds).to(anchors.dtype)


def decoded(anchors, deltas, max_shape, means=(0,) * 4, stds=(1,) * 4, ratio_clip=0.016):
    means, stds = (torch.tensor(x, dtype=torch.float64) for x in (means, stds))
    (centre, size), (shift, growth) = centred(anchors), (deltas * stds + means).split(2, 1)
    half = (size * growth.exp().clamp(ratio_clip, 1 / ratio_clip) - 1) / 2
    boxes = torch.cat([centre + size * shift - half, centre + size * shift + half], 1)
    return boxes.clamp(min=0).minimum(torch.tensor(max_shape[::-1] * 2)).to(anchors.dtype)


def coding_samples(make, decodes):
    for count, settings in ((301, (MEANS, STDS, 0.3)[: 2 + decodes]), (3, ()), (0, ())):
        other = [make((count, 4), -2, 2), (25, 35)] if decodes else [some_boxes(make, count)]
        yield call(some_boxes(make, count), *other, *settings)


spec("box_encode", lambda make: coding_samples(make, False), encoded, slack=4)
spec("box_decode", lambda make: coding_samples(make, True), decoded, slack=4)


def blend(place, length):
    """The weight of each pixel in a linear sample."""
    return (1 - (torch.arange(length).double() - min(max(place, 0), length - 1)).abs()).clamp(min=0)


def pooling(low, high, length, size, scale, samples, aligned, inclusive, round_down):
    """The matrix from the pixels of an axis to its outputs."""
    start, extent = low * scale - aligned / 2, (high + inclusive - low) * scale
    step = (extent if aligned or inclusive else max(extent, 1)) / size
    adaptive = max(math.floor(step), 1) if round_down else math.ceil(step)
    count, weights = samples if samples > 0 else adaptive, torch.zeros(size, length).double()
    for output, k in np.ndindex(size, max(count, 0)):
        if -1 <= (place := start + (output + (k + 0.5) / count) * step) <= length:
            weights[output] += blend(place, length) / count
    return weights


def roi_align(
    x, boxes, output_size, spatial_scale=1.0, sampling_ratio=-1, aligned=False, inclusive=False,
    round_down=False,
):  # fmt: skip
    settings = spatial_scale, sampling_ratio, aligned, inclusive, round_down
    pooled = [x.new_zeros(0, x.shape[1], *output_size).double()]
    for image, x1, y1, x2, y2 in boxes.tolist():
        down = pooling(y1, y2, x.shape[2], output_size[0], *settings)
        across = pooling(x1, x2, x.shape[3], output_size[1], *settings)
        pooled.append((down @ x[int(image)].double() @ across.T)[None])
    return torch.cat(pooled).to(x.dtype)


def roi_samples(make):
    for shape, count, size, settings, inclusive in [
        ((2, 3, 8, 9), 9, (2, 3), (0.5, 2, False), True),
        ((3, 77, 7, 6), 20, (3, 3), (0.25, 0, True), False),
        ((1, 8, 1, 5), 6, (1, 2), (1.0, -1, False), False),
        ((2, 2, 9, 9), 7, (2, 4), (1.0, 0, False), True),
        ((1, 2, 4, 4), 0, (2, 2), (1.0, 1, False), False),
    ]:
        images = make.index((count, 1), shape[0]).astype(make.dtype)
        # Multiples of 1/8 would put samples just on the image's edge, where the result jumps.
        edges = (some_boxes(make, count).astype(float) - 4.3).astype(make.dtype)
        edges[:1] = edges[:1, ::-1]
        boxes = np.concatenate([images, edges], 1)
        yield call(make(shape), boxes, size, *settings, inclusive=inclusive, round_down=inclusive)


def adjoint(forward, grad, shape):
    x = torch.zeros(shape, dtype=torch.float64, requires_grad=True)
    total = (forward(x) * grad).sum() + 0 * x.sum()
    return torch.autograd.grad(total, x)[0].to(grad.dtype)


def roi_gradient_samples(make):
    for given in roi_samples(make):
        x, boxes, size, *settings = given.args
        grad = make((len(boxes), x.shape[1], *size))
        yield call(grad, boxes, x.shape, *settings, *given.kwargs.values())


spec("roi_align", roi_samples, roi_align, slack=8)
spec(
    "roi_align_backward",
    roi_gradient_samples,
    lambda g, boxes, shape, *how: adjoint(
        lambda x: roi_align(x, boxes, g.shape[2:], *how), g, shape
    ),
    slack=8,
)


def cropping(low, high, length, size, method):
    """The same for a crop. An output outside the image has no weights."""
    if method in ("bilinear_v2", 2):
        first, count = int(low * length), max(int(high * length) - int(low * length) + 1, 1)
        places = np.clip((np.arange(size) + 0.5) * count / size - 0.5, 0, count - 1) + first
        return torch.stack([blend(place, length) for place in places])
    places = (np.linspace(low, high, size) if size > 1 else np.array([(low + high) / 2])) * (
        length - 1
    )
    rounds = method in ("nearest", 1)
    return torch.stack(
        [
            blend(math.floor(p + 0.5) if rounds else p, length) * (0 <= p <= length - 1)
            for p in places
        ]
    )


def crop(x, boxes, box_index, crop_size, method="bilinear", extrapolation_value=0.0):
    crops = [torch.zeros(0, *crop_size, x.shape[3]).double()]
    for (y1, x1, y2, x2), image in zip(boxes.tolist(), box_index.tolist(), strict=True):
        down = cropping(y1, y2, x.shape[1], crop_size[0], method)
        across = cropping(x1, x2, x.shape[2], crop_size[1], method)
        found = torch.einsum("ay,yxc,bx->abc", down, x[image].double(), across)
        is_inside = (down.any(1)[:, None] & across.any(1))[..., None]
        crops.append(found.where(is_inside, extrapolation_value)[None])
    return torch.cat(crops).float()


def crop_samples(make):
    for shape, count, size, method in [
        ((2, 7, 9, 3), 9, (4, 5), "bilinear"),
        ((3, 6, 5, 70), 20, (3, 3), 0),
        ((1, 5, 8, 8), 7, (1, 4), "nearest"),
        ((2, 6, 7, 1), 8, (5, 2), 2),
        ((1, 2, 2, 1), 0, (2, 2), 0),
    ]:
        boxes = make((count, 4), -0.2, 1.2, dtype="float32")
        yield call(make(shape), boxes, make.index(count, shape[0], "int32"), size, method, -3.0)


def crop_gradient_samples(make):
    for given in crop_samples(make):
        x, boxes, box_index, size, method, _ = given.args
        yield call(make((len(boxes), *size, x.shape[3])), boxes, box_index, x.shape, method)


spec("crop_and_resize", crop_samples, crop, slack=8)
spec(
    "_crop_and_resize_backward",
    crop_gradient_samples,
    lambda g, boxes, index, shape, method: adjoint(
        lambda x: crop(x, boxes, index, g.shape[1:3], method), g, shape
    ),
    slack=8,
)


def volume_patches(x, kernel_size, stride=(1, 1, 1)):
    for axis in range(3):
        x = x.unfold(2 + axis, kernel_size[axis], stride[axis])
    return x.permute(0, 5, 6, 7, 1, 2, 3, 4).flatten(1, 4)


def volume_samples(make):
    yield call(make((2, 3, 5, 6, 19)), (2, 3, 4), (3, 2, 1))
    yield call(make((0, 1, 2, 2, 2)), (2, 1, 2))
    yield call(make((1, 1, 2, 2, 2)), (3, 1, 1))


spec("volume_patches", volume_samples, volume_patches, slack=0)


def best_boxes(boxes, scores, max_boxes, iou_threshold, score_threshold=-math.inf):
    found = torch.full((*scores.shape[:2], max_boxes), -1)
    for image, kind in np.ndindex(scores.shape[:2]):
        values, order = scores[image, kind].double().sort(descending=True, stable=True)
        order = order[values > score_threshold]
        kept = order[greedy(boxes[image, order], iou_threshold)][:max_boxes]
        found[image, kind, : len(kept)] = kept
    return found


def batched_nms_samples(make):
    for images, classes, count, *settings in [
        (2, 3, 70, 9, 0.31), (1, 2, 21, 30, 0.11, 0.25), (1, 1, 0, 2, 0.5), (2, 1, 3, 0, 0.5),
    ]:  # fmt: skip
        boxes = some_boxes(make, images * count).reshape(images, count, 4)
        yield call(boxes, make((images, classes, count)), *settings)


spec("batched_nms", batched_nms_samples, best_boxes)


def pooled_boxes(x, boxes, size, spatial_scale=1.0):
    def cells(low, high, count):
        low, high = (int(n * spatial_scale + math.copysign(0.5, n)) for n in (low, high))
        step = max(high - low + 1, 1) / count
        ends = ((math.floor(k * step), math.ceil((k + 1) * step)) for k in range(count))
        return enumerate(slice(max(low + a, 0), max(low + b, 0)) for a, b in ends)

    found = x.new_zeros(len(boxes), x.shape[1], *size)
    for k, (image, x1, y1, x2, y2) in enumerate(boxes.tolist()):
        for i, down in cells(y1, y2, size[0]):
            for j, across in cells(x1, x2, size[1]):
                if (cell := x[int(image), :, down, across]).numel():
                    found[k, :, i, j] = cell.amax((1, 2))
    return found


def roi_pool_samples(make):
    for shape, count, size, scale in [
        ((2, 11, 7, 9), 9, (2, 4), 0.5),
        ((1, 1, 2, 2), 0, (1, 1), 1),
    ]:
        boxes = make((count, 5), -4, 22)
        boxes[:, 0] = np.arange(count) % shape[0]
        yield call(make(shape), boxes, size, scale)


spec("roi_pool", roi_pool_samples, pooled_boxes)
