"""Each function of `torch_npu` against plain PyTorch on the CPU: values, gradients and fakes."""

import math

import pytest
import torch
import torch_npu
from torch.nn import functional
from torch.testing import assert_close
from torch.utils._pytree import tree_leaves, tree_map_only

torch.manual_seed(0)
r = torch.randn
X, Y, GAMMA, BETA = r(2, 3, 8), r(2, 3, 8), r(8), r(8)
Q, K, V, PSE = r(2, 2, 4, 8), r(2, 2, 4, 8), r(2, 2, 4, 8), r(2, 2, 4, 4)
COS, SIN = r(1, 2, 1, 8), r(1, 2, 1, 8)
ABOVE = torch.ones(4, 4, dtype=torch.bool).triu(1)
IMAGE, FILTER = r(2, 4, 5, 5), r(4, 4, 2, 2)
LOGITS, CLASSES = r(4, 8), torch.tensor([1, 7, -100, 0])
EXPERTS = torch.tensor([[2, 0], [1, 2], [0, 1], [2, 1]])
ROWS = torch.tensor([5, 0, 2, 6, 1, 3, 7, 4], dtype=torch.int32)
INT8 = torch.randint(-128, 128, (8, 4), dtype=torch.int8)
BOXES = torch.tensor([[0.0, 0, 9, 9], [1, 1, 10, 10], [20, 20, 29, 39]])
APART = torch.tensor([[0.0], [0], [2], [2]]), torch.tensor([[1.0], [1], [3], [2]])
UNLIKE = (2 / math.pi * (math.atan(2) - math.atan(1))) ** 2
HEADS = {"num_heads": 2, "input_layout": "BNSD"}


def rms(x, gamma):
    rstd = (x.square().mean(-1, keepdim=True) + 1e-6).rsqrt()
    return x * rstd * gamma, rstd.detach()


def layer(x, gamma, beta, eps=1e-5):
    out, mean, rstd = torch.native_layer_norm(x, [8], gamma, beta, eps)
    return out, mean.detach(), rstd.detach()


def rotate(x, cos, sin):
    return x * cos + torch.cat([-x[..., 4:], x[..., :4]], -1) * sin


def rotate_neighbours(x, cos, sin):
    return x * cos + torch.stack([-x[..., 1::2], x[..., ::2]], -1).flatten(-2) * sin


def attend(q, k, v, pse=0, mask=None, scale=1.0):
    scores = (q @ k.mT + pse) * scale
    return (scores if mask is None else scores.masked_fill(mask, -torch.inf)).softmax(-1) @ v


def attend_packed(*packed):
    parts = zip(*(each.transpose(0, 1).split([1, 3], 1) for each in packed), strict=True)
    return torch.cat([attend(*part) for part in parts], 1).transpose(0, 1)


def gradient_of(function, x, grad):
    return torch.func.vjp(function, x)[1](grad)[0].detach()


def fast_gelu(x):
    return x * (1.702 * x).sigmoid()


def dynamic_quant(x):
    scale = x.abs().amax(-1) / 127
    return (x / scale[..., None]).round().char(), scale


def case(name, tensors, reference, *settings, gradients=True, call=None, **keywords):
    """The reference gives the first results. `call` is for arguments in another order."""

    def run(*given):
        function = getattr(torch_npu, name)
        return call(function, *given) if call else function(*given, *settings, **keywords)

    return pytest.param(run, tensors, reference, gradients, id=name)


def inference(*args, **kwargs):
    return case(*args, gradients=False, **kwargs)


