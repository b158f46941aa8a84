"""What `aclops.compile` merges, drops and packs, and its workspace."""

import numpy as np
import pytest
from support.arrays import Maker, assert_close, assert_same_bits
from support.compiled import check, steps

import aclops

make = Maker("float32")


@pytest.mark.parametrize("dtype", ["float32", "float16", "bfloat16", "int8"])
def test_a_chain_is_one_kernel_with_the_same_bits(dtype):
    def chain(x, y):
        t = aclops.add(aclops.mul(x, y), 3)
        return aclops.where(aclops.gt(t, y), aclops.mul(t, aclops.relu(t)), aclops.neg(x))

    x, y = Maker(dtype)((37, 50)), Maker(dtype)((50,))
    executor = aclops.plan(aclops.compile(chain), x, y)
    assert len(executor.steps) == 1 and executor.workspace_size == 0
    assert_same_bits(executor.run(), chain(x, y))


def test_views_cost_nothing():
    def viewing(x, w):
        heads = x[1:, ::-1].reshape(4, 6, 2, 4).transpose(0, 2, 1, 3)[..., None, :].squeeze(3)
        first, _ = aclops.split(aclops.permute(heads, (1, 0, 2, 3)), 1)
        return first[0] @ w.T.mT.swapaxes(0, 1)

    x, w = make((5, 6, 8)), make((3, 4))
    assert len(steps(viewing, x, w)) == 1
    check(viewing, x, w)
    check(
        lambda x: (
            x.T.reshape(-1),
            x.flatten(),
            x.sum(1),
            x.mean()[None],
            x.max((0, 2), keepdims=True),
        ),
        x,
    )


@pytest.mark.parametrize("rows", [1, 7, 200])
def test_bias_residual_and_activation_fold_into_a_product(rows):
    def layer(x, w, bias):
        return aclops.gelu(x @ w + bias) + x

    arguments = make((2, rows, 160), -1, 1), make((160, 160), -1, 1), make((160,))
    assert steps(layer, *arguments)[-1] == "matmul+add+gelu"
    assert len(steps(layer, *arguments)) <= 1 + (rows < 16)
    check(layer, *arguments)


