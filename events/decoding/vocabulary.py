"""Learns which names and values a stream's profiles repeat, in order to decode them faster.

msgspec fills a struct with known texts several times as fast as it builds a dict of new ones.
"""

from collections.abc import Mapping, Sequence
from itertools import chain
from typing import Any, Literal

import msgspec

_MOST_NAMES = 256
_MOST_VALUES = 64
_LONGEST_TEXT = 200


class Vocabulary:
    def __init__(self) -> None:
        self._texts: dict[str, set[str] | None] = {}
        """By name; None where there are too many to list."""

    def learn(
        self, profiles: Sequence[Mapping[str, object]], types: Mapping[str, Any] | None = None
    ) -> type | None:
        """Gives a struct type that takes these objects and the earlier ones, if it can.

        `types` are those of any fields that are not to be learned.
        """
        # In the messages' own order, which is the one that msgspec tries first.
        names = dict.fromkeys(chain.from_iterable(profiles)).keys()
        if len(names) > _MOST_NAMES or any(len(name) > _LONGEST_TEXT for name in names):
            return None
        if len(names | self._texts.keys()) > _MOST_NAMES:
            self._texts.clear()
        for name in names:
            if (known := self._texts.get(name, set())) is not None:
                self._texts[name] = _listed(known, [profile.get(name) for profile in profiles])
        kinds = {name: _type_of(texts) for name, texts in self._texts.items()}
        kinds |= {name: kind and kind | None for name, kind in (types or {}).items()}
        return struct_of(kinds)


def struct_of(kinds: Mapping[str, Any]) -> type | None:
    """A struct type with these names and types, if one can have them."""
    given = {f"field_{number}": name for number, name in enumerate(kinds)}
    fields = [(field, kinds[name], None) for field, name in given.items()]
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
