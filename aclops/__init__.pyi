# Generated from the declarations by tools/generate.py.

import builtins as _b

from aclops.calls import hints as _t

from aclops import acl as acl, aclnn as aclnn, hccl as hccl, lite as lite
from aclops.core.status import AclError as AclError
from aclops.executor.executor import Executor as Executor
from aclops.calls.generator import Generator as Generator
from aclops.checker.reports import HazardError as HazardError
from aclops.executor.stream import Stream as Stream
from aclops.checker.session import check as check
from aclops.measure.comparison import compare as compare
from aclops.graph.compiled import compile as compile
from aclops.graph.custom import custom_elementwise as custom_elementwise
from aclops.graph.custom import custom_kernel as custom_kernel
from aclops.codegen.threads import get_num_threads as get_num_threads
from aclops.graph.grad import grad as grad
from aclops.calls.inference import infer as infer
from aclops.calls.generator import manual_seed as manual_seed
from aclops.calls.python_api import plan as plan
from aclops.measure.profiler import profile as profile
from aclops.codegen.threads import set_num_threads as set_num_threads
from aclops.graph.sandbox.trust import static as static
from aclops.calls.to_torch import to_torch as to_torch
from aclops.graph.grad import value_and_grad as value_and_grad

__version__: _b.str

def celu(input: _t.Tensor, alpha: _t.Scalar = 1.0, *, out: _t.Outputs | None = None, stream: Stream | None = None) -> _t.Array:
    """`input` above zero, else `alpha * expm1(input / alpha)`."""
def elu(input: _t.Tensor, alpha: _t.Scalar = 1.0, *, scale: _t.Scalar = 1, input_scale: _t.Scalar = 1, out: _t.Outputs | None = None, stream: Stream | None = None) -> _t.Array:
    """`scale` times: `input` above zero, else `alpha * expm1(input * input_scale)`."""
def elu_backward(grad_output: _t.Tensor, alpha: _t.Scalar, scale: _t.Scalar, input_scale: _t.Scalar, is_result: _b.bool, self_or_result: _t.Tensor, *, out: _t.Outputs | None = None, stream: Stream | None = None) -> _t.Array:
    """The gradient of `elu`, from its input or from its result."""
def fast_gelu(input: _t.Tensor, *, out: _t.Outputs | None = None, stream: Stream | None = None) -> _t.Array:
    """`input * sigmoid(1.702 * input)`, which is close to `gelu`."""
def fast_gelu_backward(grad_output: _t.Tensor, input: _t.Tensor, *, out: _t.Outputs | None = None, stream: Stream | None = None) -> _t.Array:
    """The gradient of `fast_gelu`."""
def ge_glu_v3(input: _t.Tensor, dim: _b.int = -1, approximate: _b.int = 0, activate_left: _b.bool = False, *, out: _t.Outputs | None = None, stream: Stream | None = None) -> _t.Results:
    """`gelu` of one half along `dim` times the other, and that `gelu` alone.

    The first half is activated if `activate_left`, else the second. `approximate` is 0 for the erf
    form and 1 for the tanh form, as in aclnnGeluV2 and torch_npu; ggml assumes the opposite."""
def ge_glu_v3_backward(grad_output: _t.Tensor, input: _t.Tensor, gelu: _t.Tensor, dim: _b.int = -1, approximate: _b.int = 0, activate_left: _b.bool = False, *, out: _t.Outputs | None = None, stream: Stream | None = None) -> _t.Array:
    """The gradient of the first result of `ge_glu_v3`. `gelu` is its second."""
def gelu(input: _t.Tensor, approximate: _b.str = 'none', *, out: _t.Outputs | None = None, stream: Stream | None = None) -> _t.Array:
    """The Gaussian error linear unit. `approximate` is "none" or "tanh"; aclnnGelu is "none"."""
def gelu_backward(grad_output: _t.Tensor, input: _t.Tensor, approximate: _b.str = 'none', *, out: _t.Outputs | None = None, stream: Stream | None = None) -> _t.Array:
    """The gradient of `gelu`."""
def gelu_mul(input: _t.Tensor, approximate: _b.str = 'none', *, out: _t.Outputs | None = None, stream: Stream | None = None) -> _t.Array:
    """`gelu` of the first half of the last axis, times the second."""
def glu(input: _t.Tensor, dim: _b.int = -1, *, out: _t.Outputs | None = None, stream: Stream | None = None) -> _t.Array:
    """The first half along `dim`, times the sigmoid of the second."""
def glu_backward(grad_output: _t.Tensor, input: _t.Tensor, dim: _b.int = -1, *, out: _t.Outputs | None = None, stream: Stream | None = None) -> _t.Array:
    """The gradient of `glu`."""
def hardshrink(input: _t.Tensor, lambd: _t.Scalar = 0.5, *, out: _t.Outputs | None = None, stream: Stream | None = None) -> _t.Array:
    """0 where `abs(input)` is at most `lambd`, else `input`."""
def hardshrink_backward(grad_output: _t.Tensor, input: _t.Tensor, lambd: _t.Scalar = 0.5, *, out: _t.Outputs | None = None, stream: Stream | None = None) -> _t.Array:
    """The gradient of `hardshrink`."""
def hardsigmoid(input: _t.Tensor, *, out: _t.Outputs | None = None, stream: Stream | None = None) -> _t.Array:
    """`clamp(input + 3, 0, 6) / 6`."""
def hardsigmoid_backward(grad_output: _t.Tensor, input: _t.Tensor, *, out: _t.Outputs | None = None, stream: Stream | None = None) -> _t.Array:
    """The gradient of `hardsigmoid`."""
def hardswish(input: _t.Tensor, *, out: _t.Outputs | None = None, stream: Stream | None = None) -> _t.Array:
    """`input * hardsigmoid(input)`."""
def hardswish_backward(grad_output: _t.Tensor, input: _t.Tensor, *, out: _t.Outputs | None = None, stream: Stream | None = None) -> _t.Array:
    """The gradient of `hardswish`. Both C forms take the slope as 0 at -3 and 1 at 3."""
def hardtanh(input: _t.Tensor, min_val: _t.Scalar = -1.0, max_val: _t.Scalar = 1.0, *, out: _t.Outputs | None = None, stream: Stream | None = None) -> _t.Array:
    """`input`, clamped. Bounds in the wrong order give `max_val` everywhere."""
def hardtanh_backward(grad_output: _t.Tensor, input: _t.Tensor, min_val: _t.Scalar = -1.0, max_val: _t.Scalar = 1.0, *, out: _t.Outputs | None = None, stream: Stream | None = None) -> _t.Array:
    """The gradient of `hardtanh`."""
def leaky_relu(input: _t.Tensor, negative_slope: _t.Scalar = 0.01, *, out: _t.Outputs | None = None, stream: Stream | None = None) -> _t.Array:
    """`input` above zero, else `negative_slope * input`."""
def leaky_relu_backward(grad_output: _t.Tensor, input: _t.Tensor, negative_slope: _t.Scalar = 0.01, self_is_result: _b.bool = False, *, out: _t.Outputs | None = None, stream: Stream | None = None) -> _t.Array:
    """The gradient of `leaky_relu`, from its input or, unless the slope is negative, its result."""
def log_sigmoid_backward(grad_output: _t.Tensor, input: _t.Tensor, buffer: _t.Tensor, *, out: _t.Outputs | None = None, stream: Stream | None = None) -> _t.Array:
    """The gradient of `logsigmoid`, with the buffer from `log_sigmoid_forward`."""
def log_sigmoid_forward(input: _t.Tensor, *, out: _t.Outputs | None = None, stream: Stream | None = None) -> _t.Results:
    """`logsigmoid`, and `exp(-abs(input))` as the buffer for the gradient."""
def log_softmax(input: _t.Tensor, dim: _b.int, dtype: _t.DType | None = None, *, out: _t.Outputs | None = None, stream: Stream | None = None) -> _t.Array:
    """The logarithm of `softmax`, without its underflow."""
def log_softmax_backward(grad_output: _t.Tensor, output: _t.Tensor, dim: _b.int, *, out: _t.Outputs | None = None, stream: Stream | None = None) -> _t.Array:
    """The gradient of `log_softmax`, given its output."""
def logsigmoid(input: _t.Tensor, *, out: _t.Outputs | None = None, stream: Stream | None = None) -> _t.Array:
    """`log(sigmoid(input))`, without overflow."""
def mish(input: _t.Tensor, *, out: _t.Outputs | None = None, stream: Stream | None = None) -> _t.Array:
    """`input * tanh(softplus(input))`."""
def mish_backward(grad_output: _t.Tensor, input: _t.Tensor, *, out: _t.Outputs | None = None, stream: Stream | None = None) -> _t.Array:
    """The gradient of `mish`."""
def prelu(input: _t.Tensor, weight: _t.Tensor, *, out: _t.Outputs | None = None, stream: Stream | None = None) -> _t.Array:
    """`input` above zero, else `weight * input`.

    `weight` has one element, one for each channel (axis 1), or the rank of `input`, to which it
    then broadcasts."""
def prelu_backward(grad_output: _t.Tensor, input: _t.Tensor, weight: _t.Tensor, *, out: _t.Outputs | None = None, stream: Stream | None = None) -> _t.Results:
    """The gradients of `prelu`. That of the weight has the weight's shape."""
def relu(input: _t.Tensor, *, out: _t.Outputs | None = None, stream: Stream | None = None) -> _t.Array:
    """`max(input, 0)`."""
def sigmoid(input: _t.Tensor, *, out: _t.Outputs | None = None, stream: Stream | None = None) -> _t.Array:
    """`1 / (1 + exp(-input))`."""
def sigmoid_backward(grad_output: _t.Tensor, output: _t.Tensor, *, out: _t.Outputs | None = None, stream: Stream | None = None) -> _t.Array:
    """The gradient of `sigmoid`, from its result."""
def silu(input: _t.Tensor, *, out: _t.Outputs | None = None, stream: Stream | None = None) -> _t.Array:
    """`input * sigmoid(input)`."""
def silu_backward(grad_output: _t.Tensor, input: _t.Tensor, *, out: _t.Outputs | None = None, stream: Stream | None = None) -> _t.Array:
    """The gradient of `silu`."""
def softmax(input: _t.Tensor, dim: _b.int, dtype: _t.DType | None = None, *, out: _t.Outputs | None = None, stream: Stream | None = None) -> _t.Array:
    """The exponentials, scaled to sum to 1 along `dim`. Integers need a floating `dtype`."""
def softmax_backward(grad_output: _t.Tensor, output: _t.Tensor, dim: _b.int, *, out: _t.Outputs | None = None, stream: Stream | None = None) -> _t.Array:
    """The gradient of `softmax`, given its output."""
def softplus(input: _t.Tensor, beta: _t.Scalar = 1.0, threshold: _t.Scalar = 20.0, *, out: _t.Outputs | None = None, stream: Stream | None = None) -> _t.Array:
    """`log(1 + exp(beta * input)) / beta`, or `input` where `beta * input > threshold`."""
def softplus_backward(grad_output: _t.Tensor, input: _t.Tensor, beta: _t.Scalar = 1.0, threshold: _t.Scalar = 20.0, *, out: _t.Outputs | None = None, stream: Stream | None = None) -> _t.Array:
    """The gradient of `softplus`."""
def softshrink(input: _t.Tensor, lambd: _t.Scalar = 0.5, *, out: _t.Outputs | None = None, stream: Stream | None = None) -> _t.Array:
    """`input`, moved towards 0 by at most `lambd`."""
def softshrink_backward(grad_output: _t.Tensor, input: _t.Tensor, lambd: _t.Scalar = 0.5, *, out: _t.Outputs | None = None, stream: Stream | None = None) -> _t.Array:
    """The gradient of `softshrink`."""
def swi_glu(input: _t.Tensor, dim: _b.int = -1, *, out: _t.Outputs | None = None, stream: Stream | None = None) -> _t.Array:
    """`silu` of the first half along `dim`, times the second."""
def swi_glu_grad(grad_output: _t.Tensor, input: _t.Tensor, dim: _b.int = -1, *, out: _t.Outputs | None = None, stream: Stream | None = None) -> _t.Array:
    """The gradient of `swi_glu`."""
def tanh_backward(grad_output: _t.Tensor, output: _t.Tensor, *, out: _t.Outputs | None = None, stream: Stream | None = None) -> _t.Array:
    """The gradient of `tanh`, from its result."""
def threshold(input: _t.Tensor, threshold: _t.Scalar, value: _t.Scalar, *, out: _t.Outputs | None = None, stream: Stream | None = None) -> _t.Array:
    """`value` where `input` is at most `threshold`, else `input`."""
def threshold_backward(grad_output: _t.Tensor, input: _t.Tensor, threshold: _t.Scalar, *, out: _t.Outputs | None = None, stream: Stream | None = None) -> _t.Array:
    """The gradient of `threshold`, and with a threshold of 0 that of `relu`."""
def apply_rotary_pos_emb(query: _t.Tensor, key: _t.Tensor, cos: _t.Tensor, sin: _t.Tensor, layout: _b.int = 1, rotary_mode: _b.str = 'half', *, stream: Stream | None = None) -> _t.Results:
    """Applies `rotary_position_embedding` to the query and to the key, in place.

    `rotary_mode` is "half" or "interleave", for its modes 0 and 1.
    `layout` is 1 for BSND or BSH, 2 for SBND, 3 for BNSD and 4 for TND. `cos` and `sin` broadcast
    to both tensors. If they have no axis for the heads, one is put where the layout has it. With
    BSH their last axis gives the size of a head."""
def attention_update(lse: _t.Tensors, local_out: _t.Tensors, update_type: _b.int = 0, *, out: _t.Outputs | None = None, stream: Stream | None = None) -> _t.Results:
    """Attention over all the keys, from each part's result and its log(sum(exp(scores))).

    Each `lse` is shaped like its `local_out` without the last axis, and is -inf where the part has
    no key. With `update_type` 1 there is also the `lse` of the whole."""
def flash_attention_score(query: _t.Tensor, key: _t.Tensor, value: _t.Tensor, num_heads: _b.int, input_layout: _b.str, *, pse: _t.Tensor | None = None, atten_mask: _t.Tensor | None = None, scale: _b.float | None = None, sparse_mode: _b.int = 0, pre_tokens: _b.int = 2147483647, next_tokens: _b.int = 2147483647, actual_seq_qlen: _t.Ints | None = None, actual_seq_kvlen: _t.Ints | None = None, keep_prob: _b.float = 1.0, inner_precise: _b.int = 0, scale_pse: _b.bool = True, implicit_mask: _b.bool = True, drop_mask: _t.Tensor | None = None, query_rope: _t.Tensor | None = None, key_rope: _t.Tensor | None = None, sink: _t.Tensor | None = None, pse_type: _b.int = 1, softmax_layout: _b.str = '', out: _t.Outputs | None = None, stream: Stream | None = None) -> _t.Results:
    """`softmax(scale * (query @ key.T + pse)) @ value`, with the statistics for its gradient.

    `input_layout` is BSH, SBH, BSND, SBND, BNSD or TND: B is the batch, S the positions, N the
    heads, D their size, H is N * D, and T the positions of packed sequences. The key and the value
    may have fewer heads, each shared by neighbouring query heads, and the value may have another D.
    The three may mix 16 and 32-bit floats, and then give float32. `scale` defaults to 1 / sqrt(D).
    With `scale_pse=False` it leaves `pse` alone.

    TND needs both lists, which say where each sequence ends; they are bound at launch. Zeros at the
    end of a list leave sequences out, and the positions that remain give zeros.

    True in `atten_mask` excludes a key. It and `pse` broadcast to [B, N, queries, keys]. Rank 3
    leaves out N, and rank 2 is [queries, keys], or [B, keys] if there is one query. With TND they
    are indexed within each sequence, and cover the longest. A query that sees no key gives zeros.

    | `sparse_mode` | Query i sees the keys that the mask leaves, |
    |---|---|
    | 0 | from i - `pre_tokens` to i + `next_tokens` if there is a mask; all keys if there is none |
    | 1 | all of them; it needs a mask |
    | 2 | up to i |
    | 3 | up to i + d, where d is the sequence's keys less its queries |
    | 4 | from i + d - `pre_tokens` to i + d + `next_tokens` |

    In modes 2 to 4, a mask of 2048 x 2048 stands for the band. It must be the triangle that NPU
    programs pass, true above the diagonal, or the call fails at synchronise. Python needs no mask
    for them. In C, as on an NPU, and with `implicit_mask=False`, a call without a mask sees all the
    keys in every mode.

    `softmax_max` has each query's greatest score, and `softmax_sum` the sum of
    exp(score - greatest). They are float32 [B, N, S, 8], with each value 8 times. With TND their
    shape is [T, N, 8], but they hold one block of [N, length, 8] for each sequence in turn,
    unless `softmax_layout` is "same_as_input". Every `inner_precise` from 0 to 3 gives full
    accuracy. The limit is 2^44 scores, and the workspace holds none of them.

    `query_rope` and `key_rope` continue the heads of the query and the key. `sink` has a score for
    each query head, which joins every softmax and its statistics.

    A `keep_prob` below 1 needs a `drop_mask`, as `dropout_gen_mask` makes it for
    [B, N, queries, keys]. With TND it covers [N, queries, keys] of each sequence in turn. The seed
    and the offset of the fourth version only describe that mask.

    `padding_mask`, `prefix`, `softmax_out`, the start indices and the scales of float8 are not
    supported and must be null or empty. Nor is a `pse_type` other than 1, or a `pse` that is
    compressed to its last 1024 rows."""
def flash_attention_score_grad(query: _t.Tensor, key: _t.Tensor, value: _t.Tensor, grad_out: _t.Tensor, num_heads: _b.int, input_layout: _b.str, *, softmax_max: _t.Tensor | None = None, softmax_sum: _t.Tensor | None = None, attention_in: _t.Tensor | None = None, pse: _t.Tensor | None = None, atten_mask: _t.Tensor | None = None, scale: _b.float | None = None, sparse_mode: _b.int = 0, pre_tokens: _b.int = 2147483647, next_tokens: _b.int = 2147483647, actual_seq_qlen: _t.Ints | None = None, actual_seq_kvlen: _t.Ints | None = None, keep_prob: _b.float = 1.0, inner_precise: _b.int = 0, scale_pse: _b.bool = True, implicit_mask: _b.bool = True, drop_mask: _t.Tensor | None = None, query_rope: _t.Tensor | None = None, key_rope: _t.Tensor | None = None, sink: _t.Tensor | None = None, pse_type: _b.int = 1, softmax_layout: _b.str = '', out: _t.Outputs | None = None, stream: Stream | None = None) -> _t.Results:
    """The gradients of `flash_attention_score`, whose arguments it shares.

    `softmax_max`, `softmax_sum` and `attention_in` are that operator's results. They are computed
    again if one is missing, and for float64, where float32 statistics are too coarse.

    There is a `grad_pse` only with a `pse`, and likewise for the rotary parts and the sink. C may
    pass a null or an empty vector to go without one of those.
    The workspace grows in proportion to the sequences, plus a `grad_pse` for each head of each
    sequence if they share it. `softmax_in` is not supported, and must be null or empty."""
def fused_infer_attention_score(query: _t.Tensor, key: _t.Tensors | _t.Scalars | _t.Tensor | _t.Scalar, value: _t.Tensors | _t.Scalars | _t.Tensor | _t.Scalar, num_heads: _b.int, input_layout: _b.str, *, pse_shift: _t.Tensor | None = None, atten_mask: _t.Tensor | None = None, scale: _b.float | None = None, sparse_mode: _b.int = 0, pre_tokens: _b.int = 2147483647, next_tokens: _b.int = 2147483647, actual_seq_lengths: _t.Ints | None = None, actual_seq_lengths_kv: _t.Ints | None = None, num_key_value_heads: _b.int = 0, inner_precise: _b.int = 0, softmax_lse_flag: _b.bool = False, block_table: _t.Tensor | None = None, block_size: _b.int = 0, antiquant_scale: _t.Tensor | None = None, antiquant_offset: _t.Tensor | None = None, key_antiquant_scale: _t.Tensor | None = None, key_antiquant_offset: _t.Tensor | None = None, value_antiquant_scale: _t.Tensor | None = None, value_antiquant_offset: _t.Tensor | None = None, query_rope: _t.Tensor | None = None, key_rope: _t.Tensor | None = None, key_rope_antiquant_scale: _t.Tensor | None = None, learnable_sink: _t.Tensor | None = None, out: _t.Outputs | None = None, stream: Stream | None = None) -> _t.Results:
    """`prompt_flash_attention`, where the key and the value are each a tensor or a list of one.

    With one query, unless the sequences are packed, it is `incre_flash_attention`: as on an NPU,
    `sparse_mode`, `pre_tokens`, `next_tokens` and `actual_seq_lengths` then have no effect.

    It also takes the layouts NSD and NTD. In BSH_BNSD, BSND_BNSD, BSH_NBSD, BSND_NBSD, BNSD_NBSD,
    NTD_TND and TND_NTD, the second name is that of the result.

    With `softmax_lse_flag` it also gives each query's log(sum(exp(scores))), as float32
    [B, N, S, 1] or [T, N, 1]; that is -inf for a query that sees no key.

    With a `block_table`, key j of sequence b is row `j % block_size` of the cache's block
    `block_table[b, j // block_size]`. A cache is [blocks, block_size, N * D],
    [blocks, N, block_size, D] or [blocks, N, D / d, block_size, d], and is read where it lies.
    `actual_seq_lengths_kv` is then required, and counts each sequence's keys even with TND. A block
    that is needed and out of range fails at synchronise. `block_size` may be 0 to take it from the
    shapes, and any number without a table.

    An INT8 cache stands for `(cache + offset) * scale`. Each factor has one element, or N * D.
    `antiquant_scale` and `antiquant_offset` hold those of the key and the value along a first axis.

    `query_rope` and `key_rope` continue the heads of the query and the key, as in multi-head latent
    attention. `learnable_sink` has a score for each query head, which joins every softmax.

    Padding sizes, shared prefixes, start indices, `pse_type`, factors for each token, and a
    quantised query or result are not supported: their tensors must be null, and their modes 0."""
def incre_flash_attention(query: _t.Tensor, key: _t.Tensors | _t.Scalars | _t.Tensor | _t.Scalar, value: _t.Tensors | _t.Scalars | _t.Tensor | _t.Scalar, num_heads: _b.int, input_layout: _b.str, *, pse_shift: _t.Tensor | None = None, atten_mask: _t.Tensor | None = None, scale: _b.float | None = None, actual_seq_lengths: _t.Ints | None = None, num_key_value_heads: _b.int = 0, inner_precise: _b.int = 0, block_table: _t.Tensor | None = None, block_size: _b.int = 0, antiquant_scale: _t.Tensor | None = None, antiquant_offset: _t.Tensor | None = None, out: _t.Outputs | None = None, stream: Stream | None = None) -> _t.Array:
    """`prompt_flash_attention` for one new token, where `actual_seq_lengths` counts the keys.

    The key and the value are each a tensor or a list of one. They may be a cache of any capacity,
    which may be paged and quantised as in `fused_infer_attention_score`. `kv_padding_size`, and the
    tensors for a quantised query or result, are not supported and must be null."""
def interleave_rope(input: _t.Tensor, cos: _t.Tensor, sin: _t.Tensor, *, out: _t.Outputs | None = None, stream: Stream | None = None) -> _t.Array:
    """Puts the even elements of each row before the odd ones, and turns the halves that result."""
def masked_softmax_with_rel_pos_bias(x: _t.Tensor, atten_mask: _t.Tensor | None, relative_pos_bias: _t.Tensor, scale_value: _b.float = 1.0, *, out: _t.Outputs | None = None, stream: Stream | None = None) -> _t.Array:
    """The softmax of `x + atten_mask + relative_pos_bias` along the last axis. The two broadcast.

    `scale_value` must be 1: what it scales is not documented."""
def paged_attention(query: _t.Tensor, key_cache: _t.Tensor, value_cache: _t.Tensor, block_table: _t.Tensor, context_lens: _t.Tensor, scale: _b.float | None = None, *, out: _t.Outputs | None = None, stream: Stream | None = None) -> _t.Array:
    """Attention of one new token for each sequence, [B, N, D], over its paged cache.

    The caches are [blocks, block_size, heads, D], with a table as in `fused_infer_attention_score`.
    `context_lens` is a tensor that counts each sequence's keys. It is read when the work runs, so a
    captured graph follows it."""
def prompt_flash_attention(query: _t.Tensor, key: _t.Tensor, value: _t.Tensor, num_heads: _b.int, input_layout: _b.str, *, pse_shift: _t.Tensor | None = None, atten_mask: _t.Tensor | None = None, scale: _b.float | None = None, sparse_mode: _b.int = 0, pre_tokens: _b.int = 2147483647, next_tokens: _b.int = 2147483647, actual_seq_lengths: _t.Ints | None = None, actual_seq_lengths_kv: _t.Ints | None = None, num_key_value_heads: _b.int = 0, inner_precise: _b.int = 0, out: _t.Outputs | None = None, stream: Stream | None = None) -> _t.Array:
    """`softmax(scale * query @ key.T + pse_shift) @ value`, for padded sequences.

    Layouts, masks and modes are as in `flash_attention_score`, but `pse_shift` is not scaled. It
    and the mask may be padded past the queries and the keys. BNSD_BSND takes BNSD and gives BSND.

    The lists have the number of queries and of keys in each sequence, or one number for all, and
    may go on past the batch. With TND they say where each sequence ends. They are bound at launch,
    so new lengths replan nothing. Keys and values past the length are never read, and queries past
    it give zeros. `num_key_value_heads` is the key's number of heads, or 0 to take it from the
    shapes.

    The tensors for quantisation and `padding_mask` are not supported, and must be null."""
def ring_attention_update(prev_attn_out: _t.Tensor, prev_softmax_max: _t.Tensor, prev_softmax_sum: _t.Tensor, cur_attn_out: _t.Tensor, cur_softmax_max: _t.Tensor, cur_softmax_sum: _t.Tensor, actual_seq_qlen: _t.Tensor | None = None, input_layout: _b.str = 'SBH', input_softmax_layout: _b.str = '', *, out: _t.Outputs | None = None, stream: Stream | None = None) -> _t.Results:
    """Merges two results of `flash_attention_score` for the same queries, with their statistics.

    With SBH the statistics are [B, N, S, 8]. With TND they are [T, N, 8] in that order, which
    `input_softmax_layout="TND"` must confirm. So the result does not depend on `actual_seq_qlen`."""
def rope_with_sin_cos_cache(positions: _t.Tensor, query: _t.Tensor, key: _t.Tensor, cos_sin_cache: _t.Tensor, head_size: _b.int, is_neox_style: _b.bool = True, mrope_section: _t.Ints | None = None, cache_mode: _b.int = 0, *, out: _t.Outputs | None = None, stream: Stream | None = None) -> _t.Results:
    """Turns the heads of the query and the key, [T, N * D] or [T, N, D], by each token's position.

    A row of `cos_sin_cache` has R / 2 cosines and then the sines. The first R elements of a head
    are turned, and the others kept. `is_neox_style` pairs the halves of those, and not neighbours.
    A position outside the cache fails at synchronise.

    `positions` is [T], or [axes, T] with an `mrope_section` that shares the R / 2 angles among the
    axes. They get runs of them, or with `cache_mode` 1 three axes take turns."""
def rotary_position_embedding(input: _t.Tensor, cos: _t.Tensor, sin: _t.Tensor, mode: _b.int = 0, *, rotate: _t.Tensor | None = None, out: _t.Outputs | None = None, stream: Stream | None = None) -> _t.Array:
    """`input * cos + rot(input) * sin`, where `rot` makes (-b, a) of each pair (a, b).

    Mode 0 pairs the first half of the last axis with the second, and mode 1 pairs neighbours. Modes
    2 and 3 have no documented formula, and are refused. `cos` and `sin` broadcast on other axes.
    With a square matrix `rotate`, `rot(input)` is `input @ rotate` in either mode."""
def rotary_position_embedding_grad(grad_output: _t.Tensor, cos: _t.Tensor, sin: _t.Tensor, input: _t.Tensor | None = None, mode: _b.int = 0, *, out: _t.Outputs | None = None, stream: Stream | None = None) -> _t.Results:
    """The gradients of `rotary_position_embedding`.

    Without `input` there is only the first, and the other outputs are left alone."""
def scaled_dot_product_attention(query: _t.Tensor, key: _t.Tensor, value: _t.Tensor, attn_mask: _t.Tensor | None = None, dropout_p: _b.float = 0.0, is_causal: _b.bool = False, *, scale: _b.float | None = None, enable_gqa: _b.bool = False, out: _t.Outputs | None = None, stream: Stream | None = None) -> _t.Array:
    """`softmax(scale * query @ key.mT + attn_mask) @ value`, without holding all the scores.

    True in a bool mask admits a key, unlike in the operators of aclnn. A query that sees no key
    gives zeros. A mask and `is_causal` may be combined. 16 and 32-bit floats may mix, and give
    float32. `dropout_p` must be 0, and the limit is 2^44 scores."""
def scaled_masked_softmax(input: _t.Tensor, mask: _t.Tensor, scale: _b.float = 1.0, fixed_triu_mask: _b.bool = False, *, out: _t.Outputs | None = None, stream: Stream | None = None) -> _t.Array:
    """The softmax of `input * scale` along the last axis, with -10000 where `mask` is true.

    So a row that is all masked is uniform, as on an NPU. The mask broadcasts. `fixed_triu_mask`
    replaces its contents with true above the diagonal."""
def scaled_masked_softmax_backward(grad_output: _t.Tensor, output: _t.Tensor, mask: _t.Tensor, scale: _b.float = 1.0, fixed_triu_mask: _b.bool = False, *, out: _t.Outputs | None = None, stream: Stream | None = None) -> _t.Array:
    """The gradient of `scaled_masked_softmax`, from its result."""
def transform_bias_rescale_qkv(qkv: _t.Tensor, qkv_bias: _t.Tensor, num_heads: _b.int, *, out: _t.Outputs | None = None, stream: Stream | None = None) -> _t.Results:
    """Adds a bias to [B, S, 3 * N * D], and cuts the sum into three tensors of [B, N, S, D].

    The first is divided by sqrt(D)."""
def add(input: _t.Tensor | _t.Scalar, other: _t.Tensor | _t.Scalar, *, alpha: _t.Scalar = 1, out: _t.Outputs | None = None, stream: Stream | None = None) -> _t.Array:
    """`input + alpha * other`."""
def add_relu(input: _t.Tensor, other: _t.Tensor, *, alpha: _t.Scalar = 1, out: _t.Outputs | None = None, stream: Stream | None = None) -> _t.Array:
    """`relu(input + alpha * other)`. As in PyTorch, it stops at the largest finite value."""
def addcdiv(input: _t.Tensor, tensor1: _t.Tensor, tensor2: _t.Tensor, *, value: _t.Scalar = 1, out: _t.Outputs | None = None, stream: Stream | None = None) -> _t.Array:
    """`input + value * tensor1 / tensor2`, where `tensor1` and `tensor2` are not both integers."""
def addcmul(input: _t.Tensor, tensor1: _t.Tensor, tensor2: _t.Tensor, *, value: _t.Scalar = 1, out: _t.Outputs | None = None, stream: Stream | None = None) -> _t.Array:
    """`input + value * tensor1 * tensor2`."""
def atan2(input: _t.Tensor, other: _t.Tensor, *, out: _t.Outputs | None = None, stream: Stream | None = None) -> _t.Array:
    """The angle of the point with abscissa `other` and ordinate `input`."""
def bitwise_and(input: _t.Tensor | _t.Scalar, other: _t.Tensor | _t.Scalar, *, out: _t.Outputs | None = None, stream: Stream | None = None) -> _t.Array:
    """The bits that are set in both."""
def bitwise_left_shift(input: _t.Tensor | _t.Scalar, other: _t.Tensor | _t.Scalar, *, out: _t.Outputs | None = None, stream: Stream | None = None) -> _t.Array:
    """`input << other`. A count that is negative or past the width shifts every bit out."""
def bitwise_or(input: _t.Tensor | _t.Scalar, other: _t.Tensor | _t.Scalar, *, out: _t.Outputs | None = None, stream: Stream | None = None) -> _t.Array:
    """The bits that are set in either."""
def bitwise_right_shift(input: _t.Tensor | _t.Scalar, other: _t.Tensor | _t.Scalar, *, out: _t.Outputs | None = None, stream: Stream | None = None) -> _t.Array:
    """`input >> other`. A count that is negative or past the width leaves only the sign."""
def bitwise_xor(input: _t.Tensor | _t.Scalar, other: _t.Tensor | _t.Scalar, *, out: _t.Outputs | None = None, stream: Stream | None = None) -> _t.Array:
    """The bits that are set in just one."""
def clamp(input: _t.Tensor, min: _t.Tensor | _t.Scalar | None = None, max: _t.Tensor | _t.Scalar | None = None, *, out: _t.Outputs | None = None, stream: Stream | None = None) -> _t.Array:
    """`input`, but at least `min` and then at most `max`."""
