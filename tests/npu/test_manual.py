"""The snippets of the device's pages run, and their claims hold."""

import gc
import re
import subprocess
import sys

import pytest
import torch
import torch_npu
from test_docs import ON_NPU, guide, snippets

from aclops.npu.custom import define


@pytest.mark.parametrize("page", ON_NPU)
def test_snippets_run(page, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    exec("\n".join(snippets(page)), {})


def test_the_operator_of_the_guide_reaches_the_device(monkeypatch):
    monkeypatch.setattr(define, "names", set(define.names))
    x = torch.arange(-3.0, 4).npu().requires_grad_()
    with guide(monkeypatch, on_npu=True):
        y = torch_npu.npu_cube(x)
        del torch_npu.npu_cube
    y.sum().backward()
    assert torch.equal(y, x * x * x) and torch.equal(x.grad, 3 * x * x)


def test_the_example_for_ci_passes_and_fails_without_its_waits(tmp_path):
    (source,) = snippets("docs/testing.md")
    (tmp_path / "test_norm.py").write_text(source)
    for k, line in enumerate(re.findall(r".*wait_stream.*\n", source)):
        (tmp_path / f"test_race_{k}.py").write_text(source.replace(line, ""))
    command = sys.executable, "-m", "aclops", "run", "-m", "pytest", "--aclops-chip", "Ascend910B"
    done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)
    assert "2 failed, 7 passed" in done.stdout and "FAILED test_norm" not in done.stdout, (
        done.stdout
    )


def test_a_fallback_is_named_once_and_counted(fallback_allowed):
    x, before = torch.rand(4), sum(torch_npu.fallback_counts().values())
    with pytest.warns(UserWarning, match="polygamma") as caught:
        for _ in range(3):
            torch.testing.assert_close(x.npu().polygamma(2).cpu(), x.polygamma(2))
    assert len(caught) == 1 and sum(torch_npu.fallback_counts().values()) == before + 3


def test_memory_is_flat_over_a_thousand_steps():
    model, x = torch.nn.Linear(8, 8).npu(), torch.randn(64, 8).npu()
    optimizer, marks = torch.optim.SGD(model.parameters(), 0.01), []
    for step in range(1200):
        optimizer.zero_grad()
        model(x[: 2 + step % 50]).square().mean().backward()
        optimizer.step()
        if step in (199, 1199):
            torch.npu.synchronize()
            gc.collect()
            marks.append((torch.npu.memory_reserved(), sys.getallocatedblocks()))
    assert marks[1][0] == marks[0][0] and marks[1][1] < marks[0][1] + 500
