"""For each annotation of a declaration: its converter, its part of the key, and its types."""

from __future__ import annotations

from functools import cache, partial
from typing import Any, NamedTuple

import numpy as np

from aclops.calls.convert import (
    Convert,
    all_arrays,
    listing,
    to_bool,
    to_choice,
    to_dtype,
    to_float,
    to_int,
    to_scalar,
    to_str,
    to_tensor,
    to_word,
    unwrap,
)
from aclops.codegen.bridge import bridge
from aclops.core.formats import aclFormat
from aclops.core.status import invalid
from aclops.executor import descriptors

_SCALARS = int, float, complex, np.generic, descriptors.Scalar


def layout(value: Any) -> Any:
    """What a plan depends on, for a value that is bound late."""
    if type(value) is np.ndarray:
        return value.shape, value.strides, value.dtype
    if type(value) is not tuple:
        return type(value)
    return (all_arrays(value) and bytes(bridge().layouts(*value))) or tuple(map(layout, value))


def outline(value: Any) -> Any:
    """The part of `layout` that is the same for a class of calls."""
    if type(value) is np.ndarray:
        return value.ndim, value.dtype
    return tuple(map(outline, value)) if type(value) is tuple else type(value)


def numbers(value: Any) -> Any:
    """The rest of `layout`."""
    if type(value) is np.ndarray:
        return value.shape, value.strides
    return tuple(map(numbers, value)) if type(value) is tuple else None


def capped(value: Any) -> Any:
    """The outline of integers. Small ones are axes or modes; others may be lengths."""
    if type(value) is tuple:
        return tuple(map(capped, value))
    return 9 if type(value) is int and value > 9 else value


class Kind(NamedTuple):
    convert: Convert
    ready: str  # the type that needs no conversion, if there is one
    key: str  # source code for its part of the plan's key, with {0} for the value
    binds: str  # source code for its operands, if it is bound late
    c_type: str
    hint: str  # its type in the stubs


_TENSOR, _INT_OR_TENSOR = (
    "{0}.shape, {0}.strides, {0}.dtype",
    "{0} if type({0}) is int else layout({0})",
)
# Each key in two parts: that of the class of calls, and the numbers that may differ within it.
SPLIT_KEYS = {
    _TENSOR: ("{0}.ndim, {0}.dtype", "({0}.shape, {0}.strides)"),
    _INT_OR_TENSOR: ("{0} if type({0}) is int else _outline({0})", "_numbers({0})"),
    "layout({0})": ("_outline({0})", "_numbers({0})"),
    "{0}": ("_capped({0})", "{0}"),
    "repr({0})": ("repr(_capped({0}))", "{0} if type({0}) is int else None"),
}