def clamp_max(input: _t.Tensor, max: _t.Tensor | _t.Scalar, *, out: _t.Outputs | None = None, stream: Stream | None = None) -> _t.Array:
    """`input`, but at most `max`."""
def clamp_min(input: _t.Tensor, min: _t.Tensor | _t.Scalar, *, out: _t.Outputs | None = None, stream: Stream | None = None) -> _t.Array:
    """`input`, but at least `min`."""
def complex(real: _t.Tensor, imag: _t.Tensor, *, out: _t.Outputs | None = None, stream: Stream | None = None) -> _t.Array:
    """Complex numbers from their parts."""
def div(input: _t.Tensor | _t.Scalar, other: _t.Tensor | _t.Scalar, *, rounding_mode: _b.str | None = None, out: _t.Outputs | None = None, stream: Stream | None = None) -> _t.Array:
    """The quotient. `rounding_mode` is None, "trunc" or "floor".

    With rounding, a zero integer divisor is a fault."""
def floor_divide(input: _t.Tensor | _t.Scalar, other: _t.Tensor | _t.Scalar, *, out: _t.Outputs | None = None, stream: Stream | None = None) -> _t.Array:
    """The quotient, rounded down. A zero integer divisor is a fault."""
def fmod(input: _t.Tensor, other: _t.Tensor | _t.Scalar, *, out: _t.Outputs | None = None, stream: Stream | None = None) -> _t.Array:
    """The exact remainder with the sign of `input`. A zero integer divisor is a fault."""
def gcd(input: _t.Tensor, other: _t.Tensor, *, out: _t.Outputs | None = None, stream: Stream | None = None) -> _t.Array:
    """The greatest common divisor."""
def lerp(input: _t.Tensor, end: _t.Tensor, weight: _t.Tensor | _t.Scalar, *, out: _t.Outputs | None = None, stream: Stream | None = None) -> _t.Array:
    """`input + weight * (end - input)`."""
def logaddexp(input: _t.Tensor, other: _t.Tensor, *, out: _t.Outputs | None = None, stream: Stream | None = None) -> _t.Array:
    """`log(exp(input) + exp(other))`, without overflow."""
def logaddexp2(input: _t.Tensor, other: _t.Tensor, *, out: _t.Outputs | None = None, stream: Stream | None = None) -> _t.Array:
    """`log2(2 ** input + 2 ** other)`, without overflow."""
def masked_scale(input: _t.Tensor, mask: _t.Tensor, scale: _b.float, *, out: _t.Outputs | None = None, stream: Stream | None = None) -> _t.Array:
    """`input * mask * scale`, in the dtype of `input`."""
def maximum(input: _t.Tensor, other: _t.Tensor, *, out: _t.Outputs | None = None, stream: Stream | None = None) -> _t.Array:
    """The greater of the two, or NaN if either is."""
def minimum(input: _t.Tensor, other: _t.Tensor, *, out: _t.Outputs | None = None, stream: Stream | None = None) -> _t.Array:
    """The lesser of the two, or NaN if either is."""
def mul(input: _t.Tensor | _t.Scalar, other: _t.Tensor | _t.Scalar, *, out: _t.Outputs | None = None, stream: Stream | None = None) -> _t.Array:
    """The product."""
def polar(abs: _t.Tensor, angle: _t.Tensor, *, out: _t.Outputs | None = None, stream: Stream | None = None) -> _t.Array:
    """Complex numbers from their moduli and angles."""
def population_count(input: _t.Tensor, *, out: _t.Outputs | None = None, stream: Stream | None = None) -> _t.Array:
    """How many bits are set, as uint8. A negative number counts in two's complement."""
def pow(input: _t.Tensor | _t.Scalar, exponent: _t.Tensor | _t.Scalar, *, out: _t.Outputs | None = None, stream: Stream | None = None) -> _t.Array:
    """`input` to the power `exponent`. Integers refuse a negative scalar exponent."""
def remainder(input: _t.Tensor | _t.Scalar, other: _t.Tensor | _t.Scalar, *, out: _t.Outputs | None = None, stream: Stream | None = None) -> _t.Array:
    """The remainder with the sign of `other`. A zero integer divisor is a fault."""
def rsub(input: _t.Tensor, other: _t.Tensor | _t.Scalar, *, alpha: _t.Scalar = 1, out: _t.Outputs | None = None, stream: Stream | None = None) -> _t.Array:
    """`other - alpha * input`."""
def sub(input: _t.Tensor | _t.Scalar, other: _t.Tensor | _t.Scalar, *, alpha: _t.Scalar = 1, out: _t.Outputs | None = None, stream: Stream | None = None) -> _t.Array:
    """`input - alpha * other`."""
def xlogy(input: _t.Tensor | _t.Scalar, other: _t.Tensor | _t.Scalar, *, out: _t.Outputs | None = None, stream: Stream | None = None) -> _t.Array:
    """`input * log(other)`, but 0 where `input` is 0 and `other` is not NaN."""
def dequant_rope_quant_kvcache(x: _t.Tensor, cos: _t.Tensor, sin: _t.Tensor, k_cache: _t.Tensor, v_cache: _t.Tensor, indices: _t.Tensor, scale_k: _t.Tensor, scale_v: _t.Tensor, size_splits: _t.Ints, *, offset_k: _t.Tensor | None = None, offset_v: _t.Tensor | None = None, weight_scale: _t.Tensor | None = None, activation_scale: _t.Tensor | None = None, quant_mode: _b.str = 'static', input_layout: _b.str = 'BSND', kv_output: _b.bool = False, cache_mode: _b.str = 'contiguous', out: _t.Outputs | None = None, stream: Stream | None = None) -> _t.Results:
    """Cuts `x` into query, key and value, turns the first two, and fills two INT8 caches.

    `x` is [B, S, H], or [B, H] for one token each, and `size_splits` cuts H. INT32 is first
    multiplied by `weight_scale`, of [H], and by any `activation_scale`, with one for each token.
    `cos` and `sin` are [B, S, 1, D] or [B, D], and pair the halves of a head.

    The caches are [B, positions, N, D]. They get `row * scale + offset`, rounded, from the
    positions `indices` on. The result is the query, [B, S, N, D] or [B, N, D], and with `kv_output`
    also the key and the value. `bias`, and other modes and layouts than the defaults, have no
    documented meaning and are refused."""
def gather_pa_kv_cache(key_cache: _t.Tensor, value_cache: _t.Tensor, block_tables: _t.Tensor, seq_lens: _t.Tensor, key: _t.Tensor, value: _t.Tensor, seq_offset: _t.Tensor | None = None, cache_mode: _b.str = 'Norm', is_seq_lens_cumsum: _b.bool = False, *, stream: Stream | None = None) -> _t.Results:
    """Copies sequences out of paged caches, one after another, into `key` and `value`.

    The layouts are those of `scatter_pa_cache`. `seq_lens` has each sequence's tokens, or with
    `is_seq_lens_cumsum` a 0 and then their running sums. A sequence starts with the block that
    holds its position `seq_offset`. Tokens that do not fit are left out, and rows that remain are
    left alone. A block that is out of range, or past the table, fails at synchronise."""
def kv_rms_norm_rope_cache(kv: _t.Tensor, gamma: _t.Tensor, cos: _t.Tensor, sin: _t.Tensor, index: _t.Tensor, k_cache: _t.Tensor, ckv_cache: _t.Tensor, *, k_rope_scale: _t.Tensor | None = None, c_kv_scale: _t.Tensor | None = None, v: _t.Tensor | None = None, epsilon: _b.float = 1e-05, cache_mode: _b.str = 'PA', is_output_kv: _b.bool = False, out: _t.Outputs | None = None, stream: Stream | None = None) -> _t.Results:
    """Fills the two caches of multi-head latent attention from `kv`, which is [B, N, S, D].

    The first elements of a row, as many as `gamma` has, are RMS-normalised into `ckv_cache`. The
    others go through `interleave_rope` into `k_cache`. With `v`, the whole row is normalised, its
    first elements are turned, and `ckv_cache` gets `v`. `is_output_kv` also gives both as results.

    The caches are [blocks, block_size, N, size]. An INT8 one gets `row * scale`, rounded.

    | `cache_mode` | `index` has | A block holds |
    |---|---|---|
    | PA, PA_BNSD | a slot for each token | rows |
    | PA_NZ | likewise | strips of 32 bytes, as [N * size / d, block_size, d] |
    | PA_BLK_BNSD, PA_BLK_NZ | a slot in each block that a sequence fills | rows; strips |

    Slots are as in `scatter_pa_cache`. The mode "Norm" and the offsets have no documented meaning,
    and are refused."""
def qkv_rms_norm_rope_cache(qkv: _t.Tensor, q_gamma: _t.Tensor, k_gamma: _t.Tensor, cos: _t.Tensor, sin: _t.Tensor, index: _t.Tensor, q_out: _t.Tensor, k_cache: _t.Tensor, v_cache: _t.Tensor, qkv_size: _t.Ints, head_nums: _t.Ints, *, k_scale: _t.Tensor | None = None, v_scale: _t.Tensor | None = None, k_offset: _t.Tensor | None = None, v_offset: _t.Tensor | None = None, epsilon: _b.float = 1e-06, cache_mode: _b.str = 'PA_NZ', out: _t.Outputs | None = None, stream: Stream | None = None) -> _t.Results:
    """Cuts `qkv` into heads, normalises and turns the query's and the key's, and fills the caches.

    `qkv_size` is [B, S, heads, D], `qkv` is [B * S, heads * D], and `head_nums` counts the heads of
    the query, the key and the value. `cos` and `sin` are [B * S, D], and pair the halves of a head.

    The query goes to `q_out`. The key and the value go to the slots `index`, as in
    `scatter_pa_cache`; an INT8 cache gets `row / scale + offset`, rounded. The results are all
    three before quantisation, and C may pass nulls for them."""
def quant_scatter(input: _t.Tensor, indices: _t.Tensor, updates: _t.Tensor, quant_scales: _t.Tensor, quant_zero_points: _t.Tensor | None = None, axis: _b.int = -2, quant_axis: _b.int = -1, reduction: _b.int = 1, round_mode: _b.str = 'rint', *, stream: Stream | None = None) -> _t.Results:
    """`scatter_update` of `updates / quant_scales + quant_zero_points`, rounded to INT8.

    The factors have one element, or one for each place on `quant_axis`, which must be the last.
    `reduction` must be 1, which replaces, and `round_mode` "rint"."""
def scatter_list(tensors: _t.Tensors, indices: _t.Tensor, updates: _t.Tensor, mask: _t.Tensor | None = None, reduce: _b.str = 'update', axis: _b.int = -2, *, stream: Stream | None = None) -> _t.Results:
    """`scatter_update` with a tensor for each sequence. Those where `mask` is 0 are left alone.

    `axis` must count from the end, and `reduce` be "update"."""
def scatter_pa_cache(key: _t.Tensor, key_cache: _t.Tensor, slot_mapping: _t.Tensor, cache_mode: _b.str | None = 'Norm', *, stream: Stream | None = None) -> _t.Results:
    """Stores each token of `key`, which is [T, N, D] or [T, N * D], in its slot of a paged cache.

    Slot s is row `s % block_size` of block `s // block_size`. A negative slot skips its token, and
    one past the cache fails at synchronise. If slots repeat, the last token stays.

    In mode "Norm" the cache is [blocks, block_size, N, D] or [blocks, block_size, N * D]. In mode
    "PA_NZ" it is [blocks, N * D / d, block_size, d] or [blocks, N, D / d, block_size, d], in a
    plain format. The tensors for compression are not supported, and must be null."""
def scatter_pa_kv_cache(key: _t.Tensor, value: _t.Tensor, key_cache: _t.Tensor, value_cache: _t.Tensor, slot_mapping: _t.Tensor, cache_mode: _b.str | None = 'Norm', scatter_mode: _b.str | None = 'None', *, stream: Stream | None = None) -> _t.Results:
    """`scatter_pa_cache` for the keys and the values.

    `scatter_mode` must be "None". `strides` and `offsets` belong to the other modes."""
def scatter_update(input: _t.Tensor, indices: _t.Tensor, updates: _t.Tensor, axis: _b.int = -2, *, stream: Stream | None = None) -> _t.Results:
    """Stores `updates[b]` in `input[b]`, from position `indices[b]` on along `axis`, in place.

    A run that does not fit fails at synchronise."""
def all_gather_matmul(x1: _t.Tensor, x2: _t.Tensor, group: _b.str, bias: _t.Tensor | None = None, x1_scale: _t.Tensor | None = None, x2_scale: _t.Tensor | None = None, dtype: _t.DType | None = None, *, out: _t.Outputs | None = None, stream: Stream | None = None) -> _t.Results:
    """The rows of all the ranks' x1, times this rank's x2, plus `bias`; and those rows.

    INT8 factors are multiplied as by `quant_matmul`, in FLOAT16 by default, and each rank's rows
    keep their own `x1_scale`."""
def all_to_all_grouped_matmul(gmm_x: _t.Tensor, gmm_weight: _t.Tensor, group: _b.str, ep_world_size: _b.int, send_counts: _t.Ints, recv_counts: _t.Ints, *, mm_x: _t.Tensor | None = None, mm_weight: _t.Tensor | None = None, trans_gmm_weight: _b.bool = False, trans_mm_weight: _b.bool = False, permute_out_flag: _b.bool = False, out: _t.Outputs | None = None, stream: Stream | None = None) -> _t.Results:
    """Exchanges the rows of `gmm_x`, sorts what came by expert, and multiplies it by their weights.

    Both lists count rows for each rank, and within that for each of the receiver's experts. A new
    list replans. `mm_y` is `mm_x @ mm_weight`, and `permute_out_flag` returns the sorted rows."""
def all_to_all_matmul(x1: _t.Tensor, x2: _t.Tensor, group: _b.str, bias: _t.Tensor | None = None, *, all2all_axes: _t.Ints | None = None, transpose_x1: _b.bool = False, transpose_x2: _b.bool = False, out: _t.Outputs | None = None, stream: Stream | None = None) -> _t.Results:
    """This rank's share of the rows of each x1, side by side, times x2, plus `bias`; and those.

    `all2all_axes` can only be [-2, -1], and the transposes false."""
def distribute_barrier(x_ref: _t.Tensor, group: _b.str, world_size: _b.int, *, stream: Stream | None = None) -> _t.Results:
    """Ends when all the ranks have reached it. `x_ref` is left as it is."""
def matmul_all_reduce(x1: _t.Tensor, x2: _t.Tensor, group: _b.str, bias: _t.Tensor | None = None, x3: _t.Tensor | None = None, reduce_op: _b.str = 'sum', *, out: _t.Outputs | None = None, stream: Stream | None = None) -> _t.Array:
    """The sum over the ranks of `x1 @ x2 + bias + x3`, rounded once. Each gets the same bits.

    `group` is the name of a communicator: see [Collectives](collectives.md#fused-collectives)."""
def matmul_all_to_all(x1: _t.Tensor, x2: _t.Tensor, group: _b.str, bias: _t.Tensor | None = None, *, all2all_axes: _t.Ints | None = None, transpose_x1: _b.bool = False, transpose_x2: _b.bool = False, out: _t.Outputs | None = None, stream: Stream | None = None) -> _t.Array:
    """This rank's share of the columns of each rank's `x1 @ x2 + bias`, one below the other.

    `all2all_axes` can only be [-1, -2], and the transposes false."""
def matmul_reduce_scatter(x1: _t.Tensor, x2: _t.Tensor, group: _b.str, bias: _t.Tensor | None = None, x1_scale: _t.Tensor | None = None, x2_scale: _t.Tensor | None = None, reduce_op: _b.str = 'sum', dtype: _t.DType | None = None, *, out: _t.Outputs | None = None, stream: Stream | None = None) -> _t.Array:
    """This rank's equal share of the rows of `matmul_all_reduce`, or of its quantised form."""
def moe_distribute_combine(expand_x: _t.Tensor, expert_ids: _t.Tensor, expand_idx: _t.Tensor, ep_send_counts: _t.Tensor, expert_scales: _t.Tensor, group: _b.str, ep_world_size: _b.int, ep_rank_id: _b.int, moe_expert_num: _b.int, *, x_active_mask: _t.Tensor | None = None, shared_expert_x: _t.Tensor | None = None, tp_world_size: _b.int = 0, out: _t.Outputs | None = None, stream: Stream | None = None) -> _t.Array:
    """Returns the rows of `moe_distribute_dispatch`, and sums each token's by `expert_scales`.

    It takes that call's `expand_idx` and `ep_recv_counts`, and adds `shared_expert_x` (tokens, H).
    The C forms have no need of `tp_send_counts`, `expand_scales` and `global_bs`."""
def moe_distribute_combine_add_rms_norm(expand_x: _t.Tensor, expert_ids: _t.Tensor, expand_idx: _t.Tensor, ep_send_counts: _t.Tensor, expert_scales: _t.Tensor, residual_x: _t.Tensor, gamma: _t.Tensor, group: _b.str, ep_world_size: _b.int, ep_rank_id: _b.int, moe_expert_num: _b.int, *, x_active_mask: _t.Tensor | None = None, shared_expert_x: _t.Tensor | None = None, tp_world_size: _b.int = 0, norm_eps: _b.float = 1e-06, out: _t.Outputs | None = None, stream: Stream | None = None) -> _t.Results:
    """`add_rms_norm` of `moe_distribute_combine` and of `residual_x` (tokens, 1, H)."""
def moe_distribute_dispatch(x: _t.Tensor, expert_ids: _t.Tensor, group: _b.str, ep_world_size: _b.int, ep_rank_id: _b.int, moe_expert_num: _b.int, *, scales: _t.Tensor | None = None, x_active_mask: _t.Tensor | None = None, expert_scales: _t.Tensor | None = None, tp_world_size: _b.int = 0, quant_mode: _b.int = 0, global_bs: _b.int = 0, expert_token_nums_type: _b.int = 1, assists: _b.bool = False, out: _t.Outputs | None = None, stream: Stream | None = None) -> _t.Results:
    """Sends a copy of each token to the rank of each of its experts (tokens, k).

    Each rank has an equal run of the experts. `expand_x` has what came, sorted by expert and then
    by rank, and zeros up to `global_bs * min(k, experts of a rank)` rows. By default `global_bs`
    is the ranks times this one's tokens. `x_active_mask` leaves out tokens, or single choices.
    `quant_mode` 2 applies `dynamic_quant` first, with any `scales` (experts, H) to smooth.

    `expand_idx` numbers each choice among this rank's for its expert. `expert_token_nums` counts
    the rows of each expert, or for type 0 has their running sums. `ep_recv_counts` has the running
    sums by expert and rank, and `expand_scales` each row's entry of `expert_scales`. `assists` pads
    `expand_idx` with zeros, as the later C forms need. `tp_world_size` is 0 or 1, and there are no
    `tp_recv_counts`."""
def quant_matmul_all_reduce(x1: _t.Tensor, x2: _t.Tensor, x2_scale: _t.Tensor, group: _b.str, x1_scale: _t.Tensor | None = None, bias: _t.Tensor | None = None, x3: _t.Tensor | None = None, reduce_op: _b.str = 'sum', dtype: _t.DType | None = None, *, out: _t.Outputs | None = None, stream: Stream | None = None) -> _t.Array:
    """`matmul_all_reduce` of a `quant_matmul`, in FLOAT16 by default. It sends float32."""
def quant_matmul_all_to_all(x1: _t.Tensor, x2: _t.Tensor, x1_scale: _t.Tensor, x2_scale: _t.Tensor, group: _b.str, dtype: _t.DType | None = None, *, all2all_axes: _t.Ints | None = None, x1_quant_mode: _b.int = 3, x2_quant_mode: _b.int = 2, transpose_x1: _b.bool = False, transpose_x2: _b.bool = False, out: _t.Outputs | None = None, stream: Stream | None = None) -> _t.Array:
    """`matmul_all_to_all` of a `quant_matmul`, in FLOAT by default.

    The modes can only be those for tokens and for channels."""
def weight_quant_matmul_all_reduce(x1: _t.Tensor, x2: _t.Tensor, antiquant_scale: _t.Tensor, group: _b.str, antiquant_offset: _t.Tensor | None = None, bias: _t.Tensor | None = None, x3: _t.Tensor | None = None, antiquant_group_size: _b.int = 0, reduce_op: _b.str = 'sum', *, out: _t.Outputs | None = None, stream: Stream | None = None) -> _t.Array:
    """`matmul_all_reduce` of a `weight_quant_batch_matmul_v2`."""
def eq(input: _t.Tensor, other: _t.Tensor | _t.Scalar, *, out: _t.Outputs | None = None, stream: Stream | None = None) -> _t.Array:
    """`input == other`."""
def equal(input: _t.Tensor, other: _t.Tensor, *, out: _t.Outputs | None = None, stream: Stream | None = None) -> _t.Array:
    """Whether the shapes and all the elements are equal. The answer has shape (1,)."""
def ge(input: _t.Tensor, other: _t.Tensor | _t.Scalar, *, out: _t.Outputs | None = None, stream: Stream | None = None) -> _t.Array:
    """`input >= other`."""
def gt(input: _t.Tensor, other: _t.Tensor | _t.Scalar, *, out: _t.Outputs | None = None, stream: Stream | None = None) -> _t.Array:
    """`input > other`."""
def isclose(input: _t.Tensor, other: _t.Tensor, rtol: _b.float = 1e-05, atol: _b.float = 1e-08, equal_nan: _b.bool = False, *, out: _t.Outputs | None = None, stream: Stream | None = None) -> _t.Array:
    """Whether the two are equal, or at most `atol + rtol * abs(other)` apart."""
def isfinite(input: _t.Tensor, *, out: _t.Outputs | None = None, stream: Stream | None = None) -> _t.Array:
    """Whether it is neither infinite nor NaN."""
def isin(elements: _t.Tensor | _t.Scalar, test_elements: _t.Tensor | _t.Scalar, *, assume_unique: _b.bool = False, invert: _b.bool = False, out: _t.Outputs | None = None, stream: Stream | None = None) -> _t.Array:
    """Whether each element is among `test_elements`. The hint `assume_unique` saves nothing."""
def isneginf(input: _t.Tensor, *, out: _t.Outputs | None = None, stream: Stream | None = None) -> _t.Array:
    """Whether it is negative infinity."""
def isposinf(input: _t.Tensor, *, out: _t.Outputs | None = None, stream: Stream | None = None) -> _t.Array:
    """Whether it is positive infinity."""
def le(input: _t.Tensor, other: _t.Tensor | _t.Scalar, *, out: _t.Outputs | None = None, stream: Stream | None = None) -> _t.Array:
    """`input <= other`."""
def logical_and(input: _t.Tensor, other: _t.Tensor, *, out: _t.Outputs | None = None, stream: Stream | None = None) -> _t.Array:
    """Whether both are not zero."""
def logical_not(input: _t.Tensor, *, out: _t.Outputs | None = None, stream: Stream | None = None) -> _t.Array:
    """Whether it is zero."""
def logical_or(input: _t.Tensor, other: _t.Tensor, *, out: _t.Outputs | None = None, stream: Stream | None = None) -> _t.Array:
    """Whether either is not zero."""
def logical_xor(input: _t.Tensor, other: _t.Tensor, *, out: _t.Outputs | None = None, stream: Stream | None = None) -> _t.Array:
    """Whether just one is not zero."""
def lt(input: _t.Tensor, other: _t.Tensor | _t.Scalar, *, out: _t.Outputs | None = None, stream: Stream | None = None) -> _t.Array:
    """`input < other`."""
def ne(input: _t.Tensor, other: _t.Tensor | _t.Scalar, *, out: _t.Outputs | None = None, stream: Stream | None = None) -> _t.Array:
    """`input != other`."""
def asymmetric_convolution(input: _t.Tensor, weight: _t.Tensor, stride: _t.Ints, padding: _t.Ints, padding_after: _t.Ints, dilation: _t.Ints = (1,), transposed: _b.bool = False, groups: _b.int = 1, *, cube_math_type: _b.int = 0, out: _t.Outputs | None = None, stream: Stream | None = None) -> _t.Array:
    """`convolution` without a bias, with `padding` before each axis and `padding_after` after it.

    The latter may be negative: it then crops the input, or lengthens the output of a transpose."""
def asymmetric_convolution_backward(grad_output: _t.Tensor, input: _t.Tensor, weight: _t.Tensor, stride: _t.Ints, padding: _t.Ints, padding_after: _t.Ints, dilation: _t.Ints = (1,), transposed: _b.bool = False, groups: _b.int = 1, output_mask: _t.Bools = (True, True), *, cube_math_type: _b.int = 0, out: _t.Outputs | None = None, stream: Stream | None = None) -> _t.Results:
    """The gradients of `asymmetric_convolution` that `output_mask` asks for."""
def conv1d(input: _t.Tensor, weight: _t.Tensor, bias: _t.Tensor | None = None, stride: _t.Ints = (1,), padding: _t.Ints | _t.Text = (0,), dilation: _t.Ints = (1,), groups: _b.int = 1, *, out: _t.Outputs | None = None, stream: Stream | None = None) -> _t.Array:
    """Cross-correlation, as `convolution`. The padding may also be "same" or "valid"."""
def conv2d(input: _t.Tensor, weight: _t.Tensor, bias: _t.Tensor | None = None, stride: _t.Ints = (1,), padding: _t.Ints | _t.Text = (0,), dilation: _t.Ints = (1,), groups: _b.int = 1, *, out: _t.Outputs | None = None, stream: Stream | None = None) -> _t.Array:
    """Cross-correlation, as `convolution`. The padding may also be "same" or "valid"."""
def conv3d(input: _t.Tensor, weight: _t.Tensor, bias: _t.Tensor | None = None, stride: _t.Ints = (1,), padding: _t.Ints | _t.Text = (0,), dilation: _t.Ints = (1,), groups: _b.int = 1, *, out: _t.Outputs | None = None, stream: Stream | None = None) -> _t.Array:
    """Cross-correlation, as `convolution`. The padding may also be "same" or "valid"."""
def conv_tbc(input: _t.Tensor, weight: _t.Tensor, bias: _t.Tensor, pad: _b.int = 0, *, cube_math_type: _b.int = 0, out: _t.Outputs | None = None, stream: Stream | None = None) -> _t.Array:
    """Cross-correlation over time, with `pad` zeros at both ends.

    input is (T, B, Cin), weight (K, Cin, Cout), bias (Cout) and the output (T + 2 pad - K + 1, B,
    Cout). The bias may have either dtype; the others agree. Formats: ND and NCL.

    cubeMathType 0 keeps full accuracy. 1 to 4 allow Winograd's method for K = 3: its error is
    below 1e-3 of the outputs' size, and a NaN or an infinity can reach neighbouring outputs."""
def conv_tbc_backward(grad_output: _t.Tensor, input: _t.Tensor, weight: _t.Tensor, bias: _t.Tensor, pad: _b.int = 0, *, cube_math_type: _b.int = 0, out: _t.Outputs | None = None, stream: Stream | None = None) -> _t.Results:
    """The gradients of `conv_tbc`, each with the shape and dtype of its tensor."""
def conv_transpose1d(input: _t.Tensor, weight: _t.Tensor, bias: _t.Tensor | None = None, stride: _t.Ints = (1,), padding: _t.Ints = (0,), output_padding: _t.Ints = (0,), groups: _b.int = 1, dilation: _t.Ints = (1,), *, out: _t.Outputs | None = None, stream: Stream | None = None) -> _t.Array:
    """A transposed convolution, as `convolution`."""
def conv_transpose2d(input: _t.Tensor, weight: _t.Tensor, bias: _t.Tensor | None = None, stride: _t.Ints = (1,), padding: _t.Ints = (0,), output_padding: _t.Ints = (0,), groups: _b.int = 1, dilation: _t.Ints = (1,), *, out: _t.Outputs | None = None, stream: Stream | None = None) -> _t.Array:
    """A transposed convolution, as `convolution`."""
def conv_transpose3d(input: _t.Tensor, weight: _t.Tensor, bias: _t.Tensor | None = None, stride: _t.Ints = (1,), padding: _t.Ints = (0,), output_padding: _t.Ints = (0,), groups: _b.int = 1, dilation: _t.Ints = (1,), *, out: _t.Outputs | None = None, stream: Stream | None = None) -> _t.Array:
    """A transposed convolution, as `convolution`."""
def convolution(input: _t.Tensor, weight: _t.Tensor, bias: _t.Tensor | None, stride: _t.Ints, padding: _t.Ints, dilation: _t.Ints, transposed: _b.bool, output_padding: _t.Ints, groups: _b.int, *, cube_math_type: _b.int = 0, out: _t.Outputs | None = None, stream: Stream | None = None) -> _t.Array:
    """Cross-correlation of (N, C, ...) over one to three axes, or its transpose.

    The input and the weight have one dtype, or mix 16 and 32-bit floats and give float32. The bias
    has any float dtype. `output_padding` has a meaning only for the transpose. Strides, padding and
    dilation are below 2^31, and may cut the filter of a transpose into 1024 phases at most, which
    only a dilated one can reach.

    cubeMathType 0 keeps full accuracy. 1 to 4 allow Winograd's method along axes with 3 taps:
    its error is below 1e-3 of the outputs' size, and a NaN or an infinity can reach neighbours."""
def convolution_backward(grad_output: _t.Tensor, input: _t.Tensor, weight: _t.Tensor, bias_sizes: _t.Ints | None, stride: _t.Ints, padding: _t.Ints, dilation: _t.Ints, transposed: _b.bool, output_padding: _t.Ints, groups: _b.int, output_mask: _t.Bools = (True, True, True), *, cube_math_type: _b.int = 0, out: _t.Outputs | None = None, stream: Stream | None = None) -> _t.Results:
    """The gradients of `convolution` that `output_mask` asks for. The others are not written."""
def arange(start: _t.Scalar, end: _t.Scalar | None = None, step: _t.Scalar = 1, *, dtype: _t.DType | None = None, out: _t.Outputs | None = None, stream: Stream | None = None) -> _t.Array:
    """The numbers from `start` up to but not including `end`. A lone argument is the end."""
def eye(n: _b.int, m: _b.int | None = None, *, dtype: _t.DType | None = None, out: _t.Outputs | None = None, stream: Stream | None = None) -> _t.Array:
    """Ones on the diagonal. Without `dtype` it has that of the output, or float32."""
def fill(input: _t.Tensor, value: _t.Tensor | _t.Scalar, *, out: _t.Outputs | None = None, stream: Stream | None = None) -> _t.Array:
    """A number or a 0-d tensor, in the shape and dtype of `input`."""
def fill_diagonal(input: _t.Tensor, fill_value: _t.Scalar, wrap: _b.bool = False, *, out: _t.Outputs | None = None, stream: Stream | None = None) -> _t.Array:
    """`input` with a number on its main diagonal, as from `Tensor.fill_diagonal_`."""
def linspace(start: _t.Scalar, end: _t.Scalar, steps: _b.int, *, dtype: _t.DType | None = None, out: _t.Outputs | None = None, stream: Stream | None = None) -> _t.Array:
    """`steps` numbers from `start` to `end`, computed in float64."""
def logspace(start: _t.Scalar, end: _t.Scalar, steps: _b.int, base: _b.float = 10.0, *, dtype: _t.DType | None = None, out: _t.Outputs | None = None, stream: Stream | None = None) -> _t.Array:
    """`base` to the powers that `linspace` gives."""
def ones_like(input: _t.Tensor, *, out: _t.Outputs | None = None, stream: Stream | None = None) -> _t.Array:
    """Ones."""
def zeros_like(input: _t.Tensor, *, out: _t.Outputs | None = None, stream: Stream | None = None) -> _t.Array:
    """Zeros."""
def batched_nms(boxes: _t.Tensor, scores: _t.Tensor, max_boxes: _b.int, iou_threshold: _b.float, score_threshold: _b.float = ..., *, out: _t.Outputs | None = None, stream: Stream | None = None) -> _t.Array:
    """Non-maximum suppression of (B, N, 4) boxes, for each class of the (B, C, N) scores.

    It gives (B, C, max_boxes) numbers of boxes, from the best score down, and then -1. Only scores
    above `score_threshold` take part, and the first of equal ones wins. See `nms_mask`."""
def box_decode(anchors: _t.Tensor, deltas: _t.Tensor, max_shape: _t.Floats, means: _t.Floats = (0.0, 0.0, 0.0, 0.0), stds: _t.Floats = (1.0, 1.0, 1.0, 1.0), ratio_clip: _b.float = 0.016, *, out: _t.Outputs | None = None, stream: Stream | None = None) -> _t.Array:
    """The inverse of `box_encode`, with coordinates clipped from 0 to `max_shape`, (height, width).

    A side grows or shrinks by at most the factor `ratio_clip`."""
def box_encode(anchors: _t.Tensor, boxes: _t.Tensor, means: _t.Floats = (0.0, 0.0, 0.0, 0.0), stds: _t.Floats = (1.0, 1.0, 1.0, 1.0), *, out: _t.Outputs | None = None, stream: Stream | None = None) -> _t.Array:
    """The deltas that lead from each anchor to its box, less `means` and over `stds`.

    They are the shifts of the centre in units of the anchor's width and height, then the
    logarithms of the ratios of the widths and of the heights. A width is x2 - x1 + 1."""
