"""Sampling, the fused layers, and the small operators that model servers call."""

import numpy as np
import torch
from support.arrays import ROUNDED_STEPS
from support.spec import call, one_tensor, spec
from torch.nn import functional


def wide(function):
    """Computes in float64, and gives the first argument's dtype."""

    def reference(*args):
        doubled = [a.double() if torch.is_tensor(a) and a.is_floating_point() else a for a in args]
        return function(*doubled).to(args[0].dtype)

    return reference


def gradients(function, grad, *inputs):
    """Of those that are given, in their dtypes."""
    given = [x if x is None else x.double().clone().requires_grad_() for x in inputs]
    found = torch.autograd.grad(
        function(*given), [x for x in given if x is not None], grad.double()
    )
    return tuple(
        g.to(x.dtype) for g, x in zip(found, (x for x in inputs if x is not None), strict=True)
    )


def statistic(x, model):
    return x.to(torch.promote_types(model.dtype, torch.float32))


def fast_gelu(x):
    return x * torch.sigmoid(1.702 * x)


def gelu_mul(x, approximate):
    gate, other = x.chunk(2, -1)
    return functional.gelu(gate, approximate=approximate) * other


def logits(make, shape):
    """With ties."""
    return (make(shape, -20, 20, dtype="int32") / 4).astype(make.dtype)