@cache
def kinds(formats: frozenset[aclFormat]) -> dict[str, Kind]:
    """By annotation."""

    def tensor(value: Any, name: str) -> Any:
        return to_tensor(value, name, formats)

    def operand(value: Any, name: str) -> Any:
        return to_scalar(value, name) if isinstance(value, _SCALARS) else tensor(value, name)

    def optional(value: Any, name: str) -> Any:
        return None if value is None else tensor(value, name)

    each_operand = listing(operand, descriptors.TensorList)

    def operands(value: Any, name: str) -> Any:
        value = unwrap(value, name, descriptors.ScalarList)
        is_list = isinstance(value, list | tuple | descriptors.TensorList)
        return each_operand(value, name) if is_list else operand(value, name)

    def int_or_tensor(value: Any, name: str) -> Any:
        return to_int(value, name) if isinstance(value, int | np.integer) else tensor(value, name)

    def optional_int(value: Any, name: str) -> int | None:
        return None if value is None else to_int(value, name)

    spread = "*({0} if type({0}) is tuple else ({0},))"
    one = Kind(tensor, "ndarray", _TENSOR, "{0}", "aclTensor", "Tensor")
    many = Kind(
        listing(tensor, descriptors.TensorList),
        "",
        "layout({0})",
        "*{0}",
        "aclTensorList",
        "Tensors",
    )
    ints = listing(to_int, descriptors.IntArray, bare=True)

    def ints_or_str(value: Any, name: str) -> Any:
        return to_str(value, name) if isinstance(value, str) else ints(value, name)

    def late_ints(value: Any, name: str) -> Any:
        return np.array(ints(value, name), np.int64)

    def unused(convert: Convert, c_type: str, hint: str) -> Kind:
        def check(value: Any, name: str) -> None:
            given = convert(value, name)
            if given.size if type(given) is np.ndarray else given:
                raise invalid(f"{name} is set, but must not be: its meaning is not documented")

        return Kind(check, "", "None", "", c_type, hint)

    scalars = listing(to_scalar, descriptors.ScalarList)
    floats, bools = (
        listing(to_float, descriptors.FloatArray, bare=True),
        listing(to_bool, descriptors.BoolArray),
    )
    return {
        **dict.fromkeys(("View", "Updated", "Out"), one),
        **dict.fromkeys(("Views", "UpdatedViews", "Outs"), many),
        "OptionalViews": many._replace(convert=listing(optional, descriptors.TensorList)),
        "IntOrView": Kind(
            int_or_tensor, "ndarray", _INT_OR_TENSOR,
            "*[{0}][type({0}) is int :]", "", "Tensor | Index",
        ),
        "Operand": Kind(operand, "ndarray", "layout({0})", "{0}", "", "Tensor | Scalar"),
        "Operands": Kind(
            operands, "", "layout({0})", spread, "", "Tensors | Scalars | Tensor | Scalar"
        ),
        "Scalar": Kind(to_scalar, "float", "type({0})", "{0}", "aclScalar", "Scalar"),
        "Real": Kind(to_float, "float", "type({0})", "{0}", "double", "float"),
        "Integer": Kind(to_word, "", "type({0})", "{0}", "int64_t", "int"),
        "Scalars": Kind(scalars, "", "layout({0})", "*{0}", "aclScalarList", "Scalars"),
        "LateInts": Kind(late_ints, "", "layout({0})", "{0}", "aclIntArray", "Ints"),
        **dict.fromkeys(("UnusedView", "UnusedOut"), unused(tensor, "aclTensor", "Tensor")),
        **dict.fromkeys(
            ("UnusedViews", "UnusedOuts"), unused(many.convert, "aclTensorList", "Tensors")
        ),
        "UnusedInts": unused(ints, "aclIntArray", "Ints"),
        "UnusedInt": unused(to_int, "int64_t", "int"),
        # repr tells 0.0 from -0.0 and 1 from 1.0, and makes NaN equal to itself.
        "Number": Kind(to_scalar, "float", "repr({0})", "", "aclScalar", "Scalar"),
        "float": Kind(to_float, "float", "repr({0})", "", "double", "float"),
        "Floats": Kind(floats, "", "repr({0})", "", "aclFloatArray", "Floats"),
        "int": Kind(to_int, "", "{0}", "", "int64_t", "int"),
        "bool": Kind(to_bool, "bool", "{0}", "", "bool", "bool"),
        "str": Kind(to_str, "str", "{0}", "", "string", "str"),
        "Choice": Kind(to_choice, "str", "{0}", "", "int64_t", "str | int"),
        "DType": Kind(to_dtype, "", "{0}", "", "aclDataType", "DType"),
        "Code": Kind(partial(to_dtype, is_coded=True), "", "{0}", "", "aclDataType", "DType"),
        "Ints": Kind(ints, "", "{0}", "", "aclIntArray", "Ints"),
        "IntsOrStr": Kind(ints_or_str, "", "{0}", "", "", "Ints | Text"),
        "OptionalInts": Kind(
            listing(optional_int, descriptors.IntArray, bare=True), "", "{0}", "", "aclIntArray",
            "OptionalInts",
        ),
        "Bools": Kind(bools, "", "{0}", "", "aclBoolArray", "Bools"),
    }  # fmt: skip