def box_iou(boxes1: _t.Tensor, boxes2: _t.Tensor, *, inclusive: _b.bool = False, over_first: _b.bool = False, out: _t.Outputs | None = None, stream: Stream | None = None) -> _t.Array:
    """The intersection over the union, for each pair of (N, 4) and (M, 4) boxes, as (N, M).

    With `inclusive` a box holds its last pixel, so its width is x2 - x1 + 1. `over_first` divides
    by the area of the box from `boxes1`. A box without area gives 0."""
def crop_and_resize(input: _t.Tensor, boxes: _t.Tensor, box_index: _t.Tensor, crop_size: _t.Ints, method: str | int = 'bilinear', extrapolation_value: _b.float = 0.0, *, out: _t.Outputs | None = None, stream: Stream | None = None) -> _t.Array:
    """Resizes (K, 4) boxes of (N, H, W, C) images to (K, *crop_size, C), in float32.

    A box is (y1, x1, y2, x2), from 0 to 1, in image `box_index`; one out of range is a fault.
    With 'bilinear' (0) and 'nearest' (1) its corners are samples, and samples outside the image
    give `extrapolation_value`. 'bilinear_v2' (2) cuts at whole pixels, resizes between the pixels'
    centres, and repeats the image's edge."""
def nms_mask(boxes: _t.Tensor, iou_threshold: _b.float, *, out: _t.Outputs | None = None, stream: Stream | None = None) -> _t.Array:
    """Non-maximum suppression of (N, 4) boxes that are sorted from the best to the worst.

    It is true for each box whose `box_iou` with no earlier kept box is above the threshold."""
def padded_iou(bboxes: _t.Tensor, gtboxes: _t.Tensor, mode: _b.str = 'iou', eps: _b.float = 0.01, aligned: _b.bool = False, *, out: _t.Outputs | None = None, stream: Stream | None = None) -> _t.Array:
    """`box_iou` as an NPU has it: `eps` is added to the boxes' sides, but not to those they share.

    The `mode` "iof" divides by the area of the box from `gtboxes`. `aligned` is refused: the shape
    of its result is not documented."""
def roi_align(input: _t.Tensor, boxes: _t.Tensor, output_size: _t.Ints, spatial_scale: _b.float = 1.0, sampling_ratio: _b.int = -1, aligned: _b.bool = False, *, inclusive: _b.bool = False, round_down: _b.bool = False, out: _t.Outputs | None = None, stream: Stream | None = None) -> _t.Array:
    """Pools (K, 5) boxes of (N, C, H, W) images to (K, C, *output_size), by bilinear samples.

    A box is (image, x1, y1, x2, y2); an image out of range is a fault. Each output averages
    `sampling_ratio` samples along each axis, at most 1024. If that is not positive, it takes one to
    a pixel, rounded up, or with `round_down` down to at least 1. `aligned` moves the scaled box
    back by half a pixel, and `inclusive` adds 1 to x2 and y2 before scaling. With neither, a box
    is at least one pixel wide and high."""
def roi_align_backward(grad_output: _t.Tensor, boxes: _t.Tensor, input_size: _t.Ints, spatial_scale: _b.float, sampling_ratio: _b.int, aligned: _b.bool, inclusive: _b.bool, round_down: _b.bool, *, out: _t.Outputs | None = None, stream: Stream | None = None) -> _t.Array:
    """The gradient of `roi_align` for its images."""
def roi_pool(input: _t.Tensor, boxes: _t.Tensor, output_size: _t.Ints, spatial_scale: _b.float = 1.0, *, out: _t.Outputs | None = None, stream: Stream | None = None) -> _t.Array:
    """As `roi_align`, but each output is the greatest of the whole pixels that its cell touches.

    The scaled corners are rounded, and a box holds both. A cell outside the image gives 0."""
def einsum(equation: _b.str, operands: _t.Tensors, *, out: _t.Outputs | None = None, stream: Stream | None = None) -> _t.Array:
    """Sums products of the operands, in Einstein's notation. They come as one list.

    They have one dtype, or mix 16 and 32-bit floats and give float32.
    Pairs are contracted in a greedy order: floats as matrix products, and other dtypes as
    reductions. There may be 64 operands, and a partial result may have 8 axes longer than 1."""
def grouped_matmul(x: _t.Tensors, weight: _t.Tensors, bias: _t.Tensors | None = None, scale: _t.Tensors | None = None, offset: _t.Tensors | None = None, antiquant_scale: _t.Tensors | None = None, antiquant_offset: _t.Tensors | None = None, per_token_scale: _t.Tensors | None = None, group_list: _t.Tensor | None = None, split_item: _b.int = 0, group_type: _b.int = -1, group_list_type: _b.int = 0, tuning_config: _t.Ints | None = None, output_dtype: _t.DType | None = None, *, out: _t.Outputs | None = None, stream: Stream | None = None) -> _b.tuple[_t.Array, ...]:
    """A product for each group. All but `group_list` are lists, and so is the result.

    With `group_type` 0, `group_list` cuts the rows of one x (M, K) into groups, as running sums, or
    for `group_list_type` 1 as counts. It is read at launch, and rows of no group give zeros. The
    weights and each of their factors are one tensor with a first axis for the groups, or a tensor
    for each. With `group_type` 2 the list cuts K, of x and of one weight (K, N), and the result is
    (groups, M, N). Both need a `split_item` of 2 or 3, which asks for one output. Without the list,
    each x has its own weight, and a `split_item` of 0 or 1 gives each its own output.

    | x | weight | Result |
    |---|---|---|
    | float | the same | `x @ weight + bias` |
    | float | INT8, 4 bits | `x @ ((weight + antiquant_offset) * antiquant_scale) + bias` |
    | INT8 | INT8 | `(x @ weight + bias) * scale * per_token_scale`; a float bias is added last |
    | INT8 | 4 bits | `((x - 8) @ (weight * scale) + bias + x.sum(1) * offset) * per_token_scale` |

    4-bit weights are packed as for `weight_quant_batch_matmul_v2`, and any may be in FRACTAL_NZ.
    A factor of quantised weights may have a row for each equal part of K, unless x and weight are
    both INT8. A scale may be the words of `trans_quant_param`. The output of INT8 factors is INT32
    without a scale; with one it is a float, or INT8, rounded and clamped. By default it has the
    scale's dtype, or INT8 for such words. `tuning_config` is a hint that changes nothing."""
def grouped_matmul_add(x: _t.Tensor, weight: _t.Tensor, group_list: _t.Tensor, y: _t.Tensor, transpose_x: _b.bool = True, transpose_weight: _b.bool = False, group_type: _b.int = 2, group_list_type: _b.int = 0, *, stream: Stream | None = None) -> _t.Results:
    """Adds `x[group].T @ weight[group]` to each matrix of y, as the gradient of experts needs.

    `group_list` cuts the rows of x (K, M) and of weight (K, N). y is (groups, M, N) or
    (groups * M, N). The other settings must have their defaults, except `group_list_type`."""
def grouped_matmul_finalize_routing(x: _t.Tensor, weight: _t.Tensor, group_list: _t.Tensor, scale: _t.Tensor, logit: _t.Tensor, row_index: _t.Tensor, *, bias: _t.Tensor | None = None, offset: _t.Tensor | None = None, pertoken_scale: _t.Tensor | None = None, shared_input: _t.Tensor | None = None, shared_input_weight: _b.float = 1.0, shared_input_offset: _b.int = 0, output_bs: _b.int = 0, group_list_type: _b.int = 1, out: _t.Outputs | None = None, stream: Stream | None = None) -> _t.Array:
    """Adds each row of a `grouped_matmul`, times its `logit`, to the row that `row_index` gives.

    x is INT8, and only 4-bit weights take `bias` and `offset`. The result is float32, with
    `output_bs` rows, or as many as x. `shared_input` times its weight is added to those from
    `shared_input_offset` on. Rows of no group add nothing, whatever their index."""
def grouped_matmul_swiglu_quant(x: _t.Tensor, weight: _t.Tensors, weight_scale: _t.Tensors, x_scale: _t.Tensor, group_list: _t.Tensor, weight_assist_matrix: _t.Tensors | None = None, dequant_mode: _b.int = 0, group_list_type: _b.int = 0, tuning_config: _t.Ints | None = None, *, out: _t.Outputs | None = None, stream: Stream | None = None) -> _t.Results:
    """`dynamic_quant(silu(left) * right)`, for the halves of the rows of a `grouped_matmul`.

    x is INT8. The weights are INT8, or have 4 bits and `weight_assist_matrix` as their bias. Their
    scales are for columns, or with `dequant_mode` 1 for parts of K too. Nothing is rounded to 16
    bits, and rows of no group get zeros. A plain weight of rank 5 is the storage of FRACTAL_NZ.
    `tuning_config` is a hint that changes nothing."""
def moe_compute_expert_tokens(sorted_experts: _t.Tensor, num_experts: _b.int, *, out: _t.Outputs | None = None, stream: Stream | None = None) -> _t.Array:
    """For each expert, how many entries of a sorted vector are that one or less."""
def moe_finalize_routing(expanded_x: _t.Tensor, expanded_row_idx: _t.Tensor, x1: _t.Tensor | None = None, x2: _t.Tensor | None = None, bias: _t.Tensor | None = None, scales: _t.Tensor | None = None, expert_idx: _t.Tensor | None = None, drop_pad_mode: _b.int = 0, k: _b.int = 1, *, out: _t.Outputs | None = None, stream: Stream | None = None) -> _t.Array:
    """For each token, `x1 + x2 + sum(scales * (row + bias[expert_idx]))` over its k choices.

    `scales` and `expert_idx` are (tokens, k), and the first decides k. `expanded_row_idx` has the
    row of `expanded_x` for each choice, or -1 for zeros. With a `drop_pad_mode` of 0 or 1 it is
    (k, tokens), flattened, as `moe_init_routing` gives it. With 2 or 3 it is (tokens, k), as the
    later versions give it. In modes 1 and 3, `expanded_x` is (experts, capacity, H)."""
def moe_gating_top_k(x: _t.Tensor, k: _b.int, bias: _t.Tensor | None = None, k_group: _b.int = 1, group_count: _b.int = 1, group_select_mode: _b.int = 0, norm_type: _b.int = 0, out_flag: _b.bool = False, routed_scaling_factor: _b.float = 1.0, eps: _b.float = 1e-20, *, out: _t.Outputs | None = None, stream: Stream | None = None) -> _t.Results:
    """Each row's `k` best experts within its `k_group` best groups, and their weights.

    The scores are the softmax of x, or for `norm_type` 1 its sigmoid; `out_flag` returns them too.
    Experts rank by score plus `bias`, and the first wins a tie. A group ranks by its best expert,
    or for `group_select_mode` 1 by the sum of its best two. The weights are the chosen scores times
    `routed_scaling_factor`. Those of a sigmoid are first divided by their sum plus `eps`."""
def moe_gating_top_k_backward(x_norm: _t.Tensor, grad_y: _t.Tensor, expert_idx: _t.Tensor, norm_type: _b.int = 0, routed_scaling_factor: _b.float = 1.0, eps: _b.float = 1e-20, *, out: _t.Outputs | None = None, stream: Stream | None = None) -> _t.Array:
    """The gradient of `moe_gating_top_k` for x, from its scores. It has the dtype of `grad_y`."""
def moe_gating_top_k_softmax(x: _t.Tensor, finished: _t.Tensor | None = None, k: _b.int = 1, *, out: _t.Outputs | None = None, stream: Stream | None = None) -> _t.Results:
    """`moe_gating_top_k_softmax_v2`, with the `row_idx` that `moe_init_routing` takes.

    That is `j * tokens + token` for a token's jth expert."""
def moe_gating_top_k_softmax_v2(x: _t.Tensor, finished: _t.Tensor | None = None, k: _b.int = 1, renorm: _b.int = 0, output_softmax: _b.bool = False, *, out: _t.Outputs | None = None, stream: Stream | None = None) -> _t.Results:
    """The `k` greatest entries of each row's softmax, and their experts. The first wins a tie.

    With `renorm` 1, the softmax is that of the `k` greatest entries. Otherwise `output_softmax`
    adds all of it, in float32. In a row that is `finished`, each expert is the number of experts."""
def moe_init_routing(x: _t.Tensor, row_idx: _t.Tensor, expert_idx: _t.Tensor, active_num: _b.int, *, out: _t.Outputs | None = None, stream: Stream | None = None) -> _t.Results:
    """Sorts the entries of `expert_idx` (tokens, k) stably, and gives each a row of x.

    `row_idx` numbers the entries, and an entry takes row `row_idx % tokens`. The results are the
    first `active_num * k` of those rows, the place of each number, and the sorted experts."""
def moe_init_routing_quant_v2(x: _t.Tensor, expert_idx: _t.Tensor, scale: _t.Tensor | None = None, offset: _t.Tensor | None = None, *, expert_num: _b.int, active_num: _b.int = 0, expert_capacity: _b.int = 0, drop_pad_mode: _b.int = 0, expert_tokens_count_or_cumsum_flag: _b.int = 0, expert_tokens_before_capacity_flag: _b.bool = False, quant_mode: _b.int = 1, out: _t.Outputs | None = None, stream: Stream | None = None) -> _t.Results:
    """`moe_init_routing_v2`, with the quantisation of `moe_init_routing_v3`."""
def moe_init_routing_v2(x: _t.Tensor, expert_idx: _t.Tensor, *, expert_num: _b.int, active_num: _b.int = 0, expert_capacity: _b.int = 0, drop_pad_mode: _b.int = 0, expert_tokens_count_or_cumsum_flag: _b.int = 0, expert_tokens_before_capacity_flag: _b.bool = False, out: _t.Outputs | None = None, stream: Stream | None = None) -> _t.Results:
    """`moe_init_routing_v3` for all the experts, with counts in INT32.

    Without a capacity, a count flag of 1 adds their running sums, and 2 the counts. With one, the
    other flag adds the counts before it."""
def moe_init_routing_v3(x: _t.Tensor, expert_idx: _t.Tensor, scale: _t.Tensor | None = None, offset: _t.Tensor | None = None, *, active_num: _b.int = -1, expert_capacity: _b.int = -1, expert_num: _b.int = -1, drop_pad_mode: _b.int = 0, expert_tokens_num_type: _b.int = 0, expert_tokens_num_flag: _b.bool = False, quant_mode: _b.int = -1, active_expert_range: _t.Ints | None = None, row_idx_type: _b.int = 0, out: _t.Outputs | None = None, stream: Stream | None = None) -> _t.Results:
    """A row of x for each entry of `expert_idx` (tokens, k), sorted stably by expert.

    Entries outside `active_expert_range`, by default 0 to `expert_num`, are dropped, and the rows
    that remain are zeros. A positive `active_num` limits the rows. With `drop_pad_mode` 1 they are
    (expert_num, expert_capacity, H), and an expert drops what it has no room for.

    `expanded_row_idx` has the row of each entry, in row-major order, or -1. For `row_idx_type` 1
    it has the entry of each row. `expert_tokens_num_flag` adds the tokens of the experts in the
    range. Its type is 0 for running sums, 1 for counts, and 2 for pairs of an expert and a count
    that is not 0, followed by zeros. With a capacity, types 0 and 1 give the counts before it.

    | `quant_mode` | Rows | `expanded_scale` |
    |---|---|---|
    | -1 | as they are | the token's entry of `scale`, if that is set |
    | 0 | INT8, from `x * scale + offset` for two numbers | none |
    | 1 | INT8, from x times any `scale` (1 or experts, H), as `dynamic_quant` does | theirs |"""
def moe_token_permute(tokens: _t.Tensor, indices: _t.Tensor, num_out_tokens: _b.int = 0, padded_mode: _b.bool = False, *, out: _t.Outputs | None = None, stream: Stream | None = None) -> _t.Results:
    """A copy of a token for each of its experts, sorted stably by expert, and each copy's row.

    `indices` is (tokens,) or (tokens, k). A positive `num_out_tokens` keeps so many rows, and a
    negative one drops so many. `padded_mode` is refused."""
def moe_token_permute_grad(grad: _t.Tensor, sorted_indices: _t.Tensor, num_topk: _b.int, padded_mode: _b.bool = False, *, out: _t.Outputs | None = None, stream: Stream | None = None) -> _t.Array:
    """The gradient of `moe_token_permute`: the sum of each token's rows."""
def moe_token_permute_with_routing_map(tokens: _t.Tensor, routing_map: _t.Tensor, probs: _t.Tensor | None = None, *, num_out_tokens: _b.int, drop_and_pad: _b.bool = False, out: _t.Outputs | None = None, stream: Stream | None = None) -> _t.Results:
    """A copy of a token, and of its entry of `probs`, for each flag, sorted stably by expert.

    Each token must have `num_out_tokens // tokens` flags, and `sorted_indices` has their rows.
    With `drop_and_pad`, each expert has `num_out_tokens // experts` rows: its first tokens, and
    then others. `sorted_indices` then has the token of each row."""
def moe_token_permute_with_routing_map_grad(grad: _t.Tensor, probs_grad: _t.Tensor | None, sorted_indices: _t.Tensor, routing_map: _t.Tensor | None, experts_num: _b.int, tokens_num: _b.int, drop_and_pad: _b.bool = False, *, out: _t.Outputs | None = None, stream: Stream | None = None) -> _t.Results:
    """The gradients of `moe_token_permute_with_routing_map`."""
def moe_token_unpermute(permuted_tokens: _t.Tensor, sorted_indices: _t.Tensor, probs: _t.Tensor | None = None, padded_mode: _b.bool = False, restore_shape: _t.Ints | None = None, *, out: _t.Outputs | None = None, stream: Stream | None = None) -> _t.Array:
    """The rows that `sorted_indices` lists. With `probs` (tokens, k), their sums by those weights.

    An entry of -1, or of a row that `num_out_tokens` dropped, stands for zeros. `padded_mode` is
    refused, and only it would use `restore_shape`."""
def moe_token_unpermute_grad(permuted_tokens: _t.Tensor | None, grad: _t.Tensor, sorted_indices: _t.Tensor, probs: _t.Tensor | None = None, padded_mode: _b.bool = False, restore_shape: _t.Ints | None = None, *, out: _t.Outputs | None = None, stream: Stream | None = None) -> _t.Results:
    """The gradients of `moe_token_unpermute`.

    Without `probs`, `permuted_tokens` may be null if it has a row for each index."""
def moe_token_unpermute_with_routing_map(permuted_tokens: _t.Tensor, sorted_indices: _t.Tensor, restore_shape: _t.Ints, routing_map: _t.Tensor | None = None, probs: _t.Tensor | None = None, drop_and_pad: _b.bool = False, *, out: _t.Outputs | None = None, stream: Stream | None = None) -> _t.Results:
    """The sum of each token's rows, by any weights in `probs` (tokens, experts).

    It undoes `moe_token_permute_with_routing_map`. `out_index` lists the rows in the order of their
    tokens, and `permute_token_id` those tokens. `permute_probs` has the weights, in the order of
    `sorted_indices`."""
def moe_token_unpermute_with_routing_map_grad(grad: _t.Tensor, out_index: _t.Tensor, permute_token_id: _t.Tensor, restore_shape: _t.Ints, routing_map: _t.Tensor | None = None, permuted_tokens: _t.Tensor | None = None, probs: _t.Tensor | None = None, drop_and_pad: _b.bool = False, *, out: _t.Outputs | None = None, stream: Stream | None = None) -> _t.Results:
    """The gradients of `moe_token_unpermute_with_routing_map`.

    Only `drop_and_pad` needs the values of `permute_token_id`."""
def moe_update_expert(expert_ids: _t.Tensor, eplb_table: _t.Tensor, expert_scales: _t.Tensor | None = None, pruning_threshold: _t.Tensor | None = None, active_mask: _t.Tensor | None = None, local_rank_id: _b.int = -1, world_size: _b.int = -1, balance_mode: _b.int = 0, *, out: _t.Outputs | None = None, stream: Stream | None = None) -> _t.Results:
    """Replaces each entry of `expert_ids` (tokens, k) by one of that expert's replicas.

    An expert's row of the table has their number, and then lists them. The ranks share them in
    runs of `ceil(world_size / number)`; or for `balance_mode` 1 the tokens take them in turn. The
    mask keeps the choices of active tokens, unless their scale is below `pruning_threshold` (k,)
    times the sum of the token's scales."""
def quant_grouped_matmul_dequant(x: _t.Tensor, weight: _t.Tensor, weight_scale: _t.Tensor, group_list: _t.Tensor, x_scale: _t.Tensor | None = None, smooth_scale: _t.Tensor | None = None, quant_mode: _b.str = 'pertoken', transpose_weight: _b.bool = True, *, out: _t.Outputs | None = None, stream: Stream | None = None) -> _t.Array:
    """Quantises `x * smooth_scale` to INT8, and gives its `grouped_matmul` in the dtype of x.

    The weights are (groups, N, K), and `group_list` has running sums. `x_scale` has an entry for
    each row in the mode "pertoken", where by default `dynamic_quant` finds it, and just one in the
    mode "pertensor". `transpose_weight` must be true."""
def foreach_abs(input: _t.Tensors, *, out: _t.Outputs | None = None, stream: Stream | None = None) -> _b.tuple[_t.Array, ...]:
    """`abs` for each tensor of a list."""
def foreach_acos(input: _t.Tensors, *, out: _t.Outputs | None = None, stream: Stream | None = None) -> _b.tuple[_t.Array, ...]:
    """`acos` for each tensor of a list."""
def foreach_add(input: _t.Tensors, other: _t.Tensors | _t.Scalars | _t.Tensor | _t.Scalar, *, alpha: _t.Tensor | _t.Scalar = 1, out: _t.Outputs | None = None, stream: Stream | None = None) -> _b.tuple[_t.Array, ...]:
    """`add` for each tensor of a list."""
def foreach_addcdiv(input: _t.Tensors, tensor1: _t.Tensors, tensor2: _t.Tensors, value: _t.Tensors | _t.Scalars | _t.Tensor | _t.Scalar = 1, *, out: _t.Outputs | None = None, stream: Stream | None = None) -> _b.tuple[_t.Array, ...]:
    """`addcdiv` for each tensor of a list. `value` may be a vector with an element for each."""
def foreach_addcmul(input: _t.Tensors, tensor1: _t.Tensors, tensor2: _t.Tensors, value: _t.Tensors | _t.Scalars | _t.Tensor | _t.Scalar = 1, *, out: _t.Outputs | None = None, stream: Stream | None = None) -> _b.tuple[_t.Array, ...]:
    """`addcmul` for each tensor of a list. `value` may be a vector with an element for each."""
def foreach_asin(input: _t.Tensors, *, out: _t.Outputs | None = None, stream: Stream | None = None) -> _b.tuple[_t.Array, ...]:
    """`asin` for each tensor of a list."""
def foreach_atan(input: _t.Tensors, *, out: _t.Outputs | None = None, stream: Stream | None = None) -> _b.tuple[_t.Array, ...]:
    """`atan` for each tensor of a list."""
def foreach_ceil(input: _t.Tensors, *, out: _t.Outputs | None = None, stream: Stream | None = None) -> _b.tuple[_t.Array, ...]:
    """`ceil` for each tensor of a list."""
def foreach_copy(input: _t.Tensors, src: _t.Tensors, *, stream: Stream | None = None) -> _t.Results:
    """Broadcasts and converts each tensor of `src` into its place in `input`."""
def foreach_cos(input: _t.Tensors, *, out: _t.Outputs | None = None, stream: Stream | None = None) -> _b.tuple[_t.Array, ...]:
    """`cos` for each tensor of a list."""
def foreach_cosh(input: _t.Tensors, *, out: _t.Outputs | None = None, stream: Stream | None = None) -> _b.tuple[_t.Array, ...]:
    """`cosh` for each tensor of a list."""
def foreach_div(input: _t.Tensors, other: _t.Tensors | _t.Scalars | _t.Tensor | _t.Scalar, *, out: _t.Outputs | None = None, stream: Stream | None = None) -> _b.tuple[_t.Array, ...]:
    """`div` for each tensor of a list."""
def foreach_erf(input: _t.Tensors, *, out: _t.Outputs | None = None, stream: Stream | None = None) -> _b.tuple[_t.Array, ...]:
    """`erf` for each tensor of a list."""
def foreach_erfc(input: _t.Tensors, *, out: _t.Outputs | None = None, stream: Stream | None = None) -> _b.tuple[_t.Array, ...]:
    """`erfc` for each tensor of a list."""
def foreach_exp(input: _t.Tensors, *, out: _t.Outputs | None = None, stream: Stream | None = None) -> _b.tuple[_t.Array, ...]:
    """`exp` for each tensor of a list."""
def foreach_expm1(input: _t.Tensors, *, out: _t.Outputs | None = None, stream: Stream | None = None) -> _b.tuple[_t.Array, ...]:
    """`expm1` for each tensor of a list."""
def foreach_floor(input: _t.Tensors, *, out: _t.Outputs | None = None, stream: Stream | None = None) -> _b.tuple[_t.Array, ...]:
    """`floor` for each tensor of a list."""
def foreach_frac(input: _t.Tensors, *, out: _t.Outputs | None = None, stream: Stream | None = None) -> _b.tuple[_t.Array, ...]:
    """`frac` for each tensor of a list."""
def foreach_lerp(input: _t.Tensors, tensors1: _t.Tensors, weight: _t.Tensors | _t.Scalars | _t.Tensor | _t.Scalar, *, out: _t.Outputs | None = None, stream: Stream | None = None) -> _b.tuple[_t.Array, ...]:
    """`lerp` for each tensor of a list."""
def foreach_log(input: _t.Tensors, *, out: _t.Outputs | None = None, stream: Stream | None = None) -> _b.tuple[_t.Array, ...]:
    """`log` for each tensor of a list."""
def foreach_log10(input: _t.Tensors, *, out: _t.Outputs | None = None, stream: Stream | None = None) -> _b.tuple[_t.Array, ...]:
    """`log10` for each tensor of a list."""
def foreach_log1p(input: _t.Tensors, *, out: _t.Outputs | None = None, stream: Stream | None = None) -> _b.tuple[_t.Array, ...]:
    """`log1p` for each tensor of a list."""
def foreach_log2(input: _t.Tensors, *, out: _t.Outputs | None = None, stream: Stream | None = None) -> _b.tuple[_t.Array, ...]:
    """`log2` for each tensor of a list."""
def foreach_maximum(input: _t.Tensors, other: _t.Tensors | _t.Scalars | _t.Tensor | _t.Scalar, *, out: _t.Outputs | None = None, stream: Stream | None = None) -> _b.tuple[_t.Array, ...]:
    """`maximum` for each tensor of a list."""
def foreach_minimum(input: _t.Tensors, other: _t.Tensors | _t.Scalars | _t.Tensor | _t.Scalar, *, out: _t.Outputs | None = None, stream: Stream | None = None) -> _b.tuple[_t.Array, ...]:
    """`minimum` for each tensor of a list."""
def foreach_mul(input: _t.Tensors, other: _t.Tensors | _t.Scalars | _t.Tensor | _t.Scalar, *, out: _t.Outputs | None = None, stream: Stream | None = None) -> _b.tuple[_t.Array, ...]:
    """`mul` for each tensor of a list."""
def foreach_neg(input: _t.Tensors, *, out: _t.Outputs | None = None, stream: Stream | None = None) -> _b.tuple[_t.Array, ...]:
    """`neg` for each tensor of a list."""
def foreach_non_finite_check_and_unscale(input: _t.Tensors, found_inf: _t.Tensor, inv_scale: _t.Tensor, *, stream: Stream | None = None) -> _t.Results:
    """Multiplies each tensor by `inv_scale`. Sets `found_inf` to 1 if one held inf or NaN."""
def foreach_norm(input: _t.Tensors, ord: _t.Scalar = 2, *, out: _t.Outputs | None = None, stream: Stream | None = None) -> _b.tuple[_t.Array, ...]:
    """The vector norm of each tensor of a list, as a 0-d tensor."""
def foreach_pow(input: _t.Tensors | _t.Scalars | _t.Tensor | _t.Scalar, exponent: _t.Tensors | _t.Scalars | _t.Tensor | _t.Scalar, *, out: _t.Outputs | None = None, stream: Stream | None = None) -> _b.tuple[_t.Array, ...]:
    """`pow` for each tensor of a list, which may be that of the bases or of the exponents."""
def foreach_reciprocal(input: _t.Tensors, *, out: _t.Outputs | None = None, stream: Stream | None = None) -> _b.tuple[_t.Array, ...]:
    """`reciprocal` for each tensor of a list."""
def foreach_round(input: _t.Tensors, *, out: _t.Outputs | None = None, stream: Stream | None = None) -> _b.tuple[_t.Array, ...]:
    """`round` for each tensor of a list."""
def foreach_sigmoid(input: _t.Tensors, *, out: _t.Outputs | None = None, stream: Stream | None = None) -> _b.tuple[_t.Array, ...]:
    """`sigmoid` for each tensor of a list."""
def foreach_sign(input: _t.Tensors, *, out: _t.Outputs | None = None, stream: Stream | None = None) -> _b.tuple[_t.Array, ...]:
    """`sign` for each tensor of a list."""
def foreach_sin(input: _t.Tensors, *, out: _t.Outputs | None = None, stream: Stream | None = None) -> _b.tuple[_t.Array, ...]:
    """`sin` for each tensor of a list."""
def foreach_sinh(input: _t.Tensors, *, out: _t.Outputs | None = None, stream: Stream | None = None) -> _b.tuple[_t.Array, ...]:
    """`sinh` for each tensor of a list."""
def foreach_sqrt(input: _t.Tensors, *, out: _t.Outputs | None = None, stream: Stream | None = None) -> _b.tuple[_t.Array, ...]:
    """`sqrt` for each tensor of a list."""
def foreach_sub(input: _t.Tensors, other: _t.Tensors | _t.Scalars | _t.Tensor | _t.Scalar, *, alpha: _t.Tensor | _t.Scalar = 1, out: _t.Outputs | None = None, stream: Stream | None = None) -> _b.tuple[_t.Array, ...]:
    """`sub` for each tensor of a list."""
def foreach_tan(input: _t.Tensors, *, out: _t.Outputs | None = None, stream: Stream | None = None) -> _b.tuple[_t.Array, ...]:
    """`tan` for each tensor of a list."""
def foreach_tanh(input: _t.Tensors, *, out: _t.Outputs | None = None, stream: Stream | None = None) -> _b.tuple[_t.Array, ...]:
    """`tanh` for each tensor of a list."""
def foreach_trunc(input: _t.Tensors, *, out: _t.Outputs | None = None, stream: Stream | None = None) -> _b.tuple[_t.Array, ...]:
    """`trunc` for each tensor of a list."""
def foreach_zero(input: _t.Tensors, *, stream: Stream | None = None) -> _t.Results:
    """Fills each tensor of a list with zeros."""
def affine_grid(theta: _t.Tensor, size: _t.Ints, align_corners: _b.bool | None = None, *, out: _t.Outputs | None = None, stream: Stream | None = None) -> _t.Array:
    """The grid that matrices (N, 2, 3) or (N, 3, 4) map the pixels of images of `size` to."""
def grid_sample(input: _t.Tensor, grid: _t.Tensor, mode: _b.str = 'bilinear', padding_mode: _b.str = 'zeros', align_corners: _b.bool | None = None, *, out: _t.Outputs | None = None, stream: Stream | None = None) -> _t.Array:
    """Samples (N, C, H, W) or (N, C, D, H, W) at the grid's points, (x, y[, z]) from -1 to 1.

    The modes are bilinear, nearest and, in 2-D, bicubic. The paddings are zeros, border and
    reflection. With zeros, a point with a NaN or infinite coordinate gives 0, where PyTorch may
    give NaN. With the others such a coordinate reads the first pixel, except that border takes
    positive infinity to the last, and that bicubic gives NaN. A plane must have fewer than
    2^31 pixels."""
def grid_sampler_2d(input: _t.Tensor, grid: _t.Tensor, interpolation_mode: _b.int, padding_mode: _b.int, align_corners: _b.bool, *, out: _t.Outputs | None = None, stream: Stream | None = None) -> _t.Array:
    """`grid_sample` in 2-D, with its modes and paddings numbered from 0."""
def grid_sampler_2d_backward(grad_output: _t.Tensor, input: _t.Tensor, grid: _t.Tensor, interpolation_mode: _b.int, padding_mode: _b.int, align_corners: _b.bool, output_mask: _t.Bools = (True, True), *, out: _t.Outputs | None = None, stream: Stream | None = None) -> _t.Results:
    """The gradients of `grid_sampler_2d`. One that the mask leaves out is not written."""
def grid_sampler_3d(input: _t.Tensor, grid: _t.Tensor, interpolation_mode: _b.int, padding_mode: _b.int, align_corners: _b.bool, *, out: _t.Outputs | None = None, stream: Stream | None = None) -> _t.Array:
    """`grid_sampler_2d` in 3-D, which has no bicubic mode."""
