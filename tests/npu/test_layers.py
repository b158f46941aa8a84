"""What OpInfo does not show of the layers: routes, state, refusals and second derivatives."""

import copy

import pytest
import torch
from torch import nn
from torch.nn import functional as fn
from torch.nn.attention import SDPBackend, sdpa_kernel
from torch.utils._pytree import tree_leaves, tree_map

from aclops.npu.fallback import FallbackWarning

slow = pytest.mark.exhaustive


@pytest.fixture(autouse=True)
def seeded():
    torch.manual_seed(0)


def outcome(device, layer, args, order):
    """The results, the buffers, and the derivatives up to this order."""
    is_module = isinstance(layer, nn.Module)
    layer = copy.deepcopy(layer).to(device) if is_module else layer
    args = tree_map(lambda t: t.detach().to(device).requires_grad_(t.is_floating_point()), args)
    leaves = [t for t in tree_leaves(args) if t.requires_grad]
    leaves += layer.parameters() if is_module else []
    with torch.set_grad_enabled(order > 0):
        last = tree_leaves(layer(*args))
    found = [*last, *(layer.buffers() if is_module else ())]
    for step in range(order):
        loss = sum(t.sin().sum() for t in last if t is not None)
        last = torch.autograd.grad(loss, leaves, create_graph=step + 1 < order, allow_unused=True)
        found += last
    return [t if t is None else t.cpu() for t in found]


def assert_agrees(layer, *args, order=1, error=1e-4):
    ours, theirs = (outcome(device, layer, args, order) for device in ("npu", "cpu"))
    torch.testing.assert_close(ours, theirs, rtol=error, atol=error)


def heads(count=4, length=5, dtype=torch.float32):
    return torch.randn(2, length, count, 8, dtype=dtype).transpose(1, 2)


def padded(hidden, kept):
    """Query 1 sees no key."""
    mask = torch.ones(2, 1, 5, 5).tril()
    mask[0, :, 1] = 0
    return torch.where(mask == 1, kept, hidden)


MASKS = {
    "none": None,
    "bool": padded(False, True),
    "infinite": padded(-torch.inf, 0.5),
    "lowest": padded(torch.finfo().min, 0.0),
    "matrix": padded(False, True)[0, 0],
}


@pytest.mark.parametrize("order", [0, 1])
@pytest.mark.parametrize("is_causal", [False, pytest.param(True, marks=slow)])
@pytest.mark.parametrize("kind", MASKS)
def test_attention_with_shared_heads_and_masks(kind, is_causal, order):
    def attend(q, k, v):
        mask = None if MASKS[kind] is None else MASKS[kind].to(q.device)
        out = fn.scaled_dot_product_attention(
            q, k, v, mask, is_causal=is_causal or mask is None, scale=0.3, enable_gqa=True
        )
        assert not order or "Flash" in out.grad_fn.name()
        return out.transpose(1, 2).view(2, 5, 32)

    assert_agrees(attend, heads(), heads(2), heads(2), order=order)


@slow
@pytest.mark.parametrize(("dtype", "error"), [(torch.float64, 1e-12), (torch.bfloat16, 4e-2)])
def test_attention_in_other_dtypes(dtype, error):
    given = heads(4, 3, dtype), heads(4, 7, dtype), heads(4, 7, dtype)
    assert_agrees(
        lambda *a: fn.scaled_dot_product_attention(*a, is_causal=True), *given, error=error
    )


def test_attention_gives_its_mask_a_gradient():
    assert_agrees(fn.scaled_dot_product_attention, heads(), heads(), heads(), torch.randn(4, 5, 5))


@slow
def test_attention_has_second_derivatives_with_the_math_backend():
    with sdpa_kernel(SDPBackend.MATH):
        assert_agrees(fn.scaled_dot_product_attention, heads(), heads(), heads(), order=2)


def test_attention_drops_weights():
    q, values = torch.zeros(1, 1, 64, 64).npu(), torch.eye(64)[None, None].npu()
    weights = fn.scaled_dot_product_attention(q, q, values, dropout_p=0.5).cpu()
    assert weights.unique().tolist() == [0, 1 / 32]
    assert 0.45 < (weights == 0).float().mean() < 0.55


def test_dropout_follows_the_seed_and_its_gradient_follows_the_mask():
    def dropped(seed):
        torch.manual_seed(seed)
        x = torch.ones(4096, device="npu", requires_grad=True)
        y = fn.dropout(x, 0.75)
        assert torch.equal(torch.autograd.grad(y.sum(), x)[0], y)
        return y.detach().cpu()

    assert torch.equal(dropped(1), dropped(1))
    assert not torch.equal(dropped(1), dropped(2))
    assert dropped(1).unique().tolist() == [0, 4]
    assert 0.9 < dropped(1).mean() < 1.1


