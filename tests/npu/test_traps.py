"""What goes wrong for a PyTorch device that is written in Python, unless it takes care."""

import copy
import io
import multiprocessing
import pickle

import pytest
import torch
from torch import nn
from torch.utils.checkpoint import checkpoint
from torch.utils.data import DataLoader, TensorDataset

VALUES = torch.arange(12.0).view(3, 4)


def same(ours, expected):
    assert ours.device.type == "npu"
    torch.testing.assert_close(ours.cpu(), expected)


def test_tied_weights_stay_tied():
    model = nn.Sequential(nn.Embedding(3, 4), nn.Linear(4, 3))
    weight = model[1].weight = model[0].weight
    model.to("npu")
    assert model[0].weight is model[1].weight is weight
    assert weight.is_npu
    model.cpu()
    assert model[0].weight is model[1].weight is weight
    weight.data = VALUES.npu()
    same(weight.detach(), VALUES)


@pytest.mark.parametrize("reentrant", [False, True])
def test_checkpointing_repeats_the_dropout(reentrant):
    x = torch.ones(256, device="npu", requires_grad=True)
    y = checkpoint(nn.Dropout(0.5), x, use_reentrant=reentrant)
    y.backward(torch.ones_like(y))
    assert set(y.tolist()) == {0, 2}
    assert x.grad.tolist() == y.tolist()


def test_a_lazy_module_moves():
    assert nn.LazyLinear(2).npu()(VALUES.npu()).shape == (3, 2)


def test_storages_are_made_on_the_device():
    for storage in (torch.UntypedStorage(5, device="npu"), torch.UntypedStorage(5).npu()):
        assert (storage.device, storage.nbytes()) == (torch.device("npu:0"), 5)
        assert storage.fill_(7).clone().tolist() == [7] * 5
        assert (storage.new().nbytes(), storage.new().device) == (0, storage.device)
    listed = torch.UntypedStorage([1, 2, 3, 4], device="npu")
    listed[0] = 9
    listed.byteswap(torch.int16)
    assert listed.tolist() == [2, 9, 4, 3]
    assert listed[1:3].tolist() == [9, 4]
    assert torch.UntypedStorage(device="npu").nbytes() == 0
    assert torch.UntypedStorage([1, 2]).tolist() == [1, 2]
    with pytest.raises(RuntimeError):
        torch.UntypedStorage(-1, device="npu")


def test_views_follow_a_storage_that_grows_or_is_freed():
    x = VALUES.npu()
    row, storage = x[1], x.untyped_storage()
    x.resize_(4000)
    x[4:8] = 1
    same(row, torch.ones(4))
    before = torch.npu.memory_allocated()
    storage.resize_(0)
    assert torch.npu.memory_allocated() < before
    with pytest.raises(RuntimeError, match="freed"):
        row.cpu()
    storage.resize_(16000)
    x.fill_(2)
    same(row, torch.full((4,), 2.0))


def test_an_uploaded_tensor_stays_resizable():
    source = VALUES.clone()
    source.npu()
    assert source.resize_(100).shape == (100,)


def saved_and_loaded(value, **options):
    torch.save(value, file := io.BytesIO(), **options)
    return torch.load(io.BytesIO(file.getvalue()))


@pytest.mark.parametrize(
    "copier",
    [
        copy.deepcopy,
        saved_and_loaded,
        lambda value: saved_and_loaded(value, _use_new_zipfile_serialization=False),
    ],
)
def test_copies_keep_values_and_sharing(copier):
    x = VALUES.npu()
    whole, column, parameter = copier([x, x[:, 1], nn.Parameter(x.bfloat16())])
    x.zero_()
    same(whole, VALUES)
    same(parameter.detach(), VALUES.bfloat16())
    assert type(parameter) is nn.Parameter
    whole.zero_()
    same(column, torch.zeros(3))