def grid_sampler_3d_backward(grad_output: _t.Tensor, input: _t.Tensor, grid: _t.Tensor, interpolation_mode: _b.int, padding_mode: _b.int, align_corners: _b.bool, output_mask: _t.Bools = (True, True), *, out: _t.Outputs | None = None, stream: Stream | None = None) -> _t.Results:
    """The gradients of `grid_sampler_3d`. One that the mask leaves out is not written."""
def interpolate(input: _t.Tensor, size: _t.Ints | None = None, scale_factor: _t.Floats | None = None, mode: _b.str = 'nearest', align_corners: _b.bool | None = None, recompute_scale_factor: _b.bool | None = None, antialias: _b.bool = False, *, out: _t.Outputs | None = None, stream: Stream | None = None) -> _t.Array:
    """Resizes the one to three spatial axes of (N, C, ...), to `size` or by `scale_factor`.

    The modes are nearest, nearest-exact, area, linear, bilinear, trilinear and bicubic. Bilinear
    and bicubic can antialias. Lengths must be below 2^31. Integer images are refused.
    Where a position rounds to the border of two inputs, PyTorch's nearest modes choose differently
    for different layouts and sizes; here the choice depends on neither."""
def resize_image(input: _t.Tensor, size: _t.Ints, mode: _b.str = 'bilinear', align_corners: _b.bool = False, half_pixel_centers: _b.bool = False, *, out: _t.Outputs | None = None, stream: Stream | None = None) -> _t.Array:
    """Resizes (N, C, H, W) in the mode "bilinear", or "nearest", which also takes integers.

    Output i lies at `i * in / out`, with `align_corners` at `i * (in - 1) / (out - 1)`, and with
    `half_pixel_centers` at `(i + 0.5) * in / out - 0.5`. The mode "nearest" rounds the first down,
    and the others to the closest input, with halves going up."""
def resize_image_backward(grad_output: _t.Tensor, input: _t.Tensor, size: _t.Ints, mode: _b.str = 'bilinear', align_corners: _b.bool = False, half_pixel_centers: _b.bool = False, *, out: _t.Outputs | None = None, stream: Stream | None = None) -> _t.Array:
    """The gradient of `resize_image`. The input gives only its shape and layout."""
def upsample_bicubic2d(input: _t.Tensor, output_size: _t.Ints, align_corners: _b.bool = False, scales_h: _b.float | None = None, scales_w: _b.float | None = None, *, out: _t.Outputs | None = None, stream: Stream | None = None) -> _t.Array:
    """Resizes (N, C, H, W) by cubic convolution. A scale that is not positive is none."""
def upsample_bicubic2d_aa(input: _t.Tensor, output_size: _t.Ints, align_corners: _b.bool = False, scales_h: _b.float | None = None, scales_w: _b.float | None = None, *, out: _t.Outputs | None = None, stream: Stream | None = None) -> _t.Array:
    """`upsample_bicubic2d` with antialiasing. A scale that is not positive is none."""
def upsample_bicubic2d_aa_backward(grad_output: _t.Tensor, output_size: _t.Ints, input_size: _t.Ints, align_corners: _b.bool = False, scales_h: _b.float | None = None, scales_w: _b.float | None = None, *, out: _t.Outputs | None = None, stream: Stream | None = None) -> _t.Array:
    """The gradient of `upsample_bicubic2d_aa`."""
def upsample_bicubic2d_backward(grad_output: _t.Tensor, output_size: _t.Ints, input_size: _t.Ints, align_corners: _b.bool = False, scales_h: _b.float | None = None, scales_w: _b.float | None = None, *, out: _t.Outputs | None = None, stream: Stream | None = None) -> _t.Array:
    """The gradient of `upsample_bicubic2d`."""
def upsample_bilinear2d(input: _t.Tensor, output_size: _t.Ints, align_corners: _b.bool = False, scales_h: _b.float | None = None, scales_w: _b.float | None = None, *, out: _t.Outputs | None = None, stream: Stream | None = None) -> _t.Array:
    """Resizes (N, C, H, W) linearly. A scale that is not positive is none."""
def upsample_bilinear2d_aa(input: _t.Tensor, output_size: _t.Ints, align_corners: _b.bool = False, scales_h: _b.float | None = None, scales_w: _b.float | None = None, *, out: _t.Outputs | None = None, stream: Stream | None = None) -> _t.Array:
    """`upsample_bilinear2d` with antialiasing. A scale that is not positive is none."""
def upsample_bilinear2d_aa_backward(grad_output: _t.Tensor, output_size: _t.Ints, input_size: _t.Ints, align_corners: _b.bool = False, scales_h: _b.float | None = None, scales_w: _b.float | None = None, *, out: _t.Outputs | None = None, stream: Stream | None = None) -> _t.Array:
    """The gradient of `upsample_bilinear2d_aa`."""
def upsample_bilinear2d_backward(grad_output: _t.Tensor, output_size: _t.Ints, input_size: _t.Ints, align_corners: _b.bool = False, scales_h: _b.float | None = None, scales_w: _b.float | None = None, *, out: _t.Outputs | None = None, stream: Stream | None = None) -> _t.Array:
    """The gradient of `upsample_bilinear2d`."""
def upsample_linear1d(input: _t.Tensor, output_size: _t.Ints, align_corners: _b.bool = False, scales: _b.float | None = None, *, out: _t.Outputs | None = None, stream: Stream | None = None) -> _t.Array:
    """Resizes (N, C, L) linearly. A scale that is not positive is none."""
def upsample_linear1d_backward(grad_output: _t.Tensor, output_size: _t.Ints, input_size: _t.Ints, align_corners: _b.bool = False, scales: _b.float | None = None, *, out: _t.Outputs | None = None, stream: Stream | None = None) -> _t.Array:
    """The gradient of `upsample_linear1d`."""
def upsample_nearest1d(input: _t.Tensor, output_size: _t.Ints, scales: _b.float | None = None, *, out: _t.Outputs | None = None, stream: Stream | None = None) -> _t.Array:
    """Resizes (N, C, L), rounding positions down. A scale that is not positive is none."""
def upsample_nearest1d_backward(grad_output: _t.Tensor, output_size: _t.Ints, input_size: _t.Ints, scales: _b.float | None = None, *, out: _t.Outputs | None = None, stream: Stream | None = None) -> _t.Array:
    """The gradient of `upsample_nearest1d`."""
def upsample_nearest2d(input: _t.Tensor, output_size: _t.Ints, scales_h: _b.float | None = None, scales_w: _b.float | None = None, *, out: _t.Outputs | None = None, stream: Stream | None = None) -> _t.Array:
    """Resizes (N, C, H, W), rounding positions down. A scale that is not positive is none."""
def upsample_nearest2d_backward(grad_output: _t.Tensor, output_size: _t.Ints, input_size: _t.Ints, scales_h: _b.float | None = None, scales_w: _b.float | None = None, *, out: _t.Outputs | None = None, stream: Stream | None = None) -> _t.Array:
    """The gradient of `upsample_nearest2d`."""
def upsample_nearest3d(input: _t.Tensor, output_size: _t.Ints, scales_d: _b.float | None = None, scales_h: _b.float | None = None, scales_w: _b.float | None = None, *, out: _t.Outputs | None = None, stream: Stream | None = None) -> _t.Array:
    """Resizes (N, C, D, H, W), rounding positions down. A scale that is not positive is none."""
def upsample_nearest3d_backward(grad_output: _t.Tensor, output_size: _t.Ints, input_size: _t.Ints, scales_d: _b.float | None = None, scales_h: _b.float | None = None, scales_w: _b.float | None = None, *, out: _t.Outputs | None = None, stream: Stream | None = None) -> _t.Array:
    """The gradient of `upsample_nearest3d`."""
def upsample_nearest_exact1d(input: _t.Tensor, output_size: _t.Ints, scales: _b.float | None = None, *, out: _t.Outputs | None = None, stream: Stream | None = None) -> _t.Array:
    """Resizes (N, C, L) by the nearest centres. A scale that is not positive is none."""
def upsample_nearest_exact1d_backward(grad_output: _t.Tensor, output_size: _t.Ints, input_size: _t.Ints, scales: _b.float | None = None, *, out: _t.Outputs | None = None, stream: Stream | None = None) -> _t.Array:
    """The gradient of `upsample_nearest_exact1d`."""
def upsample_nearest_exact2d(input: _t.Tensor, output_size: _t.Ints, scales_h: _b.float | None = None, scales_w: _b.float | None = None, *, out: _t.Outputs | None = None, stream: Stream | None = None) -> _t.Array:
    """Resizes (N, C, H, W) by the nearest centres. A scale that is not positive is none."""
def upsample_nearest_exact2d_backward(grad_output: _t.Tensor, output_size: _t.Ints, input_size: _t.Ints, scales_h: _b.float | None = None, scales_w: _b.float | None = None, *, out: _t.Outputs | None = None, stream: Stream | None = None) -> _t.Array:
    """The gradient of `upsample_nearest_exact2d`."""
def upsample_nearest_exact3d(input: _t.Tensor, output_size: _t.Ints, scales_d: _b.float | None = None, scales_h: _b.float | None = None, scales_w: _b.float | None = None, *, out: _t.Outputs | None = None, stream: Stream | None = None) -> _t.Array:
    """Resizes (N, C, D, H, W) by the nearest centres. A scale that is not positive is none."""
def upsample_nearest_exact3d_backward(grad_output: _t.Tensor, output_size: _t.Ints, input_size: _t.Ints, scales_d: _b.float | None = None, scales_h: _b.float | None = None, scales_w: _b.float | None = None, *, out: _t.Outputs | None = None, stream: Stream | None = None) -> _t.Array:
    """The gradient of `upsample_nearest_exact3d`."""
def upsample_trilinear3d(input: _t.Tensor, output_size: _t.Ints, align_corners: _b.bool = False, scales_d: _b.float | None = None, scales_h: _b.float | None = None, scales_w: _b.float | None = None, *, out: _t.Outputs | None = None, stream: Stream | None = None) -> _t.Array:
    """Resizes (N, C, D, H, W) linearly. A scale that is not positive is none."""
def upsample_trilinear3d_backward(grad_output: _t.Tensor, output_size: _t.Ints, input_size: _t.Ints, align_corners: _b.bool = False, scales_d: _b.float | None = None, scales_h: _b.float | None = None, scales_w: _b.float | None = None, *, out: _t.Outputs | None = None, stream: Stream | None = None) -> _t.Array:
    """The gradient of `upsample_trilinear3d`."""
def embedding(weight: _t.Tensor, indices: _t.Tensor, *, out: _t.Outputs | None = None, stream: Stream | None = None) -> _t.Array:
    """The rows of `weight` that `indices` names. The arguments are ordered as in `torch`."""
def embedding_bag(weight: _t.Tensor, indices: _t.Tensor, offsets: _t.Tensor, scale_grad_by_freq: _b.bool = False, mode: _b.int = 0, sparse: _b.bool = False, per_sample_weights: _t.Tensor | None = None, include_last_offset: _b.bool = False, padding_idx: _b.int | None = None, *, out: _t.Outputs | None = None, stream: Stream | None = None) -> _t.Results:
    """The sum (`mode` 0), mean (1) or maximum (2) of each bag of rows, as `torch.embedding_bag`.

    All four results are filled in every mode, and `max_indices` repeats `bag_size` except in
    mode 2. `scale_grad_by_freq` and `sparse` concern only the gradient."""
def embedding_dense_backward(grad_output: _t.Tensor, indices: _t.Tensor, num_weights: _b.int, padding_idx: _b.int = -1, scale_grad_by_freq: _b.bool = False, *, out: _t.Outputs | None = None, stream: Stream | None = None) -> _t.Array:
    """The gradient of `embedding` for its weight. An index out of range is an error."""
def embedding_lookup(weight: _t.Tensor, indices: _t.Tensor, first_row: _b.int = 0, *, out: _t.Outputs | None = None, stream: Stream | None = None) -> _t.Array:
    """`embedding` from the rows of a table that start at `first_row`. Other indices give zeros."""
def embedding_renorm_(input: _t.Tensor, indices: _t.Tensor, max_norm: _b.float, norm_type: _b.float, *, stream: Stream | None = None) -> _t.Results:
    """Scales the rows that `indices` names, in place, so that their norm is at most `max_norm`."""
def gather(input: _t.Tensor, dim: _b.int, index: _t.Tensor, *, out: _t.Outputs | None = None, stream: Stream | None = None) -> _t.Array:
    """The elements that `index` names along `dim`."""
def gather_nd(input: _t.Tensor, indices: _t.Tensor, *, out: _t.Outputs | None = None, stream: Stream | None = None) -> _t.Array:
    """The slices at the coordinates that the last axis of `indices` holds. None may be negative."""
def index(input: _t.Tensor, indices: _t.Tensors, *, out: _t.Outputs | None = None, stream: Stream | None = None) -> _t.Array:
    """`input[indices]`, for a list of integer tensors, masks, and None for a whole axis."""
def index_add(input: _t.Tensor, dim: _b.int, index: _t.Tensor, source: _t.Tensor, *, alpha: _t.Scalar = 1, out: _t.Outputs | None = None, stream: Stream | None = None) -> _t.Array:
    """Adds `alpha * source` to the slices that `index` names along `dim`."""
def index_copy(input: _t.Tensor, dim: _b.int, index: _t.Tensor, source: _t.Tensor, *, out: _t.Outputs | None = None, stream: Stream | None = None) -> _t.Array:
    """Copies `source` to the slices that `index` names along `dim`. The last of equals wins."""
def index_fill(input: _t.Tensor, dim: _b.int, index: _t.Tensor, value: _t.Tensor | _t.Scalar, *, out: _t.Outputs | None = None, stream: Stream | None = None) -> _t.Array:
    """Fills the slices that `index` names along `dim`."""
def index_put(input: _t.Tensor, indices: _t.Tensors, values: _t.Tensor, accumulate: _b.bool = False, *, out: _t.Outputs | None = None, stream: Stream | None = None) -> _t.Array:
    """`input` after `input[indices] = values`, or `+=`. The last of equal indices wins."""
def index_select(input: _t.Tensor, dim: _b.int, index: _t.Tensor, *, out: _t.Outputs | None = None, stream: Stream | None = None) -> _t.Array:
    """The slices that the vector `index` names along `dim`."""
def masked_fill(input: _t.Tensor, mask: _t.Tensor, value: _t.Tensor | _t.Scalar, *, out: _t.Outputs | None = None, stream: Stream | None = None) -> _t.Array:
    """`value` where `mask` holds. A value in a tensor is converted with no check for overflow."""
def masked_scatter(input: _t.Tensor, mask: _t.Tensor, source: _t.Tensor, *, out: _t.Outputs | None = None, stream: Stream | None = None) -> _t.Array:
    """Writes the first elements of `source`, in order, where `mask` holds."""
def masked_select(input: _t.Tensor, mask: _t.Tensor, *, out: _t.Outputs | None = None, stream: Stream | None = None) -> _t.Array:
    """The elements where `mask` holds, as a vector."""
def nonzero(input: _t.Tensor, *, out: _t.Outputs | None = None, stream: Stream | None = None) -> _t.Array:
    """The coordinates of the elements that are not zero, one row for each."""
def one_hot(tensor: _t.Tensor, num_classes: _b.int = -1, *, out: _t.Outputs | None = None, stream: Stream | None = None) -> _t.Array:
    """A last axis that is 1 at each class and 0 elsewhere. By default the largest class ends it."""
def put(input: _t.Tensor, index: _t.Tensor, source: _t.Tensor, accumulate: _b.bool = False, *, out: _t.Outputs | None = None, stream: Stream | None = None) -> _t.Array:
    """Writes or adds `source` at the elements with these row-major numbers."""
def reverse_sequence(input: _t.Tensor, lengths: _t.Tensor, seq_dim: _b.int, batch_dim: _b.int = 0, *, out: _t.Outputs | None = None, stream: Stream | None = None) -> _t.Array:
    """Reverses the first `lengths[i]` elements along `seq_dim`, for each `i` along `batch_dim`."""
def scatter(input: _t.Tensor, dim: _b.int, index: _t.Tensor, src: _t.Tensor | _t.Scalar, *, reduce: _b.str | None = None, out: _t.Outputs | None = None, stream: Stream | None = None) -> _t.Array:
    """Writes a tensor or a number where `index` says along `dim`. The last of equal indices wins.

    `reduce` may be "add" or "multiply"."""
def scatter_add(input: _t.Tensor, dim: _b.int, index: _t.Tensor, src: _t.Tensor, *, out: _t.Outputs | None = None, stream: Stream | None = None) -> _t.Array:
    """Adds `src` where `index` says along `dim`."""
def scatter_nd(input: _t.Tensor, indices: _t.Tensor, updates: _t.Tensor, reduce: _b.str = 'none', *, out: _t.Outputs | None = None, stream: Stream | None = None) -> _t.Array:
    """`input` with `updates` applied, in order, to the slices that `gather_nd` would read.

    `reduce` is "none" to overwrite, or "sum", "sub", "prod", "div", "amax" or "amin". Integers
    divide toward zero, and a zero divisor is a fault for them."""
def scatter_reduce(input: _t.Tensor, dim: _b.int, index: _t.Tensor, src: _t.Tensor, reduce: _b.str, *, include_self: _b.bool = True, out: _t.Outputs | None = None, stream: Stream | None = None) -> _t.Array:
    """Reduces `src` where `index` says along `dim`: "sum", "prod", "amax", "amin" or "mean"."""
def sparse_dense_matmul(indices: _t.Tensor, values: _t.Tensor, rows: _b.int, dense: _t.Tensor, *, out: _t.Outputs | None = None, stream: Stream | None = None) -> _t.Array:
    """A sparse matrix of `rows` rows, times `dense`.

    `indices` has a row and a column for each of `values`, in any order. Repeated entries add up.
    16 and 32-bit floats may mix, and give float32."""
def take(input: _t.Tensor, index: _t.Tensor, *, out: _t.Outputs | None = None, stream: Stream | None = None) -> _t.Array:
    """The elements with these row-major numbers."""
def take_along_dim(input: _t.Tensor, indices: _t.Tensor, dim: _b.int | None = None, *, out: _t.Outputs | None = None, stream: Stream | None = None) -> _t.Array:
    """`gather`, but the other axes broadcast, and negative indices count from the end.

    An index outside that range is a fault. Without `dim` it is `take`, as a vector."""
def unsorted_segment_reduce(input: _t.Tensor, segment_ids: _t.Tensor, num_segments: _b.int, reduce: _b.str = 'sum', *, out: _t.Outputs | None = None, stream: Stream | None = None) -> _t.Array:
    """The "sum", "prod", "amax" or "amin" of the slices that have each id, taken in order.

    `segment_ids` spans the first axes of `input`. Negative ids are skipped. Each segment starts
    from 0, 1, or the dtype's least or greatest finite value."""
def where(condition: _t.Tensor, input: _t.Tensor | _t.Scalar, other: _t.Tensor | _t.Scalar, *, out: _t.Outputs | None = None, stream: Stream | None = None) -> _t.Array:
    """`input` where `condition` holds, and `other` elsewhere."""
def ffn(x: _t.Tensor, weight1: _t.Tensor, weight2: _t.Tensor, activation: _b.str, expert_tokens: _t.Ints | None = None, bias1: _t.Tensor | None = None, bias2: _t.Tensor | None = None, *, scale: _t.Tensor | None = None, offset: _t.Tensor | None = None, deq_scale1: _t.Tensor | None = None, deq_scale2: _t.Tensor | None = None, antiquant_scale1: _t.Tensor | None = None, antiquant_scale2: _t.Tensor | None = None, antiquant_offset1: _t.Tensor | None = None, antiquant_offset2: _t.Tensor | None = None, inner_precise: _b.int = 0, tokens_index_flag: _b.bool = False, dtype: _t.DType | None = None, out: _t.Outputs | None = None, stream: Stream | None = None) -> _t.Array:
    """`activation(x @ weight1 + bias1) @ weight2 + bias2`.

    The activation is "relu", "gelu", "silu" or "fastgelu".

    Weights of rank 3 have a matrix for each expert, and vectors may then have a row for each.
    `expert_tokens` counts their rows of `x`, or with `tokens_index_flag` has their ends. Each new
    list is planned anew.

    INT8 weights are dequantised as in `weight_quant_batch_matmul_v2`. If `x` is INT8 too, each
    product is a `quant_matmul` with its `deq_scale`, the hidden values go through `ascend_quant`
    with `scale` and `offset`, and the result is FLOAT16 by default. As on an NPU, each step on
    those values rounds to the result's dtype. An `inner_precise` of 1 changes nothing."""
def fused_matmul(x1: _t.Tensor, x2: _t.Tensor, bias: _t.Tensor | None = None, x3: _t.Tensor | None = None, fused_op_type: _b.str = '', *, cube_math_type: _b.int = 0, out: _t.Outputs | None = None, stream: Stream | None = None) -> _t.Array:
    """`x1 @ x2 + bias`, and then an "add" or a "mul" of `x3`, a "gelu_erf" or a "gelu_tanh".

    It is rounded once. "16cast32" only gives the result as FLOAT."""
def masked_causal_conv1d(x: _t.Tensor, weight: _t.Tensor, mask: _t.Tensor | None = None, *, out: _t.Outputs | None = None, stream: Stream | None = None) -> _t.Array:
    """A depthwise convolution of x (S, B, H) along S, whose last tap in (W, H) is the present.

    The result is 0 where the mask (B, S) is false."""
def masked_causal_conv1d_backward(grad_output: _t.Tensor, x: _t.Tensor, weight: _t.Tensor, mask: _t.Tensor | None = None, *, out: _t.Outputs | None = None, stream: Stream | None = None) -> _t.Results:
    """The gradients of `masked_causal_conv1d`."""
def mhc_post(x: _t.Tensor, h_res: _t.Tensor | None, h_out: _t.Tensor, h_post: _t.Tensor, *, out: _t.Outputs | None = None, stream: Stream | None = None) -> _t.Array:
    """`h_res.mT @ x + outer(h_post, h_out)`, for n streams x (..., n, D).

    A null `h_res` stands for the identity."""
def mhc_post_backward(grad_y: _t.Tensor, x: _t.Tensor, h_res: _t.Tensor | None, h_out: _t.Tensor, h_post: _t.Tensor, *, out: _t.Outputs | None = None, stream: Stream | None = None) -> _t.Results:
    """The gradients of `mhc_post`, for the inputs that it has."""
def transpose_batch_matmul(x1: _t.Tensor, x2: _t.Tensor, perm_x1: _t.Ints = (0, 1, 2), perm_x2: _t.Ints = (0, 1, 2), perm_y: _t.Ints = (1, 0, 2), batch_split_factor: _b.int = 1, *, cube_math_type: _b.int = 0, out: _t.Outputs | None = None, stream: Stream | None = None) -> _t.Array:
    """`bmm` of the permuted factors, as (M, B, N). Nothing is copied for the permutations.

    `perm_x1` may swap the first two axes, and `perm_x2` the last two. With a `batch_split_factor`
    f above 1, the result is (f, M, B / f * N)."""
def transpose_quant_batch_matmul(x1: _t.Tensor, x2: _t.Tensor, x1_scale: _t.Tensor, x2_scale: _t.Tensor, dtype: _t.DType, group_size: _b.int = 0, perm_x1: _t.Ints = (1, 0, 2), perm_x2: _t.Ints = (0, 1, 2), perm_y: _t.Ints = (1, 0, 2), batch_split_factor: _b.int = 1, *, out: _t.Outputs | None = None, stream: Stream | None = None) -> _t.Array:
    """`transpose_batch_matmul` of small floats, with the scales of `quant_matmul`.

    MX scales are permuted as their factors are. `batch_split_factor` must be 1."""
def cdist(x1: _t.Tensor, x2: _t.Tensor, p: _b.float = 2.0, compute_mode: _b.str = 'use_mm_for_euclid_dist_if_necessary', *, out: _t.Outputs | None = None, stream: Stream | None = None) -> _t.Array:
    """The p-norm of the difference of each row of x1 and each row of x2. The batches broadcast.

    For p = 2 a matrix product is taken by default for more than 25 rows on both sides, of 64
    elements or more. Rows so close that it would lose their distance are subtracted instead."""
def cdist_backward(grad: _t.Tensor, x1: _t.Tensor, x2: _t.Tensor, cdist: _t.Tensor, p: _b.float, *, out: _t.Outputs | None = None, stream: Stream | None = None) -> _t.Array:
    """The gradient of `cdist` for x1, with the broadcast batch axes.

    As in PyTorch, it has the shape of x1 if the distances or the rows are empty."""
def cholesky(input: _t.Tensor, upper: _b.bool = False, *, out: _t.Outputs | None = None, stream: Stream | None = None) -> _t.Array:
    """The lower or upper Cholesky factor of each matrix, from that triangle of it alone.

    One that is not positive-definite is an error at the synchronise. See `inverse` for the limits."""
def cross(input: _t.Tensor, other: _t.Tensor, dim: _b.int | None = None, *, out: _t.Outputs | None = None, stream: Stream | None = None) -> _t.Array:
    """The cross products along `dim`, by default the first axis of length 3.

    The tensors have one rank and dtype, and their other axes broadcast."""
def inverse(input: _t.Tensor, *, out: _t.Outputs | None = None, stream: Stream | None = None) -> _t.Array:
    """The inverse of each matrix. A singular one is an error at the synchronise.

    All the factorisations take 16-bit floats, which they compute in float32, but no complex
    numbers. Their errors count a batch's matrices in row-major order. A matrix must have fewer
    than 2^31 elements."""
def pdist(input: _t.Tensor, p: _b.float = 2.0, *, out: _t.Outputs | None = None, stream: Stream | None = None) -> _t.Array:
    """The p-norm of the difference of each row of a matrix and each later row."""
def qr(input: _t.Tensor, some: _b.bool = True, *, out: _t.Outputs | None = None, stream: Stream | None = None) -> _t.Results:
    """Orthonormal columns Q and an upper triangle R with `Q @ R = input`.

    Q is square unless `some` is set. It takes no complex numbers."""
def slogdet(input: _t.Tensor, *, out: _t.Outputs | None = None, stream: Stream | None = None) -> _t.Results:
    """The sign of each determinant and the logarithm of its size: 0 and -inf if it is singular."""
def svd(input: _t.Tensor, some: _b.bool = True, compute_uv: _b.bool = True, *, out: _t.Outputs | None = None, stream: Stream | None = None) -> _t.Results:
    """Orthonormal columns U and V, and falling values S, with `U @ diag(S) @ V.T = input`.

    U and V are square unless `some` is set. Without `compute_uv` they are square, and zero. The
    signs of their columns may differ from PyTorch's. A NaN or an infinity is an error at the
    synchronise. See `inverse` for the limits.

    It calls LAPACK, from the extra `linalg`, so the last bits may depend on the thread count. While
    that runs, the thread count of SciPy's OpenBLAS is lowered to ours, or to 1 for a batch."""
def trace(input: _t.Tensor, *, out: _t.Outputs | None = None, stream: Stream | None = None) -> _t.Array:
    """The sum of a matrix's diagonal. Integers give int64."""
def triangular_solve(input: _t.Tensor, A: _t.Tensor, upper: _b.bool = True, transpose: _b.bool = False, unitriangular: _b.bool = False, *, out: _t.Outputs | None = None, stream: Stream | None = None) -> _t.Results:
    """X with `A @ X = input` for a triangle of A, and a copy of A. The batches broadcast.

    A zero on the diagonal is an error at the synchronise, where PyTorch gives infinities. See
    `inverse` for the limits."""
def binary_cross_entropy(input: _t.Tensor, target: _t.Tensor, weight: _t.Tensor | None = None, *, reduction: str | int = 'mean', out: _t.Outputs | None = None, stream: Stream | None = None) -> _t.Array:
    """The cross-entropy of probabilities. One that is not from 0 to 1 fails at synchronise."""
def binary_cross_entropy_backward(grad_output: _t.Tensor, input: _t.Tensor, target: _t.Tensor, weight: _t.Tensor | None = None, reduction: str | int = 'mean', *, out: _t.Outputs | None = None, stream: Stream | None = None) -> _t.Array:
    """The gradient of `binary_cross_entropy`."""
def binary_cross_entropy_with_logits(input: _t.Tensor, target: _t.Tensor, weight: _t.Tensor | None = None, *, reduction: str | int = 'mean', pos_weight: _t.Tensor | None = None, out: _t.Outputs | None = None, stream: Stream | None = None) -> _t.Array:
    """`binary_cross_entropy` of `sigmoid(input)`. `pos_weight` scales the positive class's part."""
def binary_cross_entropy_with_logits_backward(grad_output: _t.Tensor, input: _t.Tensor, target: _t.Tensor, weight: _t.Tensor | None = None, pos_weight: _t.Tensor | None = None, reduction: str | int = 'mean', *, out: _t.Outputs | None = None, stream: Stream | None = None) -> _t.Array:
    """The gradient of `binary_cross_entropy_with_logits`."""
def cross_entropy(input: _t.Tensor, target: _t.Tensor, weight: _t.Tensor | None = None, *, ignore_index: _b.int = -100, reduction: str | int = 'mean', label_smoothing: _b.float = 0.0, out: _t.Outputs | None = None, stream: Stream | None = None) -> _t.Array:
    """`nll_loss` of `log_softmax`, which is not stored. The classes are on axis 1.

    `target` holds classes, or probabilities in the shape of `input`. A class that is out of range,
    and is not `ignore_index`, fails at synchronise."""
def cross_entropy_loss(input: _t.Tensor, target: _t.Tensor, weight: _t.Tensor | None = None, reduction: str | int = 'mean', ignore_index: _b.int = -100, label_smoothing: _b.float = 0.0, lse_square_scale_for_zloss: _b.float = 0.0, return_zloss: _b.bool = False, *, out: _t.Outputs | None = None, stream: Stream | None = None) -> _t.Results:
    """`cross_entropy` with classes, and the log-probabilities that its gradient needs.

    The z-loss has no documented meaning. Its settings are refused, and its two outputs left alone."""
def cross_entropy_loss_grad(grad_loss: _t.Tensor, log_prob: _t.Tensor, target: _t.Tensor, weight: _t.Tensor | None = None, grad_zloss: _t.Tensor | None = None, lse_for_zloss: _t.Tensor | None = None, reduction: str | int = 'mean', ignore_index: _b.int = -100, label_smoothing: _b.float = 0.0, lse_square_scale_for_zloss: _b.float = 0.0, *, out: _t.Outputs | None = None, stream: Stream | None = None) -> _t.Array:
    """The gradient of `cross_entropy_loss` for its input. The z-loss's arguments are refused."""
def ctc_greedy_decode(logits: _t.Tensor, sequence_length: _t.Tensor, merge_repeated: _b.bool = True, *, out: _t.Outputs | None = None, stream: Stream | None = None) -> _t.Results:
    """The first best class of each frame of (T, N, C), less the blanks, which are the last class.

    The labels come as a sparse int64 matrix with a row for each sample. `cost` is (N, 1): minus the
    sum of the best scores. A length that is not from 0 to T fails at synchronise."""
def ctc_loss(log_probs: _t.Tensor, targets: _t.Tensor, input_lengths: _t.Ints, target_lengths: _t.Ints, blank: _b.int = 0, reduction: str | int = 'mean', zero_infinity: _b.bool = False, *, out: _t.Outputs | None = None, stream: Stream | None = None) -> _t.Array:
    """Minus the log-probability of all alignments of each target. `log_probs` is (T, N, C).

    The lengths are part of the plan. A label that is not a class fails at synchronise."""
def ctc_loss_backward(grad: _t.Tensor, log_probs: _t.Tensor, targets: _t.Tensor, input_lengths: _t.Ints, target_lengths: _t.Ints, neg_log_likelihood: _t.Tensor, log_alpha: _t.Tensor, blank: _b.int = 0, zero_infinity: _b.bool = False, *, out: _t.Outputs | None = None, stream: Stream | None = None) -> _t.Array:
    """The gradient of `ctc_loss_forward`. As in PyTorch, it assumes normalised `log_probs`."""
def ctc_loss_forward(log_probs: _t.Tensor, targets: _t.Tensor, input_lengths: _t.Ints, target_lengths: _t.Ints, blank: _b.int = 0, zero_infinity: _b.bool = False, *, out: _t.Outputs | None = None, stream: Stream | None = None) -> _t.Results:
    """Each sample's `ctc_loss`, and the forward variables. For 16 bits both are float32.

    `log_alpha` is (N, T, 2 * longest target + 1), with -inf past a sample's lengths. As in
    PyTorch, `zero_infinity` has no effect here: the gradient needs to see an infinite loss."""
def kl_div(input: _t.Tensor, target: _t.Tensor, *, reduction: str | int = 'mean', log_target: _b.bool = False, out: _t.Outputs | None = None, stream: Stream | None = None) -> _t.Array:
    """The Kullback-Leibler divergence from log-probabilities. `reduction` may be "batchmean"."""
def kl_div_backward(grad_output: _t.Tensor, input: _t.Tensor, target: _t.Tensor, reduction: str | int = 'mean', log_target: _b.bool = False, *, out: _t.Outputs | None = None, stream: Stream | None = None) -> _t.Array:
    """The gradient of `kl_div` for `input`, in the shape that it and `target` broadcast to."""
