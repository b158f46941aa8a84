"""What PyTorch's samples of single operators leave out: lists, state, promotion and layouts."""

import itertools

import pytest
import torch
from torch.utils._pytree import tree_leaves


def assert_agrees(function, **tolerances):
    """`function(x)` gives the same for a matrix on either device."""
    x = torch.randn(3, 4, generator=torch.Generator().manual_seed(0))
    actual, expected = function(x.to("npu")), function(x)
    torch.testing.assert_close(actual, expected, check_device=False, equal_nan=True, **tolerances)
    for ours, theirs in zip(tree_leaves(actual), tree_leaves(expected), strict=True):
        if isinstance(theirs, torch.Tensor) and theirs.ndim > 1:
            assert ours.is_contiguous() == theirs.is_contiguous()


def images(x):
    return x.view(1, 3, 2, 2).contiguous(memory_format=torch.channels_last)


CASES = {
    "temporary operands": lambda x: torch.fmax(x, x[0, 0]),
    "any of no axes": lambda x: torch.ops.aten.any.dims(x > 0, []),
    "sum of all axes": lambda x: x.sum([]),
    "all of bytes": lambda x: (x > 0).byte().all(1),
    "indices on the cpu": lambda x: x[torch.tensor([-1, 0]), 1:],
    "assignment under a mask": lambda x: x.index_put_((x > 0,), torch.tensor(2.0)),
    "fill of an expanded tensor": lambda x: x[:1].expand(2, 4).fill_(3),
    "cat of transposes": lambda x: torch.cat([x.t(), x.t()], 1),
    "cat of channels last": lambda x: torch.cat([images(x), images(x)], 1),
    "a broadcast operand sets the layout": lambda x: x[:2, :3] + x.view(2, 3, 2).mT,
    "a bias keeps channels last": lambda x: x[:, :1, None] + images(x),
    "masked_fill of a transpose": lambda x: x.t().masked_fill(x.t() > 0, 1),
    "product of int8": lambda x: torch._int_mm((x * 9).char(), (x * 9).char().t()),
    "conjugate": lambda x: torch.complex(x, x).conj().clone(),
    "negated view": lambda x: torch.complex(x, x).conj().imag.double(),
    "unique": lambda x: (x > 0).long().unique(return_counts=True),
    "fake quantisation": lambda x: torch.fake_quantize_per_tensor_affine(x, 0.1, 3, 0, 15),
    "fake quantisation by channel": lambda x: torch.fake_quantize_per_channel_affine(
        x, x[0].abs(), x[0].int() * 0, 1, -3, 3
    ),
}


@pytest.mark.parametrize("name", CASES)
def test_agrees_with_the_cpu(name):
    assert_agrees(CASES[name])


def test_integers_become_floats_of_the_default_dtype():
    torch.set_default_dtype(torch.float64)
    try:
        assert_agrees(lambda x: [(n := (x * 9).long()) / 7, n * 0.1, n.sin(), n.logsumexp(0)])
        assert_agrees(lambda x: [torch.arange(0.5, 3, device=x.device), x.float() / 7])
    finally:
        torch.set_default_dtype(torch.float32)


@pytest.mark.parametrize(
    "call",
    [
        lambda x: torch.tensor(0.0).add_(x.sum()),
        lambda x: x.add_(x[None]),
        lambda x: x.long().mul_(0.5),
        lambda x: torch.ones(3)[x.long()],
        lambda x: x[:1].expand(3).add_(x),
        lambda x: torch.arange(3, device="npu:7"),
    ],
)
@pytest.mark.filterwarnings("ignore:.*runs on the CPU")
def test_bad_calls_raise(call, fallback_allowed):
    with pytest.raises(RuntimeError):
        call(torch.ones(3, device="npu"))


@pytest.mark.exhaustive
@pytest.mark.parametrize("name", ["add", "mul", "div", "eq", "lt", "pow", "remainder", "clamp_min"])
def test_promotion(name, fallback_allowed):
    dtypes = [torch.bool, torch.uint8, torch.int32, torch.bfloat16, torch.float32, torch.float64]
    tensors = [torch.tensor(n).to(dtype) for dtype in dtypes for n in ([1, 2, 3], 2)]
    for a, b in itertools.product(tensors, [*tensors, True, 2, 2.5]):
        try:
            expected = getattr(torch, name)(a, b)
        except RuntimeError:
            continue
        actual = getattr(torch, name)(a.to("npu"), b.to("npu") if torch.is_tensor(b) else b)
        torch.testing.assert_close(actual.cpu(), expected, msg=f"{a!r} and {b!r} give {actual!r}")


