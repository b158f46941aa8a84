"""The program of test_distributed.py. Each rank writes how each of its checks ended."""

import copy
import os
import sys
import threading
import time
from datetime import timedelta
from pathlib import Path

import checks
import pytest
import torch
import torch.distributed as dist
import torch_npu
from torch import nn

import aclops
from aclops import acl

RANK = int(os.environ["RANK"])
PEER, Op = 1 - RANK, dist.ReduceOp


def of_rank(rank, shape=(2, 3), dtype=torch.float32):
    seeded = torch.Generator().manual_seed(rank)
    return torch.randint(0, 9, shape, generator=seeded).to(dtype)


def mine(*args):
    return of_rank(RANK, *args).npu()


def blank(*shape, dtype=torch.float32):
    return torch.full(shape, -1, dtype=dtype).npu()


def same(got, expected, **tolerances):
    assert got.device == torch.device("npu", RANK)
    torch.testing.assert_close(got.cpu(), expected, **(tolerances or {"rtol": 0, "atol": 0}))


A, B = of_rank(0), of_rank(1)


def check_each_rank_has_a_device_and_a_share_of_the_cores():
    assert torch.npu.device_count() == acl.aclrtGetDeviceCount()[0] == 2
    assert aclops.get_num_threads() <= max(1, len(os.sched_getaffinity(0)) // 2)
    assert dist.get_backend_config() == "npu:hccl"


def check_reductions():
    for op, dtype, expected in [
        (Op.SUM, torch.float32, torch.add), (Op.SUM, torch.bfloat16, torch.add),
        (Op.SUM, torch.int16, torch.add), (Op.SUM, torch.complex64, torch.add),
        (Op.SUM, torch.bool, torch.logical_or), (Op.PRODUCT, torch.int64, torch.mul),
        (Op.MIN, torch.float16, torch.minimum), (Op.MAX, torch.float64, torch.maximum),
        (Op.BXOR, torch.int32, torch.bitwise_xor), (Op.BAND, torch.uint8, torch.bitwise_and),
        (Op.AVG, torch.float32, lambda a, b: (a + b) / 2),
        (Op.AVG, torch.int64, lambda a, b: (a + b) // 2),
        (dist._make_nccl_premul_sum(0.25), torch.float32, lambda a, b: (a + b) / 4),
    ]:  # fmt: skip
        dist.all_reduce(x := mine((2, 3), dtype), op)
        same(x, expected(A.to(dtype), B.to(dtype)))
    dist.reduce(x := mine(), 1)
    same(x, A + B if RANK else A)
    dist.reduce_scatter_single(x := blank(1, 3), mine())
    same(x[0], (A + B)[RANK])
    dist.reduce_scatter(x := blank(2 + 2 * RANK), list(mine().view(-1).split([2, 4])))
    same(x, (A + B).view(-1).split([2, 4])[RANK])


def check_movements():
    dist.broadcast(x := mine(), 1)
    same(x, B)
    dist.all_gather_single(x := blank(4, 3), mine())
    same(x, torch.cat([A, B]))
    dist.all_gather(parts := [blank(1), blank(2)], mine((1 + RANK,)))
    same(parts[0], of_rank(0, (1,))), same(parts[1], of_rank(1, (2,)))
    x = blank(2, 2, 3)
    dist.gather(mine(), list(x) if RANK else None, 1)
    same(x, torch.stack([A, B]) if RANK else torch.full((2, 2, 3), -1.0))
    if hasattr(dist, "gather_single"):  # from PyTorch 2.14
        dist.gather_single(mine(), x := blank(4, 3), 0)
        same(x, torch.full((4, 3), -1.0) if RANK else torch.cat([A, B]))
    dist.scatter(x := blank(3), None if RANK else list(mine()), 0)
    same(x, A[RANK])
    dist.all_to_all(list(x := blank(2, 3)), list(mine()))
    same(x, torch.stack([A[RANK], B[RANK]]))
    dist.all_to_all_single(x := blank(2, 3), mine())
    same(x, torch.stack([A[RANK], B[RANK]]))
    dist.all_to_all_single(x := blank(4 * RANK, 3), mine(), [2 * RANK] * 2, [0, 2])
    same(x, torch.cat([A, B])[: 4 * RANK])


def check_any_layout():
    dist.all_reduce((x := mine())[:, 1])
    same(x, of_rank(RANK).index_copy(1, torch.tensor([1]), (A + B)[:, 1:2]))
    dist.all_gather_single((x := blank(3, 4)).T, mine())
    same(x.T, torch.cat([A, B]))
    dist.all_reduce(x := mine()[1, 2])
    same(x, (A + B)[1, 2])
    dist.broadcast(x := mine((2, 3), torch.float8_e4m3fn), 0)
    assert torch.equal(x.cpu().float(), A)
    (
        dist.all_reduce(blank(0)),
        dist.broadcast(blank(0), 0),
        dist.all_gather([blank(0)] * 2, blank(0)),
    )


def check_coalescing():
    x, y, whole = mine(), mine((2, 3), torch.int64), blank(4, 3)
    with dist._coalescing_manager(device=x.device):
        dist.all_reduce(x), dist.all_reduce(y)
    with dist._coalescing_manager():
        dist.all_gather_single(whole, x)
    same(whole, (A + B).repeat(2, 1)), same(y, (A + B).long())


def check_point_to_point():
    if RANK:
        dist.recv(x := blank(2, 3), 0)
        y = blank(3, 2)
        assert dist.recv(y.T) == 0
        same(x, A), same(y.T, A)
    else:
        dist.send(mine(), 1), dist.send(mine(), 1)
    # Both send first, and the tags cross.
    x, y, P2P = blank(2, 3), blank(3), dist.P2POp
    sends = [P2P(dist.isend, mine(), PEER, tag=1), P2P(dist.isend, mine()[1], PEER, tag=2)]
    receives = [P2P(dist.irecv, y, PEER, tag=2), P2P(dist.irecv, x, PEER, tag=1)]
    for work in dist.batch_isend_irecv(sends + receives):
        work.wait()
    same(x, of_rank(PEER)), same(y, of_rank(PEER)[1])


def check_a_collective_follows_the_current_stream():
    side, gate, x, y = torch.npu.Stream(), threading.Event(), blank(2, 3), mine()
    torch.npu.synchronize()
    with torch.npu.stream(side):
        assert not acl.aclrtLaunchHostFunc(side.npu_stream, lambda _: gate.wait(60), None)
        x.copy_(y)
        work = dist.all_reduce(x, async_op=True)
    try:
        with pytest.raises(dist.DistBackendError, match="had not finished"):
            work.wait(timedelta(milliseconds=50))
        assert not work.is_completed()
    finally:
        gate.set()
    work.wait()
    assert work.is_completed()
    same(x, A + B)


def check_futures_and_synchronize_wait():
    future = dist.all_reduce(mine(), async_op=True).get_future()
    same(future.then(lambda done: done.value()[0] * 2).wait(), 2 * (A + B))
    dist.all_reduce(x := mine(), async_op=True)
    torch.npu.synchronize()
    same(x, A + B)


def check_a_barrier_waits_for_the_other_rank():
    flag = Path(sys.argv[1], "flag")
    if RANK:
        time.sleep(0.1)
        flag.touch()
    dist.barrier(device_ids=[RANK])
    assert flag.exists()
    dist.barrier(async_op=True).wait()


def check_objects():
    dist.all_gather_object(found := [None, None], {"rank": "x" * RANK})
    assert found == [{"rank": ""}, {"rank": "x"}]
    dist.broadcast_object_list(found := [RANK, "a"], 1)
    assert found == [1, "a"]
    dist.scatter_object_list(found := [None], ["a", "bb"], 0)
    assert found == [["a", "bb"][RANK]]
    dist.gather_object(RANK, found := None if RANK else [None, None], 0)
    assert RANK or found == [0, 1]
    (dist.recv_object_list if RANK else dist.send_object_list)(found := [RANK], PEER)
    assert found == [0]


def check_subgroups():
    alone = dist.new_group([1], backend="hccl")
    if RANK:
        dist.all_reduce(x := mine(), group=alone)
        dist.all_gather([y := blank(2, 3)], x, group=alone)
        same(y, B)
        assert (dist.get_backend(alone), dist.get_rank(alone)) == ("hccl", 0)
        dist.destroy_process_group(alone)
    both = dist.new_group(backend="cpu:gloo,npu:hccl")
    dist.all_reduce(x := mine(), group=both), dist.all_reduce(y := of_rank(RANK), group=both)
    same(x, y), same(x, A + B)


def check_mistakes_raise_and_the_group_goes_on():
    with pytest.raises(RuntimeError, match=r"sends [45] elements, but rank . expects [45]"):
        dist.all_reduce(x := mine((4 + RANK,)))
    same(x, of_rank(RANK, (4 + RANK,)))
    with pytest.raises(RuntimeError, match="another collective, dtype"):
        dist.all_reduce(mine((2, 3), [torch.int32, torch.float32][RANK]))
    with pytest.raises(RuntimeError, match="another collective"):
        dist.broadcast(mine(), RANK)
    with pytest.raises(RuntimeError, match="BAND"):
        dist.all_reduce(mine(), Op.BAND)
    with pytest.raises(RuntimeError, match="device type cpu"):
        dist.all_reduce(A.clone())
    with pytest.raises(RuntimeError, match="same device"):
        dist.all_gather_single(blank(4, 3), A.npu(PEER))
    with pytest.raises(ValueError, match="3 parts for 2 ranks"):
        dist.all_gather([blank(2, 3)] * 3, mine())
    with pytest.raises(ValueError, match="no rank 2"):
        dist.broadcast(mine(), 2)
    with pytest.raises(ValueError, match="its own peer"):
        dist.isend(mine(), RANK)
    x = mine()
    with (
        pytest.raises(RuntimeError, match="cannot be captured"),
        torch.npu.graph(torch.npu.NPUGraph()),
    ):
        dist.all_reduce(x)
    if RANK:
        with pytest.raises(RuntimeError, match="sent 24 bytes, and not 8"):
            dist.recv(blank(2), 0)
    else:
        dist.send(mine(), 1)
    torch.npu.synchronize()
    dist.all_reduce(mine((4 + RANK,)), async_op=True)
    with pytest.raises(RuntimeError, match="all_reduce: rank"):
        torch.npu.synchronize()
    dist.all_reduce(x := mine())
    same(x, A + B)


class Net(nn.Module):
    def __init__(self, has_unused):
        super().__init__()
        self.first, self.second = nn.Linear(4, 5), nn.Linear(5, 3)
        self.unused = nn.Linear(2, 2) if has_unused else None

    def forward(self, x):
        return self.second(self.first(x).tanh())


def trained(model, batches):
    optimiser = torch.optim.SGD(model.parameters(), lr=0.1)
    for batch in batches:
        optimiser.zero_grad()
        (model(batch) - 1).square().mean().backward()
        optimiser.step()
    return model


def matches_one_process(wrap, weights=lambda model: model.parameters(), has_unused=False):
    torch.manual_seed(0)
    model, batches = Net(has_unused), torch.randn(3, 8, 4)
    ours = trained(wrap(copy.deepcopy(model).npu()), batches.chunk(2, 1)[RANK].npu())
    for got, expected in zip(weights(ours), trained(model, batches).parameters(), strict=True):
        same(got.detach(), expected.detach(), rtol=1e-5, atol=1e-6)


def check_ddp():
    def wrap(model, **options):
        if RANK:  # rank 0's weights must win
            nn.init.zeros_(model.first.weight)
        return nn.parallel.DistributedDataParallel(model, device_ids=[RANK], **options)

    matches_one_process(wrap)
    matches_one_process(lambda model: wrap(model, gradient_as_bucket_view=True, static_graph=True))


def check_ddp_with_unused_parameters():
    def wrap(model):
        return nn.parallel.DistributedDataParallel(model, find_unused_parameters=True)

    matches_one_process(wrap, has_unused=True)


def check_functional_collectives():
    from torch.distributed import _functional_collectives as functional

    world = dist.group.WORLD
    same(functional.all_reduce(mine(), "avg", world).wait(), (A + B) / 2)
    same(functional.all_gather_single(mine(), 0, world).wait(), torch.cat([A, B]))
    same(functional.reduce_scatter_single(mine(), "sum", 0, world).wait()[0], (A + B)[RANK])
    exchanged = functional.all_to_all_single(mine(), None, None, world)
    same(exchanged.wait(), torch.stack([A[RANK], B[RANK]]))
    same(functional.broadcast(mine(), 1, world).wait(), B)
    gathered = torch.ops._c10d_functional.all_gather_into_tensor_out(
        mine(), 2, world.group_name, out=blank(4, 3)
    )
    same(functional.wait_tensor(gathered), torch.cat([A, B]))


def check_device_meshes():
    from torch.distributed.tensor import Shard, distribute_tensor, init_device_mesh

    mesh = init_device_mesh("npu", (1, 2), mesh_dim_names=("data", "model"))["model"]
    sharded = distribute_tensor(mine(), mesh, [Shard(1)])
    same(sharded.to_local(), A.chunk(2, 1)[RANK])
    same((sharded @ sharded.T).full_tensor(), A @ A.T)


def check_fully_sharded_data_parallel():
    from torch.distributed.fsdp import FullyShardedDataParallel as FSDP
    from torch.distributed.fsdp.wrap import ModuleWrapPolicy

    policy = ModuleWrapPolicy({nn.Linear})
    matches_one_process(
        lambda model: FSDP(model, auto_wrap_policy=policy, device_id=RANK),
        lambda model: model.state_dict().values(),
    )


def check_fully_shard():
    from torch.distributed.fsdp import fully_shard

    def wrap(model):
        fully_shard(model.first), fully_shard(model.second)
        return fully_shard(model)

    matches_one_process(wrap, lambda model: [p.full_tensor() for p in model.parameters()])


def check_sharded_checkpoints_and_gradient_norms():
    from torch.distributed import checkpoint
    from torch.distributed.fsdp import MixedPrecisionPolicy, fully_shard

    torch.manual_seed(0)
    model, batch, folder = Net(False), torch.randn(8, 4), f"{sys.argv[1]}/checkpoint"
    saved = fully_shard(copy.deepcopy(model).npu())
    loaded = fully_shard(Net(False).npu(), mp_policy=MixedPrecisionPolicy(torch.bfloat16))
    checkpoint.save(saved.state_dict(), checkpoint_id=folder)
    checkpoint.load(loaded.state_dict(), checkpoint_id=folder)
    same(loaded.first.weight.full_tensor().detach(), model.first.weight.detach())
    loaded(batch.chunk(2)[RANK].npu()).mean().backward(), model(batch).mean().backward()
    got, expected = (nn.utils.clip_grad_norm_(m.parameters(), 0.1) for m in (loaded, model))
    same(got.full_tensor(), expected, rtol=0.03, atol=0)


def check_synchronised_batch_norm():
    whole = of_rank(2, (4, 3, 2)).requires_grad_()
    part = whole.detach().chunk(2)[RANK].npu().requires_grad_()
    ours, theirs = nn.SyncBatchNorm(3).npu(), nn.BatchNorm1d(3)
    ours(part).tanh().sum().backward(), theirs(whole).tanh().sum().backward()
    same(part.grad, whole.grad.chunk(2)[RANK], rtol=1e-4, atol=1e-6)
    same(ours.running_var, theirs.running_var, rtol=1e-5, atol=0)


def check_a_group_can_be_made_again_by_name_and_bound_to_a_device():
    dist.barrier(device_ids=[RANK])
    dist.destroy_process_group()
    start("again", backend="hccl", device_id=torch.device("npu", RANK))
    dist.barrier()
    dist.all_reduce(x := mine(), group=dist.new_group([0, 1]))
    same(x, A + B)
    assert (dist.new_group([1]) == dist.GroupMember.NON_GROUP_MEMBER) == (RANK == 0)
    dist.all_reduce(x, group=dist.init_device_mesh("npu", (1, 2)).get_group(1))
    same(x, 2 * (A + B))
    assert dist.get_backend() == dist.Backend.HCCL == "hccl"


def name_of(group):
    return group._get_backend(torch.device("npu")).get_hccl_comm_name(RANK)


def check_products_fused_with_a_collective():
    name, x, right = name_of(dist.group.WORLD), mine(), of_rank(2, (3, 4))
    weight, total = right.npu(), (A + B) @ right
    same(torch_npu.npu_mm_all_reduce_base(x, weight, name), total)
    same(torch_npu.npu_mm_reduce_scatter_base(x, weight, name, 2), total[RANK, None])
    same(torch_npu.npu_all_gather_base_mm(x, weight, name, 2)[0], torch.cat([A, B]) @ right)
    shares = (torch.cat([A, B]) @ right).chunk(2, 1)[RANK]
    same(torch_npu.npu_matmul_all_to_all(x, weight, name, 2), shares)
    ones = x.new_ones(2), x.new_ones(4)
    same(
        torch_npu.npu_quant_matmul_all_to_all(x.char(), weight.char(), name, 2, None, *ones), shares
    )
    found = torch_npu.npu_all_to_all_matmul(x, weight.repeat(2, 1), name, 2)[0]
    same(found, total[RANK, None])
    found = torch_npu.npu_alltoallv_gmm(x, weight[None], name, 2, [1, 1], [1, 1])[0]
    same(found, torch.stack([A[RANK], B[RANK]]) @ right)
    found = torch_npu.npu_mm_all_reduce_base(x.char(), weight.char(), name, dequant_scale=ones[1])
    same(found, total.half())
    same(torch_npu.npu_mm_all_reduce_base(x, weight.char(), name, antiquant_scale=ones[1]), total)


def check_experts_on_both_ranks():
    group = dist.new_group()
    x, ids, settings = (
        mine(),
        torch.tensor([[3, 0], [RANK, 2]]).int().npu(),
        (name_of(group), 2, RANK, 4),
    )
    weights = torch.tensor([[1, 0.5], [2, 4]])
    want = x.cpu() * (weights * (1 + ids.cpu() // 2)).sum(1, keepdim=True)
    for version in ("", "_v2"):
        found = getattr(torch_npu, f"npu_moe_distribute_dispatch{version}")(x, ids, *settings)
        assert found[3].tolist() == [[3, 1], [2, 2]][RANK]
        back = found[0] * (1 + RANK), ids, found[2], found[4], weights.npu()
        same(getattr(torch_npu, f"npu_moe_distribute_combine{version}")(*back, *settings), want)
    found = torch_npu.npu_moe_distribute_combine_add_rms_norm(*back, x[:, None], x[0], *settings)
    same(found[2][:, 0], want + x.cpu())
    same(torch_npu._npu_distribute_barrier(x, settings[0], 2), x.cpu())


def check_a_rank_that_stays_away_is_an_error():
    other = dist.new_group()
    if RANK:
        with pytest.raises(dist.DistBackendError, match=r"barrier: .*Timed out"):
            dist.barrier(other, timeout=timedelta(milliseconds=100))
    dist.barrier()


def start(name, **options):
    store, timeout = f"file://{sys.argv[1]}/{name}", timedelta(seconds=120)
    dist.init_process_group(init_method=store, rank=RANK, world_size=2, timeout=timeout, **options)


if __name__ == "__main__":
    torch.npu.set_device(int(os.environ["LOCAL_RANK"]))
    start("store")
    checks.run_all(globals(), f"{sys.argv[1]}/{RANK}.json")
    dist.destroy_process_group()
