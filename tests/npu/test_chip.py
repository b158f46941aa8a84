"""A chip's rules, for what PyTorch programs call."""

import linecache
from contextlib import suppress

import pytest
import torch
import torch.nn.functional as F
import torch_npu
from torch import nn

import aclops

A, P = "Ascend910B", "Ascend310P"


def found(program, chip=A, **options):
    with suppress(aclops.HazardError), aclops.check(chip=chip, **options) as hazards:
        program()
    assert {call.file for hazard in hazards for call in hazard.operations} <= {__file__}
    return hazards


def rules_of(program, chip=A, **options):
    return [hazard.rule for hazard in found(program, chip, **options)]


def ones(*shape, dtype=torch.float16):
    return torch.ones(shape, dtype=dtype).npu()


def test_dtypes():
    def program():
        wide, table = ones(4, dtype=torch.float64), ones(4, dtype=torch.complex64)
        wide.cos().float(), table.cpu(), ones(4) * torch.tensor(2.0, dtype=torch.float64)
        wide.repeat_interleave(2, dim=0)
        table[torch.arange(2).npu()]
        half = ones(4, dtype=torch.bfloat16)
        half.float()

    lines = [linecache.getline(__file__, h.operations[0].line).strip() for h in found(program)]
    assert lines == ["wide.repeat_interleave(2, dim=0)", "table[torch.arange(2).npu()]"]
    assert rules_of(program, P)[2:] in (["cast-bfloat16"], ["converting-copy-bfloat16"])


@pytest.mark.filterwarnings("ignore:.*runs on the CPU")
def test_what_counts_is_the_users_operator_and_not_our_way_to_it(monkeypatch):
    monkeypatch.setenv("ACLOPS_TORCH_FALLBACK", "warn")
    assert not found(lambda: torch.histc(ones(4, dtype=torch.int32), 2, 0, 2))
    table = ones(2, 2, dtype=torch.complex64)
    assert rules_of(lambda: table @ table) == ["complex"]


def test_what_torch_npu_works_around_is_not_reported():
    x, mask = ones(2, 2, 16, 16).requires_grad_(), ones(2, 1, 1, 16, dtype=torch.bool)
    for chip in (A, P):
        assert not found(
            lambda: F.scaled_dot_product_attention(x, x, x, mask).sum().backward(), chip
        )
    direct = lambda: torch_npu.npu_fusion_attention(x, x, x, 2, "BNSD", atten_mask=~mask)  # noqa: E731
    assert rules_of(direct) == ["attention-mask-shape"]


@pytest.mark.parametrize("dtype", [torch.float32, torch.float16, torch.bfloat16])
def test_ordinary_training_is_portable(dtype):
    def program():
        layer = nn.TransformerEncoderLayer(12, 2, 8, batch_first=True)
        model = nn.Sequential(nn.Embedding(9, 12), layer, nn.Linear(12, 9)).to(dtype).npu()
        optimizer, tokens = torch.optim.AdamW(model.parameters()), torch.arange(6).npu()
        loss, scaler = (
            F.cross_entropy(model(tokens[None])[0], tokens),
            torch.npu.amp.GradScaler(2.0),
        )
        assert "npu" in repr(loss)
        if dtype is torch.float32:
            scaler.scale(loss).backward()
            scaler.unscale_(optimizer)
        else:
            loss.backward()
        nn.utils.clip_grad_norm_(model.parameters(), 1.0)
        optimizer.step()

    assert not found(program)
    assert bool(found(program, P)) == (dtype is torch.bfloat16)


@pytest.mark.parametrize(("mode", "rules"), [("global", ["copy-in-capture"]), ("relaxed", [])])
def test_a_blocking_upload_in_a_capture(mode, rules):
    def program():
        x, pinned = ones(4), torch.ones(4).pin_memory()
        with torch.npu.graph(torch.npu.NPUGraph(), capture_error_mode=mode):
            x[0] = 2
            x * torch.tensor(2.0) + pinned.to("npu", non_blocking=True)
            torch.tensor(2.0).npu()

    hazards = found(program)
    assert [(hazard.rule, hazard.count) for hazard in hazards] == [(rule, 1) for rule in rules]


def test_the_device_is_the_chip(tmp_path):
    with aclops.check(chip=P):
        assert torch.npu.get_device_name() == P and not torch.npu.is_bf16_supported()
        assert (
            torch.npu.mem_get_info()[1]
            == torch.npu.get_device_properties().total_memory
            == 24 << 30
        )
    assert torch.npu.get_device_name() == "aclops-cpu" and torch.npu.is_bf16_supported()
    size = torch.npu.memory_allocated() + (9 << 20)
    (rules := tmp_path / "small.toml").write_text(
        f"[[chip]]\nname='{A}'\nmemory_gib={size / 2**30}"
    )

    def tensors():
        return (torch.empty(n << 20, dtype=torch.uint8, device="npu") for n in (5, 8, 6))

    # Dead tensors stay in the cache, which a chip's allocator would give back.
    assert not found(lambda: sum(map(torch.numel, tensors())), rules=rules)
    assert rules_of(lambda: list(tensors()), rules=rules) == ["device-memory"]