def arguments_of(op, x):
    values = {
        "List[Tensor]": lambda: [x.abs() / 4, x[0].abs() / 5],
        "Tensor": lambda: torch.tensor([0.5, 2]) if "addc" in str(op) else x[0, 0].abs(),
        "number": lambda: 0.75,
        "List[number]": lambda: [0.5, 2],
    }
    return [values[str(a.type)]() for a in op._schema.arguments if not a.has_default_value()]


def foreach_cases():
    from aclops.npu.binding import kernels

    usual = (
        "aten._foreach_add_.Scalar",
        "aten._foreach_addcdiv_.Tensor",
        "aten._foreach_lerp.List",
    )
    return [
        pytest.param(op, id=str(op), marks=() if str(op) in usual else pytest.mark.exhaustive)
        for op in kernels
        if str(op).startswith("aten._foreach")
    ]


@pytest.mark.parametrize("op", foreach_cases())
def test_foreach(op):
    def call(x):
        arguments = arguments_of(op, x)
        return op(*arguments), arguments

    assert_agrees(call)
    if not op._schema.returns:
        arguments = arguments_of(op, torch.ones(3, 4, device="npu"))
        versions = [tensor._version for tensor in arguments[0]]
        op(*arguments)
        assert all(t._version > old for t, old in zip(arguments[0], versions, strict=True))


def test_foreach_copy_crosses_devices():
    targets = [torch.zeros(()), torch.zeros(2, device="npu")]
    torch._foreach_copy_(targets, [torch.ones((), device="npu"), torch.ones(2)], non_blocking=True)
    assert [target.tolist() for target in targets] == [1, [1, 1]]


OPTIMIZERS = [
    ("SGD", {"momentum": 0.9, "nesterov": True}),
    ("AdamW", {}),
    ("Adam", {"amsgrad": True, "maximize": True}),
]


@pytest.mark.parametrize("way", ["foreach", "fused"])
@pytest.mark.parametrize(("name", "options"), OPTIMIZERS)
def test_optimizers_with_a_scaled_loss(name, options, way):
    def train(x):
        parameters = [torch.nn.Parameter(x.clone()), torch.nn.Parameter(x[0].clone())]
        make = getattr(torch.optim, name)
        optimizer = make(parameters, lr=0.1, weight_decay=0.1, **options, **{way: True})
        scaler = torch.amp.GradScaler(x.device.type, init_scale=8, growth_interval=2)
        for factor in (1, 2, torch.inf, 3):
            optimizer.zero_grad()
            scaler.scale(sum((p * p * factor).sum() for p in parameters)).backward()
            scaler.step(optimizer)
            scaler.update()
        return [p.detach() for p in parameters], scaler.get_scale()

    assert_agrees(train)


DRAWS = {
    "normal_": (2, 3),
    "uniform_": (-1, 4),
    "bernoulli_": (0.2,),
    "random_": (3, 9),
    "exponential_": (4,),
    "log_normal_": (0.5, 0.25),
    "cauchy_": (1, 2),
    "geometric_": (0.3,),
}


@pytest.mark.parametrize("name", DRAWS)
def test_draws_follow_their_distribution_and_generator(name):
    def draw(device, generator):
        return getattr(torch.empty(20_000, device=device), name)(*DRAWS[name], generator=generator)

    generator = torch.Generator().manual_seed(1)
    first, second = draw("npu", generator).cpu(), draw("npu", generator).cpu()
    assert torch.equal(draw("npu", generator.manual_seed(1)).cpu(), first)
    assert not torch.equal(first, second)
    samples = first.sort().values, draw("cpu", generator).sort().values
    ours, theirs = (torch.searchsorted(each, first, right=True) / len(first) for each in samples)
    assert (ours - theirs).abs().max() < 0.025  # the Kolmogorov-Smirnov distance


def test_gamma_draws_have_their_mean():
    draws = torch._standard_gamma(torch.full((10_000,), 3.0, device="npu"))
    assert draws.mean().item() == pytest.approx(3, abs=0.15)


def test_the_truth_of_bytes_can_be_stored_as_bool():
    out = torch.empty(0, dtype=torch.bool, device="npu")
    torch.all(torch.tensor([[1, 2], [0, 3]], dtype=torch.uint8).npu(), 1, out=out)
    assert out.tolist() == [True, False]
