"""Users' primitives, custom operators and registration."""

import shutil
import subprocess

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import aclops
from aclops.mindspore import ops

X, Y = np.float32([1, -2, 3]), np.float32([4, 5, 6])
D = ops.DataType


class Repeat(ops.PrimitiveWithInfer):
    @ops.prim_attr_register
    def __init__(self, times=2):
        self.init_prim_io_names(["x"], ["y"])

    def infer_shape(self, shape):
        return [self.times, *shape]

    def infer_dtype(self, dtype):
        return dtype

    def vm_impl(self, x):
        return np.stack([x] * self.times)

    def bprop(self, x, out, dout):
        return (np.asarray(dout).sum(0),)


def test_a_primitive_in_numpy_runs_anywhere():
    repeat = Repeat(3)
    assert (repeat.name, repeat.attrs["times"]) == ("Repeat", 3)
    assert ops.get_vm_impl_fn(repeat) == repeat.vm_impl and ops.get_vm_impl_fn("None") is None
    assert_array_equal(repeat(X), [X] * 3)
    compiled = aclops.compile(lambda x: repeat(repeat(x + 1) * 2) - 1)
    assert_array_equal([compiled(X), compiled(Y)], [[[2 * v + 1] * 3] * 3 for v in (X, Y)])
    assert_array_equal(ops.GradOperation()(lambda x: repeat(x) ** 2)(X), 6 * X)
    repeat.vm_impl = lambda x: x
    with pytest.raises(ValueError, match=r"For 'Repeat': .* declared as float32\[3, 3\]"):
        repeat(X)


def test_checks_run_and_aclops_code_is_traced():
    class Twice(ops.PrimitiveWithCheck):
        def check_shape(self, shape):
            assert len(shape) == 1, "rank"

        def check_dtype(self, dtype):
            assert dtype == np.float32, "dtype"

        def vm_impl(self, x):
            return aclops.add(x, x)

    twice = Twice("Twice")
    assert_array_equal(aclops.plan(ops.GradOperation()(twice), X).run(), [2] * 3)
    for bad, words in ((X[None], "rank"), (X.astype(int), "dtype")):
        with pytest.raises(AssertionError, match=words):
            twice(bad)
    twice.vm_impl = np.sort
    with pytest.raises(TypeError, match="For 'Twice': it cannot be traced"):
        aclops.compile(twice)(X)


def test_other_ways_to_run_a_primitive():
    class Sum(ops.PrimitiveWithInfer):
        def infer_value(self, a, b):
            return a + b

    class Head(ops.PrimitiveWithInfer):
        def __infer__(self, x, n):
            return {"shape": [n["value"]], "dtype": x["dtype"], "value": None}

        def vm_impl(self, x, n):
            return np.sort(x)[:n]

    head = aclops.compile(Head("Head"))
    assert [head(X, n).tolist() for n in (1, 2)] == [[-2], [-2, 1]]
    assert Sum("Sum")(2, 3) == 5 and ops.Primitive("Depend")(X, Y) is X
    with pytest.raises(NotImplementedError, match="For 'Unknown': nothing runs it"):
        ops.Primitive("Unknown")(X)


@pytest.mark.parametrize("reuse, count", [(True, 1), (False, 2)])
def test_constexpr(reuse, count):
    calls = aclops.static([])

    @ops.constexpr(reuse_result=reuse, name="Length")
    def length(shape):
        calls.append(shape)
        return shape[0]

    compiled = aclops.compile(lambda x: x * length(x.shape) * length(x.shape))
    assert_array_equal([compiled(X), compiled(Y)], [9 * X, 9 * Y])
    assert len(calls) == count and length.name == "Length"
    with pytest.raises(TypeError, match=r"For 'Length': .* must be a constant"):
        aclops.compile(length)(X)
    assert aclops.compile(ops.constexpr(lambda v: v is None, False, check=False)())(X) is True


def described(builder, *rows):
    builder.input(0, "x").output(0, "y")
    for row in rows:
        builder.dtype_format(*row)
    return builder.get_op_info()


