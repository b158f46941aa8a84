"""The functions of `torch_npu` that are made of other operators, against known values."""

import math

import pytest
import torch
import torch_npu
from torch.nn import functional
from torch.testing import assert_close
from torch_npu.contrib.module import NpuDropPath

pytestmark = pytest.mark.exhaustive


@pytest.fixture(autouse=True)
def seeded():
    torch.manual_seed(0)


def npu(values, dtype=torch.float32):
    return torch.tensor(values, dtype=dtype, device="npu")


def assert_is(found, expected, error=1e-4):
    expected = torch.as_tensor(expected, dtype=found.dtype)
    assert_close(found.cpu(), expected, rtol=error, atol=error)


def test_rotated_boxes_that_are_equal_nested_crossed_touching_and_apart():
    others = [[0, 0, 2, 2, 0], [0, 0, 2, 2, 90], [0, 0, 1, 1, 30], [0, 0, 2, 2, 45]]
    others += [[2, 0, 2, 2, 0], [9, 9, 2, 2, 10], [1, 1, 99, 0.1, 45], [1, 1, 99, 0.1, -45]]
    areas = [4, 4, 1, 8 * (2**0.5 - 1), 0, 0, 0.2 * 2**0.5 - 0.005, 0.0025]
    square, others = npu([others[:1]]), npu([others])
    assert_is(torch_npu.npu_rotated_overlaps(square, others), [[areas]])
    assert_is(torch_npu.npu_rotated_overlaps(others, square).mT, [[areas]])
    assert_is(torch_npu.npu_rotated_iou(square, others)[0, 0, :3], [1, 1, 0.25])
    assert_is(torch_npu.npu_rotated_iou(others, square, mode=1)[0, 2], [1])


def test_a_suppressed_box_suppresses_no_other():
    boxes, scores = npu([[x, 0, x + 4, 2] for x in (2, 0, 1, 9)]), npu([0.7, 0.9, 0.8, 0.1])
    rotated = functional.pad(boxes, (0, 1))
    kept, count = torch_npu.npu_nms_rotated(rotated, scores, 0.5, 0.2, mode=1)
    assert (kept.tolist(), count.tolist()) == ([1, 0], [2])
    kept, count = torch_npu.npu_nms_v4(boxes, scores, 3, npu(0.5), npu(0.2))
    assert (kept.tolist(), count.item()) == ([1, 0, 0], 2)
    both = torch.stack([scores, npu([0, 0, 0, 0.8])], 1)[None]
    found = torch_npu.npu_batch_nms(boxes[None, :, None], both, 0.2, 0.5, 4, 4)
    assert_is(found[0][0, :, 0], [0, 9, 2, 0])
    assert_is(found[1], [[0.9, 0.8, 0.7, 0]])
    assert (found[2].tolist(), found[3].tolist()) == ([[0, 1, 0, 0]], [3])


def test_box_codes():
    anchor, box = npu([[[0], [0], [2], [4], [0]]]), npu([[[1], [0], [5], [4], [45]]])
    deltas = torch_npu.npu_rotated_box_encode(anchor, box, weights := npu([1, 1, 1, 1, 2]))
    assert_is(deltas.flatten(), [1, 0, math.log(2), 0, 2])
    assert_is(torch_npu.npu_rotated_box_decode(anchor, deltas, weights), box.cpu())
    deltas = torch_npu.npu_yolo_boxes_encode(anchor[:, :4, 0], box[:, :4, 0], npu([8]).int())
    assert_is(deltas, [[0.75, 0.5, math.log(2), 0]])


def test_choosing_anchors():
    flags = torch_npu.npu_anchor_response_flags(npu([[4, 0, 6, 2]]), [2, 3], [2, 2], 2)
    assert flags.nonzero().flatten().tolist() == [4, 5]
    overlaps = npu([[0.9, 0.1, 0.8, 0], [0.2, 0.3, 0.1, 0]])
    given = npu([-1] * 4), overlaps, npu([1, 1, 0, 1]).byte(), *overlaps.max(0), *overlaps.max(1)
    for every in (False, True):
        assigned = torch_npu.npu_grid_assign_positive(*given, 2, 0.5, 0.0, every)
        assert assigned.tolist() == [1, 2, -1, -1]
    places, is_valid = torch_npu.npu_random_choice_with_mask(overlaps > 0.5, 3)
    assert (places.tolist(), is_valid.tolist()) == ([[0, 0], [0, 2], [0, 0]], [True, True, False])


