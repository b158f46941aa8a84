"""The quick ways through a call give what the long ones do, and leave them what is unusual."""

import gc
import random
import sys
import threading
from contextlib import suppress

import numpy as np
import pytest
import torch
from torch._subclasses import FakeTensorMode
from torch.multiprocessing.reductions import StorageWeakRef
from torch.overrides import TorchFunctionMode
from torch.testing import assert_close

from aclops.npu.arrays import DTYPES, host_array, plain_array
from aclops.npu.state import next_seed


def test_an_array_has_the_elements_of_any_view():
    seeded = random.Random(0)
    for dtype in DTYPES:
        whole = torch.randint(2 if dtype is torch.bool else 100, (4096,)).to(dtype)
        ours = whole.npu()
        for rank in (0, 1, 2, 5, 6, 8):  # from rank 6, PyTorch keeps the sizes elsewhere
            shape, strides = ([seeded.randint(*r) for _ in range(rank)] for r in ((1, 3), (0, 200)))
            layout = shape, strides, seeded.randint(0, 99)
            wanted = whole.as_strided(*layout)
            for array in plain_array(ours.as_strided(*layout)), host_array(wanted):
                assert (array.dtype, array.tolist()) == (DTYPES[dtype].numpy, wanted.tolist())


def test_what_is_unusual_is_not_viewed():
    x, shrunk = torch.ones(4, dtype=torch.complex64).npu(), torch.ones(64).npu()
    shrunk.untyped_storage().resize_(128)
    unusual = [x.conj(), x.conj().imag, x[:0], x.cpu(), x.to("meta"), x.cpu().to_sparse(), shrunk]
    unusual += [x.view(torch.float8_e5m2), x[0].view([1] * 33), np.ones(1), 1, None]
    assert [plain_array(value) is None for value in unusual] == [True] * len(unusual)


def test_an_array_holds_its_memory_and_then_lets_go():
    x = torch.ones(4).npu()
    memory, dtype = plain_array(x).base, plain_array(x).dtype
    gc.collect()
    before = sys.getrefcount(memory), sys.getrefcount(dtype)
    arrays = [plain_array(x) for _ in range(10)]
    assert (sys.getrefcount(memory), sys.getrefcount(dtype)) == (before[0] + 10, before[1] + 10)
    del arrays
    assert (sys.getrefcount(memory), sys.getrefcount(dtype)) == before


@pytest.mark.parametrize("part", [lambda t: t, torch.conj])
def test_a_copy_whose_wait_is_interrupted_keeps_its_host_memory(part, stalled, monkeypatch):
    def interrupt(_):
        raise KeyboardInterrupt

    x = torch.ones(4, dtype=torch.complex64).npu()
    for copy in (lambda host: host.copy_(part(x))), (lambda host: part(x).copy_(host)):
        host = torch.zeros(4, dtype=x.dtype)
        storage = StorageWeakRef(host.untyped_storage())
        with stalled(torch.npu.current_stream()), monkeypatch.context() as patch:
            patch.setattr("aclops.npu.state.synchronize", interrupt)
            with suppress(KeyboardInterrupt):
                copy(part(host))
            del host
            assert not storage.expired()
        torch.npu.synchronize()
        torch.npu.current_stream().npu_stream._advance(brief_only=True)  # its thread has let go
        assert storage.expired()


def test_views_run_no_python():
    x, calls = torch.ones(4, 4).npu(), []
    sys.setprofile(lambda frame, event, _: event == "call" and calls.append(frame.f_code))
    try:
        x.t()[1:].unfold(0, 2, 1), x.view(-1), x.reshape(2, 8)
    finally:
        sys.setprofile(None)
    assert not calls
    with pytest.raises(RuntimeError, match="out of bounds"):
        x.as_strided((17,), (1,))


def test_item_waits_for_the_stream(stalled):
    x, gate = torch.zeros((), device="npu"), stalled(torch.npu.current_stream())
    gate.__enter__()
    x += 3
    threading.Timer(0.01, gate.__exit__, (None, None, None)).start()
    assert x.item() == 3


@pytest.mark.parametrize(
    "call",
    [
        lambda x: torch.add(x, x[0], alpha=2, out=x * 0),
        lambda x: torch.mul(x, 2, out=(x * 0).t().contiguous().t()),
        lambda x: torch.mul(x[:1], x, out=x[:1] * 0),
        lambda x: torch.mul(x[0], x[:1], out=x[0] * 0),
        lambda x: torch.lt(x, x[0], out=x * 0),
        lambda x: torch.mul(x.half(), x.half(), out=x * 0),
        lambda x: torch.mm(x.round(), x.round().t(), out=x[:, :3] * 0),
        lambda x: torch.mm(x[:1].round(), x.round().t(), out=x[0, :3] * 0),
        lambda x: torch.bmm(x.round()[None], x.round().t()[None], out=x[None, :, :3] * 0),
        lambda x: x.t().clone(),
        lambda x: x.t()[:, None].half(),
        lambda x: x.t()[::2].clone(),
        lambda x: (x * 1).t().zero_(),
        lambda x: (x * 1)[0].expand(2, 4).zero_(),
        lambda x: torch.zeros_like(x.t()),
        lambda x: torch.ones_like(x, dtype=torch.int64),
        lambda x: torch.ones_like(x.t(), memory_format=torch.contiguous_format),
        lambda x: x.new_ones(2, 3, dtype=torch.int64),
        lambda x: x.t().to(torch.half, memory_format=torch.contiguous_format),
    ],
)
@pytest.mark.filterwarnings("ignore:An output with one or more elements was resized")
def test_outputs_are_those_of_the_cpu(call):
    x = torch.randn(3, 4, generator=torch.Generator().manual_seed(0))
    assert_close(call(x.npu()), call(x), check_device=False, check_stride=True, atol=0, rtol=0)


def test_factories_may_name_another_device():
    x = torch.ones(3, device="npu")
    made = torch.zeros_like(x, device="cpu"), x.new_ones(3, device="cpu")
    assert [(t.device.type, t.tolist()) for t in made] == [("cpu", [0] * 3), ("cpu", [1] * 3)]


def test_a_seed_can_be_drawn_in_inference_mode_and_then_outside():
    def draw():
        for is_inference in (True, False):
            with torch.inference_mode(is_inference):
                torch.manual_seed(0)
                draws.append(torch.rand(3, device="npu").tolist())

    draws, fresh = [], threading.Thread(target=draw)
    fresh.start()
    fresh.join()
    assert draws == [torch.empty(3, device="npu").uniform_(generator=seeded()).tolist()] * 2


def test_no_mode_sees_the_draw_of_a_seed():
    seen = []

    class Watching(TorchFunctionMode):
        def __torch_function__(self, function, types, args=(), kwargs=None):
            seen.append(function)
            return function(*args, **kwargs or {})

    plain = next_seed(seeded())
    generator, other = seeded(), seeded()
    with Watching():
        assert next_seed(generator) == plain
    with FakeTensorMode():
        assert next_seed(other) == plain
    assert torch.Tensor.random_ not in seen


def seeded():
    return torch.Generator("npu").manual_seed(0)