@pytest.mark.parametrize("kind", ["AiCPURegOp", "TBERegOp", "CustomRegOp", "function"])
def test_registered_lists_are_enforced(kind):
    rows = [(D.F32_Default,) * 2, (D.I32_NCHW,) * 2, (D.F16_5HD,) * 2, (D.I8_None, D.I16_None)]
    info = described(getattr(ops, kind, ops.CustomRegOp)(f"Negate{kind}"), *rows)
    if kind == "CustomRegOp":
        negate = ops.Custom(np.negative, func_type="pyfunc", reg_info=info)
    elif kind == "function":
        elsewhere = described(ops.CustomRegOp().target("GPU"), (D.F64_Default,) * 2)
        negate = ops.custom_info_register(info, elsewhere)(np.negative)
    else:
        ops.op_info_register(info)(np.negative)
        negate = ops.Primitive(f"Negate{kind}")
    assert_array_equal(negate(X), -X)
    assert negate(np.ones((1,) * 4, np.int32)).item() == -1
    for bad in (X.astype(float), X.astype(np.int32), np.ones((1,) * 5, np.float16), 1.0):
        with pytest.raises(TypeError, match=r"inputs is .* \(float32 DefaultFormat\) or"):
            negate(bad)
    with pytest.raises(TypeError, match=r"the result is \(int8\[3\]\), but must be \(int16\)"):
        negate(X.astype(np.int8))


def test_descriptions():
    info = ops.TBERegOp("Op").kernel_name("op").partial_flag().attr("n", "required", "int")
    assert info.get_op_info()["kernel"] == "op" and info.get_op_info()["partial_flag"] is True
    assert D.U8_FracNZ == ("uint8", "FRACTAL_NZ")
    for call, words in [
        (lambda: described(ops.CustomRegOp(), [D.F32_Default]), "2 pairs"),
        (lambda: ops.AiCPURegOp("Op").input(1, "x"), "index is 1"),
        (lambda: ops.op_info_register({}), "op_info is"),
        (lambda: ops.Custom(abs, func_type="akg"), "func_type"),
        (lambda: ops.Custom("missing.so:f", func_type="aot"), "library.so:function"),
        (lambda: ops.ms_kernel(compile_attrs={"tile": 2}), "compile_attrs"),
    ]:
        with pytest.raises((TypeError, ValueError), match=f"For '.*{words}"):
            call()


def test_a_python_function_with_two_results_and_a_gradient():
    def bprop(a, b, out, dout):
        return dout[0] * out[0] + dout[1], None

    def pair(a, b):
        return np.exp(a), a + b

    settings = lambda a, b: (a, b), (np.float32, np.float32), "pyfunc"
    custom = ops.Custom(pair, *settings, bprop)
    assert_array_equal(custom(X, Y), pair(X, Y))
    assert_allclose(ops.GradOperation(True)(custom)(X, Y), [np.exp(X) + 1, 0 * Y], 1e-6)
    with pytest.raises(aclops.AclError, match="Custom has no gradient rule"):
        ops.GradOperation()(ops.Custom(pair, *settings))(X, Y)


def test_a_hybrid_kernel():
    @ops.ms_kernel
    def outer(a, b, shift):
        kept = allocate(a.shape, "float16")  # noqa: F821
        c = output_tensor((a.shape[0], b.shape[0]), a.dtype)  # noqa: F821
        for i in range(a.shape[0]):
            kept[i] = sigmoid(a[i + shift])  # noqa: F821
        for i, j in grid(c.shape):  # noqa: F821
            c[i, j] = kept[i] * sqrt(b[j])  # noqa: F821
        return c, kept

    wanted = np.outer(1 / (1 + np.exp(-X)), np.sqrt(Y[:2]))
    c, kept = outer(X, Y[:2], 0)
    assert_allclose(c, wanted, 1e-6)
    assert (c.dtype, kept.dtype) == (np.float32, np.float16)
    planned = aclops.plan(aclops.compile(lambda a, b: ops.Custom(outer)(a, b, 0)[0] + 1), X, Y[:2])
    assert_allclose(planned.run(), wanted + 1, 1e-6)
    with pytest.raises(ValueError, match=r"For 'outer': .*raised \w+Error"):
        outer(X, Y[:2], 1)
    with pytest.raises(ValueError, match="For 'Custom': the result is"):
        ops.Custom(outer, lambda a, b, shift: (a, b))(X, Y[:2], 0)


@pytest.mark.skipif(not shutil.which("cc"), reason="needs a C compiler")
def test_a_function_in_a_library(tmp_path):
    source = """int halve(int n, float **data, int *ranks, long **shapes, char **dtypes) {
        if (n != 2 || ranks[0] != 1 || dtypes[0][5] != '3') return 2;
        for (long i = 0; i < shapes[1][0]; i++) data[1][i] = data[0][i] / 2;
        return 0;
    }"""
    command = ["cc", "-shared", "-fPIC", "-xc", "-", "-o", tmp_path / "halve.so"]
    subprocess.run(command, input=source.encode(), check=True)
    halve = ops.Custom(f"{tmp_path}/halve.so:halve", func_type="aot")
    assert_array_equal(halve(X[::-1]), X[::-1] / 2)
    with pytest.raises(RuntimeError, match="status 2"):
        halve(X.astype(float))
