"""Writes C: the headers that users include, and the stubs that pass each call to the dispatcher."""

from __future__ import annotations

import os
import posixpath
import re
import textwrap
from collections.abc import Iterator, Sequence
from enum import Enum
from typing import Any

import aclops
from aclops.core.dtypes import BY_CODE
from aclops.sdk import header
from aclops.sdk.header import Prototype
from aclops.sdk.interpreter import Interpreter
from aclops.sdk.library import Library

_NOTICE = f"/* Written by aclops {aclops.__version__}, with `python -m aclops sdk`. */\n"
_MAX_PARAMETERS = 64  # as in shim.h
_MARKS = {
    "STATUS": "typedef int {0};",
    "HANDLE": "typedef void *{0};",
    **dict.fromkeys(("OPAQUE", "DESCRIPTOR"), "typedef struct {0} {0};"),
}


def _marked(library: Library, mark: str, name: str) -> str:
    if mark in _MARKS:
        return _MARKS[mark].format(name)
    item: Any = getattr(library.api, name)
    is_enum = isinstance(item, type) and issubclass(item, Enum)
    members = item.__members__ if is_enum else {name: item}
    if mark == "CONSTANTS":
        return "".join(f"#define {member} {value:d}\n" for member, value in members.items())
    body = "".join(f"    {member} = {value:d},\n" for member, value in members.items())
    allowance = "__extension__ " * (max(members.values()) >= 1 << 31)  # C11 would want an int
    return f"{allowance}typedef enum {name} {{\n{body}}} {name};\n"


def _joined(c_type: str, name: str) -> str:
    return c_type + name if c_type.endswith("*") else f"{c_type} {name}"


def _documented(library: Library, call: Prototype) -> str:
    """The names are comments: one header has them all, and a program's macros would hit some."""
    parameters = ", ".join(f"{p.type} /*{p.name}*/" for p in call.parameters) or "void"
    line = f"{_joined(call.result, call.name)}({parameters});"
    summary = re.sub(r"\*/|/\*|\?\?", lambda pair: " ".join(pair[0]), library.summary(call.name))
    comment = "\n * ".join(textwrap.wrap(" ".join(summary.split()), 94))
    return f"\n/* {comment} */\n{line}" if comment else line


def _expanded(library: Library, text: str) -> str:
    includes, body = re.fullmatch(r"((?:#include.*\n|\n)*)((?s:.*))", text).groups()  # type: ignore[union-attr]
    body = header.PROTOTYPE.sub(lambda m: _documented(library, *header.prototypes(m[0])), body)
    body = header.MARK.sub(lambda match: _marked(library, *match.groups()), body)
    begin, end = (f"#ifdef __cplusplus\n{line}\n#endif\n" for line in ('extern "C" {', "}"))
    return f"{_NOTICE}#pragma once\n\n{includes}{begin}\n{body}\n{end}"


def headers(library: Library) -> dict[str, str]:
    """By their paths under `include`. They find each other whatever is on the search path."""
    found = {}
    for path, target in library.other_headers().items():
        relative = posixpath.relpath(f"/{target}", posixpath.dirname(f"/{path}"))
        found[path] = f'{_NOTICE}#include "{relative}"\n'
    return found | {path: _expanded(library, text) for path, text in library.headers.items()}


def _stub(library: Library, call: Prototype) -> str:
    types, letters = library.types, library.types.letters(call)
    assert len(letters) <= _MAX_PARAMETERS, call.name
    role, result = types.role(call.result), types.result_letter(call)
    words = ["{.p = &result}"] * (role == "struct")
    for k, parameter in enumerate(call.parameters):
        if types.role(parameter.type) == "struct":
            words.append(f"{{.p = &p{k}}}")
        else:
            is_real = types.letter(parameter) == "d"
            words.append(f"{{.d = p{k}}}" if is_real else f"{{.i = (int64_t)p{k}}}")
    made = f"dispatch(&entry, (Word[]){{{', '.join(words) or '{0}'}}}, CALLER)"
    body = {
        "void": f"{made};",
        "struct": f"{call.result} result = {{0}};\n    {made};\n    return result;",
    }.get(role, f"return ({call.result}){made}.{'d' if result == 'd' else 'u'};")
    parameters = ", ".join(_joined(p.type, f"p{k}") for k, p in enumerate(call.parameters))
    failure = library.unavailable * (result == "e")
    return (
        f"{_joined(call.result, call.name)}({parameters or 'void'}) {{\n"
        f'    static Entry entry = {{"{library.module}", "{call.name}", "{letters}", '
        f"'{result}', {library.late(call.name)}, {failure}, NULL, 0}};\n"
        f"    {body}\n}}\n"
    )


def _literal(text: str) -> str:
    """Any path stays text, whatever its bytes."""
    return '"' + "".join(f"\\{byte:03o}" for byte in os.fsencode(text)) + '"'


def _environment(python: Interpreter) -> Iterator[str]:
    wide = os.fsencode(python.executable).decode(errors="surrogateescape")
    yield f"static const wchar_t wide_python[] = {{{''.join(f'{ord(c)}, ' for c in wide)}0}};"
    folders = ", ".join([*map(_literal, python.path), "NULL"])
    yield f"static const char *const path[] = {{{folders}}};"
    fields = _literal(aclops.__version__), _literal(python.executable), "wide_python"
    rest = _literal(python.library), _literal(python.stdlib), "path"
    yield f"const Environment environment = {{{', '.join([*fields, *rest])}}};"
    yield "size_t scalar_size(int data_type) {\n    switch (data_type) {"
    yield from (f"    case {code}: return {dtype.size};" for code, dtype in BY_CODE.items())
    yield "    }\n    return 0;\n}"


def stubs(libraries: Sequence[Library], python: Interpreter) -> str:
    lines = ['#include "shim.h"', "#pragma GCC visibility push(default)"]
    lines += [f'#include "{path}"' for library in libraries for path in library.headers]
    lines += ["#pragma GCC visibility pop", *_environment(python)]
    for library in libraries:
        lines += [_stub(library, call) for call in library.calls.values() if not call.is_native]
    return "\n".join(lines)
