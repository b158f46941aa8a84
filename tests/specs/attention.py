import math

import numpy as np
import torch
from support import attention
from support.arrays import Ulps, each, to_numpy, to_torch
from support.spec import call, spec

TABLE = np.array([[4, 0, 2], [5, 1, -1]], np.int32)


def tensors(make, layout, batch, heads, key_heads, queries, keys, size, value_size=None):
    shapes = [
        (heads, queries, size),
        (key_heads, keys, size),
        (key_heads, keys, value_size or size),
    ]
    arrays = [attention.to_layout(make((batch, *shape), -1, 1), layout).copy() for shape in shapes]
    return *arrays, heads, layout


def scored(make):
    stock = {"atten_mask": attention.TRIANGLE}
    yield call(*tensors(make, "BSH", 2, 4, 2, 70, 110, 24), scale=0.3, sparse_mode=3, **stock)
    yield call(
        *tensors(make, "BNSD", 2, 2, 2, 33, 40, 24), scale=0.5,
        pse=make((1, 2, 33, 40), -2, 2), atten_mask=make((33, 40), dtype="bool"),
    )  # fmt: skip
    yield call(
        *tensors(make, "TND", 1, 2, 1, 60, 75, 24), scale=0.2, sparse_mode=2,
        actual_seq_qlen=[21, 21, 60], actual_seq_kvlen=[30, 35, 75], **stock,
    )  # fmt: skip
    yield call(*tensors(make, "BSND", 0, 2, 2, 3, 3, 24), scale=1.0)
    ends = {"actual_seq_qlen": [21, 21, 60], "actual_seq_kvlen": [30, 35, 75]}
    ropes = {"query_rope": make((60, 2, 8), -1, 1), "key_rope": make((75, 1, 8), -1, 1)}
    for layout in "", "same_as_input":
        yield call(
            *tensors(make, "TND", 1, 2, 1, 60, 75, 24), scale=0.2, softmax_layout=layout,
            pse=make((1, 2, 39, 40), -2, 2), sink=make((2,), -1, 3), **ends, **ropes,
            drop_mask=make((560,), 0, 255, dtype="uint8"), keep_prob=0.75,
        )  # fmt: skip


def differentiated(make):
    for number, given in enumerate(scored(make)):
        top, total, out = to_numpy(attention.score(*to_torch(given.args), **to_torch(given.kwargs)))
        saved = (
            {"softmax_max": top, "softmax_sum": total, "attention_in": out} if number != 1 else {}
        )
        yield call(
            *given.args[:3], make(out.shape, -1, 1), *given.args[3:], **given.kwargs, **saved
        )


def prompts(make):
    yield call(
        *tensors(make, "BSH", 2, 4, 2, 33, 40, 24), scale=0.3, num_key_value_heads=2,
        atten_mask=make((2, 33, 40), dtype="bool"), next_tokens=2, actual_seq_lengths=[33, 9],
    )  # fmt: skip
    yield call(
        *tensors(make, "BNSD", 2, 2, 2, 33, 140, 24), scale=0.3, sparse_mode=4,
        pre_tokens=20, next_tokens=1, actual_seq_lengths_kv=[130, 7],
    )  # fmt: skip


def cached(make, *sizes):
    query, key, value, *settings = tensors(make, *sizes)
    return query, [key], [value], *settings


def tokens(make):
    yield call(
        *cached(make, "BNSD", 2, 4, 2, 1, 1100, 24), scale=0.3, actual_seq_lengths=[1100, 70]
    )
    yield call(
        *tensors(make, "BSH", 2, 2, 1, 1, 9, 24), atten_mask=make((2, 9), 0, 2, dtype="uint8")
    )
    yield call(
        make((2, 1, 96), -1, 1), *([make((6, 16, 48), -99, 99, dtype="int8")] for _ in range(2)),
        4, "BSH", scale=0.3, num_key_value_heads=2, actual_seq_lengths=[40, 17], block_size=16,
        block_table=TABLE, antiquant_scale=make((2, 48), 0.005, 0.01),
        antiquant_offset=make((2, 48), -3, 3),
    )  # fmt: skip


def fused(make):
    bias = make((1, 2, 33, 40), -2, 2)
    yield call(*cached(make, "BSND", 1, 2, 1, 33, 40, 24), scale=0.3, pse_shift=bias)
    yield call(*cached(make, "BSND", 1, 2, 1, 1, 40, 24), scale=0.3, softmax_lse_flag=True)
    yield call(
        make((35, 4, 24), -1, 1), *([make((6, 2, 16, 24), -1, 1)] for _ in range(2)), 4, "TND",
        scale=0.3, num_key_value_heads=2, block_table=TABLE, block_size=16, sparse_mode=3,
        actual_seq_lengths=[33, 35], actual_seq_lengths_kv=[40, 17], softmax_lse_flag=True,
        query_rope=make((35, 4, 8), -1, 1), key_rope=make((6, 2, 16, 8), -1, 1),
        learnable_sink=make((4,), -1, 3),
    )  # fmt: skip


def decoded(make):
    caches = (make((6, 16, 2, 24), -1, 1) for _ in range(2))
    yield call(make((2, 4, 24), -1, 1), *caches, TABLE, np.array([40, 17], np.int32), 0.3)


def paged(query, key_cache, value_cache, block_table, context_lens, scale):
    return attention.inferred(
        query[:, None], key_cache.swapaxes(1, 2), value_cache.swapaxes(1, 2), 4, "BSND",
        scale=scale, block_table=block_table, actual_seq_lengths_kv=context_lens.tolist(),
    )[:, 0]  # fmt: skip