def test_whole_offsets_shift_a_convolution():
    x, weight = torch.randn(2, 4, 6, 7, requires_grad=True), torch.randn(3, 4, 2, 3)
    offset = torch.tensor([1, 0, 0.5]).repeat_interleave(12)[:, None, None].expand(2, 36, 3, 5)
    window = {"kernel_size": [2, 3], "stride": [1, 1, 2, 1], "padding": [0] * 4}
    given = x.detach().npu(), weight.npu(), offset.npu()
    out, samples = torch_npu.npu_deformable_conv2d(*given, None, **window, deformable_groups=2)
    expected = functional.conv2d(functional.pad(x, (-1, 1)) / 2, weight, stride=(2, 1))
    assert_is(out, expected.detach())
    grads = torch_npu.npu_deformable_conv2dbk(
        given[0], out, samples, *given[1:], **window, deformable_groups=2
    )
    assert_is(grads[0], torch.autograd.grad(expected, x, expected)[0])


def test_two_shards_of_a_vocabulary_give_the_cross_entropy():
    x, weight = torch.randn(9, 4, requires_grad=True), torch.randn(6, 4, requires_grad=True)
    target, grad = torch.arange(9) % 6, torch.randn(9)
    expected = functional.cross_entropy(x @ weight.T, target, reduction="none")
    expected.backward(grad)
    rows, parts = x.detach().npu(), weight.detach().npu().chunk(2)
    shards = [
        torch_npu.npu_fused_linear_online_max_sum(rows, part, target.npu(), 3 * k, 3 * k + 3)
        for k, part in enumerate(parts)
    ]
    top = shards[0][0].maximum(shards[1][0])
    sums = sum(s[1] * (s[0] - top).exp() for s in shards)
    predicted = torch.where(target.npu() < 3, *(s[2] + s[0] - top for s in shards))
    loss, _ = torch_npu.npu_fused_cross_entropy_loss_with_max_sum(top, sums, predicted)
    assert_is(loss, expected.detach())
    to_x, to_weight = zip(
        *(
            torch_npu.npu_fused_linear_cross_entropy_loss_with_max_sum_backward(
                grad.npu(), rows, part, *shard[3:5], 0.0, top, sums
            )
            for part, shard in zip(parts, shards, strict=True)
        ),
        strict=True,
    )
    assert_is(sum(to_x), x.grad)
    assert_is(torch.cat(to_weight), weight.grad)


def test_multi_head_attention_is_pytorchs():
    layer, x, memory = torch.nn.MultiheadAttention(8, 2), torch.randn(3, 8), torch.randn(5, 8)
    weights, mask = layer.in_proj_weight.npu().chunk(3), torch.randn(3, 5)
    out, *_ = torch_npu.npu_multi_head_attention(
        x.npu(), memory.npu(), memory.npu(), *weights, mask.npu(), layer.out_proj.weight.npu(),
        *[None] * 5, 2, 4, 5, 3, 0.0, True,
    )  # fmt: skip
    assert_close(out.cpu(), layer(x, memory, memory, attn_mask=mask)[0])


def test_berts_adam_clips_and_does_not_correct_the_bias():
    state = npu([1]), npu([0]), npu([0])
    torch_npu.npu_bert_apply_adam(0.1, 0.9, 0.96, 0, npu([4]), 1, 2, 0.5, out=state)
    assert_is(torch.cat(state), [1 - 0.1 * (0.2 / 0.4 + 0.5), 0.2, 0.16])


def test_bits_ranges_and_blocks():
    packed = torch_npu.npu_sign_bits_pack(npu([1, -1, 0, -2, -2, -2, -2, -2, 3]), 2)
    assert packed.tolist() == [[5], [1]]
    signs = torch_npu.npu_sign_bits_unpack(packed[0], 1, torch.float16)
    assert signs.tolist() == [[1, -1, 1, -1, -1, -1, -1, -1]]
    start, end = npu([[0, 1], [1, 3]]).int(), npu([[2, 3], [2, 3]]).int()
    filled = torch_npu.npu_masked_fill_range(npu([[0] * 3] * 2), start, end, npu([7, 8]))
    assert filled.tolist() == [[7, 8, 0], [0, 7, 7]]
    x = torch.arange(18.0).view(1, 18, 1, 1).npu()
    assert torch_npu.npu_stride_add(x, x, 0, 1, 1).flatten().tolist() == [16, 18, *range(2, 16)]


def test_quantisers():
    out = torch.empty(1, 2, dtype=torch.int8).npu()
    torch_npu._npu_quant_rms_norm(
        npu([[2, -2]]), npu([3, 99]), npu([1, 0]), npu([0.5]), npu([2]), out
    )
    assert out.tolist() == [[10, -128]]
    data = torch.arange(-127.0, 128).npu()
    shares = data.histc(255).cumsum(0).int()
    found = torch_npu.npu_ifmr(data, data[:1], data[-1:], shares, 1, 1, 0.5, 1.6, 0.25, False)
    assert_is(torch.cat(found), [1, 0])


def test_drop_path_drops_whole_samples():
    layer, x = NpuDropPath(0.5), torch.ones(64, 3).npu()
    assert {tuple(row) for row in layer(x).tolist()} == {(0, 0, 0), (2, 2, 2)}
    assert layer.eval()(x) is x
