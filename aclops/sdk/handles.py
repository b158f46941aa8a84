"""The numbers that stand for Python objects in C. None is an address, or comes twice."""

from __future__ import annotations

from itertools import count
from typing import Any

from aclops.core.status import bad_handle

objects: dict[int, Any] = {}
new_number = count(1 << 62, 16).__next__
_numbers: dict[int, int] = {}  # by the id of the object
_sweep_at = 256


def _forget_if_dead(number: int) -> None:
    item = objects.get(number)
    if not getattr(item, "_live", True) or getattr(item, "_ended", False):
        _numbers.pop(id(item), None)
        objects.pop(number, None)


def number_of(item: Any) -> int:
    """The same number each time, and 0 for None."""
    global _sweep_at
    if item is None:
        return 0
    if len(objects) > _sweep_at:  # some die with their owner, as streams do with a context
        released(*objects)
        _sweep_at = 2 * len(objects) + 256
    number = _numbers.setdefault(id(item), new_number())
    objects[number] = item
    return number


def object_of(number: int, name: str) -> Any:
    if (item := objects.get(number)) is None and number:
        raise bad_handle(f"{name} is not a handle, or was destroyed or spent")
    return item


def released(*numbers: int) -> None:
    """Forgets those whose objects have been destroyed."""
    for number in numbers:
        _forget_if_dead(number)
