import numpy as np
import torch
from support.arrays import each
from support.spec import call, spec

SLOTS = np.array([7, -1, 0, 23, 8], np.int32)


def in_float64(function):
    """For references that update some arguments, and give results of several dtypes."""

    def reference(*args, **kwargs):
        dtype = next(a.dtype for a in args if torch.is_tensor(a) and a.is_floating_point())
        args, kwargs = each(
            lambda t: t.double() if t.is_floating_point() else t.clone(),
            (args, kwargs),
            torch.Tensor,
        )
        found = function(*args, **kwargs)
        return each(lambda t: t.to(dtype) if t.is_floating_point() else t, found, torch.Tensor)

    return reference


def halves_turned(x, cos, sin):
    a, b = x.chunk(2, -1)
    return x * cos + torch.cat([-b, a], -1) * sin


def neighbours_turned(x, cos, sin):
    return halves_turned(torch.cat([x[..., ::2], x[..., 1::2]], -1), cos, sin)


def rms(x, gamma, epsilon):
    return x * (x.square().mean(-1, keepdim=True) + epsilon).rsqrt() * gamma


def int8(x):
    return x.round().clamp(-128, 127).to(torch.int8)


def stored(cache, slots, rows, mode="Norm"):
    cache = cache.clone()
    view = cache.movedim(-2, 1) if mode == "PA_NZ" else cache
    for slot, row in zip(slots.tolist(), rows, strict=True):
        if slot >= 0:
            view[divmod(slot, view.shape[1])] = row.reshape(view.shape[2:])
    return cache


def updated(input, indices, updates, axis=-2):
    input = input.clone()
    for k, start in enumerate(indices.tolist()):
        input[k : k + 1].narrow(axis, start, updates.shape[axis]).copy_(updates[k : k + 1])
    return input


def parts(make):
    for count, update_type in (2, 1), (1, 0), (11, 1):
        lse = [make((7,), -3, 3, dtype="float32") for _ in range(count)]
        lse[-1][0] = -np.inf if count > 1 else 0
        yield call(lse, [make((7, 19), -1, 1) for _ in lse], update_type)


def merged(lse, local_out, update_type):
    logs = torch.stack(lse).double()
    out = (logs.softmax(0)[..., None] * torch.stack(local_out).double()).sum(0)
    out = out.to(local_out[0].dtype)
    return (out, logs.logsumexp(0).float()) if update_type else out


def ring_steps(make):
    for layouts, shape, lead in (
        (("SBH", ""), (5, 2, 57), (2, 3, 5)),
        (("TND",) * 2, (5, 3, 19), (5, 3)),
    ):
        tops, totals = (
            [make((*lead, 1), 1, 3, dtype="float32").repeat(8, -1) for _ in range(2)] for _ in "ab"
        )
        steps = [x for k in (0, 1) for x in (make(shape, -1, 1), tops[k], totals[k])]
        yield call(*steps, None, *layouts)


def ring(a, a_top, a_total, b, b_top, b_total, _, layout, __):
    top = torch.maximum(a_top, b_top)
    sums = [
        n.double() * (own.double() - top).exp() for own, n in ((a_top, a_total), (b_top, b_total))
    ]
    share = (sums[0] / sum(sums))[..., :1]
    if layout == "SBH":
        share = share.permute(2, 0, 1, 3).expand(-1, -1, -1, 19).flatten(2)
    return (a.double() * share + b.double() * (1 - share)).to(a.dtype), top, sum(sums).float()


def by_position(make):
    def given(size, *shape):
        positions = make(shape, 0, 19, dtype="int64")
        return positions, make((5, 96), -1, 1), make((5, 1, 32), -1, 1), make((20, size), -1, 1), 32

    yield call(*given(32, 5))
    yield call(*given(20, 5), False, [0, 0, 0])
    positions, query, key, cache, size = given(32, 5)
    yield call(positions, query, key, cache.astype(np.float32), size, False)
    yield call(*given(32, 3, 5), True, [4, 5, 7])
    yield call(*given(32, 3, 5), False, [7, 5, 4], 1)


