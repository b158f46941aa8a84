"""The quantising and sampling functions of `torch_npu`: values, fakes and symbolic sizes."""

import pytest
import torch
import torch_npu
from specs import fused_layers
from support.quantisation import from_mx, levels, mx, packed, symmetric
from torch.nn import functional
from torch.testing import assert_close
from torch.utils._pytree import tree_leaves, tree_map_only

torch.manual_seed(0)
r, E4M3, E8M0 = torch.randn, torch.float8_e4m3fn, torch_npu.float8_e8m0fnu
X, Y, GAMMA, SCALE = r(5, 64), r(5, 64), r(64), torch.rand(64) + 0.1
A, B = (torch.randint(-8, 8, shape, dtype=torch.int8) for shape in [(5, 64), (64, 64)])
SUMS, ROWS, ENDS = A.int() @ B.int(), r(5), torch.tensor([2, 5])
CODES, POWERS = mx(X, E4M3)
AT, K, P = torch.tensor([3, 0, 1, 1, 2]), torch.tensor([1, 5, 9, 64, 3]).int(), torch.rand(5)


def dynamic(x, dtype=None):
    y, scale = symmetric(x, dtype)
    return y, scale[:, 0]


def swiglu(x):
    return functional.silu(x[:, 32:]) * x[:, :32]


def rms(x):
    return functional.rms_norm(x, [64], GAMMA, 1e-6)


def as_bytes(codes, scales):
    return codes, scales.view(torch.uint8)


def case(name, want, *args, quick=False, **kwargs):
    """`want` has the first results, and None for one that may hold anything."""
    return pytest.param(
        name, want, (args, kwargs), id=name, marks=() if quick else pytest.mark.exhaustive
    )


CASES = [
    case("dynamic_quant", dynamic(X, torch.int32), X, dst_type=torch.quint4x2, quick=True),
    case("dynamic_quant_asymmetric", [None, (X.amax(1) - X.amin(1)) / 255], X),
    case("quantize", (X * SCALE).to(E4M3), X, SCALE, None, E4M3, -1, False, quick=True),
    case("anti_quant", (A * SCALE).half(), packed(A), SCALE, src_dtype=torch.quint4x2),
    case("group_quant", levels(X * Y[[0, 0, 1, 1, 1]]), X, Y[:2], ENDS),
    case("dequant_bias", (SUMS * SCALE).half(), SUMS, SCALE, None, None),
    case("convert_weight_to_int4pack", packed(B), B.int()),
    case(
        "dequant_swiglu_quant", dynamic(swiglu(SUMS * SCALE)), SUMS, weight_scale=SCALE,
        quant_mode=1, quick=True,
    ),
    case("swiglu_quant", dynamic(swiglu(X))[0], X, quant_mode=1),
    case("gelu_quant", dynamic(functional.gelu(X)), X),
    case("dynamic_block_quant", symmetric(X), X),
    case("dynamic_mx_quant", as_bytes(CODES, POWERS), X, dst_type=E4M3, quick=True),
    case(
        "dynamic_mx_quant_with_dual_axis", [CODES, None, *as_bytes(*mx(X, E4M3, 0))], X,
        dst_type=292,
    ),
    case("anti_mx_quant", from_mx(CODES, POWERS).bfloat16(), *as_bytes(CODES, POWERS)),
    case("swiglu_mx_quant", as_bytes(*mx(swiglu(X), E4M3)), X, dst_type=E4M3),
    case(
        "kronecker_quant", dynamic(X, torch.int32)[0][:, None], X[:, None], torch.eye(1),
        torch.eye(64),
    ),
    case("rms_norm_quant", levels((rms(X) + Y[0]) / SCALE + Y[1]), X, GAMMA, Y[0], SCALE, Y[1]),
    case("rms_norm_quant_v2", (levels(rms(X) / SCALE), torch.empty(0)), X, GAMMA, SCALE),
    case("add_rms_norm_quant", [levels(rms(X + Y) / SCALE), None, X + Y], X, Y, GAMMA, SCALE, None),
    case("add_rms_norm_dynamic_quant", [dynamic(rms(X + Y))[0], None, X + Y], X, Y, GAMMA),
    case("add_rms_norm_cast", [rms(X + Y)] * 2, X, Y, GAMMA),
    case("rms_norm_dynamic_mx_quant", as_bytes(*mx(rms(X), E4M3)), X, GAMMA, dst_type=E4M3),
    case(
        "add_rms_norm_dynamic_mx_quant", [mx(rms(X + Y), E4M3)[0], X + Y], X, Y, GAMMA,
        dst_type=E4M3,
    ),
    case(
        "quant_matmul", (SUMS * SCALE * ROWS[:, None]).bfloat16(), A, B, SCALE,
        pertoken_scale=ROWS, output_dtype=torch.bfloat16, quick=True,
    ),
    case(
        "quant_matmul", (from_mx(CODES, POWERS) @ from_mx(CODES, POWERS).T).float(), CODES, CODES.T,
        POWERS.view(torch.uint8).transpose(0, 1), pertoken_scale=POWERS.view(torch.uint8),
        scale_dtype=E8M0, pertoken_scale_dtype=E8M0, output_dtype=torch.float32,
        group_sizes=[1, 1, 32],
    ),
    case(
        "quant_matmul_gelu", functional.gelu(SUMS * SCALE * ROWS[:, None]).half(), A, B, ROWS,
        SCALE,
    ),
    case(
        "quant_matmul_reduce_sum", (SUMS * SCALE * ROWS[:, None]).bfloat16(), A[None], B[None],
        x1_scale=ROWS[None], x2_scale=SCALE,
    ),
    case("add_quant_matmul", X + SUMS * SCALE, X, A, B, SCALE),
    case("transpose_batchmatmul", (X @ Y.T)[:, None], X[None], Y.T[None]),
    case(
        "transpose_quant_batchmatmul", (SUMS * SCALE * ROWS[:, None])[:, None], A.to(E4M3)[:, None],
        B.to(E4M3)[None], torch.float32, x1_scale=ROWS, x2_scale=SCALE,
    ),
    case("fused_matmul", X @ Y.T * ROWS, X, Y.T, x3=ROWS, fused_op_type="mul"),
    case("ffn", (X @ Y.T).relu() @ X, X, Y.T, X, "relu"),
    case("clipped_swiglu", swiglu(X.roll(32, 1)), X, alpha=1, bias=0, interleaved=False),
    case("top_k_top_p", fused_layers.top_k_top_p(X, P, K), X, P, K),
    case("top_k_top_p_sample", X.argmax(1), X, K, P),
    case("top_k_top_p_sample", X.argmax(1), X, K * 0 + 1, P, post_sample="multiNomial"),
    case("gather_sparse_index", X[AT], X, AT),
    case("indexing", X.flip(1)[2], X, [2, 0], [0, 0], [1, -1], 2, 2, 0, 0, 1),
    case("masked_softmax_with_rel_pos_bias", (X + Y).softmax(1), X, None, Y),
    case("masked_causal_conv1d", fused_layers.causal(X[:, None], Y, None), X[:, None], Y),
    case("mhc_post", X + ROWS[:, None] * GAMMA, X, None, GAMMA, ROWS),
]  # fmt: skip