def truncations(make):
    p, k = np.array([0.3, 0.9, 1e-6, 0.77], make.dtype), np.array([1, 40, 300, 301], np.int32)
    for given in [(p, k), (p, None), (None, k)]:
        yield call(logits(make, (4, 301)), *given)
    yield call(logits(make, (0, 5)), p[:0], k[:0])
    x = np.stack([*make((3, 5003)), logits(make, (5003,))])
    x[1, ::2], x[2, 7:] = -np.inf, -np.inf
    yield call(x, np.array([0, 1, 0.5, 0.9], make.dtype), k // 3 + 1)


def top_k_top_p(x, p, k):
    ordered, tokens = x.double().sort(stable=True)
    if k is not None:
        ordered[ordered < ordered.gather(1, x.shape[1] - k[:, None].long())] = -torch.inf
    if p is not None:
        dropped = ordered.softmax(1).cumsum(1) <= 1 - p[:, None].double()
        ordered[:, :-1][dropped[:, :-1]] = -torch.inf
    return ordered.scatter(1, tokens, ordered).to(x.dtype)


def draws(make):
    k = np.array([1, 40, 0, 2000, 9, -1, 0], np.int32)
    p = np.array([0.5, 0.9, 0.7, 1, 0, 1, 1], make.dtype)
    least = np.array([0, 0.1, 0.2, 0.3, 0.5, 1, 0], make.dtype)
    q = make((7, 301), 0.01, 1, dtype="float32")
    yield call(logits(make, (7, 301)), k, p, q, None, 1e-8, True)
    yield call(logits(make, (7, 301)), k, p, q, least, 1e-8, True, 32, 33, True, True)
    yield call(make((7, 301), 0, 0.01), k, p, None, least, 1e-8, True, 32, 8, False, True)


def sample(x, ks, ps, q, least, eps, _, __=0, most=1024, are_logits=True, lists=False):
    token, listed = torch.zeros(len(x), dtype=torch.int64), torch.zeros(x.shape, dtype=torch.int64)
    kept, odds = torch.full(x.shape, -torch.inf if are_logits else 0.0), torch.zeros(x.shape)
    for row, (k, p) in enumerate(zip(ks.tolist(), ps.tolist(), strict=True)):
        has_k, min_p = (
            1 <= k <= min(-(-most // 8) * 8, x.shape[1]),
            least[row] if least is not None else 0,
        )
        values, tokens = (
            part[: k if has_k else None]
            for part in x[row].double().sort(stable=True, descending=True)
        )
        chances = values.softmax(0) if are_logits else values
        stays = (
            ((chances.cumsum(0) - chances < p) | (p >= 1))
            & (chances >= min_p * chances[0])
            & (min_p < 1)
        )
        stays[0] = True
        chances, tokens = chances[stays] ** (p > 0 or not are_logits), tokens[stays]
        if not has_k and p >= 1 and min_p < 1:
            chances, tokens = chances[tokens.argsort()], tokens.sort().values
        kept[row, tokens] = x[row, tokens].float()
        listed[row, : len(tokens)], odds[row, : len(tokens)] = tokens, chances
        token[row] = listed[row, (odds[row] if q is None else odds[row] / (q[row] + eps)).argmax()]
    return (token, kept, listed, odds)[: 4 if lists else 2]


def residuals(make):
    yield call(make((3, 5, 37)), make((3, 5, 37)), make((37,)), make((37,)), 0.3, 1e-3)
    yield call(make((3, 2, 9)), make((3, 2, 9)), make((2, 9)), make((2, 9)), 2.0, 1e-6)


def deep_norm(x, gx, beta, gamma, alpha, eps):
    summed = alpha * x.double() + gx
    y, mean, rstd = torch.native_layer_norm(summed, gamma.shape, gamma.double(), beta.double(), eps)
    return statistic(mean, x), statistic(rstd, x), y.to(x.dtype)


def residual_gradients(make):
    x, gx = make((6, 37)), make((6, 37))
    summed = 0.3 * x.astype(float) + gx.astype(float)
    moments = summed.mean(1, keepdims=True), (summed.var(1, keepdims=True) + 1e-6) ** -0.5
    kind = float if make.dtype == float else np.float32
    yield call(make((6, 37)), x, gx, make((37,)), *(m.astype(kind) for m in moments), 0.3)


def deep_norm_grad(dy, x, gx, gamma, _, __, alpha):
    parameter = statistic(gamma, x)
    return gradients(lambda *a: deep_norm(*a, alpha, 1e-6)[2], dy, x, gx, parameter, parameter)


def group_norm_swish(x, weight, bias, group, eps=1e-5, scale=1.0):
    sizes = *x.shape[:2], x.shape[2:].numel(), group
    y, mean, rstd = torch.native_group_norm(x.double(), weight.double(), bias.double(), *sizes, eps)
    return (y * (scale * y).sigmoid()).to(x.dtype), statistic(mean, x), statistic(rstd, x)


def swish_gradients(make):
    x, kind = make((2, 6, 19)), float if make.dtype == float else np.float32
    groups = x.astype(float).reshape(2, 3, -1)
    moments = groups.mean(2).astype(kind), ((groups.var(2) + 1e-5) ** -0.5).astype(kind)
    yield call(make(x.shape), x, *moments, make((6,), -1, 1), make((6,), -1, 1), 3, 0.7)


def group_norm_swish_grad(grad, x, _, __, weight, bias, group, scale):
    return gradients(lambda *a: group_norm_swish(*a, group, 1e-5, scale)[0], grad, x, weight, bias)


def masked_softmax_backward(grad, y, mask, scale, is_triangle):
    mask = torch.ones_like(mask).triu(1) if is_triangle else mask
    return ((grad - (grad * y).sum(-1, True)) * y * scale).masked_fill(mask, 0)


def masked_gradients(make):
    for is_triangle in (False, True):
        mask = make((5, 37), dtype="bool")
        yield call(make((2, 5, 37)), make((2, 5, 37), 0, 0.1), mask, 0.5, is_triangle)


def boxes(make):
    corners = [np.sort(make((n, 2, 2), 0, 9).astype(float), 1).reshape(n, 4) for n in (3, 19)]
    for mode in ("iou", "iof"):
        yield call(*(each.astype(make.dtype) for each in corners), mode, 0.01)


def iou(a, b, mode, eps):
    a = a[:, None]
    shared = (a[..., 2:].minimum(b[:, 2:]) - a[..., :2].maximum(b[:, :2])).clamp(min=0).prod(-1)
    first, second = ((box[..., 2:] - box[..., :2] + eps).prod(-1) for box in (a, b))
    return shared / (first + second - shared if mode == "iou" else second)


SLICES = {
    ((1, -1), (9, -9), (2, -1), 0, 0, 0, 0, 0): np.s_[1:9:2, -1:-9:-1],
    ((2, 0, 0, 1), (0, 0, 0, 0), (1, 1, 1, 3), 8, 8, 2, 4, 1): np.s_[2, ..., None, ::3],
    ((3,), (1,), (1,), 0, 0, 0, 0, 0): np.s_[3:1],
}


def strided_slice(x, *settings):
    places = np.arange(x.numel()).reshape(x.shape)[SLICES[settings]].copy()
    return x.view(-1).view(torch.uint8).view(x.numel(), -1)[places].view(x.dtype)[..., 0]


def confusions(make):
    yield call(make((4, 3, 10)), (2, 0, 1), (6, 4, 5), False)
    yield call(make((4, 3, 10)), (2, 0, 1), (20, 6), True)
    yield call(make((4, 3, 10)), (1, 0), (20, 5), False)


def transposed_products(make):
    yield call(
        make((5, 4, 37), -1, 1), make((4, 37, 19), -1, 1), (1, 0, 2), (0, 1, 2), (1, 0, 2), 2
    )
    yield call(make((3, 20, 9), -1, 1), make((3, 19, 9), -1, 1), (0, 1, 2), (0, 2, 1), (1, 0, 2), 1)


def transpose_batch_matmul(a, b, first, second, last, parts):
    out = (a.permute(first) @ b.permute(second)).permute(last)
    return out if parts == 1 else out.reshape(len(out), parts, -1).transpose(0, 1)


FUSED = {
    "": lambda y, _: y,
    "add": torch.add,
    "mul": torch.mul,
    "gelu_erf": lambda y, _: functional.gelu(y),
    "gelu_tanh": lambda y, _: functional.gelu(y, approximate="tanh"),
}


def fused_products(make):
    for name in FUSED:
        x3 = make((2, 5, 19)) if name in ("add", "mul") else None
        yield call(make((2, 5, 37), -1, 1), make((37, 19), -1, 1), make((19,), -1, 1), x3, name)


def feed_forwards(make):
    def small(*shape):
        return make(shape, -0.5, 0.5)

    yield call(
        small(2, 3, 9),
        small(9, 37),
        small(37, 5),
        "relu",
        None,
        small(37),
        small(5),
        dtype=make.dtype,
    )
    yield call(
        small(6, 9), small(3, 9, 37), small(3, 37, 5), "silu", (2, 0, 4), small(3, 37), small(3, 5)
    )
    yield call(
        small(6, 9), small(3, 9, 37), small(3, 37, 5), "silu", (2, 0, 5), small(3, 37), small(3, 5)
    )


def ffn(x, up, down, activation, counts, bias1, bias2, dtype=None):
    if counts:
        parts = zip(x.split(counts), up, down, bias1, bias2, strict=True)
        return torch.cat([ffn(*part[:3], activation, None, *part[3:]) for part in parts])
    hidden = getattr(functional, activation)(x.double() @ up.double() + bias1)
    return (hidden @ down.double() + bias2).to(x.dtype)


def sequences(make):
    yield call(make((9, 2, 19)), make((3, 19)), make((2, 9), dtype="bool"))
    yield call(make((2, 3, 5)), make((4, 5)), None)


def causal(x, weight, mask):
    padded = functional.pad(x, (0, 0, 0, 0, len(weight) - 1, 0))
    y = sum(padded[k : k + len(x)] * tap for k, tap in enumerate(weight))
    return y if mask is None else y * mask.T[..., None]


def streams(make):
    for mixing in (make((3, 4, 4)), None):
        yield call(make((3, 4, 19)), mixing, make((3, 19)), make((3, 4)))


def mhc_post(x, h_res, h_out, h_post):
    return (x if h_res is None else h_res.mT @ x) + h_post[..., None] * h_out[..., None, :]


def with_gradient(samples):
    return lambda make: (call(make(given.args[0].shape), *given.args) for given in samples(make))


def repeats(make):
    yield call(make((3, 6, 19)), np.array([2, 0, 1, 3]), 1)


def repeat_interleave_grad(grad, counts, dim):
    return torch.stack([part.sum(dim) for part in grad.split(counts.tolist(), dim)], dim)


spec("fast_gelu", one_tensor(), wide(fast_gelu))
spec(
    "fast_gelu_backward",
    lambda make: [call(make((5, 67)), make((5, 67)))],
    wide(lambda grad, x: torch.func.vjp(fast_gelu, x)[1](grad)[0]),
)
spec(
    "gelu_mul",
    lambda make: (call(make((5, 74), -3, 3), a) for a in ("none", "tanh")),
    wide(gelu_mul),
    gradient_ulps=ROUNDED_STEPS,
)
spec("apply_top_k_top_p", truncations, top_k_top_p, slack=0)
spec("top_k_top_p_sample", draws, sample)
spec("deep_norm", residuals, deep_norm)
spec("deep_norm_grad", residual_gradients, deep_norm_grad)
spec(
    "group_norm_swish",
    lambda make: [call(make((2, 6, 19)), make((6,), -2, 2), make((6,), -2, 2), 3, 1e-3, 0.7)],
    group_norm_swish,
)
spec("group_norm_swish_grad", swish_gradients, group_norm_swish_grad)
spec(
    "batch_norm_reduce",
    lambda make: (call(make(shape)) for shape in [(5, 19), (2, 3, 4, 9)]),
    lambda x: tuple(
        statistic((x.double() ** n).transpose(0, 1).flatten(1).sum(1), x) for n in (1, 2)
    ),
)
spec("scaled_masked_softmax_backward", masked_gradients, wide(masked_softmax_backward))
spec(
    "masked_softmax_with_rel_pos_bias",
    lambda make: [call(make((2, 3, 4, 37)), make((2, 1, 4, 37)), make((3, 4, 37)))],
    wide(lambda x, mask, bias: (x + mask + bias).softmax(-1)),
)
spec("padded_iou", boxes, wide(iou))
spec(
    "strided_slice",
    lambda make: (call(make((4, 5, 7)), *s) for s in SLICES),
    strided_slice,
    slack=0,
)
spec(
    "confusion_transpose",
    confusions,
    lambda x, perm, shape, first: (
        x.permute(perm).reshape(shape) if first else x.view(shape).permute(perm)
    ),
    slack=0,
)
spec(
    "_gather_v3",
    lambda make: [call(make((5, 19)), 0, make.index((2, 3), 5), 1)],
    lambda x, _, index, __: torch.stack([x[k] for k in index.flatten()]).view(2, 3, 19),
    slack=0,
)
spec("transpose_batch_matmul", transposed_products, wide(transpose_batch_matmul))
spec(
    "fused_matmul",
    fused_products,
    wide(lambda a, b, c, x3, name: FUSED[name](a @ b + c, x3)),
    slack=3,
)
spec("ffn", feed_forwards, ffn, ulps=ROUNDED_STEPS)
spec("masked_causal_conv1d", sequences, wide(causal))
spec(
    "masked_causal_conv1d_backward",
    with_gradient(sequences),
    lambda grad, x, weight, mask: gradients(lambda *a: causal(*a, mask), grad, x, weight),
)
spec("mhc_post", streams, wide(mhc_post))
spec("mhc_post_backward", with_gradient(streams), lambda *given: gradients(mhc_post, *given))
spec("repeat_interleave_grad", repeats, wide(repeat_interleave_grad))