COMMON = [
    case("npu_rms_norm", (X, GAMMA), rms),
    case("npu_add_rms_norm", (X, Y, GAMMA), lambda x, y, g: (*rms(x + y, g), x + y)),
    case("npu_swiglu", (X,), lambda x: functional.silu(x[..., :4]) * x[..., 4:]),
    case("npu_rotary_mul", (Q, COS, SIN), rotate),
    case(
        "npu_fusion_attention", (Q, K, V, PSE, ABOVE), lambda *given: attend(*given, 0.3),
        call=lambda f, q, k, v, pse, mask: f(q, k, v, 2, "BNSD", pse, None, mask, 0.3),
    ),
    inference(
        "npu_fused_infer_attention_score", (Q, K, V),
        lambda q, k, v: (attend(q, k, v), (q @ k.mT).logsumexp(-1, True)), **HEADS,
        softmax_lse_flag=True,
    ),
]  # fmt: skip
OTHERS = [
    case("npu_gemma_rms_norm", (X, GAMMA), lambda x, g: rms(x, 1 + g)),
    case("npu_add_layer_norm", (X, Y, GAMMA, BETA), lambda x, y, *w: (*layer(x + y, *w), x + y)),
    case("npu_layer_norm_eval", (X,), lambda x: functional.layer_norm(x, [8]), [8]),
    case(
        "npu_deep_norm", (X, Y, BETA, GAMMA),
        lambda x, y, b, g: [layer(0.3 * x + y, g, b, 1e-6)[k] for k in (1, 2, 0)],
    ),
    case(
        "npu_group_norm_silu", (IMAGE, r(4), r(4)),
        lambda x, w, b: functional.silu(functional.group_norm(x, 2, w, b)), 2,
    ),
    case(
        "npu_group_norm_swish", (IMAGE, r(4), r(4)),
        lambda x, w, b: fast_gelu(functional.group_norm(x, 2, w, b)),
        call=lambda f, x, w, b: f(x, 2, w, b, swish_scale=1.702),
    ),
    case("batch_norm_reduce", (X,), lambda x: (x.sum((0, 2)), x.square().sum((0, 2))), 1e-5),
    *(
        inference(
            "npu_renorm_backward", (Y, X),
            lambda g, x, p=p: gradient_of(lambda x: x.renorm(p, 1, 2), x, g), p, 1, 2,
        )
        for p in (0.5, 1, 3, torch.inf)
    ),
    case("npu_geglu", (X,), lambda x: x[..., :4] * functional.gelu(x[..., 4:], approximate="tanh")),
    case("npu_gelu_mul", (X,), lambda x: functional.gelu(x[..., :4]) * x[..., 4:]),
    case("npu_gelu", (X,), functional.gelu),
    inference("npu_gelu_backward", (Y, X), lambda g, x: gradient_of(functional.gelu, x, g)),
    case("fast_gelu", (X,), fast_gelu),
    inference("npu_fast_gelu_backward", (Y, X), lambda g, x: gradient_of(fast_gelu, x, g)),
    case("npu_silu", (X,), functional.silu),
    case("npu_mish", (X,), functional.mish),
    case(
        "npu_scaled_masked_softmax", (PSE, ABOVE.T),
        lambda x, mask: (x * 2).masked_fill(mask, -1e4).softmax(-1), 2,
    ),
    case(
        "npu_scaled_masked_softmax", (PSE, ABOVE.T),
        lambda x, _: x.masked_fill(ABOVE, -1e4).softmax(-1), 1, True,
    ),
    case("npu_rotary_mul", (Q, COS, SIN), rotate_neighbours, "interleave"),
    inference(
        "npu_apply_rotary_pos_emb", (Q, K, COS, SIN),
        lambda q, k, *turn: (rotate(q, *turn), rotate(k, *turn)),
    ),
    case(
        "npu_fusion_attention", (r(4, 2, 8), r(4, 2, 8), r(4, 2, 8)), attend_packed, 2, "TND",
        actual_seq_qlen=(1, 4), actual_seq_kvlen=(1, 4),
    ),
    case("npu_fusion_attention", (X, Y, r(2, 3, 4)), attend, 1, "BSH", sparse_mode=3),
    inference("npu_prompt_flash_attention", (Q, K, V), attend, **HEADS),
    inference(
        "npu_incre_flash_attention", (Q[:, :, :1], K, V),
        lambda q, k, v: attend(q, k[:, :, :3], v[:, :, :3]), **HEADS, actual_seq_lengths=[3, 3],
    ),
    case(
        "npu_cross_entropy_loss", (LOGITS, CLASSES),
        lambda *given: functional.cross_entropy(*given, label_smoothing=0.1)[None],
        label_smoothing=0.1,
    ),
    case(
        "npu_cross_entropy_loss", (LOGITS, CLASSES),
        lambda *given: functional.cross_entropy(*given, reduction="none"), reduction="none",
    ),
    case(
        "npu_softmax_cross_entropy_with_logits", (LOGITS, r(4, 8)),
        lambda x, y: functional.cross_entropy(x, y.detach().softmax(1), reduction="none"),
        call=lambda f, x, y: f(x, y.detach().softmax(1)),
    ),
    case(
        "npu_dropout_with_add_softmax", (X, Y), lambda x, y: [(0.5 * x + y).softmax(1)] * 2,
        call=lambda f, x, y: f(x, y, 0.5, 0, 1)[1:],
    ),
    case("npu_linear", (LOGITS, r(8, 8), BETA), functional.linear),
    inference(
        "npu_linear_backward", (LOGITS.T, r(8, 3), r(4, 3)), lambda g, x, w: (g @ w, g.T @ x),
    ),
    inference("npu_attn_softmax_", (PSE,), lambda x: x.softmax(-1)),
    inference(
        "npu_attn_softmax_backward_", (PSE, Q, V),
        lambda x, g, v: gradient_of(lambda x: x.softmax(-1) @ v, x, g),
        call=lambda f, x, g, v: f(x.softmax(-1), g, v),
    ),
    inference(
        "npu_binary_cross_entropy_with_logits_backward", (Y, X, X.cos().abs()),
        lambda g, x, target: g * (x.sigmoid() - target), None, None, 0,
    ),
    inference(
        "npu_add_rms_norm_v2", (X, Y, GAMMA), lambda x, y, g: (*rms(x + y, g)[::-1], x + y),
        call=lambda f, x, y, g: (f(x, y, g), x, y),
    ),
    case(
        "npu_add_rms_norm_v2_functional", (X, Y, GAMMA),
        lambda x, y, g: (*rms(x + y, g)[::-1], x + y),
    ),
    case(
        "npu_fusion_attention_v3", (r(4, 2, 8), r(4, 2, 8), r(4, 2, 8)), attend_packed, 2, "TND",
        actual_seq_qlen=torch.tensor([1, 4]), actual_seq_kvlen=torch.tensor([1, 4]),
    ),
    inference(
        "npu_fusion_attention_grad_v3", (Q, K, V, Q.cos()),
        lambda q, k, v, g: gradient_of(lambda q: attend(q, k, v), q, g), 2, "BNSD",
    ),
    case("npu_bmmV2", (X, Y.mT), torch.bmm, []),
    case(
        "npu_conv2d", (IMAGE, FILTER, r(4)), lambda *given: functional.conv2d(*given, 2, 1),
        [2, 2], [1, 1], [1, 1], 1,
    ),
    case(
        "npu_conv_transpose2d", (IMAGE, FILTER, r(4)),
        lambda *given: functional.conv_transpose2d(*given, 2, 0, 1),
        [0, 0], [1, 1], [2, 2], [1, 1], 1,
    ),
    case(
        "npu_moe_gating_top_k_softmax", (LOGITS,),
        lambda x: (x.softmax(1).topk(2)[0], x.topk(2)[1].int(), torch.arange(8).view(2, 4).T.int()),
        k=2,
    ),
    case(
        "npu_moe_token_permute", (LOGITS, EXPERTS),
        lambda x, _: (x[[0, 2, 1, 2, 3, 0, 1, 3]], ROWS),
    ),
    case(
        "npu_moe_token_unpermute", (r(8, 3), ROWS, r(4, 2)),
        lambda x, rows, probs: (x[rows].view(4, 2, 3) * probs[..., None]).sum(1),
    ),
    inference(
        "npu_quantize", (X * 50, torch.tensor([0.3, 1, 2]), torch.tensor([1, 0, -3]).int()),
        lambda *given: torch.quantize_per_channel(*given, 1, torch.qint8).int_repr(), torch.qint8,
    ),
    inference(
        "npu_quantize", (X, GAMMA * 99), lambda x, s: (x * s).round().clamp(-128, 127).char(), None,
        torch.qint8, -1, False,
    ),
    inference("npu_anti_quant", (INT8, r(4)), lambda x, scale: (x * scale).half()),
    inference("npu_dynamic_quant", (X,), dynamic_quant),
    inference("npu_weight_quant_batchmatmul", (LOGITS, INT8, r(4)), lambda x, w, s: x @ (w * s)),
    inference(
        "npu_bounding_box_encode", (BOXES[:1], BOXES[1:2]),
        lambda *_: torch.tensor([[0.2, 0.1, 0, -1]]), 0, 0, 0, 1, 0.5, 1, 1, 1,
    ),
    inference(
        "npu_bounding_box_decode", (BOXES[:1], torch.tensor([[0.2, 0.1, 0, -1]])),
        lambda *_: BOXES[1:2], 0, 0, 0, 1, 0.5, 1, 1, 1, (50, 50), 0.016,
    ),
    inference(
        "npu_iou", (BOXES, BOXES[:1]),
        lambda *_: torch.tensor([[n / (2 * 9.01**2 - n) for n in (81, 64, 0)]]),
    ),
    *(
        inference(name, APART, lambda *_, value=value: torch.tensor([[value]]), False, False)
        for name, value in (
            ("npu_giou", 1 / 5 - 1 / 6),
            ("npu_diou", 1 / 5 - 1.25 / 13),
            ("npu_ciou", 1 / 5 - 1.25 / 13 - UNLIKE**2 / (4 / 5 + UNLIKE)),
        )
    ),
    inference(
        "npu_nms_with_mask", (torch.cat([BOXES, torch.tensor([[3], [2], [1]])], 1),),
        lambda x: (x, torch.arange(3).int(), torch.tensor([1, 0, 1]).byte()), 0.5,
    ),
    inference(
        "npu_roi_align", (IMAGE, torch.tensor([[1.0, 0, 0, 4, 4]])),
        lambda x, _: x[1:, :, 1::2, 1::2], 1.0, 2, 2, 1, 0,
    ),
    case(
        "npu_roi_align", (IMAGE,), lambda x: x[1:, :, 1::2, 2:3],
        call=lambda f, x: f(x, x.new_tensor([[1.0, 0, 0, 4, 4]]), 1.0, 2, 1, 1, 0),
    ),
    case("npu_dtype_cast", (X,), torch.Tensor.double, torch.float64),
    case("npu_format_cast", (X,), torch.clone, 29),
    case("npu_transpose", (X,), lambda x: x.permute(2, 0, 1), (2, 0, 1)),
    case("npu_confusion_transpose", (X,), lambda x: x.view(6, 8).T, (1, 0), (6, 8), False),
    case("npu_slice", (X,), lambda x: x[1:, :2, 3:], (1, 0, 3), (1, 2, -1)),
    case("npu_indexing", (X,), lambda x: x[:1, ::2], (0, 0), (1, 3), (1, 2)),
    case("npu_pad", (X,), lambda x: functional.pad(x, (0, 0, 3, 0, 1, 2)), (1, 2, 3)),
    case("npu_broadcast", (GAMMA,), lambda x: x.expand(2, 8), (2, 8)),
    case("npu_reshape", (X,), lambda x: x.view(6, 8), (6, 8)),
    case("reverse", (X,), lambda x: x.flip(1), [1]),
    inference("npu_one_hot", (EXPERTS,), lambda x: functional.one_hot(x) * 3.0 + 2, -1, 3, 5, 2),
    case("npu_sort_v2", (X,), lambda x: x.sort(1, True).values, 1, True),
    case("npu_max", (X,), lambda x: (x.amax(1), x.argmax(1).int()), 1),
    case("npu_min", (X,), lambda x: (x.amin(1), x.argmin(1).int()), 1),
    *(
        inference(name, (LOGITS, EXPERTS, r(4)), lambda x, at, new: x.index_put(tuple(at.T), new))
        for name in ("npu_scatter_nd_update", "npu_scatter_nd_update_")
    ),
]  # fmt: skip


