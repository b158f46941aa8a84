"""Users' own operators."""

from functools import partial

import numba
import numpy as np
import pytest
from support.arrays import Guarded, Maker, assert_close, assert_same_bits

import aclops
from aclops import acl

make = Maker("float32")


@aclops.custom_elementwise
def softsign(x, scale=1):
    """x / (scale + |x|)."""
    return x / (scale + abs(x))


@aclops.custom_kernel(
    lambda x, decay: (x.shape, x.dtype),
    items=lambda x, decay: len(x),
    gradient=lambda g, x, decay: smooth(g[:, ::-1], decay)[:, ::-1],
)
def smooth(begin, end, x, decay, out):
    for row in range(begin, end):
        level = 0.0
        for i in range(x.shape[1]):
            level = out[row, i] = decay * level + x[row, i]


def smoothing(count, decay):
    lags = np.arange(count) - np.arange(count)[:, None]
    return np.where(lags >= 0, decay ** np.abs(lags), 0)


@pytest.mark.parametrize("dtype", ["float32", "float64", "float16", "bfloat16", "int32"])
def test_an_expression_takes_any_dtype_and_layout_and_rounds_once(dtype):
    local, guard = Maker(dtype), Guarded(1)
    x, scale = local((5, 67)), local((67,), 1, 3)
    wide = np.float64 if dtype == "float64" else np.float32
    want = x.astype(wide) / (scale.astype(wide) + np.abs(x.astype(wide)))
    want = want if dtype == "int32" else want.astype(x.dtype)
    assert_same_bits(softsign(guard.copy(x), guard.copy(scale), out=guard.like(want)), want)
    guard.check()
    assert len(aclops.plan(softsign, x, scale).steps) == 1


def test_an_expression_fuses_with_its_neighbours():
    layer = aclops.compile(lambda x, w: softsign(x @ w, 2) + 1)
    x, w = make((9, 8)), make((8, 7))
    assert len(aclops.plan(layer, x, w).steps) == 1
    assert_close(layer(x, w), x @ w / (2 + abs(x @ w)) + 1)
    assert softsign.__name__ == "softsign" and "scale" in softsign.__doc__


def test_an_expression_may_have_its_own_gradient():
    @aclops.custom_elementwise(gradient=lambda g, x, step: (g, None))
    def rounded(x, step):
        return aclops.round(x / step) * step

    x, step = make((4,)), np.float32([0.5])
    value, grads = aclops.value_and_grad(lambda x, s: rounded(x, s)[1], (0, 1))(x, step)
    assert value == np.round(x[1] * 2) / 2
    assert [g.tolist() for g in grads] == [[0, 1, 0, 0], [0]]


@pytest.mark.parametrize("dtype", ["float32", "float16", "float64"])
def test_a_kernel_takes_any_layout_and_threads_share_it(dtype):
    x, guard = Maker(dtype)((300, 40), -1, 1), Guarded(2)
    want = (x.astype(np.float64) @ smoothing(40, 0.5)).astype(dtype)
    assert_close(smooth(guard.copy(x), 0.5, out=guard.like(x)), want)
    assert aclops.plan(smooth, x, 0.5).steps[-1].threads > 1 or dtype == "float16"
    assert_close(smooth(x, 0.5, out=x), want)
    guard.check()


def test_a_kernel_has_a_gradient_only_if_it_is_given_one():
    x = Maker("float64")((2, 5))
    got = aclops.grad(lambda x: smooth(x, 0.5)[1, 3])(x)
    assert_close(got, np.stack([np.zeros(5), smoothing(5, 0.5)[:, 3]]))

    @aclops.custom_kernel(lambda x: [((), x.dtype), ((2,), "int64")])
    @numba.njit
    def largest(x, value, place):
        value[()] = x.max()
        place[:] = np.array(divmod(x.argmax(), x.shape[1]))

    assert_close(largest(x), [np.array(x.max()), np.array(divmod(x.argmax(), 5))])
    with pytest.raises(aclops.AclError, match="largest has no gradient rule"):
        aclops.grad(lambda x: largest(x)[0])(x)