def test_pickle_and_map_location(tmp_path):
    same(pickle.loads(pickle.dumps(VALUES.npu().t())), VALUES.t())
    torch.save(VALUES, tmp_path / "cpu.pt")
    same(torch.load(tmp_path / "cpu.pt", map_location="npu"), VALUES)
    same(torch.load(tmp_path / "cpu.pt", map_location="npu:0", mmap=True), VALUES)
    torch.save(VALUES.npu(), tmp_path / "npu.pt")
    assert torch.equal(torch.load(tmp_path / "npu.pt", map_location="cpu"), VALUES)


def test_safetensors(tmp_path):
    files = pytest.importorskip("safetensors.torch")
    files.save_file({"x": VALUES.npu()}, tmp_path / "x")
    same(files.load_file(tmp_path / "x", device="npu:0")["x"], VALUES)


def test_a_generator_on_the_device():
    generator = torch.Generator("npu").manual_seed(1)
    assert isinstance(generator, torch.Generator)
    assert isinstance(torch.default_generator, torch.Generator)
    assert (generator.device.type, torch.Generator().device.type) == ("npu", "cpu")
    twins = copy.deepcopy(generator), pickle.loads(pickle.dumps(generator)), generator.clone_state()
    untouched = torch.npu.get_rng_state()
    draws = [torch.rand(4, device="npu", generator=g).tolist() for g in (generator, *twins)]
    assert draws == [draws[0]] * 4
    assert torch.rand(4, device="npu", generator=generator).tolist() != draws[0]
    assert torch.equal(untouched, torch.npu.get_rng_state())
    assert type(pickle.loads(pickle.dumps(torch.Generator()))) is torch._C.Generator


def test_pinned_memory():
    pinned = VALUES.pin_memory()
    assert torch.equal(pinned, VALUES)
    assert pinned.pin_memory() is pinned
    assert pinned[1:].is_pinned()
    assert torch.zeros(3, pin_memory=True).is_pinned()
    assert torch.tensor([1], pin_memory=True).is_pinned()
    assert not any(t.is_pinned() for t in (VALUES, pinned.clone(), VALUES.npu()))


@pytest.mark.filterwarnings("ignore:.*(fork|worker)")
@pytest.mark.parametrize("workers", [0, 1])
def test_a_loader_pins_its_batches(workers):
    loader = DataLoader(TensorDataset(VALUES), 3, pin_memory=True, num_workers=workers)
    ((batch,),) = loader
    assert batch.is_pinned()
    same(batch.to("npu", non_blocking=True), VALUES)


def test_copies_that_do_not_block(stalled):
    source, stream = VALUES.clone(), torch.npu.Stream()
    with stream, stalled(stream):
        x = source.to("npu", non_blocking=True)
        source.zero_()
    with stream:
        back = x.to("cpu", non_blocking=True)
    stream.synchronize()
    assert torch.equal(back, VALUES)


def test_record_stream_defers_reuse(stalled, no_garbage):
    torch.npu.empty_cache()
    x, side = torch.full((3000,), 1.0, device="npu"), torch.npu.Stream()
    address = x.data_ptr()
    side.wait_stream(torch.npu.current_stream())
    with stalled(side):
        with side:
            y = x.clone()
        x[5:].record_stream(side)
        del x
        other = torch.full((3000,), 2.0, device="npu")
        assert other.data_ptr() != address
    torch.npu.synchronize()
    same(y, torch.ones(3000))
    assert torch.empty(3000, device="npu").data_ptr() == address


def test_the_generic_stream_and_event_work(stalled):
    stream, start, end = torch.Stream("npu"), *(torch.Event(enable_timing=True) for _ in "ab")
    assert isinstance(stream, torch.Stream)
    assert isinstance(start, torch.Event)
    assert torch.Stream(stream.stream_id, 0, stream.device_type).npu_stream is stream.npu_stream
    with stream:
        assert torch.accelerator.current_stream() == torch.npu.current_stream() == stream
        start.record()
        with stalled(stream):
            end.record()
            assert not end.query()
            assert not stream.query()
    torch.accelerator.synchronize()
    assert start.elapsed_time(end) > 0
    assert torch.Stream("cpu").device.type == torch.Event("cpu").device.type == "cpu"


