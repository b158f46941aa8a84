"""SequentialCell and CellList."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from typing import Any, Self

from aclops.mindspore.api.nn.cell import Cell

__all__ = ["CellList", "SequentialCell"]


class _Sequence(Cell):
    """Its entries are children, under their numbers unless they came with names."""

    _entries: tuple[tuple[str, Cell], ...] = ()

    def _arrange(self, entries: Iterable[tuple[str | None, Cell]]) -> None:
        numbered = tuple(
            (name if name and not name.isdigit() else str(k), cell)
            for k, (name, cell) in enumerate(entries)
        )
        for _, cell in numbered:
            if not isinstance(cell, Cell):
                raise TypeError(f"For {self.cls_name!r}: an entry is {cell!r}, but must be a Cell")
        old = set(self._entries)
        for name, _ in self._entries:
            delattr(self, name)
        self._entries = numbered
        for name, cell in numbered:
            self.insert_child_to_cell(name, cell)
            if self._auto_prefix and (name, cell) not in old:
                cell.update_parameters_name(f"{self._prefix}{name}.")

    def __len__(self) -> int:
        return len(self._entries)

    def __bool__(self) -> bool:
        return bool(self._entries)

    def __iter__(self) -> Iterator[Cell]:
        return iter([cell for _, cell in self._entries])

    def __getitem__(self, index: Any) -> Any:
        if not isinstance(index, slice):
            return self._entries[index][1]
        part = self.__class__()
        part._auto_prefix = False  # the Parameters keep their names
        part._arrange(self._entries[index])
        return part

    def __setitem__(self, index: int, cell: Cell) -> None:
        entries = list(self._entries)
        entries[index] = entries[index][0], cell
        self._arrange(entries)

    def __delitem__(self, index: Any) -> None:
        entries = list(self._entries)
        del entries[index]
        self._arrange(entries)

    def append(self, cell: Cell) -> Self:
        self._arrange([*self._entries, (None, cell)])
        return self


class SequentialCell(_Sequence):
    """Calls its Cells in turn. It takes them as arguments, in a list, or in a dict by name."""

    def __init__(self, *args: Any) -> None:
        super().__init__()
        cells = args[0] if len(args) == 1 and isinstance(args[0], list | tuple | dict) else args
        self._arrange(cells.items() if isinstance(cells, dict) else ((None, c) for c in cells))

    @property
    def cell_list(self) -> list[Cell]:
        return list(self)

    def construct(self, input_data: Any) -> Any:
        for _, cell in self._entries:
            input_data = cell(input_data)
        return input_data


class CellList(_Sequence):
    """A list whose Cells are children."""

    def __init__(self, cells: Iterable[Cell] = (), auto_prefix: bool = True) -> None:
        super().__init__(auto_prefix)
        self.extend(cells)

    def extend(self, cells: Iterable[Cell]) -> Self:
        self._arrange([*self._entries, *((None, cell) for cell in cells)])
        return self

    __iadd__ = extend

    def insert(self, index: int, cell: Cell) -> None:
        self._arrange([*self._entries[:index], (None, cell), *self._entries[index:]])
