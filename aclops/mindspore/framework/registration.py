"""TBERegOp, AiCPURegOp, CustomRegOp and DataType: an operator's operands, dtypes and formats."""

from __future__ import annotations

import copy
from functools import partialmethod
from typing import Any, Self

from aclops.mindspore.framework import attributes as check
from aclops.mindspore.framework.errors import naming

SECTION = "Registration"
__all__ = ["AiCPURegOp", "CustomRegOp", "DataType", "TBERegOp"]

Info = dict[str, Any]
_DTYPES = {"None": "", "BOOL": "bool", "BF16": "bfloat16", "C64": "complex64", "C128": "complex128"}
_DTYPES |= {f"{k}{n}": f"{w}{n}" for k, w in (("I", "int"), ("U", "uint")) for n in (8, 16, 32, 64)}
_DTYPES |= {f"F{n}": f"float{n}" for n in (16, 32, 64)}
# The formats that an array can be in, with the rank that each needs.
RANKS: dict[str, int | None] = {"": None, "DefaultFormat": None, "ND": None, "ChannelLast": None}
RANKS |= dict.fromkeys(["NCHW", "NHWC", "HWCN"], 4) | dict.fromkeys(["NCDHW", "NDHWC", "DHWCN"], 5)
_FORMATS = {name: name for name in (*RANKS, "C1HWNCoC0", "NDC1HWC0", "FRACTAL_Z_3D") if name} | {
    "None": "", "Default": "DefaultFormat", "5HD": "NC1HWC0", "FracZ": "FRACTAL_Z",
    "FracNZ": "FRACTAL_NZ", "FracZNLSTM": "FRACTAL_ZN_LSTM", "FracZNRNN": "FRACTAL_ZN_RNN",
    "ND_RNNBIAS": "ND_RNN_BIAS",
}  # fmt: skip
_KIND = check.optional(check.one_of("required", "optional", "dynamic"))


class DataType:
    """Pairs of a dtype and a format, such as `F32_Default` and `I8_NHWC`. A plain format fixes the
    rank, and the array is taken to be in it. No array is in a blocked one, such as `F16_5HD`."""


for _short, _dtype in _DTYPES.items():
    for _suffix, _format in _FORMATS.items():
        setattr(DataType, f"{_short}_{_suffix}", (_dtype, _format))


class _RegOp:
    def __init__(self, op_name: str) -> None:
        with naming(type(self).__name__):
            if not check.text(op_name, "op_name").strip():
                raise ValueError("op_name is empty")
        self._info: Info = {"op_name": op_name, "inputs": [], "outputs": [], "attr": []}
        self._info |= {"fusion_type": "", "dtype_format": []}

    def __copy__(self) -> Self:
        return copy.deepcopy(self)

    def _set(self, key: str, checked: check.Check, default: Any, *value: Any, **named: Any) -> Self:
        with naming(type(self).__name__):
            given = [*value, *named.values()]
            if len(given) > 1:
                raise TypeError(f"{key} takes one value")
            self._info[key] = checked(given[0] if given else default, key)
        return self

    def _add(self, key: str, index: Any, name: Any, param_type: Any, others: Any) -> Self:
        with naming(type(self).__name__):
            entries = self._info[key]
            entry = {"name": check.optional(check.text)(name, "name")}
            entry["paramType"] = _KIND(param_type, "param_type")
            if key != "attr":
                if index is not None and check.integer(index, "index") != len(entries):
                    raise check.wrong_value("index", index, f"{len(entries)}, the next one")
                entry = {"index": len(entries), **entry}
            entries.append({k: v for k, v in (entry | others).items() if v is not None})
        return self

    def input(self, index: Any = None, name: Any = None, param_type: Any = "required") -> Self:
        return self._add("inputs", index, name, param_type, {})

    def output(self, index: Any = None, name: Any = None, param_type: Any = "required") -> Self:
        return self._add("outputs", index, name, param_type, {})

    def fusion_type(self, fusion_type: str) -> Self:
        return self._set("fusion_type", check.text, None, fusion_type)

    def dtype_format(self, *args: Any) -> Self:
        """Adds an allowed combination: a `DataType` for each input, then for each output."""
        with naming(type(self).__name__):
            row = check.several(check.several(check.text, 2))(args, "dtype_format")
            if len(row) != (count := len(self._info["inputs"]) + len(self._info["outputs"])):
                raise check.wrong_value("dtype_format", row, f"{count} pairs, one for each tensor")
            for dtype, _ in row:
                check.one_of(*_DTYPES.values())(dtype, "a dtype of dtype_format")
        self._info["dtype_format"].append(row)
        return self

    def get_op_info(self) -> Info:
        return copy.deepcopy(self._info)