def call(name, given, device):
    args, kwargs = tree_map_only(torch.Tensor, lambda tensor: tensor.to(device), given)
    return tree_leaves(getattr(torch_npu, f"npu_{name}")(*args, **kwargs))


@pytest.mark.parametrize(("name", "want", "given"), CASES)
def test_values_and_fakes(name, want, given):
    found = call(name, given, "npu")
    for got, expected in zip(found, tree_leaves(want), strict=False):
        if expected is not None:
            assert got.dtype == expected.dtype
            tolerance = max(1e-4, 2**-7 * (got.itemsize == 2))
            assert_close(got.cpu().double(), expected.double(), rtol=tolerance, atol=1e-4)
    fakes = call(name, given, "meta")
    assert [(t.shape, t.dtype) for t in fakes] == [(t.shape, t.dtype) for t in found]


@pytest.mark.exhaustive
@pytest.mark.parametrize(
    ("name", "reference", "tensors"),
    [
        ("masked_causal_conv1d", lambda x, w: fused_layers.causal(x, w, None), (X[:, None], Y)),
        ("mhc_post", fused_layers.mhc_post, (X, r(5, 5), GAMMA, ROWS)),
    ],
)
def test_gradients(name, reference, tensors):
    ours, theirs = ([t.to(d, copy=True).requires_grad_() for t in tensors] for d in ("npu", "cpu"))
    found = torch.autograd.grad(getattr(torch_npu, f"npu_{name}")(*ours).square().sum(), ours)
    want = torch.autograd.grad(reference(*theirs).square().sum(), theirs)
    assert_close(found, want, rtol=1e-4, atol=1e-3, check_device=False)


@pytest.mark.exhaustive
@pytest.mark.parametrize("dtype", [torch.int8, E4M3])
def test_a_compiled_layer_serves_any_number_of_tokens(dtype):
    weight, scale = B.to(dtype).npu(), SCALE.npu()

    def layer(x):
        codes, tokens = torch_npu.npu_dynamic_quant(x * 2, dst_type=dtype)
        y = torch_npu.npu_quant_matmul(
            codes, weight, scale, pertoken_scale=tokens, output_dtype=torch.float32
        )
        return y + 1

    torch.compiler.reset()
    compiled = torch.compile(layer, fullgraph=True)
    for rows in (5, 9):
        torch._dynamo.mark_dynamic(x := r(rows, 64).npu(), 0)
        assert_close(compiled(x).cpu(), layer(x).cpu())
