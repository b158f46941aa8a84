"""What `aclops.compare` found, as data, text and HTML."""

from __future__ import annotations

import math
from dataclasses import dataclass
from typing import Any, NamedTuple

from aclops.display import markup, text
from aclops.display.markup import BLUE, GREEN, RED, WIDTH, Markup, box, label, rule

# The greatest error in each bin of the histogram, in ULP.
BOUNDS = (0, 0.5, 1, 2, 4, 8, 16, 64, 256, 1024, 16384, math.inf)
_BAR = 90
_DIGITS = {"float16": 5, "bfloat16": 4, "float32": 9}  # enough to tell neighbours apart


class Error(NamedTuple):
    """A wrong NaN makes `max` infinite. The others leave out the infinite errors."""

    max: float
    finite_max: float
    mean: float


class Element(NamedTuple):
    position: tuple[int, ...]
    got: Any
    want: Any
    absolute: float
    relative: float
    ulps: float


@dataclass(frozen=True, repr=False)
class Comparison:
    """What `aclops.compare` gives. Print it, or show it in a notebook."""

    size: int
    different: int  # two NaNs are equal, and so are zeros of either sign
    nan_mismatches: int
    inf_mismatches: int
    absolute: Error
    relative: Error
    ulps: Error
    worst: tuple[Element, ...]  # by their ULP error
    histogram: dict[float, int]  # the number of elements, by the greatest ULP error of their bin
    unit: str  # the type whose last place counts

    def __bool__(self) -> bool:
        raise TypeError("a comparison is neither true nor false: test, say, its ulps.max")

    def _summary(self) -> str:
        if not self.different:
            return f"all {self.size:,} elements are equal"
        nans = text.counted(self.nan_mismatches, "NaN mismatch", "es")
        infinities = f", {text.counted(self.inf_mismatches, 'infinity mismatch', 'es')}"
        share = f"{self.different:,} of {text.counted(self.size, 'element')} differ"
        return f"{share}, {nans}{infinities * bool(self.inf_mismatches)}"

    def _value(self, value: Any) -> str:
        is_short = self.unit in _DIGITS and not isinstance(value, int)
        return f"{value:.{_DIGITS[self.unit] + 1}g}" if is_short else str(value)

    def _tables(self) -> list[text.Table]:
        errors = {"absolute": self.absolute, "relative": self.relative}
        errors[f"ULP of {self.unit}"] = self.ulps
        rows = [(name, *map(text.figure, error)) for name, error in errors.items()]
        worst = [
            (list(position), self._value(got), self._value(want), *map(text.figure, figures))
            for position, got, want, *figures in self.worst
        ]
        tables = [
            text.Table(("Error", ">Max", ">Finite max", ">Mean"), rows),
            text.Table(("Worst", ">Got", ">Want", ">Absolute", ">Relative", ">ULP"), worst),
        ]
        return tables[: bool(self.different) + bool(worst)]

    def __repr__(self) -> str:
        return "\n\n".join([f"Comparison: {self._summary()}", *map(str, self._tables())])

    def _bars(self) -> Markup:
        """The scale is logarithmic, so that a few bad elements show beside millions."""
        bins = [(f"\u2264 {bound:g}", count, BLUE) for bound, count in self.histogram.items()]
        bins[0] = "equal", bins[0][1], GREEN
        bins[-1:] = (
            ("more", bins[-1][1] - self.nan_mismatches, BLUE),
            ("NaN", self.nan_mismatches, RED),
        )
        width, floor = WIDTH / len(bins), _BAR + 18
        scale = _BAR / math.log1p(max(count for _, count, _ in bins))
        shapes = [rule(0, floor, WIDTH, floor)]
        for k, (name, count, colour) in enumerate(bins):
            x, height = k * width, scale * math.log1p(count)
            shapes.append(label(x + width / 2, floor + 11, name, "middle"))
            if count:
                tip = f"{name}: {count / self.size:.3%}"
                shapes.append(box(x + 4, floor - height, width - 8, height, colour, tip))
                shapes.append(label(x + width / 2, floor - height - 9, f"{count:,}", "middle"))
        caption = f"Elements by their error in ULP of {self.unit}, on a logarithmic scale"
        shapes.append(label(WIDTH / 2, floor + 30, caption, "middle"))
        return markup.picture(floor + 40, caption, *shapes)

    def _repr_html_(self) -> str:
        parts = [*map(markup.table, self._tables())]
        parts[1:1] = [self._bars()] if self.different else []
        return markup.page("Comparison", self._summary(), *parts)
