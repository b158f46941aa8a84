"""The primitives for images and text, beyond what the specs of their operators show."""

import numpy as np
import pytest
import torch
from specs import detection, text
from support.arrays import Maker, assert_close, to_numpy, to_torch

import aclops
from aclops.mindspore import ops

make = Maker("float32")
BOXES = np.float32([[1, 2, 9, 12], [4, 3, 14, 9]])


def expected(reference, *arguments, **keywords):
    return to_numpy(reference(*to_torch(arguments), **keywords))


def test_box_coding_there_and_back():
    settings = detection.MEANS, detection.STDS
    anchors, boxes = detection.some_boxes(make, 9), detection.some_boxes(make, 9)
    deltas = ops.BoundingBoxEncode(*settings)(anchors, boxes)
    assert_close(deltas, expected(detection.encoded, anchors, boxes, *settings), 4)
    decoded = ops.BoundingBoxDecode((15, 20), *settings)(anchors, deltas)
    assert_close(decoded, np.minimum(boxes, np.float32([20, 15, 20, 15])), 4)


def test_iof_divides_by_the_truth():
    found = ops.IOU("iof")(BOXES, np.float32([[0, 0, 5, 5], [9, 9, 3, 3]]))
    assert_close(found, np.float32([[20 / 36, 6 / 36], [0, 0]]))


def test_check_valid():
    boxes = np.int16([[0, 0, 9, 19], [0, 0, 19, 9], [0, 0, 20, 9], [-1, 0, 1, 1]])
    assert ops.CheckValid()(boxes, np.int16([5, 10, 2])).tolist() == [False, True, False, False]
    for side, want in ((130, True), (0, False)):  # the limits are 259 and -1
        assert ops.CheckValid()(np.uint8([[0, 0, 9, 9]]), np.uint8([side, side, 2])) == [want]


@pytest.mark.parametrize("count", [0, 40])
def test_nms_sorts_by_score(count):
    boxes = np.concatenate([detection.some_boxes(make, count), make((count, 1)).round()], 1)
    ranked, numbers, mask = ops.NMSWithMask(0.2)(boxes)
    want = boxes[np.argsort(-boxes[:, 4], kind="stable")]
    assert_close([ranked, numbers], [want, np.arange(count, dtype=np.int32)], 0)
    assert_close(mask, expected(detection.greedy, want[:, :4], 0.2))


@pytest.mark.parametrize(("mode", "samples"), [(0, 3), (1, 3), (0, 0)])
def test_roi_align(mode, samples):
    x, rois = make((2, 3, 8, 9)), np.float32([[1, 1, 2, 9, 12], [0, 4.2, 3, 4.4, 3]])
    want = expected(detection.roi_align, x, rois, (2, 3), 0.5, samples, False, bool(mode), True)
    assert_close(ops.ROIAlign(2, 3, 0.5, samples, mode)(x, rois), want, 8)


def test_wild_boxes_are_quick_and_stay_in_the_image():
    edges = [0, 3, -1e30, 1e30, -1e9, 1e9, np.inf, -np.inf, np.nan]
    boxes = make.rng.choice(np.float32(edges), (300, 4))
    images = np.full((3, 4, 4, 4), np.nan, np.float32)
    images[1], zeros = 1, np.zeros((300, 1), np.float32)
    pooled = aclops.roi_align(images[1:2].transpose(0, 3, 1, 2), np.hstack([zeros, boxes]), (2, 2))
    assert (abs(pooled - 0.5) <= 0.5001).all()
    for method in ("bilinear", "nearest", "bilinear_v2"):
        crops = ops.CropAndResize(method, 1)(images[1:2], boxes, zeros[:, 0].astype("i"), (2, 3))
        assert_close(crops, np.ones_like(crops))