class CustomRegOp(_RegOp):
    """Builds the `reg_info` of `Custom` and `ms_kernel`, with `input`, `output`, `attr`,
    `dtype_format`, `target` and `get_op_info`. A call must fit one `dtype_format`. Descriptions
    for other targets count only if there is none for the CPU."""

    def __init__(self, op_name: str = "Custom") -> None:
        super().__init__(op_name)

    def attr(
        self, name: Any = None, param_type: Any = None, value_type: Any = None,
        default_value: Any = None,
    ) -> Self:  # fmt: skip
        others = {"type": value_type, "defaultValue": default_value}
        return self._add("attr", None, name, param_type, others)

    def target(self, target: Any = None) -> Self:
        return self._set(
            "target", check.optional(check.one_of("CPU", "GPU", "Ascend")), None, target
        )


class AiCPURegOp(_RegOp):
    """Builds a description for `op_info_register`, as `CustomRegOp` does."""

    def __init__(self, op_name: str) -> None:
        super().__init__(op_name)
        self._info["imply_type"] = "AiCPU"

    def attr(self, name: Any = None, value_type: Any = None, value: Any = None) -> Self:
        return self._add("attr", None, name, None, {"type": value_type, "value": value})


class TBERegOp(_RegOp):
    """Builds a description for `op_info_register`, as `CustomRegOp` does. Settings for the TBE
    compiler, such as `kernel_name`, only go into the description: TBE code does not run here."""

    def __init__(self, op_name: str) -> None:
        super().__init__(op_name)
        self._info["imply_type"] = "TBE"

    def input(  # type: ignore[override]
        self, index: Any = None, name: Any = None, need_compile: Any = None,
        param_type: Any = None, shape: Any = None, value_depend: Any = None, **kwargs: Any,
    ) -> Self:  # fmt: skip
        others = {"needCompile": need_compile, "shape": shape, "valueDepend": value_depend}
        return self._add("inputs", index, name, param_type, others | kwargs)

    def output(  # type: ignore[override]
        self, index: Any = None, name: Any = None, need_compile: Any = None,
        param_type: Any = None, shape: Any = None, **kwargs: Any,
    ) -> Self:  # fmt: skip
        others = {"need_compile": need_compile, "shape": shape}
        return self._add("outputs", index, name, param_type, others | kwargs)

    def attr(
        self, name: Any = None, param_type: Any = None, value_type: Any = None, value: Any = None,
        default_value: Any = None,
    ) -> Self:  # fmt: skip
        others = {"type": value_type, "value": value, "defaultValue": default_value}
        return self._add("attr", None, name, param_type, others)

    async_flag = partialmethod(_RegOp._set, "async_flag", check.boolean, False)
    binfile_name = partialmethod(_RegOp._set, "binfile", check.text, None)
    compute_cost = partialmethod(_RegOp._set, "compute_cost", check.integer, 10)
    dynamic_compile_static = partialmethod(
        _RegOp._set, "dynamicCompileStatic", check.boolean, False
    )
    dynamic_rank_support = partialmethod(_RegOp._set, "dynamicRankSupport", check.boolean, None)
    dynamic_shape = partialmethod(_RegOp._set, "dynamicShapeSupport", check.boolean, False)
    input_to_attr_index = partialmethod(_RegOp._set, "input_to_attr_index", check.several(), None)
    is_dynamic_format = partialmethod(_RegOp._set, "dynamicFormat", check.boolean, False)
    kernel_name = partialmethod(_RegOp._set, "kernel", check.text, None)
    need_check_supported = partialmethod(_RegOp._set, "needCheckSupport", check.boolean, False)
    op_pattern = partialmethod(_RegOp._set, "op_pattern", check.optional(check.text), None)
    partial_flag = partialmethod(_RegOp._set, "partial_flag", check.boolean, True)
    real_input_index = partialmethod(_RegOp._set, "real_input_index", check.several(), None)
    reshape_type = partialmethod(_RegOp._set, "reshape_type", check.text, None)
