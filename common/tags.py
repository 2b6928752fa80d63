"""Sets of tags, such as a film's genres, from a list or from text."""

import html
import re
from collections.abc import Collection, Sequence
from contextlib import suppress

import msgspec
import numpy as np
from numpy.typing import NDArray

from .lookup import UNKNOWN, Lookup
from .values import is_null, to_text

_QUOTED = re.compile(r"""'([^']*)'|"([^"]*)\"""")
_ARRAY_ITEM = re.compile(r'"([^"]*)"|([^,]+)')
_ENTITY = re.compile(r"&#?\w+;")


def tags_in(value: object, separator: str) -> list[str] | None:
    """None if they are unknown. An empty list is known to have no tags.

    >>> [tags_in(cell, "|") for cell in ("a | b", ["a", "b"], '["a","b"]', "['a', 'b']", "{a,b}")]
    [['a', 'b'], ['a', 'b'], ['a', 'b'], ['a', 'b'], ['a', 'b']]
    """
    if isinstance(value, list | tuple | set | frozenset | np.ndarray):
        return [tag for tag in map(_tag, value) if tag]
    if not (text := to_text(value)) or is_null(text):
        return None
    listed = written_list(text)
    return tags_in(_split(text, separator) if listed is None else listed, separator)


def separator_in(texts: Collection[str]) -> str:
    """The first of the usual ones that any text has. A tag may well hold one of the later."""
    texts = [text for text in texts if written_list(text) is None]
    return next((mark for mark in "|;,/" if any(_split(text, mark)[1:] for text in texts)), "|")


def _split(text: str, separator: str) -> list[str]:
    """WooCommerce writes `Pots\\, Pans` for one tag, and `&amp;` for `&`."""
    text, escaped = _unescaped(text), f"\\{separator}"
    if escaped not in text:
        return text.split(separator)
    parts = re.split(rf"(?<!\\){re.escape(separator)}", text)
    return [part.replace(escaped, separator) for part in parts]


def _tag(value: object) -> str:
    return _unescaped(to_text(value)).strip()


def _unescaped(text: str) -> str:
    return _ENTITY.sub(lambda found: html.unescape(found[0]), text) if "&" in text else text


def written_list(text: str) -> list[object] | None:
    """The items of a list that JSON, Python or PostgreSQL wrote into a cell."""
    if text.startswith("{") and text.endswith("}"):
        return [quoted or bare for quoted, bare in _ARRAY_ITEM.findall(text[1:-1])]
    if text.startswith("[") and text.endswith("]"):
        with suppress(ValueError, RecursionError):
            return msgspec.json.decode(text, type=list[object])
        if text.startswith(("['", '["')):
            return [single or double for single, double in _QUOTED.findall(text)]
    return None


class TagReader:
    def __init__(self, tags: Sequence[str], separator: str) -> None:
        self._lookup = Lookup(list(map(_tag, tags)))
        self._count, self._separator = len(tags), separator

    def codes(self, values: Sequence[object]) -> NDArray[np.intp]:
        """Shape (tags, values): 1 for a tag that is there, 0 for one that is not, or UNKNOWN."""
        numbers: dict[object, int] = {}
        # Each distinct text is read once. A list can't be a key, so it stands by its position.
        keys = [key if key is None or type(key) is str else at for at, key in enumerate(values)]
        positions = [numbers.setdefault(key, len(numbers)) for key in keys]
        codes = np.zeros((self._count, len(numbers)), np.intp)
        for key, number in numbers.items():
            tags = tags_in(values[key] if isinstance(key, int) else key, self._separator)
            if tags is None:
                codes[:, number] = UNKNOWN
            else:
                codes[[at for at in map(self._lookup.__getitem__, tags) if at >= 0], number] = 1
        return codes[:, positions]
