"""What the generic tests do not see of ConvTbc and its backward."""

import numpy as np
import pytest
import torch
from specs.conv_tbc import conv_tbc, conv_tbc_backward
from support.arrays import Guarded, Maker, assert_close, assert_same_bits, to_numpy, to_torch
from support.phases import assert_refused, phase_one, run, status_of

import aclops
from aclops import acl


def problem(make, t, b, cin, cout, k, pad):
    shapes = [(t + 2 * pad - k + 1, b, cout), (t, b, cin), (k, cin, cout), (cout,)]
    return [make(shape, -1, 1) for shape in shapes]


def test_it_is_what_pytorch_calls_conv_tbc():
    grad, *inputs = problem(Maker("float32"), 20, 3, 10, 6, 4, 2)
    assert_close(aclops.conv_tbc(*inputs, 2), to_numpy(torch.conv_tbc(*to_torch(inputs), 2)))
    want = torch.ops.aten.conv_tbc_backward(*to_torch([grad, *inputs]), 2)
    assert_close(aclops.conv_tbc_backward(grad, *inputs, 2), to_numpy(want))


@pytest.mark.parametrize("seed", range(6))
def test_random_shapes_and_layouts(seed):
    rng, make = np.random.default_rng(seed), Maker(["float32", "float16"][seed % 3 == 2], seed)
    for number in range(20):
        t, b, cin, cout = (int(2 ** rng.uniform(0, top)) for top in (8, 5, 8, 8))
        pad = int(rng.integers(6))
        k, cube = min(int(rng.choice([1, 2, 3, 3, 5, 18])), t + 2 * pad), int(rng.integers(2))
        arrays, guard = problem(make, t, b, cin, cout, k, pad), Guarded(number, strided=number % 2)
        grad, x, w, bias = map(guard.copy, arrays)
        out, *grads = map(guard.like, arrays)
        run("aclnnConvTbc", x, w, bias, pad, out, cube)
        run("aclnnConvTbcBackward", grad, x, w, bias, pad, cube, *grads)
        guard.check()
        tensors = to_torch(arrays)
        want = to_numpy([conv_tbc(*tensors[1:], pad), conv_tbc_backward(*tensors, pad)])
        assert_close([out, grads], want, 4, f"{(t, b, cin, cout, k, pad, cube)}")


@pytest.mark.parametrize("shape", [(0, 2, 3, 4, 3, 2), (5, 2, 0, 4, 3, 1)])
def test_an_empty_sum_leaves_the_bias(shape):
    grad, x, w, bias = problem(Maker("float32"), *shape)
    assert (aclops.conv_tbc(x, w, bias, shape[-1]) == bias).all()
    grads = aclops.conv_tbc_backward(grad, x, w, bias, shape[-1])
    assert not grads.grad_weight.any()
    assert_close(grads.grad_bias, grad.sum((0, 1)))


@pytest.mark.parametrize("shape", [(64, 2, 256, 256, 3, 1), (37, 5, 130, 100, 3, 0)])
def test_winograd_is_only_used_when_allowed(shape):
    _, *inputs = problem(Maker("float32"), *shape)
    want = conv_tbc(*(tensor.double() for tensor in to_torch(inputs)), shape[-1]).numpy()
    for cube, bound in [(0, 1e-6), (1, 2e-5), (2, 2e-5), (3, 2e-5), (4, 2e-5)]:
        executor = aclops.plan(aclops.conv_tbc, *inputs, shape[-1], cube_math_type=cube)
        assert ("Winograd" in executor.steps[0].name) == bool(cube)
        assert np.abs(executor.run() - want).max() < bound * np.abs(want).max()


@pytest.mark.parametrize("cube", [0, 1])
@pytest.mark.parametrize("shape", [(150, 9, 100, 130, 3, 1), (400, 16, 16, 16, 5, 2)])
def test_any_thread_count_gives_the_same_bits(shape, cube):
    grad, *inputs = problem(Maker("float32"), *shape)
    results = []
    for threads in (1, 2, 7):
        aclops.set_num_threads(threads)
        out = aclops.conv_tbc(*inputs, shape[-1], cube_math_type=cube)
        results.append(
            [out, aclops.conv_tbc_backward(grad, *inputs, shape[-1], cube_math_type=cube)]
        )
        assert_same_bits(results[-1], results[0])


def test_the_workspace_does_not_grow_with_the_input():
    w, bias = np.empty((9, 64, 64), np.float32), np.empty(64, np.float32)
    for times in (1 << 12, 1 << 17):
        x, out = np.empty((2, times, 4, 64), np.float32)
        assert phase_one("aclnnConvTbc", x, w, bias, 4, out, 0)[0] < 3 << 20
        grads = map(np.empty_like, (x, w, bias))
        assert phase_one("aclnnConvTbcBackward", out, x, w, bias, 4, 0, *grads)[0] < 4 << 20


def zeros(*shape, dtype="float32"):
    return np.zeros(shape, dtype)


def described(array, label, shape=None):
    return acl.aclCreateTensor(shape or array.shape, acl.ACL_FLOAT, None, 0, label, None, array)


GOOD = {
    "self": zeros(5, 2, 3), "weight": zeros(3, 3, 4), "bias": zeros(4), "pad": 1,
    "output": zeros(5, 2, 4), "cube": 0,
}  # fmt: skip


@pytest.mark.parametrize(
    ("change", "word"),
    [
        ({"weight": zeros(3, 3, 4, dtype="float16")}, "weight"),
        ({"output": zeros(5, 2, 4, dtype="float16")}, "output"),
        ({"output": zeros(5, 2, 4, dtype="float64")}, "output"),
        ({"bias": zeros(4, dtype="float64")}, "bias"),
        ({"self": zeros(5, 3)}, "rank 3"),
        ({"weight": zeros(3, 2, 4)}, "channels"),
        ({"bias": zeros(5)}, "bias"),
        ({"bias": zeros(1, 4)}, "bias"),
        ({"pad": -1}, "pad"),
        ({"pad": 2**62}, "output"),
        ({"pad": 1.0}, "pad"),
        ({"weight": zeros(8, 3, 4)}, "taps"),
        ({"output": zeros(4, 2, 4)}, "(5, 2, 4)"),
        ({"cube": 5}, "cubeMathType"),
        ({"cube": -1}, "cubeMathType"),
        ({"self": described(zeros(5, 2, 3), acl.ACL_FORMAT_NCHW)}, "NCHW"),
        ({"output": described(zeros(5, 2, 4), acl.ACL_FORMAT_FRACTAL_NZ)}, "FRACTAL_NZ"),
        ({"self": described(zeros(5, 2, 3), acl.ACL_FORMAT_ND, (5, -2, 3))}, "negative"),
    ],
)
def test_refusals(change, word):
    x, w, bias, pad, out, cube = (GOOD | change).values()
    assert_refused(status_of("aclnnConvTbc", x, w, bias, pad, out, cube), 161002, word)
    grads = [np.zeros_like(GOOD[name]) for name in ("self", "weight", "bias")]
    assert status_of("aclnnConvTbcBackward", out, x, w, bias, pad, cube, *grads) == 161002


def test_both_formats_are_accepted():
    for label in (acl.ACL_FORMAT_ND, acl.ACL_FORMAT_NCL):
        out = zeros(5, 2, 4)
        x, w, bias = (described(GOOD[name] + 1, label) for name in ("self", "weight", "bias"))
        run("aclnnConvTbc", x, w, bias, 1, described(out, label), 0)
        assert out[:, 0, 0].tolist() == [7, 10, 10, 10, 7]
