"""Binds the overloads of aten whose names and parameters agree with a declaration's."""

from __future__ import annotations

import functools
from collections.abc import Callable, Mapping
from keyword import iskeyword
from typing import Any

import torch

from aclops.calls.results import result_names
from aclops.core.status import invalid
from aclops.npu import conventions
from aclops.npu.binding import kernels, overload, register, writers
from aclops.npu.functions import function
from aclops.ops import catalogue
from aclops.ops.declare import REQUIRED, Operator, Parameter

_NUMBERS = ("Scalar", "Real", "Number", "float", "Operand", "Operands")
# For each type of a schema, the annotations that can take it.
_KINDS = {
    "Tensor": ("View", "Updated", "Operand", "IntOrView", "Operands"),
    "List[Tensor]": ("Views", "UpdatedViews", "Operands"),
    "number": (*_NUMBERS, "Integer"),
    "List[number]": ("Scalars", "Operands"),
    "float": _NUMBERS,
    "int": ("int", "Integer", "Choice", "Ints", "IntOrView", "Scalar", "Number"),
    "ScalarType": ("DType",),
    "bool": ("bool",),
    "str": ("str", "Choice", "IntsOrStr"),
    "List[int]": ("Ints", "IntsOrStr", "LateInts", "OptionalInts"),
    "List[float]": ("Floats",),
    "List[bool]": ("Bools",),
}
# Likewise, unless the input is channels last. These are parts of names.
_OF_IMAGES = ("pool", "_pad", "upsample", "channel_shuffle")
_HELPERS = {
    "_as_images": conventions.as_images,
    "_invalid": invalid,
    "_from_integers": conventions.has_default_dtype,
    "_in_default_dtype": conventions.in_default_dtype,
    "_laid_out": conventions.laid_out,
    "_default_dtype": torch.get_default_dtype,
    "_float32": torch.float32,
    "_increment_version": torch.autograd.graph.increment_version,
}
# PyTorch makes their results contiguous, where aclops keeps the layout of the input.
_ROW_MAJOR = (
    "masked_fill", "masked_scatter", "tril", "triu", "cumsum", "cumprod", "cummax", "cummin",
    "scatter", "scatter_add", "scatter_reduce", "index_add", "index_copy", "isin", "bucketize",
    "searchsorted", "bernoulli", "normal", "angle", "renorm",
)  # fmt: skip


def _type(entry: Any) -> str:
    text = str(entry.real_type).replace("SymInt", "int")
    return text.removeprefix("Optional[")[:-1] if text.startswith("Optional[") else text


def _matched(op: Any, operator: Operator, renamed: Mapping[str, str]) -> dict[str, Any] | None:
    """For each of the schema's arguments the parameter that takes it, or None."""
    ours, found = operator.parameters, dict[str, Parameter | None]()
    for entry in op._schema.arguments:
        name = renamed.get(entry.name, entry.name + "_" * iskeyword(entry.name))
        if name == "self" and name not in ours:
            name = "input" if "input" in ours else next(iter(ours))
        if entry.name == "generator" and "seed" in ours:
            found[entry.name] = Parameter("generator", "", "", True)
        elif name in ours and ours[name].kind in _KINDS.get(_type(entry), ()):
            found[entry.name] = ours[name]
        elif name in ours or not entry.has_default_value():
            return None
        else:
            found[entry.name] = None
    taken = [parameter.name for parameter in found.values() if parameter]
    needed = {name for name, p in ours.items() if p.default is REQUIRED} - {"seed", "offset"}
    return found if needed <= set(taken) and len(set(taken)) == len(taken) else None


def _updating(op: Any, call: str) -> list[str]:
    """The end of an in-place kernel."""
    if not op._schema.returns:  # autograd leaves the versions of a list's tensors to the kernel
        return [f" {call}", " _increment_version(_0)"]
    # aclops lets an output lack axes of length 1.
    refusal = "raise _invalid('an operand has more axes than the tensor that is updated')"
    checks = [
        f" if getattr(_{k}, 'ndim', 0) > _0.ndim: {refusal}"
        for k, entry in enumerate(op._schema.arguments)
        if k and _type(entry) == "Tensor" and torch.Tag.pointwise in op.tags
    ]
    return [*checks, f" {call}", " return _0"]


def _returning(op: Any, call: str) -> list[str]:
    """The end of a kernel that makes its results."""
    entries, name = op._schema.arguments, op.overloadpacket.__name__
    if len(op._schema.returns) > 1 and name in _ROW_MAJOR:
        return [f" return tuple([result.contiguous() for result in {call}])"]
    if name in _ROW_MAJOR:
        call += ".contiguous()"
    if any(word in name for word in _OF_IMAGES):
        source = next((k for k, entry in enumerate(entries) if entry.name == "self"), 0)
        return [f" return _as_images({call}, _{source})"]
    if len(op._schema.returns) != 1 or not (torch.Tag.pointwise in op.tags or name == "logsumexp"):
        return [f" return {call}"]
    given = ", ".join(f"_{k}" for k, entry in enumerate(entries) if not entry.kwarg_only)
    keywords = ", ".join(f"{entry.name}={entry.name}" for entry in entries if entry.kwarg_only)
    return [
        f" _result = {call}",
        f" if _default_dtype() is not _float32 and _from_integers(_result, {given}):",
        f"  return kernel(*_in_default_dtype({given}), {keywords})",
        f" return _result if _result.is_contiguous() else _laid_out(_result, {given})",
    ]


