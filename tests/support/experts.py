"""References for grouped products and expert routing, in plain PyTorch."""

from itertools import pairwise

import torch


def nibbles(weight, depth):
    """The values of INT32 weights (K, N / 8) or (K / 8, N); others as they are."""
    if weight.dtype is not torch.int32:
        return weight
    values = torch.stack([weight << 28 - 4 * k >> 28 for k in range(8)], -1)
    return values.flatten(1) if len(weight) == depth else values.transpose(1, 2).flatten(0, 1)


def one_product(x, weight, bias, scale, offset, antiquant_scale, antiquant_offset, tokens):
    """In float64."""

    def by_row(factor):
        factor = torch.atleast_2d(factor).double()
        return factor.repeat_interleave(x.shape[-1] // len(factor), 0)

    left, right = x.double(), nibbles(weight, x.shape[-1]).double()
    added, tokens = 0 if bias is None else bias, 1 if tokens is None else tokens.reshape(-1, 1)
    if antiquant_scale is not None:
        right = right + (0 if antiquant_offset is None else by_row(antiquant_offset))
        return left @ (right * by_row(antiquant_scale)) + added
    if scale is None:
        return left @ right + added
    if weight.dtype is torch.int32:
        added = added + (0 if offset is None else left.sum(1, keepdim=True) * offset)
        return ((left - 8) @ (right * by_row(scale)) + added) * tokens
    if bias is not None and bias.dtype is torch.int32:
        return (left @ right + bias) * scale * tokens
    return left @ right * scale * tokens + added


def spans_of(group_list, has_counts, length):
    listed = torch.as_tensor(group_list)
    spans = list(pairwise([0, *(listed.cumsum(0) if has_counts else listed).tolist()]))
    assert all(start <= stop <= length for start, stop in spans)
    return spans


def grouped_matmul(
    x, weight, bias=None, scale=None, offset=None, antiquant_scale=None, antiquant_offset=None,
    per_token_scale=None, group_list=None, split_item=0, group_type=-1, group_list_type=0,
    tuning_config=None, output_dtype=None,
):  # fmt: skip
    dtype = x[0].dtype if x[0].is_floating_point() else scale[0].dtype if scale else torch.int32
    if group_type == 2:
        spans = spans_of(group_list, group_list_type, len(weight[0]))
        found = [x[0][:, a:b].double() @ weight[0][a:b].double() for a, b in spans]
        return [torch.stack(found).to(dtype)]
    spare = 0
    if group_list is not None:
        spans = spans_of(group_list, group_list_type, len(x[0]))
        spare = len(x[0]) - spans[-1][1]
        x, per_token_scale = (v and [v[0][a:b] for a, b in spans] for v in (x, per_token_scale))
    lists = weight, bias, scale, offset, antiquant_scale, antiquant_offset
    own = [(v[0] if weight[0].ndim == 3 else v) if v else [None] * len(x) for v in lists]
    found = [
        one_product(*given)
        for given in zip(x, *own, per_token_scale or [None] * len(x), strict=True)
    ]
    if split_item >= 2:
        found = [torch.cat([*found, found[0].new_zeros(spare, found[0].shape[1])])]
    if output_dtype is torch.int8:
        found = [each.round().clamp(-128, 127) for each in found]
    return [each.to(output_dtype or dtype) for each in found]


def quantised_rows(rows):
    scale = rows.abs().amax(-1) / 127
    return (rows / scale.masked_fill(scale == 0, 1)[..., None]).round().char(), scale.float()


def best(scores, k):
    return scores.sort(dim=-1, descending=True, stable=True)[1][..., :k]


def gating(
    x, k, bias=None, k_group=1, group_count=1, group_select_mode=0, norm_type=0, out_flag=False,
    routed_scaling_factor=1.0, eps=1e-20,
):  # fmt: skip
    scores = x.double().sigmoid() if norm_type else x.double().softmax(-1)
    ranks = (scores if bias is None else scores + bias).unflatten(1, (group_count, -1))
    kept = best(ranks.topk(1 + group_select_mode)[0].sum(-1), k_group)
    is_kept = torch.zeros(ranks.shape[:2], dtype=torch.bool).scatter(1, kept, True)
    chosen = best(ranks.masked_fill(~is_kept[..., None], -torch.inf).flatten(1), k)
    if k > k_group * ranks.shape[2]:
        raise ValueError("too few experts")
    weights = scores.gather(1, chosen)
    weights = weights / (weights.sum(1, keepdim=True) + eps) if norm_type else weights
    found = (weights * routed_scaling_factor).to(x.dtype), chosen.int()
    return *found, scores.float() if out_flag else None


def init_routing(
    x, expert_idx, scale=None, offset=None, *, active_num=-1, expert_capacity=-1, expert_num=-1,
    drop_pad_mode=0, expert_tokens_num_type=0, expert_tokens_num_flag=False, quant_mode=-1,
    active_expert_range=None, row_idx_type=0,
):  # fmt: skip
    (first, stop), k = active_expert_range or (0, expert_num), expert_idx.shape[1]
    experts = expert_idx.flatten().tolist()
    queues = [[n for n, e in enumerate(experts) if e == own] for own in range(first, stop)]
    counts = torch.tensor([len(queue) for queue in queues])
    if drop_pad_mode:
        queues = [(queue + [-1] * expert_capacity)[:expert_capacity] for queue in queues]
    slots = [slot for queue in queues for slot in queue]
    places = [slots.index(n) if n in slots else -1 for n in range(len(experts))]
    if row_idx_type:
        places = sorted(
            range(len(experts)), key=lambda n: (experts[n] < first, max(experts[n], first - 1))
        )
    if not drop_pad_mode:
        slots = (slots + [-1] * len(experts))[: len(experts)][
            : active_num if active_num > 0 else None
        ]
    slots = torch.tensor(slots, dtype=torch.long)
    used, scales = slots >= 0, None
    rows = x[slots // k] * used[:, None]
    if quant_mode == 0:
        levels = rows.float() * scale + (0 if offset is None else offset)
        rows = (levels.round().clamp(-128, 127) * used[:, None]).char()
    elif quant_mode == 1:
        owners = (expert_idx.flatten()[slots] - first) * used
        rows, scales = quantised_rows(
            rows.float() * (1 if scale is None else scale[owners % len(scale)])
        )
    elif scale is not None:
        scales = scale[slots // k] * used
    if expert_tokens_num_type == 2:
        pairs = [[first + e, n] for e, n in enumerate(counts.tolist()) if n]
        counts = torch.tensor((pairs + [[0, 0]] * expert_num)[:expert_num])
    elif not (expert_tokens_num_type or drop_pad_mode):
        counts = counts.cumsum(0)
    rows = rows.unflatten(0, (expert_num, -1)) if drop_pad_mode else rows
    places = torch.tensor(places, dtype=torch.int32)
    return rows, places, counts if expert_tokens_num_flag else None, scales


def padded(rows, count):
    """With zeros for the index -1, and for rows that were dropped."""
    return torch.cat([rows, rows.new_zeros(max(count - len(rows), 0) + 1, rows.shape[1])])


def finalize_routing(
    expanded_x, expanded_row_idx, x1=None, x2=None, bias=None, scales=None, expert_idx=None,
    drop_pad_mode=0, k=1,
):  # fmt: skip
    k = k if scales is None else scales.shape[1]
    index = expanded_row_idx.view(-1, k) if drop_pad_mode > 1 else expanded_row_idx.view(k, -1).T
    terms = padded(expanded_x.flatten(0, -2).double(), 0)[index]
    terms = terms if bias is None else terms + bias[expert_idx]
    total = (terms if scales is None else terms * scales[..., None]).sum(1)
    return sum((skip for skip in (x1, x2) if skip is not None), total).to(expanded_x.dtype)


def permute(tokens, indices, num_out_tokens=0):
    order = indices.flatten().argsort(stable=True)
    sources = order[: num_out_tokens or None] // (indices.shape[1] if indices.ndim == 2 else 1)
    return tokens[sources], order.argsort().int()


def unpermute(permuted_tokens, sorted_indices, probs=None):
    rows = padded(permuted_tokens, len(sorted_indices))[sorted_indices]
    if probs is None:
        return rows
    return (rows.unflatten(0, probs.shape).double() * probs[..., None]).sum(1).to(rows.dtype)


def _flagged(routing_map, rows, drop_and_pad):
    """The expert and the token of each row."""
    flags = routing_map.T.bool()
    if not drop_and_pad:
        return flags.nonzero().T
    tokens = best(flags.int(), rows // len(flags))
    return torch.arange(len(flags)).repeat_interleave(tokens.shape[1]), tokens.flatten()


def permute_by_map(tokens, routing_map, probs=None, *, num_out_tokens, drop_and_pad=False):
    experts, owners = _flagged(routing_map, num_out_tokens, drop_and_pad)
    indices = owners if drop_and_pad else owners.argsort(stable=True)
    return tokens[owners], None if probs is None else probs[owners, experts], indices.int()


def unpermute_by_map(
    rows, indices, restore_shape, routing_map=None, probs=None, drop_and_pad=False
):
    experts, owners = _flagged(routing_map, len(rows), drop_and_pad)
    weights = None if probs is None else probs[owners, experts]
    terms = rows.double() if probs is None else rows.double() * weights[:, None]
    total = terms.new_zeros(restore_shape).index_add(0, owners, terms).to(rows.dtype)
    ranked, order = owners.sort(stable=True)
    weights = weights if probs is None or drop_and_pad else weights[indices]
    return total, order.int(), ranked.int(), weights


def gradients(function, grads, *inputs):
    """By autograd, of the first results for the inputs that are not None."""
    leaves = [v if v is None else v.double().requires_grad_() for v in inputs]
    results = function(*leaves)
    results = results if isinstance(results, tuple) else [results]
    sum((r * g).sum() for r, g in zip(results, grads, strict=False) if g is not None).backward()
    pairs = zip(leaves, inputs, strict=True)
    return tuple(v if v is None else leaf.grad.to(v.dtype) for leaf, v in pairs)


def places_within_experts(ids):
    """How many earlier slots have the same expert; 0 for none."""
    listed = ids.flatten().tolist()
    places = [listed[:n].count(expert) * (expert >= 0) for n, expert in enumerate(listed)]
    return torch.tensor(places, dtype=torch.int32)
