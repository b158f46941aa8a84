"""A tour of aclops: the C sequence for six operators, then a filter learnt by gradient descent."""

from __future__ import annotations

import time
from collections.abc import Sequence
from typing import Any

import numpy as np

import aclops
from aclops import acl, aclnn

rng = np.random.default_rng(0)


def ok(result: Any) -> Any:
    """The value of a C call that succeeded."""
    *values, status = result if isinstance(result, tuple) else (result,)
    if status != acl.ACL_SUCCESS:
        raise SystemExit(f"status {status:d}: {acl.aclGetRecentErrMsg()}")
    return values[0] if len(values) == 1 else values


def call_like_c(name: str, arguments: Sequence[Any], outputs: Sequence[int]) -> tuple[Any, float]:
    """From aclInit to aclFinalize. Gives the outputs, and the time from phase one to the wait."""
    ok(acl.aclInit(None))
    ok(acl.aclrtSetDevice(0))
    context = ok(acl.aclrtCreateContext(0))
    ok(acl.aclrtSetCurrentContext(context))
    stream = ok(acl.aclrtCreateStream())

    given, addresses = list(arguments), {}
    for place, host in enumerate(arguments):
        if isinstance(host, np.ndarray):
            ptr = addresses[place] = ok(acl.aclrtMalloc(host.nbytes, acl.ACL_MEM_MALLOC_HUGE_FIRST))
            ok(acl.aclrtMemcpy(ptr, host.nbytes, host, host.nbytes, acl.ACL_MEMCPY_HOST_TO_DEVICE))
            strides = [stride // host.itemsize for stride in host.strides]
            given[place] = acl.aclCreateTensor(
                host.shape, acl.ACL_FLOAT, strides, 0, acl.ACL_FORMAT_ND, host.shape, ptr
            )

    start = time.perf_counter()
    size, executor = ok(getattr(aclnn, f"{name}GetWorkspaceSize")(*given))
    workspace = ok(acl.aclrtMalloc(size, acl.ACL_MEM_MALLOC_HUGE_FIRST)) if size else None
    ok(getattr(aclnn, name)(workspace, size, executor, stream))
    ok(acl.aclrtSynchronizeStream(stream))
    seconds = time.perf_counter() - start

    results = [np.empty_like(arguments[place]) for place in outputs]
    for place, host in zip(outputs, results, strict=True):
        kind = acl.ACL_MEMCPY_DEVICE_TO_HOST
        ok(acl.aclrtMemcpy(host, host.nbytes, addresses[place], host.nbytes, kind))

    for place, ptr in addresses.items():
        ok(acl.aclDestroyTensor(given[place]))
        ok(acl.aclrtFree(ptr))
    if workspace:
        ok(acl.aclrtFree(workspace))
    ok(acl.aclrtDestroyStream(stream))
    ok(acl.aclrtDestroyContext(context))
    ok(acl.aclrtResetDevice(0))
    ok(acl.aclFinalize())
    return results, seconds


def show(name: str, arguments: Sequence[Any], expected: dict[int, Any]) -> None:
    _, first = call_like_c(name, arguments, list(expected))
    results, again = call_like_c(name, arguments, list(expected))
    pairs = zip(results, expected.values(), strict=True)
    error = max(np.abs(got - want).max() / np.abs(want).max() for got, want in pairs)
    print(f"{name:22} {error:9.1e} {1e3 * first:12.2f} {1e3 * again:12.2f}")
    if not error < 1e-5:
        raise SystemExit(f"{name} is wrong")


def normal(*shape: int) -> Any:
    return rng.standard_normal(shape, np.float32)


def tour() -> None:
    print("The C sequence, checked against NumPy in float64. A first call compiles or loads.\n")
    print(f"{'operator':22} {'error':>9} {'first (ms)':>12} {'second (ms)':>12}")
    x = normal(1000, 1000)
    for name, function in (("Cos", np.cos), ("Cosh", np.cosh)):
        exact = function(x.astype(np.float64))
        show(f"aclnn{name}", [x, np.zeros_like(x)], {1: exact})
        show(f"aclnnInplace{name}", [x], {0: exact})

    x, w, bias, grad = normal(100, 8, 64), normal(3, 64, 96), normal(96), normal(100, 8, 96)
    x64, g64 = (np.pad(a.astype(np.float64), ((1, 1), (0, 0), (0, 0))) for a in (x, grad))
    out = bias + sum(x64[k : k + 100] @ w[k] for k in range(3))
    show("aclnnConvTbc", [x, w, bias, 1, np.zeros_like(grad), 0], {4: out})
    grads = {
        6: sum(g64[2 - k : 102 - k] @ w[k].T for k in range(3)),
        7: np.stack([np.tensordot(x64[k : k + 100], grad, ((0, 1), (0, 1))) for k in range(3)]),
        8: g64.sum((0, 1)),
    }
    show("aclnnConvTbcBackward", [grad, x, w, bias, 1, 0, *map(np.zeros_like, (x, w, bias))], grads)


def train() -> None:
    print("\nLearning a filter of 5 taps, from 4 channels to 3, with the Python API.\n")
    x, true_weight, true_bias = normal(128, 16, 4), normal(5, 4, 3), normal(3)
    target = aclops.conv_tbc(x, true_weight, true_bias, pad=2)
    weight, bias, rate = np.zeros_like(true_weight), np.zeros_like(true_bias), 0.5 / (128 * 16)
    for step in range(1, 201):
        start = time.perf_counter()
        residual = aclops.sub(aclops.conv_tbc(x, weight, bias, pad=2), target)
        grads = aclops.conv_tbc_backward(residual, x, weight, bias, pad=2)
        aclops.add(weight, grads.grad_weight, alpha=-rate, out=weight)
        aclops.add(bias, grads.grad_bias, alpha=-rate, out=bias)
        seconds = time.perf_counter() - start
        distance = max(np.abs(weight - true_weight).max(), np.abs(bias - true_bias).max())
        if step % 5 == 0:
            errors = f"loss {np.mean(residual**2):.1e}, largest error {distance:.1e}"
            print(f"step {step:3}: {errors}, {1e3 * seconds:.2f} ms")
        if distance < 1e-5:
            print(f"\nRecovered the filter to 1e-5 in {step} steps.")
            return
    raise SystemExit("the filter was not recovered")


if __name__ == "__main__":
    tour()
    train()
