"""Every page's snippets run, and all that it points to exists."""

import re
import shutil
import sys
import zlib
from contextlib import contextmanager
from importlib import import_module
from pathlib import Path
from types import ModuleType

import numpy as np
import pytest
import torch
from support import surface
from support.spec import SPECS

import aclops
from aclops.ops import declare, gradients

ROOT = Path(__file__).parents[1]
PAGES = [str(p.relative_to(ROOT)) for p in sorted([*ROOT.glob("*.md"), *ROOT.glob("docs/**/*.md")])]
GUIDE = "docs/adding-an-operator.md"  # its snippets are files of the source tree

# tests/npu runs their snippets.
ON_NPU = [f"docs/{name}.md" for name in ("pytorch", "torch-npu", "serving", "testing")]


def snippets(page):
    return re.findall(r"```py(?:thon)?\n(.*?)```", (ROOT / page).read_text(), re.DOTALL)


def prose(path):
    return re.sub(r"```.*?```", "", path.read_text(), flags=re.DOTALL)


def anchors(path):
    headings = re.findall(r"^#+ (.*)", prose(path), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


@pytest.mark.parametrize(
    "page", [page for page in PAGES if snippets(page) and page not in (GUIDE, *ON_NPU)]
)
def test_snippets_run(page, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    if page == "docs/mindspore.md":
        import_module("support.drop_in_mindspore")
    if page == "docs/lite.md":
        monkeypatch.syspath_prepend(ROOT / "aclops/dropin/site")
    shutil.copy(next((ROOT / "tests/lite").rglob("train_cnn_bn_momentum.ms")), "cnn.ms")
    exec("\n".join(snippets(page)), {})


@contextmanager
def guide(monkeypatch, on_npu=False):
    """Loads the guide's files as modules, and then forgets what they declared."""
    count = len(declare.declared)
    for source in snippets(GUIDE):
        if source.startswith("# aclops/npu") and not on_npu:
            continue
        name = re.match(r"# (.*)\.py\n", source)[1].replace("/", ".")
        # A kernel's key has its module's name and the tree's source, but not this text.
        module = ModuleType(f"{name}_{zlib.crc32(source.encode())}")
        monkeypatch.setitem(sys.modules, name, module)
        exec(source, vars(module))
    added = declare.declared[count:]
    yield
    for operator in added:
        declare.declared.remove(operator)
        gradients.rules.pop(operator.infer, None)
        SPECS.pop(operator.name, None)
        vars(aclops).pop(operator.name, None)


def test_the_operators_of_the_guide_work(monkeypatch):
    x = np.arange(-50, 55, dtype=np.float32).reshape(35, 3).T
    with guide(monkeypatch):
        assert np.array_equal(aclops.cube(x), SPECS["cube"].reference(torch.from_numpy(x)).numpy())
        assert np.array_equal(aclops.grad(lambda x: aclops.cube(x).sum())(x), 3 * x * x)
        assert np.array_equal(aclops.row_sums(x), x.sum(1))


@pytest.mark.parametrize("page", PAGES)
def test_links_and_paths_resolve(page):
    path, broken = ROOT / page, []
    text = prose(path)
    for link in re.findall(r"\]\((?!https?:)([^)\s]+)\)", re.sub(r"`[^`\n]*`", "", text)):
        name, _, anchor = link.partition("#")
        target = path.parent / name if name else path
        if not target.exists() or (anchor and anchor not in anchors(target)):
            broken.append(link)
    files = re.findall(
        r"(?<![\w/.])(?:aclops|docs|examples|tests|tools)/[\w/]+\.\w+", path.read_text()
    )
    made = re.findall(r"^# (\S+\.py)$", "".join(snippets(page)), re.MULTILINE)
    assert (
        broken + [name for name in files if name not in made and not (ROOT / name).exists()] == []
    )


def test_every_page_is_within_two_links_of_the_readme():
    listed = set(re.findall(r"\]\((docs/[\w-]+\.md)", (ROOT / "README.md").read_text()))
    linked = {f"docs/{n}" for p in listed for n in re.findall(r"\]\(([\w-]+\.md)", prose(ROOT / p))}
    assert {page for page in PAGES if page.startswith("docs/")} <= listed | linked


def test_every_pinned_callable_is_on_a_page():
    words = {word for page in PAGES for word in re.findall(r"\w+", (ROOT / page).read_text())}
    missing = []
    for label, text in surface.pinned().items():
        module, _, name = label.rpartition(".")
        # The pages give an operator's two phases as one.
        is_named = name.removesuffix("GetWorkspaceSize") in words
        if module in surface.MODULES and text.startswith("(") and not is_named:
            missing.append(label)
    assert missing == []
