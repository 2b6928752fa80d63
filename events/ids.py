"""The ids of events and customers, as text."""

from needrate.common.values import NULLS, to_text

NO_CUSTOMER = NULLS | {""}
"""Taken for an id, each of these would make one customer of all guests."""


def id_text(given: object) -> str:
    return given if isinstance(given, str) else "" if given is None else to_text(given)


def customer_text(given: object) -> str | None:
    """As in a table, 701.0 is 701: pandas writes a column of ids so if it has gaps."""
    text = id_text(given)
    if text.endswith(".0") and text[:-2].isdecimal():
        return text[:-2]
    return None if text in NO_CUSTOMER else text


def key_text(key: bytes | None) -> str | None:
    """The customer of a key for which --field states no form."""
    if not key:
        return None
    try:
        text = key.decode()
    except UnicodeDecodeError:
        return key.hex()
    return None if text in NO_CUSTOMER else text
