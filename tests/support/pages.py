"""Reads the HTML of a display."""

from xml.etree import ElementTree

HOSTILE = "<script>alert(1)</script>\"'&amp; $x$ \x1b[2J\n\udc80"
TAGS = "div style p b span table thead tbody tr th td details summary svg rect line text title"


def parsed(item):
    """It is well formed, has only our tags, and leaves the colours of text to the theme."""
    html = item._repr_html_()
    root = ElementTree.fromstring(html.encode())
    assert {element.tag for element in root.iter()} <= set(TAGS.split())
    assert not any("style" in element.attrib for element in root.iter())
    root.remove(root.find("style"))
    return root


def words(element):
    return " ".join(element.itertext())


def rows(table):
    return [[words(cell) for cell in row] for row in table.find("tbody")]
