"""Executors, workspaces, overlap, and the rules that are particular to Cos and Cosh."""

import inspect

import ml_dtypes
import numpy as np
import pytest
import torch
from support.arrays import assert_close, assert_same_bits
from support.device import download, held, malloc, tensor_at, upload
from support.phases import assert_refused, phase_one, run, status_of

import aclops
from aclops import acl, aclnn


def ramp(*shape, dtype=np.float32):
    return np.linspace(-3, 3, np.prod(shape, dtype=int)).astype(dtype).reshape(shape)


def test_a_launch_spends_the_executor_and_a_refused_one_does_not():
    x, out = ramp(9), np.zeros(9, np.float32)
    size, executor, _ = phase_one("aclnnCos", x, out)
    assert size == 0 and isinstance(executor, aclops.Executor) and not out.any()
    assert_refused(aclnn.aclnnCosh(None, 0, executor, None), 107017, "aclnnCos")
    assert_refused(aclnn.aclnnCos(None, 0, executor, "stream"), 107017, "str")
    assert_refused(aclnn.aclnnCos(None, "0", executor, None), 107000, "workspaceSize")
    assert_refused(aclnn.aclnnCos(None, 0, None, None), 107017, "executor")
    assert aclnn.aclnnCos(None, 0, executor, None) == acl.aclrtSynchronizeStream(None) == 0
    assert_close(out, np.cos(x))
    assert_refused(aclnn.aclnnCos(None, 0, executor, None), 107017, "spent")
    assert acl.aclDestroyAclOpExecutor(executor) == 107017


def test_the_workspace_is_checked():
    x = ramp(100)
    want = np.cos(x[:-1])
    size, executor, _ = phase_one("aclnnCos", x[:-1], x[1:])
    freed, short = malloc(size), malloc(size - 1)
    acl.aclrtFree(freed)
    for workspace, given, word in [
        (None, size, "null"),
        (0, size, "null"),
        (None, 0, "needs"),
        (bytearray(size), size - 1, "needs"),
        (short, size, "has"),
        (freed, size, "live allocation"),
        (bytes(size), size, "read-only"),
        (3.5, size, "float"),
    ]:
        assert_refused(aclnn.aclnnCos(workspace, given, executor, None), 107000, word)
    assert aclnn.aclnnCos(malloc(size + 3) + 3, size, executor, None) == 0
    assert_close(x[1:], want)


def test_the_workspace_may_not_lie_on_a_tensor():
    memory = ramp(1000)
    size, executor, _ = phase_one("aclnnCos", memory[:99], memory[1:100])
    assert_refused(aclnn.aclnnCos(memory[90:], size, executor, None), 107000, "overlaps")
    assert aclnn.aclnnCos(memory[100:], size, executor, None) == 0


def test_rebinding_does_not_reach_queued_launches(stream):
    sources, targets = [upload(ramp(9) + k) for k in range(3)], [malloc(32) for _ in range(3)]
    x, out = tensor_at(sources[0], [8], offset=1), tensor_at(targets[0], [8])
    _, executor, _ = phase_one("aclnnCos", x, out)
    assert acl.aclSetAclOpExecutorRepeatable(executor) == 0
    with held(stream):
        for source, target in zip(sources, targets, strict=True):
            assert acl.aclSetTensorAddr(executor, 0, x, source) == 0
            assert acl.aclSetOutputTensorAddr(executor, 0, out, target) == 0
            assert aclnn.aclnnCos(None, 0, executor, stream) == 0
        assert acl.aclDestroyAclOpExecutor(executor) == 0
    assert acl.aclrtSynchronizeStream(stream) == 0
    for k, target in enumerate(targets):
        assert_close(download(target, 8), np.cos(ramp(9)[1:] + k))
    assert_refused(aclnn.aclnnCos(None, 0, executor, stream), 107017, "destroyed")


