"""`torch.npu`, the profiler and `transfer_to_npu`."""

import json
import subprocess
import sys
import threading
from importlib import import_module

import pytest
import torch
import torch_npu
from torch import nn


def test_every_spelling_gives_the_same_module():
    assert torch_npu.npu is torch.npu
    for name in ("amp", "graphs", "memory", "random", "streams", "utils"):
        assert import_module(f"torch_npu.npu.{name}") is import_module(f"torch.npu.{name}")


@pytest.mark.parametrize("name", ["npu", "npu.utils", "profiler", "contrib"])
def test_an_absent_name_says_so(name):
    with pytest.raises(AttributeError, match=rf"{name}\.unheard_of is absent"):
        import_module(f"torch_npu.{name}").unheard_of  # noqa: B018


def test_bad_devices_and_options_are_refused():
    with pytest.raises(RuntimeError, match="does not exist"):
        torch.npu.set_device(torch.npu.device_count())
    with pytest.raises(ValueError, match="cpu"):
        torch.npu.Stream("cpu")
    with pytest.raises(NotImplementedError, match="ACL_DEBUG_DIR"):
        torch.npu.set_option({"ACL_DEBUG_DIR": "."})
    with pytest.raises(AttributeError):
        torch.npu.matmul.unheard_of = 1


def test_the_current_stream_nests_and_belongs_to_the_thread():
    default, a, b, seen = torch.npu.default_stream(), torch.npu.Stream(), torch.npu.Stream(), []
    with torch.npu.stream(a):
        with pytest.raises(KeyError), torch.npu.stream(b), torch.npu.stream(None):
            seen.append(torch.npu.current_stream())
            raise KeyError
        seen.append(torch.npu.current_stream())
        (other := threading.Thread(target=lambda: seen.append(torch.npu.current_stream()))).start()
        other.join()
    assert a != b
    assert a != None  # noqa: E711
    assert [*seen, torch.npu.current_stream()] == [b, a, default, default]


def test_a_stream_waits_for_another(stalled):
    x, a, b = torch.zeros(3, device="npu"), torch.npu.Stream(), torch.npu.Stream()
    torch.npu.synchronize()
    with stalled(a):
        with a:
            x.fill_(1)
        b.wait_stream(a)
        with b:
            y = x.clone()
        done = b.record_event()
        assert not done.query()
    done.synchronize()
    assert y.tolist() == [1, 1, 1]
    with pytest.raises(ValueError, match="enable_timing"):
        done.elapsed_time(done)


def test_the_types_that_name_a_dtype():
    x = torch.npu.LongTensor([1, 2])
    assert (x.device.type, x.dtype, x.tolist()) == ("npu", torch.int64, [1, 2])
    assert isinstance(torch.ones(2).type(torch.npu.HalfTensor), torch.npu.HalfTensor)
    assert not isinstance(x.cpu(), torch.npu.LongTensor)


def test_seeds_and_states():
    torch.manual_seed(5)
    state, first = torch.npu.get_rng_state(), torch.rand(4, device="npu").tolist()
    assert torch.npu.initial_seed() == 5
    with torch.random.fork_rng(device_type="npu"):
        second = torch.rand(4, device="npu").tolist()
    assert first != second == torch.rand(4, device="npu").tolist()
    torch.npu.random.set_rng_state(state)
    assert torch.rand(4, device="npu").tolist() == first


def test_memory_statistics(no_garbage):
    torch.npu.empty_cache()
    torch.npu.reset_peak_memory_stats()
    allocated, reserved = torch.npu.memory_allocated(), torch.npu.memory_reserved()
    free, total = torch.npu.mem_get_info()
    torch.empty(1 << 20, dtype=torch.uint8, device="npu")
    assert torch.npu.memory_allocated() == allocated
    assert torch.npu.memory_stats()["allocated_bytes.all.peak"] == allocated + (1 << 20)
    assert torch.npu.memory_reserved() == reserved + (1 << 20)
    assert torch.npu.mem_get_info() == (free - (1 << 20), total)
    torch.npu.empty_cache()
    assert torch.npu.memory_reserved() == reserved


