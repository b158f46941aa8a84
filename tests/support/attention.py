"""Attention by its definition, one sequence at a time, in float64 PyTorch."""

import math

import numpy as np
import torch

NO_LIMIT = 2**31 - 1
TRIANGLE = ~np.tri(2048, dtype=bool)


def to_layout(array, layout):
    """From BNSD, for NumPy or PyTorch. TND takes a batch of one."""
    if layout != "BNSD":
        array = array.swapaxes(1, 2)
    array = array.swapaxes(0, 1) if layout[0] == "S" else array[0] if layout == "TND" else array
    return array.reshape(*array.shape[:2], math.prod(array.shape[2:])) if "H" in layout else array


def from_layout(tensor, layout, heads):
    tensor = tensor.unflatten(2, (heads, tensor.shape[2] // heads)) if "H" in layout else tensor
    tensor = (
        tensor.swapaxes(0, 1) if layout[0] == "S" else tensor[None] if layout == "TND" else tensor
    )
    return tensor if layout == "BNSD" else tensor.swapaxes(1, 2)


def _of_sequence(tensor, number, queries, keys, is_by_sequence):
    if tensor.ndim == 2:
        tensor = tensor[:, None] if is_by_sequence else tensor[None]
    tensor = tensor[:, None] if tensor.ndim == 3 else tensor
    return tensor[number % len(tensor), :, :queries, :keys]


def _outside(queries, keys, mode, has_mask, before, after):
    ahead = torch.arange(keys) - torch.arange(queries)[:, None] - (keys - queries) * (mode >= 3)
    if mode in (2, 3):
        return ahead > 0
    return ((ahead > after) | (-ahead > before)) & (mode == 4 or (mode == 0 and has_mask))


def attention(
    query, key, value, num_heads, input_layout, *, bias=None, atten_mask=None, scale=None,
    sparse_mode=0, pre_tokens=NO_LIMIT, next_tokens=NO_LIMIT, query_lengths=None, key_lengths=None,
    scale_pse=False, query_rope=None, key_rope=None, sink=None, drop_mask=None, keep_prob=1.0,
):  # fmt: skip
    """The greatest scores, the sums of the exponentials and the result. Autograd can follow it."""
    packed, q = input_layout == "TND", from_layout(query.double(), input_layout, num_heads)
    key_heads = key.shape[2] // q.shape[3] if "H" in input_layout else 0
    k, v = (from_layout(x.double(), input_layout, key_heads) for x in (key, value))
    if query_rope is not None:
        q = torch.cat([q, from_layout(query_rope.double(), input_layout, num_heads)], 3)
        k = torch.cat([k, from_layout(key_rope.double(), input_layout, key_heads)], 3)
    if drop_mask is not None:
        bits = torch.from_numpy(np.unpackbits(drop_mask.numpy(), bitorder="little")).double()
    k, v = (x.repeat_interleave(num_heads // x.shape[1], 1) for x in (k, v))
    scale = max(q.shape[3], 1) ** -0.5 if scale is None else scale
    top, total, out = (q.new_zeros((*q.shape[:3], n)) for n in (1, 1, v.shape[3]))
    top -= math.inf

    def span(lengths, number):
        if packed:
            return slice([0, *lengths][number], lengths[number])
        return slice(lengths[number % len(lengths)] if lengths else None)

    for number in range(len(query_lengths) if packed else len(q)):
        rows, columns = (
            (number * (not packed), slice(None), span(n, number))
            for n in (query_lengths, key_lengths)
        )
        scores = q[rows] @ k[columns].mT * scale
        place = number, *scores.shape[1:], q.shape[2] == 1 and not packed
        hidden = _outside(*place[1:3], sparse_mode, atten_mask is not None, pre_tokens, next_tokens)
        if atten_mask is not None and atten_mask.shape != (2048, 2048):
            hidden = hidden | _of_sequence(atten_mask, *place).bool()
        if bias is not None:
            scores = scores + _of_sequence(bias.double(), *place) * (scale if scale_pse else 1)
        scores = scores.masked_fill(hidden, -math.inf)
        shape = scores.shape
        if sink is not None:
            scores = torch.cat([scores, sink.double()[:, None, None].expand(*shape[:2], 1)], 2)
        greatest = torch.nn.functional.pad(scores.detach(), (0, 1), value=-math.inf).amax(2, True)
        powers = (scores - greatest.nan_to_num(neginf=0)).exp()
        top[rows], total[rows] = greatest, powers.detach().sum(2, True)
        weights = (powers / powers.sum(2, True).clamp_min(1e-300))[..., : shape[2]]
        if drop_mask is not None:
            kept, bits = bits.tensor_split([shape.numel()])
            weights = weights * kept.view(shape) / keep_prob
        out[rows] = weights @ v[columns]
    statistics = (to_layout(x, "TND") if packed else x for x in (top, total))
    return *statistics, to_layout(out, input_layout)


def in_blocks(statistic, ends):
    """From [T, N, 8] to a block of [N, length, 8] for each sequence, in the same shape."""
    parts = statistic.tensor_split(ends)
    return torch.cat([part.swapaxes(0, 1).ravel() for part in parts]).reshape(statistic.shape)


def score(
    *arguments, pse=None, actual_seq_qlen=None, actual_seq_kvlen=None, scale_pse=True,
    softmax_layout="", **options,
):  # fmt: skip
    lengths = {"query_lengths": actual_seq_qlen, "key_lengths": actual_seq_kvlen}
    *statistics, out = attention(*arguments, bias=pse, scale_pse=scale_pse, **lengths, **options)
    statistics = [x.float().repeat_interleave(8, -1) for x in statistics]
    if actual_seq_qlen and not softmax_layout:
        statistics = [in_blocks(x, actual_seq_qlen) for x in statistics]
    return *statistics, out.to(arguments[0].dtype)


def gradients(query, key, value, grad_out, *settings, **options):
    options = {k: v for k, v in options.items() if not k.startswith(("softmax", "attention"))}
    names = [n for n in ("pse", "query_rope", "key_rope", "sink") if options.get(n) is not None]
    given = [query, key, value, *map(options.get, names)]
    leaves = [x.double().requires_grad_() for x in given]
    out = score(*leaves[:3], *settings, **options | dict(zip(names, leaves[3:], strict=True)))[2]
    # The zero term gives every leaf a gradient, even if there is no sequence.
    loss = (out * grad_out.double()).sum() + 0 * sum(x.nan_to_num(0, 0, 0).sum() for x in leaves)
    return tuple(
        g.to(x.dtype) for g, x in zip(torch.autograd.grad(loss, leaves), given, strict=True)
    )


def unpaged(cache, table, heads):
    """As [B, N, S, D]. Entries that no sequence uses may be out of range."""
    if cache.ndim == 3:
        cache = cache.unflatten(2, (heads, -1)).swapaxes(1, 2)
    cache = cache.swapaxes(2, 3).flatten(3) if cache.ndim == 5 else cache
    return cache[table.long().clamp(0, len(cache) - 1)].swapaxes(1, 2).flatten(2, 3)


def plain_cache(cache, layout, heads, table, lengths, scale, offset):
    """Neither paged nor quantised."""
    cache = cache.double()
    cache = from_layout(cache, layout, heads) if table is None else unpaged(cache, table, heads)
    if scale is not None:
        shape = (heads, 1, -1) if scale.numel() > 1 else ()
        cache = cache if offset is None else cache + offset.double().reshape(shape)
        cache = cache * scale.double().reshape(shape)
    if table is not None and layout == "TND":
        cache = torch.cat([rows[:, :n] for rows, n in zip(cache, lengths, strict=True)], 1)[None]
    return to_layout(cache, layout)


def inferred(
    query, key, value, *settings, pse_shift=None, actual_seq_lengths=None,
    actual_seq_lengths_kv=None, num_key_value_heads=0, softmax_lse_flag=False, block_table=None,
    block_size=0, learnable_sink=None, **options,
):  # fmt: skip
    key, value = (x[0] if isinstance(x, list) else x for x in (key, value))
    both = [options.pop(f"antiquant_{part}", None) for part in ("scale", "offset")]
    caches = {"key": key, "value": value, "key_rope": options.get("key_rope")}
    for k, (name, cache) in enumerate(list(caches.items())):
        own = [options.pop(f"{name}_antiquant_{part}", None) for part in ("scale", "offset")]
        factors = [a if b is None or k == 2 else b[k] for a, b in zip(own, both, strict=True)]
        if cache is not None and (block_table is not None or factors[0] is not None):
            place = settings[1], num_key_value_heads, block_table, actual_seq_lengths_kv
            caches[name] = plain_cache(cache, *place, *factors)
    key, value, options["key_rope"] = caches.values()
    options["sink"] = learnable_sink
    if block_table is not None and settings[1] == "TND":
        actual_seq_lengths_kv = np.cumsum(actual_seq_lengths_kv).tolist()
    lengths = {"query_lengths": actual_seq_lengths, "key_lengths": actual_seq_lengths_kv}
    top, total, out = attention(query, key, value, *settings, bias=pse_shift, **lengths, **options)
    out = out.to(query.dtype)
    return (out, (top + total.log()).float()) if softmax_lse_flag else out


def fused(query, key, value, num_heads, input_layout, **options):
    """A lone query is a new token, which has no band and no length."""
    if input_layout != "TND" and query.shape[input_layout.index("S")] == 1:
        unused = "sparse_mode", "pre_tokens", "next_tokens", "actual_seq_lengths"
        options = {name: option for name, option in options.items() if name not in unused}
    return inferred(query, key, value, num_heads, input_layout, **options)
