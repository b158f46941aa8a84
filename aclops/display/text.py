"""Quantities and tables as plain text."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

_TIMES = (1, "s"), (1e-3, "ms"), (1e-6, "us"), (1e-9, "ns")
_SIZES = (1 << 30, "GiB"), (1 << 20, "MiB"), (1 << 10, "KiB"), (1, "B")


def printable(text: object) -> str:
    """A user's name may hold line ends, a terminal's escapes or half a surrogate pair."""
    return "".join(c if c.isprintable() else ascii(c)[1:-1] for c in str(text))


def clipped(text: str, length: int) -> str:
    return text if len(text) <= length else text[: max(length - 3, 0)] + "..."


def figure(value: float) -> str:
    """About three digits."""
    return f"{value:,.0f}" if 99.95 <= value < 1e7 else f"{value:.3g}"


def _scaled(value: float, units: Sequence[tuple[float, str]]) -> str:
    scale, unit = next((pair for pair in units if value >= 0.9995 * pair[0]), units[-1])
    return f"{figure(value / scale)} {unit}"


def duration(seconds: float) -> str:
    return _scaled(seconds, _TIMES) if seconds else "0"


def size(count: float) -> str:
    return _scaled(count, _SIZES)


def counted(count: int, noun: str, ending: str = "s") -> str:
    return f"{count:,} {noun}{'' if count == 1 else ending}"


class Table(NamedTuple):
    """A heading that starts with > is that of a column of numbers."""

    headings: Sequence[str]
    rows: Sequence[Sequence[object]]

    def without_blanks(self) -> Table:
        """Without the columns that are empty in every row."""
        kept = [k for k in range(len(self.headings)) if any(row[k] != "" for row in self.rows)]
        headings, *rows = ([line[k] for k in kept] for line in (self.headings, *self.rows))
        return Table(list(map(str, headings)), rows)

    def __str__(self) -> str:
        lines = [[h.lstrip(">") for h in self.headings]]
        lines += [[printable(cell) for cell in row] for row in self.rows]
        columns = zip(self.headings, zip(*lines, strict=True), strict=True)
        specs = [f"{'>' if h.startswith('>') else '<'}{max(map(len, c))}" for h, c in columns]
        return "\n".join("  ".join(map(format, line, specs)).rstrip() for line in lines)