def _storing(op: Any, call: str) -> list[str]:
    """The end of an `out=` kernel, for an output that is like the first operand, as in place."""
    others = [
        f" or getattr(_{k}, 'ndim', 0) > _out.ndim"
        for k, entry in enumerate(op._schema.arguments)
        if k and _type(entry) == "Tensor"
    ]
    return [
        " if _out.dtype is not _0.dtype or _out.shape != _0.shape" + "".join(others) + ": return",
        f" {call}",
        " return _out",
    ]


def _kernel(op: Any, operator: Operator, matched: dict[str, Any], end: Callable[..., Any]) -> Any:
    """Straight-line code. It holds only names, from the schema and the declaration."""
    names: dict[str, Any] = dict(_HELPERS)
    head, checks, passed = ["_out"] * (end is _storing), [], []
    for k, entry in enumerate(op._schema.arguments):
        name = entry.name if entry.kwarg_only else f"_{k}"
        default = names[f"_default{k}"] = entry.default_value if entry.has_default_value() else None
        head += ["*"] * (entry.kwarg_only and "*" not in head)
        head.append(f"{name}=_default{k}" if entry.has_default_value() else name)
        if (parameter := matched[entry.name]) is None:
            refusal = f"raise _invalid('{entry.name} is not supported')"
            checks.append(f" if {name} is not None and {name} != _default{k}: {refusal}")
            continue
        if entry.name == "divisor_override":  # for aclops, 0 means none
            checks.append(f" if {name} == 0: raise _invalid('divisor_override must not be 0')")
        if default is None and not parameter.optional and parameter.default is not REQUIRED:
            names[f"_ours{k}"], name = parameter.default, f"_ours{k} if {name} is None else {name}"
        passed.append(f"{parameter.name}={name}")
    passed += {_updating: ["out=_0"] * bool(operator.returns), _storing: ["out=_out"]}.get(end, [])
    call = f"_run({', '.join(passed)})"
    body = [*checks, *end(op, call)]

    def first_run(**arguments: Any) -> Any:
        names["_run"] = function(operator.name)
        return names["_run"](**arguments)

    names["_run"] = first_run
    source = "\n".join([f"def kernel({', '.join(head)}):", *body])
    exec(compile(source, "<aclops kernel>", "exec"), names)  # the checker skips such frames
    return names["kernel"]


@functools.cache
def _operators() -> dict[str, Operator]:
    return {operator.name: operator for operator in catalogue.operators() if operator.python_form}


def _generated(
    op: Any, operator: Operator, renamed: Mapping[str, str]
) -> Callable[..., Any] | None:
    schema = op._schema
    written = [a for a in schema.arguments if a.alias_info and a.alias_info.is_write]
    in_place = [a.name for a in written] == [schema.arguments[0].name] and schema.name[-1] == "_"
    results = len(result_names(operator))
    if (
        op.is_view
        or (written and not in_place)
        or (matched := _matched(op, operator, renamed)) is None
    ):
        return None
    if results > 1 if in_place else results != len(schema.returns):
        return None
    if results == 1 and not in_place and torch.Tag.pointwise in op.tags:
        writers[op] = functools.partial(_kernel, op, operator, matched, _storing)
    end = _updating if in_place else _returning
    kernel: Callable[..., Any] = _kernel(op, operator, matched, end)
    return kernel


def bind_as(operator: str, *overloads: str, **renamed: str) -> None:
    """For overloads that agree but for names. `renamed` goes from theirs to ours."""
    for op in map(overload, overloads):
        kernel = _generated(op, _operators()[operator], renamed)
        assert kernel, f"{op._schema} does not agree with {operator}"
        register(op, kernel)


def bind_the_rest(unlike: frozenset[str]) -> None:
    """Overloads that PyTorch decomposes above autograd stay so, as they have no gradient rule."""
    for qualified in torch._C._dispatch_get_all_op_names():
        namespace, _, name = qualified.partition("::")
        operator = _operators().get(name.partition(".")[0].strip("_"))
        if namespace != "aten" or not operator or name in unlike or name.startswith("__"):
            continue
        if torch._C._dispatch_has_kernel_for_dispatch_key(qualified, "CompositeImplicitAutograd"):
            continue
        op = overload(name)
        if op not in kernels and (kernel := _generated(op, operator, {})):
            register(op, kernel)