def kl_div_target_backward(grad_output: _t.Tensor, input: _t.Tensor, target: _t.Tensor, reduction: str | int = 'mean', log_target: _b.bool = False, *, out: _t.Outputs | None = None, stream: Stream | None = None) -> _t.Array:
    """The gradient of `kl_div` for `target`. For a probability of 0 it is 0, not PyTorch's NaN."""
def l1_loss(input: _t.Tensor, target: _t.Tensor, *, reduction: str | int = 'mean', out: _t.Outputs | None = None, stream: Stream | None = None) -> _t.Array:
    """The absolute difference."""
def l1_loss_backward(grad_output: _t.Tensor, input: _t.Tensor, target: _t.Tensor, reduction: str | int = 'mean', *, out: _t.Outputs | None = None, stream: Stream | None = None) -> _t.Array:
    """The gradient of `l1_loss`, in the shape that `input` and `target` broadcast to."""
def l2_loss(input: _t.Tensor, *, out: _t.Outputs | None = None, stream: Stream | None = None) -> _t.Array:
    """Half the sum of the squares."""
def mse_loss(input: _t.Tensor, target: _t.Tensor, *, reduction: str | int = 'mean', out: _t.Outputs | None = None, stream: Stream | None = None) -> _t.Array:
    """The squared difference. `reduction` is "none", "mean" or "sum", and in C 0, 1 or 2."""
def mse_loss_backward(grad_output: _t.Tensor, input: _t.Tensor, target: _t.Tensor, reduction: str | int = 'mean', *, out: _t.Outputs | None = None, stream: Stream | None = None) -> _t.Array:
    """The gradient of `mse_loss`, in the shape that `input` and `target` broadcast to."""
def multilabel_margin_loss(input: _t.Tensor, target: _t.Tensor, *, reduction: str | int = 'mean', out: _t.Outputs | None = None, stream: Stream | None = None) -> _t.Array:
    """The hinge loss of each labelled class against each other one, over the number of classes.

    A row of `target` lists classes up to its first -1. Any other entry that is not a class fails
    at synchronise."""
def multilabel_margin_loss_forward(input: _t.Tensor, target: _t.Tensor, reduction: str | int = 'mean', *, out: _t.Outputs | None = None, stream: Stream | None = None) -> _t.Results:
    """`multilabel_margin_loss`, and a tensor that is 1 at each labelled class and otherwise 0."""
def nll_loss(input: _t.Tensor, target: _t.Tensor, weight: _t.Tensor | None = None, *, ignore_index: _b.int = -100, reduction: str | int = 'mean', out: _t.Outputs | None = None, stream: Stream | None = None) -> _t.Array:
    """Minus the log-probability of each sample's class. The classes are on axis 1.

    A class that is out of range, and is not `ignore_index`, fails at synchronise."""
def nll_loss_backward(grad_output: _t.Tensor, input: _t.Tensor, target: _t.Tensor, weight: _t.Tensor | None, reduction: str | int, ignore_index: _b.int, total_weight: _t.Tensor, *, out: _t.Outputs | None = None, stream: Stream | None = None) -> _t.Array:
    """The gradient of `nll_loss`. `input` gives only its shape and dtype.

    A 16-bit `total_weight` that is the rounded sum of the weights counts as the exact sum, even if
    it has overflowed."""
def nll_loss_forward(input: _t.Tensor, target: _t.Tensor, weight: _t.Tensor | None = None, reduction: str | int = 'mean', ignore_index: _b.int = -100, *, out: _t.Outputs | None = None, stream: Stream | None = None) -> _t.Results:
    """`nll_loss`, and the sum of the samples' weights, which is 0 without a reduction."""
def rnnt_loss(logits: _t.Tensor, targets: _t.Tensor, logit_lengths: _t.Tensor, target_lengths: _t.Tensor, blank: _b.int = 0, *, out: _t.Outputs | None = None, stream: Stream | None = None) -> _t.Results:
    """Each sample's transducer loss, and its gradient. `logits` is (N, T, U + 1, C).

    `targets` is (N, U), and there are fewer than 2^31 classes. What lies past a sample's lengths is
    ignored. A bad length, or a label that is not a class, fails at synchronise."""
def smooth_l1_loss(input: _t.Tensor, target: _t.Tensor, *, reduction: str | int = 'mean', beta: _b.float = 1.0, out: _t.Outputs | None = None, stream: Stream | None = None) -> _t.Array:
    """Quadratic for a difference under `beta`, and linear beyond."""
def smooth_l1_loss_backward(grad_output: _t.Tensor, input: _t.Tensor, target: _t.Tensor, reduction: str | int = 'mean', beta: _b.float = 1.0, *, out: _t.Outputs | None = None, stream: Stream | None = None) -> _t.Array:
    """The gradient of `smooth_l1_loss`, in the shape that `input` and `target` broadcast to."""
def soft_margin_loss(input: _t.Tensor, target: _t.Tensor, *, reduction: str | int = 'mean', out: _t.Outputs | None = None, stream: Stream | None = None) -> _t.Array:
    """`log(1 + exp(-target * input))`. Unlike PyTorch's, it does not overflow."""
def soft_margin_loss_backward(grad_output: _t.Tensor, input: _t.Tensor, target: _t.Tensor, reduction: str | int = 'mean', *, out: _t.Outputs | None = None, stream: Stream | None = None) -> _t.Array:
    """The gradient of `soft_margin_loss`."""
def softmax_cross_entropy_with_logits(logits: _t.Tensor, labels: _t.Tensor, *, out: _t.Outputs | None = None, stream: Stream | None = None) -> _t.Results:
    """Each row's `cross_entropy`, and its gradient `softmax(logits) - labels`."""
def sparse_ctc_loss(logits: _t.Tensor, labels_indices: _t.Tensor, labels_values: _t.Tensor, sequence_length: _t.Tensor, collapse_repeated: _b.bool = False, merge_repeated: _b.bool = True, ignore_longer: _b.bool = False, *, out: _t.Outputs | None = None, stream: Stream | None = None) -> _t.Results:
    """Each sample's `ctc_loss` of logits (T, N, C), and its gradient. The blank is the last class.

    The labels are in the order of their samples, which the first column of `labels_indices` gives.
    Labels from the blank up may only trail a sequence, and are dropped. `collapse_repeated` first
    joins equal neighbours. Without `merge_repeated`, each frame that is not blank is a label.

    A sample with no alignment has an infinite loss and a zero gradient. Bad labels and lengths fail
    at synchronise, and so do more labels than frames, unless `ignore_longer` is set."""
def addbmm(input: _t.Tensor, batch1: _t.Tensor, batch2: _t.Tensor, *, beta: _t.Scalar = 1, alpha: _t.Scalar = 1, cube_math_type: _b.int = 0, out: _t.Outputs | None = None, stream: Stream | None = None) -> _t.Array:
    """`beta * input + alpha *` the sum of a batch's products."""
def addmm(input: _t.Tensor, mat1: _t.Tensor, mat2: _t.Tensor, *, beta: _t.Scalar = 1, alpha: _t.Scalar = 1, cube_math_type: _b.int = 0, out: _t.Outputs | None = None, stream: Stream | None = None) -> _t.Array:
    """`beta * input + alpha * mat1 @ mat2`. If beta is 0, a NaN in `input` does not spread."""
def addmv(input: _t.Tensor, mat: _t.Tensor, vec: _t.Tensor, *, beta: _t.Scalar = 1, alpha: _t.Scalar = 1, cube_math_type: _b.int = 0, out: _t.Outputs | None = None, stream: Stream | None = None) -> _t.Array:
    """`beta * input + alpha * mat @ vec`. The C form takes alpha before beta."""
def addr(input: _t.Tensor, vec1: _t.Tensor, vec2: _t.Tensor, *, beta: _t.Scalar = 1, alpha: _t.Scalar = 1, out: _t.Outputs | None = None, stream: Stream | None = None) -> _t.Array:
    """`beta * input + alpha *` the outer product of two vectors."""
def baddbmm(input: _t.Tensor, batch1: _t.Tensor, batch2: _t.Tensor, *, beta: _t.Scalar = 1, alpha: _t.Scalar = 1, cube_math_type: _b.int = 0, out: _t.Outputs | None = None, stream: Stream | None = None) -> _t.Array:
    """`addmm` for each matrix of a batch."""
def bmm(input: _t.Tensor, mat2: _t.Tensor, *, cube_math_type: _b.int = 0, out: _t.Outputs | None = None, stream: Stream | None = None) -> _t.Array:
    """The products of two batches of matrices. A batch of one broadcasts."""
def dot(input: _t.Tensor, tensor: _t.Tensor, *, out: _t.Outputs | None = None, stream: Stream | None = None) -> _t.Array:
    """The inner product of two vectors."""
def int_mm(input: _t.Tensor, mat2: _t.Tensor, *, out: _t.Outputs | None = None, stream: Stream | None = None) -> _t.Array:
    """The exact int32 product of two int8 matrices, as `torch._int_mm`.

    A sum of 131,072 terms or more can overflow, and then wraps. In a compiled function, what is
    done to the result, such as scaling it, happens before it is stored."""
def linear(input: _t.Tensor, weight: _t.Tensor, bias: _t.Tensor | None = None, *, out: _t.Outputs | None = None, stream: Stream | None = None) -> _t.Array:
    """`input @ weight.T + bias`."""
def matmul(input: _t.Tensor, other: _t.Tensor, *, cube_math_type: _b.int = 0, out: _t.Outputs | None = None, stream: Stream | None = None) -> _t.Array:
    """The product of vectors, matrices, or batches that broadcast.

    In all the products, the tensors have one dtype, or mix 16 and 32-bit floats and give float32.
    Every cubeMathType from 0 to 4 gives full accuracy. The second factor of `matmul`, `mm`, `bmm`
    and `addmm`, the matrix of `mv` and the weight of `linear` may be in FRACTAL_NZ."""
def mm(input: _t.Tensor, mat2: _t.Tensor, *, cube_math_type: _b.int = 0, out: _t.Outputs | None = None, stream: Stream | None = None) -> _t.Array:
    """The product of two matrices."""
def mv(input: _t.Tensor, vec: _t.Tensor, *, cube_math_type: _b.int = 0, out: _t.Outputs | None = None, stream: Stream | None = None) -> _t.Array:
    """The product of a matrix and a vector."""
def add_layer_norm(x1: _t.Tensor, x2: _t.Tensor, weight: _t.Tensor, bias: _t.Tensor, add_bias: _t.Tensor | None = None, eps: _b.float = 1e-05, additional_output: _b.bool = True, *, out: _t.Outputs | None = None, stream: Stream | None = None) -> _t.Results:
    """`native_layer_norm` of `x1 + x2` over the axes that `weight` covers, and that sum.

    The sum is rounded to its dtype first. Without `additional_output`, a C caller may pass a null
    for `sum_out`. `add_bias` has no documented meaning, and is refused."""
def add_layer_norm_grad(grad_out: _t.Tensor, x1: _t.Tensor, x2: _t.Tensor, rstd: _t.Tensor, mean: _t.Tensor, weight: _t.Tensor, grad_sum: _t.Tensor | None = None, *, out: _t.Outputs | None = None, stream: Stream | None = None) -> _t.Results:
    """The gradients of `add_layer_norm`. `grad_sum` is that of its last result.

    `x1` and `x2` have the same gradient, `grad_input`."""
def add_rms_norm(x1: _t.Tensor, x2: _t.Tensor, weight: _t.Tensor, eps: _b.float = 1e-06, *, out: _t.Outputs | None = None, stream: Stream | None = None) -> _t.Results:
    """`native_rms_norm` of `x1 + x2`, and that sum. The sum is rounded to its dtype first."""
def batch_norm(input: _t.Tensor, running_mean: _t.Tensor | None, running_var: _t.Tensor | None, weight: _t.Tensor | None = None, bias: _t.Tensor | None = None, training: _b.bool = False, momentum: _b.float = 0.1, eps: _b.float = 1e-05, *, out: _t.Outputs | None = None, stream: Stream | None = None) -> _t.Array:
    """Normalises each channel, on axis 1. The arguments are those of `torch.nn.functional`.

    Training uses the batch's statistics and updates the running ones. It stays accurate when the
    mean is large. The parameters may have any floating dtype."""
def batch_norm_backward(grad_out: _t.Tensor, input: _t.Tensor, weight: _t.Tensor | None, running_mean: _t.Tensor | None, running_var: _t.Tensor | None, save_mean: _t.Tensor | None, save_invstd: _t.Tensor | None, train: _b.bool, eps: _b.float = 1e-05, output_mask: _t.Bools = (True, True, True), *, out: _t.Outputs | None = None, stream: Stream | None = None) -> _t.Results:
    """The gradients of `batch_norm` that `output_mask` asks for.

    With `train` it uses the saved statistics, and otherwise the running ones and `eps`."""
def batch_norm_backward_elemt(grad_out: _t.Tensor, input: _t.Tensor, mean: _t.Tensor, invstd: _t.Tensor, weight: _t.Tensor | None, sum_dy: _t.Tensor, sum_dy_xmu: _t.Tensor, count: _t.Tensor, *, out: _t.Outputs | None = None, stream: Stream | None = None) -> _t.Array:
    """The input's gradient, from sums over all the batches. `count` has an entry for each."""
def batch_norm_backward_reduce(grad_out: _t.Tensor, input: _t.Tensor, mean: _t.Tensor, invstd: _t.Tensor, weight: _t.Tensor | None, input_g: _b.bool, weight_g: _b.bool, bias_g: _b.bool, *, out: _t.Outputs | None = None, stream: Stream | None = None) -> _t.Results:
    """Each channel's sums for `batch_norm_backward_elemt`, and the parameters' gradients.

    `input_g` asks for the sums of `grad_out` and of `grad_out * (input - mean)`."""
def batch_norm_elemt(input: _t.Tensor, weight: _t.Tensor | None, bias: _t.Tensor | None, mean: _t.Tensor, invstd: _t.Tensor, eps: _b.float, *, out: _t.Outputs | None = None, stream: Stream | None = None) -> _t.Array:
    """Normalises with given statistics. As in PyTorch `eps` has no effect: `invstd` includes it."""
def batch_norm_gather_stats_with_counts(input: _t.Tensor, mean: _t.Tensor, invstd: _t.Tensor, running_mean: _t.Tensor | None, running_var: _t.Tensor | None, momentum: _b.float, eps: _b.float, counts: _t.Tensor, *, out: _t.Outputs | None = None, stream: Stream | None = None) -> _t.Results:
    """Joins the statistics of several batches, a row for each, and updates the running ones.

    `counts` holds each batch's values per channel. `input` gives only its channels and dtype."""
def batch_norm_reduce(input: _t.Tensor, *, out: _t.Outputs | None = None, stream: Stream | None = None) -> _t.Results:
    """Each channel's sum, and its sum of squares. For 16 bits those are float32."""
def batch_norm_stats(input: _t.Tensor, eps: _b.float, *, out: _t.Outputs | None = None, stream: Stream | None = None) -> _t.Results:
    """Each channel's mean and inverse deviation. For 16 bits they are float32."""
def deep_norm(x: _t.Tensor, gx: _t.Tensor, beta: _t.Tensor, gamma: _t.Tensor, alpha: _b.float = 0.3, epsilon: _b.float = 1e-06, *, out: _t.Outputs | None = None, stream: Stream | None = None) -> _t.Results:
    """`layer_norm` of `alpha * x + gx`, which is not rounded, over the axes of `gamma`."""
def deep_norm_grad(dy: _t.Tensor, x: _t.Tensor, gx: _t.Tensor, gamma: _t.Tensor, mean: _t.Tensor, rstd: _t.Tensor, alpha: _b.float = 0.3, *, out: _t.Outputs | None = None, stream: Stream | None = None) -> _t.Results:
    """The gradients of `deep_norm`. For 16 bits, those of its parameters are float32."""
def gemma_rms_norm(input: _t.Tensor, weight: _t.Tensor, eps: _b.float = 1e-06, *, out: _t.Outputs | None = None, stream: Stream | None = None) -> _t.Results:
    """`native_rms_norm` that scales by `1 + weight`."""
def group_norm(input: _t.Tensor, num_groups: _b.int, weight: _t.Tensor | None = None, bias: _t.Tensor | None = None, eps: _b.float = 1e-05, *, out: _t.Outputs | None = None, stream: Stream | None = None) -> _t.Array:
    """Normalises each group of a sample's channels, then scales and shifts each channel.

    It stays accurate when the mean is large. The parameters may have any floating dtype."""
def group_norm_backward(grad_out: _t.Tensor, input: _t.Tensor, mean: _t.Tensor, rstd: _t.Tensor, weight: _t.Tensor | None, N: _b.int, C: _b.int, HxW: _b.int, group: _b.int, output_mask: _t.Bools = (True, True, True), *, out: _t.Outputs | None = None, stream: Stream | None = None) -> _t.Results:
    """The gradients of `group_norm` that `output_mask` asks for."""
def group_norm_silu(input: _t.Tensor, weight: _t.Tensor | None, bias: _t.Tensor | None, group: _b.int, eps: _b.float = 1e-05, *, out: _t.Outputs | None = None, stream: Stream | None = None) -> _t.Results:
    """`silu` of `group_norm`, with the mean and the inverse deviation."""
def group_norm_swish(input: _t.Tensor, weight: _t.Tensor, bias: _t.Tensor, group: _b.int, eps: _b.float = 1e-05, swish_scale: _b.float = 1.0, activate_swish: _b.bool = True, data_format: _b.str = 'NCHW', *, out: _t.Outputs | None = None, stream: Stream | None = None) -> _t.Results:
    """`y * sigmoid(swish_scale * y)` of the `group_norm` y, with its mean and inverse deviation."""
def group_norm_swish_grad(grad_out: _t.Tensor, input: _t.Tensor, mean: _t.Tensor, rstd: _t.Tensor, weight: _t.Tensor, bias: _t.Tensor, group: _b.int, swish_scale: _b.float = 1.0, weight_needs_grad: _b.bool = True, bias_needs_grad: _b.bool = True, data_format: _b.str = 'NCHW', *, out: _t.Outputs | None = None, stream: Stream | None = None) -> _t.Results:
    """The gradients of `group_norm_swish`."""
def layer_norm(input: _t.Tensor, normalized_shape: _t.Ints, weight: _t.Tensor | None = None, bias: _t.Tensor | None = None, eps: _b.float = 1e-05, *, out: _t.Outputs | None = None, stream: Stream | None = None) -> _t.Array:
    """Brings the last axes to mean 0 and variance 1, then scales and shifts each element.

    It stays accurate when the mean is large. The parameters may have any floating dtype."""
def layer_norm_backward(grad_out: _t.Tensor, input: _t.Tensor, normalized_shape: _t.Ints, mean: _t.Tensor, rstd: _t.Tensor, weight: _t.Tensor | None = None, bias: _t.Tensor | None = None, output_mask: _t.Bools = (True, True, True), *, out: _t.Outputs | None = None, stream: Stream | None = None) -> _t.Results:
    """The gradients of `layer_norm` that `output_mask` asks for. `bias` gives only its dtype."""
def layer_norm_moments(input: _t.Tensor, normalized_shape: _t.Ints, weight: _t.Tensor, bias: _t.Tensor, eps: _b.float = 1e-05, *, out: _t.Outputs | None = None, stream: Stream | None = None) -> _t.Results:
    """`layer_norm`, with the mean and the biased variance. For 16 bits those are float32.

    The parameters may have the shape of any number of the input's last axes."""
def local_response_norm(input: _t.Tensor, size: _b.int, alpha: _b.float = 0.0001, beta: _b.float = 0.75, k: _b.float = 1.0, *, out: _t.Outputs | None = None, stream: Stream | None = None) -> _t.Array:
    """Divides by `(k + alpha * m) ** beta`, where m is the mean square of `size` channels.

    The channels are on axis 1, and those beyond its ends count as zeros. A window may reach 2048
    channels of the input on each side."""
def native_batch_norm(input: _t.Tensor, weight: _t.Tensor | None, bias: _t.Tensor | None, running_mean: _t.Tensor | None, running_var: _t.Tensor | None, training: _b.bool, momentum: _b.float, eps: _b.float, *, out: _t.Outputs | None = None, stream: Stream | None = None) -> _t.Results:
    """`batch_norm`, with the batch's mean and inverse deviation. For 16 bits those are float32.

    Outside training there is only the first result, and the other outputs are left alone."""
def native_group_norm(input: _t.Tensor, weight: _t.Tensor | None, bias: _t.Tensor | None, N: _b.int, C: _b.int, HxW: _b.int, group: _b.int, eps: _b.float, *, out: _t.Outputs | None = None, stream: Stream | None = None) -> _t.Results:
    """`group_norm`, with the mean and the inverse deviation. For 16 bits those are float32."""
def native_layer_norm(input: _t.Tensor, normalized_shape: _t.Ints, weight: _t.Tensor | None, bias: _t.Tensor | None, eps: _b.float, *, out: _t.Outputs | None = None, stream: Stream | None = None) -> _t.Results:
    """`layer_norm`, with the mean and the inverse deviation. For 16 bits those are float32."""
def native_rms_norm(input: _t.Tensor, weight: _t.Tensor, eps: _b.float = 1e-06, *, out: _t.Outputs | None = None, stream: Stream | None = None) -> _t.Results:
    """`rms_norm` over the axes that `weight` covers, with the inverse root mean square."""
def renorm(input: _t.Tensor, p: _t.Scalar, dim: _b.int, maxnorm: _t.Scalar, *, out: _t.Outputs | None = None, stream: Stream | None = None) -> _t.Array:
    """Scales down each slice along `dim` whose norm of order `p` is over `maxnorm`."""
def rms_norm(input: _t.Tensor, normalized_shape: _t.Ints, weight: _t.Tensor | None = None, eps: _b.float | None = None, *, out: _t.Outputs | None = None, stream: Stream | None = None) -> _t.Array:
    """Divides the last axes by their root mean square, then scales each element.

    `eps` defaults to the machine epsilon of the compute type, which for 16 bits is float32."""
def rms_norm_grad(grad_out: _t.Tensor, input: _t.Tensor, rstd: _t.Tensor, weight: _t.Tensor, *, out: _t.Outputs | None = None, stream: Stream | None = None) -> _t.Results:
    """The gradients of `native_rms_norm`."""
def amp_update_scale(input: _t.Tensor, growth_tracker: _t.Tensor, found_inf: _t.Tensor, scale_growth_factor: _b.float = 2.0, scale_backoff_factor: _b.float = 0.5, growth_interval: _b.int = 2000, *, out: _t.Outputs | None = None, stream: Stream | None = None) -> _t.Results:
    """The next state of `torch.amp.GradScaler`, whose scale is `input`.

    The scale backs off if `found_inf` is not 0. It grows after `growth_interval` steps without
    that, unless it would overflow."""
def apply_adadelta(param: _t.Tensor, square_avg: _t.Tensor, acc_delta: _t.Tensor, grad: _t.Tensor, lr: _t.Tensor | _t.Scalar, rho: _t.Tensor | _t.Scalar, eps: _t.Tensor | _t.Scalar, *, stream: Stream | None = None) -> _t.Results:
    """One step of `torch.optim.Adadelta`, in place."""
def apply_adagrad(param: _t.Tensor, square_sum: _t.Tensor, grad: _t.Tensor, lr: _t.Tensor | _t.Scalar, eps: _t.Tensor | _t.Scalar = 0.0, l1: _t.Tensor | _t.Scalar = 0.0, l2: _t.Tensor | _t.Scalar = 0.0, accumulate: _b.bool = True, indices: _t.Tensor | None = None, coalesce: _b.bool = False, *, stream: Stream | None = None) -> _t.Results:
    """One step of Adagrad, in place, followed by the proximal step of `apply_gradient_descent`.

    `eps` is outside the root. Without `accumulate`, `square_sum` keeps its values. With `indices`,
    row k of `grad` updates row `indices[k]`, in order if an index repeats, or with `coalesce` once
    with their sum. An index out of range is a fault, and then nothing is updated."""
def apply_adagrad_da(param: _t.Tensor, grad_sum: _t.Tensor, square_sum: _t.Tensor, grad: _t.Tensor, lr: _t.Tensor | _t.Scalar, l1: _t.Tensor | _t.Scalar, l2: _t.Tensor | _t.Scalar, step: _t.Tensor | _t.Scalar, *, stream: Stream | None = None) -> _t.Results:
    """One step of Adagrad with dual averaging, in place.

    After both sums take the gradient, `param` is `-lr * s / (sqrt(square_sum) + lr * l2 * step)`,
    where `s` is `grad_sum` moved towards 0 by at most `l1 * step`."""
def apply_adam(param: _t.Tensor, exp_avg: _t.Tensor, exp_avg_sq: _t.Tensor, grad: _t.Tensor, beta1_power: _t.Tensor | _t.Scalar, beta2_power: _t.Tensor | _t.Scalar, lr: _t.Tensor | _t.Scalar, beta1: _t.Tensor | _t.Scalar, beta2: _t.Tensor | _t.Scalar, eps: _t.Tensor | _t.Scalar, weight_decay: _t.Tensor | _t.Scalar = 0.0, nesterov: _b.bool = False, *, stream: Stream | None = None) -> _t.Results:
    """One step of Adam, in place. Unlike in PyTorch, `eps` is added before the bias correction.

    The powers are the betas to the power of this step's number; 0 turns the correction off. The
    weight decay is decoupled. Each hyper-parameter is a number or a tensor of one element."""
def apply_adam_w(param: _t.Tensor, exp_avg: _t.Tensor, exp_avg_sq: _t.Tensor, beta1_power: _t.Tensor, beta2_power: _t.Tensor, lr: _t.Tensor, weight_decay: _t.Tensor, beta1: _t.Tensor, beta2: _t.Tensor, eps: _t.Tensor, grad: _t.Tensor, max_grad_norm: _t.Tensor | None = None, amsgrad: _b.bool = False, maximize: _b.bool = False, *, stream: Stream | None = None) -> _t.Results:
    """`apply_adam_w_v2` with its settings in tensors of one element.

    `beta1_power` and `beta2_power` are taken as the betas to the power of the number of earlier
    steps, so they are 1 at first. They are not updated. `max_grad_norm` has no documented meaning
    and is refused, as is `amsgrad`, which has no other tensor for its state."""
def apply_adam_w_v2(param: _t.Tensor, exp_avg: _t.Tensor, exp_avg_sq: _t.Tensor, max_exp_avg_sq: _t.Tensor | None, grad: _t.Tensor, step: _t.Tensor, lr: _b.float = 0.001, beta1: _b.float = 0.9, beta2: _b.float = 0.999, weight_decay: _b.float = 0.01, eps: _b.float = 1e-08, amsgrad: _b.bool = False, maximize: _b.bool = False, *, stream: Stream | None = None) -> _t.Results:
    """One step of `torch.optim.AdamW`, in place. `step` holds the number of earlier steps.

    The tensors may differ in dtype. `max_exp_avg_sq` is used only with `amsgrad`."""
def apply_adamax(param: _t.Tensor, exp_avg: _t.Tensor, exp_inf: _t.Tensor, grad: _t.Tensor, beta1_power: _t.Tensor | _t.Scalar, lr: _t.Tensor | _t.Scalar, beta1: _t.Tensor | _t.Scalar, beta2: _t.Tensor | _t.Scalar, eps: _t.Tensor | _t.Scalar, *, stream: Stream | None = None) -> _t.Results:
    """One step of Adamax, in place. `eps` is added to the divisor, and not to `exp_inf`."""
def apply_add_sign(param: _t.Tensor, exp_avg: _t.Tensor, grad: _t.Tensor, lr: _t.Tensor | _t.Scalar, alpha: _t.Tensor | _t.Scalar, sign_decay: _t.Tensor | _t.Scalar, beta: _t.Tensor | _t.Scalar, *, stream: Stream | None = None) -> _t.Results:
    """One step of AddSign, in place. `exp_avg` decays by `beta` towards the gradient, and `param`
    loses `lr * grad * (alpha + sign_decay * sign(grad) * sign(exp_avg))`."""
def apply_ftrl(param: _t.Tensor, square_sum: _t.Tensor, linear: _t.Tensor, grad: _t.Tensor, lr: _t.Tensor | _t.Scalar, l1: _t.Tensor | _t.Scalar = 0.0, l2: _t.Tensor | _t.Scalar = 0.0, lr_power: _t.Tensor | _t.Scalar = -0.5, l2_shrinkage: _t.Tensor | _t.Scalar = 0.0, indices: _t.Tensor | None = None, *, stream: Stream | None = None) -> _t.Results:
    """One step of FTRL-Proximal, in place. `indices` is as in `apply_adagrad`.

    With `r = square_sum ** -lr_power / lr`, `linear` gains `grad + 2 * l2_shrinkage * param`, less
    `param` times the growth of `r`. `param` becomes `-s / (r + 2 * l2)`, where `s` is `linear`
    moved towards 0 by at most `l1`."""
def apply_gradient_descent(param: _t.Tensor, grad: _t.Tensor, lr: _t.Tensor | _t.Scalar, l1: _t.Tensor | _t.Scalar = 0.0, l2: _t.Tensor | _t.Scalar = 0.0, *, stream: Stream | None = None) -> _t.Results:
    """`param -= lr * grad`. It then moves towards 0 by at most `lr * l1`, and is divided by
    `1 + lr * l2`."""
def apply_momentum(param: _t.Tensor, velocity: _t.Tensor, grad: _t.Tensor, lr: _t.Tensor | _t.Scalar, momentum: _t.Tensor | _t.Scalar, grad_factor: _t.Tensor | _t.Scalar = 1.0, nesterov: _b.bool = False, *, stream: Stream | None = None) -> _t.Results:
    """One step of descent with momentum, in place, on `grad * grad_factor`."""
def apply_power_sign(param: _t.Tensor, exp_avg: _t.Tensor, grad: _t.Tensor, lr: _t.Tensor | _t.Scalar, log_base: _t.Tensor | _t.Scalar, sign_decay: _t.Tensor | _t.Scalar, beta: _t.Tensor | _t.Scalar, *, stream: Stream | None = None) -> _t.Results:
    """`apply_add_sign`, with `exp(log_base * sign_decay * sign(grad) * sign(exp_avg))` as the
    last factor."""
def apply_rms_prop(param: _t.Tensor, square_avg: _t.Tensor, velocity: _t.Tensor, grad_avg: _t.Tensor | None, grad: _t.Tensor, lr: _t.Tensor | _t.Scalar, decay: _t.Tensor | _t.Scalar, momentum: _t.Tensor | _t.Scalar, eps: _t.Tensor | _t.Scalar, *, stream: Stream | None = None) -> _t.Results:
    """One step of RMSProp, in place. It is centred if there is a `grad_avg`.

    Unlike in PyTorch, `eps` is inside the root, and `velocity` includes the learning rate."""
def apply_sgd(param: _t.Tensor, velocity: _t.Tensor, is_first: _t.Tensor, grad: _t.Tensor, lr: _t.Tensor | _t.Scalar, momentum: _t.Tensor | _t.Scalar, dampening: _t.Tensor | _t.Scalar = 0.0, weight_decay: _t.Tensor | _t.Scalar = 0.0, nesterov: _b.bool = False, *, stream: Stream | None = None) -> _t.Results:
    """One step of `torch.optim.SGD`, in place, with a flag for each element's first step.

    Where `is_first` is positive, `velocity` is set and the flag is cleared. A `momentum` of 0
    leaves both as they are."""
def fused_sgd(params: _t.Tensors, grads: _t.Tensors, momentum_buffer_list: _t.Tensors | None = None, grad_scale: _t.Tensor | None = None, weight_decay: _b.float = 0.0, momentum: _b.float = 0.0, lr: _b.float = 0.001, dampening: _b.float = 0.0, nesterov: _b.bool = False, maximize: _b.bool = False, is_first_step: _b.bool = False, *, stream: Stream | None = None) -> _t.Results:
    """One step of `torch.optim.SGD` on each tensor of a list, in place.

    There must be buffers exactly if `momentum` is not 0; the first step sets them. With
    `grad_scale`, the gradients are first divided by it, in place too."""
def lars_gradient(param: _t.Tensor, grad: _t.Tensor, param_squares: _t.Tensor | _t.Scalar, grad_squares: _t.Tensor | _t.Scalar, weight_decay: _t.Tensor | _t.Scalar, lr: _t.Tensor | _t.Scalar, trust: _t.Tensor | _t.Scalar = 0.001, eps: _t.Tensor | _t.Scalar = 1e-05, clip: _b.bool = False, *, out: _t.Outputs | None = None, stream: Stream | None = None) -> _t.Array:
    """The gradient as LARS scales it: `rate * (grad + weight_decay * param)`.

    With p and g the roots of the two sums of squares, the rate is
    `trust * p / (g + weight_decay * p + eps)`. `clip` makes it `min(rate / lr, 1)`."""
def adaptive_avg_pool1d(input: _t.Tensor, output_size: _t.OptionalInts, *, out: _t.Outputs | None = None, stream: Stream | None = None) -> _t.Array:
    """The means of `output_size` windows that cover the last axis of (N, C, L) or (C, L)."""