def test_double_backward():
    layers = nn.Sequential(
        nn.Conv2d(2, 4, 3), nn.BatchNorm2d(4), nn.SiLU(), nn.MaxPool2d(2), nn.Flatten(),
        nn.LayerNorm(16), nn.Linear(16, 5), nn.LogSoftmax(1),
    )  # fmt: skip
    assert_agrees(layers, torch.randn(3, 2, 6, 6), order=2, error=1e-3)


@slow
@pytest.mark.parametrize("order", [0, 2])
@pytest.mark.parametrize(
    "make",
    [
        lambda: nn.BatchNorm1d(4).eval(),
        lambda: nn.BatchNorm1d(4, affine=False, momentum=None),
        lambda: nn.InstanceNorm1d(4, track_running_stats=True),
        lambda: nn.GroupNorm(2, 4),
        lambda: nn.RMSNorm(6),
        lambda: nn.RMSNorm((4, 6), elementwise_affine=False),
        lambda: nn.PReLU(4),
        lambda: nn.Mish(),
        lambda: nn.ConvTranspose1d(4, 2, 3, 2, bias=False),
        lambda: nn.utils.parametrizations.weight_norm(nn.Linear(6, 3)),
        lambda: nn.LSTM(6, 5, 2, bidirectional=True),
        lambda: nn.LSTM(6, 5, bias=False, proj_size=3),
        lambda: nn.GRU(6, 5, batch_first=True),
        lambda: nn.RNN(6, 5),
    ],
)
def test_layers_with_state_and_second_derivatives(make, order):
    assert_agrees(make(), torch.randn(3, 4, 6), order=order, error=1e-3)


@slow
@pytest.mark.parametrize("is_affine", [False, True])
def test_the_parts_of_synchronised_batch_norm_make_batch_norm(is_affine):
    x, grad = torch.randn(3, 4, 6, requires_grad=True), torch.randn(3, 4, 6)
    running, weight = torch.ones(2, 4), torch.randn(4) if is_affine else None
    tracked, scale, count = running.npu(), weight.npu() if is_affine else None, torch.tensor([18])
    out = fn.batch_norm(x, *running, weight, training=True)
    theirs = out, *torch.autograd.grad(out, x, grad), running

    x, grad, count = x.detach().npu(), grad.npu(), count.int().npu()
    own = (statistic[None] for statistic in torch.batch_norm_stats(x, 1e-5))
    both = torch.batch_norm_gather_stats_with_counts(x, *own, *tracked, 0.1, 1e-5, count.float())
    *sums, _, _ = torch.batch_norm_backward_reduce(grad, x, *both, scale, True, is_affine, False)
    out = torch.batch_norm_elemt(x, scale, None, *both, 1e-5)
    ours = out, torch.batch_norm_backward_elemt(grad, x, *both, scale, *sums, count), tracked
    torch.testing.assert_close([t.cpu() for t in ours], theirs)


@pytest.mark.parametrize("kind", [nn.LSTM, nn.GRU])
def test_recurrent_cells_have_gradients(kind):
    assert_agrees(kind(6, 5), torch.randn(3, 4, 6))


@slow
def assert_encodes(layer, depth=1, **options):
    encoder, x = nn.TransformerEncoder(layer, depth, **options).eval(), torch.randn(2, 3, 8)
    padding = torch.tensor([[False, False, True], [False] * 3])
    with torch.no_grad():
        theirs = encoder(x, src_key_padding_mask=padding)
        ours = encoder.npu()(x.npu(), src_key_padding_mask=padding.npu())
    torch.testing.assert_close(ours.cpu(), theirs)


@pytest.mark.parametrize(
    "call",
    [
        lambda x: x @ x.half(),
        lambda x: torch.addmm(x.half(), x, x),
        lambda x: torch.bmm(x[None], x.expand(2, 3, 3)),
        lambda x: fn.conv1d(x[None], x[..., None].half()),
    ],
)
def test_products_refuse_what_pytorch_refuses(call):
    with pytest.raises(RuntimeError, match=r"one dtype|differ in batch"):
        call(torch.ones(3, 3).npu())


