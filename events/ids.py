"""The ids of events and customers, as text."""

from needrate.common.values import NULLS, to_text

NO_CUSTOMER = NULLS | {""}
"""Taken for an id, each of these would make one customer of all guests."""


def id_text(given: object) -> str:
    return given if isinstance(given, str) else "" if given is None else to_text(given)


def customer_text(given: object) -> str | None:
    text = id_text(given)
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