def leaves(tensors, device, gradients):
    moved = [tensor.to(device, copy=True) for tensor in tensors]
    return [each.requires_grad_(gradients and each.is_floating_point()) for each in moved]


def check(run, tensors, reference, gradients):
    ours, theirs = (leaves(tensors, device, gradients) for device in ("npu", "cpu"))
    expected = tree_leaves(reference(*theirs))
    found = tree_leaves(run(*ours))
    assert_close([each.cpu() for each in found[: len(expected)]], expected, rtol=1e-4, atol=1e-4)
    if gradients:
        pairs = [pair for pair in zip(found, expected, strict=False) if pair[1].requires_grad]
        weights = [torch.randn_like(pair[1]) for pair in pairs]
        torch.autograd.backward([pair[0] for pair in pairs], [each.npu() for each in weights])
        torch.autograd.backward([pair[1] for pair in pairs], weights)
        grads = [[each.grad for each in side] for side in (ours, theirs)]
        assert_close(*grads, rtol=1e-4, atol=1e-4, check_device=False)
    return found


@pytest.mark.parametrize(
    ("run", "tensors", "reference", "gradients"),
    COMMON + [pytest.param(*c.values, id=c.id, marks=pytest.mark.exhaustive) for c in OTHERS],
)
def test_values_gradients_and_fakes(run, tensors, reference, gradients):
    found = check(run, tensors, reference, gradients)
    fakes = tree_leaves(run(*leaves(tensors, "meta", gradients)))
    layouts = tree_map_only(torch.Tensor, lambda t: (t.shape, t.dtype), [found, fakes])
    assert layouts[0] == layouts[1]


