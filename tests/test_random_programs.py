"""Seeded programs of views, writes, indexing and held state give the same, plain and compiled."""

import random

import numpy as np
import pytest

import aclops

HEAD = """
import numpy as np
class Model:
    def __init__(self):
        self.flat = np.arange(24.0, dtype=np.float32) % 5
        self.w = self.flat[6:18].reshape(3, 4)
        self.state = {"m": np.ones((4, 3), np.int32).T}
        self.t, self.log = 1, []

    def step(self, x, y, n):
"""
VIEWS = [
    "{a}.T", "{a}[::-1]", "{a}[..., 1:]", "{a}[0]", "{a}[n]", "{a}[..., n]", "{a}[None]",
    "{a}.ravel()", "{a}.reshape(-1)", "{a}.flatten()", "{a}[[1, 0]]", "{a}[..., [0, 0, 1]]",
    "{a}[n : n + 1]", "{a}[::2]", "np.flip({a})", "{a}.squeeze()", "{a}[1, ...]", "np.asarray({a})",
    "np.broadcast_to({a}, (2, *{a}.shape))", "{a}[[0, 1], ..., [1, 0]]", "np.copy({a})",
    "np.moveaxis({a}, 0, -1)", "np.split({a}, [1])[1]",
]  # fmt: skip
VALUES = [
    "{a} + {b}", "{a} * 2", "{a} - n", "{a} * self.t", "{a} / 2", "np.maximum({a}, {b})",
    "{a}.sum()", "{a}.max(0)", "np.where({a} > {b}, {a}, 1)", "np.zeros({a}.shape, np.float32)",
    "np.arange(4) + 1", "np.zeros_like({a})", "{a}.astype(np.float32)", "aclops.flip({a}, 0)",
    "{a} > 2", "np.stack([{a}, {b}])", "{a} * np.float64(2)", "np.sort(self.flat)[:4]",
    "{a}.clip(0, 3)", "{a}.cumsum(-1)", "{a} if self.t % 2 else {b}",
]  # fmt: skip
STATEMENTS = [
    "{a} += {b}", "{a} *= 2", "{a} -= n", "{a}[0] = {b}", "{a}[n] = {b}", "{a}[...] = {b}",
    "{a}[n] += 1", "{a}[[1, 0]] = {b}", "{a}[..., 1:] = {a}[..., :-1]", "{a}[::-1] += {a}",
    "{a}[0], {a}[1] = {a}[1], {a}[0]", "aclops.neg({a}, out={a})", "{a}[{a} > 3] = 1",
    "self.t += 1", "self.log.append({a})", "self.state['m'] = self.state['m'] + 1",
    "self.kept = {a}", "self.w, self.state['m'] = self.state['m'], self.w",
]  # fmt: skip


def run(body, wrap):
    """All that three calls return or leave behind."""
    scope = {"aclops": aclops}
    exec(HEAD + "".join(f"        {line}\n" for line in body), scope)
    model, found = scope["Model"](), []
    x, y = np.arange(12, dtype=np.float32).reshape(3, 4), np.arange(12.0).reshape(4, 3).T % 7
    step = wrap(model.step)
    for n in (1, 0, 1):
        returned = step(x, y, n)
        held = model.flat, model.w, model.state["m"], model.t, getattr(model, "kept", 0), *model.log
        found += [np.array(value) for value in (*returned, x, y, *held)]
    return found


def program(seed, length):
    """A line stays if the plain function takes it."""
    rng, body, names = random.Random(seed), [], ["x", "y", "self.w", "self.state['m']"]
    while len(body) < length:
        kind = rng.choice([VIEWS, VALUES, STATEMENTS])
        line = rng.choice(kind).format(a=rng.choice(names[-5:]), b=rng.choice(names))
        added = [f"v{len(body)}"] * (kind is not STATEMENTS)
        line = " = ".join([*added, line])
        try:
            run([*body, line, "return ()"], lambda function: function)
        except (ValueError, TypeError, IndexError, AttributeError, aclops.AclError):
            continue
        body, names = [*body, line], names + added
    return [*body, f"return {', '.join(names)}"]


def is_same(seed, length):
    """False if it is refused."""
    body = program(seed, length)
    try:
        got = run(body, aclops.compile)
    except aclops.AclError as error:
        print(seed, error)
        return False
    for ours, theirs in zip(got, run(body, lambda function: function), strict=True):
        assert ours.dtype == theirs.dtype, "\n".join(body)
        np.testing.assert_allclose(ours, theirs, 1e-6, err_msg="\n".join(body), strict=True)
    return True


@pytest.mark.parametrize(
    "first", [0, 10, *(pytest.param(k, marks=pytest.mark.exhaustive) for k in range(20, 1000, 10))]
)
def test_a_random_program_is_the_same_compiled(first):
    assert sum(is_same(seed, 8) for seed in range(first, first + 10)) >= 7
