"""int8 times int8. With constant weights, which each side may pack once, and without.

onnxruntime is fastest for unsigned activations and signed weights. Without VNNI its sums then
saturate, and it gets the fastest form that is right: both unsigned.
"""

from __future__ import annotations

from collections.abc import Callable
from functools import partial
from importlib import import_module
from typing import Any

import numpy as np

import aclops
from aclops.bench import runtimes
from aclops.bench.case import Case, CompiledCase, empty


def _unsigned(values: Any) -> Any:
    return values.view(np.uint8) ^ 128


def _session(torch: Any, a: Any, b: Any, *, is_constant: bool) -> Callable[[], Any]:
    """Unsigned operands have 128 added."""
    onnx = import_module("onnx")
    given, constants = {"a": a, "b": b}, {"a0": np.array(128, np.uint8)}
    constants["b0"] = np.array(128 * (b.dtype == np.uint8), b.dtype)
    constants |= {"b": given.pop("b")} if is_constant else {}
    helper, describe = onnx.helper, onnx.helper.make_tensor_value_info
    graph = helper.make_graph(
        [helper.make_node("MatMulInteger", ["a", "b", "a0", "b0"], ["out"])], "product",
        [describe(k, helper.np_dtype_to_tensor_dtype(v.dtype), v.shape) for k, v in given.items()],
        [describe("out", onnx.TensorProto.INT32, None)],
        [onnx.numpy_helper.from_array(value, name) for name, value in constants.items()],
    )  # fmt: skip
    model = helper.make_model(graph, opset_imports=[helper.make_opsetid("", 17)], ir_version=8)
    return runtimes.onnxruntime(model.SerializeToString(), torch.get_num_threads(), given)


def _by_onnxruntime(is_constant: bool, torch: Any, a: Any, b: Any, _: Any) -> Callable[[], Any]:
    session = partial(_session, torch, _unsigned(a.numpy()), is_constant=is_constant)
    signed = session(weights := b.contiguous().numpy())
    is_right = np.array_equal(signed()[0], (a.double() @ b.double()).numpy())
    return signed if is_right else session(_unsigned(weights))


def _case(m: int, k: int, n: int, how: str, *, is_constant: bool = False) -> Case:
    def arguments() -> tuple[Any, ...]:
        draw = partial(np.random.default_rng(0).integers, -128, 128, dtype=np.int8)
        b = draw((k, n)) if how == "NN" else draw((n, k)).T
        return draw((m, k)), b, empty((m, n), "int32")

    return CompiledCase(
        f"int_mm {m}x{k}x{n} {how}{' constant' * is_constant}", "", arguments,
        function=lambda a, b: aclops.int_mm(a, b), constants=(1,) * is_constant,
        torch=lambda torch, a, b, out: torch._int_mm(a, b, out=out),
        prepared=partial(_by_onnxruntime, is_constant), peer="onnxruntime",
        judge=lambda _, a, b, out: a.double() @ b.double(), flops=2 * m * k * n,
    )  # fmt: skip


CASES = [
    _case(1024, 1024, 1024, "NN"),
    _case(333, 777, 555, "NN"),
    _case(32, 1024, 2048, "NT"),
    _case(3, 4001, 4099, "NT"),
    _case(13, 1001, 1003, "NN"),
    *(_case(m, 1024, 2048, "NT", is_constant=True) for m in (1, 16, 256)),
    _case(101, 1001, 1003, "NN", is_constant=True),
]