@pytest.mark.parametrize(
    ("group_list", "kind"), [([1, 1, 3], 0), (torch.tensor([1, 0, 2]), 1)], ids=["ends", "counts"]
)
def test_grouped_matmul(group_list, kind):
    def run(x, weight):
        listed = group_list.npu() if kind else group_list
        return torch_npu.npu_grouped_matmul(
            [x], [weight], group_list=listed, split_item=2, group_type=0, group_list_type=kind
        )

    def reference(x, weight):
        return torch.cat([x[:1] @ weight[0], x[1:3] @ weight[2], torch.zeros(1, 5)])

    check(run, (LOGITS, r(3, 8, 5)), reference, True)


def test_dropout_and_its_gradient_share_a_mask():
    x = torch.ones(1000).npu().requires_grad_()
    out, mask = torch_npu._npu_dropout(x, 0.75)
    out.backward(x.detach())
    assert set(out.tolist()) == {0, 4}
    assert 180 < out.cpu().count_nonzero() < 320
    assert (
        x.grad.tolist() == out.tolist() == torch_npu.npu_dropout_do_mask(x, mask, 0.75)[0].tolist()
    )
    assert torch_npu.npu_dropout_gen_mask([1000], 0.75).shape == mask.shape


@pytest.mark.exhaustive
def test_exponential_draws_have_their_rate():
    x = torch.zeros(10_000).npu()
    assert torch_npu.npu_sim_exponential_(x, 4.0) is x
    assert x.mean().item() == pytest.approx(0.25, abs=0.02)


