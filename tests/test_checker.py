"""Each hazard, as a faulty program and its corrected twin."""

import ctypes
import inspect
import threading
import time

import numpy as np
import pytest
from support.device import H2D, download, malloc, tensor_at, upload
from support.phases import phase_one

import aclops
from aclops import acl, aclnn, hccl

X = np.linspace(0, 1, 16, dtype=np.float32)
sync = acl.aclrtSynchronizeStream
PROGRAMS = []


def twins(kind, *names, **options):
    """The program takes `fixed`. It marks the lines of the report's operations with `# <-`."""

    def declare(program):
        PROGRAMS.append(pytest.param(program, kind, names, options, id=program.__name__))
        return program

    return declare


def launch(name, *arguments, on, workspace=None):
    size, executor, status = phase_one(name, *arguments)
    assert status == 0 == getattr(aclnn, name)(workspace, size, executor, on)


def tensors(count):
    """The first holds X, and the others nothing yet."""
    pointers = [upload(X), *(malloc(X.nbytes) for _ in range(count - 1))]
    return pointers, [tensor_at(ptr, [16]) for ptr in pointers]


def streams():
    return acl.aclrtCreateStream()[0], acl.aclrtCreateStream()[0]


def order(first, second):
    event, _ = acl.aclrtCreateEvent()
    acl.aclrtRecordEvent(event, first)
    acl.aclrtStreamWaitEvent(second, event)


def captured(stream, work):
    acl.aclmdlRICaptureBegin(stream, acl.ACL_MODEL_RI_CAPTURE_MODE_GLOBAL)
    work()
    return acl.aclmdlRICaptureEnd(stream)[0]


@twins("unsynchronised", "aclnnCos", "aclrtMemcpy")
def copy_out(fixed):
    (_, ptr), (x, y) = tensors(2)
    launch("aclnnCos", x, y, on=None)  # <-
    fixed and sync(None)
    assert np.allclose(download(ptr, 16), np.cos(X)) or not fixed  # <-


@twins("unsynchronised", "aclnnCos", "aclrtMemcpy")
def copy_in(fixed):
    (ptr, _), (x, y) = tensors(2)
    launch("aclnnCos", x, y, on=None)  # <-
    download(ptr, 16)  # two reads do not clash
    fixed and acl.aclrtSynchronizeDevice()
    acl.aclrtMemcpy(ptr + 60, 4, X, 4, H2D)  # <-


@twins("unsynchronised", "aclrtMemsetAsync", "np.asarray")
def wrong_stream_synchronised(fixed):
    (a, b), ((ptr,), (x,)) = streams(), tensors(1)
    acl.aclrtMemsetAsync(ptr, 64, 0, 64, a)  # <-
    sync(a if fixed else b)
    np.asarray(x)  # <-


@twins("unsynchronised", "cos", "add")
def event_recorded_too_soon(fixed):
    (a, _), event = streams(), acl.aclrtCreateEvent()[0]
    acl.aclrtRecordEvent(event, a)
    y = aclops.cos(X, stream=a)  # <-
    fixed and acl.aclrtRecordEvent(event, a)
    acl.aclrtSynchronizeEvent(event)
    aclops.add(y, y)  # <-


@twins("unsynchronised", "cos", "add")
def polled_once(fixed):
    a, _ = streams()
    y = aclops.cos(X, stream=a)  # <-
    while acl.aclrtStreamQuery(a)[0] and fixed:
        pass
    aclops.add(y, y)  # <-


@twins("race", "aclnnCos", "aclnnCos")
def read_after_write(fixed):
    (a, b), (_, (x, y, z)) = streams(), tensors(3)
    launch("aclnnCos", x, y, on=a)  # <-
    fixed and order(a, b)
    launch("aclnnCos", y, z, on=b)  # <-
    sync(b)
    assert not fixed or np.allclose(np.asarray(z), np.cos(np.cos(X)))