def adaptive_avg_pool2d(input: _t.Tensor, output_size: _t.OptionalInts, *, out: _t.Outputs | None = None, stream: Stream | None = None) -> _t.Array:
    """The means of windows that cover the last two axes. A size of None keeps the input's."""
def adaptive_avg_pool2d_backward(grad_output: _t.Tensor, input: _t.Tensor, *, out: _t.Outputs | None = None, stream: Stream | None = None) -> _t.Array:
    """The gradient of `adaptive_avg_pool2d`. The input gives only its shape and layout."""
def adaptive_avg_pool3d(input: _t.Tensor, output_size: _t.OptionalInts, *, out: _t.Outputs | None = None, stream: Stream | None = None) -> _t.Array:
    """The means of windows that cover the last three axes. A size of None keeps the input's."""
def adaptive_avg_pool3d_backward(grad_output: _t.Tensor, input: _t.Tensor, *, out: _t.Outputs | None = None, stream: Stream | None = None) -> _t.Array:
    """The gradient of `adaptive_avg_pool3d`. The input gives only its shape and layout."""
def adaptive_max_pool1d(input: _t.Tensor, output_size: _t.OptionalInts, return_indices: _b.bool = False, *, out: _t.Outputs | None = None, stream: Stream | None = None) -> _t.Results:
    """The maxima of windows that cover the last axis. Indices are as in `max_pool2d`."""
def adaptive_max_pool2d(input: _t.Tensor, output_size: _t.OptionalInts, return_indices: _b.bool = False, *, out: _t.Outputs | None = None, stream: Stream | None = None) -> _t.Results:
    """The maxima of windows that cover the last two axes. Indices are as in `max_pool2d`."""
def adaptive_max_pool2d_backward(grad_output: _t.Tensor, input: _t.Tensor, indices: _t.Tensor, *, out: _t.Outputs | None = None, stream: Stream | None = None) -> _t.Array:
    """The gradient of `adaptive_max_pool2d`. A bad index is an error at synchronise."""
def adaptive_max_pool3d(input: _t.Tensor, output_size: _t.OptionalInts, return_indices: _b.bool = False, *, out: _t.Outputs | None = None, stream: Stream | None = None) -> _t.Results:
    """The maxima of windows that cover the last three axes. Indices are as in `max_pool2d`."""
def adaptive_max_pool3d_backward(grad_output: _t.Tensor, input: _t.Tensor, indices: _t.Tensor, *, out: _t.Outputs | None = None, stream: Stream | None = None) -> _t.Array:
    """The gradient of `adaptive_max_pool3d`. A bad index is an error at synchronise."""
def asymmetric_avg_pool(input: _t.Tensor, kernel_size: _t.Ints, stride: _t.Ints, padding: _t.Ints, padding_after: _t.Ints, ceil_mode: _b.bool = False, count_include_pad: _b.bool = True, divisor_override: _b.int = 0, *, out: _t.Outputs | None = None, stream: Stream | None = None) -> _t.Array:
    """`avg_pool2d` over the one to three last axes that `kernel_size` has entries for.

    `padding` comes before each axis and `padding_after` after it. They may be of any size."""
def asymmetric_avg_pool_backward(grad_output: _t.Tensor, input: _t.Tensor, kernel_size: _t.Ints, stride: _t.Ints, padding: _t.Ints, padding_after: _t.Ints, ceil_mode: _b.bool = False, count_include_pad: _b.bool = True, divisor_override: _b.int = 0, *, out: _t.Outputs | None = None, stream: Stream | None = None) -> _t.Array:
    """The gradient of `asymmetric_avg_pool`. The input gives only its shape and layout."""
def asymmetric_max_pool(input: _t.Tensor, kernel_size: _t.Ints, stride: _t.Ints, padding: _t.Ints, padding_after: _t.Ints, ceil_mode: _b.bool = False, return_indices: _b.bool = False, *, out: _t.Outputs | None = None, stream: Stream | None = None) -> _t.Results:
    """`max_pool2d` with the windows of `asymmetric_avg_pool`, and int32 indices.

    The padding must be less than the kernel."""
def asymmetric_max_pool_backward(grad_output: _t.Tensor, input: _t.Tensor, indices: _t.Tensor, kernel_size: _t.Ints, stride: _t.Ints, padding: _t.Ints, padding_after: _t.Ints, ceil_mode: _b.bool = False, *, out: _t.Outputs | None = None, stream: Stream | None = None) -> _t.Array:
    """The gradient of `asymmetric_max_pool`. An index outside its plane fails at synchronise."""
def avg_pool1d(input: _t.Tensor, kernel_size: _t.Ints, stride: _t.Ints | None = None, padding: _t.Ints = (0,), ceil_mode: _b.bool = False, count_include_pad: _b.bool = True, *, out: _t.Outputs | None = None, stream: Stream | None = None) -> _t.Array:
    """The mean of each window over the last axis of (N, C, L) or (C, L)."""
def avg_pool2d(input: _t.Tensor, kernel_size: _t.Ints, stride: _t.Ints | None = None, padding: _t.Ints = (0,), ceil_mode: _b.bool = False, count_include_pad: _b.bool = True, divisor_override: _b.int | None = None, *, cube_math_type: _b.int = 0, out: _t.Outputs | None = None, stream: Stream | None = None) -> _t.Array:
    """The mean of each window over the last two axes of (N, C, H, W) or (C, H, W).

    An empty stride is the kernel's size, and a divisor_override of 0 is none. Every cubeMathType,
    from 0 to 4, keeps full accuracy. Lengths and window settings must be below 2^31."""
def avg_pool2d_backward(grad_output: _t.Tensor, input: _t.Tensor, kernel_size: _t.Ints, stride: _t.Ints | None = None, padding: _t.Ints = (0,), ceil_mode: _b.bool = False, count_include_pad: _b.bool = True, divisor_override: _b.int | None = None, *, cube_math_type: _b.int = 0, out: _t.Outputs | None = None, stream: Stream | None = None) -> _t.Array:
    """The gradient of `avg_pool2d`. The input gives only its shape and layout."""
def avg_pool3d(input: _t.Tensor, kernel_size: _t.Ints, stride: _t.Ints | None = None, padding: _t.Ints = (0,), ceil_mode: _b.bool = False, count_include_pad: _b.bool = True, divisor_override: _b.int | None = None, *, out: _t.Outputs | None = None, stream: Stream | None = None) -> _t.Array:
    """`avg_pool2d` over three axes. Unlike in PyTorch, padding may make room for the kernel."""
def avg_pool3d_backward(grad_output: _t.Tensor, input: _t.Tensor, kernel_size: _t.Ints, stride: _t.Ints | None = None, padding: _t.Ints = (0,), ceil_mode: _b.bool = False, count_include_pad: _b.bool = True, divisor_override: _b.int | None = None, *, out: _t.Outputs | None = None, stream: Stream | None = None) -> _t.Array:
    """The gradient of `avg_pool3d`. The input gives only its shape and layout."""
def max_pool1d(input: _t.Tensor, kernel_size: _t.Ints, stride: _t.Ints | None = None, padding: _t.Ints = (0,), dilation: _t.Ints = (1,), ceil_mode: _b.bool = False, return_indices: _b.bool = False, *, out: _t.Outputs | None = None, stream: Stream | None = None) -> _t.Results:
    """`max_pool2d` over the last axis of (N, C, L) or (C, L)."""
def max_pool2d(input: _t.Tensor, kernel_size: _t.Ints, stride: _t.Ints | None = None, padding: _t.Ints = (0,), dilation: _t.Ints = (1,), ceil_mode: _b.bool = False, return_indices: _b.bool = False, *, out: _t.Outputs | None = None, stream: Stream | None = None) -> _t.Results:
    """The maximum of each window over the last two axes of (N, C, H, W) or (C, H, W).

    An index counts row by row within a plane, and names a window's first maximum or its last NaN.
    An empty stride is the kernel's size. Lengths and window settings must be below 2^31, and with
    indices the size of a plane too."""
def max_pool2d_with_indices(input: _t.Tensor, kernel_size: _t.Ints, stride: _t.Ints | None = None, padding: _t.Ints = (0,), dilation: _t.Ints = (1,), ceil_mode: _b.bool = False, *, out: _t.Outputs | None = None, stream: Stream | None = None) -> _t.Results:
    """`max_pool2d` with its indices, which may be int32 or int64."""
def max_pool2d_with_indices_backward(grad_output: _t.Tensor, input: _t.Tensor, indices: _t.Tensor, kernel_size: _t.Ints, stride: _t.Ints | None = None, padding: _t.Ints = (0,), dilation: _t.Ints = (1,), ceil_mode: _b.bool = False, *, out: _t.Outputs | None = None, stream: Stream | None = None) -> _t.Array:
    """The gradient of `max_pool2d`. An index outside its plane is an error at synchronise."""
def max_pool2d_with_mask(input: _t.Tensor, kernel_size: _t.Ints, stride: _t.Ints | None = None, padding: _t.Ints = (0,), dilation: _t.Ints = (1,), ceil_mode: _b.bool = False, *, out: _t.Outputs | None = None, stream: Stream | None = None) -> _t.Results:
    """`max_pool2d` with a buffer that only `max_pool2d_with_mask_backward` can read.

    The buffer is int8, of shape (N, C, kH kW, 32 (ceil(Hout Wout / 16) + 1))."""
def max_pool2d_with_mask_backward(grad_output: _t.Tensor, input: _t.Tensor, indices: _t.Tensor, kernel_size: _t.Ints, stride: _t.Ints | None = None, padding: _t.Ints = (0,), dilation: _t.Ints = (1,), ceil_mode: _b.bool = False, *, out: _t.Outputs | None = None, stream: Stream | None = None) -> _t.Array:
    """The gradient of `max_pool2d_with_mask`, from the buffer that it wrote."""
def max_pool3d(input: _t.Tensor, kernel_size: _t.Ints, stride: _t.Ints | None = None, padding: _t.Ints = (0,), dilation: _t.Ints = (1,), ceil_mode: _b.bool = False, return_indices: _b.bool = False, *, out: _t.Outputs | None = None, stream: Stream | None = None) -> _t.Results:
    """`max_pool2d` over the last three axes of (N, C, D, H, W) or (C, D, H, W)."""
def max_pool3d_with_indices(input: _t.Tensor, kernel_size: _t.Ints, stride: _t.Ints | None = None, padding: _t.Ints = (0,), dilation: _t.Ints = (1,), ceil_mode: _b.bool = False, *, out: _t.Outputs | None = None, stream: Stream | None = None) -> _t.Results:
    """`max_pool3d` with its indices, which may be int32 or int64."""
def max_pool3d_with_indices_backward(grad_output: _t.Tensor, input: _t.Tensor, indices: _t.Tensor, kernel_size: _t.Ints, stride: _t.Ints | None = None, padding: _t.Ints = (0,), dilation: _t.Ints = (1,), ceil_mode: _b.bool = False, *, out: _t.Outputs | None = None, stream: Stream | None = None) -> _t.Array:
    """The gradient of `max_pool3d`. An index outside its plane is an error at synchronise."""
def max_unpool1d(input: _t.Tensor, indices: _t.Tensor, kernel_size: _t.Ints, stride: _t.Ints | None = None, padding: _t.Ints = (0,), output_size: _t.Ints | None = None, *, out: _t.Outputs | None = None, stream: Stream | None = None) -> _t.Array:
    """`max_unpool2d` over the last axis."""
def max_unpool2d(input: _t.Tensor, indices: _t.Tensor, kernel_size: _t.Ints, stride: _t.Ints | None = None, padding: _t.Ints = (0,), output_size: _t.Ints | None = None, *, out: _t.Outputs | None = None, stream: Stream | None = None) -> _t.Array:
    """Zeros, with each value at its index in a plane.

    Of values with one index, the last stays. An index outside its plane is an error at synchronise."""
def max_unpool3d(input: _t.Tensor, indices: _t.Tensor, kernel_size: _t.Ints, stride: _t.Ints | None = None, padding: _t.Ints = (0,), output_size: _t.Ints | None = None, *, out: _t.Outputs | None = None, stream: Stream | None = None) -> _t.Array:
    """`max_unpool2d` over the last three axes."""
def add_rms_norm_cast(x1: _t.Tensor, x2: _t.Tensor, gamma: _t.Tensor, epsilon: _b.float = 1e-06, *, out: _t.Outputs | None = None, stream: Stream | None = None) -> _t.Results:
    """`add_rms_norm`, with its result as FLOAT and as the inputs are."""
def add_rms_norm_dynamic_mx_quant(x1: _t.Tensor, x2: _t.Tensor, gamma: _t.Tensor, beta: _t.Tensor | None = None, epsilon: _b.float = 1e-06, scale_alg: _b.int = 0, round_mode: _b.str = 'rint', dst_type: _t.DType | None = None, output_rstd: _b.bool = False, *, out: _t.Outputs | None = None, stream: Stream | None = None) -> _t.Results:
    """`rms_norm_dynamic_mx_quant` of `x1 + x2`, and that sum."""
def add_rms_norm_dynamic_quant(x1: _t.Tensor, x2: _t.Tensor, gamma: _t.Tensor, smooth_scale1: _t.Tensor | None = None, smooth_scale2: _t.Tensor | None = None, beta: _t.Tensor | None = None, epsilon: _b.float = 1e-06, output_mask: _t.Bools | None = None, dst_type: _t.DType | None = None, *, out: _t.Outputs | None = None, stream: Stream | None = None) -> _t.Results:
    """`dynamic_quant` of `rms_norm(x1 + x2) * gamma + beta`, with each smoothing, and that sum.

    `output_mask` says which of the two are wanted. By default that is the first, and the second
    if both smoothings are given."""
def add_rms_norm_quant(x1: _t.Tensor, x2: _t.Tensor, gamma: _t.Tensor, scales1: _t.Tensor, zero_points1: _t.Tensor | None = None, beta: _t.Tensor | None = None, scales2: _t.Tensor | None = None, zero_points2: _t.Tensor | None = None, axis: _b.int = -1, epsilon: _b.float = 1e-06, div_mode: _b.bool = True, dst_type: _t.DType | None = None, *, out: _t.Outputs | None = None, stream: Stream | None = None) -> _t.Results:
    """`rms_norm_quant` of `x1 + x2`, and that sum. With `scales2` it is quantised a second time."""
def anti_mx_quant(x: _t.Tensor, mxscale: _t.Tensor, axis: _b.int = -1, dst_type: _t.DType | None = None, *, out: _t.Outputs | None = None, stream: Stream | None = None) -> _t.Array:
    """The values that `dynamic_mx_quant` stands for, in blocks of 32. BF16 is the default."""
def ascend_anti_quant(x: _t.Tensor, scale: _t.Tensor, offset: _t.Tensor | None = None, dst_type: _t.DType | None = None, sqrt_mode: _b.bool = False, *, out: _t.Outputs | None = None, stream: Stream | None = None) -> _t.Array:
    """`(x + offset) * scale`, as FLOAT16 by default. INT32 holds eight 4-bit values.

    `sqrt_mode` is refused: its meaning is not documented."""
def ascend_quant(x: _t.Tensor, scale: _t.Tensor, offset: _t.Tensor | None = None, sqrt_mode: _b.bool = False, round_mode: _b.str = 'round', dst_type: _t.DType | None = None, axis: _b.int = -1, *, out: _t.Outputs | None = None, stream: Stream | None = None) -> _t.Array:
    """`x * scale + offset`, rounded and saturated to one of the formats of `dynamic_quant`.

    Vectors lie along `axis`. Integers round by "rint" or "round", which both send ties to even,
    or by "floor", "ceil" or "trunc". `sqrt_mode` is refused: its meaning is not documented."""
def clipped_swiglu(x: _t.Tensor, group_index: _t.Tensor | None = None, dim: _b.int = -1, alpha: _b.float = 1.702, limit: _b.float = 7.0, bias: _b.float = 1.0, interleaved: _b.bool = True, *, out: _t.Outputs | None = None, stream: Stream | None = None) -> _t.Array:
    """`a * sigmoid(alpha * a) * (b + bias)`, with `a` at most `limit`, and `b` so in size.

    `a` is the first half along `dim`, or if `interleaved` the even entries of the last axis.
    `group_index` counts the rows of each group, and later rows get zeros."""
def dequant_bias(x: _t.Tensor, weight_scale: _t.Tensor, activation_scale: _t.Tensor | None = None, bias: _t.Tensor | None = None, output_dtype: _t.DType | None = None, *, out: _t.Outputs | None = None, stream: Stream | None = None) -> _t.Array:
    """What `quant_matmul` makes of its int32 sums `x`, as FLOAT16 by default."""
def dequant_swiglu_quant(x: _t.Tensor, weight_scale: _t.Tensor | None = None, activation_scale: _t.Tensor | None = None, bias: _t.Tensor | None = None, quant_scale: _t.Tensor | None = None, quant_offset: _t.Tensor | None = None, group_index: _t.Tensor | None = None, activate_left: _b.bool = False, quant_mode: _b.str = 'static', dst_type: _t.DType | None = None, round_mode: _b.str = 'rint', activate_dim: _b.int = -1, swiglu_mode: _b.int = 0, clamp_limit: _b.float = 7.0, glu_alpha: _b.float = 1.702, glu_bias: _b.float = 1.0, *, out: _t.Outputs | None = None, stream: Stream | None = None) -> _t.Results:
    """Dequantises the sums of a product, applies SwiGLU along the rows, and quantises again.

    An INT32 `x` stands for `x * weight_scale * activation_scale`. An INT32 bias is added before
    that, and a float one after. A float `x` takes none of the three. SiLU goes to the second half
    of a row, or with `activate_left` to the first. The `swiglu_mode` 1 is `clipped_swiglu`, whose
    gates are always the even columns. `activate_dim` must be the last axis.

    The mode "dynamic" is `dynamic_quant` with `quant_scale` to smooth. "static" rounds
    `value / quant_scale + quant_offset`, and its `scale` is 0. `group_index` counts the rows of
    each group, and the factors of columns may have a row for each. Later rows get zeros."""
def dynamic_block_quant(x: _t.Tensor, min_scale: _b.float = 0.0, round_mode: _b.str = 'rint', dst_type: _t.DType | None = None, row_block_size: _b.int = 1, col_block_size: _b.int = 128, dst_type_max: _b.float = 0.0, *, out: _t.Outputs | None = None, stream: Stream | None = None) -> _t.Results:
    """`dynamic_quant` to INT8 or a float8, with a scale for each block of each matrix.

    `min_scale` and `dst_type_max` are refused: their meaning is not documented."""
def dynamic_mx_quant(x: _t.Tensor, axis: _b.int = -1, round_mode: _b.str = 'rint', dst_type: _t.DType | None = None, block_size: _b.int = 32, scale_alg: _b.int = 0, dst_type_max: _b.float = 0.0, max_low_bound: _b.float = 0.0, *, out: _t.Outputs | None = None, stream: Stream | None = None) -> _t.Results:
    """Quantises blocks along `axis` to a float8, or by default to FLOAT4_E2M1, with E8M0 scales.

    A scale gives the block's greatest size the format's last exponent, and values above the last
    level saturate. With a float8 and a `scale_alg` of 1, it is the least with which none does. It
    is NaN for a block that is not finite. Scales come in pairs, on a new last axis, and a last odd
    one is paired with the byte 0. Two values of 4 bits share a byte along the last axis.

    Only the `round_mode` "rint" is taken, and `dst_type_max` and `max_low_bound` are refused: the
    meaning of the rest is not documented."""
def dynamic_mx_quant_with_dual_axis(x: _t.Tensor, round_mode: _b.str = 'rint', dst_type: _t.DType | None = None, scale_alg: _b.int = 0, dst_type_max: _b.float = 0.0, *, out: _t.Outputs | None = None, stream: Stream | None = None) -> _t.Results:
    """`dynamic_mx_quant` along the last axis, and then along the one before."""
def dynamic_quant(x: _t.Tensor, smooth_scales: _t.Tensor | None = None, group_index: _t.Tensor | None = None, dst_type: _t.DType | None = None, is_symmetrical: _b.bool = True, quant_mode: _b.str = 'pertoken', dst_type_max: _b.float = 0.0, *, out: _t.Outputs | None = None, stream: Stream | None = None) -> _t.Results:
    """Quantises `x * smooth_scales`, so that it is about `(y - offset) * scale`.

    `dst_type` is INT8, which is the default, INT4, a float8, or INT32 for eight 4-bit values in
    each element. The scale takes the greatest size to the greatest level. Unless `is_symmetrical`,
    there is an offset too, and the data's range becomes the format's. Data with no range get a
    scale of 0.

    | `quant_mode` | A scale for | `smooth_scales` |
    |---|---|---|
    | "pertoken" | each row | a row, or one for each group |
    | "perchannel" | each column of each matrix | one for each row of a matrix |
    | "pertensor" | all | a row |

    `group_index` has the end of each group of rows. Rows after the last get zeros.
    `dst_type_max` is refused: its meaning is not documented."""
def fake_quant_per_channel_affine_cachemask(input: _t.Tensor, scale: _t.Tensor, zero_point: _t.Tensor, axis: _b.int, quant_min: _b.int, quant_max: _b.int, *, out: _t.Outputs | None = None, stream: Stream | None = None) -> _t.Results:
    """`fake_quantize_per_channel_affine`, and where it did not clamp."""
def fake_quant_per_tensor_affine_cachemask(input: _t.Tensor, scale: _t.Tensor, zero_point: _t.Tensor, fake_quant_enabled: _b.float, quant_min: _b.int, quant_max: _b.int, *, out: _t.Outputs | None = None, stream: Stream | None = None) -> _t.Results:
    """`fake_quantize_per_tensor_affine`, and where it did not clamp.

    If `fake_quant_enabled` is below 1, the input is copied and the mask is true."""
def fake_quantize_per_channel_affine(input: _t.Tensor, scale: _t.Tensor, zero_point: _t.Tensor, axis: _b.int, quant_min: _b.int, quant_max: _b.int, *, out: _t.Outputs | None = None, stream: Stream | None = None) -> _t.Array:
    """`fake_quantize_per_tensor_affine` with a scale and a zero point for each index of an axis.

    As in PyTorch, floating zero points are added before rounding, and may have any value."""
def fake_quantize_per_tensor_affine(input: _t.Tensor, scale: _t.Tensor | _t.Scalar, zero_point: _t.Tensor | _t.Scalar, quant_min: _b.int, quant_max: _b.int, *, out: _t.Outputs | None = None, stream: Stream | None = None) -> _t.Array:
    """`(clamp(round(input / scale) + zero_point, quant_min, quant_max) - zero_point) * scale`.

    The bounds fit int32. A tensor's zero point outside them is an error at the synchronise."""
def flat_quant(x: _t.Tensor, kronecker_p1: _t.Tensor, kronecker_p2: _t.Tensor, clip_ratio: _b.float = 1.0, dst_type_max: _b.float = 0.0, dst_type: _t.DType | None = None, *, out: _t.Outputs | None = None, stream: Stream | None = None) -> _t.Results:
    """Quantises each `kronecker_p1 @ x[k] @ kronecker_p2` to INT4, or by default to eight in INT32.

    Its scale is its greatest size over `7 * clip_ratio`. `dst_type_max` is refused: its meaning is
    not documented."""
def fused_quant_matmul(x1: _t.Tensor, x2: _t.Tensor, x2_scale: _t.Tensor, x1_scale: _t.Tensor, bias: _t.Tensor | None = None, dtype: _t.DType | None = None, fused_op_type: _b.str = 'gelu_erf', *, out: _t.Outputs | None = None, stream: Stream | None = None) -> _t.Array:
    """`gelu` of `quant_matmul`, in the form "gelu_erf" or "gelu_tanh"."""
def gelu_quant(input: _t.Tensor, input_scale: _t.Tensor | None = None, input_offset: _t.Tensor | None = None, approximate: _b.str = 'none', quant_mode: _b.str = 'dynamic', round_mode: _b.str = 'rint', dst_type: _t.DType | None = None, *, out: _t.Outputs | None = None, stream: Stream | None = None) -> _t.Results:
    """Quantises `gelu(input) * input_scale`, as `dynamic_quant` does for each token.

    The mode "static" only adds `input_offset` and rounds, and has no `out_scale`. "dynamic" has no
    use for the offset."""
def group_quant(x: _t.Tensor, scale: _t.Tensor, group_index: _t.Tensor, offset: _t.Tensor | None = None, dst_type: _t.DType | None = None, *, out: _t.Outputs | None = None, stream: Stream | None = None) -> _t.Array:
    """`ascend_quant` of a matrix, with a row of `scale` for each group of rows, and one offset.

    `group_index` has the end of each group. Rows after the last get zeros."""
def int_conv2d(input: _t.Tensor, weight: _t.Tensor, bias: _t.Tensor | None = None, stride: _t.Ints = (1,), padding: _t.Ints = (0,), padding_after: _t.Ints | None = None, dilation: _t.Ints = (1,), groups: _b.int = 1, zero_point: _b.int = 0, weight_zero_point: _t.Ints = (0,), *, out: _t.Outputs | None = None, stream: Stream | None = None) -> _t.Array:
    """The exact int32 `conv2d` of `input - zero_point` and `weight - weight_zero_point`.

    Both are int8, and best have their channels last, as the result has. The weight has one zero
    point, or one for each output channel. `padding_after` is for the far ends, if it differs. Sums
    wrap. In a compiled function, what is done to the result happens before it is stored. A line of
    the result may span 2^28 elements of the padded input."""
def int_matmul(input: _t.Tensor, other: _t.Tensor, *, out: _t.Outputs | None = None, stream: Stream | None = None) -> _t.Array:
    """`int_mm` for batches of matrices, which broadcast."""
def quant_matmul(x1: _t.Tensor, x2: _t.Tensor, x2_scale: _t.Tensor, x1_scale: _t.Tensor | None = None, bias: _t.Tensor | None = None, dtype: _t.DType | None = None, *, x2_offset: _t.Tensor | None = None, y_offset: _t.Tensor | None = None, transpose_x1: _b.bool = False, transpose_x2: _b.bool = False, group_size: _b.int = 0, y_scale: _t.Tensor | None = None, x1_offset: _t.Tensor | None = None, out: _t.Outputs | None = None, stream: Stream | None = None) -> _t.Array:
    """`(x1 @ x2) * x2_scale * x1_scale + bias`, for quantised matrices or batches of them.

    An INT32 bias is added before the scales. `dtype` is a float, FLOAT by default; or INT8, which
    rounds and saturates; or INT32 for the sums and the bias, with no use for `x2_scale`. A scale
    may be the words of `trans_quant_param`. INT32 factors have eight 4-bit values in an element.
    Those of `x1` lie along K, and those of `x2` along K or N. An integer `x2` may be in FRACTAL_NZ.

    | Scales for | `x1_scale` | `x2_scale` |
    |---|---|---|
    | tokens and channels | one, or (M,) | one, or (N,) |
    | groups of 4-bit integers, from which `x2_offset` is subtracted | the same | (K / k, N) |
    | blocks | (M / m, K / k) | (K / k, N / n) |
    | MX blocks, in E8M0 as from `dynamic_mx_quant` | (M, K / 64, 2) | (K / 64, N, 2) |

    `group_size` is `m << 32 | n << 16 | k`, where 0 means what the shapes give. For INT8 times
    4 bits, `x1 - 8` is multiplied, and `y_offset` is added before `x1_scale`. Small floats and
    blocks are decoded into the workspace first. `y_scale`, `x1_offset`, and other uses of
    `x2_offset` are refused: their meaning is not documented."""
def quant_matmul_add_(y: _t.Tensor, x1: _t.Tensor, x2: _t.Tensor, x2_scale: _t.Tensor, x1_scale: _t.Tensor | None = None, transpose_x1: _b.bool = False, transpose_x2: _b.bool = False, group_size: _b.int = 0, *, stream: Stream | None = None) -> _t.Results:
    """Adds `quant_matmul` to `y`."""
def quant_matmul_reduce_sum(x1: _t.Tensor, x2: _t.Tensor, x2_scale: _t.Tensor, x1_scale: _t.Tensor, dtype: _t.DType | None = None, *, transpose_x1: _b.bool = False, transpose_x2: _b.bool = False, group_size: _b.int = -1, dims: _t.Ints = (0,), keep_dims: _b.bool = False, out: _t.Outputs | None = None, stream: Stream | None = None) -> _t.Array:
    """The sum of a batch of `quant_matmul`. `x2` may be plain, or in FRACTAL_NZ.

    `dims` must be the batch axis, 0, and `group_size` must be -1 or 0, for no groups."""
def quantize(input: _t.Tensor, scales: _t.Tensor, zero_points: _t.Tensor | None, dtype: _t.DType, axis: _b.int = 1, *, out: _t.Outputs | None = None, stream: Stream | None = None) -> _t.Array:
    """`round(input / scales) + zero_points`, clamped to INT8, UINT8 or INT32. NaN gives the least.

    These are the integers of PyTorch's quantised tensors. The scales and the zero points each have
    one element, or one for each index of `axis`."""
def requantize(input: _t.Tensor, scale: _t.Tensor, offset: _t.Tensor, nudge: _t.Tensor | None = None, low: _b.int = -128, high: _b.int = 127, *, out: _t.Outputs | None = None, stream: Stream | None = None) -> _t.Array:
    """`clamp(round(input * scale + offset), low, high)` as int8, computed in float32.

    `nudge` is added before rounding, with the sign of `input`. Ties go to the even integer, and NaN
    gives `low`."""
def rescale(input: _t.Tensor, scale: _t.Tensor, zero_point: _t.Tensor, *, out: _t.Outputs | None = None, stream: Stream | None = None) -> _t.Array:
    """`(input - zero_point) * scale` in float32, for integers that stand for real numbers."""
def rms_norm_dynamic_mx_quant(x: _t.Tensor, gamma: _t.Tensor, beta: _t.Tensor | None = None, epsilon: _b.float = 1e-06, scale_alg: _b.int = 0, round_mode: _b.str = 'rint', dst_type: _t.DType | None = None, output_rstd: _b.bool = False, *, out: _t.Outputs | None = None, stream: Stream | None = None) -> _t.Results:
    """`dynamic_mx_quant` of `rms_norm(x) * gamma + beta`."""
def rms_norm_quant(x: _t.Tensor, gamma: _t.Tensor, scale: _t.Tensor, offset: _t.Tensor | None = None, beta: _t.Tensor | None = None, epsilon: _b.float = 1e-06, div_mode: _b.bool = True, output_rstd: _b.bool = False, dst_type: _t.DType | None = None, *, out: _t.Outputs | None = None, stream: Stream | None = None) -> _t.Results:
    """Rounds `(rms_norm(x) * gamma + beta) / scale + offset` to a format of `dynamic_quant`.

    Without `div_mode` the scale multiplies."""
def swi_glu_quant(x: _t.Tensor, smooth_scales: _t.Tensor | None = None, offsets: _t.Tensor | None = None, group_index: _t.Tensor | None = None, activate_left: _b.bool = False, quant_mode: _b.str = 'static', group_list_type: _b.int = 0, dst_type: _t.DType | None = None, *, out: _t.Outputs | None = None, stream: Stream | None = None) -> _t.Results:
    """SwiGLU along the rows, times `smooth_scales`, as INT8 or as INT4 in pairs.

    The mode "static" adds the `offsets`, and its `scale` is 0. "dynamic" has no use for them. It
    multiplies each row by `scale`, which is thus the inverse of that of `dynamic_quant`.
    `group_index` has the end of each group of rows, or its count if `group_list_type` is 1. The
    factors may have a row for each group. Rows after the last get zeros."""
def swiglu_mx_quant(x: _t.Tensor, activate_dim: _b.int = -1, activate_left: _b.bool = False, swiglu_mode: _b.int = 0, clamp_limit: _b.float = 7.0, glu_alpha: _b.float = 1.702, glu_bias: _b.float = 1.0, axis: _b.int = -1, dst_type: _t.DType | None = None, round_mode: _b.str = 'rint', scale_alg: _b.int = 0, max_dtype_value: _b.float = 0.0, *, out: _t.Outputs | None = None, stream: Stream | None = None) -> _t.Results:
    """`dynamic_mx_quant` of the SwiGLU of `dequant_swiglu_quant`, which is not rounded before."""
def trans_quant_param(scale: _t.Tensor, offset: _t.Tensor | None = None, round_mode: _b.int = 0, *, out: _t.Outputs | None = None, stream: Stream | None = None) -> _t.Array:
    """Scales as the 64-bit words that `quant_matmul` takes: their upper 19 bits, and bit 46.

    `offset` and the `round_mode` 1 are refused: their effect on the bits is not documented."""
