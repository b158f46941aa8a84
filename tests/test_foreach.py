"""What lists add: one stage, entries that share memory, and refusals that name an entry."""

import numpy as np
import pytest
from support.arrays import assert_same_bits
from support.phases import assert_refused, run, status_of

import aclops


def arrays(count, size=70):
    rng = np.random.default_rng(count)
    return [rng.standard_normal(size + k % 5, np.float32) for k in range(count)]


def test_a_long_list_in_place_is_one_stage_without_workspace():
    x, y = arrays(1000), arrays(1000)[::-1]
    y = [np.resize(b, a.shape) for a, b in zip(x, y, strict=True)]
    want = [a + 2 * b for a, b in zip(x, y, strict=True)]
    executor = aclops.plan(aclops.foreach_add, x, y, alpha=2, out=x)
    assert {step.stage for step in executor.steps} == {1} and not executor.workspace_size
    executor.run()
    assert_same_bits(x, want)


def test_a_long_list_is_planned_again_for_any_new_layout():
    base = np.arange(24, dtype=np.int32).reshape(4, 6)
    others = [
        base.view("f4"),
        base.reshape(6, 4),
        base.reshape(6, 4).T,
        base.ravel(),
        base[0, 0, ...],
    ]
    for last in (base, *others, base.astype("bfloat16"), base.astype("f2")):
        x = [base] * 300 + [last]
        assert_same_bits(aclops.foreach_neg(x)[-1], np.array(-last))
    with pytest.raises(aclops.AclError, match=r"input\[300\]"):
        aclops.foreach_neg([base] * 300 + [base.astype(">i4")])


def test_a_long_list_is_checked_again_at_new_addresses():
    x = [np.full(9, k, np.float32) for k in range(200)]
    aclops.foreach_neg(x, out=x)
    aclops.foreach_neg(x, out=x[::-1])
    assert [a[0] for a in x] == list(range(200))[::-1]
    x[7].flags.writeable = False
    with pytest.raises(aclops.AclError, match="read-only"):
        aclops.foreach_neg(x, out=x[::-1])


def test_long_lists_may_overlap_in_a_new_way_at_each_call():
    rng, memory = np.random.default_rng(0), np.zeros((40, 16), np.float32)
    for shift in (0, 3, 0, 8, -2, 3, 0):
        memory[:], rows = rng.standard_normal(memory.shape), rng.permutation(40)[:20]
        x, out = [memory[k, 2:8] for k in rows], [memory[k, 2:8] for k in rows]
        out[7] = memory[rows[7], 2 + shift : 8 + shift]
        out[:2] = out[:2][:: -1 if shift == 8 else 1]
        wanted = [-a for a in x]
        assert_same_bits(aclops.foreach_neg(x, out=out), wanted)


def test_entries_may_differ_in_dtype():
    x = [np.arange(3, dtype=dtype) for dtype in ("int8", "float16", "float64")]
    assert_same_bits(aclops.foreach_mul(x, 3), [a * 3 for a in x])


def test_inputs_are_read_before_any_output_is_written():
    a, b = (np.full(50, value, np.float32) for value in (1, 2))
    aclops.foreach_neg([a, b], out=[b, a])
    assert (a == -2).all() and (b == -1).all()
    aclops.foreach_add([a, b], [b, a], out=[a, b])
    assert (a == -3).all() and (b == -3).all()
    b[:] = 5
    aclops.foreach_copy([a, b], [b, a])
    assert (a == 5).all() and (b == -3).all()


def test_the_scalar_tensor_may_be_an_output():
    scale, x = np.array([3], np.float32), np.ones(9, np.float32)
    run("aclnnForeachMulScalar", [scale, x], scale, [scale, x])
    assert scale == 9 and (x == 3).all()


def test_refusals_name_their_cause():
    x, out = arrays(3), arrays(3)
    for arguments, words in [
        ((x, x[:2], out), ["other has 2 entries", "self has 3"]),
        ((x, [x[0], x[0], x[2]], out), ["self[1]", "other[1]"]),
        ((x, x, out[:2]), ["out has 2 tensors"]),
        (([x[0], x[0]], [x[0], x[0]], [out[0], out[0]]), ["out[0]", "overlap"]),
        (([], [], []), ["empty"]),
    ]:
        assert_refused(status_of("aclnnForeachMulList", *arguments), 161002, *words)
    assert_refused(status_of("aclnnForeachMulScalar", x, x[0], out), 161002, "one element")


@pytest.mark.parametrize(("dtype", "mode"), [("float32", 4), ("int32", 7)])
def test_an_unknown_round_mode(dtype, mode):
    x, message = [np.ones(5, dtype)], f"round_mode is {mode}"
    assert_refused(status_of("aclnnForeachRoundOffNumberV2", x, mode, x), 161002, message)
    in_tensor = np.array([mode], np.int8)
    assert_refused(status_of("aclnnForeachRoundOffNumber", x, in_tensor, x), 507035, message)


@pytest.mark.parametrize(
    "split",
    [lambda x: x.reshape(2, -1).T, lambda x: [x[:, k, :, j] for k in range(10) for j in range(9)]],
)
def test_interleaved_tensors_are_told_apart_without_comparing_all_pairs(split, monkeypatch):
    monkeypatch.setattr("aclops.calls.aliasing.overlap", None)
    x = np.zeros((2, 10, 3, 9), np.float32)
    aclops.foreach_cos(parts := list(split(x)), out=parts)
    assert (x == 1).all()


def test_interleaved_tensors_that_overlap_are_read_first():
    x = np.arange(60.0).reshape(3, 20)
    wanted = np.concatenate([x[:, :1], -x[:, :-1]], 1)
    aclops.foreach_neg(list(x.T[:-1]), out=list(x.T[1:]))
    assert (x == wanted).all()
    with pytest.raises(aclops.AclError, match="overlap"):
        aclops.foreach_neg(list(x.T), out=[*x.T[1:], x[::-1, 5]])