def test_a_product_honours_a_conjugate_view(fallback_allowed, recwarn):
    x = torch.randn(3, 3, dtype=torch.complex64)
    torch.testing.assert_close((x.npu().mH @ x.npu()).cpu(), x.mH @ x)
    assert all(found.category is FallbackWarning for found in recwarn)


def test_a_singular_matrix_gives_pytorchs_error_or_code(fallback_allowed, recwarn):
    singular = torch.ones(2, 2).npu()
    assert torch.linalg.inv_ex(singular).info.item() == 2
    with pytest.raises(torch.linalg.LinAlgError):
        torch.linalg.inv(singular)


@pytest.mark.parametrize("dtype", [torch.bfloat16, pytest.param(torch.float16, marks=slow)])
def test_autocast_casts_by_operator(dtype):
    linear, x = nn.Linear(8, 8).npu(), torch.randn(4, 8).npu()
    with torch.autocast("npu", dtype):
        y = linear(x)
        assert y.dtype == y.relu().dtype == y.softmax(1, dtype=dtype).dtype == dtype
        assert y.softmax(1).dtype == y.sum().dtype == fn.layer_norm(y, [8]).dtype == torch.float32
        assert torch.addcmul(x, y, y).dtype == torch.float32
        assert (x.cpu() @ x.cpu().T).dtype == torch.float32
        with torch.autocast("npu", enabled=False):
            exact = linear(x)
        loss = fn.mse_loss(y, x)
    assert exact.dtype == loss.dtype == torch.float32
    ours, theirs = (torch.autograd.grad(t, linear.weight) for t in (loss, fn.mse_loss(exact, x)))
    torch.testing.assert_close(ours[0].cpu(), theirs[0].cpu(), rtol=2e-2, atol=1e-2)


@pytest.mark.exhaustive
def test_convolutions_named_after_the_cpu_s_kernels():
    x, weight = torch.randn(1, 2, 4, 4), torch.randn(2, 2, 3, 3)
    found = torch._nnpack_spatial_convolution(x.npu(), weight.npu(), None, [1, 0])
    torch.testing.assert_close(found.cpu(), torch.conv2d(x, weight, padding=(1, 0)))
    found = torch._C._nn.slow_conv_transpose2d(x[0].npu(), weight.npu(), (3, 3), stride=2)
    torch.testing.assert_close(found.cpu(), torch.conv_transpose2d(x[0], weight, stride=2))


@slow
def test_dilated_and_depthwise_convolutions_by_their_own_names():
    aten, x, weight = torch.ops.aten, torch.randn(1, 2, 5, 5), torch.randn(2, 2, 2, 2)
    assert_agrees(lambda x, w: aten.slow_conv_dilated2d(x, w, (2, 2), dilation=(2, 2)), x, weight)
    assert_agrees(lambda x, w: aten.thnn_conv2d(x, w, (2, 2)), x, weight)
    weight = weight.view(4, 1, 2, 2)
    found = aten._conv_depthwise2d(x.npu(), weight.npu(), (2, 2), None, (1, 1), (1, 0), (1, 1))
    torch.testing.assert_close(found.cpu(), torch.conv2d(x, weight, padding=(1, 0), groups=2))


@slow
def test_16_bit_factors_may_give_their_float32_sums():
    a, b = torch.randn(2, 2, 8, 8).bfloat16()
    exact, a, b = a.float() @ b.float(), a.npu(), b.npu()
    torch.testing.assert_close(torch.bmm(a, b, torch.float32).cpu(), exact)
    found = torch.addmm(exact[0].npu(), a[0], b[0], torch.float32, beta=2)
    torch.testing.assert_close(found.cpu(), 3 * exact[0])
    with pytest.raises(RuntimeError, match="out_dtype"):
        torch.mm(a[0], b[0], torch.float16)


@pytest.mark.parametrize("norm_first", [False, pytest.param(True, marks=slow)])
def test_the_fast_path_of_encoders_is_the_cpus(norm_first):
    assert torch.backends.mha.get_fastpath_enabled()
    layer = nn.TransformerEncoderLayer(8, 2, 16, batch_first=True, norm_first=norm_first)
    assert_encodes(layer, enable_nested_tensor=not norm_first)