def weight_quant_batch_matmul_v2(x: _t.Tensor, weight: _t.Tensor, antiquant_scale: _t.Tensor, antiquant_offset: _t.Tensor | None = None, quant_scale: _t.Tensor | None = None, quant_offset: _t.Tensor | None = None, bias: _t.Tensor | None = None, antiquant_group_size: _b.int = 0, inner_precise: _b.int = 0, *, out: _t.Outputs | None = None, stream: Stream | None = None) -> _t.Array:
    """`x @ ((weight + antiquant_offset) * antiquant_scale) + bias`, for x (..., K).

    The weights are (K, N), in either orientation, and are not rounded to the dtype of x. They are
    INT8, or signed 4-bit values with the first in the lowest bits: a descriptor of dtype INT4, or
    INT32 with eight in each element, of shape (K, N / 8) or (K / 8, N). Only weights with gaps on
    both axes, or between the elements of INT32, are copied, and then as they are. They may be in
    FRACTAL_NZ, if the group size is a multiple of 32.

    The scale and the offset broadcast to (1, N), or with a group size to (ceil(K / size), N). The
    size is even where 4-bit values are packed along K. `quant_scale` and `quant_offset` are
    refused: their meaning is not documented. With 4 bits, sizes in x beyond 1e-29 to 1e27 may lose
    precision or overflow. An `inner_precise` of 1 allows less accuracy, and gets the same."""
def bernoulli(input: _t.Tensor, p: _t.Tensor | _t.Scalar | None = None, *, generator: Generator | None = None, out: _t.Outputs | None = None, stream: Stream | None = None) -> _t.Array:
    """Ones with probability `p`, and zeros, in the shape and dtype of `input`.

    Without `p`, `input` holds the probabilities."""
def dropout(input: _t.Tensor, p: _b.float = 0.5, training: _b.bool = True, *, generator: Generator | None = None, out: _t.Outputs | None = None, stream: Stream | None = None) -> _t.Array:
    """Zeroes each element with probability `p`, and scales the others by `1 / (1 - p)`."""
def dropout_do_mask(input: _t.Tensor, mask: _t.Tensor, p: _b.float = 0.5, *, out: _t.Outputs | None = None, stream: Stream | None = None) -> _t.Array:
    """Dropout with a mask from `dropout_gen_mask`. It is also its own gradient."""
def dropout_gen_mask(size: _t.Ints, p: _b.float = 0.5, *, generator: Generator | None = None, out: _t.Outputs | None = None, stream: Stream | None = None) -> _t.Array:
    """The mask that `dropout` would use for a tensor of shape `size`.

    It is uint8. Bit `i % 8` of byte `i // 8` is set if element `i` is kept, and zero bits fill it
    up to a multiple of 16 bytes."""
def exponential(input: _t.Tensor, lambd: _b.float = 1.0, *, generator: Generator | None = None, out: _t.Outputs | None = None, stream: Stream | None = None) -> _t.Array:
    """Exponential values of rate `lambd`, in the shape and dtype of `input`."""
def multinomial(input: _t.Tensor, num_samples: _b.int, replacement: _b.bool = False, *, generator: Generator | None = None, out: _t.Outputs | None = None, stream: Stream | None = None) -> _t.Array:
    """Draws indices in proportion to the weights in each row.

    A weight that is negative, infinite or NaN is a fault, as is a row of zeros. Without
    replacement, a category of weight zero is drawn only when no other is left."""
def noise_dropout(input: _t.Tensor, keep_prob: _b.float, shared_axes: _b.int = 0, *, generator: Generator | None = None, out: _t.Outputs | None = None, stream: Stream | None = None) -> _t.Results:
    """Keeps elements with probability `keep_prob`, divided by it, and marks them in a bool mask.

    One toss decides for all of the last `shared_axes` axes: with 2, for a channel of an image."""
def normal(mean: _t.Tensor | _t.Scalar = 0.0, std: _t.Tensor | _t.Scalar = 1.0, size: _t.Ints | None = None, *, dtype: _t.DType | None = None, generator: Generator | None = None, out: _t.Outputs | None = None, stream: Stream | None = None) -> _t.Array:
    """Normal values. `size` and `dtype` are for a `mean` and a `std` that are both numbers.

    Types narrower than float64 reach 6.7 standard deviations."""
def random(input: _t.Tensor, from_: _b.int = 0, to: _b.int | None = None, *, generator: Generator | None = None, out: _t.Outputs | None = None, stream: Stream | None = None) -> _t.Array:
    """Whole numbers from [from_, to), in the shape and dtype of `input`.

    Without `to` they reach the dtype's maximum, or for a float 2 to the power of its precision.
    No number is more likely than another by over one part in 2^24."""
def random_gamma(alpha: _t.Tensor, scale: _t.Tensor, size: _t.Ints = (), *, generator: Generator | None = None, out: _t.Outputs | None = None, stream: Stream | None = None) -> _t.Array:
    """Gamma variates with mean `alpha * scale`, in the shape to which all three broadcast.

    A parameter that is not positive and finite is a fault. The draws have float32 resolution."""
def random_laplace(size: _t.Ints, *, dtype: _t.DType | None = None, generator: Generator | None = None, out: _t.Outputs | None = None, stream: Stream | None = None) -> _t.Array:
    """Values with the density `exp(-abs(x)) / 2`. The dtype is the output's, or else float32."""
def randperm(n: _b.int, *, dtype: _t.DType | None = None, generator: Generator | None = None, out: _t.Outputs | None = None, stream: Stream | None = None) -> _t.Array:
    """The numbers below `n` in a random order. The dtype, int64 by default, must hold them all."""
def rrelu_with_noise(input: _t.Tensor, noise: _t.Tensor, lower: _t.Scalar = 0.125, upper: _t.Scalar = 0.3333333333333333, training: _b.bool = False, *, generator: Generator | None = None, out: _t.Outputs | None = None, stream: Stream | None = None) -> _t.Array:
    """A leaky ReLU whose slopes are uniform from `lower` to `upper`.

    In training, `noise` gets the slope of each element, which is 1 where it is positive.
    Otherwise the slope is the middle of the range, and `noise` is left alone."""
def sample_candidates(true_classes: _t.Tensor, num_sampled: _b.int, range_max: _b.int, unique: _b.bool = False, log_uniform: _b.bool = False, remove_accidental_hits: _b.bool = False, *, generator: Generator | None = None, out: _t.Outputs | None = None, stream: Stream | None = None) -> _t.Results:
    """Draws classes below `range_max`, and says how often each class is expected among them.

    With `log_uniform`, class k has the chance `log((k + 2) / (k + 1)) / log(range_max + 1)`.
    `unique` passes over repeats, and `remove_accidental_hits` over the true classes. For a class
    of chance p the count is `p * num_sampled`, or `1 - (1 - p)**n` if `unique` took n draws and
    passed over some. A negative true class is a fault. `range_max` is at most 2^40."""
def uniform(input: _t.Tensor, from_: _b.float = 0.0, to: _b.float = 1.0, *, generator: Generator | None = None, out: _t.Outputs | None = None, stream: Stream | None = None) -> _t.Array:
    """Uniform values in the shape and dtype of `input`, which lie in [from_, to) once rounded.

    If the dtype has no value in that range, they are the one nearest to `from_`."""
def all(input: _t.Tensor, dim: _t.Ints | None = None, keepdim: _b.bool = False, *, out: _t.Outputs | None = None, stream: Stream | None = None) -> _t.Array:
    """Whether no element is zero. As in PyTorch, an empty `dim` reduces no axis."""
def amax(input: _t.Tensor, dim: _t.Ints = (), keepdim: _b.bool = False, *, out: _t.Outputs | None = None, stream: Stream | None = None) -> _t.Array:
    """The maximum, or NaN if there is one."""
def amin(input: _t.Tensor, dim: _t.Ints = (), keepdim: _b.bool = False, *, out: _t.Outputs | None = None, stream: Stream | None = None) -> _t.Array:
    """The minimum, or NaN if there is one."""
def aminmax(input: _t.Tensor, *, dim: _t.Ints | None = None, keepdim: _b.bool = False, out: _t.Outputs | None = None, stream: Stream | None = None) -> _t.Results:
    """The minimum and the maximum, in one pass. `dim` may list several axes."""
def any(input: _t.Tensor, dim: _t.Ints | None = None, keepdim: _b.bool = False, *, out: _t.Outputs | None = None, stream: Stream | None = None) -> _t.Array:
    """Whether some element is not zero. As in PyTorch, an empty `dim` reduces no axis."""
def argmax(input: _t.Tensor, dim: _b.int | None = None, keepdim: _b.bool = False, *, out: _t.Outputs | None = None, stream: Stream | None = None) -> _t.Array:
    """The index of the first maximum, or of the first NaN. The output may be int32."""
def argmin(input: _t.Tensor, dim: _b.int | None = None, keepdim: _b.bool = False, *, out: _t.Outputs | None = None, stream: Stream | None = None) -> _t.Array:
    """The index of the first minimum, or of the first NaN. The output may be int32."""
def bincount(input: _t.Tensor, weights: _t.Tensor | None = None, minlength: _b.int = 0, *, out: _t.Outputs | None = None, stream: Stream | None = None) -> _t.Array:
    """How often each value occurs, or the sum of its weights, taken in float64.

    In C the output may have any length from `minlength` up: spare bins are zero, and
    `aclGetViewShape` gives the length needed. A value that is negative or has no bin is a fault."""
def histc(input: _t.Tensor, bins: _b.int = 100, min: _t.Scalar = 0, max: _t.Scalar = 0, *, out: _t.Outputs | None = None, stream: Stream | None = None) -> _t.Array:
    """The number of elements in each of `bins` equal bins from `min` to `max`.

    If the two are equal the range is that of the data, and it is a fault if that is not finite.
    Counts are exact until they are stored."""
def histogram_fixed_width(input: _t.Tensor, range: _t.Tensor, bins: _b.int, *, out: _t.Outputs | None = None, stream: Stream | None = None) -> _t.Array:
    """The int32 counts in `bins` equal bins from `range[0]` to `range[1]`.

    Elements outside count in the first or the last bin, and NaN in none. It is a fault if the
    range is not finite and rising."""
def linalg_vector_norm(input: _t.Tensor, ord: _t.Scalar = 2, dim: _t.Ints | None = None, keepdim: _b.bool = False, *, dtype: _t.DType | None = None, out: _t.Outputs | None = None, stream: Stream | None = None) -> _t.Array:
    """The vector norm, as `torch.linalg.vector_norm`. `dtype` may widen the input."""
def logsumexp(input: _t.Tensor, dim: _t.Ints, keepdim: _b.bool = False, *, out: _t.Outputs | None = None, stream: Stream | None = None) -> _t.Array:
    """The logarithm of the sum of the exponentials, without overflow."""
def max(input: _t.Tensor, dim: _b.int | None = None, keepdim: _b.bool = False, *, out: _t.Outputs | None = None, stream: Stream | None = None) -> _t.Results:
    """The maximum along `dim` and its first index. Without `dim`, the maximum of all, alone."""
def mean(input: _t.Tensor, dim: _t.Ints | None = None, keepdim: _b.bool = False, *, dtype: _t.DType | None = None, out: _t.Outputs | None = None, stream: Stream | None = None) -> _t.Array:
    """The mean. An integer or bool input needs a floating `dtype`."""
def min(input: _t.Tensor, dim: _b.int | None = None, keepdim: _b.bool = False, *, out: _t.Outputs | None = None, stream: Stream | None = None) -> _t.Results:
    """The minimum along `dim` and its first index. Without `dim`, the minimum of all, alone."""
def nansum(input: _t.Tensor, dim: _t.Ints | None = None, keepdim: _b.bool = False, *, dtype: _t.DType | None = None, out: _t.Outputs | None = None, stream: Stream | None = None) -> _t.Array:
    """The sum of the elements that are not NaN."""
def norm(input: _t.Tensor, p: _t.Scalar = 2, dim: _t.Ints | None = None, keepdim: _b.bool = False, *, dtype: _t.DType | None = None, out: _t.Outputs | None = None, stream: Stream | None = None) -> _t.Array:
    """The vector norm of order `p`, which is a number: 2 stands for PyTorch's "fro"."""
def prod(input: _t.Tensor, dim: _t.Ints | None = None, keepdim: _b.bool = False, *, dtype: _t.DType | None = None, out: _t.Outputs | None = None, stream: Stream | None = None) -> _t.Array:
    """The product. Unlike in PyTorch, `dim` may list several axes."""
def std(input: _t.Tensor, dim: _t.Ints | None = None, *, correction: _b.float = 1, keepdim: _b.bool = False, out: _t.Outputs | None = None, stream: Stream | None = None) -> _t.Array:
    """The standard deviation."""
def std_mean(input: _t.Tensor, dim: _t.Ints | None = None, *, correction: _b.float = 1, keepdim: _b.bool = False, out: _t.Outputs | None = None, stream: Stream | None = None) -> _t.Results:
    """The standard deviation and the mean."""
def sum(input: _t.Tensor, dim: _t.Ints | None = None, keepdim: _b.bool = False, *, dtype: _t.DType | None = None, out: _t.Outputs | None = None, stream: Stream | None = None) -> _t.Array:
    """The sum. It is taken in blocks and pairwise, so its error hardly grows with the length."""
def var(input: _t.Tensor, dim: _t.Ints | None = None, *, correction: _b.float = 1, keepdim: _b.bool = False, out: _t.Outputs | None = None, stream: Stream | None = None) -> _t.Array:
    """The variance. It stays accurate when the mean is large."""
def var_mean(input: _t.Tensor, dim: _t.Ints | None = None, *, correction: _b.float = 1, keepdim: _b.bool = False, out: _t.Outputs | None = None, stream: Stream | None = None) -> _t.Results:
    """The variance and the mean."""
def dynamic_gru(input: _t.Tensor, weight_input: _t.Tensor, weight_hidden: _t.Tensor, bias_input: _t.Tensor | None, bias_hidden: _t.Tensor | None, hx: _t.Tensor, gate_order: _b.str = 'rzh', reset_after: _b.bool = True, cell_clip: _b.float = -1.0, *, out: _t.Outputs | None = None, stream: Stream | None = None) -> _t.Results:
    """One GRU layer over (time, batch, width), from the state `hx`, which is (batch, units).

    The weights are (width, 3 * units) and (units, 3 * units), with the gates in the order "rzh" or
    "zrh". `hidden_new` is the state's product and bias for the gate h. The reset gate scales that,
    or without `reset_after` the state before it. A positive `cell_clip` bounds the state's size.
    Each result is (time, batch, units) in the dtype of a bias, or else of `hx`; `h` equals `out`."""
def dynamic_rnn(input: _t.Tensor, weight: _t.Tensor, bias: _t.Tensor, hx: _t.Tensor, cx: _t.Tensor, forget_bias: _b.float = 0.0, cell_clip: _b.float = -1.0, *, out: _t.Outputs | None = None, stream: Stream | None = None) -> _t.Results:
    """One LSTM layer over (time, batch, width), from the states `hx` and `cx`, (batch, units).

    The gates i, j, f and o are `cat([x, h], 1) @ weight + bias`, with `forget_bias` added to f.
    j is PyTorch's g. A positive `cell_clip` bounds the size of c. Each result is (time, batch,
    units) in the dtype of `bias`; the gates are activated, and `h` equals `out`."""
def gru(input: _t.Tensor, hx: _t.Tensor, params: _t.Tensors, has_biases: _b.bool, num_layers: _b.int, dropout: _b.float, train: _b.bool, bidirectional: _b.bool, batch_first: _b.bool, *, out: _t.Outputs | None = None, stream: Stream | None = None) -> _t.Results:
    """The output of a stack of GRU layers, and their last state. See `lstm`."""
def lstm(input: _t.Tensor, hx: _t.Tensors, params: _t.Tensors, has_biases: _b.bool, num_layers: _b.int, dropout: _b.float, train: _b.bool, bidirectional: _b.bool, batch_first: _b.bool, *, out: _t.Outputs | None = None, stream: Stream | None = None) -> _t.Results:
    """The output of a stack of LSTM layers, and their last states. `hx` has the first h and c.

    For each layer and direction, `params` has the weights for the input and for the state, and
    then perhaps their biases. 16-bit floats stay float32 from one time and layer to the next.
    Projections, and dropout between layers in training, are refused."""
def thnn_fused_lstm_cell(input_gates: _t.Tensor, hidden_gates: _t.Tensor, cx: _t.Tensor, input_bias: _t.Tensor | None = None, hidden_bias: _t.Tensor | None = None, *, out: _t.Outputs | None = None, stream: Stream | None = None) -> _t.Results:
    """An LSTM's new states and its activated gates, from the two products and the cell's state.

    The gates are (batch, 4 * units), in the order i, f, g, o."""
def thnn_fused_lstm_cell_backward(grad_hy: _t.Tensor | None, grad_cy: _t.Tensor | None, cx: _t.Tensor, cy: _t.Tensor, workspace_gates: _t.Tensor, has_bias: _b.bool, *, out: _t.Outputs | None = None, stream: Stream | None = None) -> _t.Results:
    """The gradients of `thnn_fused_lstm_cell`. A null gradient is zero.

    Without `has_bias` there is none for the bias: it is neither checked nor written."""
def cummax(input: _t.Tensor, dim: _b.int, *, out: _t.Outputs | None = None, stream: Stream | None = None) -> _t.Results:
    """The running maximum and its latest index. NaN is greater than any number."""
def cummin(input: _t.Tensor, dim: _b.int, *, out: _t.Outputs | None = None, stream: Stream | None = None) -> _t.Results:
    """The running minimum and its latest index. NaN is less than any number."""
def cumprod(input: _t.Tensor, dim: _b.int, *, dtype: _t.DType | None = None, out: _t.Outputs | None = None, stream: Stream | None = None) -> _t.Array:
    """The running product. Floats accumulate in float64."""
def cumsum(input: _t.Tensor, dim: _b.int, *, dtype: _t.DType | None = None, out: _t.Outputs | None = None, stream: Stream | None = None) -> _t.Array:
    """The running sum. As in PyTorch, float32 accumulates in float64."""
def cast(input: _t.Tensor, dtype: _t.DType, *, out: _t.Outputs | None = None, stream: Stream | None = None) -> _t.Array:
    """`input` converted to `dtype`. A float outside an integer type's range gives some integer."""
def cat(tensors: _t.Tensors, dim: _b.int = 0, *, out: _t.Outputs | None = None, stream: Stream | None = None) -> _t.Array:
    """Joins tensors along an axis that they have. Those of shape (0,) are left out."""
def channel_shuffle(input: _t.Tensor, groups: _b.int, *, out: _t.Outputs | None = None, stream: Stream | None = None) -> _t.Array:
    """Splits axis 1 into `groups`, and takes one channel from each in turn."""
def chunk_cat(tensors: _t.Tensors, dim: _b.int, num_chunks: _b.int, *, out: _t.Outputs | None = None, stream: Stream | None = None) -> _t.Array:
    """Cuts each tensor into chunks along `dim`, and joins those of each number, flattened.

    Zeros fill an axis up to a multiple of `num_chunks`, as in `torch._chunk_cat`."""
def confusion_transpose(input: _t.Tensor, perm: _t.Ints, shape: _t.Ints, transpose_first: _b.bool, *, out: _t.Outputs | None = None, stream: Stream | None = None) -> _t.Array:
    """`input` reshaped and then permuted, or with `transpose_first` in the other order."""
def constant_pad_nd(input: _t.Tensor, pad: _t.Ints, value: _t.Scalar = 0, *, out: _t.Outputs | None = None, stream: Stream | None = None) -> _t.Array:
    """Pads with a number."""
def copy(input: _t.Tensor, src: _t.Tensor, *, out: _t.Outputs | None = None, stream: Stream | None = None) -> _t.Array:
    """`src`, broadcast and converted to the shape and dtype of `input`."""
def diag(input: _t.Tensor, diagonal: _b.int = 0, *, out: _t.Outputs | None = None, stream: Stream | None = None) -> _t.Array:
    """A diagonal of a matrix, or the matrix that has a vector on a diagonal."""
def expand(input: _t.Tensor, size: _t.Ints, *, out: _t.Outputs | None = None, stream: Stream | None = None) -> _t.Array:
    """`input` broadcast to `size`, in which -1 keeps an axis as it is."""
def flip(input: _t.Tensor, dims: _t.Ints, *, out: _t.Outputs | None = None, stream: Stream | None = None) -> _t.Array:
    """`input` reversed along `dims`."""
def fold(input: _t.Tensor, output_size: _t.Ints, kernel_size: _t.Ints, dilation: _t.Ints = (1,), padding: _t.Ints = (0,), stride: _t.Ints = (1,), *, out: _t.Outputs | None = None, stream: Stream | None = None) -> _t.Array:
    """Sums columns into the image that `unfold` takes them from. It is the gradient of `unfold`.

    Unlike PyTorch, it sums the 16-bit types in float32. `output_size` must be positive."""
def mirror_pad(input: _t.Tensor, pad: _t.Ints, symmetric: _b.bool = False, *, out: _t.Outputs | None = None, stream: Stream | None = None) -> _t.Array:
    """Pads up to five axes as `numpy.pad` does in the mode "reflect", or else "symmetric".

    `pad` is as in `constant_pad_nd`. A border is one mirror image at most, and does not crop."""
def pad(input: _t.Tensor, pad: _t.Ints, mode: _b.str = 'constant', value: _t.Scalar | None = None, *, out: _t.Outputs | None = None, stream: Stream | None = None) -> _t.Array:
    """Pads in the mode "constant", "reflect", "replicate" or "circular", which does not crop."""
def permute(input: _t.Tensor, dims: _t.Ints, *, out: _t.Outputs | None = None, stream: Stream | None = None) -> _t.Array:
    """`input` with its axes in the order `dims`."""
def reflection_pad1d(input: _t.Tensor, padding: _t.Ints, *, out: _t.Outputs | None = None, stream: Stream | None = None) -> _t.Array:
    """Pads the last axis with mirror images."""
def reflection_pad1d_backward(grad_output: _t.Tensor, input: _t.Tensor, padding: _t.Ints, *, out: _t.Outputs | None = None, stream: Stream | None = None) -> _t.Array:
    """The gradient of `reflection_pad1d`."""
def reflection_pad2d(input: _t.Tensor, padding: _t.Ints, *, out: _t.Outputs | None = None, stream: Stream | None = None) -> _t.Array:
    """Pads the last two axes with mirror images."""
def reflection_pad2d_backward(grad_output: _t.Tensor, input: _t.Tensor, padding: _t.Ints, *, out: _t.Outputs | None = None, stream: Stream | None = None) -> _t.Array:
    """The gradient of `reflection_pad2d`."""
def reflection_pad3d(input: _t.Tensor, padding: _t.Ints, *, out: _t.Outputs | None = None, stream: Stream | None = None) -> _t.Array:
    """Pads the last three axes with mirror images."""
def reflection_pad3d_backward(grad_output: _t.Tensor, input: _t.Tensor, padding: _t.Ints, *, out: _t.Outputs | None = None, stream: Stream | None = None) -> _t.Array:
    """The gradient of `reflection_pad3d`."""
def repeat(input: _t.Tensor, repeats: _t.Ints, *, out: _t.Outputs | None = None, stream: Stream | None = None) -> _t.Array:
    """`input` tiled `repeats` times along each axis, as from `Tensor.repeat`."""
def repeat_interleave(input: _t.Tensor, repeats: _t.Tensor | _t.Index | None = None, dim: _b.int | None = None, *, output_size: _b.int | None = None, out: _t.Outputs | None = None, stream: Stream | None = None) -> _t.Array:
    """Repeats each slice along `dim`, or each element of the flattened tensor.

    Without `repeats`, `input` says how often to repeat each of its own positions. With counts in
    a tensor, the call can be queued only if `output_size` is given."""
def repeat_interleave_grad(grad_output: _t.Tensor, repeats: _t.Tensor, dim: _b.int, *, out: _t.Outputs | None = None, stream: Stream | None = None) -> _t.Array:
    """The gradient of `repeat_interleave`, for a count for each index of `dim`."""
def replication_pad1d(input: _t.Tensor, padding: _t.Ints, *, out: _t.Outputs | None = None, stream: Stream | None = None) -> _t.Array:
    """Pads the last axis with copies of the edge."""
def replication_pad1d_backward(grad_output: _t.Tensor, input: _t.Tensor, padding: _t.Ints, *, out: _t.Outputs | None = None, stream: Stream | None = None) -> _t.Array:
    """The gradient of `replication_pad1d`."""
def replication_pad2d(input: _t.Tensor, padding: _t.Ints, *, out: _t.Outputs | None = None, stream: Stream | None = None) -> _t.Array:
    """Pads the last two axes with copies of the edge."""
def replication_pad2d_backward(grad_output: _t.Tensor, input: _t.Tensor, padding: _t.Ints, *, out: _t.Outputs | None = None, stream: Stream | None = None) -> _t.Array:
    """The gradient of `replication_pad2d`."""
def replication_pad3d(input: _t.Tensor, padding: _t.Ints, *, out: _t.Outputs | None = None, stream: Stream | None = None) -> _t.Array:
    """Pads the last three axes with copies of the edge."""
def replication_pad3d_backward(grad_output: _t.Tensor, input: _t.Tensor, padding: _t.Ints, *, out: _t.Outputs | None = None, stream: Stream | None = None) -> _t.Array:
    """The gradient of `replication_pad3d`."""
def roll(input: _t.Tensor, shifts: _t.Ints, dims: _t.Ints = (), *, out: _t.Outputs | None = None, stream: Stream | None = None) -> _t.Array:
    """Rotates along `dims`, or without them as if flattened."""
def slice(input: _t.Tensor, dim: _b.int = 0, start: _b.int | None = None, end: _b.int | None = None, step: _b.int = 1, *, out: _t.Outputs | None = None, stream: Stream | None = None) -> _t.Array:
    """`start:end:step` of one axis, for a positive step."""
def split(tensor: _t.Tensor, split_size_or_sections: _t.Ints, dim: _b.int = 0, *, out: _t.Outputs | None = None, stream: Stream | None = None) -> _b.tuple[_t.Array, ...]:
    """Copies of the parts of `tensor`. One size, even in a list, is the length of every part."""
def split_with_sizes(input: _t.Tensor, split_sizes: _t.Ints, dim: _b.int = 0, *, out: _t.Outputs | None = None, stream: Stream | None = None) -> _b.tuple[_t.Array, ...]:
    """Copies of the parts of `input` that have these lengths along `dim`."""
def stack(tensors: _t.Tensors, dim: _b.int = 0, *, out: _t.Outputs | None = None, stream: Stream | None = None) -> _t.Array:
    """Joins tensors of one shape along a new axis."""
def strided_slice(input: _t.Tensor, begin: _t.Ints, end: _t.Ints, strides: _t.Ints, begin_mask: _b.int = 0, end_mask: _b.int = 0, ellipsis_mask: _b.int = 0, new_axis_mask: _b.int = 0, shrink_axis_mask: _b.int = 0, *, out: _t.Outputs | None = None, stream: Stream | None = None) -> _t.Array:
    """NumPy's basic indexing, whose entry k is `begin[k]:end[k]:strides[k]`.

    Bit k of a mask leaves out the start or the stop, or makes the entry `...`, `None`, or the
    index `begin[k]`."""
def tril(input: _t.Tensor, diagonal: _b.int = 0, *, out: _t.Outputs | None = None, stream: Stream | None = None) -> _t.Array:
    """The lower triangle of each matrix, and zeros above it."""
def triu(input: _t.Tensor, diagonal: _b.int = 0, *, out: _t.Outputs | None = None, stream: Stream | None = None) -> _t.Array:
    """The upper triangle of each matrix, and zeros below it."""
def unfold(input: _t.Tensor, kernel_size: _t.Ints, dilation: _t.Ints = (1,), padding: _t.Ints = (0,), stride: _t.Ints = (1,), *, out: _t.Outputs | None = None, stream: Stream | None = None) -> _t.Array:
    """A column for each window of an image, as from `torch.nn.functional.unfold`.

    Each setting is one number or a pair, below 2^31."""
def unfold_grad(grad_in: _t.Tensor, input_sizes: _t.Ints, dim: _b.int, size: _b.int, step: _b.int, *, out: _t.Outputs | None = None, stream: Stream | None = None) -> _t.Array:
    """The gradient of `Tensor.unfold(dim, size, step)` for a tensor of shape `input_sizes`."""
def volume_patches(input: _t.Tensor, kernel_size: _t.Ints, stride: _t.Ints = (1,), *, out: _t.Outputs | None = None, stream: Stream | None = None) -> _t.Array:
    """The windows of (N, C, D, H, W) volumes, as channels: place in the window * C + channel."""
def apply_top_k_top_p(logits: _t.Tensor, p: _t.Tensor | None = None, k: _t.Tensor | None = None, *, out: _t.Outputs | None = None, stream: Stream | None = None) -> _t.Array:
    """Each row of logits, with -inf for all but its `k` greatest and their equals, and then for its
    least ones whose probabilities sum to at most `1 - p`. The greatest always stays.

    `p` and `k` have a value for each row. A `k` outside 1 to the width is a fault."""
def argsort(input: _t.Tensor, dim: _b.int = -1, descending: _b.bool = False, *, stable: _b.bool = False, out: _t.Outputs | None = None, stream: Stream | None = None) -> _t.Array:
    """The indices that `sort` gives."""
def bucketize(input: _t.Tensor | _t.Scalar, boundaries: _t.Tensor, *, out_int32: _b.bool = False, right: _b.bool = False, out: _t.Outputs | None = None, stream: Stream | None = None) -> _t.Array:
    """The bucket of each value, between sorted boundaries."""
def kthvalue(input: _t.Tensor, k: _b.int, dim: _b.int = -1, keepdim: _b.bool = False, *, out: _t.Outputs | None = None, stream: Stream | None = None) -> _t.Results:
    """The `k`-th smallest element along an axis, counted from 1 in the order of a stable sort."""
def median(input: _t.Tensor, dim: _b.int | None = None, keepdim: _b.bool = False, *, out: _t.Outputs | None = None, stream: Stream | None = None) -> _t.Results:
    """The lower median, or NaN if there is one. With `dim`, also its index."""
def nanmedian(input: _t.Tensor, dim: _b.int | None = None, keepdim: _b.bool = False, *, out: _t.Outputs | None = None, stream: Stream | None = None) -> _t.Results:
    """The lower median of the elements that are not NaN. With `dim`, also its index."""
def searchsorted(sorted_sequence: _t.Tensor, input: _t.Tensor | _t.Scalar, *, out_int32: _b.bool = False, right: _b.bool = False, side: _b.str | None = None, sorter: _t.Tensor | None = None, out: _t.Outputs | None = None, stream: Stream | None = None) -> _t.Array:
    """Where each value goes in a sorted last axis. A `sorter` index out of range is a fault."""
def sort(input: _t.Tensor, dim: _b.int = -1, descending: _b.bool = False, *, stable: _b.bool = False, out: _t.Outputs | None = None, stream: Stream | None = None) -> _t.Results:
    """Sorts along an axis, with NaN as the greatest value. It is stable whatever `stable` says."""
def top_k_top_p_sample(logits: _t.Tensor, top_k: _t.Tensor, top_p: _t.Tensor, q: _t.Tensor | None = None, min_ps: _t.Tensor | None = None, eps: _b.float = 1e-08, is_need_logits: _b.bool = False, top_k_guess: _b.int = 32, ks_max: _b.int = 1024, input_is_logits: _b.bool = True, is_need_sample_result: _b.bool = False, *, out: _t.Outputs | None = None, stream: Stream | None = None) -> _t.Results:
    """Lists the likeliest tokens of each row, and picks the one with the greatest probability over
    `abs(q) + eps`. `q` follows the list. Without it, the likeliest is picked.

    `top_k` applies if it is from 1 to `ks_max`, which is rounded up to a multiple of 8 and is at
    most 1024. Probabilities are the softmax of those tokens, or the input if not `input_is_logits`.
    A token stays if those before it sum to less than `top_p`, and it is at least `min_ps` times as
    likely as the first, which always stays. The list is in order of probability, or in that of
    the tokens if only a `min_ps` below 1 applies.

    `is_need_logits` adds the input, with -inf for the logits of the others, or 0 for their
    probabilities. `is_need_sample_result` adds the list and its probabilities, padded with zeros.
    `top_k_guess` is a hint about speed, and changes no result."""
def topk(input: _t.Tensor, k: _b.int, dim: _b.int = -1, largest: _b.bool = True, sorted: _b.bool = True, *, out: _t.Outputs | None = None, stream: Stream | None = None) -> _t.Results:
    """The `k` largest or smallest elements along an axis.

    They are in order even if `sorted` is false. Of equal elements, the first ones are taken."""
def unique(input: _t.Tensor, sorted: _b.bool = True, return_inverse: _b.bool = False, return_counts: _b.bool = False, dim: _b.int | None = None, *, out: _t.Outputs | None = None, stream: Stream | None = None) -> _t.Results:
    """The distinct elements, or slices along `dim`. They are sorted even if `sorted` is false.

    Every NaN is distinct, and comes last. An output that is not asked for may be null."""
def unique_consecutive(input: _t.Tensor, return_inverse: _b.bool = False, return_counts: _b.bool = False, dim: _b.int | None = None, *, out: _t.Outputs | None = None, stream: Stream | None = None) -> _t.Results:
    """The first of each run of equal elements, or slices along `dim`. A `dim` of 1000 is None."""
def unique_in_order(input: _t.Tensor, pad: _t.Scalar | None = None, *, out: _t.Outputs | None = None, stream: Stream | None = None) -> _t.Results:
    """The distinct elements of a vector as they first appear, and each element's place among them.

    Every NaN is distinct. With `pad`, that number fills the result up to the length of `input`."""