@pytest.mark.parametrize("operator", [softsign, smooth])
def test_two_phases_on_device_memory(operator, stream):
    x, out = make((3, 4)), np.empty((3, 4), np.float32)
    address, _ = acl.aclrtMalloc(x.nbytes, 0)
    acl.aclrtMemcpy(address, x.nbytes, x, x.nbytes, acl.ACL_MEMCPY_HOST_TO_DEVICE)
    tensor = acl.aclCreateTensor([3, 4], acl.ACL_FLOAT, [4, 1], 0, 2, [3, 4], address)
    scalar = acl.aclCreateScalar(0.5, acl.ACL_FLOAT)
    size, executor, status = operator.get_workspace_size(tensor, scalar, out=out)
    assert status == operator.launch(None, size, executor, stream) == 0
    assert acl.aclrtSynchronizeStream(stream) == 0
    assert_close(out, operator(x, 0.5))
    acl.aclrtFree(address)


CELLS = [
    "FACTOR = 2",
    "@aclops.custom_elementwise\ndef first(x): return x * FACTOR",
    "@aclops.custom_kernel(lambda x: (x.shape, x.dtype))\ndef second(x, y): y[0] = x[0] + FACTOR",
    "model = aclops.compile(lambda x: second(first(x)))",
]


def test_redefining_in_a_notebook_runs_no_stale_code():
    scope, x = {"aclops": aclops}, np.float32([10])
    exec("\n".join(CELLS), scope)
    assert scope["model"](x) == 22
    for cell, want in [
        (CELLS[1].replace("*", "-"), 10),
        (CELLS[2].replace("+", "*"), 16),
        ("FACTOR = 3", 21),
    ]:
        exec(cell, scope)
        assert scope["model"](x) == want


def test_failures_are_named():
    @aclops.custom_kernel(lambda x, how: (x.shape, x.dtype) if how else x.shape)
    def picky(x, how, out):
        if x[0] < 0:
            raise ValueError("negative")
        out[0] = 1

    @aclops.custom_kernel(lambda x: (x.shape, x.dtype))
    def untyped(x, out):
        out[0] = open(x)  # noqa: SIM115

    for call, words in [
        (lambda: picky(np.float32([-1]), True), "picky raised ValueError: negative"),
        (lambda: picky(np.float32([1]), False), "not a pair"),
        (lambda: untyped(np.float32([1])), "Numba cannot compile"),
        (lambda: softsign(make((2,)), make((3,))), "broadcast"),
        (lambda: softsign("text"), "not a tensor"),
        (lambda: aclops.custom_kernel(3), "not a function"),
    ]:
        with pytest.raises(aclops.AclError, match=words):
            call()
    assert picky(np.float32([1]), True) == 1


def test_arguments_may_come_by_name_and_numpy_may_write_the_expression():
    @aclops.custom_elementwise(gradient=lambda g, x, top: (2 * g, 3 * g))
    def capped(x, top=1.0):
        return np.minimum(np.exp(x), top)

    x, top = make((3,), -1, 1), make((2, 1), 1, 2)
    assert_close([capped(x), capped(top=top, x=x)], [np.minimum(np.exp(x), t) for t in (1, top)])
    assert aclops.grad(lambda t: capped(x, top=t).sum())(top).tolist() == [[9], [9]]
    nested = aclops.compile(lambda x: smooth(x, decay=np.float32(0.5)))
    assert_close(nested(x[None]), smooth(x[None], 0.5))


def test_an_expression_may_not_write_to_its_arguments():
    @aclops.custom_elementwise
    def doubled(x):
        x *= 2
        return x

    for dtype in ("float32", "float16"):
        with pytest.raises(aclops.AclError, match="writes to one of its arguments"):
            doubled(np.ones(3, dtype))


