"""The offsets that compiled code assumes in NumPy's structs are checked at import."""

import pytest

from aclops.codegen import objects
from aclops.codegen.structs import Struct


@pytest.mark.parametrize(
    ("name", "first", "second", "field"),
    [
        ("NDArray", "type", "data", "ob_type"),
        ("NDArray", "data", "base", "data"),
        ("NDArray", "rank_word", "shape", "nd"),
        ("NDArray", "shape", "strides", "dimensions"),
        ("NDArray", "strides", "base", "base"),
        ("NDArray", "descr", "flags", "descr"),
        ("Descr", "scalar_type", "identity", "kind"),
    ],
)
def test_a_field_that_has_moved_is_named(monkeypatch, name, first, second, field):
    swap = {first: second, second: first}
    fields = {swap.get(key, key): int for key in getattr(objects, name).__annotations__}
    monkeypatch.setattr(objects, name, type(name, (Struct,), {"__annotations__": fields}))
    with pytest.raises(ImportError, match=rf"NumPy \d.* Python 3.*\.{field}\b"):
        objects.verify()


def test_another_flag_for_writing_is_named(monkeypatch):
    monkeypatch.setattr(objects, "WRITEABLE", 0x100)
    with pytest.raises(ImportError, match="NPY_ARRAY_WRITEABLE"):
        objects.verify()
