"""Writes the files that come from the declarations: `python tools/generate.py [--check]`."""

from __future__ import annotations

import inspect
import itertools
import re
import sys
import textwrap
from pathlib import Path
from types import ModuleType

import c_reference
import chip_reference
import composites
import left_out
import mindspore_files

from aclops import acl, aclnn, hccl, lite
from aclops.calls import fractal, python_api
from aclops.calls.kinds import kinds
from aclops.cli.describe import call_line, documentation, dtype_line, gradient_line
from aclops.composite.catalogue import ALIASES, COMPOSITES
from aclops.core.formats import PLAIN
from aclops.ops import catalogue
from aclops.ops.declare import REQUIRED, Form, Operator, Parameter

ROOT = Path(__file__).resolve().parents[1]
NOTE = "Generated from the declarations by tools/generate.py."
HINTS = {name: re.sub(r"\b(?=[A-Z])", "_t.", kind.hint) for name, kind in kinds(PLAIN).items()}
HINTS |= {"Generator": "Generator", "Stream": "Stream"}
BUILTINS = ("int", "float", "bool", "str")
# Operators are called abs, max and complex, and would hide the builtins.
STUB_HEAD = f"# {NOTE}\n\nimport builtins as _b\n\nfrom aclops.calls import hints as _t\n"

REFERENCE_HEAD = f"""\
<!-- {NOTE} -->
# Operator reference

Each entry gives the function of `aclops`, then the parameters of `NameGetWorkspaceSize` in
`aclops.aclnn`. A `?` marks a parameter that may be null. See also `python -m aclops ops NAME`.

The dtypes are those of the input tensors. *floats* are FLOAT16, BF16, FLOAT and DOUBLE; *complex*
is COMPLEX64 and COMPLEX128; *integers* are UINT8, INT8, INT16, INT32 and INT64. Values, promotion
and broadcasting follow PyTorch on the CPU, unless an entry says otherwise. So do gradients, for
the entries that are marked differentiable; `aclops.grad` refuses the others, and complex tensors.
[Porting from C](porting.md) has the rules that all operators share.
"""


def hint(parameter: Parameter) -> str:
    text = (
        "_t.Outputs" if parameter.name == "out" and not parameter.target else HINTS[parameter.kind]
    )
    return (f"_b.{text}" if text in BUILTINS else text) + " | None" * parameter.optional


def typed(parameter: Parameter) -> str:
    default = "" if parameter.default is REQUIRED else f" = {parameter.default!r}"
    default = " = ..." if "inf" in default or "nan" in default else default
    return f"{parameter.name}: {hint(parameter)}{default}"


def docstring(text: str) -> str:
    return textwrap.indent('"""' + text.replace("\\", "\\\\") + '"""', "    ")


def returned(operator: Operator) -> str:
    names = operator.returns.split(", ")
    if len(names) > 1 or not operator.returns:
        return "_t.Results"
    return "_b.tuple[_t.Array, ...]" if names[0].startswith("*") else "_t.Array"


def python_stub(forms: list[Form]) -> str:
    homes = sys.modules["aclops"]._HOMES
    lines = [STUB_HEAD, "from aclops import acl as acl, aclnn as aclnn, hccl as hccl, lite as lite"]
    lines += [f"from aclops.{home} import {name} as {name}" for name, home in homes.items()]
    lines += ["", "__version__: _b.str", ""]
    for form in forms:
        parameters = python_api.signature(form, typed)
        lines += [f"def {form.name}({parameters}) -> {returned(form.operator)}:"]
        lines += [docstring(documentation(form.operator))]
    lines += map(composites.stub, COMPOSITES)
    lines += [f"{alias} = {name}" for alias, name in ALIASES.items()]
    return "\n".join(lines) + "\n"


