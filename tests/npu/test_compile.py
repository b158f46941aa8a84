"""`torch.compile` on npu, against the CPU's eager results."""

import copy
import subprocess
import sys

import pytest
import torch
import torch_npu
from torch import nn
from torch.testing import assert_close
from torch.utils.checkpoint import checkpoint

import aclops
from aclops.executor.stream import Stream

exhaustive = pytest.mark.exhaustive


@pytest.fixture(autouse=True)
def fresh():
    torch.manual_seed(0)
    torch.compiler.reset()


@pytest.fixture
def launches(monkeypatch):
    """`launches(function, *arguments)` names what that call launches."""

    def run(function, *arguments):
        names, launch = [], Stream._launch

        def noted(stream, call, *rest):
            names.append(call.name)
            launch(stream, call, *rest)

        with monkeypatch.context() as patch:
            patch.setattr(Stream, "_launch", noted)
            function(*arguments)
        return names

    return run


def same(found, wanted):
    assert_close(found, wanted, check_device=False, atol=1e-4, rtol=1e-4)


def agrees(function, *inputs, **options):
    compiled = torch.compile(function, **options)
    same(compiled(*(x.npu() for x in inputs)), function(*(x.clone() for x in inputs)))
    return compiled


def trains_alike(model, x, launches):
    twin = copy.deepcopy(model).npu()
    compiled = torch.compile(twin, fullgraph=True)
    for _ in range(3):
        losses = []
        for run, data in (model, x), (compiled, x.npu()):
            run.zero_grad()
            losses.append(run(data).square().mean())
            losses[-1].backward()
            with torch.no_grad():
                for parameter in run.parameters():
                    parameter -= 0.1 * parameter.grad
        same(*losses)
        same([p.grad for p in twin.parameters()], [p.grad for p in model.parameters()])
    same(twin.state_dict(), model.state_dict())
    twin.zero_grad()
    ones = torch.ones_like(compiled(data))
    names = launches(lambda: torch.autograd.grad(compiled(data), [*twin.parameters()], ones))
    assert names == ["torch.compile"] * 2
    with torch.no_grad():
        same(compiled.eval()(data), model.eval()(x))
        assert launches(compiled, data) == ["torch.compile"]


class Attention(nn.Module):
    def __init__(self):
        super().__init__()
        self.norm, self.qkv, self.out = nn.LayerNorm(16), nn.Linear(16, 48), nn.Linear(16, 16)

    def forward(self, x):
        heads = [t.unflatten(2, (2, 8)).transpose(1, 2) for t in self.qkv(self.norm(x)).chunk(3, 2)]
        mixed = nn.functional.scaled_dot_product_attention(*heads, is_causal=True)
        return x + self.out(mixed.transpose(1, 2).flatten(2))


def test_an_mlp_trains(launches):
    model = nn.Sequential(nn.Linear(8, 16), nn.GELU(), nn.Linear(16, 4))
    trains_alike(model, torch.randn(5, 8), launches)


@exhaustive
@pytest.mark.parametrize("layout", [torch.contiguous_format, torch.channels_last])
def test_a_cnn_with_batch_norm_trains(launches, layout):
    layers = nn.Conv2d(3, 4, 3), nn.BatchNorm2d(4), nn.ReLU(True), nn.MaxPool2d(2), nn.Flatten()
    x = torch.randn(2, 3, 8, 8).contiguous(memory_format=layout)
    trains_alike(nn.Sequential(*layers, nn.Linear(36, 2)), x, launches)


@exhaustive
def test_attention_trains(launches):
    trains_alike(Attention(), torch.randn(2, 5, 16), launches)


@pytest.mark.parametrize("backend", [None, "eager", "aot_eager"])
def test_dynamo_leaves_the_kernels_alone_at_a_graph_break(backend):
    def broken(x):
        y = x + 1
        if y.sum().item() > 0:
            y = y[y > 1]
        return y * len(y.tolist())

    seen = len(torch._dynamo.convert_frame.input_codes.seen)
    agrees(broken, torch.randn(6), backend=backend)
    codes = [code() for code in torch._dynamo.convert_frame.input_codes.seen[seen:]]
    files = {code.co_filename for code in codes if code}
    assert __file__ in files
    assert not [name for name in files if name.startswith((*aclops.__path__, "<aclops"))]


