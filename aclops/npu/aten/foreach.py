"""Operators on lists of tensors. Each call is one launch."""

from __future__ import annotations

from aclops.npu.declared import bind_as


def _both(name: str, *variants: str) -> list[str]:
    return [f"_foreach_{name}{end}.{variant}" for end in ("", "_") for variant in variants]


_SAME = {name: name for name in ("add", "sub", "mul", "div", "maximum", "minimum")}
for _theirs, _ours in (_SAME | {"clamp_min": "maximum", "clamp_max": "minimum"}).items():
    _names = _both(_theirs, "Scalar", "ScalarList", "List")
    bind_as(f"foreach_{_ours}", *_names, scalar="other", scalars="other")
for _name in ("addcmul", "addcdiv"):
    bind_as(f"foreach_{_name}", *_both(_name, "ScalarList"), scalars="value")
bind_as("foreach_lerp", *_both("lerp", "List"), weights="weight")
