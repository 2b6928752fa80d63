"""Paths into a JSON message, such as `context.page.url` or `items.0.sku`."""

from collections.abc import Iterator
from typing import Any

WHOLE_EVENT = "."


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