def test_sizes_that_change_are_planned_once_they_recur(launches, monkeypatch):
    def function(x, w):
        return (x + x.shape[0]).flatten() * 2, w * 2 + 1

    monkeypatch.setattr("aclops.npu.compiler.backend.CALLS_BEFORE_SPECIALISING", 2)
    compiled, w = torch.compile(function), torch.randn(3)
    for n in (4, 5, 6, 6, 6, 7, 7, 7, 6):
        x = torch.randn(n, 3)
        same(compiled(x.npu(), w.npu()), function(x, w))
    assert launches(compiled, x.npu(), w.npu()) == ["torch.compile"]
    assert launches(compiled, x[:2].npu(), w.npu()) == ["add", "mul", "torch.compile"]


def test_outputs_alias_and_inputs_change_as_in_eager_mode():
    def function(x, y):
        x[1:].mul_(2)
        z = y.t() + 1
        return z, z[1], (y * 2)[1:, ::2], y[1], x.new_empty(0, 2), y.as_strided((2,), (2,), 1) + 1

    mine = torch.randn(5, 4), torch.randn(4, 4)
    ours = [each.npu() for each in mine]
    wanted, found = function(mine[0], mine[1][1:]), torch.compile(function)(ours[0], ours[1][1:])
    assert [t.stride() for t in found] == [t.stride() for t in wanted]
    for results in found, wanted:
        results[0].add_(1)
        results[3].add_(1)
    same((found, ours), (wanted, mine))


def test_random_operators_draw_what_eager_ones_do(launches):
    def function(x):
        return torch.rand_like(x) + x, torch.randn(8, device=x.device)

    x, compiled, draws = torch.ones(8).npu(), torch.compile(function), []
    for run in compiled, function:
        torch.manual_seed(1)
        draws.append([run(x), run(x)])
    same(*draws)
    assert launches(compiled, x) == ["torch.compile"]


def test_what_cannot_be_traced_runs_in_between(launches):
    calls = []

    @torch.library.custom_op("test_compile::counted", mutates_args=())
    def counted(x: torch.Tensor) -> torch.Tensor:
        calls.append(x.device.type)
        return x + 1

    def function(x):
        y = counted(x * 2).view(torch.int32).view(torch.float32) + 1
        return (y.cpu() + 1).to(x.device) * 2

    counted.register_fake(torch.empty_like)
    compiled = agrees(function, torch.randn(4), fullgraph=True)
    assert launches(compiled, torch.ones(4).npu()).count("torch.compile") >= 3
    assert calls == ["npu", "cpu", "npu"]


def test_the_fallback_is_still_refused_or_counted(monkeypatch):
    def function(x):
        return torch.special.airy_ai(x + 1) * 2

    with pytest.raises(NotImplementedError, match="airy_ai"):
        torch.compile(function)(torch.ones(4).npu())
    monkeypatch.delenv("ACLOPS_TORCH_FALLBACK")
    with pytest.warns(UserWarning, match="airy_ai"):
        agrees(function, torch.randn(4))


def test_it_runs_on_the_current_stream(stalled):
    compiled, x, side = torch.compile(lambda x: x * 2 + 1), torch.ones(4).npu(), torch.npu.Stream()
    compiled(x)
    torch.npu.synchronize()
    with torch.npu.stream(side):
        with stalled(side):
            y = compiled(x.add_(1))
        assert y.tolist() == [5] * 4


def test_inductor_keeps_the_cpu_and_its_settings(monkeypatch):
    given = []

    def compile_fx(module, inputs, config_patches, **_):
        given.append(config_patches["max_autotune"])
        return module

    monkeypatch.setattr("torch._inductor.compile_fx.compile_fx", compile_fx)
    compiled = torch.compile(lambda x: x * 2 + 1, mode="max-autotune-no-cudagraphs")
    compiled(torch.ones(4))
    with pytest.warns(UserWarning, match="max_autotune.*no effect on npu"):
        assert compiled(torch.ones(4).npu()).tolist() == [3] * 4
    assert given == [True]


@exhaustive
def test_the_checker_is_silent():
    model = nn.Sequential(nn.Linear(8, 16), nn.GELU(), nn.Linear(16, 4))
    with aclops.check():
        torch.compile(model.npu())(torch.randn(5, 8).npu()).sum().backward()
        assert model[2].bias.grad.tolist() == [5] * 4


@exhaustive
def test_the_device_does_not_load_dynamo():
    program = "import sys, torch_npu; assert 'torch._dynamo' not in sys.modules"
    subprocess.run([sys.executable, "-c", program], check=True)