@twins("race", "cos", "aclrtMemsetAsync")
def write_after_read_by_way_of_a_third_stream(fixed):
    (a, b), x = streams(), X.copy()
    aclops.cos(x, stream=a)  # <-
    order(a, None)
    order(None, b) if fixed else order(b, None)
    acl.aclrtMemsetAsync(x, 64, 0, 64, b)  # <-


@twins("race", "cos", "cos")
def interleaved_views(fixed):
    (a, b), out = streams(), np.zeros(64, np.float32)
    aclops.cos(X, out=out[::4], stream=a)  # <-
    aclops.cos(X, out=out[::-2][:16] if fixed else out[2::2][:16], stream=b)  # <-


@twins("race", "half", "half")
def compiled_functions_on_parts_of_an_array(fixed):
    (a, b), whole = streams(), np.zeros(32, np.float32)

    def writer(start):
        def half(x):
            aclops.cos(x, out=whole[start : start + 16])

        return aclops.compile(half)

    writer(0)(X, stream=a)  # <-
    writer(16 if fixed else 15)(X, stream=b)  # <-


@twins("race", "cos (replayed)", "add")
def replay(fixed):
    (a, b), y = streams(), np.zeros_like(X)
    graph = captured(b, lambda: aclops.cos(X, out=y, stream=b))
    outer = captured(b, lambda: acl.aclmdlRIExecuteAsync(graph, b))
    acl.aclmdlRIExecuteAsync(outer, a)  # <-
    fixed and order(a, b)
    aclops.add(y, y, stream=b)  # <-


@twins("race", "cos", "add")
def inside_a_capture(fixed):
    (a, b), y = streams(), np.zeros_like(X)
    acl.aclmdlRICaptureBegin(a, acl.ACL_MODEL_RI_CAPTURE_MODE_GLOBAL)
    order(a, b)
    aclops.cos(X, out=y, stream=a)  # <-
    fixed and order(a, b)
    aclops.add(y, y, stream=b)  # <-
    order(b, a)
    acl.aclmdlRIExecuteAsync(acl.aclmdlRICaptureEnd(a)[0], a)


@twins("race", "cos", "HcclAllGather")
def collective(fixed):
    (a, b), out = streams(), np.zeros_like(X)
    y = aclops.cos(X, stream=a)  # <-
    fixed and order(a, b)
    hccl.HcclAllGather(y, out, 16, hccl.HCCL_DATA_TYPE_FP32, hccl.world(), b)  # <-
    sync(b)


@twins("unsynchronised", "cos", "aclrtMemcpy")
def copy_in_a_host_function(fixed):
    """Later work on the function's own stream is ordered after it."""
    (a, b), y, done = streams(), np.zeros_like(X), threading.Event()
    aclops.cos(X, out=y, stream=a if fixed else b)  # <-

    def save(_):
        acl.aclrtMemcpy(bytearray(64), 64, y, 64, acl.ACL_MEMCPY_DEFAULT)  # <-
        done.set()

    acl.aclrtLaunchHostFunc(a, save, None)
    aclops.cos(X, out=np.zeros_like(X) if not fixed else y, stream=a)
    assert done.wait(60)


@twins("workspace", "aclnnAdd", "aclnnAdd")
def shared_workspace(fixed):
    (a, b), x, y, ptr = streams(), X.copy(), X.copy(), malloc(4096)
    # An output that overlaps an input takes a workspace.
    launch("aclnnAdd", x[1:], x[1:], 1, x[:-1], on=a, workspace=ptr)  # <-
    launch("aclnnAdd", y[1:], y[1:], 1, y[:-1], on=b, workspace=ptr + 2048 * fixed)  # <-


@twins("freed", "aclnnCos", "aclrtFree")
def freed_input(fixed):
    (ptr, _), (x, y) = tensors(2)
    launch("aclnnCos", x, y, on=None)  # <-
    fixed and sync(None)
    acl.aclrtFree(ptr)  # <-