def ban_repeated_ngrams(scores: _t.Tensor, tokens: _t.Tensor, ngram_size: _b.int, *, out: _t.Outputs | None = None, stream: Stream | None = None) -> _t.Array:
    """`scores`, with the least finite value for each word that would repeat an n-gram of `tokens`.

    The last axis of `scores` has the words, and that of `tokens` a sequence; the others match.
    A banned token that is not one of the words is a fault."""
def edit_distance(hypothesis_indices: _t.Tensor, hypothesis_values: _t.Tensor, truth_indices: _t.Tensor, truth_values: _t.Tensor, size: _t.Ints, normalize: _b.bool = False, *, out: _t.Outputs | None = None, stream: Stream | None = None) -> _t.Array:
    """The Levenshtein distances between the sequences of two sparse tensors, in float32.

    The result has shape `size`. A row of indices is a place in it, then a place in the sequence;
    rows out of range or of row-major order are a fault. `normalize` divides by the truth's length,
    which gives infinity for an empty truth, or 0 if both are empty."""
def abs(input: _t.Tensor, *, out: _t.Outputs | None = None, stream: Stream | None = None) -> _t.Array:
    """The absolute value, which is real for a complex input."""
def acos(input: _t.Tensor, *, out: _t.Outputs | None = None, stream: Stream | None = None) -> _t.Array:
    """The inverse cosine."""
def acosh(input: _t.Tensor, *, out: _t.Outputs | None = None, stream: Stream | None = None) -> _t.Array:
    """The inverse hyperbolic cosine."""
def angle(input: _t.Tensor, *, out: _t.Outputs | None = None, stream: Stream | None = None) -> _t.Array:
    """The argument of a complex number. It is pi for a negative real number, else 0."""
def asin(input: _t.Tensor, *, out: _t.Outputs | None = None, stream: Stream | None = None) -> _t.Array:
    """The inverse sine."""
def asinh(input: _t.Tensor, *, out: _t.Outputs | None = None, stream: Stream | None = None) -> _t.Array:
    """The inverse hyperbolic sine."""
def atan(input: _t.Tensor, *, out: _t.Outputs | None = None, stream: Stream | None = None) -> _t.Array:
    """The inverse tangent."""
def atanh(input: _t.Tensor, *, out: _t.Outputs | None = None, stream: Stream | None = None) -> _t.Array:
    """The inverse hyperbolic tangent."""
def bitwise_not(input: _t.Tensor, *, out: _t.Outputs | None = None, stream: Stream | None = None) -> _t.Array:
    """Every bit inverted."""
def ceil(input: _t.Tensor, *, out: _t.Outputs | None = None, stream: Stream | None = None) -> _t.Array:
    """Rounds up."""
def conj(input: _t.Tensor, *, out: _t.Outputs | None = None, stream: Stream | None = None) -> _t.Array:
    """The complex conjugate, as a copy."""
def cos(input: _t.Tensor, *, out: _t.Outputs | None = None, stream: Stream | None = None) -> _t.Array:
    """The cosine."""
def cosh(input: _t.Tensor, *, out: _t.Outputs | None = None, stream: Stream | None = None) -> _t.Array:
    """The hyperbolic cosine."""
def erf(input: _t.Tensor, *, out: _t.Outputs | None = None, stream: Stream | None = None) -> _t.Array:
    """The error function."""
def erfc(input: _t.Tensor, *, out: _t.Outputs | None = None, stream: Stream | None = None) -> _t.Array:
    """`1 - erf(input)`, precise where that is small."""
def erfinv(input: _t.Tensor, *, out: _t.Outputs | None = None, stream: Stream | None = None) -> _t.Array:
    """The inverse error function."""
def exp(input: _t.Tensor, *, out: _t.Outputs | None = None, stream: Stream | None = None) -> _t.Array:
    """The exponential."""
def exp2(input: _t.Tensor, *, out: _t.Outputs | None = None, stream: Stream | None = None) -> _t.Array:
    """Two to the power of `input`."""
def expm1(input: _t.Tensor, *, out: _t.Outputs | None = None, stream: Stream | None = None) -> _t.Array:
    """`exp(input) - 1`, precise near zero."""
def floor(input: _t.Tensor, *, out: _t.Outputs | None = None, stream: Stream | None = None) -> _t.Array:
    """Rounds down."""
def frac(input: _t.Tensor, *, out: _t.Outputs | None = None, stream: Stream | None = None) -> _t.Array:
    """`input - trunc(input)`."""
def i0e(input: _t.Tensor, *, out: _t.Outputs | None = None, stream: Stream | None = None) -> _t.Array:
    """The modified Bessel function of the first kind and order 0, times `exp(-abs(input))`."""
def i1e(input: _t.Tensor, *, out: _t.Outputs | None = None, stream: Stream | None = None) -> _t.Array:
    """The same for order 1."""
def imag(input: _t.Tensor, *, out: _t.Outputs | None = None, stream: Stream | None = None) -> _t.Array:
    """The imaginary part, as a copy. Unlike PyTorch, it takes a real input, and gives zeros."""
def log(input: _t.Tensor, *, out: _t.Outputs | None = None, stream: Stream | None = None) -> _t.Array:
    """The natural logarithm."""
def log10(input: _t.Tensor, *, out: _t.Outputs | None = None, stream: Stream | None = None) -> _t.Array:
    """The logarithm to base 10."""
def log1p(input: _t.Tensor, *, out: _t.Outputs | None = None, stream: Stream | None = None) -> _t.Array:
    """`log(1 + input)`, precise near zero."""
def log2(input: _t.Tensor, *, out: _t.Outputs | None = None, stream: Stream | None = None) -> _t.Array:
    """The logarithm to base 2."""
def logit(input: _t.Tensor, eps: _b.float | None = None, *, out: _t.Outputs | None = None, stream: Stream | None = None) -> _t.Array:
    """`log(p / (1 - p))`, with `p` clamped to `[eps, 1 - eps]`. A negative `eps` means none."""
def logit_grad(input: _t.Tensor, grad_output: _t.Tensor, eps: _b.float | None = None, *, out: _t.Outputs | None = None, stream: Stream | None = None) -> _t.Array:
    """The gradient of `logit`: 0 where `eps` clamps, and NaN outside `[0, 1]` without it."""
def nan_to_num(input: _t.Tensor, nan: _b.float | None = 0.0, posinf: _b.float | None = None, neginf: _b.float | None = None, *, out: _t.Outputs | None = None, stream: Stream | None = None) -> _t.Array:
    """Replaces NaN, and the infinities by default with the dtype's extremes."""
def neg(input: _t.Tensor, *, out: _t.Outputs | None = None, stream: Stream | None = None) -> _t.Array:
    """The negative."""
def real(input: _t.Tensor, *, out: _t.Outputs | None = None, stream: Stream | None = None) -> _t.Array:
    """The real part, as a copy."""
def reciprocal(input: _t.Tensor, *, out: _t.Outputs | None = None, stream: Stream | None = None) -> _t.Array:
    """`1 / input`."""
def round(input: _t.Tensor, *, decimals: _b.int = 0, out: _t.Outputs | None = None, stream: Stream | None = None) -> _t.Array:
    """Rounds to the nearest, and ties to even. Integers take only `decimals=0`."""
def rsqrt(input: _t.Tensor, *, out: _t.Outputs | None = None, stream: Stream | None = None) -> _t.Array:
    """The reciprocal of the square root."""
def sign(input: _t.Tensor, *, out: _t.Outputs | None = None, stream: Stream | None = None) -> _t.Array:
    """-1, 0 or 1, and 0 for NaN. A complex input gives `input / abs(input)`, like `torch.sgn`."""
def signbit(input: _t.Tensor, *, out: _t.Outputs | None = None, stream: Stream | None = None) -> _t.Array:
    """Whether the sign bit is set, as it is in -0.0."""
def sin(input: _t.Tensor, *, out: _t.Outputs | None = None, stream: Stream | None = None) -> _t.Array:
    """The sine."""
def sinc(input: _t.Tensor, *, out: _t.Outputs | None = None, stream: Stream | None = None) -> _t.Array:
    """`sin(pi * input) / (pi * input)`, and 1 at zero."""
def sinh(input: _t.Tensor, *, out: _t.Outputs | None = None, stream: Stream | None = None) -> _t.Array:
    """The hyperbolic sine."""
def sqrt(input: _t.Tensor, *, out: _t.Outputs | None = None, stream: Stream | None = None) -> _t.Array:
    """The square root."""
def tan(input: _t.Tensor, *, out: _t.Outputs | None = None, stream: Stream | None = None) -> _t.Array:
    """The tangent."""
def tanh(input: _t.Tensor, *, out: _t.Outputs | None = None, stream: Stream | None = None) -> _t.Array:
    """The hyperbolic tangent."""
def trunc(input: _t.Tensor, *, out: _t.Outputs | None = None, stream: Stream | None = None) -> _t.Array:
    """Rounds towards zero."""
def zeros(*size: _t.Argument, dtype: _t.Argument = None, out: _t.Argument = None, stream: _t.Argument = None) -> _t.Results:
    """Of float32, by default. """
def empty(*size: _t.Argument, dtype: _t.Argument = None, out: _t.Argument = None, stream: _t.Argument = None) -> _t.Results:
    """The same as `zeros`. """
def ones(*size: _t.Argument, dtype: _t.Argument = None, out: _t.Argument = None, stream: _t.Argument = None) -> _t.Results:
    """Of float32, by default. """
def full(size: _t.Argument, fill_value: _t.Argument, *, dtype: _t.Argument = None, out: _t.Argument = None, stream: _t.Argument = None) -> _t.Results:
    """By default of bool, int64, float32 or complex64, as the number is. """
def empty_like(input: _t.Argument, *, dtype: _t.Argument = None, out: _t.Argument = None, stream: _t.Argument = None) -> _t.Results:
    """Zeros of its shape. """
def full_like(input: _t.Argument, fill_value: _t.Argument, *, dtype: _t.Argument = None, out: _t.Argument = None, stream: _t.Argument = None) -> _t.Results:
    """One number, in its shape. """
def rand(*size: _t.Argument, dtype: _t.Argument = None, generator: _t.Argument = None, out: _t.Argument = None, stream: _t.Argument = None) -> _t.Results:
    """Uniform in [0, 1). """
def rand_like(input: _t.Argument, *, dtype: _t.Argument = None, generator: _t.Argument = None, out: _t.Argument = None, stream: _t.Argument = None) -> _t.Results:
    """Uniform in [0, 1), in its shape. """
def randn(*size: _t.Argument, dtype: _t.Argument = None, generator: _t.Argument = None, out: _t.Argument = None, stream: _t.Argument = None) -> _t.Results:
    """From the standard normal distribution. """
def randn_like(input: _t.Argument, *, dtype: _t.Argument = None, generator: _t.Argument = None, out: _t.Argument = None, stream: _t.Argument = None) -> _t.Results:
    """From the standard normal distribution, in its shape. """
def randint(low: _t.Argument = None, high: _t.Argument = None, size: _t.Argument = None, *, dtype: _t.Argument = None, generator: _t.Argument = None, out: _t.Argument = None, stream: _t.Argument = None) -> _t.Results:
    """Integers in [low, high), of int64 by default. `randint(high, size)` starts from 0. """
def reshape(input: _t.Argument, shape: _t.Argument) -> _t.Results:
    """With another shape, in which one length may be -1. A copy if the strides allow no view. """
def flatten(input: _t.Argument, start_dim: _t.Argument = 0, end_dim: _t.Argument = -1) -> _t.Results:
    """With the axes from `start_dim` to `end_dim` merged, as by `reshape`. """
def ravel(input: _t.Argument) -> _t.Results:
    """With one axis, as by `reshape`. """
def unflatten(input: _t.Argument, dim: _t.Argument, sizes: _t.Argument) -> _t.Results:
    """With one axis cut into several. """
def squeeze(input: _t.Argument, dim: _t.Argument = None) -> _t.Results:
    """Without the axes of length 1: all of them, or those among `dim`. """
def unsqueeze(input: _t.Argument, dim: _t.Argument) -> _t.Results:
    """With a new axis of length 1. """
def transpose(input: _t.Argument, dim0: _t.Argument, dim1: _t.Argument) -> _t.Results:
    """With two axes swapped. """
def t(input: _t.Argument) -> _t.Results:
    """The transpose of a matrix. A vector or a number stays as it is. """
def movedim(input: _t.Argument, source: _t.Argument, destination: _t.Argument) -> _t.Results:
    """With the axes `source` at the places `destination`. """
def narrow(input: _t.Argument, dim: _t.Argument, start: _t.Argument, length: _t.Argument) -> _t.Results:
    """A range of one axis. """
def select(input: _t.Argument, dim: _t.Argument, index: _t.Argument) -> _t.Results:
    """One place on an axis, without that axis. """
def unbind(input: _t.Argument, dim: _t.Argument = 0) -> _t.Results:
    """Each place on an axis. """
def chunk(input: _t.Argument, chunks: _t.Argument, dim: _t.Argument = 0) -> _t.Results:
    """At most so many parts, all of one length but the last. """
def tensor_split(input: _t.Argument, indices_or_sections: _t.Argument, dim: _t.Argument = 0) -> _t.Results:
    """Parts that start at those indices, or so many of near-equal length. """
def hsplit(input: _t.Argument, indices_or_sections: _t.Argument) -> _t.Results:
    """`tensor_split` of the columns, into equal parts. """
def vsplit(input: _t.Argument, indices_or_sections: _t.Argument) -> _t.Results:
    """`tensor_split` of the rows, into equal parts. """
def dsplit(input: _t.Argument, indices_or_sections: _t.Argument) -> _t.Results:
    """`tensor_split` of the third axis, into equal parts. """
def broadcast_to(input: _t.Argument, size: _t.Argument) -> _t.Results:
    """Repeated along new axes and those of length 1, read-only. -1 keeps a length. """
def broadcast_tensors(*tensors: _t.Argument) -> _t.Results:
    """All with their common shape, read-only. """
def meshgrid(*tensors: _t.Argument, indexing: _t.Argument = 'ij') -> _t.Results:
    """Each vector along its own axis of a grid, read-only. "xy" swaps the first two axes. """
def atleast_1d(input: _t.Argument) -> _t.Results:
    """With one axis or more. """
def atleast_2d(input: _t.Argument) -> _t.Results:
    """With two axes or more. A vector becomes a row. """
def atleast_3d(input: _t.Argument) -> _t.Results:
    """With three axes or more. A matrix gets a last one. """
def detach(input: _t.Argument) -> _t.Results:
    """The same values, through which no gradient flows. """
def numel(input: _t.Argument) -> _t.Results:
    """The number of elements. """
def square(input: _t.Argument, *, out: _t.Argument = None, stream: _t.Argument = None) -> _t.Results:
    """The second power. """
def positive(input: _t.Argument, *, out: _t.Argument = None, stream: _t.Argument = None) -> _t.Results:
    """A copy of a tensor of numbers. """
def isnan(input: _t.Argument, *, out: _t.Argument = None, stream: _t.Argument = None) -> _t.Results:
    """Whether each is NaN. """
def isinf(input: _t.Argument, *, out: _t.Argument = None, stream: _t.Argument = None) -> _t.Results:
    """Whether each is infinite, or has an infinite part. """
def isreal(input: _t.Argument, *, out: _t.Argument = None, stream: _t.Argument = None) -> _t.Results:
    """Whether each has no imaginary part. """
def sgn(input: _t.Argument, *, out: _t.Argument = None, stream: _t.Argument = None) -> _t.Results:
    """The sign, which for a complex number has its angle. """
def deg2rad(input: _t.Argument, *, out: _t.Argument = None, stream: _t.Argument = None) -> _t.Results:
    """Degrees as radians. """
def rad2deg(input: _t.Argument, *, out: _t.Argument = None, stream: _t.Argument = None) -> _t.Results:
    """Radians as degrees. """
def i0(input: _t.Argument, *, out: _t.Argument = None, stream: _t.Argument = None) -> _t.Results:
    """The modified Bessel function of the first kind and of order 0. """
def copysign(input: _t.Argument, other: _t.Argument, *, out: _t.Argument = None, stream: _t.Argument = None) -> _t.Results:
    """The size of one with the sign of the other. """
def float_power(input: _t.Argument, exponent: _t.Argument, *, out: _t.Argument = None, stream: _t.Argument = None) -> _t.Results:
    """A power, in double precision. """
def fmax(input: _t.Argument, other: _t.Argument, *, out: _t.Argument = None, stream: _t.Argument = None) -> _t.Results:
    """The greater one, or that which is not NaN. """
def fmin(input: _t.Argument, other: _t.Argument, *, out: _t.Argument = None, stream: _t.Argument = None) -> _t.Results:
    """The lesser one, or that which is not NaN. """
def heaviside(input: _t.Argument, values: _t.Argument, *, out: _t.Argument = None, stream: _t.Argument = None) -> _t.Results:
    """0 below 0, 1 above it, and `values` at it. """
def hypot(input: _t.Argument, other: _t.Argument, *, out: _t.Argument = None, stream: _t.Argument = None) -> _t.Results:
    """The root of the sum of two squares, which do not overflow. """
def ldexp(input: _t.Argument, other: _t.Argument, *, out: _t.Argument = None, stream: _t.Argument = None) -> _t.Results:
    """`input` times 2 to the power of `other`. """
def lcm(input: _t.Argument, other: _t.Argument, *, out: _t.Argument = None, stream: _t.Argument = None) -> _t.Results:
    """The least common multiple of integers. """
def relu6(input: _t.Argument, *, out: _t.Argument = None, stream: _t.Argument = None) -> _t.Results:
    """Clamped from 0 to 6. """
def selu(input: _t.Argument, *, out: _t.Argument = None, stream: _t.Argument = None) -> _t.Results:
    """The ELU that keeps a mean of 0 and a variance of 1. """
def softsign(input: _t.Argument, *, out: _t.Argument = None, stream: _t.Argument = None) -> _t.Results:
    """x / (1 + |x|). """
def tanhshrink(input: _t.Argument, *, out: _t.Argument = None, stream: _t.Argument = None) -> _t.Results:
    """x - tanh(x). """
def softmin(input: _t.Argument, dim: _t.Argument, dtype: _t.Argument = None, *, out: _t.Argument = None, stream: _t.Argument = None) -> _t.Results:
    """The softmax of the negated input. """
def rrelu(input: _t.Argument, lower: _t.Argument = 0.125, upper: _t.Argument = 0.3333333333333333, training: _t.Argument = False, *, generator: _t.Argument = None, out: _t.Argument = None, stream: _t.Argument = None) -> _t.Results:
    """A leaky ReLU with slopes that are uniform in training, and otherwise their mean. """
def gumbel_softmax(logits: _t.Argument, tau: _t.Argument = 1, hard: _t.Argument = False, dim: _t.Argument = -1, *, generator: _t.Argument = None, out: _t.Argument = None, stream: _t.Argument = None) -> _t.Results:
    """A sample of a category. With `hard` it is one-hot, but has the gradient of the soft one. """
def normalize(input: _t.Argument, p: _t.Argument = 2.0, dim: _t.Argument = 1, eps: _t.Argument = 1e-12, *, out: _t.Argument = None, stream: _t.Argument = None) -> _t.Results:
    """Divided by its p-norm along `dim`, or by `eps` if that is greater. """
def cosine_similarity(x1: _t.Argument, x2: _t.Argument, dim: _t.Argument = 1, eps: _t.Argument = 1e-08, *, out: _t.Argument = None, stream: _t.Argument = None) -> _t.Results:
    """The dot product of the two, once each is normalised. """
def pairwise_distance(x1: _t.Argument, x2: _t.Argument, p: _t.Argument = 2.0, eps: _t.Argument = 1e-06, keepdim: _t.Argument = False, *, out: _t.Argument = None, stream: _t.Argument = None) -> _t.Results:
    """The p-norm of `x1 - x2 + eps` along the last axis. """
def instance_norm(input: _t.Argument, running_mean: _t.Argument = None, running_var: _t.Argument = None, weight: _t.Argument = None, bias: _t.Argument = None, use_input_stats: _t.Argument = True, momentum: _t.Argument = 0.1, eps: _t.Argument = 1e-05, *, out: _t.Argument = None, stream: _t.Argument = None) -> _t.Results:
    """Normalises each channel of each sample, and updates any running statistics in place. """
def dropout1d(input: _t.Argument, p: _t.Argument = 0.5, training: _t.Argument = True, *, generator: _t.Argument = None, out: _t.Argument = None, stream: _t.Argument = None) -> _t.Results:
    """Dropout of whole channels, which have one axis. """
def dropout2d(input: _t.Argument, p: _t.Argument = 0.5, training: _t.Argument = True, *, generator: _t.Argument = None, out: _t.Argument = None, stream: _t.Argument = None) -> _t.Results:
    """Dropout of whole channels. As in PyTorch, a tensor of 3 axes is a batch of sequences. """
def dropout3d(input: _t.Argument, p: _t.Argument = 0.5, training: _t.Argument = True, *, generator: _t.Argument = None, out: _t.Argument = None, stream: _t.Argument = None) -> _t.Results:
    """Dropout of whole channels, which have three axes. """
def alpha_dropout(input: _t.Argument, p: _t.Argument = 0.5, training: _t.Argument = False, *, generator: _t.Argument = None, out: _t.Argument = None, stream: _t.Argument = None) -> _t.Results:
    """The dropout that keeps the mean and the variance of `selu`. """
def lp_pool1d(input: _t.Argument, norm_type: _t.Argument, kernel_size: _t.Argument, stride: _t.Argument = None, ceil_mode: _t.Argument = False, *, out: _t.Argument = None, stream: _t.Argument = None) -> _t.Results:
    """The p-th root of each window's sum of p-th powers. """
def lp_pool2d(input: _t.Argument, norm_type: _t.Argument, kernel_size: _t.Argument, stride: _t.Argument = None, ceil_mode: _t.Argument = False, *, out: _t.Argument = None, stream: _t.Argument = None) -> _t.Results:
    """`lp_pool1d` over two axes. """
def lp_pool3d(input: _t.Argument, norm_type: _t.Argument, kernel_size: _t.Argument, stride: _t.Argument = None, ceil_mode: _t.Argument = False, *, out: _t.Argument = None, stream: _t.Argument = None) -> _t.Results:
    """`lp_pool1d` over three axes. """
def outer(input: _t.Argument, vec2: _t.Argument, *, out: _t.Argument = None, stream: _t.Argument = None) -> _t.Results:
    """The product of each element of one vector with each of another. """
def tensordot(a: _t.Argument, b: _t.Argument, dims: _t.Argument = 2, *, out: _t.Argument = None, stream: _t.Argument = None) -> _t.Results:
    """Sums over the last `dims` axes of `a` and the first of `b`, or over two lists of axes. """
def inner(input: _t.Argument, other: _t.Argument, *, out: _t.Argument = None, stream: _t.Argument = None) -> _t.Results:
    """Sums over the last axis of both. """
def vdot(input: _t.Argument, other: _t.Argument, *, out: _t.Argument = None, stream: _t.Argument = None) -> _t.Results:
    """The dot product, with the first vector conjugated. """
def kron(input: _t.Argument, other: _t.Argument, *, out: _t.Argument = None, stream: _t.Argument = None) -> _t.Results:
    """The Kronecker product, of up to 4 axes. """
def matrix_power(input: _t.Argument, n: _t.Argument, *, out: _t.Argument = None, stream: _t.Argument = None) -> _t.Results:
    """A power of square matrices. A negative one is of the inverse. """
def det(input: _t.Argument, *, out: _t.Argument = None, stream: _t.Argument = None) -> _t.Results:
    """The determinant, by way of its logarithm. """
def logdet(input: _t.Argument, *, out: _t.Argument = None, stream: _t.Argument = None) -> _t.Results:
    """The logarithm of the determinant of real matrices: NaN where that is negative. """
def bilinear(input1: _t.Argument, input2: _t.Argument, weight: _t.Argument, bias: _t.Argument = None, *, out: _t.Argument = None, stream: _t.Argument = None) -> _t.Results:
    """`input1 @ weight[k] @ input2 + bias[k]`, for each k. """
def huber_loss(input: _t.Argument, target: _t.Argument, reduction: _t.Argument = 'mean', delta: _t.Argument = 1.0, *, out: _t.Argument = None, stream: _t.Argument = None) -> _t.Results:
    """Half the squared error up to `delta`, and a straight line beyond. """
def hinge_embedding_loss(input: _t.Argument, target: _t.Argument, margin: _t.Argument = 1.0, *, reduction: _t.Argument = 'mean', out: _t.Argument = None, stream: _t.Argument = None) -> _t.Results:
    """The distance where the target is 1, and what it lacks of `margin` where that is -1. """
def margin_ranking_loss(input1: _t.Argument, input2: _t.Argument, target: _t.Argument, margin: _t.Argument = 0, *, reduction: _t.Argument = 'mean', out: _t.Argument = None, stream: _t.Argument = None) -> _t.Results:
    """What `target * (input1 - input2)` lacks of `margin`. """
def cosine_embedding_loss(input1: _t.Argument, input2: _t.Argument, target: _t.Argument, margin: _t.Argument = 0, *, reduction: _t.Argument = 'mean', out: _t.Argument = None, stream: _t.Argument = None) -> _t.Results:
    """1 less the cosine where the target is 1, and its excess over `margin` where that is -1. """
def triplet_margin_loss(anchor: _t.Argument, positive: _t.Argument, negative: _t.Argument, margin: _t.Argument = 1.0, p: _t.Argument = 2, eps: _t.Argument = 1e-06, swap: _t.Argument = False, *, reduction: _t.Argument = 'mean', out: _t.Argument = None, stream: _t.Argument = None) -> _t.Results:
    """What the negative's distance lacks of the positive's plus `margin`. """
def poisson_nll_loss(input: _t.Argument, target: _t.Argument, log_input: _t.Argument = True, full: _t.Argument = False, *, eps: _t.Argument = 1e-08, reduction: _t.Argument = 'mean', out: _t.Argument = None, stream: _t.Argument = None) -> _t.Results:
    """The negative log-likelihood of counts. `full` adds Stirling's term for their factorial. """
def gaussian_nll_loss(input: _t.Argument, target: _t.Argument, var: _t.Argument, full: _t.Argument = False, eps: _t.Argument = 1e-06, reduction: _t.Argument = 'mean', *, out: _t.Argument = None, stream: _t.Argument = None) -> _t.Results:
    """The negative log-likelihood under a normal distribution. A negative variance gives NaN. """
def multilabel_soft_margin_loss(input: _t.Argument, target: _t.Argument, weight: _t.Argument = None, *, reduction: _t.Argument = 'mean', out: _t.Argument = None, stream: _t.Argument = None) -> _t.Results:
    """The binary cross-entropy of logits, averaged over the classes. """
def multi_margin_loss(input: _t.Argument, target: _t.Argument, p: _t.Argument = 1, margin: _t.Argument = 1.0, weight: _t.Argument = None, *, reduction: _t.Argument = 'mean', out: _t.Argument = None, stream: _t.Argument = None) -> _t.Results:
    """What the target's lead over each other class lacks of `margin`, averaged over the classes. """
def clone(input: _t.Argument, *, out: _t.Argument = None, stream: _t.Argument = None) -> _t.Results:
    """A copy, with the same order of axes in memory. """
def hstack(tensors: _t.Argument, *, out: _t.Argument = None, stream: _t.Argument = None) -> _t.Results:
    """Side by side. """
def vstack(tensors: _t.Argument, *, out: _t.Argument = None, stream: _t.Argument = None) -> _t.Results:
    """One below the other. """
def dstack(tensors: _t.Argument, *, out: _t.Argument = None, stream: _t.Argument = None) -> _t.Results:
    """Along the third axis. """
def column_stack(tensors: _t.Argument, *, out: _t.Argument = None, stream: _t.Argument = None) -> _t.Results:
    """Side by side, with each vector as a column. """
def block_diag(*tensors: _t.Argument, out: _t.Argument = None, stream: _t.Argument = None) -> _t.Results:
    """A matrix with these along its diagonal. """
def tile(input: _t.Argument, dims: _t.Argument, *, out: _t.Argument = None, stream: _t.Argument = None) -> _t.Results:
    """Repeated so many times along each of its last axes. """
def flipud(input: _t.Argument, *, out: _t.Argument = None, stream: _t.Argument = None) -> _t.Results:
    """With the rows reversed. """
def fliplr(input: _t.Argument, *, out: _t.Argument = None, stream: _t.Argument = None) -> _t.Results:
    """With the columns reversed. """
def rot90(input: _t.Argument, k: _t.Argument = 1, dims: _t.Argument = (0, 1), *, out: _t.Argument = None, stream: _t.Argument = None) -> _t.Results:
    """Turned `k` quarters, from the first of two axes towards the second. """
def diagonal(input: _t.Argument, offset: _t.Argument = 0, dim1: _t.Argument = 0, dim2: _t.Argument = 1, *, out: _t.Argument = None, stream: _t.Argument = None) -> _t.Results:
    """A copy of the diagonal of two axes, as the last axis. """
def diag_embed(input: _t.Argument, offset: _t.Argument = 0, dim1: _t.Argument = -2, dim2: _t.Argument = -1, *, out: _t.Argument = None, stream: _t.Argument = None) -> _t.Results:
    """Matrices of zeros, with the last axis on a diagonal. """
def diagflat(input: _t.Argument, offset: _t.Argument = 0, *, out: _t.Argument = None, stream: _t.Argument = None) -> _t.Results:
    """A matrix of zeros, with all the elements on a diagonal. """
def pixel_shuffle(input: _t.Argument, upscale_factor: _t.Argument, *, out: _t.Argument = None, stream: _t.Argument = None) -> _t.Results:
    """Moves squares of channels into the height and the width. """
def pixel_unshuffle(input: _t.Argument, downscale_factor: _t.Argument, *, out: _t.Argument = None, stream: _t.Argument = None) -> _t.Results:
    """The reverse of `pixel_shuffle`. """
def allclose(input: _t.Argument, other: _t.Argument, rtol: _t.Argument = 1e-05, atol: _t.Argument = 1e-08, equal_nan: _t.Argument = False, *, out: _t.Argument = None, stream: _t.Argument = None) -> _t.Results:
    """Whether `isclose` holds for all. """
def count_nonzero(input: _t.Argument, dim: _t.Argument = None, *, out: _t.Argument = None, stream: _t.Argument = None) -> _t.Results:
    """How many are not 0. """
def nanmean(input: _t.Argument, dim: _t.Argument = None, keepdim: _t.Argument = False, *, out: _t.Argument = None, stream: _t.Argument = None) -> _t.Results:
    """The mean of those that are not NaN. """
def dist(input: _t.Argument, other: _t.Argument, p: _t.Argument = 2, *, out: _t.Argument = None, stream: _t.Argument = None) -> _t.Results:
    """The p-norm of the difference. """
def msort(input: _t.Argument, *, out: _t.Argument = None, stream: _t.Argument = None) -> _t.Results:
    """Sorted along the first axis. """
def diff(input: _t.Argument, n: _t.Argument = 1, dim: _t.Argument = -1, prepend: _t.Argument = None, append: _t.Argument = None, *, out: _t.Argument = None, stream: _t.Argument = None) -> _t.Results:
    """The n-th differences of neighbours. """
def trapezoid(y: _t.Argument, x: _t.Argument = None, *, dx: _t.Argument = None, dim: _t.Argument = -1, out: _t.Argument = None, stream: _t.Argument = None) -> _t.Results:
    """The integral by the trapezoidal rule, at the points `x` or in steps of `dx`. """
def cumulative_trapezoid(y: _t.Argument, x: _t.Argument = None, *, dx: _t.Argument = None, dim: _t.Argument = -1, out: _t.Argument = None, stream: _t.Argument = None) -> _t.Results:
    """`trapezoid` up to each point after the first. """
def cov(input: _t.Argument, *, correction: _t.Argument = 1, out: _t.Argument = None, stream: _t.Argument = None) -> _t.Results:
    """The covariances of the rows. """
def corrcoef(input: _t.Argument, *, out: _t.Argument = None, stream: _t.Argument = None) -> _t.Results:
    """The correlations of the rows of a real matrix. """
def quantile(input: _t.Argument, q: _t.Argument, dim: _t.Argument = None, keepdim: _t.Argument = False, *, interpolation: _t.Argument = 'linear', out: _t.Argument = None, stream: _t.Argument = None) -> _t.Results:
    """The value below which a share `q` lies. A list of shares gives a first axis. """
arccos = acos
arccosh = acosh
arcsin = asin
arcsinh = asinh
arctan = atan
arctan2 = atan2
arctanh = atanh
absolute = abs
argwhere = nonzero
clip = clamp
concat = cat
concatenate = cat
conj_physical = conj
divide = div
fix = trunc
ger = outer
greater = gt
greater_equal = ge
less = lt
less_equal = le
moveaxis = movedim
multiply = mul
negative = neg
not_equal = ne
row_stack = vstack
stop_gradient = detach
subtract = sub
swapaxes = transpose
swapdims = transpose
trapz = trapezoid
true_divide = div