def test_a_fraction_limits_the_memory():
    torch.npu.reset_accumulated_memory_stats()
    torch.npu.set_per_process_memory_fraction(1e-9)
    try:
        with pytest.raises(torch.OutOfMemoryError, match="limit"):
            torch.empty(1 << 24, device="npu")
    finally:
        torch.npu.set_per_process_memory_fraction(1.0)
    assert torch.npu.memory_stats()["num_ooms"] == 1


def test_a_graph_replays_on_new_contents_in_memory_of_its_own(no_garbage):
    x, graph, stream = torch.zeros(700, device="npu"), torch.npu.NPUGraph(), torch.npu.Stream()
    with torch.npu.graph(graph, stream=stream):
        assert torch.npu.is_current_stream_capturing()
        y = (x + 1) * 2
    torch.npu.empty_cache()
    with stream:
        others = [torch.zeros(700, device="npu") for _ in range(3)]
    stream.synchronize()
    for value in (1, 2):
        x.fill_(value)
        graph.replay()
        assert set(y.tolist()) == {2 * value + 2}
    assert all(set(other.tolist()) == {0} for other in others)
    del others, y
    torch.npu.empty_cache()
    reserved = torch.npu.memory_reserved()
    del graph
    torch.npu.empty_cache()
    assert torch.npu.memory_reserved() == reserved - 2 * 3072


def test_graphs_share_a_pool():
    x, first, second = torch.ones(700, device="npu"), torch.npu.NPUGraph(), torch.npu.NPUGraph()
    with torch.npu.graph(first):
        x.copy_(x + 1)
    reserved = torch.npu.memory_reserved()
    with torch.npu.graph(second, pool=first.pool()):
        x.copy_(x * 2)
    assert torch.npu.memory_reserved() == reserved
    first.replay()
    second.replay()
    assert set(x.tolist()) == {4}


def test_replays_draw_the_numbers_of_eager_calls(stalled):
    generator = torch.Generator("npu")

    def draw():
        return torch.rand(8, device="npu") + torch.rand(8, device="npu", generator=generator)

    def seeded(function):
        torch.manual_seed(0)
        generator.manual_seed(1)
        with stalled(torch.npu.current_stream()):
            draws = [function() for _ in range(3)]
        return [each.tolist() for each in draws]

    with torch.npu.graph(graph := torch.npu.NPUGraph()):
        y = draw()
    replayed = seeded(lambda: graph.replay() or y.clone())
    assert replayed == seeded(draw)
    assert replayed[0] != replayed[1]


def test_a_graph_copies_pinned_memory_at_each_replay():
    source, target = (torch.zeros(3, pin_memory=True) for _ in "ab")
    with torch.npu.graph(graph := torch.npu.NPUGraph()):
        target.copy_(source.to("npu", non_blocking=True) * 2, non_blocking=True)
    source.fill_(4)
    graph.replay()
    torch.npu.synchronize()
    assert target.tolist() == [8, 8, 8]


def test_a_training_step_is_captured():
    weight, x = nn.Parameter(torch.ones(2, device="npu")), torch.ones(2, device="npu")
    optimizer = torch.optim.SGD([weight], lr=0.25)
    with torch.npu.graph(graph := torch.npu.NPUGraph()):
        (weight * x).sum().backward()
        optimizer.step()
    graph.replay()
    graph.replay()
    assert weight.tolist() == [0.5, 0.5]


def test_a_capture_that_waits_fails_and_leaves_nothing_behind():
    x, graph = torch.ones(1, device="npu"), torch.npu.NPUGraph()
    with pytest.raises(RuntimeError, match="capturing"), torch.npu.graph(graph):
        x.item()
    with pytest.raises(RuntimeError, match="no finished capture"):
        graph.replay()
    assert torch.npu.current_stream() == torch.npu.default_stream()
    torch.npu.synchronize()