def looked_up(positions, query, key, cache, size, neox=True, sections=None, cache_mode=0):
    angles, width = cache[positions].unflatten(-1, (2, -1)), cache.shape[1]
    if positions.ndim == 2:
        axes = [k for k, n in enumerate(sections) for _ in range(n)]
        if cache_mode:
            axes = [j % 3 if j < 3 * sections[j % 3] else 0 for j in range(len(axes))]
        angles = torch.stack([angles[axis, ..., j] for j, axis in enumerate(axes)], -1)
    turn = torch.complex(angles[:, :1], angles[:, 1:])

    def turned(x):
        heads, axis = x.reshape(len(x), -1, size), -2 if neox else -1
        pairs = heads[..., :width].unflatten(-1, (2, -1) if neox else (-1, 2))
        z = torch.complex(*pairs.unbind(axis)) * turn
        first = torch.stack([z.real, z.imag], axis).flatten(-2)
        return torch.cat([first, heads[..., width:]], -1).reshape(x.shape)

    return turned(query), turned(key)


CACHES = [((3, 8, 2, 16), "Norm"), ((3, 4, 8, 8), "PA_NZ"), ((3, 2, 2, 8, 8), "PA_NZ")]


def tokens_for_one(make):
    for shape, mode in CACHES:
        yield call(make((5, 2, 16)), make(shape), SLOTS, mode)


def tokens_for_two(make):
    for shape, mode in CACHES:
        yield call(make((5, 2, 16)), make((5, 32)), make(shape), make(shape), SLOTS, mode)


def both_stored(key, value, key_cache, value_cache, slots, mode):
    return stored(key_cache, slots, key, mode), stored(value_cache, slots, value, mode)


def sequences(make):
    table = np.array([[2, 0, 9], [-1, 1, 2]], np.int32)
    for (shape, mode), lengths in zip(CACHES, ([11, 9], [0, 11, 20], [16, 16]), strict=True):
        outputs = make((23, 2, 16)), make((23, 32))
        yield call(
            make(shape), make(shape), table, np.array(lengths), *outputs, np.array([0, 8]), mode,
            len(lengths) == 3,
        )  # fmt: skip