def test_a_refused_rebinding_changes_nothing():
    ptr, out = upload(ramp(16)), malloc(32)
    x, y = tensor_at(ptr, [8]), tensor_at(out, [8])
    _, executor, _ = phase_one("aclnnCos", x, y)
    acl.aclSetAclOpExecutorRepeatable(executor)
    refused = [(2, out, "index"), (-1, out, "index"), (1, out + 4, "allocation"), (1, 64, "live")]
    for index, address, word in [*refused, (1, ptr + 4, "overlap"), (1, bytes(32), "read-only")]:
        assert_refused(acl.aclSetTensorAddr(executor, index, y, address), 107000, word)
    assert acl.aclSetDynamicTensorAddr(executor, 0, 0, None, ptr) == 107000
    assert aclnn.aclnnCos(None, 0, executor, None) == 0
    assert acl.aclSetTensorAddr(executor, 1, y, ptr) == aclnn.aclnnCos(None, 0, executor, None) == 0
    assert_close([download(out, 8), download(ptr, 8)], [np.cos(ramp(16)[:8])] * 2)


@pytest.mark.parametrize("seed", range(4))
def test_any_overlap_reads_the_input_first(seed):
    rng, refused = np.random.default_rng(seed), 0
    for _ in range(150):
        memory, shape = ramp(4000), tuple(rng.integers(1, 7, rng.integers(1, 4)))
        places = np.arange(4000, dtype=np.int32)
        layouts = [
            (4 * int(rng.integers(1990, 2010)), 4 * rng.integers(-40, 40, len(shape))) for _ in "io"
        ]
        x, out = (np.ndarray(shape, np.float32, memory, *layout) for layout in layouts)
        written = np.ndarray(shape, np.int32, places, *layouts[1])
        if len(np.unique(written)) < written.size:
            assert_refused(status_of("aclnnCos", x, out), 161002, "overlaps itself")
            refused += 1
            continue
        want = memory.copy()
        want[written] = aclops.cos(x.copy())
        run("aclnnCos", x, out)
        assert_same_bits(memory, want)
    assert refused


def test_only_real_overlap_needs_a_workspace():
    x = ramp(64, 64)
    assert phase_one("aclnnCos", x, x)[0] == phase_one("aclnnCos", x[:, ::2], x[:, 1::2])[0] == 0
    assert phase_one("aclnnCos", x.T, np.empty_like(x))[0] == 0
    assert phase_one("aclnnCos", x.T, x)[0] >= x.nbytes


def test_outputs_may_interleave_but_not_overlap():
    g, x, w, bias = ramp(4, 1, 2), ramp(4, 1, 2), ramp(1, 2, 2), ramp(2)
    memory = np.zeros(16, np.float32)
    first, grad_bias = memory[::2].reshape(4, 1, 2), np.zeros(2, np.float32)
    for start, status in [(1, 0), (2, 161002)]:
        second = memory[start::2][:4].reshape(1, 2, 2)
        assert (
            status_of("aclnnConvTbcBackward", g, x, w, bias, 0, 0, first, second, grad_bias)
            == status
        )


def test_a_read_only_output_is_refused_after_a_writable_one():
    x, out = ramp(4), np.zeros(4, np.float32)
    aclops.cos(x, out=out)
    out.flags.writeable = False
    assert_refused(status_of("aclnnCos", x, out), 161002, "out", "read-only")
    with pytest.raises(aclops.AclError, match="read-only"):
        aclops.cos(x, out=out)
    run("aclnnCos", out, x)


def test_rank_limits():
    deep = ramp(*[2] * 9)
    assert_close(aclops.cos(deep), np.cos(deep))
    run("aclnnCos", deep, deep.copy())
    for name, *arguments in [("aclnnCos", deep.T, deep.copy()), ("aclnnCos", deep, deep.copy().T),
                             ("aclnnInplaceCos", deep), ("aclnnCosh", deep, deep.copy()),
                             ("aclnnInplaceCosh", deep)]:  # fmt: skip
        assert_refused(status_of(name, *arguments), 161002, "rank 9")


