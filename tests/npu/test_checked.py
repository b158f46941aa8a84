"""The checker sees through the device."""

import linecache
import os
import subprocess
import sys

import pytest
import torch
from torch import nn

import aclops


def hazards_of(program):
    try:
        with aclops.check():
            program()
    except aclops.HazardError as error:
        return error.hazards
    return []


def lines_of(hazard):
    assert {call.file for call in hazard.operations} == {__file__}
    return [linecache.getline(call.file, call.line).strip() for call in hazard.operations]


@pytest.mark.parametrize("waits", [False, True])
def test_a_race_has_the_lines_of_the_user(waits):
    x, side, layer = torch.ones(4, device="npu"), torch.npu.Stream(), nn.Tanh()
    torch.npu.synchronize()

    def program():
        x.mul_(2)
        if waits:
            side.wait_stream(torch.npu.current_stream())
        with side:
            layer(x)

    found = [(hazard.kind, lines_of(hazard)) for hazard in hazards_of(program)]
    assert found == ([] if waits else [("race", ["x.mul_(2)", "layer(x)"])])


@pytest.mark.parametrize("records", [False, True])
def test_a_missing_record_stream(records):
    def program():
        x, side = torch.ones(900, device="npu"), torch.npu.Stream()
        side.wait_stream(torch.npu.current_stream())
        with side:
            x.tanh()
        if records:
            x.record_stream(side)
        del x
        torch.zeros(900, device="npu")

    torch.npu.empty_cache()
    found = [("record_stream" in each.message, lines_of(each)) for each in hazards_of(program)]
    assert found == ([] if records else [(True, ["x.tanh()", 'torch.zeros(900, device="npu")'])])


@pytest.mark.parametrize("waits", [False, True])
def test_pinned_memory_that_changes_under_a_copy(waits):
    def program():
        batch = torch.ones(4).pin_memory()
        batch.to("npu", non_blocking=True)
        if waits:
            torch.npu.synchronize()
        batch.zero_()

    found = [(each.kind, lines_of(each)) for each in hazards_of(program)]
    assert found == ([] if waits else [("changed", ['batch.to("npu", non_blocking=True)'])])


def test_correct_training_is_silent():
    def program():
        model = nn.Sequential(nn.Linear(4, 4), nn.Tanh(), nn.Dropout(), nn.Linear(4, 4)).npu()
        optimizer, loader = torch.optim.AdamW(model.parameters()), torch.npu.Stream()
        for _ in range(3):
            with loader:
                x = torch.ones(2, 4).pin_memory().to("npu", non_blocking=True)
            torch.npu.current_stream().wait_stream(loader)
            x.record_stream(torch.npu.current_stream())
            model(x).sum().backward()
            optimizer.step()
            optimizer.zero_grad()
        with torch.npu.graph(graph := torch.npu.NPUGraph()):
            y = x + torch.rand(4, device="npu")
        graph.replay()
        y.cpu(), torch.empty(77777, device="npu").cpu()
        torch.npu.empty_cache()

    assert hazards_of(program) == []


RACY = """import torch, torch_npu, aclops.acl
x = torch.ones(4, device="npu")
with torch.npu.stream(torch.npu.Stream()):
    torch.nn.Tanh()(x)
del x
torch.npu.synchronize()
aclops.acl.aclFinalize()
"""


def test_a_whole_program_reports_its_race_and_no_leak(tmp_path):
    """Also with a PyTorch that lies outside site-packages."""
    (script := tmp_path / "racy.py").write_text(RACY)
    (tmp_path / "torch").symlink_to(torch.__path__[0])
    command, settings = [sys.executable, "-m", "aclops", "run", script], {"ACLOPS_CHECK": "1"}
    run = subprocess.run(command, env=os.environ | settings, capture_output=True, text=True)
    assert run.returncode == 1
    count, race = run.stderr.splitlines()[-2:]
    assert count == "aclops.check: 1 hazard"
    assert f"{script}:2, tanh at {script}:4" in race
