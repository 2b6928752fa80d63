"""Learns which names and values a stream's profiles repeat, in order to decode them faster.

msgspec fills a struct with known texts several times as fast as it builds a dict of new ones.
"""

from collections.abc import Mapping, Sequence
from typing import Any, Literal

import msgspec

_MOST_NAMES = 256
_MOST_VALUES = 64
_LONGEST_TEXT = 200


class Vocabulary:
    def __init__(self) -> None:
        self._texts: dict[str, set[str] | None] = {}
        """By name; None where there are too many to list."""

    def learn(self, profiles: Sequence[Mapping[str, object]]) -> type | None:
        """Gives a struct type that takes these profiles and the earlier ones, if it can."""
        names = set[str]().union(*profiles)
        if len(names) > _MOST_NAMES or any(len(name) > _LONGEST_TEXT for name in names):
            return None
        if len(names | self._texts.keys()) > _MOST_NAMES:
            self._texts.clear()
        for name in names:
            if (known := self._texts.get(name, set())) is not None:
                self._texts[name] = _listed(known, [profile.get(name) for profile in profiles])
        given = {f"field_{number}": name for number, name in enumerate(self._texts)}
        fields = [(field, _type_of(self._texts[name]), None) for field, name in given.items()]
        try:
            return msgspec.defstruct(
                "Profile", fields, rename=given, forbid_unknown_fields=True, gc=False
            )
        except ValueError:  # A struct's names can't hold quotes or backslashes.
            return None


def _listed(known: set[str], values: list[object]) -> set[str] | None:
    try:
        texts = known | {value for value in set(values) if isinstance(value, str)}
    except TypeError:  # A list or an object.
        return None
    is_brief = len(texts) <= _MOST_VALUES and all(len(text) <= _LONGEST_TEXT for text in texts)
    return texts if texts and is_brief else None


def _type_of(texts: set[str] | None) -> Any:
    literal: Any = Literal
    return literal[tuple(sorted(texts))] | int | float | bool | None if texts else Any
