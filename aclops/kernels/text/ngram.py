"""N-gram blocking, for `ban_repeated_ngrams`: finds each token that would repeat an n-gram."""

from __future__ import annotations

from aclops.codegen.dsl import (
    BOOL, INT64, Fault, In, Out, Plan, Value, Var, View, constant, lanes_of, loop, mask_bits,
    repeat_while, stop_if, traced_kernel, trailing_zeros, vectors,
)  # fmt: skip
from aclops.kernels.elementwise.copy import copy, dense, dense_output


@traced_kernel
def _ban(
    begin: Value, end: Value, tokens: In, length: Value, size: Value, vocabulary: Value,
    scores: Out, fault: Fault,
) -> None:  # fmt: skip
    lanes, starts = lanes_of(tokens.dtype), length - size + 1
    for row in loop(begin, end):
        line = tokens + row * length
        for i, mask in vectors(starts, lanes):
            found = Var(mask_bits(constant(True, BOOL, lanes) if mask is None else mask))
            k = Var(0)
            with repeat_while(lambda: (k.value < size - 1) & (found.value != 0)):  # noqa: B023
                earlier = (line + (i + k.value)).load(lanes, mask)
                found.value &= mask_bits(earlier == line[starts + k.value])
                k.value += 1
            with repeat_while(lambda: found.value != 0):  # noqa: B023
                token = line[i + trailing_zeros(found.value) + size - 1].to(INT64)
                stop_if((token < 0) | (token >= vocabulary), fault, token, vocabulary)
                scores[row * vocabulary + token] = scores.dtype.limits[0]
                found.value &= found.value - 1


def ban_ngrams(plan: Plan, out: View, tokens: View, scores: View, size: int) -> None:
    length, vocabulary = tokens.shape[-1], scores.shape[-1]
    with dense_output(plan, out) as result:
        copy(plan, result, scores)
        if size <= length:
            plan.launch(
                _ban, out.size // vocabulary, 10 + length / 2, tokens=dense(plan, tokens),
                length=length, size=size, vocabulary=vocabulary, scores=result,
                fault="a token to ban is {0}, but there are {1} words",
            )  # fmt: skip