def test_a_kernel_keeps_the_options_of_its_numba_decorator():
    @aclops.custom_kernel(lambda x, k: ((), x.dtype))
    @numba.njit(boundscheck=True, error_model="numpy")
    def inverse(x, k, out):
        out[()] = 1 / x[k]

    x = np.float32([2, 0, 1])[:2]
    assert inverse(x, 1) == np.inf
    with pytest.raises(aclops.AclError, match="raised IndexError"):
        inverse(x, 2)


def test_a_kernel_cannot_write_outside_its_outputs():
    @numba.njit
    def bump(counts, label):
        counts[label] += 1

    def count(labels, out):
        out[:] = 0
        for label in labels:
            bump(out, label)

    def median(x, out):
        x.sort()
        out[()] = x[len(x) // 2]

    declare = partial(aclops.custom_kernel, lambda labels: ((4,), np.float32))
    memory = np.zeros(16, np.float32)
    with pytest.raises(aclops.AclError, match="index is out of bounds") as caught:
        declare()(count)(np.int64([0, 1, 9]), out=memory[:4])
    assert caught.value.status == 507035 and not memory[4:].any()
    declare(boundscheck=False)(count)(np.int64([9]), out=memory[:4])
    assert memory[9] == 1
    with pytest.raises(aclops.AclError, match="inputs are read-only"):
        aclops.custom_kernel(lambda x: ((), x.dtype))(median)(np.float32([3, 1, 2]))


def test_a_kernel_never_computes_with_a_stale_global():
    scope, x = {"numba": numba, "np": np}, np.float32([1])
    exec("TABLE, SHIFT = np.float32([1]), 0\n@numba.njit\ndef shift(v): return v + SHIFT", scope)
    exec("def kernel(x, out): out[0] = shift(x[0] * TABLE[0])", scope)
    operator = aclops.custom_kernel(lambda x: (x.shape, x.dtype))(scope["kernel"])
    outer, executor = aclops.compile(lambda x: -operator(x)), aclops.plan(operator, x)
    assert operator(x) == -outer(x) == executor.run() == 1
    scope["TABLE"][0] = 7
    assert operator(x) == -outer(x) == 7
    scope["SHIFT"] = 2
    assert operator(x) == -outer(x) == 9
    with pytest.raises(aclops.AclError, match="global array of a custom kernel has changed"):
        executor.run()


def test_a_kernel_takes_optional_tensors_and_tuples():
    def slopes(g, parts, shape, bias):
        return (g, g * shape[0]), bias if bias is None else g

    @aclops.custom_kernel(
        lambda parts, shape, bias=None: (parts[0].shape, "float32"), gradient=slopes
    )
    def mix(parts, shape, bias, out):
        for i in range(len(out)):
            out[i] = parts[0][i] + parts[1][i] * shape[0] + shape[1]
            if bias is not None:
                out[i] += bias[i]

    a, b = np.arange(6, dtype=np.float32).reshape(2, 3)
    assert (mix((a, b), (2, 0.5)) == a + 2 * b + 0.5).all()
    assert (mix([a, b], (3, 0.5), b) == a + 4 * b + 0.5).all()
    assert (aclops.grad(lambda b: mix((a, b), (2, 0.5)).sum())(b) == 2).all()


def test_a_kernels_exception_keeps_its_text():
    @aclops.custom_kernel(lambda x, n: (x.shape, x.dtype))
    def fussy(x, n, out):
        if n < 0:
            raise ValueError("n is {negative}")
        if n > 99:
            raise OverflowError(f"n is {n}", 7, x[1])
        out[n] = 0

    texts = "ValueError: n is {negative}", "OverflowError: n is 100, 7, 1.0", "IndexError: index is"
    for n, text in [*zip((-1, 100, 50), texts, strict=True)] * 2:
        with pytest.raises(aclops.AclError) as raised, aclops.profile():
            fussy(np.arange(3.0), n)
        assert raised.value.status == 507035 and f"fussy raised {text}" in str(raised.value)
