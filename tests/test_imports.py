"""A package imports only those before it in the table of docs/architecture.md."""

import ast
import re
from importlib.util import resolve_name
from pathlib import Path

import pytest

import aclops

PACKAGE = Path(aclops.__file__).parent
TABLE = (PACKAGE.parent / "docs/architecture.md").read_text().split("\n## ")[0]
LAYERS = re.findall(r"`(\w+)`", " ".join(re.findall(r"^\|(.*?)\|", TABLE, re.MULTILINE)))
# These load inside a function, long after the lower package has.
UPWARD = {
    # `_repr_html_` and `assembly` have to be methods of the objects that they show.
    ("executor/descriptors.py", "display"),
    ("executor/executor.py", "display"),
    ("executor/stream.py", "display"),
    ("lite/api/session.py", "display"),
    ("lite/model.py", "display"),
}


def imported(tree, package):
    """The dotted names. One that is computed ends with `?` where its known part does."""
    nodes = list(ast.walk(tree))
    # An operator's `measure` is handed the module, and so imports nothing.
    is_handed = any(isinstance(node, ast.arg) and node.arg == "aclops" for node in nodes)
    for node in nodes:
        match node:
            case ast.Import(names):
                yield from (alias.name for alias in names)
            case ast.ImportFrom(module, names, level):
                base = resolve_name("." * level + (module or ""), package)
                yield from (f"{base}.{alias.name}" for alias in names)
            case ast.Attribute(ast.Name("aclops"), name) if not is_handed:
                yield f"aclops.{name}"
            case ast.Call(
                ast.Name("import_module" | "_import" | "__import__")
                | ast.Attribute(_, "import_module"),
                [name, *_],
            ):
                match name:
                    case ast.Constant(text):
                        yield resolve_name(text, package)
                    case ast.JoinedStr([ast.Constant(text), *_]):
                        yield resolve_name(f"{text}?", package)


def layers_used(source, package):
    for name in imported(ast.parse(source), package):
        top, part = [*name.split("."), ""][:2]
        if top == "aclops" and part and not part.startswith("__"):
            part = aclops._HOMES.get(part, part).split(".")[0]
            # The other names of `aclops` are the operators' functions.
            yield LAYERS[-1] if "?" in part else part if part in LAYERS else "calls"


def test_every_package_has_a_place():
    found = {
        path.relative_to(PACKAGE).parts[0].removesuffix(".py") for path in PACKAGE.rglob("*.py")
    }
    assert sorted(found - {"__init__", "__main__"}) == sorted(LAYERS)


def test_imports_point_one_way():
    upward = set()
    for path in PACKAGE.rglob("*.py"):
        place = path.relative_to(PACKAGE)
        if (own := place.parts[0].removesuffix(".py")) in LAYERS:
            used = layers_used(path.read_text(), ".".join(["aclops", *place.parts[:-1]]))
            upward |= {(str(place), u) for u in used if LAYERS.index(u) > LAYERS.index(own)}
    assert upward == UPWARD


@pytest.mark.parametrize(
    "source",
    [
        "import aclops.graph.tape as tape",
        "from aclops import graph",
        "from aclops import compile",
        "from ..graph import tape",
        "import aclops; aclops.grad",
        "def f(): from aclops.graph.tape import Tape",
        "import_module('aclops.graph')",
        "importlib.import_module(f'aclops.graph.{name}')",
    ],
)
def test_each_way_to_import_is_seen(source):
    assert set(layers_used(source, "aclops.core")) == {"graph"}