@twins("freed", "aclnnAdd", "aclrtFree")
def freed_workspace(fixed):
    (a, _), x, ptr = streams(), X.copy(), malloc(4096)
    launch("aclnnAdd", x[1:], x[1:], 1, x[:-1], on=a, workspace=ptr)  # <-
    fixed and acl.aclrtDestroyStream(a)
    acl.aclrtFree(ptr)  # <-


@twins("unwritten", "aclrtMalloc", "aclnnCos")
def upload_too_short(fixed):
    ptr = malloc(64)  # <-
    acl.aclrtMemcpy(ptr, 64, X, 64 if fixed else 63, H2D)
    launch("aclnnCos", tensor_at(ptr, [16]), np.empty_like(X), on=None)  # <-


@twins("unwritten", "aclrtMalloc", "aclrtMemcpy")
def only_every_other_element_written(fixed):
    ptr = malloc(128)  # <-
    for offset in (0, 1 if fixed else 0):
        out = acl.aclCreateTensor([16], acl.ACL_FLOAT, [2], offset, acl.ACL_FORMAT_ND, [32], ptr)
        aclops.cos(X, out=out)
        aclops.cos(out)
    download(ptr, 32)  # <-


@twins("unwritten", "aclrtMalloc", "aclnnInplaceCos")
def in_place(fixed):
    x = tensor_at(malloc(64), [16])  # <-
    aclops.zeros_like(x)  # it takes only the shape
    fixed and launch("aclnnInplaceZero", x, on=None)
    launch("aclnnInplaceCos", x, on=None)  # <-


@twins("unwritten", "aclrtMalloc", "index_select")
def gather_from_a_table_in_part(fixed):
    ptr = malloc(128)  # <-
    fixed and acl.aclrtMemcpy(ptr, 64, X, 64, H2D)
    aclops.index_select(tensor_at(ptr, [32]), 0, np.array([3]))  # <-


@twins("unwritten", "aclrtMalloc", "warp")
def compiled_function_that_writes_an_argument(fixed):
    @aclops.compile
    def warp(image, grid, out):
        aclops.grid_sample(image, grid, out=out)

    source = malloc(64)  # <-
    fixed and acl.aclrtMemset(source, 64, 0, 64)
    image, out = tensor_at(source, [1, 1, 4, 4]), tensor_at(malloc(32), [1, 1, 2, 4])
    warp(image, X.reshape(1, 2, 4, 2), out)  # <-
    np.asarray(out)


@twins("unwritten", "aclrtMalloc", "aclnnCos")
def output_on_its_input(fixed):
    ptr = malloc(64)  # <-
    fixed and acl.aclrtMemset(ptr, 64, 0, 64)
    launch("aclnnCos", tensor_at(ptr, [16]), tensor_at(ptr, [16]), on=None)  # <-


@twins("unwritten", "aclrtMalloc", "cos")
def written_by_a_host_function(fixed):
    ptr = malloc(64)  # <-
    a, _ = streams()
    acl.aclrtLaunchHostFunc(a, lambda _: fixed and acl.aclrtMemcpy(ptr, 64, X, 64, H2D), None)
    aclops.cos(tensor_at(ptr, [16]), stream=a)  # <-
    sync(a)


@twins("leak", "aclrtMalloc", "aclFinalize")
def allocation_leaked(fixed):
    ptr = malloc(64)  # <-
    fixed and acl.aclrtFree(ptr)
    acl.aclFinalize()  # <-


@twins("leak", "aclCreateScalar", "aclFinalize")
def descriptor_leaked(fixed):
    scalars = [acl.aclCreateScalar(1, acl.ACL_FLOAT)]  # <-
    fixed and acl.aclDestroyScalarList(acl.aclCreateScalarList(scalars))
    del scalars
    acl.aclDestroyScalar(acl.aclCreateScalar(1, acl.ACL_FLOAT))  # perhaps at the same address
    acl.aclFinalize()  # <-


