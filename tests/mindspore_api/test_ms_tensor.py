"""Tensor, Parameter, the initialisers, the context and the import paths."""

import copy
import importlib
import operator
import pickle
import subprocess
import sys

import numpy as np
import pytest
from support.drop_in_mindspore import assert_close, ms, normal

from aclops.mindspore import ops as on_arrays
from aclops.mindspore.api import modules
from aclops.mindspore.api.functions import table

Tensor, ops, init = ms.Tensor, ms.ops, ms.common.initializer
A = normal(3, 4)


@pytest.mark.parametrize(
    ("data", "dtype"),
    [
        (1, ms.int64), (1.5, ms.float32), (True, ms.bool_), ([[1, 2.0]], ms.float32),
        (np.ones(2), ms.float64), (np.uint8(3), ms.uint8), (np.ones(2, ">i4"), ms.int32),
        ([Tensor(1, ms.int8), Tensor(2, ms.int8)], ms.int8),
    ],
)  # fmt: skip
def test_default_dtypes(data, dtype):
    assert Tensor(data).dtype is dtype


@pytest.mark.parametrize("data", ["text", None, {}, [[1], [1, 2]], np.array(["a"]), [None]])
def test_what_is_no_tensor_is_refused(data):
    with pytest.raises((TypeError, ValueError), match="Tensor"):
        Tensor(data)


def test_who_shares_memory():
    array = np.zeros(3, np.float32)
    copied, shared = Tensor(array), Tensor.from_numpy(array)
    others = [shared[:2], shared.reshape(3), shared.T, ms.Parameter(shared), shared + 0]
    others += [copy.copy(shared), copy.deepcopy(shared), ops.stop_gradient(shared), copied]
    shared[0] = 5
    shared.asnumpy()[1] = 6
    assert array.tolist() == shared.asnumpy().tolist() == [5, 6, 0]
    assert not any(other.asnumpy().any() for other in others)
    alias = copied
    alias += 1
    assert not copied.any()


def test_printed_forms():
    assert str(Tensor([1.5, 2])) == "[1.5 2. ]"
    assert repr(Tensor(2.0)) == "Tensor(shape=[], dtype=Float32, value= 2)"
    assert repr(Tensor([True, False])) == "Tensor(shape=[2], dtype=Bool, value= [ True, False])"
    assert repr(Tensor([0.5, -2])) == (
        "Tensor(shape=[2], dtype=Float32, value= [ 5.00000000e-01, -2.00000000e+00])"
    )
    assert repr(Tensor([[1, 20], [3, 4]], ms.int32)) == (
        "Tensor(shape=[2, 2], dtype=Int32, value=\n[[ 1, 20],\n [ 3,  4]])"
    )
    assert repr(Tensor(np.zeros((9, 9), np.uint8))).count("...") == 7
    assert str(ms.Parameter([1.0], "w")) == (
        "Parameter (name=w, shape=(1,), dtype=Float32, requires_grad=True)"
    )
    assert f"{ms.float32} {ms.bool_!r} {Tensor(0.125):.2f}" == "Float32 mindspore.bool 0.12"


@pytest.mark.parametrize("name", "add sub mul truediv floordiv mod pow lt le gt ge eq ne".split())  # noqa: SIM905
def test_operators(name):
    function, a, b = getattr(operator, name), abs(A) + 1, abs(normal(4)) + 1
    assert_close(function(Tensor(a), Tensor(b)), function(a, b))
    assert_close(function(2, Tensor(a)), function(2, a))
    assert_close(function(b[0], Tensor(a)), function(b[0], a))
    assert_close(function(b, Tensor(a)), function(b, a))


def test_promotion():
    half, whole = Tensor([1], ms.float16), Tensor([3], ms.int32)
    found = [half * 2.5, whole * 2, whole * 2.5, whole + half, half * Tensor(2.0), whole / whole]
    assert " ".join(str(x.dtype) for x in found) == "Float16 Int32 Float32 Float16 Float32 Float32"
    assert whole.argmax().dtype is ops.max(half)[0].dtype is (whole > 0).sum().dtype is ms.int32
    assert (half == None) is False  # noqa: E711
    with pytest.raises(TypeError):
        half + "text"
    with pytest.raises(ValueError, match="shape"):
        bool(Tensor([1, 2]))


METHODS = """sum() sum(1,keepdims=True) mean(0) max() min(1) argmax() argmin(0) var(1) std(ddof=1)
cumsum() cumsum(1) T transpose(1,0) swapaxes(0,1) reshape(2,-1) reshape((4,3)) ravel() flatten("F")
clip(-1,1) repeat(2) repeat([1,0,2],0) take([0,3],1) diagonal(1) trace() round() any() prod(1)
astype("int32") squeeze()"""


@pytest.mark.parametrize("call", METHODS.split())
def test_methods_agree_with_numpy(call):
    assert_close(eval(f"x.{call}", {"x": Tensor(A)}), eval(f"x.{call}", {"x": A}))


def random_key(rng, shape):
    def entry(n):
        return [
            int(rng.integers(-n, n)), slice(None), slice(1, None), slice(None, None, -2),
            rng.permutation(n)[:2], [0, -1], np.arange(n) < 2,
        ][rng.integers(7)]  # fmt: skip

    key = [entry(n) for n in shape[: rng.integers(1, 4)]]
    if rng.random() < 0.3:
        key.insert(rng.integers(len(key) + 1), None)
    return (*key, ...) if rng.random() < 0.3 else tuple(key)