@pytest.mark.exhaustive
def test_adam_steps_match_pytorch():
    expected = X.clone()
    expected.grad = Y
    torch.optim.AdamW([expected], 0.1, (0.9, 0.99), 1e-12, 0).step()
    for function, settings in (
        (torch_npu.npu_apply_adam, (0.9, 0.99, 0.1, 0.9, 0.99, 1e-12, Y.npu(), False, False)),
        (torch_npu.npu_apply_adam_w, (1, 1, 0.1, 0, 0.9, 0.99, 1e-12, Y.npu(), None, False, False)),
    ):
        state = X.npu(), torch.zeros_like(X).npu(), torch.zeros_like(X).npu()
        version = state[0]._version
        assert function(*settings, out=state)[0] is state[0]
        assert state[0]._version > version
        assert_close(state[0].cpu(), expected)


@pytest.mark.exhaustive
def test_statistics_of_two_ranks_are_the_whole_batch_s():
    image, running = IMAGE.npu(), (torch.zeros(4).npu(), torch.zeros(4).npu())
    parts = [torch_npu.batch_norm_reduce(part, 0.1) for part in image.split(1)]
    sums = map(torch.stack, zip(*parts, strict=True))
    counts = torch.tensor([25, 25]).npu()
    found = torch_npu.batch_norm_gather_stats_update(image, *sums, *running, 0.5, 0.1, counts)
    variance, mean = torch.var_mean(IMAGE, (0, 2, 3), correction=0)
    expected = mean, (variance + 0.1).rsqrt(), mean / 2, variance / 2
    assert_close((*found, *running), expected, check_device=False)


