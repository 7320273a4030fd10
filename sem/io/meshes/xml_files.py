"""Parse the XML of a mesh file, and the numbers in it."""

from xml.etree import ElementTree
from xml.etree.ElementTree import Element

from sem.arrays import Array
from sem.input_files import FileError, as_text, through_library
from sem.io.rows import parse_data, parse_rows


def parse_xml(data: bytes, root_tag: str, format_name: str) -> Element:
    """Return the root element, and refuse a file that is not XML or whose root has another tag."""
    with through_library(format_name):
        root = ElementTree.fromstring(as_text(data).strip())
    if root.tag != root_tag:
        raise FileError(f"is not in {format_name} format: it starts with <{root.tag[:30]}>, not <{root_tag}>")
    return root


def child(parent: Element, tag: str) -> Element:
    """Return the first child with this tag, and refuse a parent that has none."""
    if (element := parent.find(tag)) is None:
        raise FileError(f"its <{parent.tag}> has no <{tag[:60]}>")
    return element


def direct_text(element: Element) -> str:
    """Return the element's text before, between and after its children, without theirs."""
    return " ".join(filter(None, [element.text, *(inner.tail for inner in element)]))


def numbers_in(text: str, whole: bool, what: str) -> Array:
    """Return the numbers in a text, which `what` names for a message. Real ones need not be finite."""
    try:
        return parse_rows(text, int).values if whole else parse_data(text)
    except FileError as error:
        raise FileError(f"in {what}, at its {error}") from None


def attribute_numbers(element: Element, name: str, count: int, whole: bool = True, default: str = "") -> Array:
    """Return the numbers in an attribute of the element, which must hold exactly `count` of them."""
    what = f"the {name} of <{element.tag}>"
    values = numbers_in(element.get(name, default), whole, what)
    if len(values) != count:
        raise FileError(f"{what} holds {len(values)} numbers in place of {count}")
    return values