@pytest.mark.parametrize(
    "seed", [0, *(pytest.param(s, marks=pytest.mark.exhaustive) for s in (1, 2))]
)
def test_indexing_and_its_gradients_agree_with_numpy(seed):
    rng, x = np.random.default_rng(seed), normal(3, 4, 5)
    for _ in range(60 if seed else 12):
        key = random_key(rng, x.shape)
        ours = tuple(Tensor(k) if isinstance(k, np.ndarray) else k for k in key)
        assert_close(Tensor(x)[ours], x[key])
        counts = np.zeros_like(x)
        np.add.at(counts, key, 1)
        assert_close(ops.grad(lambda x, ours=ours: x[ours])(Tensor(x)), counts)

        def assigned(x, value, ours=ours):
            x[ours] = value
            return x

        expected = x.copy()
        expected[key] = 7
        assert_close(assigned(Tensor(x), 7), expected)
        value, found = ops.value_and_grad(assigned, (0, 1))(Tensor(x), Tensor(7.0))
        assert_close((value, *found), (expected, counts == 0, counts.sum()))


@pytest.mark.parametrize("key", [3, (0, 0, 0), Tensor([3]), Tensor([0.5]), "a", (..., ..., [0])])
def test_a_bad_index(key):
    with pytest.raises(IndexError):
        Tensor(A)[key]
    with pytest.raises(IndexError):
        Tensor(A)[key] = 0


def test_parameters():
    weight = ms.Parameter(Tensor(A), "w", requires_grad=False)
    assert type(weight * 2) is type(weight.value()) is Tensor
    twin = pickle.loads(pickle.dumps(weight))
    weight.set_data(2)
    assert_close((weight, twin, twin.clone("ones")), (np.full((3, 4), 2), A, np.ones((3, 4))))
    assert (twin.name, twin.requires_grad, weight.dtype) == ("w", False, ms.float32)
    assert ms.ParameterTuple([weight]).clone("m")[0].name == "m.w"
    with pytest.raises(ValueError, match="shape"):
        weight.set_data(Tensor([1.0]))
    with pytest.raises(TypeError, match="floats"):
        ms.Parameter([1]).set_data(Tensor([1.5]))


@pytest.mark.parametrize(
    ("given", "sigma", "bound"),
    [
        ("normal", 0.01, 1), (init.Uniform(3), 3**0.5, 3), (init.TruncatedNormal(1), 0.88, 2),
        ("he_normal", 0.1, 1), ("HeUniform", 0.1, 0.03**0.5), ("xavier_uniform", 300**-0.5, 0.1),
        (init.Orthogonal(), 200**-0.5, 1), (init.VarianceScaling(2, "fan_out"), 200**-0.5, 0.161),
    ],
)  # fmt: skip
def test_initialisers(given, sigma, bound):
    ms.set_seed(3)
    values = init.initializer(given, [100, 50, 4]).asnumpy()
    assert values.std() == pytest.approx(sigma, 0.03) and abs(values).max() <= bound + 1e-6
    ms.set_seed(3)
    assert_close(init.initializer(given, [100, 50, 4]), values, 0)


def test_the_seed_fixes_random_primitives():
    draws = [(ms.set_seed(s), ops.standard_normal((4,)).asnumpy().tolist())[1] for s in (1, 1, 2)]
    assert draws[0] == draws[1] != draws[2]


@pytest.mark.parametrize("options", [{"mode": 2}, {"colour": 1}, {"save_graphs": True}])
def test_a_bad_context_changes_nothing(options):
    with pytest.raises(ValueError, match=next(iter(options))):
        ms.set_context(device_id=5, **options)
    assert ms.get_context("device_id") == 0


def test_every_path_has_all_its_names():
    for path in modules._PATHS:
        module = importlib.import_module(f"mindspore.{path}".rstrip("."))
        assert all(getattr(module, name) is not None for name in dir(module))
    assert set(on_arrays.__all__) <= set(dir(ops.operations))
    assert all(callable(getattr(ops, name)) for name in table.__all__)
    assert isinstance(ops.Add(), ops.Primitive) and callable(ops.op_info_register)
    assert pickle.loads(pickle.dumps(ops.Concat(1))).axis == 1


@pytest.mark.parametrize(
    "code",
    [
        "import mindspore.dataset", "from mindspore import Model", "ms.nn.Nothing",
        "from mindspore.train.callback import LossMonitor", "ms.Tensor(1).nothing",
        "from mindspore.ops import nothing",
    ],
)  # fmt: skip
def test_an_absent_name_says_so(code):
    with pytest.raises((ImportError, AttributeError), match=r"stand-in for MindSpore .* has no"):
        exec(code)


def test_the_command_runs_a_program(tmp_path):
    code = (
        "import mindspore.ops as P, mindspore as ms; print(P.cos(ms.Tensor(0.0)), ms.__version__)"
    )
    command = [sys.executable, "-m", "aclops", "run", tmp_path / "a.py"]
    command[-1].write_text(code)
    assert subprocess.check_output(command, text=True) == "1.0 1.10.0\n"
