"""PyTorch's composite functions and its tensors' methods, against PyTorch on the same call."""

import numpy as np
import pytest
import torch
from support.arrays import Maker, assert_close, each, flat, to_numpy, to_torch

import aclops
from aclops.composite.catalogue import ALIASES, COMPOSITES

make, slow = Maker("float32", 0), pytest.mark.exhaustive
x, y, z = (make((3, 4), -3, 3) for _ in range(3))
v, cube, image = make((4,), -3, 3), make((2, 3, 4), -3, 3), make((2, 8, 4, 6), 0.1, 2)
square = make((2, 3, 3), -1, 1) + 3 * np.eye(3, dtype=np.float32)
odd = np.array([0, -0.0, np.nan, np.inf, -np.inf, 1e30, -2, 1e-30], np.float32)
whole, signs = np.array([[0, 4, -6], [9, 0, 7]]), np.array([1, -1, 1], np.float32)
waves, one = (x + 1j * y).astype(np.complex64), np.array(2, np.float32)

CALLS = {
    "reshape": [(cube, (4, -1)), (cube.T, (-1,)), (one, ())],
    "flatten": [(cube,), (cube.T, 1), (cube, 0, -2), (one,)],
    "ravel": [(x.T,)], "unflatten": [(cube, -1, (2, -1))],
    "squeeze": [(cube[:1, :, :1],), (cube[:1, :, :1], (0, 1)), (one, 0)],
    "unsqueeze": [(x, -1), (x, 0), (one, 0)], "transpose": [(cube, 0, -1), (x, 0, 1), (one, 0, 0)],
    "t": [(x,), (v,)], "movedim": [(cube, 0, -1), (image, (0, 1), (3, 0))],
    "narrow": [(cube, -1, -3, 2), (x, 0, 3, 0)], "select": [(cube, 1, -1), (v, 0, 2)],
    "unbind": [(cube, 1), (v,)], "chunk": [(cube, 2, -1), (x, 2), (v, 3), (x[:0], 2)],
    "tensor_split": [(cube, 3, 2), (x, [1, 3], 1), (v, [3, 1, 9])],
    "hsplit": [(x, 2), (v, [1])], "vsplit": [(x, 3)], "dsplit": [(cube, 2)],
    "broadcast_to": [(v, (2, -1))], "broadcast_tensors": [(x[:, :1], v)],
    "meshgrid": [(v, signs, {"indexing": "ij"}), (v, signs, one, {"indexing": "xy"})],
    "atleast_1d": [(one,)], "atleast_2d": [(v,), (one,)], "atleast_3d": [(x,), (v,), (one,)],
    "detach": [(x,)], "numel": [(cube,)], "clone": [(x.T,)],
    "hstack": [([x, y],), ([v, one],)], "vstack": [([x, v],)], "dstack": [([x, y],)],
    "column_stack": [([x, signs],)], "block_diag": [(x, v, one)], "tile": [(cube, (2, 1))],
    "flipud": [(x,)], "fliplr": [(cube,)], "rot90": [(cube, k, (2, 0)) for k in range(-1, 3)],
    "diagonal": [(x,), (cube, -1, 2, 0), (x, 2), (x, 7)],
    "diag_embed": [(x,), (x, 1, 2, 0), (odd, -2)], "diagflat": [(whole, 1)],
    "pixel_shuffle": [(image, 2)], "pixel_unshuffle": [(image, 2)],
    "zeros": [(2, 3), ((2,), {"dtype": torch.int8})], "ones": [((2, 3),), ((),)],
    "full": [((2,), 1.5), ((2,), 7), ((1, 2), True)], "full_like": [(whole, 3)],
    "square": [(x,), (whole,)], "positive": [(x,)], "isnan": [(odd,), (whole,)],
    "isinf": [(odd,), (waves,)], "isreal": [(waves,), (whole,)], "sgn": [(x,), (waves,)],
    "deg2rad": [(x,), (whole,)], "rad2deg": [(x,)], "i0": [(x,)],
    "copysign": [(x, v), (odd, odd[::-1].copy()), (whole, -0.0)], "float_power": [(image, 2.5)],
    "fmax": [(x, y), (odd, odd[::-1].copy())], "fmin": [(x, y), (odd, odd[::-1].copy())],
    "heaviside": [(odd, one)], "hypot": [(x, v), (odd[:, None], odd)],
    "ldexp": [(x[:2, :3], whole), (x, v)], "lcm": [(whole, whole[::-1].copy())],
    "allclose": [(x, y), (x, x)], "count_nonzero": [(whole,), (whole, 0)],
    "nanmean": [(x, 1), (odd[:3],)], "dist": [(x, v, 3)], "msort": [(x,)],
    "diff": [(cube, 2), (x, 1, 0, y, z), (whole > 0,)],
    "trapezoid": [(x,), (x, v), (x, y, {"dim": 0}), (x, {"dx": 0.5})],
    "cumulative_trapezoid": [(x, signs, {"dim": 0})], "cov": [(x,), (v,)], "corrcoef": [(x,)],
    "quantile": [(x, 0.3), (cube, 0.4, 1, True), (odd, 0.5)]
    + [(x, 0.5, 1, {"interpolation": how}) for how in ("lower", "higher", "nearest", "midpoint")],
    "outer": [(v, signs)], "tensordot": [(cube, x), (cube, x, ([2], [1])), (v, x, 0)],
    "inner": [(cube, x), (one, v)], "vdot": [(v, v), (waves[0], waves[1])], "kron": [(x, v)],
    "matrix_power": [(square, n) for n in (5, 0, -2)], "det": [(square,)], "logdet": [(square,)],
    "bilinear": [(x[:, :3], y, cube, signs[:2])],
    "relu6": [(3 * x,)], "selu": [(x,)], "softsign": [(x,)], "tanhshrink": [(x,)],
    "softmin": [(x, 1)], "rrelu": [(x,)], "normalize": [(x,), (cube, 1, -1), (0 * x,)],
    "cosine_similarity": [(x, v)], "pairwise_distance": [(x, y)],
    "instance_norm": [
        (cube, None, None, signs, signs), (cube, signs, signs + 2, None, None, False),
    ],
    "lp_pool1d": [(image[0], 2, 2)], "lp_pool2d": [(image, 3, (2, 3), 1)],
    "lp_pool3d": [(image, 2, 3, 2, True)], "huber_loss": [(x, y), (x, y, "none", 2.5)],
    "hinge_embedding_loss": [(x.T, signs, 2.0)], "margin_ranking_loss": [(x[:, 0], y[:, 0], signs)],
    "cosine_embedding_loss": [(x, y, signs, -0.5)],
    "triplet_margin_loss": [(x, y, z), (x, y, z, 2.0, 1, 1e-6, True)],
    "poisson_nll_loss": [(x, abs(y)), (abs(x), abs(y), False, True)],
    "gaussian_nll_loss": [(x, y, abs(z)), (x, y, signs + 1, True, 0.1, "sum")],
    "multilabel_soft_margin_loss": [(x, (y > 0).astype(np.float32), v)],
    "multi_margin_loss": [(x, np.array([3, 0, 1])), (x, np.array([3, 0, 1]), 2, 0.5, v)],
}  # fmt: skip
UNREPEATABLE = (
    "empty", "empty_like", "rand", "rand_like", "randn", "randn_like", "randint", "dropout1d",
    "dropout2d", "dropout3d", "alpha_dropout", "gumbel_softmax",
)  # fmt: skip
QUICK = "square", "softsign", "tanhshrink", "relu6", "normalize", "clone", "zeros", "huber_loss"