def test_same_padding_puts_the_odd_one_last():
    x = make((1, 2, 5, 4, 3))
    padded = np.pad(x, [(0, 0), (0, 0), (0, 1), (0, 1), (1, 2)])
    found = ops.ExtractVolumePatches((1, 1, 2, 3, 4), (1, 1, 2, 2, 1), "same")(x)
    assert_close(found, expected(detection.volume_patches, padded, (2, 3, 4), (2, 2, 1)), 0)


def test_l2_normalize_sums_halves_in_float32():
    x = make((3, 40), -300, 300, dtype="float16")
    x[0] = 0.125
    want = torch.nn.functional.normalize(to_torch(x).double(), dim=-1, eps=2).half()
    assert_close(ops.L2Normalize((-1,), 4.0)(x), to_numpy(want))


def test_edit_distance_takes_the_larger_shape_also_when_compiled():
    first, second = (
        np.int64([[0, 0, 0], [0, 0, 2], [1, 0, 1]]),
        np.int64([[0, 1, 0], [1, 0, 0], [1, 0, 1]]),
    )

    def distances(values):
        shapes = np.int64([2, 2, 3]), np.int64([3, 2, 2])
        return ops.EditDistance(False)(first, values, shapes[0], second, values, shapes[1])

    for function in (distances, aclops.compile(distances)):
        assert_close(function(np.int32([1, 2, 3])), np.float32([[2, 1], [1, 0], [0, 0]]))


def test_no_repeat_ngram():
    tokens, scores = make.index((2, 3, 9), 4, "int32"), make((2, 3, 5))
    assert_close(ops.NoRepeatNGram(2)(tokens, scores), expected(text.banned, scores, tokens, 2), 0)


@pytest.mark.parametrize(
    ("primitive", "inputs"),
    [
        (ops.CheckValid(), (BOXES, np.float32([13, 10, 1]))),
        (ops.CropAndResize(), (make((1, 4, 4, 2)), BOXES / 14, np.int32([0, 0]), (2, 3))),
        (ops.ExtractVolumePatches(2, 1, "SAME"), (make((1, 2, 2, 3, 2)),)),
        (ops.NMSWithMask(0.2), (np.hstack([BOXES, BOXES[:, :1]]),)),
    ],
    ids=lambda item: getattr(item, "name", ""),
)
def test_inside_a_compiled_function(primitive, inputs):
    assert_close(aclops.compile(primitive)(*inputs), primitive(*inputs), 0)


IMAGE, ONE = np.ones((1, 2, 2, 1), np.float32), np.int32([1])


def sparse(*rows):
    return np.int64(rows), np.zeros(len(rows), np.int32), np.int64([2, 2])


@pytest.mark.parametrize(
    ("run", "words"),
    [
        (lambda: ops.ROIAlign(1, 1, 1.0)(IMAGE, np.float32([[1, 0, 0, 1, 1]])), "names image 1"),
        (lambda: ops.CropAndResize()(IMAGE, BOXES[:1], -ONE, (1, 1)), "names image -1"),
        (lambda: ops.CropAndResize()(IMAGE, BOXES[:1], ONE, (0, 1)), "crop_size"),
        (lambda: ops.NMSWithMask()(BOXES), "5 columns"),
        (lambda: ops.IOU()(BOXES, BOXES.T), r"shape \(N, 4\)"),
        (lambda: ops.ExtractVolumePatches((2, 1, 1, 1, 1), 1, "VALID"), "kernel_size"),
        (
            lambda: ops.NoRepeatNGram()(np.int32([[[2]]]), IMAGE[0, :1, :, 0][None]),
            "token to ban is 2",
        ),
        (lambda: ops.EditDistance()(*sparse([1, 0], [0, 0]), *sparse([0, 0])), "row 1 of hypoth"),
        (lambda: ops.EditDistance()(*sparse([0, 0]), *sparse([2, 0])), "row 0 of truth"),
    ],
)
def test_bad_input(run, words):
    with pytest.raises(ValueError, match=f"For '.*{words}"):
        run()