@twins("leak", "aclnnCosGetWorkspaceSize", "aclFinalize")
def executor_leaked(fixed):
    size, executor, _ = aclnn.aclnnCosGetWorkspaceSize(X, np.empty_like(X))  # <-
    fixed or acl.aclSetAclOpExecutorRepeatable(executor)
    aclnn.aclnnCos(None, size, executor, None)
    aclops.plan(aclops.cos, X)
    acl.aclFinalize()  # <-


@twins("leak", "aclrtCreateStream", "aclFinalize")
def stream_leaked(fixed):
    made, _ = acl.aclrtCreateStream()  # <-
    fixed and acl.aclrtDestroyStream(made)
    context, _ = acl.aclrtCreateContext(0)
    aclops.Stream(), acl.aclrtCreateStream()  # Python ends the first, and its context the second
    acl.aclrtDestroyContext(context)
    acl.aclFinalize()  # <-


@twins("leak", "aclrtCreateEvent", "aclFinalize")
def event_leaked(fixed):
    event, _ = acl.aclrtCreateEventWithFlag(8)  # <-
    fixed and acl.aclrtDestroyEvent(event)
    acl.aclFinalize()  # <-


@twins("changed", "aclrtMemcpyAsync")
def staging_buffer_refilled(fixed):
    ptr, staging = malloc(128), X.copy()
    for k in range(2):
        staging += 1
        acl.aclrtMemcpyAsync(ptr + 64 * k, 64, staging, 64, H2D, None)  # <-
        fixed and sync(None)
    sync(None)


@twins("changed", "aclrtMemcpyAsync")
def pinned_buffer_changed(fixed):
    ptr, (pinned, _) = malloc(64), acl.aclrtMallocHost(128)
    acl.aclrtMemcpyAsync(ptr, 64, pinned, 64, H2D, None)  # <-
    (ctypes.c_uint8 * 128).from_address(pinned)[63 + fixed] ^= 1


@twins("changed", "cos")
def strided_input_changed(fixed):
    x, a = np.zeros((6, 8), np.float32), aclops.Stream()
    aclops.cos(x[::-2, 1:5], stream=a)  # <-
    x[2 if fixed else 3, 4] = 1


@twins("changed", "cos")
def input_changed_after_a_poll(fixed):
    x, a = X.copy(), aclops.Stream()
    y = aclops.cos(x, stream=a)  # <-
    acl.aclrtStreamQuery(a)
    while np.isnan(y).any():
        time.sleep(0.001)
    fixed and sync(a)
    x[3] = 7


@twins("changed", "cos (replayed)")
def input_of_a_replay_changed(fixed):
    x, a = X.copy(), aclops.Stream()
    graph = captured(a, lambda: aclops.exp(aclops.cos(x, stream=a), stream=a))
    x += 1
    acl.aclmdlRIExecuteAsync(graph, a)  # <-
    fixed and sync(a)
    x += 1


@twins("constant", "scaled", "scaled")
def constant_written(fixed):
    def scaled(x, weights):
        return x * (weights["w"] + 1)

    compiled, w = aclops.compile(scaled, constants=1), X.copy()
    compiled(X, {"w": w})  # <-
    w[3] += 1
    compiled(X, {"w": w[:] if fixed else w})  # <-


@twins("constant", "product", "product")
def constant_written_by_queued_work(fixed):
    def product(x, w):
        return x * w

    a, x, w = aclops.Stream(), X.copy(), X.copy()
    executor = aclops.plan(aclops.compile(product, constants=1), x, w)
    executor.run(a)  # <-
    aclops.exp(X, out=x if fixed else w, stream=a)
    executor.run(a)  # <-


