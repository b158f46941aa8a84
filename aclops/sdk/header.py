"""Reads the C declarations in the folder `declarations`, which are headers with a few marks.

| Mark | Declares |
|---|---|
| `STATUS(T);` | an `int` that is 0 for success. Out-pointers are written only then |
| `ENUM(T);`, `STATUS_ENUM(T);` | the Python enum of that name, and one that is a status |
| `CONSTANTS(T);` | its members, or that one integer, as macros |
| `HANDLE(T);`, `OPAQUE(T);` | a `void *`, or a struct whose pointer, stands for a Python object |
| `DESCRIPTOR(T);` | a struct whose pointer is a descriptor that the shim keeps |
| `OUT` | before a parameter: a pointer that takes one of the Python function's results |
| `CHANGED` | before a descriptor that the call changes |
| `NATIVE` | before a prototype: the shim has its own code for it |

Besides, there may be includes, comments, prototypes, and typedefs of plain types, of structs and
of pointers to functions. A prototype takes one line.
"""

from __future__ import annotations

import ctypes
import re
from collections.abc import Iterable
from pathlib import Path
from typing import Any, NamedTuple

FOLDER = Path(__file__).parent / "declarations"
MARK = re.compile(r"^([A-Z_]+)\((\w+)\);$", re.MULTILINE)
PROTOTYPE = re.compile(r"^(?!typedef)(NATIVE )?(\w[\w *]*[ *])(\w+)\((.*)\);$", re.MULTILINE)
_CALLBACK = re.compile(r"^typedef ([\w *]+)\(\*(\w+)\)\((.*)\);$", re.MULTILINE)
_STRUCT = re.compile(r"^typedef struct \w* ?\{(.*?)\} (\w+);", re.MULTILINE | re.DOTALL)
_ALIAS = re.compile(r"^typedef (?!struct)([\w *]*[ *])(\w+);$", re.MULTILINE)
_VARIABLE = re.compile(r"(?:(OUT|CHANGED) )?([\w *]*[ *])(\w+)(?:\[(\d+)\])?")
_PLAIN = {
    **{
        f"{sign}int{bits}_t": getattr(ctypes, f"c_{sign}int{bits}")
        for sign in ("", "u")
        for bits in (8, 16, 32, 64)
    },
    "int": ctypes.c_int, "size_t": ctypes.c_size_t, "char": ctypes.c_char, "bool": ctypes.c_bool,
    "float": ctypes.c_float, "double": ctypes.c_double, "void": None,
}  # fmt: skip


class Variable(NamedTuple):
    type: str
    name: str
    mark: str = ""
    length: int = 0  # of an array in a struct

    @property
    def is_out(self) -> bool:
        return self.mark == "OUT"


class Prototype(NamedTuple):
    name: str
    result: str
    parameters: tuple[Variable, ...]
    is_native: bool = False


def _variables(texts: Iterable[str]) -> tuple[Variable, ...]:
    found = []
    for text in filter(None, map(str.strip, texts)):
        if text != "void":
            match = _VARIABLE.fullmatch(text)
            assert match, f"cannot read the declaration {text!r}"
            found.append(Variable(match[2].strip(), match[3], match[1] or "", int(match[4] or 0)))
    return tuple(found)


def prototype(name: str, result: str, parameters: str, is_native: bool = False) -> Prototype:
    return Prototype(name, result.strip(), _variables(parameters.split(",")), is_native)


def prototypes(text: str) -> list[Prototype]:
    matches = PROTOTYPE.findall(text)
    return [prototype(name, result, inside, bool(mark)) for mark, result, name, inside in matches]


def split(c_type: str) -> tuple[str, int]:
    """The name of a type, and the number of its stars."""
    return re.sub(r"\bconst\b|[* ]", "", c_type), c_type.count("*")


def pointee(c_type: str) -> str:
    return c_type.removesuffix("*").strip()


class Types:
    """What the names in some declarations mean."""

    def __init__(self, text: str) -> None:
        text = re.sub(r" */\*.*?\*/", "", text, flags=re.DOTALL)
        self._marks = {name: mark for mark, name in MARK.findall(text) if mark != "CONSTANTS"}
        self._aliases = {name: meaning for meaning, name in _ALIAS.findall(text)}
        self.callbacks = {n: prototype(n, r, inside) for r, n, inside in _CALLBACK.findall(text)}
        self.structs = {name: _variables(body.split(";")) for body, name in _STRUCT.findall(text)}
        self._made: dict[str, Any] = {}

    def role(self, c_type: str) -> str:
        """Says how a value of the type is converted. Most are just a `number`."""
        name, stars = split(c_type)
        if name in self._aliases:
            return self.role(self._aliases[name] + "*" * stars)
        mark = "STRUCT" if name in self.structs else self._marks.get(name, name)
        if name in self.callbacks and not stars:
            return "callback"
        return {
            ("HANDLE", 0): "handle", ("OPAQUE", 1): "handle", ("DESCRIPTOR", 1): "descriptor",
            ("STATUS", 0): "status", ("STATUS_ENUM", 0): "status", ("char", 1): "string",
            ("STRUCT", 0): "struct", ("STRUCT", 1): "struct pointer", ("void", 0): "void",
        }.get((mark, stars), "number")  # fmt: skip

    def ctype(self, c_type: str) -> Any:
        """Every pointer is a `c_void_p`, except one to a function."""
        name, stars = split(c_type)
        if stars or self._marks.get(name) == "HANDLE":
            return ctypes.c_void_p
        if name in self._aliases:
            return self.ctype(self._aliases[name])
        if name in self._marks:
            return ctypes.c_int
        if name in _PLAIN:
            return _PLAIN[name]
        return self._made.get(name) or self._made.setdefault(name, self._compound(name))

    def _compound(self, name: str) -> Any:
        if callback := self.callbacks.get(name):
            parameters = (self.ctype(p.type) for p in callback.parameters)
            return ctypes.CFUNCTYPE(self.ctype(callback.result), *parameters)
        fields = [
            (
                field.name,
                self.ctype(field.type) * field.length if field.length else self.ctype(field.type),
            )
            for field in self.structs[name]
        ]
        return type(name, (ctypes.Structure,), {"_fields_": fields})

    def letter(self, variable: Variable) -> str:
        """How the dispatcher passes a parameter. shim.h lists the letters."""
        if variable.is_out:
            target = self.ctype(pointee(variable.type))
            reals = {ctypes.c_float: "f", ctypes.c_double: "F"}
            return reals.get(target) or str(ctypes.sizeof(target))
        role = self.role(variable.type)
        if role not in ("number", "status"):
            return {"descriptor": "C" if variable.mark else "D", "string": "s"}.get(role, "u")
        code = self.ctype(variable.type)._type_
        return "d" if code in "fd" else "b" if code == "?" else "i" if code.islower() else "u"

    def letters(self, call: Prototype) -> str:
        """A struct that is returned has its address passed first."""
        hidden = "u" * (self.role(call.result) == "struct")
        return hidden + "".join(map(self.letter, call.parameters))

    def result_letter(self, call: Prototype) -> str:
        if letter := {"status": "e", "void": "v", "struct": "v"}.get(self.role(call.result)):
            return letter
        return "d" if self.letter(Variable(call.result, "")) == "d" else "u"
