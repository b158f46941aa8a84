"""How an operator is declared. docs/adding-an-operator.md is the guide.

The decorated function is the operator's `infer`: it checks views and returns a `Node`. Its name,
parameters, defaults and docstring are those of the Python function, and its annotations say what
each parameter takes. Each C form is a prototype that lists some of them, and the outputs.
"""

from __future__ import annotations

import inspect
import re
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, NamedTuple, TypeAlias, TypeVar, cast

from aclops.core.dtypes import EVERY, DType, DTypes
from aclops.core.formats import NZ, PLAIN, aclFormat
from aclops.core.literals import literal
from aclops.core.node import Node
from aclops.core.view import View
from aclops.ops.outputs import widening

# Annotations, beside View, DType, int, float, bool and str. Any may be followed by `| None`.
# These are bound at launch. `infer` sees a 0-d view, and a new value replans nothing. They are
# typed as Any so that a number can be their default; it reaches `infer` as a view too.
Scalar: TypeAlias = Any  # an aclScalar
Real: TypeAlias = Any  # a C double
Integer: TypeAlias = Any  # a C int64
Operand: TypeAlias = Any  # a tensor or a scalar; a C form says which, and a tensor by default
Operands: TypeAlias = Any  # an Operand or a tuple of them; a list of tensors by default
IntOrView: TypeAlias = Any  # a tensor, or an int that is part of the plan
Updated: TypeAlias = View  # a tensor that the operator writes itself, and is not a result
Views: TypeAlias = tuple[View, ...]
OptionalViews: TypeAlias = tuple[View | None, ...]  # entries may be null
UpdatedViews: TypeAlias = tuple[View, ...]
Scalars: TypeAlias = tuple[View, ...]
LateInts: TypeAlias = View  # an aclIntArray as an int64 vector: only its length is part of the plan
# These, like int, float, bool and str, are part of the plan:
Number: TypeAlias = Any  # an aclScalar's value: a bool, int, float or complex
Choice: TypeAlias = int | str  # an option that C numbers and Python names
Code: TypeAlias = DType  # which may also be one of 4 bits or an 8-bit float
Ints: TypeAlias = tuple[int, ...]
IntsOrStr: TypeAlias = Any
OptionalInts: TypeAlias = tuple[int | None, ...]
Floats: TypeAlias = tuple[float, ...]
Bools: TypeAlias = tuple[bool, ...]

_LATE_SCALARS = ("Scalar", "Real", "Integer", "Operand", "Operands")
_C_DEFAULTS = {"Operand": "View", "Operands": "Views"}
Measure: TypeAlias = Callable[..., Mapping[str, Any]]
REQUIRED = inspect.Parameter.empty
_ENTRY = re.compile(r"(?:(float|int) )?(\w+)(?:=(\w+))?(?:: (\w+))?(\?)?")


class Parameter(NamedTuple):
    name: str  # as the caller knows it
    target: str  # the parameter of `infer` that it feeds, if any
    kind: str  # an annotation, or Out or Outs
    optional: bool = False
    is_output: bool = False
    default: Any = REQUIRED
    keyword_only: bool = False
    c_type: str = ""  # if it is not the usual one for its kind
    dtype_for: str = ""  # of an output: the parameter of `infer` that gets its dtype
    result: str = ""  # the one that an output takes, if the outputs are not in their order


@dataclass(frozen=True)
class Form:
    """One way to call an operator: a C prototype, or the Python function."""

    name: str
    operator: Operator = field(repr=False)
    parameters: tuple[Parameter, ...]

    @property
    def is_c(self) -> bool:
        return self.name.startswith("aclnn")

    def dtypes_of(self, name: str) -> DTypes:
        """What the tensors may have that feed a parameter of `infer`."""
        usual = self.operator.dtypes + (() if self.is_c else self.operator.python_dtypes)
        return self.operator.others.get(name, usual)

    def by_result(self, outputs: Sequence[Any]) -> list[Any]:
        """From one item for each output, to one for each result. A form may leave some out."""
        names = [parameter.result for parameter in self.parameters if parameter.is_output]
        if not any(names):
            return list(outputs)
        named = dict(zip(names, outputs, strict=True))
        return [named.get(name) for name in self.operator.returns.split(", ")]