def test_the_accelerator_counts_memory(no_garbage):
    before = torch.accelerator.memory_allocated()
    x = torch.empty(1024, device=torch.accelerator.current_accelerator())
    assert torch.accelerator.memory_allocated() == before + x.nbytes
    del x
    torch.accelerator.empty_cache()
    torch.accelerator.reset_peak_memory_stats()
    assert torch.accelerator.max_memory_allocated() == before
    assert torch.accelerator.get_memory_info() == torch.npu.mem_get_info()
    with torch.accelerator.device_index(0):
        assert torch.accelerator.current_device_index() == 0


def test_a_gradient_hook_may_raise():
    x = VALUES.npu().requires_grad_()
    (y := x * 2).register_hook(lambda _: 1 / 0)
    with pytest.raises(ZeroDivisionError):
        y.sum().backward()
    (x * 2).sum().backward()
    same(x.grad, torch.full((3, 4), 2.0))


def test_backward_is_ordered_with_the_streams_of_its_forward(stalled):
    x, main, side = VALUES.npu().requires_grad_(), torch.npu.current_stream(), torch.npu.Stream()
    gradient, idle = torch.ones_like(x), torch.npu.Stream()
    side.wait_stream(main)
    with side:
        y = x * x
    side.synchronize()
    with stalled(main):
        y.backward(gradient)
        assert not side.query()
        assert idle.query()
    same(x.grad, 2 * VALUES)


def test_conjugate_and_negative_views_are_copied():
    z = torch.complex(VALUES, -VALUES)
    same(z.npu().conj().clone(), z.conj().clone())
    same(z.conj().npu(), z.conj().clone())
    same(z.npu().conj().imag, VALUES)


def test_the_scaler_skips_a_step_that_overflows():
    weight = nn.Parameter(torch.ones(2, device="npu"))
    optimizer, scaler = torch.optim.SGD([weight], lr=0.5), torch.npu.amp.GradScaler(8.0)
    for factor, expected, scale in (float("inf"), 1.0, 4.0), (1.0, 0.5, 4.0):
        optimizer.zero_grad()
        scaler.scale((weight * factor).sum()).backward()
        scaler.step(optimizer)
        scaler.update()
        assert (weight.tolist(), scaler.get_scale()) == ([expected] * 2, scale)


def test_a_scaler_that_is_not_dynamic_keeps_its_scale():
    weight = nn.Parameter(torch.ones(2, device="npu"))
    optimizer = torch.optim.SGD([weight], lr=0.5)
    scaler = torch.npu.amp.GradScaler(8.0, dynamic=False)
    scaler.scale((weight * float("inf")).sum()).backward()
    scaler.step(optimizer)
    scaler.update()
    assert (weight.tolist(), scaler.get_scale()) == ([1, 1], 8)


def test_dlpack_shares_the_memory():
    x = VALUES.npu()
    torch.from_dlpack(x[1:]).zero_()
    same(x, torch.cat([VALUES[:1], torch.zeros(2, 4)]))


@pytest.mark.filterwarnings("ignore:.*fork")
def test_a_forked_child_uses_the_device():
    x, context = VALUES.npu(), multiprocessing.get_context("fork")
    torch.npu.synchronize()
    answers = context.SimpleQueue()
    child = context.Process(target=lambda: answers.put(x.mul_(2).tolist()))
    child.start()
    child.join(60)
    assert child.exitcode == 0
    assert answers.get() == (2 * VALUES).tolist()
    same(x, VALUES)


def test_failures_of_queued_work_raise_at_the_next_wait():
    VALUES.npu().index_select(0, torch.tensor([7]).npu())
    with pytest.raises(RuntimeError, match="7"):
        torch.npu.synchronize()
    torch.npu.synchronize()