def test_the_profiler_records_the_scheduled_steps(tmp_path):
    profiler, x = torch_npu.profiler, torch.ones(8, device="npu")
    with profiler.profile(
        schedule=profiler.schedule(wait=1, warmup=1, active=2, repeat=1),
        on_trace_ready=profiler.tensorboard_trace_handler(str(tmp_path)),
        profile_memory=True,
    ) as recording:
        for step in range(6):
            with torch.profiler.record_function(f"step {step}"):
                x.mul(x).cpu()
            recording.step()
    (file,) = tmp_path.glob("*_ascend_pt/ASCEND_PROFILER_OUTPUT/trace_view.json")
    entries = json.loads(file.read_text())["traceEvents"]
    steps = [e for e in entries if e.get("cat") == "user_annotation"]
    launches = [e for e in entries if e.get("cat") == "launch" and e["name"] == "mul"]
    assert [step["name"] for step in steps] == ["step 2", "step 3"]
    assert len(launches) == 2
    assert abs(launches[0]["ts"] - steps[0]["ts"]) < 1e7  # they are on one clock
    assert any(e["ph"] == "C" and e["args"]["allocated"] for e in entries)
    assert "mul" in recording.table()
    with pytest.warns(UserWarning, match="l2_cache"):
        profiler._ExperimentalConfig(l2_cache=True, msprof_tx=False)


FOR_CUDA = """
import io, torch, torch_npu
from torch_npu.contrib import transfer_to_npu
assert torch.cuda.is_available()
device = torch.device("cuda:0")
torch.cuda.set_device(device)
torch.manual_seed(1)
torch.save(torch.ones(2), file := io.BytesIO())
with torch.device("cuda"):
    made = [torch.empty(2)]
with torch.cuda.device(device), torch.cuda.stream(torch.cuda.Stream(device)):
    made += [torch.ones(2).cuda(), torch.ones(2).to(device), torch.zeros(2, device="cuda")]
    made += [torch.nn.Linear(2, 2).cuda().bias, torch.nn.Linear(2, 2, device="cuda").bias]
    made += [torch.nn.Linear(2, 2).to("cuda").bias, torch.ones(1).new_zeros(2, device=device)]
    made += [torch.load(io.BytesIO(file.getvalue()), "cuda")]
    made += [torch.rand(2, device=device, generator=torch.Generator("cuda"))]
    made += [torch.cuda.FloatTensor(2), torch.nn.LazyLinear(2).cuda().to(device)(made[1])]
    made[4].sum().backward()
    torch.optim.SGD([made[4]]).step()
torch.cuda.synchronize()
assert all(x.device.type == "npu" and x.is_cuda for x in made)
with torch.autocast("cuda"):
    assert torch.is_autocast_enabled("npu")
assert torch.cuda.memory_allocated("cuda:0") == torch.npu.memory_allocated() > 0
"""


def test_a_program_for_cuda_is_transferred():
    run = subprocess.run([sys.executable, "-c", FOR_CUDA], capture_output=True, text=True)
    assert run.returncode == 0, run.stderr


@pytest.mark.parametrize(
    "call",
    [
        lambda: torch.npu.Stream(priority=-1),
        lambda: torch.npu.set_op_timeout_ms(5),
        lambda: torch.npu.set_option({"ACL_OP_COMPILER_CACHE_MODE": "enable"}),
        lambda: torch_npu.empty_with_format([2], acl_format=29),
    ],
)
def test_an_option_without_effect_is_named_once(call, monkeypatch):
    monkeypatch.setattr(sys.modules["aclops.npu.module.absent"], "_named", set())
    with pytest.warns(UserWarning, match="has no effect") as caught:
        call(), call()
    assert len(caught) == 1


def test_an_option_is_the_setting_of_that_name(monkeypatch):
    monkeypatch.setattr(torch.npu.matmul, "allow_hf32", False)
    torch.npu.set_option({"ALLOW_MATMUL_HF32": "enable"})
    assert torch.npu.matmul.allow_hf32
    assert torch_npu._C._npu_getOption("ALLOW_MATMUL_HF32") == b"enable"


def test_a_host_function_runs_in_the_order_of_its_stream(stalled):
    stream, seen = torch.npu.Stream(), []
    with stalled(stream):
        torch.npu._launch_host_func(stream, seen.append, 7)
        assert not seen
    stream.synchronize()
    assert seen == [7]


def test_a_snapshot_shows_which_blocks_have_tensors():
    def states():
        return {b["address"]: b["state"] for s in torch.npu.memory_snapshot() for b in s["blocks"]}

    address = (x := torch.empty(9, device="npu")).data_ptr()
    assert states()[address] == "active_allocated"
    del x
    assert states()[address] == "inactive"
