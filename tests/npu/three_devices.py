"""The program of test_devices.py."""

import multiprocessing
import sys
import threading

import checks
import pytest
import torch

from aclops import acl, dropin

X = torch.arange(6.0).reshape(2, 3)
ONE, TWO = ("npu:1", "npu:2")


def same(got, expected, place):
    assert str(got.device) == place
    torch.testing.assert_close(got.cpu(), expected)


def check_enabling_after_the_import_of_torch():
    assert not hasattr(torch, "npu")
    dropin.enable()
    assert torch.npu.device_count() == torch.accelerator.device_count() == 3


def check_factories():
    makers = [
        lambda **place: torch.empty(2, **place).fill_(3), lambda **place: torch.zeros(2, **place),
        lambda **place: torch.arange(3, **place), lambda **place: torch.full((2,), 3.0, **place),
        lambda **place: torch.tensor([1.0, 2.0], **place), lambda **place: torch.eye(2, **place),
        lambda **place: torch.as_tensor(X, **place), lambda **place: torch.ones_like(X, **place),
        lambda **place: torch.linspace(0, 1, 3, **place), lambda **place: X.to(**place),
        lambda **place: torch.rand(2, **place) * 0, lambda **place: torch.zeros(0, **place),
    ]  # fmt: skip
    for make in makers:
        same(make(device=TWO), make(device="cpu"), TWO)
        same(make(device="npu"), make(device="cpu"), "npu:0")
        with torch.npu.device(1):
            same(make(device="npu"), make(device="cpu"), ONE)
            same(make(device=TWO), make(device="cpu"), TWO)
    for like in (torch.zeros_like, torch.ones_like, lambda x, **place: x.new_ones(2, **place)):
        same(like(X.to(ONE), device=TWO), like(X), TWO)
    with pytest.raises(RuntimeError, match="npu:3 does not exist"):
        torch.zeros(1, device="npu:3")


def check_the_current_device():
    seen = []
    with torch.npu.device(2):
        x = X.npu()
        assert x.to("npu") is x
        same(x, X, TWO), same(X.npu(1).to("npu"), X, TWO)
        assert torch.accelerator.current_device_index() == 2
        (other := threading.Thread(target=lambda: seen.append(X.to("npu")))).start()
        other.join()
    same(*seen, X, "npu:0")
    acl.aclrtSetDevice(1)
    same(X.to("npu"), X, ONE)
    torch.npu.set_device(0)


def check_an_operator_runs_where_its_tensors_are():
    x, before = X.to(ONE), torch.npu.memory_allocated(0)
    results = [x + 1, x.clone(), x.new_zeros(2), x[x > 2], x.double(), x.sum(), torch.cat([x, x])]
    expected = [X + 1, X, torch.zeros(2), X[X > 2], X.double(), X.sum(), torch.cat([X, X])]
    for got, value in zip(results, expected, strict=True):
        same(got, value, ONE)
    same(x * torch.tensor(2.0), X * 2, ONE), same(x[torch.tensor([1])], X[1:], ONE)
    assert x.clone().resize_(100).device == x.device
    assert (torch.npu.current_device(), torch.npu.memory_allocated(0)) == (0, before)


def check_mixing_is_an_error():
    x, y = X.to(ONE), X.to(TWO)
    for mixed in [
        lambda: x + y, lambda: x.add_(y), lambda: x @ y.T, lambda: torch.cat([x, y]),
        lambda: torch.add(x, x, out=y), lambda: torch.cos(x, out=y), lambda: x * y[0, 0],
        lambda: x[torch.tensor([1], device=TWO)], lambda: torch._foreach_add_([x], [y]),
        lambda: torch.where(x > 0, x, y), lambda: torch.equal(x, y), lambda: x + X,
        lambda: torch.nn.functional.scaled_dot_product_attention(x[None], y[None], y[None]),
        lambda: torch.ops.npu.npu_rms_norm(x, y[0]),
    ]:  # fmt: skip
        with pytest.raises(RuntimeError, match="same device"):
            mixed()
    with pytest.raises(RuntimeError, match="device"):
        x.set_(y)
    same(x, X, ONE), same(y, X, TWO)


def check_copies_across_devices_follow_both_streams():
    x, y, gate = X.to(ONE), X.to(TWO), threading.Event()
    for device in (ONE, TWO):
        acl.aclrtLaunchHostFunc(torch.npu.current_stream(device).npu_stream, gate.wait, 60)
    x += 1
    before = y + 0
    threading.Timer(0.05, gate.set).start()
    y.copy_(x, non_blocking=True)
    same(y, X + 1, TWO), same(before, X, TWO)
    same(x.T.to(TWO, torch.int32), (X + 1).T.int(), TWO)


def check_backward():
    def gradient(first, second):
        x = X.to(first, copy=True).requires_grad_()
        (x.cos().to(second) * 3).sum().backward()
        return x.grad

    same(gradient(ONE, ONE), gradient("cpu", "cpu"), ONE)
    same(gradient(TWO, ONE), gradient("cpu", "cpu"), TWO)


def check_each_device_has_its_own_generator():
    torch.manual_seed(1)
    first = torch.rand(4, device=ONE)
    same(torch.rand(4, device=TWO), first.cpu(), TWO)
    assert not torch.equal(torch.rand(4, device=ONE), first)


def check_a_forked_child_has_the_tensors():
    x = X.to(TWO)
    torch.npu.synchronize(2)
    child = multiprocessing.get_context("fork").Process(target=lambda: same(x + 1, X + 1, TWO))
    child.start()
    child.join()
    assert child.exitcode == 0


if __name__ == "__main__":
    checks.run_all(globals(), sys.argv[1])