@slow
@pytest.mark.parametrize("needs_weights", [False, True])
@pytest.mark.parametrize("kind", ["key_padding_mask", "attn_mask", "both", "nested"])
def test_the_fast_path_of_attention_is_the_cpus(kind, needs_weights):
    layer, x = nn.MultiheadAttention(8, 2, batch_first=True).eval(), torch.randn(2, 5, 8)
    padding = torch.arange(5) >= torch.tensor([[4], [2]])
    masks = {"key_padding_mask": padding, "attn_mask": torch.ones(5, 5).triu(1).bool()}

    @torch.no_grad()
    def run(device):
        given = {name: m.to(device) for name, m in masks.items() if kind in (name, "both")}
        y = x.to(device)
        y = torch._nested_tensor_from_mask(y, ~padding.to(device)) if kind == "nested" else y
        out, weights = layer.to(device)(y, y, y, need_weights=needs_weights, **given)
        return out.to_padded_tensor(0) if out.is_nested else out, weights

    torch.testing.assert_close(run("npu"), run("cpu"), check_device=False)


@slow
def test_an_encoder_with_a_hook_takes_nested_tensors_apart():
    layer = nn.TransformerEncoderLayer(8, 2, 16, batch_first=True)
    layer.linear1.register_forward_hook(lambda module, given, result: None)
    assert_encodes(layer, 2)


@pytest.mark.parametrize("is_cached", [False, True])
def test_autocast_keeps_its_casts_until_the_block_ends(is_cached):
    weight = torch.ones(2, 2, device="npu", requires_grad=True)
    with torch.autocast("npu", torch.bfloat16, cache_enabled=is_cached):
        casts = [(weight @ weight).grad_fn.next_functions[0][0] for _ in range(2)]
        assert (casts[0] is casts[1]) == is_cached
        with torch.no_grad():
            weight.mul_(2)
        assert (weight @ weight)[0, 0].item() == 8
    weight.data = weight.data * 2
    with torch.autocast("npu", torch.bfloat16):
        assert (weight @ weight)[0, 0].item() == 32


def test_a_gradient_may_be_sparse():
    table = nn.Embedding(3, 1, sparse=True).npu()
    table(torch.tensor([2, 0, 2]).npu()).sum().backward()
    grad = table.weight.grad
    assert grad.is_sparse and grad.device.type == "npu"
    assert grad.to_dense().tolist() == grad.cpu().to_dense().tolist() == [[1], [0], [2]]


@slow
@pytest.mark.filterwarnings("ignore::aclops.npu.fallback.FallbackWarning")
@pytest.mark.parametrize("kind", [torch.optim.SGD, torch.optim.SparseAdam, torch.optim.Adagrad])
def test_optimisers_take_sparse_gradients(kind, fallback_allowed):
    tables = [nn.Embedding(4, 2, sparse=True)]
    tables.append(copy.deepcopy(tables[0]).npu())
    for table in tables:
        optimiser = kind(table.parameters(), lr=0.1)
        for rows in ([2, 0, 2], [1]):
            table(torch.tensor(rows, device=table.weight.device)).square().sum().backward()
            optimiser.step()
    torch.testing.assert_close(tables[1].weight.cpu(), tables[0].weight)


@slow
def test_what_only_an_npu_takes():
    cell, x = nn.LSTMCell(4, 3), torch.randn(2, 4).half()
    expected = cell(x.float())[0].half()
    torch.testing.assert_close(cell.npu()(x.npu())[0].cpu(), expected)
    hot = fn.one_hot(torch.tensor([1, 0]).int().npu())
    assert (hot.dtype, hot.tolist()) == (torch.int32, [[0, 1], [1, 0]])
    with pytest.raises(RuntimeError) as caught:
        hot.sum(3)
    assert isinstance(caught.value, IndexError)


@slow
def test_corners_of_the_cpus_behaviour():
    assert_agrees(lambda x, w: fn.conv1d(x, w), torch.ones(2, 0, 5), torch.ones(3, 0, 2))
    assert_agrees(lambda x: (x.unfold(0, 3, 2)[:2].fill_(1), x), torch.zeros(7).long(), order=0)
    aten, x = torch.ops.aten, torch.randn(1, 2, 4, 4)
    assert_agrees(
        lambda x: aten.adaptive_avg_pool2d(x, [3, 2], out=x.new_empty(0)), x.detach(), order=0
    )
    assert_agrees(lambda x: aten._add_relu(x, 0.5, 2), x, order=0)
    with pytest.raises(RuntimeError, match="not finite"):
        torch.full((1,), torch.inf, device="npu").histc()


def test_the_gradients_of_attention_have_the_cpus_layout():
    def strides(device):
        x = heads().contiguous().to(device).requires_grad_()
        out = fn.scaled_dot_product_attention(x, x.detach(), x.detach())
        return torch.autograd.grad(out, x, out)[0].stride()

    assert strides("npu") == strides("cpu")
