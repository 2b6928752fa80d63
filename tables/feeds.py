"""Reads a feed of products in RSS or Atom, as Google's Merchant Center takes it."""

from xml.etree import ElementTree

from needrate.common.errors import NeedrateError


def feed_items(content: bytes, source: str) -> list[dict[str, str]]:
    """Each item's plain elements, without their namespace. Of a repeated one, the first counts."""
    try:
        root = ElementTree.fromstring(content)
    except ElementTree.ParseError as error:
        raise NeedrateError(f"{source} is not XML ({error}); export it again") from None
    items = [*root.iterfind(".//{*}item"), *root.iterfind(".//{*}entry")]
    if not items:
        raise NeedrateError(f"{source} has no <item> or <entry>; save the table as CSV")
    return [
        {
            name: item.findtext(f"{{*}}{name}", "")
            for name in (part.tag.rpartition("}")[2] for part in item if not len(part))
        }
        for item in items
    ]