@pytest.mark.parametrize("channels_last", [False, True])
@pytest.mark.parametrize(("taps", "groups"), [(3, 1), (1, 1), (3, 24)])
def test_they_fold_into_a_convolution(channels_last, taps, groups):
    def block(x, weights):
        w, bias, mean, variance = weights
        y = aclops.conv2d(x, w, bias, padding=taps // 2, groups=groups)
        return aclops.relu(aclops.batch_norm(y, mean, variance, bias, mean) + x)

    x = make((2, 13, 14, 24), -1, 1).transpose(0, 3, 1, 2)
    x = x if channels_last else x.copy()
    weights = (
        make((24, 24 // groups, taps, taps), -1, 1),
        make((24,)),
        make((24,)),
        make((24,), 1, 2),
    )
    assert steps(block, x, weights, constants=1) == ["conv2d+batch_norm+add+relu"]
    for constants in (1, ()):
        assert_close(aclops.compile(block, constants=constants)(x, weights), block(x, weights), 4)


def test_they_fold_into_a_transposed_convolution():
    x, w = make((2, 5, 6, 7), -1, 1), make((5, 9, 2, 3), -1, 1)
    check(lambda x, w: aclops.tanh(aclops.conv_transpose2d(x, w, stride=3) + 1), x, w, slack=4)


def test_dead_steps_go():
    def wasteful(x):
        aclops.sort(x @ x)
        return aclops.cos(x)

    assert steps(wasteful, make((9, 9))) == ["cos"]


@pytest.mark.parametrize("shape", [(6, 300, 200), (70, 700, 83)])
@pytest.mark.parametrize("dtype", ["float32", "float16"])
def test_constants_are_packed_once_and_again_when_replaced(shape, dtype):
    (m, k, n), local = shape, Maker(dtype)
    compiled, x = aclops.compile(lambda x, w: x @ aclops.tanh(w["a"]).T, constants=1), local((m, k))
    first, second = local((n, k)), local((n, k))
    want = [aclops.linear(x, aclops.tanh(w)) for w in (first, second)]
    assert_close(compiled(x, {"a": first}), want[0], 2)
    assert len(aclops.plan(compiled, x, {"a": first}).steps) == 1
    first[:] = 0
    assert_close(compiled(x, {"a": first}), want[0], 2)
    assert_close(compiled(x, w={"a": second}), want[1], 2)


def test_intermediates_share_the_workspace():
    def deep(x):
        for _ in range(30):
            x = aclops.softmax(x, 1)
        return x

    x = make((64, 64))
    assert aclops.plan(aclops.compile(deep), x).workspace_size <= 2 * x.nbytes + 64


def random_program(rng):
    """Maps, views, products, sums and writes in place, on square matrices."""
    moves = [
        lambda a, b: aclops.add(a, b),
        lambda a, b: aclops.mul(aclops.tanh(a), b),
        lambda a, b: aclops.sub(a, b[1]),
        lambda a, b: aclops.tanh(aclops.matmul(a, b)),
        lambda a, b: a.T,
        lambda a, b: a[::-1],
        lambda a, b: aclops.sin(a.copy().reshape(4, -1)).reshape(a.shape),
        lambda a, b: aclops.sub(a, aclops.mean(b, 1, True)),
        lambda a, b: aclops.add(a, b, alpha=0.5, out=a),
        lambda a, b: aclops.cos(b[:3], out=a[2:5]) is None or a,
        lambda a, b: aclops.flip(a, 1),
        lambda a, b: aclops.softmax(a, 0),
    ]
    program = [(moves[rng.integers(len(moves))], *rng.integers(1, 4, 2)) for _ in range(10)]

    def run(*values):
        values = list(values)
        for move, a, b in program:
            values.append(move(values[-a], values[-b]))
        return aclops.add(values[-1], values[-2]), aclops.neg(values[-4])

    return run


@pytest.mark.parametrize(
    "seed", [*range(3), *(pytest.param(s, marks=pytest.mark.exhaustive) for s in range(3, 60))]
)
def test_random_programs(seed):
    rng, local = np.random.default_rng(seed), Maker("float64", seed)
    for _ in range(10):
        check(random_program(rng), *(local((12, 12), -1, 1) for _ in range(3)), slack=100)


@pytest.mark.parametrize("shape", [(3, 3000, 50), (40, 1500, 70)])
def test_an_epilogue_may_convert_or_write_what_it_reads(shape):
    def update(a, b, x):
        aclops.add(aclops.sin(x), a @ b, out=x)
        return aclops.cast(aclops.relu(a @ b), "float16"), aclops.cast((a @ b).T, "float64") > 1e9

    (m, k, n) = shape
    check(update, make((m, k), 0, 1), make((k, n), 0, 1), make((m, n)), slack=4)


@pytest.mark.parametrize(("channels", "taps", "groups"), [(27, 3, 27), (27, 1, 1), (420, 1, 1)])
def test_a_short_epilogue_updates_its_output_once(channels, taps, groups):
    """Tiles at the edge compute their last row again, and 420 channels take several chunks."""

    def update(total, x, w, gain):
        total += aclops.clamp(aclops.conv2d(x, w, padding=taps // 2, groups=groups), -1, 2) * gain

    total, x = (make((1, 5, 11, channels), -1, 1).transpose(0, 3, 1, 2) for _ in range(2))
    w, gain = make((channels, channels // groups, taps, taps), -1, 1), make((channels, 1, 1))
    want = total.copy()
    update(want, x, w, gain)
    aclops.compile(update, constants=2)(total, x, w, gain)
    assert_close(total, want, 4)


@pytest.mark.parametrize(
    "seed", [0, *(pytest.param(k, marks=pytest.mark.exhaustive) for k in range(1, 40))]
)
def test_random_epilogues_of_convolutions(seed):
    """Each other operand is broadcast along some axes, and has its own order in memory."""
    rng, make = (
        np.random.default_rng(seed),
        Maker(("float32", "float16", "float64")[seed % 3], seed),
    )

    def laid_out(shape):
        order = rng.permutation(4) if rng.random() < 0.25 else (0, 2, 3, 1)
        return make([shape[axis] for axis in order], -1, 1).transpose(np.argsort(order))

    for _ in range(4):
        channels, taps, stride = int(2 ** rng.uniform(2, 9)), *rng.integers(1, [4, 3]).tolist()
        groups = int(rng.choice([1, channels]))
        outputs = channels if groups > 1 else int(rng.integers(1, 70))

        def block(x, w, gain, skip, stride=stride, groups=groups):
            return aclops.relu(aclops.conv2d(x, w, None, stride, 1, 1, groups) * gain + skip)

        x = laid_out((2, channels, *rng.integers(1, 14, 2)))
        w = laid_out((outputs, channels // groups, taps, taps))
        shape = block(x, w, 1, 0).shape
        others = [laid_out(np.where(rng.random(4) < share, 1, shape)) for share in (0.8, 0.2)]
        got = aclops.compile(block, constants=[(), (1,)][rng.integers(2)])(x, w, *others)
        assert_close(got, block(x, w, *others), 10, f"{x.shape} {w.shape} {stride}")