def aclnn_stub(forms: list[Form]) -> str:
    lines = [STUB_HEAD, *(f"from aclops.acl import {n} as {n}" for n in aclnn._OF_RUNTIME), ""]
    launch = "workspace: _t.Memory, workspaceSize: _b.int, executor: _t.Handle, stream: _t.Handle"
    for form in forms:
        entries = (p._replace(target="any") for p in form.parameters)
        lines += [
            f"def {form.name}GetWorkspaceSize({', '.join(map(typed, entries))}) -> _t.Planned: ..."
        ]
        lines += [f"def {form.name}({launch}) -> _t.Status: ..."]
    lines += [f"from aclops.calls.fractal import {name} as {name}" for name in fractal.CALLS]
    return "\n".join(lines) + "\n"


def runtime_stub(module: ModuleType) -> str:
    imports, members = [], []
    for name in module.__all__:
        item = getattr(module, name)
        if isinstance(item, int):
            kind = type(item)
            members.append(f"{name}: {kind.__name__}")
            if kind is not int and kind.__name__ not in module.__all__:
                imports.append(f"from {kind.__module__} import {kind.__name__}")
        else:
            item = inspect.unwrap(item)
            imports.append(f"from {item.__module__} import {name} as {name}")
    return "\n".join([f"# {NOTE}\n", *sorted(imports), "", *members, ""])


def index(operators: list[Operator]) -> str:
    modules: dict[str, list[str]] = {}
    for operator in operators:
        module = operator.infer.__module__.removeprefix("aclops.ops.")
        modules.setdefault(module, []).extend(form.name for form in catalogue.forms(operator))
    lines = [f'"""The names that each module declares. {NOTE}"""\n', "MODULES = {"]
    for module, names in sorted(modules.items()):
        wrapped = textwrap.wrap(
            " ".join(names), 100, initial_indent=" " * 8, subsequent_indent=" " * 8
        )
        lines += [f'    "{module}": """', *wrapped, '    """,']
    names = textwrap.wrap(" ".join(sorted([*COMPOSITES, *ALIASES])), 100)
    return "\n".join([*lines, "}", 'COMPOSITES = """', *names, '"""', ""])


def reference(operators: list[Operator]) -> str:
    lines = [REFERENCE_HEAD]
    for family, members in itertools.groupby(operators, lambda operator: operator.family):
        lines += [f"## {family}\n"]
        for operator in members:
            forms = catalogue.forms(operator)
            lines += [f"### {forms[0].name}\n", "```", *map(call_line, forms), "```\n"]
            lines += [
                f"{documentation(operator)}\n",
                f"Dtypes: {dtype_line(operator, grouped=True)}."
                + (f" It is {how}.\n" if (how := gradient_line(operator)) else "\n"),
            ]
    provided = [name for operator in operators for name in operator.c_forms]
    return "\n".join([*lines, *composites.section(), *left_out.section(provided)])


def generated() -> dict[str, str]:
    operators = catalogue.operators()
    return {
        "aclops/ops/_registry.py": index(operators),
        "aclops/__init__.pyi": python_stub([o.python_form for o in operators if o.python_form]),
        "aclops/aclnn.pyi": aclnn_stub([form for o in operators for form in o.c_forms.values()]),
        "aclops/acl/__init__.pyi": runtime_stub(acl),
        "aclops/hccl/__init__.pyi": runtime_stub(hccl),
        "aclops/lite/__init__.pyi": runtime_stub(lite),
        "docs/operators.md": reference(operators),
        "docs/chip-rules.md": chip_reference.page(),
        "docs/c-calls.md": c_reference.page(),
        **mindspore_files.generated(),
    }


def main() -> int:
    stale = []
    for name, text in generated().items():
        path = ROOT / name
        if not path.exists() or path.read_text() != text:
            stale.append(name)
            if "--check" not in sys.argv:
                path.write_text(text)
    if stale and "--check" in sys.argv:
        print(f"stale: {', '.join(stale)}; run `python tools/generate.py`")
        return 1
    return 0


if __name__ == "__main__":
    sys.exit(main())