@twins("nan", "log", "layers", nan=True)
def nan_inside_a_compiled_function(fixed):
    def layers(x):
        masked = aclops.where(x > 0.5, aclops.sqrt(x - 0.5), 0.0)
        x -= 0.25 - fixed  # a second run of this line would make NaNs of the one above
        y = aclops.log(x + 0.125)  # <-
        return aclops.tanh(y) * masked

    aclops.compile(layers)(X.copy())  # <-


@twins("nan", "div (in the gradient)", "the gradient of loss", nan=True)
def nan_in_a_gradient(fixed):
    def loss(x):
        y = aclops.sqrt(x + fixed)  # <-
        return (y * x).sum()

    aclops.grad(loss)(X)  # <-


@twins("nan", "div", nan=True)
def first_nan(fixed):
    a, _ = streams()
    y = aclops.div(X, X + fixed, stream=a)  # <-
    aclops.div(aclops.add(y, y, out=y, stream=a), 0.0 + fixed, stream=a)


@twins("nan", "add (replayed)", nan=True)
def overflow_in_place_in_a_replay(fixed):
    a, x = aclops.Stream(), np.ones(50_000, np.float32)
    x[-1] = np.inf if fixed else 3e38  # an infinity that is passed on is not produced
    graph = captured(a, lambda: aclops.add(x, x, out=x, stream=a))
    acl.aclmdlRIExecuteAsync(graph, a)  # <-


def set_up(init=True, device=True):
    acl.aclFinalize()
    init and acl.aclInit(None)
    device and acl.aclrtSetDevice(0)


@twins("no-init", "aclrtSetDevice", strict=True)
def no_init(fixed):
    set_up(init=fixed, device=False)
    acl.aclrtSetDevice(0)  # <-
    malloc(64)


@twins("no-device", "aclrtMalloc", strict=True)
def no_device_on_this_thread(fixed):
    set_up()
    context, _ = acl.aclrtGetCurrentContext()

    def work():
        fixed and acl.aclrtSetCurrentContext(context)
        malloc(64)  # <-

    (thread := threading.Thread(target=work)).start()
    thread.join()


@twins("host-memory", "aclnnCosGetWorkspaceSize", strict=True)
def host_array(fixed):
    set_up()
    _, (x, y) = tensors(2)
    aclops.cos(X)  # the Python API is not meant for an NPU
    launch("aclnnCos", x if fixed else X, y, on=None)  # <-


@twins("host-memory", "aclnnCos", strict=True)
def host_workspace(fixed):
    set_up()
    ptr = upload(X)
    x, y, workspace = tensor_at(ptr, [15]), tensor_at(ptr, [15], 1), malloc(4096)
    launch("aclnnCos", x, y, on=None, workspace=workspace if fixed else bytearray(4096))  # <-


@twins("negative-stride", "aclnnCosGetWorkspaceSize", strict=True)
def negative_stride(fixed):
    set_up()
    (ptr, _), (x, y) = tensors(2)
    backward = acl.aclCreateTensor([16], acl.ACL_FLOAT, [-1], 15, acl.ACL_FORMAT_ND, [16], ptr)
    launch("aclnnCos", x if fixed else backward, y, on=None)  # <-


@pytest.mark.parametrize(("program", "kind", "names", "options"), PROGRAMS)
def test_twins(program, kind, names, options):
    with pytest.raises(aclops.HazardError) as caught, aclops.check(**options):
        program(False)
    (hazard,) = caught.value.hazards
    assert (hazard.kind, *(call.name for call in hazard.operations)) == (kind, *names)
    source, first = inspect.getsourcelines(program)
    marked = [first + k for k, line in enumerate(source) if line.endswith("# <-\n")]
    for call, line in zip(hazard.operations, marked, strict=True):
        assert (__file__, line) in [(call.file, call.line), *call.callers]
        assert f"{__file__}:{line}\n" in f"{caught.value}\n"

    with aclops.check(**options):
        program(True)
    if options:
        with aclops.check():
            program(False)
    acl.aclFinalize()
