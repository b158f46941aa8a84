"""Describes all that is public, a line for each name. Run it to pin new names.

    python tests/support/surface.py

That only adds lines to tests/public.txt, and never changes one.
"""

import argparse
import dataclasses
import enum
import inspect
import re
from importlib import import_module
from pathlib import Path

import aclops
from aclops.checker import plugin
from aclops.checker.reports import Hazard, Operation
from aclops.cli.main import command_line
from aclops.executor.executor import StepInfo
from aclops.graph.compiled import Compiled
from aclops.lite.model import NodeInfo, TensorInfo
from aclops.measure.differences import Comparison, Element, Error
from aclops.measure.profiler import Profile
from aclops.measure.recorder import Event
from aclops.mindspore.framework.primitive import Attribute, Builtin
from aclops.ops import catalogue

PINNED = Path(__file__).parents[1] / "public.txt"
MODULES = ["aclops", "aclops.acl", "aclops.aclnn", "aclops.hccl", "aclops.lite"]
MODULES += ["aclops.mindspore.ops"]
# Users get these from calls and never make one, so their constructors are not public.
RETURNED = [aclops.Executor, StepInfo, Compiled, Hazard, Operation, Profile, Event]
RETURNED += [Comparison, Element, Error, NodeInfo, TensorInfo]
# For the attributes that only an instance has.
SAMPLES = [aclops.AclError(161002, ""), aclops.HazardError([])]
SAMPLES += [aclops.Generator(0), aclops.Stream()]


class _Text(str):
    __repr__ = str.__str__


def _parameters(function, *, is_method=False):
    """Names, order, kinds and defaults."""
    found = list(inspect.signature(function).parameters.values())[is_method:]
    for k, p in enumerate(found):
        is_class = isinstance(p.default, type) and p.default is not p.empty
        default = _Text(p.default.__name__) if is_class else p.default
        found[k] = p.replace(annotation=p.empty, default=default)
    return str(inspect.Signature(found, __validate_parameters__=False))


def _members(cls):
    """Those that do not come from Python, or from a base class that has lines of its own."""
    found = {}
    for base in cls.__mro__:
        is_listed = base is not cls and hasattr(import_module(MODULES[-1]), base.__name__)
        if is_listed or base is Builtin or not base.__module__.startswith("aclops"):
            break
        found = dict(vars(base)) | found
    fields = [f.name for f in dataclasses.fields(cls)] if dataclasses.is_dataclass(cls) else []
    fields += [name for sample in SAMPLES if type(sample) is cls for name in vars(sample)]
    found |= dict.fromkeys(fields, property())
    return {name: item for name, item in found.items() if not name.startswith("_")}


def _class(label, cls):
    if issubclass(cls, enum.Enum):
        yield from ((f"{label}.{n}", f"= {m.value}") for n, m in cls.__members__.items())
        return
    if issubclass(cls, Builtin):
        yield label, _parameters(cls) + _parameters(cls.__new__(cls)._compute)
    elif issubclass(cls, Exception):
        yield label, f"derives from {cls.__base__.__name__}"
    else:
        yield label, "is returned" if cls in RETURNED else _parameters(cls)
        if any("__call__" in vars(base) for base in cls.__mro__):
            yield f"{label}.__call__", _parameters(cls.__call__, is_method=True)
    for name, item in _members(cls).items():
        if isinstance(item, Attribute):
            continue
        if name in getattr(cls, "_fields", ()):
            yield f"{label}.{name}", f"is field {cls._fields.index(name)}"
        elif inspect.isroutine(item) and not hasattr(item, "attrname"):  # not a cached property
            is_method = inspect.isfunction(item)
            yield f"{label}.{name}", _parameters(getattr(cls, name), is_method=is_method)
        else:
            yield (
                f"{label}.{name}",
                "is an attribute" if hasattr(item, "__get__") else f"= {item!r}",
            )


def _module(module):
    results = {o.name: o.returns for o in catalogue.operators()} if module is aclops else {}
    for name in dir(module):
        label, item = f"{module.__name__}.{name}", getattr(module, name)
        if isinstance(item, type):
            yield from _class(label, item)
        elif inspect.ismodule(item):
            yield label, "is a module"
        elif callable(item):
            returns = f" -> {results[name] or None}" if name in results else ""
            yield label, _parameters(item) + returns
        else:
            yield label, f"= {item:d}"


def _commands(label, parser):
    places = 0
    for action in parser._actions:
        if isinstance(action, argparse._SubParsersAction):
            for name, inner in action.choices.items():
                yield f"{label}/{name}", "is a command"
                yield from _commands(f"{label}/{name}", inner)
        elif not isinstance(action, argparse._HelpAction):
            places += not action.option_strings
            count = 1 if action.nargs is None else action.nargs
            for flag in action.option_strings or [places]:
                yield f"{label}/{flag}", f"takes {count}, default {action.default!r}"


class _PytestFlags(list):
    def getgroup(self, name):
        return self

    def addoption(self, flag, **_):
        self.append((f"pytest/{flag}", "is a flag"))


def current():
    found = dict(_commands("cli", command_line()))
    for name in MODULES:
        found.update(_module(import_module(name)))
    for cls in RETURNED[1:]:
        found.update(_class(cls.__name__, cls))
    plugin.pytest_addoption(flags := _PytestFlags())
    found.update(flags)
    for path in Path(aclops.__file__).parent.rglob("*.py"):
        variables = re.findall(r'"(ACLOPS_[A-Z_]+)"', path.read_text())
        found.update((f"environment/{name}", "is read") for name in variables)
    return found


def pinned():
    return dict(line.split(" ", 1) for line in PINNED.read_text().splitlines())


if __name__ == "__main__":
    lines = sorted((current() | pinned()).items())
    PINNED.write_text("".join(f"{name} {text}\n" for name, text in lines))