@dataclass(eq=False)
class Operator:
    infer: Callable[..., Node]
    prototypes: Sequence[str]
    dtypes: DTypes
    others: Mapping[str, DTypes]
    returns: str
    inplace: bool | Sequence[str]
    formats: frozenset[aclFormat]
    any_contiguous_rank: bool
    measure: Measure | None
    in_c: Mapping[str, Any]
    blocked: str
    python_dtypes: DTypes

    @property
    def name(self) -> str:
        return self.infer.__name__

    @property
    def family(self) -> str:
        return self.infer.__module__.split(".")[2]

    def formats_of(self, parameter: Parameter) -> frozenset[aclFormat]:
        is_weight = self.blocked and parameter.target == self.blocked
        return self.formats | {NZ} if is_weight else self.formats

    @cached_property
    def parameters(self) -> dict[str, Parameter]:
        found = {}
        for name, given in inspect.signature(self.infer).parameters.items():
            kind = given.annotation.removesuffix(" | None")
            optional, keyword = kind != given.annotation, given.kind is given.KEYWORD_ONLY
            found[name] = Parameter(name, name, kind, optional, False, given.default, keyword)
        return found

    @cached_property
    def python_form(self) -> Form | None:
        """A declaration whose name starts with an underscore has none."""
        parameters = tuple(self.parameters.values())
        return None if self.name.startswith("_") else Form(self.name, self, parameters)

    @cached_property
    def c_forms(self) -> dict[str, Form]:
        forms = [self._parse(prototype) for prototype in self.prototypes]
        for form in list(forms):
            if self.inplace is True or form.name.removeprefix("aclnn") in (self.inplace or ()):
                forms.append(_in_place(form))
        return {form.name: form for form in forms}

    def _parse(self, prototype: str) -> Form:
        name, _, entries = prototype.removesuffix(")").partition("(")
        return Form(f"aclnn{name}", self, tuple(map(self._entry, entries.split(", "))))

    def _entry(self, text: str) -> Parameter:
        match = _ENTRY.fullmatch(text)
        assert match, f"{self.name}: cannot read {text!r}"
        c_type, name, target, kind, optional = match.groups()
        if target in self.parameters and kind == "Out":
            return Parameter(name, "", kind, bool(optional), True, dtype_for=target)
        if target and kind == "Out":
            return Parameter(name, "", kind, bool(optional), True, result=target)
        if not target and name in ("self", "selfRef"):
            target = next(iter(self.parameters)) if kind not in ("Out", "Outs") else ""
        target = target or re.sub("[A-Z]", lambda capital: "_" + capital[0].lower(), name)
        if kind in ("Out", "Outs") or (name == "out" and target not in self.parameters):
            return Parameter(name, "", kind or "Out", bool(optional), True)
        if kind and kind.startswith("Unused"):
            return Parameter(name, "", kind, True)
        if kind and target not in self.parameters:
            return Parameter(name, "", kind, True)
        declared = self.parameters[target].kind
        kind = kind or _C_DEFAULTS.get(declared, declared)
        is_output = name == "selfRef" and not kind.startswith("Updated")
        name = "from_" if name == "from" else name
        return Parameter(name, target, kind, bool(optional), is_output, c_type=c_type or "")


def _in_place(form: Form) -> Form:
    first, *rest = (parameter for parameter in form.parameters if not parameter.is_output)
    parameters = (first._replace(name="selfRef", is_output=True), *rest)
    return Form(form.name.replace("aclnn", "aclnnInplace"), form.operator, parameters)


def _wrap_defaults(infer: Any, parameters: Iterable[Parameter]) -> None:
    positional, keywords = [], {}
    for parameter in (p for p in parameters if p.default is not REQUIRED):
        is_late = parameter.kind in _LATE_SCALARS and parameter.default is not None
        default = literal(parameter.default) if is_late else parameter.default
        if parameter.keyword_only:
            keywords[parameter.name] = default
        else:
            positional.append(default)
    infer.__defaults__, infer.__kwdefaults__ = tuple(positional), keywords


declared: list[Operator] = []
Infer = TypeVar("Infer", bound=Callable[..., Node])


def operator(
    *prototypes: str,
    dtypes: DTypes = EVERY,
    python_dtypes: DTypes = (),
    others: Mapping[str, DTypes] | None = None,
    returns: str = "out",
    inplace: bool | Sequence[str] = False,
    formats: frozenset[aclFormat] = PLAIN,
    any_contiguous_rank: bool = False,
    measure: Measure | None = None,
    in_c: Mapping[str, Any] | None = None,
    blocked: str = "",
) -> Callable[[Infer], Infer]:
    """Declares an operator, and gives its `infer` back for other operators to call.

    A prototype is `Name(entry, ...)`, without the `aclnn`. An entry is `name[=target][: Kind][?]`:
    `target` is the parameter of `infer`, by default the name in snake case, and the first one for
    `self`. `selfRef` is the first output too. `out`, and any entry of kind `Out` or `Outs`, is an
    output. `?` allows a null. Parameters that a prototype leaves out keep their defaults.
    An output whose target is a parameter, as in `y=dtype: Out`, gives it its dtype.
    Outputs take the results in order, unless each names its own, as in `dq=grad_query: Out`.
    In C a real is a `double` and an integer an `int64_t`, unless `float` or `int` starts its entry.
    `cubeMathType` is always an `int8_t`, and `seed` and `offset` are `uint64_t`.
    The kinds `UnusedView`, `UnusedOut`, `UnusedInt` and their plurals are for entries whose meaning
    is not documented. They have no target, and must be null, empty or 0. Any other entry with a
    kind and no target may have any value: it only qualifies one of those.

    dtypes: what every input tensor may have, except those that `others` lists by parameter.
    python_dtypes: more of those, which the C forms refuse.
    returns: the names of the results, with `*` before a list, or "" for none.
    inplace: adds `InplaceName(selfRef, ...)` for all the prototypes, or for those named.
    any_contiguous_rank: lifts the limit on rank if all tensors are contiguous, except in place.
    measure: for a Python function whose result has no upper bound. It gets the `aclops` module and
        the arguments by name, may run operators on them, and returns the arguments to replace.
        It returns none if the size is known, and only then can the call be queued or planned.
    in_c: the values that parameters have in the C forms, where those are not their defaults.
    blocked: the one parameter that may be in FRACTAL_NZ. It is then a view of the storage.
    """

    def declare(infer: Infer) -> Infer:
        settings = dtypes, others or {}, returns, inplace, formats, any_contiguous_rank, measure
        rest = in_c or {}, blocked, python_dtypes
        declared.append(Operator(widening(infer), prototypes, *settings, *rest))
        _wrap_defaults(infer, declared[-1].parameters.values())
        return cast(Infer, declared[-1].infer)

    return declare
