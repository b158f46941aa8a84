"""What was released keeps working: public.txt has each public name, with its parameters or value.

To pin new names, run `python tests/support/surface.py` and read the diff: each line is a promise.
Edit a line by hand only for a change that breaks no caller, such as a last parameter with a
default. Never delete one.
"""

from importlib import import_module

import pytest
from support import surface


@pytest.fixture(scope="module")
def current():
    return surface.current()


def test_what_is_pinned_has_not_changed(current):
    pinned = surface.pinned().items()
    assert {
        name: (text, current.get(name)) for name, text in pinned if current.get(name) != text
    } == {}


def test_all_that_is_public_is_pinned(current):
    new = sorted(current.keys() - surface.pinned().keys())
    assert not new, "make these private, or run `python tests/support/surface.py`"


@pytest.mark.parametrize("name", surface.MODULES)
def test_a_star_import_gives_what_dir_lists(name):
    scope = {}
    exec(f"from {name} import *", scope)
    assert sorted(scope.keys() - {"__builtins__"}) == dir(import_module(name))