@exhaustive
def test_a_second_shape_trains():
    model = Attention()
    twin = copy.deepcopy(model).npu()
    compiled = torch.compile(twin)
    for length in (5, 6, 7):
        x = torch.randn(2, length, 16)
        for run, data in (model, x), (compiled, x.npu()):
            run(data).square().mean().backward()
        same([p.grad for p in twin.parameters()], [p.grad for p in model.parameters()])


@exhaustive
@pytest.mark.parametrize("is_checkpointed", [False, True])
def test_the_gradient_of_dropout_has_the_mask_of_its_call(is_checkpointed):
    def function(x):
        if is_checkpointed:
            return checkpoint(nn.functional.dropout, x, use_reentrant=False)
        return nn.functional.dropout(x)

    compiled, x = torch.compile(function), torch.ones(64).npu().requires_grad_()
    first, second = compiled(x), compiled(x)
    assert not torch.equal(first, second)
    for y in first, second:
        same(torch.autograd.grad(y.sum(), x)[0], y)


@exhaustive
def test_autocast_and_inference_mode(launches):
    model, x = Attention().npu(), torch.randn(2, 5, 16).npu()
    compiled = torch.compile(model, fullgraph=True)
    with torch.inference_mode(), torch.autocast("npu", torch.bfloat16):
        assert_close(compiled(x), model(x), atol=1e-2, rtol=1e-2)
        assert launches(compiled, x) == ["torch.compile"]


@exhaustive
def test_the_functions_of_torch_npu_are_traced(launches):
    def function(x, gamma):
        return torch_npu.npu_rms_norm(x + 1, gamma)[0]

    inputs = [torch.randn(shape).npu().requires_grad_() for shape in ((3, 8), 8)]
    compiled = torch.compile(function, fullgraph=True)
    same(*(torch.autograd.grad(run(*inputs).sum(), inputs) for run in (compiled, function)))
    assert launches(compiled, *inputs) == ["torch.compile"]


@exhaustive
def test_an_optimiser_steps():
    x = torch.randn(4)
    parameters = [nn.Parameter(each) for each in (x.npu(), x)]
    ours, theirs = (torch.optim.AdamW([parameter], 0.1) for parameter in parameters)
    step = torch.compile(ours.step)
    for _ in range(3):
        for parameter in parameters:
            parameter.grad = parameter.detach() * 2
        step()
        theirs.step()
    same(*parameters)


@exhaustive
def test_control_flow_constants_and_changing_numbers():
    def function(x, factor):
        y = x * factor + torch.tensor([1.0, 2.0, 3.0], device=x.device)
        return torch.cond(x.sum() > 0, lambda t: t + 1, lambda t: t * 2, (y,))

    compiled = torch.compile(function, fullgraph=True)
    for factor in (0.5, -1.5, 2.5):
        x = torch.full((3,), factor)
        y = x * factor + torch.arange(1, 4)
        same(compiled(x.npu(), factor), y + 1 if factor > 0 else y * 2)


@exhaustive
def test_inputs_that_overlap_one_that_is_written():
    def function(a, b):
        a.add_(1)
        return a * b

    compiled = agrees(function, torch.randn(3), torch.randn(3))
    torch.compiler.reset()
    x = torch.randn(4)
    y = x.npu()
    same((compiled(y[1:], y[:3]), y), (function(x[1:], x[:3]), x))


@exhaustive
def test_a_graph_captures_it():
    compiled, x = torch.compile(lambda x: x + torch.rand_like(x)), torch.zeros(8).npu()
    compiled(x)
    with torch.npu.graph(graph := torch.npu.NPUGraph()):
        y = compiled(x)
    x += 5
    torch.manual_seed(1)
    graph.replay()
    torch.manual_seed(1)
    same(y, x + torch.rand_like(x))


@exhaustive
def test_streams_inside_the_function():
    side = torch.npu.Stream()

    def function(x):
        y = x + 1
        side.wait_stream(torch.npu.current_stream())
        with torch.npu.stream(side):
            z = y * 2
            used = torch.npu.current_stream()
        torch.npu.synchronize()
        return z + 1, used

    with aclops.check():
        result, used = torch.compile(function)(torch.ones(4).npu())
        assert (result.tolist(), used) == ([5] * 4, side)
    assert torch.npu.current_stream() != side


@exhaustive
def test_a_kernel_that_waits_for_its_result_still_does():
    compiled = torch.compile(lambda x: torch.linalg.inv(x * 2))
    same(compiled(torch.eye(2).npu()), torch.eye(2) / 2)
    with pytest.raises(NotImplementedError, match="singular"):  # the CPU has to give its code
        compiled(torch.zeros(2, 2).npu())
