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
def test_pytorchs_encoder_runs_in_evaluation():
    encoder = nn.TransformerEncoder(
        nn.TransformerEncoderLayer(8, 2, 16, batch_first=True), 1
    ).eval()
    x, padding = torch.randn(2, 3, 8), torch.tensor([[False, False, True], [False] * 3])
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