def test_attention_writes_to_out():
    given, out = leaves((Q, K, V), "npu", False), [torch.empty_like(Q).npu(), torch.empty(1).npu()]
    space = torch_npu._npu_fused_infer_attention_score_get_max_workspace(*given, **HEADS)
    torch_npu.npu_fused_infer_attention_score.out(*given, **HEADS, workspace=space, out=out)
    assert_close(out[0].cpu(), attend(Q, K, V))


def test_a_cast_keeps_the_base_format():
    cast = torch_npu.npu_format_cast(IMAGE.npu(), torch_npu.Format.FRACTAL_NZ)
    assert torch_npu.get_npu_format(cast) == torch_npu.Format.NCHW
    with pytest.raises(RuntimeError, match="not a format"):
        torch_npu.npu_format_cast(cast, 1000)


def test_a_cast_labels_its_storage_where_internal_formats_are_allowed(monkeypatch):
    monkeypatch.setattr(torch.npu.config, "allow_internal_format", True)
    cast = torch_npu.npu_format_cast(plain := IMAGE.npu(), 29)
    formats = map(
        torch_npu.get_npu_format, (plain, cast, cast[0], torch_npu.npu_format_cast(cast, 0))
    )
    assert list(formats) == [0, 29, 29, 0] and torch.equal(cast.cpu(), IMAGE)


def test_refusals_name_their_cause():
    q = Q.npu()
    with pytest.raises(AttributeError, match=r"does not provide torch_npu\.npu_mla_prolog"):
        torch_npu.npu_mla_prolog  # noqa: B018
    with pytest.raises(NotImplementedError, match="kv_padding_size"):
        torch_npu.npu_incre_flash_attention(q, q, q, kv_padding_size=q)
    with pytest.raises(RuntimeError, match="keep_prob"):
        torch_npu.npu_fusion_attention(q, q, q, 2, "BNSD", keep_prob=1.5)
    with pytest.raises(RuntimeError, match="must be even"):
        torch_npu.npu_swiglu(X.npu(), 1)
    with pytest.raises(NotImplementedError, match="CPU"):
        torch_npu.npu_silu(X)
    q.requires_grad_()
    with pytest.raises(NotImplementedError, match="gradient"):
        torch_npu.npu_fused_infer_attention_score(q, q, q, **HEADS)[0].backward(q)
    with pytest.raises(RuntimeError, match="in place"):
        torch_npu.npu_apply_rotary_pos_emb(q, q, q, q)


def test_every_result_refuses_a_missing_gradient():
    x = X.half().npu().requires_grad_()
    for result in torch_npu.npu_add_rms_norm_cast(x, x, x.new_ones(x.shape[-1])):
        with pytest.raises(NotImplementedError, match="npu_add_rms_norm_cast"):
            (result.sum() + x.sum()).backward(retain_graph=True)


def test_giou_gives_a_column_and_diou_a_row():
    boxes = torch.rand(4, 3).npu()
    assert torch_npu.npu_giou(boxes, boxes, True).shape == (3, 1)
    assert torch_npu.npu_diou(boxes, boxes, True).shape == (1, 3)