def test_dtype_rules():
    ints, bfloats = np.arange(5), ramp(5, dtype=ml_dtypes.bfloat16)
    for dtype in (np.float16, np.float64, np.complex64):
        out = np.empty(5, dtype)
        run("aclnnCos", ints, out)
        assert_same_bits(out, aclops.cos(ints.astype(np.float32)).astype(dtype))
    for name, *arguments in [("aclnnInplaceCos", ints), ("aclnnInplaceCosh", ints),
                             ("aclnnCosh", bfloats, ramp(5)), ("aclnnCosh", ramp(5), bfloats),
                             ("aclnnCos", ramp(5, dtype=np.complex64), ramp(5)),
                             ("aclnnCos", ramp(5, dtype=">f4"), ramp(5))]:  # fmt: skip
        assert_refused(status_of(name, *arguments), 161002, "dtype")


@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16])
def test_pytorch_tensors_are_used_in_place(dtype):
    x = torch.linspace(-3, 3, 24).to(dtype).reshape(4, 6)
    want = x.clone()
    want[:, 1::2].cos_()
    assert aclops.cos(x).dtype.name == str(dtype).removeprefix("torch.")
    run("aclnnInplaceCos", x[:, 1::2])
    torch.testing.assert_close(x, want)
    assert_refused(status_of("aclnnInplaceCos", x.requires_grad_()), 161002, "read-only")


def test_unaligned_arrays_work_and_fractional_strides_are_refused():
    memory = np.zeros(4 * 5000 + 1, np.uint8)
    x = memory[1:].view(np.float32)
    x[...] = ramp(5000)
    assert_same_bits(aclops.cos(x, out=x), aclops.cos(ramp(5000)))
    with pytest.raises(aclops.AclError, match="strides"):
        aclops.cos(np.zeros(4, "f4,u1")["f0"])


def test_the_python_api():
    x, stream = ramp(3, 4), aclops.Stream()
    assert str(inspect.signature(aclops.cos)) == "(input, *, out=None, stream=None)"
    assert aclops.cos(x.T).strides == x.T.strides
    with held(stream):
        out = aclops.cos(x, out=np.zeros_like(x), stream=stream)
        assert not out.any()
    stream.synchronize()
    assert_close(out, np.cos(x))
    with pytest.raises(aclops.AclError, match="cos: input is a list") as caught:
        aclops.cos([1.0])
    assert caught.value.status == acl.ACLNN_ERR_PARAM_INVALID
    with pytest.raises(aclops.AclError) as caught:
        aclops.cos(np.broadcast_to(x[0, 0], (1 << 20, 1 << 20)))
    assert caught.value.status == 207001


def test_a_plan_is_a_repeatable_executor(stream):
    x, w, bias = ramp(9, 2, 3), ramp(2, 3, 4), ramp(4)
    executor = aclops.plan(aclops.conv_tbc, x, w, bias, pad=1)
    (step,), (out,), size = executor.steps, executor.outputs, executor.workspace_size
    assert {"input", "weight", "bias"} == set(step.reads) and "out" in step.writes
    assert f"workspace {size} bytes" in repr(executor) and str(step) in repr(executor)
    for launch in (
        executor.run,
        lambda: executor.run(stream),
        lambda: aclnn.aclnnConvTbc(bytearray(size), size, executor, stream),
    ):
        x += 1
        launch()
        stream.synchronize()
        assert_same_bits(out, aclops.conv_tbc(x, w, bias, 1))
    with pytest.raises(aclops.AclError, match="not an operator"):
        aclops.plan(np.cos, x)


def test_the_thread_count():
    x = ramp(1 << 20)
    for count in (1, 5):
        aclops.set_num_threads(count)
        assert aclops.plan(aclops.cos, x).steps[0].threads == aclops.get_num_threads() == count
    assert aclops.plan(aclops.cos, x[:32]).steps[0].threads == 1
    for bad in (0, 257, 2.0, "2", None):
        with pytest.raises(aclops.AclError, match="thread count"):
            aclops.set_num_threads(bad)


@pytest.mark.exhaustive
def test_past_two_to_the_31_elements():
    count = (1 << 31) + 77
    x = np.zeros(count, np.float16)
    x[-100:] = 2
    run("aclnnInplaceCos", x)
    assert x[:-100].view(np.uint16).min() == x[:-100].view(np.uint16).max() == 0x3C00
    assert (x[-100:] == np.float16(np.cos(2))).all()