def next_token(*arguments, actual_seq_lengths=None, **options):
    return attention.inferred(*arguments, actual_seq_lengths_kv=actual_seq_lengths, **options)


def products(make):
    def three(*batches, queries=33):
        lengths = zip(batches, (queries, 40, 40), strict=True)
        return [make((*batch, length, 24), -1, 1) for batch, length in lengths]

    yield call(*three((2, 3), (2, 3), (2, 3)), is_causal=True)
    yield call(*three((), (), ()), make((33, 40), -2, 2), scale=0.7)
    yield call(*three((2, 1, 3), (4, 1), (3,)), make((2, 1, 1, 33, 40), dtype="bool"))
    yield call(*three((2, 4), (2, 2), (2, 1), queries=1), enable_gqa=True)
    yield call(*three((0, 2), (0, 2), (0, 2)))
    yield call(*three((2, 4), (2, 2), (2, 2)))
    yield call(*three((2, 4), (2, 3), (2, 3)), enable_gqa=True)


def in_float64(function):
    def reference(*args, **kwargs):
        wide = each(lambda t: t.double() if t.is_floating_point() else t, args, torch.Tensor)
        return each(lambda t: t.to(args[0].dtype), function(*wide, **kwargs), torch.Tensor)

    return reference


def masked(make):
    yield call(make((2, 3, 5, 67)), make((2, 1, 5, 67), dtype="bool"), 0.25)
    yield call(make((2, 67)), np.arange(2).repeat(67).reshape(2, 67) == 0)
    yield call(make((2, 5, 67)), make((5, 67), dtype="bool"), -0.5, True)


def masked_softmax(input, mask, scale=1.0, fixed_triu_mask=False):
    mask = torch.ones_like(mask).triu(1) if fixed_triu_mask else mask
    return (input * scale).masked_fill(mask, -10000).softmax(-1)


def projections(make):
    yield call(make((2, 5, 3 * 2 * 19)), make((3 * 2 * 19,)), 2)
    yield call(make((2, 5, 12)), make((12,)), 3)


def turned(input, cos, sin, mode=0, rotate=None):
    if rotate is not None:
        return input * cos + input @ rotate.to(input.dtype) * sin
    pairs = input.unflatten(-1, (-1, 2) if mode else (2, -1))
    a, b = pairs.unbind(mode - 2)
    return input * cos + torch.stack((-b, a), mode - 2).flatten(-2) * sin


def angles(make):
    for mode, shape in ((0, (1, 5, 1, 38)), (1, (3, 38))):
        yield call(make((2, 5, 3, 38), -1, 1), make(shape, -1, 1), make(shape, -1, 1), mode)


def angle_gradients(make):
    for given in angles(make):
        input, cos, sin, mode = given.args
        yield call(make(input.shape, -1, 1), cos, sin, input, mode)


def turned_back(grad_output, cos, sin, input, mode):
    leaves = [x.requires_grad_() for x in (input, cos, sin)]
    return torch.autograd.grad(turned(*leaves, mode), leaves, grad_output)


def queries_and_keys(make):
    for layout, query, key, angle in (
        (1, (2, 5, 4, 38), (2, 5, 2, 38), (2, 5, 1, 38)), (1, (2, 5, 76), (2, 5, 38), (5, 38)),
        (2, (5, 2, 4, 38), (5, 2, 2, 38), (5, 1, 38)),
        (3, (2, 4, 5, 38), (2, 2, 5, 38), (2, 5, 38)), (4, (5, 4, 38), (5, 2, 38), (5, 38)),
    ):  # fmt: skip
        yield call(*(make(shape, -1, 1) for shape in (query, key, angle, angle)), layout)
    yield call(*(make((5, n, 38), -1, 1) for n in (4, 2, 1, 1)), 4, "interleave")


def both_turned(query, key, cos, sin, layout, rotary_mode="half"):
    if cos.ndim < 4 - (layout == 4):
        cos, sin = (x.unsqueeze(-3 if layout == 3 else -2) for x in (cos, sin))
    shapes = [
        (*x.shape[:2], math.prod(x.shape[2:]) // 38, 38) if layout == 1 else x.shape
        for x in (query, key)
    ]
    return tuple(
        turned(x.reshape(shape), cos, sin, int(rotary_mode != "half")).reshape(x.shape)
        for x, shape in zip((query, key), shapes, strict=True)
    )


# The backward pass subtracts a sum over the rounded output from terms of the same size.
THROUGH_OUTPUT = Ulps(1, largest=0.5)
spec("flash_attention_score", scored, attention.score, gradient_ulps=THROUGH_OUTPUT)
spec(
    "flash_attention_score_grad", differentiated, attention.gradients, slack=2, ulps=THROUGH_OUTPUT
)
spec("prompt_flash_attention", prompts, attention.inferred)
spec("incre_flash_attention", tokens, next_token)
spec("fused_infer_attention_score", fused, attention.fused)
spec("paged_attention", decoded, paged)
spec(
    "scaled_dot_product_attention",
    products,
    in_float64(torch.nn.functional.scaled_dot_product_attention),
    gradient_ulps=THROUGH_OUTPUT,
)
spec("scaled_masked_softmax", masked, in_float64(masked_softmax))
spec("transform_bias_rescale_qkv", projections, in_float64(torch._transform_bias_rescale_qkv))
spec("rotary_position_embedding", angles, in_float64(turned))
spec("rotary_position_embedding_grad", angle_gradients, in_float64(turned_back))
spec("apply_rotary_pos_emb", queries_and_keys, in_float64(both_turned))
