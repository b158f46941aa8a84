"""A package imports only those before it in the table of docs/architecture.md, and no
modules import each other in a circle, even from inside a function."""

import ast
import re
from graphlib import CycleError, TopologicalSorter
from importlib.util import resolve_name
from pathlib import Path

import pytest

import aclops

PACKAGE = Path(aclops.__file__).parent
TABLE = (PACKAGE.parent / "docs/architecture.md").read_text().split("\n## ")[0]
LAYERS = re.findall(r"`(\w+)`", " ".join(re.findall(r"^\|(.*?)\|", TABLE, re.MULTILINE)))
# These load inside a function, long after the lower package has.
UPWARD = {
    ("acl/config.py", "measure"),  # the config file of aclInit can turn the profiler on
    # `_repr_html_` and `assembly` have to be methods of the objects that they show.
    ("executor/descriptors.py", "display"),
    ("executor/executor.py", "display"),
    ("executor/stream.py", "display"),
    ("lite/api/session.py", "display"),
    ("lite/model.py", "display"),
}


class WithoutAnnotations(ast.NodeTransformer):
    """Drops the imports that only the type checker reads."""

    def visit_If(self, node):
        is_typing = ast.unparse(node.test).endswith("TYPE_CHECKING")
        return node.orelse if is_typing else self.generic_visit(node)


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


def circles(sources):
    """Among the modules whose text is given by path, apart from `aclops`: that is only an index,
    so a name that is looked up in it counts as an import of the name's module."""
    names = {".".join(Path(p).with_suffix("").parts).removesuffix(".__init__"): p for p in sources}
    graph, found = {name: set() for name in names}, []
    for module, path in names.items():
        tree = WithoutAnnotations().visit(ast.parse(sources[path]))
        for name in imported(tree, ".".join(Path(path).parent.parts)):
            if home := aclops._HOMES.get(name.removeprefix("aclops.")):
                name = f"aclops.{home}"
            while name and name not in names:
                name = name.rpartition(".")[0]
            graph[module] |= {name} - {"", "aclops", module}
    while True:
        try:
            TopologicalSorter(graph).prepare()
            return found
        except CycleError as error:
            found.append(circle := error.args[1][::-1])
            graph[circle[0]].remove(circle[1])


def test_no_modules_import_each_other_in_a_circle():
    paths = sorted(PACKAGE.rglob("*.py"))
    found = circles({path.relative_to(PACKAGE.parent): path.read_text() for path in paths})
    assert not found, "\n".join(map(" imports ".join, found))


@pytest.mark.parametrize(
    ("source", "count"),
    [
        ("from aclops.core import a", 1),
        ("def f(): from .a import name", 1),
        ("def f(): return import_module('aclops.core.a')", 1),
        ("if TYPE_CHECKING: from aclops.core import a", 0),
        ("import aclops, numpy", 0),
    ],
)
def test_a_hidden_circle_is_found(source, count):
    sources = {"a": "from aclops.core.b import name", "b": "from . import c", "c": source}
    assert len(circles({f"aclops/core/{name}.py": sources[name] for name in sources})) == count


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
