"""Builds HTML and SVG. Whatever is not already `Markup` is escaped, so no name can become a tag.

Nothing sets the colour of text or of the background. Lines and fills are translucent, so one
style suits light and dark themes. There are no scripts.
"""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from html import escape

from aclops.display.text import Table, clipped, printable

BLUE, ORANGE, GREEN, PURPLE, RED, GREY = (
    "#3b8eea", "#f08c1a", "#2fb170", "#a472e8", "#ec5757", "#8a8f98",
)  # fmt: skip
WIDTH = 760  # of pictures, which shrink to fit
LETTER = 6.4  # the width of one in a picture, at most on average
MAX_ROWS = 300

_STYLE = """
.aclops{font:13px/1.45 system-ui,sans-serif;margin:4px 0;max-width:100%}
.aclops p{margin:6px 0}
.aclops summary{cursor:pointer;margin:4px 0;display:list-item}
.aclops .soft{opacity:.75}
.aclops .scroll{max-height:420px;overflow:auto;margin:6px 0}
div.aclops table{border-collapse:collapse;border:0;margin:0;font-size:12px;color:inherit;
 table-layout:auto;width:auto}
div.aclops table tbody tr:nth-child(n){background:none}
div.aclops table :is(td,th){padding:2px 14px 2px 0;text-align:left!important;vertical-align:top;
 border:0;border-bottom:1px solid #8884;white-space:nowrap;max-width:none}
div.aclops table th{font-weight:600;border-color:#888a}
div.aclops table .number{text-align:right!important}
.aclops svg{display:block;max-width:100%;height:auto;margin:6px 0}
.aclops svg text{font:11px system-ui,sans-serif;fill:currentColor;pointer-events:none}
""".replace("\n", "")


class Markup(str):
    """Text that is safe as it is."""


def tag(name: str, /, *children: object, **attributes: object) -> Markup:
    """In an attribute's name, an underscore is a hyphen, or nothing at the end."""
    pairs = "".join(
        f' {key.rstrip("_").replace("_", "-")}="{_escaped(value)}"'
        for key, value in attributes.items()
    )
    inside = "".join(c if isinstance(c, Markup) else _escaped(c) for c in children)
    return Markup(f"<{name}{pairs}>{inside}</{name}>")


def _escaped(value: object) -> str:
    return escape(f"{value:.1f}" if isinstance(value, float) else printable(value))


def page(title: str, summary: str, *parts: Markup) -> str:
    """A whole display. Two of the classes keep MathJax from reading a name's dollars."""
    head = tag("p", tag("b", title), " ", tag("span", summary, class_="soft"))
    classes = "aclops tex2jax_ignore mathjax_ignore"
    return str(tag("div", tag("style", Markup(_STYLE)), head, *parts, class_=classes))


def note(text: str) -> Markup:
    return tag("p", text, class_="soft")


def table(content: Table) -> Markup:
    styles = [{"class_": "number"} if h.startswith(">") else {} for h in content.headings]

    def row(name: str, cells: Sequence[object]) -> Markup:
        return tag("tr", *(tag(name, c, **style) for c, style in zip(cells, styles, strict=True)))

    head = tag("thead", row("th", [heading.lstrip(">") for heading in content.headings]))
    body = tag("tbody", *(row("td", cells) for cells in content.rows[:MAX_ROWS]))
    rest = len(content.rows) - MAX_ROWS
    more = [note(f"and {rest:,} more")] * (rest > 0)
    return tag("div", tag("table", head, body), *more, class_="scroll")


def picture(height: float, description: str, *shapes: Markup) -> Markup:
    frame = {"viewBox": f"0 0 {WIDTH} {height:.0f}", "width": WIDTH, "height": round(height)}
    return tag("svg", *shapes, **frame, role="img", aria_label=description)


def label(x: float, y: float, text: str, anchor: str = "start") -> Markup:
    """`y` is the middle of its height."""
    return tag("text", text, x=x, y=y + 4, text_anchor=anchor)


def rule(x1: float, y1: float, x2: float, y2: float) -> Markup:
    return tag("line", x1=x1, y1=y1, x2=x2, y2=y2, stroke="#8885")


def box(
    x: float, y: float, width: float, height: float, colour: str, tip: str = "", text: str = ""
) -> Markup:
    """It is never too small to see. It shows as much of the text as fits, and the tip on hover."""
    shape = tag(
        "rect", *[tag("title", tip)] * bool(tip), x=x, y=y, width=max(width, 0.8),
        height=max(height, 0.8), fill=colour, fill_opacity=".4", stroke=colour, stroke_width=".7",
    )  # fmt: skip
    room = int((width - 4) / LETTER)
    if not text or height < 12 or room < min(len(text), 6):
        return shape
    return Markup(shape + label(x + width / 2, y + height / 2, clipped(text, room), "middle"))


def legend(x: float, y: float, colours: Mapping[str, str]) -> list[Markup]:
    shapes = []
    for name, colour in colours.items():
        shapes += [box(x, y - 5, 10, 10, colour), label(x + 15, y, name)]
        x += 30 + LETTER * len(name)
    return shapes