def reference(name):
    return getattr(torch.nn.functional, name, None) or getattr(torch, name)


def parts(call):
    return (call[:-1], call[-1]) if isinstance(call[-1], dict) else (call, {})


def cases(quick):
    return [pytest.param(name, marks=() if quick(name) else slow) for name in CALLS]


def test_each_has_a_case():
    assert {*CALLS, *UNREPEATABLE} == set(COMPOSITES)
    assert all(getattr(aclops, alias) is getattr(aclops, name) for alias, name in ALIASES.items())


@pytest.mark.parametrize("name", CALLS)
def test_values(name):
    function = getattr(aclops, name)
    for given, named in map(parts, CALLS[name]):
        want = to_numpy(reference(name)(*to_torch(given), **named))
        want = list(want) if isinstance(want, tuple) else want
        compiled = aclops.compile(lambda *all, named=named: function(*all, **named))
        for form in function, *[compiled] * COMPOSITES[name].is_view:
            got = form(*given, **named) if form is function else form(*given)
            if isinstance(want, int):
                assert got == want
            else:
                assert_close(list(got) if isinstance(got, tuple) else got, want, 4, name)


@pytest.mark.parametrize("name", cases(QUICK.__contains__))
def test_gradients_and_16_bits(name):
    given, named = parts(CALLS[name][0])
    first = given[0]
    if getattr(first, "dtype", None) != np.float32 or name in (
        "det",
        "logdet",
        "i0",
        "sgn",
        "heaviside",
    ):
        return
    leaf = to_torch(first).requires_grad_()
    want = reference(name)(leaf, *to_torch(given[1:]), **named)
    want = want[-1] if isinstance(want, tuple) else want
    if not getattr(want, "requires_grad", False) or not want.isfinite().all():
        return
    want.sin().sum().backward()

    def last(first, rest):
        found = getattr(aclops, name)(first, *rest, **named)
        return found[-1] if isinstance(found, tuple) else found

    got = aclops.grad(lambda first, rest: last(first, rest).sin().sum())(first, given[1:])
    assert_close(got, to_numpy(leaf.grad), 100, name)
    halves = each(lambda a: a.astype(np.float16) if a.dtype == np.float32 else a, given)
    wide = each(lambda a: a.astype(np.float32) if a.dtype == np.float16 else a, halves)
    rounded = last(halves[0], halves[1:])
    assert rounded.dtype == (np.float64 if name == "float_power" else np.float16)
    assert_close(rounded, last(wide[0], wide[1:]).astype(rounded.dtype), 1, name)