def gathered(key_cache, value_cache, table, lengths, key, value, starts, mode, are_ends):
    lengths = lengths.diff() if are_ends else lengths
    places = [
        (table[k, (starts[k] + j) // 8], j % 8) for k, n in enumerate(lengths) for j in range(n)
    ]
    outputs = key.clone(), value.clone()
    for cache, out in zip((key_cache, value_cache), outputs, strict=True):
        for row, place in zip(out, places, strict=False):
            row.copy_(
                (cache.movedim(-2, 1) if mode == "PA_NZ" else cache)[place].reshape(row.shape)
            )
    return outputs


def runs(make):
    yield call(make((3, 2, 9, 19)), np.array([0, 7, 3]), make((3, 2, 2, 19)))
    yield call(make((2, 9, 5)), np.array([8, 1], np.int32), make((2, 1, 5)), 1)
    yield call(make((2, 3, 9)), np.array([2, 0]), make((2, 3, 7)), -1)


def powers_of_two(make, *shape):
    """Factors that leave no doubt about a rounding."""
    return (2.0 ** -make(shape, 2, 4, dtype="int64")).astype(make(()).dtype)


def quantised_runs(make):
    cache, zero_points = make((3, 9, 19), dtype="int8"), make((19,), dtype="int32")
    yield call(
        cache, np.array([0, 7, 3]), make((3, 2, 19)), powers_of_two(make, 1, 19), zero_points
    )


def listed_runs(make):
    for mask in None, np.array([1, 0, 1], np.uint8):
        yield call(
            [make((2, 9, 19)) for _ in range(3)], np.array([0, 7, 3]), make((3, 2, 2, 19)), mask
        )


def each_updated(tensors, indices, updates, mask):
    new = updated(torch.stack(tensors), indices, updates)
    return [new[k] if mask is None or mask[k] else old for k, old in enumerate(tensors)]


def latents(make):
    def given(width, gamma, index, *sizes):
        angles = (make((2, 1, 3, 16), -1, 1) for _ in range(2))
        caches = (make((4, 2, 1, size)) for size in sizes)
        return make((2, 1, 3, width)), make((gamma,), -1, 1), *angles, np.array(index), *caches

    yield call(*given(48, 32, [7, -1, 0, 3, 2, 5], 16, 32), is_output_kv=True)
    yield call(
        *given(48, 48, [6, 2, -1, 0], 48, 8), v=make((2, 1, 3, 8)), cache_mode="PA_BLK_BNSD",
        is_output_kv=True,
    )  # fmt: skip


def latent(kv, gamma, cos, sin, index, *caches, v=None, cache_mode="PA", is_output_kv=True):
    value = rms(kv[..., : len(gamma)], gamma, 1e-5)
    if v is None:
        key = neighbours_turned(kv[..., len(gamma) :], cos, sin)
    else:
        key, value = (
            torch.cat([neighbours_turned(value[..., :16], cos, sin), value[..., 16:]], -1),
            v,
        )
    if "BLK" in cache_mode:
        starts = index.view(2, 2).repeat_interleave(2, 1)[:, :3]
        index = torch.where(starts < 0, -1, starts + torch.tensor([0, 1, 0])).flatten()
    pairs = zip(caches, (key, value), strict=True)
    return key, value, *(stored(cache, index, x.flatten(0, 2)) for cache, x in pairs)


def projected(make):
    yield call(
        make((5, 7 * 16)), make((16,), -1, 1), make((16,), -1, 1), make((5, 16), -1, 1),
        make((5, 16), -1, 1), SLOTS, make((5, 48)), make((3, 4, 8, 8)),
        make((3, 4, 8, 8), dtype="int8"), [1, 5, 7, 16], [3, 2, 2],
        v_scale=powers_of_two(make, 2, 16), v_offset=np.round(make((2, 16))),
    )  # fmt: skip


def three_stored(
    qkv, q_gamma, k_gamma, cos, sin, index, _, k_cache, v_cache, __, heads, v_scale, v_offset
):
    q, k, v = qkv.unflatten(1, (-1, 16)).split(heads, 1)
    q, k = (
        halves_turned(rms(x, gamma, 1e-6), cos[:, None], sin[:, None]).flatten(1)
        for x, gamma in ((q, q_gamma), (k, k_gamma))
    )
    v_cache = stored(v_cache, index, int8(v / v_scale + v_offset), "PA_NZ")
    return q, k, v.flatten(1), q, stored(k_cache, index, k, "PA_NZ"), v_cache


def integer_projections(make):
    def exact(*shape):
        return np.round(make(shape, -2, 2) * 4) / 4

    for lead, angles in ((2, 3), (2, 3, 1, 16)), ((2,), (2, 16)):
        caches = (make((2, 9, 1, 16), dtype="int8") for _ in range(2))
        yield call(
            make((*lead, 64), -99, 99, dtype="int32"), exact(*angles), exact(*angles), *caches,
            np.array([6, 0]), exact(16), exact(16), [32, 16, 16], offset_k=exact(16),
            weight_scale=powers_of_two(make, 64), kv_output=True,
            activation_scale=exact(*lead).astype(np.float32),
        )  # fmt: skip


def requantised(
    x, cos, sin, k_cache, v_cache, indices, scale_k, scale_v, splits, *, offset_k, weight_scale,
    activation_scale, kv_output,
):  # fmt: skip
    real = x * weight_scale * activation_scale[..., None]
    q, k, v = (part.unflatten(-1, (-1, 16)) for part in real.split(splits, -1))
    q, k = (
        halves_turned(part, *(a.view(*x.shape[:-1], 1, 16) for a in (cos, sin))) for part in (q, k)
    )
    rows = (k_cache, k * scale_k + offset_k), (v_cache, v * scale_v)
    return q, k, v, *(updated(c, indices, int8(r).view(2, -1, 1, 16), 1) for c, r in rows)


def interleaved(make):
    yield call(make((2, 3, 5, 38), -1, 1), make((2, 1, 5, 38), -1, 1), make((2, 1, 5, 38), -1, 1))


spec("attention_update", parts, merged)
spec("ring_attention_update", ring_steps, ring)
spec("interleave_rope", interleaved, in_float64(neighbours_turned))
spec("rope_with_sin_cos_cache", by_position, in_float64(looked_up))
spec(
    "scatter_pa_cache",
    tokens_for_one,
    lambda key, c, slots, mode: stored(c, slots, key, mode),
    slack=0,
)
spec("scatter_pa_kv_cache", tokens_for_two, both_stored, slack=0)
spec("gather_pa_kv_cache", sequences, gathered, slack=0)
spec("scatter_update", runs, updated, slack=0)
spec(
    "quant_scatter",
    quantised_runs,
    lambda cache, indices, x, scale, zero: updated(cache, indices, int8(x.double() / scale + zero)),
    slack=0,
)
spec("scatter_list", listed_runs, each_updated, slack=0)
spec("kv_rms_norm_rope_cache", latents, in_float64(latent))
spec("qkv_rms_norm_rope_cache", projected, in_float64(three_stored))
spec("dequant_rope_quant_kvcache", integer_projections, in_float64(requantised))
