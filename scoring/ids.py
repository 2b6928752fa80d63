"""The ids of events and customers, as text."""

from needrate.models.values import to_text


def id_text(given: object) -> str:
    return given if isinstance(given, str) else to_text(given)


def key_text(key: bytes | None) -> str | None:
    try:
        return key.decode() if key else None
    except UnicodeDecodeError:
        return key.hex() if key else None
