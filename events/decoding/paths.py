"""Paths into a JSON message, such as `items.0.sku`, or into its key, such as `key:json:id`."""

import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any

import msgspec

from needrate.events.ids import id_text, key_text

from .limits import framing_hint

WHOLE_EVENT = "."

KeyIds = Mapping[str, str]
"""The key path that fits a key, with the id that it gives. Empty if none fits."""

TEXT_KEY_HEADER = ("needrate_key", b"text")
"""Marks a key that needrate wrote, which is the id as text whatever form the others have."""

KEY_FORMS = "key:text, key:json, key:json:PATH, key:struct:NAME, key:long and key:int"

_KEY_PATH = re.compile(r"key:(text|long|int|json|json:.+|struct:.+)")
_STRUCT = re.compile(r"Struct\{([^{}]*)\}")
_STRUCT_FIELD = re.compile(r"(?:^|,)(\w+)=")
_INTEGER_BYTES = {"long": 8, "int": 4}
_LONGEST_SHOWN = 100


def at(message: Any, path: str) -> Any:
    """Dots lead into objects and lists, unless a key has them. None if there is nothing there."""
    if path == WHOLE_EVENT:
        return message
    if isinstance(message, dict) and message.get(path) is not None:
        return message[path]
    step, dot, rest = path.partition(".")
    if isinstance(message, dict):
        inner = message.get(step)
    elif isinstance(message, list) and step.isdecimal() and int(step) < len(message):
        inner = message[int(step)]
    else:
        return None
    return at(inner, rest) if dot else inner


def paths_in(message: object, prefix: str = "") -> Iterator[str]:
    """The paths that have a value. A list's first item stands for the rest.

    >>> list(paths_in({"a": [{"b": 1}, 2], "c": None}))
    ['a', 'a.0', 'a.0.b']
    """
    if isinstance(message, list) and message:
        message = {"0": message[0]}
    for name, value in message.items() if isinstance(message, dict) else ():
        if value is not None:
            yield prefix + name
            yield from paths_in(value, f"{prefix}{name}.")


def is_key_path(path: str) -> bool:
    return bool(_KEY_PATH.fullmatch(path))


def read_key(
    paths: Sequence[str], key: bytes | None, headers: Iterable[tuple[str, bytes | None]] = ()
) -> KeyIds:
    """The paths are tried in turn.

    >>> read_key(["key:long", "key:json:id"], b'{"id": 701}')
    {'key:json:id': '701'}
    """
    if not key:
        return {}
    for path in paths:
        if (found := _read("key:text" if TEXT_KEY_HEADER in headers else path, key)) is not None:
            return {path: found}
    return {}


def likely_path(key: bytes) -> str | None:
    """The path to suggest for a key that does not look like an id as text."""
    text = key.decode(errors="replace")
    if not text.isprintable() or "\ufffd" in text:
        for form, size in _INTEGER_BYTES.items():
            if len(key) == size:
                return f"key:{form}"
    if fields := _struct(text):
        return f"key:struct:{_sole(fields, 'NAME')}"
    if text.lstrip().startswith(("{", '"')) and (value := _json(key)):
        return f"key:json:{_sole(value, 'PATH')}" if isinstance(value, dict) else "key:json"
    return None


def framing_of_key(key: bytes) -> str:
    """Empty unless it seems to name a schema. Eight bytes are more often a long."""
    return framing_hint(key) if len(key) != _INTEGER_BYTES["long"] else ""


def shown(key: bytes) -> str:
    """For a message."""
    text = key[:_LONGEST_SHOWN].decode(errors="replace")
    return (
        text if text.isprintable() and "\ufffd" not in text else f"0x{key[:_LONGEST_SHOWN].hex()}"
    )


def _read(path: str, key: bytes) -> str | None:
    """None if the key does not fit. Empty if it does, but holds a null."""
    form, _, inner = path.removeprefix("key:").partition(":")
    if form == "text":
        return key_text(key) or ""
    if form in _INTEGER_BYTES:
        return str(int.from_bytes(key, signed=True)) if len(key) == _INTEGER_BYTES[form] else None
    if form == "struct":
        try:
            return _struct(key.decode()).get(inner)
        except UnicodeDecodeError:
            return None
    whole = _json(key)
    if whole is None or (isinstance(whole, dict) and whole.get(inner, "") is None):
        return ""
    value = at(whole, inner or WHOLE_EVENT)
    return id_text(value) if type(value) in (str, int, float) else None


def _json(key: bytes) -> object:
    """Without Kafka Connect's envelope. UNSET if it is not JSON."""
    try:
        value = msgspec.json.decode(key)
    except (ValueError, RecursionError):
        return msgspec.UNSET
    is_envelope = isinstance(value, dict) and value.keys() == {"schema", "payload"}
    return value["payload"] if is_envelope else value


def _struct(text: str) -> dict[str, str]:
    """The fields of Kafka Connect's `Struct{shop=3,id=701}`."""
    match = _STRUCT.fullmatch(text)
    _, *parts = _STRUCT_FIELD.split(match[1] if match else "")
    return dict(zip(parts[::2], parts[1::2], strict=True))


def _sole(fields: Mapping[str, object], otherwise: str) -> str:
    return next(iter(fields))[:_LONGEST_SHOWN] if len(fields) == 1 else otherwise