def test_views_share_memory_and_copies_do_not():
    for name, calls in CALLS.items():
        given, named = parts(calls[0])
        if COMPOSITES[name].is_view and name not in ("numel", "ravel"):
            assert np.shares_memory(flat(getattr(aclops, name)(*given, **named))[0], given[0])
    assert not np.shares_memory(aclops.clone(x), x)


@pytest.mark.parametrize(
    ("name", "given", "words"),
    [
        ("reshape", (x, (5, -1)), "cannot reshape"), ("unsqueeze", (x, 3), "dim is 3"),
        ("narrow", (x, 0, 2, 2), "leave axis 0"), ("chunk", (x, 0), "must be positive"),
        ("hsplit", (x, 3), "do not divide"), ("broadcast_to", (x, (4,)), "does not expand"),
        ("square", ("text",), "input is a str"), ("zeros", (-1,), "negative length"),
        ("tensordot", (x, x, 1), "differ in length"), ("huber_loss", (x, y, "all"), "reduction"),
    ],
)  # fmt: skip
def test_refusals(name, given, words):
    with pytest.raises(aclops.AclError, match=f"^{name}: (?!{name}:).*{words}"):
        getattr(aclops, name)(*given)


def test_running_statistics_are_updated():
    ours, theirs = [signs.copy(), signs + 2], to_torch([signs.copy(), signs + 2])
    assert_close(
        aclops.instance_norm(cube, *ours),
        to_numpy(reference("instance_norm")(to_torch(cube), *theirs)),
        4,
    )
    assert_close(ours, to_numpy(theirs), 4)


def test_random_ones_have_their_distributions():
    aclops.manual_seed(5)
    uniform, normal = aclops.rand(200, 100), aclops.randn_like(np.empty((200, 100), np.float32))
    assert abs(uniform.mean() - 0.5) < 0.01 and abs(normal.std() - 1) < 0.02
    assert set(aclops.randint(3, (99,))) == {0, 1, 2} and set(aclops.randint(-1, 1, (99,))) == {
        -1,
        0,
    }
    dropped = aclops.dropout2d(np.ones((40, 50, 2, 3), np.float32), 0.75)
    assert set(np.unique(dropped.sum((2, 3)))) == {0, 24} and abs(dropped.mean() - 1) < 0.15
    kept = aclops.alpha_dropout(normal, 0.2, True)
    assert abs(kept.mean()) < 0.03 and abs(kept.std() - 1) < 0.03 and (kept != normal).all()
    odds = np.tile(np.array([0.1, 0.2, 0.7], np.float32), (5000, 1))
    assert np.allclose(aclops.gumbel_softmax(np.log(odds), hard=True).mean(0), odds[0], atol=0.03)
    aclops.manual_seed(5)
    assert (aclops.rand(200, 100) == uniform).all()


def in_place(x):
    y = x.clone()
    y.permute(1, 0)[0].zero_()
    y.chunk(2, -1)[1].mul_(2).clamp_(min=-1)
    return y


METHODS = [
    lambda x: x.view(2, 12), lambda x: x.view((-1,)), lambda x: x.permute(1, 0).contiguous(),
    lambda x: x.mean(dim=-1, keepdim=True), lambda x: list(x.chunk(2, -1)),
    lambda x: x.half().float().softmax(-1), lambda x: x.unsqueeze(0).expand(2, 4, 6),
    lambda x: x.view(x.size(0), 2, -1).transpose(1, 2).flatten(1), lambda x: x.sum(1, True),
    lambda x: list(x.max(dim=1)), lambda x: x.var(dim=0), lambda x: x.std(1, unbiased=False),
    lambda x: x.masked_fill(x > 0, 1.5).t(), lambda x: x.squeeze(dim=0).to(torch.float64),
    lambda x: list(x.split([1, 3])), lambda x: list(x.split(4, 1)), lambda x: x.unfold(1, 3, 2),
    lambda x: x.new_ones(x.size()).type_as(x.long()), lambda x: x.flip(0, 1).tile(2, 1),
    lambda x: x.where(x < 1, x.square()), lambda x: x.argsort(dim=0) + x.dim() + x.numel(),
    lambda x: x.pow(2).sqrt().arctan().cumsum(dim=0), in_place,
]  # fmt: skip


@pytest.mark.parametrize("function", METHODS)
def test_methods(function):
    given = make((4, 6), -3, 3)
    assert_close(aclops.compile(function)(given), to_numpy(function(to_torch(given))), 4)


def test_a_method_in_place_does_not_truncate():
    with pytest.raises(aclops.AclError, match="out"):
        aclops.compile(lambda x: x.clone().div_(2))(whole)
    widened = aclops.compile(lambda x, y: x.clone().add_(y))(x, y.astype(np.float64))
    assert_close(widened, x + y)


def test_numpy_keeps_the_spellings_that_both_have():
    def shared(x):
        return [x.transpose(0, 1), x.var(1), x.max(1), x.flatten(), x * x.size]

    assert_close(aclops.compile(shared)(x), shared(x), 4)
    with pytest.raises(aclops.AclError, match="allow no view"):
        aclops.compile(lambda x: x.T.view(-1))(x)
